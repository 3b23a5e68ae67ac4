"""Modules that stand for Chainer's files, and the errors for names that do not exist."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.abc
import importlib.machinery
import sys
import types
from collections.abc import Callable
from typing import Any, ClassVar

from chainerlite.compat._absent import explain, refuse
from chainerlite.compat._paths import ALIASES, DISTRIBUTED, EXTRAS, MODULES

CHAINER_VERSION = "7.8.1"
# Scripts take these from the files of Chainer that imported them.
_IMPORTED_THERE = "chainer collections functools math numpy operator six".split()
# What ``chainer`` has in place of ours, by the name of our module.
overlays: dict[str, dict[str, Any]] = {}


def _ours(path: str) -> types.ModuleType:
    return importlib.import_module(f"chainerlite.{path}".rstrip("."))


class Alias(types.ModuleType):
    """A module of Chainer's whose contents live in another of ours."""

    def __init__(self, path: str, target: types.ModuleType) -> None:
        super().__init__(name := f"chainer.{path}".rstrip("."), target.__doc__)
        self.__path__ = []
        self.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=True)
        self.__all__ = list(getattr(target, "__all__", ()))
        self._path, self._target = path, target

    def __getattr__(self, name: str) -> Any:
        source, extras = EXTRAS.get(self._path, ("", ""))
        if f"{self._path}.{name}".lstrip(".") not in ALIASES and not name.startswith("__"):
            if name in (own := overlays.get(self._target.__name__, {})):
                return own[name]
            if name in extras.split():
                return getattr(_ours(source), name)
            if self._path in ALIASES and name in _IMPORTED_THERE:
                return importlib.import_module(name)
            # Chainer's private names are not our private modules, which may be called the same.
            with contextlib.suppress(AttributeError):
                found = getattr(self._target, name)
                if not (name.startswith("_") and isinstance(found, types.ModuleType)):
                    return found
        return _missing(self._path, self._target, name)

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *self.__all__})

    def __reduce__(self) -> tuple[Any, ...]:  # joblib sends modules to its workers
        return module_at, (self._path,)


@functools.cache
def module_at(path: str) -> types.ModuleType:
    """Returns what ``import chainer.<path>`` gives."""
    if path in MODULES:
        return _ours(path)
    if path:
        target = _ours(ALIASES[path])
        return target if path == "cuda" else Alias(path, target)  # scripts assign to cuda's names
    root = Alias("", package := _ours(""))
    vars(root).update({name: getattr(package, name) for name in package.__all__})
    vars(root)["__version__"] = CHAINER_VERSION
    return root


def overlay(path: str, names: dict[str, Any]) -> None:
    """Gives scripts other objects for some names of a module, while our own code keeps ours."""
    overlays[(target := _ours(path)).__name__] = names
    module: Any = Alias(path, target) if path else module_at("")
    vars(module).update(names)
    module.__all__ = sorted({*module.__all__, *names})
    if path:
        sys.modules[module.__name__] = vars(module_at(""))[path] = module


def _missing(path: str, module: types.ModuleType, name: str) -> Any:
    whole = f"{path}.{name}".lstrip(".")
    if whole in ALIASES:
        return module_at(whole)
    if module.__name__ == "chainerlite.functions" and name[:1].isupper():
        from chainerlite.compat._function_classes import ROWS, class_named

        if name in ROWS:
            return class_named(name)
    return refuse(f"chainer.{path}".rstrip("."), getattr(module, "__all__", ()), name)


def missing_from(ours: str, name: str) -> Any:
    """Gives our modules Chainer's paths as attributes, for ``import chainerlite as chainer``."""
    return _missing(ours.partition(".")[2], sys.modules[ours], name)


class Refuser:
    """Asked for a path of Chainer's that was not registered, it says what to use instead."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if "." in name and name.partition(".")[0] in ("chainer", *LateFinder.loaded):
            parent = sys.modules.get(name.rpartition(".")[0])
            raise ModuleNotFoundError(explain(name, getattr(parent, "__all__", ())))


class Metadata:
    """Answers ``importlib.metadata.version("chainer")``."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        return None

    @staticmethod
    def find_distributions(context: Any) -> list[Any]:
        from importlib.metadata import Distribution

        text = f"Metadata-Version: 2.1\nName: chainer\nVersion: {module_at('').__version__}\n"
        members = {
            "read_text": lambda self, name: text if name == "METADATA" else None,
            "locate_file": lambda self, path: path,
        }
        return [type("Chainer", (Distribution,), members)()] * (
            str(context.name).lower() == "chainer"
        )


class LateFinder(importlib.abc.Loader):
    """Loads the packages of `LATE` only for a script that imports them."""

    loaded: ClassVar[set[str]] = set()

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        return importlib.machinery.ModuleSpec(name, cls()) if name in LATE else None

    def exec_module(self, module: types.ModuleType) -> None:
        top = module.__name__
        self.loaded.add(top)
        for path, ours in LATE[top]().items():
            if path.partition(".")[0] == top:
                sys.modules[path] = ours  # ``import`` gives what it finds there afterwards


@functools.cache
def chainermn() -> dict[str, types.ModuleType]:
    """Returns our module for each of ChainerMN's paths, and gives them its files as attributes."""
    modules = {path: _ours(ours) for path, ours in DISTRIBUTED.items()}

    def missing(path: str, name: str) -> Any:
        if (whole := f"{path}.{name}") in modules:
            return modules[whole]
        return refuse(path, modules[path].__all__, name)

    for path, module in modules.items():  # a module's own path comes before those of its files
        vars(module).setdefault("__getattr__", functools.partial(missing, path))
    vars(modules["chainermn"])["__version__"] = CHAINER_VERSION
    return modules


def nnabla() -> dict[str, types.ModuleType]:
    from chainerlite.compat._nnabla.paths import modules

    return modules()


def onnx_chainer() -> dict[str, types.ModuleType]:
    return {"onnx_chainer": _ours("compat._onnx_chainer")}


# The first may start MPI, and the others import protobuf.
LATE: dict[str, Callable[[], dict[str, types.ModuleType]]] = {
    "chainermn": chainermn,
    "nnabla": nnabla,
    "nnabla_ext": nnabla,
    "onnx_chainer": onnx_chainer,
}


def chainerx() -> types.ModuleType:
    """Returns the ``chainerx`` of a Chainer that was built without it."""
    missing = functools.partial(refuse, "chainerx", ())
    module = types.ModuleType("chainerx")
    module.__spec__ = importlib.machinery.ModuleSpec("chainerx", None)
    ndarray = type("ndarray", (), {"__init__": lambda *args, **kwargs: missing("ndarray")})
    vars(module).update(is_available=lambda: False, ndarray=ndarray, __getattr__=missing)
    return module
