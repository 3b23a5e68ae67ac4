"""Converters for convolutions, poolings and resizing."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from chainerlite._kernels import pooling, resizing
from chainerlite._kernels.windows import CoveringWindow, Window
from chainerlite.functions._arrays.im2col import Im2Col
from chainerlite.functions._arrays.resampling import ResizeImages
from chainerlite.functions._connections.convolution_ops import Convolution, Deconvolution
from chainerlite.functions._poolings import regions, unpooling, windows
from chainerlite.onnx._builder import Builder, Tensor
from chainerlite.onnx._converters.arrays import END, stacked
from chainerlite.onnx._converters.reductions import reduced
from chainerlite.onnx._registry import converter
from chainerlite.onnx._sizes import Size


def pads_of(window: Window) -> list[int]:
    """Returns those in front and then those behind, with which ONNX finds as many windows."""
    behind = []
    for size, out, k, s, p, d in zip(*window, strict=True):
        span = (k - 1) * d + 1
        usual = p + (s - 1) * isinstance(window, CoveringWindow)
        fits = (size + p + usual - span) // s + 1 == out
        behind.append(usual if fits else max((out - 1) * s + span - size - p, 0))
    return [*window.pad, *behind]


def _padded(g: Builder, x: Tensor, window: Window, fill: float) -> Tensor:
    return g("Pad", x, pads_of(window), fill, range(2, 2 + len(window.size)))


def _geometry(window: Window) -> dict[str, Any]:
    return {"kernel_shape": window.ksize, "strides": window.stride}


def taps_of(g: Builder, x: Tensor, window: Window, fill: float) -> Tensor:
    """Returns what each window sees, as (batch, channel, tap, *out_size)."""
    padded, taps = _padded(g, x, window, fill), []
    for tap in itertools.product(*map(range, window.ksize)):
        along = list(zip(tap, window.ksize, window.dilate, strict=True))
        starts, stops = [t * d for t, _, d in along], [(t + 1 - k) * d or END for t, k, d in along]
        taps.append(g("Slice", padded, starts, stops, range(2, 2 + len(tap)), window.stride))
    return stacked(g, taps, 2)


@converter(Im2Col)
def im2col(g: Builder, op: Any, x: Tensor) -> Tensor:
    taps = taps_of(g, x, op.window, 0)
    return g("Reshape", taps, g("Concat", [0, g.shapes[0][1]], g("Shape", taps, start=3), axis=0))


@converter(Convolution)
def convolution(g: Builder, op: Any, x: Tensor, *weights: Tensor) -> Tensor:
    window, given = op.window, [each.astype(x.dtype) for each in weights]
    settings = {"pads": pads_of(window), "dilations": window.dilate, "group": op.groups}
    return g("Conv", x, *given, **_geometry(window), **settings)


def _cropped(g: Builder, padded: Tensor, window: Window) -> Tensor:
    stops = [p + size for p, size in zip(window.pad, window.size, strict=True)]
    return g("Slice", padded, window.pad, stops, range(2, 2 + len(stops)))


def _spread(g: Builder, x: Tensor, window: Window, groups: Any, *weights: Any) -> Tensor:
    settings = {"dilations": window.dilate, "group": groups, **_geometry(window)}
    axes = zip(*window, strict=True)
    excess = [(out - 1) * s + (k - 1) * d + 1 - p - size for size, out, k, s, p, d in axes]
    if any(isinstance(n, Size) for n in excess):  # an outsize that is taken from another value
        extra = [s - 1 for s in window.stride]
        return _cropped(
            g, g("ConvTranspose", x, *weights, output_padding=extra, **settings), window
        )
    pads, extra = [*window.pad, *(max(n, 0) for n in excess)], [max(-n, 0) for n in excess]
    return g("ConvTranspose", x, *weights, pads=pads, output_padding=extra, **settings)


@converter(Deconvolution)
def deconvolution(g: Builder, op: Any, x: Tensor, *weights: Tensor) -> Tensor:
    return _spread(g, x, op.window, op.groups, *(each.astype(x.dtype) for each in weights))


def _is_global(window: Window) -> bool:
    return window.ksize == window.size and {*window.pad} == {0} and {*window.out_size} == {1}


def _pooled(g: Builder, kind: str, x: Tensor, window: Window, fill: float, **more: int) -> Tensor:
    pads = pads_of(window)
    if all(p < k for p, k in zip(pads, window.ksize * 2, strict=True)):
        return g(kind, x, pads=pads, **_geometry(window), **more)
    if more.get("count_include_pad") == 0:
        raise ValueError("ONNX Runtime needs a pad that is less than ksize")
    y = g(kind, _padded(g, x, window, fill), **_geometry(window), **more)
    # A window may lie wholly in the padding, where ONNX Runtime's maximum is finite.
    return g("Where", g("Equal", y, np.finfo(x.dtype).min), fill, y) if fill else y


@converter(windows.MaxPoolingND)
def max_pooling(g: Builder, op: Any, x: Tensor) -> Tensor:
    if len(op.window.size) > 3:  # which ONNX Runtime does not pool over
        return reduced(g, "Max", taps_of(g, x, op.window, -math.inf), [2], False)
    if _is_global(op.window):
        return reduced(g, "Max", x, range(2, x.ndim))
    return _pooled(g, "MaxPool", x, op.window, -math.inf)


@converter(windows.AveragePooling, windows.SumPooling)
def sum_pooling(g: Builder, op: Any, x: Tensor) -> Tensor:
    counts_padding, taps = op.divisor is not pooling.coverage, math.prod(op.window.ksize)
    if _is_global(op.window):
        y = reduced(g, "Mean", x, range(2, x.ndim))
    elif len(op.window.size) > 3:
        y = reduced(g, "Mean", taps_of(g, x, op.window, 0), [2], False)
        if not counts_padding:
            ones = g("Expand", np.ones((), x.dtype), (1, 1, *op.window.size))
            y = y / reduced(g, "Mean", taps_of(g, ones, op.window, 0), [2], False)
    else:
        y = _pooled(g, "AveragePool", x, op.window, 0, count_include_pad=int(counts_padding))
    return y * taps / _divisors(op, x) if counts_padding and op.divisor != taps else y


def _divisors(op: Any, x: Tensor) -> Any:
    found = op.divisors()  # a number, or an array with a last axis for the channels
    return found[..., 0].astype(x.dtype) if isinstance(found, np.ndarray) else found


@converter(windows.Unpooling)
def unpool(g: Builder, op: Any, x: Tensor) -> Tensor:
    window, channels = op.window, x.shape[1]
    x = x if op.divisor == 1 else x / _divisors(op, x)
    if window.ksize != window.stride:
        ones = g("Expand", np.ones((), x.dtype), (channels, 1, *window.ksize))
        return _spread(g, x, window, channels, ones)
    scales = np.array([1, 1, *map(int, window.ksize)], np.float32)
    y = g(
        "Resize", x, None, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    )
    if all(p == 0 and size == out * k for size, out, k, _, p, _ in zip(*window, strict=True)):
        return y
    room = [0] * len(window.ksize) + [*window.ksize]
    return _cropped(g, g("Pad", y, room, 0, range(2, len(scales))), window)


@converter(unpooling._checked_picks)
def checked_picks(g: Builder, op: Any, x: Tensor, picks: Tensor) -> Tensor:
    return picks


@converter(unpooling.Upsampling2D, windows.PutPicks)
def put_picks(g: Builder, op: Any, x: Tensor, picks: Tensor) -> Tensor:
    ksize, (batch, channels, *size) = op.window.ksize, x.shape
    taps = np.arange(math.prod(ksize), dtype=picks.dtype).reshape(-1, *[1] * len(size))
    is_picked = g("Equal", g("Unsqueeze", picks, [2]), taps)
    planes = g("Where", is_picked, g("Unsqueeze", x, [2]), 0)
    planes = g.reshape(planes, (batch * channels, len(taps), *size))
    places = np.eye(len(taps), dtype=x.dtype).reshape(-1, 1, *ksize)
    return g.reshape(_spread(g, planes, op.window, 1, places), g.shapes[0])


@converter(regions.ReadRegions)
def read_regions(g: Builder, op: Any, x: Tensor, rois: Tensor, images: Any = None) -> Tensor:
    bins, rois = op.bins, rois.astype(x.dtype)
    if not bins.mean or bins.samples is None or len({*bins.samples}) > 1:
        raise ValueError("ONNX has only average alignment, with one sampling_ratio for both axes")
    return g(
        "RoiAlign",
        x,
        g("Gather", rois, [1, 0, 3, 2], axis=1),
        images.astype(np.int64),
        coordinate_transformation_mode="output_half_pixel",
        output_height=bins.outsize[0],
        output_width=bins.outsize[1],
        sampling_ratio=bins.samples[0] or 0,
        spatial_scale=bins.scale,
    )


@converter(ResizeImages)
def resize_images(g: Builder, op: Any, x: Tensor) -> Tensor:
    if op.taps_of is resizing.resizing_taps and op.rule[0] == "bilinear":
        rule = "align_corners" if op.rule[1] else "half_pixel"
        shape = g("Concat", g("Shape", x, end=2), g.shapes[0][2:], axis=0)
        return g("Resize", x, None, None, shape, mode="linear", coordinate_transformation_mode=rule)
    for axis, (size, out) in enumerate(op.sizes, 2):
        if op.taps_of is resizing.resizing_taps:  # Resize rounds in float32, at times to a neighbor
            step = g.tensor(size, np.float64) / out
            places = g("Floor", g.arange(out).astype(np.float64) * step)
            x = g("Gather", x, places.astype(np.int64), axis=axis)
            continue
        sources, weights = op.taps_of(int(size), int(out), *op.rule)[op.transposed][:2]
        taps = g("Gather", x, sources.astype(np.int64), axis=axis)
        shares = weights.astype(x.dtype).reshape(*sources.shape, *[1] * (len(op.sizes) + 1 - axis))
        x = reduced(g, "Sum", taps * shares, [axis], False)
    return x
