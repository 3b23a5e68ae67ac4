"""Taking parts of an array and putting them back, in pairs that are each other's gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite._autograd.op import Increment, Operand, operands
from chainerlite._autograd.results import Saved
from chainerlite._autograd.shaping import Rearrangement
from chainerlite._autograd.variable import Variable, as_array
from chainerlite._errors import describe, normalize_axis
from chainerlite._kernels import layout, packing, products
from chainerlite._kernels.formulas import LARGE, add_into, copy_into
from chainerlite.backend._arrays import (
    Array,
    ArrayModule,
    Shape,
    get_array_module,
    is_array,
    is_device_array,
)

_BASIC = frozenset([int, slice])
INPUT = "input"  # stands in an index for the next of the op's index arrays


def filled(slices: tuple[Any, ...], indexes: Sequence[Array]) -> tuple[Any, ...]:
    rest = iter(indexes)
    return tuple([next(rest) if each is INPUT else each for each in slices])


class GetItem(Rearrangement):
    """It saves copies of the indexes, so that the caller may reuse them."""

    differentiable = 1

    def __init__(self, slices: tuple[Any, ...]) -> None:
        self.slices = slices

    def compute(self, xp: ArrayModule, x: Array, *indexes: Array) -> Any:
        try:
            if not indexes:
                return x[self.slices]
            return Saved(x[filled(self.slices, indexes)], [index.copy() for index in indexes])
        except IndexError as error:
            raise IndexError(f"get_item: cannot index {describe(x=x)}: {error}") from None

    def vjp(self, gy: Operand, saved: Any) -> Any:
        return PutItem(self.slices, self.inputs[0].shape).on(gy, *saved or ())

    def fused_vjp(self, gy: Array, saved: Any) -> Any:
        add = PutItem(self.slices, self.inputs[0].shape).add
        if Increment.suits(self.inputs[0], gy):
            return Increment(add, np, gy, saved or ())
        return add(get_array_module(gy), gy, saved or (), None)


class PutItem(Rearrangement):
    """Adds its input to zeros at an index."""

    differentiable = 1

    def __init__(self, slices: tuple[Any, ...], shape: Shape) -> None:
        self.slices = slices
        self.shape = shape

    def compute(self, xp: ArrayModule, x: Array, *indexes: Array) -> Saved:
        return Saved(self.add(xp, x, indexes, None), indexes)

    def add(self, xp: ArrayModule, x: Array, indexes: Sequence[Array], total: Array) -> Array:
        if indexes and any(index.dtype != bool for index in indexes):
            index = filled(self.slices, list(map(xp.asarray, indexes)))
            return products.scatter_add(self.shape, index, x, total)
        index = filled(self.slices, indexes) if indexes else self.slices
        if xp is np and x.size >= LARGE and not indexes:
            if total is None:
                copy_into(total := layout.empty_like(x, self.shape), np.zeros((), x.dtype))
                copy_into(total[index], x)
            else:
                add_into(total[index], x)
            return total
        if total is not None:
            total[index] += x
            return total
        y = xp.zeros(self.shape, x.dtype)
        y[index] = x
        return y

    def vjp(self, gy: Operand, saved: Any) -> Any:
        return GetItem(self.slices).on(gy, *saved)


def split_index(call: str, x: Operand, slices: Any) -> tuple[tuple[Any, ...], list[Operand]]:
    """Returns what stands in the brackets of ``x[slices]`` as an op's setting and its inputs."""
    # NumPy 1 read a list of anything but numbers as a tuple, and old scripts build those.
    if isinstance(slices, list) and not all(map(_is_number, slices)):
        slices = tuple(slices)
    if not isinstance(slices, tuple):
        slices = (slices,)
    elif sum([index is ... for index in slices]) > 1:
        raise _EllipsisError(f"{call}: needs at most one ellipsis, got {slices}")
    pattern, indexes = [], []
    for index in slices:
        if type(index) is not slice and type(index) is not int:
            if isinstance(index, Sequence):
                index = np.array(index, None if len(index) else np.intp)
            if isinstance(index, Variable) or is_array(index):
                if is_device_array(operands(call, index)[0]):  # one on the host serves any device
                    operands(call, x, index)
                indexes.append(index)
                index = INPUT
        pattern.append(index)
    return tuple(pattern), indexes


def _is_number(index: Any) -> bool:
    return isinstance(index, int) or getattr(index, "ndim", None) == 0


class _EllipsisError(ValueError, IndexError):
    """Chainer raises the one in debug mode, and NumPy the other."""


def get_item(x: Operand, slices: Any) -> Variable:
    """Picks elements of ``x``, as ``x[slices]`` does. Indexing a Variable calls this.

    ``slices`` is any index that NumPy takes: an integer, a slice, None, ``...``, a list or an array
    of integers, a boolean mask, or a tuple of those. An element that is picked several times gets
    the sum of their gradients. On a GPU an array of indexes is not checked, and CuPy wraps those
    that are out of range.

    >>> x = np.float32([[1, 2, 3], [4, 5, 6]])
    >>> F.get_item(x, ([0, 1], [2, 0])).array.tolist()
    [3.0, 4.0]
    """
    if type(slices) is tuple and _BASIC.issuperset(map(type, slices)):
        y = GetItem(slices)(x)
    else:
        pattern, indexes = split_index("get_item", x, slices)
        y = GetItem(pattern)(x, *indexes)
    if isinstance(x, Variable) and x._basis is not None and x.ndim == 1:
        y._basis = x._basis.indexed(slices)  # as of the F1 of each class
    return y


def inverted(order: Array) -> Array:
    """Returns the inverse of a permutation, wherever it is."""
    return packing.inverted(order) if isinstance(order, np.ndarray) else order.argsort()


class Permute(Rearrangement):
    """Puts the slices along an axis in the order of a permutation, which may be on the host."""

    differentiable = 1

    def __init__(self, axis: int = 0) -> None:
        self.axis = axis

    def compute(self, xp: ArrayModule, x: Array, order: Array) -> Array:
        return x.take(xp.asarray(order), self.axis)

    def vjp(self, gy: Operand, order: Operand) -> Any:
        return Permute(self.axis).on(gy, inverted(as_array(order)))


class Concat(Rearrangement):
    def __init__(self, axis: int) -> None:
        self.axis = axis

    def compute(self, xp: ArrayModule, *xs: Array) -> Array:
        return layout.concatenate(xp, xs, self.axis)

    def vjp(self, gy: Operand) -> Any:
        return SplitAxis([node.shape[self.axis] for node in self.inputs], self.axis).on(gy)


class SplitAxis(Rearrangement):
    def __init__(self, sizes: Sequence[int], axis: int) -> None:
        self.sizes = sizes
        self.axis = axis

    def compute(self, xp: ArrayModule, x: Array) -> tuple[Array, ...]:
        leading, start, parts = (slice(None),) * self.axis, 0, []
        for size in self.sizes:
            parts.append(x[(*leading, slice(start, start := start + size))])
        return tuple(parts)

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
    """Splits ``x`` into a tuple of its slices along ``axis``, each without that axis.

    It is the inverse of `F.stack`.

    >>> [y.shape for y in F.separate(np.zeros((4, 2, 3), np.float32), axis=1)]
    [(4, 3), (4, 3)]
    """
    (array,) = operands("separate", x)
    return Separate(normalize_axis("separate", axis, array.ndim))(x)
