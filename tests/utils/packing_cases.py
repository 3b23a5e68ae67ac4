"""Drawn batches of sequences, and the checks of packing them on any device."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import chainerlite
from chainerlite import Variable, functions as F
from chainerlite.backend import CpuDevice
from chainerlite.utils import rnn

DTYPES = "float16 float32 float64 int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool".split()


class Batch(NamedTuple):
    lengths: list
    total_length: int
    rest: tuple
    batch_first: bool
    strided: bool

    def random(self, leading, dtype):
        return np.random.randint(0, 60, (*leading, *self.rest)).astype(dtype)

    def padded(self, dtype):
        return self.random(
            (self.total_length, len(self.lengths))[:: -1 if self.batch_first else 1], dtype
        )

    def cells(self):
        """Returns the index in the padded array of each packed row."""
        order = sorted(range(len(self.lengths)), key=lambda b: -self.lengths[b])
        pairs = [(t, b) for t in range(self.total_length) for b in order if t < self.lengths[b]]
        return tuple(np.array(pairs, int).reshape(-1, 2).T[:: -1 if self.batch_first else 1])

    def placed(self, device, x):
        return device.send(np.stack([x, x], -1))[..., 0] if self.strided else device.send(x.copy())


@st.composite
def batches(draw, strided=None):
    lengths = draw(st.lists(st.integers(0, 6), max_size=5))
    total_length = max(lengths, default=0) + draw(st.integers(0, 2))
    rest = draw(st.sampled_from([(3,), (1,), (0,)] + [(), (2, 2)] * (strided is None)))
    strided = draw(st.booleans()) if strided is None else strided
    return Batch(lengths, total_length, rest, draw(st.booleans()), strided)


def check_arrays(device, batch, dtype):
    """Checks pack and unpack into a new array, into ``out``, and accumulating."""
    batch = batch._replace(lengths=sorted(batch.lengths, reverse=True))
    sizes, cells, padded = (
        rnn.compute_batch_sizes(batch.lengths),
        batch.cells(),
        batch.padded(dtype),
    )
    packed, options = padded[cells], {"batch_first": batch.batch_first}

    def assert_equal(actual, expected):
        assert device.is_array_supported(actual)
        np.testing.assert_array_equal(CpuDevice().send(actual), expected, strict=True)

    assert_equal(rnn.pack(batch.placed(device, padded), sizes, **options), packed)
    restored = np.ones_like(padded)
    restored[cells] = packed
    used = (slice(None),) * (not batch.batch_first) + (slice(np.count_nonzero(batch.lengths)),)
    source = batch.placed(device, packed)
    fresh = rnn.unpack(source, sizes, total_length=batch.total_length, padding_value=1, **options)
    assert_equal(fresh, restored[used])
    for accumulate in False, True:
        start = batch.random(packed.shape[:1], dtype)
        out = batch.placed(device, start)
        result = rnn.pack(
            batch.placed(device, padded), sizes, out=out, accumulate=accumulate, **options
        )
        assert result is out
        assert_equal(out, start + packed if accumulate else packed)
        expected = batch.padded(dtype)
        out = batch.placed(device, expected)
        rnn.unpack(source, sizes, out=out, accumulate=accumulate, **options)
        if not accumulate:
            expected[...] = 0
        expected[cells] += packed
        assert_equal(out, expected)


def check_variables(device, batch):
    """Checks the round trip, and that each operation is the other's gradient."""
    padded, cells = batch.padded("float32"), batch.cells()
    x, options = Variable(batch.placed(device, padded)), {"batch_first": batch.batch_first}

    def pack(x):
        return F.pack_padded_sequence(x, batch.lengths, enforce_sorted=False, **options)

    def unpack(data, padding=0):
        sequence = packed._replace(data=data)
        return F.pad_packed_sequence(sequence, batch.batch_first, padding, batch.total_length)

    def assert_equal(actual, expected):
        actual, expected = CpuDevice().send([chainerlite.as_array(v) for v in (actual, expected)])
        np.testing.assert_array_equal(actual, expected, strict=True)

    packed = pack(x)
    assert_equal(packed.data, padded[cells])
    y, lengths = unpack(packed.data, -1)
    restored = np.full_like(padded, -1)
    restored[cells] = padded[cells]
    assert_equal(y, restored)
    assert_equal(lengths, np.array(batch.lengths, np.int64))
    g_rows, g_cells = device.send([batch.random(packed.data.shape[:1], "f"), batch.padded("f")])
    assert_equal(chainerlite.grad([packed.data], [x], [g_rows])[0], unpack(g_rows)[0])
    assert_equal(chainerlite.grad([y], [packed.data], [g_cells])[0], pack(g_cells).data)
