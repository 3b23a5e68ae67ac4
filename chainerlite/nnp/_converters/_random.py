"""Dropout and the random generators. All but Dropout draw whatever ``config.train`` says."""

from __future__ import annotations

import math

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite.backend._arrays import Array, Shape
from chainerlite.configuration import config
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._coordinates import TakeAlong, can_check, spoiled
from chainerlite.nnp._converters._settings import expect_settings
from chainerlite.nnp._converters._sorting import searched
from chainerlite.nnp._converters._surrogates import straight_through
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter, declare

declare("Dropout", draws_only_in_training=True)


@converter("Dropout")
def dropout(x: Variable, *, p: float, seed: int, call: Call) -> Variable:
    expect_settings(0 <= p < 1, "p of at least 0 and below 1", p)
    if seed == -1 or not config.train:
        return F.dropout(x, p)
    return F.dropout(x, p, mask=call.constant((call.random(seed).rand(*x.shape) >= p) / (1 - p)))


@converter("Rand")
def rand(*, low: float, high: float, shape: Shape, seed: int, call: Call) -> Array:
    expect_settings(low < high, "low below high", low, high)
    most = np.nextafter(np.float32(high), np.float32(low))  # or rounding could reach high
    return call.constant(np.minimum(call.random(seed).uniform(low, high, call.shape(shape)), most))


@converter("Randint")
def randint(*, low: int, high: int, shape: Shape, seed: int, call: Call) -> Array:
    expect_settings(low < high, "low below high", low, high)
    return call.constant(call.random(seed).randint(low, high, call.shape(shape), np.int64))


@converter("Randn")
def randn(*, mu: float, sigma: float, shape: Shape, seed: int, call: Call) -> Array:
    return call.constant(call.random(seed).normal(mu, abs(sigma), call.shape(shape)))


@converter("RandBinomial")
def rand_binomial(*, n: int, p: float, shape: Shape, seed: int, call: Call) -> Array:
    expect_settings(n >= 0 and 0 <= p <= 1, "n of 0 or more and p from 0 to 1", n, p)
    return call.constant(call.random(seed).binomial(n, p, call.shape(shape)))


@converter("RandBeta")
def rand_beta(*, alpha: float, beta: float, shape: Shape, seed: int, call: Call) -> Array:
    are_usable = 0 < alpha < math.inf and 0 < beta < math.inf
    expect_settings(are_usable, "finite alpha and beta above 0", alpha, beta)
    return call.constant(call.random(seed).beta(alpha, beta, call.shape(shape)))


@converter("RandGamma")
def rand_gamma(*, k: float, theta: float, shape: Shape, seed: int, call: Call) -> Array:
    expect_settings(
        0 < k < math.inf and 0 < theta < math.inf, "finite k and theta above 0", k, theta
    )
    return call.constant(call.random(seed).gamma(k, theta, call.shape(shape)))


@converter("RandomChoice")
def random_choice(
    x: Variable, w: Variable, *, shape: Shape, replace: bool, seed: int, call: Call
) -> Variable:
    """As in nnabla, the weight of a chosen element gets the same gradient as the element."""
    if not x.ndim or x.shape != w.shape:
        raise NnpError("needs values and weights of one shape, with at least one axis")
    xp, random, shape = call.xp, call.random(seed), call.shape(shape or (1,))
    *batch, count = call.shape((*x.shape[:-1], math.prod(shape)))
    weights, fewest = w.array.astype(np.float64), 1 if replace else count
    bad = ((weights > 0).sum(-1) < fewest) | ~((weights >= 0) & (weights < math.inf)).all(-1)
    if x.shape[-1] < fewest or (can_check(weights) and bad.any()):
        raise NnpError(
            f"needs finite weights that are not negative, at least {fewest} of them above 0 in "
            f"each row for shape {shape} and replace={replace}"
        )
    if replace:
        totals = weights.cumsum(-1)
        levels = xp.asarray(random.random_sample((*batch, count))) * totals[..., -1:]
        chosen = searched(xp, totals[..., :-1], levels, right=True)
    else:  # a race of exponential clocks ends in the order of draws without replacement
        clocks = xp.asarray(random.standard_exponential(x.shape))
        chosen = (-weights / clocks).argsort(-1)[..., :count]
    y = TakeAlong()(x, chosen)
    y = y + straight_through(TakeAlong()(w, chosen), xp.zeros_like(y.array))
    return F.reshape(spoiled(y, None if can_check(weights) else bad), (*batch, *shape))
