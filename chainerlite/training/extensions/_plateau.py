"""The schedule that follows a reported value."""

from __future__ import annotations

import math
from typing import Any

from chainerlite._errors import expect_count
from chainerlite._io.state import State, Stored
from chainerlite.training._resuming import iteration_of
from chainerlite.training._trainer import Trainer
from chainerlite.training.extensions._shifts import ExponentialShift, _expect_not_negative
from chainerlite.training.triggers._direction import should_rise
from chainerlite.training.triggers._values import Averaging


class PlateauShift(Averaging, ExponentialShift):
    """Multiplies a hyperparameter by ``rate`` whenever a reported value has stopped improving.

    Each call, by default at the end of an epoch, checks the mean of ``monitor`` since the last. If
    the `Evaluator` has another trigger, give this the same. After ``k`` plateaus the value is
    ``init * rate ** k``.

    Args:
        attr: The hyperparameter's name, such as "lr", or "alpha" for Adam.
        monitor: The key to watch. An interval in which it was not reported is a KeyError.
        rate: The factor, at least 0.
        patience: How many checks in a row may bring no improvement. The next such check makes a
            plateau, and the count starts again.
        mode: "min", "max", or "auto" to go by the key's name, as `EarlyStoppingTrigger` does.
        threshold: An improvement must beat the best value by more than ``threshold * abs(best)``.
        init, target, optimizer: The first value, the limit and the optimizer, as for
            `ExponentialShift`.
    """

    trigger = (1, "epoch")

    def __init__(
        self,
        attr: str,
        monitor: str = "validation/main/loss",
        rate: float = 0.1,
        patience: int = 10,
        mode: str = "auto",
        threshold: float = 1e-4,
        init: float | None = None,
        target: float | None = None,
        optimizer: Any = None,
    ) -> None:
        for name, value in ("rate", rate), ("threshold", threshold):
            _expect_not_negative("PlateauShift", name, value)
        super().__init__(attr, rate, init, target, optimizer)
        self._sign = -1 if should_rise("PlateauShift", monitor, mode) else 1
        self._monitor, self._threshold = monitor, threshold
        self._patience = expect_count("PlateauShift", "patience", patience, 0)
        self._least, self._checks = math.inf, 0  # the best value times the sign, and checks since
        self._init_summary()

    def _take_observation(self, trainer: Trainer) -> None:
        self._note(trainer, self._monitor)

    def _advance(self, trainer: Trainer) -> None:
        """Its time is the count of its shifts."""
        self._take_observation(trainer)
        value = self._sign * self._take_mean(trainer, self._monitor)
        self._called_at = iteration_of(trainer)
        if self._is_delayed(trainer):
            return
        if value < self._least * (1 - math.copysign(self._threshold, self._least)):
            self._least, self._checks = value, 0
        elif self._checks < self._patience:
            self._checks += 1
        else:
            self._t, self._checks = self._t + 1, 0

    def _state_to_save(self) -> State:
        own = {"least": float(self._least), "checks": self._checks, "summary/": self._summary}
        return super()._state_to_save() | own

    def _state_to_load(self, stored: Stored) -> State:
        stored["summary"].load(self._summary)
        return super()._state_to_load(stored) | {
            "_least": stored.read("least", float(self._least)),
            "_checks": stored.read("checks", self._checks),
        }
