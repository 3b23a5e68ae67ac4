"""Sequences of different lengths, in their three forms: a list, padded, and packed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.indexing import Concat, Permute, SplitAxis
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import Rearrangement
from chainerlite._errors import describe, invalid
from chainerlite._kernels import packing
from chainerlite._kernels.packing import Layout
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.functions._arrays.joining import expect_alike, joinable
from chainerlite.utils import _lengths
from chainerlite.utils.rnn import PackedSequence


class Pack(Rearrangement):
    def __init__(self, layout: Layout, batch_first: bool) -> None:
        self.layout = layout
        self.batch_first = batch_first

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return packing.pack(x, self.layout, self.batch_first)

    def vjp(self, gy: Operand) -> Any:
        total_length = self.inputs[0].shape[1 if self.batch_first else 0]
        return Unpack(self.layout, self.batch_first, total_length).on(gy)


class Unpack(Rearrangement):
    def __init__(self, layout: Layout, batch_first: bool, length: int, padding: Any = 0) -> None:
        self.layout = layout
        self.batch_first = batch_first
        self.length = length
        self.padding = padding

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return packing.unpack(x, self.layout, self.batch_first, self.length, self.padding)

    def vjp(self, gy: Operand) -> Any:
        return Pack(self.layout, self.batch_first).on(gy)


def joined(call: str, xs: Iterable[Operand]) -> tuple[Variable, np.ndarray]:
    """Returns the sequences end to end, and their lengths."""
    if isinstance(xs, PackedSequence):
        raise TypeError(f"{call}: needs a list of sequences, got a PackedSequence")
    xs = joinable(call, xs)
    if xs[0].ndim == 0:
        raise invalid(call, "sequences, with a first axis of steps", describe(**{"xs[0]": xs[0]}))
    expect_alike(call, xs, 0)
    return Concat(0)(*xs), np.array([len(x) for x in xs], np.int64)


def interleaved(rows: Operand, layout: Layout) -> Variable:
    """Turns sequences that lie end to end into packed rows."""
    return Permute()(rows, layout.joined_rows())


def separated(data: Operand, layout: Layout) -> tuple[Variable, ...]:
    """Turns packed rows into a Variable for each sequence, in the caller's order."""
    rows = Permute()(data, packing.inverted(layout.joined_rows()))
    return SplitAxis(layout.given_lengths().tolist(), 0)(rows)


def described(data: Variable, layout: Layout) -> PackedSequence:
    """Returns the public form. Its tables are copies, so editing them cannot harm the graph."""
    sizes = layout.batch_sizes.copy()
    if layout.order is None and layout.batch == (sizes[0] if len(sizes) else 0):
        return PackedSequence(data, sizes)
    return PackedSequence(data, sizes, layout.sorted_indices(), layout.places.copy())


def layout_of(call: str, packed: PackedSequence) -> Layout:
    """Checks a PackedSequence, which anyone may have built."""
    if not isinstance(packed, PackedSequence):
        raise TypeError(f"{call}: needs a PackedSequence, got {type(packed).__name__}")
    layout = _lengths.from_batch_sizes(call, packed.batch_sizes, order=packed.sorted_indices)
    if packed.unsorted_indices is not None:
        places = _lengths.integers(call, "unsorted_indices", packed.unsorted_indices)
        if not np.array_equal(places, layout.places):
            raise ValueError(
                f"{call}: needs unsorted_indices to be the inverse of sorted_indices, got "
                f"{places} and {packed.sorted_indices}"
            )
    _lengths.expect_rows(call, operands(call, packed.data)[0], layout)
    return layout


def pack_padded_sequence(
    x: Operand, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Packs a padded batch of sequences, which drops the padding.

    The packed rows are those of the first step, longest sequence first, then those of the second,
    and so on. Any numeric dtype can be packed, and floats can be differentiated to any order.

    Args:
        x: The padded sequences, (steps, N, ...).
        lengths: The length of each sequence, N integers from 0 to the number of steps.
        batch_first: Whether ``x`` is (N, steps, ...).
        enforce_sorted: Whether it is an error if the sequences do not come longest first. With
            False they are sorted here, and `pad_packed_sequence` restores their order.

    Returns:
        A `PackedSequence` whose ``data`` is (sum of the lengths, ...). Its other fields decide
        shapes, so they are NumPy arrays even when the data is on a GPU.

    >>> packed = F.pack_padded_sequence(np.array([[1, 10], [2, 20], [3, 30]]), [3, 1])
    >>> packed.data.array.tolist(), packed.batch_sizes.tolist()
    ([1, 10, 2, 3], [2, 1, 1])
    """
    call = "pack_padded_sequence"
    (array,) = operands(call, x)
    steps, batch = _lengths.padded_size(call, array, batch_first)
    lengths = _lengths.integers(call, "lengths", lengths)
    if len(lengths) != batch:
        raise ValueError(
            f"{call}: needs a length for each of the {batch} sequences in {describe(x=array)} "
            f"with batch_first={batch_first}, got {len(lengths)}"
        )
    if (wrong := lengths[(lengths < 0) | (lengths > steps)]).size:
        raise ValueError(f"{call}: needs lengths from 0 to the {steps} steps of x, got {wrong[0]}")
    layout = _lengths.from_lengths(call, lengths, enforce_sorted)
    return described(Pack(layout, bool(batch_first))(x), layout)


def pad_packed_sequence(
    packed: PackedSequence,
    batch_first: bool = False,
    padding_value: Any = 0,
    total_length: int | None = None,
) -> tuple[Variable, np.ndarray]:
    """Turns packed sequences into a padded batch, which undoes `pack_padded_sequence`.

    Args:
        packed: A `PackedSequence` of N sequences.
        batch_first: Whether the result is (N, steps, ...), and not (steps, N, ...).
        padding_value: The number that fills the steps after the end of a sequence. A sequence of
            length 0 comes back as padding alone.
        total_length: The number of steps to pad to. None means that of the longest sequence, which
            is also the least allowed.

    Returns:
        The padded Variable, and a NumPy array of the N lengths. The sequences are in the order that
        they had before packing.
    """
    call = "pad_packed_sequence"
    layout = layout_of(call, packed)
    length = _lengths.total_length(call, layout, total_length)
    padding = _lengths.padding(call, padding_value, packed.data.dtype)
    padded = Unpack(layout, bool(batch_first), length, padding)(packed.data)
    return padded, layout.given_lengths()


def pack_sequence(sequences: Iterable[Operand], enforce_sorted: bool = True) -> PackedSequence:
    """Packs a list of sequences into a `PackedSequence`. See `pack_padded_sequence`.

    Args:
        sequences: An array or a Variable (length, ...) for each sequence. They differ only in
            length.
        enforce_sorted: Whether it is an error if they do not come longest first. With False they
            are sorted here, and `pad_packed_sequence` restores their order.
    """
    rows, lengths = joined("pack_sequence", sequences)
    layout = _lengths.from_lengths("pack_sequence", lengths, enforce_sorted)
    return described(interleaved(rows, layout), layout)


def pad_sequence(xs: Iterable[Operand], length: int | None = None, padding: Any = 0) -> Variable:
    """Pads sequences at their ends to one length, and stacks them as (N, length, ...).

    Args:
        xs: A list of N sequences (steps, ...), in any order. They differ only in their steps.
        length: The number of steps to pad to. None means that of the longest sequence, which is
            also the least allowed.
        padding: The number to fill in.

    >>> F.pad_sequence([np.array([1]), np.array([2, 3, 4])], padding=-1).array.tolist()
    [[1, -1, -1], [2, 3, 4]]
    """
    call = "pad_sequence"
    rows, lengths = joined(call, xs)
    layout = _lengths.from_lengths(call, lengths, enforce_sorted=False)
    if isinstance(length, int | np.integer) and length < lengths.max():
        raise invalid(call, f"sequences of at most {length} steps", f"one of {lengths.max()}")
    length = _lengths.total_length(call, layout, length, "a length")
    unpack = Unpack(layout, True, length, _lengths.padding(call, padding, rows.dtype))
    return unpack(interleaved(rows, layout))


def transpose_sequence(xs: Iterable[Operand]) -> tuple[Variable, ...]:
    """Turns a list of sequences into a batch for each step, by ``ys[t][n] = xs[n][t]``.

    The sequences ``xs`` are (length, ...) and come longest first, so the batches in the returned
    tuple never grow. A second call turns the batches back into sequences.

    >>> steps = F.transpose_sequence([np.array([1, 2, 3]), np.array([10])])
    >>> [step.array.tolist() for step in steps]
    [[1, 10], [2], [3]]
    """
    call = "transpose_sequence"
    if not isinstance(xs, PackedSequence) and not (xs := tuple(xs)):
        return ()
    rows, lengths = joined(call, xs)
    if rise := _lengths.first_rise(lengths):
        raise invalid(call, "sequences sorted longest first", f"a length of {rise}")
    layout = _lengths.from_lengths(call, lengths, enforce_sorted=True)
    return SplitAxis(layout.batch_sizes.tolist(), 0)(interleaved(rows, layout))
