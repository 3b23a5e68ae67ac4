"""Tells the changes that break a program from those that only add."""

import ast
from collections import defaultdict


def written(pin):
    return "".join(f"{name}: {words}\n" if words else f"{name}\n" for name, words in pin.items())


def parsed(text):
    return dict(line.partition(": ")[::2] for line in text.splitlines())


def spelled_out(pin):
    """Gives each name all that it has through its bases and its other names, which may move."""
    bases, own, whole = defaultdict(list), defaultdict(dict), dict(pin)
    for name, words in pin.items():
        if " < " in name:
            kind, base = name.split(" < ")
            bases[kind].append(base)
        else:
            own[name.rpartition(".")[0]]["." + name.rpartition(".")[2]] = words

    def facts(kind):
        found = {}
        for base in reversed(bases[kind]):
            found |= facts(base) | {f" < {base.rpartition('.')[2]}": ""}
        return found | own[kind]

    for name, words in pin.items():
        home = words.removeprefix("see ") if words.startswith("see ") else name
        if " < " in name:
            del whole[name]
        elif pin[home].startswith("class("):
            whole |= {name + suffix: each for suffix, each in facts(home).items()}
        if home != name:
            whole[name] = pin[home]
    return whole


def _parameters(text):
    """Returns the parsed signature, the names in order, and each default or else None."""
    found = ast.parse(f"def f({text}: pass").body[0].args
    in_order = [each.arg for each in (*found.posonlyargs, *found.args)]
    names = [*in_order, *(each.arg for each in found.kwonlyargs)]
    defaults = [*[None] * (len(in_order) - len(found.defaults)), *found.defaults]
    defaults = [each and ast.unparse(each) for each in (*defaults, *found.kw_defaults)]
    return found, in_order, dict(zip(names, defaults, strict=True))


def takes_every_call(old, new):
    (was, old_order, old_defaults), (now, order, defaults) = _parameters(old), _parameters(new)
    return (
        order[: len(old_order)] == old_order
        and len(now.posonlyargs) <= len(was.posonlyargs)
        and not (was.vararg and (not now.vararg or order != old_order))
        and not (was.kwarg and not now.kwarg)
        and all(n in defaults and d in (None, defaults[n]) for n, d in old_defaults.items())
        and all(d is not None for n, d in defaults.items() if n not in old_defaults)
    )


def is_kept(old, new):
    if old == new or (old, new) == ("read-only", "attribute"):
        return True
    (old_kind, _, old_call), (kind, _, call) = old.partition("("), new.partition("(")
    is_callable = kind in ("class", "function", "method", "static")
    return is_callable and old_kind == kind and takes_every_call(old_call, call)


def breaks(old, new):
    """Returns a line for each promise of one pin that a later one does not keep."""
    old, new = spelled_out(old), spelled_out(new)
    return [
        f"{name} was {words}, and is {new[name]}" if name in new else f"{name} is gone"
        for name, words in old.items()
        if name not in new or not is_kept(words, new[name])
    ]
