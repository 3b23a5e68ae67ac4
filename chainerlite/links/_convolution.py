"""The convolution layer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from chainerlite import functions
from chainerlite._autograd import Operand, Parameter, Variable
from chainerlite._autograd.op import operands
from chainerlite.backend._checks import per_axis
from chainerlite.functions._sliding import expect_images
from chainerlite.initializers import _get_initializer
from chainerlite.link._link import Link
from chainerlite.links._linear import bias


class Convolution2D(Link):
    """`F.convolution_2d` with its filters ``W`` and bias ``b``.

    With ``in_channels=None``, or as ``Convolution2D(out_channels, ksize)``, the first input
    decides it.
    """

    def __init__(
        self,
        in_channels: int | None,
        out_channels: Any,
        ksize: Any = None,
        stride: Any = 1,
        pad: Any = 0,
        nobias: bool = False,
        initialW: Any = None,
        initial_bias: Any = None,
        *,
        dilate: Any = 1,
        groups: int = 1,
    ) -> None:
        super().__init__()
        if ksize is None:
            in_channels, out_channels, ksize = None, in_channels, out_channels
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.ksize = ksize
        self.stride = per_axis("Convolution2D", "stride", stride, 2, 1)
        self.pad = per_axis("Convolution2D", "pad", pad, 2, 0)
        self.dilate = per_axis("Convolution2D", "dilate", dilate, 2, 1)
        self.groups = int(groups)
        with self.init_scope():
            self.W = Parameter(_get_initializer(initialW))
            if in_channels is not None:
                self._initialize_params(in_channels)
            self.b = bias(out_channels, nobias, initial_bias)

    def _initialize_params(self, in_channels: int) -> None:
        if self.groups < 1 or in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"Convolution2D: needs channels that divide into {self.groups} groups, "
                f"got {in_channels} in and {self.out_channels} out"
            )
        ksize = per_axis("Convolution2D", "ksize", self.ksize, 2, 1)
        self.W.initialize((self.out_channels, in_channels // self.groups, *ksize))

    def forward(self, x: Operand) -> Variable:
        if self.W.array is None:
            expect_images("convolution_2d", 2, *operands("convolution_2d", x))
            self._initialize_params(x.shape[1])
        return functions.convolution_2d(
            x, self.W, self.b, self.stride, self.pad, dilate=self.dilate, groups=self.groups
        )

    @property
    def printable_specs(self) -> Iterator[tuple[str, Any]]:
        for name in "in_channels", "out_channels", "ksize", "stride", "pad":
            yield name, getattr(self, name)
        yield "nobias", self.b is None
        yield "dilate", self.dilate
        yield "groups", self.groups
