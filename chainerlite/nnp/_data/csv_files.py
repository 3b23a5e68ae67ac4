"""The rows and numbers of a CSV file, as Neural Network Console and spreadsheets write them."""

from __future__ import annotations

import contextlib
import csv
import itertools
from collections.abc import Iterator
from pathlib import Path

from chainerlite._io.csv_format import DecimalMarks, Rating, Row, is_number, read_table, with_point
from chainerlite.nnp._errors import NnpError, blaming


@contextlib.contextmanager
def reading(path: Path, encoding: str, rate: Rating) -> Iterator[Iterator[Row]]:
    """Yields the rows that `read_table` gives. Every error in the block names the file."""
    with blaming(path, csv.Error, ValueError):
        try:
            with open(path, encoding=encoding, newline="") as file:
                first = file.readline().removeprefix("\ufeff")
                yield read_table(itertools.chain([first], file), rate)[1]
        except UnicodeError as error:
            raise NnpError(
                f"it is not in the encoding {encoding!r} ({getattr(error, 'reason', error)}); name "
                "its own, as in Options(encoding='cp932'), or save it as UTF-8"
            ) from None
        except OSError as error:
            raise NnpError(error.strerror or str(error)) from None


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


def is_matrix(path: Path, encoding: str) -> bool:
    """Says whether it starts with numbers, where a dataset has its header."""
    with reading(path, encoding, _all_numbers) as rows:
        return bool(_all_numbers(list(itertools.islice(rows, 1)))[0])


def _all_numbers(rows: list[Row]) -> tuple[int, int, int]:
    """A title has one cell. Above a single column, it cannot be told from a header."""
    titles = itertools.takewhile(lambda row: not (any(row[1][1:]) or is_number(row[1][0])), rows)
    start = len(list(titles))
    if not any(any(cells[1:]) for _, cells in rows[start : start + 1]):
        start = 0
    found = [is_number(cell) for _, cells in rows[start : start + 2] for cell in cells if cell]
    return bool(found) and all(found), sum(found), -start
