"""Sorting, searching, and picking the largest or the distinct. Of equals, the first comes first."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._autograd.op import Derived
from chainerlite._errors import normalize_axis
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module, to_host
from chainerlite.nnp._converters._axes import split_at
from chainerlite.nnp._converters._coordinates import TakeAlong, grid
from chainerlite.nnp._converters._surrogates import constant_like, straight_through
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter


def ordered(
    xp: ArrayModule, keys: Array, axis: int, falling: bool, count: int | None = None
) -> Array:
    """Returns the indexes that sort the keys, or along a last axis the first ``count`` of them."""
    return xp.argsort(-keys if falling else keys, axis, kind="stable")[..., :count]


def only_at(xp: ArrayModule, rows: Array, index: Array) -> Array:
    kept, places = xp.zeros(rows.shape, rows.dtype), (*grid(xp, index.shape)[:-1], index)
    kept[places] = rows[places]
    return kept


@converter("Sort")
def sort(x: Variable, *, axis: int, reverse: bool, with_index: bool, only_index: bool) -> Any:
    """The gradient is the true one. nnabla's applies the permutation where its inverse is due."""
    order = Derived(ordered, axis=normalize_axis("Sort", axis, x.ndim), falling=reverse)(x)
    if only_index:
        return constant_like(x, order)
    y = TakeAlong(axis)(x, order)
    return (y, constant_like(x, order)) if with_index else y


@converter("TopKData")
def top_k_data(
    x: Variable,
    *,
    k: int,
    abs: bool,
    reduce: bool,
    base_axis: int,
    largest: bool,
    with_index: bool,
) -> Any:
    """Without ``reduce``, the elements that became 0 still get their gradient."""
    batch, features = split_at(x, base_axis)
    rows = F.reshape(x, (*batch, math.prod(features)))
    if not 1 <= k <= rows.shape[-1]:
        raise NnpError(f"needs k from 1 to the {rows.shape[-1]} values of a sample, got {k}")
    best = Derived(ordered, axis=-1, falling=largest, count=k)(F.absolute(rows) if abs else rows)
    if reduce:
        y = TakeAlong()(rows, best)
    else:
        y = straight_through(x, F.reshape(Derived(only_at)(rows, best), x.shape))
    return (y, constant_like(x, best)) if with_index else y


def searched(xp: ArrayModule, rows: Array, values: Array, right: bool) -> Array:
    """Bisects all the rows at once, which ``searchsorted`` would need a call for each to do."""
    n = rows.shape[-1]
    found = xp.zeros(values.shape, np.int64)
    for bit in reversed(range(n.bit_length())):
        further = xp.minimum(found + 2**bit, n)
        last = xp.take_along_axis(rows, further - 1, -1)
        found = xp.where(last <= values if right else last < values, further, found)
    return found


@converter("SearchSorted")
def search_sorted(rows: Variable, values: Variable, *, right: bool) -> Variable:
    if not rows.ndim or rows.ndim != values.ndim or rows.shape[:-1] != values.shape[:-1]:
        raise NnpError("needs inputs whose shapes differ only in the last size")
    return constant_like(values, Derived(searched, right=right)(rows, values))


@converter("Unique")
def unique(
    x: Variable,
    *,
    flatten: bool,
    axis: int,
    sorted: bool,
    with_index: bool,
    with_inverse: bool,
    with_counts: bool,
) -> list[Array]:
    """It runs on the host, since the sizes of its results mean a wait anyway."""
    array = to_host(x.array).ravel() if flatten else to_host(x.array)
    axis = 0 if flatten else normalize_axis("Unique", axis, x.ndim)
    _, first, inverse, counts = np.unique(array, True, True, True, axis if array.ndim > 1 else None)
    inverse = inverse.ravel()  # NumPy 2.0.0 gives it more axes
    if not sorted:
        order = first.argsort()
        first, inverse, counts = first[order], order.argsort()[inverse], counts[order]
    asked = [first] * with_index + [inverse] * with_inverse + [counts] * with_counts
    return [constant_like(x, each) for each in (array.take(first, axis), *asked)]


def among_largest(scores: Array, count: Any) -> Array:
    """Marks the ``count`` largest along the last axis. Of equal ones the earlier come first."""
    return ordered(get_array_module(scores), scores, -1, falling=True).argsort() < count
