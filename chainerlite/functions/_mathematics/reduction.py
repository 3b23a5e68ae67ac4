"""Reductions other than sums: extremes, their positions, and logsumexp."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._autograd import Operand, Variable, as_array
from chainerlite._autograd.masking import Masked
from chainerlite._autograd.op import NonDifferentiable
from chainerlite._autograd.shaping import wide
from chainerlite._autograd.summation import Reduction, Sum, expect_elements
from chainerlite._errors import expect_floats, normalize_axis
from chainerlite._kernels.products import widened
from chainerlite._kernels.ranges import finite_peak, known_to_hold
from chainerlite.backend._arrays import Array, ArrayModule, Shape
from chainerlite.functions._mathematics.elementwise import Exp


def _expect_elements(call: str, x: Array, axes: Shape) -> None:
    expect_elements(call, "at least one element to choose from", x, axes)


class _NonEmpty(Reduction):
    def check(self, x: Array) -> None:
        super().check(x)
        _expect_elements(self.name, x, self.axis)


class _Extreme(_NonEmpty):
    """The elements that tie for the extreme share its gradient equally."""

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return getattr(x, self.name)(self.axis, keepdims=self.keepdims)

    def vjp(self, gy: Operand, x: Operand, y: Operand) -> Any:
        gy, is_extreme = wide(self.unreduced(gy)), as_array(x) == self.unreduced(as_array(y))
        if known_to_hold(as_array(y) == as_array(y)) and np.count_nonzero(is_extreme) == y.size:
            return Masked(is_extreme).on(gy)  # there are no ties to count
        ties = is_extreme.sum(self.axis, keepdims=True)
        return Masked(is_extreme).on(gy / (ties + (ties == 0)).astype(gy.dtype))  # NaN equals none


class Max(_Extreme):
    pass


def max(x: Operand, axis: Any = None, keepdims: bool = False) -> Variable:
    """The greatest element along one axis, several, or all. Ties share the gradient."""
    return Max(axis, keepdims)(x)


class Min(_Extreme):
    pass


def min(x: Operand, axis: Any = None, keepdims: bool = False) -> Variable:
    """The least element along one axis, several, or all. Ties share the gradient."""
    return Min(axis, keepdims)(x)


class _Position(NonDifferentiable):
    def __init__(self, axis: int | None = None) -> None:
        self.axis = axis

    def check(self, x: Array) -> None:
        expect_floats(self.name, x=x)
        if self.axis is not None:
            self.axis = normalize_axis(self.name, self.axis, x.ndim)
        _expect_elements(self.name, x, tuple(range(x.ndim)) if self.axis is None else (self.axis,))

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return getattr(x, self.name)(self.axis).astype(np.int32)


class ArgMax(_Position):
    name = "argmax"


def argmax(x: Operand, axis: int | None = None) -> Variable:
    """The int32 position of the greatest element along an axis, or in the flattened input."""
    return ArgMax(axis)(x)


class ArgMin(_Position):
    name = "argmin"


def argmin(x: Operand, axis: int | None = None) -> Variable:
    """The int32 position of the least element along an axis, or in the flattened input."""
    return ArgMin(axis)(x)


class LogSumExp(_NonEmpty):
    """The gradient is not ``exp(x - y)``, whose shares add up to 1 only while ``y`` is small."""

    name = "logsumexp"

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        scores = widened(x)
        peak = finite_peak(scores, self.axis)
        with np.errstate(divide="ignore", over="ignore"):
            total = xp.exp(scores - peak).sum(self.axis, keepdims=True)
            y = xp.log(total) + peak
        self.peak, self.total = peak, total
        return y.squeeze(self.axis).astype(x.dtype, copy=False)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        gy, x = wide(gy), wide(x)
        with np.errstate(over="ignore"):
            shares = Exp().on(x - self.peak)
        total = Sum(self.axis, keepdims=True).on(shares) if isinstance(x, Variable) else self.total
        return shares * (gy.reshape(total.shape) / (total + (self.total == 0)))


def logsumexp(x: Operand, axis: Any = None) -> Variable:
    """``log(sum(exp(x), axis))``, computed without overflow. A score of -inf gets no gradient."""
    return LogSumExp(axis)(x)
