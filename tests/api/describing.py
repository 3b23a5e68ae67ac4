"""Lists what is public, in words that depend on neither Python's version nor NumPy's."""

import argparse
import ast
import functools
import importlib
import inspect
import sys
from pathlib import Path

import chainerlite
from chainerlite import _cli
from chainerlite._autograd import Op
from chainerlite.compat import _function_classes, _paths
from docs.public import HANDED_OUT, is_ours

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul lshift and or xor".split()
_PROTOCOLS = """abs bool call contains delitem enter exit float ge getitem gt index int invert iter
    le len lt neg next pos reversed setitem""".split()
_SPECIAL = {f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r", "i")}
_SPECIAL |= {f"__{name}__" for name in _PROTOCOLS}
_OP_PROTOCOL = {
    *"accept check compute differentiable fused_vjp has_effect name on vjp".split()
}  # ours to change
_INCIDENTAL_BASES = {"object", "ABC", "Generic", "Protocol"}


def literal(value):
    if isinstance(value, tuple | list):
        items = ", ".join(map(literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if value is None or isinstance(value, int) or type(value) in (float, str, bytes):
        return repr(value)
    if inspect.isclass(value) or inspect.isroutine(value):
        return value.__name__.strip("<>")
    return "..."  # a stream, or a mark for an argument that was not given


class _Shown(str):
    __repr__ = str.__str__


def arguments(function, skip=0):
    parameters = list(inspect.signature(function).parameters.values())
    if parameters and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL:
        parameters = parameters[skip:]
    for i, each in enumerate(parameters):
        default = each.empty if each.default is each.empty else _Shown(literal(each.default))
        parameters[i] = each.replace(annotation=each.empty, default=default)
    return str(inspect.Signature(parameters))


def public_modules():
    root = Path(chainerlite.__file__).parent
    paths = (path.relative_to(root.parent).with_suffix("").parts for path in root.rglob("*.py"))
    names = {".".join(parts).removesuffix(".__init__") for parts in paths}
    names = {name for name in names if "._" not in name}
    return sorted(names | {f"chainerlite.{path}" for path in _paths.MODULES})


def exported(module):
    if hasattr(module, "__all__"):
        return sorted(module.__all__)
    return sorted(
        name
        for name, value in vars(module).items()
        if name[0] != "_" and getattr(value, "__module__", None) == module.__name__
    )


# Those that scripts derive from. The others only stand for a function.
_CLASSES_OF_FUNCTIONS = """activation.relu.ReLU activation.sigmoid.Sigmoid activation.tanh.Tanh
    math.identity.Identity pooling.average_pooling_2d.AveragePooling2D
    pooling.max_pooling_2d.MaxPooling2D"""


def public_objects():
    for path in public_modules():
        module = importlib.import_module(path)
        yield path, module
        yield from ((f"{path}.{name}", getattr(module, name)) for name in exported(module))
    for path, (home, names) in sorted(_paths.EXTRAS.items()):
        module = importlib.import_module(f"chainerlite.{home}")
        yield from ((f"chainer.{path}.{name}", getattr(module, name)) for name in names.split())
    for path in _CLASSES_OF_FUNCTIONS.split():
        kind = _function_classes.class_named(path.rpartition(".")[2])
        yield f"chainer.functions.{path}", kind if is_ours(kind) else kind.__base__


@functools.cache
def _sources():
    """A public class's ``__module__`` is its package, so its source is looked for everywhere."""
    found = {}
    for path, module in list(sys.modules.items()):
        if path.startswith("chainerlite.") and vars(module).get("__file__", "").endswith(".py"):
            for node in ast.parse(inspect.getsource(module)).body:
                if isinstance(node, ast.ClassDef):
                    found[vars(module)[node.name]] = node
    return found


def instance_attributes(kind):
    """Those that the class's own source declares, or assigns to ``self``."""
    if source := _sources().get(kind):
        yield from (node.target.id for node in source.body if isinstance(node, ast.AnnAssign))
        for node in ast.walk(source):
            is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if is_set and getattr(node.value, "id", None) == "self":
                yield node.attr


def member(value):
    if isinstance(value, staticmethod):
        return "static" + arguments(value.__func__)
    if isinstance(value, classmethod):
        return "static" + arguments(value.__func__, skip=1)
    if inspect.isfunction(value):
        return "method" + arguments(value, skip=1)
    return "read-only" if isinstance(value, property) and not value.fset else "attribute"


@functools.cache
def members(kind):
    ours = [base for base in reversed(kind.__mro__) if is_ours(base)]
    found = {name: "attribute" for base in ours for name in instance_attributes(base)}
    found |= {name: member(value) for base in ours for name, value in vars(base).items()}
    hidden = _OP_PROTOCOL if issubclass(kind, Op) else ()
    public = (name for name in sorted(found) if name[0] != "_" or name in _SPECIAL)
    return {name: found[name] for name in public if name not in hidden}


def constructor(kind):
    if kind in HANDED_OUT:
        return "()"
    for base in filter(is_ours, kind.__mro__):
        for name in "__init__", "__new__":
            if name in vars(base):
                return arguments(getattr(base, name), skip=1)
    return "()"


def class_lines(name, kind, homes):
    yield name, "class" + constructor(kind)
    bases = [base for base in kind.__mro__[1:] if id(base) in homes or not is_ours(base)]
    bases = [base for base in bases if base.__name__ not in _INCIDENTAL_BASES]
    nearest = [base for base in bases if not any(base in each.__mro__[1:] for each in bases)]
    inherited = {}
    for base in nearest:
        yield f"{name} < {homes.get(id(base), base.__name__)}", ""
        inherited = members(base) | inherited
    for key, words in members(kind).items():
        if inherited.get(key) != words:
            yield f"{name}.{key}", words


def python_lines():
    objects = list(public_objects())
    homes = {id(value): name for name, value in reversed(objects) if is_ours(value)}
    for name, value in objects:
        if inspect.ismodule(value) and value.__name__.startswith("chainerlite"):
            yield name, "module"
        elif not is_ours(value) or not (inspect.isclass(value) or inspect.isroutine(value)):
            is_constant = name.rpartition(".")[2].isupper()
            yield name, f"constant {literal(value)}" if is_constant else "value"
        elif homes[id(value)] != name:
            yield name, f"see {homes[id(value)]}"
        elif inspect.isclass(value):
            yield from class_lines(name, value, homes)
        else:
            yield name, "function" + arguments(value)
    for key in sorted(key for key in dir(chainerlite.global_config) if key[0] != "_"):
        if not inspect.ismethod(getattr(chainerlite.global_config, key)):
            yield f"chainerlite.global_config.{key}", "attribute"
    for path in sorted([*(f"chainer.{path}" for path in _paths.ALIASES), *_paths.DISTRIBUTED]):
        yield path, "module"


def command_lines(parser, name="$ chainerlite"):
    options = [action for action in parser._actions if action.option_strings]
    others = [action for action in parser._actions if not action.option_strings]
    needs = [str(action.nargs or 1) for action in others]
    needs += [action.option_strings[-1] for action in options if action.required]
    yield name, f"needs {' '.join(needs).replace(argparse.PARSER, 'a command') or 'nothing'}"
    for action in options:
        words = f"takes {1 if action.nargs is None else action.nargs}"
        words += ", repeats" * isinstance(action, argparse._AppendAction)
        if action.default not in (None, argparse.SUPPRESS):
            default = str(action.default) if isinstance(action.default, Path) else action.default
            words += f", default {literal(default)}"
        for flag in action.option_strings:
            yield f"{name} {flag}", words
            yield from ((f"{name} {flag} {choice}", "") for choice in action.choices or ())
    for action in others:
        if action.nargs == argparse.PARSER:
            for word, command in action.choices.items():
                yield from command_lines(command, f"{name} {word}")


def describe():
    """Returns each public name, with what is promised about it."""
    return dict([*python_lines(), *command_lines(_cli._parser())])
