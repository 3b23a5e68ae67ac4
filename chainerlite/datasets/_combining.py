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
    """Zips datasets of one length: example ``i`` is the tuple of their items ``i``."""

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
    """Zips datasets of one length: example ``i`` maps each keyword to its dataset's item ``i``."""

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
    """Zips datasets up to the shortest: example ``i`` lists the fields of all their examples ``i``.

    >>> CombineDataset([[("cat", 0), ("dog", 1)], ["one", "two", "three"]])[-1]
    ['dog', 1, 'two']

    Only a tuple or a list has fields. Any other example, such as an array, is one field.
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
    """The examples of several datasets, one dataset after another."""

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
    """Example ``i`` is ``transform(dataset[i])``, computed anew each time that it is read."""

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
