"""Rebuilds an array that the model makes anew for each size of a free axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite._trace.graph import is_same
from chainerlite.onnx._builder import Builder, Tensor
from chainerlite.onnx._sizes import NotFreeError, Size, merged, size_of

Arrays = Sequence[np.ndarray]  # one from each recording


def rebuilt(g: Builder, arrays: Arrays) -> Tensor:
    shape = merged([x.shape for x in arrays])
    if (table := arrays[0].base) is not None and all(_leads(table, x) for x in arrays):
        return g("Slice", table, [0] * table.ndim, shape)
    for axis, size in enumerate(shape):
        if isinstance(size, Size) and all(x.size for x in arrays):
            slices = [x.take([0], axis) for x in arrays]
            if all((x == first).all() for x, first in zip(arrays, slices, strict=True)):
                return g("Expand", rebuilt(g, slices), shape)
    if all(is_same(arrays[0], x) for x in arrays):
        return g.tensor(arrays[0])
    flat = [x.ravel() for x in arrays]
    for kind in _progression, _triangle, _reordering:
        if (y := kind(g, flat, shape)) is not None:
            return g.reshape(y.astype(arrays[0].dtype), shape)
    raise NotFreeError("it uses an array whose values follow a free axis by no known rule")


def _leads(table: Any, x: np.ndarray) -> bool:
    """Says whether ``x`` was cut from the start of the table, as positions' codes are."""
    is_view = x.base is table and isinstance(table, np.ndarray) and x.ndim == table.ndim
    return is_view and x.__array_interface__ == table[*map(slice, x.shape)].__array_interface__


def _progression(g: Builder, flat: Arrays, shape: Any) -> Tensor | None:
    """Whole numbers at even steps, or a single one."""
    longest = max(flat, key=len)
    if not all(x.size and np.isfinite(x).all() for x in flat):
        return None
    step = int(longest[1]) - int(longest[0]) if len(longest) > 1 else 0
    if not all((x == int(x[0]) + step * np.arange(len(x))).all() for x in flat):
        return None
    return g.arange(math.prod(shape)) * step + size_of(x[0] for x in flat)


def _triangle(g: Builder, flat: Arrays, shape: Any) -> Tensor | None:
    """A square with one value below its diagonal, one on it and one above, such as a mask."""
    sides = [n for n in shape if n != 1]
    if len(sides) != 2 or sides[0] != sides[1]:
        return None
    longest = max(flat, key=len)
    values = longest[[math.isqrt(len(longest)), 0, 1]]
    for x in flat:
        places = np.arange(math.isqrt(len(x)))
        if not is_same(x, values[np.sign(places - places[:, None]).ravel() + 1]):
            return None
    line = g.arange(sides[0])
    return g("Gather", values, g("Sign", line - g("Unsqueeze", line, [1])) + 1)


def _reordering(g: Builder, flat: Arrays, shape: Any) -> Tensor | None:
    """The places of a matrix, transposed or upside down, as recurrent layers order their rows."""
    if flat[0].dtype.kind != "i" or not all(x.size for x in flat):
        return None
    steps = np.diff(max(flat, key=len))
    run = int(np.argmax(np.append(steps != steps[:1], True))) + 1
    for columns in list[Any]([run, *g._axes]):
        widths = getattr(columns, "values", [columns] * len(flat))
        if not all(n and len(x) % n == 0 for x, n in zip(flat, widths, strict=True)):
            continue
        tables = [x.reshape(-1, n) for x, n in zip(flat, widths, strict=True)]
        rows = size_of(map(len, tables))
        if all((x[::-1].ravel() == np.arange(x.size)).all() for x in tables):
            return g("Unsqueeze", (rows - 1 - g.arange(rows)) * columns, [1]) + g.arange(columns)
        if all((x.T.ravel() == np.arange(x.size)).all() for x in tables):
            return g("Unsqueeze", g.arange(rows), [1]) + g.arange(columns) * rows
    return None
