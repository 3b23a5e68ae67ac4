"""The usual losses: the errors of a regression, and the cross entropies."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from chainerlite._autograd import Derived, Op, Operand, Saved, Variable, as_array
from chainerlite._autograd.masking import Masked, Weighted
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import Cast, Detach, as_dtype, as_wide, reshape, transpose, wide
from chainerlite._autograd.summation import BroadcastTo, average, sum
from chainerlite._errors import (
    describe,
    expect_choice,
    expect_floats,
    expect_labels,
    expect_same_shape,
    invalid,
)
from chainerlite._kernels.activation import softplus
from chainerlite._kernels.formulas import MEDIUM, formula
from chainerlite._kernels.gpu import rows
from chainerlite._kernels.layout import contiguous
from chainerlite._kernels.products import sum_over, total, widened
from chainerlite._kernels.ranges import known_to_hold, masked, rescued
from chainerlite._kernels.softmax import cross_entropy
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module
from chainerlite.backend._devices import get_device_from_array
from chainerlite.configuration import is_debug
from chainerlite.functions._activations.fixed import Sigmoid, Softmax, log_softmax
from chainerlite.functions._labels import check_labels, check_probabilities, nan_where
from chainerlite.functions._mathematics.elementwise import Clip, difference, expect_pair, square
from chainerlite.reporter._basis import counted


def mean_loss(losses: Variable, dtype: Any) -> Variable:
    """Returns the mean of all the elements, which a summary weighs by their number."""
    return counted(as_dtype(average(losses), dtype), losses.size)


def _at_least_one(count: Any) -> Any:
    return count + (count == 0)  # max() would wait for a device


def squared_error(x0: Operand, x1: Operand) -> Variable:
    """Computes ``(x0 - x1) ** 2`` element by element, for ``x0`` and ``x1`` of one shape."""
    return square(difference("squared_error", x0, x1))


def absolute_error(x0: Operand, x1: Operand) -> Variable:
    """Computes ``abs(x0 - x1)`` element by element, for ``x0`` and ``x1`` of one shape."""
    return abs(difference("absolute_error", x0, x1))


class Logits(NamedTuple):
    """What some probabilities were made of, where a user may not know that they are such."""

    scores: Variable
    loss: str  # the one that would apply the same function again
    cure: str

    def refuse(self, call: str) -> None:
        if call == self.loss:
            raise ValueError(f"{call}: needs scores, got probabilities; {self.cure}")


class _MeanError(Op):
    """One op, since an error or its square may be out of range while the mean is not."""

    check = Op.accept
    degree: int

    def compute(self, xp: ArrayModule, x0: Array, x1: Array) -> Array:
        def mean(x0: Array, x1: Array) -> Array:
            error = x0 - x1
            total = (error * error if self.degree == 2 else abs(error)).sum()
            return total / total.dtype.type(error.size)

        return rescued(mean, widened(x0), widened(x1), degree=self.degree).astype(x0.dtype)

    def vjp(self, gy: Operand, x0: Operand, x1: Operand) -> Any:
        if self.degree == 2:
            slope = wide(x0) - wide(x1)
        else:
            with np.errstate(over="ignore"):
                slope = get_array_module(gy).sign(wide(as_array(x0)) - wide(as_array(x1)))
        gx = wide(gy) * (self.degree / max(x0.size, 1)) * slope
        return gx, -gx if self._needs_grad[1] else None


class MeanSquaredError(_MeanError):
    degree = 2


def mean_squared_error(x0: Operand, x1: Operand) -> Variable:
    """The mean of ``(x0 - x1) ** 2`` over all elements, the usual loss of a regression.

    The predictions ``x0`` and the targets ``x1`` have one shape and dtype. They do not broadcast,
    so (N, 1) against (N,) is an error. The result is a scalar.

    >>> F.mean_squared_error(np.float32([1, 2]), np.float32([1, 5])).item()
    4.5
    """
    expect_pair("mean_squared_error", x0, x1)
    return counted(MeanSquaredError()(x0, x1), x0.size)


class MeanAbsoluteError(_MeanError):
    degree = 1


def mean_absolute_error(x0: Operand, x1: Operand) -> Variable:
    """The mean of ``abs(x0 - x1)`` over all elements, also called the L1 loss.

    The predictions ``x0`` and the targets ``x1`` have one shape and dtype. The result is a scalar.
    """
    expect_pair("mean_absolute_error", x0, x1)
    return counted(MeanAbsoluteError()(x0, x1), x0.size)


class HuberLoss(Op):
    def __init__(self, delta: float) -> None:
        self.bounds = -delta, delta

    def compute(self, xp: ArrayModule, error: Array) -> Array:
        near = Clip(*self.bounds).on(error)
        return near * (error - 0.5 * near)

    def vjp(self, gy: Operand, error: Operand) -> Any:
        return gy * Clip(*self.bounds).on(error)


def huber_loss(
    x: Operand, t: Operand, delta: float, reduce: str = "sum_along_second_axis"
) -> Variable:
    """A loss that is quadratic for small errors and linear for large ones, so outliers count less.

    For each element, with ``e = abs(x - t)``::

        loss = e ** 2 / 2                 # where e <= delta
        loss = delta * (e - delta / 2)    # elsewhere

    Args:
        x: The predictions, (N, K, ...), or of any shape with ``reduce="no"``.
        t: The targets, of the same shape.
        delta: The error at which the loss turns linear, a positive number.
        reduce: "sum_along_second_axis" for a result (N, ...), or "no" for the loss of each element.
            Neither averages over the batch.
    """
    expect_choice("huber_loss", "reduce", reduce, "sum_along_second_axis", "no")
    if not delta > 0:
        raise ValueError(f"huber_loss: delta must be positive, got {delta}")
    expect_pair("huber_loss", x, t, ("x", "t"))
    if reduce != "no" and x.ndim < 2:
        raise invalid("huber_loss", "a second axis to sum", describe(x=x), "pass reduce='no'")
    loss = HuberLoss(delta)(as_wide(x) - as_wide(t))
    return as_dtype(loss if reduce == "no" else sum(loss, 1), x.dtype)


class SoftmaxCrossEntropy(Op):
    """The loss of scores (rows, K), for a label a row. It is their mean if ``summed``."""

    differentiable = 1
    check = Op.accept

    def __init__(self, ignore_label: int | None, normalize: bool, summed: bool) -> None:
        self.ignore_label = ignore_label
        self.normalize = normalize
        self.summed = summed

    def compute(self, xp: ArrayModule, x: Array, t: Array, factors: Array = None) -> Saved:
        if xp is not np and len(x):
            return self._on_a_gpu(x, t, factors)
        labels, weights = _label_weights(t.ravel(), x, self.ignore_label)
        count = None
        if self.summed:
            count = len(labels) if self.normalize else len(t)
            if self.normalize and type(weights) is not float:
                count = xp.count_nonzero(weights)
            weights /= _at_least_one(count)
        if factors is not None:
            weights = weights * factors[labels].astype(np.promote_types(x.dtype, np.float32))
        losses, slopes = cross_entropy(x, labels)
        if type(weights) is not float:  # a row of weight 0 adds nothing, whatever it holds
            losses = masked(losses, counts := weights != 0)
            if len(x):
                slopes[~counts] = 0
        losses = losses * weights
        loss = xp.asarray(sum_over(losses, (0,)) if self.summed else losses, x.dtype)
        return Saved(loss, (labels, weights, slopes), count)

    def _on_a_gpu(self, x: Array, t: Array, factors: Array) -> Saved:
        if is_debug():
            check_labels("softmax_cross_entropy", t.astype(np.int64), x.shape[1], self.ignore_label)
        divisor = 1 if not self.summed else None if self.normalize else len(t)
        losses, *saved, count = rows.cross_entropy(
            contiguous(x), t, self.ignore_label, factors, divisor
        )
        loss = (sum_over(losses, (0,)) if self.summed else losses).astype(x.dtype, copy=False)
        return Saved(loss, saved, (divisor or count) if self.summed else None)

    def vjp(self, gy: Operand, x: Operand, saved: Any) -> Any:
        labels, weights, _ = saved
        one_hot = labels[:, None] == get_array_module(x).arange(x.shape[1])
        gy, x = wide(gy), wide(x)
        if type(weights) is not float:
            counts = weights != 0
            gy, x = Masked().on(gy, counts), Masked().on(x, counts[:, None])
        return (Softmax((1,)).on(x) - one_hot) * (gy * weights).reshape(-1, 1)

    def fused_vjp(self, gy: Array, x: Array, saved: Any) -> Any:
        _, weights, slopes = saved
        if type(gy) is np.ndarray and not gy.ndim and type(weights) is float:
            return slopes * (float(gy) * weights)  # which needs no broadcasting
        if type(weights) is float:
            return slopes * (widened(gy) * weights).reshape(-1, 1)
        return _weighted_slopes(slopes, widened(gy).reshape(-1, 1), weights[:, None])


@formula(MEDIUM)
def _weighted_slopes(slopes: Array, gy: Array, weights: Array) -> Array:
    return slopes * (masked(gy, weights != 0) * weights)


def _take_as_logits(call: str, x: Operand) -> None:
    if isinstance(x, Variable):
        if x._logits is not None:
            x._logits.refuse(call)
        if x._are_logits is False:
            x._are_logits = True


def softmax_cross_entropy(
    x: Operand,
    t: Operand,
    normalize: bool = True,
    cache_score: bool = True,
    class_weight: Array | None = None,
    ignore_label: int = -1,
    reduce: str = "mean",
    enable_double_backprop: bool = False,
    soft_target_loss: str = "cross-entropy",
    *,
    label_smoothing: float = 0.0,
) -> Variable:
    """The loss of a classifier, which is minus the log-probability that it gives the right class.

    For each label it is ``-log(softmax(x)[t])``, computed in one stable step. So the model should
    end with its scores, and not with a softmax.

    Args:
        x: The scores of K classes, (N, K, ...). Further axes, such as the pixels of a segmentation,
            have a label for each place.
        t: Integer labels from 0 to K - 1, (N, ...). Or soft targets, which are probabilities in the
            shape of ``x`` and get no gradient. With those, ``normalize`` and ``ignore_label`` have
            no effect.
        normalize: Whether the mean divides the total by the number of labels that are not ignored.
            If not, it divides by N.
        cache_score, enable_double_backprop: They have no effect. In Chainer they choose between
            implementations, and here one serves every case.
        class_weight: An array or list (K,) with a factor for the loss of each class. It does not
            change the divisor of the mean.
        ignore_label: A label that adds nothing to the loss or to the gradient, as for padding.
        reduce: "mean" for a scalar, or "no" for each loss, (N, ...).
        soft_target_loss: For soft targets, "cross-entropy" is ``-sum(t * log(softmax(x)))`` over
            the classes, and "kl-divergence" subtracts the entropy of ``t`` from that.
        label_smoothing: The share of each target, from 0 to 1, to spread evenly over the classes.

    >>> x, t = np.array([[2.0, 0.0, 0.0], [0.0, 0.0, 0.0]]), np.array([0, 2])
    >>> F.softmax_cross_entropy(x, t, reduce="no").array.round(2).tolist()
    [0.24, 1.1]
    >>> round(F.softmax_cross_entropy(x, t).item(), 2)
    0.67
    """
    call = "softmax_cross_entropy"
    if reduce != "mean" or soft_target_loss != "cross-entropy":
        expect_choice(call, "reduce", reduce, "mean", "no")
        expect_choice(call, "soft_target_loss", soft_target_loss, "cross-entropy", "kl-divergence")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"{call}: label_smoothing must be from 0 to 1, got {label_smoothing}")
    _take_as_logits(call, x)
    scores, labels = operands(call, x, t)
    if scores.dtype.kind != "f":
        expect_floats(call, x=scores)
    if scores.ndim < 2 or not scores.shape[1]:
        raise invalid(call, "x of shape (batch, classes, ...)", describe(x=scores))
    classes = scores.shape[1]
    if class_weight is not None:
        if isinstance(class_weight, list | tuple):
            class_weight = get_device_from_array(scores).send(np.asarray(class_weight, np.float64))
        _, factors = operands(call, x, class_weight)
        if factors.ndim != 1:
            raise ValueError(f"{call}: class_weight must have one axis, got shape {factors.shape}")
        if factors.shape != (classes,):
            got = describe(class_weight=factors)
            raise invalid(call, f"a class_weight for each of {classes} classes", got)
    if labels.dtype.kind == "f" and labels.shape == scores.shape:
        loss = _soft_target_losses(x, t, float(label_smoothing), soft_target_loss, class_weight)
        return mean_loss(loss, x.dtype) if reduce == "mean" else as_dtype(loss, x.dtype)
    expect_labels(call, labels)
    shape = scores.shape[:1] + scores.shape[2:]
    if labels.shape != shape:
        cure = "for one-hot labels, pass t.argmax(axis=1)" if labels.shape == scores.shape else ""
        if labels.size == math.prod(shape):
            cure = f"pass t.reshape({shape})"
        raise invalid(call, f"t of shape {shape}, a label each", describe(x=scores, t=labels), cure)

    inputs = (t,) if class_weight is None else (t, class_weight)
    if scores.ndim > 2:
        x = reshape(transpose(x, (0, *range(2, scores.ndim), 1)), (labels.size, classes))
    if label_smoothing:
        targets, marks = Derived(_one_hot, ignore_label=ignore_label)(x, t)
        loss = _soft_target_losses(x, targets, float(label_smoothing), factors=class_weight)
        mean = MeanOverLabels(normalize, x.dtype)
        loss = mean(loss, marks) if reduce == "mean" else as_dtype(loss, x.dtype)
    else:
        loss = SoftmaxCrossEntropy(ignore_label, normalize, reduce == "mean")(x, *inputs)
    if reduce != "mean":
        return reshape(loss, shape)
    if ignore_label != -1:
        loss._ignore_label = ignore_label  # for a Classifier's accuracy to leave out as well
    return loss


def _label_weights(t: Array, scores: Array, ignore_label: int | None) -> tuple[Array, Any]:
    """Returns labels that are safe to index with, and a weight: 1, 0 if ignored, NaN if bad."""
    classes, t = scores.shape[1], t.astype(np.int64)
    ignorable = ignore_label is not None and 0 <= ignore_label < classes
    if isinstance(t, np.ndarray) and not ignorable:
        unsigned = t.view(np.uint64)  # in which negative labels are too large as well
        if not len(t) or unsigned.item(unsigned.argmax()) < classes:
            return t, 1.0
    xp = get_array_module(scores)
    bad = check_labels("softmax_cross_entropy", t, classes, ignore_label)
    used = xp.ones(t.shape, bool) if ignore_label is None else t != ignore_label
    weights = used.astype(np.promote_types(scores.dtype, np.float32))
    return t * (used if bad is None else used & ~bad), nan_where(bad, weights)


def _soft_targets(xp: ArrayModule, t: Array, dtype: np.dtype) -> tuple[Array, Array]:
    t = t.astype(dtype)
    return t, t.any(1, keepdims=True)  # a row may be all padding


def _log_unless_zero(xp: ArrayModule, t: Array) -> Array:
    return xp.log(t + (t == 0))


def _one_hot(xp: ArrayModule, x: Array, t: Array, ignore_label: int | None) -> tuple[Array, Array]:
    """Returns a row for each label, and in the shape of ``t`` -1 for those that are ignored."""
    labels, weights = _label_weights(t.ravel(), x, ignore_label)
    weights = xp.ones(len(x), np.float32) * weights
    rows = (labels[:, None] == xp.arange(x.shape[1])) * weights[:, None]
    return rows, -(weights == 0).astype(np.int32).reshape(t.shape)


def _soft_target_losses(
    x: Operand, t: Operand, smoothing: float, kind: str = "cross-entropy", factors: Operand = None
) -> Variable:
    scores = as_wide(x)
    t, used = Derived(_soft_targets, dtype=scores.dtype)(t)
    if smoothing:
        t = t * (1 - smoothing) + sum(t, 1, keepdims=True) * (smoothing / x.shape[1])
    surprise = -log_softmax(Masked()(scores, used))
    if kind == "kl-divergence":
        surprise += Derived(_log_unless_zero)(t)
    if factors is not None:
        t = t * reshape(Detach(scores.dtype)(factors), (-1,) + (1,) * (x.ndim - 2))
    return sum(Weighted()(t, surprise), 1)


class SigmoidCrossEntropy(Op):
    """``softplus(x) - t * x``, in a form in which a large score neither cancels nor gives NaN."""

    check = Op.accept

    def compute(self, xp: ArrayModule, x: Array, t: Array) -> Saved:
        return Saved(softplus(-abs(x), 1) + Weighted().on((x > 0) - t, x), (t, None))

    def vjp(self, gy: Operand, x: Operand, t: Operand, saved: Any) -> Any:
        (targets, used), is_learned = saved, self._needs_grad[1] and t.dtype.kind == "f"
        t = Cast(x.dtype).on(t) if is_learned else targets
        if used is not None:
            gy, x = Masked().on(gy, used), Masked().on(x, used)
        # For a positive score it takes 1 - sigmoid(-x), which keeps the digits of a small error.
        positive = (as_array(x) > 0).astype(x.dtype)
        signs = 1 - 2 * positive
        gx = gy * (Sigmoid().on(x * signs) * signs + (positive - t))
        return gx, Weighted().on(-gy, x) if is_learned else None


class LabelledCrossEntropy(SigmoidCrossEntropy):
    """It checks the labels, and leaves out those of -1."""

    name, label = "sigmoid_cross_entropy", "SigmoidCrossEntropy"

    def compute(self, xp: ArrayModule, x: Array, t: Array) -> Saved:
        is_soft, used = t.dtype.kind == "f", t != -1
        bad = check_probabilities(self.name, t) if is_soft else check_labels(self.name, t, 2, -1)
        t = nan_where(bad, t.astype(x.dtype))
        if known_to_hold(used):
            return super().compute(xp, x, t)
        return Saved(masked(super().compute(xp, masked(x, used), t).y, used), (t, used))


class MeanOverLabels(Op):
    """Divides a total by the number of labels that are not -1, or else by that of the examples."""

    differentiable = 1
    check = Op.accept

    def __init__(self, normalize: bool, dtype: np.dtype) -> None:
        self.normalize = normalize
        self.dtype = dtype

    def compute(self, xp: ArrayModule, losses: Array, t: Array) -> Saved:
        count = xp.count_nonzero(t != -1) if self.normalize else math.prod(t.shape[:1])
        divisor = xp.asarray(_at_least_one(count), losses.dtype)
        mean = total(xp.asarray(losses / divisor), tuple(range(losses.ndim)), False)
        return Saved(xp.asarray(mean, self.dtype), divisor, count)

    def vjp(self, gy: Operand, saved: Array) -> Any:
        return BroadcastTo(self.inputs[0].shape).on(wide(gy) / saved)


def sigmoid_cross_entropy(
    x: Operand, t: Operand, normalize: bool = True, reduce: str = "mean"
) -> Variable:
    """The loss of binary or multi-label classification, from the scores before a sigmoid.

    For each element, with ``p = sigmoid(x)``, it is ``-t * log(p) - (1 - t) * log(1 - p)``,
    computed in one stable step.

    Args:
        x: The scores, (N, ...).
        t: The integer labels 0 and 1, or probabilities, in the same shape. A label of -1 is
            ignored, whatever its score.
        normalize: Whether the mean divides the total by the number of labels that are not ignored.
            If not, it divides by N.
        reduce: "mean" for a scalar, or "no" for the loss of each element.

    >>> x, t = np.array([[0.0, 3.0, 9.0]]), np.array([[1, 0, -1]])
    >>> F.sigmoid_cross_entropy(x, t, reduce="no").array.round(2).tolist()
    [[0.69, 3.05, 0.0]]
    >>> round(F.sigmoid_cross_entropy(x, t).item(), 2)
    1.87
    """
    call = "sigmoid_cross_entropy"
    _take_as_logits(call, x)
    expect_choice(call, "reduce", reduce, "mean", "no")
    scores, labels = operands(call, x, t)
    expect_floats(call, x=scores)
    if labels.dtype.kind != "f":
        expect_labels(call, labels)
    expect_same_shape(call, x=scores, t=labels)
    loss = LabelledCrossEntropy()(as_wide(x), t)
    if reduce == "no":
        return as_dtype(loss, scores.dtype)
    return MeanOverLabels(normalize, scores.dtype)(loss, t)
