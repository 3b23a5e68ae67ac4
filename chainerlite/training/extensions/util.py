"""The base of progress displays that take several lines, for extensions of your own."""

from __future__ import annotations

import collections
import math
import sys
import time
from collections.abc import Sequence
from typing import TextIO

from chainerlite import _lazy
from chainerlite._io import console, markup

__all__ = ["ProgressBar"]


class ProgressBar:
    """The base of a progress display of several lines. A subclass defines `get_lines`.

    Args:
        bar_length: The width of the bar in characters, for the subclass to use. None is 50.
        out: A text stream. With None it is standard output.
    """

    _display: console.Display | None = None

    def __init__(self, bar_length: int | None = None, out: TextIO | None = None) -> None:
        self._bar_length = 50 if bar_length is None else bar_length
        self._out = sys.stdout if out is None else out
        self._recent: collections.deque[tuple[float, ...]] = collections.deque(maxlen=100)

    def get_lines(self) -> Sequence[str]:
        """Returns the lines to show, each ending in a newline."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lines")

    def update_speed(self, iteration: int, epoch_detail: float) -> tuple[float, float]:
        """Notes the present ``iteration`` and ``epoch_detail``, and returns the speed.

        That is the iterations and the epochs a second, over the last hundred calls. Both are
        infinite at the first.
        """
        self._recent.append(now := (iteration, epoch_detail, time.perf_counter()))
        iterations, epochs, seconds = (b - a for a, b in zip(self._recent[0], now, strict=True))
        return (iterations / seconds, epochs / seconds) if seconds else (math.inf, math.inf)

    def update(self) -> None:
        """Writes what `get_lines` returns, over the last lines in a terminal or a notebook."""
        if console.is_notebook(self._out):
            if self._display is None or self._display.is_due:
                self._show()
            return
        self.erase_console()
        self._out.write("".join(lines := self.get_lines()))
        self.move_cursor_up(len(lines))
        self.flush()

    def _show(self) -> None:
        self._display = self._display or console.Display()
        self._display.show(text := "".join(self.get_lines()), markup.preformatted(text))

    def close(self) -> None:
        """Erases the display from a terminal or a notebook."""
        if self._display is not None:
            self._display.show("", "")
        self.erase_console()
        self.flush()

    def erase_console(self) -> None:
        """Erases a terminal from the cursor down. Any other stream gets nothing."""
        self._control("J")

    def move_cursor_up(self, n: int) -> None:
        """Moves a terminal's cursor up by ``n`` lines. Any other stream gets nothing."""
        if n:  # a terminal takes 0 for 1
            self._control(f"{n}A")

    def _control(self, code: str) -> None:
        if console.is_terminal(self._out):
            self._out.write(f"\033[{code}")

    def flush(self) -> None:
        """Flushes the stream, if it can be flushed."""
        getattr(self._out, "flush", bool)()


__getattr__ = _lazy.with_fallback(__name__)
