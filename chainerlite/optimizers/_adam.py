"""Adam, with its variants AdamW, AMSGrad and AdaBound."""

from __future__ import annotations

import math
from typing import Any

from chainerlite._autograd import Parameter
from chainerlite._kernels import updates
from chainerlite.backend._arrays import Array
from chainerlite.optimizer._optimizer import GradientMethod
from chainerlite.optimizer._rule import Hyperparameter, HyperparameterProxy, PortableRule


def _corrected_rate(hp: dict[str, Any], t: int) -> float:
    """Returns ``alpha`` corrected for the moments' having started at zero."""
    if t == 0:
        raise RuntimeError("Adam: the learning rate is defined only after the first update")
    return hp["alpha"] * math.sqrt(1 - hp["beta2"] ** t) / (1 - hp["beta1"] ** t)


class AdamRule(PortableRule):
    def __init__(self, parent_hyperparam: Hyperparameter) -> None:
        super().__init__(parent_hyperparam)
        self.initial_alpha = self.hyperparam.alpha

    @property
    def alpha_t(self) -> float:
        return _corrected_rate(self.hyperparam.get_dict(), self.t)

    lr = alpha_t

    def init_state(self, param: Parameter) -> None:
        self._zeros(param, "m", "v", *["vhat"] * bool(self.hyperparam.amsgrad))

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        state, bounds = self._state, None
        if hp["adabound"]:
            final = hp["final_lr"] * hp["alpha"] / self.initial_alpha  # follows alpha's schedule
            progress = hp["gamma"] * self.t
            bounds = final * (1 - 1 / (progress + 1)), final * (1 + 1 / progress)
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
            bounds=bounds,
        )


class Adam(GradientMethod):
    """Adam (Kingma and Ba, 2015), with running means ``m`` of the gradient and ``v`` of its square:

    ``param -= eta * (alpha_t * m / (sqrt(v) + eps) + weight_decay_rate * param)``

    ``amsgrad`` uses the greatest ``v`` so far (Reddi et al., 2018). ``adabound`` holds the step
    size between bounds that close in on ``final_lr`` at speed ``gamma`` (Luo et al., 2019).
    """

    alpha = HyperparameterProxy("alpha")
    beta1 = HyperparameterProxy("beta1")
    beta2 = HyperparameterProxy("beta2")
    eps = HyperparameterProxy("eps")
    eta = HyperparameterProxy("eta")
    weight_decay_rate = HyperparameterProxy("weight_decay_rate")
    amsgrad = HyperparameterProxy("amsgrad")
    adabound = HyperparameterProxy("adabound")
    final_lr = HyperparameterProxy("final_lr")
    gamma = HyperparameterProxy("gamma")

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

    def create_update_rule(self) -> AdamRule:
        return AdamRule(self.hyperparam)

    @property
    def alpha_t(self) -> float:
        """The step size of the last update."""
        return _corrected_rate(self.hyperparam.get_dict(), self.t)

    lr = alpha_t
