"""A run's hold on its folder, where it replaces or removes only what it wrote itself.

Nothing in the folder records who wrote what. A snapshot has its run's identity inside, and a log is
known by its entries. The other files are taken to belong with those.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
import stat
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from chainerlite._io import console, files
from chainerlite._io.locks import claim
from chainerlite._io.mpi_job import rank_and_size
from chainerlite.training._file_names import Pattern
from chainerlite.training.extension import _Standing as Standing

if TYPE_CHECKING:
    from chainerlite.training._trainer import Trainer

_EARLIER = "earlier-"


class Folder:
    def __init__(self, trainer: Trainer) -> None:
        self._trainer, self.path = trainer, os.path.abspath(trainer.out)
        self._opened_at, self._is_locked = time.time(), False
        self._mutex = threading.RLock()  # a snapshot may be written in a thread
        self._own: set[str] = set()
        self._owns_all = False  # the run goes on from just where the folder's files left off
        self._to_move: dict[str, None] | None = None  # at the first write, in this order
        self._modes: dict[str, int] = {}  # of the files that were moved
        self._subfolders: dict[str, str] = {}  # for each folder that files were moved from

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        os.makedirs(self.path, exist_ok=True)
        with contextlib.ExitStack() as self._releases:
            if any(names is not None for _, names in self._outputs()):
                self._lock()
            files.remove_leftovers(self.path)
            self._number = _next_number(self.path)  # now, so that all the ranks get the same
            with files.guarding(self):
                yield

    def _outputs(self) -> list[tuple[Any, list[str] | None]]:
        hooks = [entry.hooks for entry in self._trainer._extensions.values()]
        # From the last to run, so that snapshots go first: a kill then leaves none to be resumed.
        return [(each, each._output_names()) for each in sorted(hooks, key=lambda h: h.priority)]

    def _lock(self) -> None:
        """The first rank of a job does it for all."""
        if self._is_locked or rank_and_size()[0]:
            return
        if not self._releases.enter_context(claim(self.path)):
            raise RuntimeError(
                f"Trainer: another run is still writing to {os.fspath(self._trainer.out)!r}; "
                "let it end first, or give this one another folder as out"
            )
        self._is_locked = True

    def survey(self) -> None:
        """Decides whose the files are. It is called once any snapshot has been loaded."""
        if self._to_move is not None:
            return
        trainer, found = self._trainer, dict[str, Standing]()
        is_resumed = trainer._resumed_at is not None
        for extension, names in self._outputs():
            for path in self._paths(names or []):
                standing = extension._standing_of(path, trainer) if is_resumed else Standing.UNKNOWN
                found[path] = max(standing, found.get(path, standing))
        if trainer._resumed_the_latest:  # what came after its snapshot is going to come again
            found = {k: Standing.OWN if v is Standing.LATER else v for k, v in found.items()}
        kinds, moving = set(found.values()), {Standing.LATER, Standing.FOREIGN}
        if not is_resumed or (Standing.FOREIGN in kinds and Standing.OWN not in kinds):
            moving.add(Standing.UNKNOWN)
        self._own = {path for path, standing in found.items() if standing is Standing.OWN}
        self._to_move = {path: None for path, standing in found.items() if standing in moving}
        self._owns_all = bool(self._own) and not self._to_move

    def _paths(self, names: list[str]) -> list[str]:
        found = [
            each for name in names for each in Pattern(name, self._trainer).files_in(self.path)
        ]
        paths = [os.path.abspath(os.path.join(self.path, name)) for name in found]
        return sorted(paths, key=files.modified_at)

    def covers(self, path: str) -> bool:
        return path.startswith(os.path.join(self.path, "")) or path in (self._to_move or ())

    def make_room(self, path: str) -> int | None:
        """Call it before writing a file. It returns the mode of one that has had to make way."""
        with self._mutex:
            path = os.path.abspath(path)
            self._lock()
            self.survey()
            assert self._to_move is not None
            waiting, self._to_move = self._to_move, {}
            for each in [*waiting, *[path] * (not self._may_destroy(path))]:
                self.set_aside(each)
            self._own.add(path)
            return self._modes.get(path)

    def remove(self, path: str) -> None:
        """One that the user has write-protected, or has open on Windows, stays."""
        with self._mutex, contextlib.suppress(FileNotFoundError, PermissionError):
            if not self._may_destroy(path := os.path.abspath(path)):
                self.set_aside(path)
            elif files.is_writable(path):
                os.remove(path)

    def _may_destroy(self, path: str) -> bool:
        return self._owns_all or path in self._own

    def set_aside(self, path: str) -> None:
        with self._mutex, contextlib.suppress(FileNotFoundError):  # another rank may be at it too
            status = os.stat(path := os.path.abspath(path))
            is_of_this_job = rank_and_size()[1] > 1 and status.st_mtime > self._opened_at
            if stat.S_ISREG(status.st_mode) and not is_of_this_job:
                _move(path, self._place_for(path))
                self._modes[path] = status.st_mode | stat.S_IWUSR

    def _place_for(self, path: str) -> str:
        home = self.path if self.covers(path) else os.path.dirname(path)
        if home not in self._subfolders:
            number = self._number if home == self.path else _next_number(home)
            self._subfolders[home] = subfolder = os.path.join(home, f"{_EARLIER}{number}")
            shown = os.path.join(self._trainer.out, os.path.relpath(subfolder, self.path))
            console.write(sys.stderr, f"Moving an earlier run's files to {shown}\n")
        place = os.path.join(self._subfolders[home], os.path.relpath(path, home))
        os.makedirs(os.path.dirname(place), exist_ok=True)
        others = (f"{place}.{n}" for n in itertools.count(1))
        return next(each for each in itertools.chain([place], others) if not os.path.lexists(each))


def _next_number(folder: str) -> int:
    taken = (re.fullmatch(rf"{_EARLIER}([0-9]{{1,9}})", name) for name in os.listdir(folder))
    return max((int(match[1]) for match in taken if match), default=0) + 1


def _move(path: str, place: str) -> None:
    if os.path.islink(path):  # a relative one would lead nowhere from its new place
        os.symlink(os.path.realpath(path), place)
        os.remove(path)
        return
    try:
        os.rename(path, place)
    except FileNotFoundError:
        raise
    except OSError:  # it is on another disk, or someone on Windows has it open
        with files.replacing_by_name(place, is_guarded=False) as temporary:
            shutil.copy2(path, temporary)
        with contextlib.suppress(PermissionError):
            os.remove(path)


def folder_of(trainer: Trainer) -> Folder | None:
    """Returns None outside `Trainer.run`, where an extension is being called by hand."""
    folder = getattr(trainer, "_folder", None)
    return folder if isinstance(folder, Folder) else None


def make_room(trainer: Trainer, path: str) -> None:
    """For a file that may lie outside ``trainer.out``, or be written by a user's code."""
    if folder := folder_of(trainer):
        folder.make_room(path)


def remove(trainer: Trainer, path: str) -> None:
    if folder := folder_of(trainer):
        folder.remove(path)
    else:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)
