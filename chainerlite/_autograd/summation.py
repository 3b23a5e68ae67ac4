"""Summing and broadcasting, each the gradient of the other."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._autograd.arithmetic import Magnitude
from chainerlite._autograd.masking import Quotient, Weighted
from chainerlite._autograd.op import Op, Operand, operands
from chainerlite._autograd.shaping import Rearrangement, as_dtype, as_shape, as_wide, reshape, wide
from chainerlite._autograd.variable import Variable, as_variable
from chainerlite._errors import (
    InvalidType,
    describe,
    expect_broadcastable,
    expect_floats,
    invalid,
    normalize_axes,
)
from chainerlite._kernels import products
from chainerlite.backend._arrays import Array, ArrayModule, Shape


class EmptyAxisError(InvalidType, ValueError):
    """It is a fault of shape, but Chainer lets NumPy's ValueError through."""


def expect_elements(call: str, needs: str, x: Array, axes: Shape) -> None:
    if not x.size and any(x.shape[i] == 0 for i in axes):
        raise invalid(call, needs, describe(x=x), kind=EmptyAxisError)


def broadcasts(shape: Shape, to: Shape) -> bool:
    pairs = zip(shape[::-1], to[::-1], strict=False)
    return len(shape) <= len(to) and all(n >= 0 for n in to) and all(m in (1, n) for m, n in pairs)


class AlongAxes(Op):
    """An op that works along some axes, which count from 0."""

    check = Op.accept
    needs = ""  # what an error says that an axis must have, unless it may be empty

    def __init__(self, axis: Shape, keepdims: bool = False) -> None:
        self.axis = axis
        self.keepdims = keepdims

    @classmethod
    def over(cls, x: Operand, axis: Any, keepdims: bool = False) -> Variable:
        """Checks the arguments of the public function, and applies the op."""
        (array,) = operands(cls.name, x)
        if array.dtype.kind != "f":
            expect_floats(cls.name, x=array)
        axes = normalize_axes(cls.name, axis, array.ndim)
        if cls.needs:
            expect_elements(cls.name, cls.needs, array, axes)
        return cls(axes, keepdims)(x)


class Reduction(AlongAxes):
    """It removes those axes, or with ``keepdims`` leaves them at size 1."""

    def unreduced(self, y: Operand) -> Operand:
        """Returns ``y`` or its gradient in a shape that broadcasts against the input."""
        shape = self.inputs[0].shape
        return y.reshape(tuple([1 if i in self.axis else n for i, n in enumerate(shape)]))


class Sum(Reduction):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return products.total(x, self.axis, self.keepdims)

    def vjp(self, gy: Operand) -> Any:
        return BroadcastTo(self.inputs[0].shape).on(self.unreduced(gy))


def sum(x: Operand, axis: Any = None, keepdims: bool = False) -> Variable:
    """Adds up the elements of ``x`` along some axes.

    Args:
        x: Floats of any shape.
        axis: The axis to sum over, a tuple of them, or None for all.
        keepdims: Leave those axes in the result at size 1, so that it broadcasts against ``x``.

    >>> x = np.float32([[1, 2, 3], [4, 5, 6]])
    >>> F.sum(x).item(), F.sum(x, axis=0).array.tolist()
    (21.0, [5.0, 7.0, 9.0])
    >>> F.sum(x, axis=1, keepdims=True).shape
    (2, 1)
    """
    return Sum.over(x, axis, keepdims)


class Mean(Reduction):
    """Not a sum and a division, because a sum overflows long before its mean does."""

    def _count(self, shape: Shape) -> int:
        return math.prod([shape[i] for i in self.axis])

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return products.total(x, self.axis, self.keepdims, self._count(x.shape))

    def vjp(self, gy: Operand) -> Any:
        shape = self.inputs[0].shape
        return BroadcastTo(shape).on(self.unreduced(wide(gy)) * (1 / max(self._count(shape), 1)))


def average(
    x: Operand, axis: Any = None, weights: Operand | None = None, keepdims: bool = False
) -> Variable:
    """Computes the mean of ``x`` along some axes. `F.mean` and `F.average` are one function.

    With weights it is ``sum(weights * x, axis) / sum(weights)``. A weight of 0 leaves its element
    out, even one that is infinite or NaN, and the result is NaN if all are 0.

    Args:
        x: Floats of any shape.
        axis: The axis to average over, a tuple of them, or None for all.
        weights: Floats of the dtype of ``x``: one for each position along a single ``axis``, or
            with no axis one for each element. In that case a smaller array is broadcast first.
        keepdims: Leave those axes in the result at size 1, so that it broadcasts against ``x``.

    >>> x = np.float32([[1, 2, 3], [5, 6, 7]])
    >>> F.mean(x).item(), F.mean(x, axis=1).array.tolist()
    (4.0, [2.0, 6.0])
    >>> F.mean(x, axis=0, weights=np.float32([3, 1])).array.tolist()
    [2.0, 3.0, 4.0]
    """
    if weights is None:
        y = Mean.over(x, axis, keepdims)
        if isinstance(x, Variable) and x._basis is not None and x.ndim == 1 and not keepdims:
            y._basis = x._basis.averaged()  # as of the F1 of each class
        return y
    array, weight_array = operands("mean", x, weights)
    expect_floats("mean", x=array, weights=weight_array)
    axes = normalize_axes("mean", axis, array.ndim)
    if axis is None:
        expect_broadcastable("mean", x=array, weights=weight_array)
        shape = np.broadcast_shapes(array.shape, weight_array.shape)
        return _weighted_mean(x, broadcast_to(weights, shape), None, keepdims)
    if len(axes) > 1:
        raise ValueError(f"mean: weights need one axis or none, got axis {axis}")
    needed = tuple(array.shape[i] for i in axes)
    if weights.size != math.prod(needed):
        raise invalid("mean", f"weights of shape {needed}", describe(x=array, weights=weight_array))
    aligned = reshape(weights, [n if i in axes else 1 for i, n in enumerate(array.shape)])
    return _weighted_mean(x, aligned, axis, keepdims)


def _weighted_mean(x: Operand, weights: Operand, axis: Any, keepdims: bool) -> Variable:
    weights = as_wide(weights)
    weights = weights / Magnitude(tuple(range(weights.ndim)))(weights)  # or their sum may overflow
    total = sum(weights)
    y = sum(Weighted()(Quotient()(weights, total), as_wide(x)), axis, keepdims)
    return as_dtype(y * (total // total), x.dtype)  # NaN if there is no weight at all


class BroadcastTo(Rearrangement):
    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.broadcast_to(x, self.shape)

    def vjp(self, gy: Operand) -> Any:
        return gy  # the backward pass sums every gradient down to the shape of its input


def broadcast_to(x: Operand, shape: Any) -> Variable:
    """Repeats ``x`` along new leading axes and along those of size 1, to give it that ``shape``.

    The result is a view, so nothing is copied. The gradient is summed over the repeats.

    >>> F.broadcast_to(np.float32([1, 2, 3]), (2, 3)).array.tolist()
    [[1.0, 2.0, 3.0], [1.0, 2.0, 3.0]]
    """
    (array,) = operands("broadcast_to", x)
    shape = as_shape("broadcast_to", shape)
    if not broadcasts(array.shape, shape):
        raise invalid("broadcast_to", f"x that broadcasts to {shape}", describe(x=array))
    return as_variable(x) if array.shape == shape else BroadcastTo(shape)(x)


class SumTo(Op):
    """The backward pass undoes broadcasting with it, and for speed asks for no ``rescue``."""

    def __init__(self, shape: Shape, rescue: bool = False) -> None:
        self.shape = shape
        self.rescue = rescue

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        aligned = (1,) * (x.ndim - len(self.shape)) + self.shape
        axes = tuple([i for i, n in enumerate(aligned) if n == 1])
        add = products.total if self.rescue else products.sum_over
        return add(x, axes, True).reshape(self.shape)

    def vjp(self, gy: Operand) -> Any:
        return BroadcastTo(self.inputs[0].shape).on(gy)


def sum_to(x: Operand, shape: Any) -> Variable:
    """Sums ``x`` down to ``shape``, which must broadcast to the shape of ``x``.

    The sum is over the axes along which `F.broadcast_to` would repeat an array of that shape, so
    each function is the gradient of the other.

    >>> F.sum_to(np.ones((4, 2, 3), np.float32), (2, 1)).array.tolist()
    [[12.0], [12.0]]
    """
    (array,) = operands("sum_to", x)
    shape = as_shape("sum_to", shape)
    if not broadcasts(shape, array.shape):
        raise invalid("sum_to", f"x to which {shape} broadcasts", describe(x=array))
    return as_variable(x) if array.shape == shape else SumTo(shape, rescue=True)(x)
