"""Holds back Ctrl-C and SIGTERM until a Trainer has finished its iteration."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NoReturn, Self


class HeldSignals:
    """A block in which the first of them is only noted. A second one acts as it always did."""

    def __init__(self, sharers: Sequence[Callable[[Any], Any]]) -> None:
        """With no one to share the news with, it holds nothing back."""
        self._sharers = sharers
        self._wanted = sharers and threading.current_thread() is threading.main_thread()
        self._handlers: dict[int, Any] = {}
        self.caught: int | None = None

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM) if self._wanted else ():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):  # None was set from C
                self._handlers[number] = signal.signal(number, self._catch)
        return self

    def should_stop(self) -> bool:
        """Says whether one has come. The processes of one job all get the same answer."""
        number = self.caught
        for share in self._sharers:
            number = share(number)
        if number is not None:
            self.caught = number
        return number is not None

    def _catch(self, number: int, frame: FrameType | None) -> None:
        self.caught = number
        self._let_go()

    def _let_go(self) -> None:
        for number, handler in self._handlers.items():
            if signal.getsignal(number) == self._catch:
                signal.signal(number, handler)

    def __exit__(self, kind: type | None, *exc_info: object) -> None:
        self._let_go()
        if kind is None and self.caught is not None:  # it came while the run was being finalized
            self.stop()

    def stop(self) -> NoReturn:
        """Lets the signal that has come do what it would have done."""
        number = self.caught
        assert number is not None
        if callable(handler := self._handlers.get(number)):  # Python's raises KeyboardInterrupt
            handler(number, None)
        sys.exit(128 + number)
