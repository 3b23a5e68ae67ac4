"""The variants of convolution."""

from __future__ import annotations

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite.backend._arrays import Shape
from chainerlite.nnp._converters._axes import split_at
from chainerlite.nnp._converters._weighted import convolution
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter


@converter("DepthwiseConvolution")
def depthwise_convolution(
    x: Variable,
    W: Variable,
    b: Variable | None = None,
    *,
    base_axis: int,
    pad: Shape,
    stride: Shape,
    dilation: Shape,
    multiplier: int,
) -> Variable:
    channels = split_at(x, base_axis)[1][0]
    if len(W) != channels * (multiplier or 1):
        raise NnpError(f"needs {channels} times multiplier {multiplier} filters, got {len(W)}")
    return convolution(
        x,
        F.expand_dims(W, 1),
        b,
        base_axis=base_axis,
        pad=pad,
        stride=stride,
        dilation=dilation,
        group=channels,
        channel_last=False,
    )
