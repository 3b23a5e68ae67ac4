"""Adding a border to an array."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import numpy as np

from chainerlite._autograd import Derived, Operand, Variable
from chainerlite._autograd.indexing import Concat, GetItem
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import Rearrangement, as_dtype, as_wide
from chainerlite._autograd.summation import average, broadcast_to
from chainerlite._errors import describe
from chainerlite._kernels.formulas import LARGE, copy_into
from chainerlite._kernels.layout import empty_like
from chainerlite._kernels.products import sum_over, widened
from chainerlite.backend._arrays import Array, ArrayModule, Shape, on_its_device
from chainerlite.functions._mathematics import reduction

Widths: TypeAlias = tuple[tuple[int, int], ...]  # before and after, for each axis
Index: TypeAlias = tuple[slice, ...]

# The modes whose border is a copy of other elements, and the keywords that they take.
_COPYING = {"edge": (), "wrap": (), "reflect": ("reflect_type",), "symmetric": ("reflect_type",)}
# Those whose border is computed from the elements, and the keyword that each takes.
_COMPUTING = dict.fromkeys(["maximum", "minimum", "mean", "median"], "stat_length")
_COMPUTING["linear_ramp"] = "end_values"


def _inside(shape: Shape, widths: Widths) -> Index:
    return tuple([slice(first, first + n) for n, (first, _) in zip(shape, widths, strict=True)])


@functools.lru_cache(maxsize=256)
def _copies(shape: Shape, widths: Widths, mode: Any) -> list[tuple[int, Index, Index]]:
    """Returns the axis, the target and the source of each block copy that fills the border."""
    copies = []
    for axis, (size, (before, after)) in enumerate(zip(shape, widths, strict=True)):
        leading = (slice(None),) * axis
        sources = np.pad(np.arange(before, before + size), (before, after), mode).tolist()
        for start, end in (0, before), (before + size, len(sources)):
            while start < end:
                stop = start + 1
                step = sources[stop] - sources[start] if stop < end else 0
                while stop < end and sources[stop] - sources[stop - 1] == step:
                    stop += 1
                first, past = sources[start], sources[stop - 1] + step
                source = (
                    slice(first, past if past >= 0 else None, step)
                    if step
                    else slice(first, first + 1)
                )
                copies.append((axis, (*leading, slice(start, stop)), (*leading, source)))
                start = stop
    return copies


def _with_room(x: Array, widths: Widths) -> Array:
    """Returns ``x`` inside a border that has no values yet."""
    y = empty_like(x, [n + sum(pair) for n, pair in zip(x.shape, widths, strict=True)])
    copy_into(y[(*_inside(x.shape, widths), ...)], x)
    return y


class Extend(Rearrangement):
    """Pads with copies of the input's own elements."""

    name = "pad"

    def __init__(self, widths: Widths, mode: str) -> None:
        self.widths = widths
        self.mode = mode

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        y = _with_room(x, self.widths)
        for _, target, source in _copies(x.shape, self.widths, self.mode):
            y[target] = y[source]  # the corners come right with the last axis that they are on
        return y

    def vjp(self, gy: Operand) -> Any:
        return Fold(self.inputs[0].shape, self.widths, self.mode).on(gy)


class Fold(Rearrangement):
    """Removes the border that `Extend` gives to a shape, and adds it to where it came from."""

    def __init__(self, shape: Shape, widths: Widths, mode: str) -> None:
        self.shape = shape
        self.widths = widths
        self.mode = mode

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        y = widened(x).copy("K")
        for axis, target, source in _copies(self.shape, self.widths, self.mode):
            border, total = y[target], y[source]
            total += border if border.shape == total.shape else sum_over(border, (axis,), True)
        return y[_inside(self.shape, self.widths)].astype(x.dtype, copy=False)

    def vjp(self, gy: Operand) -> Any:
        return Extend(self.widths, self.mode).on(gy)


class Pad(Rearrangement):
    """Pads with values that count as constants."""

    def __init__(self, widths: Widths, mode: Any, keywords: dict[str, Any]) -> None:
        self.widths = widths
        self.mode = mode
        self.keywords = keywords

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        if self.mode == "constant" and not self.keywords and x.size >= LARGE:
            y = _with_room(x, self.widths)
            for axis, (before, _) in enumerate(self.widths):
                for side in slice(before), slice(before + x.shape[axis], None):
                    y[(slice(None),) * axis + (side,)] = 0
            return y
        if self.mode == "median" and xp is not np:  # which CuPy lacks; floats do not come here
            return xp.asarray(self.compute(np, x.get()))
        try:
            return xp.pad(x, self.widths or 0, self.mode, **self.keywords)
        except ValueError as error:
            raise ValueError(f"pad: cannot pad {describe(x=x)}: {error}") from None

    def vjp(self, gy: Operand) -> Any:
        return GetItem(_inside(self.inputs[0].shape, self.widths)).on(gy)


def _widths(pad_width: Any, x: Array) -> Widths:
    given = np.asarray(pad_width)
    if given.dtype.kind not in "iu":
        raise TypeError(f"pad: pad_width must be made of integers, got {pad_width!r}")
    if given.size <= 2 and given.shape != (2, 1):  # the same for every axis, however it is nested
        given = given.ravel()
    try:
        pairs = np.broadcast_to(given, (x.ndim, 2)).tolist()
    except ValueError:
        needs = f"one width, one pair, or a pair for each axis of {describe(x=x)}"
        raise ValueError(f"pad: needs {needs}, got {pad_width!r}") from None
    if (given < 0).any():
        raise ValueError(f"pad: needs widths of 0 or more, got {pad_width!r}")
    return tuple(map(tuple, pairs))


def _oddly_reflected(x: Operand, widths: Widths, mode: str) -> Variable:
    """Mirrors the values too, about the one at the edge, for at most one period at a time."""
    for axis, (period, (before, after)) in enumerate(zip(x.shape, widths, strict=True)):
        period = max(period - (mode == "reflect"), 1)
        while before or after:
            step = min(before, period), min(after, period)
            some = tuple([step if i == axis else (0, 0) for i in range(x.ndim)])
            edge = Extend(some, "edge")(x)
            x = edge + (edge - Extend(some, mode)(x))
            before, after = before - step[0], after - step[1]
    return x


def _middle(xp: ArrayModule, rows: Array) -> Array:
    return rows.argsort(0)[(len(rows) - 1) // 2 : len(rows) // 2 + 1]


def _border(rows: Variable, width: int, mode: str, setting: Any) -> Variable:
    """Returns the border beside ``rows[0]``, from the outside in."""
    xp, shape = rows.xp, (width, *rows.shape[1:])
    if mode == "linear_ramp":
        ramp = xp.arange(1, width, dtype=rows.dtype).reshape(-1, *[1] * (rows.ndim - 1)) / width
        end = xp.full((1, *shape[1:]), setting or 0, rows.dtype)
        return Concat(0)(end, rows[:1] * ramp + end * (1 - ramp))
    rows = rows[: None if setting is None else round(setting)]
    if mode == "median":
        rows = rows[Derived(_middle)(rows), *np.indices(shape[1:], sparse=True)]
    statistic = {"maximum": reduction.max, "minimum": reduction.min}.get(mode, average)
    return broadcast_to(statistic(rows, 0), shape)


@on_its_device
def _with_computed_border(x: Operand, widths: Widths, mode: str, setting: Any) -> Variable:
    try:
        settings = np.broadcast_to(np.asarray(setting), (x.ndim, 2)).tolist()
    except ValueError:
        needs = f"one value, one pair, or a pair for each axis of {describe(x=x)}"
        raise ValueError(f"pad: {_COMPUTING[mode]} needs {needs}, got {setting!r}") from None
    y = as_wide(x)
    for (before, after), (first, last) in zip(widths, settings, strict=True):
        parts = [_border(y, before, mode, first)] if before else []
        parts += [y, _border(y[::-1], after, mode, last)[::-1]] if after else [y]
        y = Concat(0)(*parts).transpose(*range(1, x.ndim), 0)  # which puts the next axis first
    return as_dtype(y, x.dtype)


def pad(x: Operand, pad_width: Any, mode: Any, **keywords: Any) -> Variable:
    """Adds a border around an array, as ``numpy.pad`` does.

    The gradient of the border goes to the elements that it came from, unless ``mode`` is a
    function.

    Args:
        x: The input. Each axis grows by its two widths.
        pad_width: One width, a pair (before, after), or a pair for each axis. The first two forms
            pad every axis, that of the batch too.
        mode: What fills the border: "constant", "edge", "reflect", "symmetric", "wrap",
            "linear_ramp", "maximum", "minimum", "mean", "median", or a function.
        **keywords: NumPy's options for that mode, such as ``constant_values``.

    >>> F.pad(np.float32([1, 2, 3]), (2, 1), "reflect").array.tolist()
    [3.0, 2.0, 1.0, 2.0, 3.0, 2.0]
    """
    (array,) = operands("pad", x)
    widths = _widths(pad_width, array)
    is_computed = mode in _COMPUTING and set(keywords) <= {_COMPUTING[mode]}
    if is_computed and array.dtype.kind == "f" and array.size and any(map(any, widths)):
        return _with_computed_border(x, widths, mode, keywords.get(_COMPUTING[mode]))
    copying = mode in _COPYING and all(key in _COPYING[mode] for key in keywords)
    if not (copying and array.size and any(map(any, widths))):
        return Pad(widths, mode, keywords)(x)
    if keywords.get("reflect_type") == "odd":
        return _oddly_reflected(x, widths, mode)
    return Extend(widths, mode)(x)
