"""Random crops, flips, shifts and erasures. Without ``config.train`` nothing is left to chance."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._errors import expect_choice, normalize_axis
from chainerlite.backend._arrays import Array, Shape
from chainerlite.configuration import config
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._axes import split_at
from chainerlite.nnp._converters._coordinates import grid, take, trailed
from chainerlite.nnp._converters._settings import expect_settings, for_last_axes
from chainerlite.nnp._converters._shaping import shifted
from chainerlite.nnp._converters._surrogates import straight_through
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter, declare

for _kind in "RandomCrop", "RandomFlip", "RandomShift", "RandomErase":
    declare(_kind, draws_only_in_training=True)


def _choices(counts: Shape, batch: Shape, seed: int, call: Call) -> list[Any]:
    """Draws a number below each axis's count, for each sample, to broadcast against them all.

    A batch axis has one draw for all the samples along it, so that none is lost or doubled.
    """
    random = call.random(seed)
    return [
        trailed(call.xp.asarray(random.randint(0, n, batch[:axis], np.int64)), len(counts))
        if n > 1
        else 0
        for axis, n in enumerate(counts)
    ]


@converter("RandomCrop")
def random_crop(x: Variable, *, shape: Shape, base_axis: int, seed: int, call: Call) -> Variable:
    shape = (*x.shape[: x.ndim - len(shape)], *call.shape(shape))
    if len(shape) != x.ndim or any(n > whole for n, whole in zip(shape, x.shape, strict=True)):
        raise NnpError(f"needs a shape that fits in the last axes of its input, got {shape}")
    batch = shape[: len(split_at(x, base_axis)[0])]
    spare = [whole - n for n, whole in zip(shape, x.shape, strict=True)]
    if not (config.train and any(spare)):
        return x[tuple(slice(m // 2, m // 2 + n) for m, n in zip(spare, shape, strict=True))]
    starts = _choices(tuple(m + 1 for m in spare), batch, seed, call)
    return take(x, [i + start for i, start in zip(grid(call.xp, shape), starts, strict=True)])


@converter("RandomFlip")
def random_flip(x: Variable, *, axes: Shape, base_axis: int, seed: int, call: Call) -> Variable:
    batch, _ = split_at(x, base_axis)
    chosen = {normalize_axis("axes", axis, x.ndim) for axis in axes}
    if not (config.train and chosen):
        return x
    flips = _choices(tuple(1 + (axis in chosen) for axis in range(x.ndim)), batch, seed, call)
    each_axis = zip(grid(call.xp, x.shape), flips, x.shape, strict=True)
    return take(x, [i + flip * (n - 1 - 2 * i) for i, flip, n in each_axis])


@converter("RandomShift")
def random_shift(
    x: Variable,
    *,
    shifts: Shape,
    border_mode: str,
    constant_value: float,
    base_axis: int,
    seed: int,
    call: Call,
) -> Variable:
    border_mode = border_mode or "constant"  # as in nnabla, though for Shift it is "nearest"
    expect_choice("RandomShift", "border_mode", border_mode, "nearest", "reflect", "constant")
    expect_settings(min(shifts, default=0) >= 0, "shifts of 0 or more", shifts)
    batch, reaches = split_at(x, base_axis)[0], for_last_axes("shifts", shifts, x)
    if not (config.train and any(reaches)):
        return x
    drawn = _choices(tuple(2 * reach + 1 for reach in reaches), batch, seed, call)
    amounts = [each - reach for each, reach in zip(drawn, reaches, strict=True)]
    return shifted(x, amounts, border_mode, constant_value)


def _stripes(random: Any, extents: np.ndarray, size: int) -> np.ndarray:
    """Places an interval of each extent on an axis, and marks the pixels that it covers.

    As in nnabla, the pixel at its end is included, so it is one longer than its extent.
    """
    lengths = np.minimum(extents, size).astype(np.int64)[..., None]
    offsets = np.arange(size) - random.randint(0, size - lengths + 1)
    return (offsets >= 0) & (offsets <= lengths)


@converter("RandomErase")
def random_erase(
    x: Variable,
    *,
    prob: float,
    area_ratios: tuple[float, float],
    aspect_ratios: tuple[float, float],
    replacements: tuple[float, float],
    n: int,
    share: bool,
    base_axis: int,
    seed: int,
    channel_last: bool,
    ste_fine_grained: bool,
    call: Call,
) -> Variable:
    """Erased pixels get their gradient too, unless ``ste_fine_grained``."""
    expect_settings(0 <= prob <= 1 and n >= 1, "prob from 0 to 1 and n of 1 or more", prob, n)
    for name, pair, least in (
        ("area_ratios", area_ratios, 0),
        ("aspect_ratios", aspect_ratios, 0),
        ("replacements", replacements, -math.inf),
    ):
        is_range = len(pair) == 2 and all(math.isfinite(end) and end >= least for end in pair)
        expect_settings(is_range, f"{name} with two finite ends from {least} up", pair)
    expect_settings(any(aspect_ratios), "aspect_ratios that are not both 0", aspect_ratios)
    batch, image = split_at(x, base_axis)
    if len(image) != 3:
        raise NnpError(f"needs the three axes of an image from base_axis {base_axis} on")
    if not config.train:
        return x
    channels, height, width = (image[-1], *image[:-1]) if channel_last else image
    random, patches = call.random(seed), (*batch, 1 if share else channels, n)
    call.shape((*patches, height + width))
    areas = random.uniform(*area_ratios, patches) * height * width
    aspects = random.uniform(*aspect_ratios, patches)
    rows = _stripes(random, np.sqrt(areas * aspects), height)
    columns = _stripes(random, np.sqrt(areas / aspects), width)
    rows &= random.random_sample((*patches, 1)) < prob
    erased: Array = call.constant(rows.swapaxes(-1, -2)) @ call.constant(columns) > 0
    erased = call.xp.moveaxis(erased, -3, -1) if channel_last else erased
    noise = call.xp.asarray(random.uniform(*replacements, x.shape), x.dtype)
    y = F.where(erased, noise, x)
    return y if ste_fine_grained else straight_through(x, y)
