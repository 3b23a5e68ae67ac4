"""Elementwise mathematics."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

from chainerlite._autograd import Op, Operand, Variable, as_array, as_variable
from chainerlite._autograd.arithmetic import Absolute, Floor, Log
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.backend._checks import expect_broadcastable, expect_floats


def add(*xs: Operand) -> Variable:
    """Adds any number of inputs, which broadcast."""
    if not xs:
        raise TypeError("add: needs at least one input, got none")
    return functools.reduce(operator.add, xs[1:], as_variable(xs[0]))


def absolute(self: Operand) -> Variable:
    """``abs(x)``."""
    return Absolute()(self)


def floor(x: Operand) -> Variable:
    """Rounds down. The gradient is zero."""
    return Floor()(x)


class Exp(Op):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.exp(x)

    def vjp(self, gy: Operand, y: Operand) -> Any:
        return gy * y


def exp(x: Operand) -> Variable:
    """The exponential function."""
    return Exp()(x)


def log(x: Operand) -> Variable:
    """The natural logarithm."""
    return Log()(x)


class Sqrt(Op):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.sqrt(x)

    def vjp(self, gy: Operand, y: Operand) -> Any:
        return gy / (2 * y)


def sqrt(x: Operand) -> Variable:
    """The square root."""
    return Sqrt()(x)


class Square(Op):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return x * x

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return 2 * gy * x


def square(x: Operand) -> Variable:
    """``x * x``."""
    return Square()(x)


class Sin(Op):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.sin(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return gy * Cos().on(x)


def sin(x: Operand) -> Variable:
    """The sine."""
    return Sin()(x)


class Cos(Op):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.cos(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return -gy * Sin().on(x)


def cos(x: Operand) -> Variable:
    """The cosine."""
    return Cos()(x)


class Clip(Op):
    def __init__(self, x_min: float | None, x_max: float | None) -> None:
        self.low = -math.inf if x_min is None else float(x_min)
        self.high = math.inf if x_max is None else float(x_max)
        if (x_min is None and x_max is None) or not self.low < self.high:
            raise ValueError(f"clip: needs x_min below x_max, got {x_min} and {x_max}")

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        y = xp.clip(x, x.dtype.type(self.low), x.dtype.type(self.high))
        self.unchanged = y == x
        return y

    def vjp(self, gy: Operand) -> Any:
        return gy * self.unchanged


def clip(x: Operand, x_min: float | None, x_max: float | None) -> Variable:
    """Limits ``x`` to an interval. None leaves that side open."""
    return Clip(x_min, x_max)(x)


class _Choice(Op):
    """Takes each element from one of two inputs. On a tie the gradient goes to the first."""

    def check(self, x1: Array, x2: Array) -> None:
        expect_floats(self.name, x1=x1, x2=x2)
        expect_broadcastable(self.name, x1=x1, x2=x2)

    def compute(self, xp: ArrayModule, x1: Array, x2: Array) -> Array:
        return getattr(xp, self.name)(x1, x2)

    def vjp(self, gy: Operand, x1: Operand, y: Operand) -> Any:
        first = as_array(x1) == as_array(y)
        return gy * first, gy * ~first


class Maximum(_Choice):
    pass


def maximum(x1: Operand, x2: Operand) -> Variable:
    """The greater of two inputs, element by element."""
    return Maximum()(x1, x2)


class Minimum(_Choice):
    pass


def minimum(x1: Operand, x2: Operand) -> Variable:
    """The lesser of two inputs, element by element."""
    return Minimum()(x1, x2)
