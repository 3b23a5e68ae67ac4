"""The geometry that convolution and pooling share: a window that slides over a padded image."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array, Shape, get_array_module

# Elements in a matrix of windows. On the host it should stay in the cache.
_HOST_BLOCK, _DEVICE_BLOCK = 1 << 18, 1 << 27


def get_conv_outsize(size: int, k: int, s: int, p: int, cover_all: bool = False, d: int = 1) -> int:
    """Returns the length of a convolution's or a pooling's output along one axis.

    It is the number of places that the window takes::

        (size + 2 * p - (k - 1) * d - 1) // s + 1

    Args:
        size: The length of the input.
        k, s, p, d: The kernel size, the stride, the padding at each end and the dilation.
        cover_all: Round the division up, which counts a last window that sticks out.
    """
    room = size + 2 * p - (k - 1) * d - 1
    return (room + s - 1 if cover_all else room) // s + 1


class Window(NamedTuple):
    """How a window slides. Every field has one entry for each spatial axis."""

    size: Shape  # of the input
    out_size: Shape
    ksize: Shape
    stride: Shape
    pad: Shape  # in front; the far side gets whatever the last window needs
    dilate: Shape

    @property
    def padded_size(self) -> Shape:
        return _padded_size(self)

    @property
    def is_pointwise(self) -> bool:
        """Says whether each window is one pixel, and each pixel a window."""
        is_plain = max(self.ksize + self.stride) == 1 and not any(self.pad)
        return is_plain and self.size == self.out_size

    def padded(self, x: Array, fill: float) -> Array:
        """Returns channels-last ``x`` inside a border of ``fill``, C-contiguous."""
        xp = get_array_module(x)
        if self.padded_size == self.size:
            return xp.ascontiguousarray(x)
        padded = xp.full((len(x), *self.padded_size, x.shape[-1]), fill, x.dtype)
        self.interior(padded)[...] = x
        return padded

    def interior(self, padded: Array) -> Array:
        inside = [slice(p, p + size) for p, size in zip(self.pad, self.size, strict=True)]
        return padded[(slice(None), *inside)]

    def views(self, padded: Array) -> Array:
        """Returns every window of a padded image, as (batch, *out_size, *ksize, channel)."""
        batch, *space, channel = padded.strides
        return get_array_module(padded).lib.stride_tricks.as_strided(
            padded,
            (len(padded), *self.out_size, *self.ksize, padded.shape[-1]),
            (batch, *_times(space, self.stride), *_times(space, self.dilate), channel),
        )

    def blocks(self, batch: Array, channels: int, weights: int) -> Iterator[slice]:
        """Cuts a batch into the samples whose windows are copied at a time.

        Each block takes a pass over so many ``weights``, so it is not made smaller than they are.
        """
        limit = max(_HOST_BLOCK if isinstance(batch, np.ndarray) else _DEVICE_BLOCK, 2 * weights)
        step = max(1, limit // max(1, channels * math.prod(self.out_size + self.ksize)))
        return (slice(start, start + step) for start in range(0, len(batch), step))

    def overlap_add(self, windows: Array) -> Array:
        """The transpose of `views`: adds each window back at its place, and drops the padding."""
        shape = (len(windows), *self.padded_size, windows.shape[-1])
        padded = get_array_module(windows).zeros(shape, windows.dtype)
        target = self.views(padded)
        sliding = zip(self.out_size, self.ksize, self.stride, self.dilate, strict=True)
        if all(out == 1 or (k - 1) * d < s for out, k, s, d in sliding):  # none overlap
            target[...] = windows
        else:
            for tap in itertools.product(*map(range, self.ksize)):
                index = (..., *tap, slice(None))
                target[index] += windows[index]
        return self.interior(padded)


class CoveringWindow(Window):
    """One of ``cover_all=True``, which decides what an export does at other sizes."""

    __slots__ = ()


@functools.lru_cache(maxsize=256)
def _padded_size(window: Window) -> Shape:
    return tuple(
        max(p + size, (out - 1) * s + (k - 1) * d + 1)
        for size, out, k, s, p, d in zip(*window, strict=True)
    )


def _times(a: Iterable[int], b: Iterable[int]) -> list[int]:
    return [m * n for m, n in zip(a, b, strict=True)]


def channels_last(x: Array) -> Array:
    return x.transpose((0, 2, 3, 1) if x.ndim == 4 else (0, *range(2, x.ndim), 1))


def channels_first(x: Array) -> Array:
    return x.transpose((0, 3, 1, 2) if x.ndim == 4 else (0, x.ndim - 1, *range(1, x.ndim - 1)))


def unfold(x: Array, window: Window, fill: float = 0) -> Array:
    """Copies out the windows of (batch, channel, *size) as (batch, channel, *ksize, *out_size)."""
    planes = x.reshape(math.prod(x.shape[:2]), *window.size, 1)
    windows = _swap_halves(window.views(window.padded(planes, fill))[..., 0])
    return windows.copy().reshape(*x.shape[:2], *window.ksize, *window.out_size)


def fold(columns: Array, window: Window) -> Array:
    """The transpose of `unfold`: adds each window back at its place."""
    planes = columns.reshape(math.prod(columns.shape[:2]), *window.ksize, *window.out_size)
    images = window.overlap_add(_swap_halves(widened(planes))[..., None])
    return images.reshape(*columns.shape[:2], *window.size).astype(columns.dtype, copy=False)


def _swap_halves(a: Array) -> Array:
    """Turns (plane, *places, *taps) into (plane, *taps, *places), or back."""
    middle = 1 + a.ndim // 2
    return a.transpose(0, *range(middle, a.ndim), *range(1, middle))
