"""UpdateRule, which updates one parameter, and the hyperparameters that rules inherit."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from chainerlite._autograd import Parameter
from chainerlite._io.state import Json, State, Stateful, Stored, has_stock_serialize
from chainerlite._kernels import updates
from chainerlite.backend._arrays import Array, is_array
from chainerlite.backend._devices import CPU
from chainerlite.link import Link
from chainerlite.optimizer._hooks import Hooks


class Hyperparameter:
    """A set of values such as ``lr``, which are read and assigned as attributes.

    One that is not set here is looked up in ``parent``, another such set. That is how each
    `UpdateRule` follows its optimizer, unless it is given a value of its own.

    >>> shared = chainer.optimizer.Hyperparameter()
    >>> shared.lr, shared.momentum = 0.1, 0.9
    >>> own = chainer.optimizer.Hyperparameter(shared)
    >>> own.lr = 0.01
    >>> own
    Hyperparameter(lr=0.01, momentum=0.9)
    """

    __slots__ = ("__dict__", "_parent")

    def __init__(self, parent: Hyperparameter | None = None) -> None:
        self._parent = parent

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or self._parent is None:
            raise AttributeError(f"there is no hyperparameter {name!r}")
        return getattr(self._parent, name)

    @property
    def parent(self) -> Hyperparameter | None:
        """The set in which missing values are looked up, or None."""
        return self._parent

    def get_dict(self) -> dict[str, Any]:
        """Returns a new dictionary of every value, the inherited ones too."""
        if (parent := self._parent) is None:
            return self.__dict__.copy()
        return parent.get_dict() | self.__dict__

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value}" for name, value in sorted(self.get_dict().items()))
        return f"Hyperparameter({values})"


class HyperparameterProxy:
    """A class attribute of an optimizer that stands for its hyperparameter ``attr_name``.

    With ``lr = HyperparameterProxy("lr")`` in the class, ``optimizer.lr`` reads and assigns
    ``optimizer.hyperparam.lr``. Schedules such as `ExponentialShift` need that.
    """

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


class UpdateRule(Stateful):
    """The base class for the step that updates one parameter, with the state that it needs.

    A subclass defines `update_core`, and `init_state` if it has state. A `GradientMethod` gives
    each parameter a rule, and saves the rules' states with its own.

    Args:
        parent_hyperparam: The optimizer's `Hyperparameter`, from which the rule inherits.

    Attributes:
        enabled: False freezes the parameter.
        hyperparam: Values for this parameter alone, with the optimizer's behind them.
        t: The number of updates, which is 1 during the first.

    >>> class SignRule(chainer.UpdateRule):
    ...     def update_core(self, param):
    ...         param.array -= self.hyperparam.lr * param.xp.sign(param.grad)
    >>> class SignSGD(chainer.GradientMethod):
    ...     def __init__(self, lr):
    ...         super().__init__()
    ...         self.hyperparam.lr = lr
    ...     def create_update_rule(self):
    ...         return SignRule(self.hyperparam)
    >>> model = L.Linear(2, 1, initialW=0)
    >>> SignSGD(0.5).setup(model).update(model, np.float32([[3, -7]]))
    >>> model.W.array.tolist()
    [[-0.5, 0.5]]
    """

    is_elementwise = False
    _was_on_gpu = False
    _use_fp32_update = False
    _always_fp32 = False
    _fp32_array: Array | None = None
    _setup_number: int | None = None  # of the setup of the optimizer that handed it out
    _is_late = False  # its parameter joined the model after that
    _may_lack_state = False  # t counts for a parameter with no array too
    _state_fits_param = False  # each array of the state has the shape of the parameter
    _declared: frozenset[str] | None = None  # the keys that init_state makes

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
        """Has a function called at each update of this parameter alone.

        Args:
            hook: Called as ``hook(rule, param)``.
            name: What `remove_hook` knows it by. With None, its ``name`` or ``__name__``.
            timing: "pre" for before the step, or "post" for after it. "auto" takes the hook's
                attribute ``timing``, or else "pre".
        """
        self._hooks.add(hook, name, timing)

    def remove_hook(self, name: str) -> None:
        """Removes the hook that was added under ``name``."""
        self._hooks.remove(name)

    def update(self, param: Parameter) -> None:
        """Takes one step for the `Parameter` ``param``, unless the rule is disabled.

        It makes the state if there is none, moves it to the parameter's device, divides out any
        loss scale, and calls `update_core` between the hooks.
        """
        if not self.enabled:
            return
        self.t += 1
        if (array := param.array) is None:
            return
        if isinstance(array, np.ndarray) and not self._was_on_gpu:
            is_ready = self._state is not None and param._loss_scale is None
            if is_ready and array.itemsize != 2 and not self._hooks._entries:
                self.update_core(param)  # which is all that the longer way would come to
            else:
                self._update_in_place(param)
            return
        device = param._location
        self._was_on_gpu = device != CPU
        for key, value in (self._state or {}).items():  # it follows the parameter
            if is_array(value):
                self._state[key] = device.send(value)
        with device.create_context():
            self._update_in_place(param)

    def use_fp32_update(self, flag: bool = True) -> None:
        """Has a float16 parameter updated through a float32 copy, if ``flag`` is true.

        Small steps then add up, where float16 would round them away. The stock rules always do so.
        """
        self._use_fp32_update = flag

    def _widens(self, param: Parameter) -> bool:
        return (self._always_fp32 or self._use_fp32_update) and param.dtype == np.float16

    def _update_in_place(self, param: Parameter) -> None:
        with self._in_float32(param) if self._widens(param) else contextlib.nullcontext():
            self._step_between_hooks(param)

    @contextlib.contextmanager
    def _in_float32(self, param: Parameter) -> Iterator[None]:
        """A block in which the parameter holds its float32 copy, and a gradient to match."""
        array, grad, device = param.array, param.grad, param._location
        with device.create_context():
            wide = array.astype(np.float32)
            if self._fp32_array is not None:  # it still holds wherever nobody changed the parameter
                kept = device.send(self._fp32_array)
                wide = device.xp.where(kept.astype(np.float16) == array, kept, wide)
            for key, value in self._state.items() if self._always_fp32 and self._state else ():
                if getattr(value, "dtype", None) == np.float16:  # as Chainer saves it
                    self._state[key] = device.send(value).astype(np.float32)
            param._array, param._grad = wide, None if grad is None else grad.astype(np.float32)
        try:
            yield
        finally:
            with device.create_context():
                array[...] = self._fp32_array = param.array
                if grad is not None and param.grad is not None:
                    grad[...] = param.grad
            param.array, param._grad = array, grad

    def _step_between_hooks(self, param: Parameter) -> None:
        if self._state is None:
            self._state = {}
            self.init_state(param)
            self._declared = frozenset(self._state)
        unscale_gradient(param)
        for hook in self._hooks.by_timing["pre"]:
            hook(self, param)
        self.update_core(param)
        for hook in self._hooks.by_timing["post"]:
            hook(self, param)

    def init_state(self, param: Parameter) -> None:
        """Override it to put the arrays that the rule needs for ``param`` into `state`.

        It is called before the first update. A load also calls it, on a copy of the rule and a
        stand-in parameter, to learn the keys. So it should do nothing but fill `state`.
        """

    def update_core(self, param: Parameter) -> None:
        """Override it to change ``param.array`` in place, from the gradient of ``param``.

        By default it calls `update_core_cpu` or `update_core_gpu`, according to where the array is.
        """
        if isinstance(param.array, np.ndarray):
            self.update_core_cpu(param)
        else:
            self.update_core_gpu(param)

    def update_core_cpu(self, param: Parameter) -> None:
        """Override it in place of `update_core`, for a ``param`` on the host."""
        raise NotImplementedError(f"{type(self).__name__} does not define update_core_cpu")

    def update_core_gpu(self, param: Parameter) -> None:
        """Override it in place of `update_core`, for a ``param`` on a GPU."""
        raise NotImplementedError(f"{type(self).__name__} does not define update_core_gpu")

    def _state_to_save(self) -> State:
        state = self._state or {}
        later = [] if self._declared is None else sorted(state.keys() - self._declared)
        return {"t": self.t, **state, **({"_lite_keys": Json(later)} if later else {})}

    def _state_to_load(self, stored: Stored, param: Parameter | None = None) -> State:
        """The parameter, if it is at hand, says what shapes the file may hold."""
        t, state = stored.read("t", self.t), self._state
        if state is None and self._state_fits_param and param is not None and param.is_initialized:
            dtype = np.float32 if self._widens(param) else param.dtype
            zeros = self._fresh_state(Parameter(np.zeros(param.shape, dtype)))
            state = zeros if zeros and all(key in stored for key in zeros) else None
        if state is None:
            may_lack = self._may_lack_state if param is None else not param.is_initialized
            return {"t": t, **self._state_of_any_shape(stored, t, may_lack)}
        try:
            return {"t": t, "_state": {key: stored.in_place(key, x) for key, x in state.items()}}
        except KeyError:
            if t or any(key in stored for key in state):
                raise
            return {"t": t, "_state": None}  # the file is from before the first update

    def _load_with(self, param: Parameter, stored: Stored) -> None:
        """Has the rule loaded, and the float32 copy of its parameter."""
        if has_stock_serialize(self):
            stored.assign(self, self._state_to_load(stored, param))
        else:
            stored.assign(self, {"_may_lack_state": not param.is_initialized})
            stored.load(self)
        wide = None
        if "_lite_fp32" in stored:
            like = np.zeros(param.shape, np.float32) if param.is_initialized else None
            wide = stored.read("_lite_fp32", like)
        stored.assign(self, {"_fp32_array": wide})

    def _fresh_state(self, param: Parameter) -> dict[str, Array]:
        probe = copy.copy(self)
        probe._state = {}
        probe.init_state(param)
        return probe._state

    def _state_of_any_shape(self, stored: Stored, t: int, may_lack: bool) -> State:
        """The state is None if this rule had not run when it was saved."""
        declared = self._fresh_state(Parameter(0, 1))
        keys = [*declared, *stored.optional_json("_lite_keys", lambda x: list(map(str, x)), ())]
        state = {key: stored.optional(key, None) for key in keys}
        missing = [key for key, value in state.items() if value is None]
        if missing and t and self.enabled and not (may_lack and len(missing) == len(state)):
            stored.read(missing[0], None)  # a strict load raises here, naming the file and key
        return {"_state": None if missing or not state else state, "_declared": frozenset(declared)}


def unscale_gradient(param: Parameter) -> None:
    """Undoes ``backward(loss_scale=...)``."""
    if param._loss_scale is not None and param.grad is not None:
        with param._location.create_context():
            updates.unscale({"scale": param._loss_scale}, param.grad, param.grad)
        param._loss_scale = None
