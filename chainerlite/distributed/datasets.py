"""Gives each rank its shard of a dataset."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._errors import expect_count
from chainerlite.datasets import (
    ConcatenatedDataset,
    DictDataset,
    SubDataset,
    TransformDataset,
    TupleDataset,
)
from chainerlite.datasets._splitting import deal, shuffled
from chainerlite.distributed.communicators import (
    _MAX_BUF_LEN,
    CommunicatorBase,
    _expect_communicator,
)

__all__ = ["DataSizeError", "create_empty_dataset", "scatter_dataset", "scatter_index"]


class DataSizeError(RuntimeError):
    """The error that ChainerMN raises for a dataset that is too large to send.

    It exists for scripts that catch it. No dataset is too large here, so it is never raised.
    """


class _Shard(SubDataset):
    _borrowed = 0  # how many examples at its end are the next rank's too


def scatter_dataset(
    dataset: Any,
    comm: CommunicatorBase,
    root: int = 0,
    shuffle: bool = False,
    seed: int | None = None,
    max_buf_len: int = _MAX_BUF_LEN,
    *,
    force_equal_length: bool = True,
) -> SubDataset:
    """Divides a dataset among the ranks, and returns this rank's shard as a `SubDataset`.

    The dataset is pickled and sent whole to each rank, so one that reads its files only when it is
    asked for an example is cheap to send.

    Args:
        dataset: The examples, on ``root``. The other ranks may give None.
        comm: What `create_communicator` returned.
        root: The rank that has the dataset.
        shuffle: Deal the examples in a random order, and not in consecutive runs.
        seed: The seed of that order. With None each job has another, and a job that resumes from a
            snapshot gets its own back.
        max_buf_len: It has no effect.
        force_equal_length: Let a short shard end with the first example of the next, so that epochs
            end together. A multi-node evaluator counts that example only once. With False no
            example is repeated, and a training run then has to count its triggers in iterations.
    """
    _expect_communicator(call := "scatter_dataset", comm)
    whole = None
    if comm.rank == root:
        if not hasattr(dataset, "__len__"):
            raise TypeError(f"{call}: needs a dataset on rank {root}, got {type(dataset).__name__}")
        whole = dataset, shuffled(dataset, seed) if shuffle else (None, None), force_equal_length
    dataset, (order, draw), is_equal = comm._bcast(call, whole, root)
    start, finish = _bounds(len(dataset), comm.rank, comm.size, is_equal)
    (shard,) = deal(draw, [_Shard(dataset, start, finish, order)])
    shard._borrowed = finish - _bounds(len(dataset), comm.rank + 1, comm.size, is_equal)[0]
    return shard


def scatter_index(
    n_total_samples: int, comm: CommunicatorBase, root: int = 0, *, force_equal_length: bool = True
) -> tuple[int, int]:
    """Returns the range ``(start, finish)`` of this rank's shard, for data that it reads itself.

    Args:
        n_total_samples: The number of examples in all. Only that of ``root`` is used.
        comm: What `create_communicator` returned.
        root: The rank that knows the number.
        force_equal_length: Give every range the same length, so that some overlap by one example,
            as in `scatter_dataset`.
    """
    _expect_communicator(call := "scatter_index", comm)
    total, is_equal = comm._bcast(call, (n_total_samples, force_equal_length), root)
    expect_count(call, "n_total_samples", total, least=0)
    return _bounds(total, comm.rank, comm.size, is_equal)


def create_empty_dataset(dataset: Any) -> list[tuple[()]]:
    """Returns an empty tuple for each example of ``dataset``, for a rank that only keeps step."""
    return [()] * len(dataset)


def _bounds(total: int, rank: int, size: int, is_equal: bool) -> tuple[int, int]:
    least, spare = divmod(total, size)
    if is_equal:
        return (start := total * rank // size), start + least + (spare > 0)
    return (start := least * rank + min(rank, spare)), start + least + (rank < spare)


def _without_borrowed(dataset: Any) -> Any:
    """Returns a dataset that is made of shards, without what another rank has too."""
    if not (is_borrowed := _find_borrowed(dataset)).any():
        return dataset
    order = np.argsort(is_borrowed, kind="stable").tolist()
    return SubDataset(dataset, 0, int(np.count_nonzero(~is_borrowed)), order)


def _find_borrowed(dataset: Any) -> np.ndarray:
    """Says of each example whether it only fills a short shard."""
    found = none = np.zeros(len(dataset), bool)
    if isinstance(dataset, _Shard):
        found = np.arange(len(dataset)) >= len(dataset) - dataset._borrowed
    elif isinstance(dataset, SubDataset):
        whole, part = _find_borrowed(dataset._dataset), slice(dataset._start, dataset._finish)
        if whole.any():
            found = whole[part if dataset._order is None else np.asarray(dataset._order)[part]]
    elif isinstance(dataset, TransformDataset):
        found = _find_borrowed(dataset._dataset)
    elif isinstance(dataset, TupleDataset | DictDataset | ConcatenatedDataset):
        parts = dataset._datasets
        each = [_find_borrowed(x) for x in (parts.values() if isinstance(parts, dict) else parts)]
        is_joined = isinstance(dataset, ConcatenatedDataset)
        found = np.concatenate([none[:0], *each]) if is_joined else np.any(each, axis=0)
    return found if len(found) == len(none) else none  # a subclass may count in its own way
