"""Losses that keep features from correlating, or gather them into clusters."""

from __future__ import annotations

import numpy as np

from chainerlite._autograd import Derived, Operand, Variable
from chainerlite._autograd.masking import Masked
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import as_dtype, swap_last_axes
from chainerlite._autograd.summation import average, sum
from chainerlite._errors import describe, expect_choice, expect_count, expect_floats, invalid
from chainerlite.backend._arrays import Array, ArrayModule, Shape, get_array_module, on_its_device
from chainerlite.functions._activations.fixed import relu
from chainerlite.functions._connections.linear import linear
from chainerlite.functions._mathematics.elementwise import square
from chainerlite.functions._normalizations.per_example import Norm


def _covariance(call: str, y: Operand, z: Operand, reduce: str) -> Variable:
    expect_choice(call, "reduce", reduce, "half_squared_sum", "no")
    first, second = operands(call, y, z)
    expect_floats(call, y=first, z=second)
    if not (first.ndim == second.ndim == 2 and len(first) == len(second) > 0):
        raise invalid(call, "matrices with a row for each example", describe(y=first, z=second))
    y, z = as_dtype(y, np.float64), as_dtype(z, np.float64)
    # Not ``@``, whose export older ONNX Runtimes cannot run on a transposed float64 matrix.
    return linear((y - average(y, 0)).T, (z - average(z, 0)).T) / len(first)


def _reduced(covariance: Variable, reduce: str, dtype: np.dtype) -> Variable:
    return as_dtype(covariance if reduce == "no" else sum(square(covariance)) / 2, dtype)


def cross_covariance(y: Operand, z: Operand, reduce: str = "half_squared_sum") -> Variable:
    """A penalty on the covariances between two sets of features (Cheung et al., 2015).

    With means over the batch, it is ``sum(cov ** 2) / 2`` for
    ``cov = (y - mean(y)).T @ (z - mean(z)) / N``.

    Args:
        y, z: The features of the same examples, (N, J) and (N, K).
        reduce: "half_squared_sum" for that scalar, or "no" for the covariances, (J, K).
    """
    return _reduced(_covariance("cross_covariance", y, z, reduce), reduce, y.dtype)


@on_its_device
def decov(h: Operand, reduce: str = "half_squared_sum") -> Variable:
    """The DeCov penalty on the covariances between different features (Cogswell et al., 2016).

    It is ``sum(cov ** 2) / 2``, where ``cov`` is ``(h - mean(h)).T @ (h - mean(h)) / N`` with its
    diagonal set to 0.

    Args:
        h: The features, (N, K).
        reduce: "half_squared_sum" for that scalar, or "no" for ``cov`` itself, (K, K).
    """
    covariance = _covariance("decov", h, h, reduce)
    others = ~get_array_module(h).eye(len(covariance), dtype=bool)
    return _reduced(Masked()(covariance, others), reduce, h.dtype)


def _members(xp: ArrayModule, x: Array, labels: Array, count: int) -> tuple[Array, ...]:
    """Returns (image, pixel, cluster), and the sizes of the clusters by image and in all."""
    members = (labels.reshape(*x.shape[:2], 1) == xp.arange(1, count + 1)).astype(x.dtype)
    return members, members.sum(1).clip(1, None), members.sum((0, 1)).clip(1, None)


def discriminative_margin_based_clustering_loss(
    embeddings: Operand,
    labels: Operand,
    delta_v: float,
    delta_d: float,
    max_embedding_dim: int,
    norm: int = 1,
    alpha: float = 1.0,
    beta: float = 1.0,
    gamma: float = 0.001,
) -> tuple[Variable, ...]:
    """The losses that cluster pixels for instance segmentation (De Brabandere et al., 2017).

    Args:
        embeddings: A vector for each pixel, (N, C, H, W).
        labels: The cluster of each pixel, (N, H, W), counted from 1. The background is 0.
        delta_v: The margin of the first loss. A pixel at some distance from its cluster's mean
            costs ``relu(distance - delta_v) ** 2``.
        delta_d: The margin of the second. A pair of means costs
            ``relu(2 * delta_d - distance) ** 2``.
        max_embedding_dim: The number of clusters. One that an image lacks has a mean of 0 there.
        norm: How distances are measured: 1 for the sum of absolute values, or 2 for the Euclidean
            length.
        alpha, beta, gamma: The factors of the three losses, in order.

    Returns:
        Three scalars, to be added up. The first pulls each pixel to its cluster's mean, the second
        pushes the means apart, and the third keeps them near 0.
    """
    call = "discriminative_margin_based_clustering_loss"
    expect_choice(call, "norm", norm, 1, 2)
    count = expect_count(call, "max_embedding_dim", max_embedding_dim)
    vectors, truth = operands(call, embeddings, labels)
    expect_floats(call, embeddings=vectors)
    if vectors.ndim != 4 or truth.shape != (len(vectors), *vectors.shape[2:]) or not truth.size:
        needs = "embeddings (N, C, H, W) and labels (N, H, W), not empty"
        raise invalid(call, needs, describe(embeddings=vectors, labels=truth))

    def length(x: Variable, axes: Shape) -> Variable:
        return sum(abs(x), axes, keepdims=True) if norm == 1 else Norm(axes)(x)

    batch, (first, second) = len(vectors), np.triu_indices(count, 1)
    x = swap_last_axes(as_dtype(embeddings, np.float64).reshape(*vectors.shape[:2], -1))
    members, sizes, totals = Derived(_members, count=count)(x, labels)
    means = swap_last_axes(members / sizes[:, None]) @ x
    strays = square(relu(length(members @ means - x, (2,)) - delta_v))
    pull = sum(sum(strays * members, (0, 1)) / totals) / count
    crowding = square(relu(2 * delta_d - length(means[:, first] - means[:, second], (2,))))
    push = sum(crowding) / max(len(first) * batch, 1)
    size = sum(length(means, (0, 2))) / (count * batch)
    return tuple(as_dtype(y, vectors.dtype) for y in (pull * alpha, push * beta, size * gamma))
