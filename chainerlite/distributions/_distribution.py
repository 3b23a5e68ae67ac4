"""The base of all distributions, and the divergences between them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from chainerlite import functions as F
from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.shaping import as_shape
from chainerlite.backend._arrays import ArrayModule, get_array_module

_Rule = TypeVar("_Rule", bound=Callable[..., Any])
_DIVERGENCES: dict[tuple[type, type], Callable[..., Variable]] = {}


def _undefined(name: str, meaning: str) -> Any:
    return property(lambda self: self._lacks(name), doc=meaning)


class Distribution:
    """The base class of probability distributions. An object is a batch of them.

    A sample has the shape ``sample_shape + batch_shape + event_shape``. The methods that take
    values ``x`` broadcast them against the batch, and give one number for each event.

    A subclass defines those of the methods and properties that it has a formula for, and the others
    raise NotImplementedError. `prob` follows from `log_prob`, `stddev` from `variance`, `sample`
    from `sample_n`, and `log_cdf` and the survival functions from `cdf`.
    `chainerlite.distributions` has the common ones.
    """

    batch_shape = _undefined("batch_shape", "The shape of the batch of distributions.")
    event_shape = _undefined("event_shape", "The shape of one draw from one distribution.")
    params = _undefined("params", "The parameters, by name.")
    support = _undefined("support", "The values that can be drawn, in words.")
    entropy = _undefined("entropy", "The mean of ``-log_prob(x)``.")
    mean = _undefined("mean", "The mean of a draw.")
    mode = _undefined("mode", "The likeliest value.")
    variance = _undefined("variance", "The variance of each element of a draw.")
    covariance = _undefined("covariance", "The covariances between the elements of a draw.")

    def _lacks(self, name: str) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} does not define {name}")

    @property
    def stddev(self) -> Variable:
        """The square root of `variance`."""
        return F.sqrt(self.variance)

    @property
    def xp(self) -> ArrayModule:
        """The array module of the parameters, which is ``numpy`` or ``cupy``."""
        return get_array_module(*self.params.values())

    def log_prob(self, x: Operand) -> Variable:
        """Returns the logarithm of the density, or of the probability, at ``x``."""
        self._lacks("log_prob")

    def prob(self, x: Operand) -> Variable:
        """Returns the density, or the probability, at ``x``."""
        return F.exp(self.log_prob(x))

    def perplexity(self, x: Operand) -> Variable:
        """Returns ``1 / prob(x)``, the reciprocal of the density at ``x``."""
        return F.exp(-self.log_prob(x))

    def cdf(self, x: Operand) -> Variable:
        """Returns the probability of a draw of at most ``x``."""
        self._lacks("cdf")

    def icdf(self, x: Operand) -> Variable:
        """Returns the quantile of the probability ``x``, the value at which `cdf` reaches it."""
        self._lacks("icdf")

    def log_cdf(self, x: Operand) -> Variable:
        """Returns the logarithm of `cdf` at ``x``."""
        return F.log(self.cdf(x))

    def survival_function(self, x: Operand) -> Variable:
        """Returns the probability of a draw above ``x``."""
        return 1 - self.cdf(x)

    def log_survival_function(self, x: Operand) -> Variable:
        """Returns the logarithm of `survival_function` at ``x``."""
        return F.log(self.survival_function(x))

    def sample_n(self, n: int) -> Variable:
        """Returns ``n`` draws from each distribution, along a new first axis."""
        self._lacks("sample_n")

    def sample(self, sample_shape: Any = ()) -> Variable:
        """Returns random draws, of shape ``sample_shape + batch_shape + event_shape``.

        ``sample_shape`` is a number or a tuple. The default takes one draw from each distribution.
        """
        shape = as_shape("sample", sample_shape)
        return self.sample_n(math.prod(shape)).reshape(shape + self.batch_shape + self.event_shape)


def register_kl(Dist1: type, Dist2: type) -> Callable[[_Rule], _Rule]:
    """Returns a decorator that gives `kl_divergence` a formula for a pair of classes.

    The decorated function takes a distribution of the class ``Dist1`` and one of ``Dist2``, and
    returns the divergence. It serves exactly those classes, and not their subclasses.
    """

    def register(rule: _Rule) -> _Rule:
        _DIVERGENCES[Dist1, Dist2] = rule
        return rule

    return register


def kl_divergence(dist1: Distribution, dist2: Distribution) -> Variable:
    """The Kullback-Leibler divergence of the distribution ``dist1`` from ``dist2``.

    It is the mean of ``dist1.log_prob(x) - dist2.log_prob(x)`` over draws from ``dist1``, by an
    exact formula. The result has the shape that the two batches broadcast to. A pair of classes
    with no formula is a KeyError, and `register_kl` adds one.

    >>> from chainerlite.distributions import Normal
    >>> p, q = Normal(np.ones(2), np.ones(2)), Normal(np.zeros(2), np.ones(2))
    >>> chainer.kl_divergence(p, q).array.tolist()
    [0.5, 0.5]
    """
    if (rule := _DIVERGENCES.get(pair := (type(dist1), type(dist2)))) is None:
        names = " and ".join(kind.__name__ for kind in pair)
        raise KeyError(f"kl_divergence: there is no formula for {names}; add one with register_kl")
    return rule(dist1, dist2)


def cross_entropy(dist1: Distribution, dist2: Distribution) -> Variable:
    """The cross entropy, which is the mean of ``-dist2.log_prob(x)`` over draws from ``dist1``.

    It is the entropy of ``dist1`` plus its `kl_divergence` from ``dist2``, so it needs both.
    """
    return dist1.entropy + kl_divergence(dist1, dist2)
