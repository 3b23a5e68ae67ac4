"""UpdateRule, which updates one parameter, and the hyperparameters that rules inherit."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from chainerlite._autograd import Parameter
from chainerlite.backend._arrays import Array, is_array
from chainerlite.backend._devices import CPU
from chainerlite.link import Link
from chainerlite.optimizer._hooks import Hooks
from chainerlite.serializer import Deserializer, _load_optional


class Hyperparameter:
    """A set of values such as ``lr``. One that is not set here is looked up in ``parent``."""

    __slots__ = ("__dict__", "_parent")

    def __init__(self, parent: Hyperparameter | None = None) -> None:
        self._parent = parent

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or self._parent is None:
            raise AttributeError(f"there is no hyperparameter {name!r}")
        return getattr(self._parent, name)

    @property
    def parent(self) -> Hyperparameter | None:
        return self._parent

    def get_dict(self) -> dict[str, Any]:
        """Returns every value, the inherited ones too."""
        return ({} if self._parent is None else self._parent.get_dict()) | self.__dict__

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value}" for name, value in sorted(self.get_dict().items()))
        return f"Hyperparameter({values})"


class HyperparameterProxy:
    """Makes ``optimizer.lr`` stand for ``optimizer.hyperparam.lr``."""

    def __init__(self, attr_name: str) -> None:
        self._attr_name = attr_name

    def __get__(self, obj: Any, objtype: type | None = None) -> Any:
        return self if obj is None else getattr(obj.hyperparam, self._attr_name)

    def __set__(self, obj: Any, value: Any) -> None:
        if isinstance(value, Link | Iterator):  # as PyTorch would have it
            raise TypeError(
                f"{type(obj).__name__}: {self._attr_name} must be a number, got "
                f"{type(value).__name__}; give the model to setup(model)"
            )
        setattr(obj.hyperparam, self._attr_name, value)


class UpdateRule:
    """Updates one parameter. A subclass defines `update_core`, and `init_state` if it has state.

    Attributes:
        enabled: False freezes the parameter.
        hyperparam: Values for this parameter alone, with the optimizer's behind them.
        t: The number of updates made.
    """

    is_elementwise = False
    _was_on_gpu = False

    def __init__(self, parent_hyperparam: Hyperparameter | None = None) -> None:
        self.enabled = True
        self.hyperparam = Hyperparameter(parent_hyperparam)
        self.t = 0
        self._state: Any = None
        self._hooks = Hooks()

    @property
    def state(self) -> Any:
        """A dictionary of arrays such as the momentum, or None before the first update."""
        return self._state

    def add_hook(
        self, hook: Callable[..., Any], name: str | None = None, timing: str = "auto"
    ) -> None:
        """Has ``hook(rule, param)`` called before ("pre") or after ("post") each update."""
        self._hooks.add(hook, name, timing)

    def remove_hook(self, name: str) -> None:
        self._hooks.remove(name)

    def update(self, param: Parameter) -> None:
        """Takes one step, between the hooks."""
        if not self.enabled:
            return
        self.t += 1
        if param.array is None:
            return
        if isinstance(param.array, np.ndarray) and not self._was_on_gpu:
            self._update_in_place(param)
            return
        device = param._location
        self._was_on_gpu = device != CPU
        for key, value in (self._state or {}).items():  # it follows the parameter
            if is_array(value):
                self._state[key] = device.send(value)
        with device.create_context():
            self._update_in_place(param)

    def _update_in_place(self, param: Parameter) -> None:
        if self._state is None:
            self._state = {}
            self.init_state(param)
        unscale_gradient(param)
        for hook in self._hooks.by_timing["pre"]:
            hook(self, param)
        self.update_core(param)
        for hook in self._hooks.by_timing["post"]:
            hook(self, param)

    def init_state(self, param: Parameter) -> None:
        """Fills `state` before the first update."""

    def update_core(self, param: Parameter) -> None:
        """Changes ``param.array`` in place."""
        if isinstance(param.array, np.ndarray):
            self.update_core_cpu(param)
        else:
            self.update_core_gpu(param)

    def update_core_cpu(self, param: Parameter) -> None:
        """`update_core` for NumPy arrays alone."""
        raise NotImplementedError(f"{type(self).__name__} does not define update_core_cpu")

    def update_core_gpu(self, param: Parameter) -> None:
        """`update_core` for CuPy arrays alone."""
        raise NotImplementedError(f"{type(self).__name__} does not define update_core_gpu")

    def serialize(self, serializer: Any) -> None:
        """Saves or loads ``t`` and the state."""
        self.t = serializer("t", self.t)
        if isinstance(serializer, Deserializer) and (self._state is None or serializer._undoing):
            self._state = self._load_state(serializer)
        else:
            for key, value in (self._state or {}).items():
                self._state[key] = serializer(key, value)

    def _load_state(self, deserializer: Deserializer) -> dict[str, Array] | None:
        """Returns the state in the file, or None if this rule had not run when it was saved."""
        probe = copy.copy(self)  # only init_state knows the keys
        probe._state = {}
        probe.init_state(Parameter(0, 1))
        state = {key: _load_optional(deserializer, key) for key in probe._state}
        missing = [key for key, value in state.items() if value is None]
        if missing and self.t and self.enabled:
            deserializer(missing[0], None)  # a strict load raises here, naming the file and key
        return None if missing or not state else state


class PortableRule(UpdateRule):
    """A built-in rule. Its `step` calls a kernel, and so serves every device."""

    is_elementwise = True

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        raise NotImplementedError

    def update_core_cpu(self, param: Parameter) -> None:
        if (grad := param.grad) is not None:
            self.step(param.array, grad, self.hyperparam.get_dict())

    update_core_gpu = update_core_cpu

    def _zeros(self, param: Parameter, *names: str) -> None:
        for name in names:
            self._state[name] = param.xp.zeros(param.shape, param.dtype)


def unscale_gradient(param: Parameter) -> None:
    """Undoes ``backward(loss_scale=...)``."""
    if param._loss_scale is not None and param.grad is not None:
        with param._location.create_context():
            param.grad /= param._loss_scale
        param._loss_scale = None
