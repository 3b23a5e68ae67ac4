"""``nnabla.utils.image_utils``, by Pillow. Sizes are (width, height)."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from chainerlite._errors import expect_choice
from chainerlite._io.files import replacing
from chainerlite._io.images import image_module, read_image


def imread(
    path: Any,
    grayscale: bool = False,
    size: tuple[int, int] | None = None,
    interpolate: str = "bilinear",
    channel_first: bool = False,
    as_uint16: bool = False,
    num_channels: int = -1,
) -> np.ndarray:
    expect_choice("imread", "num_channels", num_channels, -1, *((0, 1) if grayscale else ()), 3, 4)
    expect_choice("imread", "as_uint16", as_uint16, False)
    image = read_image(path)
    if image.mode.startswith(("I", "F")):
        raise ValueError(f"imread: needs 8 bits a channel, got {path!r} of mode {image.mode}")
    own = {"P": "RGBA" if "transparency" in image.info else "RGB"}.get(image.mode, image.mode)
    mode = "L" if grayscale else {3: "RGB", 4: "RGBA"}.get(num_channels, own)
    pixels = np.array(image.convert(mode)).astype(np.uint8)
    if grayscale and num_channels > 0:
        pixels = np.dstack([pixels] * num_channels)
    pixels = pixels if size is None else imresize(pixels, size, interpolate)
    return np.moveaxis(pixels, 2, 0) if channel_first and pixels.ndim == 3 else pixels


def _channels_last(call: str, img: np.ndarray, channel_first: bool) -> np.ndarray:
    if np.ndim(img) not in (2, 3):
        raise ValueError(f"{call}: needs an image with 2 or 3 axes, got shape {np.shape(img)}")
    return np.moveaxis(img, 0, 2) if channel_first and img.ndim == 3 else np.atleast_3d(img)


def imresize(
    img: np.ndarray,
    size: tuple[int, int],
    interpolate: str = "bilinear",
    channel_first: bool = False,
) -> np.ndarray:
    pillow, pixels = image_module("imresize"), _channels_last("imresize", img, channel_first)
    methods = {each.name.lower(): each for each in pillow.Resampling}
    expect_choice("imresize", "interpolate", interpolate, *methods)
    if pixels.dtype == np.uint8 and pixels.shape[2] in (3, 4):
        parts = [pixels]
    else:
        parts = list(np.moveaxis(pixels if pixels.dtype == np.uint8 else pixels.astype("f"), 2, 0))
    y = np.dstack([pillow.fromarray(x).resize(tuple(size), methods[interpolate]) for x in parts])
    y = y.astype(np.uint16) if img.dtype == np.uint16 else y
    return y[..., 0] if img.ndim == 2 else np.moveaxis(y, 2, 0) if channel_first else y


def imsave(
    path: Any,
    img: np.ndarray,
    channel_first: bool = False,
    as_uint16: bool = False,
    auto_scale: bool = True,
) -> None:
    expect_choice("imsave", "as_uint16", as_uint16, False)
    pillow, pixels = image_module("imsave"), _channels_last("imsave", img, channel_first)
    if pixels.dtype != np.uint8:
        if not (auto_scale and 0 <= pixels.min() <= pixels.max() <= 1):
            got = f"{pixels.dtype} from {pixels.min()} to {pixels.max()}"
            raise ValueError(f"imsave: needs uint8, or 0 to 1 with auto_scale, got {got}")
        pixels = (pixels.astype("f") * 255).astype(np.uint8)
    if not (kind := pillow.registered_extensions().get(os.path.splitext(path)[1].lower())):
        raise ValueError(f"imsave: needs an image's extension such as .png, got {path!r}")
    with replacing(path) as file:
        pillow.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, kind)
