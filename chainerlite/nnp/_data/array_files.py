"""Reads an image or a ``.npy`` file, as a dataset or a command names it."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite.backend._arrays import Shape
from chainerlite.nnp._errors import blaming
from chainerlite.utils._optional import image_module, opened_image

# Pillow runs a program for some others.
_IMAGE_FORMATS = "PNG", "JPEG", "BMP", "GIF", "TIFF", "PPM", "WEBP"
IMAGE_SUFFIXES = tuple(".png .jpg .jpeg .jfif .bmp .dib .gif .tif .tiff .pgm .ppm .webp".split())
IMAGE_KINDS = ", ".join(_IMAGE_FORMATS)


def map_npy(path: Any) -> np.ndarray:
    """Maps the file, so that its header cannot claim more than there is."""
    with blaming(str(path), Exception):  # NumPy's parser of headers raises many kinds
        return np.asarray(np.lib.format.open_memmap(path, "r"))


def read_image(path: Any, scales: bool = True, fit_to: Shape = ()) -> np.ndarray:
    """Returns float32 (channel, height, width), RGB or grey. ``scales`` brings it to [0, 1].

    If ``fit_to`` is the shape of an image, the result has that size, channels and layout, and
    shows what a viewer would. Otherwise it has the stored pixels, as in nnabla.
    """
    pillow, form = image_module("reading images"), _image_form(fit_to)
    # Pillow's decoders raise many kinds of error for a damaged file.
    with blaming(str(path), Exception), opened_image(path, _IMAGE_FORMATS) as image:
        is_grey = image.mode in ("1", "L", "LA") or form[:1] == (1,)
        image = _as_viewed(pillow, image) if form else image
        if image.mode.startswith(("I", "F")):
            white = 1 if image.mode == "F" else 65535
            image = pillow.fromarray(np.array(image, np.float32))
        else:
            if image.mode in ("P", "PA"):  # Pillow warns as it drops a palette's transparency
                image = image.convert("RGBA")
            white, image = 255, image.convert("L" if is_grey else "RGB")
        if form:
            image = image.resize((form[2], form[1]), pillow.Resampling.BILINEAR)
        pixels = np.atleast_3d(np.array(image, np.float32)).transpose(2, 0, 1)
    if form:
        pixels = np.broadcast_to(pixels, form)
        pixels = pixels if form == fit_to else pixels.transpose(1, 2, 0).reshape(fit_to)
    return np.array(pixels / white if scales else pixels, order="C")


def _as_viewed(pillow: Any, image: Any) -> Any:
    """Turns a photo upright, and puts what is transparent on white."""
    from PIL import ImageOps

    if image.format != "TIFF":  # which Pillow turns by itself, and 10.0 would then turn again
        image = ImageOps.exif_transpose(image)
    if image.mode in ("LA", "PA", "RGBA") or (
        "transparency" in image.info and image.mode in ("1", "L", "P", "RGB")
    ):
        white = pillow.new("RGBA", image.size, "white")
        return pillow.alpha_composite(white, image.convert("RGBA"))
    return image


def _image_form(shape: Shape) -> Shape:
    """Returns the (channel, height, width) that an example's shape stands for, or else ()."""
    forms = [(1, *shape)] if len(shape) == 2 else [shape, (*shape[-1:], *shape[:-1])]
    return next((s for s in forms if len(s) == 3 and s[0] in (1, 3) and min(s) > 0), ())


def resizing_cure(got: Shape, needed: Shape) -> str:
    """Returns the end of the message for an example of the wrong shape."""
    is_image = len(got) == 3 and got[0] in (1, 3) and bool(_image_form(needed))
    return "; --resize or Options(resize_images=True) fits images to it" * is_image
