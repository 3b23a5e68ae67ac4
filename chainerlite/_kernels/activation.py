"""The common activation functions, with their gradients."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import empty_like, ndarray

from chainerlite._kernels import native, special
from chainerlite._kernels.formulas import compiled
from chainerlite._kernels.gpu.formulas import in_cuda, suits_cuda
from chainerlite._kernels.products import widened
from chainerlite._kernels.ranges import masked, rounded
from chainerlite._kernels.symbols import Symbol
from chainerlite.backend._arrays import Array, get_array_module

_FLOAT32 = np.dtype(np.float32)
_CERTAIN = 40.0  # from where the sigmoid is 1 in float64


def _operation(name: str) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """For a kernel that is one operation in C and in CUDA, where even a tiny array is done sooner.

    It takes an array, then ``gy`` if it is a gradient, and perhaps a setting.
    """

    def traced(x: Any, *rest: Any) -> Symbol:
        return Symbol(name, x, *rest) if name.endswith("GRADIENT") else Symbol(name, x, x, *rest)

    def decorate(portable: Callable[..., Array]) -> Callable[..., Array]:
        @functools.cache
        def instructions(count: int) -> np.ndarray:
            return compiled(traced(*(inputs := [Symbol("") for _ in range(count)])), inputs)[0]

        launching = functools.cache(functools.partial(in_cuda, traced))

        @functools.wraps(portable)
        def either(*operands: Any) -> Array:
            if type(x := operands[0]) is ndarray and x.dtype is _FLOAT32 and native.library:
                try:  # C checks the rest in a fraction of the time that Python would take
                    native.library.evaluate(
                        instructions(len(operands)), y := empty_like(x), *operands
                    )
                    return y
                except (TypeError, ValueError):
                    pass
            elif suits_cuda(operands):
                return launching(len(operands))(*operands)
            return traced(*operands) if type(x) is Symbol else portable(*operands)

        return either

    return decorate


@_operation("RELU")
def relu(x: Array) -> Array:
    return get_array_module(x).maximum(x, x.dtype.type(0))


@_operation("RELU_GRADIENT")
def relu_gradient(y: Array, gy: Array) -> Array:
    return masked(gy, y > 0)


def leaky_relu(x: Array, slope: float) -> Array:
    return _leaky_relu(x, slope) if slope else relu(x)  # 0 times infinity would be NaN


@_operation("LEAKY_RELU")
def _leaky_relu(x: Array, slope: float) -> Array:
    xp, scalar = get_array_module(x), x.dtype.type
    if 0 < slope <= 1:  # NumPy's maximum is several times faster than its where
        return xp.maximum(x, x * scalar(slope))
    return x * xp.where(x > 0, scalar(1), scalar(slope))


def leaky_relu_gradient(y: Array, gy: Array, slope: float) -> Array:
    """``y`` is anything that is positive where the input was."""
    return _leaky_relu_gradient(y, gy, slope) if slope else relu_gradient(y, gy)


@_operation("LEAKY_RELU_GRADIENT")
def _leaky_relu_gradient(y: Array, gy: Array, slope: float) -> Array:
    xp, scalar = get_array_module(gy), gy.dtype.type
    if 0 < slope <= 1:
        return gy * xp.maximum((y > 0).astype(gy.dtype), scalar(slope))
    return gy * xp.where(y > 0, scalar(1), scalar(slope))


@_operation("CLIPPED_RELU")
def clipped_relu(x: Array, cap: float) -> Array:
    return get_array_module(x).clip(x, 0, rounded(cap, x.dtype))


@_operation("CLIPPED_RELU_GRADIENT")
def clipped_relu_gradient(y: Array, gy: Array, cap: float) -> Array:
    return masked(gy, (y > 0) & (y < rounded(cap, y.dtype)))


@_operation("SIGMOID")
def sigmoid(x: Array) -> Array:
    xp = get_array_module(x)
    odds = xp.exp(xp.minimum(widened(x), _CERTAIN))  # a small result keeps its digits
    return (odds / (odds + 1)).astype(x.dtype, copy=False)


@_operation("SIGMOID_GRADIENT")
def sigmoid_gradient(y: Array, gy: Array) -> Array:
    return gy * y * (1 - y)


def sigmoid_in_place(x: Array) -> None:
    xp = get_array_module(x)
    odds = xp.exp(xp.minimum(x, _CERTAIN))
    xp.divide(odds, odds + 1, out=x)


@_operation("TANH")
def tanh(x: Array) -> Array:
    return get_array_module(x).tanh(x)


@_operation("TANH_GRADIENT")
def tanh_gradient(y: Array, gy: Array) -> Array:
    return gy * (1 - y * y)


@_operation("ELU")
def elu(x: Array, alpha: float) -> Array:
    xp = get_array_module(x)
    return xp.maximum(x, 0) + alpha * xp.expm1(xp.minimum(x, 0))


@_operation("ELU_GRADIENT")
def elu_gradient(y: Array, gy: Array, alpha: float) -> Array:
    """``alpha`` is not negative, so ``y`` is positive where the input was."""
    positive = y > 0
    return gy * ((get_array_module(y).minimum(y, 0) + alpha) * ~positive + positive)


@_operation("SOFTPLUS")
def softplus(x: Array, beta: float) -> Array:
    xp, wide = get_array_module(x), widened(x)
    with np.errstate(over="ignore"):
        bend = xp.log1p(xp.exp(abs(wide) * -abs(beta))) / beta
    y = (xp.maximum if beta > 0 else xp.minimum)(wide, 0) + bend
    return y.astype(x.dtype, copy=False)


@_operation("SOFTPLUS_GRADIENT")
def softplus_gradient(x: Array, gy: Array, beta: float) -> Array:
    with np.errstate(over="ignore"):
        scaled = widened(x) * beta
    return (gy * sigmoid(scaled)).astype(x.dtype, copy=False)


@_operation("ERF")
def erf(x: Array) -> Array:
    return special.erf(x)


@_operation("ERF_GRADIENT")
def erf_gradient(x: Array, gy: Array) -> Array:
    with np.errstate(over="ignore"):
        bell = get_array_module(x).exp(-(widened(x) ** 2))
    return (gy * bell * (2 / math.sqrt(math.pi))).astype(x.dtype, copy=False)
