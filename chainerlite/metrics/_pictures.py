"""The pictures of the metrics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from chainerlite._io.console import printable
from chainerlite._io.figures import add_legend, new_figure, save_figure
from chainerlite.metrics._metric import ratio

if TYPE_CHECKING:
    from chainerlite.metrics import Classification, Quantiles, Ranking

_MOST_NUMBERED, _MOST_NAMED = 25, 60  # rows of a matrix
_MOST_DRAWN = 1000  # classes of a matrix, beyond which a cell is smaller than a pixel
_MOST_CURVES = 20
_LONGEST_NAME = 30


def _names(given: Sequence[Any] | None, classes: int, may_be_more: bool = False) -> list[str]:
    names = list(range(classes) if given is None else given)
    if isinstance(given, str) or len(names) < classes or (len(names) > classes and not may_be_more):
        got = repr(given) if isinstance(given, str) else len(names)
        raise ValueError(f"plot: class_names needs a name for each of {classes} classes, got {got}")
    texts = [printable(str(name)) for name in names[:classes]]
    return [x if len(x) <= _LONGEST_NAME else x[: _LONGEST_NAME - 1] + "…" for x in texts]


def _finished(figure: Any, filename: Any) -> Any:
    if filename is not None:
        save_figure(figure, filename)
    return figure


def confusion_matrix(metric: Classification, class_names: Any, filename: Any) -> Any:
    if not (classes := len(metric.support)) or classes > _MOST_DRAWN:
        raise ValueError(f"plot: needs from 1 to {_MOST_DRAWN:,} classes, got {classes}")
    is_open = not (metric._data and metric._data.layout.classes)
    counts, rows = metric.confusion_matrix, _names(class_names, classes, is_open)
    if is_multilabel := counts.ndim == 3:
        shares = ratio(counts, counts.sum(2, keepdims=True)).reshape(-1, 4)[:, ::-1]
        counts = counts.reshape(-1, 4)[:, ::-1]
        columns = ["found", "missed", "false alarm", "rightly no"]
    else:
        shares, columns = ratio(counts, metric.support[:, None]), rows
    longest = 0.08 * max(map(len, rows)) * (classes <= _MOST_NAMED)
    side = min(max(0.45 * classes, 3), 10)
    is_tilted = not is_multilabel and longest > side / classes
    width = 4 if is_multilabel else side
    figure = new_figure(width + longest + 1.7, side + 1 + 0.7 * longest * is_tilted)
    axes = figure.add_subplot()
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    figure.colorbar(image, label="share of the true " + ("yes or no" if is_multilabel else "class"))
    found = metric.make_statistics()
    name = "F1" if "macro_f1" in found else "macro-F1"
    axes.set_title(f"accuracy {found['accuracy']:.3f}, {name} {found['f1']:.3f}")
    axes.set(xlabel="answer", ylabel="class" if is_multilabel else "true class")
    if classes <= _MOST_NAMED:
        axes.set_yticks(range(classes), rows, parse_math=False)
    if len(columns) <= _MOST_NAMED:
        tilt = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_tilted else {}
        axes.set_xticks(range(len(columns)), columns, parse_math=False, **tilt)
    for (row, column), count in np.ndenumerate(counts) if classes <= _MOST_NUMBERED else ():
        color = "white" if shares[row, column] > 0.55 else "black" if count else "0.7"
        axes.text(column, row, _short(count), ha="center", va="center", color=color, size=9)
    return _finished(figure, filename)


def _short(count: int) -> str:
    for unit, size in ("G", 1e9), ("M", 1e6), ("k", 1e3):
        if count >= max(0.9995 * size, 10_000):
            return f"{count / size:.3g}{unit}"
    return str(count)


def curves(metric: Ranking, class_names: Any, filename: Any) -> Any:
    if metric._data is None:
        raise ValueError("plot: needs a Ranking with examples, got an empty one")
    task, classes = metric._data.layout
    names = _names(class_names, 2)[1:] if task == "binary" else _names(class_names, classes)
    aucs, precisions, support = metric._scores_by_class()
    shown = sorted(np.argsort(-support, kind="stable")[:_MOST_CURVES])
    figure = new_figure(10.5 + 0.08 * max(map(len, names)), 4.5)
    roc, pr = figure.subplots(1, 2)
    roc.set(title="ROC", xlabel="false positive rate", ylabel="true positive rate")
    pr.set(title="Precision and recall", xlabel="recall", ylabel="precision")
    roc.plot([0, 1], [0, 1], color="0.6", linestyle=":")
    entries = []
    for place, (k, one) in enumerate((k, c) for k, c in enumerate(metric._classes()) if k in shown):
        style = {"color": f"C{place}", "linestyle": "-" if place < 10 else "--"}
        (line,) = roc.plot(*one.roc_curve()[:2], **style)
        precision, recall, _ = one.precision_recall_curve()
        pr.step(np.r_[recall[:1] * 0, recall], np.r_[precision[:1], precision], **style)
        entries.append((f"{names[k]}: AUC {aucs[k]:.3f}, AP {precisions[k]:.3f}", line))
    for axes in roc, pr:
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        axes.grid(alpha=0.4)
    title = f"the {len(shown)} largest of {classes} classes" if len(shown) < classes else None
    add_legend(figure, entries, loc="outside right upper", frameon=False, title=title, fontsize=9)
    return _finished(figure, filename)


def histogram(metric: Quantiles, filename: Any) -> Any:
    figure = new_figure(6.4, 4)
    axes = figure.add_subplot()
    axes.stairs(*metric.histogram(50), fill=True)
    low, median, high = np.asarray(metric.quantile([0.05, 0.5, 0.95]))
    axes.set_title(f"median {median:.4g}, with 90% from {low:.4g} to {high:.4g}")
    axes.set(xlabel="value", ylabel="count")
    axes.axvline(median, color="C1")
    return _finished(figure, filename)
