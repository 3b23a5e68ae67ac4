"""Triggers that follow the count of iterations or epochs, or the clock."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from math import floor
from typing import TYPE_CHECKING, Any

from chainerlite._io.state import State, Stateful, Stored

if TYPE_CHECKING:
    from chainerlite.training._trainer import Trainer

# 0.3 / 0.1 is 2.9999999999999996, and the third period has ended all the same.
_ROUNDING = 1 + 1e-14


class Trigger(Stateful):
    """Decides once in each iteration of a Trainer, so that several extensions can share it."""

    _answered_in, _answer = -1, False  # the trainer's turn, and what it was told then

    def __call__(self, trainer: Trainer) -> bool:
        """Says whether it fires in the present iteration of ``trainer``."""
        if type(turn := getattr(trainer, "_turn", None)) is not int:
            return self._decide(trainer)
        if turn != self._answered_in:
            self._answer, self._answered_in = bool(self._decide(trainer)), turn
        return self._answer

    def _decide(self, trainer: Trainer) -> bool:
        raise NotImplementedError

    def _state_to_save(self) -> State:
        return {"_lite_answer": [self._answered_in, int(self._answer)]}

    def _state_to_load(self, stored: Stored) -> State:
        answer = stored.optional("_lite_answer", [self._answered_in, int(self._answer)])
        with stored.naming("_lite_answer"):
            return {"_answered_in": int(answer[0]), "_answer": bool(answer[1])}


def has_ended(stop_trigger: Any, trainer: Trainer) -> bool:
    """Says whether a stock stop trigger fired before this run, which then has nothing to do."""
    return hasattr(stop_trigger, "_has_ended") and stop_trigger._has_ended(trainer)


class _Counting(Trigger):
    """Fires for what lies between the progress at its last call and the progress now."""

    def __init__(self, unit: str) -> None:
        if unit not in ("epoch", "iteration"):
            raise ValueError(f"a trigger's unit must be 'epoch' or 'iteration', got {unit!r}")
        self.unit = unit
        self._previous_iteration = 0  # negative if it is not known
        self._previous_epoch_detail = 0.0

    def _progress(self, updater: Any) -> float:
        return updater.epoch_detail if self.unit == "epoch" else updater.iteration

    def _advance(self, updater: Any) -> tuple[float, float]:
        if self.unit == "epoch":
            before, now = self._previous_epoch_detail, updater.epoch_detail
            if before < 0:
                before = max(updater.previous_epoch_detail or 0, 0)
            self._previous_epoch_detail = now
        else:
            before, now = self._previous_iteration, updater.iteration
            if before < 0:
                before = max(now - 1, 0)
        self._previous_iteration = updater.iteration
        return before, now

    def _state_to_save(self) -> State:
        return super()._state_to_save() | {
            "previous_iteration": self._previous_iteration,
            "previous_epoch_detail": float(self._previous_epoch_detail),
        }

    def _state_to_load(self, stored: Stored) -> State:
        # It may be that of an extension which was added for the resumed run.
        if not ("previous_iteration" in stored and "previous_epoch_detail" in stored):
            warnings.warn(f"the file has no state for {self!r}, which starts now", stacklevel=1)
        return super()._state_to_load(stored) | {
            "_previous_iteration": stored.optional("previous_iteration", -1),
            "_previous_epoch_detail": stored.optional("previous_epoch_detail", -1.0),
        }


class IntervalTrigger(_Counting):
    """Fires each time that training passes a multiple of a period.

    That is in each iteration in which ``floor(progress / period)`` changes, where the progress is
    the updater's ``iteration`` or ``epoch_detail``.

    Args:
        period: A number above 0, which may be a fraction such as half an epoch.
        unit: "iteration" or "epoch".
    """

    def __init__(self, period: float, unit: str) -> None:
        super().__init__(unit)
        if isinstance(period, str) or not period > 0:
            raise ValueError(f"a trigger's period must be a number above 0, got {period!r}")
        self.period = period

    def _decide(self, trainer: Trainer) -> bool:
        before, now = self._advance(trainer.updater)
        return floor(before / self.period * _ROUNDING) != floor(now / self.period * _ROUNDING)

    def _has_ended(self, trainer: Trainer) -> bool:
        return self._progress(trainer.updater) / self.period * _ROUNDING >= 1

    def get_training_length(self) -> tuple[float, str]:
        """Returns ``(period, unit)``, which is the length of a run that this trigger stops."""
        return self.period, self.unit

    def __repr__(self) -> str:
        return f"IntervalTrigger({self.period}, {self.unit!r})"


class ManualScheduleTrigger(_Counting):
    """Fires in each iteration that reaches or passes one of some points.

    The attribute ``finished`` says whether the last has passed.

    Args:
        points: A number or a list of them, such as ``[30, 60]``.
        unit: "iteration" or "epoch".
    """

    def __init__(self, points: float | Iterable[float], unit: str) -> None:
        super().__init__(unit)
        self.points = list(points) if isinstance(points, Iterable) else [points]
        if any(isinstance(point, str) for point in self.points):
            raise ValueError(f"a trigger's points must be numbers, got {points!r}")
        self.finished = False

    def _decide(self, trainer: Trainer) -> bool:
        before, now = (each * _ROUNDING for each in self._advance(trainer.updater))
        self.finished = all(point <= now for point in self.points)
        return any(before < point <= now for point in self.points)

    def _has_ended(self, trainer: Trainer) -> bool:
        now = self._progress(trainer.updater) * _ROUNDING
        return any(0 < point <= now for point in self.points)

    def _state_to_save(self) -> State:
        return super()._state_to_save() | {"finished": self.finished}

    def _state_to_load(self, stored: Stored) -> State:
        finished = stored.optional("finished", self.finished)
        return super()._state_to_load(stored) | {"finished": finished}

    def __repr__(self) -> str:
        return f"ManualScheduleTrigger({self.points}, {self.unit!r})"


class OnceTrigger(Trigger):
    """Fires at the first iteration, and with ``call_on_resume`` at the first of a resumed run."""

    def __init__(self, call_on_resume: bool = False) -> None:
        self._flag_first = True
        self._flag_resumed = call_on_resume

    @property
    def finished(self) -> bool:
        """Whether it has fired, and will not again."""
        return not (self._flag_first or self._flag_resumed)

    def _decide(self, trainer: Trainer) -> bool:
        fires = not self.finished
        self._flag_first = self._flag_resumed = False
        return fires

    def _state_to_save(self) -> State:
        return super()._state_to_save() | {"_flag_first": self._flag_first}

    def _state_to_load(self, stored: Stored) -> State:
        if "_flag_first" not in stored:
            message = "the file has no state for a OnceTrigger; taking it as fired"
            warnings.warn(message, stacklevel=1)
        is_first = stored.optional("_flag_first", False)
        return super()._state_to_load(stored) | {"_flag_first": is_first}


class TimeTrigger(Trigger):
    """Fires once for each ``period`` seconds of the trainer's ``elapsed_time``.

    It is asked only between updates. If several periods pass during one, it fires in each of the
    next iterations until it has caught up.
    """

    def __init__(self, period: float) -> None:
        self._period = self._next_time = period

    def _decide(self, trainer: Trainer) -> bool:
        if fires := self._next_time < trainer.elapsed_time:
            self._next_time += self._period
        return fires

    def _state_to_save(self) -> State:
        return super()._state_to_save() | {"next_time": self._next_time}

    def _state_to_load(self, stored: Stored) -> State:
        next_time = stored.read("next_time", self._next_time)
        return super()._state_to_load(stored) | {"_next_time": next_time}


def _never(trainer: Trainer) -> bool:
    return False


def get_trigger(trigger: Any) -> Callable[[Trainer], bool]:
    """Returns the trigger that ``trigger`` stands for.

    A callable is returned as it is, a pair such as ``(1, "epoch")`` becomes an `IntervalTrigger`,
    and None gives a trigger that never fires.
    """
    if trigger is None or callable(trigger):
        return _never if trigger is None else trigger
    if not isinstance(trigger, tuple | list) or len(trigger) != 2:
        raise TypeError(f"a trigger must be callable or a pair like (1, 'epoch'), got {trigger!r}")
    return IntervalTrigger(*trigger)
