"""The rows and numbers of a CSV file, as Neural Network Console and spreadsheets write them."""

from __future__ import annotations

import contextlib
import csv
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.utils._csv import SEPARATORS, DecimalMarks, Row, is_number, read_rows, with_point

_FIRST_LINES = 50  # from which the separator and the header are told


@contextlib.contextmanager
def reading(path: Path, encoding: str, fit: Callable[[list[Row]], Any]) -> Iterator[Iterator[Row]]:
    """Yields the rows that are not blank. Every error in the block names the file.

    The separator is the one under which ``fit`` of the first rows is greatest.
    """
    with blaming(str(path), csv.Error, ValueError):
        try:
            with open(path, encoding=encoding, newline="") as file:
                first = list(itertools.islice(file, _FIRST_LINES))
                first[:1] = [line.removeprefix("\ufeff") for line in first[:1]]
                separator = max(SEPARATORS, key=lambda each: fit(_sample(first, each)))
                yield read_rows(itertools.chain(first, file), separator)
        except UnicodeError as error:
            raise NnpError(
                f"it is not in the encoding {encoding!r} ({getattr(error, 'reason', error)}); name "
                "its own, as in Options(encoding='cp932') or --encoding cp1252, or save it as UTF-8"
            ) from None
        except OSError as error:
            raise NnpError(error.strerror or str(error)) from None


def _sample(lines: list[str], separator: str) -> list[Row]:
    try:
        return list(read_rows(lines, separator))
    except csv.Error:  # the wrong separator makes one huge cell of a long line
        return []


def read_numbers(line: int, cells: list[str], marks: DecimalMarks) -> list[float]:
    """Raises ValueError if a cell is not a number."""
    marks.note(line, cells)
    if "_" in (text := "".join(cells)):
        raise ValueError(text)
    return list(map(float, map(with_point, cells) if "," in text else cells))


def read_matrix(path: Path, encoding: str) -> list[list[float]]:
    """Reads a file that has numbers alone."""
    marks = DecimalMarks()
    matrix: list[list[float]] = []
    with reading(path, encoding, _all_numbers) as rows:
        for line, cells in rows:
            while not cells[-1]:
                cells.pop()
            if matrix and len(cells) != len(matrix[0]):
                raise NnpError(f"line {line}: needs {len(matrix[0])} numbers, got {len(cells)}")
            try:
                matrix.append(read_numbers(line, cells, marks))
            except ValueError:
                got = next(itertools.filterfalse(is_number, cells))
                raise NnpError(f"line {line}: needs numbers alone, got {got!r:.60}") from None
        marks.expect_no_doubt()
        if not matrix:
            raise NnpError("needs rows of numbers, got none")
    return matrix


def _all_numbers(rows: list[Row]) -> tuple[bool, int]:
    found = [is_number(cell) for _, cells in rows[:2] for cell in cells if cell]
    return bool(found) and all(found), sum(found)
