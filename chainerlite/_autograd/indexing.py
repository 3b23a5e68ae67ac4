"""Taking parts of an array and putting them back, in pairs that are each other's gradient."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite._autograd.op import Operand, operands
from chainerlite._autograd.shaping import Rearrangement, reshape
from chainerlite._autograd.variable import Variable, as_array
from chainerlite._kernels import products
from chainerlite.backend._arrays import (
    Array,
    ArrayModule,
    Shape,
    get_array_module,
    is_array,
    is_device_array,
    on_its_device,
)
from chainerlite.backend._checks import describe, normalize_axis


class GetItem(Rearrangement):
    def __init__(self, slices: tuple[Any, ...]) -> None:
        self.slices = slices

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        try:
            return x[self.slices]
        except IndexError as error:
            raise IndexError(f"get_item: cannot index {describe(x=x)}: {error}") from None

    def vjp(self, gy: Operand) -> Any:
        return PutItem(self.slices, self.inputs[0].shape).on(gy)


class PutItem(Rearrangement):
    """Adds its input to zeros at an index."""

    def __init__(self, slices: tuple[Any, ...], shape: Shape) -> None:
        self.slices = slices
        self.shape = shape

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        if any(is_array(index) and index.dtype != bool for index in self.slices):
            index = tuple(xp.asarray(each) if is_array(each) else each for each in self.slices)
            return products.scatter_add(self.shape, index, x)
        y = xp.zeros(self.shape, x.dtype)
        y[self.slices] = x
        return y

    def vjp(self, gy: Operand) -> Any:
        return GetItem(self.slices).on(gy)


def _own_index(x: Operand, index: Any) -> Any:
    """Copies an index array, so that the caller may reuse it before the backward pass."""
    index = as_array(index)
    if is_device_array(index):  # one on the host serves any device
        operands("get_item", x, index)
    if is_array(index):
        return index.copy()
    if isinstance(index, Sequence):
        return np.array(index, None if len(index) else np.intp)
    return index


@on_its_device
def get_item(x: Operand, slices: Any) -> Variable:
    """Returns ``x[slices]``, for every kind of index that NumPy takes."""
    # NumPy 1 read a list with slices in it as a tuple, and old scripts build those.
    if isinstance(slices, list) and any(s is None or s is ... or type(s) is slice for s in slices):
        slices = tuple(slices)
    indexes = slices if isinstance(slices, tuple) else (slices,)
    return GetItem(tuple([_own_index(x, index) for index in indexes]))(x)


class Concat(Rearrangement):
    def __init__(self, axis: int) -> None:
        self.axis = axis

    def compute(self, xp: ArrayModule, *xs: Array) -> Array:
        return xp.concatenate(xs, self.axis)

    def vjp(self, gy: Operand) -> Any:
        return SplitAxis([node.shape[self.axis] for node in self.inputs], self.axis).on(gy)


class SplitAxis(Rearrangement):
    def __init__(self, sizes: Sequence[int], axis: int) -> None:
        self.sizes = sizes
        self.axis = axis

    def compute(self, xp: ArrayModule, x: Array) -> tuple[Array, ...]:
        leading = (slice(None),) * self.axis
        edges = itertools.pairwise(itertools.accumulate(self.sizes, initial=0))
        return tuple([x[(*leading, slice(start, stop))] for start, stop in edges])

    def vjp(self, gy: list[Operand | None]) -> Any:
        x, xp = self.inputs[0], get_array_module(*gy)
        before, after = x.shape[: self.axis], x.shape[self.axis + 1 :]
        parts = [
            xp.zeros((*before, size, *after), x.dtype) if part is None else part
            for part, size in zip(gy, self.sizes, strict=True)
        ]
        return Concat(self.axis).on(*parts)


def separate(x: Operand, axis: int = 0) -> tuple[Variable, ...]:
    """Returns the slices of ``x`` along an axis, without that axis."""
    (array,) = operands("separate", x)
    axis = normalize_axis("separate", axis, array.ndim)
    shape = array.shape[:axis] + array.shape[axis + 1 :]
    return tuple(reshape(part, shape) for part in SplitAxis([1] * array.shape[axis], axis)(x))
