"""Reads the log of a run: JSON, JSON Lines, CSV or nnabla's report, whatever the file's name."""

from __future__ import annotations

import collections
import contextlib
import csv
import functools
import io
import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Literal, overload

from chainerlite._io.blame import blaming
from chainerlite._io.csv_format import (
    DecimalMarks,
    Row,
    from_cell,
    is_number,
    read_table,
    with_point,
)
from chainerlite._io.optional import needing
from chainerlite.training._statistics import by_element
from chainerlite.training.extensions._log_files import Entry
from chainerlite.training.extensions._log_report import PROGRESS_KEYS

LOG_NAMES = "log", "log.json", "log.jsonl", "log.csv", "monitoring_report.yml"
_EPOCH_LINE = r"[0-9]{1,9}:"
_NO_VALUE = "", "-", "na", "n/a", "#n/a", "none", "null"

_Entries = Iterator[tuple[str, Any]]  # each with its place, such as "line 3"


@overload
def load_log(run: str | os.PathLike[str], *, as_frame: Literal[False] = False) -> list[Entry]: ...
@overload
def load_log(run: str | os.PathLike[str], *, as_frame: bool) -> Any: ...
def load_log(run: str | os.PathLike[str], *, as_frame: bool = False) -> Any:
    """Returns the entries of a run's log, as a list of dictionaries.

    It reads each format of `LogReport`, Chainer's log and nnabla's monitoring report, in UTF-8, and
    tells them apart by their contents. nnabla counts epochs from 0, and here they count from 1. The
    unfinished last line of a run that is still going is left out.

    A CSV file may have been through a spreadsheet: it may have ``;``, a tab or ``|`` between its
    cells, decimal commas, a title and empty rows. Thousands separators are not supported.

    Args:
        run: The log, or the folder that holds it. In a folder it is the first there is of ``log``,
            ``log.json``, ``log.jsonl``, ``log.csv`` and ``monitoring_report.yml``.
        as_frame: Return a pandas DataFrame. There, as in a CSV file, a vector's elements are the
            columns ``key/0``, ``key/1`` and so on.
    """
    rows = list(read_entries(find_log(Path(run)), PROGRESS_KEYS).values())
    if not as_frame:
        return rows
    with needing("load_log(as_frame=True)", "pandas"):
        import pandas
    return pandas.DataFrame(list(map(by_element, rows)))


def read_entries(path: Path, x_keys: Collection[str]) -> dict[str, Entry]:
    """Returns them by their places. The header of CSV is the first row with one of ``x_keys``."""
    with blaming(f"{path}: ", kinds=(RecursionError, ValueError, csv.Error)):
        try:
            text = path.read_bytes().decode("utf-8-sig")  # a key may have any line break
        except UnicodeDecodeError as error:
            got = error.object[error.start]
            raise ValueError(f"needs a log in UTF-8, got the byte {got:#x}") from None
        entries = dict(_entries(text, x_keys))
        for place, entry in entries.items():
            if not isinstance(entry, dict):
                raise ValueError(f"{place}: needs keys and their values, got {entry!r:.40}")
    return entries


def find_log(path: Path) -> Path:
    if not path.is_dir():
        return path
    files = {file.name.lower(): file for file in sorted(path.iterdir()) if file.is_file()}
    for name in LOG_NAMES:
        if name in files:
            return files[name]
    has_runs = any(next(path.glob(f"*/{name}"), None) for name in LOG_NAMES)
    cure = f"name the runs in it, as {path / '*'}" if has_runs else "name the log's file itself"
    raise ValueError(f"{path}: the folder has no {' or '.join(LOG_NAMES)}; {cure}")


def _entries(text: str, x_keys: Collection[str]) -> _Entries:
    start = text.lstrip()[:1]
    if re.match(rf"\s*{_EPOCH_LINE}[ \t]*[\r\n]", text):
        return _monitoring_report(text.lstrip())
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
    wanted = {key.casefold() for key in x_keys}
    separator, table = read_table(lines, functools.partial(_rate_headers, wanted))
    (end, header), *rows = list(table) or [(0, [])]
    if not _is_header(wanted, header):
        raise ValueError(
            f"needs JSON, JSON Lines or CSV with a column {' or '.join(map(repr, x_keys))}, "
            f"got text that starts {lines[0].strip()[:40]!r}"
        )
    keys = list(map(from_cell, header))
    if _repeated(keys):  # they may differ in the spaces around them
        *_, spaced = csv.reader(lines[:end], delimiter=separator)
        keys = list(map(from_cell, spaced))
    if twice := _repeated(keys):
        raise ValueError(f"line {end}: needs each column once, got {twice[0]!r} twice")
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
            entry = {k: _value(v) for k, v in pairs if k and v.lower() not in _NO_VALUE}
            yield f"line {number}", entry


def _value(cell: str) -> Any:
    if not is_number(cell) or "," in cell:
        return from_cell(cell)
    return int(cell) if re.fullmatch(r"[-+]?\d{1,18}", cell) else float(cell)


def _repeated(keys: list[str]) -> list[str]:
    return [key for key, count in collections.Counter(keys).items() if key and count > 1]


def _is_header(wanted: set[str], cells: list[str]) -> bool:
    return len(cells) > 1 and any(cell.casefold() in wanted for cell in cells)


def _rate_headers(wanted: set[str], rows: list[Row]) -> tuple[int, int]:
    return next(((1, -i) for i, (_, cells) in enumerate(rows) if _is_header(wanted, cells)), (0, 0))


def _monitoring_report(text: str) -> _Entries:
    """nnabla's YAML has a block for each epoch, from 0. A resumed run writes some again."""
    entries: dict[int, tuple[str, Entry]] = {}
    *lines, _ = re.split(r"\r\n?|\n", text.rstrip() + "\n")
    for number, line in enumerate(lines, 1):
        key, _, value = (part.strip() for part in line.rpartition(":"))
        if re.fullmatch(_EPOCH_LINE, line.rstrip()):
            entries[int(key)] = _, entry = f"line {number}", {"epoch": int(key) + 1}
        elif key and line[0].isspace() and is_number(value):
            entry[key] = _value(value)
        elif line.strip():
            raise ValueError(
                f"line {number}: needs an epoch, or a name and a number, got {line!r:.40}"
            )
    return (entries[epoch] for epoch in sorted(entries))
