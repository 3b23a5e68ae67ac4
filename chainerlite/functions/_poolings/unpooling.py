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
    """Enlarges images by copying each pixel to a whole window. Windows that overlap add up.

    The result is (N, C, out_h, out_w), the smallest image that pooling with these arguments would
    take to the size of ``x``. Its height is as follows, and its width likewise::

        out_h = stride * (H - 1) + ksize - 2 * pad - (stride - 1)    # with cover_all
        out_h = stride * (H - 1) + ksize - 2 * pad                   # without

    Args:
        x: Images, (N, C, H, W).
        ksize: The size of a window. Like ``stride`` and ``pad``, it is one integer or a pair
            (vertical, horizontal).
        stride: The step between windows. None means ``ksize``.
        pad: The number of pixels to cut from each side of the result.
        outsize: The pair (out_h, out_w) in place of the formula's, which it may exceed by less than
            the stride.
        cover_all: That of the pooling to undo. To double the size, give False and a ``ksize`` of 2.

    >>> F.unpooling_2d(np.float32([[[[1, 2]]]]), 2, cover_all=False).array.tolist()
    [[[[1.0, 1.0, 2.0, 2.0], [1.0, 1.0, 2.0, 2.0]]]]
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
    """Lengthens sequences by copying each step to a window, as `unpooling_2d` does for images.

    Args:
        x: Sequences, (N, C, L). The result is (N, C, out_l).
        ksize, stride, pad, outsize, cover_all: As in `unpooling_2d`, which gives the formula of the
            output's size.
    """
    return Unpooling(_window("unpooling_1d", 1, x, ksize, stride, pad, outsize, cover_all))(x)


def unpooling_3d(
    x: Operand,
    ksize: Any,
    stride: Any = None,
    pad: Any = 0,
    outsize: Any = None,
    cover_all: bool = True,
) -> Variable:
    """Enlarges volumes by copying each element to a window, as `unpooling_2d` does for images.

    Args:
        x: Volumes, (N, C, D, H, W). The result is (N, C, out_d, out_h, out_w).
        ksize, stride, pad, outsize, cover_all: As in `unpooling_2d`, which gives the formula of the
            output's size. A tuple has an entry for each spatial axis.
    """
    return Unpooling(_window("unpooling_3d", 3, x, ksize, stride, pad, outsize, cover_all))(x)


def unpooling_nd(
    x: Operand,
    ksize: Any,
    stride: Any = None,
    pad: Any = 0,
    outsize: Any = None,
    cover_all: bool = True,
) -> Variable:
    """Copies each element to a window along any number of axes. See `unpooling_2d`.

    Args:
        x: The input, (N, C, ...). The result has as many spatial axes.
        ksize, stride, pad, outsize, cover_all: As in `unpooling_2d`, which gives the formula of the
            output's size. A tuple has an entry for each spatial axis.
    """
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
    """Enlarges images by putting each pixel where `max_pooling_2d` found its maximum, among zeros.

    Args:
        x: Images, (N, C, H, W). The result is (N, C, out_h, out_w).
        indexes: What the pooling gave with ``return_indices=True``, in the shape of ``x``.
        ksize, stride, pad, cover_all: The arguments that the pooling had.
        outsize: The height and the width of the pooling's input. None takes the smallest that fit,
            as in `unpooling_2d`.

    >>> y, indexes = F.max_pooling_2d(np.float32([[[[1, 4], [3, 2]]]]), 2, return_indices=True)
    >>> F.upsampling_2d(y, indexes, 2, outsize=(2, 2)).array.tolist()
    [[[[0.0, 4.0], [0.0, 0.0]]]]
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
