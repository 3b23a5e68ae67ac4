"""Datasets, iterators and batches."""

import io
import pickle

import numpy as np
import pytest
from hypothesis import given, strategies as st

from chainerlite import datasets, serializers
from chainerlite.dataset import concat_examples
from chainerlite.dataset._convert import _concat_arrays, _concat_arrays_with_padding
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


def test_datasets_combine():
    both = datasets.DictDataset(x="abc", t=[1, 2, 3])
    assert (len(both), both[-1], both[:1]) == (3, {"x": "c", "t": 3}, [{"x": "a", "t": 1}])
    with pytest.raises(ValueError, match=r"got lengths {'x': 3, 't': 1}"):
        datasets.DictDataset(x="abc", t=[1])
    joined = datasets.ConcatenatedDataset("ab", "", "c")
    assert list(datasets.TransformDataset(joined, str.upper)) == ["A", "B", "C"]
    with pytest.raises(IndexError, match="from 0 to 2, got -1"):
        joined[-1]


def test_equal_parts_leave_out_the_remainder():
    assert [part[:] for part in datasets.split_dataset_n(range(5), 2)] == [[0, 1], [2, 3]]
    parts = datasets.split_dataset_n_random(range(6), 3, seed=2)
    assert [x for part in parts for x in part] == np.random.RandomState(2).permutation(6).tolist()
    with pytest.raises(ValueError, match="split_dataset_n: n must be 1 or more, got 0"):
        datasets.split_dataset_n("abc", 0)


@pytest.mark.parametrize("folds", range(1, 8))
def test_cross_validation_tests_each_example_once(folds):
    splits = datasets.get_cross_validation_datasets_random(range(7), folds, seed=0)
    assert sorted(x for _, test in splits for x in test) == list(range(7))
    assert [sorted([*train, *test]) for train, test in splits] == [list(range(7))] * folds


def test_cross_validation_names_bad_arguments():
    with pytest.warns(DeprecationWarning, match="n_folds="):
        assert len(datasets.get_cross_validation_datasets("abc", n_fold=3)) == 3
    with pytest.raises(TypeError, match=r"takes no seed; .*_random with seed="):
        datasets.get_cross_validation_datasets("abc", 3, seed=1)
    with pytest.raises(TypeError, match="takes no random_state"):
        datasets.get_cross_validation_datasets_random("abc", 3, random_state=1)
    with pytest.raises(ValueError, match="each of 4 folds, got 3"):
        datasets.get_cross_validation_datasets("abc", 4)
    with pytest.raises(TypeError, match="n_folds must be an integer, got None"):
        datasets.get_cross_validation_datasets("abc")


def test_a_pickle_from_when_datasets_was_one_file_loads():
    part = pickle.loads(
        b"\x80\x02cchainerlite.datasets\nSubDataset\n)\x81}(X"
        b"\x08\x00\x00\x00_datasetcchainerlite.datasets\nTupleD"
        b"ataset\n)\x81}(X\t\x00\x00\x00_datasetsX\x03\x00\x00\x00abc](K\x01K\x02K"
        b"\x03e\x86X\x07\x00\x00\x00_lengthK\x03ubX\x06\x00\x00\x00_startK\x01X\x07\x00\x00\x00_fi"
        b"nishK\x03X\x06\x00\x00\x00_orderNub."
    )
    assert (len(part), part[:]) == (2, [("b", 2), ("c", 3)])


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
        results.append([])
        for _ in range(8):
            batch = [
                (each.dtype, each.tolist()) for each in _next_arrays(iterator, converter, None)
            ]
            place = iterator.previous_epoch_detail, iterator.epoch_detail, iterator.is_new_epoch
            results[-1].append((batch, place))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("arrays", "padding", "expected", "dtype"),
    [
        ([np.int32([1]), np.array([])], -1, [[1], [-1]], np.int32),
        ([[], [1]], -1, [[-1], [1]], int),
        ([np.float32([1]), np.float64([2, 3])], 0, [[1, 0], [2, 3]], np.float32),
        ([np.int32([1]), np.float64([0.5, 3])], 0, [[1, 0], [0.5, 3]], np.float64),
        ([np.uint8([1]), np.uint8([2, 3])], -1, [[1, -1], [2, 3]], np.int16),
        ([np.uint8([1]), np.uint8([2, 3])], 255.0, [[1, 255], [2, 3]], np.uint8),
        ([np.uint8([1]), np.uint8([2])], -1, [[1], [2]], np.uint8),
        ([np.int32(1), np.int32(2)], np.nan, [1, 2], np.int32),
        ([np.int32([1]), np.int32([2, 3])], np.inf, [[1, np.inf], [2, 3]], np.float64),
        ([np.int8([1]), np.int8([2, 3])], 0.5, [[1, 0.5], [2, 3]], np.float32),
        ([np.array([True]), np.array([False, True])], -1, [[1, -1], [0, 1]], np.int16),
        ([np.array([True]), np.array([False, True])], 0, [[1, 0], [0, 1]], bool),
        ([np.int8([1]), np.int64([2, 3])], 0, [[1, 0], [2, 3]], np.int8),
        ([np.int8([1]), np.int64([2, 300])], 0, [[1, 0], [2, 300]], np.int64),
        ([["a"], ["b", "c"]], "<pad>", [["a", "<pad>"], ["b", "c"]], "U5"),
    ],
)
def test_padding_keeps_the_first_dtype_unless_a_value_would_change(
    arrays, padding, expected, dtype
):
    for stack in _concat_arrays, _concat_arrays_with_padding:
        stacked = stack(arrays, padding)
        assert (stacked.tolist(), stacked.dtype) == (expected, dtype)


def test_a_padding_that_no_dtype_holds_with_the_values_is_refused():
    with pytest.raises(ValueError, match="a padding that uint64 holds for field 0, got -1"):
        concat_examples([(np.uint64([1]),), (np.uint64([2, 3]),)], padding=-1)


def test_the_fields_of_an_example_come_from_one_reading():
    twins = datasets.TransformDataset(range(5), lambda _: (np.random.rand(),) * 2)
    assert np.array_equal(*concat_examples(twins))


def test_loading_an_iterator_leaves_the_array_of_its_sampler_alone():
    mine = np.arange(4)
    backward = SerialIterator(range(4), 4, order_sampler=lambda *_: np.arange(4)[::-1])
    iterator = SerialIterator(range(4), 4, order_sampler=lambda *_: mine)
    serializers.save_npz(file := io.BytesIO(), backward)
    serializers.load_npz(file, iterator)
    assert (iterator.next(), mine.tolist()) == ([3, 2, 1, 0], [0, 1, 2, 3])


def test_a_mask_selects_examples():
    joined, mask = datasets.ConcatenatedDataset("ab", "cd"), [False, False, True, True]
    assert joined[mask] == joined[np.array(mask)] == ["c", "d"]
    with pytest.raises(IndexError, match="boolean index"):
        joined[mask[1:]]


class Series:
    """Finds its items by their labels, as that of pandas does."""

    class Index(np.ndarray):
        def equals(self, other):
            return np.array_equal(self, other)

    def __init__(self, items):
        self.items, self.iloc = items, list(items.values())
        self.index = np.array(list(items)).view(self.Index)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, label):
        return self.items[label]


@pytest.mark.parametrize(
    "zipped",
    [
        TupleDataset,
        lambda x, t: datasets.DictDataset(x=x, t=t),
        lambda x, t: datasets.CombineDataset([x, t]),
    ],
)
def test_a_shuffled_series_is_not_paired_with_the_wrong_rows(zipped):
    shuffled = Series({1: "B", 0: "A"})
    with pytest.raises(ValueError, match=r"starts with \[1, 0\] .* to_numpy"):
        zipped("ba", shuffled)
    expected = zipped("ab", "AB")[0]
    assert zipped(Series({1: "b", 0: "a"}), shuffled)[0] == expected
    assert zipped("ab", Series({0: "A", 1: "B"}))[0] == expected
