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
from chainerlite.functions._mathematics.elementwise import square
from chainerlite.functions._normalizations.per_example import Norm


def _covariance(call: str, y: Operand, z: Operand, reduce: str) -> Variable:
    expect_choice(call, "reduce", reduce, "half_squared_sum", "no")
    first, second = operands(call, y, z)
    expect_floats(call, y=first, z=second)
    if not (first.ndim == second.ndim == 2 and len(first) == len(second) > 0):
        raise invalid(call, "matrices with a row for each example", describe(y=first, z=second))
    y, z = as_dtype(y, np.float64), as_dtype(z, np.float64)
    return (y - average(y, 0)).T @ (z - average(z, 0)) / len(first)


def _reduced(covariance: Variable, reduce: str, dtype: np.dtype) -> Variable:
    return as_dtype(covariance if reduce == "no" else sum(square(covariance)) / 2, dtype)


def cross_covariance(y: Operand, z: Operand, reduce: str = "half_squared_sum") -> Variable:
    """Half the sum of the squared covariances between the columns of two matrices.

    ``y`` is (N, J) and ``z`` is (N, K). With ``reduce="no"`` the result is the covariances, (J, K).
    """
    return _reduced(_covariance("cross_covariance", y, z, reduce), reduce, y.dtype)


@on_its_device
def decov(h: Operand, reduce: str = "half_squared_sum") -> Variable:
    """Half the sum of the squared covariances between different columns (Cogswell et al., 2016).

    ``h`` is (N, K). With ``reduce="no"`` the result is the covariances (K, K), 0 on the diagonal.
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
    """The three terms that cluster pixels by instance (De Brabandere et al., 2017).

    They pull each pixel to its cluster's mean, push the means apart, and keep the means small.

    Args:
        embeddings: A vector for each pixel, (N, C, H, W).
        labels: The cluster of each pixel, (N, H, W), from 1. The background is 0.
        delta_v: A pixel costs ``relu(distance - delta_v) ** 2``.
        delta_d: A pair of means costs ``relu(2 * delta_d - distance) ** 2``.
        max_embedding_dim: The number of clusters. One that an image lacks has a mean of 0 there.
        norm: 1 or 2, for the sum of absolute values or the Euclidean length.
        alpha: The weight of the first term.
        beta: The weight of the second.
        gamma: The weight of the third.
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
