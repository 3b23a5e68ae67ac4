"""Random ops. On the CPU they draw from ``numpy.random`` exactly as Chainer does."""

from __future__ import annotations

from typing import Any

from chainerlite._autograd import Op, Operand, Variable, as_variable
from chainerlite._autograd.op import operands
from chainerlite._autograd.summation import broadcasts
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


class Dropout(Op):
    def __init__(self, mask: Array) -> None:
        self.mask = mask

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return x * self.mask

    def vjp(self, gy: Operand) -> Any:
        return gy * self.mask


@on_its_device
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
    xp = get_array_module(array)
    if mask is None:
        kept = draw(xp, lambda random: xp.asarray(random.rand(*array.shape) >= ratio))
        mask = xp.asarray(kept * array.dtype.type(1 / (1 - ratio)))
    else:
        mask = operands("dropout", x, mask)[1].astype(array.dtype, copy=False)
        if not broadcasts(mask.shape, array.shape):
            raise invalid("dropout", "a mask that broadcasts to x", describe(x=array, mask=mask))
    y = Dropout(mask)(x)
    return (y, mask) if return_mask else y


@on_its_device
def gaussian(
    mean: Operand, ln_var: Operand, *, eps: Array | None = None, return_eps: bool = False
) -> Any:
    """Samples ``mean + exp(ln_var / 2) * eps``, so that gradients reach both inputs.

    ``eps`` is standard normal noise unless given, and ``return_eps`` returns ``(y, eps)``.
    """
    center, spread = operands("gaussian", mean, ln_var)
    expect_floats("gaussian", mean=center, ln_var=spread)
    expect_same_shape("gaussian", mean=center, ln_var=spread)
    if eps is None:
        xp = get_array_module(center)
        eps = draw(
            xp, lambda random: xp.asarray(random.standard_normal(center.shape), center.dtype)
        )
    y = exp(as_variable(ln_var) * 0.5) * eps + mean
    return (y, eps) if return_eps else y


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
    noise = draw(xp, lambda random: random.gumbel(size=array.shape).astype(array.dtype))
    return softmax((as_variable(log_pi) + noise) / tau, axis)
