"""Adam, its variants AdamW, AMSGrad and AdaBound, and its relatives Adamax, AdaBelief and Lamb."""

from __future__ import annotations

import math
from typing import Any

from chainerlite._autograd import Parameter
from chainerlite._kernels import updates
from chainerlite.backend._arrays import Array, get_array_module
from chainerlite.optimizer._rule import Hyperparameter
from chainerlite.optimizers._stock import StockOptimizer, StockRule, hyperparameters


def _corrected_rate(hp: dict[str, Any], t: int) -> float:
    """Returns ``alpha`` corrected for the moments' having started at zero."""
    if t == 0:
        raise RuntimeError("Adam: the learning rate is defined only after the first update")
    return hp["alpha"] * math.sqrt(1 - hp["beta2"] ** t) / (1 - hp["beta1"] ** t)


class AdamRule(StockRule):
    """The `UpdateRule` that `Adam` and its subclasses give to each parameter.

    Its ``state`` has the arrays ``m`` and ``v``, and with ``amsgrad`` also ``vhat``.

    Args:
        parent_hyperparam: The `Hyperparameter` to follow, or None for the defaults of `Adam`.
        alpha, beta1, beta2, eps, eta, weight_decay_rate, amsgrad, adabound, final_lr, gamma: The
            arguments of `Adam`, for this rule alone. None follows ``parent_hyperparam``.
    """

    formula = updates.adam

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
        """The step size of this rule's last update, as in `Adam`. ``lr`` is another name."""
        return _corrected_rate(self.hyperparam.get_dict(), self.t)

    lr = alpha_t

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest step size that AdaBound allows at this update."""
        if self.t == 0:
            raise RuntimeError("AdaBound: the bounds are defined only after the first update")
        hp = self.hyperparam
        final = hp.final_lr * hp.alpha / self.initial_alpha  # follows alpha's schedule
        return updates.adabound_bounds(final, hp.gamma * self.t)

    def init_state(self, param: Parameter) -> None:
        super().init_state(param)
        if self.hyperparam.amsgrad:
            self._state["vhat"] = param.xp.zeros_like(self._state["v"])

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        arrays = [array, self._state["m"], self._state["v"]]
        if hp["amsgrad"]:
            arrays.append(self._state["vhat"])
        bounds = self.bounds if hp["adabound"] else None
        updates.adam_step(hp, _corrected_rate(hp, self.t), bounds, grad, *arrays)


class _FromAlpha(property):
    def __set__(self, optimizer: Adam, value: float) -> None:
        raise AttributeError(
            f"{type(optimizer).__name__}: lr follows from alpha; set alpha instead"
        )


@hyperparameters
class Adam(StockOptimizer, rule=AdamRule):
    """Sizes each step by running means of the gradient and its square (Kingma and Ba, 2015).

    The means are ``m`` and ``v``, and ``alpha_t`` makes up for their having started at zero::

        m = beta1 * m + (1 - beta1) * grad
        v = beta2 * v + (1 - beta2) * grad ** 2
        alpha_t = alpha * sqrt(1 - beta2 ** t) / (1 - beta1 ** t)
        param -= eta * (alpha_t * m / (sqrt(v) + eps) + weight_decay_rate * param)

    Args:
        alpha: The learning rate. A schedule changes this or ``eta``, as ``lr`` is read-only.
        beta1: The share of ``m`` that an update keeps.
        beta2: The share of ``v`` that an update keeps.
        eps: Keeps the divisor above zero.
        eta: A factor on both the step and the decay.
        weight_decay_rate: The share of each weight that an update takes away, as in `AdamW`.
        amsgrad: Divide by the greatest ``v`` so far, as in `AMSGrad`.
        adabound: Hold the step size between two bounds, as in `AdaBound`.
        final_lr: With ``adabound``, the step size that the bounds close in on.
        gamma: With ``adabound``, how fast they close in.

    The first update moves each weight by about ``alpha``, however large its gradient is:

    >>> model = L.Linear(1, 1, nobias=True, initialW=3)
    >>> optimizer = chainer.optimizers.Adam(alpha=0.1).setup(model)
    >>> optimizer.update(lambda: 1000 * F.sum(model.W))
    >>> round(model.W.item(), 3)
    2.9
    """

    alpha: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    eta: float = 1.0
    weight_decay_rate: float = 0
    amsgrad: bool = False
    adabound: bool = False
    final_lr: float = 0.1
    gamma: float = 0.001

    @property
    def alpha_t(self) -> float:
        """The step size of the last update. Before the first, reading it raises RuntimeError."""
        return _corrected_rate(self.hyperparam.get_dict(), self.t)

    @_FromAlpha
    def lr(self) -> float:
        """Another name for `alpha_t`. To change the learning rate, set ``alpha``."""
        return self.alpha_t


class AdamW(Adam):
    """`Adam` with weight decay that stays apart from the gradient (Loshchilov and Hutter, 2019).

    The `WeightDecay` hook adds to the gradient, which Adam then rescales. Here the decay acts on
    the weights directly. With ``m``, ``v`` and ``alpha_t`` as in `Adam`::

        param -= eta * (alpha_t * m / (sqrt(v) + eps) + weight_decay_rate * param)

    Args:
        alpha, beta1, beta2, eps: As in `Adam`.
        eta: A factor on both the step and the decay, and so the value for a schedule to change.
        weight_decay_rate: The share of each weight that an update takes away. At 0 this is plain
            Adam. ``alpha`` does not scale it, so PyTorch's ``weight_decay`` corresponds to
            ``weight_decay_rate=alpha * weight_decay``.
    """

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
    """`Adam` that divides by the greatest ``v`` so far (Reddi et al., 2018).

    With ``m``, ``v`` and ``alpha_t`` as in `Adam`::

        vhat = max(vhat, v)
        param -= eta * alpha_t * m / (sqrt(vhat) + eps)

    Args:
        alpha, beta1, beta2, eps, eta: As in `Adam`.
    """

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
    """`Adam` whose step sizes close in on one learning rate, as in SGD (Luo et al., 2019).

    With ``m``, ``v`` and ``alpha_t`` as in `Adam`::

        low = final_lr * (1 - 1 / (gamma * t + 1))
        high = final_lr * (1 + 1 / (gamma * t))
        param -= eta * clip(alpha_t / (sqrt(v) + eps), low, high) * m

    Args:
        alpha, beta1, beta2, eps, eta: As in `Adam`.
        final_lr: The step size that both bounds approach. If ``alpha`` changes after ``setup``, the
            bounds change by the same factor.
        gamma: How fast they close in. After ``1 / gamma`` updates they are half and twice
            ``final_lr``.
    """


class AMSBound(_Bounded):
    """`AdaBound` that divides by the greatest ``v`` so far, as `AMSGrad` does.

    With ``low`` and ``high`` as in `AdaBound`::

        vhat = max(vhat, v)
        param -= eta * clip(alpha_t / (sqrt(vhat) + eps), low, high) * m

    Args:
        alpha, beta1, beta2, final_lr, gamma, eps, eta: As in `AdaBound`.
    """

    _amsgrad = True


class AdamaxRule(StockRule):
    formula = updates.adamax

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        super().step(array, grad, updates.with_moments(hp, self.t))


@hyperparameters
class Adamax(StockOptimizer, rule=AdamaxRule):
    """`Adam` that divides by a fading maximum of the gradient's size (Kingma and Ba, 2015).

    An update is::

        m = beta1 * m + (1 - beta1) * grad
        u = max(beta2 * u, abs(grad))
        param -= lr / (1 - beta1 ** t) * m / (u + eps)

    Args:
        lr: The learning rate, which the paper calls alpha.
        beta1: The share of the running mean ``m`` that an update keeps.
        beta2: The factor by which the maximum ``u`` fades in an update.
        eps: Keeps the divisor above zero.
    """

    lr: float = 0.002
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8


class AdaBeliefRule(StockRule):
    formula = updates.adabelief

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        own = {"kept": 1 - hp["lr"] * hp["weight_decay"], "amsgrad": False, "adapts": True}
        super().step(array, grad, updates.with_moments(hp | own, self.t))


@hyperparameters
class AdaBelief(StockOptimizer, rule=AdaBeliefRule):
    """`Adam` that divides by how far the gradient strays from its mean (Zhuang et al., 2020).

    An update is::

        m = beta1 * m + (1 - beta1) * grad
        v = beta2 * v + (1 - beta2) * (grad - m) ** 2 + eps
        r = m / (1 - beta1 ** t) / (sqrt(v / (1 - beta2 ** t)) + eps)
        param -= lr * (r + weight_decay * param)

    Args:
        lr: The learning rate, which the paper calls alpha.
        beta1: The share of the running mean ``m`` that an update keeps.
        beta2: The share of the running variance ``v`` that an update keeps.
        eps: Is added to both ``v`` and its root, and so limits the step if the gradient is steady.
        weight_decay: The rate of a decay that stays apart from the gradient. ``lr`` scales it.
    """

    lr: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    weight_decay: float = 0


class LambRule(StockRule):
    is_elementwise = False
    formula = updates.lamb_direction

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        xp, direction = get_array_module(array), array.copy()
        super().step(direction, grad, updates.with_moments(hp, self.t))
        norms = updates.norm(array), updates.norm(direction)
        is_scaled = xp.minimum(*norms) > 0  # no branch on it, which would wait for a GPU
        size, length = (xp.where(is_scaled, each, 1).astype(array.dtype) for each in norms)
        array -= float(hp["lr"]) * size * (direction / length)  # size / length could overflow


@hyperparameters
class Lamb(StockOptimizer, rule=LambRule):
    """`Adam` whose step is as long as a share ``lr`` of each parameter's norm (You et al., 2020).

    With ``m`` and ``v`` as in `Adam`, and L2 norms of whole arrays::

        r = m / (1 - beta1 ** t) / (sqrt(v / (1 - beta2 ** t)) + eps) + weight_decay * param
        param -= lr * norm(param) / norm(r) * r

    If either norm is zero, their ratio is taken as 1, so that a bias that starts at zero can learn.

    Args:
        lr: The length of a step, as a share of the parameter's norm.
        beta1: The share of ``m``, the running mean of the gradient, that an update keeps.
        beta2: The same for ``v``, the running mean of its square.
        eps: Keeps the divisor above zero.
        weight_decay: How much of the parameter is added to the direction ``r``.
    """

    lr: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-6
    weight_decay: float = 0.01
