"""Numbers that follow a free axis, known by their values in several recordings."""

from __future__ import annotations

import dataclasses
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from chainerlite._kernels.packing import Layout
from chainerlite._trace.graph import is_same


class NotFreeError(ValueError):
    """What follows a free axis in a way that the file could not."""


def _by_recording(operation: Callable[[int, int], int], swapped: bool = False) -> Any:
    def method(self: Size, other: Any) -> Any:
        if not isinstance(other, Size | int | np.integer):
            return NotImplemented
        pair = self.values, getattr(other, "values", itertools.repeat(other))
        return size_of(map(operation, *(pair[::-1] if swapped else pair)))

    return method


@dataclasses.dataclass(frozen=True)
class Size:
    """An integer that differs between the recordings. Arithmetic gives an int if it does not."""

    values: tuple[int, ...]

    __add__ = __radd__ = _by_recording(operator.add)
    __mul__ = __rmul__ = _by_recording(operator.mul)
    __sub__, __rsub__ = _by_recording(operator.sub), _by_recording(operator.sub, True)
    __floordiv__ = _by_recording(operator.floordiv)
    __rfloordiv__ = _by_recording(operator.floordiv, True)
    __mod__ = _by_recording(operator.mod)

    def __neg__(self) -> Any:
        return 0 - self

    def refuse(self, *other: Any) -> NoReturn:
        raise NotFreeError("ONNX needs a fixed number where it has one that follows a free axis")

    __index__ = __float__ = __bool__ = __lt__ = __le__ = __gt__ = __ge__ = refuse


def size_of(values: Iterable[Any]) -> Any:
    found = tuple(map(int, values))
    return found[0] if len(set(found)) == 1 else Size(found)


class Formula(NamedTuple):
    """``prod(factors) * scale // divisor + shift``"""

    factors: tuple[Size, ...]
    scale: int = 1
    divisor: int = 1
    shift: int = 0


def formula_for(size: Size, known: Sequence[Size]) -> Formula | None:
    """Returns the simplest that gives ``size`` in every recording."""
    if size in known:
        return Formula((size,))
    for count in 1, 2, 3:
        for factors in itertools.combinations_with_replacement(known, count):
            product: Any = math.prod(factors)
            points = sorted(set(zip(getattr(product, "values", ()), size.values, strict=False)))
            if len(points) < 3 or points[0][0] == points[-1][0]:  # any two lie on a line
                continue
            (x0, y0), (x1, y1) = points[0], points[-1]
            slope, common = (y1 - y0) // (x1 - x0), math.gcd(x1, y1)
            guesses = (slope, 1, y0 - slope * x0), (y1 // common, x1 // common, 0)
            for scale, divisor, shift in (*guesses, (1, x1 // (y1 or 1) or 1, 0)):
                if product * scale // divisor + shift == size:
                    return Formula(factors, scale, divisor, shift)
    return None


class Grid(NamedTuple):
    """The layout of sequences that all have one length."""

    steps: Any
    batch: Any


def _is_grid(layout: Any) -> bool:
    return isinstance(layout, Layout) and (
        set(layout.batch_sizes) == {layout.batch} and bool((np.diff(layout.places) == 1).all())
    )


def merged(values: Sequence[Any]) -> Any:
    """Returns one setting for those of all the recordings, with a Size where they differ."""
    first = values[0]
    if all(map(_is_grid, values)):
        return Grid(*merged([(len(each.batch_sizes), each.batch) for each in values]))
    if all(is_same(first, each) for each in values) and not isinstance(first, dict):
        return first
    if all(isinstance(x, int | float | np.number) and float(x).is_integer() for x in values):
        return size_of(values)
    if all(type(each) is type(first) for each in values):
        if isinstance(first, slice):
            return slice(*merged([(each.start, each.stop, each.step) for each in values]))
        if dataclasses.is_dataclass(first) and not isinstance(first, type):
            return dataclasses.replace(first, **merged([vars(each) for each in values]))
        if isinstance(first, dict) and all(each.keys() == first.keys() for each in values):
            return {key: merged([each[key] for each in values]) for key in first}
        if isinstance(first, tuple | list) and len(set(map(len, values))) == 1:
            parts = map(merged, zip(*values, strict=True))
            return getattr(first, "_make", type(first))(parts)
    raise NotFreeError("it has a setting that changes with a free axis, and is no whole number")
