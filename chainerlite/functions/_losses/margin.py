"""Losses that ask for a margin: between classes, within pairs and within triplets."""

from __future__ import annotations

from typing import Any

from chainerlite._autograd import Derived, Op, Operand, Variable
from chainerlite._autograd.masking import Weighted
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import Detach, as_dtype, as_wide, reshape
from chainerlite._autograd.summation import sum
from chainerlite._errors import (
    describe,
    expect_choice,
    expect_floats,
    expect_labels,
    expect_same_shape,
    invalid,
)
from chainerlite._kernels.ranges import rescued
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.functions._activations.fixed import relu
from chainerlite.functions._labels import check_labels, nan_where
from chainerlite.functions._mathematics.elementwise import square
from chainerlite.functions._normalizations.per_example import Norm
from chainerlite.reporter._basis import counted


def _expect_embeddings(call: str, margin: float, reduce: str, **arrays: Array) -> None:
    if not margin > 0:
        raise ValueError(f"{call}: margin must be positive, got {margin}")
    expect_choice(call, "reduce", reduce, "mean", "no")
    expect_floats(call, **arrays)
    expect_same_shape(call, **arrays)
    if any(x.ndim < 2 or not len(x) for x in arrays.values()):
        raise invalid(call, "at least one example, in shape (batch, size)", describe(**arrays))


def _expect_a_label_a_row(call: str, x: Array, t: Array) -> None:
    expect_labels(call, t)
    if x.ndim != 2 or t.shape != x.shape[:1]:
        raise invalid(call, "shape (batch, size) and labels (batch,)", describe(x=x, labels=t))


def reduced(loss: Variable, reduce: str, like: Array) -> Variable:
    if reduce == "no":
        return as_dtype(loss, like.dtype)
    return counted(as_dtype(sum(loss / len(like)), like.dtype), len(like))


def contrastive(
    x0: Operand, x1: Operand, y: Operand, margin: float = 1, reduce: str = "mean"
) -> Variable:
    """Pulls similar pairs together, and pushes the others apart (Hadsell et al., 2006).

    For a pair at the Euclidean distance ``d``, the loss is
    ``(y * d ** 2 + (1 - y) * max(margin - d, 0) ** 2) / 2``.

    Args:
        x0, x1: The two embeddings of each pair, both (N, K).
        y: Integer labels, (N,), which are 1 for a similar pair and 0 for a dissimilar one.
        margin: The distance from which a dissimilar pair costs nothing, a positive number.
        reduce: "mean" for a scalar, or "no" for the loss of each pair, (N,).
    """
    first, second, labels = operands("contrastive", x0, x1, y)
    _expect_embeddings("contrastive", margin, reduce, x0=first, x1=second)
    _expect_a_label_a_row("contrastive", first, labels)
    difference = as_wide(x0) - as_wide(x1)
    shortfall = relu(margin - reshape(Norm((1,))(difference), labels.shape))
    alike = Detach(difference.dtype)(y)
    pull = difference * (0.5 * alike[:, None]) * difference  # the square alone could overflow
    loss = sum(pull, 1) + square(shortfall) * (0.5 * (1 - alike))
    return reduced(loss, reduce, first)


class DistanceGap(Op):
    """``|a - p| ** 2 - |a - n| ** 2``, in a form in which large squares need not cancel."""

    check = Op.accept

    def compute(self, xp: ArrayModule, a: Array, p: Array, n: Array) -> Array:
        return rescued(lambda a, p, n: ((n - p) * ((a - p) + (a - n))).sum(1), a, p, n, degree=2)

    def vjp(self, gy: Operand, a: Operand, p: Operand, n: Operand) -> Any:
        return tuple(Weighted().on(2 * gy[:, None], each) for each in (n - p, p - a, a - n))


def triplet(
    anchor: Operand, positive: Operand, negative: Operand, margin: float = 0.2, reduce: str = "mean"
) -> Variable:
    """Asks that each anchor be nearer to a similar example than to a dissimilar one.

    For each row (Schroff et al., 2015)::

        loss = max(sum((anchor - positive) ** 2) - sum((anchor - negative) ** 2) + margin, 0)

    Args:
        anchor: The embeddings of N examples, (N, K).
        positive, negative: Those of a similar and of a dissimilar example for each, both (N, K).
        margin: The gap between the squared distances from which a row costs nothing. It is
            positive.
        reduce: "mean" for a scalar, or "no" for the loss of each row, (N,).
    """
    a, p, n = operands("triplet", anchor, positive, negative)
    _expect_embeddings("triplet", margin, reduce, anchor=a, positive=p, negative=n)
    excess = DistanceGap()(*map(as_wide, (anchor, positive, negative)))
    return reduced(relu(excess + margin), reduce, a)


def _hinge_signs(xp: ArrayModule, x: Array, t: Array) -> Array:
    bad = check_labels("hinge", t[:, None], x.shape[1])
    return nan_where(bad, 1 - 2 * (t[:, None] == xp.arange(x.shape[1])).astype(x.dtype))


def hinge(x: Operand, t: Operand, norm: str = "L1", reduce: str = "mean") -> Variable:
    """The hinge loss of a support vector machine, for each class against the rest.

    It is ``max(1 - x, 0)`` for the score of the right class, and ``max(1 + x, 0)`` for the others.

    Args:
        x: The scores of K classes, (N, K).
        t: Integer labels from 0 to K - 1, (N,).
        norm: "L1" for those losses, or "L2" for their squares.
        reduce: "mean" sums over the classes and averages over the batch. "no" gives each loss,
            (N, K).
    """
    if norm not in ("L1", "L2"):
        raise NotImplementedError(f"hinge: norm must be 'L1' or 'L2', got {norm!r}")
    expect_choice("hinge", "reduce", reduce, "mean", "no")
    scores, labels = operands("hinge", x, t)
    expect_floats("hinge", x=scores)
    _expect_a_label_a_row("hinge", scores, labels)
    x = as_wide(x)
    loss = relu(x * Derived(_hinge_signs)(x, t) + 1)
    return reduced(square(loss) if norm == "L2" else loss, reduce, scores)
