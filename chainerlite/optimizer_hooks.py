"""Hooks that change the gradients before an update. Give them to ``optimizer.add_hook``.

They work in place, and run in the order in which they were added. All but `GradientClipping` can
also be added to the ``update_rule`` of a single parameter, for example to leave the biases out of a
weight decay. In the formulas, ``norm`` is the L2 norm of a whole array.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from chainerlite import _lazy
from chainerlite._autograd import Parameter
from chainerlite._kernels import updates
from chainerlite._kernels.gpu import batches
from chainerlite._kernels.updates import norm
from chainerlite.backend._arrays import Array, ArrayModule, Shape
from chainerlite.optimizer._optimizer import Optimizer
from chainerlite.optimizer._rule import UpdateRule
from chainerlite.utils._replay import draw

__all__ = [
    "GradientClipping",
    "GradientHardClipping",
    "GradientLARS",
    "GradientNoise",
    "Lasso",
    "WeightDecay",
    "exponential_decay_noise",
]


class _Hook:
    timing = "pre"


class GradientClipping(_Hook):
    """Scales all the gradients down together, so that their L2 norm is at most ``threshold``.

    With ``total`` the norm of all the model's gradients as one vector, each becomes
    ``grad * min(1, threshold / total)``. So the direction of the step stays the same.

    >>> model = L.Linear(2, 1, nobias=True, initialW=0)
    >>> optimizer = chainer.optimizers.SGD(lr=1).setup(model)
    >>> optimizer.add_hook(chainer.optimizer_hooks.GradientClipping(5))
    >>> x = np.array([[30, 40]], np.float32)  # the gradient of W, with a norm of 50
    >>> optimizer.update(lambda: F.sum(model(x)))
    >>> model.W.array.round(3).tolist()
    [[-3.0, -4.0]]
    """

    name = "GradientClipping"

    def __init__(self, threshold: float) -> None:
        self.threshold = threshold

    def __call__(self, opt: Optimizer) -> None:
        """Clips the gradients of the model that the optimizer ``opt`` was set up with."""
        if not hasattr(opt, "target"):
            raise TypeError("GradientClipping: add it to an optimizer, not to an update rule")
        params = [param for param in opt.target.params(False) if param.grad is not None]
        if not params or self.threshold == math.inf:
            return
        home, total = params[0]._location, 0.0
        if batches.takes(grads := [*{id(param.grad): param.grad for param in params}.values()]):
            with home.create_context():
                batches.scale(grads, self._rate(home.xp, batches.norm(grads)))
            return
        for param in params:
            with param._location.create_context():
                length = norm(param.grad)
            with home.create_context():
                total = home.xp.hypot(total, home.send(length))
        with home.create_context():
            rate = self._rate(home.xp, total)
        if int(home) < 0 and rate == 1:
            return
        for param in params:
            with param._location.create_context():
                grad = param.grad
                grad *= param._location.send(rate).astype(np.promote_types(grad.dtype, "f"))

    def _rate(self, xp: ArrayModule, total: Array) -> Array:
        """It has no branch on the norm, which would wait for a GPU."""
        return self.threshold / xp.maximum(total, self.threshold or 1)


class _ForEachParam(_Hook):
    call_for_each_param = True

    def __call__(self, rule: UpdateRule, param: Parameter) -> None:
        """Changes the gradient of ``param``, if it has one. ``rule`` is its update rule."""
        if param.array is not None and param.grad is not None:
            with param._location.create_context():
                self._edit(param.xp, param.grad, param.array, rule)

    def _edit(self, xp: ArrayModule, grad: Array, array: Array, rule: UpdateRule) -> None:
        raise NotImplementedError


class GradientHardClipping(_ForEachParam):
    """Holds each element of each gradient between ``lower_bound`` and ``upper_bound``.

    Unlike `GradientClipping`, this can change the direction of the step.
    """

    name = "GradientHardClipping"

    def __init__(self, lower_bound: float, upper_bound: float) -> None:
        self.lower_bound = lower_bound
        self.upper_bound = upper_bound

    def _edit(self, xp: ArrayModule, grad: Array, array: Array, rule: UpdateRule) -> None:
        grad.clip(self.lower_bound, self.upper_bound, out=grad)


class WeightDecay(_ForEachParam):
    """L2 regularization, which pulls every parameter toward zero: ``grad += rate * param``.

    That is the gradient of ``rate / 2 * sum(param ** 2)``. On an optimizer it also acts on biases
    and on the scales of normalizations. `AdamW` has a decay that stays apart from the gradient.

    Args:
        rate: The strength of the decay, such as 1e-4.

    This decays the weights of a layer, and not its bias:

    >>> model = L.Linear(1, 1, initialW=4, initial_bias=4)
    >>> optimizer = chainer.optimizers.SGD(lr=1).setup(model)
    >>> model.W.update_rule.add_hook(chainer.optimizer_hooks.WeightDecay(0.25))
    >>> model.zerograds()
    >>> optimizer.update()
    >>> model.W.item(), model.b.item()
    (3.0, 4.0)
    """

    name = "WeightDecay"
    _is_one_update = True

    def __init__(self, rate: float) -> None:
        self.rate = rate

    def _edit(self, xp: ArrayModule, grad: Array, array: Array, rule: UpdateRule) -> None:
        updates.weight_decay({"rate": self.rate}, array, grad)


class Lasso(_ForEachParam):
    """L1 regularization, which favours sparse weights: ``grad += rate * sign(param)``.

    That is the gradient of ``rate * sum(abs(param))``, where ``rate`` is the penalty's strength.
    """

    name = "Lasso"
    _is_one_update = True

    def __init__(self, rate: float) -> None:
        self.rate = rate

    def _edit(self, xp: ArrayModule, grad: Array, array: Array, rule: UpdateRule) -> None:
        updates.lasso({"rate": self.rate}, array, grad)


class GradientLARS(_ForEachParam):
    """Layer-wise adaptive rate scaling, for training with large batches (You et al., 2017).

    It gives each gradient about the norm of its parameter::

        rate = norm(param) / (eps + norm(grad) + weight_decay * norm(param))
        grad = rate * (grad + weight_decay * param)

    Args:
        threshold: A parameter whose norm is no greater, such as a new bias, has a ``rate`` of 1.
        weight_decay: The strength of L2 regularization. Use it in place of `WeightDecay`.
        eps: Keeps the divisor above zero.
    """

    name = "GradientLARS"

    def __init__(self, threshold: float = 1e-2, weight_decay: float = 0.0, eps: float = 1e-9):
        self.threshold = threshold
        self.weight_decay = weight_decay
        self.eps = eps

    def _edit(self, xp: ArrayModule, grad: Array, array: Array, rule: UpdateRule) -> None:
        size, slope = norm(array), norm(grad)
        rate = size / (self.eps + slope + self.weight_decay * size)
        grad += float(self.weight_decay) * array
        grad *= xp.where(size > self.threshold, rate, 1).astype(np.promote_types(grad.dtype, "f"))


def exponential_decay_noise(
    xp: ArrayModule, shape: Shape, dtype: np.dtype, hook: GradientNoise, opt: UpdateRule
) -> Array:
    """Returns Gaussian noise of variance ``eta / (1 + t) ** 0.55`` (Neelakantan et al., 2015).

    Args:
        xp: The array module to draw with, NumPy or CuPy.
        shape, dtype: Those of the result.
        hook: The `GradientNoise`, which has ``eta``.
        opt: The parameter's update rule, whose ``t`` counts the updates.
    """
    deviation = math.sqrt(hook.eta / (1 + opt.t) ** 0.55)
    return draw(xp, lambda random: random.normal(0, deviation, shape)).astype(dtype)


class GradientNoise(_ForEachParam):
    """Adds random noise to each gradient, by default less and less as training goes on.

    Args:
        eta: The variance that the default noise starts from.
        noise_func: Is called as ``noise_func(xp, shape, dtype, hook, rule)`` for each parameter,
            and returns the array to add. `exponential_decay_noise` explains the arguments.
    """

    name = "GradientNoise"

    def __init__(self, eta: float, noise_func: Callable[..., Array] = exponential_decay_noise):
        self.eta = eta
        self.noise_func = noise_func

    def _edit(self, xp: ArrayModule, grad: Array, array: Array, rule: UpdateRule) -> None:
        grad += self.noise_func(xp, grad.shape, grad.dtype, self, rule)


__getattr__ = _lazy.with_fallback(__name__)
