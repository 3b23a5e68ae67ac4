"""Runs a test class once for each combination of settings."""

from __future__ import annotations

import dataclasses
import itertools
import reprlib
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any


def product_dict(*parameters: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Returns a merged dictionary for each way to pick one from each list in ``parameters``.

    >>> chainer.testing.product_dict([{"a": 1}, {"a": 2}], [{"b": 3}])
    [{'a': 1, 'b': 3}, {'a': 2, 'b': 3}]
    """
    return [
        dict(item for each in picked for item in each.items())
        for picked in itertools.product(*parameters)
    ]


def product(parameter: Any) -> list[dict[str, Any]]:
    """Returns a dictionary for each combination of values, to give to `parameterize`.

    ``parameter`` maps each name to a list of its values. A key may be several names with commas
    between them, whose values then come together. A list of lists goes to `product_dict`.

    >>> chainer.testing.product({"a": [1, 2], "b,c": [(3, 4)]})
    [{'a': 1, 'b': 3, 'c': 4}, {'a': 2, 'b': 3, 'c': 4}]
    """
    if isinstance(parameter, dict):
        return product_dict(*[_choices(key, parameter[key]) for key in sorted(parameter)])
    if isinstance(parameter, list) and all(
        isinstance(group, list) and all(isinstance(each, dict) for each in group)
        for group in parameter
    ):
        return product_dict(*parameter)
    got = reprlib.repr(parameter)
    raise TypeError(f"product: needs a dict of lists, or a list of lists of dicts, got {got}")


def _choices(key: str, values: Iterable[Any]) -> list[dict[str, Any]]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"product: needs a list of values for {key!r}, got {values!r}")
    names = [name.strip() for name in key.split(",")]
    rows = [value if len(names) > 1 else [value] for value in values]
    for row in rows:
        if not isinstance(row, list | tuple) or len(row) != len(names):
            raise ValueError(f"product: needs {len(names)} values for {key!r}, got {row!r}")
    return [dict(zip(names, row, strict=True)) for row in rows]


@dataclasses.dataclass
class _Generated:
    """Takes the place of a decorated class, which must not run without its parameters."""

    classes: list[type]


def parameterize(*params: Mapping[str, Any]) -> Callable[[Any], Any]:
    """Returns a decorator that replaces a test class with a subclass for each of ``params``.

    Each of those is a dictionary, whose items become attributes of its subclass. Stacked decorators
    give every combination. The usual form is ``@parameterize(*product({"size": [1, 2]}))``.
    """
    for each in params:
        if not isinstance(each, Mapping):
            raise TypeError(
                f"parameterize: needs dicts, got {reprlib.repr(each)}; unpack a list with *"
            )

    def decorate(target: Any) -> _Generated:
        if isinstance(target, _Generated):
            bases = target.classes
            for base in bases:
                delattr(sys.modules[base.__module__], base.__name__)
        elif isinstance(target, type):
            bases = [target]
        else:
            raise TypeError(f"parameterize: needs a test class, got {target!r}")
        return _Generated([_subclass(base, *each) for base in bases for each in enumerate(params)])

    return decorate


def _subclass(base: type, number: int, values: Mapping[str, Any]) -> type:
    shown = ", ".join(f"{key}={_brief(values[key])}" for key in sorted(values))
    name = f"{base.__name__}_param_{number}_{{{shown}}}"
    # A function must not turn into a method.
    members = {key: staticmethod(x) if callable(x) else x for key, x in values.items()}
    subclass = type(name, (base,), {**members, "__module__": base.__module__})
    setattr(sys.modules[base.__module__], name, subclass)
    return subclass


def _brief(value: Any) -> str:
    return str(getattr(value, "__name__", "")) or " ".join(reprlib.repr(value).split())
