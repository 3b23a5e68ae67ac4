"""Gives an image file the channels, the size and the layout that an input takes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._io.images import FORMATS, MODES, image_module, on_white, pixels_of, read_image
from chainerlite.backend._arrays import Shape
from chainerlite.nnp._data.forms import Form
from chainerlite.nnp._errors import blaming


def read_pixels(path: Any, form: Form) -> tuple[np.ndarray, int]:
    """Returns the pixels as they are stored, and what to divide them by.

    One that is resized shows what a viewer would. Any other has its values as nnabla reads them.
    """
    pillow, layouts = image_module("reading images"), _layouts(form.shape)
    resizes = form.resizes and bool(layouts)
    # Pillow's decoders raise many kinds of error for a damaged file.
    with blaming(path, Exception):
        image = read_image(path, FORMATS, upright=resizes)
        layout = next((s for s in layouts if resizes or s[1:] == image.size[::-1]), ())
        channels, white = layout[0] if layout else _own_channels(image, form.shape), 255
        size = layout[:0:-1] if resizes and layout[:0:-1] != image.size else None
        resample = pillow.Resampling.NEAREST if form.is_mask else pillow.Resampling.BILINEAR
        if image.mode.startswith(("I", "F")):
            white = 1 if image.mode == "F" else 65535
            pixels = pixels_of(pillow.fromarray(np.array(image, np.float32)), None, size, resample)
            pixels = pixels.repeat(channels, 0)
            pixels[-1] = white if channels % 2 == 0 else pixels[-1]
        elif form.is_mask and channels == 1 and image.mode == "1":
            white, pixels = 1, pixels_of(image, "L", size, resample) // 255
        elif form.is_mask and channels == 1 and image.mode == "P" and not form.scales:
            pixels = pixels_of(image, None, size, resample)  # the places in its palette
        else:
            is_bits = image.mode == "1" and not resizes
            image = on_white(image) if resizes and channels % 2 and not form.is_mask else image
            mode = "CMYK" if (image.mode, channels) == ("CMYK", 4) else MODES[channels]
            pixels = pixels_of(image, mode, size, resample) // (255 if is_bits else 1)
    if layout and layout != form.shape and len(form.shape) == 3:
        pixels = pixels.transpose(1, 2, 0)
    pixels = np.ascontiguousarray(pixels).reshape(form.shape if layout else pixels.shape)
    return pixels, white if form.scales else 1


def _own_channels(image: Any, shape: Shape) -> int:
    """A flat input takes all the channels or one. Otherwise it is grey or RGB."""
    if (size := math.prod(shape)) == (area := math.prod(image.size)) and shape:
        return 1
    if size == area * (bands := len(image.getbands())):
        return bands if shape else 1
    return 1 if image.mode.startswith(("1", "L", "I", "F")) else 3


def _layouts(shape: Shape) -> list[Shape]:
    """Returns each (channel, height, width) that a shape may stand for, the likeliest first."""
    ways = [(1, *shape)] if len(shape) == 2 else [shape, (*shape[-1:], *shape[:-1])]
    ways = [way for way in ways if len(way) == 3 and way[0] in MODES and min(way) > 0]
    return sorted(ways, key=lambda way: min(way[1:]) <= 4 < max(way[1:]) or way[0] == 2)


def is_image_shape(shape: Shape) -> bool:
    return bool(_layouts(shape))


def as_image(x: np.ndarray) -> Any:
    """Takes values from 0 to 255, in a shape that `is_image_shape`."""
    layout = _layouts(x.shape)[0]
    pixels = x.transpose(1, 2, 0) if layout == x.shape else np.atleast_3d(x)
    pixels = np.nan_to_num(pixels).round().clip(0, 255).astype(np.uint8)
    return image_module("writing images").fromarray(pixels[..., 0] if layout[0] == 1 else pixels)
