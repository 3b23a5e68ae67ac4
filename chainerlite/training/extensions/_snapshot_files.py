"""The files of one snapshot extension: which to resume from, and which to keep."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from chainerlite._io.files import modified_at
from chainerlite.serializers._loading import UnreadableError
from chainerlite.training import _folder
from chainerlite.training._file_names import Pattern
from chainerlite.training._identity import Origin, may_be_one_run, origin_of
from chainerlite.training._trainer import Trainer


class SnapshotFiles:
    """Names are inside ``trainer.out``. With a function for a file name there is no pattern."""

    def __init__(self, trainer: Trainer, filename: Any, hold_trainers: bool) -> None:
        self._trainer, self._hold_trainers = trainer, hold_trainers
        self.pattern = None if callable(filename) else Pattern(filename, trainer)
        self.written: dict[str, int] = {}  # by this process, oldest first, with their iterations
        self.last_good: str | None = None  # the latest that is known to be whole and finite
        self.bad: set[str] = set()  # those that are known not to be
        self._origins: dict[str, Origin | None] = {}

    def path(self, name: str) -> str:
        return os.path.join(self._trainer.out, name)

    def origin(self, name: str) -> Origin | None:
        if name not in self._origins:
            self._origins[name] = origin_of(self.path(name))
        return self._origins[name]

    def note_writing(self, name: str, is_good: bool) -> None:
        self._origins.pop(name, None)
        if is_good:
            self.last_good = name
            self.bad.discard(name)
        else:
            self.bad.add(name)

    def _age(self, name: str) -> tuple[Any, ...]:
        """Sorts files by the progress in their names, else in their contents, else by time."""
        progress = self.pattern.progress(name) if self.pattern else None
        if not progress and self._hold_trainers:
            origin = None if name in self.written else self.origin(name)
            progress = (origin.iteration if origin else self.written.get(name, 0),)
        return progress or (), modified_at(self.path(name))

    def found(self) -> list[str]:
        """Returns those on the disk, oldest first."""
        return sorted(
            self.pattern.files_in(self._trainer.out) if self.pattern else (), key=self._age
        )

    def of_the_newest_run(self) -> list[str]:
        """Returns its files, and the damaged ones, which may be any run's."""
        names = self.found()
        runs = {name: o.run for name in names if self._hold_trainers and (o := self.origin(name))}
        newest = max(reversed(runs), key=lambda name: modified_at(self.path(name)), default="")
        return [n for n in names if n not in runs or may_be_one_run(runs[n], runs[newest])]

    def prune(self, newest: str, keep: int, others: list[SnapshotFiles]) -> None:
        """Called once ``newest`` is on the disk. ``others`` are the other extensions'."""
        names = list(self.written)
        names = names[: names.index(newest)]
        if self.pattern is not None and self.pattern.progress(newest) is not None:
            limit = self._age(newest)[0]
            names = [n for n in self.found() if n != newest and self._age(n)[0] <= limit]
            # Of a name that two extensions can make, each counts only the files that it wrote.
            names = [n for n in names if n in self.written or not any(o.fits(n) for o in others)]
        for name in names[: max(len(names) + 1 - keep, 0)]:
            may_be_the_last_good = self.last_good is None and name not in self.bad
            if name != self.last_good and not may_be_the_last_good:
                self.written.pop(name, None)
                if not any(name in other.written for other in others):
                    _folder.remove(self._trainer, self.path(name))

    def fits(self, name: str) -> bool:
        return name in self.written or bool(
            self.pattern and self.pattern.progress(name) is not None
        )


def load_last_readable(call: str, choices: Sequence[Any], load: Callable[[Any], None]) -> Any:
    """Returns the one that was loaded, or None if there are none. It warns of those it skips."""
    skipped = []
    for choice in reversed(choices):
        try:
            load(choice)
        except UnreadableError as error:
            skipped.append(f"{choice!r}: {error}")
            continue
        for why in skipped:
            warnings.warn(f"{call}: skipping {why}", stacklevel=1)
        return choice
    if skipped:
        raise none_to_resume(call, skipped)
    return None


def none_to_resume(call: str, reasons: list[str]) -> UnreadableError:
    more = f", and {len(reasons) - 3} more" if len(reasons) > 3 else ""
    return UnreadableError(
        f"{call}: none of the snapshots can be resumed: {'; '.join(reasons[:3])}{more}. "
        "To start afresh, move them away or name another folder"
    )
