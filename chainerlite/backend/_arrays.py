"""Tells NumPy's arrays from CuPy's, without importing CuPy."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeAlias, TypeGuard, TypeVar

import numpy as np

from chainerlite.backend import _cupy

Array: TypeAlias = Any  # a numpy.ndarray or a cupy.ndarray
ArrayModule: TypeAlias = Any  # numpy or cupy
Shape: TypeAlias = tuple[int, ...]

_P = ParamSpec("_P")
_R = TypeVar("_R")


def is_device_array(value: object) -> TypeGuard[Array]:
    # Whoever holds a CuPy array has imported CuPy, though another thread may be doing so now.
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, getattr(cupy, "ndarray", ()))


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_device_array(value)


def get_array_module(*args: Any) -> ArrayModule:
    """Returns the module to compute with: ``cupy`` if any of ``args`` is on a GPU, or ``numpy``.

    Each argument is an array or a Variable. CuPy is not imported for this.

    >>> x = np.zeros(3, np.float32)
    >>> chainer.backend.get_array_module(x).exp(x).tolist()
    [1.0, 1.0, 1.0]
    """
    for arg in args:
        if type(arg) is not np.ndarray and is_device_array(getattr(arg, "array", arg)):
            return sys.modules["cupy"]
    return np


def on_its_device(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Makes a function run on the GPU of its first array or Variable that is on one.

    CuPy computes on the current GPU, wherever the operands are. Ops see to this themselves, so
    it is for the functions that touch arrays outside an op.
    """

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        if "cupy" in sys.modules:
            for arg in (*args, *kwargs.values()):
                if is_device_array(array := getattr(arg, "_array", arg)):
                    with array.device:
                        return function(*args, **kwargs)
        return function(*args, **kwargs)

    return wrapper


def to_host(value: Any) -> Any:
    """Downloads a device array, and returns anything else as it is."""
    return value.get() if is_device_array(value) else value


@on_its_device
def copyto(dst: Array, src: Array) -> None:
    """Copies the values of the array ``src`` into the array ``dst``, on whichever devices."""
    xp = get_array_module(dst)
    xp.copyto(dst, to_host(src) if xp is np else xp.asarray(src))


def get_cpu_array_types() -> tuple[type, ...]:
    """Returns the types of the arrays on the host, for ``isinstance``."""
    return (np.ndarray,)


def get_array_types() -> tuple[type, ...]:
    """Returns the types of all arrays, for ``isinstance``. It imports CuPy if that is installed."""
    return (np.ndarray,) if (cupy := _cupy.installed()) is None else (np.ndarray, cupy.ndarray)


def is_arrays_compatible(arrays: Iterable[Any]) -> bool:
    """Says whether ``arrays``, apart from None, are all NumPy's or all CuPy's."""
    given = [array for array in arrays if array is not None]
    return all(map(is_array, given)) and len(set(map(is_device_array, given))) < 2
