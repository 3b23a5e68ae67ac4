"""TensorBoardReport, which keeps a log in the form that TensorBoard reads."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import struct
import time
from collections.abc import Callable, Iterable
from typing import Any

from chainerlite.reporter import DictSummary
from chainerlite.training._folder import make_room
from chainerlite.training._statistics import by_element
from chainerlite.training.extensions._log_files import Entry, _GrowingFile
from chainerlite.training.extensions._log_report import PROGRESS_KEYS, LogReport, progress
from chainerlite.utils._files import InUseError
from chainerlite.utils._optional import needing
from chainerlite.utils._state import State, Stored, extras


class TensorBoardReport(LogReport):
    """Writes what a `LogReport` would log as TensorBoard's scalars. It needs tensorboardX.

    The step is the iteration. A vector is written as ``key/0``, ``key/1`` and so on.

    Args:
        keys: The keys to write. By default, all that a log would have. ``epoch`` and
            ``elapsed_time`` get a chart only if they are named here.
        log_dir: A folder inside ``trainer.out``, or an absolute path. By default ``trainer.out``.
    """

    def __init__(
        self,
        keys: Iterable[str] | None = None,
        trigger: Any = (1, "epoch"),
        postprocess: Callable[[Entry], Any] | None = None,
        log_dir: str | os.PathLike[str] | None = None,
        *,
        statistics: Iterable[str] = ("mean",),
        log_remainder: bool = False,
    ) -> None:
        with needing("TensorBoardReport", "tensorboardX"):
            import tensorboardX  # noqa: F401 (now, and not after the first epoch)
        super().__init__(
            keys, trigger, postprocess, statistics=statistics, log_remainder=log_remainder
        )
        self._log_dir = os.fspath(log_dir or "")

    def _entry(self, trainer: Any, summary: DictSummary) -> Entry:
        # A postprocess may have added text, or taken the iteration out.
        scalars = DictSummary() << by_element(super()._entry(trainer, summary))
        return scalars.compute_mean() | progress(trainer)

    def _write(self, trainer: Any) -> None:
        if self._file is None:
            hidden = {*PROGRESS_KEYS} - {*(self._keys or ())}
            origin = time.time() - trainer.elapsed_time
            self._file = _EventFile(self.name or self.default_name, hidden, origin)
        assert isinstance(self._file, _EventFile)
        self._unwritten = folder = os.path.join(trainer.out, self._log_dir)
        with contextlib.suppress(InUseError):
            self._file.write(folder, self._log, functools.partial(make_room, trainer))
            self._unwritten = None

    def _output_names(self) -> list[str] | None:
        return []  # an empty file has to take the place of each that is moved

    def _state_to_save(self) -> State:
        return {"_lite/": extras(super()._state_to_save())}

    def _state_to_load(self, stored: Stored) -> State:
        if part := stored.extras():
            return super()._state_to_load(part)
        # The run got this extension when it was resumed, so an interval starts here.
        stored["_trigger"].load(self._trigger)
        return {}


class _EventFile(_GrowingFile):
    """As with the other formats, a run's first write takes the place of what was there.

    A TensorBoard that is running never goes back in a file, so the replacement has a new name.
    tensorboardX only encodes the events. Its own writer would rename keys, and queue the events
    for a thread, where a killed process loses them.
    """

    def __init__(self, owner: str, hidden: set[str], origin: float) -> None:
        self._suffix = ".chainerlite." + re.sub(r"\W", "_", owner)
        self._name = f"events.out.tfevents.{time.time():.6f}{self._suffix}"
        self._hidden = hidden
        self._origin = origin  # when the run would have begun, had it never been stopped

    def write(self, path: str, entries: list[Entry], make_room: Callable[[str], Any] = len) -> None:
        """``path`` is the folder. ``make_room`` moves aside a file that is another run's."""
        earlier = []
        if self._as_left is None:
            os.makedirs(path, exist_ok=True)
            found = [name for name in os.listdir(path) if "tfevents" in name and name != self._name]
            earlier = [name for name in found if name.endswith(self._suffix)]
            self._is_alone = found == earlier
        super().write(os.path.join(path, self._name), entries)
        for name in earlier:  # not removed: TensorBoard's Python reader would stop there for good
            if os.path.getsize(old := os.path.join(path, name)):
                make_room(old)
                open(old, "wb").close()

    def _header(self, entries: list[Entry]) -> bytes:
        header = _record(wall_time=self._origin, file_version="brain.Event:2")
        if self._is_alone:  # START makes TensorBoard forget all that it read from this folder
            header += _record(wall_time=self._origin, session_log={"status": "START"})
        return header

    def _records(self, entries: list[Entry]) -> bytes:
        return b"".join(map(self._event, entries))

    def _event(self, entry: Entry) -> bytes:
        shown = (key for key in entry if key not in self._hidden)
        return _record(
            wall_time=self._origin + entry["elapsed_time"],
            step=int(entry["iteration"]),
            summary={"value": [{"tag": str(key), "simple_value": entry[key]} for key in shown]},
        )


def _record(**fields: Any) -> bytes:
    """Returns an event as a TFRecord: its length and its bytes, each with a checksum."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    data = Event(**fields).SerializeToString()
    parts = struct.pack("<Q", len(data)), data
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)
