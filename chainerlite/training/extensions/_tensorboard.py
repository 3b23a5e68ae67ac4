"""TensorBoardReport, which keeps a log in the form that TensorBoard reads."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from chainerlite._io.files import InUseError, append
from chainerlite._io.optional import needing
from chainerlite._io.state import State, Stored, extras
from chainerlite.reporter import DictSummary
from chainerlite.training._folder import make_room
from chainerlite.training._resuming import iteration_of
from chainerlite.training._statistics import by_element
from chainerlite.training._trainer import Trainer
from chainerlite.training.extensions._log_files import Entry, _GrowingFile
from chainerlite.training.extensions._log_report import PROGRESS_KEYS, LogReport, progress


class TensorBoardReport(LogReport):
    """Writes what a `LogReport` would log as TensorBoard's scalars. It needs tensorboardX.

    It runs in every iteration, and needs no LogReport beside it. A tag is the key, or ``key/0``,
    ``key/1`` and so on for a vector. A step is the iteration, a value is rounded to float32, and
    the relative time leaves out the pauses before resumes. It also writes what the trainer's
    `MetricPlot` and `ParameterHistograms` draw. Each entry is in the file as soon as it is logged.

    The entries are part of a snapshot. A resumed run writes them and its pictures to a new file, so
    each step appears once and what was logged after the snapshot is gone. A fresh run moves the
    earlier run's events into a subfolder, where TensorBoard shows them as another run. An empty
    file stays under each old name, and the files of other writers are not touched. A TensorBoard
    that is running follows this, but expects one writer in a folder.

    Args:
        keys: The keys to write. With None, all that a log would have. ``epoch`` and
            ``elapsed_time`` get a chart only if they are named here.
        log_dir: A folder inside ``trainer.out``, or an absolute path. With None it is
            ``trainer.out``. Give a second writer a folder of its own.
        trigger, postprocess, statistics, log_remainder: As for `LogReport`.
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

    def _entry(self, trainer: Trainer, summary: DictSummary) -> Entry:
        # A postprocess may have added text, or taken the iteration out.
        scalars = DictSummary() << by_element(super()._entry(trainer, summary))
        return scalars.compute_mean() | progress(trainer)

    def _write(self, trainer: Trainer) -> None:
        if self._file is None:
            hidden = {*PROGRESS_KEYS} - {*(self._keys or ())}
            origin = time.time() - trainer.elapsed_time
            self._file = _EventFile(self.name or self.default_name, hidden, origin)
            self._file.belongs_to(getattr(trainer, "_run", ""), iteration_of(trainer))
        assert isinstance(self._file, _EventFile)
        self._unwritten = folder = os.path.join(trainer.out, self._log_dir)
        with contextlib.suppress(InUseError):
            self._file.write(folder, self._log, functools.partial(make_room, trainer))
            self._unwritten = None

    def _add_picture(self, trainer: Trainer, tag: str, **value: Any) -> None:
        """Takes an ``image`` or a ``histo``, in the fields of TensorBoard's message."""
        if self._file is None:
            self._write(trainer)
        assert isinstance(self._file, _EventFile)
        self._file.add_picture(iteration_of(trainer), trainer.elapsed_time, {"tag": tag, **value})
        self._write(trainer)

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

    Pictures are too large for a snapshot. A resumed run takes them from its last file.
    """

    _mark, _last_step = "", 0  # in the names of the run's files; of the pictures that still hold
    _unwritten = b""  # pictures

    def __init__(self, owner: str, hidden: set[str], origin: float) -> None:
        self._suffix = ".chainerlite." + re.sub(r"\W", "_", owner)
        self._name = f"events.out.tfevents.{time.time():.6f}{self._suffix}"
        self._hidden = hidden
        self._origin = origin  # when the run would have begun, had it never been stopped

    def belongs_to(self, run: str, iteration: int) -> None:
        self._mark, self._last_step = "." + re.sub(r"\W", "_", run) if run else "", iteration
        self._name = self._name.removesuffix(self._suffix) + self._mark + self._suffix

    def add_picture(self, step: int, seconds: float, value: dict[str, Any]) -> None:
        summary, self._last_step = {"value": [value]}, step
        self._unwritten += _record(wall_time=self._origin + seconds, step=step, summary=summary)

    def contents(self, entries: list[Entry]) -> bytes:
        return super().contents(entries) + b"".join(_pictures_in(self._source, self._last_step))

    def write(self, path: str, entries: list[Entry], make_room: Callable[[str], Any] = len) -> None:
        """``path`` is the folder. ``make_room`` moves aside a file that is another run's."""
        earlier, self._source = [], (file := os.path.join(path, self._name))
        if self._as_left is None:
            os.makedirs(path, exist_ok=True)
            found = [name for name in os.listdir(path) if "tfevents" in name and name != self._name]
            earlier = [name for name in found if name.endswith(self._suffix)]
            self._is_alone = found == earlier
            own = [os.path.join(path, n) for n in earlier if n.endswith(self._mark + self._suffix)]
            if self._mark and not os.path.exists(file):
                self._source = max(filter(os.path.getsize, own), default=file)
        super().write(file, entries)
        if self._unwritten:
            append(file, self._unwritten)
            self._unwritten, self._as_left = b"", (file, os.path.getsize(file))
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


def _pictures_in(path: str, last_step: int) -> Iterator[bytes]:
    """Yields the records of images and histograms, up to the first that is torn."""
    from google.protobuf.message import DecodeError
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        size = os.path.getsize(path)
        while len(head := file.read(12)) == 12:
            length, checksum = struct.unpack("<QI", head)
            if checksum != masked_crc32c(head[:8]) or file.tell() + length + 4 > size:
                return
            record = head + file.read(length + 4)
            with contextlib.suppress(DecodeError):
                event = Event.FromString(record[12:-4])
                kinds = {value.WhichOneof("value") for value in event.summary.value}
                if event.step <= last_step and kinds & {"image", "histo"}:
                    yield record
