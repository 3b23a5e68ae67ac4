"""Checkpoints of which each rank keeps its own, until the job has finished."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import sys
import time
from typing import Any

from chainerlite._errors import expect_count
from chainerlite.distributed.communicators import CommunicatorBase, _expect_communicator
from chainerlite.distributed.extensions._common_snapshot import load_newest
from chainerlite.reporter import Summary
from chainerlite.serializers import load_npz, save_npz, serialize
from chainerlite.serializers._loading import UnreadableError
from chainerlite.training import _folder
from chainerlite.training._file_names import literally
from chainerlite.training._identity import count_nonfinite, may_be_one_run, origin_of
from chainerlite.training._resuming import fresh_resumption
from chainerlite.training._trainer import Trainer
from chainerlite.training.extension import Extension, _Standing
from chainerlite.training.extensions._snapshot import users_extensions


def create_multi_node_checkpointer(
    name: str, comm: CommunicatorBase, cp_interval: int = 5, gc_interval: int = 5, path: Any = None
) -> _MultiNodeCheckpointer:
    """Returns an extension that saves each rank's trainer in a file of its own.

    Call its ``maybe_load(trainer)`` before ``trainer.run()``, to resume from the last iteration
    that every rank can read, if there is one. The files are removed once every rank has trained to
    the end, and not after an error or a signal.

    In a loop with no Trainer, ``save(target, iteration)`` saves anything with a ``serialize``
    method. ``get_stats()`` returns a line on how long the saves took.

    Args:
        name: The start of the files' names, which are ``name.RANK.ITERATION``.
        comm: What `create_communicator` returned.
        cp_interval: How many of the latest files each rank keeps. The last whose weights were
            finite is kept too. How often it saves is up to the trigger that is given to ``extend``.
        gc_interval: It has no effect.
        path: The folder of the files. None means the trainer's ``out``.
    """
    _expect_communicator(call := "create_multi_node_checkpointer", comm)
    if not isinstance(name, str):
        raise TypeError(f"{call}: name must be a string, got {name!r}")
    return _MultiNodeCheckpointer(name, comm, expect_count(call, "cp_interval", cp_interval), path)


class _MultiNodeCheckpointer(Extension):
    def __init__(self, name: str, comm: CommunicatorBase, cp_interval: int, path: Any) -> None:
        self.name, self.comm, self.cp_interval, self.path = name, comm, cp_interval, path
        self._prefix = f"{name}.{comm.rank}."
        self._iterations: list[int] = []  # of the files that are this job's to remove
        self._seconds = Summary()
        self._loaded: str | None = None
        self._trainer: Any = None
        self._last_good: int | None = None  # the latest iteration whose weights were finite
        self._usual_nonfinite: tuple[int, int] | None = None  # a model may be built with some

    def _file(self, iteration: int) -> str:
        return os.path.join(self.path, f"{self._prefix}{iteration}")

    def __call__(self, trainer: Trainer) -> None:
        self.path, self._trainer = self.path or trainer.out, trainer
        _folder.make_room(trainer, self._file(trainer.updater.iteration))
        self.save(trainer, trainer.updater.iteration)

    def save(self, target: Any, iteration: int) -> None:
        """Saves anything with a ``serialize`` method, for a loop with no Trainer."""
        if self.path is None:
            raise ValueError("save: the checkpointer needs a path, got None")
        started = time.perf_counter()
        os.makedirs(self.path, exist_ok=True)
        save_npz(self._file(iteration), arrays := serialize(target))
        self._seconds.add(time.perf_counter() - started)
        self._iterations = sorted({*self._iterations, iteration})
        # The old ones are needed until all have this.
        if all(self.comm._meet("the checkpointer's save", self._is_finite(arrays, target))):
            self._last_good = iteration
        older = [each for each in self._iterations if each <= iteration][: -self.cp_interval]
        self._remove([each for each in older if each != self._last_good])

    def _is_finite(self, arrays: dict[str, Any], target: Any) -> bool:
        nans, infinities = count_nonfinite(arrays, None if hasattr(target, "updater") else target)
        self._usual_nonfinite = usual = self._usual_nonfinite or (0, infinities)
        return nans <= usual[0] and infinities <= usual[1]

    def _remove(self, iterations: list[int]) -> None:
        for iteration in iterations:
            self._iterations.remove(iteration)
            _folder.remove(self._trainer, self._file(iteration))

    def _output_names(self) -> list[str] | None:
        name = os.path.join(os.path.abspath(self.path) if self.path else "", self._prefix)
        return [literally(name) + "{.updater.iteration}"]

    def _standing_of(self, path: str, trainer: Trainer) -> _Standing:
        if (origin := origin_of(path)) and not may_be_one_run(origin.run, trainer._run):
            return _Standing.FOREIGN
        is_later = origin is None or origin.iteration > (trainer._resumed_at or 0)
        return _Standing.LATER if is_later else _Standing.OWN

    def maybe_load(self, trainer: Any, optimizer: Any = None, path: Any = None) -> None:
        """Loads the latest checkpoint that every rank can read, if there is one."""
        self.path = self.path or path or trainer.out
        names = glob.glob(f"{glob.escape(self._prefix)}*", root_dir=self.path)
        numbers = (name.removeprefix(self._prefix) for name in names)
        self._iterations = sorted(int(n) for n in numbers if n.isdecimal() and n == str(int(n)))

        def load(iteration: int) -> None:
            load_npz(self._file(iteration), trainer)
            if not self._is_finite(serialize(trainer), trainer):
                raise UnreadableError("its weights are not finite")

        with contextlib.suppress(Exception):  # it may have nothing to save before its first load
            kind = None if hasattr(trainer, "updater") else trainer
            self._usual_nonfinite = count_nonfinite(serialize(trainer), kind)
        found = load_newest(self.comm, "maybe_load", self._iterations, load)
        if found is not None:
            self._loaded, self._last_good = self._file(found), found

    def _load_before_initializing(self, trainer: Trainer) -> None:
        """Scripts call `maybe_load` before they add the other extensions, which need it too."""
        self._trainer = trainer
        if self._loaded is None or not (resumption := fresh_resumption(trainer)):
            return
        trainer._resumed_the_latest = self._last_good == self._iterations[-1]
        again = functools.partial(load_npz, self._loaded, trainer, strict=False)
        # One of the user's may set its state in ``initialize``, and be unable to load before.
        is_early = any(users_extensions(trainer))
        with contextlib.suppress(Exception) if is_early else contextlib.nullcontext():
            again()
        if is_early:
            resumption.after_initializing.append(again)

    def finalize(self) -> None:
        if sys.exception() is None:
            self.comm._meet("the checkpointer's finalize")  # another rank may yet fail
            self._remove(list(self._iterations))

    def get_stats(self) -> str:
        """Returns a line on how long the saves took."""
        return f"Seconds for a checkpoint: {self._seconds!r}"
