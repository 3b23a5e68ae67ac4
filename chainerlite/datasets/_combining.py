"""Datasets that are made of other datasets."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chainerlite.dataset import DatasetMixin


class TupleDataset:
    """Zips datasets of one length: example ``i`` is the tuple of their items ``i``."""

    def __init__(self, *datasets: Any) -> None:
        lengths = [len(dataset) for dataset in datasets]
        if len(set(lengths)) != 1:
            raise ValueError(f"TupleDataset: needs datasets of one length, got lengths {lengths}")
        self._datasets = datasets
        self._length = lengths[0]

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        items = [dataset[index] for dataset in self._datasets]
        return list(zip(*items, strict=True)) if isinstance(index, slice) else tuple(items)


class DictDataset:
    """Zips datasets of one length: example ``i`` maps each keyword to its dataset's item ``i``."""

    def __init__(self, **datasets: Any) -> None:
        lengths = {key: len(dataset) for key, dataset in datasets.items()}
        if len(set(lengths.values())) != 1:
            raise ValueError(f"DictDataset: needs datasets of one length, got lengths {lengths}")
        self._datasets = datasets
        self._length = max(lengths.values())

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        items = {key: dataset[index] for key, dataset in self._datasets.items()}
        if not isinstance(index, slice):
            return items
        return [dict(zip(items, row, strict=True)) for row in zip(*items.values(), strict=True)]


class ConcatenatedDataset(DatasetMixin):
    """The examples of several datasets, one dataset after another."""

    def __init__(self, *datasets: Any) -> None:
        self._datasets = datasets

    def __len__(self) -> int:
        return sum(map(len, self._datasets))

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
        return self._transform(self._dataset[i])
