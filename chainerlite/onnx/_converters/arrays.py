"""Converters for reshaping, joining, indexing and padding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite._autograd import indexing, shaping, summation
from chainerlite.functions._arrays import axes, copying, joining, padding, resampling, tiling
from chainerlite.functions._connections.embedding import EmbedID
from chainerlite.onnx._builder import Builder, Tensor
from chainerlite.onnx._registry import CONVERTERS, converter
from chainerlite.onnx._sizes import NotFreeError, Size

END = 2**62  # of any axis

CONVERTERS |= {
    shaping.Cast: lambda g, op, x: x,  # the conversion gives each result its dtype
    shaping.Detach: lambda g, op, x: x,
    copying.Copy: lambda g, op, x: x,
    joining.SelectItem: lambda g, op, x, t: selected(g, x, t),
    shaping.Reshape: lambda g, op, x: g.reshape(x, g.shapes[0]),
    shaping.Transpose: lambda g, op, x: transposed(g, x, op.axes),
    summation.BroadcastTo: lambda g, op, x: g("Expand", x, op.shape),
    indexing.Concat: lambda g, op, *xs: g("Concat", *xs, axis=op.axis),
    indexing.SplitAxis: lambda g, op, x: g(
        "Split", x, op.sizes, axis=op.axis, outputs=len(op.sizes)
    ),
    indexing.Stack: lambda g, op, *xs: stacked(g, xs, op.axis),
    indexing.Permute: lambda g, op, x, order: g("Gather", x, order.astype("q"), axis=op.axis),
    indexing.GetItem: lambda g, op, x, *indexes: item(g, x, indexing.filled(op.slices, indexes)),
    resampling._at_the_zeros: lambda g, op, position: g("Equal", position, -1),
}


def transposed(g: Builder, x: Tensor, order: Sequence[int]) -> Tensor:
    return x if list(order) == sorted(order) else g("Transpose", x, perm=list(order))


def stacked(g: Builder, xs: Sequence[Tensor], axis: int) -> Tensor:
    return g("Concat", *(g("Unsqueeze", x, [axis]) for x in xs), axis=axis)


def selected(g: Builder, x: Tensor, t: Tensor) -> Tensor:
    """Returns ``x[i, t[i]]`` for each row."""
    return g("Squeeze", g("GatherElements", x, g("Unsqueeze", t.astype("q"), [1]), axis=1), [1])


@converter(indexing.SplitAxis)
def split_axis(g: Builder, op: Any, x: Tensor) -> list[Tensor]:
    return g("Split", x, op.sizes, axis=op.axis, outputs=len(op.sizes))


@converter(indexing.Separate)
def separate(g: Builder, op: Any, x: Tensor) -> list[Tensor]:
    return [g("Gather", x, np.array(i, np.int64), axis=op.axis) for i in range(len(g.shapes))]


def _bounds(part: slice, size: Any) -> tuple[Any, Any, Any]:
    start, stop, step = part.start, part.stop, 1 if part.step is None else part.step
    is_fixed = not any(isinstance(n, Size) for n in (size, start, stop))
    if step < 0 and is_fixed and not range(size)[part]:
        return 0, 0, 1  # ONNX would move a start that lies before the axis onto it
    if isinstance(size, Size) and isinstance(stop, int) and abs(stop) >= max(size.values):
        # It may be the first of several chunks, of which no recording has had a second.
        raise NotFreeError(f"it cuts a free axis at {stop}, so the example has to be longer")
    first, last = (0, END) if step > 0 else (END, -END)
    return first if start is None else start, last if stop is None else stop, step


def _spelled_out(g: Builder, index: Sequence[Any], ndim: int) -> list[Any]:
    """Returns an entry for each axis and each None, with integer arrays in place of masks."""
    parts: list[Any] = []
    for part in index:
        if isinstance(part, bool | np.bool_) or getattr(part, "dtype", None) == np.dtype(bool):
            if getattr(part, "array", None) is None or not part.ndim:
                raise ValueError("a mask has to be a fixed array with an axis")
            parts += map(g.tensor, part.array.nonzero())
        else:
            parts.append(part)
    at = parts.index(...) if ... in parts else len(parts)
    missing = ndim - sum(part is not None and part is not ... for part in parts)
    return [*parts[:at], *[slice(None)] * missing, *parts[at + 1 :]]


def item(g: Builder, x: Tensor, index: Sequence[Any]) -> Tensor:
    """NumPy's indexing."""
    parts, sizes = _spelled_out(g, index, x.ndim), iter(x.shape)
    shape = [1 if part is None else next(sizes) for part in parts]
    if new := [i for i, part in enumerate(parts) if part is None]:
        x = g("Unsqueeze", x, new)
    cuts = {i: p for i, p in enumerate(parts) if isinstance(p, slice) and p != slice(None)}
    if cuts:
        starts, stops, steps = zip(*(_bounds(p, shape[i]) for i, p in cuts.items()), strict=True)
        x = g("Slice", x, starts, stops, list(cuts), steps)
    picks = {
        i: g.tensor(part, np.int64).astype(np.int64)
        for i, part in enumerate(parts)
        if part is not None and not isinstance(part, slice)
    }
    rank = max((parts[i].ndim for i in picks if isinstance(parts[i], Tensor)), default=0)
    if len(picks) < 2 or not rank:
        for axis in reversed(picks):
            x = g("Gather", x, picks[axis], axis=axis)
        return x
    common = g("Shape", sum(picks.values()))
    places = stacked(g, [g("Expand", each, common) for each in picks.values()], -1)
    others = [i for i in range(len(parts)) if i not in picks]
    y = g("GatherND", transposed(g, x, [*picks, *others]), places)
    marks = "".join(" " if p is None or p is ... or isinstance(p, slice) else "x" for p in index)
    before = min(picks) if len(marks.split()) == 1 else 0  # adjacent picks stay in their place
    rest = range(rank, rank + len(others))
    return transposed(g, y, [*rest[:before], *range(rank), *rest[before:]])


def _added(g: Builder, a: Tensor, shape: Any, index: Any, b: Tensor) -> Tensor:
    places = item(g, g.reshape(g.arange(math.prod(shape)), shape), index)
    dtype = np.promote_types(a.dtype, "f") if a.dtype.kind == "f" else a.dtype
    flat = (g.reshape(each, [-1]) for each in (a.astype(dtype), places, b.astype(dtype)))
    return g.reshape(g("ScatterElements", *flat, reduction="add"), shape)


@converter(joining.ScatterAdd)
def scatter_add(g: Builder, op: Any, a: Tensor, b: Tensor, *indexes: Tensor) -> Tensor:
    return _added(g, a, a.shape, indexing.filled(op.slices, indexes), b)


@converter(indexing.PutItem)
def put_item(g: Builder, op: Any, x: Tensor, *indexes: Tensor) -> Tensor:
    zeros = g("Expand", np.zeros((), x.dtype), op.shape)
    return _added(g, zeros, op.shape, indexing.filled(op.slices, indexes), x)


@converter(EmbedID)
def embed_id(g: Builder, op: Any, W: Tensor, ids: Tensor) -> Tensor:
    ids = ids.astype(np.int64)
    if op.ignore_label is None:
        return g("Gather", W, ids)
    ignored = g("Equal", ids, op.ignore_label)
    rows = g("Gather", W, g("Where", ignored, 0, ids))
    return g("Where", g("Unsqueeze", ignored, [-1]), 0, rows)


@converter(axes._permutation)
def permutation(g: Builder, op: Any, order: Tensor) -> Tensor:
    places = order.astype(np.int64)
    return g("ScatterElements", places, places, g.arange(order.shape[0])) if op.inv else order


@converter(tiling.Repeat)
def repeat(g: Builder, op: Any, x: Tensor) -> Tensor:
    counts = [op.count if i == op.axis + 1 else 1 for i in range(x.ndim + 1)]
    return g.reshape(g("Expand", g("Unsqueeze", x, [op.axis + 1]), counts), g.shapes[0])


@converter(tiling.Tile)
def tile(g: Builder, op: Any, x: Tensor) -> Tensor:
    ndim = len(g.shapes[0])
    x = g("Unsqueeze", x, range(ndim - x.ndim)) if ndim > x.ndim else x
    return g("Tile", x, [1] * (ndim - len(op.counts)) + list(op.counts)) if ndim else x


@converter(padding.Pad)
def pad(g: Builder, op: Any, x: Tensor) -> Tensor:
    if g.shapes[0] == x.shape:
        return x
    if op.mode != "constant":
        raise ValueError(f"ONNX has no padding of the mode {op.mode!r}")
    values = np.broadcast_to(op.keywords.get("constant_values", 0), (x.ndim, 2)).astype(x.dtype)
    if (values == values[0, 0]).all():
        return g("Pad", x, [pair[i] for i in (0, 1) for pair in op.widths], values[0, 0].item())
    for axis, ((before, after), (first, last)) in enumerate(zip(op.widths, values, strict=True)):
        x = g(
            "Pad", g("Pad", x, [before, 0], first.item(), [axis]), [0, after], last.item(), [axis]
        )
    return x


@converter(padding.Extend)
def extend(g: Builder, op: Any, x: Tensor) -> Tensor:
    sides = list(zip(x.shape, op.widths, strict=True))
    fits = all(isinstance(n, Size) or max(pair) < n for n, pair in sides)
    if op.mode == "edge" or (op.mode == "reflect" and fits):
        return g("Pad", x, [pair[i] for i in (0, 1) for pair in op.widths], mode=op.mode)
    for axis, (size, pair) in enumerate(sides):
        if pair != (0, 0):
            x = g("Gather", x, np.pad(np.arange(int(size)), [*map(int, pair)], op.mode), axis=axis)
    return x


@converter(padding._middle)
def middle(g: Builder, op: Any, rows: Tensor) -> Tensor:
    count = int(rows.shape[0])
    _, order = g("TopK", rows, [count // 2 + 1], axis=0, largest=0, outputs=2)
    return g("Slice", order, [(count - 1) // 2], [END])


@converter(resampling._neighbours)
def neighbours(g: Builder, op: Any, position: Tensor) -> list[Tensor]:
    whole = g("Floor", g("Where", position > -2, position, -2))
    before, last = whole.astype(np.int64) + op.border, op.size - 1 + 2 * op.border
    return [whole, g("Clip", before, 0, last), g("Clip", before + 1, 0, last)]
