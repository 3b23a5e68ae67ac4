"""Snapshots of a whole job, in one file for each set of ranks that hold the same model.

The lowest rank of a set writes its own entries under the usual keys. Under ``_lite/rank:N`` it
adds those in which rank N differs, such as the order of its examples and its random state.
"""

from __future__ import annotations

import functools
import hashlib
import io
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from chainerlite._io.state import State, Stateful, Stored
from chainerlite.distributed.communicators import CommunicatorBase, _expect_communicator
from chainerlite.distributed.extensions._common_snapshot import in_common, load_newest
from chainerlite.serializer import Deserializer
from chainerlite.serializers._any_format import load
from chainerlite.training._resuming import fresh_resumption
from chainerlite.training._trainer import Trainer
from chainerlite.training.extensions._snapshot import _Snapshot, users_extensions

_CALL = "multi_node_snapshot"


def multi_node_snapshot(
    comm: CommunicatorBase, snapshot: Any, replica_sets: Iterable[int | Iterable[int]] = ()
) -> _MultiNodeSnapshot:
    """Returns an extension that does for the whole job what `snapshot` does for one process.

    By default rank 0 writes one file, such as ``snapshot_iter_100.0``. Beside its own trainer, that
    holds under ``_lite/rank:N`` whatever differs on rank N, such as the order of its examples and
    its random state.

    A job resumes with the same number of ranks. With ``autoload=True``, only a rank that wrote a
    file needs to see it, and the job goes on from the last snapshot that every set can read. If
    there are files and none will do, every rank raises. One file also serves
    ``load_npz(file, trainer)`` on every rank.

    With ``snapshot_on_signal``, the ranks agree on the iteration after which they save and stop,
    whichever of them gets the Ctrl-C or SIGTERM. What ``snapshot_on_error`` saves has only the
    writer's state, since a rank that fails cannot ask the others. A run that goes on from that is
    not the unbroken one.

    Args:
        comm: What `create_communicator` returned.
        snapshot: What `snapshot` or `snapshot_object` returned.
        replica_sets: Sets of ranks, and single ranks, that get a file of their own. The ranks that
            are not listed are one more set. The lowest of each writes, and adds ``.RANK`` to the
            name.
    """
    _expect_communicator(_CALL, comm)
    if type(snapshot) is not _Snapshot:
        raise TypeError(f"{_CALL}: needs what extensions.snapshot returns, got {snapshot!r}")
    sets = [list(each) if isinstance(each, Iterable) else [each] for each in replica_sets]
    listed = [comm._expect_rank(_CALL, "a replica", rank) for each in sets for rank in each]
    if len(set(listed)) < len(listed):
        raise ValueError(f"{_CALL}: needs each rank in one replica set at most, got {sets}")
    sets.append([rank for rank in range(comm.size) if rank not in listed])
    return _MultiNodeSnapshot(comm, snapshot, next(each for each in sets if comm.rank in each))


class _MultiNodeSnapshot(_Snapshot):  # its name is a key in ChainerMN's snapshots
    def __init__(self, comm: CommunicatorBase, snapshot: _Snapshot, replicas: list[int]) -> None:
        vars(self).update(vars(snapshot))
        self.comm, self.is_master = comm, comm.rank == min(replicas)
        self._replicas = comm.split(min(replicas), comm.rank)
        self._suffix = f".{min(replicas)}"
        if not callable(self.filename):
            self.filename += self._suffix
        self._of_replicas: dict[str, np.ndarray] = {}
        self._on_disk: list[str] = []  # the files that no pruning has followed yet

    # Saving

    def __call__(self, trainer: Trainer) -> None:
        wanted = self.is_master and (self.condition is None or self.condition())
        if self._replicas._meet(_CALL, bool(wanted))[0]:
            self._save_together(trainer, self._make_snapshot)
        if self._replicas.size < self.comm.size:
            mine = [name.removesuffix(self._suffix) for name in self._on_disk]
            for name in in_common(self.comm, _CALL, mine if self.is_master else None)[-1:]:
                if self.is_master:
                    del self._on_disk[: mine.index(name) + 1]
                    super()._prune(trainer, name + self._suffix)

    def _prune(self, trainer: Trainer, newest: str) -> None:
        if self._replicas.size == self.comm.size:
            super()._prune(trainer, newest)
        elif newest in self._files(trainer).written:  # older ones stay until every set has this
            self._on_disk.append(newest)

    def _output_names(self) -> list[str] | None:
        return super()._output_names() if self.is_master else None

    def _save_together(self, trainer: Trainer, save: Any) -> None:
        arrays = self._arrays(trainer)
        digests = {key: _digest(array) for key, array in arrays.items()}
        masters = self._replicas._bcast(_CALL, digests, 0)
        prefix = f"{_part(self.comm.rank)}/"
        own = {prefix + key: x for key, x in arrays.items() if digests[key] != masters.get(key)}
        if (gathered := self._replicas._gather(_CALL, own, 0)) is not None:
            self._of_replicas = {key: x for each in gathered for key, x in each.items()}
            try:
                save(trainer)
            finally:
                self._of_replicas = {}

    def _arrays(self, trainer: Trainer) -> dict[str, np.ndarray]:
        return super()._arrays(trainer) | self._of_replicas

    def _name(self, trainer: Trainer) -> str:
        return super()._name(trainer) + (self._suffix if callable(self.filename) else "")

    def on_error(self, trainer: Trainer, exc: BaseException, tb: Any) -> None:
        if self.is_master:  # alone, as the others know nothing of the error
            super().on_error(trainer, exc, tb)

    def _agree_on_signal(self, number: int | None) -> int | None:
        """A signal may reach the ranks in different iterations, or reach only one."""
        return max(self.comm._meet("looking for a signal", number or 0)) or None

    def _save_before_stopping(self, trainer: Trainer) -> None:
        self._save_together(trainer, self._save_out_of_turn)
        self.finalize()
        self.comm._meet(_CALL)  # the first rank to stop ends them all

    # Resuming

    def _view_of_snapshot(self, deserializer: Deserializer) -> Deserializer:
        """Has a load of the trainer take this rank's entries, also if it is made by hand."""
        return _RankView(deserializer, deserializer[_part(self.comm.rank)])

    def _load_latest(self, trainer: Trainer, is_early: bool) -> str | None:
        files, saved = self._files(trainer), None
        if self.is_master:
            saved = [name.removesuffix(self._suffix) for name in files.of_the_newest_run()]
        target = _Viewed(self, trainer if self._target is None else self._target, "")
        read: list[io.BytesIO] = []  # the last that was tried

        def load_file(name: str) -> None:
            files.bad.add(name := name + self._suffix)
            read[:] = [self._read(files.path(name))]
            self._load_if_finite(read[0], trainer, target)

        files.bad.clear()
        if (found := load_newest(self.comm, _CALL, saved, load_file)) is None:
            return None
        files.bad.remove(found := found + self._suffix)
        if is_early and self._target is None and (run := fresh_resumption(trainer)):
            for path, extension in users_extensions(trainer):
                again = functools.partial(load, read[0], _Viewed(self, extension, path))
                run.after_initializing.append(again)
        return found

    def _read(self, path: str) -> io.BytesIO:
        """Only the rank that wrote the file needs to see it."""
        contents: bytes | OSError = b""
        if self.is_master:
            try:
                with open(path, "rb") as opened:
                    contents = opened.read()
            except OSError as error:
                contents = error
        if isinstance(contents := self._replicas._bcast(_CALL, contents, 0), OSError):
            raise contents
        file = io.BytesIO(contents)
        file.name = path  # for the messages
        return file


def _part(rank: int) -> str:
    return f"_lite/rank:{rank}"


def _digest(array: np.ndarray) -> Any:
    contents = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    return array.dtype.str, array.shape, hashlib.sha256(contents).digest()


class _RankView(Deserializer):
    """Loads each entry from a rank's own part of a file if it is there, else from the shared."""

    def __init__(self, shared: Any, own: Any) -> None:
        self._shared, self._own = shared, own

    def __getitem__(self, key: str) -> Self:
        return type(self)(self._shared[key], self._own[key])

    def _holder(self, key: str) -> Any:
        ignored = hasattr(self._shared, "_ignores") and self._shared._ignores(
            self._shared.path + key.lstrip("/")
        )
        return self._own if not ignored and self._own._holds(key) else self._shared

    def __call__(self, key: str, value: Any) -> Any:
        return self._holder(key)(key, value)

    def _holds(self, key: str) -> bool:
        return self._holder(key)._holds(key)

    def _naming(self, key: str) -> Any:
        return self._holder(key)._naming(key)


class _Viewed(Stateful):
    """An object that loads through a `_RankView`, from below ``path``."""

    def __init__(self, snapshot: _MultiNodeSnapshot, target: Any, path: str) -> None:
        self._view, self._target, self._path = snapshot._view_of_snapshot, target, path

    def _state_to_load(self, stored: Stored) -> State:
        stored = stored.through(self._view(stored.source))
        (stored[self._path] if self._path else stored).load(self._target)
        return {}
