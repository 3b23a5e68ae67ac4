"""PrintReport and ProgressBar, which share the terminal.

The bar leaves the cursor at the start of its line, and the table clears that line before it
writes. A file gets whole lines and no control codes.
"""

from __future__ import annotations

import contextlib
import math
import numbers
import shutil
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from chainerlite.training.extension import Extension
from chainerlite.training.extensions._log_report import LogReport, key_list

_CLEAR_LINE = "\033[K"
_TEXT_WIDTH = 55  # about what the figures on both sides of the bar take


class _Printing(Extension):
    _out: TextIO | None = None

    @property
    def _stream(self) -> TextIO:
        return sys.stdout if self._out is None else self._out

    @property
    def _on_terminal(self) -> bool:
        return getattr(self._stream, "isatty", bool)()

    def _write(self, text: str) -> None:
        self._stream.write(_CLEAR_LINE + text if self._on_terminal else text)
        if hasattr(self._stream, "flush"):
            self._stream.flush()


class PrintReport(_Printing):
    """Prints a table with a row for each entry of a `LogReport`.

    Args:
        entries: The keys to show.
        log_report: The name of the trainer's LogReport, or one of this extension's own.
        out: A text stream, by default standard output.
    """

    _shown: Any = None

    def __init__(
        self, entries: Iterable[str], log_report: Any = "LogReport", out: TextIO | None = None
    ) -> None:
        if not isinstance(log_report, str | LogReport):
            raise TypeError(f"PrintReport: needs a LogReport or its name, got {log_report!r}")
        self._entries = key_list(entries)
        self._log_report = log_report
        self._out = out
        self._log_len = 0

    def _source(self, trainer: Any) -> Any:
        given = self._log_report
        return trainer.get_extension(given) if isinstance(given, str) else given

    def initialize(self, trainer: Any) -> None:
        if isinstance(self._log_report, LogReport):
            self._log_report.initialize(trainer)
        with contextlib.suppress(ValueError):  # which the first call will raise
            self._shown = self._source(trainer)

    def __call__(self, trainer: Any) -> None:
        if isinstance(self._log_report, LogReport):
            self._log_report(trainer)
        self._print(self._source(trainer).log)

    def finalize(self) -> None:
        if isinstance(self._shown, LogReport) and self._shown._log_remainder:
            self._shown.finalize()  # whichever of the two comes first
            self._print(self._shown.log)

    def _print(self, log: list[dict[str, Any]]) -> None:
        for entry in log[self._log_len :]:
            if self._log_len == 0:
                self._write_row(self._entries)
            self._write_row([_cell(entry.get(key, "")) for key in self._entries])
            self._log_len += 1

    def _write_row(self, cells: list[str]) -> None:
        columns = zip(cells, self._entries, strict=True)
        self._write(
            "  ".join(cell.ljust(max(10, len(key))) for cell, key in columns).rstrip() + "\n"
        )

    def serialize(self, serializer: Any) -> None:
        if isinstance(self._log_report, LogReport):
            self._log_report.serialize(serializer["_log_report"])


def _cell(value: Any) -> str:
    fractional = isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral)
    return f"{value:g}" if fractional else str(value)


class ProgressBar(_Printing):
    """Shows how far training has come and how long it has to go.

    Args:
        training_length: Such as ``(20, "epoch")``. By default that of the stop trigger.
        update_interval: The iterations between updates of the bar.
        bar_length: About how many characters the bar takes, if the terminal has room.
        out: A text stream, by default standard output.
    """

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

    def initialize(self, trainer: Any) -> None:
        self._start = trainer.updater.iteration, trainer.elapsed_time

    def __call__(self, trainer: Any) -> None:
        if trainer.updater.iteration % self._update_interval == 0:
            self._write(self._line(trainer) + ("\r" if self._on_terminal else "\n"))

    def _line(self, trainer: Any) -> str:
        from tqdm import tqdm

        updater, total = trainer.updater, 0  # which tqdm takes for unknown
        length = self._training_length
        if length is None and hasattr(trainer.stop_trigger, "get_training_length"):
            length = trainer.stop_trigger.get_training_length()
        if length is not None and updater.epoch_detail:
            period, unit = length
            per_unit = updater.iteration / updater.epoch_detail if unit == "epoch" else 1
            total = max(math.ceil(round(period * per_unit, 6)), updater.iteration)
        return tqdm.format_meter(
            updater.iteration,
            total,
            trainer.elapsed_time - self._start[1],
            ncols=min(shutil.get_terminal_size().columns - 1, self._bar_length + _TEXT_WIDTH),
            prefix=f"epoch {updater.epoch}",
            ascii=" #",
            initial=self._start[0],
        )

    def finalize(self) -> None:
        self._write("")
