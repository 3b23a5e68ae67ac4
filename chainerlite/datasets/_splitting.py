"""Parts of a dataset, for validation and for cross-validation."""

from __future__ import annotations

import functools
import itertools
import operator
import os
import warnings
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from chainerlite._errors import expect_count, expect_integer
from chainerlite.dataset import DatasetMixin

_Parts = TypeVar("_Parts", bound=Sequence["SubDataset"])


class Draw:
    """A shuffle that was given no seed. It makes one up, which a resumed run can take back."""

    def __init__(self, size: int) -> None:
        self.size, self.seed = size, int.from_bytes(os.urandom(4))
        self._orders: list[np.ndarray] = []

    def redraw(self, seed: int) -> None:
        """Changes the parts, in place, to those of another seed."""
        if seed != self.seed:
            moves = np.empty(self.size, np.intp)
            moves[_permutation(self.size, self.seed)] = _permutation(self.size, seed)
            for order in self._orders:
                order[...] = moves[order]
            self.seed = seed


def _permutation(size: int, seed: int) -> np.ndarray:
    return np.random.RandomState(seed).permutation(size)


def shuffled(dataset: Any, seed: int | None) -> tuple[np.ndarray, Draw | None]:
    """Returns an order, and without a seed the Draw with which to `deal` its parts."""
    draw = Draw(len(dataset)) if seed is None else None
    return _permutation(len(dataset), draw.seed if draw else seed), draw  # type: ignore[arg-type]


def deal(draw: Draw | None, parts: _Parts) -> _Parts:
    """Returns parts that were made from one order, after telling them of the Draw behind it."""
    if draw:
        draw._orders.append(np.asarray(parts[0]._order))
        for part in parts:
            part._draw = draw
    return parts


class SubDataset(DatasetMixin):
    """A view of a range of a dataset's examples, which is what the functions that split return.

    Args:
        dataset: The whole, which is not copied.
        start: The position of the first example of the part.
        finish: The position after its last example.
        order: A permutation of the indexes of ``dataset``, in which its examples are counted. None
            means their own order.
    """

    _draw: Draw | None = None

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

    @functools.cached_property
    def _size(self) -> int:  # scripts read and assign it
        return self._finish - self._start

    def __len__(self) -> int:
        return self._size

    def get_example(self, i: int) -> Any:
        if not -self._size <= i < self._size:
            raise IndexError(f"SubDataset: has {self._size} examples, got index {i}")
        index = int(self._start if i >= 0 else self._finish) + operator.index(i)
        return self._dataset[index if self._order is None else self._order[index]]


def split_dataset(dataset: Any, split_at: int, order: Any = None) -> tuple[SubDataset, SubDataset]:
    """Splits a dataset in two at a position, and returns the two parts as views.

    Args:
        dataset: The examples to split.
        split_at: The number of examples in the first part. The second has the rest.
        order: A permutation of the indexes of ``dataset``, in which its examples are counted. None
            means their own order.

    >>> train, test = chainer.datasets.split_dataset([10, 11, 12, 13], 3)
    >>> train[:], test[:]
    ([10, 11, 12], [13])
    """
    if isinstance(split_at, float) and 0 < split_at < 1:
        raise TypeError(
            f"split_dataset: split_at must be an integer, got {split_at}; "
            f"for a share, pass int({split_at} * len(dataset))"
        )
    expect_integer("split_dataset", "split_at", split_at)
    first = SubDataset(dataset, 0, split_at, order)
    return first, SubDataset(dataset, split_at, len(dataset), order)


def split_dataset_random(
    dataset: Any, first_size: int, seed: int | None = None
) -> tuple[SubDataset, SubDataset]:
    """Splits a dataset in two at random, and returns the two parts as views.

    Args:
        dataset: The examples to split.
        first_size: The number of examples in the first part. The second has the rest.
        seed: The seed of the shuffle. With None each call gives another split, whatever
            ``numpy.random.seed`` was given, and a run that resumes from a snapshot gets its split
            back.
    """
    order, draw = shuffled(dataset, seed)
    return deal(draw, split_dataset(dataset, first_size, order))


def split_dataset_n(dataset: Any, n: int, order: Any = None) -> list[SubDataset]:
    """Splits a dataset into parts of one size, and returns a list of them as views.

    Args:
        dataset: The examples to split.
        n: The number of parts. The last ``len(dataset) % n`` examples are in none of them.
        order: A permutation of the indexes of ``dataset``, in which its examples are counted. None
            means their own order.
    """
    expect_count("split_dataset_n", "n", n)
    size = len(dataset) // n
    return [SubDataset(dataset, i * size, (i + 1) * size, order) for i in range(n)]


def split_dataset_n_random(dataset: Any, n: int, seed: int | None = None) -> list[SubDataset]:
    """Splits a dataset at random into parts of one size, and returns a list of them as views.

    Args:
        dataset: The examples to split.
        n: The number of parts. ``len(dataset) % n`` examples are in none of them.
        seed: The seed of the shuffle. With None each call gives another split, whatever
            ``numpy.random.seed`` was given, and a run that resumes from a snapshot gets its split
            back.
    """
    order, draw = shuffled(dataset, seed)
    return deal(draw, split_dataset_n(dataset, n, order))


def get_cross_validation_datasets(
    dataset: Any, n_folds: int | None = None, order: Any = None, **kwargs: Any
) -> list[tuple[SubDataset, SubDataset]]:
    """Returns a pair of a training set and a test set for each fold of a cross-validation.

    Each example is in exactly one test set, and the sizes of those differ by one at most. The first
    test set is the last part of the dataset.

    Args:
        dataset: The examples to split.
        n_folds: The number of pairs, which has to be given.
        order: A permutation of the indexes of ``dataset``, in which its examples are counted. None
            means their own order.
        **kwargs: Only ``n_fold``, the older name of ``n_folds``.

    >>> folds = chainer.datasets.get_cross_validation_datasets("abcde", 2)
    >>> [(train[:], test[:]) for train, test in folds]
    [(['a', 'b'], ['c', 'd', 'e']), (['c', 'd', 'e'], ['a', 'b'])]
    """
    call, size = "get_cross_validation_datasets", len(dataset)
    folds = _number_of_folds(call, n_folds, kwargs)
    if 0 < size < folds:
        raise ValueError(f"{call}: needs an example for each of {folds} folds, got {size}")
    order = np.arange(size) if order is None else np.asarray(order)
    borders = [size * i // folds for i in range(folds, -1, -1)]
    return [
        split_dataset(dataset, size - (end - start), np.roll(order, size - end))
        for end, start in itertools.pairwise(borders)
    ]


def get_cross_validation_datasets_random(
    dataset: Any, n_folds: int, seed: int | None = None, **kwargs: Any
) -> list[tuple[SubDataset, SubDataset]]:
    """Returns the pairs of `get_cross_validation_datasets`, after shuffling the examples once.

    Args:
        dataset: The examples to split.
        n_folds: The number of pairs of a training set and a test set.
        seed: The seed of the shuffle. With None each call gives another split, whatever
            ``numpy.random.seed`` was given, and a run that resumes from a snapshot gets its split
            back.
        **kwargs: Only ``n_fold``, the older name of ``n_folds``.
    """
    folds = _number_of_folds("get_cross_validation_datasets_random", n_folds, kwargs)
    order, draw = shuffled(dataset, seed)
    return [deal(draw, pair) for pair in get_cross_validation_datasets(dataset, folds, order)]


def _number_of_folds(call: str, n_folds: Any, keywords: dict[str, Any]) -> int:
    if "n_fold" in keywords:
        warnings.warn(f"{call}: n_fold= is now n_folds=", DeprecationWarning, stacklevel=3)
        n_folds = keywords.pop("n_fold")
    if keywords:
        cure = "for shuffled folds, call get_cross_validation_datasets_random with seed="
        raise TypeError(f"{call}: takes no {', '.join(keywords)}; {cure}")
    expect_count(call, "n_folds", n_folds)
    return int(n_folds)
