"""Convolution and both its gradients in C, as a matrix product that reads through tables:

    out[window, n] = sum over k of padded[corner of window + offset of k] * filters[k, n]

So no window is copied. Swap the two tables, and it is the gradient of the weights. Filters of
3 taps may go by Winograd's tiles, unless a result is not finite. The arguments are those of the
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
from chainerlite._kernels.plans import NOW, Runner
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


Tiling = tuple[int, int]  # the outputs in one of Winograd's tiles, on the last two axes
_PLANES = {(1, 4): 6, (2, 2): 16, (4, 4): 36}
_KEPT, _FRESH, _SUMMED = 5, 7, 24  # the cost of a weight in a plane, as fitted to timings
_FEW_TILES = 96  # which are transformed at once, so that each panel's planes are used only once
NO_RECTIFIER = 1.0, math.inf  # the slope and the cap, as `csrc/kernels.h` defines them


class Filters:
    """``W`` in the order in which the selected kernels read it.

    Transposed, they are flipped too, and take the gradient of the output to that of the input.
    Those that are ``kept`` serve many calls, so what it costs to transform them does not count.
    """

    def __init__(
        self, W: np.ndarray, groups: int, transposed: bool = False, kept: bool = False
    ) -> None:
        self.groups, self.kept = groups, kept
        self.outputs = W.shape[1] * groups if transposed else len(W)
        self._pack = functools.partial(_whole_packing(W.shape, groups, transposed).panels, W)
        self._panels: np.ndarray | None = None
        self._planes: dict[Tiling, np.ndarray] = {}

    def panels(self) -> np.ndarray:
        if self._panels is None:
            self._panels = self._pack()
        return self._panels

    def planes(self, tiling: Tiling, layers: int, inputs: int) -> np.ndarray:
        """Returns them transformed for Winograd's tiles."""
        if tiling not in self._planes:
            count, plane = -(-self.outputs // native.panel_width), layers * inputs
            planes = native.aligned(count * _PLANES[tiling] * (plane * native.panel_width + 16))
            native.library.tile_filters(self._pack(), *tiling, layers, inputs, planes)
            self._planes[tiling] = planes
        return self._planes[tiling]


def _tiled_axes(tiling: Tiling) -> int:
    return 1 if tiling[0] == 1 else 2


def _layers(window: Window, tiling: Tiling) -> int:
    return math.prod(window.ksize[: -_tiled_axes(tiling)])


def _tile_starts(window: Window, tiling: Tiling) -> list[tuple[np.ndarray, int]]:
    """Returns for each axis the first output of each tile, and how many a tile has.

    Those of a dilated filter lie as far apart as its taps, so that the tiles interleave.
    """
    count, found = _tiled_axes(tiling), []
    sizes = (1,) * (len(window.size) - count) + tiling[-count:]
    for out, d, size in zip(window.out_size, window.dilate, sizes, strict=True):
        places = np.arange(out)
        found.append((places[places // d % size == 0], size))
    return found


@functools.lru_cache(maxsize=1024)
def tiling_for(
    window: Window, batch: int, inputs: int, outputs: int, groups: int, weight: int
) -> Tiling | None:
    """Returns the one that takes the least time, or None if the direct method does.

    The estimates count multiplications, of which a ``weight`` costs so many.
    """
    if groups != 1 or min(inputs, outputs) < 8:
        return None
    taps, width = math.prod(window.ksize), outputs + -outputs % 8
    costs: dict[Tiling | None, float] = {
        None: (1.1 * batch * math.prod(window.out_size) + weight / 2) * taps * inputs * width
    }
    for tiling, planes in _PLANES.items():
        count = _tiled_axes(tiling)
        if window.ksize[-count:] != (3,) * count or window.stride[-count:] != (1,) * count:
            continue
        depth = _layers(window, tiling) * inputs
        if depth > inputs and inputs % 16:
            continue
        tiles = batch * math.prod([len(starts) for starts, _ in _tile_starts(window, tiling)])
        transforms = 8 * (depth + width)
        costs[tiling] = planes * (tiles * transforms + (tiles + weight) * depth * width)
    return min(costs, key=costs.__getitem__)


@cached
def _tile_tables(window: Window, tiling: Tiling) -> tuple[Any, ...]:
    """Returns the arguments that `csrc/tiles.c` takes after the images."""
    axes, ndim = _tile_starts(window, tiling), len(window.size)
    ksize = tuple([k + size - 1 for k, (_, size) in zip(window.ksize, axes, strict=True)])
    wide = window._replace(out_size=tuple([int(starts[-1]) + 1 for starts, _ in axes]), ksize=ksize)
    corners = [starts * s for (starts, _), s in zip(axes, window.stride, strict=True)]
    places = [
        np.add.outer(starts, np.arange(size) * d)
        for (starts, size), d in zip(axes, window.dilate, strict=True)
    ]
    pixels = (
        offsets(window.out_size, places).reshape([n for each in places for n in each.shape]) + 1
    )
    for axis, (each, out) in enumerate(zip(places, window.out_size, strict=True)):
        pixels[(slice(None),) * 2 * axis + (each >= out,)] = 0
    by_tile = pixels.transpose(*range(0, 2 * ndim, 2), *range(1, 2 * ndim, 2)).ravel()
    return *tables(wide)._replace(corners=offsets(wide.padded_size, corners)), *tiling, by_tile


def _bias(b: np.ndarray | None) -> np.ndarray | None:
    return None if b is None else np.ascontiguousarray(b, np.float32)


def convolve(
    x: np.ndarray,
    filters: Filters,
    b: np.ndarray | None,
    window: Window,
    addend: np.ndarray | None = None,
    rectifier: tuple[float, float] = NO_RECTIFIER,
    runner: Runner = NOW,
) -> np.ndarray:
    (batch, inputs), outputs, groups = x.shape[:2], filters.outputs, filters.groups
    y, source = runner.empty((batch, *window.out_size, outputs)), images(x, runner)
    if addend is not None:
        addend = runner.contiguous(channels_last(addend))
    result = outputs, _bias(b), addend, *rectifier, y
    if tiling := tiling_for(
        window, batch, inputs, outputs, groups, _KEPT if filters.kept else _FRESH
    ):
        tiles = _tile_tables(window, tiling)
        as_planes = filters.kept or batch * len(tiles[4]) > _FEW_TILES
        W = (
            filters.planes(tiling, _layers(window, tiling), inputs)
            if as_planes
            else filters.panels()
        )
        if runner.call("convolve_tiles", *source, *tiles, W, as_planes, *result):
            return y
    runner.call("convolve", *source, *tables(window), filters.panels(), groups, *result, None)
    return y


def weight_gradient(x: np.ndarray, gy: np.ndarray, window: Window, groups: int) -> np.ndarray:
    gW = np.empty((gy.shape[1], x.shape[1] // groups, *window.ksize), np.float32)
    source, gy = images(x), contiguous(channels_last(gy))
    if not (
        (tiling := tiling_for(window, len(x), x.shape[1], len(gW), groups, _SUMMED))
        and native.library.tiled_weight_gradient(*source, *_tile_tables(window, tiling), gy, gW)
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


@functools.lru_cache(maxsize=256)
def _reversed(window: Window) -> Window | None:
    """Returns the window under which flipped filters give the input gradient, if there is one."""
    pad = tuple([(k - 1) * d - p for _, _, k, _, p, d in zip(*window, strict=True)])
    if min(pad) < 0 or max(window.stride) > 1:
        return None
    return window._replace(size=window.out_size, out_size=window.size, pad=pad)


def input_gradient(
    gy: np.ndarray,
    W: np.ndarray,
    b: np.ndarray | None,
    window: Window,
    groups: int,
    runner: Runner = NOW,
) -> np.ndarray:
    if back := _reversed(window):
        filters = Filters(W, groups, transposed=True, kept=runner is not NOW)
        return convolve(gy, filters, b, back, runner=runner)
    inputs, source = W.shape[1] * groups, images(gy, runner)
    gx = runner.empty((len(gy), *window.size, inputs))
    result = inputs, _bias(b), None, *NO_RECTIFIER, gx
    for windows, packing, places in _backward_plan(window, W.shape, groups):
        runner.call("convolve", *source, *windows, packing.panels(W), groups, *result, places)
    return gx
