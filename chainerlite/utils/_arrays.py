"""Small conversions that users' own functions need."""

from __future__ import annotations

import math
from collections import abc as collections_abc  # noqa: F401 (Chainer's utils has it)
from collections.abc import Iterable
from typing import Any

import numpy as np

from chainerlite.backend._arrays import Array, Shape, is_array, on_its_device


@on_its_device
def force_array(x: Any, dtype: Any = None) -> Array:
    """Returns ``x`` as an array, converted to ``dtype`` unless that is None.

    NumPy gives a scalar for arithmetic on 0-dimensional arrays, and this turns it back into an
    array. A list or a tuple is converted too. An array that needs no change is not copied.
    """
    if np.isscalar(x) or isinstance(x, list | tuple):
        return np.array(x, dtype)
    return x if dtype is None else x.astype(dtype, copy=False)


def size_of_shape(shape: Iterable[int]) -> int:
    """Returns the number of elements in an array of that ``shape``."""
    return math.prod(map(int, shape))


def force_type(dtype: Any, value: Any) -> Any:
    """Returns ``value``, a number or an array, with that ``dtype``."""
    return np.dtype(dtype).type(value) if np.isscalar(value) else force_array(value, dtype)


@on_its_device
def sum_to(x: Array, shape: Shape) -> Array:
    """Sums the array ``x`` down to a ``shape`` that broadcasts to its own. See `F.sum_to`."""
    if not is_array(x):
        raise TypeError(f"utils.sum_to: needs an array, got {type(x).__name__}; use F.sum_to")
    if x.shape == (shape := tuple(shape)):
        return x
    if np.broadcast_shapes(shape, x.shape) != x.shape:
        raise ValueError(f"utils.sum_to: needs a shape that broadcasts to {x.shape}, got {shape}")
    sizes = (1,) * (x.ndim - len(shape)) + shape
    return x.sum(tuple(i for i, n in enumerate(sizes) if n == 1), keepdims=True).reshape(shape)
