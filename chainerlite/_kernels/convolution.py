"""Convolution in any number of dimensions, and its two gradients.

The portable version copies each window into a row of a matrix and multiplies.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from chainerlite._kernels import convolution_c, depthwise, native
from chainerlite._kernels.products import widened
from chainerlite._kernels.windows import Window, channels_first, channels_last
from chainerlite.backend._arrays import Array, get_array_module

# Elements in the matrix of windows. On the host it should stay in the cache.
_HOST_BLOCK, _DEVICE_BLOCK = 1 << 18, 1 << 27


def convolve(x: Array, W: Array, b: Array | None, window: Window, groups: int) -> Array:
    """Takes x (N, C, *size), W (O, C / groups, *ksize) and b (O,). Returns (N, O, *out_size)."""
    dtype, x, W = x.dtype, channels_last(widened(x)), widened(W)
    run = convolution_c.convolve if native.takes(x, W) else _convolve
    if depthwise.takes(x, x.shape[-1], len(W), groups):
        run = depthwise.convolve
    return channels_first(run(x, W, b, window, groups)).astype(dtype, copy=False)


def input_gradient(gy: Array, W: Array, window: Window, groups: int) -> Array:
    dtype, gy, W = gy.dtype, channels_last(widened(gy)), widened(W)
    run = convolution_c.input_gradient if native.takes(gy, W) else _input_gradient
    if depthwise.takes(gy, W.shape[1] * groups, len(W), groups):
        run = depthwise.input_gradient
    return channels_first(run(gy, W, window, groups)).astype(dtype, copy=False)


def weight_gradient(x: Array, gy: Array, window: Window, groups: int) -> Array:
    dtype, x, gy = x.dtype, channels_last(widened(x)), channels_last(widened(gy))
    run = convolution_c.weight_gradient if native.takes(x, gy) else _weight_gradient
    if depthwise.takes(x, x.shape[-1], gy.shape[-1], groups):
        run = depthwise.weight_gradient
    inputs, outputs = x.shape[-1] // groups, gy.shape[-1] // groups
    by_tap = run(x, gy, window, groups).reshape(groups, math.prod(window.ksize), inputs, outputs)
    gW = get_array_module(x).empty((groups * outputs, inputs, *window.ksize), dtype)
    gW.reshape(groups, outputs, inputs, by_tap.shape[1])[...] = by_tap.transpose(0, 3, 2, 1)
    return gW


def _blocks(batch: Array, channels: int, window: Window) -> Iterator[slice]:
    limit = _HOST_BLOCK if isinstance(batch, np.ndarray) else _DEVICE_BLOCK
    step = max(1, limit // max(1, channels * math.prod(window.out_size + window.ksize)))
    return (slice(start, start + step) for start in range(0, len(batch), step))


def _by_group(a: Array, groups: int, ndim: int) -> Array:
    """Turns (batch, *places, *taps, channel) into (group, batch and place, tap and channel)."""
    rows, taps = math.prod(a.shape[: 1 + ndim]), math.prod(a.shape[1 + ndim : -1])
    width = a.shape[-1] // groups
    grouped = a.reshape(rows, taps, groups, width).transpose(2, 0, 1, 3)
    return grouped.reshape(groups, rows, taps * width)


def _unfolded(x: Array, window: Window, groups: int) -> Array:
    return _by_group(window.views(window.padded(x, 0)), groups, len(window.size))


def _filters(W: Array, groups: int) -> Array:
    """Returns the weights as (group, output, tap and input)."""
    return channels_last(W).reshape(groups, len(W) // groups, math.prod(W.shape[1:]))


def _convolve(x: Array, W: Array, b: Array | None, window: Window, groups: int) -> Array:
    y = get_array_module(x).empty((len(x), *window.out_size, len(W)), x.dtype)
    filters = _filters(W, groups).transpose(0, 2, 1)
    for block in _blocks(x, x.shape[-1], window):
        product = _unfolded(x[block], window, groups) @ filters
        y[block] = product.transpose(1, 0, 2).reshape(y[block].shape)
        if b is not None:
            y[block] += b
    return y


def _input_gradient(gy: Array, W: Array, window: Window, groups: int) -> Array:
    channels, taps = W.shape[1] * groups, math.prod(window.ksize)
    gx = get_array_module(gy).empty((len(gy), *window.size, channels), gy.dtype)
    filters = _filters(W, groups)
    for block in _blocks(gy, channels, window):
        product = _by_group(gy[block], groups, len(window.size)) @ filters
        windows = product.reshape(*product.shape[:2], taps, W.shape[1]).transpose(1, 2, 0, 3)
        shape = (*gy[block].shape[:-1], *window.ksize, channels)
        gx[block] = window.overlap_add(windows.reshape(shape))
    return gx


def _weight_gradient(x: Array, gy: Array, window: Window, groups: int) -> Array:
    """Returns the gradient as (group, tap and input, output)."""
    shape = (groups, math.prod(window.ksize) * x.shape[-1] // groups, gy.shape[-1] // groups)
    gW = get_array_module(x).zeros(shape, x.dtype)
    for block in _blocks(x, x.shape[-1], window):
        columns = _unfolded(x[block], window, groups).transpose(0, 2, 1)
        gW += columns @ _by_group(gy[block], groups, len(window.size))
    return gW
