"""Convolution and both its gradients as one C routine, a matrix product read through tables:

    out[out_rows[m] + n] = sum over k of a[a_rows[m] + a_columns[k]] * b[k, n]

With the corners of the windows as rows and their elements as columns, that is a convolution
with no copy of the windows. Swap the two tables, and it is the gradient of the weights. The
arguments are those of the portable versions, with channels-last images.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from chainerlite._kernels import native
from chainerlite._kernels.windows import Window, channels_last, corners, offsets, taps
from chainerlite.backend._arrays import Shape

_BLOCK = 1 << 16  # elements of padded input handled at a time, to stay in the L2 cache


class _Tables(NamedTuple):
    """Offsets for a block of samples. A shorter block uses the start of the row tables."""

    a_rows: np.ndarray
    a_columns: np.ndarray
    out_rows: np.ndarray


def _block_length(window: Window, image: np.ndarray) -> int:
    return min(len(image), max(1, _BLOCK // (math.prod(window.padded_size) * image.shape[-1])))


def _padded_blocks(image: np.ndarray, window: Window) -> Iterator[tuple[slice, np.ndarray]]:
    """Yields a few samples at a time, zero-padded. The next step overwrites them."""
    step = _block_length(window, image)
    size = window.padded_size
    ready = size == window.size and image.flags.c_contiguous
    scratch = np.zeros((0 if ready else step, *size, image.shape[-1]), np.float32)
    interior = window.interior(scratch)
    for start in range(0, len(image), step):
        part = image[start : start + step]
        if not ready:
            interior[: len(part)] = part
        yield slice(start, start + step), part if ready else scratch[: len(part)]


def _multiply(
    a: np.ndarray, tables: _Tables, b: np.ndarray, out: np.ndarray, start: np.ndarray, step: int
) -> None:
    """Fills the rows of ``out`` with ``start`` plus the product, for each group of channels."""
    groups, _, width = b.shape
    rows = len(tables.a_rows) // step * len(a)
    a_rows, out_rows = tables.a_rows[:rows], tables.out_rows[:rows]
    depth, a, out = a.shape[-1] // groups, a.ravel(), out.ravel()
    for g in range(groups):
        native.library.gemm(
            *(a[g * depth :], a_rows, tables.a_columns, b[g], width),
            *(out[g * width :], out_rows, width, start[g * width : (g + 1) * width]),
        )


@functools.lru_cache(maxsize=128)
def _forward_tables(window: Window, step: int, inputs: int, outputs: int, groups: int) -> _Tables:
    shape = (step, *window.padded_size, inputs)
    a_rows = offsets(shape, [range(step), *corners(window)])
    a_columns = offsets(shape[1:], [*taps(window), range(inputs // groups)])
    return _Tables(a_rows, a_columns, np.arange(len(a_rows), dtype=np.int64) * outputs)


def convolve(
    x: np.ndarray, W: np.ndarray, b: np.ndarray | None, window: Window, groups: int
) -> np.ndarray:
    step = _block_length(window, x)
    tables = _forward_tables(window, step, x.shape[-1], len(W), groups)
    filters = channels_last(W).reshape(groups, len(W) // groups, -1).transpose(0, 2, 1).copy()
    bias = np.zeros(len(W), np.float32) if b is None else b.astype(np.float32)
    y = np.empty((len(x), *window.out_size, len(W)), np.float32)
    for block, padded in _padded_blocks(x, window):
        _multiply(padded, tables, filters, y[block], bias, step)
    return y


def weight_gradient(x: np.ndarray, gy: np.ndarray, window: Window, groups: int) -> np.ndarray:
    inputs, outputs = x.shape[-1], gy.shape[-1]
    places, elements, _ = _forward_tables(window, _block_length(window, x), inputs, outputs, groups)
    depth, width = inputs // groups, outputs // groups
    gW = np.zeros((groups, len(elements), width), np.float32)
    out_rows = np.arange(len(elements), dtype=np.int64) * width
    for block, padded in _padded_blocks(x, window):
        a, b = padded.ravel(), gy[block].ravel()
        for g in range(groups):
            native.library.gemm(
                *(a[g * depth :], elements, places[: len(b) // outputs], b[g * width :], outputs),
                *(gW[g], out_rows, width, None),
            )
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


@functools.lru_cache(maxsize=128)
def _backward_plan(window: Window) -> tuple[Window, list[tuple[_Phase, ...]]]:
    """Returns a window that pads gy for every shift, and each combination of phases."""
    axes, before, padded = [], [], []
    for size, out, k, s, p, d in zip(*window, strict=True):
        phases = list(_phases(size, k, s, p, d))
        reads = [(shift, shift + len(each.places)) for each in phases for shift in each.shifts]
        first, last = min([0, *(r[0] for r in reads)]), max([out, *(r[1] for r in reads)])
        axes.append(phases)
        before.append(-first)
        padded.append(last - first)
    ones = (1,) * len(axes)
    padding = Window(window.out_size, tuple(padded), ones, ones, tuple(before), ones)
    return padding, list(itertools.product(*axes))


@functools.lru_cache(maxsize=128)
def _backward_tables(
    window: Window, step: int, inputs: int, outputs: int, groups: int
) -> list[tuple[np.ndarray, _Tables]]:
    """Returns the taps and the tables of each combination of phases."""
    padding, combinations = _backward_plan(window)
    shape: Shape = (step, *padding.padded_size, outputs)
    plans = []
    for phases in combinations:
        shifts = [np.add(each.shifts, p) for each, p in zip(phases, padding.pad, strict=True)]
        tables = _Tables(
            offsets(shape, [range(step), *(range(len(each.places)) for each in phases)]),
            offsets(shape[1:], [*shifts, range(outputs // groups)]),
            offsets((step, *window.size, inputs), [range(step), *(e.places for e in phases)]),
        )
        plans.append((offsets(window.ksize, [each.taps for each in phases]), tables))
    return plans


def input_gradient(gy: np.ndarray, W: np.ndarray, window: Window, groups: int) -> np.ndarray:
    depth, inputs = W.shape[1], W.shape[1] * groups
    padding, _ = _backward_plan(window)
    step = _block_length(padding, gy)
    by_tap = W.reshape(groups, len(W) // groups, depth, -1).transpose(0, 3, 1, 2)
    products = [
        (tables, np.ascontiguousarray(by_tap[:, met]).reshape(groups, len(tables.a_columns), depth))
        for met, tables in _backward_tables(window, step, inputs, len(W), groups)
    ]
    gx, zeros = np.empty((len(gy), *window.size, inputs), np.float32), np.zeros(inputs, np.float32)
    for block, padded in _padded_blocks(gy, padding):
        for tables, filters in products:
            _multiply(padded, tables, filters, gx[block], zeros, step)
    return gx
