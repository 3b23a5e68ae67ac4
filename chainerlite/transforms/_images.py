"""Resizing, cropping, flipping and normalizing one example."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from chainerlite._errors import expect_choice, expect_count, per_axis
from chainerlite._io.images import as_viewed, image_module, pixels_of
from chainerlite.configuration import get_dtype
from chainerlite.dataset._nested import mapped
from chainerlite.transforms._transform import Transform

_Edit: TypeAlias = Callable[[np.ndarray], np.ndarray]


class _OnExample(Transform):
    """Takes an image, or a tuple, list or dictionary that has images of one size.

    An image is a PIL image, or an array (channel, height, width). An array (height, width) beside
    it is a map of labels, and goes with it. Anything else, such as a label, stays as it is.
    """

    _takes_tuples = True

    @property
    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def _edit_for(self, height: int, width: int) -> _Edit:
        """Makes any random draws, once for all the parts of an example."""
        raise NotImplementedError

    def apply_to(self, example: Any, *more: Any) -> Any:
        example = mapped(_as_array, (example, *more) if more else example)
        shapes = [x.shape for x in _leaves(example) if _is_planar(x)]
        images = [shape for shape in shapes if len(shape) == 3]
        is_channels_last = any(shape[2] <= 4 < shape[0] for shape in images)
        if not images or is_channels_last or len({s[-2:] for s in shapes}) > 1 or 0 in images[0]:
            got = [getattr(x, "shape", type(x).__name__) for x in _leaves(example)][:8]
            cure = "; pass image.transpose(2, 0, 1)" if is_channels_last else ""
            raise ValueError(
                f"{type(self).__name__}: needs PIL images or NumPy arrays (channel, height, width) "
                f"of one size, got {', '.join(map(str, got))}{cure}"
            )
        edit = self._edit_for(*images[0][1:])
        return mapped(lambda x: edit(x) if _is_planar(x) else x, example)


def _is_planar(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.ndim in (2, 3)


def _as_array(x: Any) -> Any:
    return as_viewed(x, "RGB") if hasattr(x, "getbands") else x


def _leaves(nest: Any) -> list[Any]:
    mapped((found := list[Any]()).append, nest)
    return found


def _resized(x: np.ndarray, height: int, width: int, interpolation: str) -> np.ndarray:
    """Bytes get the very values that Pillow gives an image."""
    if x.ndim == 2 or interpolation == "nearest":
        rows, columns = (
            (2 * np.arange(new) + 1) * old // (2 * new)
            for old, new in zip(x.shape[-2:], (height, width), strict=True)
        )
        return x[..., rows[:, None], columns]
    pillow = image_module("resizing images")
    size, resample = (width, height), pillow.Resampling[interpolation.upper()]
    if x.dtype == np.uint8 and len(x) == 3:
        return np.array(pixels_of(pillow.fromarray(x.transpose(1, 2, 0)), None, size, resample))
    planes = x if x.dtype == np.uint8 else x.astype(np.float32, copy=False)
    y = np.stack([np.asarray(pillow.fromarray(plane).resize(size, resample)) for plane in planes])
    return y.astype(x.dtype, copy=False) if x.dtype.kind == "f" else y


def _checked_interpolation(call: str, name: str) -> str:
    expect_choice(call, "interpolation", name, "nearest", "bilinear", "bicubic", "lanczos")
    return name


class Resize(_OnExample):
    """Scales an image, with Pillow.

    uint8 and floating-point images keep their dtype. Others become float32 if they are
    interpolated.

    Args:
        size: A pair (height, width), or the length of the shorter side. The longer side then keeps
            the image's proportions, rounded down.
        interpolation: "nearest", "bilinear", "bicubic" or "lanczos". A map of labels always takes
            the nearest value.

    >>> chainer.transforms.Resize(32)(np.zeros((3, 64, 96), np.uint8)).shape
    (3, 32, 48)
    """

    def __init__(self, size: Any, interpolation: str = "bilinear") -> None:
        pair = per_axis("Resize", "size", size, 2, 1)
        self.size = pair if np.ndim(size) else pair[0]
        self.interpolation = _checked_interpolation("Resize", interpolation)

    def _edit_for(self, height: int, width: int) -> _Edit:
        size, shorter = self.size, min(height, width)
        if isinstance(size, int):
            size = size * height // shorter, size * width // shorter
        return lambda x: _resized(x, size[0], size[1], self.interpolation)


class _Crop(_OnExample):
    size: tuple[int, ...]
    padding = 0

    def _start(self, spare: int) -> int:
        raise NotImplementedError

    def _edit_for(self, height: int, width: int) -> _Edit:
        (rows, columns), pad = self.size, self.padding
        if rows > height + 2 * pad or columns > width + 2 * pad:
            raise ValueError(
                f"{type(self).__name__}: needs an image of at least {self.size} with any padding, "
                f"got {(height, width)}; put a Resize first"
            )
        top, left = self._start(height + 2 * pad - rows), self._start(width + 2 * pad - columns)

        def crop(x: np.ndarray) -> np.ndarray:
            if pad:
                x = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(pad, pad)] * 2, "reflect")
            return x[..., top : top + rows, left : left + columns].copy("K")

        return crop


class CenterCrop(_Crop):
    """Takes the middle of an image.

    ``size`` is the side of a square, or a pair (height, width). A smaller image is a ValueError.
    """

    def __init__(self, size: Any) -> None:
        self.size = per_axis("CenterCrop", "size", size, 2, 1)

    def _start(self, spare: int) -> int:
        return round(spare / 2)


class RandomCrop(_Crop):
    """Takes a part of an image, at a position that is drawn uniformly.

    Args:
        size: The side of a square, or a pair (height, width). An image that is smaller even with
            its padding is a ValueError.
        padding: The number of pixels that are first added on each side, by mirroring the image.
    """

    def __init__(self, size: Any, padding: int = 0) -> None:
        self.size = per_axis("RandomCrop", "size", size, 2, 1)
        self.padding = expect_count("RandomCrop", "padding", padding, 0)

    def _start(self, spare: int) -> int:
        return np.random.randint(spare + 1)


class RandomResizedCrop(_OnExample):
    """Takes a part of an image with a random area, shape and position, and scales it to one size.

    A part that is too large for the image is shrunk until it fits, and keeps its shape.

    Args:
        size: The size of the result: the side of a square, or a pair (height, width).
        scale: The least and the greatest share of the image's area, between which it is drawn
            uniformly.
        ratio: The least and the greatest width over height, whose logarithm is drawn uniformly.
        interpolation: "nearest", "bilinear", "bicubic" or "lanczos", as for `Resize`.
    """

    def __init__(
        self,
        size: Any,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
    ) -> None:
        call = "RandomResizedCrop"
        for name, pair in ("scale", scale), ("ratio", ratio):
            if np.shape(pair) != (2,) or not 0 < pair[0] <= pair[1] < math.inf:
                raise ValueError(f"{call}: {name} must be two rising numbers above 0, got {pair}")
        self.size = per_axis(call, "size", size, 2, 1)
        self.scale, self.ratio = (scale[0], scale[1]), (ratio[0], ratio[1])
        self.interpolation = _checked_interpolation(call, interpolation)

    def _edit_for(self, height: int, width: int) -> _Edit:
        area = height * width * np.random.uniform(*self.scale)
        ratio = math.exp(np.random.uniform(*np.log(self.ratio)))
        rows = min(math.sqrt(area / ratio), height, width / ratio)
        part = max(round(rows), 1), max(round(rows * ratio), 1)
        crop = RandomCrop(part)._edit_for(height, width)
        return lambda x: _resized(crop(x), self.size[0], self.size[1], self.interpolation)


class RandomFlip(_OnExample):
    """Mirrors an image with a probability of one half.

    ``horizontal`` swaps left and right, and ``vertical`` swaps up and down, each by its own draw.
    """

    def __init__(self, horizontal: bool = True, vertical: bool = False) -> None:
        for name, flag in ("horizontal", horizontal), ("vertical", vertical):
            expect_choice("RandomFlip", name, flag, True, False)
        self.horizontal, self.vertical = horizontal, vertical

    def _edit_for(self, height: int, width: int) -> _Edit:
        wanted = (-1, self.horizontal), (-2, self.vertical)
        axes = tuple(axis for axis, is_on in wanted if is_on and np.random.rand() < 0.5)
        return lambda x: np.flip(x, axes).copy("K")


class Normalize(_OnExample):
    """Shifts and scales an image's channels, as ``(image / max_value - mean) / std``.

    The result has ``config.dtype``, which is usually float32. A map of labels stays as it is.

    Args:
        mean, std: One number, or one for each channel, on the scale on which white is 1.
        max_value: The value of white in the input, whatever its dtype. Pass 1 for images that are
            already scaled, such as those of `get_cifar10`.

    >>> chainer.transforms.Normalize(0.5, 0.25)(np.uint8([[[0, 255]]])).tolist()
    [[[-2.0, 2.0]]]
    """

    def __init__(self, mean: Any, std: Any, max_value: float = 255) -> None:
        self.mean, self.std = (tuple(np.ravel(each).astype(float).tolist()) for each in (mean, std))
        self.max_value = max_value
        if not all(each > 0 for each in (*self.std, max_value)):
            raise ValueError(f"Normalize: needs std and max_value above 0, got {self!r}")

    def _edit_for(self, height: int, width: int) -> _Edit:
        return lambda x: x if x.ndim == 2 else self._normalized(x)

    def _normalized(self, x: np.ndarray) -> np.ndarray:
        if not {len(self.mean), len(self.std)} <= {1, len(x)}:
            raise ValueError(f"{self!r}: needs a value for each channel, got an image {x.shape}")
        wide = np.promote_types(dtype := get_dtype(), np.float32)
        mean, std = (np.array(each, wide)[:, None, None] for each in (self.mean, self.std))
        return ((x.astype(wide) / float(self.max_value) - mean) / std).astype(dtype, copy=False)
