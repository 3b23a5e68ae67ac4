"""Measures of a model's quality. No gradient flows through them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._autograd import Operand, Saved, Variable
from chainerlite._autograd.op import NonDifferentiable
from chainerlite._autograd.variable import handed_out
from chainerlite._errors import (
    describe,
    expect_choice,
    expect_count,
    expect_floats,
    expect_labels,
    expect_same_shape,
    invalid,
)
from chainerlite._kernels.products import scatter_add
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.configuration import is_debug
from chainerlite.functions._labels import check_labels
from chainerlite.reporter._basis import with_basis
from chainerlite.reporter._pools import ClassCounts, Residuals


def _share(xp: ArrayModule, right: Array, used: Array | None, like: Array) -> Saved:
    """Returns the share of the labels in use that were answered right, or 0."""
    count = right.size if used is None else xp.count_nonzero(used)
    hits = xp.count_nonzero(right if used is None else right & used)
    return Saved(xp.asarray(hits / (count + (count == 0)), like.dtype), basis=count)


def _answers(xp: ArrayModule, scores: Array) -> Array:
    """Returns the classes of the highest scores, and -1 where a score is NaN."""
    answers = scores.argmax(1)
    if xp is np and (not scores.size or not math.isnan(scores.item(scores.argmax()))):
        return answers
    return xp.where(xp.isnan(scores).any(1), -1, answers)


class _OfPredictions(NonDifferentiable):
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
    def compute(self, xp: ArrayModule, scores: Array, t: Array) -> Saved:
        if self.ignore_label is not None:
            used = (t >= 0) & (t != self.ignore_label)
        else:
            used = None if xp is np and t.size and t.item(t.argmin()) >= 0 else t >= 0
        return _share(xp, _answers(xp, scores).reshape(t.shape) == t, used, scores)


def accuracy(y: Operand, t: Operand, ignore_label: int | None = None) -> Variable:
    """The share of labels whose class has the highest score.

    It is the mean of ``argmax(y, 1) == t``, a scalar through which no gradient flows. Scores with a
    NaN among them are a wrong answer. If every label is left out, the result is 0.

    Args:
        y: The scores of K classes, (N, K, ...).
        t: The integer labels, (N, ...). Negative ones are left out.
        ignore_label: One more label to leave out.

    >>> y = np.float32([[0.1, 0.9], [0.8, 0.2], [0.3, 0.7]])
    >>> F.accuracy(y, np.array([1, 1, -1])).item()
    0.5
    """
    return Accuracy(ignore_label)(y, t)


class BinaryAccuracy(NonDifferentiable):
    def check(self, scores: Array, t: Array) -> None:
        expect_floats(self.name, y=scores)
        expect_labels(self.name, t)
        expect_same_shape(self.name, y=scores, t=t)

    def compute(self, xp: ArrayModule, scores: Array, t: Array) -> Saved:
        return _share(xp, ((scores >= 0) == t) & ~xp.isnan(scores), t != -1, scores)


def binary_accuracy(y: Operand, t: Operand) -> Variable:
    """The share of binary labels that agree with the sign of their score.

    The result is a scalar through which no gradient flows.

    Args:
        y: The scores before a sigmoid, of any shape. A score of 0 or more is the answer 1.
        t: The integer labels, of the same shape. Each is 0 or 1, or -1 to be left out.
    """
    return BinaryAccuracy()(y, t)


class ClassificationSummary(_OfPredictions):
    def __init__(self, label_num: int | None, beta: float, ignore_label: int | None) -> None:
        super().__init__(ignore_label)
        if label_num is not None:
            expect_count(self.name, "label_num", label_num, 0)
        self.label_num = label_num
        self.beta = float(beta)

    def compute(self, xp: ArrayModule, scores: Array, t: Array) -> tuple[Array, ...]:
        t, guess = t.ravel().astype(np.int64), _answers(xp, scores).ravel()
        classes = self.label_num
        if classes is None:
            classes = max(int(t.max()) + 1, 0) if t.size else 0
        # A label_num below the labels asks for the first classes only.
        checked = t if is_debug() else xp.minimum(t, classes - 1)
        bad = check_labels(self.name, checked, classes, self.ignore_label)
        used = xp.ones(t.shape, bool) if self.ignore_label is None else t != self.ignore_label
        width = max(classes, scores.shape[1])

        def tally(labels: Array, included: Array) -> Array:
            bins = xp.where(included & (labels >= 0) & (labels < width), labels, width)
            return scatter_add((width + 1,), (bins,), xp.ones(t.shape))[:width]

        hits = tally(t, used & (guess == t))
        if bad is not None:
            hits += xp.where(bad.any(), np.nan, 0)
        table = xp.stack([hits, tally(guess, used), tally(t, used)])
        with np.errstate(invalid="ignore"):
            *measures, support = (p.statistic(xp, table) for p in self._pools(table, 0, classes))
        return *measures, support.astype(np.int64), table

    def _pools(self, table: Array, count: int, classes: int) -> list[ClassCounts]:
        measures = "precision", "recall", "f", "support"
        return [ClassCounts(table, count, classes, each, self.beta) for each in measures]

    def measure(self, y: Operand, t: Operand) -> tuple[Variable, ...]:
        *measures, table = self(y, t)
        return tuple(
            map(with_basis, measures, self._pools(handed_out(table), t.size, len(measures[0])))
        )


def classification_summary(
    y: Operand,
    t: Operand,
    label_num: int | None = None,
    beta: float = 1.0,
    ignore_label: int | None = -1,
) -> tuple[Variable, ...]:
    """Computes the precision, the recall, the F-score and the support of each class.

    The answer to an example is the class with the highest score. For each class::

        precision = right answers / answers
        recall = right answers / labels
        f = (1 + beta ** 2) * precision * recall / (beta ** 2 * precision + recall)
        support = labels

    Precision is NaN for a class that is never the answer, recall for one that is never the label,
    and the F-score for one that is neither.

    When one of the results is reported, or an element, a slice or the `mean` of one, a summary
    gives that of all the batches' examples together.

    Args:
        y: The scores of K classes, (N, K, ...).
        t: The integer labels, (N, ...).
        label_num: The number of classes. None takes the highest label plus 1, which makes the
            program wait for a GPU.
        beta: How many times as much the recall counts in the F-score as the precision.
        ignore_label: The label of the examples to leave out, or None to use all.

    Returns:
        The four Variables in that order, each (label_num,) and without a gradient. The support is
        int64, and the others are float64.
    """
    return ClassificationSummary(label_num, beta, ignore_label).measure(y, t)


class Precision(ClassificationSummary):
    pass


def precision(
    y: Operand, t: Operand, label_num: int | None = None, ignore_label: int | None = -1
) -> tuple[Variable, Variable]:
    """For each class, the share of the answers naming it that are right.

    Args:
        y, t: The scores (N, K, ...) and the integer labels (N, ...).
        label_num, ignore_label: As in `classification_summary`.

    Returns:
        The precision and the number of labels of each class, both (label_num,).
    """
    value, _, _, support = Precision(label_num, 1, ignore_label).measure(y, t)
    return value, support


class Recall(ClassificationSummary):
    pass


def recall(
    y: Operand, t: Operand, label_num: int | None = None, ignore_label: int | None = -1
) -> tuple[Variable, Variable]:
    """For each class, the share of its examples that are answered right.

    Args:
        y, t: The scores (N, K, ...) and the integer labels (N, ...).
        label_num, ignore_label: As in `classification_summary`.

    Returns:
        The recall and the number of labels of each class, both (label_num,).
    """
    _, value, _, support = Recall(label_num, 1, ignore_label).measure(y, t)
    return value, support


class F1Score(ClassificationSummary):
    name = "f1_score"


def f1_score(
    y: Operand, t: Operand, label_num: int | None = None, ignore_label: int | None = -1
) -> tuple[Variable, Variable]:
    """For each class, the harmonic mean of its `precision` and its `recall`.

    Args:
        y, t: The scores (N, K, ...) and the integer labels (N, ...).
        label_num, ignore_label: As in `classification_summary`.

    Returns:
        The F1 score and the number of labels of each class, both (label_num,).
    """
    _, _, value, support = F1Score(label_num, 1, ignore_label).measure(y, t)
    return value, support


class R2Score(NonDifferentiable):
    name = "r2_score"

    def __init__(self, averaged: bool) -> None:
        self.averaged = averaged

    def check(self, pred: Array, true: Array) -> None:
        expect_floats(self.name, pred=pred)
        expect_floats(self.name, true=true)
        expect_same_shape(self.name, pred=pred, true=true)
        if pred.ndim == 0:
            raise invalid(self.name, "a first axis of examples", describe(pred=pred))

    def compute(self, xp: ArrayModule, pred: Array, true: Array) -> tuple[Array, Array]:
        table = Residuals.tabulate(xp, pred, true)
        scores = Residuals(table, len(true)).statistic(xp, table)
        return xp.asarray(scores.mean() if self.averaged else scores, pred.dtype), table


def r2_score(
    pred: Operand, true: Operand, sample_weight: Any = None, multioutput: str = "uniform_average"
) -> Variable:
    """The coefficient of determination, or the share of the variance that a regression explains.

    For each output it is ``1 - sum((pred - true) ** 2) / sum((true - mean(true)) ** 2)`` over the
    examples, or 0 if ``true`` has no variance. No gradient flows through it. When it is reported, a
    summary gives the score of all the batches' examples together.

    Args:
        pred: The predictions, (N, ...).
        true: The right values, of the same shape.
        sample_weight: It must be None, as in Chainer.
        multioutput: "uniform_average" for the mean of the outputs' scores, a scalar, or
            "raw_values" for all of them, in the shape of one example.
    """
    if sample_weight is not None:
        raise NotImplementedError("r2_score: sample_weight must be None, got weights")
    expect_choice("r2_score", "multioutput", multioutput, "uniform_average", "raw_values")
    score, table = R2Score(averaged := multioutput == "uniform_average")(pred, true)
    pool = Residuals(handed_out(table), len(true))
    return with_basis(score, pool.averaged() if averaged else pool)
