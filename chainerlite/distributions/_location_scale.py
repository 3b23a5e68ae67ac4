"""A standard distribution, stretched and moved, so that gradients flow through its draws."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Operand, Variable, as_variable
from chainerlite.distributions._distribution import Distribution, register_kl
from chainerlite.distributions._stock import Stock, below, one_of, parameter, replaced

_LOG_ROOT_TAU = math.log(math.tau) / 2


class _LocationScale(Stock):
    loc, scale = parameter("loc"), parameter("scale")
    support = "real"
    _standard: str  # the method of numpy.random
    _standard_entropy: float
    _standard_log_prob: Callable[[Variable], Variable]

    def __init__(self, loc: Operand, scale: Operand) -> None:
        super().__init__(loc=loc, scale=scale)

    @property
    def _log_scale(self) -> Variable:
        return F.log(self.scale)

    def _standardized(self, x: Operand) -> Variable:
        return (self._point(x) - self.loc) / self.scale

    def log_prob(self, x: Operand) -> Variable:
        return self._standard_log_prob(self._standardized(x)) - self._log_scale

    def sample_n(self, n: int) -> Variable:
        name = self._standard
        return self.loc + self.scale * self._draws(n, lambda r, size: getattr(r, name)(size=size))

    @property
    def entropy(self) -> Variable:
        return self._whole(self._log_scale + self._standard_entropy)

    @property
    def mode(self) -> Variable:
        return self._whole(self.loc)

    mean = mode


class Normal(_LocationScale):
    """The normal, or Gaussian, distribution.

    With ``z = (x - loc) / scale``, the density is ``exp(-z * z / 2) / (scale * sqrt(2 * pi))``. It
    has ``mean``, ``mode``, ``variance``, ``entropy``, ``cdf`` and ``icdf``. Gradients flow through
    its draws.

    Args:
        loc: The mean.
        scale: The standard deviation, which is positive.
        log_scale: Its logarithm, to give in place of ``scale``.

    >>> normal = chainer.distributions.Normal(np.zeros(1), np.ones(1))
    >>> normal.cdf(1.96).array.round(3).tolist()
    [0.975]
    """

    scale = parameter("scale", lambda self: F.exp(self.log_scale))
    log_scale = _log_scale = parameter("log_scale", lambda self: F.log(self.scale))
    _standard, _standard_entropy = "standard_normal", _LOG_ROOT_TAU + 0.5

    def __init__(
        self, loc: Operand, scale: Operand | None = None, *, log_scale: Operand | None = None
    ) -> None:
        Stock.__init__(self, loc=loc, **one_of("Normal", scale=scale, log_scale=log_scale))

    def _standard_log_prob(self, z: Variable) -> Variable:
        return z * z * -0.5 - _LOG_ROOT_TAU

    @property
    def params(self) -> dict[str, Variable]:
        return {"loc": self.loc, "scale": self.scale}

    @property
    def stddev(self) -> Variable:
        return self._whole(self.scale)

    @property
    def variance(self) -> Variable:
        return F.square(self.stddev)

    def cdf(self, x: Operand) -> Variable:
        return F.ndtr(self._standardized(x))

    def icdf(self, x: Operand) -> Variable:
        return self.loc + self.scale * F.ndtri(self._point(x))

    def log_cdf(self, x: Operand) -> Variable:
        return F.log_ndtr(self._standardized(x))

    def survival_function(self, x: Operand) -> Variable:
        return F.ndtr(-self._standardized(x))

    def log_survival_function(self, x: Operand) -> Variable:
        return F.log_ndtr(-self._standardized(x))


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Variable:
    spread = F.square(p.scale / q.scale) + F.square(q._standardized(p.loc))
    return q.log_scale - p.log_scale + (spread - 1) / 2


class Laplace(_LocationScale):
    """The Laplace distribution, with the mean ``loc`` and the positive ``scale``.

    The density is ``exp(-abs(x - loc) / scale) / (2 * scale)``. It has ``mean``, ``mode``,
    ``variance``, ``entropy``, ``cdf`` and ``icdf``. Gradients flow through its draws.
    """

    _standard, _standard_entropy = "laplace", 1 + math.log(2)

    def _standard_log_prob(self, z: Variable) -> Variable:
        return -abs(z) - math.log(2)

    @property
    def variance(self) -> Variable:
        return self._whole(2 * F.square(self.scale))

    def cdf(self, x: Operand) -> Variable:
        is_low = below(z := self._standardized(x), 0)
        tail = F.exp(F.where(is_low, z, -z)) / 2
        return F.where(is_low, tail, 1 - tail)

    def icdf(self, x: Operand) -> Variable:
        is_low = below(x := self._point(x), 0.5)
        z = F.log(2 * F.where(is_low, x, 1 - x))
        return self.loc + self.scale * F.where(is_low, z, -z)


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Variable:
    gap = abs(p.loc - q.loc)
    return q._log_scale - p._log_scale + (gap + p.scale * F.exp(-gap / p.scale)) / q.scale - 1


class Cauchy(_LocationScale):
    """The Cauchy distribution, with the median ``loc`` and the positive ``scale``.

    With ``z = (x - loc) / scale``, the density is ``1 / (pi * scale * (1 + z * z))``. It has
    ``mode``, ``entropy``, ``cdf`` and ``icdf``. The mean and the variance do not exist, so they are
    NaN, with a warning. Gradients flow through its draws.
    """

    _standard, _standard_entropy = "standard_cauchy", math.log(4 * math.pi)

    def _standard_log_prob(self, z: Variable) -> Variable:
        return -F.log1p(z * z) - math.log(math.pi)

    @property
    def mean(self) -> Variable:
        warnings.warn("Cauchy: it has no mean and no variance", RuntimeWarning, stacklevel=2)
        return as_variable(self.loc.device._full(self.batch_shape, math.nan, self.loc.dtype))

    variance = mean

    def cdf(self, x: Operand) -> Variable:
        return F.arctan(self._standardized(x)) / math.pi + 0.5

    def icdf(self, x: Operand) -> Variable:
        return self.loc + self.scale * F.tan((self._point(x) - 0.5) * math.pi)


class Gumbel(_LocationScale):
    """The Gumbel distribution of maxima, with the mode ``loc`` and the positive ``scale``.

    With ``z = (x - loc) / scale``, the density is ``exp(-z - exp(-z)) / scale``. It has ``mean``,
    ``mode``, ``variance``, ``entropy`` and ``cdf``. Gradients flow through its draws.
    """

    _standard, _standard_entropy = "gumbel", 1 + np.euler_gamma

    def _standard_log_prob(self, z: Variable) -> Variable:
        return -z - F.exp(-z)

    @property
    def mean(self) -> Variable:
        return self.loc + self.scale * np.euler_gamma

    @property
    def variance(self) -> Variable:
        return self._whole(F.square(self.scale) * (math.pi**2 / 6))

    def cdf(self, x: Operand) -> Variable:
        return F.exp(-F.exp(-self._standardized(x)))


@register_kl(Gumbel, Gumbel)
def _gumbel(p: Gumbel, q: Gumbel) -> Variable:
    ratio, z = p.scale / q.scale, q._standardized(p.loc)
    return z - F.log(ratio) + (ratio - 1) * np.euler_gamma + F.expm1(F.lgamma(ratio + 1) - z)


class Uniform(_LocationScale):
    """The uniform distribution, with the density ``1 / (high - low)`` from ``low`` to ``high``.

    It has ``mean``, ``variance``, ``entropy``, ``cdf`` and ``icdf``. Gradients flow through its
    draws.

    Args:
        low, high: The ends of the interval.
        loc, scale: Its low end and its width, to give in place of those two.
    """

    low = parameter("low", lambda self: self.loc)
    high = parameter("high", lambda self: self.loc + self.scale)
    loc = parameter("loc", lambda self: self.low)
    scale = parameter("scale", lambda self: self.high - self.low)
    support, mode = "[low, high]", Distribution.mode
    _standard, _standard_entropy = "uniform", 0.0

    def __init__(
        self, *, low: Any = None, high: Any = None, loc: Any = None, scale: Any = None
    ) -> None:
        ends = {"low": low, "high": high, "loc": loc, "scale": scale}
        given = {name: x for name, x in ends.items() if x is not None}
        if list(given) not in (["low", "high"], ["loc", "scale"]):
            raise ValueError(f"Uniform: needs low and high, or loc and scale, got {list(given)}")
        Stock.__init__(self, **given)

    def log_prob(self, x: Operand) -> Variable:
        inside = replaced(below(x := self._point(x), self.low), -math.inf, -self._log_scale)
        return replaced(below(self.high, x), -math.inf, inside)

    @property
    def mean(self) -> Variable:
        return self.low + self.scale / 2

    @property
    def variance(self) -> Variable:
        return self._whole(F.square(self.scale) / 12)

    def cdf(self, x: Operand) -> Variable:
        return F.clip(self._standardized(x), 0, 1)

    def icdf(self, x: Operand) -> Variable:
        return self.loc + self.scale * self._point(x)


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Variable:
    inside = replaced(below(p.low, q.low), math.inf, q._log_scale - p._log_scale)
    return replaced(below(q.high, p.high), math.inf, inside)
