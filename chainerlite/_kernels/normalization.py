"""The passes that batch and layer normalization make over their input.

``axes`` are the axes to reduce. A per-channel value is a flat array with one element for each
position along the other axes. A stack of matrices has a row of such values for each.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from chainerlite._kernels import native
from chainerlite._kernels.layout import contiguous
from chainerlite._kernels.products import sum_over, widened
from chainerlite.backend._arrays import Array, Shape, get_array_module


class Channels:
    """Views arrays of one shape as matrices with a column for each channel."""

    def __init__(self, shape: Shape, axes: Shape) -> None:
        self._order = [*axes, *(i for i in range(len(shape)) if i not in axes)]
        self._moved = tuple([shape[i] for i in self._order])
        self._back = sorted(range(len(shape)), key=self._order.__getitem__)
        self.rows = math.prod(self._moved[: len(axes)])
        self.columns = math.prod(self._moved[len(axes) :])

    def matrix(self, x: Array) -> Array:
        """Returns a C-contiguous matrix, which for a channels-last image is no copy."""
        moved = contiguous(widened(x).transpose(self._order))
        return moved.reshape(self.rows, self.columns)

    def restore(self, matrix: Array, dtype: Any) -> Array:
        return matrix.reshape(self._moved).transpose(self._back).astype(dtype, copy=False)


channels_of = functools.lru_cache(maxsize=256)(Channels)


def _count(matrices: Array) -> int:
    return len(matrices) if matrices.ndim == 3 else 1


def centered_sums(a: Array, a_center: Array, b: Array, b_center: Array) -> tuple[Array, Array]:
    """Returns the column sums of ``a - a_center``, and of that times ``b - b_center``."""
    if native.takes(a, b, b_center):
        sums = np.empty((*a.shape[:-2], 2, a.shape[-1]), np.float32)
        native.library.column_sums(_count(a), a, a_center, b, b_center, sums)
        return sums[..., 0, :], sums[..., 1, :]
    left, axes = a - a_center[..., None, :], (a.ndim - 2,)
    right = left if b is a and b_center is a_center else b - b_center[..., None, :]
    return sum_over(left, axes), sum_over(left * right, axes)


def moments(x: Array) -> tuple[Array, Array]:
    """Returns each column's mean and variance, in two passes so that an offset does no harm."""
    if native.takes(x):
        guess = np.empty((*x.shape[:-2], x.shape[-1]), np.float32)
        native.library.column_sums(_count(x), x, None, None, None, guess)
    else:
        guess = sum_over(x, (x.ndim - 2,))
    guess /= (rows := float(x.shape[-2]))
    error, square = (total / rows for total in centered_sums(x, guess, x, guess))
    return guess + error, get_array_module(x).maximum(square - error * error, 0)


def affine(
    x: Array,
    center: Array,
    scale: Array,
    shift: Array,
    other: Array | None = None,
    other_scale: Array | None = None,
) -> Array:
    """Returns ``(x - center) * scale + shift``, plus ``other * other_scale`` if given."""
    if native.takes(x, center, shift) and (other is None or native.takes(other)):
        y = np.empty(x.shape, np.float32)
        native.library.affine(_count(x), x, center, scale, shift, other, other_scale, y)
        return y
    y = x - center[..., None, :]
    y *= scale[..., None, :]
    y += shift[..., None, :]
    if other_scale is not None:
        y += other * other_scale[..., None, :]
    return y


def _row_means(x: Array) -> Array:
    return sum_over(x, (1,), keepdims=True) / float(x.shape[1])


def standardize(x: Array, eps: float) -> tuple[Array, Array]:
    """Gives each row a mean of 0 and a variance of 1. Also returns a column of the factors."""
    if native.takes(x):
        y, inv_std = np.empty(x.shape, np.float32), np.empty((len(x), 1), np.float32)
        native.library.standardize(x.shape[1], contiguous(x), y, inv_std, eps)
        return y, inv_std
    y = x - _row_means(x)
    y -= _row_means(y)  # the rounding of a mean that is far from 0
    inv_std = (_row_means(y * y) + eps) ** -0.5
    y *= inv_std
    return y, inv_std


def standardize_gradient(y: Array, gy: Array, inv_std: Array) -> Array:
    if native.takes(y, gy):
        gx = np.empty(y.shape, np.float32)
        native.library.standardize_gradient(y.shape[1], contiguous(y), contiguous(gy), gx, inv_std)
        return gx
    return (gy - _row_means(gy) - y * _row_means(gy * y)) * inv_std
