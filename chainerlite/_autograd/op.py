"""Op, the base of every built-in function: a value and a gradient, each stated once."""

from __future__ import annotations

import functools
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias
from weakref import ref

import numpy as np
from numpy import ndarray

from chainerlite._autograd.function_node import any_requires_grad, serial_numbers
from chainerlite._autograd.hooks import unwatched_settings
from chainerlite._autograd.op_as_node import OUTPUT, SAVED, AsFunctionNode
from chainerlite._autograd.results import Saved, as_result, as_tuple, value_of
from chainerlite._autograd.variable import Variable
from chainerlite._autograd.variable_node import VariableNode
from chainerlite._errors import expect_floats
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module
from chainerlite.backend._devices import shared_device
from chainerlite.configuration import _settings

Operand: TypeAlias = Any  # a Variable or an array

_new, _wrap = object.__new__, Variable._wrap
_FLOAT16, _FLOAT32 = np.dtype(np.float16), np.dtype(np.float32)


def _parameter_names(method: Callable[..., Any]) -> tuple[str, ...]:
    """Returns the names that follow ``self`` and one more parameter."""
    code = getattr(method, "__wrapped__", method).__code__
    return code.co_varnames[2 : code.co_argcount]


def _picker(positions: tuple[int, ...]) -> Any:
    """Returns a function that takes those items from a tuple, as a tuple even if there is one."""
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return operator.itemgetter(slice(positions[0], positions[0] + 1 or None) if positions else 0)


class Op(AsFunctionNode):
    """A built-in function. Calling an instance applies it and returns a Variable.

    >>> class Tanh(Op):
    ...     def compute(self, xp, x):
    ...         return xp.tanh(x)
    ...     def vjp(self, gy, y):
    ...         return gy * (1 - y * y)

    An op is pure: it holds only settings, every array is an input, and no method of its own
    assigns to ``self``. So a recorded op can be replayed on other inputs of the same shapes.

    ``check(*arrays)`` raises for bad shapes and dtypes. The default takes one floating-point input.

    ``compute(xp, *arrays)`` returns an array, a tuple of them, or either inside a `Saved`. Checks
    of values belong here.

    ``vjp(gy, ...)`` returns the gradient of the input, or a tuple with one for each input.
    Its other parameters say what the graph must keep: ``y`` for the output, ``saved``, and inputs
    by the names they have in ``compute``. It gets bare arrays in an ordinary backward pass and
    Variables in one that is recorded, so it is written with operators and with `on`. It may
    give None where ``self._needs_grad`` is false. The backward pass undoes broadcasting and
    restores dtypes. With several outputs, ``gy`` is a list, with None for the unused ones.

    ``fused_vjp``, if defined, takes the place of ``vjp`` on bare arrays and calls a kernel. It
    may give an `Increment` for a gradient.

    Attributes:
        differentiable: How many of the first inputs have a gradient, or None for all. The others,
            such as labels, indexes and masks, may be on the host whatever the device is.
        has_effect: It draws random numbers or updates state, and so has to run each time.
        is_elementwise: ``compute`` works on the symbols of `_kernels/symbols.py`, so that a frozen
            graph can fuse it with its neighbours.
    """

    name: ClassVar[str]  # of the public function, for error messages
    compute: Callable[..., Any]
    vjp: Callable[..., Any]
    fused_vjp: Callable[..., Any]

    differentiable: ClassVar[int | None] = None
    has_effect = is_elementwise = False
    _is_direct = True

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", "_", cls.__name__).lower()
        if "vjp" in vars(cls):
            names = _parameter_names(cls.compute) if hasattr(cls, "compute") else ()
            places = {name: i for i, name in enumerate(names)} | {"saved": SAVED, "y": OUTPUT}
            cls._positions = tuple(places[name] for name in _parameter_names(cls.vjp))
            cls._pick = _picker(cls._positions)
            if "fused_vjp" not in vars(cls):
                cls.fused_vjp = cls.vjp
        super().__init_subclass__()

    def _check_float(self, x: Array) -> None:
        if x.dtype.kind != "f":
            expect_floats(self.name, x=x)

    check: Callable[..., None] = _check_float

    def accept(self, *arrays: Array) -> None:
        """The ``check`` of an op that takes anything, or whose public function has checked."""

    def __call__(self, a: Operand, *more: Operand) -> Any:
        """`_apply`, with its loops written out for the commonest case.

        That is one NumPy Variable, one result, and no one watching. On small arrays this
        bookkeeping is most of an op's time.
        """
        settings = unwatched_settings()
        if (
            more
            or not (isinstance(a, Variable) and type(x := a._array) is ndarray)
            or (settings is None or self._hooks or self.inputs)
        ):
            return self._apply((a, *more), settings)
        self.check(x)
        y = self.compute(np, x)
        if type(y) is not ndarray:
            return self._finish((a,), [x], y, settings)
        if not settings["enable_backprop"]:
            return _wrap(y, a._requires_grad)
        node = a._node or a.node
        self.inputs, self._needs_grad = (node,), (wanted := node.requires_grad,)
        if wanted and self._positions:
            self._retained = self._pick((x, None, y))
        return _sole_result(self, y, node.rank, wanted)

    def _on_pair(self, a: Variable, b: Variable) -> Variable:
        """Likewise for an operator: a new op, which takes any two float32 arrays of one shape."""
        settings, x0, x1 = unwatched_settings(), a._array, b._array
        if settings is None or not (type(x0) is type(x1) is ndarray):
            return self._apply((a, b), settings)
        if x0.shape != x1.shape or not (x0.dtype is x1.dtype is _FLOAT32):
            self.check(x0, x1)
        y = self.compute(np, x0, x1)
        if type(y) is not ndarray:
            return self._finish((a, b), [x0, x1], y, settings)
        if not settings["enable_backprop"]:
            return _wrap(y, a._requires_grad or b._requires_grad)
        first, last = a._node or a.node, b._node or b.node
        self.inputs, self._needs_grad = (first, last), (first.requires_grad, last.requires_grad)
        if (wanted := first.requires_grad or last.requires_grad) and self._positions:
            self._retained = self._pick((x0, x1, None, y))
        return _sole_result(self, y, first.rank if first.rank > last.rank else last.rank, wanted)

    def _apply(self, inputs: Sequence[Operand], settings: Mapping[str, Any] | None) -> Any:
        arrays = []
        for x in inputs:
            arrays.append(array := x._array if isinstance(x, Variable) else x)
            if type(array) is not ndarray:
                settings = None
        if settings is None or self._hooks or self.outputs is not None:
            return self._apply_observed(inputs, arrays)
        self.check(*arrays)
        y = self.compute(np, *arrays)
        if type(y) is not ndarray or self.differentiable is not None:
            return self._finish(inputs, arrays, y, settings)
        if not settings["enable_backprop"]:
            return _wrap(y, any_requires_grad(inputs))
        if (wanted := self._enter(inputs)) and self._positions:
            self._retained = self._pick((*arrays, None, y))
        return _sole_result(self, y, self.rank, wanted)

    def _apply_observed(self, inputs: Sequence[Operand], arrays: list[Array]) -> Any:
        """`_apply` with all that is optional: devices, hooks, NaN, and an op used before."""
        device = shared_device(self.name, self._on_the_device(arrays))
        self.check(*arrays)
        self._leave_last_graph()
        with device.create_context(), self._observed(arrays) as results:
            y = self.compute(device.xp, *arrays)
            results.extend(as_tuple(value_of(y)))
        outputs = self._finish(inputs, arrays, y, _settings())
        for hook in self._all_hooks():
            hook._applied(self, inputs, as_tuple(outputs))
        return outputs

    def _on_the_device(self, arrays: list[Array]) -> list[Array]:
        """Leaves out the inputs that may be on the host whatever the device is."""
        return arrays if (count := self.differentiable) is None else arrays[: count or 1]

    def _finish(
        self, inputs: Sequence[Operand], arrays: list[Array], y: Any, settings: Mapping[str, Any]
    ) -> Any:
        saved = basis = None
        if type(y) is Saved:
            y, saved, basis = y
        if type(y) is not ndarray:
            self._is_multi_output = type(y) is tuple
            y = as_result(y, arrays[0])
        if recording := settings["enable_backprop"]:
            wanted, self._saved = self._enter(inputs, self.differentiable), saved
            if wanted and self._positions:
                self._retained = self._pick((*arrays, saved, y))
        else:
            wanted = any_requires_grad(inputs[: self.differentiable])
        if self._is_multi_output:
            self._is_direct = False
            return self._wrap_results(y, wanted, recording)
        result = _sole_result(self, y, self.rank, wanted) if recording else _wrap(y, wanted)
        if basis is not None:
            result._basis = int(basis) if isinstance(basis, np.generic) else basis
        return result

    def on(self, *inputs: Operand) -> Any:
        """Applies the op inside a gradient: arrays give an array, and Variables a Variable."""
        xp = np
        for x in inputs:
            if type(x) is ndarray:
                continue
            if isinstance(x, Variable):
                return self(*[np.asarray(x) if isinstance(x, np.generic) else x for x in inputs])
            xp = get_array_module(*inputs)
        y = self.compute(xp, *inputs)
        return y.y if type(y) is Saved else y

    def _gradients(self, gys: list[Any], recording: bool) -> Sequence[Any]:
        gy = gys if self._is_multi_output else gys[0]
        if recording:
            gxs = self.vjp(gy, *map(self._retained_variable, self._positions, self._retained))
        else:
            gxs = self.fused_vjp(gy, *self._retained)
        return gxs if type(gxs) is tuple else (gxs,)

    _own_gradients = _gradients  # which a subclass that is run as a plain node still has


class Increment(functools.partial[Array]):
    """A gradient that ``fused_vjp`` leaves for the backward pass to compute.

    The pass calls it with the sum of the input's gradients so far, an array that is the pass's own,
    or None. It adds to that in place, or makes a new array, and returns it; a matrix is
    C-contiguous. So a weight that is used at every step, or a part taken from a large array, costs
    no array each time.
    """

    @staticmethod
    def suits(node: VariableNode, gy: Array) -> bool:
        is_large = math.prod(node.shape) >= 1 << 14
        return is_large and type(gy) is ndarray and gy.dtype == node.dtype != _FLOAT16


class NonDifferentiable(Op):
    """An op that is constant between jumps, such as argmax: no gradient flows through it."""

    def vjp(self, gy: Operand) -> Any:
        return (None,) * len(self.inputs)


class Constant(NonDifferentiable):
    """An op whose result does not even ask for a gradient."""

    differentiable = 0
    check = Op.accept

    def __call__(self, a: Operand, *more: Operand) -> Any:
        return self._apply((a, *more), unwatched_settings())


class Derived(Constant):
    """``function(xp, *arrays, **settings)`` as an op: a mask, an index or a draw.

    A composed function computes on values in no other way, or a replay would keep the old ones.
    """

    def __init__(self, function: Callable[..., Any], has_effect: bool = False, **settings: Any):
        self.function, self.has_effect, self.settings = function, has_effect, settings

    @property
    def label(self) -> str:
        return self.function.__name__.strip("_")

    def compute(self, xp: ArrayModule, *arrays: Array) -> Any:
        return self.function(xp, *arrays, **self.settings)


def _sole_result(op: Op, y: Array, rank: int, wanted: bool) -> Variable:
    """Enters an op whose inputs are set into the graph. `Variable._output` is the general form."""
    result = _new(Variable)
    result._array = y
    result._node = node = _new(VariableNode)
    result._requires_grad = node.requires_grad = wanted
    node._variable = ref(result)
    node.creator_node = op
    node.rank = rank + 1
    node.name = None
    node.shape = y.shape
    node.dtype = y.dtype
    op.rank = rank
    op._serial = next(serial_numbers)
    op.outputs = (ref(node),)
    return result


def operands(call: str, *inputs: Operand) -> list[Array]:
    """Returns the arrays of a composed function's inputs, so that it can check them."""
    arrays, on_host = [], True
    for x in inputs:
        arrays.append(array := x._array if isinstance(x, Variable) else x)
        if type(array) is not ndarray:
            on_host = False
    if not on_host:
        shared_device(call, arrays)
    return arrays


def named_operands(call: str, **inputs: Operand) -> dict[str, Array]:
    """Likewise, by the names that an error is to call them."""
    return dict(zip(inputs, operands(call, *inputs.values()), strict=True))
