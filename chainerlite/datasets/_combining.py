"""Datasets that are made of other datasets."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from chainerlite.dataset import DatasetMixin
from chainerlite.dataset._convert import Fields
from chainerlite.dataset._reading import Indexed, StrayError, raise_for_example, stray


def _expect_aligned(call: str, datasets: Collection[Any]) -> None:
    """Refuses to pair what pandas finds by its label with what others find by position."""
    labels = [each.index for each in datasets if hasattr(each, "iloc")]
    if len(labels) == len(datasets) and all(each.equals(labels[0]) for each in labels):
        return
    for each in labels:
        if each.dtype.kind in "iuf" and each.tolist() != list(range(len(each))):
            raise ValueError(
                f"{call}: needs items that go by position, got a pandas object whose index starts "
                f"with {each[:5].tolist()} and is not 0, 1, 2...; pass its to_numpy()"
            )


class TupleDataset(Indexed):
    """Zips datasets of one length, so that each example is a tuple with an item from each.

    ``datasets`` are arrays, lists or other datasets, such as the inputs and their labels. They are
    not copied. An integer index gives one tuple, and a slice gives a list of tuples. A pandas
    object whose numeric index is not 0, 1, 2 and so on is refused if its rows would be paired with
    the wrong ones; pass its ``to_numpy()``.

    >>> pairs = chainer.datasets.TupleDataset(np.zeros((3, 4), np.float32), [7, 8, 9])
    >>> x, t = pairs[1]
    >>> len(pairs), x.shape, t
    (3, (4,), 8)
    """

    def __init__(self, *datasets: Any) -> None:
        lengths = [len(dataset) for dataset in datasets]
        if len(set(lengths)) != 1:
            raise ValueError(f"TupleDataset: needs datasets of one length, got lengths {lengths}")
        _expect_aligned("TupleDataset", datasets)
        self._datasets = datasets
        self._length = lengths[0]

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Sequence[Any]:
        try:
            items = [dataset[index] for dataset in self._datasets]
        except (StopIteration, IndexError) as error:
            raise_for_example(self, index, error)
        return list(zip(*items, strict=True)) if isinstance(index, slice) else tuple(items)


class DictDataset(Indexed):
    """Zips datasets of one length, so that each example is a dictionary with an item from each.

    The keywords of ``datasets`` are its keys. An updater passes a batch of such examples to the
    model as keyword arguments.

    >>> chainer.datasets.DictDataset(x=[0.5, 1.5], t=[0, 1])[1]
    {'x': 1.5, 't': 1}
    """

    def __init__(self, **datasets: Any) -> None:
        lengths = {key: len(dataset) for key, dataset in datasets.items()}
        if len(set(lengths.values())) != 1:
            raise ValueError(f"DictDataset: needs datasets of one length, got lengths {lengths}")
        _expect_aligned("DictDataset", datasets.values())
        self._datasets = datasets
        self._length = max(lengths.values())

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        try:
            items = {key: dataset[index] for key, dataset in self._datasets.items()}
        except (StopIteration, IndexError) as error:
            raise_for_example(self, index, error)
        if not isinstance(index, slice):
            return items
        return [dict(zip(items, row, strict=True)) for row in zip(*items.values(), strict=True)]


class CombineDataset(DatasetMixin):
    """Zips datasets as far as the shortest goes, and joins their fields in one list.

    ``datasets`` is a list of them. Only a tuple or a list has several fields. Any other example,
    such as an array, is one field. `concat_examples` stacks the resulting lists field by field.

    >>> chainer.datasets.CombineDataset([[("cat", 0), ("dog", 1)], ["one", "two", "three"]])[-1]
    ['dog', 1, 'two']
    """

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise ValueError("CombineDataset: needs at least one dataset, got none")
        for i, dataset in enumerate(self.datasets):
            if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
                raise TypeError(
                    f"CombineDataset: datasets[{i}] must have a length and items, got "
                    f"{type(dataset).__name__}"
                )
        _expect_aligned("CombineDataset", self.datasets)

    def __len__(self) -> int:
        return min([len(dataset) for dataset in self.datasets])

    def get_example(self, i: int) -> list[Any]:
        if not -(size := len(self)) <= i < size:
            raise IndexError(f"CombineDataset: needs an index among its {size} examples, got {i}")
        fields = Fields()
        for dataset in self.datasets:
            example = dataset[i % size]
            fields.extend(example if isinstance(example, tuple | list) else [example])
        return fields


class ConcatenatedDataset(DatasetMixin):
    """Joins ``datasets`` end to end, without copying them.

    An index may not be negative.

    >>> chainer.datasets.ConcatenatedDataset([1, 2], [3])[:]
    [1, 2, 3]
    """

    def __init__(self, *datasets: Any) -> None:
        self._datasets = datasets

    def __len__(self) -> int:
        return sum([len(dataset) for dataset in self._datasets])

    def get_example(self, i: int) -> Any:
        start = 0
        for dataset in self._datasets:
            end = start + len(dataset)
            if start <= i < end:
                return dataset[i - start]
            start = end
        raise IndexError(f"ConcatenatedDataset: needs an index from 0 to {start - 1}, got {i}")


class TransformDataset(DatasetMixin):
    """Applies a function to each example of a dataset as it is read.

    Example ``i`` is ``transform(dataset[i])``. Nothing is kept, so a random transform gives another
    result in each epoch.

    Args:
        dataset: The examples to start from.
        transform: A function or a `Transform` that takes one whole example and returns the new one.
            It should not change its argument, which may be a view of the dataset's own array.

    >>> pairs = chainer.datasets.TupleDataset([10, 20], [0, 1])
    >>> chainer.datasets.TransformDataset(pairs, lambda pair: (pair[0] / 4, pair[1]))[:]
    [(2.5, 0), (5.0, 1)]
    """

    def __init__(self, dataset: Any, transform: Callable[[Any], Any]) -> None:
        self._dataset = dataset
        self._transform = transform

    def __len__(self) -> int:
        return len(self._dataset)

    def get_example(self, i: int) -> Any:
        example = self._dataset[i]
        try:
            return self._transform(example)
        except (StopIteration, IndexError, StrayError) as error:
            raise stray(f"{type(self).__name__}: the transform of example {i}", error) from error
