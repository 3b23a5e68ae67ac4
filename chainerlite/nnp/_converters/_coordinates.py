"""Reads and writes arrays at coordinates, which are an array of integers for each leading axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.indexing import INPUT, PutItem
from chainerlite._autograd.op import Derived
from chainerlite._autograd.results import Saved
from chainerlite._autograd.shaping import Rearrangement
from chainerlite.backend._arrays import Array, ArrayModule, Shape, get_array_module
from chainerlite.configuration import is_debug
from chainerlite.nnp._converters._surrogates import constant_like, on_values
from chainerlite.nnp._errors import NnpError


def grid(xp: ArrayModule, shape: Shape) -> list[Array]:
    """Returns the coordinates of every element, as arrays that broadcast to ``shape``."""
    return [trailed(xp.arange(n), len(shape) - axis) for axis, n in enumerate(shape)]


def trailed(x: Operand, ndim: int) -> Operand:
    """Appends axes of size 1, so that ``x`` lines up with the leading ones of ``ndim`` axes."""
    return x.reshape((*x.shape, *[1] * (ndim - x.ndim)))


def flat_index(coordinates: Sequence[Operand], shape: Shape) -> Operand:
    """Numbers the places in C order. NumPy scatters far faster by one index than by several."""
    flat = coordinates[0]
    for index, n in zip(coordinates[1:], shape[1:], strict=False):
        flat = flat * n + index
    return np.asarray(flat) if isinstance(flat, np.generic) else flat


def as_rows(shape: Shape, count: int) -> Shape:
    return math.prod(shape[:count]), *shape[count:]


def take(x: Variable, coordinates: Sequence[Operand]) -> Variable:
    rows = F.reshape(x, as_rows(x.shape, len(coordinates)))
    return rows[flat_index(coordinates, x.shape)]


class TakeAlong(Rearrangement):
    """Like ``numpy.take_along_axis``, for an index with the other sizes of ``x``."""

    differentiable = 1

    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def compute(self, xp: ArrayModule, x: Array, index: Array) -> Saved:
        coordinates = grid(xp, index.shape)
        coordinates[self.axis] = index
        places = flat_index(coordinates, x.shape)
        return Saved(x.reshape(-1)[places], places)

    def vjp(self, gy: Operand, saved: Array) -> Any:
        shape = self.inputs[0].shape
        return PutItem((INPUT,), (math.prod(shape),)).on(gy, saved).reshape(shape)


def put(values: Variable, coordinates: Sequence[Operand], shape: Shape) -> Variable:
    """Returns zeros with the values added, once for each time that a place is named."""
    put_rows = PutItem((INPUT,), as_rows(shape, len(coordinates)))
    return F.reshape(put_rows(values, flat_index(coordinates, shape)), shape)


def can_check(x: Operand) -> bool:
    """Looking at a device's values means a wait, so outside debug mode bad ones give NaN."""
    return get_array_module(x) is np or is_debug()


def spoiled(y: Variable, bad: Operand | None) -> Variable:
    """Puts NaN where ``bad``, which lines up with the leading axes, is true."""
    if bad is None:
        return y
    return y + F.where(trailed(bad, y.ndim), constant_like(y, np.nan), constant_like(y, 0))


def _outside(xp: ArrayModule, index: Array, n: int) -> Array:
    return (index < -n) | (index >= n)


def from_the_front(xp: ArrayModule, index: Array, n: int) -> Array:
    if can_check(index) and (bad := _outside(xp, index, n)).any():
        got = int(index.ravel()[bad.ravel()][0])
        raise NnpError(f"needs indexes from {-n} to {n - 1} for an axis of size {n}, got {got}")
    return index.astype(np.int64, copy=False) % max(n, 1)


def in_range(
    coordinates: Sequence[Variable], shape: Shape
) -> tuple[list[Variable], Variable | None]:
    """Returns coordinates with none negative, and any unchecked faults for `spoiled`."""
    inside, faults = [], None
    for index, n in zip(coordinates, shape, strict=False):
        if not can_check(index):
            bad = Derived(_outside, n=n)(index)
            faults = bad if faults is None else on_values("logical_or", faults, bad)
        inside.append(Derived(from_the_front, n=n)(index))
    return inside, faults


def truncated(xp: ArrayModule, x: Array) -> Array:
    with np.errstate(invalid="ignore"):  # NaN becomes an index that is out of range
        return x.astype(np.int64)


def as_integers(x: Variable) -> Variable:
    """Indexes and labels often come as floats."""
    return x if x.dtype.kind in "iu" else Derived(truncated)(x)
