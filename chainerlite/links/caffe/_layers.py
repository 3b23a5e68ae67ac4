"""What each of Caffe's layers computes: a link if it has weights, and otherwise a function."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Operand, Variable
from chainerlite.backend._devices import get_device_from_array
from chainerlite.links._activation import PReLU
from chainerlite.links._batch_normalization import BatchNormalization
from chainerlite.links._convolution import Convolution2D, Deconvolution2D
from chainerlite.links._linear import Linear
from chainerlite.links._scaling import Scale

_MOST_GROWTH = 1 << 26  # values, beyond which a grouped filter is not written out with its zeros


def _pair(settings: Any, name: str, field: str, default: int) -> tuple[int, ...]:
    """Returns a size that is given for each axis, for both, or not at all."""
    if any(sizes := (getattr(settings, f"{name}_h"), getattr(settings, f"{name}_w"))):
        return sizes
    given = getattr(settings, field)
    return _both([given] if isinstance(given, int) else given, default)


def _both(sizes: Sequence[int], default: int) -> tuple[int, ...]:
    return tuple(sizes) if len(sizes) > 1 else (sizes[0] if sizes else default,) * 2


def _convolution(kind: type, layer: Any, W: np.ndarray, b: Any = None) -> Any:
    given, groups = layer.convolution_param, layer.convolution_param.group
    if W.ndim != 4 or groups < 1 or len(W) % groups:
        raise ValueError(f"needs 2-d filters in {groups} groups, got shape {W.shape}")
    channels = W.shape[1] * groups, len(W)
    if groups > 1 and W.size * groups <= _MOST_GROWTH:  # Chainer's shape, which scripts copy from
        blocks = W.reshape(groups, -1, 1, *W.shape[1:])
        W = (blocks * np.eye(groups, dtype=W.dtype)[:, None, :, None, None, None]).reshape(
            len(W), -1, *W.shape[2:]
        )
        groups = 1
    return kind(
        *(channels if kind is Convolution2D else channels[::-1]),
        W.shape[2:],
        _pair(given, "stride", "stride", 1),
        _pair(given, "pad", "pad", 0),
        nobias=b is None,
        initialW=W,
        initial_bias=None if b is None else b.ravel(),
        dilate=_both(given.dilation, 1),
        groups=groups,
    )


def _inner_product(layer: Any, W: np.ndarray, b: Any = None) -> Linear:
    if (given := layer.inner_product_param).axis != 1:
        raise NotImplementedError(f"its axis is {given.axis}")
    W = W.reshape(W.shape[-2:])
    return Linear.from_params(
        W.T if given.transpose else W, b if b is None else b.ravel(), b is None
    )


def _batch_norm(layer: Any, mean: np.ndarray, var: np.ndarray, count: Any = None) -> Any:
    given, factor = layer.batch_norm_param, 1 if count is None else count.item()
    mean, var = (each.ravel() * (factor and 1 / factor) for each in (mean, var))
    options = {"use_gamma": False, "use_beta": False, "initial_avg_mean": mean}
    return BatchNormalization(
        mean.size, given.moving_average_fraction, given.eps, initial_avg_var=var, **options
    )


def _scale(layer: Any, *arrays: np.ndarray) -> Scale:
    given, has_own = layer.scale_param, len(layer.bottom) == 1
    if len(arrays) != has_own + given.bias_term:
        raise ValueError(f"needs {has_own + given.bias_term} arrays, got {len(arrays)}")
    shape = arrays[0].shape if arrays else None
    link = Scale(given.axis, shape if has_own else None, given.bias_term, shape)
    for param, values in zip(link.params(), arrays, strict=True):
        param.array[...] = values
    return link


def _prelu(layer: Any, W: np.ndarray) -> PReLU:
    W = W.reshape(() if W.size == 1 else -1)
    return PReLU(W.shape, W)


def _pooled(x: Operand, is_max: bool, ksize: Any, stride: Any, pad: Any, ceil: bool) -> Variable:
    """Caffe's last window may hang over the edge, but has to start inside the image."""
    ksize, sizes, weights, extra = ksize or x.shape[2:], [], [], [(0, 0), (0, 0)]
    for n, k, s, p in zip(x.shape[2:], ksize, stride, pad, strict=True):
        count = (math.ceil if ceil else math.floor)((n + 2 * p - k) / s) + 1
        sizes.append(count := count - ((count - 1) * s >= n + p))
        weights.append(k / np.minimum(k, n + 2 * p - np.arange(count) * s))
        extra.append((p, max((count - 1) * s + k - n - p, 0)))
    if is_max:
        y = F.max_pooling_2d(x, ksize, stride, pad)
        return y if y.shape[2:] == tuple(sizes) else y[:, :, : sizes[0], : sizes[1]]
    if all((each == 1).all() for each in weights):
        return F.average_pooling_2d(x, ksize, stride, pad)[:, :, : sizes[0], : sizes[1]]
    y = F.average_pooling_2d(F.pad(x, extra, "constant"), ksize, stride)
    return y * get_device_from_array(x).send(np.outer(*weights).astype(x.dtype))


def _pooling(layer: Any) -> Any:
    if (given := layer.pooling_param).pool > 1:
        raise NotImplementedError("it is stochastic")
    return partial(
        _pooled,
        is_max=given.pool == 0,
        ksize=None if given.global_pooling else _pair(given, "kernel", "kernel_size", 1),
        stride=_pair(given, "stride", "stride", 1),
        pad=_pair(given, "pad", "pad", 0),
        ceil=given.round_mode == 0,
    )


def _lrn(layer: Any) -> Any:
    if (given := layer.lrn_param).norm_region:
        raise NotImplementedError("it works within a channel")
    options = {"k": given.k, "alpha": given.alpha / given.local_size, "beta": given.beta}
    return partial(F.local_response_normalization, n=given.local_size, **options)


def _joined(*xs: Operand, axis: int) -> Variable:
    return F.concat(xs, axis)


def _axis(given: Any, old_name: str) -> int:
    return given.axis if given.HasField("axis") else getattr(given, old_name)


def _combined(*xs: Operand, operation: Any, factors: list[float]) -> Variable:
    terms = [x * factor for x, factor in zip(xs, factors, strict=True)] if factors else xs
    return functools.reduce(operation, terms)


def _eltwise(layer: Any) -> Any:
    operation = [operator.mul, F.add, F.maximum][layer.eltwise_param.operation]
    return partial(_combined, operation=operation, factors=list(layer.eltwise_param.coeff))


def _reshaped(x: Operand, shape: list[int], axis: int, count: int) -> Variable:
    """A size of 0 keeps that of the input."""
    start = axis + (x.ndim + 1) * (axis < 0)
    sizes = [size or x.shape[start + i] for i, size in enumerate(shape)]
    return F.reshape(
        x, (*x.shape[:start], *sizes, *(x.shape[start + count :] if count >= 0 else ()))
    )


def _reshape(layer: Any) -> Any:
    given = layer.reshape_param
    return partial(_reshaped, shape=list(given.shape.dim), axis=given.axis, count=given.num_axes)


def _slice(layer: Any) -> Any:
    cuts = list(layer.slice_param.slice_point) or len(layer.top)
    return partial(
        F.split_axis, indices_or_sections=cuts, axis=_axis(layer.slice_param, "slice_dim")
    )


def _relu(layer: Any) -> Any:
    slope = layer.relu_param.negative_slope
    return partial(F.leaky_relu, slope=slope) if slope else F.relu


def _softmax_with_loss(layer: Any) -> Any:
    if layer.softmax_param.axis != 1:
        raise NotImplementedError(f"its axis is {layer.softmax_param.axis}")
    return F.softmax_cross_entropy


# Each is given the layer and its arrays.
LAYERS: dict[str, Callable[..., Any]] = {
    "AbsVal": lambda layer: F.absolute,
    "BatchNorm": _batch_norm,
    "Concat": lambda layer: partial(_joined, axis=_axis(layer.concat_param, "concat_dim")),
    "Convolution": partial(_convolution, Convolution2D),
    "Deconvolution": partial(_convolution, Deconvolution2D),
    "Dropout": lambda layer: partial(F.dropout, ratio=layer.dropout_param.dropout_ratio),
    "Eltwise": _eltwise,
    "InnerProduct": _inner_product,
    "LRN": _lrn,
    "Pooling": _pooling,
    "PReLU": _prelu,
    "ReLU": _relu,
    "Reshape": _reshape,
    "Scale": _scale,
    "Sigmoid": lambda layer: F.sigmoid,
    "Slice": _slice,
    "Softmax": lambda layer: partial(F.softmax, axis=layer.softmax_param.axis),
    "SoftmaxWithLoss": _softmax_with_loss,
    "TanH": lambda layer: F.tanh,
}
