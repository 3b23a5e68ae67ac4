"""Resizing. Positions are worked out in float32, since rounding decides nnabla's nearest pixel."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._kernels import resizing
from chainerlite._kernels.resizing import Taps, linear_taps
from chainerlite.backend._arrays import Shape
from chainerlite.functions._arrays.resampling import ResizeImages
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters import _settings
from chainerlite.nnp._converters._axes import on_last_axes
from chainerlite.nnp._converters._settings import expect_few_steps
from chainerlite.nnp._converters._surrogates import constant_like
from chainerlite.nnp._errors import NnpError, one_of
from chainerlite.nnp._registry import converter

_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda a: np.ceil(a - 0.5),
    "round_prefer_ceil": lambda a: np.floor(a + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_CROP = "tf_crop_and_resize"
_TRANSFORMS = (
    "half_pixel",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    _CROP,
)


@functools.lru_cache(maxsize=128)
def _interpolating_taps(
    size: int, out_size: int, nearest: bool, align_corners: bool, half_pixel: bool, for_nn: bool
) -> tuple[Taps, Taps]:
    expect_few_steps("output_size", out_size // size, size)
    i = np.arange(out_size, dtype=np.float32)
    if nearest and for_nn:
        positions = (i + 0.5) * (size / out_size)
    else:
        scale = (size - align_corners) / (out_size - align_corners) if out_size > 1 else 0
        positions = (i + 0.5) * scale - 0.5 if half_pixel else i * scale
    taps = linear_taps(np.floor(positions) if nearest else positions, size)
    return taps, resizing.transposed(taps, size)


@converter("Interpolate")
def interpolate(
    x: Variable,
    *,
    output_size: Shape,
    mode: str,
    align_corners: bool,
    half_pixel: bool,
    half_pixel_for_nn: bool,
    channel_last: bool,
    call: Call,
) -> Variable:
    nearest = one_of("mode", mode, ("linear", "nearest")) == "nearest"
    rule = nearest, align_corners, half_pixel, half_pixel_for_nn

    def resized(images: Variable) -> Variable:
        size = _settings.sizes("output_size", output_size, len(output_size), 1)
        call.shape((*images.shape[:2], *size))
        sizes = zip(images.shape[2:], size, strict=True)
        return ResizeImages(_interpolating_taps, sizes, rule)(images)

    return on_last_axes(resized, x, len(output_size), channel_last)


def _positions(
    transform: str, size: int, out_size: int, scale: float, roi: Sequence[float]
) -> np.ndarray:
    """Returns where along an axis each output lies in the input."""
    i = np.arange(out_size, dtype=np.float32)
    if transform == _CROP:
        start, end = np.array(roi, np.float32)[:, None]
        if out_size == 1:
            return (start + end) * 0.5 * (size - 1)
        return start * (size - 1) + i * (end - start) * (size - 1) / (out_size - 1)
    if out_size == 1 and transform in ("align_corners", "pytorch_half_pixel"):
        return i
    if transform == "align_corners":
        return i * (size - 1) / (out_size - 1)
    if transform == "asymmetric":
        return i / scale
    return (i + 0.5) / scale - (0 if transform == "tf_half_pixel_for_nn" else 0.5)


def _cubic_taps(positions: np.ndarray, size: int, a: float, exclude_outside: bool) -> Taps:
    """Keys's kernel, whose slope at a distance of 1 is ``a``."""
    sources = np.floor(positions) + np.arange(-1, 3)[:, None]
    d = np.abs(sources - positions)
    weights = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (d - 1) * (d - 2) ** 2)
    if exclude_outside:
        weights *= (sources >= 0) & (sources < size)
        total = weights.sum(0)
        weights /= total + (total == 0)
    return Taps(sources.clip(0, size - 1).astype(np.intp), weights)


def _along(x: Variable, axis: int, taps: Taps, call: Call) -> Variable:
    """Unlike `ResizeImages`, it takes negative weights and a source that is named twice."""
    call.shape((*x.shape[:axis], *taps.sources.shape[1:], *x.shape[axis + 1 :]))
    terms = [x[(*[slice(None)] * axis, sources)] for sources in taps.sources]
    if len(terms) == 1:
        return terms[0]
    weights = taps.weights.reshape(*taps.weights.shape, *[1] * (x.ndim - axis - 1))
    factors = call.device.send(weights.astype(x.dtype))
    return F.add(*[term * factor for term, factor in zip(terms, factors, strict=True)])


def _targets(shape: Shape, scales: Sequence[float], sizes: Shape) -> list[tuple[int, float]]:
    """Returns the size that each axis is to have, and its scale."""
    given = scales or sizes
    if (scales and sizes) or len(given) != len(shape) or not all(0 < n < math.inf for n in given):
        needs = f"either scales or sizes, as {len(shape)} positive numbers"
        raise NnpError(f"needs {needs}, got {scales} and {sizes}")
    if sizes:
        return [(m, m / n) for n, m in zip(shape, sizes, strict=True)]
    return [(int(np.float32(n * scale)), scale) for n, scale in zip(shape, scales, strict=True)]


@converter("ONNXResize")
def onnx_resize(
    x: Variable,
    *,
    roi: Sequence[float],
    scales: Sequence[float],
    sizes: Shape,
    mode: str,
    coordinate_transformation_mode: str,
    cubic_coeff_a: float,
    exclude_outside: int,
    extrapolation_value: float,
    nearest_mode: str,
    call: Call,
) -> Variable:
    transform = one_of(
        "coordinate_transformation_mode", coordinate_transformation_mode, _TRANSFORMS
    )
    if one_of("mode", mode, ("nearest", "linear", "cubic")) == "nearest" or nearest_mode:
        one_of("nearest_mode", nearest_mode, _ROUNDINGS)
    if transform == _CROP and (len(roi) != 2 * x.ndim or not np.isfinite(roi).all()):
        raise NnpError(f"roi must be {x.ndim} finite starts and as many ends, got {roi}")
    targets, outside = _targets(x.shape, scales, sizes), np.zeros((), bool)
    call.shape([m for m, _ in targets])
    for axis, (size, (out_size, scale)) in enumerate(zip(x.shape, targets, strict=True)):
        if scale == 1:  # as in nnabla and ONNX Runtime, whatever the transform and the roi
            continue
        positions = _positions(transform, size, out_size, scale, roi[axis :: x.ndim]).astype(float)
        if transform == _CROP:
            beyond = (positions < 0) | (positions > size - 1)
            outside = outside | beyond.reshape(-1, *[1] * (x.ndim - axis - 1))
        if mode == "cubic":
            taps = _cubic_taps(positions, size, cubic_coeff_a, bool(exclude_outside))
        else:
            taps = linear_taps(
                _ROUNDINGS[nearest_mode](positions) if mode == "nearest" else positions, size
            )
        x = _along(x, axis, taps, call)
    if not outside.any():
        return x
    filled = call.device.send(outside)
    return F.where(filled, constant_like(x, extrapolation_value), x)
