"""Datasets: anything with a length whose items are examples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite.dataset import DatasetMixin

__all__ = ["SubDataset", "TupleDataset", "split_dataset", "split_dataset_random"]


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


class SubDataset(DatasetMixin):
    """The examples from ``start`` up to ``finish``, counted in the permutation ``order``."""

    def __init__(
        self, dataset: Any, start: int, finish: int, order: Sequence[int] | None = None
    ) -> None:
        if not 0 <= start <= finish <= len(dataset):
            raise ValueError(
                f"SubDataset: needs a range within {len(dataset)} examples, got {start} to {finish}"
            )
        if order is not None and len(order) != len(dataset):
            raise ValueError(f"SubDataset: needs an order of {len(dataset)}, got {len(order)}")
        self._dataset = dataset
        self._start = start
        self._finish = finish
        self._order = order

    def __len__(self) -> int:
        return self._finish - self._start

    def get_example(self, i: int) -> Any:
        index = range(self._start, self._finish)[i]
        return self._dataset[index if self._order is None else self._order[index]]


def split_dataset(dataset: Any, split_at: int, order: Any = None) -> tuple[SubDataset, SubDataset]:
    """Returns the first ``split_at`` examples and the rest, counted in ``order`` if given."""
    if not isinstance(split_at, int | np.integer):
        raise TypeError(f"split_dataset: split_at must be an integer, got {split_at!r}")
    return SubDataset(dataset, 0, split_at, order), SubDataset(
        dataset, split_at, len(dataset), order
    )


def split_dataset_random(
    dataset: Any, first_size: int, seed: int | None = None
) -> tuple[SubDataset, SubDataset]:
    """Returns ``first_size`` examples chosen at random, and the rest."""
    return split_dataset(dataset, first_size, np.random.RandomState(seed).permutation(len(dataset)))
