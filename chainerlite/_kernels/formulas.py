"""Elementwise functions that are written once, with NumPy's ufuncs, and run as a single pass.

`csrc/formulas.c` does what they write down on arrays of any strides, with the threads, and with no
array for the values in between. On a GPU it becomes a kernel.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy import ndarray

from chainerlite._kernels import native
from chainerlite._kernels.gpu.formulas import in_cuda, suits_cuda
from chainerlite._kernels.symbols import Symbol, as_operation, key_of, model_for, parts_of
from chainerlite.backend._arrays import Array

_Function = TypeVar("_Function", bound=Callable[..., Array])
_FLOAT32, _BOOL = np.dtype(np.float32), np.dtype(bool)

# The numbers of elements from which C is the faster: for one ufunc, and for several or a slow one.
LARGE, MEDIUM = 1 << 15, 1 << 10


class Code(NamedTuple):
    """The instructions for one result, and the operands that follow it in the registers."""

    instructions: ndarray
    operands: list[Any]


def compiled(result: Any, inputs: Sequence[Symbol] = ()) -> Code:
    """The ``inputs`` are symbols with no operands, which stand for the first of the code's."""
    steps, found = parts_of(result := as_operation(result))
    operands = {key_of(each): each for each in inputs} | found
    registers = {key: number for number, key in enumerate(operands, 1)}
    last_readers = {key_of(each): step for step in steps for each in step.operands}
    free, rows = list(range(native.library.MAX_REGISTERS - 1, len(operands), -1)), []
    for step in steps:
        name, is_gradient, _ = step.operation.partition("_GRADIENT")
        number = getattr(native.library, name) + bool(is_gradient) * native.library.GRADIENT
        keys = [*map(key_of, step.operands)]
        registers[id(step)] = 0 if step is result else free.pop()
        rows.append([number, *[registers[key] for key in (id(step), *keys, keys[0], keys[0])[:4]]])
        free += {registers[k] for k in keys if last_readers[k] is step and k not in operands}
    others = [getattr(each, "array", each) for each in operands.values()][len(inputs) :]
    return Code(np.array(rows, np.int64), others)


def empty_for(operands: Sequence[Any]) -> ndarray:
    """Returns an array for the result, in the order in memory of the first that has its shape."""
    shape, model = model_for([each for each in operands if type(each) is ndarray])
    return np.empty(shape, _FLOAT32) if model is None else np.empty_like(model, _FLOAT32)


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


def compiler_for(operands: Sequence[Any]) -> Callable[..., Callable[..., Any]] | None:
    """Returns `in_c` or `in_cuda`, if either takes such operands."""
    return in_c if suits_c(operands) else in_cuda if suits_cuda(operands) else None


def formula(worth: int) -> Callable[[_Function], _Function]:
    """Sends an elementwise function to C or CUDA, if an operand has so many elements.

    It does not branch on its operands, which broadcast.
    """

    def decorate(portable: Callable[..., Array]) -> Any:
        compiled_for = functools.cache(lambda compiler, count: compiler(portable, count))

        @functools.wraps(portable)
        def either(*operands: Any) -> Array:
            for x in operands:
                if type(x) is not float and x.size >= worth:
                    if compiler := compiler_for(operands):
                        return compiled_for(compiler, len(operands))(*operands)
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
