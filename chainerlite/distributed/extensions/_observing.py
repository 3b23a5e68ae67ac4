"""Merges the values that the ranks report while they train."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from chainerlite._io.state import Json, State, Stored, extras
from chainerlite.distributed.communicators import CommunicatorBase, _expect_communicator
from chainerlite.distributed.extensions._evaluator import Merging
from chainerlite.reporter import DictSummary
from chainerlite.reporter._basis import basis_of, with_basis
from chainerlite.reporter._metrics import is_among, metric_behind, selected, without_statistics
from chainerlite.training import _scalars
from chainerlite.training._statistics import expect_statistics
from chainerlite.training._trainer import Trainer
from chainerlite.training.extension import PRIORITY_EDITOR, Extension, _extensions_of
from chainerlite.training.extensions import DumpGraph
from chainerlite.training.extensions._log_report import key_list
from chainerlite.training.triggers import EarlyStoppingTrigger, get_trigger


class ObservationAggregator(Extension):
    """Replaces the values that are reported in training by their statistics over every rank.

    When ``comm_trigger`` fires, the observation gets the statistics of the iterations since it last
    did. In between the keys are taken out of the observation, so that a log holds no single rank's
    values.

    Args:
        comm: What `create_communicator` returned.
        original_key: The key to merge, or a list of them. None means all that are scalars, vectors
            or metrics.
        aggregated_key: For one key, another name for the result. The original then stays as it is.
        comm_trigger: When the ranks communicate. Give it the interval of the log.
        aggregator: For one key, a function that takes the list of each rank's list of values, and
            returns the result in place of the statistics.
        statistics: The statistics to report, such as "mean", "std", "min", "max" and "count". They
            are named as `LogReport` names them: ``key`` for the mean, ``key.std`` and so on.

    Attributes:
        merged_summary: The `DictSummary` of all the ranks for the last interval.
    """

    priority = PRIORITY_EDITOR

    def __init__(
        self,
        comm: CommunicatorBase,
        original_key: str | Iterable[str] | None = None,
        aggregated_key: str | None = None,
        *,
        comm_trigger: Any = (1, "iteration"),
        aggregator: Callable[[list[list[Any]]], Any] | None = None,
        statistics: Iterable[str] = ("mean",),
    ) -> None:
        _expect_communicator(call := "ObservationAggregator", comm)
        if (aggregated_key or aggregator) and not isinstance(original_key, str):
            raise ValueError(
                f"{call}: aggregated_key and aggregator need one original_key, got {original_key!r}"
            )
        self.comm = comm
        self.original_key: Any = original_key
        self.aggregated_key: Any = aggregated_key or original_key
        self.comm_trigger = get_trigger(comm_trigger)
        self.aggregator = aggregator
        self.merged_summary = DictSummary()
        self._keys = None if original_key is None else key_list(original_key)
        self._statistics = expect_statistics(call, statistics)
        self._summary = DictSummary()
        self._history: list[Any] = []  # only for an aggregator

    def __call__(self, trainer: Trainer) -> None:
        self._observe(trainer)

    def _observe(self, trainer: Trainer) -> bool:
        """Returns whether the ranks have communicated."""
        self._take_observation(trainer)
        if fires := self.comm_trigger(trainer):
            trainer.observation.update(self._aggregated() if self.aggregator else self._merged())
        return fires

    def _take_observation(self, trainer: Trainer) -> None:
        values, summary = self._own_values(trainer), self._summary
        if self.aggregator is not None:
            self._history += values.values()
        elif self.aggregated_key != self.original_key and self.original_key in values:
            summary._add_observation({self.aggregated_key: values[self.original_key]})
        else:
            summary._add_observation(values)
        if self.aggregated_key == self.original_key:
            _draw_graphs(trainer, values)
            metrics = values.keys() & summary.metrics.keys()
            statistics = trainer.observation.keys() - without_statistics(trainer.observation).keys()
            for key in [*values, *(name for name in statistics if is_among(name, metrics))]:
                is_taken = key in summary or summary._vectors.get(key) or is_among(key, metrics)
                if is_taken or self.aggregator is not None:
                    del trainer.observation[key]

    def _own_values(self, trainer: Trainer) -> dict[str, Any]:
        """Leaves out those of multi-node evaluators, which are every rank's already."""
        observation = without_statistics(trainer.observation)
        if self._keys is not None:
            return selected(observation, self._keys)
        merged = tuple(
            f"{name}/"
            for name, entry in trainer._extensions.items()
            if isinstance(getattr(entry.extension, "evaluate", None), Merging)
        )
        return {k: value for k, value in observation.items() if not k.startswith(merged)}

    def _merged(self) -> dict[str, Any]:
        summary, self._summary = self._summary, DictSummary()
        merged = self.merged_summary = self.comm._total(call := "ObservationAggregator", summary)
        if self.aggregated_key != self.original_key and metric_behind(
            self.original_key, merged.metrics
        ):
            value = merged.compute_mean()[self.original_key]
            merged = self.merged_summary = DictSummary() << {self.aggregated_key: value}
        # A metric goes on alone, for a log to merge over its own interval.
        found = without_statistics({**merged._statistics(call, self._statistics), **merged.metrics})
        for key in found.keys() & merged.keys():
            if basis_of(value := merged[key]._as_value()) is not None:
                found[key] = value
            elif merged[key].weight != merged[key].count:  # it was reported with weights
                found[key] = found[key], merged[key].weight
        for key in found.keys() & merged._vectors.keys() - merged.keys():
            found[key] = with_basis(found[key], merged._vectors[key])
        return found

    def _aggregated(self) -> dict[str, Any]:
        history, self._history = self._history, []
        histories = self.comm._gather(call := "ObservationAggregator", history, 0)
        result = histories and self.aggregator and self.aggregator(histories)
        result = self.comm._bcast(call, result, 0)
        return {} if result is None else {self.aggregated_key: result}

    def _state_to_save(self) -> State:
        history = _scalars.encode({str(i): value for i, value in enumerate(self._history)})
        state = {"trigger/": self.comm_trigger, "summary/": self._summary, "history": Json(history)}
        return {"_lite/": extras(state)}

    def _state_to_load(self, stored: Stored) -> State:
        if not (part := stored.extras()):
            return {}
        part["trigger"].load(self.comm_trigger)
        part["summary"].load(self._summary)
        return {"_history": list(part.json("history", _scalars.decode, {}).values())}


def _draw_graphs(trainer: Trainer, values: dict[str, Any]) -> None:
    """Gives a DumpGraph its turn early, while the Variable that it needs is still there."""
    if any(getattr(value, "creator", None) is not None for value in values.values()):
        for graph in _extensions_of(trainer, DumpGraph):
            if graph.trigger(trainer):
                graph(trainer)


class MultiNodeEarlyStoppingTrigger(EarlyStoppingTrigger):
    """An `EarlyStoppingTrigger` that watches the mean over the ranks, so that all stop together.

    Args:
        comm: What `create_communicator` returned.
        check_trigger: When to compare the mean since the last check with the best so far.
        monitor: The key of the reported value to watch.
        patience: The number of checks in a row with no improvement after which to stop. None means
            3.
        mode: "min" if the value should fall, "max" if it should rise, or "auto" to go by its name.
        verbose: Print a line when it stops early.
        max_trigger: When to stop in any case.
        suffix: The mean is put in the observation under the key ``monitor + suffix``.
        patients: The older name of ``patience``.
    """

    def __init__(
        self,
        comm: CommunicatorBase,
        *,
        check_trigger: Any = (1, "epoch"),
        monitor: str = "main/loss",
        patience: int | None = None,
        mode: str = "auto",
        verbose: bool = False,
        max_trigger: Any = (100, "epoch"),
        suffix: str = "_aggregated",
        patients: int | None = None,
    ) -> None:
        _expect_communicator("MultiNodeEarlyStoppingTrigger", comm)
        patience = 3 if patience is None else patience
        super().__init__(
            check_trigger, monitor + suffix, patience, mode, verbose, max_trigger, patients=patients
        )
        self._aggregator = ObservationAggregator(
            comm, monitor, self.monitor, comm_trigger=self._interval_trigger
        )

    def _interval_is_over(self, trainer: Trainer, key: str) -> bool:
        if is_over := self._aggregator._observe(trainer):
            self._summary = self._aggregator.merged_summary
        return is_over

    def _state_to_save(self) -> State:
        return super()._state_to_save() | {"_lite_aggregator/": self._aggregator}

    def _state_to_load(self, stored: Stored) -> State:
        stored["_lite_aggregator"].load(self._aggregator)
        return super()._state_to_load(stored)
