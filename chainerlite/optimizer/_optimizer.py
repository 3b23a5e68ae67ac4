"""Optimizer, and GradientMethod, which gives each parameter an update rule."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from chainerlite._autograd import Parameter, Variable
from chainerlite.link._link import Link
from chainerlite.optimizer._hooks import Hooks
from chainerlite.optimizer._rule import Hyperparameter, PortableRule, UpdateRule, unscale_gradient
from chainerlite.serializer import Deserializer


class Optimizer:
    """Updates the parameters of ``target``, the link given to `setup`.

    ``t`` counts the updates, and ``epoch`` the calls of `new_epoch`.
    """

    target: Any = None
    t = 0
    epoch = 0
    use_auto_new_epoch = False
    _loss_scale: float | None = None

    def setup(self, link: Link) -> Self:
        """Takes ``link`` as the target, with fresh counters and no hooks. Returns the optimizer."""
        if not isinstance(link, Link):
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
        for hook in self._hooks.by_timing[timing]:
            self.call_hook(hook)

    def call_hook(self, hook: Callable[..., Any]) -> None:
        if getattr(hook, "call_for_each_param", False):
            for param in self.target.params():
                with param._location.create_context():
                    hook(param.update_rule, param)
        else:
            hook(self)

    def serialize(self, serializer: Any) -> None:
        """Saves or loads the counters and each rule's state, but not the parameters."""
        self._expect_setup("serialize")
        self.t = serializer("t", self.t)
        self.epoch = serializer("epoch", self.epoch)
        for path, param in self.target.namedparams():
            if param.update_rule is not None:
                param.update_rule.serialize(serializer[path])
                _fit_state(param, serializer[path])


class GradientMethod(Optimizer):
    """An optimizer that needs only first gradients. A subclass defines `create_update_rule`."""

    _use_cleargrads = True

    def __init__(self) -> None:
        self.hyperparam = Hyperparameter()

    def create_update_rule(self) -> UpdateRule:
        """Returns a new rule whose hyperparameters inherit from the optimizer's."""
        raise NotImplementedError(f"{type(self).__name__} does not define create_update_rule")

    def setup(self, link: Link) -> Self:
        super().setup(link)
        for param in link.params():
            param.update_rule = self.create_update_rule()
        _warn_of_unregistered(link)
        return self

    def use_cleargrads(self, use: bool = True) -> None:
        """Chooses whether `update` drops the old gradients or fills them with zeros."""
        self._use_cleargrads = use

    def reallocate_cleared_grads(self) -> None:
        """Gives zeros to the parameters that the backward pass did not reach."""
        for param in self.target.params():
            if param._grad is None:
                param.zerograd()

    def call_hook(self, hook: Callable[..., Any]) -> None:
        super().call_hook(hook)
        self.reallocate_cleared_grads()

    def update(self, lossfun: Callable[..., Any] | None = None, *args: Any, **kwds: Any) -> None:
        self._expect_setup("update")
        if lossfun is not None:
            loss = lossfun(*args, **kwds)
            if not isinstance(loss, Variable):
                got = type(loss).__name__
                raise TypeError(f"update: the loss function must return a Variable, got {got}")
            if self._use_cleargrads:
                self.target.cleargrads()
            else:
                self.target.zerograds()
            loss.backward(loss_scale=self._loss_scale)
            del loss
        self.reallocate_cleared_grads()
        params = list(self.target.params())
        for param in params:
            unscale_gradient(param)  # before the hooks, which should see true gradients
        self.call_hooks("pre")
        self.t += 1
        for param in params:
            param.update()
        self.call_hooks("post")


def _fit_state(param: Parameter, serializer: Any) -> None:
    """A fresh rule takes its state as stored. This loads what does not fit again, with checks."""
    rule = param.update_rule
    if (
        isinstance(serializer, Deserializer)
        and isinstance(rule, PortableRule)
        and param.is_initialized
    ):
        for key, value in (rule.state or {}).items():
            fits = (value.shape, value.dtype) == (param.shape, param.dtype)
            if not fits and not serializer._undoing:
                rule.state[key] = serializer(key, np.zeros(param.shape, param.dtype))


def _warn_of_unregistered(link: Link) -> None:
    """Warns if there is nothing to train, which a forgotten ``init_scope`` would do in silence."""
    if next(link.params(), None) is not None:
        return
    for owner in link.links():
        for name, value in vars(owner).items():
            if isinstance(value, Parameter) or (isinstance(value, Link) and list(value.params())):
                warnings.warn(
                    f"setup: the model has no parameters; assign {type(owner).__name__}.{name} "
                    "inside `with self.init_scope():`",
                    stacklevel=3,
                )
                return
