"""A StopIteration or an IndexError in users' code is an error, and never the end of a pass."""

import collections.abc
import functools
import itertools
import pickle
import traceback

import numpy as np
import pytest

from chainerlite import datasets, links, optimizers, training
from chainerlite.dataset import DatasetMixin, concat_examples, concatenate, send_to_device
from chainerlite.datasets import TransformDataset, TupleDataset
from chainerlite.iterators import (
    ForeverDataIterator,
    MultiprocessIterator,
    MultithreadIterator,
    SerialIterator,
)
from chainerlite.transforms import Compose, ImageTransform

each_error = pytest.mark.parametrize("error", [StopIteration, IndexError])
each_iterator = pytest.mark.parametrize(
    "kind",
    [SerialIterator, MultithreadIterator, functools.partial(MultiprocessIterator, n_processes=1)],
    ids=["serial", "threads", "processes"],
)


def fail_at_two(error, i):
    if i == 2:
        raise error("the bug")
    return np.float32([i])


def stop(*args):
    return next(iter(()))


class Plain:
    def __init__(self, error):
        self.error = error

    def __len__(self):
        return 4

    def __getitem__(self, i):
        return fail_at_two(self.error, range(4)[i])


class Mixed(DatasetMixin, Plain):
    __len__, get_example = Plain.__len__, Plain.__getitem__


class Overriding(Plain, DatasetMixin):
    pass


class Abstract(Plain, collections.abc.Sequence):
    pass


class Unsized(DatasetMixin):
    def get_example(self, i):
        return [0, 1, 2, 3][i]


class Forwarding:
    """Python goes through it by indexing."""

    def __init__(self, dataset):
        self.dataset = dataset

    def __getitem__(self, i):
        return self.dataset[i]


class Failing(ImageTransform):
    def apply_to(self, x):
        return fail_at_two(StopIteration, x)


each_dataset = pytest.mark.parametrize(
    "make",
    [
        Mixed,
        lambda error: TransformDataset(range(4), functools.partial(fail_at_two, error)),
        lambda error: TransformDataset(Plain(error), abs),
        lambda error: TupleDataset("abcd", Plain(error)),
        lambda error: datasets.DictDataset(x=Plain(error)),
        lambda error: datasets.SubDataset(Plain(error), 0, 4),
        lambda error: datasets.ConcatenatedDataset(Plain(error), []),
        lambda error: datasets.CombineDataset([Plain(error), "abcd"]),
        lambda error: datasets.split_dataset(TupleDataset(Mixed(error)), 4)[0],
    ],
)


def check(error, call, *args):
    with pytest.raises(RuntimeError, match=f"example 2 raised {error.__name__}") as caught:
        call(*args)
    assert type(caught.value.__cause__) is error
    assert "in fail_at_two" in "".join(traceback.format_exception(caught.value))


@each_error
@each_dataset
def test_no_way_through_a_dataset_ends_early(make, error):
    for read in (
        list,
        concat_examples,
        lambda dataset: dataset[2],
        lambda dataset: list(reversed(dataset)),
        lambda dataset: list(Forwarding(dataset)),
        lambda dataset: list(map(dataset.__getitem__, np.arange(4))),
        lambda dataset: list(pickle.loads(pickle.dumps(dataset))),
    ):
        check(error, read, make(error))


@each_error
@pytest.mark.parametrize("index", [slice(None), [0, 2], np.array([2])])
def test_several_examples_at_once(error, index):
    check(error, Mixed(error).__getitem__, index)
    check(error, TupleDataset(Mixed(error)).__getitem__, index)


@each_error
@pytest.mark.parametrize("make", [Plain, Abstract, Overriding])
def test_a_dataset_with_its_own_indexing(make, error):
    check(error, concat_examples, make(error))
    check(error, concatenate, make(error))
    check(error, list, itertools.islice(ForeverDataIterator(make(error)), 4))


@each_dataset
def test_an_index_out_of_range_is_still_an_index_error(make):
    for index in 4, -5:
        with pytest.raises(IndexError):
            make(IndexError)[index]


def test_a_loop_stops_at_the_length():
    class Cycle(DatasetMixin):
        __len__ = Plain.__len__

        def get_example(self, i):
            return i % 4

    assert list(itertools.islice(Cycle(), 9)) == [0, 1, 2, 3]


@each_error
@pytest.mark.parametrize("unsized", [Unsized(), Forwarding(range(4))])
def test_a_dataset_without_a_length_ends_at_its_own_index_error(unsized, error):
    assert list(iter(unsized)) == list(iter(TransformDataset(unsized, abs))) == [0, 1, 2, 3]
    check(error, list, iter(TransformDataset(unsized, functools.partial(fail_at_two, error))))


def test_a_length_that_fails_hides_no_part():
    class Fickle(list):
        def __len__(self):
            return 1 + self[0] if self[0] >= 0 else stop()

    part = Fickle([0])
    wholes = datasets.ConcatenatedDataset("a", part), datasets.CombineDataset(["ab", part])
    iterator = SerialIterator(part, 1, False, False)
    part[0] = -1
    for whole in wholes:
        with pytest.raises(StopIteration):
            len(whole)
    with pytest.raises(RuntimeError, match="reading a batch raised StopIteration"):
        list(iterator)


@each_error
@each_iterator
@pytest.mark.parametrize("make", [Plain, Mixed])
def test_an_iterator_raises_at_the_batch_and_goes_on_after_it(kind, make, error):
    with kind(make(error), 1, False, False) as iterator:
        check(error, list, iterator)
        assert (iterator.current_position, list(iterator)) == (3, [[3]])
        iterator.reset()
        check(error, list, itertools.islice(ForeverDataIterator(iterator), 4))


@each_iterator
def test_a_sampler_that_fails_costs_no_batch(kind):
    orders = [[0, 1], None, [1, 0], [0, 1], None]
    with kind("ab", 1, order_sampler=lambda *_: orders.pop(0) or stop()) as iterator:
        seen = []
        with pytest.raises(RuntimeError, match="order_sampler raised StopIteration"):
            seen.extend(iterator)
        seen.extend(itertools.islice(iterator, 3 - len(seen)))
        assert seen == [["a"], ["b"], ["b"]]
    with pytest.raises(RuntimeError, match="order_sampler raised StopIteration"):
        kind("ab", 1, order_sampler=stop)


def test_an_endless_iterator_does_not_end():
    class Loader(SerialIterator):
        to = stop

    loader = Loader("a", 1, repeat=False)
    with pytest.raises(RuntimeError, match=r"Loader\.to raised StopIteration"):
        list(ForeverDataIterator([loader], "cpu"))
    with pytest.raises(RuntimeError, match=r"Loader\.to raised StopIteration"):
        send_to_device({"x": [loader]}, "cpu")
    loader.reset = stop
    with pytest.raises(RuntimeError, match="starting the loader again raised StopIteration"):
        list(ForeverDataIterator(loader))


@pytest.mark.parametrize("transform", [Failing(), Compose([Failing().apply_to]), Failing() + abs])
def test_a_transform_drops_no_examples(transform):
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        list(map(transform, range(4)))
    with pytest.raises(RuntimeError, match=r"example 2 raised .*StopIteration"):
        list(TransformDataset(range(4), transform))


def test_a_transform_drops_no_leaves():
    with pytest.raises(RuntimeError, match=r"Failing\(\) raised StopIteration"):
        Failing()([1, 2, 3])


def test_the_updater_does_not_say_that_the_iterator_ran_out():
    arrays, orders = TupleDataset(np.ones((4, 1), np.float32)), iter([range(4)])
    for iterator, converter, blamed in [
        (SerialIterator(Plain(StopIteration), 4), concat_examples, "Plain: example 2"),
        (SerialIterator(arrays, 4), stop, "the converter"),
        (SerialIterator(arrays, 4, order_sampler=lambda *_: next(orders)), concat_examples, "pler"),
    ]:
        optimizer = optimizers.SGD().setup(links.Linear(1, 1))
        with pytest.raises(RuntimeError, match=f"{blamed} raised StopIteration"):
            training.StandardUpdater(iterator, optimizer, converter).update()
