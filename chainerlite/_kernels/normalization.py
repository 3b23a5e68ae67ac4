"""The passes that batch normalization makes over its input.

``axes`` are the axes to reduce. A per-channel value is a flat array with one element for each
position along the other axes.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._kernels import native
from chainerlite._kernels.products import sum_over, widened
from chainerlite.backend._arrays import Array, Shape, get_array_module


class Channels:
    """Views arrays of one shape as matrices with a column for each channel."""

    def __init__(self, shape: Shape, axes: Shape) -> None:
        self._order = [*axes, *(i for i in range(len(shape)) if i not in axes)]
        self._moved = tuple([shape[i] for i in self._order])
        self.rows = math.prod(self._moved[: len(axes)])
        self.columns = math.prod(self._moved[len(axes) :])

    def matrix(self, x: Array) -> Array:
        """Returns a C-contiguous matrix, which for a channels-last image is no copy."""
        moved = get_array_module(x).ascontiguousarray(widened(x).transpose(self._order))
        return moved.reshape(self.rows, self.columns)

    def restore(self, matrix: Array, dtype: Any) -> Array:
        back = sorted(range(len(self._order)), key=self._order.__getitem__)
        return matrix.reshape(self._moved).transpose(back).astype(dtype, copy=False)


def centered_sums(a: Array, a_center: Array, b: Array, b_center: Array) -> tuple[Array, Array]:
    """Returns the column sums of ``a - a_center``, and of that times ``b - b_center``."""
    if native.takes(a, b):
        sums = np.empty((2, a.shape[1]))
        native.library.centered_sums(a, a_center, b, b_center, sums)
        first, second = sums.astype(np.float32)
        return first, second
    left = a - a_center
    right = left if b is a and b_center is a_center else b - b_center
    return sum_over(left, (0,)), sum_over(left * right, (0,))


def moments(x: Array) -> tuple[Array, Array]:
    """Returns each column's mean and variance, in two passes so that an offset does no harm."""
    guess = sum_over(x, (0,)) / len(x)
    error, square = (total / len(x) for total in centered_sums(x, guess, x, guess))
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
    if native.takes(x) and (other is None or native.takes(other)):
        y = np.empty(x.shape, np.float32)
        native.library.affine(x, center, scale, shift, other, other_scale, y)
        return y
    y = x - center
    y *= scale
    y += shift
    if other is not None:
        y += other * other_scale
    return y
