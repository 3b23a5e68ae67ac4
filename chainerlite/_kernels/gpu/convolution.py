"""Convolution as cuBLAS's products of unfolded windows, a bounded block of those at a time.

The arguments are those of `_kernels/convolution.py`, but the images are channels-last.
"""

from __future__ import annotations

import math

import numpy as np

from chainerlite._kernels.gpu import windows
from chainerlite._kernels.layout import contiguous
from chainerlite._kernels.windows import Window, channels_first, channels_last
from chainerlite.backend._arrays import Array, get_array_module

_BLOCK = 1 << 27  # elements of unfolded windows


def _blocks(batch: int, channels: int, window: Window) -> list[range]:
    count = batch * math.prod(window.out_size)
    step = count if window.is_pointwise else _BLOCK // (channels * math.prod(window.ksize)) or 1
    return [range(start, min(start + step, count)) for start in range(0, count, step)]


def _is_depthwise(inputs: int, outputs: int, groups: int) -> bool:
    return inputs == outputs == groups > 1


def _by_group(images: Array, block: range, groups: int) -> Array:
    """Returns a view of some pixels as (group, pixel, channel)."""
    pixels = images.reshape(-1, groups, images.shape[-1] // groups)
    return pixels[block.start : block.stop].transpose(1, 0, 2)


def _unfolded(x: Array, window: Window, block: range, groups: int) -> Array:
    if window.is_pointwise:
        return _by_group(x, block, groups)
    return windows.unfold(x, window, block, groups)


def _filters(W: Array, groups: int) -> Array:
    """Returns the weights as (group, output, tap and input)."""
    return channels_last(W).reshape(groups, len(W) // groups, -1)


def _multiply(a: Array, b: Array, out: Array) -> Array:
    """CuPy hands matrices to cuBLAS as they lie, and float16 too. It copies stacks of them."""
    if len(a) == 1:
        a[0].dot(b[0], out=out[0])
    else:
        out[...] = a @ b
    return out


def convolve(x: Array, W: Array, b: Array | None, window: Window, groups: int) -> Array:
    x = contiguous(x)
    if _is_depthwise(x.shape[-1], len(W), groups):
        return windows.depthwise(x, W, b, window)
    y = get_array_module(x).empty((len(x), *window.out_size, len(W)), x.dtype)
    filters = _filters(W, groups).transpose(0, 2, 1)
    for block in _blocks(len(x), x.shape[-1], window):
        _multiply(_unfolded(x, window, block, groups), filters, _by_group(y, block, groups))
    if b is not None:
        y += b
    return y


def input_gradient(gy: Array, W: Array, b: Array | None, window: Window, groups: int) -> Array:
    xp, gy, channels = get_array_module(gy), contiguous(gy), W.shape[1] * groups
    if _is_depthwise(channels, len(W), groups):
        return windows.depthwise(gy, W, b, window, back=True)
    filters, blocks = _filters(W, groups), _blocks(len(gy), channels, window)
    gx = (xp.zeros if len(blocks) > 1 else xp.empty)((len(gy), *window.size, channels), gy.dtype)
    for block in blocks:
        if window.is_pointwise:
            _multiply(_by_group(gy, block, groups), filters, _by_group(gx, block, groups))
        else:
            rows = xp.empty((groups, len(block), filters.shape[2]), gy.dtype)
            _multiply(_by_group(gy, block, groups), filters, rows)
            windows.fold(rows, window, block, gx, adds=len(blocks) > 1)
            del rows  # before the next are made
    if b is not None:
        gx += b
    return gx


def weight_gradient(x: Array, gy: Array, window: Window, groups: int) -> Array:
    xp, x, gy = get_array_module(x), contiguous(x), contiguous(gy)
    if _is_depthwise(x.shape[-1], gy.shape[-1], groups):
        return windows.depthwise_weight_gradient(x, gy, window)
    shape, total = (gy.shape[-1], *window.ksize, x.shape[-1] // groups), None
    for block in _blocks(len(x), x.shape[-1], window):
        part = xp.empty(shape, x.dtype)
        by_output = _by_group(gy, block, groups).transpose(0, 2, 1)
        rows = part.reshape(groups, len(part) // groups, -1)
        _multiply(by_output, _unfolded(x, window, block, groups), rows)
        total = part if total is None else xp.add(total, part, dtype=np.promote_types(x.dtype, "f"))
    return contiguous(channels_first(total)).astype(x.dtype, copy=False)
