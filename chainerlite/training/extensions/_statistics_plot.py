"""VariableStatisticsPlot, which draws how the values of some parameters are spread over time."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from chainerlite._autograd import Variable
from chainerlite._io.state import Json, State, Stored, extras
from chainerlite.backend._arrays import to_host
from chainerlite.link import Link
from chainerlite.training._file_names import literally
from chainerlite.training._trainer import Trainer
from chainerlite.training.extensions._observing import PERCENTILES
from chainerlite.training.extensions._plot_report import Plotting
from chainerlite.training.triggers import get_trigger


def _variables(targets: Any) -> Iterator[Variable]:
    if isinstance(targets, Variable):
        yield targets
    elif isinstance(targets, Link):
        yield from targets.params()
    elif isinstance(targets, list | tuple):
        for target in targets:
            yield from _variables(target)


class VariableStatisticsPlot(Plotting):
    """Draws how the values and gradients of some parameters are spread, as training goes on.

    By default it takes a sample in every iteration: the mean, standard deviation and percentiles of
    the elements of all the ``targets`` together. It needs matplotlib.

    Args:
        targets: A Variable, a link, or a list of those.
        max_sample_size: The most iterations to show. They are evenly spaced over the whole run.
        report_data, report_grad: Whether to draw the values, and the gradients.
        plot_mean, plot_std: Whether to draw the mean, and the standard deviation.
        percentile_sigmas: The percentiles to draw, from 0 to 100, or None for none. They are paired
            from the outside into bands, and a middle one is a line.
        trigger: When to write the picture.
        filename: A name inside ``trainer.out``. ``file_name`` is its older name.
        figsize: The width and height in inches, or None for matplotlib's default.
        marker: matplotlib's marker for the points, or None for none.
        grid: Draw grid lines.
    """

    _reads_gradients = True

    def __init__(
        self,
        targets: Any,
        max_sample_size: int = 1000,
        report_data: bool = True,
        report_grad: bool = True,
        plot_mean: bool = True,
        plot_std: bool = True,
        percentile_sigmas: Sequence[float] | float | None = (0, *PERCENTILES, 100),
        trigger: Any = (1, "epoch"),
        filename: str | None = "statistics.png",
        figsize: tuple[float, float] | None = None,
        marker: str | None = None,
        grid: bool = True,
        *,
        file_name: str | None = None,
    ) -> None:
        super().__init__()
        self._vars = list(_variables(targets))
        self._keys = ["data"] * bool(report_data) + ["grad"] * bool(report_grad)
        self._percentiles = sorted(np.ravel(percentile_sigmas or ()))
        if not self._vars:
            raise ValueError(f"VariableStatisticsPlot: needs Variables or links, got {targets!r}")
        if not (self._keys and (plot_mean or plot_std or self._percentiles)):
            raise ValueError("VariableStatisticsPlot: needs something to plot, got all turned off")
        self._most = max(max_sample_size, 1)
        self._plot_mean, self._plot_std = plot_mean, plot_std
        self._trigger = get_trigger(trigger)
        self._filename = file_name or filename or "statistics.png"
        self._figsize, self._marker, self._grid = figsize, marker, grid
        # Thinned by a rule and not at random, which would shift the draws of the model.
        self._history: dict[str, Any] = {"calls": 0, "spacing": 1, "samples": []}

    def __call__(self, trainer: Trainer) -> None:
        history = self._history
        if history["calls"] % history["spacing"] == 0:
            history["samples"].append([trainer.updater.iteration, *map(self._measure, self._keys)])
            if len(history["samples"]) > self._most:
                history.update(samples=history["samples"][::2], spacing=2 * history["spacing"])
        history["calls"] += 1
        if self._trigger(trainer):
            self._draw(os.path.join(trainer.out, self._filename))

    def _measure(self, key: str) -> list[float]:
        """Returns the mean, the deviation and then the percentiles."""
        arrays = [
            to_host(array) for each in self._vars if (array := getattr(each, key)) is not None
        ]
        values = np.concatenate([array.ravel() for array in arrays] or [[np.nan]], dtype="d")
        with np.errstate(invalid="ignore"):
            return [values.mean(), values.std(), *np.percentile(values, self._percentiles)]

    def _draw(self, path: str) -> None:
        from matplotlib.figure import Figure

        rows = [self._draw_moments] * bool(self._plot_mean or self._plot_std)
        rows += [self._draw_percentiles] * bool(self._percentiles)
        figure = Figure(self._figsize, layout="constrained")
        grid: Any = figure.subplots(len(rows), len(self._keys), sharex=True, squeeze=False)
        iterations, *columns = zip(*self._history["samples"], strict=True)
        for key, column, values in zip(self._keys, grid.T, columns, strict=True):
            column[0].set_title(key)
            column[-1].set_xlabel("iteration")
            for draw, axes in zip(rows, column, strict=True):
                draw(axes, iterations, np.array(values).T)
                axes.grid(self._grid)
                axes.legend()
        self._save(figure, path)

    def _draw_moments(self, axes: Any, x: Sequence[int], values: np.ndarray) -> None:
        mean, std = values[:2]
        line, label = (mean, "mean") if self._plot_mean else (std, "std")
        axes.plot(x, line, marker=self._marker, label=label)
        if self._plot_mean and self._plot_std:
            axes.fill_between(x, mean - std, mean + std, alpha=0.2, linewidth=0, label="std")

    def _draw_percentiles(self, axes: Any, x: Sequence[int], values: np.ndarray) -> None:
        levels, middle = values[2:], len(self._percentiles) // 2
        for k in range(middle):
            label = "percentiles" if k == 0 else None
            band = levels[k], levels[-1 - k]
            axes.fill_between(x, *band, color="C0", alpha=0.2, linewidth=0, label=label)
        if len(levels) % 2:
            label = f"{self._percentiles[middle]:g}%"
            axes.plot(x, levels[middle], color="C0", marker=self._marker, label=label)

    def _output_names(self) -> list[str] | None:
        return [literally(self._filename)]

    def _state_to_save(self) -> State:
        return {"_lite/": extras({"trigger/": self._trigger, "history": Json(self._history)})}

    def _state_to_load(self, stored: Stored) -> State:
        if not (part := stored.extras()):
            return {}
        part["trigger"].load(self._trigger)
        return {"_history": self._history | part.json("history", dict, {})}
