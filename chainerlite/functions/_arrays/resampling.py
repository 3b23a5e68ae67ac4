"""Reading images at other places than their pixels: resizing and spatial transformers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from chainerlite._autograd import Derived, Op, Operand, Variable, as_variable
from chainerlite._autograd.indexing import Concat, get_item
from chainerlite._autograd.masking import Weighted
from chainerlite._autograd.op import named_operands, operands
from chainerlite._autograd.shaping import Detach, Reshape, as_dtype, as_wide
from chainerlite._errors import (
    describe,
    expect_floats,
    expect_same_shape,
    invalid,
    per_axis,
    refuse_removed,
)
from chainerlite._kernels import resizing
from chainerlite._kernels.resizing import Taps
from chainerlite.backend._arrays import Array, ArrayModule, Shape, get_array_module, on_its_device
from chainerlite.functions._arrays.joining import where
from chainerlite.functions._mathematics.elementwise import clip
from chainerlite.functions._sliding import expect_images


class UnknownModeError(ValueError, AssertionError):
    """Chainer checks the mode with an ``assert``."""


class ResizeImages(Op):
    """``taps_of(size, out_size, *rule)`` gives the taps for an axis, and their transpose."""

    def __init__(
        self,
        taps_of: Callable[..., tuple[Taps, Taps]],
        sizes: Iterable[tuple[int, int]],
        rule: tuple[Any, ...],
        transposed: bool = False,
    ) -> None:
        self.taps_of, self.sizes = taps_of, tuple(sizes)
        self.rule, self.transposed = rule, transposed

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        taps = [self.taps_of(*pair, *self.rule)[self.transposed] for pair in self.sizes]
        return resizing.resize(x, tuple(taps))

    def vjp(self, gy: Operand) -> Any:
        return ResizeImages(self.taps_of, self.sizes, self.rule, not self.transposed).on(gy)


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
    """Resizes images to a given height and width.

    Along an axis that goes from n pixels to m, pixel i of the result is read at::

        bilinear, with align_corners:  i * (n - 1) / (m - 1)
        bilinear, without:             (i + 0.5) * n / m - 0.5
        nearest:                       floor(i * n / m)

    Images that shrink are not smoothed first.

    Args:
        x: Images, (N, C, H, W).
        output_shape: The pair (out_h, out_w). The result is (N, C, out_h, out_w).
        mode: "bilinear" or "nearest".
        align_corners: Whether the bilinear mode lines up the centres of the corner pixels. If not,
            it lines up the outer edges of the images.
    """
    call = "resize_images"
    if mode not in ("bilinear", "nearest"):
        raise UnknownModeError(f"{call}: mode must be 'bilinear' or 'nearest', got {mode!r}")
    (array,) = operands(call, x)
    expect_images(call, 2, array)
    sizes = zip(array.shape[2:], _height_and_width(call, output_shape, 1), strict=True)
    return ResizeImages(resizing.resizing_taps, sizes, (mode, bool(align_corners)))(x)


@on_its_device
def spatial_transformer_grid(theta: Operand, output_shape: Any, **removed: Any) -> Variable:
    """Makes the points at which `spatial_transformer_sampler` reads, from affine maps.

    Each pixel of the output has coordinates x and y, which run evenly from -1 to 1, to the right
    and down. Its point is ``theta[n] @ (x, y, 1)`` (Jaderberg et al., 2015).

    Args:
        theta: A map for each image, (N, 2, 3). The identity is ``[[1, 0, 0], [0, 1, 0]]``.
        output_shape: The pair (out_h, out_w). The result is (N, 2, out_h, out_w).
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


class Lerp(Op):
    """Goes a fraction of the way from ``a`` to ``b``. At either end the other does not count."""

    check = Op.accept

    def compute(self, xp: ArrayModule, a: Array, b: Array, fraction: Array) -> Array:
        return Weighted().on(1 - fraction, a) + Weighted().on(fraction, b)

    def vjp(self, gy: Operand, a: Operand, b: Operand, fraction: Operand) -> Any:
        with np.errstate(invalid="ignore"):
            slope = Weighted().on(gy, b - a) if self._needs_grad[2] else None
        if not (self._needs_grad[0] or self._needs_grad[1]):
            return None, None, slope
        gb = gy * fraction
        return gy - gb, gb, slope


def linear_interpolate(p: Operand, x: Operand, y: Operand) -> Variable:
    """Blends two arrays element by element, by ``p * x + (1 - p) * y``.

    The shares ``p``, the values ``x`` and ``y``, and the result all have one shape.
    """
    arrays = named_operands("linear_interpolate", p=p, x=x, y=y)
    expect_floats("linear_interpolate", **arrays)
    expect_same_shape("linear_interpolate", **arrays)
    return as_dtype(Lerp()(*map(as_wide, (y, x, p))), x.dtype)


def _neighbours(xp: ArrayModule, position: Array, size: int, border: int) -> tuple[Array, ...]:
    """Returns the whole part of a position, and the pixels on its two sides."""
    whole = xp.floor(xp.fmax(position, -2))  # a NaN must still give an index
    before, last = whole.astype(np.intp) + border, size - 1 + 2 * border
    return whole, before.clip(0, last), (before + 1).clip(0, last)


def sample(
    images: Variable, positions: Sequence[Variable], zeros_around: bool, linear: bool = True
) -> Variable:
    """Reads (batch, *size, channel) at positions in pixels, a (batch, *points) for each axis.

    Around an image lie zeros, or else its edges repeat. The result is (batch, *points, channel).
    Unless ``linear``, a position takes the pixel at or before it. Exactly on a pixel, the slope
    is that toward the next.
    """
    xp, (batch, *size, channels), border = get_array_module(images), images.shape, int(zeros_around)
    count = batch * math.prod(size)
    table, lines = Reshape((count, channels))(images), xp.arange(count)
    if zeros_around:  # which are one more line of the table, as that is faster than padding
        table = Concat(0)(table, xp.zeros((1, channels), images.dtype))
        inside, lines = lines, xp.full((batch, *[n + 2 for n in size]), count)
        lines[:, *[slice(1, -1)] * len(size)] = inside.reshape(batch, *size)
    axes = []
    for position, n in zip(positions, size, strict=True):
        near = clip(position, -2.0, n + 1.0)  # beyond which nothing changes
        whole, *sides = Derived(_neighbours, size=n, border=border)(near)
        axes.append((n + 2 * border, sides, (near - whole)[..., None]))

    def read(places: Operand, axis: int) -> Variable:
        if axis == len(axes):
            return table[get_item(lines.ravel(), places)]
        n, sides, fraction = axes[axis]
        first = read(places * n + sides[0], axis + 1)
        if not linear:
            return first
        return Lerp()(first, read(places * n + sides[1], axis + 1), fraction)

    return read(xp.arange(batch).reshape(batch, *[1] * (positions[0].ndim - 1)), 0)


def _at_the_zeros(xp: ArrayModule, position: Array) -> Array:
    return position == -1


def _in_pixels(coordinates: Variable, size: int) -> Variable:
    """As in Chainer, a point has no slope once it reaches the zeros before the image."""
    # An identity map lands on the pixels, where rounding picks the slope. Chainer counts from 1.
    # A point beyond the clip is among the zeros either way, but could overflow.
    position = (clip(coordinates, -8.0, 8.0) + 1) * (size - 1) / 2 + 1 - 1
    return where(Derived(_at_the_zeros)(position), Detach(position.dtype)(position), position)


@on_its_device
def spatial_transformer_sampler(x: Operand, grid: Operand, **removed: Any) -> Variable:
    """Reads images at given points by bilinear interpolation (Jaderberg et al., 2015).

    Both the images and the points get gradients. The result is (N, C, out_h, out_w).

    Args:
        x: Images, (N, C, H, W). Zeros lie around them.
        grid: The points, (N, 2, out_h, out_w), such as `spatial_transformer_grid` makes. Channel 0
            counts to the right and channel 1 down, with -1 and 1 at the centres of the outer
            pixels.
    """
    call = "spatial_transformer_sampler"
    refuse_removed(call, removed)
    images, points = operands(call, x, grid)
    expect_floats(call, x=images, grid=points)
    expect_images(call, 2, images)
    if points.ndim != 4 or points.shape[:2] != (len(images), 2):
        needs = "a grid of shape (batch, 2, height, width)"
        raise invalid(call, needs, describe(x=images, grid=points))
    x, grid = as_wide(x), as_wide(grid)
    positions = [_in_pixels(grid[:, 1], x.shape[2]), _in_pixels(grid[:, 0], x.shape[3])]
    y = sample(x.transpose(0, 2, 3, 1), positions, zeros_around=True)
    return as_dtype(y.transpose(0, 3, 1, 2), images.dtype)
