"""Normalizations of each example and of weights, and the variants of batch normalization."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._autograd.summation import broadcasts
from chainerlite._errors import expect_choice, normalize_axis
from chainerlite.backend._arrays import Array, Shape
from chainerlite.configuration import config
from chainerlite.functions._normalizations.per_example import standardize_rows
from chainerlite.nnp._call import Call, is_updating
from chainerlite.nnp._converters._axes import reduced_axes, split_at
from chainerlite.nnp._converters._reduction import norm
from chainerlite.nnp._converters._settings import expect_shape
from chainerlite.nnp._converters._surrogates import constant_like, straight_through, truth
from chainerlite.nnp._converters._weighted import batch_normalization, moments
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter, declare

_MOST_ITERATIONS = 1000  # of SpectralNorm, which is usually given 1


def _standardized(x: Variable, kept: Shape, eps: float, call: Call) -> tuple[Variable, ...]:
    """Gives a mean of 0 and a variance of 1 over the axes that are not ``kept``.

    The mean and the variance that ``x`` had follow, if the function has outputs for them.
    """
    over = reduced_axes(kept, x.ndim)
    order = (*reduced_axes(over, x.ndim), *over)
    is_moved = order != tuple(range(x.ndim))
    moved, rows = F.transpose(x, order) if is_moved else x, x.ndim - len(over)
    matrix = F.reshape(moved, (math.prod(moved.shape[:rows]), math.prod(moved.shape[rows:])))
    y = F.reshape(standardize_rows(matrix, eps), moved.shape)
    y = F.transpose(y, tuple(np.argsort(order).tolist())) if is_moved else y
    return (y,) if call.outputs == 1 else (y, *moments(x, over))


def _rescaled(y: Variable, given: Sequence[Variable], no_scale: bool, no_bias: bool) -> Variable:
    """Applies beta and gamma, of which ``given`` has those that the settings do not drop."""
    if len(given) != (count := 2 - no_scale - no_bias):
        raise NnpError(f"needs {count + 1} inputs, got {len(given) + 1}")
    for each in given:
        if each.ndim != y.ndim or not broadcasts(each.shape, y.shape):
            raise NnpError(f"needs beta and gamma with each size 1 or that of x, got {each.shape}")
    y = y if no_scale else y * given[-1]
    return y if no_bias else y + given[0]


@converter("TensorNormalization")
def tensor_normalization(
    x: Variable,
    *given: Variable,
    axes: Shape,
    eps: float,
    no_scale: bool,
    no_bias: bool,
    call: Call,
) -> Any:
    y, *statistics = _standardized(x, axes, eps, call)
    return _rescaled(y, given, no_scale, no_bias), *statistics


@converter("LayerNormalization")
def layer_normalization(
    x: Variable,
    *given: Variable,
    batch_axis: Shape,
    eps: float,
    no_scale: bool,
    no_bias: bool,
    call: Call,
) -> Any:
    return tensor_normalization(
        x, *given, axes=batch_axis, eps=eps, no_scale=no_scale, no_bias=no_bias, call=call
    )


@converter("InstanceNormalization")
def instance_normalization(
    x: Variable,
    *given: Variable,
    channel_axis: int,
    batch_axis: Shape,
    eps: float,
    no_scale: bool,
    no_bias: bool,
    call: Call,
) -> Any:
    y, *statistics = _standardized(x, (*batch_axis, channel_axis), eps, call)
    return _rescaled(y, given, no_scale, no_bias), *statistics


@converter("GroupNormalization")
def group_normalization(
    x: Variable,
    *given: Variable,
    num_groups: int,
    channel_axis: int,
    batch_axis: Shape,
    eps: float,
    no_scale: bool,
    no_bias: bool,
    call: Call,
) -> Any:
    axis = normalize_axis("channel_axis", channel_axis, x.ndim)
    channels = x.shape[axis]
    if num_groups < 1 or channels % num_groups:
        raise NnpError(f"num_groups must divide the {channels} channels, got {num_groups}")
    batch = [normalize_axis("batch_axis", each, x.ndim) for each in batch_axis]
    # nnabla forgets that splitting the channels moves the batch axes that follow them.
    kept = (axis, *(each + (each > axis) for each in batch))
    shape = *x.shape[:axis], num_groups, channels // num_groups, *x.shape[axis + 1 :]
    y, *statistics = _standardized(F.reshape(x, shape), kept, eps, call)
    return _rescaled(F.reshape(y, x.shape), given, no_scale, no_bias), *statistics


@converter("NormNormalization")
def norm_normalization(x: Variable, *, p: float, axes: Shape, eps: float) -> Variable:
    """As in nnabla, ``eps`` changes no result, except that here it keeps 0 from being NaN."""
    length = norm(x, p=p, axes=axes, keep_dims=True)
    return x / (length + truth("equal", length, 0) * eps)


@converter("WeightStandardization")
def weight_standardization(W: Variable, *, channel_axis: int, eps: float, call: Call) -> Any:
    return _standardized(W, (channel_axis,), eps, call)


@converter("WeightNormalization")
def weight_normalization(W: Variable, g: Variable, *, dim: int, eps: float) -> Variable:
    over = reduced_axes((dim,), W.ndim)
    if g.shape != (W.shape[dim],):
        raise NnpError(f"needs g of shape {(W.shape[dim],)} for dim {dim}, got {g.shape}")
    squares = F.sum(F.square(W), over, keepdims=True)
    return W * (F.reshape(g, squares.shape) * F.rsqrt(squares + eps))


@converter("SpectralNorm", state=(1,))
def spectral_norm(
    W: Variable,
    u: Variable,
    *,
    dim: int,
    itr: int,
    eps: float,
    test: bool,
    output_u: bool,
    call: Call,
) -> Any:
    """With ``test``, ``W`` gets the usual gradient, where nnabla's is NaN."""

    def unit(a: Array) -> Array:
        return a / call.xp.sqrt((a * a).sum(keepdims=True) + eps)

    if not 1 <= itr <= _MOST_ITERATIONS:
        raise NnpError(f"itr must be from 1 to {_MOST_ITERATIONS}, got {itr}")
    rows = W.shape[normalize_axis("dim", dim, W.ndim)]
    if u.size != rows:
        raise NnpError(f"needs u of shape {(rows,)} for dim {dim}, got {u.shape}")
    matrix, before = F.reshape(F.moveaxis(W, dim, 0), (rows, -1)), u.array.copy()
    left = before.ravel()
    for _ in range(itr):
        right = unit(left @ matrix.array)
        left = unit(matrix.array @ right)
    if not test and is_updating():
        call.store(u, left.reshape(u.shape))
    y = W / F.sum((matrix @ right[:, None]) * left[:, None])
    return (y, before) if output_u else y


declare("MeanSubtraction", batch_statistics=("update_running_mean",))


@converter("MeanSubtraction", state=(1, 2))
def mean_subtraction(
    x: Variable,
    mean: Variable,
    t: Variable | None = None,
    *,
    base_axis: int,
    update_running_mean: bool,
    call: Call,
) -> Variable:
    batch, features = split_at(x, base_axis)
    expect_shape("a running mean", mean, features)
    if not (update_running_mean and config.train):
        return x - constant_like(x, mean)
    if t is None or t.size != 1:
        raise NnpError("update_running_mean needs a third input, of one element, to count in")
    centre = F.mean(x, tuple(range(len(batch))))
    if is_updating():
        call.store(t, t.array + 1)
        call.store(mean, mean.array + (centre.array - mean.array) / t.array.reshape(()))
    # The exact gradient. nnabla leaves out what one example does to the others through the mean.
    return x - straight_through(centre, mean.array.copy(), 1 / t.array.reshape(()))


declare("FusedBatchNormalization", batch_statistics=("batch_stat",))


@converter("FusedBatchNormalization", state=(3, 4))
def fused_batch_normalization(
    x: Variable,
    beta: Variable,
    gamma: Variable,
    mean: Variable,
    var: Variable,
    z: Variable | None = None,
    *,
    axes: Shape,
    decay_rate: float,
    eps: float,
    batch_stat: bool,
    nonlinearity: str,
    call: Call,
) -> Any:
    expect_choice("FusedBatchNormalization", "nonlinearity", nonlinearity, "relu")
    y, *statistics = batch_normalization(
        x,
        beta,
        gamma,
        mean,
        var,
        axes=axes,
        decay_rate=decay_rate,
        eps=eps,
        batch_stat=batch_stat,
        call=call,
    )
    return F.relu(y if z is None else y + z), *statistics


declare("SyncBatchNormalization", batch_statistics=("batch_stat",))


@converter("SyncBatchNormalization", state=(3, 4))
def sync_batch_normalization(
    x: Variable,
    beta: Variable,
    gamma: Variable,
    mean: Variable,
    var: Variable,
    *,
    comm: Any,
    group: str,
    axes: Shape,
    decay_rate: float,
    eps: float,
    batch_stat: bool,
    call: Call,
) -> Any:
    """Takes this process for the whole of ``comm``, and so of any ``group``."""
    return batch_normalization(
        x,
        beta,
        gamma,
        mean,
        var,
        axes=axes,
        decay_rate=decay_rate,
        eps=eps,
        batch_stat=batch_stat,
        call=call,
    )
