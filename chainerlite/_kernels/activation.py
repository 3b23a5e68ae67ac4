"""ReLU, the sigmoid, softmax and the cross entropy, with their gradients."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._kernels import native
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array, Shape, get_array_module

_WORTH_C = 1024  # elements, below which NumPy has finished before the C call is set up
_WORTH_NUMPY = 8192  # elements, above which its vectorised exp makes up for its many calls


def _elementwise(kernel: Any, first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Runs a C kernel over arrays of one shape, in the order that ``first`` has in memory."""
    if first.flags.c_contiguous:
        out = np.empty(first.shape, np.float32)
        kernel(first, *map(np.ascontiguousarray, others), out)
        return out
    order = sorted(range(first.ndim), key=first.strides.__getitem__, reverse=True)
    moved = [np.ascontiguousarray(array.transpose(order)) for array in (first, *others)]
    return _elementwise(kernel, *moved).transpose(sorted(range(first.ndim), key=order.__getitem__))


def relu(x: Array) -> Array:
    if x.size >= _WORTH_C and native.takes(x):
        return _elementwise(native.library.relu, x)
    return get_array_module(x).maximum(x, x.dtype.type(0))


def relu_gradient(y: Array, gy: Array) -> Array:
    if y.size >= _WORTH_C and native.takes(y, gy):
        return _elementwise(native.library.relu_gradient, y, gy)
    return gy * (y > 0)


def sigmoid_in_place(x: Array) -> None:
    x *= 0.5
    get_array_module(x).tanh(x, out=x)
    x *= 0.5
    x += 0.5


def log_softmax(x: Array, axes: int | Shape) -> Array:
    """Returns float16 input as float32, for the caller to go on with."""
    xp, x = get_array_module(x), widened(x)
    shifted = x - x.max(axes, keepdims=True)
    shifted -= xp.log(xp.exp(shifted).sum(axes, keepdims=True))
    return shifted


def cross_entropy(x: Array, labels: Array) -> tuple[Array, Array]:
    """Returns ``-log(softmax(x)[label])`` for each row of ``x``, and its gradient.

    The labels are int64 and in range. float16 input gives float32 results.
    """
    x = widened(x)
    if x.size <= _WORTH_NUMPY and native.takes(x):
        losses, slopes = np.empty(len(x), np.float32), np.empty(x.shape, np.float32)
        native.library.cross_entropy(np.ascontiguousarray(x), labels.copy(), losses, slopes)
        return losses, slopes
    xp = get_array_module(x)
    index = xp.arange(len(x)), labels
    shifted = x - x.max(1, keepdims=True)
    slopes = xp.exp(shifted)
    totals = slopes.sum(1)
    slopes /= totals[:, None]
    slopes[index] -= 1
    return xp.log(totals) - shifted[index], slopes
