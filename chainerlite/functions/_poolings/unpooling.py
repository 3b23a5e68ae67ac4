"""The transposes of pooling, which make images larger."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._autograd import Derived, Operand, Variable
from chainerlite._autograd.op import operands
from chainerlite._errors import describe, invalid
from chainerlite._kernels.windows import Window
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.configuration import is_debug
from chainerlite.functions._poolings.windows import PutPicks, Unpooling
from chainerlite.functions._sliding import float_images, window_onto


def _window(
    call: str,
    ndim: int | None,
    x: Operand,
    ksize: Any,
    stride: Any,
    pad: Any,
    outsize: Any,
    cover_all: bool,
) -> Window:
    array, stride = float_images(call, ndim, x), ksize if stride is None else stride
    return window_onto(call, array, ksize, stride, pad, outsize, bool(cover_all))


def unpooling_2d(
    x: Operand,
    ksize: Any,
    stride: Any = None,
    pad: Any = 0,
    outsize: Any = None,
    cover_all: bool = True,
) -> Variable:
    """Enlarges images (N, C, H, W): each pixel is added to all of its window in the result.

    The result is the smallest image that pooling with these arguments would take to the size of
    ``x``, or else one of ``outsize``. To double the size, give ``ksize=2, cover_all=False``.
    """
    return Unpooling(_window("unpooling_2d", 2, x, ksize, stride, pad, outsize, cover_all))(x)


def unpooling_1d(
    x: Operand,
    ksize: Any,
    stride: Any = None,
    pad: Any = 0,
    outsize: Any = None,
    cover_all: bool = True,
) -> Variable:
    """`unpooling_2d` for sequences (N, C, L)."""
    return Unpooling(_window("unpooling_1d", 1, x, ksize, stride, pad, outsize, cover_all))(x)


def unpooling_3d(
    x: Operand,
    ksize: Any,
    stride: Any = None,
    pad: Any = 0,
    outsize: Any = None,
    cover_all: bool = True,
) -> Variable:
    """`unpooling_2d` for volumes (N, C, D, H, W)."""
    return Unpooling(_window("unpooling_3d", 3, x, ksize, stride, pad, outsize, cover_all))(x)


def unpooling_nd(
    x: Operand,
    ksize: Any,
    stride: Any = None,
    pad: Any = 0,
    outsize: Any = None,
    cover_all: bool = True,
) -> Variable:
    """`unpooling_2d` over however many axes follow the channels."""
    return Unpooling(_window("unpooling_nd", None, x, ksize, stride, pad, outsize, cover_all))(x)


class Upsampling2D(PutPicks):
    """`PutPicks` with the caller's picks."""


def _checked_picks(xp: ArrayModule, x: Array, picks: Array, ksize: tuple[int, ...]) -> Array:
    if picks.size and (isinstance(picks, np.ndarray) or is_debug()):
        least, most, taps = int(picks.min()), int(picks.max()), math.prod(ksize)
        if least < 0 or most >= taps:
            raise IndexError(
                f"upsampling_2d: needs indexes from 0 to {taps - 1} for ksize {ksize}, "
                f"got {least if least < 0 else most}"
            )
    return xp.asarray(picks).astype(np.int32)


def upsampling_2d(
    x: Operand,
    indexes: Array,
    ksize: Any,
    stride: Any = None,
    pad: Any = 0,
    outsize: Any = None,
    cover_all: bool = True,
) -> Variable:
    """Puts each pixel of ``x`` back where `max_pooling_2d` found its maximum, among zeros.

    ``indexes`` is what that gave with ``return_indices=True``, and the arguments after it are the
    pooling's. The size of the result is as in `unpooling_2d`.
    """
    call = "upsampling_2d"
    window = _window(call, 2, x, ksize, stride, pad, outsize, cover_all)
    (array,), (picks,) = operands(call, x), operands(call, indexes)
    if picks.shape != array.shape or picks.dtype.kind not in "iu":
        needs = "integer indexes with the shape of x"
        raise invalid(call, needs, describe(x=array, indexes=picks))
    if isinstance(array, np.ndarray):
        operands(call, x, indexes)  # indexes may be uploaded, but not downloaded
    return Upsampling2D(window)(x, Derived(_checked_picks, ksize=window.ksize)(x, indexes))
