"""The table of the best and last values of several runs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from chainerlite._io.console import aligned
from chainerlite._io.csv_format import as_cell, encoded
from chainerlite._io.files import replacing
from chainerlite.training._runs.intervals import mean_and_margin
from chainerlite.training._runs.logs import Log
from chainerlite.training._runs.runs import Runs
from chainerlite.training.triggers._direction import is_better_high


class _Result(NamedTuple):
    """A value and when it was logged, or the means of those over runs."""

    value: float
    margin: float
    x: float


class _Row(NamedTuple):
    key: str
    name: str
    runs: int
    best: _Result | None
    last: _Result | None


def compare_runs(
    runs: Runs, out: str | None, patterns: list[str], by: str | None, mode: str | None
) -> list[str]:
    """Returns the lines of the table, and writes it to the CSV file ``out``.

    Args:
        patterns: Of the keys to show. With none it chooses some.
        by: The key whose best entry gives the values of all.
        mode: "min" or "max", in place of what a key's name tells.
    """
    if out and any(Path(out).resolve() == log.path.resolve() for log in runs.logs):
        raise ValueError(f"--out must not be one of the logs, got {out!r}")
    keys = runs.chosen_keys(patterns) if patterns else _held_out(runs.usual_keys())
    by, groups, x_key = by and _deciding_key(runs, by, mode), runs.groups(), runs.x_key
    rows = []
    for key in keys:
        rises = _rises(by or key, mode)
        for name, group in groups:
            if having := [log for log in group if log.numbers(key)]:
                best = [_best_place(log, by or key, rises) for log in having]
                last = [next(reversed(log.numbers(key))) for log in having]
                results = (_result(having, places, key, x_key) for places in (best, last))
                rows.append(_Row(key, name, len(having), *results))
    if out:
        with replacing(out) as file:
            file.write(encoded(map(as_cell, row) for row in _cells(rows, x_key, runs.is_grouped)))
    notes = [f"The best is at the {x_key} of the best {by}."] if by else []
    if not by and any(_rises(key, mode) is None for key in keys):
        notes.append("Where a name does not tell which is best, give --mode or --by.")
    if runs.is_grouped:
        notes.append("Values are means over runs, ± their 95% t interval.")
        notes += [_members(name, group, x_key) for name, group in groups]
    return [*aligned(list(_shown(rows, x_key, runs.is_grouped))), *[""] * bool(notes), *notes]


def _members(name: str, group: list[Log], x_key: str) -> str:
    """Says where each run ends if they differ, since one may have been killed."""
    ends = [f"{round(max(log.numbers(x_key).values()), 1):.10g}" for log in group]
    lengths = f", which end at {x_key} {', '.join(ends)}" if len(set(ends)) > 1 else ""
    return f"{name}: {', '.join(map(str, group))}{lengths}"


def _held_out(keys: list[str]) -> list[str]:
    return [key for key in keys if key.casefold().startswith(("val", "test"))] or keys


def _rises(key: str, mode: str | None) -> bool | None:
    return is_better_high(key) if mode is None else mode == "max"


def _deciding_key(runs: Runs, by: str, mode: str | None) -> str:
    key, *others = runs.chosen_keys([by], "--by")
    if others:
        raise ValueError(
            f"--by needs one key, got {by!r}, which fits {key!r} and {len(others)} more"
        )
    if _rises(key, mode) is None:
        raise ValueError(f"cannot tell whether {key!r} should rise or fall; give --mode max or min")
    if lacking := [log for log in runs.logs if not log.numbers(key)]:
        raise ValueError(f"{lacking[0]}: needs the key {key!r} for --by, which it does not have")
    return key


def _best_place(log: Log, key: str, rises: bool | None) -> str | None:
    """Of equals it takes the first, as a best-value trigger does."""
    values = {place: value for place, value in log.numbers(key).items() if not math.isnan(value)}
    if rises is None or not values:
        return None
    return (max if rises else min)(values, key=values.__getitem__)


def _result(logs: list[Log], places: Any, key: str, x_key: str) -> _Result | None:
    """A run that has diverged makes the mean NaN, and is not left out of it."""
    if not any(places):
        return None
    values, xs = (
        [log.numbers(k).get(place, math.nan) for log, place in zip(logs, places, strict=True)]
        for k in (key, x_key)
    )
    return _Result(*mean_and_margin(values), mean_and_margin(xs)[0])


def _cells(rows: list[_Row], x_key: str, is_grouped: bool) -> Iterator[list[Any]]:
    endings = ["", "_ci95", f"_{x_key}"] if is_grouped else ["", f"_{x_key}"]
    columns = [which + ending for which in ("best", "last") for ending in endings]
    yield ["key", *(["setting", "runs"] if is_grouped else ["run"]), *columns]
    for row in rows:
        cells: list[Any] = [row.key, row.name, *[row.runs] * is_grouped]
        for result in row.best, row.last:
            if result is None:
                cells += [""] * len(endings)
            else:
                margin = [result.margin if row.runs > 1 else ""] * is_grouped
                cells += [result.value, *margin, int(result.x) if result.x % 1 == 0 else result.x]
        yield cells


def _shown(rows: list[_Row], x_key: str, is_grouped: bool) -> Iterator[list[str]]:
    yield ["key", *(["setting", "runs"] if is_grouped else ["run"]), "best", x_key, "last", x_key]
    for index, row in enumerate(rows):
        is_repeat = index > 0 and rows[index - 1].key == row.key
        cells = ["" if is_repeat else row.key, row.name, *[str(row.runs)] * is_grouped]
        for result in row.best, row.last:
            if result is None:
                cells += ["", ""]
            else:
                margin = f" ± {result.margin:#.2g}" * (row.runs > 1)
                cells += [f"{result.value:#.4g}{margin}", f"{round(result.x, 1):.10g}"]
        yield cells
