"""Converters for reductions, normalizations and the linear layer."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite._autograd import arithmetic, summation
from chainerlite.functions._activations import fixed
from chainerlite.functions._connections.attention import MaskedSoftmax
from chainerlite.functions._connections.linear import LinearFunction
from chainerlite.functions._mathematics import cumulative, reduction
from chainerlite.functions._normalizations import batch, per_example
from chainerlite.onnx._builder import Builder, Tensor
from chainerlite.onnx._registry import CONVERTERS, converter


def reduced(g: Builder, kind: str, x: Tensor, axes: Sequence[int], keepdims: Any = True) -> Tensor:
    return g(f"Reduce{kind}", x, axes, keepdims=int(keepdims)) if axes else x


def finite_peak(g: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    peak = reduced(g, "Max", x, axes)
    return g("Where", g("Abs", peak) < math.inf, peak, 0)


def _reduction(kind: str, g: Builder, op: Any, x: Tensor) -> Tensor:
    return reduced(g, kind, x, op.axis, op.keepdims)


for _kind in summation.Sum, summation.Mean, reduction.Max, reduction.Min, cumulative.Prod:
    CONVERTERS[_kind] = functools.partial(_reduction, _kind.__name__)


@converter(summation.SumTo)
def sum_to(g: Builder, op: Any, x: Tensor) -> Tensor:
    aligned = (1,) * (x.ndim - len(op.shape)) + op.shape
    return g.reshape(reduced(g, "Sum", x, [i for i, n in enumerate(aligned) if n == 1]), op.shape)


@converter(reduction.ArgMax, reduction.ArgMin)
def position(g: Builder, op: Any, x: Tensor) -> Tensor:
    x, axis = (x, op.axis[0]) if len(op.axis) == 1 else (g.reshape(x, [-1]), 0)
    return g(type(op).__name__, x, axis=axis, keepdims=0)


@converter(reduction.LogSumExp)
def logsumexp(g: Builder, op: Any, x: Tensor) -> Tensor:
    peak = finite_peak(g, x, op.axis)
    y = g("Log", reduced(g, "Sum", g("Exp", x - peak), op.axis)) + peak
    return g("Squeeze", y, op.axis) if op.axis else y


@converter(fixed.Softmax, fixed.LogSoftmax)
def softmax(g: Builder, op: Any, x: Tensor) -> Tensor:
    if len(op.axis) == 1:
        return g(type(op).__name__, x, axis=op.axis[0])
    x = x - reduced(g, "Max", x, op.axis)
    total = reduced(g, "Sum", powers := g("Exp", x), op.axis)
    return powers / total if type(op) is fixed.Softmax else x - g("Log", total)


@converter(MaskedSoftmax)
def masked_softmax(g: Builder, op: Any, x: Tensor, *masks: Tensor) -> Tensor:
    if op.is_causal:
        masks += (g("Unsqueeze", g.arange(x.shape[-2]), [1]) >= g.arange(x.shape[-1]),)
    for mask in masks:
        x = g("Where", mask, x, -np.inf)
    is_empty = g("IsInf", reduced(g, "Max", x, op.axis), detect_positive=0)
    return g("Where", is_empty, 0, g("Softmax", x, axis=-1))


@converter(cumulative.Cumsum)
def cumsum(g: Builder, op: Any, x: Tensor) -> Tensor:
    return g("CumSum", x, np.array(op.axis, np.int64))


@converter(cumulative.Cumprod)
def cumprod(g: Builder, op: Any, x: Tensor) -> Tensor:
    """Each round doubles the number of factors in every product."""
    x, reach = x.astype(np.float64), 1
    while reach < (size := int(g.shapes[0][op.axis])):
        earlier = g("Slice", x, [0], [size - reach], [op.axis])
        x, reach = x * g("Pad", earlier, [reach, 0], 1, [op.axis]), 2 * reach
    return x


@converter(arithmetic.Magnitude)
def magnitude(g: Builder, op: Any, x: Tensor) -> Tensor:
    """It is only ever divided out again, so it need not be the same power of two."""
    size = g("Max", finite_peak(g, g("Abs", x), op.axes), op.least)
    return g("Where", size > 0, size, 1)


@converter(per_example.Norm)
def norm(g: Builder, op: Any, x: Tensor) -> Tensor:
    return g("Sqrt", reduced(g, "Sum", x * x, op.axes))


@converter(LinearFunction)
def linear(g: Builder, op: Any, x: Tensor, *weights: Tensor) -> Tensor:
    return g("Gemm", x, *(each.astype(x.dtype) for each in weights), transB=1)


def _standardized(g: Builder, x: Tensor, axes: Sequence[int], eps: float) -> Tensor:
    centered = x - reduced(g, "Mean", x, axes)
    return centered / g("Sqrt", reduced(g, "Mean", centered * centered, axes) + eps)


@converter(per_example.LayerNormalization)
def layer_normalization(g: Builder, op: Any, x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return _standardized(g, x, [1], op.eps) * gamma + beta


@converter(per_example.GroupNormalization)
def group_normalization(g: Builder, op: Any, x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    groups = g.reshape(x, (x.shape[0], op.groups, math.prod(x.shape[1:]) // op.groups))
    y, along = g.reshape(_standardized(g, groups, [2], op.eps), x.shape), [-1] + [1] * (x.ndim - 2)
    return y * g.reshape(gamma, along) + g.reshape(beta, along)


@converter(batch.BatchNormalization, batch.FixedBatchNormalization)
def batch_normalization(g: Builder, op: Any, x: Tensor, *given: Tensor) -> Tensor:
    given = tuple(each.astype(x.dtype) for each in given)
    if len(given) == 4 and op.axes == (0, *range(2, x.ndim)) and x.ndim > 1:
        return g("BatchNormalization", x, *given, epsilon=op.eps)
    gamma, beta, *known = (g("Unsqueeze", each, op.axes) if op.axes else each for each in given)
    if known:
        return (x - known[0]) * (gamma / g("Sqrt", known[1] + op.eps)) + beta
    return _standardized(g, x, op.axes, op.eps) * gamma + beta


@converter(per_example.LocalResponseNormalization)
def local_response_normalization(g: Builder, op: Any, x: Tensor) -> Tensor:
    """ONNX divides alpha by the size, and its runtime takes only images and positive settings."""
    if min(op.k, op.alpha, op.beta) <= 0:
        raise ValueError("ONNX Runtime needs k, alpha and beta above 0")
    size = 2 * op.reach + 1
    images = x if x.ndim == 4 else g.reshape(x, (*x.shape[:2], math.prod(x.shape[2:]), 1))
    y = g("LRN", images, size=size, bias=op.k, alpha=op.alpha * size, beta=op.beta)
    return y if x.ndim == 4 else g.reshape(y, x.shape)
