"""Locks on files and folders, which the system lets go of however the process ends."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

_held: set[int] = set()


@contextlib.contextmanager
def claim(path: str) -> Iterator[bool]:
    """Marks a file or a folder as in use for a block. Yields False if someone else has it."""
    descriptor, is_free = _lock(path)
    if descriptor is not None:
        _held.add(descriptor)
    try:
        yield is_free
    finally:
        if descriptor in _held:
            _held.remove(descriptor)
            os.close(descriptor)


if sys.platform == "win32":

    def _lock(path: str) -> tuple[int | None, bool]:
        if not os.path.isdir(path):  # a file that is open cannot be removed anyway
            return None, True
        flags = os.O_CREAT | os.O_EXCL | os.O_TEMPORARY  # it goes when the last handle does
        try:
            return os.open(os.path.join(path, ".chainerlite-lock"), flags), True
        except OSError as error:
            return None, not isinstance(error, FileExistsError)

else:
    import fcntl

    def _lock(path: str) -> tuple[int | None, bool]:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # any other comes from a file system with no locks
            return descriptor, not isinstance(error, BlockingIOError)
        return descriptor, True

    def _let_go() -> None:
        """A forked worker may outlive its parent, and must not keep the parent's locks."""
        while _held:
            os.close(_held.pop())

    os.register_at_fork(after_in_child=_let_go)
