"""Taking parts of an array and putting them back, in pairs that are each other's gradient."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite._autograd.op import Increment, Operand, operands
from chainerlite._autograd.shaping import Rearrangement
from chainerlite._autograd.variable import Variable, as_array
from chainerlite._errors import describe, normalize_axis
from chainerlite._kernels import packing, products
from chainerlite.backend._arrays import (
    Array,
    ArrayModule,
    Shape,
    get_array_module,
    is_array,
    is_device_array,
    on_its_device,
)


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

    def fused_vjp(self, gy: Array) -> Any:
        put = PutItem(self.slices, self.inputs[0].shape)
        return Increment(put.add, np, gy) if Increment.suits(self.inputs[0], gy) else put.on(gy)


class PutItem(Rearrangement):
    """Adds its input to zeros at an index."""

    def __init__(self, slices: tuple[Any, ...], shape: Shape) -> None:
        self.slices = slices
        self.shape = shape

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return self.add(xp, x, None)

    def add(self, xp: ArrayModule, x: Array, total: Array | None) -> Array:
        if any(is_array(index) and index.dtype != bool for index in self.slices):
            index = tuple(xp.asarray(each) if is_array(each) else each for each in self.slices)
            return products.scatter_add(self.shape, index, x, total)
        if total is not None:
            total[self.slices] += x
            return total
        y = xp.zeros(self.shape, x.dtype)
        y[self.slices] = x
        return y

    def vjp(self, gy: Operand) -> Any:
        return GetItem(self.slices).on(gy)


def _own_index(call: str, x: Operand, index: Any) -> Any:
    """Copies an index array, so that the caller may reuse it before the backward pass."""
    index = as_array(index)
    if is_device_array(index):  # one on the host serves any device
        operands(call, x, index)
    if is_array(index):
        return index.copy()
    if isinstance(index, Sequence):
        return np.array(index, None if len(index) else np.intp)
    return index


def own_indexes(call: str, x: Operand, slices: Any) -> tuple[Any, ...]:
    """Returns what stands between the brackets of ``x[slices]`` as a tuple."""
    # NumPy 1 read a list of anything but numbers as a tuple, and old scripts build those.
    if isinstance(slices, list) and not all(map(_is_number, slices)):
        slices = tuple(slices)
    if not isinstance(slices, tuple):
        return (_own_index(call, x, slices),)
    if sum([index is ... for index in slices]) > 1:
        raise _EllipsisError(f"{call}: needs at most one ellipsis, got {slices}")
    return tuple([_own_index(call, x, index) for index in slices])


def _is_number(index: Any) -> bool:
    return isinstance(index, int) or getattr(index, "ndim", None) == 0


class _EllipsisError(ValueError, IndexError):
    """Chainer raises the one in debug mode, and NumPy the other."""


@on_its_device
def get_item(x: Operand, slices: Any) -> Variable:
    """Returns ``x[slices]``, for every kind of index that NumPy takes."""
    y = GetItem(own_indexes("get_item", x, slices))(x)
    if isinstance(x, Variable) and x._basis is not None and x.ndim == 1:
        y._basis = x._basis.indexed(slices)  # as of the F1 of each class
    return y


def inverted(order: Array) -> Array:
    """Returns the inverse of a permutation, wherever it is."""
    return packing.inverted(order) if isinstance(order, np.ndarray) else order.argsort()


class Permute(Rearrangement):
    """Puts the slices along an axis in the order of a permutation, which may be on the host."""

    def __init__(self, order: Array, axis: int = 0) -> None:
        self.order = order
        self.axis = axis

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return x.take(xp.asarray(self.order), self.axis)

    def vjp(self, gy: Operand) -> Any:
        return Permute(inverted(self.order), self.axis).on(gy)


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


class Stack(Rearrangement):
    def __init__(self, axis: int) -> None:
        self.axis = axis

    def compute(self, xp: ArrayModule, *xs: Array) -> Array:
        with_axis = (*[slice(None)] * self.axis, None)
        return xp.concatenate([x[with_axis] for x in xs], self.axis)

    def vjp(self, gy: Operand) -> Any:
        return Separate(self.axis).on(gy)


class Separate(Rearrangement):
    def __init__(self, axis: int) -> None:
        self.axis = axis

    def compute(self, xp: ArrayModule, x: Array) -> tuple[Array, ...]:
        leading = (slice(None),) * self.axis
        return tuple([x[(*leading, i, ...)] for i in range(x.shape[self.axis])])

    def vjp(self, gy: list[Operand | None]) -> Any:
        if any(part is None for part in gy):
            x = self.inputs[0]
            shape = x.shape[: self.axis] + x.shape[self.axis + 1 :]
            zeros = get_array_module(*gy).zeros(shape, x.dtype)
            gy = [zeros if part is None else part for part in gy]
        return Stack(self.axis).on(*gy)


def separate(x: Operand, axis: int = 0) -> tuple[Variable, ...]:
    """Returns the slices of ``x`` along an axis, without that axis."""
    (array,) = operands("separate", x)
    return Separate(normalize_axis("separate", axis, array.ndim))(x)
