"""Extensions that draw the latest state of a metric, or of the weights."""

from __future__ import annotations

import io
import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from chainerlite._errors import expect_count
from chainerlite._io.console import printable
from chainerlite._io.figures import new_figure
from chainerlite._io.state import State, extras
from chainerlite.backend._arrays import to_host
from chainerlite.metrics._batches import as_numbers
from chainerlite.reporter import DictSummary
from chainerlite.reporter._metrics import is_evaluated, is_metric
from chainerlite.training._file_names import literally
from chainerlite.training._trainer import Trainer
from chainerlite.training.extension import _extensions_of
from chainerlite.training.extensions._plot_report import Plotting
from chainerlite.training.extensions._spelling import warn_of_misspelt
from chainerlite.training.extensions._tensorboard import TensorBoardReport
from chainerlite.training.triggers import get_trigger

_MOST_PARAMETERS = 24  # in a file; TensorBoard gets them all


class _Picture(Plotting):
    _filename: str | None

    def _save_as_named(self, figure: Any, trainer: Trainer) -> None:
        if self._filename is not None:
            self._save(figure, os.path.join(trainer.out, self._filename.format(trainer)))

    def _output_names(self) -> list[str] | None:
        return [] if self._filename is None else [self._filename]


class MetricPlot(_Picture):
    """Draws a reported metric: its confusion matrix, its curves or its histogram.

    It runs in every iteration, and needs matplotlib. The picture is of the last evaluation, or of
    all the training batches in the interval. It also goes to the trainer's `TensorBoardReport`, if
    there is one, with the key as its tag.

    Args:
        key: That of a metric with a ``plot`` method, such as ``validation/main/classes``.
        filename: A name inside ``trainer.out`` that is formatted with the trainer, as in
            ``"matrix_{.updater.epoch}.png"``. With None it is the key, with ``_`` for ``/``, and
            ``.png``.
        class_names: A name for each class. With None they are numbered.
        trigger: What ends an interval, and has the picture drawn.
    """

    _has_looked = False

    def __init__(
        self,
        key: str,
        filename: str | None = None,
        class_names: Sequence[Any] | None = None,
        trigger: Any = (1, "epoch"),
    ) -> None:
        super().__init__()
        self._key, self._trigger = key, get_trigger(trigger)
        self._filename = os.fspath(filename or literally(re.sub(r"[^\w.-]", "_", key)) + ".png")
        self._options = {} if class_names is None else {"class_names": class_names}
        self._summary = DictSummary()

    def _take_observation(self, trainer: Trainer) -> None:
        if (metric := trainer.observation.get(self._key)) is None:
            return
        if not is_metric(metric) or not hasattr(metric, "plot"):
            got = type(metric).__name__
            raise TypeError(f"MetricPlot: {self._key!r} needs a metric that can plot, got {got}")
        if is_evaluated(self._key, trainer.observation):
            self._summary = DictSummary()
        self._summary.add({self._key: metric})

    def __call__(self, trainer: Trainer) -> None:
        self._take_observation(trainer)
        if not self._trigger(trainer):
            return
        metric, self._summary = self._summary.metrics.get(self._key), DictSummary()
        is_first, self._has_looked = not self._has_looked, True
        if metric is None or getattr(metric, "count", None) == 0:
            if is_first:
                warn_of_misspelt(self, [self._key], trainer.observation)
            return
        figure = metric.plot(**self._options)
        figure.suptitle(_title(self._key, trainer), parse_math=False, size="medium")
        self._save_as_named(figure, trainer)
        for board in _extensions_of(trainer, TensorBoardReport):
            figure.savefig(png := io.BytesIO(), format="png", dpi=figure.dpi)
            width, height = figure.canvas.get_width_height()
            image = {"width": width, "height": height, "encoded_image_string": png.getvalue()}
            board._add_picture(trainer, self._key, image={**image, "colorspace": 4})

    def _state_to_save(self) -> State:
        return {"_lite/": extras({"trigger/": self._trigger, "summary/": self._summary})}


def _title(what: str, trainer: Trainer) -> str:
    updater = trainer.updater
    return f"{printable(what)} at epoch {updater.epoch}, iteration {updater.iteration}"


class _Histogram(NamedTuple):
    counts: np.ndarray
    edges: np.ndarray
    total: float
    squares: float
    others: int  # values that are not finite

    @classmethod
    def of(cls, array: Any, bins: int) -> _Histogram:
        values = to_host(as_numbers("ParameterHistograms", "a parameter", array)).ravel()
        finite = values[np.isfinite(values)].astype(np.float64).clip(-1e150, 1e150)
        least, most = (finite.min(), finite.max()) if len(finite) else (0, 0)
        room = 0 if most - least > 1e-9 * abs(most) else max(abs(most) / 2, 1e-3)
        counts, edges = np.histogram(finite, np.linspace(least - room, most + room, bins + 1))
        return cls(counts, edges, finite.sum(), finite.dot(finite), len(values) - len(finite))

    def message(self) -> dict[str, Any]:
        return {
            "min": self.edges[0],
            "max": self.edges[-1],
            "num": int(self.counts.sum()),
            "sum": self.total,
            "sum_squares": self.squares,
            "bucket_limit": self.edges[1:].tolist(),
            "bucket": self.counts.tolist(),
        }


class ParameterHistograms(_Picture):
    """Draws a histogram of each parameter and of its gradient, by default once an epoch.

    The trainer's `TensorBoardReport` gets them too, with tags such as ``l1/W/data`` and
    ``l1/W/grad``.

    Args:
        model: A link, or a PyTorch module.
        filename: A name inside ``trainer.out`` that is formatted with the trainer, or None for no
            file. The file needs matplotlib, and shows up to 24 parameters, which are evenly spaced
            among the model's.
        bins: How many bars a histogram has.
    """

    trigger = (1, "epoch")
    _reads_gradients = True

    def __init__(self, model: Any, filename: str | None = "histograms.png", bins: int = 40) -> None:
        if filename is not None:
            super().__init__()
        if not (hasattr(model, "namedparams") or hasattr(model, "named_parameters")):
            raise TypeError(f"ParameterHistograms: needs a model, got {type(model).__name__}")
        self._model, self._filename = model, filename and os.fspath(filename)
        self._bins = expect_count("ParameterHistograms", "bins", bins)

    def _measured(self) -> Iterator[tuple[str, dict[str, _Histogram]]]:
        named = getattr(self._model, "namedparams", None) or self._model.named_parameters
        for name, param in named():
            arrays = {"data": param.data, "grad": param.grad}
            if param.data is not None:
                arrays = {part: x for part, x in arrays.items() if x is not None}
                yield name.lstrip("/"), {k: _Histogram.of(x, self._bins) for k, x in arrays.items()}

    def __call__(self, trainer: Trainer) -> None:
        measured = list(self._measured())
        boards = _extensions_of(trainer, TensorBoardReport)
        for board, (name, histograms) in itertools.product(boards, measured):
            for part, histogram in histograms.items():
                board._add_picture(trainer, f"{name}/{part}", histo=histogram.message())
        if measured and self._filename is not None:
            self._save_as_named(self._drawn(measured, trainer), trainer)

    def _drawn(self, measured: list[tuple[str, dict[str, _Histogram]]], trainer: Trainer) -> Any:
        count = min(len(measured), _MOST_PARAMETERS)
        shown = [measured[round(i)] for i in np.linspace(0, len(measured) - 1, count)]
        across = min(math.ceil(count / 4), 3)
        rows = math.ceil(count / across)
        figure = new_figure(5.6 * across, 1.6 * rows + 0.4)
        what = "weights" if count == len(measured) else f"{count} of {len(measured)} parameters"
        figure.suptitle(_title(f"{what} and gradients", trainer), size="medium")
        for place, (name, histograms) in enumerate(shown):
            for side, (part, histogram) in enumerate(histograms.items()):
                axes = figure.add_subplot(rows, 2 * across, 2 * place + side + 1)
                axes.stairs(histogram.counts, histogram.edges, fill=True, color=f"C{side}")
                note = f" ({histogram.others} not finite)" * bool(histogram.others)
                axes.set_title(f"{printable(name)[-30:]}/{part}{note}", size=9, parse_math=False)
                axes.locator_params(nbins=3)
                axes.tick_params(labelsize=8)
        return figure
