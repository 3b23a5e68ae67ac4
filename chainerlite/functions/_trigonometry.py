"""The tangent, the inverse trigonometric functions and the hyperbolic ones."""

from __future__ import annotations

from typing import Any

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.arithmetic import Elementary, promoted
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.backend._checks import expect_broadcastable
from chainerlite.functions._math import Rsqrt


class Tan(Elementary):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.tan(x)

    def vjp(self, gy: Operand, y: Operand) -> Any:
        return gy * (1 + y * y)


def tan(x: Operand) -> Variable:
    """The tangent."""
    return Tan()(x)


class Arcsin(Elementary):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.arcsin(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return gy * Rsqrt().on(1 - x * x)


def arcsin(x: Operand) -> Variable:
    """The inverse sine, from ``-pi / 2`` to ``pi / 2``."""
    return Arcsin()(x)


class Arccos(Elementary):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.arccos(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return -gy * Rsqrt().on(1 - x * x)


def arccos(x: Operand) -> Variable:
    """The inverse cosine, from 0 to ``pi``."""
    return Arccos()(x)


class Arctan(Elementary):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.arctan(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return gy / (1 + x * x)


def arctan(x: Operand) -> Variable:
    """The inverse tangent, from ``-pi / 2`` to ``pi / 2``."""
    return Arctan()(x)


class Arctan2(Elementary):
    name = "arctan2"

    def check(self, x1: Array, x2: Array) -> None:
        expect_broadcastable("arctan2", x1=x1, x2=x2)

    def compute(self, xp: ArrayModule, x1: Array, x2: Array) -> Array:
        return xp.arctan2(x1, x2)

    def vjp(self, gy: Operand, x1: Operand, x2: Operand) -> Any:
        squared_radius = x1 * x1 + x2 * x2
        return gy * x2 / squared_radius, -gy * x1 / squared_radius


def arctan2(x1: Operand, x2: Operand) -> Variable:
    """The angle of the point at ``x2`` across and ``x1`` up, from ``-pi`` to ``pi``."""
    return Arctan2()(*promoted("arctan2", x1=x1, x2=x2))


class Sinh(Elementary):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.sinh(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return gy * Cosh().on(x)


def sinh(x: Operand) -> Variable:
    """The hyperbolic sine."""
    return Sinh()(x)


class Cosh(Elementary):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.cosh(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return gy * Sinh().on(x)


def cosh(x: Operand) -> Variable:
    """The hyperbolic cosine."""
    return Cosh()(x)


class Arctanh(Elementary):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.arctanh(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return gy / (1 - x * x)


def arctanh(x: Operand) -> Variable:
    """The inverse of `tanh`."""
    return Arctanh()(x)
