"""Checks the arguments of an op that slides a window, and works out its geometry."""

from __future__ import annotations

import functools
from typing import Any

from chainerlite._autograd import Operand
from chainerlite._autograd.op import operands
from chainerlite._errors import InvalidType, describe, expect_floats, invalid, per_axis
from chainerlite._kernels.windows import CoveringWindow, Window, get_conv_outsize
from chainerlite.backend._arrays import Array, Shape
from chainerlite.utils.conv import get_deconv_outsize


class RankError(InvalidType, ValueError):
    """``x`` has the wrong number of axes."""


class NoOutputError(InvalidType, RuntimeError, AssertionError):
    """The result would have no pixels."""


class ChannelsError(InvalidType, TypeError, ValueError):
    """The channels do not fit the filters or the groups."""


def expect_images(call: str, ndim: int | None, x: Array) -> None:
    """Checks for ``ndim`` spatial axes, or with None for any number."""
    if (x.ndim < 3 if ndim is None else x.ndim != ndim + 2) or 0 in x.shape[2:]:
        axes = "1 spatial axis" if ndim == 1 else f"{ndim or '1 or more'} spatial axes"
        raise invalid(
            call,
            f"x of shape (batch, channels) and {axes}, none empty",
            describe(x=x),
            "one image needs x[None], and grey ones x[:, None]" if x.ndim - 1 == ndim else "",
            kind=RankError,
        )


def float_images(call: str, ndim: int | None, x: Operand) -> Array:
    """Returns the checked array of a function's only input."""
    (array,) = operands(call, x)
    expect_images(call, ndim, array)
    expect_floats(call, x=array)
    return array


def window_over(
    call: str, x: Array, ksize: Any, stride: Any, pad: Any, cover_all: bool, dilate: Any = 1
) -> Window:
    slide = _slide_again if _are_plain(ksize, stride, pad, dilate) else _slide
    window = slide(call, x.shape[2:], ksize, stride, pad, bool(cover_all), dilate)
    if min(window.out_size) < 1:
        sizes = f"ksize {window.ksize} with pad {window.pad} and dilate {window.dilate}"
        raise invalid(call, f"x large enough for {sizes}", describe(x=x), kind=NoOutputError)
    return window


def _slide(
    call: str, size: Shape, ksize: Any, stride: Any, pad: Any, cover_all: bool, dilate: Any
) -> Window:
    ndim = len(size)
    ksize, stride = (
        per_axis(call, "ksize", ksize, ndim, 1),
        per_axis(call, "stride", stride, ndim, 1),
    )
    pad, dilate = per_axis(call, "pad", pad, ndim, 0), per_axis(call, "dilate", dilate, ndim, 1)
    out_size = tuple(map(get_conv_outsize, size, ksize, stride, pad, [cover_all] * ndim, dilate))
    return (CoveringWindow if cover_all else Window)(size, out_size, ksize, stride, pad, dilate)


# On one small image, working out the window takes as long as sliding it.
_slide_again = functools.lru_cache(maxsize=256)(_slide)


def _are_plain(*sizes: Any) -> bool:
    """Says whether they are ints or tuples of ints. A cache would take 1.0 for 1."""
    try:
        for size in sizes:  # one float among them would make the sum a float
            if type(sum(size) if type(size) is tuple else size) is not int:
                return False
    except TypeError:
        return False
    return True


def window_onto(
    call: str,
    x: Array,
    ksize: Any,
    stride: Any,
    pad: Any,
    outsize: Any,
    cover_all: bool | None,
    dilate: Any = 1,
) -> Window:
    """Returns a window that takes images of ``outsize`` to the size of ``x``.

    With ``cover_all=None`` it may do so by either rule. An ``outsize`` that is left out is the
    smallest that fits, and for None that is by the rule of False.
    """
    given, ndim = x.shape[2:], x.ndim - 2
    ksize, dilate = (
        per_axis(call, "ksize", ksize, ndim, 1),
        per_axis(call, "dilate", dilate, ndim, 1),
    )
    stride, pad = per_axis(call, "stride", stride, ndim, 1), per_axis(call, "pad", pad, ndim, 0)
    rule = [bool(cover_all)] * ndim
    size = tuple(map(get_deconv_outsize, given, ksize, stride, pad, rule, dilate))
    if outsize is not None:
        size = _chosen_size(call, outsize, size, stride, may_be_less=cover_all is None)
    if min(size) < 1:
        raise invalid(
            call,
            f"x large enough for ksize {ksize} with pad {pad}",
            describe(x=x),
            kind=NoOutputError,
        )
    return Window(size, given, ksize, stride, pad, dilate)


def _chosen_size(call: str, outsize: Any, usual: Shape, stride: Shape, may_be_less: bool) -> Shape:
    if hasattr(outsize, "__len__") and len(outsize) == len(usual):
        if all(n is None for n in outsize):
            return usual
        outsize = [m if n is None else n for n, m in zip(outsize, usual, strict=True)]
    size = per_axis(call, "outsize", outsize, len(usual), 1)
    for n, m, s in zip(size, usual, stride, strict=True):
        if may_be_less and abs(n - m) >= s:
            raise invalid(call, f"an outsize less than the stride away from {usual}", f"{size}")
        if not may_be_less and not m <= n < m + s:
            most = tuple(m + s - 1 for m, s in zip(usual, stride, strict=True))
            cure = "cover_all must be what the pooling had"
            raise invalid(call, f"an outsize from {usual} to {most}", f"{size}", cure)
    return size


def _of_the_window(field: str, axis: int) -> Any:
    return property(lambda self: getattr(self.window, field)[axis])


class HasWindow:
    """Gives an op the attributes that hooks and graph tools read from Chainer's."""

    window: Window
    kh, kw = _of_the_window("ksize", 0), _of_the_window("ksize", 1)
    sy, sx = _of_the_window("stride", 0), _of_the_window("stride", 1)
    ph, pw = _of_the_window("pad", 0), _of_the_window("pad", 1)
    dy, dx = _of_the_window("dilate", 0), _of_the_window("dilate", 1)
    ksize = property(lambda self: self.window.ksize)
    stride = property(lambda self: self.window.stride)
    pad = property(lambda self: self.window.pad)
    ndim = property(lambda self: len(self.window.size))
    cover_all = property(lambda self: isinstance(self.window, CoveringWindow))
