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
    """`F.local_convolution_2d` with its filters ``W`` and bias ``b``.

    Args:
        in_channels: The channels of an input, or None for the first input to decide.
        out_channels: The channels of the result.
        in_size: The height and width of an input, or None likewise.
        ksize: The size of a filter: one number, or a pair.
        stride: The step between windows: one number, or a pair.
        nobias: Leave out ``b``.
        initialW: The initializer of ``W``, by default `LeCunNormal`.
        initial_bias: The initializer of ``b``, by default 0.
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
        """Returns (N, out_channels, out_h, out_w) for images ``x``."""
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
    """A convolution ``deform_conv``, whose taps are moved by another one, ``offset_conv``.

    Args:
        in_channels: The channels of an input, or None for the first input to decide.
        out_channels: The channels of the result.
        ksize: The size of a filter: one number, or a pair.
        stride: The step between windows, likewise.
        pad: The width of the zeros on each side, likewise.
        offset_nobias: Leave out the bias of ``offset_conv``.
        offset_initialW: The initializer of its filters, by default `LeCunNormal`.
        offset_initial_bias: The initializer of its bias, by default 0.
        deform_nobias: Leave out the bias of ``deform_conv``.
        deform_initialW: The initializer of its filters, by default 0.
        deform_initial_bias: The initializer of its bias, by default 0.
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
        """Returns (N, out_channels, out_h, out_w) for images ``x``."""
        return self.deform_conv(x, self.offset_conv(x))
