"""Reading an array in steps, and moving groups of channels sideways."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.indexing import Concat
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import as_shape, reshape
from chainerlite._errors import expect_integer, per_axis
from chainerlite.functions._arrays.padding import pad
from chainerlite.functions._sliding import float_images


def as_strided(x: Operand, shape: Any, strides: Any, storage_offset: int | None = None) -> Variable:
    """Reads the elements of an array in regular steps, which may overlap.

    It is ``y[i, j, ...] = x.ravel()[storage_offset + i * strides[0] + j * strides[1] + ...]``.

    Args:
        x: The input. Its elements are counted in C order, however it lies in memory.
        shape: The shape of the result.
        strides: The step for each axis of the result, in elements and not in bytes.
        storage_offset: The position of the first element. None means 0.

    >>> F.as_strided(np.arange(4.0), (3, 2), (1, 1)).array.tolist()
    [[0.0, 1.0], [1.0, 2.0], [2.0, 3.0]]
    """
    call = "as_strided"
    (array,) = operands(call, x)
    shape, strides = as_shape(call, shape), as_shape(call, strides)
    expect_integer(call, "storage_offset", start := 0 if storage_offset is None else storage_offset)
    if len(shape) != len(strides) or min(shape, default=0) < 0:
        raise ValueError(f"{call}: needs a stride for each size from 0, got {shape} and {strides}")
    reaches = [(n - 1) * step for n, step in zip(shape, strides, strict=True)]
    low, high = (start + sum(side(0, each) for each in reaches) for side in (min, max))
    if 0 not in shape and not 0 <= low <= high < array.size:
        raise ValueError(f"{call}: needs places from 0 to {array.size - 1}, got {low} to {high}")
    axes = np.indices(shape, sparse=True)
    places = sum(map(np.multiply, axes, strides), np.int64(start))
    return reshape(x, -1)[np.asarray(places)]


def shift(x: Operand, ksize: Any = 3, dilate: Any = 1) -> Variable:
    """Moves each group of channels in another direction, and fills in zeros (Wu et al., 2018).

    There is a group of ``C // (KH * KW)`` channels for each pixel of a window, which gives its
    direction. The last group also has the channels left over, and stays where it is.

    Args:
        x: Images, (N, C, H, W). The result has the same shape.
        ksize: The size of the window, one odd integer or a pair (KH, KW) of them.
        dilate: The length of a step in pixels, one integer or a pair.
    """
    channels, height, width = float_images("shift", 2, x).shape[1:]
    rows, columns = per_axis("shift", "ksize", ksize, 2, 1)
    down, across = per_axis("shift", "dilate", dilate, 2, 1)
    if not rows % 2 == columns % 2 == 1:
        raise ValueError(f"shift: ksize must be odd, got {ksize}")
    padded = pad(
        x, [(0, 0), (0, 0), [rows // 2 * down] * 2, [columns // 2 * across] * 2], "constant"
    )
    corners = [(i * down, j * across) for i in range(rows) for j in range(columns)][::-1]
    middle, size = len(corners) // 2, channels // len(corners)
    corners[middle], corners[-1] = corners[-1], corners[middle]
    starts = [*(size * i for i in range(len(corners))), channels]
    groups = [
        padded[:, starts[i] : starts[i + 1], top : top + height, left : left + width]
        for i, (top, left) in enumerate(corners)
    ]
    return Concat(1)(*groups)
