"""The layer of Network in Network."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from chainerlite import functions
from chainerlite._autograd import Operand, Variable
from chainerlite._errors import refuse_removed
from chainerlite.link._chain import ChainList
from chainerlite.links._convolution import Convolution2D


class MLPConvolution2D(ChainList):
    """A convolution followed by 1 by 1 convolutions, as in Network in Network (Lin et al., 2013).

    It is a `ChainList` of `Convolution2D` layers, so ``link[0].W`` are the first filters.

    Args:
        in_channels: The number of channels of an input, or None to take it from the first one.
            ``MLPConvolution2D(out_channels, ksize)`` means the same.
        out_channels: A sequence with the number of channels that each layer gives.
        ksize, stride, pad: Those of the first layer, as in `Convolution2D`.
        activation: The function to apply between the layers. It does not follow the last.
        conv_init: The initializer of all filters, by default `LeCunNormal`.
        bias_init: The initializer of all biases, by default 0.
    """

    def __init__(
        self,
        in_channels: Any,
        out_channels: Any,
        ksize: Any = None,
        stride: Any = 1,
        pad: Any = 0,
        activation: Callable[[Variable], Variable] = functions.relu,
        *,
        conv_init: Any = None,
        bias_init: Any = None,
        **removed: Any,
    ) -> None:
        call = type(self).__name__
        refuse_removed(call, removed)
        if ksize is None:
            in_channels, out_channels, ksize = None, in_channels, out_channels
        if not hasattr(out_channels, "__len__"):
            raise TypeError(f"{call}: needs a sequence of out_channels, got {out_channels!r}")
        if not len(out_channels):
            raise ValueError(f"{call}: needs out_channels for at least one layer, got none")
        initial = {"initialW": conv_init, "initial_bias": bias_init}
        super().__init__(Convolution2D(in_channels, out_channels[0], ksize, stride, pad, **initial))
        for inputs, outputs in itertools.pairwise(out_channels):
            self.append(Convolution2D(inputs, outputs, 1, **initial))
        self.activation = activation

    def forward(self, x: Operand) -> Variable:
        """Returns (N, out_channels[-1], out_h, out_w) for images ``x`` (N, in_channels, H, W).

        The size of the result is that of `Convolution2D.forward` for the first layer.
        """
        *hidden, last = self
        for layer in hidden:
            x = self.activation(layer(x))
        return last(x)
