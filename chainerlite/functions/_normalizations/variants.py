"""Batch renormalization, and batch normalization that also decorrelates the channels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._autograd import Derived, Op, Operand, Variable
from chainerlite._autograd.arithmetic import MatMul
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import as_dtype, as_wide, swap_last_axes
from chainerlite._autograd.summation import average, expect_elements
from chainerlite._errors import describe, expect_count, expect_floats, invalid
from chainerlite.backend._arrays import Array, ArrayModule, Shape, get_array_module, on_its_device
from chainerlite.functions._normalizations.batch import (
    TRAINING,
    BatchNormalization,
    FixedBatchNormalization,
    reduced_axes,
)


def _corrections(
    xp: ArrayModule, x: Array, mean: Array, var: Array, axes: Shape, limits: tuple[float, ...]
) -> tuple[Array, Array]:
    rmax, dmax, eps = limits
    sigma = xp.sqrt(var.astype(float) + eps)
    r = xp.sqrt(x.var(axes, float) + eps) / sigma
    return r.clip(1 / rmax, rmax), ((x.mean(axes, float) - mean) / sigma).clip(-dmax, dmax)


def batch_renormalization(
    x: Operand,
    gamma: Operand,
    beta: Operand,
    rmax: float,
    dmax: float,
    eps: float = 2e-5,
    running_mean: Array | None = None,
    running_var: Array | None = None,
    decay: float = 0.9,
    update_statistics: bool = False,
) -> Variable:
    """Batch normalization that is corrected toward the running statistics (Ioffe, 2017).

    It suits small batches. ``mean`` and ``std`` are those of the batch, and no gradient flows
    through ``r`` and ``d``::

        r = clip(std / running_std, 1 / rmax, rmax)
        d = clip((mean - running_mean) / running_std, -dmax, dmax)
        y = ((x - mean) / std * r + d) * gamma + beta

    Args:
        x: The input, (N, C, ...). The result has the same shape.
        gamma, beta: The scale and the shift, both (C,).
        rmax, dmax: The limits of the corrections, at least 1 and 0. With those two values this is
            `batch_normalization`.
        eps: A small number that is added to both variances.
        running_mean, running_var: The statistics so far, two arrays (C,). They must be given.
        decay: The share of the running statistics that an update keeps.
        update_statistics: Whether to move them toward those of this batch, in place.
    """
    call, running = "batch_renormalization", (running_mean, running_var)
    if running_mean is None or running_var is None:
        raise TypeError(f"{call}: needs running_mean and running_var, got None")
    if rmax < 1 or dmax < 0:
        raise ValueError(f"{call}: needs rmax from 1 and dmax from 0, got {rmax} and {dmax}")
    axes = reduced_axes(call, None, TRAINING, *operands(call, x, gamma, beta, *running))
    expect_elements(call, "at least one example to take statistics of", x, axes)
    limits, gamma = (float(rmax), float(dmax), float(eps)), as_wide(gamma)
    found = Derived(_corrections, axes=axes, limits=limits)(x, *running)
    r, d = (as_dtype(each, gamma.dtype) for each in found)
    op = BatchNormalization(axes, eps, float(decay) if update_statistics else None)
    return op(x, gamma * r, gamma * d + as_wide(beta), *running * bool(update_statistics))


def fixed_batch_renormalization(
    x: Operand, gamma: Operand, beta: Operand, mean: Operand, var: Operand, eps: float = 2e-5
) -> Variable:
    """Batch renormalization after training, which is the same as `fixed_batch_normalization`.

    It is ``y = (x - mean) / sqrt(var + eps) * gamma + beta``.

    Args:
        x: The input, (N, C, ...). The result has the same shape.
        gamma, beta: The scale and the shift, both (C,).
        mean, var: The running mean and variance, both (C,).
        eps: A small number that keeps the divisor above 0.
    """
    call, inputs = "fixed_batch_renormalization", (x, gamma, beta, mean, var)
    axes = reduced_axes(call, None, ("gamma", "beta", "mean", "var"), *operands(call, *inputs))
    return FixedBatchNormalization(axes, eps)(*inputs)


class Lyapunov(Op):
    """The X for which ``a @ X + X @ a`` is ``b``, where ``a`` is symmetric and positive."""

    check = Op.accept

    def compute(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        values, vectors = xp.linalg.eigh(a)
        turned = vectors.swapaxes(1, 2)
        return vectors @ (turned @ b @ vectors / (values[:, None] + values[:, :, None])) @ turned

    def vjp(self, gy: Operand, a: Operand, y: Operand) -> Any:
        gb, turned = Lyapunov().on(a, gy), swap_last_axes(y)
        return -MatMul().on(gb, turned) - MatMul().on(turned, gb), gb


class InverseSqrt(Op):
    """Of symmetric matrices. Its gradient is finite also where eigenvalues are equal."""

    def compute(self, xp: ArrayModule, a: Array) -> Array:
        values, vectors = xp.linalg.eigh(a)
        return vectors / xp.sqrt(values)[:, None] @ vectors.swapaxes(1, 2)

    def vjp(self, gy: Operand, y: Operand) -> Any:
        inverse = MatMul().on(y, y)
        return -MatMul().on(MatMul().on(inverse, Lyapunov().on(y, gy)), inverse)


def _move_average(xp: ArrayModule, value: Array, running: Array, decay: float) -> Array:
    running[...] = running * decay + value.reshape(running.shape) * (1 - decay)
    return value


def _in_groups(call: str, x: Operand, groups: int, **statistics: Operand | None) -> Variable:
    """Checks the inputs, and returns ``x`` as (groups, channels of a group, values)."""
    given = {name: each for name, each in statistics.items() if each is not None}
    array, groups = operands(call, x, *given.values())[0], expect_count(call, "groups", groups)
    expect_floats(call, x=array)
    if array.ndim < 2 or array.shape[1] % groups:
        raise invalid(call, f"x (N, channels, ...) with {groups} equal groups", describe(x=array))
    size = array.shape[1] // groups
    for name, each in given.items():
        if each.shape != (shape := (groups, size) if "mean" in name else (groups, size, size)):
            raise invalid(call, f"{name} of shape {shape}", describe(**{name: each}))
    count = len(array) * math.prod(array.shape[2:])
    return as_wide(x).transpose(1, 0, *range(2, array.ndim)).reshape(groups, size, count)


def _as_the_input(y: Variable, x: Operand) -> Variable:
    y = y.reshape(x.shape[1], len(x), *x.shape[2:]).transpose(1, 0, *range(2, x.ndim))
    return as_dtype(y, x.dtype)


@on_its_device
def decorrelated_batch_normalization(
    x: Operand,
    *,
    groups: int = 16,
    eps: float = 2e-5,
    running_mean: Array | None = None,
    running_projection: Array | None = None,
    decay: float = 0.9,
) -> Variable:
    """Whitens groups of channels by the statistics of this batch (Huang et al., 2018).

    For each group, ``y = projection @ (x - mean)``, where the projection is the inverse square root
    of the covariance matrix. The channels of a group come out uncorrelated, with a variance of 1.

    Args:
        x: The input, (N, C, ...). The result has the same shape.
        groups: The number of groups, each of ``K = C / groups`` neighbouring channels.
        eps: A small number that is added to the diagonal of each covariance matrix.
        running_mean: An array (groups, K) to move toward the mean of this batch, in place.
        running_projection: An array (groups, K, K) to move toward its projection, in place.
        decay: The share of those two that an update keeps.
    """
    call = "decorrelated_batch_normalization"
    running = {"running_mean": running_mean, "running_projection": running_projection}
    rows = as_dtype(_in_groups(call, x, groups, **running), np.float64)
    expect_elements(call, "at least one example to take statistics of", rows, (2,))
    mean, (_, size, count) = average(rows, 2, keepdims=True), rows.shape
    centered, floor = rows - mean, get_array_module(x).eye(size) * eps
    projection = InverseSqrt()(centered @ swap_last_axes(centered) / count + floor)
    move = Derived(_move_average, has_effect=True, decay=float(decay))
    if running_mean is not None:
        move(mean, running_mean)
    if running_projection is not None:
        move(projection * (count / max(count - 1, 1)), running_projection)
    return _as_the_input(projection @ centered, x)


def fixed_decorrelated_batch_normalization(
    x: Operand, mean: Operand, projection: Operand, groups: int = 16
) -> Variable:
    """Whitens groups of channels by given statistics, with ``y = projection @ (x - mean)``.

    It takes the place of `decorrelated_batch_normalization` after training.

    Args:
        x: The input, (N, C, ...). The result has the same shape.
        mean: The mean of each channel, (groups, K).
        projection: The whitening matrix of each group, (groups, K, K).
        groups: The number of groups, each of ``K = C / groups`` neighbouring channels.
    """
    call = "fixed_decorrelated_batch_normalization"
    rows = _in_groups(call, x, groups, mean=mean, projection=projection)
    centered = rows - as_dtype(mean, rows.dtype)[:, :, None]
    return _as_the_input(as_dtype(projection, rows.dtype) @ centered, x)
