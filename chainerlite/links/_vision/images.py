"""Turns pictures into the input that networks trained in Caffe expect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite._errors import describe
from chainerlite._io.images import image_module, pixels_of
from chainerlite.configuration import get_dtype


def prepared(image: Any, size: Any, mean: Sequence[float]) -> np.ndarray:
    """Returns a picture as (3, height, width) in the order BGR, less the mean of each channel."""
    Image = image_module("prepare")
    if isinstance(image, np.ndarray):
        image = Image.fromarray(_pixels(image))
    elif not hasattr(image, "convert"):
        raise TypeError(f"prepare: needs a PIL image or a NumPy array, got {type(image).__name__}")
    bgr = pixels_of(image, "RGB", size)[::-1].astype(get_dtype())
    return bgr - np.array(mean, bgr.dtype)[:, None, None]


def _pixels(image: np.ndarray) -> np.ndarray:
    """Returns bytes in Pillow's layout."""
    planar = image.ndim == 3 and len(image) in (1, 3)
    pixels = image.transpose(1, 2, 0) if planar else image
    if pixels.ndim < 2 or pixels.shape[2:] not in [(), (1,), (2,), (3,), (4,)]:
        needs = "an image of shape (H, W), (H, W, channels) or (channels, H, W)"
        raise TypeError(f"prepare: needs {needs}, got {describe(image=image)}")
    return (pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).astype(np.uint8)


def crops(x: np.ndarray, size: int, oversample: bool) -> np.ndarray:
    """Returns the middle of square images, or ten crops of each.

    Those are the four corners and the middle, and then their mirror images.
    """
    far = x.shape[-1] - size
    corners = [(0, 0), (0, far), (far, 0), (far, far)] if oversample else []
    corners.append((far // 2, far // 2))
    views = [x[..., top : top + size, left : left + size] for top, left in corners]
    if oversample:
        views += [view[..., ::-1] for view in views]
    return np.stack(views, 1).reshape(-1, x.shape[1], size, size)
