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
    """Slides learned filters along any number of axes, as `Convolution2D` does along two.

    It computes `F.convolution_nd`. ``ksize``, ``stride``, ``pad`` and ``dilate`` are each one
    number, or a tuple with one for each spatial axis.

    Args:
        ndim: The number of spatial axes, which follow the channels.
        in_channels: The number of channels of an input, or None to take it from the first one.
            ``ConvolutionND(ndim, out_channels, ksize)`` means the same.
        out_channels: The number of filters, and so of channels of the result.
        ksize: The size of a filter.
        stride: The step between the places where a filter is applied.
        pad: How many zeros to add at each end of each spatial axis.
        nobias: Leave out the bias.
        initialW: The initializer of ``W``, by default `LeCunNormal`.
        initial_bias: The initializer of ``b``, by default 0.
        cover_all: Add a last window that hangs over the end, if the stride would otherwise leave
            elements out.
        dilate: The distance between the taps of a filter.
        groups: As in `Convolution2D`.

    Attributes:
        W: The filters, ``(out_channels, in_channels / groups, *ksize)``.
        b: The bias, (out_channels,), or None with ``nobias``.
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
        """Returns a layer that starts from copies of the given filters.

        Args:
            W: The filters, ``(out_channels, in_channels / groups, *ksize)``.
            b: The bias, (out_channels,), or None for zeros.
            stride, pad, nobias, cover_all, dilate, groups: As in the constructor.
        """
        sizes = arguments_for(f"{cls.__name__}.from_params", W, b, groups)
        if not issubclass(cls, _FixedConvolution):
            sizes = W.ndim - 2, *sizes
        arguments = *sizes, stride, pad, nobias
        options: dict[str, Any] = {"initialW": as_array(W), "initial_bias": as_array(b)}
        options.update(cover_all=cover_all, dilate=dilate, groups=groups)
        return cls(*arguments, **options)

    def forward(self, x: Operand) -> Variable:
        """Returns (N, out_channels, ...) for ``x`` of shape (N, in_channels, ...).

        A spatial axis of length ``n`` gets the length
        ``(n + 2 * pad - dilate * (ksize - 1) - 1) // stride + 1``. With ``cover_all`` the division
        rounds up.
        """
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
    """A convolution along sequences, from (N, in_channels, L) to (N, out_channels, out_l).

    Args:
        in_channels, out_channels, ksize, stride, pad, nobias: As in `ConvolutionND`.
        initialW, initial_bias, cover_all, dilate, groups: As in `ConvolutionND`.

    >>> L.Convolution1D(4, 8, ksize=3)(np.ones((5, 4, 10), np.float32)).shape
    (5, 8, 8)
    """

    _ndim = 1


class Convolution3D(_FixedConvolution):
    """A convolution over volumes, from (N, in_channels, D, H, W) to (N, out_channels, ...).

    Args:
        in_channels, out_channels, ksize, stride, pad, nobias: As in `ConvolutionND`.
        initialW, initial_bias, cover_all, dilate, groups: As in `ConvolutionND`.
    """

    _ndim = 3


class DeconvolutionND(FilteringND):
    """A transposed convolution along any number of axes, as `Deconvolution2D` is along two.

    It computes `F.deconvolution_nd`. ``ksize``, ``stride``, ``pad`` and ``dilate`` are each one
    number, or a tuple with one for each spatial axis.

    Args:
        ndim: The number of spatial axes, which follow the channels.
        in_channels: The number of channels of an input, or None to take it from the first one.
            ``DeconvolutionND(ndim, out_channels, ksize)`` means the same.
        out_channels: The number of channels of the result.
        ksize: The size of a filter.
        stride: The step between windows of the result, and so about the factor of enlargement.
        pad: How many elements to cut from each end of each spatial axis of the result.
        nobias: Leave out the bias.
        outsize: The lengths of the spatial axes of the result, or None for the smallest that a
            convolution would take to those of the input.
        initialW: The initializer of ``W``, by default `LeCunNormal`.
        initial_bias: The initializer of ``b``, by default 0.
        dilate: The distance between the taps of a filter.
        groups: As in `Convolution2D`.

    Attributes:
        W: The filters, ``(in_channels, out_channels / groups, *ksize)``.
        b: The bias, (out_channels,), or None with ``nobias``.
    """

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
        """Returns (N, out_channels, ...) for ``x`` of shape (N, in_channels, ...).

        Without an ``outsize``, a spatial axis of length ``n`` gets the length
        ``stride * (n - 1) + dilate * (ksize - 1) + 1 - 2 * pad``.
        """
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
    """A transposed convolution of sequences, from (N, in_channels, L) to (N, out_channels, out_l).

    Args:
        in_channels, out_channels, ksize, stride, pad, nobias: As in `DeconvolutionND`.
        outsize, initialW, initial_bias, dilate, groups: As in `DeconvolutionND`.
    """

    _ndim = 1


class Deconvolution3D(_FixedDeconvolution):
    """A transposed convolution, from volumes (N, in_channels, D, H, W) to (N, out_channels, ...).

    Args:
        in_channels, out_channels, ksize, stride, pad, nobias: As in `DeconvolutionND`.
        outsize, initialW, initial_bias, dilate, groups: As in `DeconvolutionND`.
    """

    _ndim = 3


__getattr__ = functools.partial(_migrations.moved_name, __name__)
