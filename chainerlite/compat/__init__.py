"""Makes ``import chainer`` give chainerlite, so that old scripts run unchanged."""

from __future__ import annotations

import importlib
import importlib.machinery
import sys
import types
from typing import Any

from chainerlite.compat._paths import ALIASES, MODULES

__all__ = ["install"]

_CHAINER_VERSION = "7.8.1"


class _Alias(types.ModuleType):
    """A module of Chainer's whose contents live in another of ours."""

    def __init__(self, name: str, target: types.ModuleType) -> None:
        super().__init__(name, target.__doc__)
        self.__path__ = []
        self.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=True)
        self.__all__ = [each for each in vars(target) if not each.startswith("_")]
        self._target = target

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(self._target, name):
            raise AttributeError(f"{self.__name__}.{name} does not exist in chainerlite")
        return getattr(self._target, name)


def install() -> None:
    """Registers ``chainer`` and its submodules in this process. Calling it again does nothing."""
    if isinstance(sys.modules.get("chainer"), _Alias):
        return
    if "chainer" in sys.modules:
        raise RuntimeError("compat.install: the real chainer is already imported; call this first")
    root = sys.modules["chainer"] = _Alias("chainer", importlib.import_module("chainerlite"))
    vars(root)["__version__"] = _CHAINER_VERSION
    for path in MODULES:
        sys.modules[f"chainer.{path}"] = importlib.import_module(f"chainerlite.{path}")
    for path, target in ALIASES.items():
        parent, _, name = f"chainer.{path}".rpartition(".")
        module = _Alias(f"chainer.{path}", importlib.import_module(f"chainerlite.{target}"))
        sys.modules[module.__name__] = module
        setattr(sys.modules[parent], name, module)
