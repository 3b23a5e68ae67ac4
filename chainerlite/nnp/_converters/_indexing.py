"""Gathering and scattering, by indexes and by masks."""

from __future__ import annotations

import math

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Parameter, Variable
from chainerlite._autograd.summation import broadcasts
from chainerlite._errors import expect_same_shape, normalize_axis
from chainerlite.backend._arrays import Array, Shape
from chainerlite.nnp._call import Call, is_updating
from chainerlite.nnp._converters._coordinates import (
    as_integers,
    can_check,
    flat_index,
    grid,
    in_range,
    put,
    spoiled,
    take,
    trailed,
)
from chainerlite.nnp._converters._surrogates import constant_like, on_values, straight_through
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter, declare


@converter("Gather")
def gather(x: Variable, indices: Variable, *, axis: int, batch_dims: int, call: Call) -> Variable:
    axis = normalize_axis("Gather", axis, x.ndim)
    count = batch_dims + indices.ndim * (batch_dims < 0)
    if not 0 <= count <= min(axis, indices.ndim) or x.shape[:count] != indices.shape[:count]:
        raise NnpError(f"needs both inputs to share batch_dims {batch_dims} before axis {axis}")
    spread = (*x.shape[:count], *[1] * (axis - count), *indices.shape[count:])
    index, bad = in_range([as_integers(indices).reshape(spread)], x.shape[axis:])
    if axis and not count:  # so that no index depends on the size of the batch
        y = F.moveaxis(x, axis, 0)[F.reshape(index[0], indices.shape)]
        own = range(indices.ndim)
        return spoiled(F.moveaxis(y, tuple(own), tuple(axis + i for i in own)), bad)
    before = [
        trailed(each, each.ndim + len(spread) - axis) for each in grid(call.xp, x.shape[:axis])
    ]
    return spoiled(take(x, [*before, *index]), bad)


def _coordinates(indices: Variable, shape: Shape) -> tuple[list[Variable], Variable | None]:
    if not indices.ndim or not 1 <= len(indices) <= len(shape):
        raise NnpError(f"needs 1 to {len(shape)} coordinates along the first axis of the indices")
    return in_range(F.separate(as_integers(indices)), shape)


@converter("GatherNd")
def gather_nd(x: Variable, indices: Variable) -> Variable:
    coordinates, bad = _coordinates(indices, x.shape)
    return spoiled(take(x, coordinates), bad)


def _written_to(out: Variable | None, y: Variable) -> Variable:
    """nnabla scatters in place, so a parameter keeps the result for the next pass."""
    if isinstance(out, Parameter) and is_updating():
        Call.store(out, y)
    return y


@converter("ScatterNd")
def scatter_nd(
    x: Variable,
    indices: Variable,
    out: Variable | None = None,
    *,
    shape: Shape,
    add: bool,
    call: Call,
) -> Variable:
    """Without ``add`` the last value for a place stays, yet each gets that place's gradient.

    ``out`` gets its true gradient, where nnabla gives it none.
    """
    shape = call.shape(shape) if shape or out is None else out.shape
    if out is not None and out.shape != shape:
        raise NnpError(f"needs a third input of shape {shape}")
    coordinates, bad = _coordinates(indices, shape)
    if x.shape != (needed := (*indices.shape[1:], *shape[len(indices) :])):
        raise NnpError(f"needs data of shape {needed} for these indices and shape {shape}")
    if add:
        y = put(spoiled(x, bad), coordinates, shape)
        return y if out is None else _written_to(out, out + y)
    xp, places = call.xp, flat_index(coordinates, shape).array
    turns = xp.arange(places.size, dtype=np.int32).reshape(places.shape)
    last = xp.full(math.prod(shape[: len(indices)]), -1, np.int32)
    xp.maximum.at(last, places, turns)  # on a GPU, plain assignment would keep any one of them
    x = straight_through(x, xp.where(trailed(last[places] == turns, x.ndim), x.array, 0))
    y = put(spoiled(x, bad), coordinates, shape)
    if out is None:
        return y
    written = (last >= 0).reshape(shape[: len(indices)])
    return _written_to(out, F.where(trailed(written, y.ndim), y, out))


@converter("ScatterAdd")
def scatter_add(
    x: Variable, indices: Variable, addend: Variable, *, axis: int, call: Call
) -> Variable:
    axis = normalize_axis("ScatterAdd", axis, x.ndim)
    sizes = zip(indices.shape, addend.shape, x.shape, strict=False)
    if not x.ndim == indices.ndim == addend.ndim or any(
        n > most or (n > room and i != axis) for i, (n, most, room) in enumerate(sizes)
    ):
        raise NnpError(f"needs indices that fit in the last input, and but for axis {axis} in x0")
    coordinates = grid(call.xp, indices.shape)
    (coordinates[axis],), bad = in_range([as_integers(indices)], x.shape[axis:])
    return x + put(spoiled(addend[tuple(map(slice, indices.shape))], bad), coordinates, x.shape)


def _leading_mask(mask: Variable, shape: Shape) -> Variable:
    if mask.shape != shape[: mask.ndim]:
        raise NnpError(f"needs a mask with the leading sizes of {shape}, got {mask.shape}")
    return on_values("not_equal", mask, 0)


@converter("Where")
def where(condition: Variable, a: Variable, b: Variable) -> Variable:
    expect_same_shape("Where", x_true=a, x_false=b)
    return F.where(trailed(_leading_mask(condition, a.shape), a.ndim), a, b)


@converter("BoolGather")
def bool_gather(x: Variable, mask: Variable) -> Variable:
    """The axes after the mask's become one, as in nnabla, so that what follows in a file fits."""
    y = x[_leading_mask(mask, x.shape)]
    return F.reshape(y, (len(y), math.prod(y.shape[1:]))) if y.ndim > 2 else y


@converter("BoolScatter")
def bool_scatter(
    x: Variable, mask: Variable, out: Variable | None = None, *, call: Call
) -> Variable:
    """Spare rows are left out. Too few are an error, where nnabla repeats the last."""
    xp, shape = call.xp, call.shape((*mask.shape, *x.shape[1:]))
    if not x.ndim or (out is not None and out.shape != shape):
        raise NnpError(f"needs an input with rows, and any third one of shape {shape}")
    chosen = _leading_mask(mask, shape).array
    counts = chosen.ravel().cumsum().reshape(mask.shape)
    bad = chosen & (counts > len(x))
    if can_check(chosen) and bad.any():
        raise NnpError(f"needs a row for each of the mask's {int(counts.max())} places")
    if len(x):
        rows = take(x, [xp.clip(counts - 1, 0, len(x) - 1)])
    else:
        rows = Variable(xp.zeros(shape, x.dtype))
    rest = xp.zeros((), x.dtype) if out is None else out
    y = F.where(trailed(chosen, len(shape)), rows, rest)
    return _written_to(out, spoiled(y, None if can_check(chosen) else bad))


@converter("BoolFill")
def bool_fill(x: Variable, mask: Variable, *, value: float, call: Call) -> Variable:
    if not broadcasts(mask.shape, x.shape):
        raise NnpError("needs a mask that broadcasts to the data")
    return F.where(on_values("not_equal", mask, 0), call.xp.full((), value, x.dtype), x)


@converter("NonZero")
def nonzero(x: Variable, *, call: Call) -> Array:
    return constant_like(x, call.xp.argwhere(x.array).T)


declare("Assign", writes_to_input=True)


@converter("Assign")
def assign(destination: Variable, source: Variable) -> Variable:
    """The gradient goes to the destination, as in nnabla, so that is not marked as state."""
    expect_same_shape("Assign", dst=destination, src=source)
    y = straight_through(destination, source * 1)
    if is_updating():
        Call.store(destination, y)
    return y
