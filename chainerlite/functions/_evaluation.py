"""Measures of a model's quality. No gradient flows through them."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.op import Step
from chainerlite._kernels.products import scatter_add, widened
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.backend._checks import (
    describe,
    expect_choice,
    expect_count,
    expect_floats,
    expect_labels,
    expect_same_shape,
    invalid,
)
from chainerlite.configuration import is_debug
from chainerlite.functions._labels import check_labels


def _share(xp: ArrayModule, right: Array, counted: Array | None, like: Array) -> Array:
    """Returns the share of the counted answers that are right, and 0 if there are none."""
    if counted is None:
        return xp.asarray(xp.count_nonzero(right) / max(right.size, 1), like.dtype)
    return xp.asarray((right & counted).sum() / xp.maximum(counted.sum(), 1), like.dtype)


class _OfPredictions(Step):
    """A measure of how well the highest scores agree with the labels."""

    def __init__(self, ignore_label: int | None = None) -> None:
        self.ignore_label = ignore_label

    def check(self, scores: Array, t: Array) -> None:
        if scores.dtype.kind != "f" or t.dtype.kind not in "iu":
            expect_floats(self.name, y=scores)
            expect_labels(self.name, t)
        shape = scores.shape[:1] + scores.shape[2:]
        fits = shape == t.shape or shape == t.shape + (1,) * (len(shape) - t.ndim)
        if scores.ndim < 2 or not scores.shape[1] or not fits:
            needs = "y (batch, classes, ...) and t (batch, ...)"
            raise invalid(self.name, needs, describe(y=scores, t=t))


class Accuracy(_OfPredictions):
    def compute(self, xp: ArrayModule, scores: Array, t: Array) -> Array:
        right = scores.argmax(1).reshape(t.shape) == t
        counted = None if self.ignore_label is None else t != self.ignore_label
        return _share(xp, right, counted, scores)


def accuracy(y: Operand, t: Operand, ignore_label: int | None = None) -> Variable:
    """The share of labels ``t`` (N, ...) that have the highest score in ``y`` (N, K, ...)."""
    return Accuracy(ignore_label)(y, t)


class BinaryAccuracy(Step):
    def check(self, scores: Array, t: Array) -> None:
        expect_floats(self.name, y=scores)
        expect_labels(self.name, t)
        expect_same_shape(self.name, y=scores, t=t)

    def compute(self, xp: ArrayModule, scores: Array, t: Array) -> Array:
        return _share(xp, (scores >= 0) == t, t != -1, scores)


def binary_accuracy(y: Operand, t: Operand) -> Variable:
    """The share of labels that are 1 where ``y >= 0`` and 0 elsewhere. A label of -1 is ignored."""
    return BinaryAccuracy()(y, t)


class ClassificationSummary(_OfPredictions):
    def __init__(self, label_num: int | None, beta: float, ignore_label: int | None) -> None:
        super().__init__(ignore_label)
        if label_num is not None:
            expect_count(self.name, "label_num", label_num, 0)
        self.label_num = label_num
        self.weight = float(beta) ** 2

    def compute(self, xp: ArrayModule, scores: Array, t: Array) -> tuple[Array, ...]:
        t, guess = t.ravel().astype(np.int64), scores.argmax(1).ravel()
        classes = self.label_num
        if classes is None:
            classes = max(int(t.max()) + 1, 0) if t.size else 0
        # A label_num below the labels asks for the first classes only.
        checked = t if is_debug() else xp.minimum(t, classes - 1)
        bad = check_labels(self.name, checked, classes, self.ignore_label)
        counted = xp.ones(t.shape, bool) if self.ignore_label is None else t != self.ignore_label

        def tally(labels: Array, included: Array) -> Array:
            bins = xp.where(included & (labels >= 0) & (labels < classes), labels, classes)
            return scatter_add((classes + 1,), (bins,), xp.ones(t.shape))[:classes]

        support, hits = tally(t, counted), tally(t, counted & (guess == t))
        if bad is not None:
            hits += xp.where(bad.any(), np.nan, 0)
        with np.errstate(invalid="ignore"):
            precision, recall = hits / tally(guess, counted), hits / support
            score = (1 + self.weight) * precision * recall / (self.weight * precision + recall)
        return precision, recall, score, support.astype(np.int64)


def classification_summary(
    y: Operand,
    t: Operand,
    label_num: int | None = None,
    beta: float = 1.0,
    ignore_label: int | None = -1,
) -> tuple[Variable, ...]:
    """Returns each class's precision, recall, F-beta score and support (its number of labels).

    ``y`` and ``t`` are as for `accuracy`. The first three are float64, and NaN where they would
    be 0 / 0. ``label_num`` is the number of classes. By default it is the highest label plus 1,
    which on a GPU means a wait.
    """
    return ClassificationSummary(label_num, beta, ignore_label)(y, t)


class Precision(ClassificationSummary):
    pass


def precision(
    y: Operand, t: Operand, label_num: int | None = None, ignore_label: int | None = -1
) -> tuple[Variable, Variable]:
    """The precision and the support from `classification_summary`."""
    value, _, _, support = Precision(label_num, 1, ignore_label)(y, t)
    return value, support


class Recall(ClassificationSummary):
    pass


def recall(
    y: Operand, t: Operand, label_num: int | None = None, ignore_label: int | None = -1
) -> tuple[Variable, Variable]:
    """The recall and the support from `classification_summary`."""
    _, value, _, support = Recall(label_num, 1, ignore_label)(y, t)
    return value, support


class F1Score(ClassificationSummary):
    name = "f1_score"


def f1_score(
    y: Operand, t: Operand, label_num: int | None = None, ignore_label: int | None = -1
) -> tuple[Variable, Variable]:
    """The F1 score and the support from `classification_summary`."""
    _, _, value, support = F1Score(label_num, 1, ignore_label)(y, t)
    return value, support


class R2Score(Step):
    name = "r2_score"

    def __init__(self, averaged: bool) -> None:
        self.averaged = averaged

    def check(self, pred: Array, true: Array) -> None:
        expect_floats(self.name, pred=pred)
        expect_floats(self.name, true=true)
        expect_same_shape(self.name, pred=pred, true=true)
        if pred.ndim == 0:
            raise invalid(self.name, "a first axis of examples", describe(pred=pred))

    def compute(self, xp: ArrayModule, pred: Array, true: Array) -> Array:
        true = widened(true)
        residual = xp.square(true - pred).sum(0)
        spread = xp.square(true - true.mean(0)).sum(0)
        scores = xp.where(spread == 0, 0, 1 - residual / (spread + (spread == 0)))
        return xp.asarray(scores.mean() if self.averaged else scores, pred.dtype)


def r2_score(
    pred: Operand, true: Operand, sample_weight: Any = None, multioutput: str = "uniform_average"
) -> Variable:
    """The share of the variance of ``true`` along axis 0 that ``pred`` explains.

    An output with no variance scores 0. The scores of several outputs are averaged, unless
    ``multioutput`` is "raw_values". As in Chainer, ``sample_weight`` must be None.
    """
    if sample_weight is not None:
        raise NotImplementedError("r2_score: sample_weight must be None, got weights")
    expect_choice("r2_score", "multioutput", multioutput, "uniform_average", "raw_values")
    return R2Score(multioutput == "uniform_average")(pred, true)
