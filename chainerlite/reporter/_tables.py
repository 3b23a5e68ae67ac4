"""Summaries as tables, for a notebook."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from chainerlite._io import markup

if TYPE_CHECKING:
    from chainerlite.reporter._summary import Summary

_COLUMNS = "count", "weight", "mean", "std", "min", "max"


def _cells(summary: Summary) -> list[str]:
    mean, std = summary.make_statistics() if (weight := summary.weight) else (None, None)
    values = summary.count, weight, mean, std, summary.min, summary.max
    return ["" if v is None else f"{v:g}" if isinstance(v, float) else str(v) for v in values]


def of_one(summary: Summary) -> str:
    return markup.table(_COLUMNS, [_cells(summary)])


def of_each(summaries: Mapping[str, Summary]) -> str:
    rows = ([key, *_cells(summary)] for key, summary in summaries.items())
    return markup.table(["key", *_COLUMNS], rows, text_columns=1)
