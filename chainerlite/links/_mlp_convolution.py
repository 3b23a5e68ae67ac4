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
    """A convolution and then 1x1 ones, with ``activation`` between them but not after the last.

    ``out_channels`` has a number for each. With ``in_channels=None``, or as
    ``MLPConvolution2D(out_channels, ksize)``, the first input decides it.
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
        *hidden, last = self
        for layer in hidden:
            x = self.activation(layer(x))
        return last(x)
