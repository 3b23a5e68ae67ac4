"""The formats of a log. Each encodes an entry once, however often the file is written."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable
from typing import Any

from chainerlite._io.csv_format import as_cell, encoded
from chainerlite._io.files import append, replacing
from chainerlite._io.state import as_builtin
from chainerlite.training._statistics import by_element

Entry = dict[str, Any]


def without_nan(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class LogFile:
    def __init__(self, strict_json: bool) -> None:
        self._strict_json = strict_json

    def write(self, path: str, entries: list[Entry]) -> None:
        """Makes the file hold these entries."""
        raise NotImplementedError

    def contents(self, entries: list[Entry]) -> bytes:
        """Returns what a file of these entries holds."""
        raise NotImplementedError

    def finish(self, entries: list[Entry]) -> None:
        """Called when training ends."""

    def _json(self, entry: Entry, indent: int | None = None) -> str:
        value = without_nan(entry) if self._strict_json else entry
        return json.dumps(value, indent=indent, default=as_builtin)


class JsonFile(LogFile):
    """Chainer's array. It ends in a bracket, so it is replaced and never appended to.

    Scripts edit entries after they were logged. Each write looks for that in the latest ones, and
    `finish` in the rest.
    """

    _WATCHED = 500

    def __init__(self, strict_json: bool) -> None:
        super().__init__(strict_json)
        self._forget()

    def _forget(self) -> None:
        self._encoded: list[Entry] = []  # copies
        self._text = bytearray()

    def write(self, path: str, entries: list[Entry]) -> None:
        self._path, contents = path, self.contents(entries)
        with replacing(path) as file:
            file.write(contents)

    def contents(self, entries: list[Entry]) -> bytes:
        if self._was_edited(entries, slice(-self._WATCHED, None)):
            self._forget()
        for entry in entries[len(self._encoded) :]:
            text = "\n" + self._json(entry, indent=4)
            self._text += ("," * bool(self._text) + text.replace("\n", "\n    ")).encode()
            self._encoded.append(dict(entry))
        return b"".join([b"[", self._text, b"\n]" if entries else b"]"])

    def finish(self, entries: list[Entry]) -> None:
        if self._was_edited(entries, slice(-self._WATCHED)):
            self._forget()
            self.write(self._path, entries)

    def _was_edited(self, entries: list[Entry], part: slice) -> bool:
        part = slice(*part.indices(len(self._encoded)))
        try:
            return entries[part] != self._encoded[part]
        except ValueError:  # an array has been put in the place of another
            return True


class _GrowingFile(LogFile):
    """New entries are appended. At the first write of a run, the file is replaced."""

    _count = 0
    _last: Entry | None = None
    _as_left: tuple[str, int] | None = None  # the path and the size

    def write(self, path: str, entries: list[Entry]) -> None:
        is_as_left = os.path.isfile(path) and (path, os.path.getsize(path)) == self._as_left
        goes_on = 0 < self._count <= len(entries) and entries[self._count - 1] is self._last
        self._as_left = None
        if is_as_left and not (entries or self._count):
            pass
        elif is_as_left and goes_on and self._can_append(new := entries[self._count :]):
            append(path, self._records(new))
        else:
            with replacing(path) as file:
                file.write(self.contents(entries))
        self._count, self._last = len(entries), entries[-1] if entries else None
        self._as_left = path, os.path.getsize(path)

    def contents(self, entries: list[Entry]) -> bytes:
        return self._header(entries) + self._records(entries)

    def _can_append(self, entries: list[Entry]) -> bool:
        return True

    def _header(self, entries: list[Entry]) -> bytes:
        return b""

    def _records(self, entries: list[Entry]) -> bytes:
        raise NotImplementedError


class JsonLinesFile(_GrowingFile):
    def _records(self, entries: list[Entry]) -> bytes:
        return "".join(self._json(entry) + "\n" for entry in entries).encode()


class CsvFile(_GrowingFile):
    """A key that first appears late gets its column, which means writing the file again."""

    _columns: dict[str, None]

    def _can_append(self, entries: list[Entry]) -> bool:
        return all(by_element(entry).keys() <= self._columns.keys() for entry in entries)

    def _header(self, entries: list[Entry]) -> bytes:
        self._columns = {key: None for entry in entries for key in by_element(entry)}
        return self._rows([self._columns] if entries else [])

    def _records(self, entries: list[Entry]) -> bytes:
        return self._rows(map(by_element(entry).get, self._columns) for entry in entries)

    def _rows(self, rows: Iterable[Iterable[Any]]) -> bytes:
        return encoded(map(as_cell, row) for row in rows)


FORMATS: dict[str, type[LogFile]] = {"json": JsonFile, "jsonl": JsonLinesFile, "csv": CsvFile}
