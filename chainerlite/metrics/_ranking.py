"""Ranking, which keeps scores to tell how well they sort the positives from the negatives."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from chainerlite._errors import expect_choice, expect_integer
from chainerlite._io.state import Json, State, Stored
from chainerlite.backend._devices import get_device_from_array
from chainerlite.metrics._batches import (
    TASKS,
    Layout,
    as_pair,
    as_rows,
    checked_labels,
    from_one_hot,
    layout_of,
)
from chainerlite.metrics._metric import Metric, mean, ratio, read_array
from chainerlite.metrics._piles import Pile

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CALL = "Ranking"
_IGNORED, _BAD = -1, -2  # among the labels that are kept
_Curve = tuple[np.ndarray, np.ndarray, np.ndarray]


class _Scores(NamedTuple):
    layout: Layout
    pile: Pile  # of scores (rows, classes), and labels that have one column or as many
    known: dict[int, np.ndarray]  # the results for the latest number of rows, as sorting is slow

    def merged(self, other: _Scores) -> _Scores:
        self.layout.expect(_CALL, other.layout)
        return _Scores(self.layout, self.pile.merged(other.pile), {})

    def copy(self) -> _Scores:
        return _Scores(self.layout, self.pile.copy(), dict(self.known))

    def state(self) -> State:
        scores, labels = self.pile.joined()
        return {"layout": Json(self.layout), "scores": scores, "labels": labels}


class _Sorted(NamedTuple):
    """One class against the rest: the scores of each side, from low to high."""

    positives: np.ndarray
    negatives: np.ndarray
    is_sound: bool  # no score is NaN, and no label on a GPU was out of range

    def at_least(self, thresholds: np.ndarray) -> list[np.ndarray]:
        """Returns the true and the false positives."""
        return [
            len(side) - side.searchsorted(thresholds) for side in (self.positives, self.negatives)
        ]

    def auc(self) -> float:
        """The share of pairs that are in the right order, where a tie is half of one."""
        if not (self.is_sound and len(self.positives) and len(self.negatives)):
            return math.nan
        below = (self.negatives.searchsorted(self.positives, side) for side in ("left", "right"))
        return sum(int(n.sum()) for n in below) / (2 * len(self.positives) * len(self.negatives))

    def average_precision(self) -> float:
        if not (self.is_sound and len(self.positives)):
            return math.nan
        true, false = self.at_least(self.positives)
        return float((true / (true + false)).mean())

    def steps(self) -> list[np.ndarray]:
        """Returns each score from high to low, with the true and false positives down to it."""
        thresholds = np.union1d(self.positives, self.negatives)[::-1]
        factor = 1.0 if self.is_sound else math.nan
        return [thresholds, *(count * factor for count in self.at_least(thresholds))]

    def roc_curve(self) -> _Curve:
        thresholds, true, false = self.steps()
        false_rates = ratio(np.r_[0, false], len(self.negatives))
        return false_rates, ratio(np.r_[0, true], len(self.positives)), np.r_[np.inf, thresholds]

    def precision_recall_curve(self) -> _Curve:
        thresholds, true, false = self.steps()
        return true / (true + false), ratio(true, len(self.positives)), thresholds


class Ranking(Metric, kind=_CALL):
    """Computes the exact area under the ROC curve and the average precision, with ties.

    For the scores ``p`` of the positive examples and ``n`` of the negative ones::

        auc = mean over all pairs of (p > n) + (p == n) / 2
        average_precision = mean over p of the precision of "score >= p"

    The shapes are those of `Classification`, and of several classes each is ranked against the
    rest. It keeps every score, so its memory grows with the examples. A score of NaN makes its
    class's results NaN.

    Args:
        y, t: A first batch of scores and labels, or None for an empty metric. Only the order of the
            scores matters.
        task: "binary", "multiclass" or "multilabel", where the shapes leave it open.
        ignore_label: A label to leave out, or None.
        from_logits: In a multiclass task, rank the softmax of the scores, since the logits of
            different examples are not comparable. With None the scores are taken as they are,
            unless an `L.Classifier` with a stock loss sets it.
        by_class: Also give the arrays ``auc_by_class`` and ``average_precision_by_class`` among the
            statistics, if there are several classes.

    >>> from chainerlite.metrics import Ranking
    >>> Ranking([0.1, 0.4], [0, 0]) + Ranking([0.35, 0.8], [1, 1])
    Ranking(count=4, auc=0.75, average_precision=0.833333)
    """

    _headline = "auc", "average_precision"
    _data: _Scores | None

    def __init__(
        self,
        y: Any = None,
        t: Any = None,
        *,
        task: str | None = None,
        ignore_label: int | None = -1,
        from_logits: bool | None = None,
        by_class: bool = False,
    ) -> None:
        expect_choice(_CALL, "task", task, None, *TASKS)
        if ignore_label is not None:
            expect_integer(_CALL, "ignore_label", ignore_label)
        self._settings = {
            "task": task,
            "ignore_label": ignore_label and int(ignore_label),
            "from_logits": from_logits and bool(from_logits),
            "by_class": bool(by_class),
        }
        self._start(y=y, t=t)

    def add(self, y: Any, t: Any) -> None:
        """Adds a batch of scores ``y`` and labels ``t``. After an error, nothing has changed."""
        y, t = as_pair(_CALL, y, t)
        if self._settings["task"] == "multiclass":
            t = from_one_hot(_CALL, y, t)
        layout = layout_of(_CALL, y.shape, t.shape, True, self._settings["task"])
        if not t.size:
            return
        data = self._data or _Scores(layout, Pile(), {})
        data.layout.expect(_CALL, layout)
        kinds = layout.classes if layout.task == "multiclass" else 2
        with (device := get_device_from_array(y)).create_context():
            xp = device.xp
            t = as_rows(xp, t.reshape(y.shape), layout.classes) if t.size == y.size else t
            y = as_rows(xp, y, layout.classes)
            t = t.reshape(len(y), -1)
            labels, *masks = checked_labels(_CALL, xp, t, kinds, self._settings["ignore_label"])
            for mask, mark in zip(masks, (_IGNORED, _BAD), strict=True):
                labels = labels if mask is None else xp.where(mask, mark, labels)
            data.pile.add(y.copy(), labels.astype(np.min_scalar_type(-kinds)))
        self._data = data
        self._lite_batches += 1

    def _restored_data(self, stored: Stored) -> _Scores:
        layout = stored.json("layout", Layout.restored, Layout("binary", 1))
        scores, labels = (
            read_array(stored, "scores", 2, "biuf"),
            read_array(stored, "labels", 2, "i"),
        )
        columns = 1 if layout.task == "multiclass" else layout.classes
        if scores.shape[1] != layout.classes or labels.shape != (len(scores), columns):
            stored.refuse("labels", f"needs {layout}, got shapes {scores.shape} and {labels.shape}")
        (pile := Pile()).add(scores, labels)
        return _Scores(layout, pile, {})

    @property
    def count(self) -> int:
        """How many labels there were, without those that are ignored."""
        batches = self._data.pile.batches if self._data else ()
        return sum(int((labels >= 0).sum()) for _, labels in batches)

    def _classes(self, only: int | None = None) -> Iterator[_Sorted]:
        if self._data is None:
            return
        layout, (scores, labels) = self._data.layout, self._data.pile.joined()
        is_choice, is_sound = layout.task == "multiclass", not (labels == _BAD).any()
        with np.errstate(invalid="ignore"):
            is_softmax = is_choice and self._settings["from_logits"]
            scores = _log_softmax(scores) if is_softmax else scores
        for k in range(layout.classes) if only is None else [only]:
            column, own = scores[:, k], labels[:, 0 if is_choice else k]
            is_positive = own == (k if is_choice else 1)
            sides = column[is_positive], column[~is_positive & (own >= 0)]
            for side in sides:
                side.sort()
            yield _Sorted(*sides, is_sound and not any(np.isnan(x[-1:]).any() for x in sides))

    def _one_class(self, call: str, label: int | None) -> _Sorted:
        if self._data is None:
            return _Sorted(np.zeros(0), np.zeros(0), True)
        if label is not None:
            expect_integer(call, "label", label)
        task, classes = self._data.layout
        if task == "binary" and label in (None, 1):
            label = 0
        elif task == "binary" or label is None or not 0 <= label < classes:
            needs = "1" if task == "binary" else f"from 0 to {classes - 1}"
            raise ValueError(f"{call}: label must be {needs}, got {label}")
        return next(self._classes(label))

    def roc_curve(self, label: int | None = None) -> _Curve:
        """Returns three arrays: the false positive rates, the true positive rates, the thresholds.

        The thresholds are infinity and then each distinct score, from the highest down. Of several
        classes, ``label`` is the number of the one to rank against the rest.
        """
        return self._one_class("Ranking.roc_curve", label).roc_curve()

    def precision_recall_curve(self, label: int | None = None) -> _Curve:
        """Returns three arrays: the precisions, the recalls and the thresholds.

        The thresholds are the distinct scores, from the highest down. Of several classes, ``label``
        is the number of the one to rank against the rest.
        """
        return self._one_class("Ranking.precision_recall_curve", label).precision_recall_curve()

    def _scores_by_class(self) -> np.ndarray:
        """Returns three rows: the AUC, the average precision and the number of positives."""
        known, size = (self._data.known, self._data.pile.rows) if self._data else ({}, 0)
        if size not in known:
            rows = [(c.auc(), c.average_precision(), len(c.positives)) for c in self._classes()]
            known.clear()
            known[size] = np.array(rows, np.float64).reshape(-1, 3).T
        return known[size].copy()

    def make_statistics(self) -> dict[str, Any]:
        """Returns ``auc`` and ``average_precision``, which are plain means over the classes.

        They are NaN if a class has no example. With several classes there are also ``weighted_auc``
        and ``weighted_average_precision``, which weight each class by its examples, and so pass
        over such a one.
        """
        *scores, support = self._scores_by_class()
        by_class = dict(zip(("auc", "average_precision"), scores, strict=True))
        task = self._data.layout.task if self._data else "binary"
        used = np.arange(len(support)) != self._settings["ignore_label"]
        found = {k: mean(x, used if task == "multiclass" else None) for k, x in by_class.items()}
        if task != "binary":
            found |= {f"weighted_{name}": mean(x, support) for name, x in by_class.items()}
        extra = {f"{name}_by_class": x for name, x in by_class.items()}
        return found | extra if self._settings["by_class"] and task != "binary" else found

    def plot(self, filename: Any = None, class_names: Sequence[Any] | None = None) -> Figure:
        """Draws the ROC and precision-recall curves, and returns matplotlib's figure.

        Args:
            filename: Where to save the picture, or None not to.
            class_names: A name for each class. With None they are numbered. Of more than 20
                classes, the 20 largest are drawn.
        """
        from chainerlite.metrics import _pictures

        return _pictures.curves(self, class_names, filename)


def _log_softmax(scores: np.ndarray) -> np.ndarray:
    """A confident row's best class stays below 0, and so apart from one that is more so."""
    scores = scores.astype(np.float64)
    scores -= scores.max(1, keepdims=True)
    others = np.exp(scores)
    others.sort(1)  # so that the order of the classes does not break a tie
    scores -= np.log1p(others[:, :-1].sum(1, keepdims=True))
    return scores
