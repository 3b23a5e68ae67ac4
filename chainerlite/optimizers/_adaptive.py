"""Optimizers other than Adam that scale each element's step by the history of its gradient."""

from __future__ import annotations

from typing import Any

from chainerlite._autograd import Parameter
from chainerlite._io.state import State, Stored
from chainerlite._kernels import updates
from chainerlite.backend._arrays import Array
from chainerlite.optimizers._stock import StockOptimizer, StockRule, hyperparameters


class AdaGradRule(StockRule):
    formula = updates.adagrad


@hyperparameters
class AdaGrad(StockOptimizer, rule=AdaGradRule):
    """Takes smaller steps for weights that have had larger gradients (Duchi et al., 2011).

    ``h`` is the sum of all squared gradients so far::

        h += grad ** 2
        param -= lr * grad / (sqrt(h) + eps)

    Args:
        lr: The learning rate, which is about the length of the first step.
        eps: Keeps the divisor above zero.
    """

    lr: float = 0.001
    eps: float = 1e-8


class AdaDeltaRule(StockRule):
    formula = updates.adadelta


@hyperparameters
class AdaDelta(StockOptimizer, rule=AdaDeltaRule):
    """Sizes each step by the steps before it, and so has no learning rate (Zeiler, 2012).

    ``msg`` and ``msdx`` are running means of the squared gradients and of the squared steps::

        msg = rho * msg + (1 - rho) * grad ** 2
        step = grad * sqrt((msdx + eps) / (msg + eps))
        msdx = rho * msdx + (1 - rho) * step ** 2
        param -= step

    Args:
        rho: The share of both running means that an update keeps.
        eps: Keeps the divisor above zero, and also sets the size of the first steps.
    """

    rho: float = 0.95
    eps: float = 1e-6


class RMSpropRule(StockRule):
    formula = updates.rmsprop


@hyperparameters
class RMSprop(StockOptimizer, rule=RMSpropRule):
    """Divides each gradient by the root of its running mean square ``ms``.

    An update is::

        ms = alpha * ms + (1 - alpha) * grad ** 2
        param -= lr * grad / (sqrt(ms) + eps)

    Args:
        lr: The learning rate.
        alpha: The share of ``ms`` that an update keeps.
        eps: Keeps the divisor above zero.
        eps_inside_sqrt: Divide by ``sqrt(ms + eps)`` instead.
    """

    lr: float = 0.01
    alpha: float = 0.99
    eps: float = 1e-8
    eps_inside_sqrt: bool = False


class RMSpropGravesRule(StockRule):
    formula = updates.rmsprop_graves


@hyperparameters
class RMSpropGraves(StockOptimizer, rule=RMSpropGravesRule):
    """`RMSprop` with momentum, which divides by a running standard deviation (Graves, 2013).

    ``g`` and ``n`` are running means of the gradient and of its square::

        g = alpha * g + (1 - alpha) * grad
        n = alpha * n + (1 - alpha) * grad ** 2
        delta = momentum * delta - lr * grad / sqrt(n - g ** 2 + eps)
        param += delta

    Args:
        lr: The learning rate.
        alpha: The share of both running means that an update keeps.
        momentum: The share of the last step ``delta`` that an update keeps.
        eps: Keeps the divisor above zero.
    """

    lr: float = 1e-4
    alpha: float = 0.95
    momentum: float = 0.9
    eps: float = 1e-4


class SMORMS3Rule(StockRule):
    formula = updates.smorms3

    def init_state(self, param: Parameter) -> None:
        super().init_state(param)
        self._state["mem"] += 1


@hyperparameters
class SMORMS3(StockOptimizer, rule=SMORMS3Rule):
    """`RMSprop` whose memory lengthens, and whose rate drops, where the gradient is noisy.

    ``g`` and ``g2`` are running means of the gradient and of its square. ``mem``, which starts at
    1, is the length of their memory::

        g += (grad - g) / (mem + 1)
        g2 += (grad ** 2 - g2) / (mem + 1)
        steadiness = g ** 2 / (g2 + eps)
        param -= min(lr, steadiness) * grad / (sqrt(g2) + eps)
        mem = 1 + mem * (1 - steadiness)

    Args:
        lr: The greatest learning rate that a weight can have.
        eps: Keeps the divisors above zero.
    """

    lr: float = 0.001
    eps: float = 1e-16


class MSVAGRule(StockRule):
    formula = updates.msvag

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.beta_power = self.hyperparam.beta

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        beta, power = hp["beta"], self.beta_power
        # The variance of the running mean, as a share of the variance of one gradient.
        rho = (1 - beta) * (1 + power) / ((1 + beta) * (1 - power))
        odds = rho / (1 - rho) if rho < 0.9999 else 0  # one gradient has no variance, only rounding
        super().step(array, grad, {**hp, "filled": 1 - power, "odds": odds})
        self.beta_power = power * beta

    def _state_to_save(self) -> State:
        return {**super()._state_to_save(), "_lite_beta_power": self.beta_power}

    def _state_to_load(self, stored: Stored, param: Parameter | None = None) -> State:
        loaded = super()._state_to_load(stored, param)
        power = self.hyperparam.beta ** (loaded["t"] + 1)
        return {**loaded, "beta_power": stored.optional("_lite_beta_power", power)}


@hyperparameters
class MSVAG(StockOptimizer, rule=MSVAGRule):
    """Momentum that is damped where the gradient's variance is high (Balles and Hennig, 2018).

    ``m`` and ``v`` are running means of the gradient and of its square. ``noise`` estimates the
    variance of ``mean``, and is zero in the first update::

        m = beta * m + (1 - beta) * grad
        v = beta * v + (1 - beta) * grad ** 2
        mean = m / (1 - beta ** t)
        rho = (1 - beta) * (1 + beta ** t) / ((1 + beta) * (1 - beta ** t))
        noise = rho / (1 - rho) * (v / (1 - beta ** t) - mean ** 2)
        param -= eta * (lr * mean ** 3 / (mean ** 2 + noise) + weight_decay_rate * param)

    Args:
        lr: The learning rate.
        beta: The share of both running means that an update keeps.
        eta: A factor on both the step and the decay, for a schedule to change.
        weight_decay_rate: The share of each weight that an update takes away. ``lr`` does not scale
            it.
    """

    lr: float = 0.1
    beta: float = 0.9
    eta: float = 1.0
    weight_decay_rate: float = 0
