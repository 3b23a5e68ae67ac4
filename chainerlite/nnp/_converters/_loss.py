"""Losses and error rates. None takes a mean. A label has size 1 along the axis of the classes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Op, Operand, Variable
from chainerlite._autograd.arithmetic import Log
from chainerlite._autograd.shaping import as_wide
from chainerlite._errors import expect_same_shape, normalize_axis
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module
from chainerlite.functions._labels import check_labels
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._arithmetic import Abs
from chainerlite.nnp._converters._axes import on_rows
from chainerlite.nnp._converters._coordinates import as_integers
from chainerlite.nnp._converters._surrogates import (
    constant_like,
    detached,
    on_values,
    straight_through,
    truth,
)
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter

converter("SquaredError")(lambda a, b: F.square(a - b))
converter("AbsoluteError")(lambda a, b: Abs()(b - a))  # at a tie, b is the greater
converter("EpsilonInsensitiveLoss")(lambda a, b, *, epsilon: F.relu(abs(a - b) - epsilon))


@converter("HuberLoss")
def huber_loss(a: Variable, b: Variable, *, delta: float) -> Variable:
    a, b = F.broadcast(a, b)
    return 2 * F.huber_loss(a, b, delta, "no")


def _floored(p: Operand) -> Any:
    """Raises probabilities to where their logarithm is finite. The gradient still reaches them."""
    tiny = np.finfo(p.dtype).tiny
    if isinstance(p, Variable):
        return straight_through(p, on_values("maximum", p, tiny))
    return get_array_module(p).maximum(p, tiny)


@converter("SigmoidCrossEntropy")
def sigmoid_cross_entropy(x: Variable, t: Variable) -> Variable:
    """A target between 0 and 1 counts as it is, where nnabla truncates it."""
    expect_same_shape("SigmoidCrossEntropy", x=x, target=t)
    t = constant_like(x, t)
    return F.softplus(x) * (1 - t) + F.softplus(-x) * t


class BinaryCrossEntropy(Op):
    def check(self, x: Array, t: Array) -> None:
        expect_same_shape("BinaryCrossEntropy", x=x, target=t)

    def compute(self, xp: ArrayModule, x: Array, t: Array) -> Array:
        return -(t * xp.log(_floored(x)) + (1 - t) * xp.log(_floored(1 - x)))

    def vjp(self, gy: Operand, x: Operand, t: Operand) -> Any:
        gt = None
        if self._needs_grad[1]:
            gt = gy * (Log().on(_floored(1 - x)) - Log().on(_floored(x)))
        return gy * (x - t) / _floored(x * (1 - x)), gt


converter("BinaryCrossEntropy")(lambda x, t: BinaryCrossEntropy()(x, t))


def _labelled(x: Variable, t: Variable, axis: int) -> tuple[Variable, Variable]:
    """Returns a row of scores for each label, and the labels, with -1 for every negative one."""
    axis = normalize_axis("axis", axis, x.ndim)
    if t.shape != (shape := (*x.shape[:axis], 1, *x.shape[axis + 1 :])):
        raise NnpError(f"needs labels of shape {shape} for axis {axis}, got {t.shape}")
    rows = F.reshape(F.moveaxis(x, axis, -1), (t.size, x.shape[axis]))
    return rows, on_values("maximum", F.flatten(as_integers(t)), -1)


def _labelled_scores(x: Variable, t: Variable, axis: int) -> tuple[Variable, Variable, Variable]:
    """Returns those rows, each one's score for its label, and 1 for the labels that count."""
    rows, labels = _labelled(x, t, axis)
    counted = constant_like(x, on_values("greater_equal", labels, 0))
    return rows, F.select_item(rows, on_values("maximum", labels, 0)), counted


@converter("SoftmaxCrossEntropy")
def softmax_cross_entropy(x: Variable, t: Variable, *, axis: int) -> Variable:
    return F.reshape(F.softmax_cross_entropy(*_labelled(x, t, axis), reduce="no"), t.shape)


@converter("CategoricalCrossEntropy")
def categorical_cross_entropy(x: Variable, t: Variable, *, axis: int) -> Variable:
    _, score, counted = _labelled_scores(x, t, axis)
    return F.reshape(-F.log(_floored(score)) * counted, t.shape)


@converter("KLMultinomial")
def kl_multinomial(p: Variable, q: Variable, *, base_axis: int) -> Variable:
    """With a ``base_axis`` of 0 everything is one sample. There nnabla's result is arbitrary."""
    expect_same_shape("KLMultinomial", p=p, q=q)
    terms = p * (F.log(p + 1e-8) - F.log(q + 1e-8))
    # This adds 0, and makes the slope of p * log(p) be log(p) + 1 even where p is 0.
    terms += (p - detached(p)) * (1e-8 / (detached(p) + 1e-8))
    return on_rows(lambda rows: F.sum(rows, 1, keepdims=True), terms, base_axis)


@converter("TopNError")
def top_n_error(x: Variable, t: Variable, *, axis: int, n: int) -> Variable:
    rows, score, counted = _labelled_scores(detached(x), t, axis)
    rivals = F.sum(as_wide(truth("greater_equal", rows, score[:, None])), 1)
    return F.reshape(constant_like(x, on_values("greater", rivals, n)) * counted, t.shape)


@converter("BinaryError")
def binary_error(x: Variable, t: Variable) -> Variable:
    expect_same_shape("BinaryError", x=x, target=t)
    return truth("not_equal", *(truth("greater_equal", each, 0.5) for each in (x, t)))


@converter("ConfusionMatrix")
def confusion_matrix(x: Variable, t: Variable, *, axis: int, call: Call) -> Array:
    rows, given = _labelled(x, t, axis)
    classes, labels = rows.shape[1], given.array
    counts = call.xp.zeros(call.shape((classes, classes)), x.dtype)
    guesses, counted = F.argmax(rows, 1).array, labels >= 0
    bad = check_labels("ConfusionMatrix", labels, classes, -1)
    ones = constant_like(x, counted if bad is None else call.xp.where(bad, math.nan, counted))
    return F.scatter_add(counts, (labels.clip(0, classes - 1), guesses), ones).array
