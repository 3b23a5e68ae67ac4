"""The terms of a variational autoencoder's loss."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.op import named_operands
from chainerlite._autograd.shaping import as_dtype, as_wide
from chainerlite._autograd.summation import sum
from chainerlite._errors import expect_broadcastable, expect_choice, expect_floats
from chainerlite.backend._arrays import on_its_device
from chainerlite.functions._losses.common import SigmoidCrossEntropy, mean_loss
from chainerlite.functions._mathematics.elementwise import clip, exp, expm1


def _checked(call: str, reduce: str, **inputs: Operand) -> list[Any]:
    """Returns the inputs with float16 widened. The last is a Variable, and decides the dtype."""
    expect_choice(call, "reduce", reduce, "sum", "mean", "no")
    *others, last = inputs
    names = [name for name in others if not np.isscalar(inputs[name])] + [last]
    arrays = named_operands(call, **{name: inputs[name] for name in names})
    typed = [name for name in names if name == last or isinstance(inputs[name], Variable)]
    expect_floats(call, **{name: arrays[name] for name in typed})
    expect_broadcastable(call, **arrays)
    return [*[_widened(inputs[name]) for name in others], as_wide(inputs[last])]


def _widened(x: Any) -> Any:
    if isinstance(x, Variable):
        return as_wide(x)
    return x if np.isscalar(x) else x.astype(np.promote_types(x.dtype, np.float32), copy=False)


def _reduced(loss: Variable, reduce: str, like: Operand) -> Variable:
    if reduce == "mean":
        return mean_loss(loss, like.dtype)
    return as_dtype(loss if reduce == "no" else sum(loss), like.dtype)


@on_its_device
def gaussian_kl_divergence(mean: Operand, ln_var: Operand, reduce: str = "sum") -> Variable:
    """The KL divergence of normal distributions from the standard one.

    It is ``(mean ** 2 + exp(ln_var) - ln_var - 1) / 2`` for each element, the term that regularizes
    a variational autoencoder.

    Args:
        mean: The means, of any shape.
        ln_var: The logarithms of the variances, which broadcast with the means.
        reduce: "sum" or "mean" for a scalar over all elements, or "no" for the value of each.
    """
    m, v = _checked("gaussian_kl_divergence", reduce, mean=mean, ln_var=ln_var)
    return _reduced(0.5 * (expm1(v) - v) + 0.5 * m * m, reduce, ln_var)


@on_its_device
def bernoulli_nll(x: Operand, y: Operand, reduce: str = "sum") -> Variable:
    """The negative log-likelihood of data under Bernoulli distributions.

    It is ``softplus(y) - x * y`` for each element.

    Args:
        x: The data, from 0 to 1, of any shape.
        y: The scores, which broadcast with the data. The probability of a 1 is ``sigmoid(y)``.
        reduce: "sum" or "mean" for a scalar over all elements, or "no" for the value of each.
    """
    t, scores = _checked("bernoulli_nll", reduce, x=x, y=y)
    if not isinstance(t, Variable):
        t = scores.xp.asarray(t, scores.dtype)
    return _reduced(SigmoidCrossEntropy()(scores, t), reduce, y)


@on_its_device
def gaussian_nll(x: Operand, mean: Operand, ln_var: Operand, reduce: str = "sum") -> Variable:
    """The negative log-likelihood of data under normal distributions.

    It is ``((x - mean) ** 2 / exp(ln_var) + ln_var + log(2 * pi)) / 2`` for each element.

    Args:
        x: The data, of any shape.
        mean, ln_var: The means and the logarithms of the variances, which broadcast with the data.
        reduce: "sum" or "mean" for a scalar over all elements, or "no" for the value of each.
    """
    x, mean, v = _checked("gaussian_nll", reduce, x=x, mean=mean, ln_var=ln_var)
    # The error is scaled before it is squared, by two factors that cannot overflow. Where the clip
    # acts, the error is 0 or else the result is infinite anyway.
    root = exp(clip(v * -0.25, None, np.log(np.finfo(v.dtype).max) - 1))
    z = root * (x - mean) * root
    return _reduced(0.5 * z * z + 0.5 * (v + math.log(math.tau)), reduce, ln_var)
