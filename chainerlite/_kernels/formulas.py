"""Elementwise functions that are written once, with NumPy's ufuncs, and run in one pass in C.

Called on a `Symbol`, such a function writes down what it computes. `csrc/formulas.c` then does
that on arrays of any strides, with the threads, and with no array for the values in between.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy import ndarray

from chainerlite._kernels import native
from chainerlite.backend._arrays import Array

_Function = TypeVar("_Function", bound=Callable[..., Array])
_FLOAT32, _BOOL = np.dtype(np.float32), np.dtype(bool)
_serials = itertools.count()

# The numbers of elements from which C is the faster: for one ufunc, and for several or a slow one.
LARGE, MEDIUM = 1 << 15, 1 << 10

# The ufuncs that C has in another form. A truth value is 1 or 0.
_REWRITTEN: dict[str, Callable[..., Symbol]] = {
    "greater": lambda a, b: Symbol("LESS", b, a),
    "greater_equal": lambda a, b: Symbol("LESS_EQUAL", b, a),
    "bitwise_and": lambda a, b: Symbol("MULTIPLY", a, b),
    "bitwise_or": lambda a, b: Symbol("MAXIMUM", a, b),
    "invert": lambda a: Symbol("EQUAL", a, 0),
    "square": lambda a: Symbol("MULTIPLY", a, a),
    "where": lambda *operands: Symbol("WHERE", *operands),
    "clip": lambda a, low, high: Symbol("MINIMUM", Symbol("MAXIMUM", a, low), high),
}


class Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """One of the C kernels' operations on some operands, which are symbols, arrays or numbers."""

    dtype, size = _FLOAT32, math.inf
    array: ndarray

    def __init__(self, operation: str, *operands: Any) -> None:
        self.operation, self.operands, self.serial = operation, operands, next(_serials)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, out: Any = None) -> Symbol:
        name = ufunc.__name__
        return _REWRITTEN[name](*inputs) if name in _REWRITTEN else Symbol(name.upper(), *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Symbol:
        return _REWRITTEN[function.__name__](*args)

    @classmethod
    def of(cls, array: ndarray) -> Symbol:
        """Returns a symbol that only stands for an array."""
        symbol = cls("")
        symbol.array = array
        return symbol

    def astype(self, dtype: Any, copy: bool = True) -> Symbol:
        return self


class Code(NamedTuple):
    """The instructions for one result, and the operands that follow it in the registers."""

    instructions: ndarray
    operands: list[Any]


def parts_of(result: Symbol) -> tuple[list[Symbol], dict[Any, Any]]:
    """Returns the operations in the order of their making, and the other operands by `_key`."""
    steps, operands, waiting = {result.serial: result}, {}, [result]
    while waiting:
        for each in waiting.pop().operands:
            if not isinstance(each, Symbol) or not each.operands:
                operands[_key(each)] = each
            elif each.serial not in steps:
                waiting.append(steps.setdefault(each.serial, each))
    return [steps[serial] for serial in sorted(steps)], operands


def _key(operand: Any) -> Any:
    return id(operand) if isinstance(operand, Symbol | ndarray) else float(operand).hex()


def compiled(result: Any, inputs: Sequence[Symbol] = ()) -> Code:
    """The ``inputs`` are symbols with no operands, which stand for the first of the code's."""
    if not isinstance(result, Symbol) or not result.operands:
        result = Symbol("POSITIVE", result)
    steps, found = parts_of(result)
    operands = {_key(each): each for each in inputs} | found
    registers = {key: number for number, key in enumerate(operands, 1)}
    last_readers = {_key(each): step for step in steps for each in step.operands}
    free, rows = list(range(native.library.MAX_REGISTERS - 1, len(operands), -1)), []
    for step in steps:
        name, is_gradient, _ = step.operation.partition("_GRADIENT")
        number = getattr(native.library, name) + bool(is_gradient) * native.library.GRADIENT
        keys = [*map(_key, step.operands)]
        registers[id(step)] = 0 if step is result else free.pop()
        rows.append([number, *[registers[key] for key in (id(step), *keys, keys[0], keys[0])[:4]]])
        free += {registers[k] for k in keys if last_readers[k] is step and k not in operands}
    others = [getattr(each, "array", each) for each in operands.values()][len(inputs) :]
    return Code(np.array(rows, np.int64), others)


def empty_for(operands: Sequence[Any]) -> ndarray:
    """Returns an array for the result, in the order in memory of the first that has its shape."""
    arrays = [each for each in operands if type(each) is ndarray]
    shape = arrays[0].shape
    for x in arrays:
        if x.shape != shape and x.ndim:
            shape = np.broadcast_shapes(shape, x.shape)
    whole = [x for x in arrays if x.shape == shape]
    for x in whole:
        if 0 not in x.strides:
            return np.empty_like(x, _FLOAT32)
    return np.empty(shape, _FLOAT32)


def suits_c(operands: Sequence[Any]) -> bool:
    """Says whether they are Python's floats and arrays of float32 or bool, some of float32."""
    has_floats = False
    for x in operands:
        if type(x) is not float:
            if type(x) is not ndarray or not x.size or x.ndim > 8 or not x.flags.aligned:
                return False
            if x.dtype == _FLOAT32:
                has_floats = True
            elif x.dtype != _BOOL:
                return False
    return has_floats and native.library is not None


def in_c(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    """Returns the C form of a function of so many operands, whose results may be a tuple."""
    inputs = [Symbol("") for _ in range(count)]

    def evaluating(result: Symbol | None) -> Callable[..., Any]:
        if result is None:
            return lambda *operands: None
        instructions, numbers = compiled(result, inputs)

        def evaluate(*operands: Any) -> ndarray:
            native.library.evaluate(instructions, y := empty_for(operands), *operands, *numbers)
            return y

        return evaluate

    if type(results := function(*inputs)) is not tuple:
        return evaluating(results)
    parts = [*map(evaluating, results)]
    return lambda *operands: tuple([each(*operands) for each in parts])


def formula(worth: int) -> Callable[[_Function], _Function]:
    """Sends an elementwise function to C, if an operand has so many elements.

    It does not branch on its operands, which broadcast.
    """

    def decorate(portable: Callable[..., Array]) -> Any:
        compiled_for = functools.cache(functools.partial(in_c, portable))

        @functools.wraps(portable)
        def either(*operands: Any) -> Array:
            for x in operands:
                if type(x) is not float and x.size >= worth:
                    if suits_c(operands):
                        return compiled_for(len(operands))(*operands)
                    break
            return portable(*operands)

        return either

    return decorate


def copy_into(target: Array, x: Array) -> None:
    """``target[...] = x``, for arrays that do not overlap. NumPy is slow on short rows."""
    if not _updated(target, x, adds=False):
        target[...] = x


def add_into(target: Array, x: Array) -> None:
    """Likewise ``target += x``."""
    if not _updated(target, x, adds=True):
        target += x


def _updated(target: Array, x: Array, adds: bool) -> bool:
    if target.size < LARGE or target.dtype != _FLOAT32 or not suits_c((target, x)):
        return False
    return native.library.evaluate(_update(adds), target, x, *[target] * adds)


@functools.cache
def _update(adds: bool) -> ndarray:
    x, target = Symbol(""), Symbol("")
    # A sum goes through a register of its own, since no operation may write where it reads.
    return (compiled(+(target + x), [x, target]) if adds else compiled(x, [x])).instructions
