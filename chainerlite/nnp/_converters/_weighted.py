"""The functions with weights. Where one owns them, a network runs a stock link in its place."""

from __future__ import annotations

import math
from typing import Any

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite.backend._arrays import Shape
from chainerlite.configuration import config
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._axes import on_images, on_rows, reduced_axes
from chainerlite.nnp._converters._coordinates import as_integers
from chainerlite.nnp._converters._settings import sizes, sliding
from chainerlite.nnp._converters._surrogates import detached
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter, declare
from chainerlite.utils.conv import get_deconv_outsize


def _flat(b: Variable | None) -> Variable | None:
    return None if b is None else F.flatten(b)


@converter("Affine")
def affine(x: Variable, W: Variable, b: Variable | None = None, *, base_axis: int) -> Variable:
    matrix = F.reshape(W, (len(W), math.prod(W.shape[1:]))).T
    y = on_rows(lambda rows: F.linear(rows, matrix, _flat(b)), x, base_axis)
    return F.reshape(y, (*y.shape[:-1], *W.shape[1:]))


def expect_room_to_pad(
    images: Variable, size: Shape, pad: Shape, channels: int, call: Call
) -> None:
    """Refuses a border, around images of that size, that takes more memory than a file may."""
    padded = (n + 2 * p for n, p in zip(size, pad, strict=True))
    call.shape((len(images), max(images.shape[1], channels), *padded))


@converter("Convolution")
def convolution(
    x: Variable,
    W: Variable,
    b: Variable | None = None,
    *,
    base_axis: int,
    pad: Shape,
    stride: Shape,
    dilation: Shape,
    group: int,
    channel_last: bool,
    call: Call,
) -> Variable:
    filters = F.moveaxis(W, -1, 1) if channel_last else W

    def convolved(images: Variable) -> Variable:
        steps, border, gaps = sliding(images.ndim - 2, stride, pad, dilation)
        if any(border):
            expect_room_to_pad(images, images.shape[2:], border, len(W), call)
        return F.convolution_nd(images, filters, b, steps, border, False, gaps, group or 1)

    return on_images(convolved, x, base_axis, channel_last)


def padded_size(
    size: Shape, ksize: Shape, stride: Shape, pad: Shape, dilation: Shape, output_padding: Shape
) -> Shape:
    """Returns the size of a deconvolution's result."""
    stride, pad, dilation = sliding(len(size), stride, pad, dilation)
    extra = sizes("output_padding", output_padding, len(size), 0)
    if any(more >= step for more, step in zip(extra, stride, strict=True)):
        raise NnpError(f"output_padding must be less than the stride {stride}, got {extra}")
    least = map(get_deconv_outsize, size, ksize, stride, pad, [False] * len(size), dilation)
    return tuple(n + more for n, more in zip(least, extra, strict=True))


@converter("Deconvolution")
def deconvolution(
    x: Variable,
    W: Variable,
    b: Variable | None = None,
    *,
    base_axis: int,
    pad: Shape,
    stride: Shape,
    dilation: Shape,
    group: int,
    channel_last: bool,
    output_padding: Shape,
    call: Call,
) -> Variable:
    filters, groups = F.moveaxis(W, -1, 1) if channel_last else W, group or 1

    def deconvolved(images: Variable) -> Variable:
        if filters.ndim != images.ndim:
            raise NnpError(f"needs a weight with {images.ndim} axes, got shape {W.shape}")
        steps, border, gaps = sliding(images.ndim - 2, stride, pad, dilation)
        size = padded_size(images.shape[2:], filters.shape[2:], steps, border, gaps, output_padding)
        expect_room_to_pad(images, size, border, filters.shape[1] * groups, call)
        return F.deconvolution_nd(images, filters, b, steps, border, size, gaps, groups)

    return on_images(deconvolved, x, base_axis, channel_last)


def on_ids(f: Any, x: Variable) -> Variable:
    """Applies a look-up, which needs at least one axis, to indexes of any shape."""
    y = f(F.reshape(as_integers(x), x.shape or (1,)))
    return y if x.ndim else y[0]


declare("Embed", takes_integers=True)


@converter("Embed")
def embed(x: Variable, W: Variable) -> Variable:
    table = F.reshape(W, (len(W), math.prod(W.shape[1:])))
    return F.reshape(on_ids(lambda ids: F.embed_id(ids, table), x), (*x.shape, *W.shape[1:]))


def moments(x: Variable, over: Shape) -> tuple[Variable, Variable]:
    """Returns the mean and the biased variance, with the rank of ``x``."""
    mean = F.mean(x, over, keepdims=True)
    return mean, F.mean(F.square(x - mean), over, keepdims=True)


declare("BatchNormalization", batch_statistics=("batch_stat",))


@converter("BatchNormalization", state=(-2, -1))
def batch_normalization(
    x: Variable,
    *given: Variable,
    axes: Shape,
    decay_rate: float,
    eps: float,
    batch_stat: bool,
    no_scale: bool = False,
    no_bias: bool = False,
    call: Call,
) -> tuple[Variable, ...]:
    """With three outputs it also gives the mean and variance that it used."""
    if len(given) != (count := 4 - no_scale - no_bias):
        raise NnpError(f"needs {count + 1} inputs, got {len(given) + 1}")
    over = reduced_axes(axes, x.ndim)
    size = tuple(n for axis, n in enumerate(x.shape) if axis not in over)
    *affine, mean, var = (F.reshape(each, size) for each in given)
    beta = call.xp.zeros(size, x.dtype) if no_bias else affine[0]
    gamma = call.xp.ones(size, x.dtype) if no_scale else affine[-1]
    if not (batch_stat and config.train):
        y = F.fixed_batch_normalization(x, gamma, beta, detached(mean), detached(var), eps, over)
        return y, *given[-2:]
    means, variances = (None, None) if config.in_recomputing else (mean.array, var.array)
    y = F.batch_normalization(x, gamma, beta, eps, means, variances, decay_rate, over)
    return (y,) if call.outputs == 1 else (y, *moments(x, over))
