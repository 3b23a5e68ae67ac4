"""Triggers: callables that take the trainer and say whether the time has come."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

__all__ = ["IntervalTrigger", "get_trigger"]


class IntervalTrigger:
    """Fires once every ``period`` of "iteration" or "epoch". The period may be a fraction."""

    def __init__(self, period: float, unit: str) -> None:
        if unit not in ("epoch", "iteration"):
            raise ValueError(f"a trigger's unit must be 'epoch' or 'iteration', got {unit!r}")
        if isinstance(period, str) or not period > 0:
            raise ValueError(f"a trigger's period must be a number above 0, got {period!r}")
        self.period = period
        self.unit = unit
        self._previous_iteration = 0
        self._previous_epoch_detail = 0.0

    def _periods_in(self, progress: float) -> int:
        # 0.3 / 0.1 is 2.9999999999999996, and the third period has ended all the same.
        return math.floor(progress / self.period * (1 + 1e-14))

    def __call__(self, trainer: Any) -> bool:
        updater = trainer.updater
        if self.unit == "epoch":
            before, now = self._previous_epoch_detail, updater.epoch_detail
            self._previous_epoch_detail = now
        else:
            before, now = self._previous_iteration, updater.iteration
        self._previous_iteration = updater.iteration
        return self._periods_in(before) != self._periods_in(now)

    def get_training_length(self) -> tuple[float, str]:
        return self.period, self.unit

    def serialize(self, serializer: Any) -> None:
        self._previous_iteration = serializer("previous_iteration", self._previous_iteration)
        self._previous_epoch_detail = serializer(
            "previous_epoch_detail", float(self._previous_epoch_detail)
        )

    def __repr__(self) -> str:
        return f"IntervalTrigger({self.period}, {self.unit!r})"


def _never(trainer: Any) -> bool:
    return False


def get_trigger(trigger: Any) -> Callable[[Any], bool]:
    """Returns a trigger for a callable, a pair such as ``(1, "epoch")``, or None (never)."""
    if trigger is None or callable(trigger):
        return _never if trigger is None else trigger
    if not isinstance(trigger, tuple | list) or len(trigger) != 2:
        raise TypeError(f"a trigger must be callable or a pair like (1, 'epoch'), got {trigger!r}")
    return IntervalTrigger(*trigger)
