"""CsvDataset, the examples that a CSV file holds or names."""

from __future__ import annotations

import array
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from chainerlite._io.csv_format import DecimalMarks, Row, is_number
from chainerlite.dataset import DatasetMixin
from chainerlite.nnp._data import csv_files
from chainerlite.nnp._data.example_files import KINDS, SUFFIXES, Files
from chainerlite.nnp._data.forms import Form
from chainerlite.nnp._data.paths import Finder
from chainerlite.nnp._errors import NnpError, blaming, unknown

_TOTALS = "total", "totals", "grand total", "sum", "average"


class CsvDataset(DatasetMixin):
    """A dataset in nnabla's CSV format. An example maps names to float32 arrays.

    A header is ``name[__index][:label]``, and the columns of one name form a vector. A cell is a
    number, or the path of a file. Numbers are read at once, and files when they are asked for.

    Args:
        forms: The names to load, in any letter case; by default all. The cells of the others may
            hold anything.
        missing_ok: Leave out those of ``forms`` that the file lacks, in place of raising.
        keeps_cells: Keep each example's row as text, in ``cells``.

    Attributes:
        names: All the names in the header, loaded or not.
        numbers: The columns that hold no paths, each with a row for each example.
    """

    def __init__(
        self,
        path: Any,
        files: Files,
        forms: Mapping[str, Form] | None = None,
        *,
        missing_ok: bool = False,
        keeps_cells: bool = False,
    ) -> None:
        self.path, self._reader, self._forms = Path(path), files, forms or {}
        self.cells: list[list[str]] = []
        rate = functools.partial(_best_header, {name.casefold() for name in self._forms})
        with csv_files.reading(self.path, files.encoding, rate) as rows:
            if (first := next(rows, None)) is None:
                raise NnpError("needs a header and rows, got an empty file")
            places, self.header = _places(*first), first[1]
            self.names = list(places)
            loaded = self.names if forms is None else list(forms)
            if missing_ok:
                present = {name.casefold() for name in self.names}
                loaded = [name for name in loaded if name.casefold() in present]
            self._places = {name: places[self._spelling(name)] for name in loaded}
            self._load(_examples(self.header, rows), keeps_cells)
        self._vectors = {k for k, at in self._places.items() if "__" in _key(self.header[at[0]])}

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def class_names(self, name: str) -> list[str]:
        """Returns those of a header such as ``y:label;cat;dog``."""
        return self.header[self._places[name][0]].partition(":")[2].split(";")[1:]

    def _spelling(self, name: str) -> str:
        alike = [each for each in self.names if each.casefold() == name.casefold()]
        if name not in alike and len(alike) != 1:
            raise unknown("its header", "column", name, self.names)
        return name if name in alike else alike[0]

    def _load(self, rows: Iterator[Row], keeps_cells: bool) -> None:
        if (first := next(rows, None)) is None:
            raise NnpError("needs rows below the header, got none")
        self._files: dict[str, list[list[str]]] = {
            name: [] for name, places in self._places.items() if _is_file(first[1][places[0]])
        }
        values = {name: array.array("f") for name in self._places if name not in self._files}
        marks, self._lines = DecimalMarks(), array.array("q")
        finder = Finder(self.path.absolute().parent)
        for line, row in itertools.chain([first], rows):
            self.cells += [row] * keeps_cells
            self._lines.append(line)
            for name, places in self._places.items():
                cells = [row[place] for place in places]
                try:
                    if name in values:
                        values[name].extend(csv_files.read_numbers(line, cells, marks))
                    else:
                        self._files[name].append([_found(finder, line, cell) for cell in cells])
                except NnpError:
                    raise
                except ValueError:
                    raise self._bad_cell(line, row, name) from None
        marks.expect_no_doubt()
        self.numbers = {
            name: np.frombuffer(each, np.float32).reshape(len(self), -1)
            for name, each in values.items()
        }

    def _bad_cell(self, line: int, row: list[str], name: str) -> NnpError:
        is_good = _is_file if name in self._files else is_number
        place = next(place for place in self._places[name] if not is_good(row[place]))
        needs = f"a number or the path of {KINDS}"
        if line > self._lines[0]:
            needs = f"{'a path' if name in self._files else 'a number'}, as in the rows above"
        got = f"{row[place]!r:.60}" if row[place] else "an empty cell"
        return NnpError(f"line {line}: column {self.header[place]!r} needs {needs}, got {got}")

    def __len__(self) -> int:
        return len(self._lines)

    def place(self, i: int) -> str:
        """Returns the file and the line of an example, for a message."""
        return f"{self.path}: line {self._lines[i]}"

    def get_example(self, i: int) -> dict[str, np.ndarray]:
        if not -len(self) <= i < len(self):
            raise IndexError(f"{self.path} has {len(self)} rows, got the index {i}")
        return {name: self.value(name, i) for name in self._places}

    def value(self, name: str, i: int) -> np.ndarray:
        if name in self.numbers:
            return self.numbers[name][i].copy()
        form, paths = self._forms.get(name) or Form(), self._files[name][i]
        try:
            if name not in self._vectors:
                return self._reader.read(paths[0], form)
            form = form._replace(shape=form.shape[1:])  # its files lie along the first axis
            return np.stack([self._reader.read(path, form) for path in paths])
        except ValueError:
            with blaming(self.place(i), ValueError):  # late, as finding the place takes time
                raise


def _found(finder: Finder, line: int, cell: str) -> str:
    if not _is_file(cell):
        raise ValueError(cell)
    with blaming(f"line {line}"):
        return finder.find(cell)


def _is_file(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES)


def _is_value(cell: str) -> bool:
    return _is_file(cell) or is_number(cell)


def _key(title: str) -> str:
    """Returns a header without its label, or nothing for a comment's."""
    return "" if title.startswith("#") else title.partition(":")[0].strip()


def _name(title: str) -> str:
    return _key(title).partition("__")[0].strip()


def _best_header(wanted: Collection[str], rows: list[Row]) -> tuple[int, ...]:
    """Rates the row that is most like a header. The last number is minus its index.

    A header has the wanted names, and words where the next row has values.
    """
    best: tuple[int, ...] = (-1, 0)
    for index, (_, cells) in enumerate(rows):
        below = rows[index + 1][1] if index + 1 < len(rows) else []
        named = len({_name(cell).casefold() for cell in cells}.intersection(wanted))
        pairs = zip(cells, below, strict=False)
        headed = sum(bool(_name(a)) and not _is_value(a) and _is_value(b) for a, b in pairs)
        best = max(best, (named, headed, headed and len(cells) == len(below), -index))
        if wanted and named == len(wanted) and headed:
            break
    return best


def _places(line: int, header: list[str]) -> dict[str, list[int]]:
    """Returns where each name's columns are, in the order of the indexes in their titles."""
    places: dict[str, list[int]] = {}
    keys: set[str] = set()
    if all(_is_value(title) for title in header if title):
        raise NnpError(f"line {line}: needs a header such as x,y:label, got {header[0]!r:.60}")
    for place, title in enumerate(header):
        key, name = _key(title), _name(title)
        if key in keys or name in keys or (key == name and name in places):
            raise NnpError(f"line {line}: needs each column once, got {key!r} again")
        if name:
            keys.add(key)
            places.setdefault(name, []).append(place)
    for name, columns in places.items():
        indexes = [_key(header[place]).partition("__")[2].strip() for place in columns]
        if all(index.isdecimal() for index in indexes):
            by_index = dict(zip(map(int, indexes), columns, strict=True))
            if len(by_index) < len(columns):
                raise NnpError(f"line {line}: needs each index of {name!r} once")
            columns[:] = [by_index[index] for index in sorted(by_index)]
    return places


def _examples(header: list[str], rows: Iterable[Row]) -> Iterator[Row]:
    least = max((place + 1 for place, title in enumerate(header) if _name(title)), default=0)
    line, cells = 0, [""]
    for line, cells in rows:
        if cells == header or (cells[0].startswith("#") and not any(map(_is_value, cells))):
            continue
        if len(cells) < least or any(cells[len(header) :]):
            raise NnpError(f"line {line}: needs {len(header)} cells, got {len(cells)}")
        yield line, cells
    if not _name(header[0]) and cells[0].casefold() in _TOTALS:
        raise NnpError(f"line {line}: needs an example, got a row {cells[0]!r}; remove it")
