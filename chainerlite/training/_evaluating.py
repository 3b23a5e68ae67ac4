"""Turns what the batches of an evaluation report into values of the whole dataset."""

from __future__ import annotations

import copy
from collections.abc import Generator, Iterable, Iterator, Mapping, Sized
from typing import Any

from chainerlite.iterators import ForeverDataIterator
from chainerlite.iterators._serial import Batching
from chainerlite.reporter import DictSummary, report
from chainerlite.reporter._basis import Number, Vector, basis_of, plain, with_basis
from chainerlite.reporter._dict_summary import evaluating
from chainerlite.reporter._metrics import is_metric, with_statistics
from chainerlite.reporter._pools import VectorMean
from chainerlite.reporter._scalars import as_scalar, is_integer


class BatchSummary:
    """Weighs a plain value by the examples of its batch, unless it is always an integer.

    An integer is a count, of right answers or of words. Its mean is over the batches, so that the
    ratio of two is that of their totals.
    """

    def __init__(self, weighted: bool) -> None:
        self._weighted = weighted
        self._by_batch, self._by_example = DictSummary(), DictSummary()
        self._means: set[str] = set()  # the keys that are no counts

    def add(self, observation: Mapping[str, Any], examples: int) -> None:
        scalars = {k: plain(v) for k, v in observation.items() if as_scalar(v) is not None}
        others = {k: v for k, v in observation.items() if not (self._weighted and is_metric(v))}
        self._by_batch._add_observation(others | scalars)
        if self._weighted:
            self._by_example._add_observation(observation, examples)
            self._means.update(
                k for k, v in observation.items() if basis_of(v) is not None or not is_integer(v)
            )

    def skipped(self) -> dict[str, str]:
        return self._by_batch._skipped

    def results(self) -> dict[str, Any]:
        """Returns the values, each with what it summarises as its basis."""
        with evaluating():
            results = (self._by_example if self._weighted else self._by_batch).compute_mean()
        for key in results.keys() & self._by_batch.keys():
            source = self._by_example if key in self._means else self._by_batch
            results[key] = source[key]._as_evaluation(self._by_batch[key].sum)
        return results


def report_results(results: Mapping[str, Any]) -> dict[str, Any]:
    """Reports them, with the statistics of any metric, and returns them as plain values."""
    results = with_statistics(results)
    report({key: _as_one_value(value) for key, value in results.items()})
    return {k: plain(v) if isinstance(v, Number | Vector) else v for k, v in results.items()}


def _as_one_value(result: Any) -> Any:
    """Evaluations are of other weights each time, so a log averages and does not pool them."""
    if isinstance(result, Vector):
        return with_basis(plain(result).copy(), VectorMean.of(plain(result), 1))
    return result


def from_the_start(iterator: Any) -> Any:
    """Resets an iterator. One that cannot be is copied, and so stays at its start."""
    if not hasattr(iterator, "reset"):
        is_copied = isinstance(iterator, Iterator) and not isinstance(iterator, Generator)
        return copy.copy(iterator) if is_copied else iterator
    iterator.reset()
    return iterator


def count_batches(batches: Any) -> int:
    """Returns how many batches there will be, or 0 if that is unknown."""
    if isinstance(batches, Batching):
        return batches._epoch_batches
    return len(batches) if isinstance(batches, Sized) else 0


def expect_an_end(call: str, iterator: Any) -> None:
    if getattr(iterator, "repeat", 0) == 1 or isinstance(iterator, ForeverDataIterator):
        raise ValueError(
            f"{call}: needs an iterator that ends, got a {type(iterator).__name__} that "
            "repeats; give it one with repeat=False"
        )


def count_examples(batch: Any, converted: Any, is_listed: bool) -> int:
    """A batch is a list of examples, or comes stacked, with an array for each field."""
    is_sequence = isinstance(batch, tuple | list)
    if is_sequence and len(batch) == 1 and converted is batch[0]:  # a dataset of whole batches
        fields = converted.values() if isinstance(converted, Mapping) else converted
        if isinstance(converted, Mapping | tuple) and len(converted) > 1 and are_aligned(fields):
            return _stacked_length(converted) or 1
    if not is_listed and (
        isinstance(batch, Mapping) or (is_sequence and _are_fields(batch, converted))
    ):
        return _stacked_length(batch) or 1
    return len(batch) if isinstance(batch, Sized) else 1


def count_loaded(batch: Any, loader: Any, index: int) -> int:
    """`count_examples` with no converter to go by. A DataLoader knows, whatever it collates."""
    if isinstance(loader, Batching):
        return len(batch)
    size, sampler = getattr(loader, "batch_size", None), getattr(loader, "sampler", None)
    if isinstance(size, int) and isinstance(sampler, Sized):
        return max(min(size, len(sampler) - index * size), 1)
    if isinstance(batch, list | tuple) and batch:
        if isinstance(batch, list) and all(isinstance(item, tuple | Mapping) for item in batch):
            return len(batch)
        if all(isinstance(field, tuple) and len(field) == len(batch[0]) for field in batch):
            return len(batch[0])  # zip(*examples)
    shapes = list(_shapes_in(batch))
    for shape in shapes:  # labels tell, also beside sequences that have their steps first
        if len(shape) == 1 and all(shape[0] in other[:2] for other in shapes):
            return shape[0]
    return shapes[0][0] if shapes else len(batch) if isinstance(batch, list) else 1


def _shapes_in(nest: Any) -> Iterator[tuple[int, ...]]:
    if isinstance(nest, Mapping | list | tuple):
        for item in nest.values() if isinstance(nest, Mapping) else nest:
            yield from _shapes_in(item)
    elif getattr(nest, "ndim", 0):
        yield tuple(nest.shape)


def _are_fields(items: tuple[Any, ...] | list[Any], converted: Any) -> bool:
    """Tells ``[x, t]`` from two examples, by whether the converter made a batch of them."""
    if not items or isinstance(items[0], tuple | Mapping):
        return False
    if converted is items:  # a tuple is spread over the arguments, and a list is one of them
        return isinstance(items, tuple)
    if not (isinstance(items, tuple) or are_aligned(items)):
        return False
    return (length := _stacked_length(items)) is not None and _stacked_length(converted) == length


def are_aligned(fields: Iterable[Any]) -> bool:
    lengths = {len(field) if getattr(field, "ndim", 0) else None for field in fields}
    return len(lengths) == 1 and None not in lengths


def _stacked_length(fields: Any) -> int | None:
    """Returns the length of the first field that is an array with axes, or a list."""
    if not isinstance(fields, Mapping | tuple | list):
        return len(fields) if getattr(fields, "ndim", 0) else None
    for field in fields.values() if isinstance(fields, Mapping) else fields:
        if (
            length := len(field) if isinstance(field, list) else _stacked_length(field)
        ) is not None:
            return length
    return None
