"""The extension that writes a run's ``.nnp`` files, under the names that nnabla gives them."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from chainerlite._io.state import State, Stored
from chainerlite.nnp._files import checkpoints
from chainerlite.nnp._files.checkpoints import Mark, SolverState
from chainerlite.nnp._training.starting import RESULTS, Start
from chainerlite.training import Trainer, _folder
from chainerlite.training._file_names import Pattern
from chainerlite.training.extension import Extension, _Standing
from chainerlite.training.triggers._schedules import _Counting

_CURRENT = "results_current_{.updater.epoch}.nnp"

Save = Callable[[str, dict[str, bytes]], None]  # takes a path, and the members of a checkpoint


class Results(Extension):
    """Saves the whole file after each epoch, for nnabla to go on from.

    ``results.nnp`` is saved too, always or only when the value of ``key`` is the lowest yet.

    Attributes:
        epoch: The one that ``results.nnp`` holds, or 0 if that is not known.
        value: That of ``key`` then.
    """

    trigger = 1, "epoch"
    _repeats_after_failure = True

    def __init__(
        self, save: Save, key: str | None, measure: Callable[[], Mapping[str, float]], start: Start
    ) -> None:
        self._save, self.key, self._measure, self._start = save, key, measure, start
        self.epoch, self.value = 0, math.nan
        self._is_marked = False  # which an earlier release's results.nnp is not

    def initialize(self, trainer: Trainer) -> None:
        """Takes over an earlier run. Its files are moved aside, so ours are written at once."""
        updater, start = trainer.updater, self._start
        if start.origin is None or trainer._resumed_at is not None:
            return
        for entry in trainer._extensions.values():
            for trigger in entry.trigger, getattr(entry.extension, "_trigger", None):
                if isinstance(trigger, _Counting):  # or it would fire for the epochs before
                    trigger._advance(updater)
        if start.has_ended:
            return
        with start.at_its_best() as best:
            value = math.nan if self.key is None else self._measure()[self.key]
            self._keep(trainer, _members(trainer, best.states, best.iteration), value)
            self.epoch = int(best.epoch)
        if updater.is_new_epoch:
            self._replace_current(trainer, _members_now(trainer))
        start.origin = start.best = None  # which are as large as the model

    def __call__(self, trainer: Trainer) -> None:
        self._replace_current(trainer, members := _members_now(trainer))
        value = math.nan if self.key is None else trainer.observation.get(self.key)
        is_first = math.isnan(self.value) or not Path(trainer.out, RESULTS).exists()
        if value is not None and (is_first or value <= self.value):
            self._keep(trainer, members, value)

    def _keep(self, trainer: Trainer, members: dict[str, bytes], value: float) -> None:
        self._save(os.path.join(trainer.out, RESULTS), members)
        self.epoch, self.value, self._is_marked = trainer.updater.epoch, float(value), True

    def _replace_current(self, trainer: Trainer, members: dict[str, bytes]) -> None:
        self._save(os.path.join(trainer.out, name := _CURRENT.format(trainer)), members)
        for other in set(Pattern(_CURRENT, trainer).files_in(trainer.out)) - {name}:
            _folder.remove(trainer, os.path.join(trainer.out, other))

    def _output_names(self) -> list[str] | None:
        return [_CURRENT, RESULTS]

    def _standing_of(self, path: str, trainer: Trainer) -> _Standing:
        if (mark := checkpoints.mark_of(path)) is None:
            may_be_ours = os.path.basename(path) == RESULTS and not self._is_marked
            return _Standing.UNKNOWN if may_be_ours else _Standing.FOREIGN
        if mark.run != trainer._run:
            return _Standing.FOREIGN
        is_later = (mark.iteration or 0) > (trainer._resumed_at or 0)
        return _Standing.LATER if is_later else _Standing.OWN

    def _state_to_save(self) -> State:
        return {"epoch": self.epoch, "value": self.value, "is_marked": self._is_marked}

    def _state_to_load(self, stored: Stored) -> State:
        loaded = {key: stored.read(key, getattr(self, key)) for key in ("epoch", "value")}
        return loaded | {"_is_marked": stored.optional("is_marked", False)}


def _members(
    trainer: Trainer, states: Mapping[str, SolverState], iteration: int | None
) -> dict[str, bytes]:
    return checkpoints.as_members(states, Mark(trainer._run, iteration))


def _members_now(trainer: Trainer) -> dict[str, bytes]:
    optimizers = trainer.updater.get_all_optimizers().items()
    states = {name: each._solver_state() for name, each in optimizers}
    return _members(trainer, states, trainer.updater.iteration)
