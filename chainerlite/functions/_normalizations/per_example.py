"""Normalizations within one example: by its length, its features, its channels or their groups."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._autograd import Op, Operand, Saved, Variable, as_array
from chainerlite._autograd.arithmetic import Magnitude, PowConstant
from chainerlite._autograd.backprop import pull_back
from chainerlite._autograd.masking import Masked
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import as_dtype, as_wide, reshape
from chainerlite._autograd.summation import Mean, Sum
from chainerlite._errors import describe, expect_floats, expect_integer, invalid, normalize_axes
from chainerlite._kernels import normalization
from chainerlite._kernels.layout import contiguous
from chainerlite._kernels.ranges import known_to_hold, magnitude
from chainerlite._kernels.windows import channels_first, channels_last
from chainerlite.backend._arrays import Array, ArrayModule, Shape, get_array_module, on_its_device


class Norm(Op):
    """The Euclidean length along some axes, which stay at size 1. Its gradient at 0 is 0."""

    def __init__(self, axes: Shape) -> None:
        self.axes = axes

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        if xp is np:
            with np.errstate(over="ignore"):
                squares = Sum(self.axes, keepdims=True).on(x * x)
            if known_to_hold((squares > 2.0**-60) & (squares < 2.0**60)):
                return np.sqrt(squares)
        scale = magnitude(x, self.axes)
        return xp.sqrt(Sum(self.axes, keepdims=True).on(xp.square(x / scale))) * scale

    def vjp(self, gy: Operand, x: Operand, y: Operand) -> Any:
        zero = as_array(y) == 0
        return x / (y + zero) * Masked().on(gy, ~zero)


def normalize(x: Operand, eps: float = 1e-5, axis: Any = 1) -> Variable:
    """Scales vectors to a Euclidean length of 1, by ``y = x / (sqrt(sum(x ** 2, axis)) + eps)``.

    Args:
        x: The input. The result has the same shape.
        eps: A small number that keeps the divisor above 0.
        axis: The axis along which the vectors lie, or a tuple of axes.
    """
    (array,) = operands("normalize", x)
    expect_floats("normalize", x=array)
    axes, wide = normalize_axes("normalize", axis, array.ndim), as_wide(x)
    scale = Magnitude(axes, float(eps))(wide)  # the length itself may be out of range
    near_one = wide / scale
    return as_dtype(near_one * (1 / (Norm(axes)(near_one) + float(eps) / scale)), array.dtype)


class NeighborSum(Op):
    """Adds to each channel those within ``reach`` of it. It is its own gradient."""

    def __init__(self, reach: int) -> None:
        self.reach = reach

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        y = x.copy("K")
        for shift in range(1, min(self.reach + 1, x.shape[1])):
            y[:, shift:] += x[:, :-shift]
            y[:, :-shift] += x[:, shift:]
        return y

    def vjp(self, gy: Operand) -> Any:
        return NeighborSum(self.reach).on(gy)


class LocalResponseNormalization(Op):
    def __init__(self, n: int, k: float, alpha: float, beta: float) -> None:
        self.reach = n // 2
        self.k, self.alpha, self.beta = float(k), float(alpha), float(beta)

    def _factors(self, x: Operand, k: Any) -> tuple[Operand, Operand]:
        base = NeighborSum(self.reach).on(x * x) * self.alpha + k
        return base, PowConstant(-self.beta).on(base)

    def compute(self, xp: ArrayModule, x: Array) -> Saved:
        # A pixel with a huge value is shrunk to about ``root``. If k would underflow with it, it is
        # shrunk only as far as its squares need.
        root = 2.0 ** (np.finfo(x.dtype).maxexp // 4 - 1)
        shrink, k = None, self.k
        if not known_to_hold(abs(x) < root):
            excess = magnitude(x, (1,), root) / root
            shrink = 1 / xp.maximum(xp.minimum(excess, root * root), excess * (8 / root))
            x, k = x * shrink, k * shrink * shrink
        y = x * (factors := self._factors(x, k))[1]
        y = y if shrink is None else y * shrink ** (2 * self.beta - 1)
        return Saved(y, (shrink, k, factors))

    def vjp(self, gy: Operand, x: Operand, saved: Any) -> Any:
        shrink, k, factors = saved
        if shrink is not None:
            half = shrink**self.beta  # of the scaling, which is too much to do at once
            x, gy = x * shrink, gy * half
        base, scale = self._factors(x, k) if isinstance(x, Variable) else factors
        direct = gy * scale
        shared = NeighborSum(self.reach).on(direct * x / base)
        gx = direct - shared * x * (2 * self.alpha * self.beta)
        return gx if shrink is None else gx * half


def local_response_normalization(
    x: Operand, n: int = 5, k: float = 2, alpha: float = 1e-4, beta: float = 0.75
) -> Variable:
    """Damps each value by its neighbours in other channels, as in AlexNet.

    It is ``y = x / (k + alpha * s) ** beta``, where ``s`` is the sum of ``x ** 2`` over a window of
    channels at the same pixel (Krizhevsky et al., 2012).

    Args:
        x: The input, (N, C, ...). The result has the same shape.
        n: The size of the window, which reaches ``n // 2`` channels to each side.
        k: The constant that keeps the divisor above 0.
        alpha: The factor of the sum. It is not divided by ``n``, as it is in Caffe and PyTorch.
        beta: The exponent of the divisor.
    """
    call = "local_response_normalization"
    (array,) = operands(call, x)
    expect_floats(call, x=array)
    if array.ndim < 2:
        raise invalid(call, "x of shape (batch, channel, ...)", describe(x=array))
    expect_integer(call, "n", n)
    return as_dtype(LocalResponseNormalization(n, k, alpha, beta)(as_wide(x)), array.dtype)


def standardized(x: Operand, axes: Shape, eps: float, gy: Operand) -> tuple[Operand, Operand]:
    """Returns ``x`` at mean 0 and variance 1, and its gradient for ``gy``, both in plain ops."""

    def mean(value: Operand) -> Operand:
        return Mean(axes, keepdims=True).on(value)

    if not x.size:
        return x, gy
    low, high = as_array(x).min(axes, keepdims=True), as_array(x).max(axes, keepdims=True)
    frame = normalization.Frame.around(low, high, eps)
    x = (x - frame.origin) * frame.zoom
    centered = x - mean(x)
    inv_std = (mean(centered * centered) + frame.eps) ** -0.5
    y = centered * inv_std
    return y, (gy - mean(gy) - y * mean(gy * y)) * inv_std * frame.zoom


class LayerNormalization(Op):
    """Gives each row of a matrix a mean of 0 and a variance of 1, and scales and shifts it."""

    check = Op.accept

    def __init__(self, eps: float) -> None:
        self.eps = float(eps)

    def compute(self, xp: ArrayModule, x: Array, gamma: Array, beta: Array) -> Saved:
        return Saved(*normalization.normalize_rows(x, gamma, beta, self.eps))

    def vjp(self, gy: Operand, x: Operand, gamma: Operand, saved: Any) -> Any:
        standard, gx = standardized(x, (1,), self.eps, gy * gamma)
        return gx, Sum((0,)).on(gy * standard), Sum((0,)).on(gy)

    def fused_vjp(self, gy: Array, x: Array, gamma: Array, saved: Any) -> Any:
        return normalization.normalized_rows_gradients(gy, x, gamma, self.eps, saved)


@on_its_device
def standardize_rows(x: Variable, eps: float) -> Variable:
    ones = get_array_module(x).ones(x.shape[1], x.dtype)
    return LayerNormalization(eps)(x, ones, ones * 0)


def features_of(call: str, x: Operand, **weights: Operand) -> int:
    """Checks that each weight has a value for each place on the last axis, and returns its size."""
    array, *arrays = operands(call, x, *weights.values())
    given = {"x": array, **dict(zip(weights, arrays, strict=True))}
    expect_floats(call, **given)
    if not array.ndim or any(each.shape != array.shape[-1:] for each in arrays):
        needs = "x of shape (..., size)" + "".join(f" and {name} (size,)" for name in weights)
        raise invalid(call, needs, describe(**given))
    return array.shape[-1]


def layer_normalization(x: Operand, gamma: Operand, beta: Operand, eps: float = 1e-5) -> Variable:
    """Normalizes each vector by the mean and the variance of its own features (Ba et al., 2016).

    It is ``y = (x - mean) / sqrt(var + eps) * gamma + beta``, with statistics along the last axis.

    Args:
        x: The input, (..., size). The result has the same shape.
        gamma, beta: The scale and the shift, both (size,).
        eps: A small number that keeps the divisor above 0.
    """
    size = features_of("layer_normalization", x, gamma=gamma, beta=beta)
    rows = reshape(as_wide(x), (math.prod(x.shape[:-1]), size))
    y = LayerNormalization(eps)(rows, as_wide(gamma), as_wide(beta))
    return as_dtype(reshape(y, x.shape), x.dtype)


def rms_normalization(x: Operand, gamma: Operand, eps: float = 1e-6) -> Variable:
    """Divides each vector by its root mean square (Zhang and Sennrich, 2019).

    It is ``y = x / sqrt(mean(x ** 2) + eps) * gamma``, with the mean along the last axis.

    Args:
        x: The input, (..., size). The result has the same shape.
        gamma: The scale, (size,).
        eps: A small number that keeps the divisor above 0.
    """
    features_of("rms_normalization", x, gamma=gamma)
    axes, wide = (x.ndim - 1,), as_wide(x)
    scale = Magnitude(axes, math.sqrt(eps))(wide)  # the squares themselves may be out of range
    near_one = wide / scale
    power = Mean(axes, keepdims=True)(near_one * near_one) + float(eps) / scale / scale
    return as_dtype(near_one * power**-0.5 * as_wide(gamma), x.dtype)


def expect_groups(groups: int, channels: int) -> None:
    expect_integer("group_normalization", "groups", groups)
    if groups < 1 or channels % groups:
        raise ValueError(
            f"group_normalization: needs groups that divide the {channels} channels, got {groups}"
        )


class GroupNormalization(Op):
    """Sees each example as a matrix with a column for each channel, as it lies in memory."""

    check = Op.accept

    def __init__(self, groups: int, eps: float) -> None:
        self.groups = groups
        self.eps = float(eps)

    def formula(self, x: Variable, gamma: Variable, beta: Variable) -> list[Variable]:
        batch, channels, area = *x.shape[:2], math.prod(x.shape[2:])
        rows = reshape(x, (batch * self.groups, channels // self.groups * area))
        standard = reshape(standardize_rows(rows, self.eps), (batch, channels, area))
        return [reshape(standard * gamma[:, None] + beta[:, None], x.shape)]

    @staticmethod
    def _matrices(x: Array) -> Array:
        return contiguous(channels_last(x)).reshape(len(x), -1, x.shape[1])

    @staticmethod
    def _like(x: Array, matrices: Array) -> Array:
        return channels_first(matrices.reshape(channels_last(x).shape))

    def compute(self, xp: ArrayModule, x: Array, gamma: Array, beta: Array) -> Saved:
        statistics = normalization.statistics_for(x, self.eps, self.groups)
        y = statistics.normalize(self._matrices(x), gamma, beta)
        return Saved(self._like(x, y), statistics)

    def vjp(self, gy: Operand, x: Operand, gamma: Operand, beta: Operand, saved: Any) -> Any:
        return pull_back(self.formula, (x, gamma, beta), [gy])

    def fused_vjp(self, gy: Array, x: Array, gamma: Array, beta: Array, saved: Any) -> Any:
        gx, ggamma, gbeta = saved.gradients(self._matrices(gy), self._matrices(x), gamma, True)
        return self._like(x, gx), ggamma.sum(0), gbeta.sum(0)


def group_normalization(
    x: Operand, groups: int, gamma: Operand, beta: Operand, eps: float = 1e-5
) -> Variable:
    """Normalizes groups of channels within each example (Wu and He, 2018).

    It is ``y = (x - mean) / sqrt(var + eps) * gamma + beta``, with statistics over the channels of
    a group and all their pixels. So an example's result does not depend on the rest of the batch.

    Args:
        x: The input, (N, C, ...). The result has the same shape.
        groups: The number of equal groups of neighbouring channels, which must divide C. With C
            groups this is instance normalization.
        gamma, beta: The scale and the shift of each channel, both (C,).
        eps: A small number that keeps the divisor above 0.
    """
    call = "group_normalization"
    array, scale, shift = operands(call, x, gamma, beta)
    expect_floats(call, x=array)
    expect_floats(call, gamma=scale, beta=shift)
    if array.ndim < 2 or not scale.shape == shift.shape == array.shape[1:2]:
        needs = "x of shape (batch, channel, ...), and gamma and beta of shape (channel,)"
        raise invalid(call, needs, describe(x=array, gamma=scale, beta=shift))
    expect_groups(groups, array.shape[1])
    dtype = np.result_type(array.dtype, scale.dtype, np.float32)
    op, inputs = GroupNormalization(groups, eps), [as_dtype(v, dtype) for v in (x, gamma, beta)]
    return as_dtype(op(*inputs) if array.size else op.formula(*inputs)[0], array.dtype)
