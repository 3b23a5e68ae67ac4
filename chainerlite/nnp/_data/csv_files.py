"""The rows and numbers of a CSV file, as Neural Network Console and spreadsheets write them."""

from __future__ import annotations

import contextlib
import csv
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.utils._csv import (
    DECIMAL_COMMA,
    MAYBE_THOUSANDS,
    SEPARATORS,
    Row,
    read_rows,
)

_FIRST_LINES = 50  # from which the separator and the header are told


@contextlib.contextmanager
def reading(path: Path, encoding: str, fit: Callable[[list[Row]], Any]) -> Iterator[Iterator[Row]]:
    """Yields the rows that are not blank. Every error in the block names the file.

    The separator is the one under which ``fit`` of the first rows is greatest.
    """
    with blaming(str(path), csv.Error):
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


def is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return DECIMAL_COMMA.fullmatch(cell) is not None
    return "_" not in cell


class Numbers:
    """Reads the numbers of one file, which all have a decimal point or all a decimal comma."""

    def __init__(self) -> None:
        self._seen: dict[str, str] = {}  # the place of the first number in each style

    def read(self, line: int, cells: list[str]) -> list[float]:
        """Raises ValueError if a cell is not a number."""
        text = "".join(cells)
        if "." in text and "point" not in self._seen:
            self._note("point", line, next(cell for cell in cells if "." in cell))
        if "," in text:
            for cell in filter(DECIMAL_COMMA.fullmatch, cells):
                self._note("unsure" if MAYBE_THOUSANDS.fullmatch(cell) else "comma", line, cell)
            cells = [cell.replace(",", ".") for cell in cells]
        if "_" in text:  # Python alone takes 1_0 for a number
            raise ValueError(text)
        return list(map(float, cells))

    def _note(self, style: str, line: int, cell: str) -> None:
        if style not in self._seen:
            self._seen[style] = f"line {line}: {cell!r}"

    def expect_one_style(self) -> None:
        seen, cure = self._seen, "save the numbers as in 1234.5"
        if "comma" in seen and "point" in seen:
            raise NnpError(f"{seen['point']} has a point, and {seen['comma']} a comma; {cure}")
        if "unsure" in seen and "comma" not in seen:
            raise NnpError(f"{seen['unsure']} may have a decimal comma or be in thousands; {cure}")


def read_matrix(path: Path, encoding: str) -> list[list[float]]:
    """Reads a file that has numbers alone."""
    numbers = Numbers()
    matrix: list[list[float]] = []
    with reading(path, encoding, _all_numbers) as rows:
        for line, cells in rows:
            while not cells[-1]:
                cells.pop()
            if matrix and len(cells) != len(matrix[0]):
                raise NnpError(f"line {line}: needs {len(matrix[0])} numbers, got {len(cells)}")
            try:
                matrix.append(numbers.read(line, cells))
            except ValueError:
                got = next(itertools.filterfalse(is_number, cells))
                raise NnpError(f"line {line}: needs numbers alone, got {got!r:.60}") from None
        numbers.expect_one_style()
        if not matrix:
            raise NnpError("needs rows of numbers, got none")
    return matrix


def _all_numbers(rows: list[Row]) -> tuple[bool, int]:
    found = [is_number(cell) for _, cells in rows[:2] for cell in cells if cell]
    return bool(found) and all(found), sum(found)
