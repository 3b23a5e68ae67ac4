"""Pooling over regions of interest: boxes in images, each cut into a fixed grid of bins.

The boxes are read on the host, and get no gradient.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from chainerlite._autograd import Op, Operand, Variable
from chainerlite._autograd.op import operands
from chainerlite._errors import describe, expect_floats, invalid
from chainerlite._kernels import regions
from chainerlite._kernels.regions import Region, Side
from chainerlite.backend._arrays import Array, ArrayModule, Shape, to_host
from chainerlite.functions._sliding import expect_images


class _OverRegions(Op):
    def __init__(self, found: list[Region], shape: Shape, picks: list[Array] | None = None) -> None:
        self.regions = found
        self.shape = shape
        self.picks = picks


class ReadRegions(_OverRegions):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return regions.read(x, self.regions, self.shape, self.picks)

    def vjp(self, gy: Operand) -> Any:
        return SpreadRegions(self.regions, self.inputs[0].shape, self.picks).on(gy)


class SpreadRegions(_OverRegions):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return regions.spread(x, self.regions, self.shape, self.picks)

    def vjp(self, gy: Operand) -> Any:
        return ReadRegions(self.regions, self.inputs[0].shape, self.picks).on(gy)


class MaxOfRegions(ReadRegions):
    """Reads the picks that it finds itself."""

    def __init__(self, found: list[Region], shape: Shape, empty: float = -math.inf) -> None:
        super().__init__(found, shape)
        self.empty = empty

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        y, self.picks = regions.max_pool(x, self.regions, self.shape, self.empty)
        return y


def _counts(call: str, name: str, value: Any, optional: bool = False) -> tuple[Any, ...]:
    """Returns a count for the rows and one for the columns. The exceptions are Chainer's."""
    pair = tuple(value) if isinstance(value, Iterable) else (value, value)
    given = [n for n in pair if not (optional and n is None)]
    wrong = not all(isinstance(n, numbers.Integral) and int(n) > 0 for n in given)
    if wrong or len(pair) != 2:
        kind = TypeError if wrong else ValueError
        raise kind(f"{call}: {name} must be a positive integer or two, got {value!r}")
    return tuple(n and int(n) for n in pair)


def _scaled(call: str, corners: np.ndarray, spatial_scale: Any) -> np.ndarray:
    if not (isinstance(spatial_scale, numbers.Real) and float(spatial_scale) > 0):
        raise TypeError(f"{call}: spatial_scale must be a positive number, got {spatial_scale!r}")
    corners = corners.astype(np.float64) * float(spatial_scale)
    bad = np.flatnonzero(~np.isfinite(corners).all(1))
    if len(bad):
        raise ValueError(f"{call}: needs finite boxes, got NaN or infinity in rois[{bad[0]}]")
    return corners


def _boxes(call: str, x: Array, rois: Array, columns: int) -> np.ndarray:
    expect_floats(call, x=x)
    expect_images(call, 2, x)
    expect_floats(call, rois=rois)
    if rois.shape[1:] != (columns,):
        raise invalid(call, f"rois of shape (boxes, {columns})", describe(rois=rois))
    return to_host(rois)


def _cut(
    call: str,
    shape: Shape,
    images: np.ndarray,
    corners: np.ndarray,
    outsize: Shape,
    side: Callable[[int, Any, Any], Side | None],
) -> tuple[list[Region], Shape]:
    """Returns the regions and the result's shape. ``side(axis, start, length)`` cuts one axis."""
    found = []
    starts, lengths = corners[:, :2], np.maximum(corners[:, 2:] - corners[:, :2], 1)
    for box, image in enumerate(images.tolist()):
        if not 0 <= image < shape[0]:
            raise IndexError(
                f"{call}: x has {shape[0]} images, but box {box} is in image {image:g}"
            )
        rows, columns = map(side, (0, 1), starts[box], lengths[box])
        if rows and columns:
            found.append(Region(box, int(image), rows, columns))
    return found, (len(corners), shape[1], *outsize)


def _pooled(
    call: str, shape: Shape, images: np.ndarray, corners: np.ndarray, outsize: Any, mean: bool
) -> tuple[list[Region], Shape]:
    def side(axis: int, start: int, length: int) -> Side | None:
        return regions.pooled_side(start, length, bins[axis], shape[2 + axis], mean)

    bins = _counts(call, "outsize", outsize)
    return _cut(call, shape, images, corners, bins, side)


def _aligned(
    call: str,
    shape: Shape,
    images: np.ndarray,
    corners: np.ndarray,
    outsize: Any,
    sampling_ratio: Any,
    mean: bool,
) -> tuple[list[Region], Shape]:
    def side(axis: int, start: float, length: float) -> Side | None:
        return regions.aligned_side(start, length, bins[axis], shape[2 + axis], mean, samples[axis])

    bins = _counts(call, "outsize", outsize)
    samples = _counts(call, "sampling_ratio", sampling_ratio, optional=True)
    return _cut(call, shape, images, corners, bins, side)


def _inputs(
    call: str, x: Operand, rois: Operand, roi_indices: Operand, spatial_scale: Any
) -> tuple[Shape, np.ndarray, np.ndarray]:
    """Returns the shape of ``x``, the image of each box, and its corners in pixels of ``x``."""
    array, boxes, indices = operands(call, x, rois, roi_indices)
    boxes = _boxes(call, array, boxes, 4)
    if indices.dtype.kind not in "iu" or indices.shape != (len(boxes),):
        needs = "an integer in roi_indices for each box"
        raise invalid(call, needs, describe(rois=boxes, roi_indices=indices))
    return array.shape, to_host(indices), _scaled(call, boxes, spatial_scale)


def roi_pooling_2d(
    x: Operand, rois: Operand, outh: int, outw: int, spatial_scale: float
) -> Variable:
    """`roi_max_pooling_2d` as in Fast R-CNN, where an empty bin gives 0.

    A row of ``rois`` is (image, x_min, y_min, x_max, y_max), and includes its last pixels.
    """
    call = "roi_pooling_2d"
    array, boxes = operands(call, x, rois)
    boxes = _boxes(call, array, boxes, 5)
    corners = _scaled(call, boxes[:, [2, 1, 4, 3]], spatial_scale).round()
    corners[:, 2:] += 1
    found, shape = _pooled(call, array.shape, boxes[:, 0], corners, (outh, outw), False)
    return MaxOfRegions(found, shape, empty=0)(x)


def roi_max_pooling_2d(
    x: Operand, rois: Operand, roi_indices: Operand, outsize: Any, spatial_scale: float
) -> Variable:
    """Cuts boxes into ``outsize`` bins of whole pixels, and takes the maximum of each.

    A row of ``rois`` is (y_min, x_min, y_max, x_max), which ``spatial_scale`` turns into pixels
    of ``x`` (N, C, H, W), and ``roi_indices`` says which image it is in. The result has the
    shape (boxes, C, *outsize), with -inf for a bin that lies outside its image.
    """
    call = "roi_max_pooling_2d"
    shape, images, corners = _inputs(call, x, rois, roi_indices, spatial_scale)
    return MaxOfRegions(*_pooled(call, shape, images, corners.round(), outsize, False))(x)


def roi_average_pooling_2d(
    x: Operand, rois: Operand, roi_indices: Operand, outsize: Any, spatial_scale: float
) -> Variable:
    """`roi_max_pooling_2d` with the mean of each bin, and 0 for an empty one."""
    call = "roi_average_pooling_2d"
    shape, images, corners = _inputs(call, x, rois, roi_indices, spatial_scale)
    return ReadRegions(*_pooled(call, shape, images, corners.round(), outsize, True))(x)


def roi_max_align_2d(
    x: Operand,
    rois: Operand,
    roi_indices: Operand,
    outsize: Any,
    spatial_scale: float,
    sampling_ratio: Any = None,
) -> Variable:
    """`roi_max_pooling_2d` over bilinear samples, so that the boxes are not rounded.

    A bin has ``sampling_ratio`` samples along each axis, or for None its size rounded up.
    """
    call = "roi_max_align_2d"
    inputs = _inputs(call, x, rois, roi_indices, spatial_scale)
    return MaxOfRegions(*_aligned(call, *inputs, outsize, sampling_ratio, False))(x)


def roi_average_align_2d(
    x: Operand,
    rois: Operand,
    roi_indices: Operand,
    outsize: Any,
    spatial_scale: float,
    sampling_ratio: Any = None,
) -> Variable:
    """`roi_max_align_2d` with the mean of each bin. A sample outside the image counts as 0."""
    call = "roi_average_align_2d"
    inputs = _inputs(call, x, rois, roi_indices, spatial_scale)
    return ReadRegions(*_aligned(call, *inputs, outsize, sampling_ratio, True))(x)
