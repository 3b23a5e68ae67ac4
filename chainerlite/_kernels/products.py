"""Matrix products, sums and scattered sums, with float16 computed in float32."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite.backend._arrays import Array, Shape, get_array_module

_FLOAT16 = np.dtype(np.float16)
_WORTH_BLAS = 4096  # elements, below which setting up the product costs more than it saves


def widened(x: Array) -> Array:
    """Returns float16 as float32: sums of it lose everything, and NumPy has no BLAS for it."""
    return x.astype(np.float32) if x.dtype == _FLOAT16 else x


def matmul(a: Array, b: Array) -> Array:
    """Returns ``a @ b`` in the dtype of ``a``."""
    if a.dtype == b.dtype != _FLOAT16:
        # NumPy takes a stack of outer products through a plain loop, and not through BLAS.
        return a * b if a.ndim > 2 and b.ndim > 1 and a.shape[-1] == 1 == b.shape[-2] else a @ b
    return (widened(a) @ widened(b)).astype(a.dtype, copy=False)


def sum_over(x: Array, axes: Shape, keepdims: bool = False) -> Array:
    if x.dtype == _FLOAT16:
        return sum_over(widened(x), axes, keepdims).astype(np.float16)
    if type(x) is np.ndarray and x.size >= _WORTH_BLAS and len(axes) < x.ndim:
        kept = [i for i in range(x.ndim) if i not in axes]
        moved, columns = x.transpose([*axes, *kept]), math.prod([x.shape[i] for i in kept])
        if columns > 1 and moved.flags.c_contiguous:
            # NumPy adds such rows one call at a time, many times slower than BLAS does.
            y = np.ones(x.size // columns, x.dtype) @ moved.reshape(-1, columns)
            shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i in kept]
            return y.reshape(shape)
    return x.sum(axes, keepdims=keepdims)


def scatter_add(shape: Shape, index: tuple[Any, ...], x: Array) -> Array:
    """Returns zeros with ``x`` added at an index, which may name an element more than once."""
    xp, wide = get_array_module(x), widened(x)
    y = xp.zeros(shape, wide.dtype)
    if xp is np and len(index) == 1 and len(shape) > 1:
        # NumPy's add.at is many times faster on a flat array.
        width = math.prod(shape[1:])
        flat = index[0].reshape(-1, 1).astype(np.intp) * width + np.arange(width)
        np.add.at(y.reshape(-1), flat.reshape(-1), wide.reshape(-1))
    else:
        xp.add.at(y, index, wide)
    return y.astype(x.dtype, copy=False)
