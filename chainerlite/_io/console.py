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
from collections.abc import Callable, Iterable, Iterator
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


@contextlib.contextmanager
def counting(bar: Bar, **style: Any) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of ``(done, total)`` that shows them on standard error.

    A terminal gets a bar that goes when the block ends, and a file only the last count. tqdm's
    own bar can do neither that nor a notebook's display without widgets.
    """
    stream, start, counts = sys.stderr, time.monotonic(), (0, 0)
    due = start if is_terminal(stream) or is_notebook(stream) else math.inf

    def show(done: int, total: int) -> None:
        nonlocal counts, due
        counts = done, total
        if (now := time.monotonic()) >= due:
            bar.draw(stream, *counts, now - start, **style)
            due = time.monotonic() + _PAUSE

    try:
        yield show
    finally:
        if is_terminal(stream):
            write(stream, "")
        else:
            bar.draw(stream, *counts, time.monotonic() - start, **style)


def counted(items: Iterable[Any], total: int, bar: Bar, **style: Any) -> Iterator[Any]:
    with counting(bar, **style) as show:
        show(0, total)
        for done, item in enumerate(items, 1):
            yield item
            show(min(done, total or done), total)
