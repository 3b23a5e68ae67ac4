"""Writes the ops that only nnabla's functions use as ONNX nodes. An export imports it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite.nnp._converters import (
    _activation,
    _arithmetic,
    _augmentation,
    _coordinates,
    _creation,
    _loss,
    _quantization,
    _short_time,
    _sorting,
    _surrogates,
)
from chainerlite.onnx._builder import Builder, Tensor
from chainerlite.onnx._converters.elementwise import plain, promoted
from chainerlite.onnx._registry import CONVERTERS, converter

CONVERTERS |= {
    _activation.ExactSigmoid: plain("Sigmoid"),
    _arithmetic.Abs: plain("Abs"),
    _arithmetic.Arccosh: plain("Acosh"),
    _arithmetic.Arcsinh: plain("Asinh"),
    _coordinates.TakeAlong: lambda g, op, x, index: g("GatherElements", x, index, axis=op.axis),
    _coordinates.from_the_front: lambda g, op, index: g("Where", index < 0, index + op.n, index),
    _coordinates.truncated: lambda g, op, x: x.astype(np.int64),
}

_NAMES = """absolute:Abs ceil:Ceil equal:Equal floor:Floor greater:Greater
    greater_equal:GreaterOrEqual isinf:IsInf isnan:IsNaN less:Less less_equal:LessOrEqual
    logical_and:And logical_not:Not logical_or:Or logical_xor:Xor maximum:Max minimum:Min
    rint:Round sign:Sign"""
_UFUNCS = dict(each.split(":") for each in _NAMES.split())


@converter(_surrogates.Ufunc)
def ufunc(g: Builder, op: Any, *xs: Tensor) -> Tensor:
    given = [x.astype(bool) for x in xs] if op.function.startswith("logical") else promoted(*xs)
    if op.function == "not_equal":
        return ~g("Equal", *given)
    if op.function == "clip":  # whose bounds may be arrays
        return g("Min", g("Max", *given[:2]), given[2])
    return g("Mod", *given, fmod=1) if op.function == "fmod" else g(_UFUNCS[op.function], *given)


@converter(_arithmetic.nearest_whole)
def nearest_whole(g: Builder, op: Any, x: Tensor) -> Tensor:
    almost_half = np.nextafter(np.array(0.5, x.dtype), x.dtype.type(0)).item()
    return g("Sign", x) * g("Floor", g("Abs", x) + almost_half)


@converter(_arithmetic.rest_of)
def rest_of(g: Builder, op: Any, x: Tensor, divisor: Tensor) -> Tensor:
    rest = g("Mod", x, divisor, fmod=1)
    whole = g("Equal", x, g("Floor", x)) & g("Equal", divisor, g("Floor", divisor))
    return g("Where", whole & (rest * divisor < 0), rest + divisor, rest)


@converter(_quantization.nearest_power)
def nearest_power(g: Builder, op: Any, x: Tensor) -> Tensor:
    """The logarithm only comes near, and exact comparisons decide."""
    near = g("Pow", 2, g("Round", g("Log", x) / math.log(2)))
    y = g("Where", x < near * op.boundary, near, near * 2)
    return g("Where", x < near * (op.boundary / 2), near / 2, y)


@converter(_creation.hot)
def hot(g: Builder, op: Any, index: Tensor) -> Tensor:
    index = index.astype(np.int64)
    places = g("Unsqueeze", g("Where", index < 0, index + op.n, index), [-1])
    return g("Equal", places, g.arange(op.n))


@converter(_sorting.ordered)
def ordered(g: Builder, op: Any, keys: Tensor) -> Tensor:
    count = [g.shapes[0][op.axis]]
    return g("TopK", keys, count, axis=op.axis, largest=int(op.falling), outputs=2)[1]


@converter(_sorting.only_at)
def only_at(g: Builder, op: Any, rows: Tensor, index: Tensor) -> Tensor:
    zeros = g("Expand", np.zeros((), rows.dtype), rows.shape)
    return g("ScatterElements", zeros, index, g("GatherElements", rows, index, axis=-1), axis=-1)


@converter(_loss.BinaryCrossEntropy)
def binary_cross_entropy(g: Builder, op: Any, x: Tensor, t: Tensor) -> Tensor:
    yes, no = (g("Log", g("Max", p, float(np.finfo(x.dtype).tiny))) for p in (x, 1 - x))
    return -(t * yes + (1 - t) * no)


@converter(_augmentation.read_between)
def read_between(g: Builder, op: Any, images: Tensor, *places: Tensor) -> Tensor:
    along = zip(places[::-1], images.shape[:1:-1], strict=True)
    axes = [g("Unsqueeze", each * (2 / max(int(n) - 1, 1)) - 1, [-1]) for each, n in along]
    batch, _, *size = g.shapes[0]
    grid = g("Expand", g("Squeeze", g("Concat", *axes, axis=-1), [1]), (batch, *size, 2))
    return g("GridSample", images, grid, padding_mode="border", align_corners=1)


def _waves(window: Tensor) -> Tensor:
    """Returns the filters that give the real and the imaginary part of each bin in turn."""
    spectra = np.fft.rfft(np.eye(size := window.shape[0]), axis=0)
    waves = np.stack([spectra.real, spectra.imag], 1).reshape(-1, 1, size)
    return window * waves.astype(window.dtype)


@converter(_short_time.Analysis)
def analysis(g: Builder, op: Any, x: Tensor, window: Tensor) -> Tensor:
    y = g("Conv", g("Unsqueeze", x, [1]), _waves(window), strides=[op.stride])
    return g.reshape(g("Transpose", y, perm=[0, 2, 1]), g.shapes[0])


@converter(_short_time.Synthesis)
def synthesis(g: Builder, op: Any, x: Tensor, window: Tensor) -> Tensor:
    batch, frames, bins, _ = x.shape
    spectra = g("Transpose", g.reshape(x, (batch, frames, 2 * bins)), perm=[0, 2, 1])
    return g("Squeeze", g("ConvTranspose", spectra, _waves(window), strides=[op.stride]), [1])
