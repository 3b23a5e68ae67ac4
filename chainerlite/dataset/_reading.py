"""Reads examples so that an error in a dataset is never taken for the end of it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np


class StrayError(RuntimeError):
    """Takes the place of a StopIteration or an IndexError, at which a loop would quietly end."""


def stray(where: str, error: Exception) -> StrayError:
    return StrayError(f"{where} raised {error!r}")


def raise_for_example(dataset: Any, index: Any, error: Exception) -> NoReturn:
    """Lets an IndexError pass only if the index may be to blame for it."""
    is_within = isinstance(index, int | np.integer) and 0 <= index < (_length(dataset) or 0)
    if isinstance(error, IndexError) and not (is_within or isinstance(index, slice)):
        raise error
    raise stray(f"{type(dataset).__name__}: example {index}", error) from error


def _length(dataset: Any) -> int | None:
    try:
        return len(dataset) if hasattr(dataset, "__len__") else None
    except (NotImplementedError, TypeError):  # it, or one that it wraps, has none
        return None


def example_at(dataset: Any, index: Any) -> Any:
    try:
        return dataset[index]
    except (StopIteration, IndexError) as error:
        raise_for_example(dataset, index, error)


def examples_at(dataset: Any, indexes: Iterable[Any]) -> list[Any]:
    """`example_at` for each index, without the cost of those calls."""
    examples = []
    for index in indexes:
        try:
            examples.append(dataset[index])
        except (StopIteration, IndexError) as error:
            raise_for_example(dataset, index, error)
    return examples


def each_example(dataset: Any) -> Iterator[Any]:
    """Goes as far as the length. Only a dataset that has none ends at its first IndexError."""
    if (length := _length(dataset)) is None:
        return _until_index_error(dataset)
    return map(functools.partial(example_at, dataset), range(length))


def _until_index_error(dataset: Any) -> Iterator[Any]:
    for index in itertools.count():
        try:
            example = example_at(dataset, index)
        except IndexError:
            return
        yield example


def one_pass(items: Any) -> Iterator[Any]:
    """``iter(items)``, except where Python would index them until the first IndexError."""
    is_indexed = getattr(type(items), "__iter__", Sequence.__iter__) is Sequence.__iter__
    return each_example(items) if is_indexed and hasattr(items, "__getitem__") else iter(items)


class Indexed:
    """Gives a class with ``__getitem__`` and ``__len__`` loops that reach every example."""

    def __iter__(self) -> Iterator[Any]:
        return each_example(self)

    def __reversed__(self: Any) -> Iterator[Any]:
        return map(functools.partial(example_at, self), reversed(range(len(self))))
