"""Reshaping, joining, splitting, repeating and padding."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._errors import expect_choice, normalize_axis
from chainerlite.backend._arrays import Array, Shape, get_array_module
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._coordinates import grid, take, trailed
from chainerlite.nnp._converters._settings import for_last_axes
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter

PAD_MODES = "constant", "reflect", "repeat"
_NONE = 2**31 - 1  # how a file writes the None of a slice


@converter("Reshape")
def reshape(x: Variable, *, shape: Shape, call: Call) -> Variable:
    if shape[:1] == (-1,) and -1 in shape[1:]:
        shape = (call.batch_size, *shape[1:])
    return F.reshape(x, shape)


@converter("Transpose")
def transpose(x: Variable, *, axes: Shape) -> Variable:
    """Negative axes count from the end, where nnabla gives an empty result."""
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
    """Bounds beyond the ends stop there, as in Python. nnabla reads outside the array for some."""
    if not len(start) == len(stop) == len(step) <= x.ndim:
        raise NnpError(
            f"needs start, stop and step for at most {x.ndim} axes, got {start}, {stop} and {step}"
        )
    bounds = ([None if n == _NONE else n for n in each] for each in (start, stop, step))
    return x[(..., *map(slice, *bounds))]


@converter("Flip")
def flip(x: Variable, *, axes: Shape) -> Variable:
    flipped = {normalize_axis("axes", axis, x.ndim) for axis in axes}
    return x[tuple(slice(None, None, -1 if i in flipped else 1) for i in range(x.ndim))]


@converter("Broadcast")
def broadcast(x: Variable, *, shape: Shape, call: Call) -> Variable:
    return F.broadcast_to(x, call.shape(shape))


@converter("BroadcastTo")
def broadcast_to(like: Variable, x: Variable, *, axis: int) -> Variable:
    """It has the true gradient, where nnabla has none."""
    if axis > like.ndim - x.ndim:
        raise NnpError(f"axis {axis} leaves no room for the {x.ndim} axes of the second input")
    return F.broadcast_to(x if axis < 0 else trailed(x, like.ndim - axis), like.shape)


def _expect_room(sizes: Iterable[int], call: Call) -> None:
    """An empty axis counts as 1, since the work is done for one axis at a time."""
    call.shape([max(n, 1) for n in sizes])


@converter("Tile")
def tile(x: Variable, *, reps: Shape, call: Call) -> Variable:
    pairs = [*itertools.zip_longest(x.shape[::-1], reps[::-1], fillvalue=1)]
    _expect_room((n * count for n, count in pairs[::-1]), call)
    return F.tile(x, reps)


@converter("Meshgrid")
def meshgrid(x: Variable, *more: Variable, ij_indexing: bool, call: Call) -> list[Variable]:
    xs = x, *more
    if any(each.ndim != 1 for each in xs):
        raise NnpError("needs inputs with one axis")
    axes = list(range(len(xs)))
    if more and not ij_indexing:
        axes[:2] = 1, 0
    shape = call.shape([len(xs[axis]) for axis in axes])
    pairs = zip(xs, axes, strict=True)
    return [F.broadcast_to(trailed(each, len(xs) - axis), shape) for each, axis in pairs]


@converter("Pad")
def pad(
    x: Variable, *, pad_width: Shape, mode: str, constant_value: float = 0, call: Call
) -> Variable:
    expect_choice("Pad", "mode", mode, *PAD_MODES)
    widths = for_last_axes("pad_width", pad_width, x, each=2)
    if min(widths, default=0) < 0:
        raise NnpError(f"needs a pad_width of 0 or more, got {pad_width}")
    if not any(widths):
        return x
    pairs = list(zip(widths[::2], widths[1::2], strict=True))
    axes = list(zip(x.shape, pairs, strict=True))
    _expect_room((n + sum(pair) for n, pair in axes), call)
    if mode == "constant":
        return F.pad(x, pairs, mode, constant_values=constant_value)
    copying: Any = "edge" if mode == "repeat" else mode
    if all(max(pair) <= n for n, pair in axes):
        return F.pad(x, pairs, copying)
    # F.pad copies block by block, and a border far wider than the input has too many.
    sources = [call.xp.asarray(np.pad(np.arange(n), pair, copying)) for n, pair in axes]
    return take(x, [trailed(each, x.ndim - axis) for axis, each in enumerate(sources)])


def shifted(x: Variable, shifts: Sequence[Array], border_mode: str, fill: float = 0) -> Variable:
    """Returns ``y[i] = x[i - shift]``. Each axis has a number, or an array that broadcasts."""
    if not x.ndim or not x.size:
        return x
    xp = get_array_module(x)
    sources, inside = [], xp.ones((), bool)
    for places, shift, n in zip(grid(xp, x.shape), shifts, x.shape, strict=True):
        if border_mode == "reflect":  # nnabla loses the pattern for a shift beyond 2 * n
            turned = (places - shift % (2 * n)) % (2 * n)
            sources.append(xp.minimum(turned, 2 * n - 1 - turned))
        else:
            sources.append(xp.clip(places - shift, 0, n - 1))
        if border_mode == "constant":
            inside = inside & (sources[-1] == places - shift)
    y = take(x, sources)
    return F.where(inside, y, xp.full((), fill, x.dtype)) if border_mode == "constant" else y


@converter("Shift")
def shift(x: Variable, *, shifts: Shape, border_mode: str) -> Variable:
    expect_choice("Shift", "border_mode", border_mode or "nearest", "nearest", "reflect")
    return shifted(x, for_last_axes("shifts", shifts, x), border_mode)
