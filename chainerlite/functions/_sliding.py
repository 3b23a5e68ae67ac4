"""Checks the arguments of an op that slides a window, and works out its geometry."""

from __future__ import annotations

from typing import Any

from chainerlite._kernels.windows import Window, get_conv_outsize
from chainerlite.backend._arrays import Array, Shape
from chainerlite.backend._checks import describe, invalid, per_axis
from chainerlite.utils.conv import get_deconv_outsize


def expect_images(call: str, ndim: int, x: Array) -> None:
    if x.ndim != ndim + 2 or 0 in x.shape[2:]:
        needs = f"x of shape (batch, channels) and {ndim} spatial axes, none empty"
        raise invalid(call, needs, describe(x=x))


def window_over(
    call: str, x: Array, ksize: Any, stride: Any, pad: Any, cover_all: bool, dilate: Any = 1
) -> Window:
    size, ndim = x.shape[2:], x.ndim - 2
    ksize, stride = (
        per_axis(call, "ksize", ksize, ndim, 1),
        per_axis(call, "stride", stride, ndim, 1),
    )
    pad, dilate = per_axis(call, "pad", pad, ndim, 0), per_axis(call, "dilate", dilate, ndim, 1)
    out_size = tuple(map(get_conv_outsize, size, ksize, stride, pad, [cover_all] * ndim, dilate))
    if min(out_size) < 1:
        needs = f"x large enough for ksize {ksize} with pad {pad} and dilate {dilate}"
        raise invalid(call, needs, describe(x=x))
    return Window(size, out_size, ksize, stride, pad, dilate)


def window_onto(
    call: str, x: Array, ksize: Shape, stride: Any, pad: Any, outsize: Any, dilate: Any
) -> Window:
    """Returns the window of a convolution whose output has the size of ``x``."""
    given, ndim = x.shape[2:], x.ndim - 2
    stride, pad = per_axis(call, "stride", stride, ndim, 1), per_axis(call, "pad", pad, ndim, 0)
    dilate = per_axis(call, "dilate", dilate, ndim, 1)
    size = tuple(map(get_deconv_outsize, given, ksize, stride, pad, [False] * ndim, dilate))
    if outsize is not None:
        least = size
        if hasattr(outsize, "__len__") and len(outsize) == ndim:
            outsize = [m if n is None else n for n, m in zip(outsize, least, strict=True)]
        size = per_axis(call, "outsize", outsize, ndim, 1)
        if any(abs(n - m) >= s for n, m, s in zip(size, least, stride, strict=True)):
            raise invalid(call, f"an outsize less than the stride away from {least}", f"{size}")
    if min(size) < 1:
        raise invalid(call, f"x large enough for ksize {ksize} with pad {pad}", describe(x=x))
    return Window(size, given, ksize, stride, pad, dilate)
