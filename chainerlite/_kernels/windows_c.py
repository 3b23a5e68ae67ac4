"""Describes sliding windows to the C kernels, which `csrc/walk.h` defines them for."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from chainerlite._kernels import native
from chainerlite._kernels.layout import contiguous
from chainerlite._kernels.plans import NOW, Runner
from chainerlite._kernels.windows import Window, channels_last
from chainerlite.backend._arrays import Shape

_T = TypeVar("_T")
_CACHED_BYTES = 1 << 26


class Tables(NamedTuple):
    """Where an image lies in its border, and where the windows do. They count pixels."""

    lines: np.ndarray
    before: int
    length: int
    padded_length: int
    corners: np.ndarray
    taps: np.ndarray


def offsets(shape: Shape, indexes: Sequence[Any]) -> np.ndarray:
    """Returns where each combination of indexes lies in a C array."""
    table = np.zeros((), np.int64)
    for size, along in zip(shape, indexes, strict=True):
        if isinstance(along, range) and len(along) > 1:  # NumPy would read it number by number
            along = np.arange(along.start, along.stop, along.step)
        table = np.add.outer(table * size, np.asarray(along, np.int64))
    return table.ravel()


def _bytes_in(value: Any) -> int:
    if isinstance(value, tuple | list):
        return sum(map(_bytes_in, value))
    return getattr(value, "nbytes", 0)


def cached(build: Callable[..., _T]) -> Callable[..., _T]:
    """Caches tables, and starts afresh after so many bytes: they are as large as the images."""
    total = 0

    @functools.lru_cache(maxsize=128)
    @functools.wraps(build)
    def lookup(*key: Any) -> _T:
        nonlocal total
        size = _bytes_in(result := build(*key))
        total += size
        if total > _CACHED_BYTES:
            lookup.cache_clear()
            total = size
        return result

    return lookup


@cached
def tables(window: Window) -> Tables:
    padded = window.padded_size
    lines = np.zeros(math.prod(padded[:-1]), np.int64)
    inside = [range(p, p + size) for p, size in zip(window.pad, window.size, strict=True)]
    lines[offsets(padded[:-1], inside[:-1])] = np.arange(math.prod(window.size[:-1])) + 1
    corners = [range(0, n * s, s) for n, s in zip(window.out_size, window.stride, strict=True)]
    taps = [range(0, k * d, d) for k, d in zip(window.ksize, window.dilate, strict=True)]
    line = window.pad[-1], window.size[-1], padded[-1]
    return Tables(lines, *line, offsets(padded, corners), offsets(padded, taps))


def images(x: np.ndarray, runner: Runner = NOW) -> tuple[Any, ...]:
    """Returns the arguments that go before the tables, for ``x`` (batch, channel, *size)."""
    moved = channels_last(x)
    if x.flags.c_contiguous and not moved.flags.c_contiguous:
        return x, len(x), x.shape[1], True
    return runner.contiguous(moved), len(x), x.shape[1], False


def overlap_add(values: np.ndarray, window: Window) -> np.ndarray:
    """`Window.overlap_add`. Without axes for the taps, a value goes to all of its window."""
    batch, channels, (corners, taps) = len(values), values.shape[-1], tables(window)[-2:]
    run = 0
    if values.ndim > len(window.size) + 2:  # taps that lie side by side are added as one
        run = window.ksize[-1] if window.dilate[-1] == 1 else 1
        taps = taps[::run].copy()
    padded = np.empty((batch, *window.padded_size, channels), np.float32)
    native.library.overlap_add(padded, batch, channels, corners, taps, contiguous(values), run)
    return window.interior(padded)
