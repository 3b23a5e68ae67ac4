"""Small conversions that users' own functions need."""

from __future__ import annotations

import math
from collections import abc as collections_abc  # noqa: F401 (Chainer's utils has it)
from collections.abc import Iterable
from typing import Any

import numpy as np

from chainerlite.backend._arrays import Array, on_its_device


@on_its_device
def force_array(x: Any, dtype: Any = None) -> Array:
    """Turns the scalar that NumPy returns for a 0-dimensional result back into an array."""
    if np.isscalar(x) or isinstance(x, list | tuple):
        return np.array(x, dtype)
    return x if dtype is None else x.astype(dtype, copy=False)


def size_of_shape(shape: Iterable[int]) -> int:
    """Returns the number of elements in an array of that shape."""
    return math.prod(map(int, shape))
