"""Convolution. It is linear in each input, so three ops are all of one another's gradients."""

from __future__ import annotations

from typing import Any

from chainerlite._autograd import Op, Operand, Variable
from chainerlite._autograd.op import operands
from chainerlite._autograd.summation import Sum
from chainerlite._kernels import convolution
from chainerlite._kernels.windows import Window
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.backend._checks import describe, invalid
from chainerlite.functions import _scaling
from chainerlite.functions._linear import check_weights
from chainerlite.functions._sliding import expect_images, window_onto, window_over


class _Convolving(Op):
    check = Op.accept

    def __init__(self, window: Window, groups: int) -> None:
        self.window = window
        self.groups = groups

    def sibling(self, kind: type[_Convolving], *inputs: Operand) -> Operand:
        return kind(self.window, self.groups).on(*inputs)


class Convolution(_Convolving):
    @property
    def label(self) -> str:
        return f"Convolution{len(self.window.size)}DFunction"

    def compute(self, xp: ArrayModule, x: Array, W: Array, b: Array | None = None) -> Array:
        return convolution.convolve(x, W, b, self.window, self.groups)

    def vjp(self, gy: Operand, x: Operand, W: Operand) -> Any:
        wants_x, wants_W, *wants_b = self._wanted
        return (
            self.sibling(ConvolutionGradX, gy, W) if wants_x else None,
            self.sibling(ConvolutionGradW, x, gy) if wants_W else None,
            Sum((0, *range(2, gy.ndim))).on(gy) if any(wants_b) else None,
        )


class ConvolutionGradX(_Convolving):
    def compute(self, xp: ArrayModule, g: Array, W: Array) -> Array:
        return convolution.input_gradient(g, W, self.window, self.groups)

    def vjp(self, gy: Operand, g: Operand, W: Operand) -> Any:
        return (
            self.sibling(Convolution, gy, W) if self._wanted[0] else None,
            self.sibling(ConvolutionGradW, gy, g) if self._wanted[1] else None,
        )


class Deconvolution(ConvolutionGradX):
    @property
    def label(self) -> str:
        return f"Deconvolution{len(self.window.size)}DFunction"


class ConvolutionGradW(_Convolving):
    def compute(self, xp: ArrayModule, x: Array, g: Array) -> Array:
        return convolution.weight_gradient(x, g, self.window, self.groups)

    def vjp(self, gy: Operand, x: Operand, g: Operand) -> Any:
        return (
            self.sibling(ConvolutionGradX, g, gy) if self._wanted[0] else None,
            self.sibling(Convolution, x, gy) if self._wanted[1] else None,
        )


def _convolution(
    ndim: int,
    inputs: tuple[Operand, ...],
    stride: Any,
    pad: Any,
    cover_all: bool,
    dilate: Any,
    groups: int,
) -> Variable:
    call = f"convolution_{ndim}d"
    x, W, *b = operands(call, *inputs)
    expect_images(call, ndim, x)
    if W.ndim != x.ndim:
        raise invalid(call, f"W of shape (outputs, inputs) and {ndim} more axes", describe(W=W))
    check_weights(call, x, W, b[0] if b else None)
    if groups < 1 or len(W) % groups:
        raise invalid(call, f"W whose outputs divide into {groups} groups", describe(W=W))
    if x.shape[1] != W.shape[1] * groups:
        needs = f"x with {W.shape[1] * groups} channels for W {W.shape} and groups={groups}"
        raise invalid(call, needs, describe(x=x), "channels go on axis 1")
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
) -> Variable:
    """Correlates images ``x`` (N, C, H, W) with filters ``W`` (O, C / groups, KH, KW).

    ``stride``, ``pad`` and ``dilate`` take one integer or a pair. ``cover_all`` adds a last row
    and column of outputs where the stride would leave pixels out. ``groups`` splits the
    channels into that many independent convolutions.
    """
    inputs = (x, W) if b is None else (x, W, b)
    return _convolution(2, inputs, stride, pad, cover_all, dilate, groups)


def _deconvolution(
    ndim: int,
    x: Operand,
    W: Operand,
    b: Operand | None,
    stride: Any,
    pad: Any,
    outsize: Any,
    dilate: Any,
    groups: int,
) -> Variable:
    call = f"deconvolution_{ndim}d"
    images, filters, *bias = operands(call, x, W, *[b] * (b is not None))
    expect_images(call, ndim, images)
    if filters.ndim != images.ndim or len(filters) != images.shape[1] or 0 in filters.shape[2:]:
        needs = f"W of shape (channels of x, outputs / groups) and {ndim} more axes"
        raise invalid(call, needs, describe(x=images, W=filters))
    if groups < 1 or len(filters) % groups:
        raise invalid(call, f"x whose channels divide into {groups} groups", describe(x=images))
    check_weights(call, images, filters, None)
    if bias and (bias[0].shape, bias[0].dtype) != ((filters.shape[1] * groups,), images.dtype):
        needs = "b with the dtype of x and one element for each output"
        raise invalid(call, needs, describe(x=images, W=filters, b=bias[0]))
    window = window_onto(call, images, filters.shape[2:], stride, pad, outsize, dilate)
    y = Deconvolution(window, groups)(x, W)
    return y if b is None else _scaling.bias(y, b)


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
) -> Variable:
    """The transpose of `convolution_2d`, for ``x`` (N, C, H, W) and ``W`` (C, O / groups, KH, KW).

    The result is the smallest image that the convolution would take to the size of ``x``, or
    else one of ``outsize``.
    """
    return _deconvolution(2, x, W, b, stride, pad, outsize, dilate, groups)
