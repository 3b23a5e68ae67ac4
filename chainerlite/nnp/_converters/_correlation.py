"""Sums over a window whose weights, or whose shape, differ from pixel to pixel."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
import operator

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._kernels.windows import Window
from chainerlite.backend._arrays import Shape
from chainerlite.functions._arrays.resampling import sample
from chainerlite.functions._poolings.windows import SumPooling
from chainerlite.functions._sliding import window_over
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._axes import on_images, split_at
from chainerlite.nnp._converters._settings import expect_few_steps, expect_shape, sizes, sliding
from chainerlite.nnp._converters._surrogates import truth
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter


def _deformed(
    x: Variable, offset: Variable, mask: Variable | None, window: Window, call: Call
) -> Variable:
    """Returns what each tap reads, as (batch, channel * tap, *out_size).

    ``offset`` is (batch * group, *ksize, 2, *size), and ``mask`` the same without the 2.
    """
    starts = [range(0, n * s, s) for n, s in zip(window.out_size, window.stride, strict=True)]
    if any(along[-1] >= n for along, n in zip(starts, window.size, strict=True)):
        raise NnpError(f"pad {window.pad} makes windows for which offset has no pixel")
    used = (..., *(slice(0, along[-1] + 1, along.step) for along in starts))
    positions = []
    for axis, shift in enumerate(F.separate(offset[used], 3)):
        taps = np.arange(window.ksize[axis]) * window.dilate[axis]
        regular = np.add.outer(taps, starts[axis]) - window.pad[axis]
        regular = np.expand_dims(regular, (1 - axis, 3 - axis)).astype(x.dtype)
        positions.append(shift + call.device.send(regular))
    images = F.moveaxis(F.reshape(x, (len(offset), -1, *window.size)), 1, -1)
    # A tap on the padding itself has no gradient, though it is a hair from touching the image.
    weight = truth("greater", positions[0], -1) * truth("greater", positions[1], -1)
    weight = weight if mask is None else mask[used] * weight
    read = sample(images, positions, zeros_around=True) * weight[..., None]
    return F.reshape(F.moveaxis(read, -1, 1), (len(x), -1, *window.out_size))


@converter("DeformableConvolution")
def deformable_convolution(
    x: Variable,
    W: Variable,
    offset: Variable,
    mask: Variable | None = None,
    b: Variable | None = None,
    *,
    base_axis: int,
    pad: Shape,
    stride: Shape,
    dilation: Shape,
    group: int,
    deformable_group: int,
    channel_last: bool,
    call: Call,
) -> Variable:
    """Offsets and masks have the size of ``x``. A window takes those where its stride puts it."""
    if b is None and mask is not None and mask.ndim == 1:
        mask, b = None, mask
    batch, image = split_at(x, base_axis)
    if len(image) != 3 or W.ndim != 4:
        raise NnpError(
            f"needs two spatial axes in the weight, and in x after base_axis {base_axis}"
        )
    filters, groups = F.moveaxis(W, -1, 1) if channel_last else W, deformable_group or 1
    size, channels = (image[:2], image[2]) if channel_last else (image[1:], image[0])
    if groups < 1 or channels % groups:
        raise NnpError(f"deformable_group must divide the {channels} channels, got {groups}")

    def by_tap(name: str, given: Variable, *each: int) -> Variable:
        count = groups * math.prod(each)
        shape = (*batch, *size, count) if channel_last else (*batch, count, *size)
        expect_shape(name, given, shape)
        return F.reshape(F.moveaxis(given, -1, -3) if channel_last else given, (-1, *each, *size))

    def convolved(images: Variable) -> Variable:
        ksize, (steps, border, gaps) = filters.shape[2:], sliding(2, stride, pad, dilation)
        window = window_over("convolution", images, ksize, steps, border, False, gaps)
        weights = None if mask is None else by_tap("a mask", mask, *ksize)
        columns = _deformed(images, by_tap("an offset", offset, *ksize, 2), weights, window, call)
        return F.convolution_2d(
            columns, F.reshape(filters, (len(W), -1, 1, 1)), b, groups=group or 1
        )

    return on_images(convolved, x, base_axis, channel_last)


@converter("AdaptiveSeparableConvolution")
def adaptive_separable_convolution(
    x: Variable, vertical: Variable, horizontal: Variable
) -> Variable:
    if not x.ndim == vertical.ndim == horizontal.ndim == 4:
        raise NnpError("needs three inputs with 4 axes each")
    rows, columns = vertical.shape[1], horizontal.shape[1]
    height, width = x.shape[2] - rows + 1, x.shape[3] - columns + 1
    for kernel in vertical, horizontal:
        if (len(kernel), *kernel.shape[2:]) != (len(x), height, width):
            raise NnpError(f"needs kernels of shape ({len(x)}, taps, {height}, {width})")
    down, across = (F.separate(kernel[:, :, None], 1) for kernel in (vertical, horizontal))
    shifted = [x[..., j : j + width] for j in range(columns)]

    def row(i: int) -> Variable:
        terms = (a[:, :, i : i + height] * k for a, k in zip(shifted, across, strict=True))
        return functools.reduce(operator.add, terms) * down[i]

    return functools.reduce(operator.add, map(row, range(rows)))


def _overlapping(size: int, shift: int, step: int) -> tuple[range, tuple[int, int]]:
    """Returns the displacements that leave some overlap, and how many others lie on each side."""
    every = range(-shift, shift + 1, step)
    kept = every[bisect.bisect_right(every, -size) : bisect.bisect_left(every, size)]
    kept = kept or every[:1]  # one that reads only zeros keeps the result in the graph
    before = every.index(kept[0])
    return kept, (before, len(every) - before - len(kept))


@converter("PatchCorrelation")
def patch_correlation(
    x1: Variable,
    x2: Variable,
    *,
    patch: Shape,
    shift: Shape,
    patch_step: Shape,
    shift_step: Shape,
    padding: Shape,
    call: Call,
) -> Variable:
    if x1.ndim != 4 or x1.shape != x2.shape:
        raise NnpError("needs two inputs of one shape (batch, height, width, channel)")
    size, padding = x1.shape[1:3], sizes("padding", padding, 4, 0)
    patch, patch_step = sizes("patch", patch, 2, 1), sizes("patch_step", patch_step, 2, 1)
    shift, shift_step = sizes("shift", shift, 2, 0), sizes("shift_step", shift_step, 2, 1)
    padded = size[0] + sum(padding[:2]), size[1] + sum(padding[2:])
    out_size = tuple((n - k) // s + 1 for n, k, s in zip(padded, patch, patch_step, strict=True))
    if min(out_size) < 1:
        raise NnpError(f"patch {patch} does not fit in a padded size of {padded}")
    counts = [2 * n // step + 1 for n, step in zip(shift, shift_step, strict=True)]
    call.shape((len(x1), *padded, *counts))
    call.shape((*out_size, *patch))
    expect_few_steps("patch", math.prod(patch), math.prod(size))

    (rows, above), (columns, beside) = map(_overlapping, size, shift, shift_step)
    height, width = size
    reach = [min(n, most) for n, most in zip(size, shift, strict=True)]
    x2 = F.pad(x2, [(0, 0), *((n, n) for n in reach), (0, 0)], "constant")
    products = []
    for down, right in itertools.product(rows, columns):
        top, left = max(reach[0] + down, 0), max(reach[1] + right, 0)
        products.append(F.sum(x1 * x2[:, top : top + height, left : left + width], 3))
    window = Window(size, out_size, patch, patch_step, padding[::2], (1, 1))
    y = F.moveaxis(SumPooling(window)(F.stack(products, 1)), 1, -1)
    y = F.reshape(y, (len(y), *out_size, len(rows), len(columns)))
    return F.pad(y, [(0, 0)] * 3 + [above, beside], "constant") if any(above + beside) else y
