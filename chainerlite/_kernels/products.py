"""Matrix products and sums, with float16 computed in float32."""

from __future__ import annotations

import math

import numpy as np

from chainerlite.backend._arrays import Array, Shape

_FLOAT16 = np.dtype(np.float16)
_WORTH_BLAS = 4096  # elements, below which setting up the product costs more than it saves


def widened(x: Array) -> Array:
    """Returns float16 as float32: sums of it lose everything, and NumPy has no BLAS for it."""
    return x.astype(np.float32) if x.dtype == _FLOAT16 else x


def matmul(a: Array, b: Array) -> Array:
    """Returns ``a @ b`` in the dtype of ``a``."""
    if a.dtype == b.dtype != _FLOAT16:
        return a @ b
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
