"""Classification, which counts right and wrong answers."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from chainerlite._errors import expect_choice, expect_count, expect_integer
from chainerlite._io.state import Stored
from chainerlite.metrics._batches import (
    MOST_CLASSES,
    TASKS,
    Layout,
    as_pair,
    from_one_hot,
    layout_of,
)
from chainerlite.metrics._confusion import Confusion, Totals
from chainerlite.metrics._metric import Metric, mean, ratio

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CALL = "Classification"


class _Fraction(NamedTuple):
    above: np.ndarray
    below: np.ndarray


def _fractions(totals: Totals) -> dict[str, _Fraction]:
    hits, answers, labels = totals.hits, totals.answers, totals.labels
    return {
        "precision": _Fraction(hits, answers),
        "recall": _Fraction(hits, labels),
        "f1": _Fraction(2 * hits, answers + labels),
        "iou": _Fraction(hits, answers + labels - hits),
    }


class Classification(Metric, kind=_CALL):
    """Counts a classifier's answers in a confusion matrix, and computes accuracy, F1 and the like.

    The shapes of the predictions ``y`` and the labels ``t`` tell the task. Further axes are pixels
    or steps, each of which is an example.

    - Multiclass: ``t`` (N, ...) has class numbers, and ``y`` is either scores (N, C, ...) or
      integer answers in the shape of ``t``. Answers and labels that are all 0 or 1 are a binary
      task.
    - Binary: ``y`` is scores (N,) or (N, 1, ...), and ``t`` has 0 or 1 for each.
    - Multilabel: ``y`` is scores (N, C), and ``t`` has 0 or 1 for each. One-hot labels have these
      shapes too, and need ``task="multiclass"``.

    Args:
        y, t: A first batch, or None for an empty metric. Scores with a NaN among them are a wrong
            answer.
        task: "binary", "multiclass" or "multilabel", where the shapes leave it open, as they do for
            masks with no axis of classes.
        classes: How many classes there are. With None the scores tell, and integer answers go by
            the highest class seen.
        ignore_label: A label to leave out, or None. Any other that is out of range is a ValueError.
        threshold: The least binary or multilabel score that is a yes. With None it is 0, as for
            logits, or 0.5 if all the scores of all the batches are from 0 to 1.
        top_k: A number or several, for statistics such as ``top5_accuracy``. Of classes with equal
            scores, the first ranks highest.
        by_class: Also give the arrays ``precision_by_class``, ``recall_by_class``, ``f1_by_class``
            and ``iou_by_class`` among the statistics.

    >>> metric = chainer.metrics.Classification([[2.0, 1.0], [3.0, 0.0]], [0, 0])
    >>> metric << ([[1.0, 0.0]], [1])
    Classification(count=3, accuracy=0.666667, f1=0.4)
    >>> metric.confusion_matrix.tolist(), metric.recall(average=None).tolist()
    ([[2, 0], [1, 0]], [1.0, 0.0])
    """

    _headline = "accuracy", "f1"
    _data: Confusion | None

    def __init__(
        self,
        y: Any = None,
        t: Any = None,
        *,
        task: str | None = None,
        classes: int | None = None,
        ignore_label: int | None = -1,
        threshold: float | None = None,
        top_k: int | Iterable[int] | None = None,
        by_class: bool = False,
    ) -> None:
        expect_choice(_CALL, "task", task, None, *TASKS)
        if classes is not None and expect_count(_CALL, "classes", classes) > MOST_CLASSES:
            raise ValueError(f"{_CALL}: classes must be {MOST_CLASSES:,} or fewer, got {classes}")
        if ignore_label is not None:
            expect_integer(_CALL, "ignore_label", ignore_label)
        if threshold is not None and math.isnan(threshold):
            raise ValueError(f"{_CALL}: threshold must be a number, got nan")
        ks = () if top_k is None else top_k if isinstance(top_k, Iterable) else [top_k]
        self._settings = {
            "task": task,
            "classes": classes and int(classes),
            "ignore_label": ignore_label and int(ignore_label),
            "threshold": None if threshold is None else float(threshold),
            "top_k": [expect_count(_CALL, "top_k", k) for k in ks],
            "by_class": bool(by_class),
        }
        self._start(y=y, t=t)

    def add(self, y: Any, t: Any) -> None:
        """Adds predictions ``y`` and labels ``t``. After an error, nothing has changed."""
        y, t = as_pair(_CALL, y, t)
        if self._settings["task"] == "multiclass":
            t = from_one_hot(_CALL, y, t)
        settings, data = self._settings, self._data
        layout = layout_of(_CALL, y.shape, t.shape, y.dtype.kind in "bf", settings["task"])
        if not t.size:
            return
        if settings["classes"] or settings["top_k"]:
            layout = self._as_it_was_set(layout)
        if data is None:
            data = Confusion(layout)
        elif layout != data.layout:
            data.layout.expect(_CALL, layout)
        data.add(y, t, settings)
        self._data = data
        self._lite_batches += 1

    def _as_it_was_set(self, layout: Layout) -> Layout:
        if self._settings["top_k"] and (layout.task != "multiclass" or not layout.classes):
            raise ValueError(f"{_CALL}: top_k needs a score for each class, got {layout}")
        classes = self._settings["classes"] or layout.classes
        if layout.classes and classes != layout.classes and (layout.task, classes) != ("binary", 2):
            raise ValueError(f"{_CALL}: needs classes={classes}, got {layout}")
        return layout._replace(classes=layout.classes or classes)

    def _restored_data(self, stored: Stored) -> Confusion:
        return Confusion.restored(stored)

    def _totals(self) -> Totals:
        confusion = self._data or Confusion(Layout("multiclass", self._settings["classes"] or 0))
        return confusion.totals(self._settings["ignore_label"], self._settings["task"] is None)

    @property
    def count(self) -> int:
        """How many labels there were, without those that are ignored."""
        return self._totals().count

    @property
    def confusion_matrix(self) -> np.ndarray:
        """The counts (C, C), with a row for each true class and a column for each answer.

        For a multilabel task it is (C, 2, 2), with such a matrix of no and yes for each class.
        """
        return self._totals().matrix()

    @property
    def support(self) -> np.ndarray:
        """How many labels each class has, as an array (C,)."""
        return self._totals().labels

    def precision(self, average: str | None = "macro") -> float | np.ndarray:
        """Returns the share of a class's answers that are right, ``tp / (tp + fp)``.

        ``tp``, ``fp`` and ``fn`` count a class's true positives, false positives and false
        negatives.

        Args:
            average: None gives an array (C,) with each class's score. "micro" sums the counts of
                all classes before it divides. "macro" is the plain mean over the classes that occur
                as a label or an answer, and "weighted" the mean weighted by `support`. In those two
                means, as in scikit-learn, a class that was never answered has a precision of 0, and
                one that is never the label a recall of 0.
        """
        return _score(self._totals(), "precision", average)

    def recall(self, average: str | None = "macro") -> float | np.ndarray:
        """Returns the share of a class's labels that were found, ``tp / (tp + fn)``.

        ``average`` combines the classes, as for `precision`.
        """
        return _score(self._totals(), "recall", average)

    def f1(self, average: str | None = "macro") -> float | np.ndarray:
        """Returns the harmonic mean of precision and recall, ``2 * tp / (2 * tp + fp + fn)``.

        ``average`` combines the classes, as for `precision`.
        """
        return _score(self._totals(), "f1", average)

    def iou(self, average: str | None = "macro") -> float | np.ndarray:
        """Returns the intersection over union, or Jaccard index, ``tp / (tp + fp + fn)``.

        ``average`` combines the classes, as for `precision`.
        """
        return _score(self._totals(), "iou", average)

    def make_statistics(self) -> dict[str, Any]:
        """Returns the scores by name. One that is undefined is NaN.

        - ``accuracy`` is the share of the labels that were answered rightly, and ``top5_accuracy``
          the share that were among the five highest scores.
        - ``balanced_accuracy`` is the mean recall of the classes that have a label.
        - ``precision``, ``recall``, ``f1`` and ``iou`` are macro averages. In a binary task they
          are those of class 1, and the averages are ``macro_precision``, ``macro_recall`` and
          ``macro_f1``.
        - ``micro_f1`` and ``weighted_f1`` are the other averages of `f1`, and precision and recall
          have them too.
        - ``mcc`` is the Matthews correlation coefficient. With ``n`` labels, and with ``a`` and
          ``b`` the numbers of answers and of labels in each class, it is
          ``(n * right - a @ b) / sqrt((n**2 - a @ a) * (n**2 - b @ b))``.

        In a multilabel task, ``accuracy`` and ``mcc`` are those of all the yes-or-no labels
        together, and ``balanced_accuracy`` averages each class's recall of yes and of no.
        ``exact_match`` is the share of examples with no wrong label.
        """
        if doubt := self._data and self._data.doubt(self._settings):
            warnings.warn(f"{_CALL}: got {doubt}", stacklevel=2)
        totals = self._totals()
        found = {"accuracy": ratio(totals.right, totals.count)}
        for k in self._settings["top_k"]:
            found[f"top{k}_accuracy"] = ratio(totals.misses[:k].sum(), totals.count)
        if totals.task == "multilabel":
            found["exact_match"] = ratio(totals.misses[0], totals.misses.sum())
        found["balanced_accuracy"], found["mcc"] = totals.balanced_accuracy(), totals.mcc()
        is_binary = totals.task == "binary"
        for name in "precision", "recall", "f1", "iou":
            score = _score(totals, name, None if is_binary else "macro")
            found[name] = score[1] if is_binary else score
        for average in ["macro"] * is_binary + ["micro", "weighted"]:
            for name in "precision", "recall", "f1":
                found[f"{average}_{name}"] = _score(totals, name, average)
        found = {
            name: float(value) if totals.is_sound else math.nan for name, value in found.items()
        }
        for name in _fractions(totals) if self._settings["by_class"] else ():
            found[f"{name}_by_class"] = _score(totals, name, None)
        return found

    def plot(self, filename: Any = None, class_names: Sequence[Any] | None = None) -> Figure:
        """Draws the confusion matrix, of up to 1,000 classes, and returns matplotlib's figure.

        Args:
            filename: Where to save the picture, or None not to.
            class_names: A name for each class. With None they are numbered.
        """
        from chainerlite.metrics import _pictures

        return _pictures.confusion_matrix(self, class_names, filename)


def _score(totals: Totals, name: str, average: str | None) -> Any:
    expect_choice(f"{_CALL}.{name}", "average", average, "macro", "micro", "weighted", None)
    above, below = _fractions(totals)[name]
    above = above * (1.0 if totals.is_sound else math.nan)
    if average is None:
        return ratio(above, below)
    above, below, labels = above[totals.used], below[totals.used], totals.labels[totals.used]
    if average == "micro" or not below.any():
        return float(ratio(above.sum(), below.sum()))
    return mean(above / np.maximum(below, 1), labels if average == "weighted" else None)
