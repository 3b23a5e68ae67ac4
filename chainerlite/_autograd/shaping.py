"""The ops that give the same values another shape or dtype."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from chainerlite._autograd.op import Constant, Op, Operand, operands
from chainerlite._autograd.variable import Variable, as_variable
from chainerlite._errors import InvalidType, describe, invalid, normalize_axis
from chainerlite.backend._arrays import Array, ArrayModule, Shape
from chainerlite.configuration import config

_FLOAT16, _FLOAT32 = np.dtype(np.float16), np.dtype(np.float32)


class Rearrangement(Op):
    """An op that takes any dtype, and whose public function has checked the rest."""

    check: Callable[..., None] = Op.accept


def as_shape(call: str, shape: Any) -> Shape:
    sizes = tuple(shape) if type(shape) is tuple or np.iterable(shape) else (shape,)
    try:
        return tuple(map(operator.index, sizes))
    except TypeError:
        raise TypeError(f"{call}: shape must be made of integers, got {shape!r}") from None


class NoSuchAxisError(InvalidType, AxisError):
    """It is a fault of shape, but Chainer lets NumPy's error through."""


def numpy_axis(call: str, axis: int, ndim: int) -> int:
    """`normalize_axis` for the functions in which Chainer leaves the error to NumPy."""
    if isinstance(axis, (int, np.integer)) and not -ndim <= axis < ndim:
        raise invalid(
            call, f"an axis of a {ndim}-dimensional array", f"axis {axis}", kind=NoSuchAxisError
        )
    return normalize_axis(call, axis, ndim)


class Reshape(Rearrangement):
    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return x.reshape(self.shape)

    def vjp(self, gy: Operand) -> Any:
        return gy.reshape(self.inputs[0].shape)


def reshape(x: Operand, shape: Any) -> Variable:
    """Gives the elements of ``x``, in row-major order, another shape.

    ``shape`` must hold as many elements as ``x``. One of its sizes may be -1, which stands for
    whatever is left. The result shares the memory of ``x`` where it can.

    >>> x = np.zeros((8, 3, 4, 4), np.float32)
    >>> F.reshape(x, (8, -1)).shape
    (8, 48)
    """
    (array,) = operands("reshape", x)
    shape = as_shape("reshape", shape)
    if shape == array.shape:
        return as_variable(x)
    sizes = [size for size in shape if size >= 0]
    known, free = math.prod(sizes), len(shape) - len(sizes)
    if not (known == array.size if free == 0 else free == 1 and known and not array.size % known):
        raise invalid("reshape", f"x with as many elements as shape {shape}", describe(x=array))
    return Reshape(shape)(x)


class Transpose(Rearrangement):
    def __init__(self, axes: Sequence[int]) -> None:
        self.axes = tuple(axes)

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return x.transpose(self.axes)

    def vjp(self, gy: Operand) -> Any:
        return gy.transpose(sorted(range(gy.ndim), key=self.axes.__getitem__))


def transpose(x: Operand, axes: Any = None) -> Variable:
    """Puts the axes of ``x`` in another order, without copying.

    Axis ``i`` of the result is axis ``axes[i]`` of ``x``, so ``axes`` must name each one once.
    With None the axes are reversed.

    >>> images = np.zeros((8, 32, 24, 3), np.float32)
    >>> F.transpose(images, (0, 3, 1, 2)).shape
    (8, 3, 32, 24)
    """
    (array,) = operands("transpose", x)
    if axes is None:
        return Transpose(range(array.ndim)[::-1])(x)
    order = [numpy_axis("transpose", axis, array.ndim) for axis in as_shape("transpose", axes)]
    if len(set(order)) < len(order):
        raise ValueError(f"transpose: needs each axis once, got {axes}")
    if len(order) != array.ndim:
        raise ValueError(f"transpose: needs all {array.ndim} axes of x, got {axes}")
    return Transpose(order)(x)


def swap_last_axes(x: Operand) -> Operand:
    *leading, rows, columns = range(x.ndim)
    return Transpose((*leading, columns, rows)).on(x)


class Cast(Rearrangement):
    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.asarray(x).astype(self.dtype, copy=False)

    def vjp(self, gy: Operand) -> Any:
        return gy if self.dtype.kind == "f" else None


def as_dtype(x: Operand, dtype: Any) -> Variable:
    """`cast` for composed functions, which adds no op where ``x`` has that dtype already."""
    return as_variable(x) if x.dtype == dtype else Cast(np.dtype(dtype))(x)


class Detach(Constant, Cast):
    """Gives an input that gets no gradient a dtype."""


def as_wide(x: Operand) -> Variable:
    """Returns float16 as float32, since its squares overflow from 256."""
    return as_dtype(x, np.promote_types(x.dtype, np.float32))


def wide(x: Operand) -> Operand:
    """`as_wide` inside a gradient, where an array stays an array."""
    return Cast(_FLOAT32).on(x) if x.dtype == _FLOAT16 else x


def cast(x: Operand, typ: Any) -> Variable:
    """Converts ``x`` to the dtype ``typ``, such as ``numpy.float16`` or ``"int32"``.

    The gradient is converted back between floating-point types. None flows through any other.
    """
    operands("cast", x)
    # In a graph the result is always a new Variable, so that it has a gradient of its own.
    return Cast(np.dtype(typ))(x) if config.enable_backprop else as_dtype(x, typ)
