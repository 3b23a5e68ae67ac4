"""Loads the names of a package at first use, so that a script pays only for what it needs.

A package lists them once, in its ``__init__.pyi``, which editors and lazy_loader both read.
"""

from __future__ import annotations

import contextlib
import importlib
import sys
import types
from collections.abc import Callable
from importlib.machinery import PathFinder
from typing import Any

import lazy_loader

Lookup = Callable[[str], Any]

# Is asked for a name that a module lacks. The top of the package sets it, as compat has the answer.
fallback: Callable[[str, str], Any]
_exports: dict[str, set[str]] = {}


def attach(
    package: str, file: str, unlisted: str = ""
) -> tuple[Lookup, Callable[[], list[str]], list[str]]:
    """Returns the ``__getattr__``, ``__dir__`` and ``__all__`` of a package.

    ``__all__`` leaves out the words of ``unlisted``, such as a helper that only pickles name.
    """
    load, _, names = lazy_loader.attach_stub(package, file)
    exports = _exports[package] = set(names)
    namespace, look_further = vars(sys.modules[package]), with_fallback(package)

    def __getattr__(name: str) -> Any:
        if name not in exports:
            return look_further(name)
        count, value = len(sys.modules), load(name)
        if len(sys.modules) != count:
            publish_all()
        _publish(value, package, name)
        return namespace.setdefault(name, value)

    listed = sorted(exports.difference(unlisted.split()))
    return __getattr__, lambda: sorted({*namespace, *names}), listed


def with_fallback(path: str, own: Lookup | None = None) -> Lookup:
    """Returns a module's ``__getattr__``, which tries its submodules, ``own`` and `fallback`."""

    def __getattr__(name: str) -> Any:
        if name.startswith("__") or not name.isidentifier():
            raise AttributeError(f"module {path!r} has no attribute {name!r}", name=name)
        if path in _exports and PathFinder.find_spec(name, sys.modules[path].__path__):
            return importlib.import_module(f"{path}.{name}")
        if own is not None:
            with contextlib.suppress(AttributeError):
                return own(name)
        return fallback(path, name)  # noqa: F821

    return __getattr__


def publish_all() -> None:
    """Reaches those too that only our own code has imported, such as a model's inner links."""
    for path, module in list(sys.modules.items()):
        if path.startswith("chainerlite.") and (package := path.partition("._")[0]) in _exports:
            for name in _exports[package].intersection(vars(module)):
                if getattr(value := vars(module)[name], "__module__", None) == path:
                    _publish(value, package, name)


def _publish(value: Any, package: str, name: str) -> None:
    """Has a class or a function give its public path, which pickles then store."""
    is_named = isinstance(value, type | types.FunctionType) and value.__name__ == name
    if is_named and "._" in value.__module__:
        value.__module__ = package
