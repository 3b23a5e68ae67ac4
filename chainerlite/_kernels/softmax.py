"""Softmax, its logarithm and its cross entropy, with their gradients."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._kernels import native
from chainerlite._kernels.gpu import rows
from chainerlite._kernels.layout import contiguous
from chainerlite._kernels.plans import NOW, Runner
from chainerlite._kernels.products import sum_over, widened
from chainerlite.backend._arrays import Array, Shape, get_array_module, is_device_array


def _has_kernels(axes: Shape, *xs: Array) -> bool:
    is_on_gpu = is_device_array(xs[0]) and xs[0].size and xs[0].dtype == xs[-1].dtype
    return len(axes) == 1 and bool(is_on_gpu or native.takes(*xs))


def by_rows(axis: int, logarithm: bool, first: Array, *gy: Array, runner: Runner = NOW) -> Array:
    """Runs the kernel, or with ``gy`` its gradient, with the classes last in memory."""
    last, classes = first.ndim - 1, first.shape[axis]
    order = [*range(axis), *range(axis + 1, last + 1), axis]
    moved = [runner.contiguous(each.transpose(order)) for each in (first, *gy)]
    if type(first) is np.ndarray:
        out = runner.empty(moved[0].shape)
        runner.call("softmax_gradient" if gy else "softmax", classes, *moved, out, logarithm)
    else:
        kernel: Any = rows.softmax_gradient if gy else rows.softmax
        out = kernel(*[x.reshape(-1, classes) for x in moved], logarithm).reshape(moved[0].shape)
    return out if axis == last else out.transpose(*range(axis), last, *range(axis, last))


def _below_peak(x: Array, axes: Shape) -> Array:
    """A difference that overflows has a share of 0 all the same. As in C, NaN gives no warning."""
    with np.errstate(over="ignore", invalid="ignore"):
        return x - x.max(axes, keepdims=True)


def softmax(x: Array, axes: Shape) -> Array:
    if _has_kernels(axes, x):
        return by_rows(axes[0], False, x)
    if (wide := widened(x)) is not x:  # the total of many classes overflows float16
        return softmax(wide, axes).astype(x.dtype)
    y = get_array_module(x).exp(_below_peak(x, axes))
    return y / sum_over(y, axes, keepdims=True)


def softmax_gradient(y: Array, gy: Array, axes: Shape) -> Array:
    if _has_kernels(axes, y, gy):
        return by_rows(axes[0], False, y, gy)
    weighted = gy * y
    return weighted - y * sum_over(weighted, axes, keepdims=True)


def log_softmax(x: Array, axes: Shape) -> Array:
    """Returns float16 input as float32, for the caller to go on with."""
    xp, x = get_array_module(x), widened(x)
    if _has_kernels(axes, x):
        return by_rows(axes[0], True, x)
    shifted = _below_peak(x, axes)
    shifted -= xp.log(xp.exp(shifted).sum(axes, keepdims=True))
    return shifted


def log_softmax_gradient(y: Array, gy: Array, axes: Shape) -> Array:
    if _has_kernels(axes, y, gy):
        return by_rows(axes[0], True, y, gy)
    if (wide := widened(gy)) is not gy:  # the total of a scaled gradient overflows float16
        return log_softmax_gradient(widened(y), wide, axes).astype(gy.dtype)
    return gy - get_array_module(y).exp(y) * sum_over(gy, axes, keepdims=True)


def cross_entropy(x: Array, labels: Array) -> tuple[Array, Array]:
    """Returns ``-log(softmax(x)[label])`` for each row of ``x``, and its gradient.

    The labels are int64 and in range. float16 input gives float32 results.
    """
    x = widened(x)
    if native.takes(x):
        losses, slopes = np.empty(len(x), np.float32), np.empty(x.shape, np.float32)
        native.library.cross_entropy(x.shape[1], contiguous(x), slopes, labels.copy(), losses)
        return losses, slopes
    xp = get_array_module(x)
    index = xp.arange(len(x)), labels
    shifted = _below_peak(x, (1,))
    slopes = xp.exp(shifted)
    totals = slopes.sum(1)
    slopes /= totals[:, None]
    slopes[index] -= 1
    return xp.log(totals) - shifted[index], slopes
