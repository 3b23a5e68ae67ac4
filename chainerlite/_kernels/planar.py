"""Convolution in NumPy along the rows of each channel's plane, and both its gradients.

With channels last, NumPy's inner loops run over the channels of a group, which may be few, and the
weights have to be transposed, which may be larger than the images. Here neither is so. The
arguments are those of the portable versions: images whose last axis is the channel.
"""

from __future__ import annotations

import math

import numpy as np

from chainerlite._kernels.windows import Window, channels_last, fold
from chainerlite.backend._arrays import Array

_FEW_CHANNELS, _LONG_ROW = 8, 8


def takes(image: Array, inputs: int, outputs: int, window: Window, groups: int) -> bool:
    if not isinstance(image, np.ndarray) or not (len(image) and inputs and outputs):
        return False
    in_planes = image.flags.c_contiguous and math.prod(window.ksize) == 1  # nothing to rearrange
    if (inputs // groups < _FEW_CHANNELS or in_planes) and window.out_size[-1] >= _LONG_ROW:
        return True
    return len(image) * math.prod(window.out_size) <= outputs // groups


def _columns(x: np.ndarray, window: Window, groups: int) -> np.ndarray:
    """Returns the windows as (group, input and tap, batch and place)."""
    ndim = len(window.size)
    planes = np.moveaxis(x, -1, 0).reshape(-1, *window.size, 1)
    windows = window.views(window.padded(planes, 0)).reshape(
        x.shape[-1], len(x), *window.out_size, *window.ksize
    )
    moved = windows.transpose(0, *range(ndim + 2, 2 * ndim + 2), *range(1, ndim + 2))
    return moved.reshape(groups, -1, len(x) * math.prod(window.out_size))


def _rows(gy: np.ndarray, groups: int) -> np.ndarray:
    """Returns (group, output, batch and place)."""
    return np.moveaxis(gy, -1, 0).reshape(groups, gy.shape[-1] // groups, -1)


def convolve(
    x: np.ndarray, W: np.ndarray, b: np.ndarray | None, window: Window, groups: int
) -> np.ndarray:
    y = np.empty((len(x), len(W), *window.out_size), x.dtype)
    filters = W.reshape(groups, len(W) // groups, -1)
    for block in window.blocks(x, x.shape[-1], W.size):
        product = filters @ _columns(x[block], window, groups)
        y[block] = product.reshape(len(W), -1, *window.out_size).swapaxes(0, 1)
    if b is not None:
        y += b.reshape(-1, *(1,) * len(window.size))
    return channels_last(y)


def input_gradient(gy: np.ndarray, W: np.ndarray, window: Window, groups: int) -> np.ndarray:
    inputs = W.shape[1] * groups
    gx = np.empty((len(gy), inputs, *window.size), gy.dtype)
    filters = W.reshape(groups, len(W) // groups, -1).swapaxes(1, 2)
    for block in window.blocks(gy, inputs, W.size):
        product = filters @ _rows(gy[block], groups)
        columns = product.reshape(inputs, *window.ksize, -1, *window.out_size)
        gx[block] = fold(np.moveaxis(columns, 1 + len(window.size), 0), window)
    return channels_last(gx)


def weight_gradient(x: np.ndarray, gy: np.ndarray, window: Window, groups: int) -> np.ndarray:
    shape = (gy.shape[-1], x.shape[-1] // groups, *window.ksize)
    gW = np.zeros(shape, x.dtype)
    for block in window.blocks(x, x.shape[-1], gW.size):
        columns = _columns(x[block], window, groups)
        gW += (_rows(gy[block], groups) @ columns.swapaxes(1, 2)).reshape(shape)
    return gW
