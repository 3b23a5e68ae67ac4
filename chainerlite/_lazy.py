"""Loads the names of a package at first use, so that a script pays only for what it needs."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import sys
from typing import Any, NamedTuple


class _Source(NamedTuple):
    module: str
    name: str


class _Unloaded:
    """What ``import`` gives while a package's statements are only being noted."""

    def __init__(self, module: str, *unused: Any) -> None:
        self.__module = module

    def __getattr__(self, name: str) -> _Source:
        return _Source(self.__module, name)


def defer_imports() -> None:
    """Makes each import under the caller's ``if TYPE_CHECKING:`` happen when its name is needed.

    A package calls it in the ``else`` of that statement, and holds nothing but imports and
    assignments. So its names are listed once, in the form that editors and type checkers read.
    """
    caller = sys._getframe(1)
    # The caller's code runs again, with an import that loads nothing. TYPE_CHECKING is then a
    # _Source like any other name, and so true.
    noted: dict[str, Any] = {"__builtins__": {"__import__": _Unloaded}}
    exec(caller.f_code, noted)
    own = caller.f_globals
    serve(own, {k: v for k, v in noted.items() if type(v) is _Source and k not in own})


def serve(namespace: dict[str, Any], sources: dict[str, _Source] | None = None) -> None:
    """Has a module, given by its ``globals()``, look further for the names that it lacks.

    They may be deferred imports, its own submodules, or Chainer's paths below it.
    """
    path, deferred, own = namespace["__name__"], sources or {}, namespace.get("__getattr__")

    def __getattr__(name: str) -> Any:
        if name in deferred and (source := deferred[name]).module != path:
            value = getattr(importlib.import_module(source.module), source.name)
            return namespace.setdefault(name, value)  # where the next look-up finds it at once
        if name.startswith("__") or not name.isidentifier():
            raise AttributeError(f"module {path!r} has no attribute {name!r}", name=name)
        if "__path__" in namespace and importlib.util.find_spec(f"{path}.{name}"):
            return importlib.import_module(f"{path}.{name}")
        if own is not None:
            with contextlib.suppress(AttributeError):
                return own(name)
        return importlib.import_module("chainerlite.compat._modules").missing_from(path, name)

    namespace.update(__getattr__=__getattr__, __dir__=lambda: sorted({*namespace, *deferred}))
