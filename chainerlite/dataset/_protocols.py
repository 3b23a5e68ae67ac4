"""Base classes for users' own datasets and iterators."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from chainerlite._io.state import Stateful
from chainerlite.dataset._reading import Indexed, raise_for_example

_MANY = range, list, np.ndarray


class DatasetMixin(Indexed):
    """The base of a dataset of your own, which defines ``__len__`` and `get_example`.

    An integer index gives one example. A slice, a list or an array of indexes, or a mask of bools,
    gives a list of them. A loop over the dataset goes as far as its length, or if it has no
    ``__len__``, until its first IndexError.

    Python takes a StopIteration or an IndexError for the end of a loop. So if `get_example` raises
    the first, or raises the second for an index that is in range, it becomes a RuntimeError that
    names the example and has the original as its cause.

    >>> class Squares(chainer.dataset.DatasetMixin):
    ...     def __len__(self):
    ...         return 5
    ...     def get_example(self, i):
    ...         return i * i
    >>> Squares()[3], Squares()[1:3]
    (9, [1, 4])
    """

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} does not define __len__")

    def get_example(self, i: int) -> Any:
        """Returns the example with the index ``i``, or raises IndexError if there is none."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_example")

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            index = range(len(self))[index]
        is_many, examples = isinstance(index, _MANY), []
        if is_many and len(index) and isinstance(next(iter(index)), bool | np.bool_):
            index = np.arange(len(self))[index].tolist()
        for i in index if is_many else (index,):
            try:
                examples.append(self.get_example(i))
            except (StopIteration, IndexError) as error:
                raise_for_example(self, i, error)
        return examples if is_many else examples[0]


class Iterator(Stateful):
    """The base of iterators, which yield batches that are lists of examples.

    A subclass defines ``__next__``. For a `Trainer` it also needs ``epoch``, ``epoch_detail``,
    ``previous_epoch_detail`` and ``is_new_epoch``, as `SerialIterator` has them. For an `Evaluator`
    it needs ``reset()``, and for snapshots a ``serialize`` that saves its position. A ``with``
    block calls `finalize` at its end.
    """

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> list[Any]:
        raise NotImplementedError(f"{type(self).__name__} does not define __next__")

    def next(self) -> list[Any]:
        """Returns the next batch, as ``next(iterator)`` does."""
        return self.__next__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.finalize()

    def finalize(self) -> None:
        """Releases whatever the iterator holds, such as worker processes."""
