"""Symbols, on which an elementwise function in NumPy's terms writes down what it computes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

_serials = itertools.count()

# The ufuncs that the kernels have in another form. A truth value is 1 or 0.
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
    """One of the kernels' operations on some operands, which are symbols, arrays or numbers."""

    dtype, size = np.dtype(np.float32), math.inf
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


def parts_of(*results: Symbol) -> tuple[list[Symbol], dict[Any, Any]]:
    """Returns the operations in the order of their making, and the other operands by `key_of`."""
    steps, operands, waiting = {each.serial: each for each in results}, {}, [*results]
    while waiting:
        for each in waiting.pop().operands:
            if not isinstance(each, Symbol) or not each.operands:
                operands[key_of(each)] = each
            elif each.serial not in steps:
                waiting.append(steps.setdefault(each.serial, each))
    return [steps[serial] for serial in sorted(steps)], operands


def key_of(operand: Any) -> Any:
    return id(operand) if isinstance(operand, Symbol | ndarray) else float(operand).hex()


def as_operation(result: Any) -> Symbol:
    """An array, a number or a symbol that only stands for one becomes a copy of itself."""
    return result if isinstance(result, Symbol) and result.operands else Symbol("POSITIVE", result)


def model_for(arrays: Sequence[Any]) -> tuple[tuple[int, ...], Any]:
    """Returns the shape to which they broadcast, and the first that fills it, or None."""
    shape = arrays[0].shape
    for x in arrays:
        if x.shape != shape and x.ndim:
            shape = np.broadcast_shapes(shape, x.shape)
    return shape, next((x for x in arrays if x.shape == shape and 0 not in x.strides), None)


def memory_order(x: Any) -> list[int]:
    """Returns the axes, from the one with the longest stride."""
    return sorted(range(x.ndim), key=x.strides.__getitem__, reverse=True)
