"""Batch normalization, with the batch's own statistics or with fixed ones."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from chainerlite._autograd import Op, Operand, Saved, Variable
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import Cast, wide
from chainerlite._autograd.summation import Sum, expect_elements
from chainerlite._errors import describe, expect_floats, invalid, normalize_axes, refuse_removed
from chainerlite._kernels import normalization
from chainerlite._kernels.normalization import channels_of, flat
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array, ArrayModule, Shape, get_array_module
from chainerlite.functions._normalizations.per_example import standardized

_RUNNING = ("running_mean", "running_var")
TRAINING, _FIXED = ("gamma", "beta", *_RUNNING), ("gamma", "beta", "mean", "var")


def reduced_axes(call: str, axis: Any, names: Sequence[str], x: Array, *given: Array) -> Shape:
    """Checks the inputs, and returns the axes over which statistics are taken."""
    dtype, kept = x.dtype, x.shape[1:2]
    if axis is None and kept and dtype.kind == "f":  # the usual case: a value for each channel
        for array in given:
            if array.shape != kept or array.dtype is not dtype:
                break
        else:
            return (0, *range(2, x.ndim))
    named = dict(zip(names, given, strict=False))
    for name in _RUNNING:
        expect_floats(call, **{name: named.get(name)})
    expect_floats(call, x=x)
    expect_floats(call, **{k: v for k, v in named.items() if k not in _RUNNING})
    if axis is None:
        axes = (0, *range(given[0].ndim + 1, x.ndim))
    else:
        axes = tuple(sorted(normalize_axes(call, axis, x.ndim)))
    kept = tuple([n for i, n in enumerate(x.shape) if i not in axes])
    for name, array in named.items():
        if x.ndim == 0 or array.shape != kept:
            needs = f"{name} with the shape that x has apart from axes {axes}"
            cure = f"give the link the size {kept[0]}" if len(kept) == 1 else ""
            raise invalid(call, needs, describe(x=x, **{name: array}), cure)
    return axes


class _Normalizing(Op):
    check = Op.accept

    def __init__(self, axes: Shape, eps: float) -> None:
        self.axes = axes
        self.eps = float(eps)

    def aligned(self, per_channel: Operand, dtype: Any) -> Operand:
        """Returns gamma or the like in a form that broadcasts against the input."""
        shape = [1 if i in self.axes else n for i, n in enumerate(self.inputs[0].shape)]
        return Cast(dtype).on(per_channel).reshape(shape)


class BatchNormalization(_Normalizing):
    """Any running mean and variance follow the other inputs, and are moved in place."""

    differentiable = 3

    def __init__(self, axes: Shape, eps: float, decay: float | None) -> None:
        super().__init__(axes, eps)
        self.decay, self.has_effect = decay, decay is not None

    def compute(self, xp: ArrayModule, x: Array, gamma: Array, beta: Array, *running: Array) -> Any:
        channels = channels_of(x.shape, self.axes)
        statistics = normalization.statistics_for(x, self.eps, None, *running)
        moved = (*running, self.decay) if running else None
        y = statistics.normalize(channels.matrix(x), gamma, beta, moved)
        return Saved(channels.restore(y, x.dtype), (channels, statistics))

    def vjp(self, gy: Operand, x: Operand, gamma: Operand, saved: Any) -> Any:
        gy, x = wide(gy), wide(x)
        x_hat, gx = standardized(x, self.axes, self.eps, gy * self.aligned(gamma, x.dtype))
        return gx, Sum(self.axes).on(gy * x_hat), Sum(self.axes).on(gy)

    def fused_vjp(self, gy: Array, x: Array, gamma: Array, saved: Any) -> Any:
        channels, statistics = saved
        g, matrix, wanted = channels.matrix(gy), channels.matrix(x), self._needs_grad[0]
        gx, ggamma, gbeta = statistics.gradients(g, matrix, gamma, wanted)
        gx = channels.restore(gx, x.dtype) if wanted else None
        return gx, ggamma.reshape(gamma.shape), gbeta.reshape(gamma.shape)


def batch_normalization(
    x: Operand,
    gamma: Operand,
    beta: Operand,
    eps: float = 2e-5,
    running_mean: Array | None = None,
    running_var: Array | None = None,
    decay: float = 0.9,
    axis: Any = None,
    **removed: Any,
) -> Variable:
    """Normalizes each channel by its mean and variance in this batch (Ioffe and Szegedy, 2015).

    It is ``y = (x - mean) / sqrt(var + eps) * gamma + beta``, whether or not ``config.train`` is
    on. The link `BatchNormalization` keeps the running statistics, and changes to
    `fixed_batch_normalization` for prediction.

    Args:
        x: The input, (N, C, ...). The result has the same shape.
        gamma, beta: The scale and the shift, both (C,). In general they have the shape of ``x``
            without the axes in ``axis``.
        eps: A small number that keeps the divisor above 0.
        running_mean, running_var: Two arrays in the shape of ``gamma``, or None for both. Each is
            updated in place to ``decay * running + (1 - decay) * statistic``, for which the
            variance is the unbiased one.
        decay: The share of the running statistics that an update keeps.
        axis: The axis or the axes to take statistics over. None means axis 0, and all that follow
            the axes of ``gamma``.

    >>> x = np.array([[1.0, 10.0], [3.0, 50.0]])
    >>> F.batch_normalization(x, np.ones(2), np.zeros(2)).array.round(3).tolist()
    [[-1.0, -1.0], [1.0, 1.0]]
    """
    call = "batch_normalization"
    if removed:
        refuse_removed(call, removed)
    if (running_mean is None) != (running_var is None):
        raise ValueError(f"{call}: needs both running_mean and running_var or neither, got one")
    running = () if running_mean is None else (running_mean, running_var)
    array, *given = operands(call, x, gamma, beta, *running)
    axes = reduced_axes(call, axis, TRAINING, array, *given)
    expect_elements(call, "at least one example to take statistics of", array, axes)
    if array.size == given[0].size:
        message = (
            f"{call}: the statistics of {describe(x=array)} over axes {axes} are those of one "
            "value, so the output is beta whatever x is; to evaluate, turn config.train off"
        )
        warnings.warn(message, UserWarning, stacklevel=2)
    op = BatchNormalization(axes, eps, float(decay) if running else None)
    return op(x, gamma, beta, *running)


class FixedBatchNormalization(_Normalizing):
    """It saves what it read: a training step may move the averages before its backward pass."""

    def compute(
        self, xp: ArrayModule, x: Array, gamma: Array, beta: Array, mean: Array, var: Array
    ) -> Saved:
        channels = channels_of(x.shape, self.axes)
        matrix = channels.matrix(widened(x))
        gamma, beta, mean, var = flat(matrix, gamma, beta, mean, var)
        y = normalization.affine(matrix, mean, gamma / xp.sqrt(spread := var + self.eps), beta)
        return Saved(channels.restore(y, x.dtype), (channels, mean.copy(), spread))

    def vjp(
        self, gy: Operand, x: Operand, gamma: Operand, mean: Operand, var: Operand, saved: Any
    ) -> Any:
        shape, dtype = gamma.shape, saved[1].dtype
        gy, x, gamma = Cast(dtype).on(gy), Cast(dtype).on(x), self.aligned(gamma, dtype)
        mean = self.aligned(mean if self._needs_grad[3] else saved[1], dtype)
        spread = Cast(dtype).on(var) + self.eps if self._needs_grad[4] else saved[2]
        inv_std = self.aligned(spread, dtype) ** -0.5
        gbeta = Sum(self.axes, keepdims=True).on(gy)
        ggamma = Sum(self.axes, keepdims=True).on(gy * (x - mean)) * inv_std
        scale = gamma * inv_std
        per_channel = ggamma, gbeta, -scale * gbeta, -0.5 * ggamma * scale * inv_std
        return gy * scale, *(each.reshape(shape) for each in per_channel)

    def fused_vjp(
        self, gy: Array, x: Array, gamma: Array, mean: Array, var: Array, saved: Any
    ) -> Any:
        channels, mean, spread = saved
        g, matrix, shape = channels.matrix(widened(gy)), channels.matrix(widened(x)), gamma.shape
        zeros, inv_std = get_array_module(x).zeros_like(mean), spread**-0.5
        scale = flat(matrix, gamma)[0] * inv_std
        gx = channels.restore(normalization.affine(g, zeros, scale, zeros), x.dtype)
        gbeta, moment = normalization.centered_sums(g, zeros, matrix, mean)
        ggamma = moment * inv_std
        per_channel = ggamma, gbeta, -scale * gbeta, -0.5 * ggamma * scale * inv_std
        return gx, *(each.reshape(shape) for each in per_channel)


def fixed_batch_normalization(
    x: Operand,
    gamma: Operand,
    beta: Operand,
    mean: Operand,
    var: Operand,
    eps: float = 2e-5,
    axis: Any = None,
) -> Variable:
    """Normalizes each channel by given statistics, as batch normalization does after training.

    It is ``y = (x - mean) / sqrt(var + eps) * gamma + beta``.

    Args:
        x: The input, (N, C, ...). The result has the same shape.
        gamma, beta: The scale and the shift, both (C,).
        mean, var: The mean and the variance, in the shape of ``gamma``.
        eps: A small number that keeps the divisor above 0.
        axis: The axes of ``x`` that those four lack, as in `batch_normalization`.
    """
    call = "fixed_batch_normalization"
    arrays = operands(call, *(inputs := (x, gamma, beta, mean, var)))
    op = FixedBatchNormalization(reduced_axes(call, axis, _FIXED, *arrays), eps)
    return op(*inputs)
