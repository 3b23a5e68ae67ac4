"""Evaluators whose results are those of every rank's examples together."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sized
from typing import Any, TypeVar

import numpy as np

from chainerlite._autograd import as_array, no_backprop_mode
from chainerlite.backend._arrays import to_host
from chainerlite.backend._devices import optional_device
from chainerlite.configuration import using_config
from chainerlite.dataset import concat_examples
from chainerlite.dataset._convert import call_converter
from chainerlite.distributed.communicators import CommunicatorBase, _expect_communicator
from chainerlite.distributed.datasets import _without_borrowed
from chainerlite.iterators import ShuffleOrderSampler
from chainerlite.iterators._serial import Batching
from chainerlite.reporter import DictSummary, Summary
from chainerlite.reporter._basis import Evaluation, basis_of
from chainerlite.reporter._dict_summary import evaluating
from chainerlite.reporter._metrics import is_metric, without_statistics
from chainerlite.reporter._moments import Moments
from chainerlite.training._evaluating import from_the_start
from chainerlite.training._statistics import expect_statistics
from chainerlite.training._trainer import Trainer
from chainerlite.training.extension import PRIORITY_WRITER, Extension
from chainerlite.training.updaters import _call_on_batch

_Evaluator = TypeVar("_Evaluator", bound=Any)


def create_multi_node_evaluator(
    actual_evaluator: _Evaluator,
    communicator: CommunicatorBase,
    *,
    statistics: Iterable[str] = ("mean",),
) -> _Evaluator:
    """Makes an evaluator report the results of every rank's examples together, and returns it.

    The ranks' summaries and metrics are merged, so the results are those of the whole dataset,
    however uneven the shards. After each evaluation, the evaluator's ``merged_summary`` is the
    `DictSummary` of all the ranks.

    The example that fills a short shard is skipped, if a stock iterator reads the shard or a stock
    dataset that was made from it. A model reports once for each batch, so "std", "min" and "max"
    are those of the examples only with batches of 1. A plain value that your own ``evaluate``
    computes is weighted by the length of its shard.

    Args:
        actual_evaluator: An `Evaluator` of this rank's shard, which is changed in place.
        communicator: What `create_communicator` returned.
        statistics: The statistics to report, such as "mean", "std", "min", "max" and "count". They
            are named as `LogReport` names them: ``key`` for the mean, ``key.std`` and so on.
    """
    call = "create_multi_node_evaluator"
    if not callable(getattr(actual_evaluator, "evaluate", None)):
        raise TypeError(f"{call}: needs an Evaluator, got {type(actual_evaluator).__name__}")
    _expect_communicator(call, communicator)
    names = expect_statistics(call, statistics)
    if isinstance(actual_evaluator.evaluate, Merging):
        raise ValueError(f"{call}: needs an evaluator of one process, got a multi-node one")
    for iterator in getattr(actual_evaluator, "_iterators", {}).values():
        _count_each_example_once(iterator)
    actual_evaluator.evaluate = Merging(actual_evaluator, communicator, names)
    return actual_evaluator


def _count_each_example_once(iterator: Any) -> None:
    # Another sampler may have its own idea of the length.
    is_stock = isinstance(getattr(iterator, "order_sampler", None), ShuffleOrderSampler | None)
    if not isinstance(iterator, Batching) or not is_stock or iterator.repeat:
        return
    if (own := _without_borrowed(iterator.dataset)) is not iterator.dataset:
        iterator.dataset = own
        iterator.reset()


class Merging:
    """Takes the place of an evaluator's ``evaluate``, which may be a subclass's own."""

    def __init__(self, evaluator: Any, comm: CommunicatorBase, statistics: tuple[str, ...]) -> None:
        self._evaluator, self._evaluate = evaluator, evaluator.evaluate
        self._comm, self._statistics = comm, statistics

    def __call__(self) -> dict[str, Any]:
        call, size = "a multi-node evaluator", self._shard_size()
        with evaluating():
            result = self._evaluate()
        summary, totals = _summarised(without_statistics(result), size)
        others = {key: to_host(as_array(result[key])) for key in summary._skipped}
        gathered = self._comm._allgather(call, (summary, totals, others, size))
        merged = sum((summary for summary, *_ in gathered), DictSummary())
        self._evaluator.merged_summary = merged
        found: dict[str, list[tuple[Any, int]]] = {}
        for *_, others, size in gathered:
            for key, value in others.items():
                found.setdefault(key, []).append((value, size))
        with evaluating():
            results = merged._statistics(call, self._statistics)
        for key in results.keys() & merged.keys():
            total = sum(totals.get(key, 0.0) for _, totals, *_ in gathered)
            results[key] = merged[key]._as_evaluation(total)
        return {key: _mean_of_others(each) for key, each in found.items()} | results

    def _shard_size(self) -> int:
        iterator = getattr(self._evaluator, "_iterators", {}).get("main")
        dataset = getattr(iterator, "dataset", None)
        return len(dataset) if isinstance(dataset, Sized) else 1


def _summarised(result: dict[str, Any], size: int) -> tuple[DictSummary, dict[str, float]]:
    """Returns what is behind one rank's results, and the totals of its batches' values."""
    summary, totals = DictSummary(), {}
    for key, value in result.items():
        if isinstance(basis := basis_of(value), Evaluation):
            summary._summaries[key], totals[key] = basis.summary or Summary(), basis.total
            if basis.summary is None:  # a plain mean of a subclass's own stands for the shard
                summary[key]._folded = basis.spread.reweighted(size) if size else Moments()
            continue
        is_plain = basis is None and not isinstance(value, tuple) and not is_metric(value)
        summary.add({key: (value, size) if is_plain else value})
        if key in summary:
            totals[key] = summary[key].sum
    return summary, totals


def _mean_of_others(pairs: list[tuple[Any, int]]) -> Any:
    """Averages arrays, such as a score for each class. Of anything else it takes the first."""
    values, sizes = zip(*([pair for pair in pairs if pair[1]] or pairs), strict=True)
    is_numeric = all(isinstance(x, np.ndarray) and x.dtype.kind in "biufc" for x in values)
    return np.average(values, 0, sizes) if is_numeric and any(sizes) else values[0]


class GenericMultiNodeEvaluator(Extension):
    """Gathers the result of each batch on one rank, for a score that cannot be merged.

    A subclass defines `calc_local`, which runs on every rank with ``config.train`` off and no
    graph, and `aggregate`, which computes the score, such as a ranking. A call returns that on
    ``root``, and None on the other ranks. Nothing is reported unless `aggregate` does so. By
    default it runs at the end of each epoch.

    Args:
        comm: What `create_communicator` returned.
        iterator: Gives one pass over this rank's shard.
        target: The model.
        device: Where the batches go. None leaves them where they are.
        converter: Called as ``converter(batch, device)`` to make the arguments of `calc_local`.
        root: The rank that gathers the results.
        progress_hook: Called on ``root`` with each of its batches, after that has been evaluated.
    """

    trigger = (1, "epoch")
    default_name = "validation"
    priority = PRIORITY_WRITER

    def __init__(
        self,
        comm: CommunicatorBase,
        iterator: Any,
        target: Any,
        device: Any = None,
        converter: Callable[..., Any] = concat_examples,
        root: int = 0,
        *,
        progress_hook: Callable[[Any], Any] | None = None,
    ) -> None:
        _expect_communicator(call := "GenericMultiNodeEvaluator", comm)
        self.comm, self.root = comm, comm._expect_rank(call, "root", root)
        self.iterator, self._targets = iterator, {"main": target}
        self.device, self.converter = optional_device(call, device), converter
        self._progress_hook = progress_hook if comm.rank == root else None
        _count_each_example_once(iterator)

    def calc_local(self, *args: Any, **kwargs: Any) -> Any:
        """Returns the result for one batch, whose arrays are ``args`` or ``kwargs``.

        By default it calls the target. A result must pickle, and one that is None is left out.
        """
        return self._targets["main"](*args, **kwargs)

    def aggregate(self, results: list[Any]) -> Any:
        """Returns the score for ``results``, or by default that list itself.

        The list has every rank's first result, then every rank's second, and so on.
        """
        return results

    def __call__(self, trainer: Trainer | None = None) -> Any:
        results = []
        with using_config("train", False), no_backprop_mode():
            for batch in from_the_start(self.iterator):
                arrays = call_converter(self.converter, batch, self.device)
                results.append(_call_on_batch(self.calc_local, arrays))
                if self._progress_hook is not None:
                    self._progress_hook(batch)
        if (gathered := self.comm._gather(type(self).__name__, results, self.root)) is None:
            return None
        rows = itertools.zip_longest(*gathered)
        return self.aggregate([result for row in rows for result in row if result is not None])
