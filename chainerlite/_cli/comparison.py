"""One picture of several runs, with a chart for each key."""

from __future__ import annotations

import argparse
import fnmatch
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from chainerlite._cli.logs import Log
from chainerlite.training._statistics import STATISTICS
from chainerlite.training.extensions._log_report import PROGRESS_KEYS
from chainerlite.training.extensions._plot_report import (
    Plotting,
    add_legend,
    draw_band,
    save_figure,
)
from chainerlite.utils._console import printable
from chainerlite.utils._optional import missing

_SUFFIXES = ".png", ".svg", ".pdf", ".jpg", ".jpeg"
_MOST_CHARTS = 12  # unless keys are given
_MOST_MARKERS = 60


def compare(args: argparse.Namespace, warn: Callable[[str], None]) -> str:
    """Writes the picture and says what is in it."""
    if not Plotting.available():
        raise missing("drawing", "matplotlib")
    if Path(args.out).suffix.lower() not in _SUFFIXES:
        raise ValueError(f"--out must end in {' or '.join(_SUFFIXES)}, got {args.out!r}")
    if args.label and len(args.label) != len(args.runs):
        raise ValueError(
            f"needs a --label for each of {len(args.runs)} runs, got {len(args.label)}"
        )
    x_keys = [args.x_key] if args.x_key else PROGRESS_KEYS
    logs = [Log(run, dict.fromkeys([*x_keys, *PROGRESS_KEYS])) for run in args.runs]
    x_key = next((key for key in x_keys if all(log.spelling(key) for log in logs)), x_keys[0])
    for log in logs:
        if not log.points(x_key):
            raise ValueError(f"{log}: --x-key must be {_among(log.numeric_keys())}, got {x_key!r}")
    keys = _chosen_keys(logs, args.key) if args.key else _usual_keys(logs, x_key, warn)
    save_figure(_draw(logs, args.label or _names(logs), x_key, keys, args), args.out)
    for log in logs:
        if not any(map(log.spelling, keys)):
            warn(f"{log}: has none of the keys that were drawn")
    if args.std and not any(log.spelling(f"{key}.std") for log in logs for key in keys):
        warn("drew no band, for which LogReport needs statistics=('mean', 'std')")
    return f"Drew {', '.join(keys)} from {', '.join(map(str, logs))} in {args.out}"


def _among(keys: list[str]) -> str:
    return "among " + ", ".join(map(repr, keys[:20])) + ", ..." * (len(keys) > 20)


def _all_keys(logs: list[Log]) -> list[str]:
    """Each in the spelling of the first log that has it."""
    keys: dict[str, None] = {}
    for log in logs:
        known = set(map(log.spelling, keys))
        keys |= {key: None for key in log.numeric_keys() if key not in known}
    return list(keys)


def _chosen_keys(logs: list[Log], patterns: list[str]) -> list[str]:
    known, chosen = _all_keys(logs), []
    for pattern in patterns:
        glob = pattern.casefold().replace("[", "[[]")  # a key may be "loss[0]"
        alike = [key for key in known if fnmatch.fnmatchcase(key.casefold(), glob)]
        if not alike:
            raise ValueError(f"--key must be {_among(known)}, got {pattern!r}")
        chosen += [pattern] if pattern in known else alike
    return list(dict.fromkeys(chosen))


def _usual_keys(logs: list[Log], x_key: str, warn: Callable[[str], None]) -> list[str]:
    """Leaves out the measures of progress, and ``key.std`` and the like beside a ``key``."""
    known = _all_keys(logs)
    extra = {*PROGRESS_KEYS, x_key, *(f"{key}.{each}" for key in known for each in STATISTICS)}
    extra = {key.casefold() for key in extra}
    keys = [key for key in known if key.casefold() not in extra]
    if not keys:
        raise ValueError(f"{logs[0]}: needs values to draw, got only {', '.join(known)}")
    if len(keys) > _MOST_CHARTS:
        warn(f"drawing {_MOST_CHARTS} of {len(keys)} keys; choose others with --key")
        keys.sort(key=lambda key: not any(word in key.casefold() for word in ("loss", "acc")))
    return keys[:_MOST_CHARTS]


def _names(logs: list[Log]) -> list[str]:
    """Returns the paths, without the folders that all share and without a plain "log"."""
    files = [Path(os.path.abspath(log.path)) for log in logs]
    runs = [f.parent if log.is_named_log else f for f, log in zip(files, logs, strict=True)]
    paths = runs if len(set(runs)) == len(set(files)) else files
    shared = len(set.intersection(*({*path.parents} for path in paths)))
    return ["/".join(path.parts[shared:]) for path in paths]


def _draw(
    logs: list[Log], names: list[str], x_key: str, keys: list[str], args: argparse.Namespace
) -> Any:
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    columns = math.ceil(math.sqrt(len(keys)))
    rows = math.ceil(len(keys) / columns)
    # The legend is below the charts, in as many columns as the longest name allows.
    entry_width = 0.8 + 0.09 * max(map(len, names))
    width = max(5.5 * columns, entry_width)
    across = min(len(names), int(width / entry_width))
    height = 3.5 * rows + 0.25 * math.ceil(len(names) / across)
    figure = Figure((width, height), layout="constrained")
    styles: list[dict[str, Any]] = [
        {"color": f"C{i}", "linestyle": ("-", "--", ":", "-.")[i // 10 % 4]}
        for i in range(len(logs))
    ]
    for index, key in enumerate(keys, 1):
        axes = figure.add_subplot(rows, columns, index)
        axes.set_title(printable(key), parse_math=False)
        axes.set_xlabel(printable(x_key), parse_math=False)
        axes.grid(alpha=0.4)
        for log, style in zip(logs, styles, strict=True):
            if points := log.points(x_key, key):
                marker = "." if len(points) <= _MOST_MARKERS else None
                (line,) = axes.plot(*zip(*points, strict=True), marker=marker, **style)
                draw_band(axes, line, log.points(x_key, key, f"{key}.std") if args.std else ())
        if args.log_y and axes.dataLim.y1 > 0:
            axes.set_yscale("log")
    entries = [(printable(n), Line2D([], [], **s)) for n, s in zip(names, styles, strict=True)]
    add_legend(figure, entries, loc="outside lower center", ncols=across, frameon=False)
    return figure
