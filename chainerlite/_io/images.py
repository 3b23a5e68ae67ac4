"""Reads image files and gives their pixels, with Pillow."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from chainerlite._io.optional import needing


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


def pixels_of(image: Any, mode: str | None = None, size: Any = None, resample: Any = None) -> Any:
    """Returns (channel, height, width). ``size`` is Pillow's (width, height)."""
    if mode not in (None, image.mode):
        if image.mode == "P" and "transparency" in image.info:  # Pillow warns as it drops that
            image = image.convert("RGBA")
        image = image.convert(mode)
    return channels_first(np.asarray(image.resize(size, resample) if size else image))


def channels_first(pixels: np.ndarray) -> np.ndarray:
    return pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)
