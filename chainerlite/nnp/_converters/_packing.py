"""Packing padded sequences, and padding them again. The lengths are read on the host."""

from __future__ import annotations

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite.backend._arrays import Array
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._coordinates import as_integers
from chainerlite.nnp._converters._surrogates import constant_like
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter
from chainerlite.utils import _lengths
from chainerlite.utils.rnn import PackedSequence


@converter("PackPaddedSequence")
def pack_padded_sequence(
    x: Variable, lengths: Variable, *, batch_first: bool
) -> tuple[Variable, Array]:
    """Unsorted lengths are an error, where nnabla packs the padding of some in place of data."""
    given = _lengths.integers("PackPaddedSequence", "lengths", as_integers(lengths).array)
    if rise := _lengths.first_rise(given):
        raise NnpError(f"needs lengths sorted longest first, got {rise}")
    packed = F.pack_padded_sequence(x, given, batch_first)
    empty_steps = x.shape[batch_first] - len(packed.batch_sizes)
    return packed.data, constant_like(x, np.pad(packed.batch_sizes, (0, empty_steps)))


@converter("PadPackedSequence")
def pad_packed_sequence(
    x: Variable,
    batch_sizes: Variable,
    *,
    batch_first: bool,
    padding_value: float,
    total_length: int,
    call: Call,
) -> tuple[Variable, Array]:
    """nnabla's CPU version pads with 0 whatever ``padding_value`` says."""
    sizes = _lengths.integers("PadPackedSequence", "batch_sizes", as_integers(batch_sizes).array)
    steps = max(total_length, len(sizes))
    call.shape((steps, int(sizes.max(initial=1)), *x.shape[1:]))
    y, lengths = F.pad_packed_sequence(PackedSequence(x, sizes), batch_first, padding_value, steps)
    return y, constant_like(x, lengths)
