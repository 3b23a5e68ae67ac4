"""Max and average pooling in any number of dimensions, on (batch, channel, *space) arrays.

A pick says which element of its window a maximum was, counted in C order.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from chainerlite._kernels import native, windows_c
from chainerlite._kernels.gpu import windows as on_gpu
from chainerlite._kernels.layout import contiguous
from chainerlite._kernels.plans import NOW, Runner
from chainerlite._kernels.products import widened
from chainerlite._kernels.ranges import rescued
from chainerlite._kernels.windows import Window, channels_first, channels_last
from chainerlite._kernels.windows_c import images, tables
from chainerlite.backend._arrays import Array, get_array_module

_LONG_SUM = 4096  # taps, from which a sum in float32 drifts
_LONG_ROW = 16  # windows, from which a pass along rows beats moving the channels last


def _flat_windows(padded: Array, window: Window) -> Array:
    shape = (len(padded), *window.out_size, math.prod(window.ksize), padded.shape[-1])
    return window.views(padded).reshape(shape)


def max_pool(x: Array, window: Window) -> tuple[Array, Array]:
    """Returns the maximum of each window, and its int32 pick. The first NaN or tie wins."""
    if on_gpu.takes(x, window):
        y, picks = on_gpu.max_pool(channels_last(x), window)
        return channels_first(y), channels_first(picks)
    if native.takes(x):
        y = np.empty((len(x), *window.out_size, x.shape[1]), np.float32)
        picks = np.empty(y.shape, np.int32)
        native.library.max_pool(*images(x), *tables(window), y, picks)
    else:
        windows = _flat_windows(window.padded(channels_last(x), -math.inf), window)
        y, picks = windows.max(-2), windows.argmax(-2).astype(np.int32)
    if any(window.pad):  # the padding ties with -inf, but must not take its gradient
        xp = get_array_module(x)
        for border, first in _first_inside(window):
            xp.maximum(picks[border], xp.asarray(first), out=picks[border])
    return channels_first(y), channels_first(picks)


@functools.lru_cache(maxsize=256)
def _first_inside(window: Window) -> list[tuple[tuple[slice, ...], np.ndarray]]:
    """Returns each side's windows that start in the padding, and their first taps beyond it."""
    first, has_pixels, counts = np.zeros((), np.int32), np.array(True), []
    for size, out, k, s, p, d in zip(*window, strict=True):
        starts = np.arange(out) * s - p
        outside = np.maximum(-(starts // d), 0).astype(np.int32)
        first = np.add.outer(first * k, outside)
        has_pixels = np.logical_and.outer(has_pixels, (outside < k) & (starts + outside * d < size))
        counts.append(np.count_nonzero(outside))
    first *= has_pixels
    sides = [(*[slice(None)] * axis, slice(n)) for axis, n in enumerate(counts, 1) if n]
    return [(side, first[None, ..., None][side].copy()) for side in sides]


def take_picks(x: Array, picks: Array, window: Window) -> Array:
    """Returns the picked element of each window, and 0 for a pick in the padding."""
    if on_gpu.takes(x, window):
        return channels_first(on_gpu.take_picks(channels_last(x), channels_last(picks), window))
    windows = _flat_windows(window.padded(channels_last(x), 0), window)
    taken = get_array_module(x).take_along_axis(windows, channels_last(picks)[..., None, :], -2)
    return channels_first(taken[..., 0, :])


def put_picks(gy: Array, picks: Array, window: Window) -> Array:
    """The transpose of `take_picks`: adds each value to the element that was picked."""
    if on_gpu.takes(gy, window):
        return channels_first(on_gpu.put_picks(channels_last(gy), channels_last(picks), window))
    if (wide := widened(gy)) is not gy:
        return put_picks(wide, picks, window).astype(gy.dtype)
    xp, (batch, channels) = get_array_module(gy), gy.shape[:2]
    gy, picks = channels_last(gy), channels_last(picks)
    if native.takes(gy):
        gx = np.empty((batch, *window.padded_size, channels), np.float32)
        gy, picks = contiguous(gy), contiguous(picks)
        native.library.put_picks(gx, batch, channels, *tables(window)[-2:], gy, picks)
        return channels_first(window.interior(gx))
    chosen = picks[..., None, :] == xp.arange(math.prod(window.ksize), dtype=np.int32)[:, None]
    windows = xp.where(chosen, gy[..., None, :], xp.zeros((), gy.dtype))
    shape = (*gy.shape[:-1], *window.ksize, channels)
    return channels_first(window.overlap_add(windows.reshape(shape)))


def coverage(window: Window) -> np.ndarray:
    """Returns how many elements of each window lie inside the image, as (*out_size, 1)."""
    lengths = []
    for size, out, k, s, p, _ in zip(*window, strict=True):
        starts = np.arange(out) * s - p
        lengths.append(np.minimum(starts + k, size) - np.maximum(starts, 0))
    return functools.reduce(np.multiply.outer, lengths)[..., None]


def _divided(x: Array, divisor: int | np.ndarray) -> Array:
    if isinstance(divisor, int):
        return x if divisor == 1 else x / float(divisor)
    return x / get_array_module(x).asarray(divisor.astype(x.dtype))


def _by_planes(x: Array, window: Window, dear_to_move: bool = False) -> bool:
    """Says whether to work along the rows of each channel's plane, a tap at a time.

    NumPy's inner loops should be long. With channels last they run over the channels, which may
    be few, or may first have to be moved there.
    """
    if not isinstance(x, np.ndarray) or math.prod(window.ksize) > math.prod(window.out_size):
        return False
    row = window.out_size[-1]
    return row > 2 * x.shape[1] or (row >= _LONG_ROW and dear_to_move)


def _planes(x: Array) -> Array:
    """Returns each channel of each image as a channels-last image of its own."""
    return x.reshape(math.prod(x.shape[:2]), *x.shape[2:], 1)


def sum_pool(x: Array, window: Window, divisor: int | np.ndarray) -> Array:
    """Returns the sum of each window over ``divisor``, which is a number or a `coverage`."""
    if on_gpu.takes(x, window):
        return channels_first(on_gpu.sum_pool(channels_last(x), window, divisor))
    if isinstance(x, np.ndarray) or x.dtype == np.float64:
        y = rescued(lambda x: _sum_pool(x, window, divisor), widened(x))
    else:  # a device cannot be asked whether to try again
        y = _sum_pool(x, window, divisor, np.float64)
    return y.astype(x.dtype, copy=False)


def sums_in_c(x: np.ndarray, window: Window, divisor: Any, runner: Runner = NOW) -> np.ndarray:
    """Returns channels-last images."""
    y = runner.empty((len(x), *window.out_size, x.shape[1]))
    runner.call("sum_pool", *images(x, runner), *tables(window), y, divisor)
    return y


def _sum_pool(x: Array, window: Window, divisor: int | np.ndarray, dtype: Any = None) -> Array:
    if native.takes(x):
        y = sums_in_c(x, window, divisor if (whole := isinstance(divisor, int)) else 1)
        return channels_first(y if whole else _divided(y, divisor))
    if _by_planes(x, window, dear_to_move=x.flags.c_contiguous):
        windows = window.views(window.padded(_planes(x), 0))
        first, *others = (windows[..., *tap, :] for tap in np.ndindex(window.ksize))
        y = functools.reduce(operator.iadd, others, first.copy())
        return _divided(y, divisor).reshape(*x.shape[:2], *window.out_size)
    windows = window.views(window.padded(channels_last(x), 0))
    if math.prod(window.ksize) > _LONG_SUM:
        dtype = np.float64
    y = _divided(windows.sum(tuple(range(x.ndim - 1, windows.ndim - 1)), dtype=dtype), divisor)
    return channels_first(y.astype(x.dtype, copy=False))


def spread(gy: Array, window: Window, divisor: int | np.ndarray) -> Array:
    """The transpose of `sum_pool`: adds each value over ``divisor`` to all of its window."""
    if on_gpu.takes(gy, window):
        return channels_first(on_gpu.sum_pool(channels_last(gy), window, divisor, back=True))
    if native.takes(gy):
        gx = channels_first(windows_c.overlap_add(_divided(channels_last(gy), divisor), window))
    elif _by_planes(gy, window):
        share = _divided(_planes(widened(gy)), divisor)
        padded = np.zeros((len(share), *window.padded_size, 1), share.dtype)
        windows = window.views(padded)
        for tap in np.ndindex(window.ksize):
            windows[..., *tap, :] += share
        gx = window.interior(padded).reshape(*gy.shape[:2], *window.size)
    else:
        xp = get_array_module(gy)
        share = xp.ascontiguousarray(_divided(channels_last(widened(gy)), divisor))
        *leading, channels = share.shape
        share = share.reshape(*leading, *(1,) * len(window.ksize), channels)
        windows = xp.broadcast_to(share, (*leading, *window.ksize, channels))
        gx = channels_first(window.overlap_add(windows))
    return gx.astype(gy.dtype, copy=False)
