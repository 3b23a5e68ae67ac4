"""TextLogger, a stream that also writes to a file."""

from __future__ import annotations

import contextlib
import io
import re
import sys
from typing import Any, BinaryIO, Self

from chainerlite._io.console import encodable

_STREAMS = "stdout", "stderr"
_CONTROL_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


class TextLogger(io.TextIOBase):
    """A text stream that writes to another stream and also appends to a file.

    For the length of a ``with`` block the logger takes the place of ``sys.stdout``, or of
    ``sys.stderr`` if that is its stream. The streams are put back even if several loggers close out
    of order.

    The file is UTF-8, is flushed at each write, and gets none of a terminal's control codes. Output
    that bypasses Python's text streams is not logged: that of C libraries, of subprocesses and of
    ``sys.stdout.buffer``.

    Args:
        filename: The path of the file.
        stream: Where the text also goes. With None it is the present ``sys.stdout``.

    >>> from pathlib import Path
    >>> from chainerlite.loggers import TextLogger
    >>> with TextLogger("notes.txt"):
    ...     print("kept")
    kept
    >>> Path("notes.txt").read_text()
    'kept\\n'
    """

    _file: Any = None
    _installed_as: str | None = None

    def __init__(self, filename: Any, stream: Any = None) -> None:
        self._stream = sys.stdout if stream is None else stream
        if not (hasattr(self._stream, "write") and hasattr(self._stream, "flush")):
            raise TypeError(f"TextLogger: stream must have write and flush, got {stream!r}")
        self._former = {name: getattr(sys, name) for name in _STREAMS}
        self._file = open(filename, "a", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115

    def write(self, text: str) -> int:
        """Writes ``text`` to the file and the stream, flushes both, and returns its length.

        After `close` the text still reaches the stream, for whatever has kept this object, such as
        a handler of the ``logging`` module.
        """
        if not self.closed:
            is_for_a_terminal = "\x1b" in text and self.isatty()
            self._file.write(_CONTROL_CODE.sub("", text) if is_for_a_terminal else text)
        try:
            self._stream.write(text)
        except UnicodeEncodeError:
            self._stream.write(encodable(text, self._stream))
        finally:
            self.flush()
        return len(text)

    def flush(self) -> None:
        """Flushes the file and the stream."""
        if not self.closed:
            self._file.flush()
        self._stream.flush()

    def close(self) -> None:
        """Closes the file, and puts back the streams that this replaced. ``stream`` stays open."""
        self._close(ends_a_block=False)

    def _close(self, ends_a_block: bool) -> None:
        """A later logger that is still open stays in place, unless it was opened in our block."""
        if self.closed:
            return
        for name in _STREAMS:
            is_due = name == self._installed_as and (ends_a_block or not self._is_below(name))
            if is_due or getattr(sys, name) is self:
                former = self._former[name]
                while isinstance(former, TextLogger) and former.closed:
                    former = former._former[name]
                setattr(sys, name, former)
        self._file.close()

    def _is_below(self, name: str) -> bool:
        """Says whether this is that stream, or lies under later loggers that are."""
        stream = getattr(sys, name)
        while isinstance(stream, TextLogger) and stream is not self:
            stream = stream._former[name]
        return stream is self

    def _install(self, name: str) -> None:
        if self.closed:
            raise ValueError(f"TextLogger: needs an open log, but {self._file.name} was closed")
        if not self._is_below(name):
            self._former[name] = getattr(sys, name)
            setattr(sys, name, self)
        self._installed_as = name

    def __enter__(self) -> Self:
        is_for_errors = self._stream is sys.stderr and sys.stderr is not sys.stdout
        self._install("stderr" if is_for_errors else "stdout")
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._close(ends_a_block=True)

    def __del__(self) -> None:
        # Not `close`: the streams that it would put back may be long out of date.
        with contextlib.suppress(AttributeError):
            self._file.close()

    @property
    def closed(self) -> bool:
        return self._file.closed

    def writable(self) -> bool:
        return True

    def writelines(self, lines: Any) -> None:
        self.write("".join(lines))

    def isatty(self) -> bool:
        return hasattr(self._stream, "isatty") and self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno()

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return getattr(self._stream, "encoding", None) or "utf-8"

    @property
    def buffer(self) -> BinaryIO:
        """The stream's binary buffer. Bytes written there do not reach the file."""
        return self._stream.buffer
