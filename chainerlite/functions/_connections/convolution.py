"""Convolution and its transpose, under their names for each number of spatial axes."""

from __future__ import annotations

from typing import Any

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import reshape, transpose
from chainerlite._errors import describe, expect_floats, expect_integer, invalid, refuse_removed
from chainerlite.backend._arrays import Array
from chainerlite.functions._connections.convolution_ops import Convolution, Deconvolution
from chainerlite.functions._sliding import ChannelsError, expect_images, window_onto, window_over


def _expect_groups(call: str, what: str, count: int, groups: int, **shown: Array) -> None:
    expect_integer(call, "groups", groups)
    if groups < 1 or count % groups:
        raise invalid(
            call, f"{what} divide into {groups} groups", describe(**shown), kind=ChannelsError
        )


def _expect_dtypes(call: str, ndim: int | None, x: Array, W: Array, b: Array | None = None) -> None:
    """The result has the dtype of ``x``. As in Chainer, only in 2-d must ``b`` have it too."""
    if not (x.dtype.kind == W.dtype.kind == "f" and (b is None or b.dtype == x.dtype)):
        expect_floats(call, x=x, b=b if ndim == 2 else None)
        expect_floats(call, W=W)
        expect_floats(call, b=b)


def _convolution(
    call: str,
    ndim: int | None,
    x: Operand,
    W: Operand,
    b: Operand | None,
    stride: Any,
    pad: Any,
    cover_all: bool,
    dilate: Any,
    groups: int,
) -> Variable:
    inputs = (x, W) if b is None else (x, W, b)
    x, W, *bias = operands(call, *inputs)
    expect_images(call, ndim, x)
    if W.ndim != x.ndim:
        needs = f"W of shape (outputs, inputs) and {x.ndim - 2} more axes"
        raise invalid(call, needs, describe(W=W))
    _expect_dtypes(call, ndim, x, W, *bias)
    if bias and bias[0].shape != W.shape[:1]:
        raise invalid(call, "one element of b for each output of W", describe(W=W, b=bias[0]))
    if type(groups) is not int or groups != 1:
        _expect_groups(call, "W whose outputs", len(W), groups, W=W)
    if x.shape[1] != W.shape[1] * groups:
        needs = f"x with {W.shape[1] * groups} channels for W {W.shape} and groups={groups}"
        raise invalid(call, needs, describe(x=x), "channels go on axis 1", kind=ChannelsError)
    window = window_over(call, x, W.shape[2:], stride, pad, cover_all, dilate)
    return Convolution(window, groups)(*inputs)


def convolution_2d(
    x: Operand,
    W: Operand,
    b: Operand | None = None,
    stride: Any = 1,
    pad: Any = 0,
    cover_all: bool = False,
    *,
    dilate: Any = 1,
    groups: int = 1,
    **removed: Any,
) -> Variable:
    """Correlates images ``x`` (N, C, H, W) with filters ``W`` (O, C / groups, KH, KW).

    ``stride``, ``pad`` and ``dilate`` take one integer or a pair. ``cover_all`` adds a last row
    and column of outputs where the stride would leave pixels out. ``groups`` splits the
    channels into that many independent convolutions.
    """
    if removed:
        refuse_removed("convolution_2d", removed)
    return _convolution("convolution_2d", 2, x, W, b, stride, pad, cover_all, dilate, groups)


def convolution_1d(
    x: Operand,
    W: Operand,
    b: Operand | None = None,
    stride: Any = 1,
    pad: Any = 0,
    cover_all: bool = False,
    dilate: Any = 1,
    groups: int = 1,
) -> Variable:
    """`convolution_2d` for sequences ``x`` (N, C, L) and filters ``W`` (O, C / groups, K)."""
    return _convolution("convolution_1d", 1, x, W, b, stride, pad, cover_all, dilate, groups)


def convolution_3d(
    x: Operand,
    W: Operand,
    b: Operand | None = None,
    stride: Any = 1,
    pad: Any = 0,
    cover_all: bool = False,
    dilate: Any = 1,
    groups: int = 1,
) -> Variable:
    """`convolution_2d` for volumes ``x`` (N, C, D, H, W)."""
    return _convolution("convolution_3d", 3, x, W, b, stride, pad, cover_all, dilate, groups)


def convolution_nd(
    x: Operand,
    W: Operand,
    b: Operand | None = None,
    stride: Any = 1,
    pad: Any = 0,
    cover_all: bool = False,
    dilate: Any = 1,
    groups: int = 1,
) -> Variable:
    """`convolution_2d` over however many axes follow the channels of ``x``."""
    return _convolution("convolution_nd", None, x, W, b, stride, pad, cover_all, dilate, groups)


def dilated_convolution_2d(
    x: Operand,
    W: Operand,
    b: Operand | None = None,
    stride: Any = 1,
    pad: Any = 0,
    dilate: Any = 1,
    cover_all: bool = False,
) -> Variable:
    """`convolution_2d`, with the taps of each filter ``dilate`` pixels apart."""
    return _convolution("dilated_convolution_2d", 2, x, W, b, stride, pad, cover_all, dilate, 1)


def depthwise_convolution_2d(
    x: Operand, W: Operand, b: Operand | None = None, stride: Any = 1, pad: Any = 0
) -> Variable:
    """Filters each channel of ``x`` (N, C, H, W) by itself, M times, with ``W`` (M, C, KH, KW).

    Channel ``c * M + m`` of the result is channel ``c`` under ``W[m, c]``.
    """
    call = "depthwise_convolution_2d"
    images, filters = operands(call, x, W)
    expect_images(call, 2, images)
    if filters.ndim != 4 or filters.shape[1] != images.shape[1]:
        needs = "W of shape (multiplier, channels of x) and 2 more axes"
        raise invalid(call, needs, describe(x=images, W=filters))
    multiplier, channels, *ksize = filters.shape
    W = reshape(transpose(W, (1, 0, 2, 3)), (channels * multiplier, 1, *ksize))
    return _convolution(call, 2, x, W, b, stride, pad, False, 1, channels)


def _deconvolution(
    call: str,
    ndim: int | None,
    x: Operand,
    W: Operand,
    b: Operand | None,
    stride: Any,
    pad: Any,
    outsize: Any,
    dilate: Any,
    groups: int,
) -> Variable:
    inputs = (x, W) if b is None else (x, W, b)
    x, W, *bias = operands(call, *inputs)
    expect_images(call, ndim, x)
    if W.ndim != x.ndim or len(W) != x.shape[1] or 0 in W.shape[2:]:
        needs = f"W of shape (channels of x, outputs / groups) and {x.ndim - 2} more axes"
        raise invalid(call, needs, describe(x=x, W=W))
    _expect_groups(call, "x whose channels", len(W), groups, x=x)
    _expect_dtypes(call, ndim, x, W, *bias)
    if bias and bias[0].shape != (W.shape[1] * groups,):
        needs = f"b with one element for each of the {W.shape[1] * groups} outputs"
        raise invalid(call, needs, describe(W=W, b=bias[0]))
    window = window_onto(call, x, W.shape[2:], stride, pad, outsize, None, dilate)
    return Deconvolution(window, groups)(*inputs)


def deconvolution_2d(
    x: Operand,
    W: Operand,
    b: Operand | None = None,
    stride: Any = 1,
    pad: Any = 0,
    outsize: Any = None,
    *,
    dilate: Any = 1,
    groups: int = 1,
    **removed: Any,
) -> Variable:
    """The transpose of `convolution_2d`, for ``x`` (N, C, H, W) and ``W`` (C, O / groups, KH, KW).

    The result is the smallest image that the convolution would take to the size of ``x``, or
    else one of ``outsize``.
    """
    if removed:
        refuse_removed("deconvolution_2d", removed)
    return _deconvolution("deconvolution_2d", 2, x, W, b, stride, pad, outsize, dilate, groups)


def deconvolution_1d(
    x: Operand,
    W: Operand,
    b: Operand | None = None,
    stride: Any = 1,
    pad: Any = 0,
    outsize: Any = None,
    dilate: Any = 1,
    groups: int = 1,
) -> Variable:
    """The transpose of `convolution_1d`, for ``x`` (N, C, L) and ``W`` (C, O / groups, K)."""
    return _deconvolution("deconvolution_1d", 1, x, W, b, stride, pad, outsize, dilate, groups)


def deconvolution_3d(
    x: Operand,
    W: Operand,
    b: Operand | None = None,
    stride: Any = 1,
    pad: Any = 0,
    outsize: Any = None,
    dilate: Any = 1,
    groups: int = 1,
) -> Variable:
    """The transpose of `convolution_3d`, for volumes ``x`` (N, C, D, H, W)."""
    return _deconvolution("deconvolution_3d", 3, x, W, b, stride, pad, outsize, dilate, groups)


def deconvolution_nd(
    x: Operand,
    W: Operand,
    b: Operand | None = None,
    stride: Any = 1,
    pad: Any = 0,
    outsize: Any = None,
    dilate: Any = 1,
    groups: int = 1,
) -> Variable:
    """`deconvolution_2d` over however many axes follow the channels of ``x``."""
    return _deconvolution("deconvolution_nd", None, x, W, b, stride, pad, outsize, dilate, groups)
