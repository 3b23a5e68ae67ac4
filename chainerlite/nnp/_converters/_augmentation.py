"""ImageAugmentation: a random view of each image, in random light."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._autograd.op import Derived
from chainerlite.backend._arrays import Array, ArrayModule, Shape
from chainerlite.configuration import config
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._settings import sizes
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter, declare


def _log(field: str, factor: float) -> float:
    """A factor that was left out changes nothing, where nnabla would give NaN."""
    if not 0 <= factor < math.inf:
        raise NnpError(f"{field} must be a positive number, got {factor}")
    return math.log(factor or 1)


def _out_size(shape: Shape, given: Shape) -> Shape:
    """Checks the field ``shape``. One with the batch axis in it serves any batch size."""
    kept = min(len(shape), len(given) - 1)
    if not 2 <= len(shape) <= len(given) or shape[-kept:-2] != given[-kept:-2]:
        raise NnpError(
            f"shape must be the last axes of x with another height and width, got {shape}"
        )
    return sizes("shape", shape[-2:], 2, 1)


def _offsets(size: Shape, bend: Array | None, dtype: Any, xp: Any) -> list[Array]:
    """Returns how far below and right of the centre each pixel looks, through a radial lens."""
    down, right = (xp.arange(n, dtype=dtype) - n / 2 for n in size)
    down = down[:, None]
    if bend is None:
        return [down + 0.5, right + 0.5]
    radius2 = (down * (2 / size[0])) ** 2 + (right * (2 / size[1])) ** 2
    lens = (1 + bend * radius2) / (1 + bend)
    return [down * lens + 0.5, right * lens + 0.5]


def read_between(xp: ArrayModule, images: Array, rows: Array, columns: Array) -> Array:
    """Interpolates (image, channel, height, width) at (image, 1, *size), with repeating edges.

    One set of places may serve all the images.

    A plane at a time, this is several times faster than the differentiable warps for few channels.
    """
    count, channels, height, width = images.shape
    rows, columns = xp.fmin(xp.fmax(rows, 0), height - 1), xp.fmin(xp.fmax(columns, 0), width - 1)
    top, left = xp.floor(rows), xp.floor(columns)
    down, right = rows - top, columns - left
    corner = top.astype(np.intp) * width + left.astype(np.intp)
    corner = corner + xp.arange(count).reshape(count, 1, 1, 1) * (channels * height * width)
    below, beside = corner + (down > 0) * width, right > 0
    places, flat, planes = (corner, corner + beside, below, below + beside), images.ravel(), []
    for channel in range(channels):
        a, b, c, d = (flat[channel * height * width :].take(each) for each in places)
        upper = a + (b - a) * right
        planes.append(upper + (c + (d - c) * right - upper) * down)
    return xp.concatenate(planes, 1)


declare("ImageAugmentation", draws_only_in_training=True)


@converter("ImageAugmentation")
def image_augmentation(
    x: Variable,
    *,
    shape: Shape,
    pad: Shape,
    min_scale: float,
    max_scale: float,
    angle: float,
    aspect_ratio: float,
    distortion: float,
    flip_lr: bool,
    flip_ud: bool,
    brightness: float,
    brightness_each: bool,
    contrast: float,
    contrast_center: float,
    contrast_each: bool,
    noise: float,
    seed: int,
    call: Call,
) -> Variable:
    """As in nnabla, ``x`` gets no gradient.

    With ``config.train`` off each draw is the middle of its range, there is no noise, and the
    scale is 1 unless the file fixes it.
    """
    out_size, pad = _out_size(shape, x.shape), sizes("pad", pad, 2, 0)
    result = call.shape((*x.shape[:-2], *out_size))
    channels, *size = (1, *x.shape)[-3:]
    count = math.prod(x.shape[:-3])
    random = call.random(seed) if config.train else None

    def spread(reach: float, each: int = 1) -> np.ndarray:
        """Draws within ``reach`` of 0, for every image or for each of its channels."""
        drawn = (count, each, 1, 1)
        return np.zeros((1, 1, 1, 1)) if random is None else random.uniform(-1, 1, drawn) * reach

    def sent(values: np.ndarray) -> Array:
        return call.device.send(values.astype(x.dtype))

    low, high = _log("min_scale", min_scale), _log("max_scale", max_scale)
    zoom = spread((high - low) / 2) + (low + high) / 2 * (config.train or low == high)
    stretch, turn = spread(_log("aspect_ratio", aspect_ratio) / 2), spread(angle)
    scales = np.exp(zoom - stretch), np.exp(zoom + stretch)
    flips = (np.where(spread(allowed) < 0, -1, 1) for allowed in (flip_ud, flip_lr))
    bend = sent(np.expm1(spread(distortion))) if distortion else None
    down, right = _offsets(out_size, bend, x.dtype, call.xp)
    positions = []
    turned = (np.cos(turn), np.sin(turn)), (-np.sin(turn), np.cos(turn))
    for n, m, p, scale, flip, (a, b) in zip(
        size, out_size, pad, scales, flips, turned, strict=True
    ):
        room = (n + 2 * p) * scale - m
        centre = ((0.5 + spread(0.5)) * room + (m - 1) / 2) / scale - p
        origin, a, b = (sent(each) for each in (centre, flip * a / scales[0], flip * b / scales[1]))
        positions.append(origin + a * down + b * right)
    y = Derived(read_between)(F.reshape(x, (count, channels, *size)), *positions)

    shift = spread(brightness, channels if brightness_each else 1)
    gain = np.exp(spread(_log("contrast", contrast), channels if contrast_each else 1))
    y = y * sent(gain) + sent((shift - contrast_center) * gain + contrast_center)
    if noise > 0 and random is not None:
        y += sent(random.standard_normal(y.shape) * (spread(noise / 2) + noise / 2))
    return F.reshape(y, result)
