"""Sorting, searching, and picking the largest or the distinct. Of equals, the first comes first."""

from __future__ import annotations

import builtins
import math
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._errors import normalize_axis
from chainerlite.backend._arrays import Array, get_array_module, to_host
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._axes import split_at
from chainerlite.nnp._converters._coordinates import grid, take_along
from chainerlite.nnp._converters._surrogates import constant_like, straight_through
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter


def _order(keys: Array, axis: int, falling: bool) -> Array:
    return get_array_module(keys).argsort(-keys if falling else keys, axis, kind="stable")


@converter("Sort")
def sort(x: Variable, *, axis: int, reverse: bool, with_index: bool, only_index: bool) -> Any:
    """The gradient is the true one. nnabla's applies the permutation where its inverse is due."""
    order = _order(x.array, normalize_axis("Sort", axis, x.ndim), reverse)
    if only_index:
        return constant_like(x, order)
    y = take_along(x, order, axis)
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
    call: Call,
) -> Any:
    """Without ``reduce``, the elements that became 0 still get their gradient."""
    batch, features = split_at(x, base_axis)
    rows = F.reshape(x, (*batch, math.prod(features)))
    if not 1 <= k <= rows.shape[-1]:
        raise NnpError(f"needs k from 1 to the {rows.shape[-1]} values of a sample, got {k}")
    best = _order(builtins.abs(rows.array) if abs else rows.array, -1, largest)[..., :k]
    if reduce:
        y = take_along(rows, best)
    else:
        kept, places = call.xp.zeros(rows.shape, x.dtype), (*grid(call.xp, best.shape)[:-1], best)
        kept[places] = rows.array[places]
        y = straight_through(x, kept.reshape(x.shape))
    return (y, constant_like(x, best)) if with_index else y


def searched(rows: Array, values: Array, right: bool) -> Array:
    """Bisects all the rows at once, which ``searchsorted`` would need a call for each to do."""
    xp, n = get_array_module(rows), rows.shape[-1]
    found = xp.zeros(values.shape, np.int64)
    for bit in reversed(range(n.bit_length())):
        further = xp.minimum(found + 2**bit, n)
        last = xp.take_along_axis(rows, further - 1, -1)
        found = xp.where(last <= values if right else last < values, further, found)
    return found


@converter("SearchSorted")
def search_sorted(rows: Variable, values: Variable, *, right: bool) -> Array:
    if not rows.ndim or rows.ndim != values.ndim or rows.shape[:-1] != values.shape[:-1]:
        raise NnpError("needs inputs whose shapes differ only in the last size")
    return constant_like(values, searched(rows.array, values.array, right))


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
    return _order(scores, -1, falling=True).argsort() < count
