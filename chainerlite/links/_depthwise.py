"""The convolution layer that keeps its input channels apart."""

from __future__ import annotations

from typing import Any

from chainerlite import functions
from chainerlite._autograd import Operand, Parameter, Variable
from chainerlite._autograd.op import operands
from chainerlite._errors import per_axis
from chainerlite.functions._sliding import expect_images
from chainerlite.initializers import _get_initializer
from chainerlite.link._link import Link
from chainerlite.links._linear import is_stock


class DepthwiseConvolution2D(Link):
    """A convolution that filters each channel of its input by itself.

    Channel ``c * channel_multiplier + m`` of the result is channel ``c`` of the input under the
    filter ``W[m, c]``, plus a bias.

    Args:
        in_channels: The number of channels of an input, or None to take it from the first one.
        channel_multiplier: The number of filters for each channel.
        ksize, stride, pad: As in `Convolution2D`.
        nobias: Leave out the bias.
        initialW: The initializer of ``W``, by default `LeCunNormal`.
        initial_bias: The initializer of ``b``, by default 0.

    Attributes:
        W: The filters, (channel_multiplier, in_channels, KH, KW).
        b: The bias, ``(in_channels * channel_multiplier,)``, or None with ``nobias``.
    """

    def __init__(
        self,
        in_channels: int | None,
        channel_multiplier: int,
        ksize: Any,
        stride: Any = 1,
        pad: Any = 0,
        nobias: bool = False,
        initialW: Any = None,
        initial_bias: Any = None,
    ) -> None:
        super().__init__()
        self.ksize = ksize
        self.stride = per_axis(type(self).__name__, "stride", stride, 2, 1)
        self.pad = per_axis(type(self).__name__, "pad", pad, 2, 0)
        self.channel_multiplier = channel_multiplier
        self.nobias = nobias
        initial_bias = 0 if initial_bias is None else initial_bias
        with self.init_scope():
            self.W = Parameter(_get_initializer(initialW))
            self.b = None if nobias else Parameter(_get_initializer(initial_bias))
        if in_channels is not None:
            self._initialize_params(in_channels)

    def _filter_shape(self, in_channels: int | None) -> tuple[Any, ...]:
        ksize = per_axis(type(self).__name__, "ksize", self.ksize, 2, 1)
        return self.channel_multiplier, in_channels, *ksize

    def _known_sizes(self, name: str) -> tuple[int | None, ...] | None:
        return self._filter_shape(None) if name == "W" and is_stock(self) else None

    def _initialize_params(self, in_channels: int) -> None:
        self.W.initialize(self._filter_shape(in_channels))
        if self.b is not None:
            self.b.initialize(in_channels * self.channel_multiplier)

    def forward(self, x: Operand) -> Variable:
        """Filters images ``x`` (N, in_channels, H, W).

        The result is ``(N, in_channels * channel_multiplier, out_h, out_w)``, with the height and
        width of `Convolution2D.forward`.
        """
        if self.W.array is None:
            expect_images("depthwise_convolution_2d", 2, *operands("depthwise_convolution_2d", x))
            self._initialize_params(x.shape[1])
        return functions.depthwise_convolution_2d(x, self.W, self.b, self.stride, self.pad)
