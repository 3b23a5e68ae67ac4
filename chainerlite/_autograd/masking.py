"""Ops in which a zero leaves a value out, even one that is infinite or NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._autograd.formula import Formula
from chainerlite._autograd.op import Op, Operand
from chainerlite._kernels.ranges import known_to_hold, masked
from chainerlite.backend._arrays import Array, ArrayModule


class Masked(Formula):
    """Its input where ``keep`` holds, and 0 elsewhere. It is its own gradient."""

    differentiable = 1
    check = Op.accept

    def compute(self, xp: ArrayModule, x: Array, keep: Array) -> Array:
        return masked(x, keep)

    def vjp(self, gy: Operand, keep: Operand) -> Any:
        return Masked().on(gy, keep)


class Weighted(Formula):
    """``weight * x``, which is 0 wherever the weight is."""

    check = Op.accept

    def compute(self, xp: ArrayModule, weight: Array, x: Array) -> Array:
        return weight * (x if known_to_hold(counts := weight != 0) else masked(x, counts))

    def vjp(self, gy: Operand, weight: Operand, x: Operand) -> Any:
        return (
            Weighted().on(gy, x) if self._needs_grad[0] else None,
            Weighted().on(weight, gy) if self._needs_grad[1] else None,
        )


class Times(Weighted):
    """A product that a zero on either side makes 0."""

    def compute(self, xp: ArrayModule, weight: Array, x: Array) -> Array:
        return Weighted().on(masked(weight, x != 0), x)


class Quotient(Formula):
    """``weight / x``, which is 0 wherever the weight is."""

    check = Op.accept

    def compute(self, xp: ArrayModule, weight: Array, x: Array) -> Array:
        if known_to_hold(counts := weight != 0):
            return weight / x
        with np.errstate(invalid="ignore"):
            return masked(weight / x, counts)

    def vjp(self, gy: Operand, x: Operand, y: Operand) -> Any:
        with np.errstate(divide="ignore"):  # for a weight that was left out, and gets no gradient
            return (
                Quotient().on(gy, x) if self._needs_grad[0] else None,
                -Quotient().on(Weighted().on(y, gy), x) if self._needs_grad[1] else None,
            )
