"""Convolution in any number of dimensions, and its two gradients.

The portable version copies each window into a row of a matrix and multiplies.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._kernels import convolution_c, depthwise, native, planar, windows_c
from chainerlite._kernels.gpu import convolution as on_gpu, windows as gpu_windows
from chainerlite._kernels.layout import contiguous
from chainerlite._kernels.products import matmul, widened
from chainerlite._kernels.windows import Window, channels_first, channels_last
from chainerlite.backend._arrays import Array, get_array_module

_LANES = 8
_ADDING = 24  # multiplications that take as long as adding one value of a window to its place
_MANY_PHASES = 16
_MANY_WEIGHTS = 1 << 16
_MOST_VALUES = 1 << 22  # in the windows of one example, which the direct way never stores


def convolve(x: Array, W: Array, b: Array | None, window: Window, groups: int) -> Array:
    """Takes x (N, C, *size), W (O, C / groups, *ksize) and b (O,). Returns (N, O, *out_size)."""
    if _suits_cuda(window, x, W, b):
        return channels_first(on_gpu.convolve(channels_last(x), W, b, window, groups))
    dtype, x, W = x.dtype, widened(x), widened(W)
    if native.takes(x, W) and _is_a_wide_product(W, window, groups):
        y = _by_pixel(x, W.reshape(W.shape[:2]).T, b)
    elif native.takes(x, W):
        y = convolution_c.convolve(x, convolution_c.Filters(W, groups), b, window)
    else:
        special = _special(x, x.shape[1], len(W), window, groups)
        run = special.convolve if special else _convolve
        y = run(channels_last(x), W, b, window, groups)
    return channels_first(y).astype(dtype, copy=False)


def input_gradient(
    gy: Array, W: Array, window: Window, groups: int, b: Array | None = None
) -> Array:
    """With a bias ``b`` for each input channel, this is a deconvolution."""
    if _suits_cuda(window, gy, W, b):
        return channels_first(on_gpu.input_gradient(channels_last(gy), W, b, window, groups))
    dtype, gy, W = gy.dtype, widened(gy), widened(W)
    if native.takes(gy, W) and _is_a_wide_product(W, window, groups):
        gx = _by_pixel(gy, W.reshape(W.shape[:2]), b)
    elif native.takes(gy, W) and goes_directly(W, window, groups):
        gx = convolution_c.input_gradient(gy, W, b, window, groups)
    else:
        special = _special(gy, W.shape[1] * groups, len(W), window, groups)
        run = special.input_gradient if special and not native.takes(gy, W) else _input_gradient
        gx = run(channels_last(gy), W, window, groups)
        if b is not None:
            gx += b
    return channels_first(gx).astype(dtype, copy=False)


def _suits_cuda(window: Window, x: Array, *others: Array | None) -> bool:
    if type(x) is np.ndarray or not gpu_windows.takes(x, window):
        return False
    return all(each is None or (each.dtype == x.dtype and each.size) for each in others)


def _is_a_wide_product(W: Array, window: Window, groups: int) -> bool:
    """A matrix product packs its weights a block at a time, which then stays in the cache."""
    is_wide = W.size >= _MANY_WEIGHTS and native.selected != "baseline"
    return is_wide and groups == 1 and window.is_pointwise


def _by_pixel(x: Array, matrix: Array, b: Array | None) -> Array:
    pixels = contiguous(channels_last(x))
    return matmul(pixels.reshape(-1, len(matrix)), matrix, b).reshape(*pixels.shape[:-1], -1)


def goes_directly(W: np.ndarray, window: Window, groups: int) -> bool:
    """That way multiplies the border of gy by the weights, and 0 times infinity is NaN."""
    if _better_by_windows(W, window, groups):
        return False
    return native.library.all_finite(contiguous(W))


def _better_by_windows(W: Array, window: Window, groups: int) -> bool:
    """Says whether to compute whole windows of the input gradient, and then add them up."""
    (outputs, inputs), phases, taps = W.shape[:2], math.prod(window.stride), math.prod(window.ksize)
    if groups > 1 or phases > _MANY_PHASES:
        return groups == 1
    values = math.prod(window.out_size) * inputs  # for each tap of each example
    if inputs >= 2 * _LANES or taps == 1 or values * taps > _MOST_VALUES:
        return False
    # The direct way leaves lanes of its vectors empty, and multiplies the border as well.
    direct = math.prod(window.size) / phases * outputs * (inputs + -inputs % _LANES)
    return values * (outputs + _ADDING) < direct


def weight_gradient(x: Array, gy: Array, window: Window, groups: int) -> Array:
    if _suits_cuda(window, x, gy):
        return on_gpu.weight_gradient(channels_last(x), channels_last(gy), window, groups)
    dtype, x, gy = x.dtype, widened(x), widened(gy)
    if native.takes(x, gy):
        return convolution_c.weight_gradient(x, gy, window, groups).astype(dtype, copy=False)
    special = _special(x, x.shape[1], gy.shape[1], window, groups)
    run = special.weight_gradient if special else _weight_gradient
    return run(channels_last(x), channels_last(gy), window, groups).astype(dtype, copy=False)


def _special(image: Array, inputs: int, outputs: int, window: Window, groups: int) -> Any:
    """Returns the module with NumPy's faster way for such a layer, if there is one."""
    if depthwise.takes(image, inputs, outputs, groups):
        return depthwise
    return planar if planar.takes(image, inputs, outputs, window, groups) else None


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
    for block in window.blocks(x, x.shape[-1], W.size):
        columns = _unfolded(x[block], window, groups)
        if isinstance(y, np.ndarray):  # BLAS writes each group's columns where they belong
            np.matmul(columns, filters, out=_by_group(y[block], groups, len(window.size)))
        else:
            y[block] = (columns @ filters).transpose(1, 0, 2).reshape(y[block].shape)
        if b is not None:
            y[block] += b
    return y


def _input_gradient(gy: Array, W: Array, window: Window, groups: int) -> Array:
    channels, taps = W.shape[1] * groups, math.prod(window.ksize)
    gx = get_array_module(gy).empty((len(gy), *window.size, channels), gy.dtype)
    filters = _filters(W, groups)
    for block in window.blocks(gy, channels, W.size):
        product = matmul(_by_group(gy[block], groups, len(window.size)), filters)
        windows = product.reshape(*product.shape[:2], taps, W.shape[1]).transpose(1, 2, 0, 3)
        shape = (*gy[block].shape[:-1], *window.ksize, channels)
        if native.takes(windows := windows.reshape(shape)):
            gx[block] = windows_c.overlap_add(windows, window)
        else:
            gx[block] = window.overlap_add(windows)
    return gx


def _weight_gradient(x: Array, gy: Array, window: Window, groups: int) -> Array:
    xp, taps = get_array_module(x), math.prod(window.ksize)
    inputs, outputs = x.shape[-1] // groups, gy.shape[-1] // groups
    by_tap = xp.zeros((groups, outputs, taps * inputs), x.dtype)
    for block in window.blocks(x, x.shape[-1], by_tap.size):
        rows = _by_group(gy[block], groups, len(window.size)).transpose(0, 2, 1)
        by_tap += rows @ _unfolded(x[block], window, groups)
    return channels_first(by_tap.reshape(groups * outputs, *window.ksize, inputs)).copy("C")
