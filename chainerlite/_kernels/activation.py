"""ReLU and its gradient, and the logarithm of softmax."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._kernels import native
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array, Shape, get_array_module

_WORTH_C = 4096  # elements, below which NumPy has finished before the C call is set up


def _elementwise(kernel: Any, first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Runs a C kernel over arrays of one shape, in the order that ``first`` has in memory."""
    order = sorted(range(first.ndim), key=first.strides.__getitem__, reverse=True)
    inputs = [np.ascontiguousarray(array.transpose(order)) for array in (first, *others)]
    out = np.empty(inputs[0].shape, np.float32)
    kernel(*inputs, out)
    return out.transpose(sorted(range(first.ndim), key=order.__getitem__))


def relu(x: Array) -> Array:
    if x.size >= _WORTH_C and native.takes(x):
        return _elementwise(native.library.relu, x)
    return get_array_module(x).maximum(x, x.dtype.type(0))


def relu_gradient(y: Array, gy: Array) -> Array:
    if y.size >= _WORTH_C and native.takes(y, gy):
        return _elementwise(native.library.relu_gradient, y, gy)
    return gy * (y > 0)


def log_softmax(x: Array, axes: int | Shape) -> Array:
    """Returns float16 input as float32, for the caller to go on with."""
    xp, x = get_array_module(x), widened(x)
    shifted = x - x.max(axes, keepdims=True)
    shifted -= xp.log(xp.exp(shifted).sum(axes, keepdims=True))
    return shifted
