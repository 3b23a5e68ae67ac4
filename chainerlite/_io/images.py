"""Reads image files and gives their pixels, with Pillow."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from chainerlite._io.optional import needing

# Pillow runs a program for some others.
FORMATS = "PNG", "JPEG", "BMP", "GIF", "TIFF", "PPM", "WEBP"
IMAGE_SUFFIXES = tuple(".png .jpg .jpeg .jfif .bmp .dib .gif .tif .tiff .pgm .ppm .webp".split())
IMAGE_KINDS = ", ".join(FORMATS)
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def image_module(purpose: str) -> Any:
    """Returns ``PIL.Image``."""
    with needing(purpose, "Pillow"):
        from PIL import Image
    return Image


def read_image(file: Any, formats: tuple[str, ...] | None = None, upright: bool = False) -> Any:
    """Decodes a path or a binary file object. ``upright`` turns a photo as a viewer would."""
    pillow = image_module("reading images")
    # Given a path, Pillow 13 maps a plain TIFF, and scrambles one that is tagged as turned.
    with contextlib.nullcontext(file) if hasattr(file, "read") else open(file, "rb") as source:
        (image := pillow.open(source, formats=formats)).load()
        if not upright or image.format == "TIFF":  # which Pillow has turned by itself
            return image
        from PIL import ImageOps

        return ImageOps.exif_transpose(image)


def on_white(image: Any) -> Any:
    """Returns an image with nothing transparent."""
    if image.mode in ("LA", "PA", "RGBA") or (
        "transparency" in image.info and image.mode in ("1", "L", "P", "RGB")
    ):
        pillow = image_module("reading images")
        return pillow.alpha_composite(
            pillow.new("RGBA", image.size, "white"), image.convert("RGBA")
        )
    return image


def as_viewed(image: Any, mode: str) -> np.ndarray:
    """Returns what a viewer shows, as bytes (channel, height, width) in one of the `MODES`."""
    if image.mode.startswith(("I", "F")):  # which Pillow would clip to 255
        levels = np.nan_to_num(np.asarray(image) * (255.0 if image.mode == "F" else 1 / 257))
        image = image_module("reading images").fromarray(levels.round().clip(0, 255).astype("u1"))
    return pixels_of(image if mode.endswith("A") else on_white(image), mode)


def pixels_of(image: Any, mode: str | None = None, size: Any = None, resample: Any = None) -> Any:
    """Returns (channel, height, width). ``size`` is Pillow's (width, height)."""
    if mode not in (None, image.mode):
        if image.mode == "P" and "transparency" in image.info:  # Pillow warns as it drops that
            image = image.convert("RGBA")
        image = image.convert(mode)
    return channels_first(np.asarray(image.resize(size, resample) if size else image))


def channels_first(pixels: np.ndarray) -> np.ndarray:
    return pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)
