"""The terms of a variational autoencoder's loss."""

from __future__ import annotations

import math

import numpy as np

from chainerlite._autograd import Operand, Variable, as_variable
from chainerlite._autograd.op import operands
from chainerlite._autograd.summation import sum
from chainerlite.backend._arrays import on_its_device
from chainerlite.backend._checks import expect_broadcastable, expect_choice, expect_floats
from chainerlite.functions._activation import softplus
from chainerlite.functions._loss import mean_loss
from chainerlite.functions._math import exp


def _checked(call: str, reduce: str, **inputs: Operand) -> Variable:
    """Returns the last input as a Variable. The other arrays and numbers will take its dtype."""
    expect_choice(call, "reduce", reduce, "sum", "mean", "no")
    *others, last = inputs
    names = [name for name in others if not np.isscalar(inputs[name])] + [last]
    arrays = dict(zip(names, operands(call, *map(inputs.get, names)), strict=True))
    typed = [name for name in names if name == last or isinstance(inputs[name], Variable)]
    expect_floats(call, **{name: arrays[name] for name in typed})
    expect_broadcastable(call, **arrays)
    return as_variable(inputs[last])


def _reduced(loss: Variable, reduce: str) -> Variable:
    return loss if reduce == "no" else sum(loss) if reduce == "sum" else mean_loss(loss)


@on_its_device
def gaussian_kl_divergence(mean: Operand, ln_var: Operand, reduce: str = "sum") -> Variable:
    """The KL divergence of ``N(mean, exp(ln_var))`` from the standard normal distribution.

    It is ``(mean ** 2 + exp(ln_var) - ln_var - 1) / 2`` for each element. ``reduce`` is "sum",
    "mean" or "no".
    """
    ln_var = _checked("gaussian_kl_divergence", reduce, mean=mean, ln_var=ln_var)
    return _reduced(0.5 * (exp(ln_var) + mean * mean - ln_var - 1), reduce)


@on_its_device
def bernoulli_nll(x: Operand, y: Operand, reduce: str = "sum") -> Variable:
    """The negative log-likelihood of ``x``, from 0 to 1, under the probabilities ``sigmoid(y)``.

    It is ``softplus(y) - x * y`` for each element. ``reduce`` is "sum", "mean" or "no".
    """
    y = _checked("bernoulli_nll", reduce, x=x, y=y)
    return _reduced(softplus(y) - y * x, reduce)


@on_its_device
def gaussian_nll(x: Operand, mean: Operand, ln_var: Operand, reduce: str = "sum") -> Variable:
    """The negative log-likelihood of ``x`` under ``N(mean, exp(ln_var))``.

    It is ``((x - mean) ** 2 / exp(ln_var) + ln_var + log(2 * pi)) / 2`` for each element.
    ``reduce`` is "sum", "mean" or "no".
    """
    ln_var = _checked("gaussian_nll", reduce, x=x, mean=mean, ln_var=ln_var)
    error = x - mean
    return _reduced(0.5 * (exp(-ln_var) * (error * error) + ln_var + math.log(math.tau)), reduce)
