"""Reductions other than sums: extremes, their positions, and logsumexp."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._autograd import Operand, Saved, Variable, as_array
from chainerlite._autograd.masking import Masked
from chainerlite._autograd.op import NonDifferentiable, operands
from chainerlite._autograd.shaping import wide
from chainerlite._autograd.summation import Reduction, Sum
from chainerlite._errors import normalize_axis
from chainerlite._kernels.formulas import MEDIUM, formula
from chainerlite._kernels.products import sum_over, widened
from chainerlite._kernels.ranges import finite_peak, known_to_hold
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module
from chainerlite.functions._mathematics.elementwise import Exp


class _NonEmpty(Reduction):
    needs = "at least one element to choose from"


class _Extreme(_NonEmpty):
    """The elements that tie for the extreme share its gradient equally."""

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return getattr(x, self.name)(self.axis, keepdims=self.keepdims)

    def vjp(self, gy: Operand, x: Operand, y: Operand) -> Any:
        gy, is_extreme = wide(self.unreduced(gy)), as_array(x) == self.unreduced(as_array(y))
        if known_to_hold(as_array(y) == as_array(y)) and np.count_nonzero(is_extreme) == y.size:
            return Masked().on(gy, is_extreme)  # there are no ties to count
        ties = is_extreme.sum(self.axis, keepdims=True)
        return Masked().on(
            gy / (ties + (ties == 0)).astype(gy.dtype), is_extreme
        )  # NaN equals none


class Max(_Extreme):
    pass


def max(x: Operand, axis: Any = None, keepdims: bool = False) -> Variable:
    """The greatest element along one axis, several, or all.

    Elements that tie share the gradient equally. To compare two arrays, use `maximum`.

    Args:
        x: The input, of any shape.
        axis: An axis, a tuple of axes, or None for all of them. The result lacks these axes.
        keepdims: Whether to leave those axes in the result, with size 1.

    >>> x = np.float32([[1, 5, 2], [7, 0, 3]])
    >>> F.max(x).item(), F.max(x, axis=1).array.tolist()
    (7.0, [5.0, 7.0])
    """
    return Max.over(x, axis, keepdims)


class Min(_Extreme):
    pass


def min(x: Operand, axis: Any = None, keepdims: bool = False) -> Variable:
    """The least element along one axis, several, or all.

    Elements that tie share the gradient equally. To compare two arrays, use `minimum`.

    Args:
        x: The input, of any shape.
        axis: An axis, a tuple of axes, or None for all of them. The result lacks these axes.
        keepdims: Whether to leave those axes in the result, with size 1.
    """
    return Min.over(x, axis, keepdims)


class _Position(NonDifferentiable, _NonEmpty):
    """It is along one axis, or all."""

    @classmethod
    def over(cls, x: Operand, axis: Any, keepdims: bool = False) -> Variable:
        ndim = operands(cls.name, x)[0].ndim
        return super().over(x, axis if axis is None else normalize_axis(cls.name, axis, ndim))

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return getattr(x, self.name)(*self.axis if len(self.axis) == 1 else ()).astype(np.int32)


class ArgMax(_Position):
    name = "argmax"


def argmax(x: Operand, axis: int | None = None) -> Variable:
    """The position of the greatest element of ``x`` along ``axis``, or the first such position.

    The result is int32, and lacks that axis. If ``axis`` is None, ``x`` is flattened first.
    """
    return ArgMax.over(x, axis)


class ArgMin(_Position):
    name = "argmin"


def argmin(x: Operand, axis: int | None = None) -> Variable:
    """The position of the least element of ``x`` along ``axis``, or the first such position.

    The result is int32, and lacks that axis. If ``axis`` is None, ``x`` is flattened first.
    """
    return ArgMin.over(x, axis)


@formula(MEDIUM)
def _shares(x: Array, peak: Array, factor: Array | None = None) -> Array:
    y = get_array_module(x).exp(x - peak)
    return y if factor is None else y * factor


class LogSumExp(_NonEmpty):
    """The gradient is not ``exp(x - y)``, whose shares add up to 1 only while ``y`` is small."""

    name = "logsumexp"

    def compute(self, xp: ArrayModule, x: Array) -> Saved:
        scores = widened(x)
        peak = finite_peak(scores, self.axis)
        with np.errstate(divide="ignore", over="ignore"):
            total = sum_over(_shares(scores, peak), self.axis, keepdims=True)
            y = xp.log(total) + peak
        return Saved(y.squeeze(self.axis).astype(x.dtype, copy=False), (peak, total))

    def vjp(self, gy: Operand, x: Operand, saved: Any) -> Any:
        gy, x, (peak, known) = wide(gy), wide(x), saved
        with np.errstate(over="ignore"):
            shares = Exp().on(x - peak)
        total = Sum(self.axis, keepdims=True).on(shares) if isinstance(x, Variable) else known
        return shares * (gy.reshape(total.shape) / (total + (known == 0)))

    def fused_vjp(self, gy: Array, x: Array, saved: Any) -> Any:
        peak, total = saved
        with np.errstate(over="ignore"):
            return _shares(widened(x), peak, gy.reshape(total.shape) / (total + (total == 0)))


def logsumexp(x: Operand, axis: Any = None) -> Variable:
    """Computes ``log(sum(exp(x), axis))`` without overflow.

    An element of minus infinity adds nothing, and gets a gradient of 0.

    Args:
        x: The input, of any shape.
        axis: An axis, a tuple of axes, or None for all of them. The result lacks these axes.
    """
    return LogSumExp.over(x, axis)
