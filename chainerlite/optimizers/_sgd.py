"""Stochastic gradient descent, plain and with momentum."""

from __future__ import annotations

from typing import Any

from chainerlite._autograd import Parameter
from chainerlite._kernels import updates
from chainerlite.backend._arrays import Array
from chainerlite.optimizer._optimizer import GradientMethod
from chainerlite.optimizer._rule import HyperparameterProxy, PortableRule


class SGDRule(PortableRule):
    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        updates.sgd(array, grad, hp["lr"])


class SGD(GradientMethod):
    """``param -= lr * grad``."""

    lr = HyperparameterProxy("lr")

    def __init__(self, lr: float = 0.01) -> None:
        super().__init__()
        self.lr = lr

    def create_update_rule(self) -> SGDRule:
        return SGDRule(self.hyperparam)


class MomentumSGDRule(PortableRule):
    def init_state(self, param: Parameter) -> None:
        self._zeros(param, "v")

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        updates.momentum_sgd(array, grad, self._state["v"], hp["lr"], hp["momentum"])


class MomentumSGD(GradientMethod):
    """``v = momentum * v - lr * grad``, then ``param += v``."""

    lr = HyperparameterProxy("lr")
    momentum = HyperparameterProxy("momentum")

    def __init__(self, lr: float = 0.01, momentum: float = 0.9) -> None:
        super().__init__()
        self.lr = lr
        self.momentum = momentum

    def create_update_rule(self) -> MomentumSGDRule:
        return MomentumSGDRule(self.hyperparam)
