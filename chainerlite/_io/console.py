"""Output that suits where it goes: a terminal, a notebook, or a file.

On a terminal a bar leaves the cursor at the start of its line, and `write` clears that line
first. A notebook gets outputs that are updated in place. A file gets whole lines and no control
codes.
"""

from __future__ import annotations

import contextlib
import math
import os
import re
import shutil
import sys
import time
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from chainerlite._io import markup

_CLEAR_LINE = "\033[K"
_PAUSE = 0.1  # the least seconds between two drawings
_TEXT_WIDTH = 55  # about what the figures on both sides of a bar take


def is_terminal(stream: TextIO) -> bool:
    return getattr(stream, "isatty", bool)() and not is_notebook(stream)


def is_notebook(stream: TextIO) -> bool:
    """Asks the stream, since a notebook can redirect its output too."""
    kind = getattr(sys.modules.get("ipykernel.iostream"), "OutStream", ())
    return isinstance(stream, kind) and "spyder_kernels" not in sys.modules  # it has a console


def printable(text: str) -> str:
    """Spells out control codes, and the bytes of a file name that were not UTF-8."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda c: repr(c[0])[1:-1], text)


def width_of(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(c) in "WF" for c in text)


def table_line(cells: Iterable[str], widths: Iterable[int], least_gap: int) -> str:
    """A width includes the gap after it. A cell that is too long takes room from the next ones."""
    line, room = "", 0
    for cell, width in zip(cells, widths, strict=True):
        room += width - width_of(cell)
        line += cell + " " * (gap := max(room, least_gap))
        room -= gap
    return line.rstrip()


def aligned(
    rows: Iterable[Iterable[str]], right: Iterable[int] = (), widest: int = sys.maxsize
) -> list[str]:
    """Returns the lines of a table. ``right`` has the indexes of the columns of numbers."""
    columns = [list(map(printable, column)) for column in zip(*rows, strict=True)]
    widths = [min(max(map(width_of, column)), widest) for column in columns]
    for i in right:
        columns[i] = [" " * (widths[i] - width_of(cell)) + cell for cell in columns[i]]
    return [table_line(row, [n + 2 for n in widths], 2) for row in zip(*columns, strict=True)]


def encodable(text: str, stream: Any) -> str:
    """Spells out the letters that the stream's encoding has not."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def write(stream: TextIO | None, text: str) -> None:
    if stream is not None:  # which the standard streams are under pythonw
        stream.write(_CLEAR_LINE + text if is_terminal(stream) else text)
        getattr(stream, "flush", bool)()


class Display:
    """An output of a notebook that is updated in place, for as long as the same cell runs."""

    _id, _cell, _rests_until = "", None, 0.0

    @property
    def is_shown(self) -> bool:
        return bool(self._id)

    @property
    def is_due(self) -> bool:
        """Whether another update is in order. A server drops output that comes too fast."""
        return time.monotonic() >= self._rests_until

    def show(self, text: str, html: str) -> None:
        from IPython import display, get_ipython

        cell = getattr(get_ipython(), "execution_count", None)
        if not (again := self.is_shown and cell == self._cell):
            self._id, self._cell = os.urandom(16).hex(), cell
        forms = {"text/plain": text, "text/html": html}
        display.display(forms, raw=True, display_id=self._id, update=again)
        self._rests_until = time.monotonic() + _PAUSE + (len(text) + len(html)) / 500_000


class Bar:
    """One line of progress. A ``total`` of 0 is unknown, and ``style`` is tqdm's."""

    def __init__(self, length: int = 50) -> None:
        self._length = length
        self.display = Display()

    def draw(self, stream: TextIO, done: int, total: int, seconds: float, **style: Any) -> None:
        from tqdm import tqdm

        if is_notebook(stream):
            text = tqdm.format_meter(done, total, seconds, ncols=0, **style)
            self.display.show(text, markup.progress(done, total, text))
            return
        width = min(shutil.get_terminal_size().columns - 1, self._length + _TEXT_WIDTH)
        line = tqdm.format_meter(done, total, seconds, ncols=width, ascii=" #", **style)
        write(stream, line[:width] + "\r" if is_terminal(stream) else line + "\n")


class Counter:
    """Counts on standard error, with the methods that pooch expects of a tqdm.

    A terminal gets a bar that goes when it is closed, and a file only the last count.
    """

    def __init__(self, total: int = 0, bar: Bar | None = None, **style: Any) -> None:
        self.total, self.done = total, 0
        self._bar, self._style, self._stream = bar or Bar(), style, sys.stderr
        self._start, self._is_open = time.monotonic(), True
        self._due = self._start if is_terminal(sys.stderr) or is_notebook(sys.stderr) else math.inf

    def update(self, count: int) -> None:
        self.done += count
        if time.monotonic() >= self._due:
            self._draw()
            self._due = time.monotonic() + _PAUSE

    def reset(self) -> None:
        self.done = 0

    def _draw(self) -> None:
        done = min(self.done, self.total or self.done)  # the last block may be short
        self._bar.draw(
            self._stream, done, self.total, time.monotonic() - self._start, **self._style
        )

    def close(self) -> None:
        if is_terminal(self._stream):
            write(self._stream, "")
        elif self._is_open:
            self._draw()
        self._is_open = False

    def over(self, items: Iterable[Any]) -> Iterator[Any]:
        with contextlib.closing(self):
            self.update(0)
            for item in items:
                yield item
                self.update(1)


def downloading(name: str) -> contextlib.closing[Counter]:
    return contextlib.closing(Counter(prefix=f"Downloading {name}", unit="B", unit_scale=True))
