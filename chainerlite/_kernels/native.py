"""Loads the optional C library, and says which arrays it takes."""

from __future__ import annotations

import functools
import importlib
import os
from typing import Any

import numpy as np
from numpy import ndarray

from chainerlite._kernels.interface import interface_number
from chainerlite.backend._arrays import Array

_FLOAT32 = np.dtype(np.float32)
_CHOICES = ("numpy", "baseline", "avx2", "avx512")


@functools.cache
def built() -> Any:
    """Returns the C library, whether or not it is in use, or None if there is none."""
    try:
        module = importlib.import_module("chainerlite._kernels._c")
    except ModuleNotFoundError:  # installed without a compiler
        return None
    if getattr(module, "INTERFACE", None) != interface_number():
        raise ImportError(
            f"chainerlite: {module.__file__} was built from other sources; install again, or in "
            "a checkout run: python setup.py build_ext --inplace --force"
        )
    return module


def available() -> tuple[str, ...]:
    """Returns the kinds of kernel that can run on this machine, fastest last."""
    return ("numpy", *(module.instruction_sets() if (module := built()) else ()))


def select(name: str) -> None:
    """Switches the whole process to one of the `available` kinds."""
    global library, selected, panel_width
    if name != "numpy" and name not in available():
        problem = "not available here" if name in _CHOICES else "unknown"
        raise ValueError(
            f"CHAINERLITE_KERNELS: {name!r} is {problem}; choose from {', '.join(available())}"
        )
    library, selected = None if name == "numpy" else built(), name
    if library:
        panel_width = library.select(name)
    set_threads(threads)


def set_threads(count: int) -> None:
    """Gives the C kernels so many threads, now or whenever they are selected."""
    global threads
    threads = min(count, library.MAX_THREADS) if library else count
    if library:
        library.set_threads(threads)


def takes(*arrays: Array) -> bool:
    """Says whether the C kernels are in use and these are arrays for them."""
    for array in arrays:
        if type(array) is not ndarray or array.dtype != _FLOAT32:
            return False
        if not array.size or not array.flags.aligned:
            return False
    return library is not None


def aligned(size: int) -> np.ndarray:
    """Returns uninitialised floats that start a cache line, so that no vector straddles two."""
    memory = np.empty(size + 15, np.float32)
    first = library.to_cache_line(memory)
    return memory[first : first + size]


library: Any = None
panel_width = 0  # the columns of a packed matrix that lie side by side
selected = "numpy"
threads = 1
select(os.environ.get("CHAINERLITE_KERNELS", "").strip().lower() or available()[-1])
