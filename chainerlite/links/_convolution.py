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
    """Slides learned filters over images, and adds a bias to each channel of the result.

    It computes `F.convolution_2d`. With no stride, padding, dilation or groups, that is::

        y[n, o, i, j] = sum(W[o] * x[n, :, i : i + KH, j : j + KW]) + b[o]

    ``ksize``, ``stride``, ``pad`` and ``dilate`` are each one number, or a pair for height and
    width.

    Args:
        in_channels: The number of channels of an input, or None to take it from the first one.
            ``Convolution2D(out_channels, ksize)`` means the same.
        out_channels: The number of filters, and so of channels of the result.
        ksize: The size (KH, KW) of a filter.
        stride: The step between the places where a filter is applied.
        pad: How many zeros to add on each side of an image.
        nobias: Leave out the bias.
        initialW: The initializer of ``W``, by default `LeCunNormal`.
        initial_bias: The initializer of ``b``, by default 0.
        dilate: The distance between the taps of a filter.
        groups: Splits the input and output channels into this many groups, each connected only
            within itself. It must divide both numbers.

    Attributes:
        W: The filters, (out_channels, in_channels / groups, KH, KW).
        b: The bias, (out_channels,), or None with ``nobias``.

    >>> layer = L.Convolution2D(3, 16, ksize=3, stride=2, pad=1)
    >>> layer(np.ones((5, 3, 32, 32), np.float32)).shape
    (5, 16, 16, 16)
    >>> layer.W.shape
    (16, 3, 3, 3)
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
        """Returns a layer that starts from copies of the given filters.

        Args:
            W: The filters, (out_channels, in_channels / groups, KH, KW).
            b: The bias, (out_channels,), or None for zeros.
            stride, pad, nobias, dilate, groups: As in the constructor.
        """
        sizes = arguments_for(f"{cls.__name__}.from_params", W, b, groups)
        initial = {"initialW": as_array(W), "initial_bias": as_array(b)}
        return cls(*(*sizes, stride, pad, nobias), **initial, dilate=dilate, groups=groups)

    def forward(self, x: Operand) -> Variable:
        """Returns (N, out_channels, out_h, out_w) for images ``x`` (N, in_channels, H, W).

        ``out_h`` is ``(H + 2 * pad - dilate * (KH - 1) - 1) // stride + 1``, and ``out_w``
        likewise.
        """
        if self.W.array is None:
            self._initialize_for("convolution_2d", x)
        return functions.convolution_2d(
            x, self.W, self.b, self.stride, self.pad, dilate=self.dilate, groups=self.groups
        )


class Deconvolution2D(Filtering):
    """A transposed convolution, which enlarges images with learned filters.

    It computes `F.deconvolution_2d`: each pixel ``x[n, c, i, j]`` adds that multiple of ``W[c]`` to
    a window of the result, and each channel gets a bias. ``ksize``, ``stride``, ``pad`` and
    ``dilate`` are each one number, or a pair for height and width.

    Args:
        in_channels: The number of channels of an input, or None to take it from the first one.
            ``Deconvolution2D(out_channels, ksize)`` means the same.
        out_channels: The number of channels of the result.
        ksize: The size (KH, KW) of a filter.
        stride: The step between windows of the result, and so about the factor of enlargement.
        pad: How many pixels to cut from each side of the result.
        nobias: Leave out the bias.
        outsize: The height and width of the result. With a stride, a convolution takes several
            sizes to that of the input, and this chooses one. None takes the smallest.
        initialW: The initializer of ``W``, by default `LeCunNormal`.
        initial_bias: The initializer of ``b``, by default 0.
        dilate: The distance between the taps of a filter.
        groups: As in `Convolution2D`.

    Attributes:
        W: The filters, (in_channels, out_channels / groups, KH, KW).
        b: The bias, (out_channels,), or None with ``nobias``.

    >>> layer = L.Deconvolution2D(16, 3, ksize=4, stride=2, pad=1)
    >>> layer(np.ones((5, 16, 8, 8), np.float32)).shape
    (5, 3, 16, 16)
    """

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
        """Returns (N, out_channels, out_h, out_w) for images ``x`` (N, in_channels, H, W).

        Without an ``outsize``, ``out_h`` is ``stride * (H - 1) + dilate * (KH - 1) + 1 - 2 * pad``,
        and ``out_w`` likewise.
        """
        if self.W.array is None:
            self._initialize_for("deconvolution_2d", x)
        geometry = self.stride, self.pad, self.outsize
        return functions.deconvolution_2d(
            x, self.W, self.b, *geometry, dilate=self.dilate, groups=self.groups
        )


class DilatedConvolution2D(Filtering):
    """A convolution whose filters skip pixels, and so see more of the image.

    It is `Convolution2D` with ``dilate`` among the positional arguments, and with no groups.

    Args:
        in_channels, out_channels, ksize, stride, pad, nobias: As in `Convolution2D`.
        dilate: The distance between the taps of a filter: one number, or a pair.
        initialW: The initializer of ``W``, by default `LeCunNormal`.
        initial_bias: The initializer of ``b``, by default 0.

    Attributes:
        W: The filters, (out_channels, in_channels, KH, KW).
        b: The bias, (out_channels,), or None with ``nobias``.
    """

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
        """Returns (N, out_channels, out_h, out_w) for images ``x`` (N, in_channels, H, W).

        The size of the result is that of `Convolution2D.forward`.
        """
        if self.W.array is None:
            self._initialize_for("dilated_convolution_2d", x)
        return functions.dilated_convolution_2d(
            x, self.W, self.b, self.stride, self.pad, self.dilate
        )


__getattr__ = functools.partial(_migrations.moved_name, __name__)
