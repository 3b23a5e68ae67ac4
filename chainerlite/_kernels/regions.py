"""Pooling over boxes in images, and its transpose.

A box is cut into bins, and a bin is the mean or the maximum of a grid of samples. Rows and
columns are independent, so two small matrices take a crop to all of its samples. The boxes go
one at a time, with all their channels, which bounds the memory by the largest crop.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainerlite._kernels.products import widened
from chainerlite._kernels.ranges import masked
from chainerlite._kernels.resizing import linear_taps
from chainerlite._kernels.windows import channels_first, channels_last
from chainerlite.backend._arrays import Array, get_array_module


class Side(NamedTuple):
    """How a box reads one axis of its image."""

    bins: slice  # those that are not empty
    pixels: slice  # those that are read
    weights: np.ndarray  # (bins, samples, pixels)
    sources: np.ndarray | None  # (bins, samples), if each sample is just one of the pixels


class Region(NamedTuple):
    """A box that is not empty."""

    box: int
    image: int
    rows: Side
    columns: Side


def _side(
    positions: np.ndarray, valid: np.ndarray, size: int, shares: np.ndarray | None
) -> Side | None:
    """Returns how to read the valid ones of positions (bins, samples), or None if there are none.

    With ``shares`` of the same shape, the samples of a bin are weighted and summed into one.
    """
    filled = np.flatnonzero(valid.any(1))
    if not len(filled):
        return None
    bins = slice(int(filled[0]), int(filled[-1]) + 1)
    positions, valid = positions[bins], valid[bins]
    # A sample that is left out repeats its neighbour, which changes no maximum.
    least = np.where(valid, positions, math.inf).min(1, keepdims=True)
    most = np.where(valid, positions, -math.inf).max(1, keepdims=True)
    sources, factors = linear_taps(positions.clip(least, most), size)
    pixels = slice(int(sources.min()), int(sources.max()) + 1)
    sources = sources - pixels.start
    weights = ((sources[..., None] == np.arange(sources.max() + 1)) * factors[..., None]).sum(0)
    if shares is not None:
        return Side(bins, pixels, (valid * shares[bins])[:, None] @ weights, None)
    return Side(bins, pixels, weights, sources[0] if len(sources) == 1 else None)


def pooled_side(start: int, length: int, bins: int, size: int, mean: bool) -> Side | None:
    """The samples of a bin are all the pixels that it touches."""
    edges = np.arange(bins + 1) * (length / bins)
    first = (np.floor(edges[:-1, None]) + start).clip(0, size)
    counts = (np.ceil(edges[1:, None]) + start).clip(0, size) - first
    steps = np.arange(counts.max())
    return _side(first + steps, steps < counts, size, 1 / np.maximum(counts, 1) if mean else None)


def aligned_side(
    start: float, length: float, bins: int, size: int, mean: bool, samples: int | None
) -> Side | None:
    """The samples are evenly spaced, and those more than a pixel outside the image are left out."""
    step = length / bins
    count, starts = float(samples or math.ceil(step)), start + np.arange(bins)[:, None] * step
    most = (size + 1) * count // step + 3 if step > size + 1 else count
    numbers = np.arange(min(most, count))
    if most < count:  # a huge box takes no more memory than its samples around the image
        numbers = numbers + np.floor((-1 - starts) * (count / step) - 0.5).clip(0, count - most)
    positions = starts + (numbers + 0.5) * step / count
    valid = (positions >= -1) & (positions <= size)
    return _side(positions, valid, size, np.full((bins, 1), 1 / count) if mean else None)


def _matrix(side: Side, like: Array) -> Array:
    matrix = side.weights.reshape(-1, side.weights.shape[-1])
    return get_array_module(like).asarray(matrix, like.dtype)


def _grid(region: Region) -> tuple[int, ...]:
    return *region.rows.weights.shape[:2], *region.columns.weights.shape[:2]


def _samples(images: Array, region: Region, is_finite: bool) -> Array:
    """Returns (row bins, samples, column bins, samples, channels) from channels-last images."""
    xp, (_, image, rows, columns) = get_array_module(images), region
    crop = images[image, rows.pixels, columns.pixels]
    if rows.sources is not None and columns.sources is not None:
        return crop[xp.asarray(rows.sources[..., None, None]), xp.asarray(columns.sources)]
    if is_finite:
        return _interpolated(crop, region)
    # In a product with a matrix, infinity and NaN would reach the samples that do not read them.
    samples = _interpolated(masked(crop, xp.isfinite(crop)), region)
    for value, places in (math.inf, ~(crop < math.inf)), (-math.inf, ~(crop > -math.inf)):
        reached = _interpolated(places.astype(crop.dtype), region) > 0
        with np.errstate(invalid="ignore"):  # NaN counts as both, whose sum is NaN
            samples += masked(xp.full_like(samples, value), reached)
    return samples


def _interpolated(crop: Array, region: Region) -> Array:
    height, width, channels = crop.shape
    lines = _matrix(region.rows, crop) @ crop.reshape(height, width * channels)
    samples = _matrix(region.columns, crop) @ lines.reshape(len(lines), width, channels)
    return samples.reshape(*_grid(region), channels)


def _is_finite(images: Array) -> bool:
    """It is a wait for a device, as reading the boxes was."""
    return bool(get_array_module(images).isfinite(images).all())


def _ranks(region: Region, like: Array) -> Array:
    """Numbers the samples of a bin downwards to 1, so that the first of equals ranks highest."""
    _, rows, _, columns = _grid(region)
    ranks = np.arange(rows * columns, 0, -1).astype(np.min_scalar_type(rows * columns))
    return get_array_module(like).asarray(ranks.reshape(rows, 1, columns, 1))


def _packed(x: Array) -> Array:
    return get_array_module(x).ascontiguousarray(widened(channels_last(x)))


def max_pool(
    x: Array, regions: Sequence[Region], shape: tuple[int, ...], empty: float
) -> tuple[Array, list[Array]]:
    """Returns the maxima (boxes, channels, rows, columns), and their ranks for each region."""
    images, picks = _packed(x), []
    is_finite = _is_finite(images)
    y = get_array_module(x).full((shape[0], *shape[2:], shape[1]), empty, x.dtype)
    for region in regions:
        samples = _samples(images, region, is_finite)
        best = samples.max(1).max(2)
        y[region.box, region.rows.bins, region.columns.bins] = best
        # NumPy's argmax is many times slower across the channels. A NaN gets the rank 0 of none.
        ranks = (samples == best[:, None, :, None]) * _ranks(region, x)
        picks.append(ranks.max(1, keepdims=True).max(3, keepdims=True))
    return channels_first(y), picks


def read(
    x: Array, regions: Sequence[Region], shape: tuple[int, ...], picks: list[Array] | None
) -> Array:
    """Returns the picked sample of each bin, or its only one, and 0 for an empty bin."""
    xp, images = get_array_module(x), _packed(x)
    y, is_finite = xp.zeros((shape[0], *shape[2:], shape[1]), x.dtype), _is_finite(images)
    for i, region in enumerate(regions):
        samples = _samples(images, region, is_finite)
        if picks is not None:
            samples = masked(samples, picks[i] == _ranks(region, x)).sum((1, 3), keepdims=True)
        y[region.box, region.rows.bins, region.columns.bins] = samples[:, 0, :, 0]
    return channels_first(y)


def spread(
    gy: Array, regions: Sequence[Region], shape: tuple[int, ...], picks: list[Array] | None
) -> Array:
    """The transpose of `read`, onto images of that shape."""
    values, channels = _packed(gy), shape[1]
    gx = get_array_module(gy).zeros((shape[0], *shape[2:], channels), values.dtype)
    for i, region in enumerate(regions):
        rows, columns = _matrix(region.rows, gx), _matrix(region.columns, gx)
        samples = values[region.box, region.rows.bins, None, region.columns.bins, None]
        if picks is not None:
            samples = samples * (picks[i] == _ranks(region, gx))
        lines = columns.T @ samples.reshape(len(rows), len(columns), channels)
        crop = gx[region.image, region.rows.pixels, region.columns.pixels]
        crop += (rows.T @ lines.reshape(len(rows), crop.shape[1] * channels)).reshape(crop.shape)
    return channels_first(gx).astype(gy.dtype, copy=False)
