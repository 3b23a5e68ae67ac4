"""Elementwise mathematics."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite._autograd import Op, Operand, Saved, Variable, as_array, as_variable
from chainerlite._autograd.arithmetic import Absolute, Elementary, Floor, Log
from chainerlite._autograd.formula import Formula
from chainerlite._autograd.masking import Masked, Quotient, Weighted
from chainerlite._autograd.op import Constant, operands
from chainerlite._autograd.shaping import Detach, as_dtype, as_wide, wide
from chainerlite._errors import expect_broadcastable, expect_floats, expect_same_shape
from chainerlite._kernels import activation
from chainerlite._kernels.ranges import rounded
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module
from chainerlite.functions._arrays.joining import shares


def add(*xs: Operand) -> Variable:
    """Adds the inputs ``xs`` element by element. There may be any number, and they broadcast."""
    if not xs:
        raise TypeError("add: needs at least one input, got none")
    if len(xs) > 2 and all(getattr(x, "dtype", None) == np.float16 for x in xs):
        return as_dtype(add(*map(as_wide, xs)), np.float16)
    return functools.reduce(operator.add, xs[1:], as_variable(xs[0]))


def absolute(self: Operand) -> Variable:
    """The absolute value of each element of the input ``self``. Its gradient at 0 is 0."""
    return Absolute()(self)


def floor(x: Operand) -> Variable:
    """Rounds each element of ``x`` down, keeping the dtype. No gradient flows through it."""
    return Floor()(x)


class Ceil(Constant):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.ceil(x) if x.dtype.kind == "f" else x.copy()


def ceil(x: Operand) -> Variable:
    """Rounds each element of ``x`` up, keeping the dtype. No gradient flows through it."""
    return Ceil()(x)


class Sign(Constant):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.sign(x)


def sign(x: Operand) -> Variable:
    """Gives -1, 0 or 1 by the sign of each element of ``x``. No gradient flows through it."""
    return Sign()(x)


class Exp(Elementary, Formula):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.exp(x)

    def vjp(self, gy: Operand, y: Operand) -> Any:
        return Weighted().on(gy, y)


def exp(x: Operand) -> Variable:
    """The exponential function, ``e ** x``, of each element of ``x``.

    >>> F.exp(np.array([0.0, 1.0])).array.round(3).tolist()
    [1.0, 2.718]
    """
    return Exp()(x)


class Expm1(Elementary):
    name = "expm1"

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.expm1(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return Weighted().on(wide(gy), Exp().on(wide(x)))  # y + 1 would round a small slope to 0


def expm1(x: Operand) -> Variable:
    """Computes ``exp(x) - 1`` for each element of ``x``, without losing digits near 0."""
    return Expm1()(x)


def log(x: Operand) -> Variable:
    """The natural logarithm of each element of ``x``.

    It is minus infinity at 0, and NaN below. For the logarithm of a softmax, use `log_softmax`.

    >>> F.log(np.array([1.0, 10.0])).array.round(3).tolist()
    [0.0, 2.303]
    """
    return Log()(x)


class Log1p(Elementary):
    name = "log1p"

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.log1p(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return Quotient().on(gy, x + 1)


def log1p(x: Operand) -> Variable:
    """Computes ``log(1 + x)`` for each element of ``x``, without losing digits near 0."""
    return Log1p()(x)


class Log2(Elementary):
    name = "log2"

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.log2(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return Quotient().on(gy, x) * math.log2(math.e)


def log2(x: Operand) -> Variable:
    """The logarithm to base 2 of each element of ``x``."""
    return Log2()(x)


class Log10(Elementary):
    name = "log10"

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.log10(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return Quotient().on(gy * math.log10(math.e), x)


def log10(x: Operand) -> Variable:
    """The logarithm to base 10 of each element of ``x``."""
    return Log10()(x)


class Erf(Elementary):
    is_elementwise = True

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return activation.erf(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        near = Clip(-30, 30).on(wide(x))  # the slope is 0 by then, and the square could overflow
        return wide(gy) * Exp().on(-near * near) * (2 / math.sqrt(math.pi))

    def fused_vjp(self, gy: Array, x: Array) -> Any:
        return activation.erf_gradient(x, gy)


def erf(x: Operand) -> Variable:
    """The error function of each element of ``x``.

    It is ``2 / sqrt(pi)`` times the integral of ``exp(-t * t)`` from 0 to ``x``.
    """
    return Erf()(x)


class Sqrt(Elementary, Formula):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.sqrt(x)

    def vjp(self, gy: Operand, y: Operand) -> Any:
        return Quotient().on(gy, 2 * y)


def sqrt(x: Operand) -> Variable:
    """The square root of each element of ``x``. Its gradient at 0 is infinite."""
    return Sqrt()(x)


class Rsqrt(Elementary, Formula):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return 1 / xp.sqrt(x)

    def vjp(self, gy: Operand, x: Operand, y: Operand) -> Any:
        return Quotient().on(Weighted().on(wide(gy) * -0.5, wide(y)), wide(x))


def rsqrt(x: Operand) -> Variable:
    """The reciprocal square root, ``1 / sqrt(x)``, of each element of ``x``."""
    return Rsqrt()(x)


class Square(Elementary, Formula):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return x * x

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return gy * x * 2


def square(x: Operand) -> Variable:
    """The square, ``x * x``, of each element of ``x``."""
    return Square()(x)


def expect_pair(call: str, a: Operand, b: Operand, names: Sequence[str] = ("x0", "x1")) -> None:
    """Checks for floats of one dtype and shape, which an error calls by ``names``."""
    arrays = dict(zip(names, operands(call, a, b), strict=True))
    expect_floats(call, **arrays)
    expect_same_shape(call, **arrays)


def difference(call: str, a: Operand, b: Operand, names: Sequence[str] = ("x0", "x1")) -> Variable:
    expect_pair(call, a, b, names)
    return as_variable(a) - b


def squared_difference(x1: Operand, x2: Operand) -> Variable:
    """Computes ``(x1 - x2) ** 2`` element by element, for ``x1`` and ``x2`` of one shape."""
    return square(difference("squared_difference", x1, x2, ("x1", "x2")))


class Sin(Elementary, Formula):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.sin(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return gy * Cos().on(x)


def sin(x: Operand) -> Variable:
    """The sine of each element of ``x``, which is in radians."""
    return Sin()(x)


class Cos(Elementary, Formula):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.cos(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return -gy * Sin().on(x)


def cos(x: Operand) -> Variable:
    """The cosine of each element of ``x``, which is in radians."""
    return Cos()(x)


class Clip(Op):
    is_elementwise = True

    def __init__(self, x_min: float | None, x_max: float | None) -> None:
        self.low = -math.inf if x_min is None else float(x_min)
        self.high = math.inf if x_max is None else float(x_max)
        if (x_min is None and x_max is None) or not self.low < self.high:
            raise ValueError(f"clip: needs x_min below x_max, got {x_min} and {x_max}")

    def compute(self, xp: ArrayModule, x: Array) -> Saved:
        y = xp.clip(x, rounded(self.low, x.dtype), rounded(self.high, x.dtype))
        return Saved(y, y == x)

    def vjp(self, gy: Operand, saved: Array) -> Any:
        return Masked().on(gy, saved)


def clip(x: Operand, x_min: float | None, x_max: float | None) -> Variable:
    """Limits each element to an interval, by ``min(max(x, x_min), x_max)``.

    The gradient passes inside the interval and at its ends, and is 0 outside.

    Args:
        x: The input, of any shape, which the result has too.
        x_min, x_max: The bounds, two numbers with ``x_min < x_max``. One of them may be None, which
            leaves that side open.
    """
    return Clip(x_min, x_max)(x)


class _Choice(Formula):
    """Takes each element from one of two inputs. On a tie the gradient goes to the first."""

    def check(self, x1: Array, x2: Array) -> None:
        expect_floats(self.name, x1=x1, x2=x2)
        expect_broadcastable(self.name, x1=x1, x2=x2)

    def compute(self, xp: ArrayModule, x1: Array, x2: Array) -> Array:
        return getattr(xp, self.name)(x1, x2)

    def vjp(self, gy: Operand, x1: Operand, y: Operand) -> Any:
        return shares(gy, as_array(x1) == as_array(y), self._needs_grad)


class Maximum(_Choice):
    pass


def maximum(x1: Operand, x2: Operand) -> Variable:
    """The greater of ``x1`` and ``x2``, element by element.

    The two broadcast against each other. Where they are equal, the gradient goes to ``x1``.
    """
    return Maximum()(x1, x2)


class Minimum(_Choice):
    pass


def minimum(x1: Operand, x2: Operand) -> Variable:
    """The lesser of ``x1`` and ``x2``, element by element.

    The two broadcast against each other. Where they are equal, the gradient goes to ``x1``.
    """
    return Minimum()(x1, x2)


def fix(x: Operand) -> Variable:
    """Rounds each element of ``x`` toward 0. No gradient flows through it."""
    return sign(x) * floor(absolute(Detach(operands("fix", x)[0].dtype)(x)))


class Fmod(Elementary):
    def check(self, x: Array, divisor: Array) -> None:
        expect_floats("fmod", x=x, divisor=divisor)
        expect_broadcastable("fmod", x=x, divisor=divisor)

    def compute(self, xp: ArrayModule, x: Array, divisor: Array) -> Array:
        return xp.fmod(x, divisor)

    def vjp(self, gy: Operand, x: Operand, divisor: Operand, y: Operand) -> Any:
        x, divisor, y = (wide(as_array(each)) for each in (x, divisor, y))
        return gy, Weighted().on(wide(gy), get_array_module(y).rint((y - x) / divisor))


def fmod(x: Operand, divisor: Operand) -> Variable:
    """The remainder of ``x / divisor`` for each element, with the sign of ``x``.

    It is ``x - fix(x / divisor) * divisor``. ``divisor`` is a Variable or an array that broadcasts
    with ``x``.
    """
    return Fmod()(x, divisor)
