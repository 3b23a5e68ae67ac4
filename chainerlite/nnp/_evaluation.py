"""Scores a model on a dataset."""

from __future__ import annotations

import contextlib
import json
import math
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from chainerlite._errors import listed
from chainerlite._io.console import aligned
from chainerlite.metrics import Classification, Ranking, Regression
from chainerlite.nnp._archive import Nnp
from chainerlite.nnp._data import labels
from chainerlite.nnp._data.datasets import CsvDataset
from chainerlite.nnp._data.example_files import fitted
from chainerlite.nnp._data.feeding import Dataset, place_of
from chainerlite.nnp._data.folders import FolderDataset
from chainerlite.nnp._data.forms import Form, form_of
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._predicting.input_files import dataset_chunks, forms_by_column
from chainerlite.nnp._predicting.predictions import predict_chunks
from chainerlite.nnp._predicting.predictor import Predictor
from chainerlite.training.extensions._log_files import without_nan

_BY_CLASS = "precision", "recall", "f1"
_TASK_OF = {
    **dict.fromkeys([*labels.OVER_CLASSES, "Softmax", "LogSoftmax"], "multiclass"),
    **dict.fromkeys(labels.OVER_TWO, "binary"),
    **dict.fromkeys(labels.OVER_NUMBERS, "regression"),
}


class Scores(NamedTuple):
    metrics: list[Any]  # a Regression, or a Classification and perhaps a Ranking
    examples: int
    names: list[str]  # of the classes

    def statistics(self) -> dict[str, Any]:
        return {key: x for metric in self.metrics for key, x in metric.make_statistics().items()}

    def _by_class(self) -> list[dict[str, Any]]:
        if not isinstance(metric := self.metrics[0], Classification):
            return []
        columns = {name: getattr(metric, name)(None) for name in _BY_CLASS}
        columns["support"] = metric.support
        return [
            {"class": name, **{key: values[k].item() for key, values in columns.items()}}
            for k, name in enumerate(self._names())
        ]

    def _names(self) -> list[Any]:
        count = len(self.metrics[0].support)
        return self.names if len(self.names) == count else list(range(count))

    def as_json(self) -> str:
        found = {"examples": self.examples, **self.statistics()}
        if classes := self._by_class():
            found |= {"classes": classes, "confusion_matrix": self.metrics[0].confusion_matrix}
        return json.dumps(without_nan(found))

    def lines(self) -> Iterator[str]:
        rows = [[name, f"{value:.6g}"] for name, value in self.statistics().items()]
        yield from aligned([["examples", str(self.examples)], *rows])
        if classes := self._by_class():
            rows = [
                [str(c["class"]), *(f"{c[k]:.4f}" for k in _BY_CLASS), str(c["support"])]
                for c in classes
            ]
            yield from ["", *aligned([list(classes[0]), *rows])]

    def draw(self, path: str) -> None:
        if not isinstance(self.metrics[0], Classification):
            raise ValueError("--confusion needs a classifier, got a regressor; or give --task")
        self.metrics[0].plot(path, self._names())


class _Label(NamedTuple):
    column: str
    form: Form
    loss: str  # the type of the one that was trained on it


def evaluate(
    archive: Nnp, predictor: Predictor, path: str, column: str | None, task: str | None
) -> Scores:
    """``path`` is a CSV file or a folder. The model may tell the labels' column, and the task."""
    if len(predictor.outputs) > 1:
        raise ValueError(f"needs one output, got {listed(predictor.outputs)}; give --output")
    (output,), forms, files = predictor.outputs, forms_by_column(predictor), predictor._files
    names = archive.get_class_names()
    kind = last.type if (last := predictor._graph.last_step(output)) else ""
    label = _label(archive, predictor, path, column, kind)
    dataset: Dataset
    if os.path.isdir(path):
        dataset = FolderDataset(path, files, forms | {label.column: Form((1,))})
        names = dataset.number_as(names)
    else:
        dataset = CsvDataset(path, files, {label.column: label.form} | forms)
        names = dataset.class_names(label.column) or names
    done, metrics = 0, list[Any]()
    for result in predict_chunks(predictor, dataset_chunks(predictor, dataset, path)):
        y = result.outputs[output]
        rows = range(done, done := done + len(y))
        if done > len(dataset):
            raise NnpError(f"needs a row of {output!r} for each example, got shape {y.shape}")
        truths = [dataset.value(label.column, i) for i in rows]
        metrics = metrics or _metrics(_task(task, label.loss, kind, y, truths[0]), kind, y)
        try:
            _add(metrics, y, truths)
        except ValueError:
            for k, i in enumerate(rows):  # to find the row
                with blaming(place_of(dataset, label.column, i), ValueError):
                    _add(metrics, y[k : k + 1], truths[k : k + 1])
    if done != len(dataset):
        raise NnpError(f"needs a row of {output!r} for each of {len(dataset)} examples, got {done}")
    return Scores(metrics, done, names)


def _label(archive: Nnp, predictor: Predictor, path: str, asked: str | None, last: str) -> _Label:
    """Console names an output for its label, as in y'. Otherwise it is what the losses take."""
    catalog, (output,), trained = archive._catalog, predictor.outputs, {}
    for role in catalog.roles("monitor", "optimizer"):
        with contextlib.suppress(NnpError):
            graph = catalog.graph(role.network_name)
            for name, column in ((v.variable_name, v.data_name) for v in role.data_variable):
                for loss in labels.losses_of(graph, name):
                    shape = graph.variables[name].shape[1:]
                    form = form_of(catalog.options, catalog, graph, name, role, shape)
                    trained[column] = _Label(column, form, loss.type)
    outputs = [v for v in predictor._executor.output_variable if v.variable_name == output]
    named = [v.data_name.removesuffix("'") for v in outputs if v.data_name.endswith("'")]
    candidates = [asked] if asked else [c for c in named if c in trained] or [*trained]
    if not candidates and not os.path.isdir(path):
        header = CsvDataset(path, predictor._files, {}).names
        inputs = {column.casefold() for column in predictor._columns.values()}
        candidates = [name for name in header if name.casefold() not in inputs]
        candidates = [name for name in candidates if name in (named or ["y"])] or candidates
        if not candidates:
            raise ValueError(f"{path}: needs a column of labels, got only {listed(header)}")
    if len(candidates) > 1:
        raise ValueError(f"needs one column of labels, got {listed(candidates)}; give --label")
    column, is_mask = next(iter(candidates), "label"), _TASK_OF.get(last) == "multiclass"
    return trained.get(column) or _Label(column, Form(scales=not is_mask, is_mask=is_mask), "")


def _task(asked: str | None, loss: str, last: str, y: np.ndarray, t: np.ndarray) -> str:
    told = _TASK_OF.get(loss) or _TASK_OF.get(last)
    if asked == "regression" or (told == "regression" and not asked):
        return "regression"
    if told == "multiclass" or y[0].size > t.size:
        return "multiclass"
    if told != "binary" and last != "Sigmoid" and not asked:
        return "regression"
    return "multilabel" if y.ndim == 2 and y.shape[1] > 1 else "binary"


def _metrics(task: str, last: str, y: np.ndarray) -> list[Any]:
    if task == "regression":
        return [Regression()]
    counts = Classification(task=task, threshold=0.5 if last == "Sigmoid" else None)
    ranks = Ranking(task=task, from_logits=last not in ("Softmax", "Sigmoid"))
    is_per_pixel = y.ndim > 1 and y[0].size not in y.shape[1:]
    return [counts] if is_per_pixel else [counts, ranks]


def _add(metrics: list[Any], y: np.ndarray, truths: list[np.ndarray]) -> None:
    shape = y.shape[1:] or (1,)
    if metrics[0]._settings.get("task") != "multiclass":
        t = np.stack([fitted(x, shape) for x in truths]).reshape(y.shape)
    elif truths[0].size == math.prod(shape):  # one-hot
        t = np.stack([fitted(x, shape) for x in truths]).argmax(1)
    else:
        if shape[0] * truths[0].size != math.prod(shape):
            y = np.moveaxis(y, -1, 1)  # channels-last
        t = np.stack([fitted(x, y.shape[2:] or (1,)) for x in truths]).reshape(len(y), *y.shape[2:])
        t = np.where(t < 0, -1, t)  # as the losses leave out any negative label
    for metric in metrics:
        metric.add(y, t)
