"""Convolution is linear in each input, so three ops are all of one another's gradients."""

from __future__ import annotations

from typing import Any

from chainerlite._autograd import Op, Operand
from chainerlite._autograd.summation import Sum
from chainerlite._kernels import convolution
from chainerlite._kernels.windows import Window
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.functions._sliding import HasWindow


class _Convolving(Op, HasWindow):
    check = Op.accept

    def __init__(self, window: Window, groups: int) -> None:
        self.window = window
        self.groups = groups

    def sibling(self, kind: type[_Convolving], *inputs: Operand) -> Operand:
        return kind(self.window, self.groups).on(*inputs)

    def bias_gradient(self, gy: Operand) -> Operand:
        return Sum((0, *range(2, gy.ndim))).on(gy) if True in self._needs_grad[2:] else None


class Convolution(_Convolving):
    @property
    def label(self) -> str:
        return "Convolution2DFunction" if len(self.window.size) == 2 else "ConvolutionND"

    def compute(self, xp: ArrayModule, x: Array, W: Array, b: Array | None = None) -> Array:
        return convolution.convolve(x, W, b, self.window, self.groups)

    def vjp(self, gy: Operand, x: Operand, W: Operand) -> Any:
        return (
            self.sibling(ConvolutionGradX, gy, W) if self._needs_grad[0] else None,
            self.sibling(ConvolutionGradW, x, gy) if self._needs_grad[1] else None,
            self.bias_gradient(gy),
        )


class ConvolutionGradX(_Convolving):
    def compute(self, xp: ArrayModule, g: Array, W: Array) -> Array:
        return convolution.input_gradient(g, W, self.window, self.groups)

    def vjp(self, gy: Operand, g: Operand, W: Operand) -> Any:
        return (
            self.sibling(Convolution, gy, W) if self._needs_grad[0] else None,
            self.sibling(ConvolutionGradW, gy, g) if self._needs_grad[1] else None,
        )


class Deconvolution(ConvolutionGradX):
    @property
    def label(self) -> str:
        return "Deconvolution2DFunction" if len(self.window.size) == 2 else "DeconvolutionND"

    def compute(self, xp: ArrayModule, g: Array, W: Array, b: Array | None = None) -> Array:
        return convolution.input_gradient(g, W, self.window, self.groups, b)

    def vjp(self, gy: Operand, g: Operand, W: Operand) -> Any:
        return *super().vjp(gy, g, W), self.bias_gradient(gy)


class ConvolutionGradW(_Convolving):
    def compute(self, xp: ArrayModule, x: Array, g: Array) -> Array:
        return convolution.weight_gradient(x, g, self.window, self.groups)

    def vjp(self, gy: Operand, x: Operand, g: Operand) -> Any:
        return (
            self.sibling(ConvolutionGradX, g, gy) if self._needs_grad[0] else None,
            self.sibling(Convolution, x, gy) if self._needs_grad[1] else None,
        )
