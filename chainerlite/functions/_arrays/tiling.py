"""Repeating elements, or the whole array."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.indexing import INPUT, GetItem
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import Rearrangement, numpy_axis, reshape
from chainerlite._autograd.summation import SumTo
from chainerlite._errors import describe
from chainerlite.backend._arrays import Array, ArrayModule, Shape


def _counts(call: str, name: str, given: Any) -> Shape:
    counts = tuple(given) if np.iterable(given) else (given,)
    if not all(isinstance(count, int | np.integer) for count in counts):
        raise TypeError(f"{call}: {name} must be an integer or a tuple of them, got {given!r}")
    if any(count < 0 for count in counts):
        raise ValueError(f"{call}: {name} must be 0 or more, got {given!r}")
    return tuple(map(int, counts))


class Repeat(Rearrangement):
    def __init__(self, count: int, axis: int) -> None:
        self.count = count
        self.axis = axis

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return x.repeat(self.count, self.axis)

    def vjp(self, gy: Operand) -> Any:
        shape = self.inputs[0].shape
        before, after = shape[: self.axis + 1], shape[self.axis + 1 :]
        copies = gy.reshape((*before, self.count, *after))
        return SumTo((*before, 1, *after)).on(copies).reshape(shape)


def repeat(x: Operand, repeats: Any, axis: int | None = None) -> Variable:
    """Repeats each slice of an array along an axis, as ``numpy.repeat`` does.

    Args:
        x: The input.
        repeats: One count for all the slices, or a tuple with a count for each.
        axis: The axis that grows. If it is None, ``x`` is flattened first.

    >>> F.repeat(np.array([1, 2]), 2).array.tolist()
    [1, 1, 2, 2]
    """
    (array,) = operands("repeat", x)
    counts = _counts("repeat", "repeats", repeats)
    if isinstance(axis, bool):
        raise TypeError(f"repeat: axis must be an integer or None, got {axis}")
    if axis is None or array.ndim == 0:
        x = reshape(x, array.size)
    axis = 0 if axis is None else numpy_axis("repeat", axis, x.ndim)
    if len(counts) == 1:
        return Repeat(counts[0], axis)(x)
    if len(counts) != x.shape[axis]:
        raise ValueError(
            f"repeat: needs 1 or {x.shape[axis]} repeats for {describe(x=array)}, got {len(counts)}"
        )
    sources = np.arange(len(counts)).repeat(np.array(counts, np.intp))
    return GetItem((*[slice(None)] * axis, INPUT))(x, sources)


class Tile(Rearrangement):
    def __init__(self, counts: Shape) -> None:
        self.counts = counts

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.tile(x, self.counts)

    def vjp(self, gy: Operand) -> Any:
        shape = self.inputs[0].shape
        pairs = [*itertools.zip_longest(self.counts[::-1], shape[::-1], fillvalue=1)][::-1]
        copies = gy.reshape(tuple([n for pair in pairs for n in pair]))
        one_copy = tuple([n for _, size in pairs for n in (1, size)])
        return SumTo(one_copy).on(copies).reshape(shape)


def tile(x: Operand, reps: Any) -> Variable:
    """Lays copies of the whole array ``x`` side by side, as ``numpy.tile`` does.

    ``reps`` is the number of copies along the last axis, or a tuple of the numbers for the last
    axes. If it has more entries than ``x`` has axes, the result gets new axes in front.

    >>> F.tile(np.array([1, 2]), 2).array.tolist()
    [1, 2, 1, 2]
    """
    return Tile(_counts("tile", "reps", reps))(x)
