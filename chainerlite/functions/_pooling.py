"""Max and average pooling."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._autograd import Op, Operand, Variable
from chainerlite._autograd.op import operands
from chainerlite._kernels import pooling
from chainerlite._kernels.windows import Window
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.backend._checks import expect_floats
from chainerlite.functions._sliding import expect_images, window_over


class _Pooling(Op):
    def __init__(self, window: Window, picks: Array = None) -> None:
        self.window = window
        self.picks = picks

    @property
    def label(self) -> str:
        return f"{type(self).__name__}{len(self.window.size)}D"


class TakePicks(_Pooling):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return pooling.take_picks(x, self.picks, self.window)

    def vjp(self, gy: Operand) -> Any:
        return PutPicks(self.window, self.picks).on(gy)


class PutPicks(_Pooling):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return pooling.put_picks(x, self.picks, self.window)

    def vjp(self, gy: Operand) -> Any:
        return TakePicks(self.window, self.picks).on(gy)


class MaxPooling(TakePicks):
    """Takes the picks that it finds itself."""

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        y, self.picks = pooling.max_pool(x, self.window)
        return y


class AveragePooling(_Pooling):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return pooling.average_pool(x, self.window)

    def vjp(self, gy: Operand) -> Any:
        return AverageSpread(self.window).on(gy)


class AverageSpread(_Pooling):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return pooling.average_spread(x, self.window)

    def vjp(self, gy: Operand) -> Any:
        return AveragePooling(self.window).on(gy)


def _window(
    call: str, ndim: int, x: Operand, ksize: Any, stride: Any, pad: Any, cover_all: bool
) -> Window:
    (array,) = operands(call, x)
    expect_floats(call, x=array)
    expect_images(call, ndim, array)
    return window_over(call, array, ksize, ksize if stride is None else stride, pad, cover_all)


def max_pooling_2d(
    x: Operand,
    ksize: Any,
    stride: Any = None,
    pad: Any = 0,
    cover_all: bool = True,
    return_indices: bool = False,
) -> Any:
    """Takes the maximum of each window of images (N, C, H, W). ``stride`` defaults to ``ksize``.

    With ``return_indices`` it also returns an array that says where in its window each maximum
    lies, counted row by row.
    """
    op = MaxPooling(_window("max_pooling_2d", 2, x, ksize, stride, pad, cover_all))
    y = op(x)
    return (y, op.picks.astype(np.int64)) if return_indices else y


def average_pooling_2d(x: Operand, ksize: Any, stride: Any = None, pad: Any = 0) -> Variable:
    """Takes the mean of each window of images (N, C, H, W). Padding counts as zeros."""
    return AveragePooling(_window("average_pooling_2d", 2, x, ksize, stride, pad, False))(x)
