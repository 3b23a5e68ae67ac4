"""The statistics of a summary that extensions report, and the names that they get."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from chainerlite.reporter import DictSummary, Summary

STATISTICS: dict[str, Callable[[Summary], Any]] = {
    "mean": Summary.compute_mean,
    "std": lambda summary: summary.make_statistics()[1],
    "min": lambda summary: summary.min,
    "max": lambda summary: summary.max,
    "count": lambda summary: summary.count,
    "sum": lambda summary: summary.sum,
}


def expect_statistics(call: str, statistics: str | Iterable[str]) -> tuple[str, ...]:
    names = (statistics,) if isinstance(statistics, str) else tuple(statistics)
    if not names or not set(names) <= set(STATISTICS):
        choices = ", ".join(STATISTICS)
        raise ValueError(f"{call}: statistics must be among {choices}, got {statistics!r}")
    return names


def statistics_of(call: str, summary: DictSummary, statistics: tuple[str, ...]) -> dict[str, Any]:
    """Returns each key's mean as ``key``, and the others as ``key.std`` and so on."""
    means = summary.compute_mean()
    if statistics == ("mean",):
        return means
    found = {}
    for key, statistic in ((key, each) for key in means for each in statistics):
        name = key if statistic == "mean" else f"{key}.{statistic}"
        if name != key and name in means:
            raise ValueError(
                f"{call}: the {statistic} of {key!r} would overwrite the key {name!r}; "
                "rename one of them"
            )
        found[name] = STATISTICS[statistic](summary[key])
    return found
