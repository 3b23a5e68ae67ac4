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
    """Slides filters over images, as a convolutional layer does.

    The filters are not flipped, so this is a cross-correlation. With one group, and with ``x``
    already padded::

        y[n, o, i, j] = b[o] + sum over c, p, q of
            W[o, c, p, q] * x[n, c, i * stride + p * dilate, j * stride + q * dilate]

    The height of the result is as follows, and its width likewise::

        out_h = (H + 2 * pad - dilate * (KH - 1) - 1) // stride + 1

    Args:
        x: Images, (N, C, H, W).
        W: The filters of O output channels, (O, C / groups, KH, KW).
        b: The bias, (O,), or None for no bias.
        stride: The step between windows. Like ``pad`` and ``dilate``, it is one integer or a pair
            (vertical, horizontal).
        pad: The number of zeros to add on each side. At stride 1, ``KH // 2`` keeps the size under
            an odd filter that is not dilated.
        cover_all: Whether to round the division up, which adds a last window where the stride would
            leave pixels out.
        dilate: The distance between the pixels that neighbouring weights of a filter read.
        groups: The number of equal groups that the input and the output channels are cut into. Each
            group of outputs sees only its own group of inputs.

    Returns:
        The filtered images, (N, O, out_h, out_w).

    >>> x, W = np.ones((8, 3, 32, 32), np.float32), np.ones((16, 3, 5, 5), np.float32)
    >>> F.convolution_2d(x, W).shape, F.convolution_2d(x, W, stride=2, pad=2).shape
    ((8, 16, 28, 28), (8, 16, 16, 16))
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
    """Slides filters over sequences, as `convolution_2d` does over images.

    Args:
        x: Sequences, (N, C, L). The result is (N, O, out_l).
        W: The filters, (O, C / groups, K).
        b, stride, pad, cover_all, dilate, groups: As in `convolution_2d`, which gives the formula
            of the output's size.
    """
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
    """Slides filters over volumes, as `convolution_2d` does over images.

    Args:
        x: Volumes, (N, C, D, H, W). The result is (N, O, out_d, out_h, out_w).
        W: The filters, (O, C / groups, KD, KH, KW).
        b, stride, pad, cover_all, dilate, groups: As in `convolution_2d`, which gives the formula
            of the output's size. A tuple has an entry for each spatial axis.
    """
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
    """Slides filters along any number of axes, as `convolution_2d` does along two.

    Args:
        x: The input, (N, C, ...). The result is (N, O, ...), with as many spatial axes.
        W: The filters, (O, C / groups, ...), with a size for each spatial axis.
        b, stride, pad, cover_all, dilate, groups: As in `convolution_2d`, which gives the formula
            of the output's size. A tuple has an entry for each spatial axis.
    """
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
    """A convolution whose filters read pixels that lie some distance apart.

    It is `convolution_2d` with one group, and with the arguments in another order.

    Args:
        x: Images, (N, C, H, W). The result is (N, O, out_h, out_w).
        W: The filters, (O, C, KH, KW).
        dilate: That distance, one integer or a pair. A filter spans ``dilate * (KH - 1) + 1`` rows.
        b, stride, pad, cover_all: As in `convolution_2d`, which gives the formula of the output's
            size.
    """
    return _convolution("dilated_convolution_2d", 2, x, W, b, stride, pad, cover_all, dilate, 1)


def depthwise_convolution_2d(
    x: Operand, W: Operand, b: Operand | None = None, stride: Any = 1, pad: Any = 0
) -> Variable:
    """Filters each channel of images by itself, with M filters of its own.

    Channel ``c * M + m`` of the result is channel ``c`` filtered by ``W[m, c]``.

    Args:
        x: Images, (N, C, H, W). The result is ``(N, C * M, out_h, out_w)``.
        W: The filters, (M, C, KH, KW).
        b: The bias, ``(C * M,)``, or None for no bias.
        stride, pad: As in `convolution_2d`, which gives the formula of the output's size.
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
    """The transposed convolution, which enlarges images by learned filters.

    Each pixel of ``x`` adds a copy of its filters, times its value, to a window of the result.
    Apart from the bias, that is the gradient of `convolution_2d` with respect to its input. The
    height of the result is as follows, and its width likewise::

        out_h = stride * (H - 1) + dilate * (KH - 1) + 1 - 2 * pad

    Args:
        x: Images, (N, C, H, W).
        W: The filters of O output channels, (C, O / groups, KH, KW). The input channels come first,
            unlike those of a convolution.
        b: The bias, (O,), or None for no bias.
        stride: The step between the windows in the result. Like ``pad`` and ``dilate``, it is one
            integer or a pair (vertical, horizontal).
        pad: The number of pixels to cut from each side of the result.
        outsize: The pair (out_h, out_w) in place of the formula's, from which it must differ by
            less than the stride. A strided convolution takes several sizes to the same one, and
            this chooses among them.
        dilate: The distance between the pixels that neighbouring weights of a filter add to.
        groups: The number of equal groups that the input and the output channels are cut into. Each
            group of outputs sees only its own group of inputs.

    Returns:
        The enlarged images, (N, O, out_h, out_w).

    >>> x, W = np.ones((8, 16, 7, 7), np.float32), np.ones((16, 3, 4, 4), np.float32)
    >>> F.deconvolution_2d(x, W, stride=2, pad=1).shape
    (8, 3, 14, 14)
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
    """The transposed convolution of sequences, as `deconvolution_2d` is that of images.

    Args:
        x: Sequences, (N, C, L). The result is (N, O, out_l).
        W: The filters, (C, O / groups, K).
        b, stride, pad, outsize, dilate, groups: As in `deconvolution_2d`, which gives the formula
            of the output's size.
    """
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
    """The transposed convolution of volumes, as `deconvolution_2d` is that of images.

    Args:
        x: Volumes, (N, C, D, H, W). The result is (N, O, out_d, out_h, out_w).
        W: The filters, (C, O / groups, KD, KH, KW).
        b, stride, pad, outsize, dilate, groups: As in `deconvolution_2d`, which gives the formula
            of the output's size. A tuple has an entry for each spatial axis.
    """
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
    """The transposed convolution along any number of axes, as `deconvolution_2d` is along two.

    Args:
        x: The input, (N, C, ...). The result is (N, O, ...), with as many spatial axes.
        W: The filters, (C, O / groups, ...), with a size for each spatial axis.
        b, stride, pad, outsize, dilate, groups: As in `deconvolution_2d`, which gives the formula
            of the output's size. A tuple has an entry for each spatial axis.
    """
    return _deconvolution("deconvolution_nd", None, x, W, b, stride, pad, outsize, dilate, groups)
