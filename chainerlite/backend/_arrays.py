"""Tells NumPy's arrays from CuPy's, without importing CuPy."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a numpy.ndarray or a cupy.ndarray
ArrayModule: TypeAlias = Any  # numpy or cupy
Shape: TypeAlias = tuple[int, ...]


def is_device_array(value: object) -> bool:
    # Whoever holds a CuPy array has imported CuPy.
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, cupy.ndarray)


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_device_array(value)


def get_array_module(*args: Any) -> ArrayModule:
    """Returns ``cupy`` if any of the arrays or Variables is on a GPU, and ``numpy`` if none is."""
    for arg in args:
        if type(arg) is not np.ndarray and is_device_array(getattr(arg, "array", arg)):
            return sys.modules["cupy"]
    return np


def shared_array_module(call: str, arrays: Sequence[Any]) -> ArrayModule:
    """Returns the one module that all the inputs of ``call`` belong to."""
    for position, array in enumerate(arrays):
        if not is_array(array):
            got = "None, or a Variable with no array" if array is None else type(array).__name__
            raise TypeError(f"{call}: input {position} must be a Variable or an array, got {got}")
    if len({is_device_array(array) for array in arrays}) > 1:
        places = ", ".join("GPU" if is_device_array(array) else "CPU" for array in arrays)
        raise TypeError(f"{call}: needs all inputs on one device, got {places}")
    return get_array_module(*arrays)


def to_host(value: Any) -> Any:
    """Downloads a device array, and returns anything else as it is."""
    return value.get() if is_device_array(value) else value


def copyto(dst: Array, src: Array) -> None:
    """Copies the values of ``src`` into ``dst``, wherever each of them lives."""
    xp = get_array_module(dst)
    xp.copyto(dst, to_host(src) if xp is np else xp.asarray(src))


def require_host_device(call: str, device: object) -> None:
    """Accepts the ways in which Chainer scripts ask for the CPU, and refuses the rest."""
    negative = isinstance(device, int | np.integer) and device < 0
    if not (device is None or negative or device in ("-1", "@numpy")):
        raise ValueError(f"{call}: device must be None or -1 (the CPU), got {device!r}")
