"""The tangent, the inverse trigonometric functions and the hyperbolic ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._autograd import Operand, Variable, as_array
from chainerlite._autograd.arithmetic import Elementary, promoted
from chainerlite._autograd.masking import Quotient, Weighted
from chainerlite._autograd.shaping import wide
from chainerlite._errors import expect_broadcastable
from chainerlite._kernels.ranges import power_of_two
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module
from chainerlite.functions._mathematics.elementwise import Clip, Sqrt


def _one_less_square(x: Operand) -> Operand:
    """``1 - x * x`` would lose its digits near 1."""
    x = wide(x)
    return (1 - x) * (1 + x)


def _arcsin_gradient(gy: Operand, x: Operand) -> Operand:
    with np.errstate(invalid="ignore"):  # the value has warned
        return Quotient().on(wide(gy), Sqrt().on(_one_less_square(x)))


def _angle_gradients(gy: Operand, up: Operand, across: Operand) -> tuple[Operand, Operand]:
    """The point is scaled so that its squares are in range. At the origin the gradient is 0."""
    xp, most = get_array_module(gy), float(np.finfo((gy := wide(gy)).dtype).max)
    up, across = (Clip(-most, most).on(wide(x)) for x in (up, across))
    size = xp.maximum(abs(as_array(up)), abs(as_array(across)))
    scale = power_of_two(size)
    up, across = up / scale, across / scale
    share = gy * (size != 0) / (up * up + across * across + (size == 0))
    return share * across / scale, -share * up / scale


class Tan(Elementary):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.tan(x)

    def vjp(self, gy: Operand, y: Operand) -> Any:
        y = wide(y)
        return wide(gy) * (1 + y * y)


def tan(x: Operand) -> Variable:
    """The tangent of each element of ``x``, which is in radians."""
    return Tan()(x)


class Arcsin(Elementary):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.arcsin(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return _arcsin_gradient(gy, x)


def arcsin(x: Operand) -> Variable:
    """The inverse sine of each element of ``x``, an angle from ``-pi / 2`` to ``pi / 2``."""
    return Arcsin()(x)


class Arccos(Elementary):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.arccos(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return _arcsin_gradient(-gy, x)


def arccos(x: Operand) -> Variable:
    """The inverse cosine of each element of ``x``, an angle from 0 to ``pi``."""
    return Arccos()(x)


class Arctan(Elementary):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.arctan(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return _angle_gradients(gy, x, get_array_module(x).ones((), x.dtype))[0]


def arctan(x: Operand) -> Variable:
    """The inverse tangent of each element of ``x``, an angle from ``-pi / 2`` to ``pi / 2``."""
    return Arctan()(x)


class Arctan2(Elementary):
    name = "arctan2"

    def check(self, x1: Array, x2: Array) -> None:
        expect_broadcastable("arctan2", x1=x1, x2=x2)

    def compute(self, xp: ArrayModule, x1: Array, x2: Array) -> Array:
        return xp.arctan2(x1, x2)

    def vjp(self, gy: Operand, x1: Operand, x2: Operand) -> Any:
        return _angle_gradients(gy, x1, x2)


def arctan2(x1: Operand, x2: Operand) -> Variable:
    """The inverse tangent of ``x1 / x2`` in the right quadrant, element by element.

    It is the angle, from ``-pi`` to ``pi``, of the point that lies ``x2`` across and ``x1`` up. The
    two broadcast against each other. At the origin the gradient is 0.
    """
    return Arctan2()(*promoted("arctan2", x1=x1, x2=x2))


class Sinh(Elementary):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.sinh(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        with np.errstate(over="ignore"):
            return Weighted().on(gy, Cosh().on(x))


def sinh(x: Operand) -> Variable:
    """The hyperbolic sine, ``(exp(x) - exp(-x)) / 2``, of each element of ``x``."""
    return Sinh()(x)


class Cosh(Elementary):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.cosh(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        with np.errstate(over="ignore"):
            return Weighted().on(gy, Sinh().on(x))


def cosh(x: Operand) -> Variable:
    """The hyperbolic cosine, ``(exp(x) + exp(-x)) / 2``, of each element of ``x``."""
    return Cosh()(x)


class Arctanh(Elementary):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.arctanh(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return Quotient().on(wide(gy), _one_less_square(x))


def arctanh(x: Operand) -> Variable:
    """The inverse of `tanh`, for each element of ``x`` between -1 and 1."""
    return Arctanh()(x)
