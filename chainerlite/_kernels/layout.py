"""Copies that change the order of an array in memory."""

from __future__ import annotations

import math

import numpy as np

from chainerlite._kernels import native
from chainerlite.backend._arrays import Array, get_array_module

_WORTH_C = 8192  # elements, below which NumPy has finished before the C call is worked out


def _memory_order(x: Array) -> list[int]:
    """Returns the axes, from the one with the longest stride."""
    return sorted(range(x.ndim), key=x.strides.__getitem__, reverse=True)


def contiguous(x: Array) -> Array:
    """Returns ``x`` if it is C-contiguous, and otherwise a copy that is."""
    if x.flags.c_contiguous:
        return x
    if x.size >= _WORTH_C and native.takes(x):
        # NumPy transposes one element at a time. Are some middle axes stored last?
        kept = x.squeeze()
        order = _memory_order(kept)
        first = next((i for i, axis in enumerate(order) if axis != i), 0)
        last, stored = order[first], kept.transpose(order)
        moved = [*range(last, kept.ndim), *range(first, last)]
        if order[first:] == moved and stored.flags.c_contiguous:
            out = np.empty(x.shape, np.float32)
            rows, columns = math.prod(kept.shape[last:]), math.prod(kept.shape[first:last])
            native.library.transpose(stored, out, rows, columns)
            return out
    return get_array_module(x).ascontiguousarray(x)


def stored_like(model: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Returns ``x`` with its axes in memory in the order of ``model``'s, which has no gaps."""
    if x.strides == model.strides:
        return x
    order = _memory_order(model)
    return contiguous(x.transpose(order)).transpose(sorted(range(x.ndim), key=order.__getitem__))
