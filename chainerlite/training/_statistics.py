"""The statistics of a summary that extensions report, and the names that they get."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

STATISTICS = "mean", "std", "min", "max", "count", "sum"


def expect_statistics(call: str, statistics: str | Iterable[str]) -> tuple[str, ...]:
    names = (statistics,) if isinstance(statistics, str) else tuple(statistics)
    if not names or not set(names) <= set(STATISTICS):
        choices = ", ".join(STATISTICS)
        raise ValueError(f"{call}: statistics must be among {choices}, got {statistics!r}")
    return names


def by_element(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the values with each vector as ``key/0``, ``key/1`` and so on."""
    found = {}
    for key, value in values.items():
        items = value.tolist() if getattr(value, "ndim", 0) == 1 else value
        if isinstance(items, list) and items and all(map(_is_cell, items)):
            found.update({f"{key}/{index}": item for index, item in enumerate(items)})
        else:
            found[key] = value
    return found


def _is_cell(item: Any) -> bool:
    return item is None or isinstance(item, int | float)  # strict JSON has None for NaN


def warn_of_skipped(extension: Any, skipped: Mapping[str, str]) -> None:
    """Names each key that a summary could not take, once."""
    warned = vars(extension).setdefault("_lite_skipped_keys", set())
    for key in [key for key in skipped if key not in warned]:
        warned.add(key)
        warnings.warn(
            f"{type(extension).__name__}: {key!r} needs a scalar or a vector, got {skipped[key]}",
            stacklevel=1,
        )
