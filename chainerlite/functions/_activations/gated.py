"""Activations that multiply their input by a gate from 0 to 1."""

from __future__ import annotations

import math
from typing import Any

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.formula import Formula
from chainerlite._autograd.masking import Weighted
from chainerlite._autograd.shaping import wide
from chainerlite._errors import expect_choice
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.functions._activations.fixed import Sigmoid
from chainerlite.functions._mathematics.elementwise import Clip, Erf, Exp

LINEAR = math.sqrt(8 / math.pi)
CUBIC = 0.044715 * LINEAR


def _near(x: Operand) -> Operand:
    """Every gate is 0 or 1 by these bounds, and a cube of more could overflow."""
    return Clip(-1000, 1000).on(wide(x))


class _Gated(Formula):
    def gate(self, x: Operand) -> Operand:
        return Sigmoid().on(x)

    def slope(self, x: Operand, gate: Operand) -> Operand:
        return gate * (1 - gate)

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return Weighted().on(self.gate(_near(x)), x).astype(x.dtype, copy=False)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        gate = self.gate(near := _near(x))
        return wide(gy) * (gate + near * self.slope(near, gate))


class SiLU(_Gated):
    name = "silu"


def silu(x: Operand) -> Variable:
    """The sigmoid linear unit, which is ``x * sigmoid(x)`` for each element of ``x``.

    It is `swish` with a ``beta`` of 1.
    """
    return SiLU()(x)


class GELU(_Gated):
    def gate(self, x: Operand) -> Operand:
        return (Erf().on(x * math.sqrt(0.5)) + 1) * 0.5

    def slope(self, x: Operand, gate: Operand) -> Operand:
        return Exp().on(x * x * -0.5) / math.sqrt(2 * math.pi)


class TanhGELU(_Gated):
    name = "gelu"

    def gate(self, x: Operand) -> Operand:
        return Sigmoid().on(x * (x * x * CUBIC + LINEAR))

    def slope(self, x: Operand, gate: Operand) -> Operand:
        return gate * (1 - gate) * (x * x * (3 * CUBIC) + LINEAR)


def gelu(x: Operand, approximate: str = "none") -> Variable:
    """The Gaussian error linear unit of each element of ``x`` (Hendrycks and Gimpel, 2016).

    ``approximate`` chooses the exact formula, or the one that GPT-2 uses::

        "none": y = x * (1 + erf(x / sqrt(2))) / 2
        "tanh": y = x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3))) / 2
    """
    expect_choice("gelu", "approximate", approximate, "none", "tanh")
    return GELU()(x) if approximate == "none" else TanhGELU()(x)
