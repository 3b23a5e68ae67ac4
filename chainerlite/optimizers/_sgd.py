"""Stochastic gradient descent, plain and with four kinds of momentum."""

from typing import Any

from chainerlite._kernels import updates
from chainerlite.backend._arrays import Array
from chainerlite.optimizers._stock import StockOptimizer, StockRule, hyperparameters


class SGDRule(StockRule):
    formula = updates.sgd

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        updates.sgd_step(hp, grad, array)


@hyperparameters
class SGD(StockOptimizer, rule=SGDRule):
    """``param -= lr * grad``."""

    lr: float = 0.01


class MomentumSGDRule(StockRule):
    formula = updates.momentum_sgd

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        updates.momentum_sgd_step(hp, grad, array, self._state["v"])


@hyperparameters
class MomentumSGD(StockOptimizer, rule=MomentumSGDRule):
    """``v = momentum * v - lr * grad``, then ``param += v``."""

    lr: float = 0.01
    momentum: float = 0.9


class CorrectedMomentumSGDRule(StockRule):
    formula = updates.corrected_momentum_sgd


@hyperparameters
class CorrectedMomentumSGD(StockOptimizer, rule=CorrectedMomentumSGDRule):
    """``v = momentum * v - grad``, then ``param += lr * v``, so a new ``lr`` acts at once."""

    lr: float = 0.01
    momentum: float = 0.9


class NesterovAGRule(StockRule):
    formula = updates.nesterov_ag


@hyperparameters
class NesterovAG(StockOptimizer, rule=NesterovAGRule):
    """Nesterov's accelerated gradient. With ``v`` as in `MomentumSGD`:

    ``param += momentum ** 2 * v - (1 + momentum) * lr * grad``
    """

    lr: float = 0.01
    momentum: float = 0.9


class LionRule(StockRule):
    formula = updates.lion


@hyperparameters
class Lion(StockOptimizer, rule=LionRule):
    """Moves every weight equally far, by the sign of a running mean ``m`` (Chen et al., 2023).

    ``param -= lr * (sign(beta1 * m + (1 - beta1) * grad) + weight_decay * param)``, and then
    ``m = beta2 * m + (1 - beta2) * grad``.

    Args:
        lr: How far each weight moves in a step.
        beta1: The share of ``m`` in the direction of this step.
        beta2: The share of ``m`` that is carried into the next step.
        weight_decay: A decay that stays apart from the gradient, and that ``lr`` scales.
    """

    lr: float = 1e-4
    beta1: float = 0.9
    beta2: float = 0.99
    weight_decay: float = 0
