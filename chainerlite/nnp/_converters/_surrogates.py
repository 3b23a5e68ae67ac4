"""Values whose gradient is given by a rule, and is not their derivative."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chainerlite._autograd import Op, Operand, Variable
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module

Rule = Callable[[Any], Any]


class Surrogate(Op):
    check = Op.accept

    def __init__(self, rule: Rule) -> None:
        self.rule = rule

    def compute(self, xp: ArrayModule, x: Array, value: Array) -> Array:
        return value.astype(x.dtype, copy=False)

    def vjp(self, gy: Operand) -> Any:
        return self.rule(gy), None


def with_gradient(x: Variable, value: Array, rule: Rule) -> Variable:
    """Returns ``value`` in the dtype of ``x``, and gives ``x`` the gradient ``rule(gy)``.

    Like the ``vjp`` of an op, the rule gets an array or a Variable, and may return None.
    """
    return Surrogate(rule)(x, get_array_module(x).asarray(value))


def straight_through(x: Variable, value: Array, slope: Array | None = None) -> Variable:
    """Returns ``value``, and passes its gradient on to ``x``, times any mask or ``slope``."""
    return with_gradient(x, value, lambda gy: gy if slope is None else gy * slope)


def constant_like(x: Operand, value: Any) -> Array:
    """Returns truths, indexes or counts in the dtype of ``x``, as an output with no gradient."""
    return get_array_module(x).asarray(value, x.dtype)
