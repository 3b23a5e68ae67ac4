"""Convolution layers whose filters, or whose taps, differ from place to place."""

from __future__ import annotations

from typing import Any

from chainerlite import functions
from chainerlite._autograd import Operand, Parameter, Variable
from chainerlite._errors import per_axis, refuse_removed
from chainerlite.functions._sliding import float_images
from chainerlite.initializers import _get_initializer
from chainerlite.link._chain import Chain
from chainerlite.link._link import Link
from chainerlite.links._convolution import Convolution2D, Filtering
from chainerlite.utils.conv import get_conv_outsize


class LocalConvolution2D(Link):
    """A locally connected layer: a convolution with other filters at each pixel of the result.

    It computes `F.local_convolution_2d`, which has no padding, and takes images of one size only.
    ``in_size``, ``ksize`` and ``stride`` are each one number, or a pair for height and width.

    Args:
        in_channels: The number of channels of an input, or None to take it from the first one.
        out_channels: The number of channels of the result.
        in_size: The size of an image, or None to take it from the first input.
        ksize: The size (KH, KW) of a filter. It must be given.
        stride: The step between windows.
        nobias: Leave out the bias.
        initialW: The initializer of ``W``, by default `LeCunNormal`.
        initial_bias: The initializer of ``b``, by default 0.

    Attributes:
        W: The filters, (out_channels, out_h, out_w, in_channels, KH, KW).
        b: The bias, (out_channels, out_h, out_w), or None with ``nobias``.
    """

    def __init__(
        self,
        in_channels: int | None,
        out_channels: int,
        in_size: Any = None,
        ksize: Any = None,
        stride: Any = 1,
        nobias: bool = False,
        initialW: Any = None,
        initial_bias: Any = None,
        **removed: Any,
    ) -> None:
        super().__init__()
        refuse_removed(call := "LocalConvolution2D", removed)
        self.ksize = per_axis(call, "ksize", ksize, 2, 1)
        self.stride = per_axis(call, "stride", stride, 2, 1)
        self.out_channels, self.nobias = out_channels, nobias
        with self.init_scope():
            self.W = Parameter(_get_initializer(initialW))
            self.b = None if nobias else Parameter(_get_initializer(_or_zero(initial_bias)))
        if in_channels is not None and in_size is not None:
            self._initialize_params(in_channels, per_axis(call, "in_size", in_size, 2, 1))

    def _initialize_params(self, in_channels: int, in_size: tuple[int, ...]) -> None:
        shape = self.out_channels, *map(get_conv_outsize, in_size, self.ksize, self.stride, (0, 0))
        self.W.initialize((*shape, in_channels, *self.ksize))
        if self.b is not None:
            self.b.initialize(shape)

    def forward(self, x: Operand) -> Variable:
        """Returns (N, out_channels, out_h, out_w) for images ``x`` (N, in_channels, H, W).

        ``out_h`` is ``(H - KH) // stride + 1``, and ``out_w`` likewise.
        """
        if self.W.array is None:
            _, channels, *size = float_images("local_convolution_2d", 2, x).shape
            self._initialize_params(channels, tuple(size))
        return functions.local_convolution_2d(x, self.W, self.b, self.stride)


def _or_zero(initializer: Any) -> Any:
    return 0 if initializer is None else initializer


class DeformableConvolution2DSampler(Filtering):
    """`F.deformable_convolution_2d_sampler` with its filters ``W`` and bias ``b``."""

    def forward(self, x: Operand, offset: Operand) -> Variable:
        if self.W.array is None:
            self._initialize_for("deformable_convolution_2d_sampler", x)
        return functions.deformable_convolution_2d_sampler(
            x, offset, self.W, self.b, self.stride, self.pad
        )


class DeformableConvolution2D(Chain):
    """A convolution whose taps move by offsets that it computes from the image (Dai et al., 2017).

    It computes ``deform_conv(x, offset_conv(x))``.

    Args:
        in_channels: The number of channels of an input, or None to take it from the first one.
        out_channels: The number of channels of the result.
        ksize, stride, pad: As in `Convolution2D`. Both convolutions have the same.
        offset_nobias: Leave out the bias of ``offset_conv``.
        offset_initialW: The initializer of its filters, by default `LeCunNormal`.
        offset_initial_bias: The initializer of its bias, by default 0.
        deform_nobias: Leave out the bias of ``deform_conv``.
        deform_initialW: The initializer of its filters, by default 0.
        deform_initial_bias: The initializer of its bias, by default 0.

    Attributes:
        offset_conv: The `Convolution2D` that gives the offsets, in ``2 * KH * KW`` channels.
        deform_conv: The link that applies `F.deformable_convolution_2d_sampler`, with filters ``W``
            (out_channels, in_channels, KH, KW) and a bias ``b`` (out_channels,).
    """

    def __init__(
        self,
        in_channels: int | None,
        out_channels: int,
        ksize: Any,
        stride: Any = 1,
        pad: Any = 0,
        offset_nobias: bool = False,
        offset_initialW: Any = None,
        offset_initial_bias: Any = None,
        deform_nobias: bool = False,
        deform_initialW: Any = None,
        deform_initial_bias: Any = None,
    ) -> None:
        super().__init__()
        rows, columns = per_axis("DeformableConvolution2D", "ksize", ksize, 2, 1)
        offset = ksize, stride, pad, offset_nobias, offset_initialW, offset_initial_bias
        deform = ksize, stride, pad, deform_nobias, _or_zero(deform_initialW), deform_initial_bias
        with self.init_scope():
            self.offset_conv = Convolution2D(in_channels, 2 * rows * columns, *offset)
            self.deform_conv = DeformableConvolution2DSampler(in_channels, out_channels, *deform)

    def forward(self, x: Operand) -> Variable:
        """Returns (N, out_channels, out_h, out_w) for images ``x`` (N, in_channels, H, W).

        The size of the result is that of `Convolution2D.forward`.
        """
        return self.deform_conv(x, self.offset_conv(x))
