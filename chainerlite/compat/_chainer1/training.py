"""The optimizer's old methods, and the Trainer's old keywords."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite import optimizer_hooks, training
from chainerlite._autograd import Parameter, Variable
from chainerlite._io.state import State, Stored
from chainerlite.backend._arrays import is_array
from chainerlite.optimizer import GradientMethod, Optimizer, UpdateRule
from chainerlite.serializer import Deserializer
from chainerlite.training import extensions, updaters
from chainerlite.training.extensions import _evaluator
from chainerlite.training.extensions._shifts import _Shift


class _Methods:
    """What every optimizer gets."""

    target: Any

    def zero_grads(self) -> None:
        self.target.zerograds()

    def prepare(self) -> None:
        """A rule makes its state when it needs it."""

    def compute_grads_norm(self) -> float:
        grads = [param.grad for param in self.target.params() if param.grad is not None]
        return math.sqrt(sum(float((grad.astype(float) ** 2).sum()) for grad in grads))

    def clip_grads(self: Any, maxnorm: float) -> None:
        self.call_hook(optimizer_hooks.GradientClipping(maxnorm))

    def weight_decay(self: Any, decay: float) -> None:
        self.call_hook(optimizer_hooks.WeightDecay(decay))

    def accumulate_grads(self, grads: Any) -> None:
        for param, grad in zip(self.target.params(), grads, strict=True):
            param.addgrad(Variable(grad, grad=grad))


class _OwnSteps(UpdateRule):
    """Leaves the work to an optimizer that has ``update_one`` and ``init_state``."""

    def __init__(self, optimizer: Any) -> None:
        super().__init__()
        self._optimizer = optimizer

    def _call(self, name: str, param: Parameter) -> None:
        for each in name, f"{name}_{'cpu' if param.xp is np else 'gpu'}", f"{name}_gpu":
            if hasattr(self._optimizer, each):
                getattr(self._optimizer, each)(param, self.state)
                return

    def init_state(self, param: Parameter) -> None:
        self._call("init_state", param)

    def update_core(self, param: Parameter) -> None:
        self._call("update_one", param)


def _give_rule(self: Any, param: Parameter, give: Any = GradientMethod._give_rule) -> None:
    if any(hasattr(self, f"update_one{end}") for end in ("", "_cpu", "_gpu")):
        param.update_rule = _OwnSteps(self)
    else:
        give(self, param)


class _Completed(Deserializer):
    """Gives a value for a key that the files then lacked, at any depth."""

    def __init__(self, source: Deserializer, key: str, value: Any) -> None:
        self._source, self._key, self._value = source, key, value

    def __getitem__(self, key: str) -> _Completed:
        return _Completed(self._source[key], self._key, self._value)

    def __call__(self, key: str, value: Any) -> Any:
        is_lacking = key == self._key and not self._holds(key)
        return self._value if is_lacking else self._source(key, value)

    def _holds(self, key: str) -> bool:
        return self._source._holds(key)

    def _naming(self, key: str) -> Any:
        return self._source._naming(key)


def _load_optimizer(self: Any, stored: Stored, load: Any = Optimizer._state_to_load) -> State:
    """There was one ``t``, and none for each parameter."""
    return load(self, stored.through(_Completed(stored.source, "t", stored.read("t", self.t))))


def _load_shift(self: Any, stored: Stored, load: Any = _Shift._state_to_load) -> State:
    """A schedule saved only its time, and counted that from 1."""
    loaded = load(self, stored.through(_Completed(stored.source, "_last_value", None)))
    is_old = "_t" in stored and "_last_value" not in stored
    return loaded | {"_t": loaded["_t"] - is_old}


def _current_value(self: Any, current: Any = _Shift._current_value) -> float:
    return self._value() if self._t and self._last_value is None else current(self)


def _with_variables(
    function: Any, arrays: Any, *leading: Any, call: Any = updaters._call_on_batch
) -> Any:
    """The stock updater and evaluator gave the model Variables, and not arrays."""

    def wrapped(x: Any) -> Any:
        return Variable(x, requires_grad=False) if is_array(x) else x

    if isinstance(arrays, dict):
        return call(function, {key: wrapped(x) for key, x in arrays.items()}, *leading)
    return call(
        function,
        tuple(map(wrapped, arrays)) if isinstance(arrays, tuple) else wrapped(arrays),
        *leading,
    )


def _keeping(make: Callable[..., Any], keyword: str) -> Callable[..., Any]:
    """Lets a function that makes an extension take a keyword, which becomes its attribute."""

    @functools.wraps(make)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        value, made = kwargs.pop(keyword, None), make(*args, **kwargs)

        def marked(extension: Any) -> Any:
            if value is not None:
                setattr(extension, keyword, value)
            return extension

        return (
            (lambda function: marked(made(function)))
            if make.__name__ == "make_extension"
            else marked(made)
        )

    return wrapper


def _extend(
    self: Any,
    extension: Any,
    name: Any = None,
    trigger: Any = None,
    priority: Any = None,
    invoke_before_training: Any = None,
    *,
    extend: Any = training.Trainer.extend,
    **more: Any,
) -> None:
    if invoke_before_training is None:
        invoke_before_training = getattr(extension, "invoke_before_training", False)
    extend(
        self,
        extension,
        name,
        trigger,
        priority,
        **{"call_before_training": invoke_before_training} | more,
    )


def patch() -> None:
    for name, method in vars(_Methods).items():
        if not name.startswith("_"):
            setattr(Optimizer, name, method)
    GradientMethod._give_rule = _give_rule  # type: ignore[method-assign]
    Optimizer._state_to_load = _load_optimizer  # type: ignore[method-assign]
    _Shift._state_to_load = _load_shift  # type: ignore[method-assign]
    _Shift._current_value = _current_value  # type: ignore[method-assign]
    training.Trainer.extend = _extend  # type: ignore[method-assign]
    for module in updaters, _evaluator:
        vars(module)["_call_on_batch"] = _with_variables
    for name in "snapshot", "snapshot_object":
        vars(extensions)[name] = _keeping(getattr(extensions, name), "trigger")
    make = _keeping(training.make_extension, "invoke_before_training")
    vars(training)["make_extension"] = vars(training.extension)["make_extension"] = make
