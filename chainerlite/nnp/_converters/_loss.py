"""Losses and error rates. None takes a mean. A label has size 1 along the axis of the classes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Op, Operand, Variable, as_array
from chainerlite._autograd.arithmetic import Log
from chainerlite._errors import expect_same_shape, normalize_axis
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module
from chainerlite.functions._labels import check_labels
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._arithmetic import Abs
from chainerlite.nnp._converters._axes import on_rows
from chainerlite.nnp._converters._coordinates import as_integers
from chainerlite.nnp._converters._surrogates import constant_like, straight_through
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
    value = get_array_module(p).maximum(as_array(p), np.finfo(p.dtype).tiny)
    return straight_through(p, value) if isinstance(p, Variable) else value


@converter("SigmoidCrossEntropy")
def sigmoid_cross_entropy(x: Variable, t: Variable) -> Variable:
    """A target between 0 and 1 counts as it is, where nnabla truncates it."""
    expect_same_shape("SigmoidCrossEntropy", x=x.array, target=t.array)
    return F.softplus(x) * (1 - t.array) + F.softplus(-x) * t.array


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


def _labelled(x: Variable, t: Variable, axis: int) -> tuple[Variable, Array]:
    """Returns a row of scores for each label, and the labels, with -1 for every negative one."""
    axis = normalize_axis("axis", axis, x.ndim)
    if t.shape != (shape := (*x.shape[:axis], 1, *x.shape[axis + 1 :])):
        raise NnpError(f"needs labels of shape {shape} for axis {axis}, got {t.shape}")
    rows = F.reshape(F.moveaxis(x, axis, -1), (t.size, x.shape[axis]))
    return rows, get_array_module(t).maximum(as_integers(t).ravel(), -1)


@converter("SoftmaxCrossEntropy")
def softmax_cross_entropy(x: Variable, t: Variable, *, axis: int) -> Variable:
    return F.reshape(F.softmax_cross_entropy(*_labelled(x, t, axis), reduce="no"), t.shape)


@converter("CategoricalCrossEntropy")
def categorical_cross_entropy(x: Variable, t: Variable, *, axis: int) -> Variable:
    rows, labels = _labelled(x, t, axis)
    counted = labels >= 0
    return F.reshape(-F.log(_floored(F.select_item(rows, labels * counted))) * counted, t.shape)


@converter("KLMultinomial")
def kl_multinomial(p: Variable, q: Variable, *, base_axis: int) -> Variable:
    """With a ``base_axis`` of 0 everything is one sample. There nnabla's result is arbitrary."""
    expect_same_shape("KLMultinomial", p=p.array, q=q.array)
    terms = p * (F.log(p + 1e-8) - F.log(q + 1e-8))
    # This adds 0, and makes the slope of p * log(p) be log(p) + 1 even where p is 0.
    terms += (p - p.array) * (1e-8 / (p.array + 1e-8))
    return on_rows(lambda rows: F.sum(rows, 1, keepdims=True), terms, base_axis)


@converter("TopNError")
def top_n_error(x: Variable, t: Variable, *, axis: int, n: int) -> Array:
    rows, labels = _labelled(x, t, axis)
    counted = labels >= 0
    score = F.select_item(rows.array, labels * counted).array
    wrong = (rows.array >= score[:, None]).sum(1) > n
    return constant_like(x, (wrong & counted).reshape(t.shape))


@converter("BinaryError")
def binary_error(x: Variable, t: Variable) -> Array:
    expect_same_shape("BinaryError", x=x.array, target=t.array)
    return constant_like(x, (x.array >= 0.5) != (t.array >= 0.5))


@converter("ConfusionMatrix")
def confusion_matrix(x: Variable, t: Variable, *, axis: int, call: Call) -> Array:
    rows, labels = _labelled(x, t, axis)
    classes = rows.shape[1]
    counts = call.xp.zeros(call.shape((classes, classes)), x.dtype)
    guesses, counted = F.argmax(rows, 1).array, labels >= 0
    bad = check_labels("ConfusionMatrix", labels, classes, -1)
    ones = constant_like(x, counted if bad is None else call.xp.where(bad, math.nan, counted))
    return F.scatter_add(counts, (labels.clip(0, classes - 1), guesses), ones).array
