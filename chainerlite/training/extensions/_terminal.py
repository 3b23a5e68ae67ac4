"""PrintReport and ProgressBar, which share a terminal, a notebook or a file."""

from __future__ import annotations

import contextlib
import math
import numbers
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from chainerlite._io import console, markup
from chainerlite._io.state import State
from chainerlite.training._statistics import by_element
from chainerlite.training._trainer import Trainer
from chainerlite.training.extension import Extension, _Standing
from chainerlite.training.extensions._log_report import LogReport, key_list
from chainerlite.training.extensions._spelling import warn_of_misspelt

_COLUMN, _GAP = 10, 2  # the least width, and the room between two


class _Printing(Extension):
    _out: TextIO | None = None

    @property
    def _stream(self) -> TextIO:
        return sys.stdout if self._out is None else self._out


class PrintReport(_Printing):
    """Prints a table with a row for each entry of a `LogReport`.

    It runs in every iteration, and prints the entries that are new. A key that an entry lacks
    leaves an empty cell, and one that looks like a misspelling gives a warning.

    Args:
        entries: The keys to show. ``key/1`` is an element of a vector.
        log_report: The name of the trainer's LogReport. Or a LogReport that was not added to the
            trainer, which this extension then runs.
        out: A text stream. With None it is standard output, or in a notebook an HTML table.

    >>> from chainerlite.training import Loop, extensions
    >>> shown = [extensions.LogReport(), extensions.PrintReport(["epoch", "loss"])]
    >>> with Loop(None, None, (2, "epoch"), extensions=shown) as loop:
    ...     for epoch in loop:
    ...         chainer.report({"loss": 0.5**epoch})
    epoch       loss
    1           1
    2           0.5
    """

    _shown: Any = None
    _display: console.Display | None = None

    def __init__(
        self, entries: Iterable[str], log_report: Any = "LogReport", out: TextIO | None = None
    ) -> None:
        if not isinstance(log_report, str | LogReport):
            raise TypeError(f"PrintReport: needs a LogReport or its name, got {log_report!r}")
        self._entries = key_list(entries)
        self._log_report = log_report
        self._out = out
        self._log_len = 0

    def _source(self, trainer: Trainer) -> Any:
        given = self._log_report
        return trainer.get_extension(given) if isinstance(given, str) else given

    def initialize(self, trainer: Trainer) -> None:
        if isinstance(self._log_report, LogReport):
            self._log_report.initialize(trainer)
        with contextlib.suppress(ValueError):  # which the first call will raise
            self._shown = self._source(trainer)

    def _take_observation(self, trainer: Trainer) -> None:
        if isinstance(self._log_report, LogReport):
            self._log_report._take_observation(trainer)

    def _output_names(self) -> list[str] | None:
        return self._log_report._output_names() if isinstance(self._log_report, LogReport) else None

    def _standing_of(self, path: str, trainer: Trainer) -> _Standing:
        assert isinstance(self._log_report, LogReport)
        return self._log_report._standing_of(path, trainer)

    def __call__(self, trainer: Trainer) -> None:
        if isinstance(self._log_report, LogReport):
            self._log_report(trainer)
        self._print(self._source(trainer).log)

    def finalize(self) -> None:
        if isinstance(self._shown, LogReport) and self._shown._log_remainder:
            self._shown.finalize()  # whichever of the two comes first
            self._print(self._shown.log)
        if self._display is not None and self._shown is not None:
            self._show(self._display, self._shown.log)

    def _print(self, log: list[dict[str, Any]]) -> None:
        if len(log) <= self._log_len:
            return
        if not self._log_len:
            logged = {key for entry in log for key in [*entry, *by_element(entry)]}
            warn_of_misspelt(self, self._entries, logged)
        if self._out is None and console.is_notebook(sys.stdout):
            self._display = self._display or console.Display()
            if self._display.is_due:
                self._show(self._display, log)
            return
        header = [self._header] * (self._log_len == 0)
        console.write(self._stream, self._text(header + self._rows(log[self._log_len :])))
        self._log_len = len(log)

    def _show(self, display: console.Display, log: list[dict[str, Any]]) -> None:
        rows, self._log_len = self._rows(log), len(log)
        display.show(self._text([self._header, *rows]), markup.table(self._header, rows))

    @property
    def _header(self) -> list[str]:
        return [_cell(key) for key in self._entries]

    def _rows(self, log: list[dict[str, Any]]) -> list[list[str]]:
        entries = (by_element(entry) | entry for entry in log)
        return [[_cell(entry.get(key, "")) for key in self._entries] for entry in entries]

    def _text(self, rows: list[list[str]]) -> str:
        widths = [max(_COLUMN, console.width_of(key)) + _GAP for key in self._header]
        return "".join(console.table_line(cells, widths, 1) + "\n" for cells in rows)

    def _state_to_save(self) -> State:
        return {"_log_report/": self._log_report} if isinstance(self._log_report, LogReport) else {}


def _cell(value: Any) -> str:
    if isinstance(value, list) and value and all(isinstance(item, float) for item in value):
        return "[" + " ".join(f"{item:.3g}" for item in value) + "]"
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        forms = (f"{value:.{digits}g}" for digits in (6, 5, 4))
        return next(text for text in forms if len(text) < _COLUMN + _GAP)
    return console.printable(str(value))


class ProgressBar(_Printing):
    """Shows how far training has come, how fast it goes and how long it has left.

    A terminal gets one line that is redrawn and is cleared at the end, a file a line for each
    update, and a notebook one bar that stays.

    Args:
        training_length: Such as ``(20, "epoch")``. With None it is that of the stop trigger, and if
            that has none the bar only counts.
        update_interval: The iterations between updates of the bar.
        bar_length: About how many characters the bar takes, if the terminal has room.
        out: A text stream. With None it is standard output.
    """

    _bar: console.Bar | None = None
    _trainer: Trainer | None = None  # while a notebook shows the bar

    def __init__(
        self,
        training_length: tuple[float, str] | None = None,
        update_interval: int = 100,
        bar_length: int = 50,
        out: TextIO | None = None,
    ) -> None:
        if update_interval < 1:
            raise ValueError(
                f"ProgressBar: update_interval must be 1 or more, got {update_interval}"
            )
        self._training_length = training_length
        self._update_interval = update_interval
        self._bar_length = bar_length
        self._out = out
        self._start = 0, 0.0  # the iteration and time from which speed is measured

    def initialize(self, trainer: Trainer) -> None:
        self._start = trainer.updater.iteration, trainer.elapsed_time

    def __call__(self, trainer: Trainer) -> None:
        if trainer.updater.iteration % self._update_interval == 0:
            self._bar = self._bar or console.Bar(self._bar_length)
            self._trainer = trainer if console.is_notebook(self._stream) else None
            if self._bar.display.is_due:
                self._draw(self._bar, trainer)

    def _draw(self, bar: console.Bar, trainer: Trainer) -> None:
        updater, total = trainer.updater, 0
        length = self._training_length
        if length is None and hasattr(trainer.stop_trigger, "get_training_length"):
            length = trainer.stop_trigger.get_training_length()
        if length is not None and updater.epoch_detail:
            period, unit = length
            per_unit = updater.iteration / updater.epoch_detail if unit == "epoch" else 1
            total = max(math.ceil(round(period * per_unit, 6)), updater.iteration)
        seconds = trainer.elapsed_time - self._start[1]
        style = {"prefix": f"epoch {updater.epoch}", "initial": self._start[0]}
        bar.draw(self._stream, updater.iteration, total, seconds, **style)

    def finalize(self) -> None:
        trainer, self._trainer = self._trainer, None
        if self._bar is not None and trainer is not None:
            self._draw(self._bar, trainer)  # it stays, so it has to say where the run ended
        console.write(self._stream, "")
