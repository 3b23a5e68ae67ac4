"""Optimizers other than Adam that scale each element's step by the history of its gradient."""

from __future__ import annotations

from typing import Any

from chainerlite._autograd import Parameter
from chainerlite._io.state import State, Stored
from chainerlite._kernels import update_formulas
from chainerlite.backend._arrays import Array
from chainerlite.optimizers._stock import StockOptimizer, StockRule


class AdaGradRule(StockRule):
    formula = update_formulas.adagrad


class AdaGrad(StockOptimizer, rule=AdaGradRule):
    """``param -= lr * grad / (sqrt(h) + eps)``, where ``h`` sums the squared gradients."""

    def __init__(self, lr: float = 0.001, eps: float = 1e-8) -> None:
        super().__init__()
        self.lr, self.eps = lr, eps


class AdaDeltaRule(StockRule):
    formula = update_formulas.adadelta


class AdaDelta(StockOptimizer, rule=AdaDeltaRule):
    """``param -= grad * sqrt((msdx + eps) / (msg + eps))`` (Zeiler, 2012).

    ``msg`` and ``msdx`` are running means of the squared gradients and of the squared steps.
    """

    def __init__(self, rho: float = 0.95, eps: float = 1e-6) -> None:
        super().__init__()
        self.rho, self.eps = rho, eps


class RMSpropRule(StockRule):
    formula = update_formulas.rmsprop

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        inner, outer = (hp["eps"], 0) if hp["eps_inside_sqrt"] else (0, hp["eps"])
        super().step(array, grad, {**hp, "inner": inner, "eps": outer})


class RMSprop(StockOptimizer, rule=RMSpropRule):
    """``param -= lr * grad / (sqrt(ms) + eps)``, where ``ms`` is the running mean square."""

    def __init__(
        self,
        lr: float = 0.01,
        alpha: float = 0.99,
        eps: float = 1e-8,
        eps_inside_sqrt: bool = False,
    ) -> None:
        super().__init__()
        self.lr, self.alpha, self.eps, self.eps_inside_sqrt = lr, alpha, eps, eps_inside_sqrt


class RMSpropGravesRule(StockRule):
    formula = update_formulas.rmsprop_graves


class RMSpropGraves(StockOptimizer, rule=RMSpropGravesRule):
    """Momentum on ``grad / sqrt(variance + eps)``, with a running variance (Graves, 2013)."""

    def __init__(
        self, lr: float = 1e-4, alpha: float = 0.95, momentum: float = 0.9, eps: float = 1e-4
    ) -> None:
        super().__init__()
        self.lr, self.alpha, self.momentum, self.eps = lr, alpha, momentum, eps


class SMORMS3Rule(StockRule):
    formula = update_formulas.smorms3

    def init_state(self, param: Parameter) -> None:
        super().init_state(param)
        self._state["mem"] += 1


class SMORMS3(StockOptimizer, rule=SMORMS3Rule):
    """RMSprop whose memory lengthens, and whose rate drops, where the gradient is noisy."""

    def __init__(self, lr: float = 0.001, eps: float = 1e-16) -> None:
        super().__init__()
        self.lr, self.eps = lr, eps


class MSVAGRule(StockRule):
    formula = update_formulas.msvag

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


class MSVAG(StockOptimizer, rule=MSVAGRule):
    """Momentum, damped where the gradient's variance is high (Balles and Hennig, 2018)."""

    def __init__(
        self, lr: float = 0.1, beta: float = 0.9, eta: float = 1.0, weight_decay_rate: float = 0
    ) -> None:
        super().__init__()
        self.lr, self.beta, self.eta, self.weight_decay_rate = lr, beta, eta, weight_decay_rate
