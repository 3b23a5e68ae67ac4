"""What the pickles of earlier releases need in order to load: moved names, and renamed fields."""

from __future__ import annotations

import functools
import importlib
import sys
import types
from collections.abc import Callable
from typing import Any

_FUNCTIONS = """activation array axes contraction convolution crf cumulative embedding graph im2col
    likelihood linear loss lstm margin math matrices n_step negative_sampling normalization padding
    parametric pooling reduction regions resampling rescaling scaling sequence tiling trigonometry
    unpooling"""

# A module that is gone, and those that have its names now.
_MOVED_MODULES = {
    **{f"functions._{name}": ["functions"] for name in _FUNCTIONS.split()},
    "backend._checks": ["_errors"],
    "functions._activation": ["functions", "functions._activations.fixed"],
    "functions._array": ["functions", "functions._arrays.joining"],
    "functions._operators": ["functions._mathematics.operators"],
    "functions._pooling_nodes": ["functions._poolings.classes"],
    "nnp._options.options": ["inference._options"],
    "nnp._options.values": ["inference._values"],
    "training.extensions._snapshot_names": ["training._file_names"],
}

# A name that has left a module, and the path that it has now.
MOVED_NAMES = {
    "chainerlite.backends.cuda._DummyDevice": "backends.cuda.DummyDeviceType",
    "chainerlite.configuration._GlobalConfig": "configuration.GlobalConfig",
    "chainerlite.links._convolution._Filtering": "links._convolution.Filtering",
    "chainerlite.links._convolution_nd._FilteringND": "links._convolution_nd.FilteringND",
    "chainerlite.links._stepping._Stateful": "links._stepping.Carrying",
    "chainerlite.reporter._summary.DictSummary": "reporter.DictSummary",
    "chainerlite.training.triggers._never": "training.triggers._schedules._never",
    "chainerlite.utils.type_check._Expression": "utils.type_check.Expr",
    "chainerlite.utils.type_check._InTypes": "utils.type_check.TypeInfoTuple",
}


def _found(homes: list[str], name: str) -> Any:
    for home in () if name.startswith("__") else homes:
        if hasattr(module := importlib.import_module(f"chainerlite.{home}"), name):
            return getattr(module, name)
    raise AttributeError(name)


def moved_name(module: str, name: str) -> Any:
    """Serves as the ``__getattr__`` of a module that names have left."""
    home, _, today = MOVED_NAMES.get(f"{module}.{name}", name).rpartition(".")
    return _found([home] if home else [], today)


def register_moved_modules() -> None:
    """pickle imports the module that it names, and so finds one of these."""
    for path, homes in _MOVED_MODULES.items():
        module = sys.modules[f"chainerlite.{path}"] = types.ModuleType(f"chainerlite.{path}")
        vars(module)["__getattr__"] = functools.partial(_found, homes)


def parameter_state(state: dict[str, Any]) -> dict[str, Any]:
    return {"_rule" if name == "update_rule" else name: value for name, value in state.items()}


def network_state(state: dict[str, Any], runner: Callable[..., Any]) -> dict[str, Any]:
    """A Network once had its runner's fields among its own."""
    if "_runner" not in state:
        names = "store", "layers", "homes", "generators", "size_limit", "replaced", "counts"
        state["_runner"] = runner(state["_graph"], *(state.pop(f"_{name}") for name in names))
    return state


def with_owners(state: dict[str, Any]) -> dict[str, Any]:
    """Takes that of a Network's runner, or of its store."""
    return {"owners" if name == "homes" else name: value for name, value in state.items()}


def executor_state(state: dict[str, Any]) -> dict[str, Any]:
    """An Executor once had no backward pass."""
    return {"_losses": [], **state}


class OnceATuple:
    """A base for what was pickled as a tuple of its annotated fields."""

    def __new__(cls, *values: Any) -> Any:
        vars(made := super().__new__(cls)).update(zip(cls.__annotations__, values, strict=False))
        return made
