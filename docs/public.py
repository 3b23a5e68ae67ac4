"""Lists the objects that the reference describes, for Sphinx and for the tests."""

import importlib
import inspect
from collections.abc import Iterator
from functools import cached_property
from types import FunctionType
from typing import Any

from chainerlite import nnp, onnx
from chainerlite.compat._paths import MODULES

_OUR_OWN = """compat distributed distributed.extensions distributed.global_except_hook
    distributed.iterators distributed.links inference loggers meters metrics nnp onnx
    transforms""".split()
# A name that several modules export goes to the first of them. These come before the others.
_HOMES = "", "initializers", "optimizer_hooks", "serializers", "training.updaters"
PROPERTIES = property, cached_property
# Only the library makes these, from its private types, so their arguments are not promised.
HANDED_OUT = (
    onnx.Builder,
    onnx.Tensor,
    nnp.Call,
    nnp.Executor,
    nnp.Monitor,
    nnp.Network,
    nnp.Optimizer,
    nnp.StoredParameter,
)


def is_ours(value: Any) -> bool:
    return (getattr(value, "__module__", None) or "").startswith("chainerlite")


def modules() -> dict[str, dict[str, Any]]:
    """Returns the functions and classes of each module, by their names."""
    found: dict[str, dict[str, Any]] = {}
    seen = set()
    for path in *_HOMES, *sorted({*MODULES, *_OUR_OWN}.difference(_HOMES)):
        module = importlib.import_module(f"chainerlite.{path}".rstrip("."))
        for name in sorted(module.__all__, key=str.lower) if "._" not in path else ():
            value = getattr(module, name)
            if callable(value) and is_ours(value) and (name, value) not in seen:
                seen.add((name, value))
                found.setdefault(module.__name__, {})[name] = value
    return dict(sorted(found.items()))


def members(kind: type, public: set[Any]) -> Iterator[str]:
    """Yields the methods and properties of a class that no ``public`` base has explained."""
    bases = [base for base in kind.__mro__[1:] if base in public or not is_ours(base)]
    names = {name for base in filter(is_ours, kind.__mro__) for name in vars(base)}
    for name in sorted(name for name in names if name[0] != "_" or name == "__call__"):
        value = inspect.getattr_static(kind, name)
        if not isinstance(value, (FunctionType, classmethod, staticmethod, *PROPERTIES)):
            continue
        above = [inspect.getattr_static(base, name) for base in bases if name in dir(base)]
        if not above or (value.__doc__ and all(value is not each for each in above)):
            yield name


def arguments(value: Any) -> list[inspect.Parameter]:
    """Returns those that a caller may give, without ``removed``, which catches Chainer 1's."""
    if value in HANDED_OUT or not callable(value):
        return []
    if inspect.isclass(value):
        value = value.__init__ if is_ours(value.__init__) else value.__new__
    found = inspect.signature(value).parameters.values() if is_ours(value) else ()
    return [x for x in found if x.name not in ("self", "cls", "removed") and x.name[0] != "_"]
