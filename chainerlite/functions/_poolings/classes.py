"""Pooling as classes, for code that applies them itself, reads their fields or subclasses them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from chainerlite._autograd import FunctionNode, Operand, Variable
from chainerlite._errors import per_axis, refuse_removed
from chainerlite._kernels.windows import Window
from chainerlite.backend._arrays import Array, get_array_module
from chainerlite.functions._poolings.windows import AveragePooling, MaxPoolingND, as_indexes
from chainerlite.functions._sliding import float_images, window_over


class Pooling2D(FunctionNode):
    """The base of a 2-d pooling. It has the window as ``kh, kw``, ``sy, sx`` and ``ph, pw``."""

    def __init__(
        self,
        ksize: Any,
        stride: Any = None,
        pad: Any = 0,
        cover_all: bool = True,
        return_indices: bool = False,
        **removed: Any,
    ) -> None:
        call = type(self).__name__
        refuse_removed(call, removed)
        self.kh, self.kw = per_axis(call, "ksize", ksize, 2, 1)
        self.sy, self.sx = per_axis(call, "stride", ksize if stride is None else stride, 2, 1)
        self.ph, self.pw = per_axis(call, "pad", pad, 2, 0)
        self.cover_all = cover_all
        self.return_indices = return_indices

    def __call__(self, x: Operand) -> Variable:
        return self.apply((x,))[0]

    def _window(self, x: Array, cover_all: bool) -> Window:
        geometry = (self.kh, self.kw), (self.sy, self.sx), (self.ph, self.pw)
        return window_over(self.label, float_images(self.label, 2, x), *geometry, cover_all)


class _Stock(Pooling2D):
    """Leaves its value and its gradient to an op."""

    _gradient: Callable[[Variable], Variable]

    def _pool(self, x: Array) -> Array:
        raise NotImplementedError

    def forward_cpu(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        (x,) = inputs
        # A subclass gets this array in its own forward, and expects Chainer's layout.
        return (get_array_module(x).ascontiguousarray(self._pool(x)),)

    forward_gpu = forward_cpu

    def backward(
        self, target_input_indexes: tuple[int, ...], grad_outputs: tuple[Any, ...]
    ) -> Sequence[Any]:
        return (self._gradient(grad_outputs[0]),)


class AveragePooling2D(_Stock):
    """`average_pooling_2d`. As in Chainer, ``cover_all`` has no effect."""

    def _pool(self, x: Array) -> Array:
        op = AveragePooling(self._window(x, False))
        self._gradient = op.vjp
        return op.on(x)


class MaxPooling2D(_Stock):
    """`max_pooling_2d`. Once applied, it has the ``indexes`` that `upsampling_2d` takes."""

    def _pool(self, x: Array) -> Array:
        op = MaxPoolingND(self._window(x, self.cover_all))
        y, picks, _ = op.compute(get_array_module(x), x)
        self._gradient, self.indexes = functools.partial(op.vjp, saved=picks), as_indexes(picks)
        return y
