"""Reads the log of a run: Chainer's JSON array, JSON Lines or CSV, whatever the file's name."""

from __future__ import annotations

import collections
import contextlib
import csv
import io
import json
import math
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from chainerlite.training._statistics import by_element
from chainerlite.utils._csv import SEPARATORS, DecimalMarks, Row, from_cell, read_rows, with_point

_NAMES = "log", "log.json", "log.jsonl", "log.csv"
_NO_VALUE = "", "-", "na", "n/a", "#n/a", "none", "null"

_Entries = Iterator[tuple[str, Any]]  # each with its place, such as "line 3"


class Log:
    """The entries of a file, or of the log in a folder. Every error names the file.

    Args:
        x_keys: The header of a CSV file is the first row that has one of these.
    """

    def __init__(self, run: str, x_keys: Collection[str]) -> None:
        self.path = _find(Path(run))
        self._columns: dict[str, dict[str, Any]] = {}  # for each key, the value at each place
        try:
            text = self.path.read_bytes().decode("utf-8-sig")  # a key may have any line break
            for place, entry in _entries(text, x_keys):
                if not isinstance(entry, dict):
                    raise ValueError(f"{place}: needs keys and their values, got {entry!r:.40}")
                for key, value in by_element(entry).items():
                    self._columns.setdefault(key, {})[place] = value
        except UnicodeDecodeError as error:
            got = f"the byte {error.object[error.start]:#x}"
            raise ValueError(f"{self}: needs a log in UTF-8, got {got}") from None
        except (RecursionError, ValueError, csv.Error) as error:
            raise ValueError(f"{self}: {error}") from None
        self._alike = collections.defaultdict(list)
        for key in self._columns:
            self._alike[key.casefold()].append(key)
        if not self._columns:
            raise ValueError(f"{self}: the log has no entries")

    def __str__(self) -> str:
        return str(self.path)

    @property
    def is_named_log(self) -> bool:
        return self.path.name.lower() in _NAMES

    def numeric_keys(self) -> list[str]:
        columns = self._columns.items()
        return [key for key, c in columns if any(_number(v) is not None for v in c.values())]

    def spelling(self, key: str) -> str | None:
        """Returns the key as this log has it, which may be in another letter case."""
        if key in self._columns:
            return key
        alike = self._alike.get(key.casefold(), [])
        return alike[0] if len(alike) == 1 else None

    def points(self, *keys: str) -> list[tuple[float, ...]]:
        """Returns the values of the keys, for each entry that has them all."""
        first, *others = columns = [self._numbers(key) for key in keys]
        places = (place for place in first if all(place in other for other in others))
        return [tuple(column[place] for column in columns) for place in places]

    def _numbers(self, key: str) -> dict[str, float]:
        name, numbers = self.spelling(key), {}
        for place, value in self._columns[name].items() if name is not None else ():
            if (number := _number(value)) is None:
                needs = f"{name!r} needs a number such as 1234.5"
                raise ValueError(f"{self}: {place}: {needs}, got {value!r:.40}")
            numbers[place] = number
        return numbers


def _number(value: Any) -> float | None:
    try:
        return math.nan if value is None else float(value)  # strict_json writes NaN as null
    except (OverflowError, TypeError, ValueError):
        return None


def _find(path: Path) -> Path:
    if not path.is_dir():
        return path
    files = {file.name.lower(): file for file in sorted(path.iterdir()) if file.is_file()}
    for name in _NAMES:
        if name in files:
            return files[name]
    raise ValueError(f"{path}: the folder has no {' or '.join(_NAMES)}; name the log's file itself")


def _entries(text: str, x_keys: Collection[str]) -> _Entries:
    start = text.lstrip()[:1]
    if start not in ("[", "{"):
        return iter(_csv_entries(text, x_keys) if start else ())
    try:
        if start == "[":
            return ((f"entry {i}", entry) for i, entry in enumerate(_json(text, 1), 1))
        return iter(list(_json_lines(text)))
    except ValueError:
        with contextlib.suppress(ValueError, csv.Error):  # its first key may start with a bracket
            return iter(_csv_entries(text, x_keys))
        raise


def _json(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise ValueError(
            f"line {line}: needs a JSON array of entries, or an entry on each line ({error.msg})"
        ) from None


def _json_lines(text: str) -> _Entries:
    lines = re.split(r"\r\n?|\n", text)
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield f"line {number}", _json(line, number)
        except ValueError:
            if number == 1 or number < len(lines):  # the last may be being written just now
                raise


def _csv_entries(text: str, x_keys: Collection[str]) -> list[tuple[str, Any]]:
    limit = csv.field_size_limit(min(len(text) + 1, 2**31 - 1))  # a logged text has any length
    try:
        return list(_csv_rows(text, x_keys))
    finally:
        csv.field_size_limit(limit)


def _csv_rows(text: str, x_keys: Collection[str]) -> _Entries:
    lines = io.StringIO(text, newline="").readlines()
    start, separator = _find_header(lines, x_keys)
    (_, header), *rows = read_rows(lines[start:], separator, start)
    keys = list(map(from_cell, header))
    if _repeated(keys):  # they may differ in the spaces around them
        keys = list(map(from_cell, next(csv.reader(lines[start:], delimiter=separator))))
    if twice := _repeated(keys):
        raise ValueError(f"line {start + 1}: needs each column once, got {twice[0]!r} twice")
    is_unfinished = rows and rows[-1][0] == len(lines) and not text.endswith(("\n", "\r"))
    if is_unfinished and len(rows[-1][1]) < len(keys):
        rows.pop()  # it is being written just now
    marks = DecimalMarks()
    for number, row in rows:
        marks.note(number, row)
    try:
        has_commas = marks.are_commas()  # a 1,234 in doubt is refused only if it is to be drawn
    except ValueError:
        if separator != ",":
            raise
        has_commas = False  # as LogReport writes its numbers, beside a text such as "1,5"
    for number, row in rows:
        if any(row[len(keys) :]):
            raise ValueError(f"line {number}: needs {len(keys)} columns, got {len(row)}")
        if row != header:
            cells = map(with_point, row) if has_commas else row
            pairs = zip(keys, cells, strict=False)
            yield f"line {number}", {k: v for k, v in pairs if k and v.lower() not in _NO_VALUE}


def _repeated(keys: list[str]) -> list[str]:
    return [key for key, count in collections.Counter(keys).items() if key and count > 1]


def _find_header(lines: list[str], x_keys: Collection[str]) -> tuple[int, str]:
    """Returns the index of its first line, and the separator that it has."""
    wanted = {key.casefold() for key in x_keys}

    def is_header(rows: Iterator[Row]) -> bool:
        _, cells = next(rows, (0, []))
        return len(cells) > 1 and any(cell.casefold() in wanted for cell in cells)

    for separator in SEPARATORS if lines[0].strip() else ():  # a key may go on for several lines
        if is_header(read_rows(lines, separator)):
            return 0, separator
    for index, line in enumerate(lines):
        for separator in SEPARATORS:
            if is_header(read_rows([line], separator)):
                return index, separator
    raise ValueError(
        f"needs JSON, JSON Lines or CSV with a column {' or '.join(map(repr, x_keys))}, "
        f"got text that starts {lines[0].strip()[:40]!r}"
    )
