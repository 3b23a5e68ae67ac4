"""Packing and unpacking, on arrays and on Variables."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, strategies as st

from chainerlite import Variable, functions as F
from chainerlite.backend import CpuDevice
from chainerlite.utils import rnn
from tests.utils.packing_cases import DTYPES, batches, check_arrays, check_variables

pytestmark = pytest.mark.kernels

X = np.array([[1, 10], [2, 20], [3, 30]], np.float32)


@given(batches(), st.sampled_from(DTYPES))
def test_arrays_are_packed_and_unpacked(batch, dtype):
    check_arrays(CpuDevice(), batch, dtype)


@given(batches())
def test_variables_go_there_and_back_and_each_way_is_the_others_gradient(batch):
    check_variables(CpuDevice(), batch)


@given(st.lists(st.integers(-2, 9)))
def test_batch_sizes_and_lengths_are_each_others_inverse(lengths):
    sizes = rnn.compute_batch_sizes(lengths)
    assert sizes.tolist() == [sum(n > t for n in lengths) for t in range(max([0, *lengths]))]
    assert rnn.compute_lengths(sizes).tolist() == sorted(n for n in lengths if n > 0)[::-1]


@pytest.mark.parametrize(
    ("lengths", "options", "data", "sizes", "padded"),
    [
        ([1, 3], {}, [10, 1, 20, 30], [2, 1, 1], [[1, 10], [0, 20], [0, 30]]),
        ([3, 0], {}, [1, 2, 3], [1, 1, 1], [[1, 0], [2, 0], [3, 0]]),
        ([2, 1], {}, [1, 10, 2], [2, 1], [[1, 10], [2, 0]]),
        ([3, 1], {"padding_value": -1}, [1, 10, 2, 3], [2, 1, 1], [[1, 10], [2, -1], [3, -1]]),
        ([3, 1], {"total_length": 4}, [1, 10, 2, 3], [2, 1, 1], [[1, 10], [2, 0], [3, 0], [0, 0]]),
    ],
)
def test_the_cases_that_other_libraries_get_wrong(lengths, options, data, sizes, padded):
    packed = F.pack_padded_sequence(X, lengths, enforce_sorted=lengths[0] > lengths[1])
    assert (packed.data.array.tolist(), packed.batch_sizes.tolist()) == (data, sizes)
    y, restored = F.pad_packed_sequence(packed, **options)
    assert (y.array.tolist(), restored.tolist(), restored.dtype) == (padded, lengths, np.int64)


def test_the_indexes_say_how_the_sequences_were_sorted():
    assert F.pack_padded_sequence(X, Variable(np.array([3, 1])))[2:] == (None, None)
    packed = F.pack_sequence([X[:1], X, X[:2]], enforce_sorted=False)
    assert [each.tolist() for each in packed[2:]] == [[1, 2, 0], [2, 0, 1]]


def test_editing_the_lengths_afterwards_does_not_change_the_gradient():
    x, lengths = Variable(X), np.array([1, 3])
    packed = F.pack_padded_sequence(x, lengths, enforce_sorted=False)
    for table in lengths, *packed[1:]:
        table[...] = 0
    F.sum(packed.data).backward()
    assert x.grad.tolist() == [[1, 1], [0, 1], [0, 1]]


def test_one_long_sequence_among_short_ones_is_never_padded():
    xs = [np.ones((n, 8), np.float32) for n in [2000] + [1] * 2000]
    tracemalloc.start()
    try:
        F.pack_sequence(xs)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2000 * 2001 / 2  # less than a byte for every second cell of the padded form


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: rnn.pack(X, [3]), ValueError, "pack: .*at most the 2 sequences, got 3"),
        (lambda: rnn.pack(X, [1] * 4), ValueError, "pack: .*padded length of at least 4.*got 3"),
        (lambda: rnn.pack(X, [1, 2]), ValueError, "never rise, got 2 after 1 at position 1"),
        (
            lambda: rnn.pack(X.tolist(), [1]),
            TypeError,
            "pack: needs NumPy or CuPy arrays, got list",
        ),
        (lambda: rnn.pack(X, [2], accumulate=True), ValueError, "needs out to accumulate into"),
        (lambda: rnn.pack(X, [2], out=np.zeros(2)), TypeError, "dtype float32, got float64"),
        (lambda: rnn.pack(X, [2], out=X[0]), ValueError, "overlap"),
        (lambda: rnn.pack(X, [1], out=X[0] * 1), ValueError, r"shape \(1,\), got \(2,\)"),
        (lambda: rnn.unpack(X, [2, 2]), ValueError, "unpack: needs 4 packed rows"),
        (lambda: rnn.unpack(X, [2**62] * 4 + [3]), ValueError, "packed rows"),
        (lambda: rnn.unpack(X, [2, 1], total_length=2.0), TypeError, "an integer, got 2.0"),
        (lambda: rnn.unpack(X, [2, 1], out=X * 1), ValueError, r"shape \(3, 2, 2\), got \(3, 2\)"),
        (lambda: rnn.unpack(X.astype("u1"), [3], padding_value=-1), ValueError, "fits uint8"),
        (lambda: rnn.compute_batch_sizes([[1]]), TypeError, r"lengths must be .*shape \(1, 1\)"),
    ],
)
def test_bad_arguments_are_refused(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
