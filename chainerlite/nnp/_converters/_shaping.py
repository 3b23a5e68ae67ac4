"""Reshaping, joining, splitting and repeating."""

from __future__ import annotations

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite.backend._arrays import Shape
from chainerlite.nnp._call import Call
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter

_NONE = 2**31 - 1  # how a file writes the None of a slice


@converter("Reshape")
def reshape(x: Variable, *, shape: Shape, call: Call) -> Variable:
    if shape[:1] == (-1,) and -1 in shape[1:]:
        shape = (call.batch_size, *shape[1:])
    return F.reshape(x, shape)


@converter("Transpose")
def transpose(x: Variable, *, axes: Shape) -> Variable:
    return F.transpose(x, axes)


@converter("Concatenate")
def concatenate(x: Variable, *more: Variable, axis: int) -> Variable:
    return F.concat((x, *more), axis)


@converter("Stack")
def stack(x: Variable, *more: Variable, axis: int) -> Variable:
    return F.stack((x, *more), axis)


@converter("Split")
def split(x: Variable, *, axis: int) -> tuple[Variable, ...]:
    return F.separate(x, axis)


@converter("Slice")
def slice_(x: Variable, *, start: Shape, stop: Shape, step: Shape) -> Variable:
    if not len(start) == len(stop) == len(step) <= x.ndim:
        raise NnpError(
            f"needs start, stop and step for at most {x.ndim} axes, got {start}, {stop} and {step}"
        )
    bounds = ([None if n == _NONE else n for n in each] for each in (start, stop, step))
    return x[(..., *map(slice, *bounds))]
