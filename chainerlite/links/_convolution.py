"""The 2-d convolution layers, and what they share with those of any dimension."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Self

from chainerlite import _migrations, functions
from chainerlite._autograd import Operand, Parameter, Variable
from chainerlite._autograd.op import operands
from chainerlite._autograd.variable import as_array
from chainerlite._errors import per_axis, refuse_removed
from chainerlite.functions._sliding import expect_images
from chainerlite.initializers import _get_initializer
from chainerlite.link._link import Link
from chainerlite.links._linear import bias, is_stock


def arguments_for(call: str, W: Operand, b: Operand | None, groups: int) -> tuple[Any, ...]:
    """Returns the in_channels, out_channels and ksize of a convolution that has ``W`` and ``b``."""
    if W.ndim < 3:
        raise ValueError(f"{call}: needs W of shape (outputs, inputs, *ksize), got {W.shape}")
    if b is not None and b.size != len(W):
        raise ValueError(
            f"{call}: needs one element of b for each output of W {W.shape}, got {b.shape}"
        )
    return W.shape[1] * groups, len(W), W.shape[2:]


class Filtering(Link):
    """Filters ``W`` and a bias ``b``, over any number of spatial axes."""

    _ndim = 2
    _transposed = False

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
        **removed: Any,
    ) -> None:
        super().__init__()
        call = type(self).__name__
        refuse_removed(call, removed)
        if ksize is None:
            in_channels, out_channels, ksize = None, in_channels, out_channels
        self.in_channels = in_channels
        self.out_channels = out_channels
        self._set_window(call, ksize, stride, pad)
        self.dilate = per_axis(call, "dilate", dilate, self._ndim, 1)
        self.groups = int(groups)
        with self.init_scope():
            self.W = Parameter(_get_initializer(initialW))
            if in_channels is not None:
                self._initialize_params(in_channels)
            self.b = bias(out_channels, nobias, initial_bias)

    def _set_window(self, call: str, ksize: Any, stride: Any, pad: Any) -> None:
        self.ksize = ksize
        self.stride: Any = per_axis(call, "stride", stride, self._ndim, 1)
        self.pad: Any = per_axis(call, "pad", pad, self._ndim, 0)

    def _filter_shape(self, in_channels: int | None) -> tuple[Any, ...]:
        """Returns the shape of ``W``, with None for a size that is not known yet."""
        ksize = per_axis(type(self).__name__, "ksize", self.ksize, self._ndim, 1)
        if self._transposed:
            return in_channels, self.out_channels // self.groups, *ksize
        return self.out_channels, in_channels and in_channels // self.groups, *ksize

    def _known_sizes(self, name: str) -> tuple[int | None, ...] | None:
        return self._filter_shape(None) if name == "W" and is_stock(self) else None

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


class Convolution2D(Filtering):
    """`F.convolution_2d` with its filters ``W`` and bias ``b``.

    With ``in_channels=None``, or as ``Convolution2D(out_channels, ksize)``, the first input
    decides it.
    """

    @classmethod
    def from_params(
        cls,
        W: Operand,
        b: Operand | None = None,
        stride: Any = 1,
        pad: Any = 0,
        nobias: bool = False,
        *,
        dilate: Any = 1,
        groups: int = 1,
    ) -> Self:
        """Returns a layer that starts from copies of ``W`` and ``b``."""
        sizes = arguments_for(f"{cls.__name__}.from_params", W, b, groups)
        initial = {"initialW": as_array(W), "initial_bias": as_array(b)}
        return cls(*(*sizes, stride, pad, nobias), **initial, dilate=dilate, groups=groups)

    def forward(self, x: Operand) -> Variable:
        if self.W.array is None:
            self._initialize_for("convolution_2d", x)
        return functions.convolution_2d(
            x, self.W, self.b, self.stride, self.pad, dilate=self.dilate, groups=self.groups
        )


class Deconvolution2D(Filtering):
    """`F.deconvolution_2d` with its filters ``W`` and bias ``b``, made as `Convolution2D` is."""

    _transposed = True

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
        **removed: Any,
    ) -> None:
        self.outsize = (None, None) if outsize is None else outsize
        shared = in_channels, out_channels, ksize, stride, pad, nobias, initialW, initial_bias
        super().__init__(*shared, dilate=dilate, groups=groups, **removed)

    def forward(self, x: Operand) -> Variable:
        if self.W.array is None:
            self._initialize_for("deconvolution_2d", x)
        geometry = self.stride, self.pad, self.outsize
        return functions.deconvolution_2d(
            x, self.W, self.b, *geometry, dilate=self.dilate, groups=self.groups
        )


class DilatedConvolution2D(Filtering):
    """`Convolution2D`, with the taps of each filter ``dilate`` pixels apart."""

    def __init__(
        self,
        in_channels: int | None,
        out_channels: Any,
        ksize: Any = None,
        stride: Any = 1,
        pad: Any = 0,
        dilate: Any = 1,
        nobias: bool = False,
        initialW: Any = None,
        initial_bias: Any = None,
        **removed: Any,
    ) -> None:
        refuse_removed(type(self).__name__, removed)
        shared = in_channels, out_channels, ksize, stride, pad, nobias, initialW, initial_bias
        super().__init__(*shared, dilate=dilate)

    def forward(self, x: Operand) -> Variable:
        if self.W.array is None:
            self._initialize_for("dilated_convolution_2d", x)
        return functions.dilated_convolution_2d(
            x, self.W, self.b, self.stride, self.pad, self.dilate
        )


__getattr__ = functools.partial(_migrations.moved_name, __name__)
