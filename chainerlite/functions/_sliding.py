"""Checks the arguments of an op that slides a window, and works out its geometry."""

from __future__ import annotations

from typing import Any

from chainerlite._kernels.windows import Window, get_conv_outsize
from chainerlite.backend._arrays import Array
from chainerlite.backend._checks import describe, invalid, per_axis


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
