"""Endless iterators, combined datasets, and moving and joining nested batches."""

import collections
import io
import itertools
import pickle
import types

import numpy as np
import pytest
from numpy.testing import assert_equal
from scipy.sparse import coo_array, csr_array

from chainerlite import Variable, functions as F, serializers
from chainerlite.dataset import concat_examples, concatenate, send_to_device
from chainerlite.datasets import CombineDataset, TupleDataset
from chainerlite.iterators import ForeverDataIterator, MultithreadIterator, SerialIterator

Pair = collections.namedtuple("Pair", "x t")
A, B = np.float32([[1, 0], [0, 2]]), np.float32([[3, 4]])


class Loader:
    """Each pass gives its own number, twice."""

    passes = 0

    def __iter__(self):
        self.passes += 1
        return iter([self.passes] * 2)

    def __len__(self):
        return 2


class Movable:
    def to(self, device):
        return f"on {device}"


def take(iterator, count):
    return list(itertools.islice(iterator, count))


def test_each_pass_is_asked_for_when_it_is_needed():
    batches = ForeverDataIterator(loader := Loader())
    assert (loader.passes, len(batches)) == (1, 2)
    assert (take(batches, 2), loader.passes) == ([1, 1], 1)
    assert [batches.next(), *take(batches, 3)] == [2, 2, 3, 3]
    assert take(ForeverDataIterator([None]), 2) == [None, None]


@pytest.mark.parametrize("kind", [SerialIterator, MultithreadIterator])
def test_an_iterator_of_one_epoch_is_reset_and_shuffles_again(kind):
    with ForeverDataIterator(kind(range(10), 4, repeat=False)) as batches:
        first, second = (np.concatenate(take(batches, len(batches))).tolist() for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second
    assert getattr(batches.data_loader, "_pool", None) is None


def test_the_position_is_saved_or_the_loader_is_blamed():
    old, new = (ForeverDataIterator(SerialIterator(range(9), 2, repeat=False)) for _ in range(2))
    take(old, 7)
    serializers.save_npz(file := io.BytesIO(), old)
    serializers.load_npz(io.BytesIO(file.getvalue()), new)
    assert take(new, 3) == take(old, 3)
    with pytest.raises(TypeError, match=r"a serialize method.*got list"):
        serializers.save_npz(io.BytesIO(), ForeverDataIterator([1]))


@pytest.mark.parametrize(
    ("loader", "count"), [([], 0), (iter([1]), 1), (SerialIterator([], 1, repeat=False), 0)]
)
def test_an_empty_or_spent_loader_is_an_error_and_no_quiet_end(loader, count):
    batches = ForeverDataIterator(loader)
    assert batches
    assert len(take(batches, count)) == count
    with pytest.raises(ValueError, match="is empty or can be read only once"):
        take(batches, 1)


def test_batches_are_sent_only_if_there_is_a_device():
    loader = [batch := [Movable()]]
    assert next(ForeverDataIterator(loader)) is batch
    assert next(ForeverDataIterator(loader, device=-1)) == ["on cpu"]
    with pytest.raises(ValueError, match=r"ForeverDataIterator: device must be .* 'tpu'"):
        ForeverDataIterator(loader, "tpu")


def test_combined_examples_are_flat_and_aligned_from_either_end():
    pairs, lists = TupleDataset([0, 1, 2], "abc"), [[10, 20], [11, 21]]
    combined = CombineDataset(each for each in (pairs, lists))
    assert len(combined) == 2
    assert list(combined) == combined[:] == [[0, "a", 10, 20], [1, "b", 11, 21]]
    assert (combined[-1], combined[np.int64(-2)]) == (combined[1], combined[0])
    for index in 2, -3:
        with pytest.raises(IndexError, match=f"its 2 examples, got {index}"):
            combined[index]


def test_a_string_an_array_or_a_dictionary_is_one_field():
    assert_equal(CombineDataset([["cat"], A, [{"k": 1}], [7]])[0], ["cat", A[0], {"k": 1}, 7])


def test_combined_examples_are_stacked_field_by_field():
    batch = pickle.loads(pickle.dumps(CombineDataset([TupleDataset(A, [0, 1]), 2 * A])[:]))
    assert_equal(concat_examples(batch), (A, np.array([0, 1]), 2 * A))


def test_combining_needs_datasets():
    with pytest.raises(ValueError, match="at least one dataset"):
        CombineDataset([])
    with pytest.raises(TypeError, match=r"datasets\[1\] must have a length and items, got int"):
        CombineDataset([A, 3])


NESTS = [
    lambda x: [x],
    lambda x: (x, [x]),
    lambda x: Pair(x, x),
    lambda x: {"b": x, 1: (x,)},
    lambda x: collections.OrderedDict(b=x, a=x),
    lambda x: collections.defaultdict(list, a=x),
    lambda x: collections.UserDict(a=x),
    lambda x: types.MappingProxyType({"a": x}),
]


@pytest.mark.parametrize("nest", NESTS)
@pytest.mark.parametrize("device", [-1, "cpu", "@numpy"])
def test_sending_keeps_the_containers_and_alters_none(nest, device):
    given = nest(leaf := Movable())
    assert repr(send_to_device(given, device)) == repr(nest("on cpu"))
    assert given == nest(leaf)


@pytest.mark.parametrize("leaf", [A, Variable(A), Variable(), csr_array(A), "text", 1, None, {1}])
def test_what_need_not_or_cannot_move_is_returned_itself(leaf):
    assert send_to_device([leaf], -1)[0] is leaf


@pytest.mark.parametrize("nest", NESTS)
def test_batches_are_joined_leaf_by_leaf(nest):
    assert repr(concatenate(nest(x) for x in (A, B))) == repr(nest(np.vstack([A, B])))


def test_the_first_batch_gives_the_containers_and_the_order_of_keys():
    joined = concatenate([({"x": A, "y": B},), [{"y": A, "x": B}]])
    assert repr(joined) == repr(({"x": np.vstack([A, B]), "y": np.vstack([B, A])},))


def test_gradients_flow_through_joined_variables():
    joined = concatenate([B.astype(np.float64), x := Variable(A)])
    F.sum(joined * joined).backward()
    assert_equal(joined.array, np.vstack([B, A]))
    assert_equal(x.grad, 2 * A)


def test_sparse_batches_stay_sparse_unless_one_is_dense():
    joined = concatenate([coo_array(A), csr_array(0 * B), csr_array(B)])
    assert isinstance(joined, coo_array)
    assert_equal(joined.toarray(), np.vstack([A, 0 * B, B]))
    assert_equal(concatenate([coo_array(A), Variable(B)]).array, np.vstack([A, B]))


@pytest.mark.parametrize(
    ("batches", "error", "message"),
    [
        ([], ValueError, "at least one batch"),
        ([[A], [A, A]], ValueError, r"a list of 1 as tensors\[0\] and a list of 2 as tensors\[1\]"),
        ([[A, A], [A]], ValueError, "a list of 2 .* a list of 1"),
        ([{"x": A}, {"x": A, "y": A}], ValueError, r"\['x'\] .* the keys \['x', 'y'\]"),
        ([{"x": A, "y": A}, {"x": A}], ValueError, r"\['x', 'y'\] .* the keys \['x'\]"),
        ([{"x": [A]}, {"x": [B.T]}], ValueError, r"shape \(2, 1\) as tensors\[1\]\['x'\]\[0\]"),
        ([A, [A, A]], ValueError, r"shape \(2, 2\) .* a list of 2"),
        ([[np.array(1)]], ValueError, r"tensors\[0\]\[0\] needs an axis"),
        ([{"x": A}, {"x": None}], TypeError, r"tensors\[1\]\['x'\] must be an array.*NoneType"),
    ],
)
def test_batches_that_do_not_match_are_refused_with_the_place(batches, error, message):
    with pytest.raises(error, match=message):
        concatenate(batches)
