"""CsvDataset, the examples that a CSV file holds or names."""

from __future__ import annotations

import array
import functools
import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from chainerlite.backend._arrays import Shape
from chainerlite.dataset import DatasetMixin
from chainerlite.nnp._data import csv_files
from chainerlite.nnp._data.array_files import IMAGE_SUFFIXES, map_npy, read_image
from chainerlite.nnp._errors import NnpError, blaming, unknown
from chainerlite.utils._csv import DecimalMarks, Row, is_number

_SUFFIXES = ".csv", ".npy", *IMAGE_SUFFIXES
_TOTALS = "total", "totals", "grand total", "sum", "average"
_ROWS_ABOVE = 20  # the header, at most


class CsvDataset(DatasetMixin):
    """A dataset in nnabla's CSV format. An example maps names to float32 arrays.

    A header is ``name[__index][:label]``, and the columns of one name form a vector. A cell is a
    number, or the path from the CSV's folder to an image, a ``.csv`` of numbers or a ``.npy``.
    Numbers are read at once, and such files when their example is asked for.

    Args:
        columns: The names to load, in any letter case; by default all. The cells of the others
            may hold anything.
        missing_ok: Leave out those of ``columns`` that the file lacks, in place of raising.
        image_shapes: For some of ``columns``, the shape to resize their images to.

    Attributes:
        names: All the names in the header, loaded or not.
    """

    def __init__(
        self,
        path: Any,
        *,
        encoding: str = "utf-8-sig",
        scales_images: bool = True,
        columns: Iterable[str] | None = None,
        missing_ok: bool = False,
        image_shapes: Mapping[str, Shape] | None = None,
    ) -> None:
        self.path = Path(path)
        self._folder = self.path.absolute().parent
        self._encoding, self._scales_images = encoding, scales_images
        self._image_shapes = image_shapes or {}
        wanted = None if columns is None else list(columns)
        fit = functools.partial(_best_header, {name.casefold() for name in wanted or ()})
        with csv_files.reading(self.path, encoding, fit) as rows:
            if not (first := list(itertools.islice(rows, _ROWS_ABOVE + 2))):
                raise NnpError("needs a header and rows, got an empty file")
            start = -fit(first)[-1]
            places = _places(*first[start])
            self.names = list(places)
            loaded = self.names if wanted is None else wanted
            if missing_ok:
                present = {name.casefold() for name in self.names}
                loaded = [name for name in loaded if name.casefold() in present]
            self._places = {name: places[self._spelling(name)] for name in loaded}
            self._header = first[start][1]
            self._load(_examples(self._header, itertools.chain(first[start + 1 :], rows)))

    def _spelling(self, name: str) -> str:
        alike = [each for each in self.names if each.casefold() == name.casefold()]
        if name not in alike and len(alike) != 1:
            raise unknown("its header", "column", name, self.names)
        return name if name in alike else alike[0]

    def _load(self, rows: Iterator[Row]) -> None:
        if (first := next(rows, None)) is None:
            raise NnpError("needs rows below the header, got none")
        self._files: dict[str, list[list[str]]] = {
            name: [] for name, places in self._places.items() if _is_file(first[1][places[0]])
        }
        values = {name: array.array("f") for name in self._places if name not in self._files}
        marks, self._lines = DecimalMarks(), array.array("q")
        for line, row in itertools.chain([first], rows):
            self._lines.append(line)
            for name, places in self._places.items():
                cells = [row[place] for place in places]
                try:
                    if name in values:
                        values[name].extend(csv_files.read_numbers(line, cells, marks))
                    else:
                        self._files[name].append([self._find(line, cell) for cell in cells])
                except NnpError:
                    raise
                except ValueError:
                    raise self._bad_cell(line, row, name) from None
        marks.expect_no_doubt()
        self._numbers = {
            name: np.frombuffer(each, np.float32).reshape(len(self), -1)
            for name, each in values.items()
        }

    def _find(self, line: int, cell: str) -> str:
        if not _is_file(cell):
            raise ValueError(cell)
        if not os.path.isfile(path := os.path.join(self._folder, cell.replace("\\", "/"))):
            raise NnpError(f"line {line}: {why_not_found(cell, path)}")
        return path

    def _bad_cell(self, line: int, row: list[str], name: str) -> NnpError:
        is_good = _is_file if name in self._files else is_number
        place = next(place for place in self._places[name] if not is_good(row[place]))
        needs = "a number or the path of an image, a .csv or a .npy"
        if line > self._lines[0]:
            needs = f"{'a path' if name in self._files else 'a number'}, as in the rows above"
        got = f"{row[place]!r:.60}" if row[place] else "an empty cell"
        return NnpError(f"line {line}: column {self._header[place]!r} needs {needs}, got {got}")

    def __len__(self) -> int:
        return len(self._lines)

    def place(self, i: int) -> str:
        """Returns the file and the line of an example, for a message."""
        return f"{self.path}: line {self._lines[i]}"

    def get_example(self, i: int) -> dict[str, np.ndarray]:
        if not -len(self) <= i < len(self):
            raise IndexError(f"{self.path} has {len(self)} rows, got the index {i}")
        return {name: self._value(name, i) for name in self._places}

    def _value(self, name: str, i: int) -> np.ndarray:
        if name in self._numbers:
            return self._numbers[name][i].copy()
        is_vector = "__" in _key(self._header[self._places[name][0]])
        shape = self._image_shapes.get(name, ())
        if is_vector:  # its files lie along the first axis
            shape = shape[1:]
        with blaming(self.place(i), ValueError):
            arrays = [self._read(Path(path), shape) for path in self._files[name][i]]
            return np.stack(arrays) if is_vector else arrays[0]

    def _read(self, path: Path, image_shape: Shape) -> np.ndarray:
        if path.suffix.lower() == ".csv":
            return np.array(csv_files.read_matrix(path, self._encoding), np.float32)
        if path.suffix.lower() != ".npy":
            return read_image(path, self._scales_images, image_shape)
        values = map_npy(path)
        with blaming(str(path), Exception):
            return values.astype(np.float32, order="C", casting="same_kind")


def why_not_found(written: str, path: Any) -> str:
    if "://" in written:
        return f"{written!r} is a URL, and nothing is fetched"
    return f"there is no file {written!r} (looked for {path})"


def _is_file(cell: str) -> bool:
    return cell.lower().endswith(_SUFFIXES)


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
    for index, (_, cells) in enumerate(rows[: _ROWS_ABOVE + 1]):
        below = rows[index + 1][1] if index + 1 < len(rows) else []
        named = len({_name(cell).casefold() for cell in cells}.intersection(wanted))
        pairs = zip(cells, below, strict=False)
        headed = sum(bool(_name(a)) and not _is_value(a) and _is_value(b) for a, b in pairs)
        best = max(best, (named, headed, headed and len(cells) == len(below), -index))
        if wanted and named == len(wanted) and headed:
            break
    return best


def _places(line: int, header: list[str]) -> dict[str, list[int]]:
    """Returns the indexes of each name's columns."""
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
