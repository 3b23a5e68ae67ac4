"""The convolution layer and its transpose."""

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


class _Filtering(Link):
    """Filters ``W`` and a bias ``b``, over any number of spatial axes."""

    _ndim = 2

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
        call = type(self).__name__
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.ksize = ksize
        self.stride = per_axis(call, "stride", stride, self._ndim, 1)
        self.pad = per_axis(call, "pad", pad, self._ndim, 0)
        self.dilate = per_axis(call, "dilate", dilate, self._ndim, 1)
        self.groups = int(groups)
        with self.init_scope():
            self.W = Parameter(_get_initializer(initialW))
            if in_channels is not None:
                self._initialize_params(in_channels)
            self.b = bias(out_channels, nobias, initial_bias)

    def _channel_axes(self, in_channels: Any) -> tuple[Any, Any]:
        """Returns the first two sizes of ``W``, with None for one that is not known yet."""
        raise NotImplementedError

    def _filter_shape(self, in_channels: int | None) -> tuple[Any, ...]:
        ksize = per_axis(type(self).__name__, "ksize", self.ksize, self._ndim, 1)
        return *self._channel_axes(in_channels), *ksize

    def _known_sizes(self, name: str) -> tuple[int | None, ...] | None:
        is_stock = type(self).__module__ == __name__  # a subclass may shape W as it likes
        return self._filter_shape(None) if name == "W" and is_stock else None

    def _initialize_params(self, in_channels: int) -> None:
        if self.groups < 1 or in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"{type(self).__name__}: needs channels that divide into {self.groups} groups, "
                f"got {in_channels} in and {self.out_channels} out"
            )
        self.W.initialize(self._filter_shape(in_channels))

    def _initialize_for(self, call: str, x: Operand) -> None:
        expect_images(call, self._ndim, *operands(call, x))
        self._initialize_params(x.shape[1])

    @property
    def printable_specs(self) -> Iterator[tuple[str, Any]]:
        for name in "in_channels", "out_channels", "ksize", "stride", "pad":
            yield name, getattr(self, name)
        yield "nobias", self.b is None
        yield "dilate", self.dilate
        yield "groups", self.groups


class Convolution2D(_Filtering):
    """`F.convolution_2d` with its filters ``W`` and bias ``b``.

    With ``in_channels=None``, or as ``Convolution2D(out_channels, ksize)``, the first input
    decides it.
    """

    def _channel_axes(self, in_channels: Any) -> tuple[Any, Any]:
        return self.out_channels, in_channels and in_channels // self.groups

    def forward(self, x: Operand) -> Variable:
        if self.W.array is None:
            self._initialize_for("convolution_2d", x)
        return functions.convolution_2d(
            x, self.W, self.b, self.stride, self.pad, dilate=self.dilate, groups=self.groups
        )


class Deconvolution2D(_Filtering):
    """`F.deconvolution_2d` with its filters ``W`` and bias ``b``, made as `Convolution2D` is."""

    def __init__(
        self,
        in_channels: int | None,
        out_channels: Any,
        ksize: Any = None,
        stride: Any = 1,
        pad: Any = 0,
        nobias: bool = False,
        outsize: Any = None,
        initialW: Any = None,
        initial_bias: Any = None,
        *,
        dilate: Any = 1,
        groups: int = 1,
    ) -> None:
        sizes = in_channels, out_channels, ksize, stride, pad
        super().__init__(*sizes, nobias, initialW, initial_bias, dilate=dilate, groups=groups)
        self.outsize = (None, None) if outsize is None else outsize

    def _channel_axes(self, in_channels: Any) -> tuple[Any, Any]:
        return in_channels, self.out_channels // self.groups

    def forward(self, x: Operand) -> Variable:
        if self.W.array is None:
            self._initialize_for("deconvolution_2d", x)
        geometry = self.stride, self.pad, self.outsize
        return functions.deconvolution_2d(
            x, self.W, self.b, *geometry, dilate=self.dilate, groups=self.groups
        )
