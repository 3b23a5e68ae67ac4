"""Datasets, iterators and batches."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainerlite import serializers
from chainerlite.dataset import concat_examples
from chainerlite.datasets import TupleDataset, split_dataset, split_dataset_random
from chainerlite.iterators import SerialIterator
from chainerlite.iterators._serial import _next_arrays


def test_a_tuple_dataset_zips():
    dataset = TupleDataset("abc", [1, 2, 3])
    assert (len(dataset), dataset[-1], dataset[:2]) == (3, ("c", 3), [("a", 1), ("b", 2)])
    with pytest.raises(ValueError, match=r"one length, got lengths \[3, 1\]"):
        TupleDataset("abc", [1])


def test_splitting():
    first, second = split_dataset("abcde", 2, order=[4, 3, 2, 1, 0])
    assert (list(first), second[::2], second[-1]) == (["e", "d"], ["c", "a"], "a")
    first, second = split_dataset_random(range(9), 4, seed=1)
    assert [*first, *second] == np.random.RandomState(1).permutation(9).tolist()
    with pytest.raises(ValueError, match="within 5 examples, got 0 to 6"):
        split_dataset("abcde", 6)


@given(st.integers(1, 9), st.integers(1, 20))
def test_every_epoch_is_one_permutation_from_the_global_generator(size, batch_size):
    np.random.seed(3)
    iterator, seen, rng = SerialIterator(range(size), batch_size), [], np.random.RandomState(3)
    for _ in range(size):
        epoch, detail = iterator.epoch, iterator.epoch_detail
        seen += iterator.next()
        assert iterator.epoch_detail == pytest.approx(len(seen) / size)
        assert iterator.is_new_epoch == (iterator.epoch > epoch)
        assert iterator.previous_epoch_detail == detail
    assert seen == [i for _ in range(batch_size) for i in rng.permutation(size)]


def test_without_repeat_the_last_batch_is_short():
    iterator = SerialIterator("abc", 2, repeat=False, shuffle=False)
    assert (list(iterator), list(iterator), iterator.epoch_detail) == ([["a", "b"], ["c"]], [], 1)
    iterator.reset()
    assert (iterator.previous_epoch_detail, next(iterator)) == (None, ["a", "b"])


def test_a_single_shuffled_epoch_draws_twice_as_in_chainer():
    list(SerialIterator(range(5), 2, repeat=False))
    rng = np.random.RandomState(0)
    rng.permutation(5), rng.permutation(5)
    assert np.random.rand() == rng.rand()


def test_an_order_sampler_decides_the_epoch():
    iterator = SerialIterator("abc", 3, order_sampler=lambda order, position: [2, 0])
    assert (iterator.next(), iterator.epoch_detail) == (["c", "a", "c"], 1.5)


def test_an_iterator_resumes_inside_an_epoch():
    first, second = SerialIterator(range(9), 3), SerialIterator(range(9), 3)
    first.next()
    serializers.save_npz(file := io.BytesIO(), first)
    serializers.load_npz(file, second)
    assert second.next() == first.next()


def test_bad_iterators_are_named():
    with pytest.raises(ValueError, match="batch_size of 1 or more, got 0"):
        SerialIterator("abc", 0)
    with pytest.raises(ValueError, match="empty dataset"):
        SerialIterator([], 1).next()


def test_examples_are_stacked_field_by_field():
    batch = [{"x": np.ones(n, np.float32), "t": np.int32(n)} for n in (1, 2)]
    arrays = concat_examples(batch, -1, padding={"x": 9, "t": None})
    assert (arrays["x"].tolist(), arrays["x"].dtype) == ([[1, 9], [1, 1]], np.float32)
    assert (arrays["t"].tolist(), arrays["t"].dtype) == ([1, 2], np.int32)
    with pytest.raises(ValueError, match=r"field 'x', got \[\(1,\), \(2,\)\]; pass padding="):
        concat_examples(batch)
    with pytest.raises(ValueError, match=r"concat_examples: device must be -1 or .* got 'gpu'"):
        concat_examples(batch, "gpu")


def test_cutting_a_batch_from_arrays_equals_stacking_its_examples():
    dataset = TupleDataset(np.random.rand(7, 2).astype("f"), np.arange(7, dtype=np.int32))
    results = []
    for converter in concat_examples, lambda batch, device: concat_examples(batch):
        np.random.seed(0)
        iterator = SerialIterator(dataset, 3)
        batches = [_next_arrays(iterator, converter, None) for _ in range(5)]
        results.append([(array.dtype, array.tolist()) for batch in batches for array in batch])
    assert results[0] == results[1]
