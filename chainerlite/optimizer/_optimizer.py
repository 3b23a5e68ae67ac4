"""Optimizer, and GradientMethod, which gives each parameter an update rule."""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

from numpy import ndarray

from chainerlite._autograd import Parameter, Variable
from chainerlite._autograd.backward_pass import passes
from chainerlite._errors import expect_choice
from chainerlite._io.state import State, Stateful, Stored
from chainerlite._kernels.fusion import together
from chainerlite._kernels.gpu import batches
from chainerlite.configuration import config
from chainerlite.link._link import Link, expect_instance, list_params
from chainerlite.link._stored_paths import orders_to_save, stored_paths
from chainerlite.optimizer._hooks import Hooks
from chainerlite.optimizer._rule import Hyperparameter, UpdateRule, unscale_gradient
from chainerlite.optimizer._setup_warnings import (
    warn_of_no_gradients,
    warn_of_uncleared,
    warn_of_unregistered,
)

_GREATEST_FLOAT16 = 65504.0
_setup_numbers = itertools.count()


class Optimizer(Stateful):
    """The base class of optimizers, which update the parameters of a link.

    Give it the link with `setup`, and then call `update` for each batch. To write one of your own,
    subclass `GradientMethod`.

    Attributes:
        target: The link that was given to `setup`.
        t: The number of updates so far.
        epoch: The number of calls of `new_epoch`.
        use_auto_new_epoch: Whether an updater makes those calls.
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
        """Makes ``link`` the model to update, and returns the optimizer.

        The counters start from 0 and all hooks are removed, so add hooks after this.
        """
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
        """Takes one step.

        With a ``lossfun``, it computes the loss, clears the gradients and runs the backward pass
        first. Without one it uses the gradients that the parameters have.

        Args:
            lossfun: A function or a link that returns the loss, as a Variable of one element.
            args, kwds: What ``lossfun`` is called with.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define update")

    def new_epoch(self, auto: bool = False) -> None:
        """Adds 1 to ``epoch``.

        An updater does this itself, and passes ``auto`` as True. A call of your own then raises
        RuntimeError, so that no epoch is counted twice.
        """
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
        """Has a function called at each update, such as `WeightDecay`. Call `setup` first.

        Args:
            hook: Called as ``hook(optimizer)``. If its attribute ``call_for_each_param`` is true,
                it is called as ``hook(rule, param)`` for each parameter instead.
            name: What `remove_hook` knows it by. With None, its ``name`` or ``__name__``.
            timing: "pre" for after the backward pass and before the step, or "post" for after the
                step. "auto" takes the hook's attribute ``timing``, or else "pre".
        """
        self._expect_setup("add_hook")
        self._hooks.add(hook, name, timing)

    def remove_hook(self, name: str) -> None:
        """Removes the hook that was added under ``name``."""
        self._expect_setup("remove_hook")
        self._hooks.remove(name)

    def call_hooks(self, timing: str = "pre") -> None:
        """Calls the hooks whose ``timing`` is "pre", or "post", in the order of their adding."""
        expect_choice("call_hooks", "timing", timing, "pre", "post")
        self._expect_setup("call_hooks")
        for hook in self._hooks.by_timing[timing]:
            self.call_hook(hook)

    def call_hook(self, hook: Callable[..., Any]) -> None:
        """Calls ``hook`` now, with the arguments that `add_hook` describes."""
        if getattr(hook, "call_for_each_param", False):
            can_wait = "_is_one_update" in vars(type(hook))  # which a subclass may not be
            with together() if can_wait else contextlib.nullcontext():
                for param in _one_for_each_array(list_params(self.target)):
                    with param._location.create_context():
                        hook(param.update_rule, param)
        else:
            hook(self)

    def loss_scaling(self, interval: int = 1000, scale: float | None = None) -> None:
        """Scales the loss up for the backward pass, so that small float16 gradients do not vanish.

        It applies when `update` is given the loss function. The scale is divided out again before
        the hooks and the step.

        Args:
            interval: How many updates it takes a dynamic scale to double.
            scale: A fixed factor, or None for a dynamic one. That starts at 1, and doubles at each
                update until a gradient first overflows. An update that overflows is skipped with a
                warning, and halves the scale. It stays between 1 and 65504.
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
        """Fixes the scale at ``loss_scale``. See `loss_scaling`."""
        self.loss_scaling(scale=loss_scale)

    def check_nan_in_grads(self) -> None:
        """Looks for NaN and infinity in the gradients, if the loss scale is dynamic.

        `update` calls it, and `is_safe_to_update` gives the answer.
        """
        self._overflowed_now = False
        if not self._loss_scale_interval or _are_known_to_be_finite(list_params(self.target)):
            return
        for path, param in self.target.namedparams():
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
        """Raises or lowers a dynamic loss scale, as `loss_scaling` describes. `update` calls it."""
        if self._loss_scale_interval:  # until the first overflow it doubles at each update
            growth = 2 ** (1 / self._loss_scale_interval) if self._overflowed_before else 2
            scale = self._loss_scale * (0.5 if self._overflowed_now else growth)
            self._loss_scale = min(max(scale, 1.0), _GREATEST_FLOAT16)

    def _adopt(self, params: list[Parameter]) -> None:
        """Takes note of the parameters that the target has now."""

    def _state_to_save(self) -> State:
        """The counters and each rule's state, but not the parameters."""
        self._expect_setup("serialize")
        self._adopt(list_params(self.target))
        state = {"t": self.t, "epoch": self.epoch, **orders_to_save(self.target)}
        for path, param in self.target.namedparams():
            state[f"{path}/"] = rule = param.update_rule
            if (wide := getattr(rule, "_fp32_array", None)) is not None:
                state[f"{path}/_lite_fp32"] = wide
        if self._loss_scale_interval:
            state.update(
                _lite_loss_scale=self._loss_scale, _lite_overflowed=self._overflowed_before
            )
        return state

    def _state_to_load(self, stored: Stored) -> State:
        self._expect_setup("serialize")
        self._adopt(list_params(self.target))
        loaded = {"t": stored.read("t", self.t), "epoch": stored.read("epoch", self.epoch)}
        rename = stored_paths(self.target, stored)
        for path, param in self.target.namedparams():
            rule, part = param.update_rule, stored[rename(path)]
            if not isinstance(rule, UpdateRule):
                part.load(rule)
            elif not rule._is_late or "t" in part:  # or it had no rule yet when the file was saved
                rule._load_with(param, part)
        if self._loss_scale_interval and "_lite_loss_scale" in stored:
            loaded["_loss_scale"] = stored.read("_lite_loss_scale", self._loss_scale)
            loaded["_overflowed_before"] = stored.read("_lite_overflowed", self._overflowed_before)
        return loaded


class GradientMethod(Optimizer):
    """The base class of optimizers that update each parameter from its gradient.

    ``setup`` gives every parameter an `UpdateRule` of its own, and a layer that joins the model
    later gets its rules at the next update. A subclass sets its hyperparameters on ``hyperparam``
    and defines `create_update_rule`. `UpdateRule` has an example.

    Attributes:
        hyperparam: The `Hyperparameter` whose values all the rules inherit.
    """

    _use_fp32_update = False
    _setup_number = -1
    _known_params: Sequence[Parameter] = ()
    _has_named_a_stray = False
    _passes_at_update: int | None = None  # None if the next update is going to clear the gradients

    def __init__(self) -> None:
        self.hyperparam = Hyperparameter()

    def create_update_rule(self) -> UpdateRule:
        """Override it to return a new `UpdateRule`, with ``self.hyperparam`` as its parent."""
        raise NotImplementedError(f"{type(self).__name__} does not define create_update_rule")

    def setup(self, link: Link) -> Self:
        super().setup(link)
        self._setup_number, self._known_params = next(_setup_numbers), list_params(link)
        for param in link.params():
            self._give_rule(param)
        self._has_named_a_stray, self._passes_at_update = warn_of_unregistered(link), passes[0]
        return self

    @property
    def _has_unused_gradients(self) -> bool:
        """Says whether the script may be accumulating them, for a later update."""
        return self._passes_at_update not in (None, passes[0])

    def _note_unused_gradients(self) -> None:
        self._passes_at_update = -1

    def _give_rule(self, param: Parameter) -> None:
        param.update_rule = rule = self.create_update_rule()
        if isinstance(rule, UpdateRule):
            rule._setup_number = self._setup_number
        if self._use_fp32_update:
            rule.use_fp32_update()

    def _adopt(self, params: list[Parameter]) -> None:
        """Gives a layer that came after `setup` the rules that it would have got there."""
        known = self._known_params
        if len(params) == len(known) and all(map(operator.is_, params, known)):
            return
        ids, self._known_params = set(map(id, known)), params
        for param in params:
            if id(param) not in ids and self._would_replace(param.update_rule):
                self._give_rule(param)
                param.update_rule._is_late = True

    def _would_replace(self, rule: Any) -> bool:
        """A rule stays if the script chose it, a later setup gave it, or it is ours already."""
        if (number := getattr(rule, "_setup_number", None)) is None:
            return rule is None
        is_ours = rule.hyperparam.parent is getattr(self, "hyperparam", self)
        return number <= self._setup_number and not is_ours

    def use_fp32_update(self, flag: bool = True) -> None:
        """Calls `UpdateRule.use_fp32_update` with ``flag`` for every rule, now and in future."""
        self._use_fp32_update = flag
        for param in () if self.target is None else self.target.params():
            if param.update_rule is not None:
                param.update_rule.use_fp32_update(flag)

    def use_cleargrads(self, use: bool = True) -> None:
        """Has ``update`` drop the old gradients if ``use`` is true, and zero them if it is not."""
        self._use_cleargrads = use

    def reallocate_cleared_grads(self) -> None:
        """Gives a gradient of zeros to each parameter that the backward pass did not reach.

        ``update`` calls it, so momentum and weight decay move those parameters too.
        """
        _reallocate(list_params(self.target))

    def call_hook(self, hook: Callable[..., Any]) -> None:
        super().call_hook(hook)
        self.reallocate_cleared_grads()

    def update(self, lossfun: Callable[..., Any] | None = None, *args: Any, **kwds: Any) -> None:
        self._expect_setup("update")
        if lossfun is not None:
            compute_gradients(self, lossfun, args, kwds)
        self._passes_at_update = passes[0] if lossfun is None else None
        if not self.t:
            self._check_first_update(lossfun is None)
        params = list_params(self.target)
        self._adopt(params)
        stock = type(self).reallocate_cleared_grads is GradientMethod.reallocate_cleared_grads
        if stock and "reallocate_cleared_grads" not in vars(self):  # the tree is walked only once
            _reallocate(params := _one_for_each_array(params))
        else:
            params = _one_for_each_array(params)
            self.reallocate_cleared_grads()
        self.check_nan_in_grads()
        if not self.is_safe_to_update():
            self.t += 1
        elif self._hooks.by_timing["pre"]:
            self._step_after_hooks(params)
        else:
            self._step(params)
        self.call_hooks("post")
        self.update_loss_scale()

    def _check_first_update(self, has_own_gradients: bool) -> None:
        if not self._has_named_a_stray:
            self._has_named_a_stray = warn_of_unregistered(self.target)
        if has_own_gradients and not self._loss_scale_interval:
            warn_of_uncleared(self.target)
            warn_of_no_gradients(self.target)

    def _step_after_hooks(self, params: list[Parameter]) -> None:
        """Hooks see true gradients, which float16 may be too narrow to hold."""
        with contextlib.ExitStack() as blocks:
            for param in params:
                rule = param._rule
                if isinstance(rule, UpdateRule) and param.is_initialized and rule._widens(param):
                    blocks.enter_context(rule._in_float32(param))
            _unscale(params)
            self._step(params)

    def _step(self, params: list[Parameter]) -> None:
        self.call_hooks("pre")
        self.t += 1
        if params and type(params[0]._array) is not ndarray and all(map(_can_wait, params)):
            _unscale([param for param in params if param._rule.enabled])
            with together():
                for param in params:
                    param.update()
        else:
            for param in params:
                param.update()


def _can_wait(param: Parameter) -> bool:
    """Says whether its step is a single update of its own arrays, which no other code watches."""
    rule = param._rule
    is_stock = isinstance(rule, UpdateRule) and type(rule).__module__.startswith("chainerlite.opt")
    if not (is_stock and rule.is_elementwise and type(param).update is Parameter.update):
        return False
    return param.is_initialized and not rule._hooks._entries and not rule._widens(param)


def _unscale(params: list[Parameter]) -> None:
    with together():
        for param in params:
            unscale_gradient(param)


def _are_known_to_be_finite(params: list[Parameter]) -> bool:
    """On a GPU it waits once for all the gradients."""
    grads = [param.grad for param in params if param.grad is not None]
    if not grads or not batches.takes(grads):
        return False
    with grads[0].device:
        return math.isfinite(batches.norm(grads))


def _one_for_each_array(params: list[Parameter]) -> list[Parameter]:
    """Leaves out repeats. Where parameters share an array, the first takes their gradients."""
    if len({id(param._array) for param in params}) == len(params):
        return params
    holders: dict[int, Parameter] = {}
    for param in params:
        is_apart = param._array is None or param._rule is None or param._is_frozen
        holder = holders.setdefault(id(param if is_apart else param._array), param)
        if holder is not param and param._grad is not None:
            holder.addgrad(param)
            holder._loss_scale = holder._loss_scale or param._loss_scale
            param._grad = param._loss_scale = None
    return list(holders.values())


def _reallocate(params: list[Parameter]) -> None:
    for param in params:
        if param._grad is None:
            param.zerograd()


def compute_gradients(
    optimizer: Optimizer, lossfun: Callable[..., Any], args: tuple[Any, ...], kwds: dict[str, Any]
) -> None:
    expect_loss(loss := lossfun(*args, **kwds))
    if optimizer._use_cleargrads:
        optimizer.target.cleargrads()
    else:
        optimizer.target.zerograds()
    loss.backward(loss_scale=optimizer._loss_scale)


def expect_loss(loss: Any) -> None:
    if not isinstance(loss, Variable):
        got = type(loss).__name__
        raise TypeError(f"update: the loss function must return a Variable, got {got}")
    if loss._node is None or loss._node.creator_node is None:
        _expect_nothing_to_learn(loss)


def _expect_nothing_to_learn(loss: Variable) -> None:
    """A constant 0, as for a batch with no labels, is the one loss that needs no graph."""
    is_zero = config.enable_backprop and loss.size == 1 and loss.item() == 0
    if not (is_zero or isinstance(loss, Parameter)):
        raise RuntimeError(
            "update: needs a loss with a graph for backprop to follow, got one with none; compute "
            "it outside no_backprop_mode(), from Variables and not from their .array"
        )
