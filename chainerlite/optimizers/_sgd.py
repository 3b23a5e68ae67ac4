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
    """Stochastic gradient descent: ``param -= lr * grad``, where ``lr`` is the learning rate.

    >>> model = L.Linear(1, 1, nobias=True, initialW=3)
    >>> optimizer = chainer.optimizers.SGD(lr=0.25).setup(model)
    >>> optimizer.update(lambda: F.sum(model.W**2))  # the gradient is 2 * 3
    >>> model.W.item()
    1.5
    """

    lr: float = 0.01


class MomentumSGDRule(StockRule):
    formula = updates.momentum_sgd

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        updates.momentum_sgd_step(hp, grad, array, self._state["v"])


@hyperparameters
class MomentumSGD(StockOptimizer, rule=MomentumSGDRule):
    """Stochastic gradient descent with momentum.

    It keeps a velocity ``v`` for each weight::

        v = momentum * v - lr * grad
        param += v

    Args:
        lr: The learning rate. It scales only new gradients, so a change takes effect over several
            updates. With `CorrectedMomentumSGD` it takes effect at once.
        momentum: The share of the velocity that an update keeps, from 0 to below 1.

    >>> model = L.Linear(1, 1, nobias=True, initialW=0)
    >>> optimizer = chainer.optimizers.MomentumSGD(lr=1, momentum=0.5).setup(model)
    >>> for _ in range(3):
    ...     optimizer.update(lambda: F.sum(model.W))  # the gradient is always 1
    ...     print(model.W.item())
    -1.0
    -2.5
    -4.25
    """

    lr: float = 0.01
    momentum: float = 0.9


class CorrectedMomentumSGDRule(StockRule):
    formula = updates.corrected_momentum_sgd


@hyperparameters
class CorrectedMomentumSGD(StockOptimizer, rule=CorrectedMomentumSGDRule):
    """`MomentumSGD` on which a change of the learning rate takes effect at once.

    The velocity ``v`` sums the gradients themselves, so while ``lr`` stays the same the two
    optimizers take the same steps::

        v = momentum * v - grad
        param += lr * v

    Args:
        lr: The learning rate.
        momentum: The share of the velocity that an update keeps, from 0 to below 1.
    """

    lr: float = 0.01
    momentum: float = 0.9


class NesterovAGRule(StockRule):
    formula = updates.nesterov_ag


@hyperparameters
class NesterovAG(StockOptimizer, rule=NesterovAGRule):
    """Nesterov's accelerated gradient, a kind of momentum that looks one step ahead.

    It keeps a velocity ``v`` for each weight, and the second line uses the new one::

        v = momentum * v - lr * grad
        param += momentum ** 2 * v - (1 + momentum) * lr * grad

    Args:
        lr: The learning rate.
        momentum: The share of the velocity that an update keeps, from 0 to below 1.
    """

    lr: float = 0.01
    momentum: float = 0.9


class LionRule(StockRule):
    formula = updates.lion


@hyperparameters
class Lion(StockOptimizer, rule=LionRule):
    """Moves every weight equally far, by the sign of a running mean (Chen et al., 2023).

    ``m`` is the running mean of the gradient::

        param -= lr * (sign(beta1 * m + (1 - beta1) * grad) + weight_decay * param)
        m = beta2 * m + (1 - beta2) * grad

    Args:
        lr: How far each weight moves in an update.
        beta1: The share of ``m`` in the direction of this update.
        beta2: The share of ``m`` that is carried into the next update.
        weight_decay: The rate of a decay that stays apart from the gradient. ``lr`` scales it.
    """

    lr: float = 1e-4
    beta1: float = 0.9
    beta2: float = 0.99
    weight_decay: float = 0
