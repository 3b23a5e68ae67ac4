"""Reads and writes arrays at coordinates, which are an array of integers for each leading axis."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._autograd.indexing import INPUT, PutItem
from chainerlite.backend._arrays import Array, ArrayModule, Shape, get_array_module
from chainerlite.configuration import is_debug
from chainerlite.nnp._errors import NnpError


def grid(xp: ArrayModule, shape: Shape) -> list[Array]:
    """Returns the coordinates of every element, as arrays that broadcast to ``shape``."""
    return [trailed(xp.arange(n), len(shape) - axis) for axis, n in enumerate(shape)]


def trailed(x: Array, ndim: int) -> Array:
    """Appends axes of size 1, so that ``x`` lines up with the leading ones of ``ndim`` axes."""
    return x.reshape((*x.shape, *[1] * (ndim - x.ndim)))


def flat_index(coordinates: Sequence[Array], shape: Shape) -> Array:
    """Numbers the places in C order. NumPy scatters far faster by one index than by several."""
    flat = coordinates[0]
    for index, n in zip(coordinates[1:], shape[1:], strict=False):
        flat = flat * n + index
    return get_array_module(flat).asarray(flat)


def as_rows(shape: Shape, count: int) -> Shape:
    return math.prod(shape[:count]), *shape[count:]


def take(x: Variable, coordinates: Sequence[Array]) -> Variable:
    rows = F.reshape(x, as_rows(x.shape, len(coordinates)))
    return rows[flat_index(coordinates, x.shape)]


def take_along(x: Variable, index: Array, axis: int = -1) -> Variable:
    """Like ``numpy.take_along_axis``."""
    coordinates = grid(get_array_module(x), index.shape)
    coordinates[axis] = index
    return take(x, coordinates)


def put(values: Variable, coordinates: Sequence[Array], shape: Shape) -> Variable:
    """Returns zeros with the values added, once for each time that a place is named."""
    put_rows = PutItem((INPUT,), as_rows(shape, len(coordinates)))
    return F.reshape(put_rows(values, flat_index(coordinates, shape)), shape)


def can_check(x: Array) -> bool:
    """Looking at a device's values means a wait, so outside debug mode bad ones give NaN."""
    return isinstance(x, np.ndarray | np.generic) or is_debug()


def spoiled(y: Variable, bad: Array | None) -> Variable:
    """Puts NaN where ``bad``, which lines up with the leading axes, is true."""
    if bad is None:
        return y
    return y + get_array_module(y).where(trailed(bad, y.ndim), np.nan, 0).astype(y.dtype)


def in_range(coordinates: Sequence[Array], shape: Shape) -> tuple[list[Array], Array | None]:
    """Returns coordinates with none negative, and any unchecked faults for `spoiled`."""
    inside, faults = [], None
    for index, n in zip(coordinates, shape, strict=False):
        bad = (index < -n) | (index >= n)
        if not can_check(index):
            faults = bad if faults is None else faults | bad
        elif bad.any():
            got = int(index.ravel()[bad.ravel()][0])
            raise NnpError(f"needs indexes from {-n} to {n - 1} for an axis of size {n}, got {got}")
        inside.append(index % max(n, 1))
    return inside, faults


def as_integers(x: Variable) -> Array:
    """Indexes and labels often come as floats."""
    if x.dtype.kind in "iu":
        return x.array
    with np.errstate(invalid="ignore"):  # NaN becomes an index that is out of range
        return x.array.astype(np.int64)
