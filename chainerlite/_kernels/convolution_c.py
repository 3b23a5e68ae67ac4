"""Convolution and both its gradients in C, as a matrix product that reads through tables:

    out[window, n] = sum over k of padded[corner of window + offset of k] * filters[k, n]

So no window is copied. Swap the two tables, and it is the gradient of the weights. Filters of
3 by 3 go by Winograd's tiles, unless a result is not finite. The arguments are those of the
functions in `convolution`, and the resulting images are channels-last.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from chainerlite._kernels import native
from chainerlite._kernels.layout import contiguous
from chainerlite._kernels.windows import Window, channels_last
from chainerlite._kernels.windows_c import Tables, cached, images, offsets, tables
from chainerlite.backend._arrays import Shape


class _Packing(NamedTuple):
    """Row ``slots[k]`` of a group's filters starts at ``sources[k]`` in the group's part of W."""

    sources: np.ndarray
    slots: np.ndarray
    width: int
    step: int  # from one column to the next
    groups: int
    group_step: int

    def panels(self, W: np.ndarray) -> np.ndarray:
        width = self.width + -self.width % native.panel_width
        panels = native.aligned(self.groups * len(self.sources) * width)
        native.library.pack(contiguous(W), *self, panels)
        return panels


def _packing(shape: Shape, groups: int, taps: np.ndarray, transposed: bool) -> _Packing:
    """A row is a tap and an input, and a column an output. Transposed, those two change places."""
    outputs, inputs, area = shape[0] // groups, shape[1], math.prod(shape[2:])
    if outputs == inputs == 1:  # depthwise: one matrix, with a column for each group
        return _Packing(taps, np.arange(len(taps), dtype=np.int64), groups, area, 1, 0)
    axes = (inputs, area), (outputs, inputs * area)
    (depth, row_step), (width, step) = reversed(axes) if transposed else axes
    channels = np.arange(depth, dtype=np.int64)[:, None]  # outermost, to read W in its own order
    sources, slots = channels * row_step + taps, channels + np.arange(len(taps)) * depth
    return _Packing(sources.ravel(), slots.ravel(), width, step, groups, outputs * inputs * area)


@functools.lru_cache(maxsize=128)
def _whole_packing(shape: Shape, groups: int, transposed: bool) -> _Packing:
    taps = np.arange(math.prod(shape[2:]), dtype=np.int64)
    return _packing(shape, groups, taps[::-1].copy() if transposed else taps, transposed)


class Filters:
    """``W`` in the order in which the selected kernels read it.

    Transposed, they are flipped too, and take the gradient of the output to that of the input.
    """

    def __init__(self, W: np.ndarray, groups: int, transposed: bool = False) -> None:
        self.groups = groups
        self.outputs = W.shape[1] * groups if transposed else len(W)
        self.panels = _whole_packing(W.shape, groups, transposed).panels(W)
        self._planes: np.ndarray | None = None

    def planes(self, inputs: int) -> np.ndarray:
        """Returns them transformed for Winograd's tiles."""
        if self._planes is None:
            planes = native.aligned(16 * (len(self.panels) // 9 + 16))
            native.library.tile_filters(self.panels, inputs, self.outputs, planes)
            self._planes = planes
        return self._planes


def _suits_tiles(window: Window, batch: int, inputs: int, outputs: int, groups: int) -> bool:
    """Says whether Winograd's method saves more than its three transforms cost."""
    if window.ksize != (3, 3) or not window.stride == window.dilate == (1, 1) or groups != 1:
        return False
    height, width = window.out_size
    enough_pixels = (2 * batch * height * width) ** 2 >= inputs * outputs
    return min(inputs, outputs) >= 16 and min(height, width) >= 4 and enough_pixels


@cached
def _tile_tables(window: Window) -> tuple[Any, ...]:
    """Returns the tables of the tiles, and the pixels of their outputs as `tiles.c` wants them."""
    height, width = window.out_size
    down, across = (height + 1) // 2, (width + 1) // 2
    pixels = np.zeros((2 * down, 2 * across), np.int64)
    pixels[:height, :width] = np.arange(height * width).reshape(height, width) + 1
    tiles = window._replace(out_size=(down, across), ksize=(4, 4), stride=(2, 2))
    return *tables(tiles), pixels.reshape(down, 2, across, 2).swapaxes(1, 2).ravel()


def _bias(b: np.ndarray | None) -> np.ndarray | None:
    return None if b is None else b.astype(np.float32)


def convolve(
    x: np.ndarray,
    filters: Filters,
    b: np.ndarray | None,
    window: Window,
    addend: np.ndarray | None = None,
    relu: bool = False,
) -> np.ndarray:
    (batch, inputs), outputs, groups = x.shape[:2], filters.outputs, filters.groups
    y, source = np.empty((batch, *window.out_size, outputs), np.float32), images(x)
    if addend is not None:
        addend = contiguous(channels_last(addend))
    result = outputs, _bias(b), addend, relu, y
    if not (
        _suits_tiles(window, batch, inputs, outputs, groups)
        and native.library.convolve_tiles(
            *source, *_tile_tables(window), filters.planes(inputs), *result
        )
    ):
        native.library.convolve(*source, *tables(window), filters.panels, groups, *result, None)
    return y


def weight_gradient(x: np.ndarray, gy: np.ndarray, window: Window, groups: int) -> np.ndarray:
    gW = np.empty((gy.shape[1], x.shape[1] // groups, *window.ksize), np.float32)
    source, gy = images(x), contiguous(channels_last(gy))
    if not (
        _suits_tiles(window, len(x), x.shape[1], len(gW), groups)
        and native.library.tiled_weight_gradient(*source, *_tile_tables(window), gy, gW)
    ):
        native.library.weight_gradient(*source, *tables(window), gy, groups, gW)
    return gW


class _Phase(NamedTuple):
    """Along one axis, the inputs that lie a whole number of strides from one another.

    They all meet the same taps, so their gradient is a convolution of gy at stride 1.
    """

    places: range  # in the input
    taps: list[int]
    shifts: list[int]  # places[q] meets taps[i] in output q + shifts[i]


def _phases(size: int, k: int, s: int, p: int, d: int) -> Iterator[_Phase]:
    for first in range(min(s, size)):
        met = [tap for tap in range(k) if (first + p - tap * d) % s == 0]
        yield _Phase(range(first, size, s), met, [(first + p - tap * d) // s for tap in met])


@cached
def _backward_plan(
    window: Window, shape: Shape, groups: int
) -> list[tuple[Tables, _Packing, np.ndarray]]:
    """Returns the windows of gy, the filters and the pixels of gx for each set of phases."""
    axes, before, padded = [], [], []
    for size, out, k, s, p, d in zip(*window, strict=True):
        phases = list(_phases(size, k, s, p, d))
        reads = [(at, at + len(each.places)) for each in phases for at in each.shifts or [0]]
        first, last = min([0, *(r[0] for r in reads)]), max([out, *(r[1] for r in reads)])
        axes.append(phases)
        before.append(-first)
        padded.append(last - first)
    ones, size = (1,) * len(axes), tuple(padded)
    border = tables(Window(window.out_size, size, ones, ones, tuple(before), ones))
    plan = []
    for each in itertools.product(*axes):
        places, taps, shifts = zip(*each, strict=True)
        windows = border._replace(
            corners=offsets(size, [range(len(along)) for along in places]),
            taps=offsets(size, list(map(np.add, shifts, before))),
        )
        packing = _packing(shape, groups, offsets(window.ksize, taps), transposed=True)
        plan.append((windows, packing, offsets(window.size, places)))
    return plan


def input_gradient(
    gy: np.ndarray, W: np.ndarray, b: np.ndarray | None, window: Window, groups: int
) -> np.ndarray:
    if _suits_tiles(window, len(gy), W.shape[1], len(W), groups) and max(window.pad) <= 2:
        pad = tuple([2 - p for p in window.pad])
        back = window._replace(size=window.out_size, out_size=window.size, pad=pad)
        return convolve(gy, Filters(W, groups, transposed=True), b, back)
    inputs, source, b = W.shape[1] * groups, images(gy), _bias(b)
    gx = np.empty((len(gy), *window.size, inputs), np.float32)
    for windows, packing, places in _backward_plan(window, W.shape, groups):
        native.library.convolve(
            *source, *windows, packing.panels(W), groups, inputs, b, None, False, gx, places
        )
    return gx
