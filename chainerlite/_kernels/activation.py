"""The common activation functions, with their gradients."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._kernels import native, special
from chainerlite._kernels.layout import contiguous, stored_like
from chainerlite._kernels.products import widened
from chainerlite._kernels.ranges import masked, rounded
from chainerlite.backend._arrays import Array, get_array_module

_WORTH_C = 1024  # elements, below which NumPy has finished before the C call is set up
_CERTAIN = 40.0  # from where the sigmoid is 1 in float64
_RELU, _LEAKY_RELU, _CLIPPED_RELU, _SIGMOID, _TANH, _ELU, _SOFTPLUS, _ERF = range(8)  # kernels.h


def _in_c(kind: int, setting: float, first: np.ndarray, gy: Array = None) -> np.ndarray:
    """Runs a function, or with ``gy`` its gradient, in the order that ``first`` has in memory."""
    out = np.empty_like(first)
    if out.strides != first.strides:  # it has gaps, or is reversed or broadcast
        first = contiguous(first)
        out = np.empty(first.shape, np.float32)
    if gy is None:
        native.library.activate(first.ravel("K"), out.ravel("K"), kind, setting)
    else:
        gy = stored_like(first, gy).ravel("K")
        native.library.activation_gradient(first.ravel("K"), gy, out.ravel("K"), kind, setting)
    return out


def relu(x: Array) -> Array:
    if x.size >= _WORTH_C and native.takes(x):
        return _in_c(_RELU, 0, x)
    return get_array_module(x).maximum(x, x.dtype.type(0))


def relu_gradient(y: Array, gy: Array) -> Array:
    if y.size >= _WORTH_C and native.takes(y, gy):
        return _in_c(_RELU, 0, y, gy)
    return masked(gy, y > 0)


def leaky_relu(x: Array, slope: float) -> Array:
    if not slope:  # whose product with infinity would be NaN
        return relu(x)
    if x.size >= _WORTH_C and native.takes(x):
        return _in_c(_LEAKY_RELU, slope, x)
    xp, scalar = get_array_module(x), x.dtype.type
    if 0 < slope <= 1:  # NumPy's maximum is several times faster than its where
        return xp.maximum(x, x * scalar(slope))
    return x * xp.where(x > 0, scalar(1), scalar(slope))


def leaky_relu_gradient(y: Array, gy: Array, slope: float) -> Array:
    """``y`` is anything that is positive where the input was."""
    if not slope:
        return relu_gradient(y, gy)
    if y.size >= _WORTH_C and native.takes(y, gy):
        return _in_c(_LEAKY_RELU, slope, y, gy)
    xp, scalar = get_array_module(gy), gy.dtype.type
    if 0 < slope <= 1:
        return gy * xp.maximum((y > 0).astype(gy.dtype), scalar(slope))
    return gy * xp.where(y > 0, scalar(1), scalar(slope))


def clipped_relu(x: Array, cap: float) -> Array:
    if x.size >= _WORTH_C and native.takes(x):
        return _in_c(_CLIPPED_RELU, cap, x)
    return get_array_module(x).clip(x, 0, rounded(cap, x.dtype))


def clipped_relu_gradient(y: Array, gy: Array, cap: float) -> Array:
    if y.size >= _WORTH_C and native.takes(y, gy):
        return _in_c(_CLIPPED_RELU, cap, y, gy)
    return masked(gy, (y > 0) & (y < rounded(cap, y.dtype)))


def sigmoid(x: Array) -> Array:
    if x.size >= _WORTH_C and native.takes(x):
        return _in_c(_SIGMOID, 0, x)
    xp = get_array_module(x)
    odds = xp.exp(xp.minimum(widened(x), _CERTAIN))  # a small result keeps its digits
    return (odds / (odds + 1)).astype(x.dtype, copy=False)


def sigmoid_gradient(y: Array, gy: Array) -> Array:
    if y.size >= _WORTH_C and native.takes(y, gy):
        return _in_c(_SIGMOID, 0, y, gy)
    return gy * y * (1 - y)


def sigmoid_in_place(x: Array) -> None:
    xp = get_array_module(x)
    odds = xp.exp(xp.minimum(x, _CERTAIN))
    xp.divide(odds, odds + 1, out=x)


def tanh(xp: Any, x: Array) -> Array:
    if x.size >= _WORTH_C and native.takes(x):
        return _in_c(_TANH, 0, x)
    return xp.tanh(x)


def tanh_gradient(y: Array, gy: Array) -> Array:
    if y.size >= _WORTH_C and native.takes(y, gy):
        return _in_c(_TANH, 0, y, gy)
    return gy * (1 - y * y)


def elu(x: Array, alpha: float) -> Array:
    if x.size >= _WORTH_C and native.takes(x):
        return _in_c(_ELU, alpha, x)
    xp = get_array_module(x)
    return xp.maximum(x, 0) + alpha * xp.expm1(xp.minimum(x, 0))


def elu_gradient(y: Array, gy: Array, alpha: float) -> Array:
    """``alpha`` is not negative, so ``y`` is positive where the input was."""
    if y.size >= _WORTH_C and native.takes(y, gy):
        return _in_c(_ELU, alpha, y, gy)
    positive = y > 0
    return gy * ((get_array_module(y).minimum(y, 0) + alpha) * ~positive + positive)


def softplus(x: Array, beta: float) -> Array:
    if x.size >= _WORTH_C and native.takes(x):
        return _in_c(_SOFTPLUS, beta, x)
    xp, wide = get_array_module(x), widened(x)
    with np.errstate(over="ignore"):
        bend = xp.log1p(xp.exp(abs(wide) * -abs(beta))) / beta
    y = (xp.maximum if beta > 0 else xp.minimum)(wide, 0) + bend
    return y.astype(x.dtype, copy=False)


def softplus_gradient(x: Array, gy: Array, beta: float) -> Array:
    if x.size >= _WORTH_C and native.takes(x, gy):
        return _in_c(_SOFTPLUS, beta, x, gy)
    with np.errstate(over="ignore"):
        scaled = widened(x) * beta
    return (gy * sigmoid(scaled)).astype(x.dtype, copy=False)


def erf(x: Array) -> Array:
    return _in_c(_ERF, 0, x) if x.size >= _WORTH_C and native.takes(x) else special.erf(x)


def erf_gradient(x: Array, gy: Array) -> Array:
    if x.size >= _WORTH_C and native.takes(x, gy):
        return _in_c(_ERF, 0, x, gy)
    with np.errstate(over="ignore"):
        bell = get_array_module(x).exp(-(widened(x) ** 2))
    return (gy * bell * (2 / math.sqrt(math.pi))).astype(x.dtype, copy=False)
