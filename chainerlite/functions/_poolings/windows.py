"""Max and average pooling."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias, overload

import numpy as np

from chainerlite._autograd import Op, Operand, Saved, Variable
from chainerlite._autograd.shaping import reshape
from chainerlite._autograd.variable import handed_out
from chainerlite._errors import expect_integer, invalid, refuse_removed
from chainerlite._kernels import pooling
from chainerlite._kernels.windows import Window
from chainerlite.backend._arrays import Array, ArrayModule, on_its_device
from chainerlite.functions._arrays.joining import concat
from chainerlite.functions._arrays.padding import Extend
from chainerlite.functions._sliding import HasWindow, float_images, window_over

Picked: TypeAlias = tuple[Variable, Array]  # maxima, and their places in the windows


class _Picking(Op, HasWindow):
    """A pick is a place in a window."""

    differentiable = 1
    check = Op.accept

    def __init__(self, window: Window) -> None:
        self.window = window


class TakePicks(_Picking):
    def compute(self, xp: ArrayModule, x: Array, picks: Array) -> Array:
        return pooling.take_picks(x, picks, self.window)

    def vjp(self, gy: Operand, picks: Operand) -> Any:
        return PutPicks(self.window).on(gy, picks)


class PutPicks(_Picking):
    def compute(self, xp: ArrayModule, x: Array, picks: Array) -> Array:
        return pooling.put_picks(x, picks, self.window)

    def vjp(self, gy: Operand, picks: Operand) -> Any:
        return TakePicks(self.window).on(gy, picks)


class MaxPoolingND(_Picking):
    def __init__(self, window: Window, return_indices: bool = False) -> None:
        self.window = window
        self.return_indices = return_indices

    def compute(self, xp: ArrayModule, x: Array) -> Saved:
        y, picks = pooling.max_pool(x, self.window)
        return Saved((y, as_indexes(picks)) if self.return_indices else y, picks)

    def vjp(self, gy: Any, saved: Array) -> Any:
        return PutPicks(self.window).on(gy[0] if self.return_indices else gy, saved)

    @property
    def indexes(self) -> Array:
        return as_indexes(self._saved)


@on_its_device
def as_indexes(picks: Array) -> Array:
    """Returns the caller's own copy, with Chainer's dtype and layout."""
    return picks.astype(np.int64, order="C")


class _Summing(Op, HasWindow):
    """``divisor`` is a number, or a function of the window that gives one for each output."""

    def __init__(self, window: Window, divisor: int | Callable[[Window], Any] = 1) -> None:
        self.window = window
        self.divisor = divisor

    def divisors(self) -> int | np.ndarray:
        return self.divisor(self.window) if callable(self.divisor) else self.divisor

    @property
    def label(self) -> str:
        return type(self).__name__ + ("2D" if len(self.window.size) == 2 else "ND")


class SumPooling(_Summing):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return pooling.sum_pool(x, self.window, self.divisors())

    def vjp(self, gy: Operand) -> Any:
        return Unpooling(self.window, self.divisor).on(gy)


class Unpooling(_Summing):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return pooling.spread(x, self.window, self.divisors())

    def vjp(self, gy: Operand) -> Any:
        return SumPooling(self.window, self.divisor).on(gy)


class AveragePooling(SumPooling):
    def __init__(self, window: Window, counts_padding: bool = True) -> None:
        divisor = math.prod(window.ksize) if counts_padding else pooling.coverage
        super().__init__(window, divisor)


def _window(
    call: str, ndim: int | None, x: Operand, ksize: Any, stride: Any, pad: Any, cover_all: bool
) -> Window:
    array = float_images(call, ndim, x)
    return window_over(call, array, ksize, ksize if stride is None else stride, pad, cover_all)


def _max_pooling(
    call: str,
    ndim: int | None,
    x: Operand,
    ksize: Any,
    stride: Any,
    pad: Any,
    cover_all: bool,
    return_indices: bool,
) -> Any:
    y = MaxPoolingND(_window(call, ndim, x, ksize, stride, pad, cover_all), return_indices)(x)
    return (y[0], handed_out(y[1])) if return_indices else y


@overload
def max_pooling_2d(
    x: Operand, ksize: Any, stride: Any = ..., pad: Any = ..., cover_all: bool = ...
) -> Variable: ...
@overload
def max_pooling_2d(x: Operand, ksize: Any, *args: Any, **kwargs: Any) -> Picked: ...
def max_pooling_2d(
    x: Operand,
    ksize: Any,
    stride: Any = None,
    pad: Any = 0,
    cover_all: bool = True,
    return_indices: bool = False,
    **removed: Any,
) -> Any:
    """Takes the maximum of each window of images, channel by channel.

    The height of the result is as follows, and its width likewise::

        out_h = ceil((H + 2 * pad - ksize) / stride) + 1     # with cover_all
        out_h = floor((H + 2 * pad - ksize) / stride) + 1    # without

    If several pixels of a window tie, the first gets the gradient.

    Args:
        x: Images, (N, C, H, W).
        ksize: The size of a window. Like ``stride`` and ``pad``, it is one integer or a pair
            (vertical, horizontal).
        stride: The step between windows. None means ``ksize``.
        pad: The width of the border to add on each side. All that lies outside the image counts as
            minus infinity, which is thus the result of a window that holds no pixel.
        cover_all: Whether to add a last window, which sticks out, where the stride does not come
            out even. False gives the sizes of a convolution, and of PyTorch's default.
        return_indices: Whether to return the places of the maxima too, for `upsampling_2d`.

    Returns:
        ``y`` (N, C, out_h, out_w), or with ``return_indices`` the pair ``(y, indexes)``. The
        indexes are an integer array of that shape, and count row by row within each window.

    >>> x = np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3)
    >>> F.max_pooling_2d(x, 2).array.tolist()
    [[[[4.0, 5.0], [7.0, 8.0]]]]
    >>> F.max_pooling_2d(x, 2, cover_all=False).array.tolist()
    [[[[4.0]]]]
    """
    if removed:
        refuse_removed("max_pooling_2d", removed)
    return _max_pooling("max_pooling_2d", 2, x, ksize, stride, pad, cover_all, return_indices)


@overload
def max_pooling_1d(
    x: Operand, ksize: Any, stride: Any = ..., pad: Any = ..., cover_all: bool = ...
) -> Variable: ...
@overload
def max_pooling_1d(x: Operand, ksize: Any, *args: Any, **kwargs: Any) -> Picked: ...
def max_pooling_1d(
    x: Operand,
    ksize: Any,
    stride: Any = None,
    pad: Any = 0,
    cover_all: bool = True,
    return_indices: bool = False,
) -> Any:
    """Takes the maximum of each window of sequences, as `max_pooling_2d` does for images.

    Args:
        x: Sequences, (N, C, L). The result is (N, C, out_l).
        ksize, stride, pad, cover_all, return_indices: As in `max_pooling_2d`, which gives the
            formula of the output's size.
    """
    return _max_pooling("max_pooling_1d", 1, x, ksize, stride, pad, cover_all, return_indices)


@overload
def max_pooling_3d(
    x: Operand, ksize: Any, stride: Any = ..., pad: Any = ..., cover_all: bool = ...
) -> Variable: ...
@overload
def max_pooling_3d(x: Operand, ksize: Any, *args: Any, **kwargs: Any) -> Picked: ...
def max_pooling_3d(
    x: Operand,
    ksize: Any,
    stride: Any = None,
    pad: Any = 0,
    cover_all: bool = True,
    return_indices: bool = False,
) -> Any:
    """Takes the maximum of each window of volumes, as `max_pooling_2d` does for images.

    Args:
        x: Volumes, (N, C, D, H, W). The result is (N, C, out_d, out_h, out_w).
        ksize, stride, pad, cover_all, return_indices: As in `max_pooling_2d`, which gives the
            formula of the output's size. A tuple has an entry for each spatial axis.
    """
    return _max_pooling("max_pooling_3d", 3, x, ksize, stride, pad, cover_all, return_indices)


@overload
def max_pooling_nd(
    x: Operand, ksize: Any, stride: Any = ..., pad: Any = ..., cover_all: bool = ...
) -> Variable: ...
@overload
def max_pooling_nd(x: Operand, ksize: Any, *args: Any, **kwargs: Any) -> Picked: ...
def max_pooling_nd(
    x: Operand,
    ksize: Any,
    stride: Any = None,
    pad: Any = 0,
    cover_all: bool = True,
    return_indices: bool = False,
) -> Any:
    """Takes the maximum of each window along any number of axes. See `max_pooling_2d`.

    Args:
        x: The input, (N, C, ...). The result has as many spatial axes.
        ksize, stride, pad, cover_all, return_indices: As in `max_pooling_2d`, which gives the
            formula of the output's size. A tuple has an entry for each spatial axis.
    """
    return _max_pooling("max_pooling_nd", None, x, ksize, stride, pad, cover_all, return_indices)


def _average_pooling(
    call: str, ndim: int | None, x: Operand, ksize: Any, stride: Any, pad: Any, pad_value: Any
) -> Variable:
    if pad_value is not None and pad_value != 0:
        raise ValueError(f"{call}: pad_value must be 0 or None, got {pad_value!r}")
    window = _window(call, ndim, x, ksize, stride, pad, False)
    return AveragePooling(window, counts_padding=pad_value is not None)(x)


def average_pooling_2d(
    x: Operand, ksize: Any, stride: Any = None, pad: Any = 0, **removed: Any
) -> Variable:
    """Takes the mean of each window of images, channel by channel.

    The result is (N, C, out_h, out_w), with ``out_h = (H + 2 * pad - ksize) // stride + 1`` and the
    width likewise. For the mean of each whole image there is ``F.mean(x, axis=(2, 3))``.

    Args:
        x: Images, (N, C, H, W).
        ksize: The size of a window. Like ``stride`` and ``pad``, it is one integer or a pair
            (vertical, horizontal).
        stride: The step between windows. None means ``ksize``.
        pad: The number of zeros to add on each side. They count in the mean, but
            `average_pooling_nd` can leave them out.

    >>> x = np.arange(8, dtype=np.float32).reshape(1, 1, 2, 4)
    >>> F.average_pooling_2d(x, 2).array.tolist()
    [[[[2.5, 4.5]]]]
    """
    if removed:
        refuse_removed("average_pooling_2d", removed)
    return _average_pooling("average_pooling_2d", 2, x, ksize, stride, pad, 0)


def average_pooling_1d(
    x: Operand, ksize: Any, stride: Any = None, pad: Any = 0, pad_value: int | None = 0
) -> Variable:
    """Takes the mean of each window of sequences, as `average_pooling_2d` does for images.

    Args:
        x: Sequences, (N, C, L). The result is (N, C, out_l).
        ksize, stride, pad: As in `average_pooling_2d`, which gives the formula of the output's
            size.
        pad_value: With 0 the padding counts as zeros, and with None it is left out of the mean.
    """
    return _average_pooling("average_pooling_1d", 1, x, ksize, stride, pad, pad_value)


def average_pooling_3d(
    x: Operand, ksize: Any, stride: Any = None, pad: Any = 0, pad_value: int | None = 0
) -> Variable:
    """Takes the mean of each window of volumes, as `average_pooling_2d` does for images.

    Args:
        x: Volumes, (N, C, D, H, W). The result is (N, C, out_d, out_h, out_w).
        ksize, stride, pad: As in `average_pooling_2d`, which gives the formula of the output's
            size. A tuple has an entry for each spatial axis.
        pad_value: With 0 the padding counts as zeros, and with None it is left out of the mean.
    """
    return _average_pooling("average_pooling_3d", 3, x, ksize, stride, pad, pad_value)


def average_pooling_nd(
    x: Operand, ksize: Any, stride: Any = None, pad: Any = 0, pad_value: int | None = 0
) -> Variable:
    """Takes the mean of each window along any number of axes. See `average_pooling_2d`.

    Args:
        x: The input, (N, C, ...). The result has as many spatial axes.
        ksize, stride, pad: As in `average_pooling_2d`, which gives the formula of the output's
            size. A tuple has an entry for each spatial axis.
        pad_value: With 0 the padding counts as zeros, and with None it is left out of the mean.
    """
    return _average_pooling("average_pooling_nd", None, x, ksize, stride, pad, pad_value)


def _on_a_grid(call: str, x: Operand, cells: int) -> Variable:
    size = x.shape[2:]
    ksize, pad = [-(-n // cells) for n in size], [-n % cells // 2 for n in size]
    after = [p + -(n + 2 * p) % k for n, k, p in zip(size, ksize, pad, strict=True)]
    if any(map(operator.ge, after, ksize)):  # a cell would hold no pixel, and give -inf
        x, pad = Extend(((0, 0), (0, 0), *zip(pad, after, strict=True)), "edge")(x), [0, 0]
    return _max_pooling(call, 2, x, ksize, None, pad, True, False)


def spatial_pyramid_pooling_2d(
    x: Operand, pyramid_height: int, pooling: str | None = None
) -> Variable:
    """Pools images of any size into a fixed number of features (He et al., 2014).

    It takes the maxima on grids of 1, 2, 4, ... cells a side, and joins them from the coarsest grid
    to the finest. The cells of a grid have one size, which is rounded up, so the grid may overhang
    the image. A cell that lies outside takes the nearest pixels of the edge.

    Args:
        x: Images, (N, C, H, W). If a side has fewer pixels than a grid has cells, that grid may
            come out a cell short.
        pyramid_height: The number of grids.
        pooling: The kind of pooling. It must be given, and must be "max".

    Returns:
        The features, ``(N, C * (4 ** pyramid_height - 1) / 3, 1, 1)``.
    """
    call = "spatial_pyramid_pooling_2d"
    if getattr(pooling, "__name__", pooling) not in ("max", "MaxPooling2D"):  # once a class
        raise ValueError(f"{call}: needs pooling='max', got {pooling!r}")
    float_images(call, 2, x)
    expect_integer(call, "pyramid_height", pyramid_height)
    if pyramid_height < 1:
        raise invalid(call, "a pyramid_height of at least 1", f"{pyramid_height}")
    levels = [_on_a_grid(call, x, 2**level) for level in range(pyramid_height)]
    return concat([reshape(y, (len(y), math.prod(y.shape[1:]), 1, 1)) for y in levels])
