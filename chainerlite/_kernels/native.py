"""Loads the optional C library, and says which arrays it takes."""

from __future__ import annotations

import importlib
import os
from typing import Any

import numpy as np

from chainerlite.backend._arrays import Array

_FLOAT32 = np.dtype(np.float32)
_CHOICES = ("numpy", "baseline", "avx2", "avx512")


def _built() -> Any:
    try:
        return importlib.import_module("chainerlite._kernels._c")
    except ModuleNotFoundError:  # installed without a compiler
        return None


def available() -> tuple[str, ...]:
    """Returns the kinds of kernel that can run on this machine, fastest last."""
    return ("numpy", *(built.instruction_sets() if (built := _built()) else ()))


def select(name: str) -> None:
    """Switches the whole process to one of the `available` kinds."""
    global library, selected
    if name != "numpy" and name not in available():
        problem = "not available here" if name in _CHOICES else "unknown"
        raise ValueError(
            f"CHAINERLITE_KERNELS: {name!r} is {problem}; choose from {', '.join(available())}"
        )
    library, selected = None if name == "numpy" else _built(), name
    if library:
        library.select(name)


def takes(*arrays: Array) -> bool:
    """Says whether the C kernels are in use and these are arrays for them."""
    for array in arrays:
        if type(array) is not np.ndarray or array.dtype != _FLOAT32:
            return False
        if not array.size or not array.flags.aligned:
            return False
    return library is not None


library: Any = None
selected = "numpy"
select(os.environ.get("CHAINERLITE_KERNELS", "").strip().lower() or available()[-1])
