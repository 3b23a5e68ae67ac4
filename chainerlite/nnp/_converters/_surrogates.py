"""Values with no gradient, or with one that is given by a rule and is not their derivative."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite._autograd import Op, Operand, Variable, as_variable
from chainerlite._autograd.op import Constant
from chainerlite._autograd.results import Saved
from chainerlite._autograd.shaping import Detach
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module
from chainerlite.configuration import config


class Ufunc(Constant):
    """The array module's element-wise function of that name."""

    def __init__(self, function: str) -> None:
        self.function = function

    @property
    def label(self) -> str:
        return self.function

    def compute(self, xp: ArrayModule, *arrays: Array) -> Array:
        return getattr(xp, self.function)(*arrays)


def on_values(function: str, x: Operand, *more: Operand | float) -> Variable:
    """Applies a `Ufunc`. Numbers get the dtype of ``x``."""
    others = (constant_like(x, each) if np.isscalar(each) else each for each in more)
    return Ufunc(function)(x, *others)


def truth(test: str, x: Variable, *more: Operand | float) -> Variable:
    """Likewise, with the answer as 0 or 1 in the dtype of ``x``."""
    return constant_like(x, on_values(test, x, *more))


def detached(x: Operand) -> Variable:
    return Detach(x.dtype)(x)


def constant_like(x: Operand, value: Any) -> Any:
    """Returns truths, indexes or counts in the dtype of ``x``, with no gradient."""
    if isinstance(value, Variable):
        return Detach(x.dtype)(value)
    return get_array_module(x).asarray(value, x.dtype)


class Surrogate(Op):
    differentiable = 1
    check = Op.accept

    def __init__(self, rule: Callable[..., Any], **settings: Any) -> None:
        self.rule, self.settings = rule, settings

    def compute(self, xp: ArrayModule, x: Array, value: Array, *given: Array) -> Saved:
        return Saved(value, given)

    def vjp(self, gy: Operand, saved: Any) -> Any:
        return self.rule(gy, *saved, **self.settings)


def with_gradient(
    x: Variable, value: Operand, rule: Callable[..., Any], *given: Operand, **settings: Any
) -> Variable:
    """Returns ``value`` in the dtype of ``x``, whose gradient is ``rule(gy, *given, **settings)``.

    As in the ``vjp`` of an op, ``gy`` is an array or a Variable, and the rule may return None.
    It gets ``given`` as arrays.
    """
    if not config.enable_backprop:  # so that a trace can drop what only the rule reads
        return as_variable(constant_like(x, value))
    value = value if value.dtype == x.dtype else constant_like(x, value)
    return Surrogate(rule, **settings)(x, value, *given)


def _scaled(gy: Operand, *factors: Array) -> Operand:
    return functools.reduce(operator.mul, factors, gy)


def straight_through(x: Variable, value: Operand, *slopes: Operand) -> Variable:
    """Returns ``value``, and passes its gradient on to ``x``, times any masks or ``slopes``."""
    return with_gradient(x, value, _scaled, *slopes)
