"""Triggers that watch the mean of a reported value."""

from __future__ import annotations

import math
import operator
import sys
import warnings
from collections.abc import Callable
from typing import Any

from chainerlite._io import console
from chainerlite._io.state import State, Stored, extras
from chainerlite.reporter import DictSummary
from chainerlite.reporter._metrics import is_metric, selected
from chainerlite.reporter._scalars import describe
from chainerlite.training._trainer import Trainer
from chainerlite.training.triggers._direction import should_rise
from chainerlite.training.triggers._schedules import Trigger, get_trigger, has_ended


class Averaging:
    """Keeps the mean of a reported value over an interval."""

    def _init_summary(self) -> None:
        self._summary = DictSummary()

    def _note(self, trainer: Trainer, key: str) -> None:
        self._summary.add(selected(trainer.observation, [key]))

    def _has_seen(self, key: str) -> bool:
        return key in self._summary or bool(self._summary.metrics)

    def _take_mean(self, trainer: Trainer, key: str) -> float:
        """Returns NaN for an interval all of whose labels were ignored."""
        means = self._summary.compute_mean()
        if key not in self._summary and not isinstance(means.get(key), float):
            held = means.get(key, trainer.observation.get(key))
            keys = sorted({*trainer.observation, *means})
            got = f"the keys {keys}" if held is None or is_metric(held) else describe(held)
            raise KeyError(
                f"{type(self).__name__}: needs a scalar to be reported as {key!r} in each "
                f"interval, got {got}"
            )
        self._init_summary()
        return means.get(key, math.nan)


class _Watching(Averaging, Trigger):
    def __init__(self, interval: Any) -> None:
        self._interval_trigger = get_trigger(interval)
        self._init_summary()

    def _interval_is_over(self, trainer: Trainer, key: str) -> bool:
        self._note(trainer, key)
        return self._interval_trigger(trainer)

    def _state_to_save(self) -> State:
        parts = {"interval_trigger/": self._interval_trigger, "summary/": self._summary}
        return super()._state_to_save() | parts

    def _state_to_load(self, stored: Stored) -> State:
        stored["interval_trigger"].load(self._interval_trigger)
        stored["summary"].load(self._summary)
        return super()._state_to_load(stored)


class BestValueTrigger(_Watching):
    """Fires at the end of an interval in which the mean of a reported value is the best so far.

    It fires for the first mean that is a number, and never for NaN.

    Args:
        key: That of a scalar or of a metric's statistic. An interval in which it was not reported
            is a KeyError.
        compare: Called as ``compare(best, new)``. It returns True if the new mean is better.
        trigger: What ends an interval.
    """

    # Chainer's snapshot may have been taken before this trigger's turn in the same iteration. The
    # interval then seems to end an iteration late, when an Evaluator's value has gone.
    _may_be_behind = False

    def __init__(
        self, key: str, compare: Callable[[float, float], bool], trigger: Any = (1, "epoch")
    ) -> None:
        super().__init__(trigger)
        self._key = key
        self._compare = compare
        self._best_value: float | None = None

    def _decide(self, trainer: Trainer) -> bool:
        may_be_behind, self._may_be_behind = self._may_be_behind, False
        if not self._interval_is_over(trainer, self._key):
            return False
        if may_be_behind and not self._has_seen(self._key):
            return False
        best, value = self._best_value, self._take_mean(trainer, self._key)
        if math.isnan(value):
            return False
        if best is None or math.isnan(best) or self._compare(best, value):  # a file may hold NaN
            self._best_value = value
            return True
        return False

    def _state_to_save(self) -> State:
        return super()._state_to_save() | {"best_value": self._best_value}

    def _state_to_load(self, stored: Stored) -> State:
        return super()._state_to_load(stored) | {
            "_best_value": stored.number("best_value", self._best_value),
            "_may_be_behind": self._may_be_behind or "_lite_answer" not in stored,
        }


class MaxValueTrigger(BestValueTrigger):
    """Fires when the mean of ``key`` over an interval is greater than any before.

    ``trigger`` ends an interval, and the rest is as for `BestValueTrigger`. Give it to
    `snapshot_object` to keep the model with the best accuracy.
    """

    def __init__(self, key: str, trigger: Any = (1, "epoch")) -> None:
        super().__init__(key, operator.lt, trigger)


class MinValueTrigger(BestValueTrigger):
    """Fires when the mean of ``key`` over an interval is less than any before.

    ``trigger`` ends an interval, and the rest is as for `BestValueTrigger`. Give it to
    `snapshot_object` to keep the model with the least loss.
    """

    def __init__(self, key: str, trigger: Any = (1, "epoch")) -> None:
        super().__init__(key, operator.gt, trigger)


class EarlyStoppingTrigger(_Watching):
    """A stop trigger that fires when a reported value has stopped improving.

    Each check compares the mean of ``monitor`` since the last check with the best so far, and only
    a strictly better one is an improvement. The attribute ``best`` holds that value, and ``count``
    the number of checks since. A check at which nothing was reported under the key does not count.

    Args:
        check_trigger: When to check.
        monitor: The key to watch, such as ``validation/main/loss``.
        patience: It fires after this many checks in a row without an improvement.
        mode: "min" or "max". "auto" goes by the name, in any letter case: scores such as accuracy,
            F1, AUC and IoU should rise, and losses and errors should fall. A name that says neither
            is a ValueError.
        verbose: Print a line when it stops early.
        max_trigger: When to stop in any case.
        patients: The older name of ``patience``.
    """

    def __init__(
        self,
        check_trigger: Any = (1, "epoch"),
        monitor: str = "main/loss",
        patience: int = 3,
        mode: str = "auto",
        verbose: bool = False,
        max_trigger: Any = (100, "epoch"),
        *,
        patients: int | None = None,
    ) -> None:
        rising = should_rise("EarlyStoppingTrigger", monitor, mode)
        if patients is not None and patience != 3:
            raise TypeError("EarlyStoppingTrigger: needs either patience or patients, got both")
        super().__init__(check_trigger)
        self.monitor = monitor
        self.patience = patience if patients is None else patients
        self.verbose = verbose
        self._max_trigger: Any = get_trigger(max_trigger)
        self._compare = operator.gt if rising else operator.lt
        self.best = -math.inf if rising else math.inf
        self.count = 0  # of the checks since the best one

    def _decide(self, trainer: Trainer) -> bool:
        is_last = self._max_trigger(trainer)  # it is checked too, for a run that goes on later
        if not self._interval_is_over(trainer, self.monitor):
            return is_last
        if not self._has_seen(self.monitor) and self.monitor not in trainer.observation:
            if not self.count and math.isinf(self.best):  # or it is just reported less often
                warnings.warn(
                    f"EarlyStoppingTrigger: {self.monitor!r} is not in the observation, whose "
                    f"keys are {sorted(trainer.observation)}",
                    stacklevel=1,
                )
            return is_last
        value = self._take_mean(trainer, self.monitor)
        if self._compare(value, self.best):
            self.best, self.count = value, 0
        else:
            self.count += 1
        if self.verbose and self._stop_condition():
            news = f"Stopping early at epoch {trainer.updater.epoch}: {self.monitor} has stalled\n"
            console.write(sys.stdout, news)
        return is_last or self._stop_condition()

    def _stop_condition(self) -> bool:
        return self.count >= self.patience

    def _has_ended(self, trainer: Trainer) -> bool:
        stalled = self._stop_condition() and (self.count > 0 or math.isfinite(self.best))
        return stalled or has_ended(self._max_trigger, trainer)

    def get_training_length(self) -> tuple[float, str]:
        """Returns the ``(period, unit)`` of ``max_trigger``, the longest that the run can be."""
        return self._max_trigger.get_training_length()

    def _state_to_save(self) -> State:
        own = {"max_trigger/": self._max_trigger, "best": float(self.best), "count": self.count}
        return {"_lite/": extras(super()._state_to_save() | own)}

    def _state_to_load(self, stored: Stored) -> State:
        if not (part := stored.extras()):
            return {}
        part["max_trigger"].load(self._max_trigger)
        own = {"best": part.read("best", float(self.best)), "count": part.read("count", self.count)}
        return super()._state_to_load(part) | own
