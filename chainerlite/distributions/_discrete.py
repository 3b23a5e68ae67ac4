"""Distributions over integers. No gradient flows through their draws."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Derived, Operand, Variable
from chainerlite._autograd.masking import Weighted
from chainerlite._errors import describe, invalid
from chainerlite.backend._arrays import Array, ArrayModule, Shape
from chainerlite.distributions._distribution import register_kl
from chainerlite.distributions._stock import (
    Stock,
    below,
    one_of,
    parameter,
    replaced,
    where_defined,
    xlogy,
)


def _is_no_bit(xp: ArrayModule, x: Array) -> Array:
    return (x != 0) & (x != 1)


class Bernoulli(Stock):
    """The Bernoulli distribution, whose draw is 1 with the probability ``p``, and otherwise 0.

    It has ``mean``, ``variance`` and ``entropy``. Its draws are integers, with no gradient.

    Args:
        p: That probability, from 0 to 1.
        logit: The score ``log(p / (1 - p))``, to give in place of ``p``.
        binary_check: Whether values other than 0 and 1 have a probability of 0. If not,
            ``log_prob`` of a fraction is minus the cross entropy.
    """

    p = mean = parameter("p", lambda self: F.sigmoid(self.logit))
    logit = parameter("logit", lambda self: F.log(self.p) - F.log1p(-self.p))
    support = "{0, 1}"

    def __init__(self, p: Any = None, logit: Any = None, binary_check: bool = False) -> None:
        super().__init__(**one_of("Bernoulli", p=p, logit=logit))
        self.binary_check = binary_check

    @property
    def params(self) -> dict[str, Variable]:
        return {"logit": self.logit}

    def _mean_log_prob(self, ones: Variable, zeros: Variable) -> Variable:
        if "p" in self._given:
            with np.errstate(divide="ignore"):
                return xlogy(ones, self.p) + Weighted()(zeros, F.log1p(-self.p))
        return -Weighted()(ones, F.softplus(-self.logit)) - Weighted()(
            zeros, F.softplus(self.logit)
        )

    def _checked(self, x: Variable, y: Variable, otherwise: float) -> Variable:
        return replaced(Derived(_is_no_bit)(x), otherwise, y) if self.binary_check else y

    def log_prob(self, x: Operand) -> Variable:
        return self._checked(x := self._point(x), self._mean_log_prob(x, 1 - x), -math.inf)

    def prob(self, x: Operand) -> Variable:
        return self._checked(x := self._point(x), x * self.p + (1 - x) * self._q, 0)

    def sample_n(self, n: int) -> Variable:
        return self._draws(
            n, lambda random, size, p: random.binomial(1, p, size), self.p, dtype=int
        )

    _q = property(lambda self: 1 - self.p if "p" in self._given else F.sigmoid(-self.logit))
    entropy = property(lambda self: -self._mean_log_prob(self.p, self._q))
    variance = property(lambda self: self.p * self._q)


@register_kl(Bernoulli, Bernoulli)
def _bernoulli(p: Bernoulli, q: Bernoulli) -> Variable:
    return -p.entropy - q._mean_log_prob(p.p, p._q)


def _choices(random: Any, size: Shape, p: np.ndarray) -> np.ndarray:
    rows = p.reshape(-1, p.shape[-1]).astype(float)
    totals = rows.sum(1, keepdims=True)
    if not (abs(totals - 1) <= np.finfo(p.dtype).eps ** 0.5).all():
        raise ValueError(f"sample: needs probabilities that sum to 1, got sums of {totals.ravel()}")
    drawn = [random.choice(len(row), size[0], p=row) for row in rows / totals]
    return np.array(drawn, int).T.reshape(size[0], *p.shape[:-1])


class _OverClasses(Stock):
    p = parameter("p", lambda self: F.exp(self.log_p))

    def _check(self, **arrays: Array) -> None:
        if not self._first.ndim:
            raise invalid(type(self).__name__, "a last axis of classes", describe(**arrays))

    @property
    def log_p(self) -> Variable:
        """The logarithm of ``p``."""
        with np.errstate(divide="ignore"):
            return F.log(self.p) if "p" in self._given else F.log_softmax(self._first, -1)

    def _mean_log_prob(self, weights: Variable) -> Variable:
        return F.sum(Weighted()(weights, self.log_p), -1)

    batch_shape = property(lambda self: self._first.shape[:-1])
    params = property(lambda self: {"p": self.p})
    entropy = property(lambda self: -self._mean_log_prob(self.p))


def _classes(xp: ArrayModule, p: Array, x: Array) -> tuple[Array, Array]:
    """Returns safe indexes, and which values are no class."""
    is_class = (x >= 0) & (x < p.shape[-1]) & (x % 1 == 0)
    return xp.where(is_class, x, 0).astype(np.int64), ~is_class


class Categorical(_OverClasses):
    """The categorical distribution, whose draw is the number of one of K classes.

    It has ``entropy``. Its draws are integers from 0 to K - 1, with no gradient.

    Args:
        p: The probabilities, (..., K), which add up to 1 along the last axis. The other axes are
            the batch.
        logit: Scores to give in place of ``p``, which is then their softmax along the last axis.
    """

    def __init__(self, p: Any = None, *, logit: Any = None) -> None:
        super().__init__(**one_of("Categorical", p=p, logit=logit))

    def log_prob(self, x: Operand) -> Variable:
        classes, outside = Derived(_classes)(self._first, self._point(x) if np.isscalar(x) else x)
        rows = np.indices(self.batch_shape, sparse=True)
        return replaced(outside, -math.inf, self.log_p[*rows, classes])

    def sample_n(self, n: int) -> Variable:
        return self._draws(n, _choices, self.p, dtype=int)


class OneHotCategorical(_OverClasses):
    """A `Categorical` whose draw is a vector, with 1 for the class and 0 for the others.

    ``p`` holds the probabilities, (..., K), and an event is (K,). It has ``mean``, ``variance`` and
    ``entropy``. Its draws have the dtype of ``p``, and no gradient.
    """

    def __init__(self, p: Operand) -> None:
        super().__init__(p=p)
        self.event_shape = self.p.shape[-1:]

    def log_prob(self, x: Operand) -> Variable:
        return self._mean_log_prob(self._point(x))

    def sample_n(self, n: int) -> Variable:
        def one_hot(random: Any, size: Shape, p: np.ndarray) -> np.ndarray:
            return _choices(random, size, p)[..., None] == np.arange(size[-1])

        return self._draws(n, one_hot, self.p)

    mean = property(lambda self: self.p)
    variance = property(lambda self: self.p * (1 - self.p))


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _categorical(p: _OverClasses, q: _OverClasses) -> Variable:
    return -p.entropy - q._mean_log_prob(p.p)


class Geometric(Stock):
    """The geometric distribution, that of the number of tries up to the first success.

    Each try succeeds with the probability ``p``, so a count ``x`` from 1 on has the probability
    ``p * (1 - p) ** (x - 1)``. It has ``mean``, ``variance`` and ``entropy``. Its draws have the
    dtype of ``p``, and no gradient.
    """

    p, support = parameter("p"), "positive integer"

    def __init__(self, p: Operand) -> None:
        super().__init__(p=p)

    def _mean_log_prob(self, tries: Variable) -> Variable:
        with np.errstate(divide="ignore"):
            return Weighted()(tries - 1, F.log1p(-self.p)) + F.log(self.p)

    def log_prob(self, x: Operand) -> Variable:
        return replaced(below(x := self._point(x), 1), -math.inf, self._mean_log_prob(x))

    def sample_n(self, n: int) -> Variable:
        return self._draws(n, lambda random, size, p: random.geometric(p, size), self.p)

    entropy = property(lambda self: -self._mean_log_prob(self.mean))
    mean = property(lambda self: 1 / self.p)
    variance = property(lambda self: (1 - self.p) / F.square(self.p))


@register_kl(Geometric, Geometric)
def _geometric(p: Geometric, q: Geometric) -> Variable:
    return -p.entropy - q._mean_log_prob(p.mean)


class Poisson(Stock):
    """The Poisson distribution of counts, whose mean and variance are the rate ``lam``.

    A count ``x`` from 0 on has the probability ``lam ** x * exp(-lam) / x!``. It has ``mean`` and
    ``variance``. Its draws have the dtype of ``lam``, and no gradient.
    """

    lam = mean = variance = parameter("lam")
    support = "non negative integer"

    def __init__(self, lam: Operand) -> None:
        super().__init__(lam=lam)

    def log_prob(self, x: Operand) -> Variable:
        def inside(x: Variable) -> Variable:
            return xlogy(x, self.lam) - F.lgamma(x + 1) - self.lam

        return where_defined(below(x := self._point(x), 0), -math.inf, inside, x, 0)

    def sample_n(self, n: int) -> Variable:
        return self._draws(n, lambda random, size, lam: random.poisson(lam, size), self.lam)


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Variable:
    return xlogy(p.lam, p.lam) - xlogy(p.lam, q.lam) - p.lam + q.lam
