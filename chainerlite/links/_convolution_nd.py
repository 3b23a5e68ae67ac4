"""The convolution layers for sequences, volumes and any number of spatial axes."""

from __future__ import annotations

import functools
from typing import Any, Self

from chainerlite import _migrations, functions
from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.variable import as_array
from chainerlite._errors import per_axis
from chainerlite.links._convolution import Filtering, arguments_for


class FilteringND(Filtering):
    def _set_window(self, call: str, ksize: Any, stride: Any, pad: Any) -> None:
        if self._ndim < 1:
            raise ValueError(f"{call}: ndim must be at least 1, got {self._ndim}")
        super()._set_window(call, per_axis(call, "ksize", ksize, self._ndim, 1), stride, pad)
        self.stride, self.pad = stride, pad  # checked, but kept as given, as subclasses expect


class ConvolutionND(FilteringND):
    """`F.convolution_nd` over ``ndim`` spatial axes, with its filters ``W`` and bias ``b``.

    With ``in_channels=None``, or as ``ConvolutionND(ndim, out_channels, ksize)``, the first input
    decides it.
    """

    def __init__(
        self,
        ndim: int,
        in_channels: int | None,
        out_channels: Any,
        ksize: Any = None,
        stride: Any = 1,
        pad: Any = 0,
        nobias: bool = False,
        initialW: Any = None,
        initial_bias: Any = None,
        cover_all: bool = False,
        dilate: Any = 1,
        groups: int = 1,
    ) -> None:
        self._ndim, self.cover_all = ndim, cover_all
        shared = in_channels, out_channels, ksize, stride, pad, nobias, initialW, initial_bias
        super().__init__(*shared, dilate=dilate, groups=groups)

    @classmethod
    def from_params(
        cls,
        W: Operand,
        b: Operand | None = None,
        stride: Any = 1,
        pad: Any = 0,
        nobias: bool = False,
        *,
        cover_all: bool = False,
        dilate: Any = 1,
        groups: int = 1,
    ) -> Self:
        """Returns a layer that starts from copies of ``W`` and ``b``."""
        sizes = arguments_for(f"{cls.__name__}.from_params", W, b, groups)
        if not issubclass(cls, _FixedConvolution):
            sizes = W.ndim - 2, *sizes
        arguments = *sizes, stride, pad, nobias
        options: dict[str, Any] = {"initialW": as_array(W), "initial_bias": as_array(b)}
        options.update(cover_all=cover_all, dilate=dilate, groups=groups)
        return cls(*arguments, **options)

    def forward(self, x: Operand) -> Variable:
        if self.W.array is None:
            self._initialize_for("convolution_nd", x)
        geometry = self.stride, self.pad, self.cover_all, self.dilate
        return functions.convolution_nd(x, self.W, self.b, *geometry, self.groups)


class _FixedConvolution(ConvolutionND):
    """One whose class has the number of axes."""

    def __init__(
        self,
        in_channels: int | None,
        out_channels: Any,
        ksize: Any,
        stride: Any = 1,
        pad: Any = 0,
        nobias: bool = False,
        initialW: Any = None,
        initial_bias: Any = None,
        cover_all: bool = False,
        dilate: Any = 1,
        groups: int = 1,
    ) -> None:
        sizes = in_channels, out_channels, ksize, stride, pad
        arguments = *sizes, nobias, initialW, initial_bias, cover_all, dilate, groups
        super().__init__(self._ndim, *arguments)


class Convolution1D(_FixedConvolution):
    """`ConvolutionND` for sequences (N, C, L)."""

    _ndim = 1


class Convolution3D(_FixedConvolution):
    """`ConvolutionND` for volumes (N, C, D, H, W)."""

    _ndim = 3


class DeconvolutionND(FilteringND):
    """`F.deconvolution_nd` with its filters ``W`` and bias ``b``, made as `ConvolutionND` is."""

    _transposed = True

    def __init__(
        self,
        ndim: int,
        in_channels: int | None,
        out_channels: Any,
        ksize: Any = None,
        stride: Any = 1,
        pad: Any = 0,
        nobias: bool = False,
        outsize: Any = None,
        initialW: Any = None,
        initial_bias: Any = None,
        dilate: Any = 1,
        groups: int = 1,
    ) -> None:
        self._ndim, self.outsize = ndim, outsize
        shared = in_channels, out_channels, ksize, stride, pad, nobias, initialW, initial_bias
        super().__init__(*shared, dilate=dilate, groups=groups)

    def forward(self, x: Operand) -> Variable:
        if self.W.array is None:
            self._initialize_for("deconvolution_nd", x)
        geometry = self.stride, self.pad, self.outsize, self.dilate
        return functions.deconvolution_nd(x, self.W, self.b, *geometry, self.groups)


class _FixedDeconvolution(DeconvolutionND):
    """One whose class has the number of axes."""

    def __init__(
        self,
        in_channels: int | None,
        out_channels: Any,
        ksize: Any,
        stride: Any = 1,
        pad: Any = 0,
        nobias: bool = False,
        outsize: Any = None,
        initialW: Any = None,
        initial_bias: Any = None,
        dilate: Any = 1,
        groups: int = 1,
    ) -> None:
        sizes = in_channels, out_channels, ksize, stride, pad
        arguments = *sizes, nobias, outsize, initialW, initial_bias, dilate, groups
        super().__init__(self._ndim, *arguments)


class Deconvolution1D(_FixedDeconvolution):
    """`DeconvolutionND` for sequences (N, C, L)."""

    _ndim = 1


class Deconvolution3D(_FixedDeconvolution):
    """`DeconvolutionND` for volumes (N, C, D, H, W)."""

    _ndim = 3


__getattr__ = functools.partial(_migrations.moved_name, __name__)
