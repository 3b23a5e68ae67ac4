"""Convolutions by channel, and one with what usually follows it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._errors import expect_choice
from chainerlite.backend._arrays import Shape
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters import _shaping
from chainerlite.nnp._converters._axes import split_at
from chainerlite.nnp._converters._settings import sizes
from chainerlite.nnp._converters._weighted import batch_normalization, convolution, deconvolution
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter, declare

_NONLINEARITIES: dict[str, Callable[..., Variable]] = {
    "identity": F.identity,
    "relu": F.relu,
    "relu6": F.relu6,
    "sigmoid": F.sigmoid,
    "tanh": F.tanh,
    "leaky_relu": F.leaky_relu,
    "elu": F.elu,
}


def _image_shape(x: Variable, base_axis: int) -> Shape:
    if len(shape := split_at(x, base_axis)[1]) < 2:
        raise NnpError(f"needs channels and a spatial axis from base_axis {base_axis} on")
    return shape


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
    call: Call,
) -> Variable:
    channels = _image_shape(x, base_axis)[0]
    if len(W) != channels * (multiplier or 1):
        raise NnpError(f"needs {channels} times multiplier {multiplier} filters, got {len(W)}")
    rest: Any = {"pad": pad, "stride": stride, "dilation": dilation, "channel_last": False}
    return convolution(
        x, F.expand_dims(W, 1), b, base_axis=base_axis, group=channels, call=call, **rest
    )


@converter("DepthwiseDeconvolution")
def depthwise_deconvolution(
    x: Variable,
    W: Variable,
    b: Variable | None = None,
    *,
    base_axis: int,
    pad: Shape,
    stride: Shape,
    dilation: Shape,
    divisor: int,
    call: Call,
) -> Variable:
    channels = _image_shape(x, base_axis)[0]
    groups, left = divmod(channels, divisor or 1)
    if left or divisor < 0:
        raise NnpError(f"divisor must divide the {channels} channels, got {divisor}")
    rest: Any = {"pad": pad, "stride": stride, "dilation": dilation, "channel_last": False}
    filters = F.expand_dims(W, 1)
    return deconvolution(
        x, filters, b, base_axis=base_axis, group=groups, output_padding=(), call=call, **rest
    )


declare("FusedConvolution", batch_statistics=("batch_stat",))


@converter("FusedConvolution", state=lambda step: (4, 5) if len(step.inputs) > 5 else ())
def fused_convolution(
    x: Variable,
    W: Variable,
    *given: Variable,
    base_axis: int,
    pad: Shape,
    stride: Shape,
    dilation: Shape,
    group: int,
    channel_last: bool,
    decay_rate: float,
    eps: float,
    batch_stat: bool,
    nonlinearity: str,
    nonlinearity_args: Sequence[float],
    pad_mode: str,
    constant_value: float,
    call: Call,
) -> Variable:
    """``given`` is a bias, or the four inputs of a normalization, or neither; and then any z."""
    nonlinearity, mode = nonlinearity or "identity", pad_mode or "constant"
    expect_choice("FusedConvolution", "nonlinearity", nonlinearity, *_NONLINEARITIES)
    expect_choice("FusedConvolution", "pad_mode", mode, *_shaping.PAD_MODES)
    activation = _NONLINEARITIES[nonlinearity]
    alpha = nonlinearity_args if activation in (F.leaky_relu, F.elu) else None
    if alpha is not None and len(alpha) != 1:
        raise NnpError(f"nonlinearity_args must be the one alpha of {nonlinearity}, got {alpha}")
    b = given[0] if given and given[0].ndim == 1 else None
    count = 1 if b is not None else 4 if len(given) >= 4 else 0
    if len(given) > count + 1:
        raise NnpError(
            "needs x and weight; then a bias, or beta to variance, or neither; then any z"
        )

    ndim = len(_image_shape(x, base_axis)) - 1
    if len(pad) == ndim and (mode != "constant" or constant_value):
        pad = tuple(p for p in pad for _ in range(2))
    if len(pad) == 2 * ndim:
        widths, pad = sizes("pad", pad, 2 * ndim, 0) + (0, 0) * channel_last, ()
        x = _shaping.pad(x, pad_width=widths, mode=mode, constant_value=constant_value, call=call)
    rest: Any = {"pad": pad, "stride": stride, "dilation": dilation, "channel_last": channel_last}
    y = convolution(x, W, b, base_axis=base_axis, group=group, call=call, **rest)
    if count == 4:
        rest = {"decay_rate": decay_rate, "eps": eps, "batch_stat": batch_stat, "call": call}
        y = batch_normalization(y, *given[:4], axes=(-1 if channel_last else base_axis,), **rest)[0]
    return activation(y + given[-1] if given[count:] else y, *(alpha or ()))
