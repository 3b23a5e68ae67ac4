"""Tells whether a dataset is the one that a saved run had, without reading an example of it."""

from __future__ import annotations

import itertools
import math
import os
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from chainerlite.dataset._reading import Indexed
from chainerlite.datasets._splitting import Draw, SubDataset

_ROWS, _COLUMNS = 16, 64  # that are looked at in each array or list
_MOST_PARTS = 1000
_WEIGHTS = 1.5 + np.sin(np.arange(_COLUMNS)) / 2
_ROUNDING = 1e-3  # that data may differ by, which another machine has computed


class Fingerprint:
    """A few numbers from the arrays and lists behind a dataset, and its splits that had no seed."""

    def __init__(self, dataset: Any) -> None:
        self.size = _size(dataset)
        self.draws: list[Draw] = []
        self.sample: list[float] = []
        with np.errstate(all="ignore"):
            for part in itertools.islice(_parts(dataset), _MOST_PARTS):
                if isinstance(part, SubDataset):
                    self._add_split(part)
                elif isinstance(part, np.ndarray):
                    self.sample += _sample(np.asarray(part))
                elif type(part) in (list, tuple):  # a subclass may read or draw when it is indexed
                    self.sample += _sample(part)

    def _add_split(self, split: SubDataset) -> None:
        self.sample.append(zlib.crc32(b"%d" % split._start))
        if split._draw is not None:
            self.draws += [split._draw] * (split._draw not in self.draws)
        elif split._order is not None:
            self.sample += _sample(split._order)

    def record(self) -> dict[str, Any]:
        draws = [[draw.size, draw.seed] for draw in self.draws]
        return {"size": self.size, "sample": self.sample, "draws": draws}

    def difference(self, record: dict[str, Any]) -> str | None:
        """Says how the data differs from a `record`, in more than the seeds of its splits."""
        if record["size"] != self.size:
            return f"had {record['size']} examples, and this one has {self.size}"
        theirs = np.array(record["sample"], float)
        sizes = [size for size, _ in record["draws"]]
        is_alike = len(theirs) == len(self.sample) and sizes == [draw.size for draw in self.draws]
        if is_alike and np.allclose(self.sample, theirs, _ROUNDING, 0):
            return None
        return "had other examples, or had them in another order"


def _parts(dataset: Any) -> Iterator[Any]:
    """Yields a dataset, and all that it is made of."""
    waiting, seen = [dataset], set()
    while waiting:
        if id(part := waiting.pop()) not in seen:
            seen.add(id(part))
            yield part
            waiting += _made_of(part)


def _made_of(dataset: Any) -> list[Any]:
    """Of a user's attributes, it takes the datasets and whatever has a row for each example."""
    own = getattr(dataset, "__dict__", {})
    if isinstance(dataset, SubDataset):
        return [dataset._dataset]
    if isinstance(parts := own.get("_datasets"), Mapping | list | tuple):
        return list(parts.values() if isinstance(parts, Mapping) else parts)
    size = _size(dataset) if own else None
    return [
        value
        for value in own.values()
        if isinstance(value, Indexed) or _length(value) == size is not None
    ]


def _size(dataset: Any) -> int | None:
    try:
        return len(dataset)
    except Exception:  # it may have none, and one that fails is for the iterator to report
        return None


def _length(value: Any) -> int | None:
    has_rows = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim)
    return len(value) if has_rows else None


def _spread(size: int, most: int) -> np.ndarray:
    return np.arange(count := min(size, most)) * size // max(count, 1)


def _sample(rows: Any) -> list[float]:
    picks = _spread(len(rows), _ROWS)
    if not isinstance(rows, np.ndarray) or rows.dtype.kind not in "biuf":
        return [_number(rows[pick]) for pick in picks.tolist()]
    columns = _spread(width := math.prod(rows.shape[1:]), _COLUMNS)
    values = abs(rows.flat[picks[:, None] * width + columns].astype(float))
    return np.where(values < 1e300, values, 0).dot(_WEIGHTS[: len(columns)]).tolist()


def _number(example: Any, depth: int = 3) -> float:
    if isinstance(example, str | os.PathLike):  # a folder of files may have been moved
        name = str(example).replace("\\", "/").rpartition("/")[2]
        return zlib.crc32(name.encode(errors="replace"))
    if isinstance(example, int | float | np.ndarray | np.number):
        is_real = (array := np.asarray(example)).dtype.kind in "biuf"
        return _sample(array[None])[0] if is_real else 0
    if depth and isinstance(example, dict | list | tuple):
        items = example.values() if isinstance(example, dict) else example
        pairs = zip(_WEIGHTS[:8].tolist(), items, strict=False)
        return sum(weight * _number(item, depth - 1) for weight, item in pairs)
    return 0
