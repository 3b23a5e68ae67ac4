"""Datasets whose examples stay in a file until they are read: lines of text, and pickles."""

from __future__ import annotations

import functools
import io
import os
import pickle
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import IO, Any, Self

from chainerlite._io.files import is_path
from chainerlite.dataset import DatasetMixin


class _SharedFile:
    """A file that threads take turns at, and that each process opens again through ``reopen``.

    A forked process shares its parent's position in the file, so each would move the other's.
    """

    def __init__(self, file: Any, reopen: Callable[[], IO[Any]] | None) -> None:
        self._reopen = reopen
        self._use(file)

    def _use(self, file: Any) -> None:
        if file is None and self._reopen:
            file = self._reopen()
            weakref.finalize(self, file.close)
        self.file, self._lock, self._pid = file, threading.RLock(), os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        return _SharedFile, (None if self._reopen else self.file, self._reopen)

    def read_at(self, position: int, read: Callable[[Any], Any]) -> Any:
        if self._pid != os.getpid():
            if hasattr(self.file, "after_fork"):  # Chainer's hook for users' own readers
                self.file.after_fork()
            elif not self._reopen and _has_descriptor(self.file):
                raise ValueError(
                    "PickleDataset: a forked process needs a file that it can open again by name, "
                    f"got {self.file!r}; use open_pickle_dataset, io.BytesIO or a "
                    "MultithreadIterator"
                )
            self._use(None if self._reopen else self.file)
        with self._lock:
            self.file.seek(position)
            return read(self.file)

    def close(self) -> None:
        with self._lock:
            self.file.close()


def _has_descriptor(file: Any) -> bool:
    try:
        file.fileno()
    except (AttributeError, OSError):
        return False
    return True


def _opener(path: Any, mode: str, **options: Any) -> Callable[[], IO[Any]]:
    return functools.partial(open, os.path.abspath(path), mode, **options)


class TextDataset(DatasetMixin):
    r"""The lines of a text file, or tuples of the lines of several files side by side.

    A line keeps its line end. Only the positions of the lines are held in memory, and the dataset
    is safe to read from threads and worker processes.

    Args:
        paths: A path, or a list of the paths of files with the same number of lines.
        encoding, errors, newline: The arguments of Python's ``open``. Each is one value for all the
            files, or a list with a value for each.
        filter_func: Called with a line from each file as its arguments, when the dataset is made.
            Only the lines for which it returns True are kept. None keeps them all.

    >>> from pathlib import Path
    >>> _ = Path("words.txt").write_text("one\ntwo\nthree\n")
    >>> words = chainer.datasets.TextDataset("words.txt", filter_func=lambda line: "o" in line)
    >>> words[:]
    ['one\n', 'two\n']
    >>> words.close()
    """

    def __init__(
        self,
        paths: Any,
        encoding: Any = None,
        errors: Any = None,
        newline: Any = None,
        filter_func: Callable[..., Any] | None = None,
    ) -> None:
        self._paths = [paths] if is_path(paths) else list(paths or ())
        if not self._paths:
            raise ValueError("TextDataset: needs at least one file, got none")
        settings = _for_each(len(self._paths), encoding=encoding, errors=errors, newline=newline)
        self._files = [
            _SharedFile(None, _opener(path, "r", **options))
            for path, options in zip(self._paths, settings, strict=True)
        ]
        self._starts: list[list[int]] = [[] for _ in self._files]
        self._find_lines(filter_func)

    def _find_lines(self, keep: Callable[..., Any] | None) -> None:
        files, count = [each.file for each in self._files], 0
        while True:
            starts = [file.tell() for file in files]
            lines = [_read_line(file) for file in files]
            if not all(lines):
                break
            count += 1
            if keep is None or keep(*lines):
                for kept, start in zip(self._starts, starts, strict=True):
                    kept.append(start)
        if any(lines):
            short, long = self._paths[lines.index("")], self._paths[lines.index(max(lines))]
            raise ValueError(
                f"TextDataset: needs files with one number of lines, but {short} has {count} "
                f"and {long} has more"
            )

    def __len__(self) -> int:
        return len(self._starts[0])

    def get_example(self, idx: int) -> str | tuple[str, ...]:
        if not 0 <= idx < len(self._starts[0]):
            raise IndexError(f"TextDataset: needs an index from 0 to {len(self) - 1}, got {idx}")
        places = zip(self._files, self._starts, strict=True)
        lines = tuple([file.read_at(starts[idx], _read_line) for file, starts in places])
        return lines if len(lines) > 1 else lines[0]

    def close(self) -> None:
        """Closes the files. No example can be read afterwards."""
        for file in self._files:
            file.close()


def _for_each(count: int, **options: str | Sequence[str] | None) -> list[dict[str, Any]]:
    settings: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, given in options.items():
        values = [given] * count if given is None or isinstance(given, str) else given
        if len(values) != count:
            raise ValueError(f"TextDataset: needs one {name}, or {count} of them, got {given!r}")
        for setting, value in zip(settings, values, strict=True):
            setting[name] = value
    return settings


def _read_line(file: IO[str]) -> str:
    try:
        return file.readline()
    except UnicodeDecodeError as error:
        error.reason += f" in {file.name}; give TextDataset its encoding="
        raise


class _Closing:
    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class PickleDataset(_Closing, DatasetMixin):
    """The objects that were pickled one after another into a file, which is Chainer's format.

    Only the positions of the examples are held in memory, and the dataset is safe to read from
    threads. A worker process opens the file again by its name, so a file on disk that is compressed
    or has no name is an error there. Unpickling runs code, so open only files that you trust.

    ``reader`` is a binary file object that can seek. `open_pickle_dataset` takes a path.
    """

    def __init__(self, reader: Any) -> None:
        if not reader.seekable():
            raise ValueError(f"PickleDataset: needs a file that can seek, got {reader!r}")
        is_plain = type(reader) in (io.BufferedReader, io.BufferedRandom, io.FileIO)
        on_disk = is_plain and is_path(getattr(reader, "name", None))
        self._file = _SharedFile(reader, _opener(reader.name, "rb") if on_disk else None)
        self._positions = _find_pickles(reader)

    def __len__(self) -> int:
        return len(self._positions)

    def get_example(self, index: int) -> Any:
        return self._file.read_at(self._positions[index], pickle.load)

    def close(self) -> None:
        """Closes the file. No example can be read afterwards."""
        self._file.close()


def _find_pickles(reader: Any) -> list[int]:
    positions: list[int] = []
    reader.seek(0)
    while True:
        position = reader.tell()
        try:
            pickle.load(reader)
        except (EOFError, pickle.UnpicklingError) as error:
            if isinstance(error, EOFError) and reader.tell() == position:
                return positions
            raise pickle.UnpicklingError(
                f"PickleDataset: {getattr(reader, 'name', 'the file')} is damaged or cut short "
                f"after {len(positions)} examples, at byte {position}: {error}"
            ) from None
        positions.append(position)


class PickleDatasetWriter(_Closing):
    """Writes examples to a file, for a `PickleDataset` to read.

    ``writer`` is a binary file object, and ``protocol`` is the version of pickle's format.
    `open_pickle_dataset_writer` takes a path.
    """

    def __init__(self, writer: Any, protocol: int = pickle.HIGHEST_PROTOCOL) -> None:
        self._writer = writer
        self._protocol = protocol

    def write(self, x: Any) -> None:
        """Adds the example ``x``. If it cannot be pickled, none of it is written."""
        self._writer.write(pickle.dumps(x, self._protocol))

    def flush(self) -> None:
        """Lets readers see the examples so far."""
        if hasattr(self._writer, "flush"):
            self._writer.flush()

    def close(self) -> None:
        """Closes the file."""
        self._writer.close()


def open_pickle_dataset(path: Any) -> PickleDataset:
    """Returns the `PickleDataset` in the file ``path``. Close it, or use it in a ``with`` block.

    >>> with chainer.datasets.open_pickle_dataset_writer("examples.pkl") as writer:
    ...     writer.write({"words": [4, 8], "label": 1})
    >>> with chainer.datasets.open_pickle_dataset("examples.pkl") as examples:
    ...     examples[0]
    {'words': [4, 8], 'label': 1}
    """
    file = open(path, "rb")  # noqa: SIM115
    try:
        dataset = PickleDataset(file)
    except BaseException:
        file.close()
        raise
    weakref.finalize(dataset._file, file.close)
    return dataset


def open_pickle_dataset_writer(
    path: Any, protocol: int = pickle.HIGHEST_PROTOCOL
) -> PickleDatasetWriter:
    """Returns a `PickleDatasetWriter` to the file ``path``, which is emptied if it exists.

    ``protocol`` is the version of pickle's format. Close the writer, or use it in a ``with`` block.
    """
    # Not under a temporary name: scripts flush and read the file while the writer is open.
    return PickleDatasetWriter(open(path, "wb"), protocol)
