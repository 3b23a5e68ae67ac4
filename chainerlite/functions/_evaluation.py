"""Measures of a model's quality. No gradient flows through them."""

from __future__ import annotations

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.op import Step
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.backend._checks import (
    describe,
    expect_floats,
    expect_labels,
    expect_same_shape,
    invalid,
)


def _share(xp: ArrayModule, right: Array, counted: Array | None, like: Array) -> Array:
    """Returns the share of the counted answers that are right, and 0 if there are none."""
    if counted is None:
        return xp.asarray(xp.count_nonzero(right) / max(right.size, 1), like.dtype)
    return xp.asarray((right & counted).sum() / xp.maximum(counted.sum(), 1), like.dtype)


class Accuracy(Step):
    def __init__(self, ignore_label: int | None = None) -> None:
        self.ignore_label = ignore_label

    def check(self, scores: Array, t: Array) -> None:
        expect_floats("accuracy", y=scores)
        expect_labels("accuracy", t)
        shape = scores.shape[:1] + scores.shape[2:]
        fits = shape == t.shape + (1,) * (len(shape) - t.ndim)
        if scores.ndim < 2 or not scores.shape[1] or not fits:
            needs = "y (batch, classes, ...) and t (batch, ...)"
            raise invalid("accuracy", needs, describe(y=scores, t=t))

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
