"""Optimizer, and GradientMethod, which gives each parameter an update rule."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, Self

from chainerlite._autograd import Parameter, Variable
from chainerlite.backend._checks import expect_choice
from chainerlite.link._link import Link, expect_instance, list_params
from chainerlite.optimizer._hooks import Hooks
from chainerlite.optimizer._oversights import (
    warn_of_early_freezing,
    warn_of_no_gradients,
    warn_of_uncleared,
    warn_of_unregistered,
)
from chainerlite.optimizer._rule import Hyperparameter, UpdateRule, unscale_gradient
from chainerlite.serializer import _lacks

_GREATEST_FLOAT16 = 65504.0


class Optimizer:
    """Updates the parameters of ``target``, the link given to `setup`.

    ``t`` counts the updates, and ``epoch`` the calls of `new_epoch`.
    """

    target: Any = None
    t = 0
    epoch = 0
    use_auto_new_epoch = False
    _use_cleargrads = True
    _loss_scale: Any = None
    _loss_scale_interval: int | None = None  # None while the scale is fixed
    _overflowed_now = _overflowed_before = False

    def setup(self, link: Link) -> Self:
        """Takes ``link`` as the target, with fresh counters and no hooks. Returns the optimizer."""
        if not isinstance(link, Link):
            expect_instance("setup", link)
            raise TypeError(f"setup: needs a Link, got {type(link).__name__}")
        link._expect_init()
        self.target = link
        self.t = self.epoch = 0
        self._hooks = Hooks()
        return self

    def _expect_setup(self, call: str) -> None:
        if self.target is None:
            raise RuntimeError(f"{type(self).__name__}.{call}: call setup(model) first")

    def update(self, lossfun: Callable[..., Any] | None = None, *args: Any, **kwds: Any) -> None:
        """Takes one step, with the gradients of ``lossfun(*args, **kwds)`` or those at hand."""
        raise NotImplementedError(f"{type(self).__name__} does not define update")

    def new_epoch(self, auto: bool = False) -> None:
        """Counts an epoch. An updater does this itself, with ``auto=True``."""
        if auto != self.use_auto_new_epoch:
            raise RuntimeError(
                "new_epoch: the updater already calls it; give it auto_new_epoch=False to do so"
                if self.use_auto_new_epoch
                else "new_epoch: auto=True needs use_auto_new_epoch to be set"
            )
        self.epoch += 1

    def add_hook(
        self, hook: Callable[..., Any], name: str | None = None, timing: str = "auto"
    ) -> None:
        """Has ``hook(optimizer)`` called before ("pre") or after ("post") each update.

        A hook whose ``call_for_each_param`` is true is called as ``hook(rule, param)`` instead.
        """
        self._expect_setup("add_hook")
        self._hooks.add(hook, name, timing)

    def remove_hook(self, name: str) -> None:
        self._expect_setup("remove_hook")
        self._hooks.remove(name)

    def call_hooks(self, timing: str = "pre") -> None:
        """Calls the hooks of that timing, in the order in which they were added."""
        expect_choice("call_hooks", "timing", timing, "pre", "post")
        self._expect_setup("call_hooks")
        for hook in self._hooks.by_timing[timing]:
            self.call_hook(hook)

    def call_hook(self, hook: Callable[..., Any]) -> None:
        if getattr(hook, "call_for_each_param", False):
            for param in self.target.params():
                with param._location.create_context():
                    hook(param.update_rule, param)
        else:
            hook(self)

    def loss_scaling(self, interval: int = 1000, scale: float | None = None) -> None:
        """Multiplies the gradients by ``scale`` during the backward pass, for float16.

        With no ``scale`` it finds its own. An update whose gradients overflow is then skipped, and
        halves the scale. The others raise it, by a factor of 2 in every ``interval`` updates.
        """
        if not (interval >= 1 if scale is None else scale > 0):
            raise ValueError(
                "loss_scaling: needs an interval of 1 or more or a scale above 0, "
                f"got {interval} and {scale}"
            )
        self._loss_scale = 1.0 if scale is None else scale
        self._loss_scale_interval = interval if scale is None else None
        self._overflowed_now = self._overflowed_before = False

    def set_loss_scale(self, loss_scale: float) -> None:
        self.loss_scaling(scale=loss_scale)

    def check_nan_in_grads(self) -> None:
        """Looks for NaN and infinity in the gradients, if the loss scale finds its own level."""
        self._overflowed_now = False
        for path, param in self.target.namedparams() if self._loss_scale_interval else ():
            with param._location.create_context():
                if param.grad is not None and not param.xp.isfinite(param.grad).all():
                    self._overflowed_now = self._overflowed_before = True
                    message = f"the gradient of {path} is not finite, so an update is skipped"
                    warnings.warn(message, stacklevel=3)
                    return

    def is_safe_to_update(self) -> bool:
        """Says whether the last `check_nan_in_grads` found nothing."""
        return not self._overflowed_now

    def update_loss_scale(self) -> None:
        if self._loss_scale_interval:  # until the first overflow it doubles at each update
            growth = 2 ** (1 / self._loss_scale_interval) if self._overflowed_before else 2
            scale = self._loss_scale * (0.5 if self._overflowed_now else growth)
            self._loss_scale = min(max(scale, 1.0), _GREATEST_FLOAT16)

    def serialize(self, serializer: Any) -> None:
        """Saves or loads the counters and each rule's state, but not the parameters."""
        self._expect_setup("serialize")
        self.t = serializer("t", self.t)
        self.epoch = serializer("epoch", self.epoch)
        for path, param in self.target.namedparams():
            if isinstance(param.update_rule, UpdateRule):
                param.update_rule._serialize_for(param, serializer[path])
            elif param.update_rule is not None:
                param.update_rule.serialize(serializer[path])
        if self._loss_scale_interval and not _lacks(serializer, "_lite_loss_scale"):
            self._loss_scale = serializer("_lite_loss_scale", self._loss_scale)
            self._overflowed_before = serializer("_lite_overflowed", self._overflowed_before)


class GradientMethod(Optimizer):
    """An optimizer that needs only first gradients. A subclass defines `create_update_rule`."""

    _use_fp32_update = False

    def __init__(self) -> None:
        self.hyperparam = Hyperparameter()

    def create_update_rule(self) -> UpdateRule:
        """Returns a new rule whose hyperparameters inherit from the optimizer's."""
        raise NotImplementedError(f"{type(self).__name__} does not define create_update_rule")

    def setup(self, link: Link) -> Self:
        super().setup(link)
        for param in link.params():
            param.update_rule = self.create_update_rule()
        if self._use_fp32_update:
            self.use_fp32_update()
        warn_of_unregistered(link)
        warn_of_early_freezing(link)
        return self

    def use_fp32_update(self, flag: bool = True) -> None:
        """Calls `UpdateRule.use_fp32_update` for every parameter, now or at `setup`."""
        self._use_fp32_update = flag
        for param in () if self.target is None else self.target.params():
            param.update_rule.use_fp32_update(flag)

    def use_cleargrads(self, use: bool = True) -> None:
        """Chooses whether `update` drops the old gradients or fills them with zeros."""
        self._use_cleargrads = use

    def reallocate_cleared_grads(self) -> None:
        """Gives zeros to the parameters that the backward pass did not reach."""
        _reallocate(list_params(self.target))

    def call_hook(self, hook: Callable[..., Any]) -> None:
        super().call_hook(hook)
        self.reallocate_cleared_grads()

    def update(self, lossfun: Callable[..., Any] | None = None, *args: Any, **kwds: Any) -> None:
        self._expect_setup("update")
        if lossfun is not None:
            compute_gradients(self, lossfun, args, kwds)
        elif not self.t and not self._loss_scale_interval:
            warn_of_uncleared(self.target)
            warn_of_no_gradients(self.target)
        params = list_params(self.target)
        stock = type(self).reallocate_cleared_grads is GradientMethod.reallocate_cleared_grads
        if stock and "reallocate_cleared_grads" not in vars(self):  # the tree is walked only once
            _reallocate(params)
        else:
            self.reallocate_cleared_grads()
        self.check_nan_in_grads()
        # Hooks should see true gradients. Without any, a rule can unscale in float32.
        if not self._use_fp32_update or self._hooks.by_timing["pre"]:
            for param in params:
                if param._loss_scale is not None:
                    unscale_gradient(param)
        if safe := self.is_safe_to_update():
            self.call_hooks("pre")
        self.t += 1
        for param in params if safe else ():
            param.update()
        self.call_hooks("post")
        self.update_loss_scale()


def _reallocate(params: list[Parameter]) -> None:
    for param in params:
        if param._grad is None:
            param.zerograd()


def compute_gradients(
    optimizer: Optimizer, lossfun: Callable[..., Any], args: tuple[Any, ...], kwds: dict[str, Any]
) -> None:
    loss = lossfun(*args, **kwds)
    if not isinstance(loss, Variable):
        got = type(loss).__name__
        raise TypeError(f"update: the loss function must return a Variable, got {got}")
    if optimizer._use_cleargrads:
        optimizer.target.cleargrads()
    else:
        optimizer.target.zerograds()
    loss.backward(loss_scale=optimizer._loss_scale)
