"""Copies that change the order of an array in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from chainerlite._kernels import native
from chainerlite._kernels.formulas import LARGE, copy_into
from chainerlite._kernels.symbols import memory_order
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module

_WORTH_C = 8192  # elements, below which NumPy has finished before the C call is worked out


def contiguous(x: Array) -> Array:
    """Returns ``x`` if it is C-contiguous, and otherwise a copy that is."""
    if x.flags.c_contiguous:
        return x
    if x.size >= _WORTH_C and native.takes(x):
        # NumPy transposes one element at a time. Are some middle axes stored last?
        kept = x.squeeze()
        order = memory_order(kept)
        first = next((i for i, axis in enumerate(order) if axis != i), 0)
        last, stored = order[first], kept.transpose(order)
        moved = [*range(last, kept.ndim), *range(first, last)]
        if order[first:] == moved and stored.flags.c_contiguous:
            out = np.empty(x.shape, np.float32)
            rows, columns = math.prod(kept.shape[last:]), math.prod(kept.shape[first:last])
            native.library.transpose(stored, out, rows, columns)
            return out
    return copied(x)


def copied(x: Array) -> Array:
    """Returns a C-contiguous copy."""
    if x.size < LARGE or type(x) is not np.ndarray:
        return x.copy("C")
    copy_into(y := np.empty(x.shape, x.dtype), x)
    return y


def concatenate(xp: ArrayModule, xs: Sequence[Array], axis: int) -> Array:
    """The result has the order in memory of the largest of them."""
    first = xs[0]
    if first.size < LARGE > xs[-1].size or not native.takes(*xs):
        return xp.concatenate(xs, axis)
    shape = [*first.shape[:axis], sum(x.shape[axis] for x in xs), *first.shape[axis + 1 :]]
    y, start = empty_like(max(xs, key=np.size), shape), 0
    for x in xs:
        copy_into(y[(slice(None),) * axis + (slice(start, start := start + x.shape[axis]),)], x)
    return y


def empty_like(x: Array, shape: Sequence[int]) -> Array:
    """Its channels are last in memory if those of ``x`` are, and otherwise it is C-contiguous."""
    xp, steps = get_array_module(x), x.strides
    if x.ndim == len(shape) > 2 and x.shape[1] > 1 and 0 < steps[1] < steps[-1]:
        return xp.moveaxis(xp.empty((shape[0], *shape[2:], shape[1]), x.dtype), -1, 1)
    return xp.empty(shape, x.dtype)
