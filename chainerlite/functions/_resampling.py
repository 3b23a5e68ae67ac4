"""Reading images at other places than their pixels: resizing and spatial transformers."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._autograd import Op, Operand, Variable, as_variable
from chainerlite._autograd.indexing import Concat, GetItem
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import as_dtype
from chainerlite._kernels import resizing
from chainerlite._kernels.resizing import Taps
from chainerlite.backend._arrays import (
    Array,
    ArrayModule,
    Shape,
    get_array_module,
    on_its_device,
)
from chainerlite.backend._checks import describe, expect_floats, invalid, per_axis, refuse_removed
from chainerlite.functions._array import where
from chainerlite.functions._sliding import expect_images


class UnknownModeError(ValueError, AssertionError):
    """Chainer checks the mode with an ``assert``."""


class ResizeImages(Op):
    def __init__(self, taps: tuple[Taps, ...], transposed: tuple[Taps, ...]) -> None:
        self.taps = taps
        self.transposed = transposed

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return resizing.resize(x, self.taps)

    def vjp(self, gy: Operand) -> Any:
        return ResizeImages(self.transposed, self.taps).on(gy)


def _height_and_width(call: str, output_shape: Any, least: int) -> Shape:
    if not hasattr(output_shape, "__len__"):
        raise TypeError(f"{call}: output_shape must be (height, width), got {output_shape!r}")
    sizes = [int(n) if _is_whole_float(n) else n for n in output_shape]
    return per_axis(call, "output_shape", sizes, 2, least)


def _is_whole_float(size: Any) -> bool:
    """Scripts from Python 2 halve a size with ``/``, and NumPy used to take the result."""
    return isinstance(size, float | np.floating) and float(size).is_integer()


def resize_images(
    x: Operand, output_shape: Any, *, mode: str = "bilinear", align_corners: bool = True
) -> Variable:
    """Resizes images (N, C, H, W) to ``output_shape``, a height and a width.

    ``mode`` is "bilinear" or "nearest". The first lines up the centres of the corner pixels if
    ``align_corners`` is true, and the outer edges of the images if not.
    """
    call = "resize_images"
    if mode not in ("bilinear", "nearest"):
        raise UnknownModeError(f"{call}: mode must be 'bilinear' or 'nearest', got {mode!r}")
    (array,) = operands(call, x)
    expect_images(call, 2, array)
    sizes = zip(array.shape[2:], _height_and_width(call, output_shape, 1), strict=True)
    pairs = [resizing.resizing_taps(*each, mode, bool(align_corners)) for each in sizes]
    return ResizeImages(*zip(*pairs, strict=True))(x)


@on_its_device
def spatial_transformer_grid(theta: Operand, output_shape: Any, **removed: Any) -> Variable:
    """Moves a regular grid over [-1, 1] by affine maps ``theta`` (N, 2, 3).

    The result (N, 2, height, width) holds ``theta @ (x, y, 1)``, with x to the right and y down.
    """
    call = "spatial_transformer_grid"
    refuse_removed(call, removed)
    (array,) = operands(call, theta)
    expect_floats(call, theta=array)
    if array.shape[1:] != (2, 3):
        raise invalid(call, "theta of shape (batch, 2, 3)", describe(theta=array))
    height, width = _height_and_width(call, output_shape, 0)
    points = np.ones((3, height, width), array.dtype)
    points[0], points[1] = np.linspace(-1, 1, width), np.linspace(-1, 1, height)[:, None]
    columns = get_array_module(array).asarray(points.reshape(3, height * width))
    grid = as_variable(theta).reshape(2 * len(array), 3) @ columns
    return grid.reshape(len(array), 2, height, width)


def _neighbours(coordinates: Variable, size: int) -> tuple[Array, Variable]:
    """Returns the pixel on each side (2, ...) of coordinates, and how far they lie past the first.

    Pixels count from 1, so 0 and ``size + 1`` are the zeros around the image.
    """
    xp = get_array_module(coordinates)
    # An identity map lands on the pixels, where rounding picks the slope: keep Chainer's order.
    position = (coordinates + 1) * (size - 1) / 2 + 1
    value = position.array
    low = xp.floor(xp.fmin(xp.fmax(value, 0), size))  # a NaN must still give an index
    position = where((value > 0) & (value < size + 1), position, value.clip(0, size + 1))
    return xp.stack([low, low + 1]).astype(np.intp), position - low


@on_its_device
def spatial_transformer_sampler(x: Operand, grid: Operand, **removed: Any) -> Variable:
    """Reads images (N, C, H, W) bilinearly at the points of ``grid`` (N, 2, height, width).

    A point is (x, y), where -1 and 1 are the centres of the outer pixels. Zeros lie beyond them.
    """
    call = "spatial_transformer_sampler"
    refuse_removed(call, removed)
    images, points = operands(call, x, grid)
    expect_floats(call, x=images, grid=points)
    expect_images(call, 2, images)
    if points.ndim != 4 or points.shape[:2] != (len(images), 2):
        needs = "a grid of shape (batch, 2, height, width)"
        raise invalid(call, needs, describe(x=images, grid=points))
    xp, (batch, channels, height, width) = get_array_module(images), images.shape
    wide = np.promote_types(images.dtype, np.float32)
    x, grid = as_dtype(x, wide), as_dtype(grid, wide)
    columns, right = _neighbours(grid[:, 0], width)
    rows, down = _neighbours(grid[:, 1], height)

    # A table with a line for each pixel, and a last one of zeros for all that lies outside.
    count = batch * height * width
    table = x.transpose(0, 2, 3, 1).reshape(count, channels)
    table = Concat(0)(table, xp.zeros((1, channels), wide))
    lines = np.full((batch, height + 2, width + 2), count)
    lines[:, 1:-1, 1:-1] = np.arange(count).reshape(batch, height, width)
    starts = (xp.arange(batch)[:, None, None] * (height + 2) + rows) * (width + 2)
    corners = xp.asarray(lines).take(starts[:, None] + columns)

    def between(index: Array) -> Variable:
        first, second = (GetItem((each,))(table) for each in index)
        return first + (second - first) * right[..., None]

    top, bottom = map(between, corners)
    y = top + (bottom - top) * down[..., None]
    return as_dtype(y.transpose(0, 3, 1, 2), images.dtype)
