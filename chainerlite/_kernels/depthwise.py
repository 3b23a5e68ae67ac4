"""Convolution in which each channel has one filter of its own, and both its gradients.

A matrix product for each channel would have a single column. These work on all channels at once
instead. The arguments are those of the portable versions, with channels-last NumPy images.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from chainerlite._kernels.windows import Window
from chainerlite.backend._arrays import Array

_BLOCK = 1 << 16  # elements of padded input handled at a time, to stay in the L2 cache
_FEWEST_CHANNELS = 32  # below which NumPy's inner loops are too short


def takes(image: Array, inputs: int, outputs: int, groups: int) -> bool:
    return inputs == outputs == groups >= _FEWEST_CHANNELS and isinstance(image, np.ndarray)


def _blocks(image: np.ndarray, window: Window) -> Iterator[slice]:
    step = max(1, _BLOCK // (math.prod(window.padded_size) * image.shape[-1]))
    return (slice(start, start + step) for start in range(0, len(image), step))


def _axes(window: Window) -> tuple[list[int], list[int], list[int]]:
    """Returns einsum's labels for the windows, the filters and the output."""
    ndim = len(window.size)
    windows = list(range(2 * ndim + 2))
    return windows, windows[ndim + 1 :], [*windows[: ndim + 1], windows[-1]]


def _filters(W: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Returns the weights as (*ksize, channel)."""
    return np.ascontiguousarray(np.moveaxis(W[:, 0], 0, -1), dtype)


def convolve(
    x: np.ndarray, W: np.ndarray, b: np.ndarray | None, window: Window, groups: int
) -> np.ndarray:
    y, filters = np.empty((len(x), *window.out_size, groups), x.dtype), _filters(W, x.dtype)
    of_windows, of_filters, of_y = _axes(window)
    for block in _blocks(x, window):
        windows = window.views(window.padded(x[block], 0))
        np.einsum(windows, of_windows, filters, of_filters, of_y, out=y[block])
        if b is not None:
            y[block] += b
    return y


def input_gradient(gy: np.ndarray, W: np.ndarray, window: Window, groups: int) -> np.ndarray:
    gx, filters = np.empty((len(gy), *window.size, groups), gy.dtype), _filters(W, gy.dtype)
    for block in _blocks(gy, window):
        part = np.ascontiguousarray(gy[block])
        padded = np.zeros((len(part), *window.padded_size, groups), gy.dtype)
        windows, product = window.views(padded), np.empty_like(part)
        for tap in np.ndindex(window.ksize):
            windows[..., *tap, :] += np.multiply(part, filters[tap], out=product)
        gx[block] = window.interior(padded)
    return gx


def weight_gradient(x: np.ndarray, gy: np.ndarray, window: Window, groups: int) -> np.ndarray:
    gW = np.zeros((*window.ksize, groups), x.dtype)
    of_windows, of_filters, of_y = _axes(window)
    for block in _blocks(x, window):
        windows = window.views(window.padded(x[block], 0))
        gW += np.einsum(windows, of_windows, np.ascontiguousarray(gy[block]), of_y, of_filters)
    return np.moveaxis(gW, -1, 0)[:, None].copy()
