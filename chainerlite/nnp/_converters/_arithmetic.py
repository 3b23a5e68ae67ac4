"""Arithmetic and mathematics, element by element. Several inputs broadcast."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Operand, Variable, as_array
from chainerlite._autograd.arithmetic import Absolute, Elementary
from chainerlite._autograd.op import Derived
from chainerlite._autograd.shaping import Detach
from chainerlite._errors import expect_broadcastable, expect_choice
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.functions._mathematics.elementwise import Rsqrt
from chainerlite.nnp._converters._coordinates import as_integers
from chainerlite.nnp._converters._surrogates import constant_like, on_values, straight_through
from chainerlite.nnp._registry import converter, declare

converter("Add2", "BcAdd2")(lambda a, b: a + b)
converter("Sub2")(lambda a, b: a - b)
converter("Mul2")(lambda a, b: a * b)
converter("Div2")(lambda a, b: a / b)
converter("Pow2")(lambda a, b: a**b)
converter("AddN")(lambda x, *more: F.add(x, *more))
converter("MulN")(lambda x, *more: functools.reduce(operator.mul, more, x))
converter("AddScalar")(lambda x, *, val: x + val)
converter("MulScalar")(lambda x, *, val: x * val)
converter("PowScalar")(lambda x, *, val: x**val)
converter("RSubScalar")(lambda x, *, val: val - x)
converter("RDivScalar")(lambda x, *, val: val / x)
converter("RPowScalar")(lambda x, *, val: val**x)

converter("Identity")(lambda x: F.identity(x))
converter("Abs")(lambda x: Abs()(x))
converter("Exp")(lambda x: F.exp(x))
converter("Log")(lambda x: F.log(x))
converter("Sin")(lambda x: F.sin(x))
converter("Cos")(lambda x: F.cos(x))
converter("Tan")(lambda x: F.tan(x))
converter("Sinh")(lambda x: F.sinh(x))
converter("Cosh")(lambda x: F.cosh(x))
converter("ASin")(lambda x: F.arcsin(x))
converter("ACos")(lambda x: F.arccos(x))
converter("ATan")(lambda x: F.arctan(x))
converter("ATan2")(lambda a, b: F.arctan2(a, b))
converter("ASinh")(lambda x: Arcsinh()(x))
converter("ACosh")(lambda x: Arccosh()(x))
converter("ATanh")(lambda x: F.arctanh(x))
converter("Erf")(lambda x: F.erf(x))

converter("Round")(lambda x: straight_through(x, rounded(x)))
converter("Ceil")(lambda x: straight_through(x, on_values("ceil", x)))
converter("Floor")(lambda x: straight_through(x, on_values("floor", x)))
converter("Sign")(lambda x, *, alpha: straight_through(x, signs(x, alpha)))


class Arcsinh(Elementary):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.arcsinh(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return gy * Rsqrt().on(x * x + 1)


class Arccosh(Elementary):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.arccosh(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return gy * Rsqrt().on((x - 1) * (x + 1))


class Abs(Absolute):
    """Its slope at 0 is 1."""

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return gy * (1 - 2 * constant_like(x, as_array(x) < 0))


def nearest_whole(xp: ArrayModule, x: Array) -> Array:
    scalar = x.dtype.type
    almost_half = np.nextafter(scalar(0.5), scalar(0))  # a half would carry 0.49999997 up
    return xp.trunc(x + xp.copysign(almost_half, x))


def rounded(x: Operand) -> Variable:
    """Returns the nearest whole numbers. Halves go away from zero, unlike NumPy's."""
    return Derived(nearest_whole)(x)


def signs(x: Variable, at_zero: float) -> Variable:
    is_signed = on_values("greater", on_values("absolute", x), 0)
    return F.where(is_signed, on_values("sign", x), constant_like(x, at_zero))


def rest_of(xp: ArrayModule, x: Array, divisor: Array) -> Array:
    whole = (x == xp.trunc(x)) & (divisor == xp.trunc(divisor))
    return xp.where(whole, xp.remainder(x, divisor), xp.fmod(x, divisor))


@converter("Mod2")
def mod(a: Variable, b: Variable, *, fmod: bool) -> Variable:
    """Without ``fmod``, nnabla gives integers the divisor's sign, and floats still the dividend's.

    Integers arrive here as floats, so a pair of whole numbers counts as integers.
    """
    expect_broadcastable("Mod2", x0=a, x1=b)
    return constant_like(a, on_values("fmod", a, b) if fmod else Derived(rest_of)(a, b))


def _shifted_bits(xp: ArrayModule, bits: Array, count: Array, to_left: bool) -> Array:
    within = (count >= 0) & (count < 8 * bits.itemsize)
    move = xp.left_shift if to_left else xp.right_shift
    return move(bits, (count * within).astype(bits.dtype)) * within


declare("BitShift", takes_integers=True)


@converter("BitShift")
def bit_shift(x: Variable, shift: Variable, *, direction: str) -> Variable:
    """Bits beyond the width of the integers are lost, and a shift out of range gives 0."""
    expect_choice("BitShift", "direction", direction, "LEFT", "RIGHT")
    expect_broadcastable("BitShift", x=x, shift=shift)
    moved = Derived(_shifted_bits, to_left=direction == "LEFT")(as_integers(x), as_integers(shift))
    return Detach(np.promote_types(x.dtype, np.float32))(moved)
