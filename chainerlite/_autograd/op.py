"""Op, the base of every built-in function: a value and a gradient, each stated once."""

from __future__ import annotations

import functools
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias
from weakref import ref

import numpy as np
from numpy import ndarray

from chainerlite._autograd.function_node import FunctionNode, any_requires_grad, serial_numbers
from chainerlite._autograd.hooks import active_hooks
from chainerlite._autograd.variable import Variable, as_array
from chainerlite._autograd.variable_node import VariableNode
from chainerlite._errors import expect_floats
from chainerlite.backend._arrays import Array, get_array_module
from chainerlite.backend._devices import shared_device
from chainerlite.configuration import _settings

Operand: TypeAlias = Any  # a Variable or an array

_new = object.__new__
_FLOAT32 = np.dtype(np.float32)
_OUTPUT = -1  # stands for y among the positions of the values that a gradient needs
_OVERRIDABLE = (
    "forward forward_cpu forward_gpu backward backward_accumulate check_type_forward".split()
)


def _parameter_names(method: Callable[..., Any]) -> tuple[str, ...]:
    """Returns the names that follow ``self`` and one more parameter."""
    return method.__code__.co_varnames[2 : method.__code__.co_argcount]


def _picker(positions: tuple[int, ...]) -> Any:
    """Returns a function that takes those items from a tuple, as a tuple even if there is one."""
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return operator.itemgetter(slice(positions[0], positions[0] + 1 or None) if positions else 0)


class Op(FunctionNode):
    """A built-in function. Calling an instance applies it and returns a Variable.

    >>> class Tanh(Op):
    ...     def compute(self, xp, x):
    ...         return xp.tanh(x)
    ...     def vjp(self, gy, y):
    ...         return gy * (1 - y * y)

    ``check(*arrays)`` raises for bad input. The default takes one floating-point input.

    ``compute(xp, *arrays)`` returns an array, or a tuple of them.

    ``vjp(gy, ...)`` returns the gradient of the input, or a tuple with one for each input.
    Its other parameters say what the graph must keep: ``y`` for the output, and inputs by the
    names they have in ``compute``. It gets bare arrays in an ordinary backward pass and
    Variables in one that is recorded, so it is written with operators and with `on`. It may
    give None where ``self._wanted`` is false. The backward pass undoes broadcasting and
    restores dtypes. With several outputs, ``gy`` is a list, with None for the unused ones.

    ``fused_vjp``, if defined, takes the place of ``vjp`` on bare arrays and calls a kernel. It
    may give an `Increment` for a gradient.

    A user's subclass that overrides ``forward``, ``backward`` or the like runs as their own
    `FunctionNode` would, with the op behind ``super()``.
    """

    name: ClassVar[str]  # of the public function, for error messages
    compute: Callable[..., Any]
    vjp: Callable[..., Any]
    fused_vjp: Callable[..., Any]

    _positions: ClassVar[tuple[int, ...]] = ()
    _pick: ClassVar[Any]
    _kept: Sequence[Any] = ()
    _several = False
    _is_direct = True

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", "_", cls.__name__).lower()
        if "vjp" in vars(cls):
            names = _parameter_names(cls.compute) if hasattr(cls, "compute") else ()
            kept = _parameter_names(cls.vjp)
            cls._positions = tuple(_OUTPUT if name == "y" else names.index(name) for name in kept)
            cls._pick = _picker(cls._positions)
            if "fused_vjp" not in vars(cls):
                cls.fused_vjp = cls.vjp
        if any(getattr(cls, name) is not getattr(Op, name) for name in _OVERRIDABLE):
            cls._is_direct = False
            for name, method in _AS_A_PLAIN_NODE.items():
                if getattr(cls, name) is getattr(Op, name):
                    setattr(cls, name, method)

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
        settings = _settings()
        if (
            more
            or not (isinstance(a, Variable) and type(x := a._array) is ndarray)
            or (settings["debug"] or self._hooks or active_hooks.get() or self.inputs)
        ):
            return self._apply((a, *more), settings)
        self.check(x)
        y = self.compute(np, x)
        if type(y) is not ndarray or not settings["enable_backprop"]:
            return self._finish((a,), [x], y, settings)
        node = a._node or a.node
        self.inputs, self._wanted = (node,), (wanted := node.requires_grad,)
        if wanted and self._positions:
            self._kept = self._pick((x, y))
        return _sole_result(self, y, node.rank, wanted)

    def _on_pair(self, a: Variable, b: Variable) -> Variable:
        """Likewise for an operator: a new op, which takes any two float32 arrays of one shape."""
        settings, x0, x1 = _settings(), a._array, b._array
        if not (type(x0) is type(x1) is ndarray) or settings["debug"] or active_hooks.get():
            return self._apply((a, b), settings)
        if x0.shape != x1.shape or not (x0.dtype is x1.dtype is _FLOAT32):
            self.check(x0, x1)
        y = self.compute(np, x0, x1)
        if type(y) is not ndarray or not settings["enable_backprop"]:
            return self._finish((a, b), [x0, x1], y, settings)
        first, last = a._node or a.node, b._node or b.node
        self.inputs, self._wanted = (first, last), (first.requires_grad, last.requires_grad)
        if (wanted := first.requires_grad or last.requires_grad) and self._positions:
            self._kept = self._pick((x0, x1, y))
        return _sole_result(self, y, first.rank if first.rank > last.rank else last.rank, wanted)

    def _apply(self, inputs: Sequence[Operand], settings: Mapping[str, Any]) -> Any:
        arrays, is_plain = [], not (settings["debug"] or self._hooks or active_hooks.get())
        for x in inputs:
            arrays.append(array := x._array if isinstance(x, Variable) else x)
            if type(array) is not ndarray:
                is_plain = False
        if not is_plain or self.outputs is not None:
            y = self._computed_with_care(arrays)
        else:
            self.check(*arrays)
            y = self.compute(np, *arrays)
        return self._finish(inputs, arrays, y, settings)

    def _on_checked(self, inputs: Sequence[Operand], arrays: list[Array]) -> Any:
        """Applies a new op, for a function that has taken its `operands` and checked them."""
        settings = _settings()
        if type(arrays[0]) is not ndarray or settings["debug"] or active_hooks.get():
            return self._apply(inputs, settings)
        return self._finish(inputs, arrays, self.compute(np, *arrays), settings)

    def _computed_with_care(self, arrays: list[Array]) -> Any:
        """``compute`` with all that is optional: devices, hooks, NaN, and an op used before."""
        device = shared_device(self.name, arrays)
        self.check(*arrays)
        self._leave_last_graph()
        with device.create_context():
            return self._watched(functools.partial(self.compute, device.xp, *arrays), arrays)

    def _finish(
        self, inputs: Sequence[Operand], arrays: list[Array], y: Any, settings: Mapping[str, Any]
    ) -> Any:
        if type(y) is not ndarray:
            self._several = type(y) is tuple
            y = _as_result(y, arrays[0])
        if not settings["enable_backprop"]:
            wanted = any_requires_grad(inputs)
            if self._several:
                return self._wrap_results(y, wanted, False)
            return Variable._wrap(y, wanted)
        if (wanted := self._enter(inputs)) and self._positions:
            self._kept = self._pick((*arrays, y))
        if self._several:
            self._is_direct = False
            return self._wrap_results(y, wanted, True)
        return _sole_result(self, y, self.rank, wanted)

    def on(self, *inputs: Operand) -> Any:
        """Applies the op inside a gradient: arrays give an array, and Variables a Variable."""
        xp = np
        for x in inputs:
            if type(x) is ndarray:
                continue
            if isinstance(x, Variable):
                return self(*[np.asarray(x) if isinstance(x, np.generic) else x for x in inputs])
            xp = get_array_module(*inputs)
        return self.compute(xp, *inputs)

    # FunctionNode's public interface, for hooks, subclasses and code that walks the graph

    def apply(self, inputs: Iterable[Any]) -> tuple[Variable, ...]:
        outputs = self(*inputs)
        return outputs if self._several else (outputs,)

    def _apply_as_a_plain_node(self, *inputs: Operand) -> Any:
        outputs = FunctionNode.apply(self, inputs)
        self._several = self._several or len(outputs) != 1
        if self._positions and self.outputs is not None:
            ys = tuple(map(as_array, outputs))
            self._kept = self._pick((*map(as_array, inputs), ys if self._several else ys[0]))
        return outputs if self._several else outputs[0]

    def forward_cpu(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        self.check(*inputs)
        y = self.compute(get_array_module(*inputs), *inputs)
        self._several = type(y) is tuple
        ys = y if self._several else (_as_result(y, inputs[0]),)
        # The subclass was written for what Chainer's op keeps, which may be more than vjp needs.
        needed = sorted(i for i in self._positions if i != _OUTPUT)
        self.retain_inputs(self._input_indexes or needed or range(len(inputs)))
        self.retain_outputs(self._output_indexes or range(len(ys)))
        return ys

    forward_gpu = forward_cpu

    def backward(
        self, target_input_indexes: tuple[int, ...], grad_outputs: tuple[Any, ...]
    ) -> Sequence[Any]:
        from chainerlite._autograd.backward_pass import conformed  # which is built on ops

        gxs = Op._gradients(self, list(grad_outputs), recording=True)
        return tuple(
            None if gxs[i] is None else conformed(self.inputs[i], gxs[i], True)
            for i in target_input_indexes
        )

    def get_retained_inputs(self) -> tuple[Variable, ...]:
        kept = zip(self.inputs, self._kept_inputs(), strict=True)
        return tuple(node._standing_for(array) for node, array in kept if array is not None)

    def get_retained_outputs(self) -> tuple[Variable, ...]:
        kept = dict(zip(self._positions, self._kept, strict=False))
        if _OUTPUT not in kept:
            return ()
        outputs = self._kept_variable(_OUTPUT, kept[_OUTPUT])
        return outputs if self._several else (outputs,)

    @property
    def output_data(self) -> tuple[Array | None, ...]:
        return tuple(map(as_array, self.get_retained_outputs())) or (None,) * len(self.outputs)

    def unchain(self) -> None:
        super().unchain()
        self._kept = ()

    def _gradients(self, gys: list[Any], recording: bool) -> Sequence[Any]:
        gy = gys if self._several else gys[0]
        if recording:
            gxs = self.vjp(gy, *map(self._kept_variable, self._positions, self._kept))
        else:
            gxs = self.fused_vjp(gy, *self._kept)
        return gxs if type(gxs) is tuple else (gxs,)

    def _kept_variable(self, position: int, value: Any) -> Any:
        if position != _OUTPUT:
            return self.inputs[position]._standing_for(value)
        if self._several:
            return tuple(self._output_variable(i, array) for i, array in enumerate(value))
        return self._output_variable(0, value)

    def _kept_inputs(self) -> tuple[Array | None, ...]:
        kept = dict(zip(self._positions, self._kept, strict=False))
        return tuple(map(kept.get, range(len(self.inputs))))


_AS_A_PLAIN_NODE = {"__call__": Op._apply_as_a_plain_node} | {
    name: getattr(FunctionNode, name)
    for name in (
        "_gradients",
        "_kept_inputs",
        "get_retained_inputs",
        "get_retained_outputs",
        "output_data",
    )
}


class Increment(functools.partial[Array]):
    """A gradient that ``fused_vjp`` leaves for the backward pass to compute.

    The pass calls it with the sum of the input's gradients so far, a C-contiguous array that is
    the pass's own, or None. It adds to that in place, or makes a new array, and returns it. So a
    weight that is used at every step, or a part taken from a large array, costs no array each time.
    """

    @staticmethod
    def suits(node: VariableNode, gy: Array) -> bool:
        is_large = math.prod(node.shape) >= 1 << 14
        return is_large and type(gy) is ndarray and gy.dtype == node.dtype != np.float16


class NonDifferentiable(Op):
    """An op that is constant between jumps, such as argmax: no gradient flows through it."""

    def vjp(self, gy: Operand) -> Any:
        return (None,) * len(self.inputs)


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


def _as_result(y: Any, x: Array) -> Array:
    """Turns the scalar that NumPy makes of a 0-dimensional result back into an array."""
    if not isinstance(y, np.generic):
        return y
    # NumPy 1 also widens it to float64 whenever it meets a Python number.
    return np.asarray(y, x.dtype if y.dtype.kind == x.dtype.kind else y.dtype)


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
