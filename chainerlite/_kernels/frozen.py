"""A convolution whose weights will not change, for a network that only predicts."""

from __future__ import annotations

from chainerlite._kernels import activation, convolution, convolution_c, native
from chainerlite._kernels.products import widened
from chainerlite._kernels.windows import Window, channels_first
from chainerlite.backend._arrays import Array


class FrozenConvolution:
    """Computes ``convolve(x, W, b) + addend``, and then its ReLU if asked, in one pass.

    It copies ``W`` (O, C / groups, *ksize) and ``b`` (O,), and packs the filters on first use.
    It holds nothing else, so several threads may call it at once, on images of any size.
    """

    def __init__(self, W: Array, b: Array | None, groups: int = 1, relu: bool = False) -> None:
        self._W, self._b = widened(W).copy(), None if b is None else b.copy()
        self._groups, self._relu = groups, relu
        self._packed: dict[int, convolution_c.Filters] = {}  # by the width of a panel

    def __call__(self, x: Array, window: Window, addend: Array | None = None) -> Array:
        """Takes ``x`` (N, C, *window.size), and an ``addend`` that broadcasts to the result.

        Returns a new array (N, O, *window.out_size). One that is channels-last in memory, as
        that is, needs no copy when it comes in again.
        """
        W, groups = self._W, self._groups
        if x.shape[1:] != (W.shape[1] * groups, *window.size) or W.shape[2:] != window.ksize:
            raise ValueError(
                f"convolution: needs x and W that fit {window} and groups={groups}, "
                f"got x {x.shape} and W {W.shape}"
            )
        shape = (len(x), len(W), *window.out_size)
        if native.takes(x, W) and (
            addend is None or (addend.shape == shape and native.takes(addend))
        ):
            if (filters := self._packed.get(native.panel_width)) is None:
                filters = self._packed[native.panel_width] = convolution_c.Filters(W, groups)
            return channels_first(
                convolution_c.convolve(x, filters, self._b, window, addend, self._relu)
            )
        y = convolution.convolve(x, W, self._b, window, groups)
        if addend is not None:
            y += addend
        return activation.relu(y) if self._relu else y
