"""Activations with a learned parameter, whose axes are those of ``x`` from the second on."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._autograd import Op, Operand, Variable, as_array
from chainerlite._autograd.formula import Formula
from chainerlite._autograd.masking import Masked, Weighted
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import reshape, wide
from chainerlite._errors import describe, expect_floats, invalid
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.functions._activations.fixed import Sigmoid


def _aligned(call: str, x: Operand, name: str, parameter: Operand) -> Variable:
    """Checks the parameter, and gives it a shape that broadcasts against ``x``."""
    whole, part = operands(call, x, parameter)
    given = {"x": whole, name: part}
    expect_floats(call, **given)
    if whole.ndim == 0 or whole.shape[1 : 1 + part.ndim] != part.shape:
        raise invalid(call, f"x of shape (batch, *{name}.shape, ...)", describe(**given))
    return reshape(parameter, part.shape + (1,) * (whole.ndim - 1 - part.ndim) if part.ndim else ())


class PReLUFunction(Formula):
    name = "prelu"
    check = Op.accept

    def compute(self, xp: ArrayModule, x: Array, W: Array) -> Array:
        return xp.maximum(x, 0) + Weighted().on(W, xp.minimum(x, 0))

    def vjp(self, gy: Operand, x: Operand, W: Operand) -> Any:
        negative = as_array(x) < 0
        leaked = Masked().on(gy, negative)
        gW = Weighted().on(wide(leaked), wide(x)) if self._needs_grad[1] else None
        return Masked().on(gy, ~negative) + leaked * W, gW


def prelu(x: Operand, W: Operand) -> Variable:
    """The parametric ReLU, a `leaky_relu` whose slopes are learned (He et al., 2015).

    It is ``W * x`` where ``x`` is negative, and ``x`` elsewhere.

    Args:
        x: The input, ``(N, *W.shape, ...)``. The result has the same shape.
        W: The slopes. Shape () gives one for all elements, and (C,) one for each channel.
    """
    return PReLUFunction()(x, _aligned("prelu", x, "W", W))


class Swish(Formula):
    check = Op.accept

    @staticmethod
    def _gate(x: Operand, beta: Operand) -> Operand:
        with np.errstate(over="ignore"):
            return Sigmoid().on(Weighted().on(beta, x))

    def compute(self, xp: ArrayModule, x: Array, beta: Array) -> Array:
        return Weighted().on(self._gate(wide(x), wide(beta)), x).astype(x.dtype, copy=False)

    def vjp(self, gy: Operand, x: Operand, beta: Operand) -> Any:
        gy, x, beta = map(wide, (gy, x, beta))
        gate = self._gate(x, beta)
        slope = gate * (1 - gate)
        x = Masked().on(x, as_array(slope) != 0)  # it may be infinite where the gate has settled
        inner = gy * slope * x  # the gradient of beta * x
        return gy * gate + inner * beta, inner * x if self._needs_grad[1] else None


def swish(x: Operand, beta: Operand) -> Variable:
    """Computes ``x * sigmoid(beta * x)`` with a learned ``beta`` (Ramachandran et al., 2017).

    Args:
        x: The input, ``(N, *beta.shape, ...)``. The result has the same shape.
        beta: A Variable or an array. Shape () gives one value for all elements, and (C,) one for
            each channel. For a constant 1 there is `silu`.
    """
    return Swish()(x, _aligned("swish", x, "beta", beta))
