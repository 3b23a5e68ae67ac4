"""Packs sequences of different lengths into rows with no padding, and unpacks them.

Packed rows are time-major: the first step of every sequence, longest sequence first, then the
second step of those that have one, and so on. Lengths and batch sizes decide shapes, so like
shapes they live on the host. Ones that come on a GPU are downloaded, which waits for it.

These work on arrays. For Variables there are `F.pack_padded_sequence` and `F.pad_packed_sequence`.

>>> from chainerlite.utils import rnn
>>> padded = np.array([[1, 10], [2, 0], [3, 0]])
>>> batch_sizes = rnn.compute_batch_sizes([3, 1])
>>> batch_sizes.tolist(), rnn.pack(padded, batch_sizes).tolist()
([2, 1, 1], [1, 10, 2, 3])
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from chainerlite import _lazy
from chainerlite._kernels import packing
from chainerlite.backend._arrays import Array, is_array, on_its_device
from chainerlite.backend._devices import shared_device
from chainerlite.utils import _lengths

__all__ = ["PackedSequence", "compute_batch_sizes", "compute_lengths", "pack", "unpack"]


class PackedSequence(NamedTuple):
    """Packed rows, with what it takes to unpack them. ``_replace(data=...)`` swaps the rows.

    Args:
        data: A Variable of the rows.
        batch_sizes: The number of rows in each step.
        sorted_indices: The position that each sequence had in the batch, longest first. It is None
            if they came sorted and none is empty.
        unsorted_indices: The inverse of that permutation.
    """

    data: Any
    batch_sizes: np.ndarray
    sorted_indices: np.ndarray | None = None
    unsorted_indices: np.ndarray | None = None


def compute_batch_sizes(lengths: Any) -> np.ndarray:
    """Returns an array with the number of sequences that reach each step.

    ``lengths`` has the length of each sequence, in any order.
    """
    return packing.count_above(_lengths.integers("compute_batch_sizes", "lengths", lengths))


def compute_lengths(batch_sizes: Any) -> np.ndarray:
    """Returns the length of each sequence, longest first, from the ``batch_sizes`` of the steps.

    It is the inverse of `compute_batch_sizes`, except that empty sequences are not recovered.
    """
    return packing.count_above(_lengths.integers("compute_lengths", "batch_sizes", batch_sizes))


def _check_arrays(call: str, x: Array, out: Array | None, accumulate: bool) -> None:
    arrays = [x] if out is None else [x, out]
    if others := [type(each).__name__ for each in arrays if not is_array(each)]:
        cure = "for Variables there are F.pack_padded_sequence and F.pad_packed_sequence"
        raise TypeError(f"{call}: needs NumPy or CuPy arrays, got {others[0]}; {cure}")
    shared_device(call, arrays)
    if out is None:
        if accumulate:
            raise ValueError(f"{call}: needs out to accumulate into, got None")
    elif out.dtype != x.dtype:
        raise TypeError(f"{call}: needs out of dtype {x.dtype}, got {out.dtype}")
    elif np.may_share_memory(x, out):
        raise ValueError(f"{call}: needs out apart from the input, got memory that may overlap")


def _expect_out(call: str, out: Array | None, shape: tuple[int, ...]) -> None:
    if out is not None and out.shape != shape:
        raise ValueError(f"{call}: needs out of shape {shape}, got {out.shape}")


@on_its_device
def pack(
    padded: Array,
    batch_sizes: Any,
    batch_first: bool = False,
    *,
    out: Array | None = None,
    accumulate: bool = False,
) -> Array:
    """Copies the first ``batch_sizes[t]`` sequences of each step ``t`` into consecutive rows.

    Args:
        padded: An array of shape ``(T, N, ...)``, with the longest sequence first. It may have
            more steps and sequences than are used.
        batch_sizes: The number of sequences that reach each step, as from `compute_batch_sizes`.
        batch_first: Take ``padded`` as ``(N, T, ...)``.
        out: An array to write the result to, which must not overlap ``padded``.
        accumulate: Add to ``out`` instead of overwriting it.

    Returns:
        An array of shape ``(sum(batch_sizes), ...)``.
    """
    _check_arrays("pack", padded, out, accumulate)
    total_length, batch = _lengths.padded_size("pack", padded, batch_first)
    layout = _lengths.from_batch_sizes("pack", batch_sizes, batch)
    _lengths.total_length("pack", layout, total_length, "a padded length")
    _expect_out("pack", out, (int(layout.offsets[-1]), *padded.shape[2:]))
    return packing.pack(padded, layout, bool(batch_first), out, bool(accumulate))


@on_its_device
def unpack(
    packed: Array,
    batch_sizes: Any,
    batch_first: bool = False,
    total_length: int | None = None,
    *,
    padding_value: Any = 0,
    out: Array | None = None,
    accumulate: bool = False,
) -> Array:
    """Spreads packed rows over a padded array. It is the reverse of `pack`, and its gradient.

    Args:
        packed: An array of shape ``(sum(batch_sizes), ...)``.
        batch_sizes: The number of rows in each step.
        batch_first: Give the result the shape ``(N, T, ...)``.
        total_length: The number of steps to pad to, if more than there are batch sizes.
        padding_value: What fills the steps after the end of a sequence.
        out: An array to write the result to, which may have more steps and sequences than are used.
        accumulate: Add to ``out`` instead of overwriting it, and leave its padding as it is.

    Returns:
        An array of shape ``(T, N, ...)``, with the longest sequence first.
    """
    _check_arrays("unpack", packed, out, accumulate)
    steps, batch = (None, None) if out is None else _lengths.padded_size("unpack", out, batch_first)
    layout = _lengths.from_batch_sizes("unpack", batch_sizes, batch)
    _lengths.expect_rows("unpack", packed, layout)
    steps = _lengths.total_length("unpack", layout, steps if total_length is None else total_length)
    leading = (layout.batch, steps) if batch_first else (steps, layout.batch)
    _expect_out("unpack", out, leading + packed.shape[1:])
    padding = _lengths.padding("unpack", padding_value, packed.dtype)
    return packing.unpack(packed, layout, bool(batch_first), steps, padding, out, bool(accumulate))


__getattr__ = _lazy.with_fallback(__name__)
