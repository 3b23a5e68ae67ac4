"""LogReport, which sums up observations over each interval and keeps the results in a file."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from chainerlite._errors import expect_choice
from chainerlite._io.files import InUseError
from chainerlite._io.state import Json, State, Stored
from chainerlite.reporter import DictSummary
from chainerlite.reporter._metrics import is_among, selected
from chainerlite.training._resuming import fresh_resumption
from chainerlite.training._statistics import expect_statistics, warn_of_skipped
from chainerlite.training._trainer import Trainer
from chainerlite.training.extension import Extension, _Standing
from chainerlite.training.extensions._log_files import FORMATS, Entry, LogFile
from chainerlite.training.extensions._spelling import warn_of_misspelt
from chainerlite.training.triggers import get_trigger

PROGRESS_KEYS = "iteration", "epoch", "elapsed_time"
_SAME: Any = object()  # an old name of an argument was not used


class LogReport(Extension):
    """Averages what is reported over each interval, and writes the results to a log.

    It runs in every iteration. Each time that ``trigger`` fires, it appends an entry to `log` and
    updates the file. An entry holds the mean of each key since the last one, and ``epoch``,
    ``iteration`` and ``elapsed_time``. A metric is merged over the interval, and its statistics are
    logged as ``key.f1`` and so on.

    A vector is logged as a list, if it is a stock score for each class or has from 2 to 10,000
    elements. In a CSV file its elements are ``key/0``, ``key/1`` and so on. Any other value is left
    out, with one warning for its key.

    A CSV file is UTF-8, and gets a column for a key that first appears late. Text that a
    spreadsheet would run as a formula gets a ``'`` in front.

    Args:
        keys: The keys to log. With None, all that are scalars, vectors or metrics.
        trigger: What ends an interval.
        postprocess: Called with each entry before it is logged, and may edit it.
        filename: A name inside ``trainer.out``, which may hold fields of the entry such as
            ``{epoch}``. None writes no file. ``log_name`` is its older name.
        statistics: Any of "mean", "std", "min", "max", "count" and "sum". The mean is logged as
            ``key``, and the others as ``key.std`` and so on.
        format: "json" is Chainer's array, which is written anew for each entry. "jsonl" and "csv"
            append a line, so their cost does not grow with the log.
        strict_json: Write NaN and infinities as ``null``, which every JSON parser reads. Otherwise
            they are a bare ``NaN`` or ``Infinity``.
        log_remainder: When training ends inside an interval, log that part too. A resumed run takes
            that entry back, and completes the interval.

    >>> report = chainer.training.extensions.LogReport(trigger=(2, "iteration"))
    >>> with chainer.training.Loop(None, None, (4, "epoch"), extensions=[report]) as loop:
    ...     for epoch in loop:
    ...         chainer.report({"loss": 4.0 - epoch})
    >>> [(entry["iteration"], entry["loss"]) for entry in report.log]
    [(2, 3.5), (4, 1.5)]
    """

    # The first four are also for a pickle from before their arguments.
    _statistics: tuple[str, ...] = ("mean",)
    _format, _strict_json, _log_remainder = "json", False, False
    _file: LogFile | None = None
    _trainer: Trainer | None = None
    _unwritten: str | None = None  # the path, while a reader keeps the file from being replaced
    _remainder: Entry | None = None  # the last entry, if its interval goes on in a resumed run

    def __init__(
        self,
        keys: Iterable[str] | None = None,
        trigger: Any = (1, "epoch"),
        postprocess: Callable[[Entry], Any] | None = None,
        filename: str | None = "log",
        *,
        log_name: str | None = _SAME,
        statistics: Iterable[str] = ("mean",),
        format: str = "json",
        strict_json: bool = False,
        log_remainder: bool = False,
    ) -> None:
        self._statistics = expect_statistics(type(self).__name__, statistics)
        expect_choice("LogReport", "format", format, *FORMATS)
        self._format, self._strict_json, self._log_remainder = format, strict_json, log_remainder
        self._keys = None if keys is None else key_list(keys)
        self._trigger = get_trigger(trigger)
        self._postprocess = postprocess
        self._log_name = filename if log_name is _SAME else log_name
        self._log: list[Entry] = []
        self._init_summary()

    def _init_summary(self) -> None:
        self._summary = DictSummary()

    @property
    def log(self) -> list[Entry]:
        """The entries so far, as a list of dictionaries.

        An edit to an entry that has been written reaches the file only in the format "json".
        """
        return self._log

    def initialize(self, trainer: Trainer) -> None:
        self._log, self._remainder = self._whole_entries(), None
        self._trainer = trainer if self._log_remainder else None
        # The run that is resumed may have logged on past its snapshot.
        if fresh_resumption(trainer) and (self._log or "{" not in str(self._log_name)):
            self._write(trainer)

    def _take_observation(self, trainer: Trainer) -> None:
        self._summary._add_observation(selected(trainer.observation, self._keys))
        if self._summary._skipped:
            warn_of_skipped(self, self._summary._skipped)

    def __call__(self, trainer: Trainer) -> None:
        self._take_observation(trainer)
        if self._trigger(trainer) or is_before_training(trainer):
            if self._keys and not self._log:
                found = [*trainer.observation, *self._summary, *self._summary.compute_mean()]
                warn_of_misspelt(self, self._keys, found)
            summary = self._summary
            self._init_summary()
            self._log.append(self._entry(trainer, summary))
            self._write(trainer)

    def finalize(self) -> None:
        trainer, self._trainer = self._trainer, None
        if trainer is not None and (
            self._summary or self._summary._vectors or self._summary.metrics
        ):
            self._remainder = self._entry(trainer, self._summary)
            self._log.append(self._remainder)
            self._write(trainer)
        if self._file is None:
            return
        try:
            if (path := self._unwritten) is not None:
                self._file.write(path, self._log)
            self._file.finish(self._log)
        except InUseError as error:
            stem, suffix = os.path.splitext(error.filename)
            self._file.write(other := f"{stem}.final{suffix}", self._log)
            warnings.warn(f"LogReport: {error}; the whole log is in {other!r}", stacklevel=1)

    def _entry(self, trainer: Trainer, summary: DictSummary) -> Entry:
        found = summary._statistics(type(self).__name__, self._statistics)
        warn_of_skipped(self, summary._skipped)
        if self._keys is not None and summary.metrics:
            found = {key: value for key, value in found.items() if is_among(key, self._keys)}
        entry: Entry = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in found.items()}
        entry.update(progress(trainer))
        if self._postprocess is not None:
            self._postprocess(entry)
        return entry

    def _write(self, trainer: Trainer) -> None:
        if self._log_name is not None:
            self._file = self._file or FORMATS[self._format](self._strict_json)
            name = os.fspath(self._log_name).format(**(self._log[-1] if self._log else {}))
            self._unwritten = path = os.path.join(trainer.out, name)
            with contextlib.suppress(InUseError):  # the next write catches up
                self._file.write(path, self._log)
                self._unwritten = None

    def _output_names(self) -> list[str] | None:
        return None if self._log_name is None else [os.fspath(self._log_name)]

    def _standing_of(self, path: str, trainer: Trainer) -> _Standing:
        """A log is this run's if it starts as ours does. No two runs have the same times."""
        ours = FORMATS[self._format](self._strict_json).contents(self._whole_entries())
        with open(path, "rb") as file:
            theirs = file.read(2 * len(ours) + 4096)
        ours, theirs = (b"".join(text.split()).removesuffix(b"]") for text in (ours, theirs))
        if ours.startswith(theirs):
            return _Standing.OWN
        if theirs.startswith(ours):
            return _Standing.LATER
        # In CSV a key that came later has changed every row, but not the times in them.
        times = [repr(entry["elapsed_time"]) for entry in self._log[:1] if "elapsed_time" in entry]
        return _Standing.LATER if times and times[0].encode() in theirs else _Standing.FOREIGN

    def _whole_entries(self) -> list[Entry]:
        return self._log[:-1] if self._log and self._log[-1] is self._remainder else self._log

    def _state_to_save(self) -> State:
        log = Json(self._whole_entries())
        return {"_trigger/": self._trigger, "_summary/": self._summary, "_log": log}

    def _state_to_load(self, stored: Stored) -> State:
        stored["_trigger"].load(self._trigger)
        stored["_summary"].load(self._summary)
        return {"_log": stored.json("_log", lambda log: list(map(dict, log)), self._log)}


def is_before_training(trainer: Trainer) -> bool:
    # Scripts pass stand-ins for a Trainer that predate this attribute.
    return getattr(trainer, "is_before_training", False)


def key_list(keys: str | Iterable[str]) -> list[str]:
    return [keys] if isinstance(keys, str) else list(keys)


def progress(trainer: Trainer) -> dict[str, Any]:
    updater = trainer.updater
    return {
        "epoch": updater.epoch,
        "iteration": updater.iteration,
        "elapsed_time": trainer.elapsed_time,
    }
