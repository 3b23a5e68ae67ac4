"""The windows of an image, copied out as channels."""

from __future__ import annotations

import math
from typing import Any

from chainerlite._autograd import Op, Operand, Variable
from chainerlite._kernels.windows import Window, fold, unfold
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.functions._sliding import float_images, window_over


class _Folding(Op):
    def __init__(self, window: Window) -> None:
        self.window = window
        self.taps = math.prod(window.ksize)


class Im2Col(_Folding):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return unfold(x, self.window).reshape(len(x), x.shape[1] * self.taps, *self.window.out_size)

    def vjp(self, gy: Operand) -> Any:
        return Col2Im(self.window).on(gy)


class Col2Im(_Folding):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        shape = len(x), x.shape[1] // self.taps, *self.window.ksize, *self.window.out_size
        return fold(x.reshape(shape), self.window)

    def vjp(self, gy: Operand) -> Any:
        return Im2Col(self.window).on(gy)


def im2col(
    x: Operand, ksize: Any, stride: Any = 1, pad: Any = 0, cover_all: bool = False, dilate: Any = 1
) -> Variable:
    """Copies out each window that `convolution_2d` would see, as the channels of one pixel.

    Args:
        x: Images, (N, C, H, W).
        ksize: The size of a window, one integer or a pair (KH, KW).
        stride, pad, cover_all, dilate: As in `convolution_2d`, which gives the formula of ``out_h``
            and ``out_w``.

    Returns:
        The windows, ``(N, C * KH * KW, out_h, out_w)``. Row i and column j of a window of channel c
        are in channel ``(c * KH + i) * KW + j``.
    """
    array = float_images("im2col", 2, x)
    return Im2Col(window_over("im2col", array, ksize, stride, pad, cover_all, dilate))(x)
