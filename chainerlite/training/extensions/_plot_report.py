"""PlotReport, which draws reported values against the progress of training."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable
from typing import Any

from chainerlite._io.figures import add_legend, draw_band, save_figure
from chainerlite._io.files import InUseError
from chainerlite._io.optional import is_installed, missing
from chainerlite._io.state import Json, State, Stored, extras
from chainerlite.reporter import DictSummary
from chainerlite.reporter._metrics import is_among, selected
from chainerlite.training._file_names import literally
from chainerlite.training._statistics import by_element, warn_of_skipped
from chainerlite.training._trainer import Trainer
from chainerlite.training.extension import Extension
from chainerlite.training.extensions._log_report import is_before_training, key_list, progress
from chainerlite.training.extensions._spelling import warn_of_misspelt
from chainerlite.training.triggers import get_trigger


class Plotting(Extension):
    def __init__(self) -> None:
        if not self.available():
            raise missing(type(self).__name__, "matplotlib")

    @staticmethod
    def available() -> bool:
        """Says whether matplotlib is installed."""
        return is_installed("matplotlib")

    def _save(self, figure: Any, path: str) -> None:
        with contextlib.suppress(InUseError):  # the next picture takes its place
            save_figure(figure, path)


class PlotReport(Plotting):
    """Draws the means of reported values as lines in a chart, which grows as the run goes.

    It runs in every iteration, and needs matplotlib. Each time that ``trigger`` fires, it adds a
    point to each line and writes the picture again. The points are part of a snapshot.

    Args:
        y_keys: A key or a list of them. A vector gets a line for each element, and a metric one for
            each statistic.
        x_key: "iteration", "epoch", "elapsed_time" or a reported key.
        trigger: What ends the interval that a point is the mean over.
        postprocess: Called as ``postprocess(figure, axes, summary)`` before the chart is saved,
            with the interval's `DictSummary`.
        filename: A name inside ``trainer.out``, whose suffix gives the format. ``file_name`` is its
            older name.
        marker: matplotlib's marker for the points, or None for none.
        grid: Draw grid lines.
        plot_std: Shade one standard deviation on each side of a line. It is the spread of the
            batches' values in each interval, and not that of the examples. After a snapshot that
            was taken without it, the band starts where the run resumes.
    """

    _plot_std = False
    _bands: dict[str, list[Any]] | None = None  # for each key, (x, mean, deviation)

    def __init__(
        self,
        y_keys: str | Iterable[str],
        x_key: str = "iteration",
        trigger: Any = (1, "epoch"),
        postprocess: Callable[..., Any] | None = None,
        filename: str | None = "plot.png",
        marker: str | None = "x",
        grid: bool = True,
        *,
        file_name: str | None = None,
        plot_std: bool = False,
    ) -> None:
        super().__init__()
        self._y_keys = key_list(y_keys)
        self._x_key = x_key
        self._trigger = get_trigger(trigger)
        self._postprocess = postprocess
        self._file_name = file_name or filename or "plot.png"
        self._marker = marker
        self._grid = grid
        self._plot_std = plot_std
        self._data: dict[str, list[Any]] = {key: [] for key in self._y_keys}
        self._summary = DictSummary()

    def _take_observation(self, trainer: Trainer) -> None:
        self._summary._add_observation(selected(trainer.observation, [*self._y_keys, self._x_key]))

    def __call__(self, trainer: Trainer) -> None:
        self._take_observation(trainer)
        if not (self._trigger(trainer) or is_before_training(trainer)):
            return
        summary, self._summary = self._summary, DictSummary()
        values = {**summary.compute_mean(), **progress(trainer)}
        if self._x_key not in values:
            raise KeyError(f"PlotReport: x_key must be among {list(values)}, got {self._x_key!r}")
        if not any(self._data.values()):
            warn_of_misspelt(self, self._y_keys, [*trainer.observation, *values])
        warn_of_skipped(self, summary._skipped)
        drawn = {key: value for key, value in values.items() if is_among(key, self._y_keys)}
        for key, value in by_element(drawn).items():
            self._data.setdefault(key, []).append((values[self._x_key], value))
            if self._plot_std and key in summary and summary[key].weight:
                self._bands = self._bands or {}
                point = values[self._x_key], *summary[key].make_statistics()
                self._bands.setdefault(key, []).append(point)
        if any(self._data.values()):
            self._draw(os.path.join(trainer.out, self._file_name), summary)

    def _draw(self, path: str, summary: DictSummary) -> None:
        # Not through pyplot, which would pick a window system and keep the figure alive.
        from matplotlib.figure import Figure

        figure = Figure()
        axes = figure.add_subplot()
        axes.set_xlabel(self._x_key, parse_math=False)
        axes.grid(self._grid)
        for key, points in self._data.items():
            if points:
                (line,) = axes.plot(*zip(*points, strict=True), marker=self._marker, label=key)
                if self._plot_std and self._bands:
                    draw_band(axes, line, self._bands.get(key, ()))
        if self._postprocess is not None:
            self._postprocess(figure, axes, summary)
        self._add_legend(axes)
        self._save(figure, path)

    def _add_legend(self, axes: Any) -> None:
        entries = {line.get_label(): line for line in axes.lines if line.get_label() in self._data}
        handles, labels = axes.get_legend_handles_labels()  # with what a postprocess has added
        entries.update(zip(labels, handles, strict=True))
        title = "bands: ± one standard deviation" if self._plot_std and self._bands else None
        for text in add_legend(axes, list(entries.items()), title=title).get_texts():
            text.set_parse_math(text.get_text() not in self._data)

    def _output_names(self) -> list[str] | None:
        return [literally(self._file_name)]

    def _state_to_save(self) -> State:
        bands = extras({"points": Json(self._bands)})
        interval = {"/": self._summary, "_trigger/": self._trigger, "bands/": bands}
        return {f"_plot_{self._file_name}": Json(self._data), "_lite/": interval}

    def _state_to_load(self, stored: Stored) -> State:
        if "_names" in (interval := stored["_lite"]):  # Chainer does not save the one in progress
            interval.load(self._summary)
            interval["_trigger"].load(self._trigger)
        bands = interval.extras("bands")
        return {
            "_data": stored.json(f"_plot_{self._file_name}", _lines, self._data),
            "_bands": bands and bands.json("points", lambda lines: lines and _lines(lines)),
        }


def _lines(stored: dict[str, Any]) -> dict[str, list[Any]]:
    return {key: list(points) for key, points in stored.items()}
