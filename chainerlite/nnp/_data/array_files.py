"""Reads an image or a ``.npy`` file, as a dataset or a command names it."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite.nnp._errors import blaming
from chainerlite.utils._optional import image_module

_IMAGE_FORMATS = "PNG", "JPEG", "BMP", "GIF", "TIFF", "PPM"  # Pillow runs a program for some others
IMAGE_SUFFIXES = ".png", ".jpg", ".jpeg", ".bmp", ".dib", ".gif", ".tif", ".tiff", ".pgm", ".ppm"


def map_npy(path: Any) -> np.ndarray:
    """Maps the file, so that its header cannot claim more than there is."""
    with blaming(str(path), Exception):  # NumPy's parser of headers raises many kinds
        return np.asarray(np.lib.format.open_memmap(path, "r"))


def read_image(path: Any, scales: bool = True) -> np.ndarray:
    """Returns float32 (channel, height, width), RGB or grey. ``scales`` brings it to [0, 1]."""
    pillow = image_module("reading images")
    # Pillow's decoders raise many kinds of error for a damaged file.
    with blaming(str(path), Exception), pillow.open(path, formats=_IMAGE_FORMATS) as image:
        if image.mode.startswith(("I", "F")):
            pixels, white = np.array(image, np.float32), 1 if image.mode == "F" else 65535
        else:
            mode = "L" if image.mode in ("1", "L", "LA") else "RGBA"
            pixels, white = np.array(image.convert(mode), np.float32), 255
    pixels = pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)[:3]
    return np.ascontiguousarray(pixels / white if scales else pixels)
