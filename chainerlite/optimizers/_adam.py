"""Adam, with its variants AdamW, AMSGrad and AdaBound."""

from __future__ import annotations

import math
from typing import Any

from chainerlite._autograd import Parameter
from chainerlite._kernels import updates
from chainerlite.backend._arrays import Array
from chainerlite.optimizer._rule import Hyperparameter
from chainerlite.optimizers._stock import StockOptimizer, StockRule


def _corrected_rate(hp: dict[str, Any], t: int) -> float:
    """Returns ``alpha`` corrected for the moments' having started at zero."""
    if t == 0:
        raise RuntimeError("Adam: the learning rate is defined only after the first update")
    return hp["alpha"] * math.sqrt(1 - hp["beta2"] ** t) / (1 - hp["beta1"] ** t)


class AdamRule(StockRule):
    def __init__(
        self,
        parent_hyperparam: Hyperparameter | None = None,
        alpha: float | None = None,
        beta1: float | None = None,
        beta2: float | None = None,
        eps: float | None = None,
        eta: float | None = None,
        weight_decay_rate: float | None = None,
        amsgrad: bool | None = None,
        adabound: bool | None = None,
        final_lr: float | None = None,
        gamma: float | None = None,
    ) -> None:
        variants = weight_decay_rate, amsgrad, adabound, final_lr, gamma
        super().__init__(parent_hyperparam, alpha, beta1, beta2, eps, eta, *variants)
        self.initial_alpha = self.hyperparam.alpha

    @property
    def alpha_t(self) -> float:
        return _corrected_rate(self.hyperparam.get_dict(), self.t)

    lr = alpha_t

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest step size that AdaBound allows at this update."""
        if self.t == 0:
            raise RuntimeError("AdaBound: the bounds are defined only after the first update")
        hp = self.hyperparam
        final = hp.final_lr * hp.alpha / self.initial_alpha  # follows alpha's schedule
        progress = hp.gamma * self.t
        return final * (1 - 1 / (progress + 1)), final * (1 + 1 / progress)

    def init_state(self, param: Parameter) -> None:
        self._zeros(param, "m", "v", *["vhat"] * bool(self.hyperparam.amsgrad))

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        state = self._state
        updates.adam(
            array,
            grad,
            state["m"],
            state["v"],
            betas=(hp["beta1"], hp["beta2"]),
            rate=_corrected_rate(hp, self.t),
            eps=hp["eps"],
            eta=hp["eta"],
            decay=hp["weight_decay_rate"],
            vhat=state["vhat"] if hp["amsgrad"] else None,
            bounds=self.bounds if hp["adabound"] else None,
        )


class _FromAlpha(property):
    def __set__(self, optimizer: Any, value: Any) -> None:
        raise AttributeError(
            f"{type(optimizer).__name__}: lr follows from alpha; set alpha instead"
        )


class Adam(StockOptimizer, rule=AdamRule):
    """Adam (Kingma and Ba, 2015), with running means ``m`` of the gradient and ``v`` of its square:

    ``param -= eta * (alpha_t * m / (sqrt(v) + eps) + weight_decay_rate * param)``

    ``amsgrad`` uses the greatest ``v`` so far (Reddi et al., 2018). ``adabound`` holds the step
    size between bounds that close in on ``final_lr`` at speed ``gamma`` (Luo et al., 2019).
    """

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        eta: float = 1.0,
        weight_decay_rate: float = 0,
        amsgrad: bool = False,
        adabound: bool = False,
        final_lr: float = 0.1,
        gamma: float = 0.001,
    ) -> None:
        super().__init__()
        self.alpha, self.beta1, self.beta2, self.eps = alpha, beta1, beta2, eps
        self.eta, self.weight_decay_rate = eta, weight_decay_rate
        self.amsgrad, self.adabound, self.final_lr, self.gamma = amsgrad, adabound, final_lr, gamma

    @property
    def alpha_t(self) -> float:
        """The step size of the last update."""
        return _corrected_rate(self.hyperparam.get_dict(), self.t)

    lr = _FromAlpha(lambda self: self.alpha_t, doc="Another name for `alpha_t`.")


class AdamW(Adam):
    """`Adam`, whose ``weight_decay_rate`` is decoupled from the gradient already."""

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        eta: float = 1.0,
        weight_decay_rate: float = 0,
    ) -> None:
        super().__init__(alpha, beta1, beta2, eps, eta, weight_decay_rate)


class AMSGrad(Adam):
    """`Adam` with ``amsgrad``."""

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        eta: float = 1.0,
    ) -> None:
        super().__init__(alpha, beta1, beta2, eps, eta, amsgrad=True)


class _Bounded(Adam):
    _amsgrad = False

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        final_lr: float = 0.1,
        gamma: float = 0.001,
        eps: float = 1e-8,
        eta: float = 1.0,
    ) -> None:
        super().__init__(alpha, beta1, beta2, eps, eta, 0, self._amsgrad, True, final_lr, gamma)


class AdaBound(_Bounded):
    """`Adam` with ``adabound``."""


class AMSBound(_Bounded):
    """`Adam` with ``adabound`` and ``amsgrad``."""

    _amsgrad = True
