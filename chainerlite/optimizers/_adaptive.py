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
    """``param -= lr * grad / (sqrt(h) + eps)``, where ``h`` sums the squared gradients."""

    lr: float = 0.001
    eps: float = 1e-8


class AdaDeltaRule(StockRule):
    formula = updates.adadelta


@hyperparameters
class AdaDelta(StockOptimizer, rule=AdaDeltaRule):
    """``param -= grad * sqrt((msdx + eps) / (msg + eps))`` (Zeiler, 2012).

    ``msg`` and ``msdx`` are running means of the squared gradients and of the squared steps.
    """

    rho: float = 0.95
    eps: float = 1e-6


class RMSpropRule(StockRule):
    formula = updates.rmsprop


@hyperparameters
class RMSprop(StockOptimizer, rule=RMSpropRule):
    """``param -= lr * grad / (sqrt(ms) + eps)``, where ``ms`` is the running mean square."""

    lr: float = 0.01
    alpha: float = 0.99
    eps: float = 1e-8
    eps_inside_sqrt: bool = False


class RMSpropGravesRule(StockRule):
    formula = updates.rmsprop_graves


@hyperparameters
class RMSpropGraves(StockOptimizer, rule=RMSpropGravesRule):
    """Momentum on ``grad / sqrt(variance + eps)``, with a running variance (Graves, 2013)."""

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
    """RMSprop whose memory lengthens, and whose rate drops, where the gradient is noisy."""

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
    """Momentum, damped where the gradient's variance is high (Balles and Hennig, 2018)."""

    lr: float = 0.1
    beta: float = 0.9
    eta: float = 1.0
    weight_decay_rate: float = 0
