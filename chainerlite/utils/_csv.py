"""CSV as spreadsheets write and read it: its separators, its decimal commas and its formulas."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

Row: TypeAlias = tuple[int, list[str]]  # the number of its line, and its cells

SEPARATORS = ",;\t|"
DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_rows(lines: Iterable[str], separator: str, skipped: int = 0) -> Iterator[Row]:
    """Yields the rows that are not blank. ``skipped`` lines came before the first."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := list(map(str.strip, row))):
            yield skipped + reader.line_num, cells


def encoded(rows: Iterable[Iterable[Any]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def _is_formula(text: str) -> bool:
    return text.lstrip().startswith(("=", "+", "-", "@"))


def as_cell(value: Any) -> Any:
    """Puts a quote before text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and _is_formula(value) else value


def from_cell(cell: str) -> str:
    """Undoes `as_cell`."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell
