"""Random ops. On the CPU they draw from ``numpy.random`` exactly as Chainer does."""

from __future__ import annotations

from typing import Any, Literal, overload

import numpy as np

from chainerlite._autograd import Derived, Op, Operand, Variable, as_variable
from chainerlite._autograd.formula import Formula
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import Detach
from chainerlite._autograd.summation import broadcasts
from chainerlite._autograd.variable import handed_out
from chainerlite._errors import (
    describe,
    expect_floats,
    expect_same_shape,
    invalid,
    normalize_axes,
    refuse_removed,
)
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module, on_its_device
from chainerlite.configuration import config
from chainerlite.functions._activations.fixed import softmax
from chainerlite.functions._mathematics.elementwise import exp
from chainerlite.utils._replay import draw


class Dropout(Formula):
    differentiable = 1
    check = Op.accept

    def compute(self, xp: ArrayModule, x: Array, mask: Array) -> Array:
        return x * mask

    def vjp(self, gy: Operand, mask: Operand) -> Any:
        return gy * mask


def _dropout_mask(xp: ArrayModule, x: Array, ratio: float) -> Array:
    if xp is not np:
        return draw(xp, lambda random: random.dropout_mask(x, ratio))
    kept = draw(xp, lambda random: xp.asarray(random.rand(*x.shape) >= ratio))
    return xp.asarray(kept * x.dtype.type(1 / (1 - ratio)))


def _normal_noise(xp: ArrayModule, x: Array) -> Array:
    return draw(xp, lambda random: xp.asarray(random.standard_normal(x.shape), x.dtype))


def _gumbel_noise(xp: ArrayModule, x: Array) -> Array:
    return draw(xp, lambda random: random.gumbel(size=x.shape).astype(x.dtype))


@overload
def dropout(
    x: Operand, ratio: float = ..., *, mask: Array = ..., return_mask: Literal[False] = ...
) -> Variable: ...
@overload
def dropout(
    x: Operand, ratio: float = ..., *, mask: Array = ..., return_mask: Literal[True]
) -> tuple[Variable, Array]: ...
def dropout(
    x: Operand,
    ratio: float = 0.5,
    *,
    mask: Array | None = None,
    return_mask: bool = False,
    **removed: Any,
) -> Any:
    """Zeroes each element with probability ``ratio`` and scales up the rest, if ``config.train``.

    ``mask`` gives the factors to use in place of random ones, and ``return_mask`` returns
    ``(y, mask)``.
    """
    if removed:
        refuse_removed("dropout", removed)
    (array,) = operands("dropout", x)
    if not config.train:
        return (as_variable(x), None) if return_mask else as_variable(x)
    if not 0 <= ratio < 1:
        raise ValueError(f"dropout: ratio must be at least 0 and below 1, got {ratio}")
    expect_floats("dropout", x=array)
    if mask is None:
        mask = Derived(_dropout_mask, has_effect=True, ratio=ratio)(x)
    elif broadcasts((given := operands("dropout", x, mask)[1]).shape, array.shape):
        mask = Detach(array.dtype)(mask)
    else:
        raise invalid("dropout", "a mask that broadcasts to x", describe(x=array, mask=given))
    y = Dropout()(x, mask)
    return (y, handed_out(mask)) if return_mask else y


@overload
def gaussian(
    mean: Operand, ln_var: Operand, *, eps: Array = ..., return_eps: Literal[False] = ...
) -> Variable: ...
@overload
def gaussian(
    mean: Operand, ln_var: Operand, *, eps: Array = ..., return_eps: Literal[True]
) -> tuple[Variable, Array]: ...
def gaussian(
    mean: Operand, ln_var: Operand, *, eps: Array | None = None, return_eps: bool = False
) -> Any:
    """Samples ``mean + exp(ln_var / 2) * eps``, so that gradients reach both inputs.

    ``eps`` is standard normal noise unless given, and ``return_eps`` returns ``(y, eps)``.
    """
    center, spread = operands("gaussian", mean, ln_var)
    expect_floats("gaussian", mean=center, ln_var=spread)
    expect_same_shape("gaussian", mean=center, ln_var=spread)
    noise = Derived(_normal_noise, has_effect=True)(mean) if eps is None else eps
    y = exp(as_variable(ln_var) * 0.5) * noise + mean
    return (y, handed_out(noise) if eps is None else eps) if return_eps else y


@on_its_device
def gumbel_softmax(log_pi: Operand, tau: Any = 0.1, axis: int = 1) -> Variable:
    """Samples ``softmax((log_pi + g) / tau)`` with Gumbel noise ``g``.

    As ``tau`` falls, this nears a one-hot draw with the probabilities ``softmax(log_pi)``.
    """
    (array,) = operands("gumbel_softmax", log_pi)
    expect_floats("gumbel_softmax", log_pi=array)
    xp = get_array_module(array)
    if array.ndim == 0:
        return Variable(xp.ones((), array.dtype))
    normalize_axes("gumbel_softmax", axis, array.ndim)
    noise = Derived(_gumbel_noise, has_effect=True)(log_pi)
    return softmax((as_variable(log_pi) + noise) / tau, axis)
