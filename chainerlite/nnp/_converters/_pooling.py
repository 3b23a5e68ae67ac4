"""Pooling over the last axes of an input of any rank, and its reverse."""

from __future__ import annotations

import functools
import math

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._autograd.op import Derived
from chainerlite._kernels.pooling import coverage, max_pool
from chainerlite._kernels.windows import Window
from chainerlite.backend._arrays import Array, ArrayModule, Shape
from chainerlite.functions._poolings.windows import MaxPoolingND, PutPicks, SumPooling, Unpooling
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._axes import on_last_axes
from chainerlite.nnp._converters._settings import expect_few_steps, sizes
from chainerlite.nnp._converters._surrogates import constant_like
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter


def _places(size: int, k: int, s: int, p: int, ignore_border: bool) -> int:
    if not ignore_border:  # every window that starts before the image ends
        return -(-(size + p) // s)
    room = size + 2 * p - k
    return 1 if -s < room < 0 else room // s + 1  # nnabla rounds toward zero


@functools.lru_cache(maxsize=256)
def _geometry(size: Shape, kernel: Shape, stride: Shape, pad: Shape, ignore_border: bool) -> Window:
    ndim = len(size)
    kernel, pad = sizes("kernel", kernel, ndim, 1), sizes("pad", pad, ndim, 0)
    stride = sizes("stride", stride or kernel, ndim, 1)
    expect_few_steps("kernel", math.prod(kernel), math.prod(size))
    out_size = tuple(map(_places, size, kernel, stride, pad, [ignore_border] * ndim))
    if min(out_size) < 1:
        raise NnpError(f"kernel {kernel} with pad {pad} does not fit in a size of {size}")
    return Window(size, out_size, kernel, stride, pad, (1,) * ndim)


def _window(
    x: Variable, kernel: Shape, stride: Shape, pad: Shape, ignore_border: bool, call: Call
) -> Window:
    window = _geometry(x.shape[2:], kernel, stride, pad, ignore_border)
    if window.padded_size != window.size:
        call.shape((*x.shape[:2], *window.padded_size))
        call.shape((*window.out_size, *window.ksize))
    return window


def _misses_the_image(window: Window) -> bool:
    """Says whether some window has nothing but padding."""
    return any(k <= p or (out - 1) * s - p >= n for n, out, k, s, p, _ in zip(*window, strict=True))


def _counts(window: Window) -> np.ndarray:
    """Returns how many real elements each window has, as (*out_size, 1)."""
    along = (coverage(Window(*zip(axis))) for axis in zip(*window, strict=True))
    return functools.reduce(np.multiply.outer, [n[:, 0].clip(0) for n in along])[..., None]


@converter("MaxPooling")
def max_pooling(
    x: Variable,
    *,
    kernel: Shape,
    stride: Shape,
    ignore_border: bool,
    pad: Shape,
    channel_last: bool,
    call: Call,
) -> Variable:
    def pooled(images: Variable) -> Variable:
        window = _window(images, kernel, stride, pad, ignore_border, call)
        y = MaxPoolingND(window)(images)
        if not _misses_the_image(window):
            return y
        # Such a window gives 0, as it does in a sum. nnabla reads some unrelated element.
        is_real = call.device.send(_counts(window)[..., 0] > 0)
        return F.where(is_real, y, constant_like(y, 0))

    return on_last_axes(pooled, x, len(kernel), channel_last)


def _picks(xp: ArrayModule, x: Array, window: Window) -> Array:
    return max_pool(x, window)[1]


@converter("MaxPoolingBackward")
def max_pooling_backward(
    gy: Variable,
    x: Variable,
    *,
    kernel: Shape,
    stride: Shape,
    ignore_border: bool,
    pad: Shape,
    channel_last: bool,
    call: Call,
) -> Variable:
    def routed(images: Variable) -> Variable:
        window = _window(images, kernel, stride, pad, ignore_border, call)
        picks = Derived(_picks, window=window)(images)
        if gy.size != picks.size:
            raise NnpError(f"needs dy of the pooled size {window.out_size}, got shape {gy.shape}")
        if not channel_last:
            return PutPicks(window)(F.reshape(gy, picks.shape), picks)
        shape = len(picks), *window.out_size, picks.shape[1]
        return PutPicks(window)(F.moveaxis(F.reshape(gy, shape), -1, 1), picks)

    return on_last_axes(routed, x, len(kernel), channel_last)


@functools.lru_cache(maxsize=128)
def _divisor(window: Window, including_pad: bool) -> int | np.ndarray:
    if including_pad:
        padded = tuple(n + 2 * p for n, p in zip(window.size, window.pad, strict=True))
        window = window._replace(size=padded, pad=(0,) * len(padded))
    if window.padded_size == window.size:
        return math.prod(window.ksize)
    return _counts(window).clip(1)  # for a window of nothing, nnabla divides 0 by 0


@converter("AveragePooling")
def average_pooling(
    x: Variable,
    *,
    kernel: Shape,
    stride: Shape,
    ignore_border: bool,
    pad: Shape,
    channel_last: bool,
    including_pad: bool,
    call: Call,
) -> Variable:
    def pooled(images: Variable) -> Variable:
        window = _window(images, kernel, stride, pad, ignore_border, call)
        return SumPooling(window, functools.partial(_divisor, including_pad=including_pad))(images)

    return on_last_axes(pooled, x, len(kernel), channel_last)


@converter("SumPooling")
def sum_pooling(
    x: Variable,
    *,
    kernel: Shape,
    stride: Shape,
    ignore_border: bool,
    pad: Shape,
    channel_last: bool,
    call: Call,
) -> Variable:
    def pooled(images: Variable) -> Variable:
        return SumPooling(_window(images, kernel, stride, pad, ignore_border, call))(images)

    return on_last_axes(pooled, x, len(kernel), channel_last)


@converter("GlobalAveragePooling")
def global_average_pooling(x: Variable) -> Variable:
    if x.ndim < 2:
        raise NnpError(f"needs x of shape (batch, channel, *size), got {x.shape}")
    # nnabla gives this shape whatever the rank, but beyond two spatial axes not the means.
    return F.reshape(F.mean(x, tuple(range(2, x.ndim))), (*x.shape[:2], 1, 1))


@converter("Unpooling")
def unpooling(x: Variable, *, kernel: Shape, channel_last: bool, call: Call) -> Variable:
    def repeated(images: Variable) -> Variable:
        given, ndim = images.shape[2:], len(kernel)
        size = tuple(n * k for n, k in zip(given, sizes("kernel", kernel, ndim, 1), strict=True))
        call.shape((*images.shape[:2], *size))
        return Unpooling(Window(size, given, kernel, kernel, (0,) * ndim, (1,) * ndim))(images)

    return on_last_axes(repeated, x, len(kernel), channel_last)
