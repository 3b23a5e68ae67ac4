"""Pooling over regions of interest: boxes in images, each cut into a fixed grid of bins.

The boxes are read on the host, and get no gradient.
"""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from chainerlite._autograd import Op, Operand, Saved, Variable
from chainerlite._autograd.op import operands
from chainerlite._errors import describe, expect_floats, invalid
from chainerlite._kernels import regions
from chainerlite._kernels.regions import Region, Side
from chainerlite.backend._arrays import Array, ArrayModule, Shape, to_host
from chainerlite.functions._sliding import expect_images


@dataclasses.dataclass(frozen=True)
class Bins:
    """How boxes are cut.

    Attributes:
        shape: That of the images.
        samples: For each axis, how many a bin has. None stands for whole pixels.
    """

    call: str
    shape: Shape
    outsize: Shape
    scale: Any
    mean: bool
    samples: tuple[int | None, ...] | None = None

    def regions(self, rois: np.ndarray, images: np.ndarray | None = None) -> list[Region]:
        """Without ``images``, the boxes are those of Fast R-CNN."""
        corners = (rois[:, [2, 1, 4, 3]] if images is None else rois).astype(float) * self.scale
        if len(bad := np.flatnonzero(~np.isfinite(corners).all(1))):
            got = f"NaN or infinity in rois[{bad[0]}]"
            raise ValueError(f"{self.call}: needs finite boxes, got {got}")
        corners = corners.round() if self.samples is None else corners
        if images is None:
            images, corners = rois[:, 0], corners + np.array([0, 0, 1, 1])
        found, lengths = [], np.maximum(corners[:, 2:] - corners[:, :2], 1)
        for box, image in enumerate(images.tolist()):
            if not 0 <= image < self.shape[0]:
                got = f"box {box} is in image {image:g}"
                raise IndexError(f"{self.call}: x has {self.shape[0]} images, but {got}")
            rows, columns = map(self._side, (0, 1), corners[box], lengths[box])
            if rows and columns:
                found.append(Region(box, int(image), rows, columns))
        return found

    def _side(self, axis: int, start: Any, length: Any) -> Side | None:
        cut = start, length, self.outsize[axis], self.shape[2 + axis], self.mean
        if self.samples is None:
            return regions.pooled_side(*cut)
        return regions.aligned_side(*cut, self.samples[axis])


class _OverRegions(Op):
    """The inputs after the first are the boxes' ``count`` arrays, and any picks of their maxima."""

    differentiable = 1
    check = Op.accept

    def __init__(self, bins: Bins, count: int) -> None:
        self.bins = bins
        self.count = count

    def located(self, given: Sequence[Array]) -> tuple[list[Array], list[Region], Any]:
        """Returns those inputs with copies of the boxes, their regions, and the picks."""
        boxes, picks = [to_host(each).copy() for each in given[: self.count]], given[self.count :]
        return [*boxes, *picks], self.bins.regions(*boxes), list(picks) or None

    def out_shape(self, rois: Array) -> Shape:
        return len(rois), self.bins.shape[1], *self.bins.outsize


class ReadRegions(_OverRegions):
    def compute(self, xp: ArrayModule, x: Array, *given: Array) -> Saved:
        inputs, found, picks = self.located(given)
        if self.bins.mean or picks:
            y = regions.read(x, found, self.out_shape(given[0]), picks)
            return Saved(y, (inputs, found, picks))
        empty = 0 if self.count == 1 else -math.inf
        y, picks = regions.max_pool(x, found, self.out_shape(given[0]), empty)
        return Saved(y, ([*inputs, *picks], found, picks))

    def vjp(self, gy: Operand, saved: Any) -> Any:
        return SpreadRegions(self.bins, self.count).on(gy, *saved[0])

    def fused_vjp(self, gy: Array, saved: Any) -> Any:
        return regions.spread(gy, saved[1], self.bins.shape, saved[2])


class SpreadRegions(_OverRegions):
    def compute(self, xp: ArrayModule, x: Array, *given: Array) -> Saved:
        inputs, found, picks = self.located(given)
        return Saved(regions.spread(x, found, self.bins.shape, picks), inputs)

    def vjp(self, gy: Operand, saved: Any) -> Any:
        y = ReadRegions(self.bins, self.count).on(gy, *saved)
        return y if self.bins.mean or saved[self.count :] else None  # no box was in an image


def _counts(call: str, name: str, value: Any, optional: bool = False) -> tuple[Any, ...]:
    """Returns a count for the rows and one for the columns. The exceptions are Chainer's."""
    pair = tuple(value) if isinstance(value, Iterable) else (value, value)
    given = [n for n in pair if not (optional and n is None)]
    wrong = not all(isinstance(n, numbers.Integral) and int(n) > 0 for n in given)
    if wrong or len(pair) != 2:
        kind = TypeError if wrong else ValueError
        raise kind(f"{call}: {name} must be a positive integer or two, got {value!r}")
    return tuple(n and int(n) for n in pair)


def _pool(
    call: str,
    x: Operand,
    boxes: tuple[Operand, ...],
    outsize: Any,
    scale: Any,
    mean: bool,
    samples: tuple[Any, ...] | None = None,
) -> Variable:
    array, rois, *indices = operands(call, x, *boxes)
    expect_floats(call, x=array)
    expect_images(call, 2, array)
    expect_floats(call, rois=rois)
    if rois.shape[1:] != (columns := 4 if indices else 5,):
        raise invalid(call, f"rois of shape (boxes, {columns})", describe(rois=rois))
    if indices and (indices[0].dtype.kind not in "iu" or indices[0].shape != (len(rois),)):
        needs = "an integer in roi_indices for each box"
        raise invalid(call, needs, describe(rois=rois, roi_indices=indices[0]))
    if not (isinstance(scale, numbers.Real) and float(scale) > 0):
        raise TypeError(f"{call}: spatial_scale must be a positive number, got {scale!r}")
    bins = Bins(call, array.shape, _counts(call, "outsize", outsize), float(scale), mean, samples)
    return ReadRegions(bins, len(boxes))(x, *boxes)


def roi_pooling_2d(
    x: Operand, rois: Operand, outh: int, outw: int, spatial_scale: float
) -> Variable:
    """Cuts each box into a grid of bins and takes their maxima, as in Fast R-CNN (Girshick, 2015).

    It is `roi_max_pooling_2d` with another format of the boxes. The result is (R, C, outh, outw),
    with 0 for a bin that lies outside its image.

    Args:
        x: Images or feature maps, (N, C, H, W).
        rois: R boxes as floats, (R, 5). A row is (image, x_min, y_min, x_max, y_max), and includes
            its last row and column of pixels. They get no gradient.
        outh, outw: The numbers of bins down and across.
        spatial_scale: The factor that turns the coordinates of a box into pixels of ``x``.
    """
    return _pool("roi_pooling_2d", x, (rois,), (outh, outw), spatial_scale, False)


def roi_max_pooling_2d(
    x: Operand, rois: Operand, roi_indices: Operand, outsize: Any, spatial_scale: float
) -> Variable:
    """Cuts each box, or region of interest, into a grid of bins and takes their maxima.

    The corners of a box are rounded to whole pixels, and a bin has all the pixels that it touches.
    The result is (R, C, out_h, out_w), with minus infinity for a bin that lies outside its image.

    Args:
        x: Images or feature maps, (N, C, H, W).
        rois: R boxes as floats, (R, 4). A row is (y_min, x_min, y_max, x_max). They get no
            gradient.
        roi_indices: For each box the number of its image, (R,).
        outsize: The number of bins, one integer or a pair (out_h, out_w).
        spatial_scale: The factor that turns the coordinates of a box into pixels of ``x``, such as
            1/16 after layers with a total stride of 16.
    """
    return _pool("roi_max_pooling_2d", x, (rois, roi_indices), outsize, spatial_scale, False)


def roi_average_pooling_2d(
    x: Operand, rois: Operand, roi_indices: Operand, outsize: Any, spatial_scale: float
) -> Variable:
    """Cuts each box into a grid of bins of whole pixels, and takes their means.

    The result is (R, C, out_h, out_w), with 0 for a bin that lies outside its image.

    Args:
        x, rois, roi_indices: The images (N, C, H, W), the boxes (R, 4) and the number of each box's
            image (R,), as in `roi_max_pooling_2d`.
        outsize: The number of bins, one integer or a pair (out_h, out_w).
        spatial_scale: The factor that turns the coordinates of a box into pixels of ``x``.
    """
    return _pool("roi_average_pooling_2d", x, (rois, roi_indices), outsize, spatial_scale, True)


def roi_max_align_2d(
    x: Operand,
    rois: Operand,
    roi_indices: Operand,
    outsize: Any,
    spatial_scale: float,
    sampling_ratio: Any = None,
) -> Variable:
    """Cuts each box into a grid of bins, and takes the maximum of bilinear samples in each.

    Unlike `roi_max_pooling_2d`, it does not round the boxes. The result is (R, C, out_h, out_w).
    Samples more than a pixel outside the image are left out, and a bin with no others gives minus
    infinity.

    Args:
        x, rois, roi_indices: The images (N, C, H, W), the boxes (R, 4) and the number of each box's
            image (R,), as in `roi_max_pooling_2d`.
        outsize: The number of bins, one integer or a pair (out_h, out_w).
        spatial_scale: The factor that turns the coordinates of a box into pixels of ``x``.
        sampling_ratio: The number of evenly spaced samples along each side of a bin, one integer or
            a pair. None takes the size of a bin in pixels, rounded up.
    """
    call = "roi_max_align_2d"
    samples = _counts(call, "sampling_ratio", sampling_ratio, optional=True)
    return _pool(call, x, (rois, roi_indices), outsize, spatial_scale, False, samples)


def roi_average_align_2d(
    x: Operand,
    rois: Operand,
    roi_indices: Operand,
    outsize: Any,
    spatial_scale: float,
    sampling_ratio: Any = None,
) -> Variable:
    """Cuts each box into a grid of bins, and takes the mean of bilinear samples in each.

    This is the RoIAlign of Mask R-CNN (He et al., 2017), which does not round the boxes. The result
    is (R, C, out_h, out_w). A sample more than a pixel outside the image counts as 0.

    Args:
        x, rois, roi_indices: The images (N, C, H, W), the boxes (R, 4) and the number of each box's
            image (R,), as in `roi_max_pooling_2d`.
        outsize: The number of bins, one integer or a pair (out_h, out_w).
        spatial_scale: The factor that turns the coordinates of a box into pixels of ``x``.
        sampling_ratio: The number of evenly spaced samples along each side of a bin, one integer or
            a pair. None takes the size of a bin in pixels, rounded up.
    """
    call = "roi_average_align_2d"
    samples = _counts(call, "sampling_ratio", sampling_ratio, optional=True)
    return _pool(call, x, (rois, roi_indices), outsize, spatial_scale, True, samples)
