"""The course of a run: each iteration's observation, the extensions' turns, and when to stop."""

from __future__ import annotations

from collections import deque
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from chainerlite.training._resuming import iteration_of
from chainerlite.training._signals import HeldSignals
from chainerlite.training.triggers._schedules import has_ended

if TYPE_CHECKING:
    from chainerlite.training._trainer import Trainer


class Turns:
    """What a snapshot needs of it is kept in the trainer, as ``_waiting`` and ``_turn``."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer, entries = trainer, trainer._extensions
        self._names = sorted(entries, key=lambda name: -entries[name].priority)
        self.entries = [entries[name] for name in self._names]
        self._savers = [entry.hooks for entry in self.entries if entry.hooks._holds_signals]
        self.signals = HeldSignals([each._agree_on_signal for each in self._savers])

    def catch_up(self) -> bool:
        """Does what a snapshot's iteration had left to do, and says whether there is more."""
        trainer = self._trainer
        trainer._is_looping = True
        if trainer._waiting is None:
            first = [name for name in self._names if trainer._extensions[name].call_before_training]
            trainer.observation, trainer._turn = {}, None
            trainer._waiting = deque(first if trainer.is_before_training else ())
        self._last_turn = trainer._turn or iteration_of(trainer)
        # If it is shared with an extension, its answer may be for a shorter run than this one.
        has_answered = getattr(trainer.stop_trigger, "_answered_in", -1) == trainer._turn
        with trainer.reporter.scope(trainer.observation):
            self._call_waiting(unconditionally=trainer.is_before_training)
        if self._should_stop() and not has_answered:
            return False
        return trainer._resumption is None or not has_ended(trainer.stop_trigger, trainer)

    def next_iteration(self) -> AbstractContextManager[None]:
        """Returns the block for an update and `call_extensions`."""
        trainer = self._trainer
        trainer.observation, trainer._turn = {}, None
        return trainer.reporter.scope(trainer.observation)

    def call_extensions(self) -> None:
        self._last_turn += 1
        self._trainer._waiting, self._trainer._turn = deque(self._names), self._last_turn
        self._call_waiting()

    def _call_waiting(self, unconditionally: bool = False) -> None:
        trainer = self._trainer
        while trainer._waiting:
            entry = trainer._extensions[name := trainer._waiting.popleft()]
            try:
                if unconditionally or entry.trigger(trainer):
                    entry.extension(trainer)
                elif not entry.is_over:
                    entry.hooks._take_observation(trainer)
            except BaseException:
                if entry.hooks._repeats_after_failure:
                    trainer._waiting.appendleft(name)
                raise

    def should_go_on(self) -> bool:
        return not (self.signals.should_stop() or self._should_stop())

    def _should_stop(self) -> bool:
        self._trainer._waiting = None
        return self._trainer.stop_trigger(self._trainer)

    def stop_for_any_signal(self) -> None:
        if self.signals.should_stop():
            for saver in self._savers:
                saver._save_before_stopping(self._trainer)
            self.signals.stop()  # here, so that no extension takes the run for a finished one
