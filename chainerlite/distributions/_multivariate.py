"""Distributions over vectors, and the beta distribution, which is one over pairs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.masking import Masked, Weighted
from chainerlite._autograd.shaping import swap_last_axes
from chainerlite._errors import describe, invalid
from chainerlite.backend._arrays import Array, Shape
from chainerlite.distributions._distribution import Distribution, kl_divergence, register_kl
from chainerlite.distributions._stock import Stock, below, parameter, replaced
from chainerlite.functions._mathematics.matrices import Inv


class Dirichlet(Stock):
    """The Dirichlet distribution, over vectors of K probabilities that add up to 1.

    The density is in proportion to the product of ``x ** (alpha - 1)``. The concentrations
    ``alpha`` are positive, (..., K), and an event is (K,). It has ``mean``, ``variance`` and
    ``entropy``. No gradient flows through its draws.
    """

    alpha, support = parameter("alpha"), "[0, 1]"

    def __init__(self, alpha: Operand) -> None:
        super().__init__(alpha=alpha)
        if not self.alpha.ndim:
            raise invalid("Dirichlet", "a last axis of classes", describe(alpha=alpha))
        self.event_shape = self.alpha.shape[-1:]

    @property
    def alpha0(self) -> Variable:
        """The sum of ``alpha`` over the classes."""
        return F.sum(self.alpha, -1)

    def _log_density(self, log_x: Variable) -> Variable:
        terms = Weighted()(self.alpha - 1, log_x) - F.lgamma(self.alpha)
        return F.sum(terms, -1) + F.lgamma(self.alpha0)

    def log_prob(self, x: Operand) -> Variable:
        outside = below(x := self._point(x), 0)
        with np.errstate(divide="ignore"):
            inside = self._log_density(F.log(replaced(outside, 1, x)))
        return replaced(below(F.min(x, -1), 0), -math.inf, inside)

    def sample_n(self, n: int) -> Variable:
        def each_row(random: Any, size: Shape, alpha: np.ndarray) -> np.ndarray:
            rows = [random.dirichlet(row, n) for row in alpha.reshape(-1, size[-1])]
            return np.reshape(rows, (-1, n, size[-1])).swapaxes(0, 1).reshape(size)

        return self._draws(n, each_row, self.alpha)

    _mean_log = property(lambda self: F.digamma(self.alpha) - F.digamma(self.alpha0)[..., None])
    batch_shape = property(lambda self: self.alpha.shape[:-1])
    entropy = property(lambda self: -self._log_density(self._mean_log))
    mean = property(lambda self: self.alpha / self.alpha0[..., None])
    variance = property(lambda self: self.mean * (1 - self.mean) / (self.alpha0[..., None] + 1))


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Variable:
    return -p.entropy - q._log_density(p._mean_log)


class Beta(Stock):
    """The beta distribution, over the numbers from 0 to 1.

    The density is in proportion to ``x ** (a - 1) * (1 - x) ** (b - 1)``, for positive ``a`` and
    ``b``. It has ``mean``, ``variance`` and ``entropy``. No gradient flows through its draws.
    """

    a, b, support = parameter("a"), parameter("b"), "[0, 1]"

    def __init__(self, a: Operand, b: Operand) -> None:
        super().__init__(a=a, b=b)

    def log_prob(self, x: Operand) -> Variable:
        return self._pair.log_prob(F.stack([x := self._point(x), 1 - x], -1))

    def sample_n(self, n: int) -> Variable:
        return self._draws(n, lambda random, size, a, b: random.beta(a, b, size), self.a, self.b)

    _pair = property(lambda self: Dirichlet(F.stack(F.broadcast(self.a, self.b), -1)))
    entropy = property(lambda self: self._pair.entropy)
    mean = property(lambda self: self.a / (self.a + self.b))
    variance = property(lambda self: self._pair.variance[..., 0])


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Variable:
    return kl_divergence(p._pair, q._pair)


class MultivariateNormal(Stock):
    """The normal distribution over vectors of d elements, which may be correlated.

    A draw is ``loc + scale_tril @ z`` for a standard normal vector ``z``, so gradients flow through
    it. It has ``mean``, ``mode``, ``variance``, ``covariance`` and ``entropy``.

    Args:
        loc: The mean, (..., d).
        scale_tril: The `cholesky` factor of the covariance, (..., d, d), which must be given. Only
            its lower triangle is read.
    """

    loc, scale_tril, support = parameter("loc"), parameter("scale_tril"), "real"

    def __init__(self, loc: Operand, *, scale_tril: Operand | None = None) -> None:
        if scale_tril is None:
            raise ValueError("MultivariateNormal: needs scale_tril, got None")
        super().__init__(loc=loc, scale_tril=scale_tril)
        self.event_shape = (self.d,) = self.loc.shape[-1:]

    def _check(self, **arrays: Array) -> None:
        if not self.loc.ndim or self.scale_tril.shape[-2:] != self.loc.shape[-1:] * 2:
            needs = "loc (..., d) and scale_tril (..., d, d)"
            raise invalid("MultivariateNormal", needs, describe(**arrays))

    @property
    def _lower(self) -> Variable:
        return Masked()(self.scale_tril, self.loc.device.send(np.tri(self.d, dtype=bool)))

    def _squared_length(self, columns: Variable) -> Variable:
        """Returns the sum of squares in the units of this distribution."""
        return F.sum(F.square(Inv("MultivariateNormal")(self._lower) @ columns), (-2, -1))

    @property
    def _log_normalizer(self) -> Variable:
        sizes = abs(F.diagonal(self.scale_tril, axis1=-2, axis2=-1))
        return F.sum(F.log(sizes), -1) + self.d * math.log(math.tau) / 2

    def log_prob(self, x: Operand) -> Variable:
        return (
            self._squared_length((self._point(x) - self.loc)[..., None]) / -2 - self._log_normalizer
        )

    def sample_n(self, n: int) -> Variable:
        z = self._draws(n, lambda random, size: random.standard_normal(size))
        return self.loc + (self._lower @ z[..., None])[..., 0]

    @property
    def batch_shape(self) -> Shape:
        return np.broadcast_shapes(self.loc.shape[:-1], self.scale_tril.shape[:-2])

    @property
    def covariance(self) -> Variable:
        product = self._lower @ swap_last_axes(self._lower)
        return F.broadcast_to(product, (*self.batch_shape, self.d, self.d))

    entropy = property(
        lambda self: F.broadcast_to(self._log_normalizer + self.d / 2, self.batch_shape)
    )
    mean = mode = property(lambda self: self._whole(self.loc))
    variance = property(lambda self: self._whole(F.sum(F.square(self._lower), -1)))


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Variable:
    return q._squared_length(p._lower) / 2 - q.log_prob(p.loc) - p.entropy


def _same(name: str) -> Any:
    return property(lambda self: getattr(self.distribution, name))


def _joint(name: str, combine: Callable[..., Variable]) -> Any:
    return lambda self, x: combine(getattr(self.distribution, name)(x), self._axes)


class Independent(Distribution):
    """Treats the last axes of a batch of distributions as one event, whose parts are independent.

    ``log_prob``, ``entropy`` and `kl_divergence` are then summed over those axes. The draws stay
    the same.

    Args:
        distribution: The distributions of the parts.
        reinterpreted_batch_ndims: How many of the last axes of its batch move into the event. None
            means all but the first.

    >>> from chainerlite.distributions import Independent, Normal
    >>> joint = Independent(Normal(np.zeros((8, 3)), np.ones((8, 3))))
    >>> joint.batch_shape, joint.event_shape, joint.log_prob(joint.sample()).shape
    ((8,), (3,), (8,))
    """

    def __init__(
        self, distribution: Distribution, reinterpreted_batch_ndims: int | None = None
    ) -> None:
        shape, count = distribution.batch_shape, reinterpreted_batch_ndims
        count = len(shape[1:]) if count is None else count
        if not 0 <= count <= len(shape):
            raise ValueError(f"Independent: needs 0 to {len(shape)} axes of {shape}, got {count}")
        self.distribution, self.reinterpreted_batch_ndims = distribution, count
        self._axes, self._kept = tuple(range(-count, 0)), len(shape) - count

    batch_shape = property(lambda self: self.distribution.batch_shape[: self._kept])
    entropy = property(lambda self: F.sum(self.distribution.entropy, self._axes))
    mean, mode, params, stddev = map(_same, ("mean", "mode", "params", "stddev"))
    support, variance = _same("support"), _same("variance")
    log_prob, log_cdf = _joint("log_prob", F.sum), _joint("log_cdf", F.sum)
    prob, cdf = _joint("prob", F.prod), _joint("cdf", F.prod)
    survival_function = _joint("survival_function", F.prod)
    log_survival_function = _joint("log_survival_function", F.sum)

    @property
    def event_shape(self) -> Shape:
        return self.distribution.batch_shape[self._kept :] + self.distribution.event_shape

    @property
    def covariance(self) -> Variable:
        """The covariance matrix of the flattened event, with a diagonal block for each part."""
        size, whole = math.prod(self.distribution.event_shape), math.prod(self.event_shape)
        rows = self.distribution.covariance.reshape(*self.batch_shape, whole, size)
        parts = np.arange(whole) // size
        return Masked()(F.tile(rows, whole // size), rows.device.send(parts == parts[:, None]))

    def sample_n(self, n: int) -> Variable:
        return self.distribution.sample_n(n)


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Variable:
    if (p.event_shape, p._axes) != (q.event_shape, q._axes):
        got = f"{p.event_shape} and {q.event_shape}"
        raise ValueError(f"kl_divergence: needs events of one shape with equal parts, got {got}")
    return F.sum(kl_divergence(p.distribution, q.distribution), p._axes)
