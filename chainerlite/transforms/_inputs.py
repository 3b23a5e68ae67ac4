"""The arrays in whatever ToTensor is given: images, numbers and lists."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite._autograd import Variable
from chainerlite.backend._arrays import is_device_array
from chainerlite.dataset._joining import stack
from chainerlite.utils._sparse import is_sparse

_NARROWER = {np.dtype(np.float64): np.float32, np.dtype(np.complex128): np.complex64}


def as_operand(x: Any, dtype: np.dtype | None) -> Any:
    """Returns an array, a sparse array or a Variable. It need not have ``dtype`` yet."""
    if isinstance(x, Variable):
        if x.array is None:
            raise ValueError("ToTensor: needs a Variable with an array, got one without")
        return x
    if not isinstance(x, np.ndarray):
        if is_device_array(x) or is_sparse(x):
            return x
        if _is_image(x):
            return _pixels(x, dtype)
        if _is_plain(x):
            return _numbers(x, dtype)
        if _is_list(x):
            return _stacked([as_operand(each, dtype) for each in x])
    if (array := np.asarray(x)).dtype.kind not in "biufc":
        got = f"an array of {x.dtype}" if isinstance(x, np.ndarray) else type(x).__name__
        raise TypeError(f"ToTensor: needs numbers, an array, a PIL image or a Variable, got {got}")
    return array


def _is_image(x: Any) -> bool:
    # Whoever holds an image has imported Pillow.
    return isinstance(x, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def _is_list(x: Any) -> bool:
    return isinstance(x, Sequence) and not isinstance(x, str | bytes)


def _is_plain(x: Any) -> bool:
    """Says whether it holds only Python's numbers, which have no dtype to keep."""
    return type(x) in (float, int, bool, complex) or (_is_list(x) and all(map(_is_plain, x)))


def _numbers(x: Any, dtype: np.dtype | None) -> np.ndarray:
    try:
        array = np.array(x)
    except ValueError as error:
        raise ValueError(f"ToTensor: needs lists of one length at each depth; {error}") from None
    if array.dtype == object and (dtype is None or dtype.kind not in "fc"):
        raise ValueError("ToTensor: needs integers of at most 64 bits, or a floating-point dtype")
    return array.astype(_NARROWER.get(array.dtype, array.dtype) if dtype is None else dtype)


def _stacked(items: list[Any]) -> Any:
    if len(shapes := sorted({item.shape for item in items})) > 1:
        raise ValueError(f"ToTensor: needs one shape for the items of a list, got {shapes}")
    return stack("the items", items, None)


def _pixels(image: Any, dtype: np.dtype | None) -> np.ndarray:
    """Returns (channel, height, width), with 8-bit values scaled unless integers are wanted."""
    pixels = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
    if dtype is not None and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if pixels.size and not limits.min <= int(pixels.min()) <= int(pixels.max()) <= limits.max:
            raise ValueError(
                f"ToTensor: needs a dtype that holds the image's values, {pixels.min()} to "
                f"{pixels.max()}, got {dtype}"
            )
        return pixels.astype(dtype, order="C")
    if pixels.itemsize > 1:
        return pixels.astype(pixels.dtype.newbyteorder("="), order="C")
    return pixels.astype(np.float32, order="C") / (1 if pixels.dtype == bool else 255)
