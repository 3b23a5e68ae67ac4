"""The log of a run, as columns of numbers."""

from __future__ import annotations

import collections
import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

from chainerlite.training._log_reading import LOG_NAMES, find_log, read_entries
from chainerlite.training._statistics import by_element


class Log:
    """The entries of a file, or of the log in a folder. Every error names the file.

    Args:
        x_keys: The header of a CSV file is the first row that has one of these.
    """

    def __init__(self, run: str, x_keys: Collection[str]) -> None:
        self.path = find_log(Path(run))
        self._columns: dict[str, dict[str, Any]] = {}  # for each key, the value at each place
        for place, entry in read_entries(self.path, x_keys).items():
            for key, value in by_element(entry).items():
                self._columns.setdefault(key, {})[place] = value
        self._alike = collections.defaultdict(list)
        for key in self._columns:
            self._alike[key.casefold()].append(key)
        if not self._columns:
            raise ValueError(f"{self}: the log has no entries")

    def __str__(self) -> str:
        return str(self.path)

    @property
    def is_named_log(self) -> bool:
        return self.path.name.lower() in LOG_NAMES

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
        first, *others = columns = [self.numbers(key) for key in keys]
        places = (place for place in first if all(place in other for other in others))
        return [tuple(column[place] for column in columns) for place in places]

    def numbers(self, key: str) -> dict[str, float]:
        """Returns the values of a key, by the places of their entries."""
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
