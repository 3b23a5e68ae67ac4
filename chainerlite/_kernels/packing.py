"""Moves sequences between a padded array and packed rows.

Packed rows are time-major: the first step of every sequence, longest sequence first, then the
second step of those that have one, and so on.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from chainerlite._kernels import cuda
from chainerlite.backend._arrays import Array, get_array_module


def count_above(values: np.ndarray) -> np.ndarray:
    """Returns how many values exceed 0, 1, 2 and so on, for as long as some do."""
    counts = np.bincount(np.maximum(values, 0))[:0:-1]
    return counts.cumsum(dtype=np.int64)[::-1].copy()


def inverted(permutation: np.ndarray) -> np.ndarray:
    inverse = np.empty_like(permutation)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


class Layout:
    """Which step of which sequence each packed row is. Its tables are int64, on the host.

    Attributes:
        batch_sizes: The number of rows in each step, never rising.
        batch: The number of sequences, empty ones included.
        order: The caller's number for each sequence, longest first. None if they came so.
        offsets: The first row of each step, and last the number of rows.
    """

    def __init__(self, batch_sizes: np.ndarray, batch: int, order: Any = None) -> None:
        self.batch_sizes = batch_sizes
        self.batch = batch
        self.order = order
        self.offsets = np.zeros(len(batch_sizes) + 1, np.int64)
        np.add.accumulate(batch_sizes, out=self.offsets[1:])

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        """The length of each sequence, longest first."""
        return (-self.batch_sizes).searchsorted(-np.arange(self.batch)).astype(np.int64)

    @functools.cached_property
    def places(self) -> np.ndarray:
        """Where each of the caller's sequences stands among the sorted ones."""
        return np.arange(self.batch) if self.order is None else inverted(self.order)

    def sorted_indices(self) -> np.ndarray:
        """Returns ``order`` as a new array, even if the sequences came sorted."""
        return np.arange(self.batch) if self.order is None else self.order.copy()

    def given_lengths(self) -> np.ndarray:
        """Returns the length of each sequence, in the caller's order."""
        return self.lengths[self.places]

    @functools.cached_property
    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """The step of each row, and the place of its sequence."""
        step = np.arange(len(self.batch_sizes)).repeat(self.batch_sizes)
        return step, np.arange(len(step)) - self.offsets[:-1].repeat(self.batch_sizes)

    def joined_rows(self) -> np.ndarray:
        """Returns where each row lies when the caller's sequences are joined end to end."""
        step, sequence = self.padded_index(batch_first=False)
        lengths = self.given_lengths()
        return (lengths.cumsum() - lengths)[sequence] + step

    def mirrored_rows(self) -> np.ndarray:
        """Returns the order of rows in which every sequence runs backward."""
        step, place = self.coordinates
        return self.offsets[self.lengths[place] - 1 - step] + place

    def padded_index(self, batch_first: bool) -> tuple[np.ndarray, np.ndarray]:
        """Returns where each row lies in a padded array."""
        step, place = self.coordinates
        sequence = place if self.order is None else self.order[place]
        return (sequence, step) if batch_first else (step, sequence)


# `table` holds the offsets and then a number for each sequence, so that one upload serves.
_PARAMETERS = (
    "raw T source, raw int64 table, int64 steps, int64 width, int64 total_length, int64 batch, "
    "bool batch_first, bool accumulate"
)

_PACK = cuda.Kernel(
    "pack",
    _PARAMETERS,
    "raw T target",
    """
    const long long row = i / width;
    long long t = 0, after = steps;
    while (after - t > 1) {
        const long long middle = (t + after) / 2;
        if (table[middle] <= row) t = middle; else after = middle;
    }
    const long long b = table[steps + 1 + row - table[t]];
    const long long cell = batch_first ? b * total_length + t : t * batch + b;
    const T value = source[cell * width + (i - row * width)];
    if (accumulate) target[i] += value; else target[i] = value;
    """,
)

_UNPACK = cuda.Kernel(
    "unpack",
    f"{_PARAMETERS}, T padding",
    "raw T target",
    """
    const long long cell = i / width;
    const long long t = batch_first ? cell % total_length : cell / batch;
    const long long place = table[steps + 1 + (batch_first ? cell / total_length : cell % batch)];
    if (t < steps && place < table[t + 1] - table[t]) {
        const T value = source[(table[t] + place) * width + (i - cell * width)];
        if (accumulate) target[i] += value; else target[i] = value;
    } else if (!accumulate) {
        target[i] = padding;
    }
    """,
)


def _geometry(padded: Array, layout: Layout, numbers: np.ndarray, batch_first: bool) -> list[Any]:
    """Returns the arguments from ``table`` to ``batch_first``."""
    table = get_array_module(padded).asarray(np.concatenate([layout.offsets, numbers]))
    total_length = padded.shape[1 if batch_first else 0]
    width = padded.size // (total_length * layout.batch)
    return [table, len(layout.batch_sizes), width, total_length, layout.batch, batch_first]


def pack(
    padded: Array, layout: Layout, batch_first: bool, out: Any = None, accumulate: bool = False
) -> Array:
    """Returns the rows of (step, sequence, ...), or of (sequence, step, ...), that are in use."""
    xp, rest = get_array_module(padded), padded.shape[2:]
    if xp is not np:
        out = xp.empty((int(layout.offsets[-1]), *rest), padded.dtype) if out is None else out
        if out.size:
            geometry = _geometry(padded, layout, layout.sorted_indices(), batch_first)
            _PACK(padded, *geometry, accumulate, out, size=out.size)
        return out
    outer, inner = layout.padded_index(batch_first)
    if padded.flags.c_contiguous:  # take copies each row whole, faster than indexing does
        cells = padded.reshape(len(padded) * padded.shape[1], *rest)
        rows = cells.take(outer * padded.shape[1] + inner, 0)
    else:
        rows = padded[outer, inner]
    if out is None:
        return rows
    out[...] = out + rows if accumulate else rows
    return out


def unpack(
    packed: Array,
    layout: Layout,
    batch_first: bool,
    total_length: int,
    padding: Any = 0,
    out: Any = None,
    accumulate: bool = False,
) -> Array:
    """The transpose of `pack`. Accumulating leaves the padding of ``out`` as it is."""
    xp, given = get_array_module(packed), out is not None
    if not given:
        leading = (layout.batch, total_length) if batch_first else (total_length, layout.batch)
        out = xp.empty(leading + packed.shape[1:], packed.dtype)
    if not out.size:
        return out
    if xp is not np:
        geometry = _geometry(out, layout, layout.places, batch_first)
        _UNPACK(packed, *geometry, accumulate, out.dtype.type(padding), out, size=out.size)
        return out
    outer, inner = index = layout.padded_index(batch_first)
    if accumulate:
        out[index] += packed
    elif given:
        out[...] = padding
        out[index] = packed
    else:
        _fill_cells(out, outer * out.shape[1] + inner, np.ascontiguousarray(packed), padding)
    return out


def _fill_cells(out: np.ndarray, used: np.ndarray, packed: np.ndarray, padding: Any) -> None:
    """Writes each byte of ``out`` once. Seen as one opaque item, a row is copied whole."""
    row = np.dtype((np.void, out[0, 0:1].nbytes))
    cells = out.reshape(-1).view(row)
    unused = np.ones(len(cells), bool)
    unused[used] = False
    cells.put(used, packed.reshape(-1).view(row))
    cells.put(unused.nonzero(), np.full(row.itemsize // out.itemsize, padding, out.dtype).view(row))
