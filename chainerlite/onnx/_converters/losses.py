"""Converters for losses and accuracies."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite.functions import _evaluation
from chainerlite.functions._losses import common, crf, margin
from chainerlite.onnx._builder import Builder, Tensor
from chainerlite.onnx._converters.arrays import selected
from chainerlite.onnx._converters.elementwise import weighted
from chainerlite.onnx._converters.reductions import finite_peak, reduced
from chainerlite.onnx._registry import CONVERTERS, converter

CONVERTERS |= {
    common.MeanSquaredError: lambda g, op, a, b: g("ReduceMean", (e := a - b) * e, keepdims=0),
    common.MeanAbsoluteError: lambda g, op, a, b: g("ReduceMean", g("Abs", a - b), keepdims=0),
    common.HuberLoss: lambda g, op, e: (near := g("Clip", e, *op.bounds)) * (e - 0.5 * near),
    common._log_unless_zero: lambda g, op, t: g("Log", g("Where", g("Equal", t, 0), 1, t)),
    crf._peak: lambda g, op, x: finite_peak(g, x, op.axes),
    crf._packed_labels: lambda g, op, cost, *ys: (
        g("Concat", *(y.astype(np.int64) for y in ys), axis=0),
        g("Expand", np.zeros((), cost.dtype), g.shapes[1]),
    ),
}


def _mean(g: Builder, values: Tensor, used: Tensor) -> Tensor:
    """Returns the sum of the values over the number of those that are used, or over 1."""
    count = g("ReduceSum", used.astype(values.dtype), keepdims=0)
    return g("ReduceSum", values, keepdims=0) / g("Max", count, 1)


def _differs(g: Builder, t: Tensor, label: Any) -> Tensor:
    return g("Equal", t, t) if label is None else ~g("Equal", t, label)


@converter(common.SoftmaxCrossEntropy)
def softmax_cross_entropy(g: Builder, op: Any, x: Tensor, t: Tensor, factors: Any = None) -> Tensor:
    used = _differs(g, flat := g.reshape(t.astype(np.int64), [-1]), op.ignore_label)
    labels = g("Where", used, flat, 0)
    losses = g("Where", used, -selected(g, g("LogSoftmax", x, axis=1), labels), 0)
    if factors is not None:
        losses = weighted(g, g("Gather", factors.astype(x.dtype), labels), losses)
    if op.summed and not op.normalize:
        return g("ReduceSum", losses, keepdims=0) / t.shape[0]
    return _mean(g, losses, used) if op.summed else losses


@converter(common._one_hot)
def one_hot(g: Builder, op: Any, x: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    used = _differs(g, t := t.astype(np.int64), op.ignore_label)
    rows = g("Equal", g.reshape(g("Where", used, t, -1), [-1, 1]), g.arange(x.shape[1]))
    return rows.astype(x.dtype), used.astype(np.int32) - 1


@converter(common._soft_targets)
def soft_targets(g: Builder, op: Any, t: Tensor) -> tuple[Tensor, Tensor]:
    return t, reduced(g, "Max", g("Abs", t), [1]) > 0


@converter(common.SigmoidCrossEntropy, common.LabelledCrossEntropy)
def sigmoid_cross_entropy(g: Builder, op: Any, x: Tensor, t: Tensor) -> Tensor:
    t = t.astype(x.dtype)
    y = g("Softplus", -g("Abs", x)) + weighted(g, (x > 0).astype(x.dtype) - t, x)
    return g("Where", g("Equal", t, -1), 0, y) if type(op) is common.LabelledCrossEntropy else y


@converter(common.MeanOverLabels)
def mean_over_labels(g: Builder, op: Any, losses: Tensor, t: Tensor) -> Tensor:
    if op.normalize:
        return _mean(g, losses, _differs(g, t.astype(losses.dtype), -1))
    return g("ReduceSum", losses, keepdims=0) / math.prod(t.shape[:1])


@converter(margin.DistanceGap)
def distance_gap(g: Builder, op: Any, a: Tensor, p: Tensor, n: Tensor) -> Tensor:
    return reduced(g, "Sum", (n - p) * (a - p + (a - n)), [1], False)


@converter(margin._hinge_signs)
def hinge_signs(g: Builder, op: Any, x: Tensor, t: Tensor) -> Tensor:
    is_label = g("Equal", g("Unsqueeze", t.astype(np.int64), [1]), g.arange(x.shape[1]))
    return 1 - 2 * is_label.astype(x.dtype)


@converter(_evaluation.Accuracy)
def accuracy(g: Builder, op: Any, scores: Tensor, t: Tensor) -> Tensor:
    t = t.astype(np.int64)
    answers = g.reshape(g("ArgMax", scores, axis=1, keepdims=0), t.shape)
    used = (t >= 0) & _differs(g, t, op.ignore_label)
    return _mean(g, (g("Equal", answers, t) & used).astype(scores.dtype), used)


@converter(_evaluation.BinaryAccuracy)
def binary_accuracy(g: Builder, op: Any, scores: Tensor, t: Tensor) -> Tensor:
    right = g("Equal", (scores >= 0).astype(np.int64), t := t.astype(np.int64))
    return _mean(g, right.astype(scores.dtype), _differs(g, t, -1))
