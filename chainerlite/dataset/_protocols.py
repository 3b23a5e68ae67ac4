"""Base classes for users' own datasets and iterators."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from chainerlite._io.state import Stateful
from chainerlite.dataset._reading import Indexed, raise_for_example

_MANY = range, list, np.ndarray


class DatasetMixin(Indexed):
    """Adds indexing by slice, list, array or mask to a class with `get_example` and ``__len__``."""

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} does not define __len__")

    def get_example(self, i: int) -> Any:
        """Returns one example, or raises IndexError if ``i`` is out of range."""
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
    """Yields batches, each a list of examples. A subclass defines ``__next__``.

    For a Trainer it also needs ``epoch``, ``epoch_detail``, ``previous_epoch_detail`` and
    ``is_new_epoch``, and for an Evaluator ``reset()``.
    """

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> list[Any]:
        raise NotImplementedError(f"{type(self).__name__} does not define __next__")

    def next(self) -> list[Any]:
        return self.__next__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.finalize()

    def finalize(self) -> None:
        """Releases whatever the iterator holds, such as worker processes."""
