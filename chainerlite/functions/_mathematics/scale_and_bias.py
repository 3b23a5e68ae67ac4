"""Multiplying and adding along chosen axes."""

from __future__ import annotations

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import reshape
from chainerlite._errors import describe, expect_integer, invalid


def _aligned(call: str, x: Operand, y: Operand, axis: int) -> Variable:
    whole, part = operands(call, x, y)
    expect_integer(call, "axis", axis)
    shape = (1,) * axis + part.shape + (1,) * (whole.ndim - axis - part.ndim)
    fits = all(n in (1, m) for n, m in zip(shape, whole.shape, strict=False))
    clashes = isinstance(x, Variable) and whole.dtype != part.dtype  # an array takes y's dtype
    if axis < 0 or len(shape) != whole.ndim or not fits or clashes:
        needs = f"y with the dtype of x, and its shape from axis {axis} on"
        raise invalid(call, needs, describe(x=whole, y=part))
    return reshape(y, shape)


def scale(x: Operand, y: Operand, axis: int = 1) -> Variable:
    """Multiplies ``x`` by factors that lie along some of its axes, such as one for each channel.

    Args:
        x: The input. The result has the same shape.
        y: The factors, of shape ``x.shape[axis : axis + y.ndim]``. A size of 1 broadcasts.
        axis: The axis of ``x`` that the first axis of ``y`` lies along. It may not be negative.
    """
    return _aligned("scale", x, y, axis) * x


def bias(x: Operand, y: Operand, axis: int = 1) -> Variable:
    """Adds to ``x`` values that lie along some of its axes, such as one for each channel.

    Args:
        x: The input. The result has the same shape.
        y: The values, of shape ``x.shape[axis : axis + y.ndim]``. A size of 1 broadcasts.
        axis: The axis of ``x`` that the first axis of ``y`` lies along. It may not be negative.
    """
    return _aligned("bias", x, y, axis) + x
