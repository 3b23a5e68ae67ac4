"""Stochastic gradient descent, plain and with three kinds of momentum."""

from __future__ import annotations

from typing import Any

from chainerlite._autograd import Parameter
from chainerlite._kernels import update_formulas, updates
from chainerlite.backend._arrays import Array
from chainerlite.optimizers._stock import StockOptimizer, StockRule


class SGDRule(StockRule):
    def init_state(self, param: Parameter) -> None:
        """It has none."""

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        updates.sgd(array, grad, hp["lr"])


class SGD(StockOptimizer, rule=SGDRule):
    """``param -= lr * grad``."""

    def __init__(self, lr: float = 0.01) -> None:
        super().__init__()
        self.lr = lr


class MomentumSGDRule(StockRule):
    def init_state(self, param: Parameter) -> None:
        self._zeros(param, "v")

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        updates.momentum_sgd(array, grad, self._state["v"], hp["lr"], hp["momentum"])


class MomentumSGD(StockOptimizer, rule=MomentumSGDRule):
    """``v = momentum * v - lr * grad``, then ``param += v``."""

    def __init__(self, lr: float = 0.01, momentum: float = 0.9) -> None:
        super().__init__()
        self.lr, self.momentum = lr, momentum


class CorrectedMomentumSGDRule(StockRule):
    formula = update_formulas.corrected_momentum_sgd


class CorrectedMomentumSGD(StockOptimizer, rule=CorrectedMomentumSGDRule):
    """``v = momentum * v - grad``, then ``param += lr * v``, so a new ``lr`` acts at once."""

    def __init__(self, lr: float = 0.01, momentum: float = 0.9) -> None:
        super().__init__()
        self.lr, self.momentum = lr, momentum


class NesterovAGRule(StockRule):
    formula = update_formulas.nesterov_ag


class NesterovAG(StockOptimizer, rule=NesterovAGRule):
    """Nesterov's accelerated gradient. With ``v`` as in `MomentumSGD`:

    ``param += momentum ** 2 * v - (1 + momentum) * lr * grad``
    """

    def __init__(self, lr: float = 0.01, momentum: float = 0.9) -> None:
        super().__init__()
        self.lr, self.momentum = lr, momentum
