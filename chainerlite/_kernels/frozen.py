"""A convolution whose weights will not change, for a network that only predicts."""

from __future__ import annotations

import math

from chainerlite._kernels import activation, convolution, convolution_c, native
from chainerlite._kernels.convolution_c import NO_RECTIFIER
from chainerlite._kernels.plans import NOW, Runner
from chainerlite._kernels.products import widened
from chainerlite._kernels.windows import Window, channels_first
from chainerlite.backend._arrays import Array

Rectifier = tuple[float, float]  # the slope below 0, and for a slope of 0 the cap


def rectified(x: Array, rectifier: Rectifier) -> Array:
    slope, cap = rectifier
    if slope == 1:
        return x
    return activation.leaky_relu(x, slope) if cap == math.inf else activation.clipped_relu(x, cap)


class FrozenConvolution:
    """Computes ``convolve(x, W, b) + addend``, and then its rectifier, in one pass.

    It copies ``W`` (O, C / groups, *ksize) and ``b`` (O,), and packs the filters on first use.
    It holds nothing else, so several threads may call it at once, on images of any size.
    """

    def __init__(
        self, W: Array, b: Array | None, groups: int = 1, rectifier: Rectifier = NO_RECTIFIER
    ) -> None:
        self._W, self._b = widened(W).copy(), None if b is None else b.copy()
        self._groups, self._rectifier = groups, rectifier
        self._packed: dict[int, convolution_c.Filters] = {}  # by the width of a panel

    def __call__(
        self, x: Array, window: Window, addend: Array | None = None, runner: Runner = NOW
    ) -> Array:
        """Takes ``x`` (N, C, *window.size), and an ``addend`` that broadcasts to the result.

        Returns a new array (N, O, *window.out_size). One that is channels-last in memory, as
        that is, needs no copy when it comes in again.
        """
        W, b, groups = self._W, self._b, self._groups
        if x.shape[1:] != (W.shape[1] * groups, *window.size) or W.shape[2:] != window.ksize:
            raise ValueError(
                f"convolution: needs x and W that fit {window} and groups={groups}, "
                f"got x {x.shape} and W {W.shape}"
            )
        shape = (len(x), len(W), *window.out_size)
        if native.takes(x, W) and (
            addend is None or (addend.shape == shape and native.takes(addend))
        ):
            if (filters := self._packed.get(width := native.panel_width)) is None:
                filters = self._packed[width] = convolution_c.Filters(W, groups, kept=True)
            return channels_first(
                convolution_c.convolve(x, filters, b, window, addend, self._rectifier, runner)
            )
        y = convolution.convolve(x, W, b, window, groups)
        if addend is not None:
            y += addend
        return rectified(y, self._rectifier)
