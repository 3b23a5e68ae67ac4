"""Continuous distributions whose values have a lower bound."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Operand, Variable
from chainerlite.distributions._distribution import kl_divergence, register_kl
from chainerlite.distributions._location_scale import Normal
from chainerlite.distributions._stock import Stock, below, parameter, replaced, where_defined, xlogy


class Exponential(Stock):
    """The exponential distribution, with the density ``lam * exp(-lam * x)`` for ``x >= 0``.

    ``lam`` is the rate, which is positive, and the mean is ``1 / lam``. It has ``mean``,
    ``variance``, ``entropy``, ``cdf`` and ``icdf``. Gradients flow through its draws.
    """

    lam, support = parameter("lam"), "positive"

    def __init__(self, lam: Operand) -> None:
        super().__init__(lam=lam)

    def log_prob(self, x: Operand) -> Variable:
        return replaced(below(x := self._point(x), 0), -math.inf, F.log(self.lam) - self.lam * x)

    def cdf(self, x: Operand) -> Variable:
        return -F.expm1(-self.lam * F.relu(self._point(x)))

    def icdf(self, x: Operand) -> Variable:
        return -F.log1p(-self._point(x)) / self.lam

    def sample_n(self, n: int) -> Variable:
        return self._draws(n, lambda random, size: random.standard_exponential(size)) / self.lam

    entropy = property(lambda self: 1 - F.log(self.lam))
    mean = property(lambda self: 1 / self.lam)
    variance = property(lambda self: F.square(self.mean))


@register_kl(Exponential, Exponential)
def _exponential(p: Exponential, q: Exponential) -> Variable:
    return (ratio := q.lam / p.lam) - F.log(ratio) - 1


class Gamma(Stock):
    """The gamma distribution, with the positive shape ``k`` and the positive scale ``theta``.

    The density is ``x ** (k - 1) * exp(-x / theta) / (gamma(k) * theta ** k)`` for ``x >= 0``. It
    has ``mean``, ``variance`` and ``entropy``. Only the scale gets a gradient from a draw.
    """

    k, theta, support = parameter("k"), parameter("theta"), "positive"

    def __init__(self, k: Operand, theta: Operand) -> None:
        super().__init__(k=k, theta=theta)

    def log_prob(self, x: Operand) -> Variable:
        def inside(x: Variable) -> Variable:
            z = x / self.theta
            return xlogy(self.k - 1, z) - z - F.lgamma(self.k) - F.log(self.theta)

        return where_defined(below(x := self._point(x), 0), -math.inf, inside, x, 1)

    def sample_n(self, n: int) -> Variable:
        return self.theta * self._draws(n, lambda random, size, k: random.gamma(k, 1, size), self.k)

    @property
    def entropy(self) -> Variable:
        return self.k + F.log(self.theta) + F.lgamma(self.k) + (1 - self.k) * F.digamma(self.k)

    mean = property(lambda self: self.k * self.theta)
    variance = property(lambda self: self.mean * self.theta)


@register_kl(Gamma, Gamma)
def _gamma(p: Gamma, q: Gamma) -> Variable:
    shapes = (p.k - q.k) * F.digamma(p.k) - F.lgamma(p.k) + F.lgamma(q.k)
    return shapes + p.k * ((ratio := p.theta / q.theta) - 1) - q.k * F.log(ratio)


class Chisquare(Stock):
    """The chi-squared distribution, that of the sum of ``k`` squared standard normal numbers.

    It is `Gamma` with the shape ``k / 2`` and the scale 2, so ``k`` may be any positive number. It
    has ``mean``, ``variance`` and ``entropy``. No gradient flows through its draws.
    """

    k, support = parameter("k"), "positive"

    def __init__(self, k: Operand) -> None:
        super().__init__(k=k)

    @property
    def _as_gamma(self) -> Gamma:
        return Gamma(self.k / 2, self._point(2))

    def log_prob(self, x: Operand) -> Variable:
        return self._as_gamma.log_prob(x)

    def sample_n(self, n: int) -> Variable:
        return self._draws(n, lambda random, size, k: random.chisquare(k, size), self.k)

    entropy = property(lambda self: self._as_gamma.entropy)
    mean = property(lambda self: self.k)
    variance = property(lambda self: 2 * self.k)


class LogNormal(Stock):
    """The log-normal distribution, that of ``exp(z)`` for a draw ``z`` from a `Normal`.

    ``mu`` is the mean of ``z``, and ``sigma`` its standard deviation. It has ``mean``, ``variance``
    and ``entropy``. Gradients flow through its draws.
    """

    mu, sigma, support = parameter("mu"), parameter("sigma"), "positive"

    def __init__(self, mu: Operand, sigma: Operand) -> None:
        super().__init__(mu=mu, sigma=sigma)
        self._logarithm = Normal(self.mu, self.sigma)

    def log_prob(self, x: Operand) -> Variable:
        def inside(x: Variable) -> Variable:
            return self._logarithm.log_prob(y := F.log(x)) - y

        least = float(np.finfo(self.mu.dtype).smallest_subnormal)
        return where_defined(below(x := self._point(x), least), -math.inf, inside, x, 1)

    def sample_n(self, n: int) -> Variable:
        return F.exp(self._logarithm.sample_n(n))

    entropy = property(lambda self: self._logarithm.entropy + self.mu)
    mean = property(lambda self: F.exp(self.mu + F.square(self.sigma) / 2))
    variance = property(lambda self: F.square(self.mean) * F.expm1(F.square(self.sigma)))


@register_kl(LogNormal, LogNormal)
def _log_normal(p: LogNormal, q: LogNormal) -> Variable:
    return kl_divergence(p._logarithm, q._logarithm)


class Pareto(Stock):
    """The Pareto distribution, a power law for the values from ``scale`` on.

    The density is ``alpha * scale ** alpha / x ** (alpha + 1)``, and both parameters are positive.
    It has ``mean``, ``variance`` and ``entropy``. The mean is infinite unless ``alpha`` is above 1,
    and the variance unless it is above 2. Only the scale gets a gradient from a draw.
    """

    scale, alpha, support = parameter("scale"), parameter("alpha"), "[scale, inf]"

    def __init__(self, scale: Operand, alpha: Operand) -> None:
        super().__init__(scale=scale, alpha=alpha)

    def log_prob(self, x: Operand) -> Variable:
        def inside(x: Variable) -> Variable:
            return F.log(self.alpha / x) + self.alpha * F.log(self.scale / x)

        return where_defined(below(x := self._point(x), self.scale), -math.inf, inside, x, 1)

    def sample_n(self, n: int) -> Variable:
        excess = self._draws(n, lambda random, size, alpha: random.pareto(alpha, size), self.alpha)
        return self.scale * (excess + 1)

    def _moment(self, order: int, formula: Callable[[Variable], Variable]) -> Variable:
        least = float(np.nextafter(*np.array([order, 3], self.alpha.dtype)))
        return where_defined(below(self.alpha, least), math.inf, formula, self.alpha, 3)

    @property
    def variance(self) -> Variable:
        return self._moment(2, lambda a: F.square(self.scale / (a - 1)) * a / (a - 2))

    entropy = property(lambda self: F.log(self.scale / self.alpha) + 1 / self.alpha + 1)
    mean = property(lambda self: self._moment(1, lambda a: self.scale * a / (a - 1)))


@register_kl(Pareto, Pareto)
def _pareto(p: Pareto, q: Pareto) -> Variable:
    inside = q.alpha * F.log(p.scale / q.scale) + (ratio := q.alpha / p.alpha) - F.log(ratio) - 1
    return replaced(below(p.scale, q.scale), math.inf, inside)
