"""Counts pairs of a label and an answer, and adds them up for each class."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Self

import numpy as np

from chainerlite._io.state import Json, State, Stored
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module
from chainerlite.metrics._batches import MOST_CLASSES, Layout, as_rows, checked_labels
from chainerlite.metrics._metric import mean, ratio
from chainerlite.metrics._piles import Tally

_CALL = "Classification"
# A yes-or-no score is counted by its level, since only all of them together tell whether they are
# logits or probabilities. With a threshold, only the first, fourth and fifth occur.
_BELOW_0, _BELOW_HALF, _UP_TO_1, _ABOVE_1, _NAN = range(_LEVELS := 5)
_IGNORED, _BAD = -2, -1  # the last two cells of a tally


class Confusion:
    """A cell is (label, answer) or, for yes-or-no scores, (class, label, level).

    The answer after the last class is none, for NaN scores. ``misses`` counts how many classes
    came before the right one, or in a multilabel task whether an example had any wrong answer
    as logits (1) and as probabilities (2), and whether it had other than one label (4).
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._classes = classes = layout.classes or MOST_CLASSES
        cells = classes * (classes + 1 if layout.task == "multiclass" else 2 * _LEVELS)
        self._cells, self._misses = Tally(cells + 2), Tally(max(layout.classes, 8) + 2)

    def add(self, y: Array, t: Array, settings: dict[str, Any]) -> None:
        count = self._add_choices if self.layout.task == "multiclass" else self._add_yes_or_no
        if type(y) is np.ndarray:
            count(np, y, t, settings)
        else:
            with y.device:
                count(get_array_module(y), y, t, settings)

    def _add_choices(self, xp: ArrayModule, y: Array, t: Array, settings: dict[str, Any]) -> None:
        classes, ignore_label = self._classes, settings["ignore_label"]
        codes, ignored, bad = checked_labels(_CALL, xp, t.ravel(), classes, ignore_label)
        if y.size == t.size:
            answers = y.ravel() if ignored is None else xp.where(ignored, 0, y.ravel())
            answers, _, wild = checked_labels(_CALL, xp, answers, classes, None, "y")
            bad = None if wild is None else bad | wild
        else:
            answers = y.argmax(1).ravel()
            if xp is not np or math.isnan(y.item(y.argmax())):
                answers = xp.where(xp.isnan(y).any(1).ravel(), classes, answers)
            if settings["top_k"]:
                ranks = _ranks(xp, as_rows(xp, y, classes), codes.clip(0, classes - 1))
                ranks = _unless(xp, self._misses, ranks, answers == classes, bad)
                self._misses.add(_unless(xp, self._misses, ranks, ignored, bad))
        codes *= classes + 1
        codes += answers
        is_plain = ignored is None and bad is None
        self._cells.add(codes if is_plain else _unless(xp, self._cells, codes, ignored, bad))

    def _add_yes_or_no(self, xp: ArrayModule, y: Array, t: Array, settings: dict[str, Any]) -> None:
        y, t = (as_rows(xp, x.reshape(y.shape), self._classes) for x in (y, t))
        labels, ignored, bad = checked_labels(_CALL, xp, t, 2, settings["ignore_label"])
        if (threshold := settings["threshold"]) is None:
            levels = (y >= 0).astype(np.int64) + (y >= 0.5) + (y > 1)
        else:  # in float64, where NumPy 1 and 2 compare alike
            levels = (y.astype(np.float64) >= threshold).astype(np.int64) * _ABOVE_1
        levels = xp.where(xp.isnan(y), _NAN, levels)
        codes = (2 * xp.arange(self._classes) + labels) * _LEVELS + levels
        self._cells.add(_unless(xp, self._cells, codes, ignored, bad).ravel())
        if self.layout.task == "multilabel":
            used = xp.ones(t.shape, bool) if ignored is None else ~ignored
            as_logits, as_probabilities = (
                ((((levels >= least) != labels) | (levels == _NAN)) & used).any(1).astype(np.int64)
                for least in (_BELOW_HALF, _UP_TO_1)
            )
            codes = as_logits + 2 * as_probabilities + 4 * ((labels == 1).sum(1) != 1)
            self._misses.add(_unless(xp, self._misses, codes, ~used.any(1), None))

    def merged(self, other: Confusion) -> Confusion:
        self.layout.expect(_CALL, other.layout)
        return self._holding(self._cells.merged(other._cells), self._misses.merged(other._misses))

    def copy(self) -> Confusion:
        return self._holding(self._cells.copy(), self._misses.copy())

    def _holding(self, cells: Tally, misses: Tally) -> Confusion:
        twin = object.__new__(Confusion)
        vars(twin).update(vars(self), _cells=cells, _misses=misses)
        return twin

    def state(self) -> State:
        tallies = {"cells/": self._cells.state(), "misses/": self._misses.state()}
        return {"layout": Json(self.layout), **tallies}

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        confusion = cls(stored.json("layout", Layout.restored, Layout("multiclass", 0)))
        confusion._cells.restore(stored["cells"])
        confusion._misses.restore(stored["misses"])
        return confusion

    def doubt(self, settings: dict[str, Any]) -> str | None:
        """Says how the labels seem to have been meant, if that is not how they were taken."""
        if self.layout.task == "multilabel" and settings["task"] is None:
            with_one, others = self._misses.table()[:8].reshape(2, 4).sum(1)
            if with_one and not others:
                cure = "give task='multiclass' if they are one-hot, and else task='multilabel'"
                return f"one label for each example; {cure}"
        if self.layout.task == "binary" and settings["ignore_label"] == -1:
            table = self._cells.table()
            if table[_IGNORED] and table[_LEVELS:_IGNORED].any() and not table[:_LEVELS].any():
                return "labels of 1 and -1, and -1 is ignored; for no, give 0"
        return None

    def totals(self, ignore_label: int | None, may_be_binary: bool) -> Totals:
        misses = self._misses.table()[:_IGNORED]
        if self.layout.task != "multiclass":
            table = self._cells.table()
            levels = table[:_IGNORED].reshape(-1, 2, _LEVELS)
            are_logits = levels[..., [_BELOW_0, _ABOVE_1]].any()
            yes = levels[..., _BELOW_HALF if are_logits else _UP_TO_1 : _NAN].sum(2)
            yes[:, 0] += levels[:, 0, _NAN]
            matrices = np.stack([levels.sum(2) - yes, yes], 2)
            if self.layout.task == "multilabel":
                misses = misses[:8].reshape(2, 2, 2).sum((0, 1 if are_logits else 2))
                return _LabelTotals.of(matrices, misses, not table[_BAD])
            cells = np.repeat([0, 1], 2), np.tile([0, 1], 2), matrices.ravel()
            return Totals.of("binary", 2, cells, ignore_label, misses, not table[_BAD])
        codes, counts = self._cells.read()
        is_cell = codes < self._cells.size + _IGNORED
        labels, answers = np.divmod(codes[is_cell], self._classes + 1)
        highest = np.concatenate([labels, answers[answers < self._classes]]).max(initial=-1)
        classes, is_sound = self.layout.classes or highest + 1, self._cells.size + _BAD not in codes
        cells = labels, np.minimum(answers, classes), counts[is_cell]
        if may_be_binary and not self.layout.classes and 0 <= highest <= 1:
            return Totals.of("binary", 2, cells, ignore_label, misses, is_sound)
        return Totals.of("multiclass", classes, cells, ignore_label, misses, is_sound)


def _ranks(xp: ArrayModule, scores: Array, labels: Array) -> Array:
    own = scores[xp.arange(len(labels)), labels][:, None]
    is_earlier = xp.arange(scores.shape[1]) < labels[:, None]
    return ((scores > own) | ((scores == own) & is_earlier)).sum(1).astype(np.int64)


def _unless(xp: ArrayModule, tally: Tally, codes: Array, ignored: Array, bad: Array) -> Array:
    for mask, cell in (ignored, _IGNORED), (bad, _BAD):
        codes = codes if mask is None else xp.where(mask, tally.size + cell, codes)
    return codes


@dataclasses.dataclass
class Totals:
    """Each array has an element for each class."""

    task: str
    cells: Any  # the labels, the answers and the counts of the pairs that occurred
    count: int
    right: int
    hits: np.ndarray
    answers: np.ndarray
    labels: np.ndarray
    used: np.ndarray  # whether it counts in an average
    misses: np.ndarray
    is_sound: bool  # no label on a GPU was out of range

    @staticmethod
    def of(
        task: str, classes: int, cells: Any, ignore_label: int | None, misses: Any, is_sound: bool
    ) -> Totals:
        true, answered, counts = cells
        hits, answers, labels = sums = np.zeros((3, classes + 1), np.int64)
        np.add.at(hits, true, counts * (true == answered))
        np.add.at(answers, answered, counts)
        np.add.at(labels, true, counts)
        hits, answers, labels = sums[:, :classes]
        used = (answers + labels > 0) & (np.arange(classes) != ignore_label)
        count, right = int(labels.sum()), int(hits.sum())
        return Totals(task, cells, count, right, hits, answers, labels, used, misses, is_sound)

    def matrix(self) -> np.ndarray:
        self._expect_sound()
        true, answered, counts = self.cells
        matrix = np.zeros((classes := len(self.labels), classes), np.int64)
        is_answer = answered < classes
        matrix[true[is_answer], answered[is_answer]] = counts[is_answer]
        return matrix

    def _expect_sound(self) -> None:
        if not self.is_sound:
            raise ValueError(f"{_CALL}: a label on a GPU was out of range; config.debug finds it")

    def balanced_accuracy(self) -> float:
        return mean(ratio(self.hits, self.labels), self.labels > 0)

    def mcc(self) -> float:
        """In Python's integers, since the products of counts of pixels pass 64 bits."""
        labels, answers = (
            x[self.labels + self.answers > 0].tolist() for x in (self.labels, self.answers)
        )
        labels, answers = [*labels, 0], [*answers, self.count - sum(answers)]
        chance = sum(a * b for a, b in zip(labels, answers, strict=True))
        spreads = [self.count**2 - sum(n * n for n in side) for side in (labels, answers)]
        scale = math.sqrt(math.prod(spreads))
        return (self.right * self.count - chance) / scale if scale else math.nan


class _LabelTotals(Totals):
    """Of a multilabel task. Its cells are a matrix of no and yes for each class."""

    @staticmethod
    def of(matrices: np.ndarray, misses: np.ndarray, is_sound: bool) -> Totals:  # type: ignore[override]
        hits, answers, labels = matrices[:, 1, 1], matrices[:, :, 1].sum(1), matrices[:, 1].sum(1)
        sums = int(matrices.sum()), int(matrices.trace(0, 1, 2).sum()), hits, answers, labels
        return _LabelTotals("multilabel", matrices, *sums, answers + labels > 0, misses, is_sound)

    def matrix(self) -> np.ndarray:
        self._expect_sound()
        return self.cells

    def balanced_accuracy(self) -> float:
        recalls = ratio(self.cells.diagonal(0, 1, 2), self.cells.sum(2))
        return mean(recalls.mean(1), self.labels > 0)

    def mcc(self) -> float:
        """Of all the labels together."""
        cells = np.repeat([0, 1], 2), np.tile([0, 1], 2), self.cells.sum(0).ravel()
        return Totals.of("binary", 2, cells, None, self.misses, True).mcc()
