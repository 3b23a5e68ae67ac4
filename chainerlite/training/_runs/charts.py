"""One picture of several runs, with a chart for each key."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from chainerlite._io.console import printable
from chainerlite._io.figures import add_legend, draw_band, new_figure, save_figure
from chainerlite.training._runs.intervals import mean_and_margin
from chainerlite.training._runs.logs import Log
from chainerlite.training._runs.runs import Runs

_MOST_CHARTS = 12  # unless keys are given
_MOST_MARKERS = 60
_OF_SEEDS = "Lines: mean over runs. Bands: 95% t interval of that mean."
_OF_BATCHES = "Bands: ± one standard deviation of an interval's values."


def draw_runs(
    runs: Runs, out: str, patterns: list[str], std: bool, log_y: bool, warn: Callable[[str], None]
) -> list[str]:
    """Writes the picture, and returns the keys in it. With no ``patterns`` it chooses some."""
    keys = runs.chosen_keys(patterns) if patterns else _a_few(runs.usual_keys(), warn)
    save_figure(_draw(runs, keys, std, log_y), out)
    for log in runs.logs:
        if not any(map(log.spelling, keys)):
            warn(f"{log}: has none of the keys that were drawn")
    if std and not any(log.spelling(f"{key}.std") for log in runs.logs for key in keys):
        warn("drew no band, for which LogReport needs statistics=('mean', 'std')")
    return keys


def _a_few(keys: list[str], warn: Callable[[str], None]) -> list[str]:
    if len(keys) > _MOST_CHARTS:
        warn(f"drawing {_MOST_CHARTS} of {len(keys)} keys; choose others with --key")
        words = "loss", "acc", "f1"
        keys.sort(key=lambda key: not any(word in key.casefold() for word in words))
    return keys[:_MOST_CHARTS]


def _averaged(name: str, logs: list[Log], x_key: str, key: str) -> list[tuple[float, ...]]:
    """Returns (x, mean, margin) wherever every run has a value, so that n never changes."""
    runs = [{point[0]: point[1] for point in log.points(x_key, key)} for log in logs]
    shared = [x for x in runs[0] if all(x in run for run in runs)]
    if all(runs) and not shared:
        raise ValueError(
            f"--group needs the runs of {name!r} to log {key!r} at the same {x_key}, got no such "
            "entry; choose another --x-key"
        )
    return [(x, *mean_and_margin([run[x] for run in runs])) for x in shared]


def _draw(runs: Runs, keys: list[str], std: bool, log_y: bool) -> Any:
    from matplotlib.lines import Line2D

    groups, x_key = runs.groups(), runs.x_key
    names = [name + f" (n = {len(logs)})" * runs.is_grouped for name, logs in groups]
    columns = math.ceil(math.sqrt(len(keys)))
    rows = math.ceil(len(keys) / columns)
    # The legend is below the charts, in as many columns as the longest name allows.
    entry_width = 0.8 + 0.09 * max(map(len, names))
    width = max(5.5 * columns, entry_width)
    across = min(len(names), int(width / entry_width))
    figure = new_figure(width, 3.5 * rows + 0.25 * (math.ceil(len(names) / across) + 1))
    styles: list[dict[str, Any]] = [
        {"color": f"C{i}", "linestyle": ("-", "--", ":", "-.")[i // 10 % 4]}
        for i in range(len(groups))
    ]
    for index, key in enumerate(keys, 1):
        axes = figure.add_subplot(rows, columns, index)
        axes.set_title(printable(key), parse_math=False)
        axes.set_xlabel(printable(x_key), parse_math=False)
        axes.grid(alpha=0.4)
        for (name, logs), style in zip(groups, styles, strict=True):
            if runs.is_grouped:
                points = band = _averaged(name, logs, x_key, key)
            else:
                points = logs[0].points(x_key, key)
                band = logs[0].points(x_key, key, f"{key}.std") if std else []
            if points:
                marker = "." if len(points) <= _MOST_MARKERS else None
                xs, ys, *_ = zip(*points, strict=True)
                (line,) = axes.plot(xs, ys, marker=marker, **style)
                draw_band(axes, line, band)
        if log_y and axes.dataLim.y1 > 0:
            axes.set_yscale("log")
    has_bands = any(axes.collections for axes in figure.axes)
    title = (_OF_SEEDS if runs.is_grouped else _OF_BATCHES) if has_bands else None
    entries = [(printable(n), Line2D([], [], **s)) for n, s in zip(names, styles, strict=True)]
    add_legend(
        figure, entries, loc="outside lower center", ncols=across, frameon=False, title=title
    )
    return figure
