"""Op, the base of every built-in function: a value and a gradient, each stated once."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from chainerlite._autograd.function_node import FunctionNode
from chainerlite._autograd.hooks import active_hooks
from chainerlite._autograd.variable import Variable, as_array
from chainerlite.backend._arrays import Array, get_array_module, shared_array_module
from chainerlite.backend._checks import expect_floats
from chainerlite.configuration import _setting

Operand: TypeAlias = Any  # a Variable or an array

_OUTPUT = -1  # stands for y among the positions of the values that a gradient needs


def _parameter_names(method: Callable[..., Any]) -> tuple[str, ...]:
    """Returns the names that follow ``self`` and one more parameter."""
    return method.__code__.co_varnames[2 : method.__code__.co_argcount]


class Op(FunctionNode):
    """A built-in function. Calling an instance applies it and returns a Variable.

    >>> class Tanh(Op):
    ...     def compute(self, xp, x):
    ...         return xp.tanh(x)
    ...     def vjp(self, gy, y):
    ...         return gy * (1 - y * y)

    ``check(*arrays)`` raises for bad input. By default the inputs must have one float dtype.

    ``compute(xp, *arrays)`` returns an array, or a tuple of them.

    ``vjp(gy, ...)`` returns the gradient of the input, or a tuple with one for each input.
    Its other parameters say what the graph must keep: ``y`` for the output, and inputs by the
    names they have in ``compute``. It gets bare arrays in an ordinary backward pass and
    Variables in one that is recorded, so it is written with operators and with `on`. It may
    give None where ``self.wanted`` is false. The backward pass undoes broadcasting and
    restores dtypes. With several outputs, ``gy`` is a list, with None for the unused ones.

    ``fused_vjp``, if defined, takes the place of ``vjp`` on bare arrays and calls a kernel.
    """

    name: ClassVar[str]  # of the public function, for error messages
    compute: Callable[..., Any]
    vjp: Callable[..., Any]
    fused_vjp: Callable[..., Any]

    wanted: Sequence[bool] = ()
    _positions: ClassVar[tuple[int, ...]] = ()
    _kept: Sequence[Any] = ()
    _several = False

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", "_", cls.__name__).lower()
        if "vjp" in vars(cls):
            names = _parameter_names(cls.compute) if hasattr(cls, "compute") else ()
            kept = _parameter_names(cls.vjp)
            cls._positions = tuple(_OUTPUT if name == "y" else names.index(name) for name in kept)
            if "fused_vjp" not in vars(cls):
                cls.fused_vjp = cls.vjp

    def _check_floats(self, *arrays: Array) -> None:
        first = arrays[0].dtype
        for array in arrays:
            if array.dtype != first or first.kind != "f":
                names = _parameter_names(self.compute) or [f"x{i}" for i in range(len(arrays))]
                expect_floats(self.name, **dict(zip(names, arrays, strict=False)))

    check: Callable[..., None] = _check_floats

    def accept(self, *arrays: Array) -> None:
        """The ``check`` of an op that takes anything, or whose public function has checked."""

    def __call__(self, *inputs: Operand) -> Any:
        xp = np
        variables, arrays = [], []
        requires_grad = False
        for x in inputs:
            if not isinstance(x, Variable):
                x = Variable._wrap(x, False)
            elif x._requires_grad:
                requires_grad = True
            variables.append(x)
            arrays.append(x._array)
            if type(x._array) is not np.ndarray:
                xp = shared_array_module(self.name, list(map(as_array, inputs)))
        self.check(*arrays)

        if self._hooks or active_hooks.get() or _setting("debug"):
            y = self._watched(lambda: self.compute(xp, *arrays), arrays)
        else:
            y = self.compute(xp, *arrays)

        result: Any
        if type(y) is tuple:
            self._several = True
            result = outputs = tuple([Variable._wrap(each, requires_grad) for each in y])
        else:
            if type(y) is not np.ndarray:
                y = _as_result(y, arrays[0])
            result = Variable._wrap(y, requires_grad)
            outputs = (result,)
        if _setting("enable_backprop"):
            self._record(variables, outputs)
            if requires_grad and self._positions:
                arrays.append(y)
                self._kept = list(map(arrays.__getitem__, self._positions))
        return result

    def on(self, *inputs: Operand) -> Any:
        """Applies the op inside a gradient: arrays give an array, and Variables a Variable."""
        for x in inputs:
            if isinstance(x, Variable):
                return self(*[np.asarray(x) if isinstance(x, np.generic) else x for x in inputs])
        return self.compute(get_array_module(*inputs), *inputs)

    def apply(self, inputs: Iterable[Any]) -> tuple[Variable, ...]:
        outputs = self(*inputs)
        return outputs if self._several else (outputs,)

    def unchain(self) -> None:
        super().unchain()
        self._kept = ()

    def _gradients(self, gys: list[Any], wanted: Sequence[bool], recording: bool) -> Sequence[Any]:
        self.wanted = wanted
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


class Step(Op):
    """An op that is constant between jumps, such as argmax: no gradient flows through it."""

    def vjp(self, gy: Operand) -> Any:
        return (None,) * len(self.inputs)


def _as_result(y: Any, x: Array) -> Array:
    """Turns the scalar that NumPy makes of a 0-dimensional result back into an array."""
    if not isinstance(y, np.generic):
        return y
    # NumPy 1 also widens it to float64 whenever it meets a Python number.
    return np.asarray(y, x.dtype if y.dtype.kind == x.dtype.kind else y.dtype)


def operands(call: str, *inputs: Operand) -> list[Array]:
    """Returns the arrays of a composed function's inputs, so that it can check them."""
    arrays = list(map(as_array, inputs))
    for array in arrays:
        if type(array) is not np.ndarray:
            shared_array_module(call, arrays)
            break
    return arrays
