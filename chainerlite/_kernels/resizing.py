"""Resizing of (batch, channel, *space) arrays, one axis at a time, and its transpose."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from chainerlite._kernels import native
from chainerlite._kernels.layout import contiguous
from chainerlite._kernels.products import widened
from chainerlite._kernels.windows import channels_first, channels_last
from chainerlite.backend._arrays import Array, get_array_module

_BLOCK = 1 << 17  # elements that are worked on at once, so that temporaries stay in the cache
_FEWEST_CHANNELS = 8  # that fill a vector


class Taps(NamedTuple):
    """A sparse matrix: ``y[i]`` is the sum over k of ``weights[k, i] * x[sources[k, i]]``."""

    sources: np.ndarray
    weights: np.ndarray


def linear_taps(positions: np.ndarray, size: int) -> Taps:
    """Returns the taps that interpolate at positions, which stop at the ends of the axis."""
    fraction, whole = np.modf(np.clip(positions, 0, size - 1))
    low = whole.astype(np.intp)
    if not fraction.any():
        return Taps(low[None], np.ones((1, *low.shape)))
    return Taps(np.stack([low, low + (fraction > 0)]), np.stack([1 - fraction, fraction]))


def transposed(taps: Taps, size: int) -> Taps:
    """The outputs that read one input are neighbours, so they take few taps as well."""
    used = taps.weights > 0
    sources, readers = taps.sources[used], used.nonzero()[1]
    first = np.full(size, taps.sources.shape[1] - 1)
    np.minimum.at(first, sources, readers)
    ranks = readers - first[sources]
    result = Taps(np.tile(first, (ranks.max() + 1, 1)), np.zeros((ranks.max() + 1, size)))
    result.sources[ranks, sources] = readers
    result.weights[ranks, sources] = taps.weights[used]
    return result


@functools.lru_cache(maxsize=128)
def resizing_taps(size: int, out_size: int, mode: str, align_corners: bool) -> tuple[Taps, Taps]:
    """Returns the taps that resize an axis, and their transpose."""
    if mode == "nearest":
        positions = np.floor(np.arange(out_size) * (size / out_size))
    elif align_corners:
        positions = np.linspace(0, size - 1, out_size)
    else:
        positions = (np.arange(out_size) + 0.5) * (size / out_size) - 0.5
    taps = linear_taps(positions, size)
    back = transposed(taps, size)
    if len(taps.weights) == 2:  # on a pixel both taps read it, and 0 times infinity would be NaN
        taps.weights[:, taps.weights[1] == 0] = 0.5
    return taps, back


def _along(x: Array, axis: int, sources: Array, weights: Array | None) -> Array:
    y = x.take(sources[0], axis)
    if weights is not None:
        y *= weights[0]
    for k in range(1, len(sources)):
        term = x.take(sources[k], axis)
        if weights is not None:
            term *= weights[k]
        y += term
    return y


def _resize_in_c(x: np.ndarray, taps: tuple[Taps, ...]) -> np.ndarray:
    """Takes and returns channels-last images."""
    # The last axis is the slow one, so it goes while there is least data.
    grows = taps[-1].sources.shape[1] > x.shape[-2]
    for axis, (sources, weights) in sorted(enumerate(taps, 1), reverse=grows):
        y = np.empty((*x.shape[:axis], sources.shape[1], *x.shape[axis + 1 :]), np.float32)
        table = np.ascontiguousarray(sources, np.int64), np.ascontiguousarray(weights, np.float32)
        row = math.prod(x.shape[axis + 1 :])
        native.library.blend(row, contiguous(x), y, x.shape[axis], y.shape[axis], *table)
        x = y
    return x


def resize(x: Array, taps: tuple[Taps, ...]) -> Array:
    """Applies taps along each spatial axis. Channels that were last in memory stay there.

    A product with dense matrices would spread one NaN or infinity over its whole image.
    """
    xp, sizes = get_array_module(x), tuple(each.sources.shape[1] for each in taps)
    if x.shape[1] >= _FEWEST_CHANNELS and 0 not in sizes and native.takes(x):
        return channels_first(_resize_in_c(channels_last(x), taps))
    planar = x.flags.c_contiguous
    images = x.reshape(x.shape[0] * x.shape[1], *x.shape[2:], 1) if planar else channels_last(x)
    dtype = np.promote_types(x.dtype, np.float32)
    steps = []
    for axis, (sources, weights) in enumerate(taps, 1):
        shape = weights.shape + (1,) * (images.ndim - axis - 1)
        factors = None if (weights == 1).all() else xp.asarray(weights.reshape(shape), dtype)
        steps.append((axis, xp.asarray(sources), factors))
    y = xp.empty((len(images), *sizes, images.shape[-1]), x.dtype)
    if y.size > images.size:  # the last axis is the slow one, so it goes while there is least data
        steps.reverse()
    count = len(y) * _BLOCK // max(y.size, images.size, 1) if xp is np else len(y)
    count = max(count, 1)
    for start in range(0, len(y), count):
        block = widened(images[start : start + count])
        for step in steps:
            block = _along(block, *step)
        y[start : start + count] = block
    return y.reshape(*x.shape[:2], *sizes) if planar else channels_first(y)
