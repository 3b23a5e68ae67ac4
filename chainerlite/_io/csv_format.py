"""CSV as spreadsheets write and read it: its separators, its decimal commas and its formulas."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

Row: TypeAlias = tuple[int, list[str]]  # the number of its line, and its cells
Rating: TypeAlias = Callable[[list[Row]], tuple[int, ...]]

_SEPARATORS = ",;\t|"
_MOST_ABOVE = 20  # rows of a title
_CURE = "save the numbers as in 1234.5"
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_FORMULA = re.compile(r"[\s'\ufeff]*[-=+@]")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_table(lines: Iterable[str], rate: Rating) -> tuple[str, Iterator[Row]]:
    """Returns the separator, and the rows that are not blank from the table's first on.

    ``rate`` judges the first rows under each separator. The greatest rating wins, and its last
    number is minus the index of the row at which the table starts, below any title.
    """
    lines, *copies = itertools.tee(lines, 1 + len(_SEPARATORS))
    ratings = [rate(_first_rows(*pair)) for pair in zip(copies, _SEPARATORS, strict=True)]
    separator = _SEPARATORS[ratings.index(best := max(ratings))]
    return separator, itertools.islice(_rows(lines, separator), -best[-1], None)


def _first_rows(lines: Iterable[str], separator: str) -> list[Row]:
    rows: list[Row] = []
    with contextlib.suppress(csv.Error):  # the wrong separator makes one huge cell of a long line
        rows.extend(itertools.islice(_rows(lines, separator), _MOST_ABOVE + 2))
    return rows


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := list(map(str.strip, row))):
            yield reader.line_num, cells


def is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return _DECIMAL_COMMA.fullmatch(cell) is not None
    return "_" not in cell  # Python alone takes 1_0 for a number


def with_point(cell: str) -> str:
    """Rewrites a number that has a decimal comma, and leaves any other text."""
    return cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell


class DecimalMarks:
    """Watches the numbers of one file, which all have a decimal point or all a decimal comma."""

    def __init__(self) -> None:
        self._seen: dict[str, str] = {}  # the place of the first number in each style

    def note(self, line: int, cells: list[str]) -> None:
        text = "".join(cells)  # which is quicker to search than each cell
        if "," in text or ("." in text and "point" not in self._seen):
            for cell in cells:
                if (style := _style(cell)) and style not in self._seen:
                    self._seen[style] = f"line {line}: {cell!r}"

    def are_commas(self) -> bool:
        """Says whether some number surely has a decimal comma. Raises if another has a point."""
        seen = self._seen
        if "comma" in seen and "point" in seen:
            raise ValueError(f"{seen['point']} has a point, and {seen['comma']} a comma; {_CURE}")
        return "comma" in seen

    def expect_no_doubt(self) -> None:
        if not self.are_commas() and (unsure := self._seen.get("unsure")):
            raise ValueError(f"{unsure} may have a decimal comma or be in thousands; {_CURE}")


def _style(cell: str) -> str | None:
    if _DECIMAL_COMMA.fullmatch(cell):
        return "unsure" if _MAYBE_THOUSANDS.fullmatch(cell) else "comma"
    return "point" if "." in cell and is_number(cell) else None


def encoded(rows: Iterable[Iterable[Any]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def _is_formula(text: str) -> bool:
    """One that has quotes before it counts too, so that no two texts get the same cell."""
    return _FORMULA.match(text) is not None


def as_cell(value: Any) -> Any:
    """Puts a quote before whatever is no number, if a spreadsheet would run it as a formula."""
    text = str(value)  # which is what the csv module writes for any object
    is_text = _is_formula(text) and (isinstance(value, str) or not is_number(text))
    return f"'{text}" if is_text else value


def from_cell(cell: str) -> str:
    """Undoes `as_cell`."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell
