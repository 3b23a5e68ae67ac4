"""Short-time Fourier transforms, built on a pair of ops that are each other's transpose."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Op, Operand, Variable
from chainerlite._errors import expect_choice
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.functions._arrays.padding import Fold
from chainerlite.functions._mathematics.fourier import as_complex, as_pairs
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._shaping import pad
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter

_WINDOWS = {"hanning": 0.5, "hamming": 0.54, "rectangular": 1}  # a in a - (1 - a) * cos
_LEAST_OVERLAP = 1e-11  # of the squared windows, as in nnabla


def _copies(xp: ArrayModule, size: int, dtype: np.dtype) -> Array:
    """Returns how often each bin of a real signal's half spectrum stands in the whole."""
    return xp.where(2 * xp.arange(size // 2 + 1) % size == 0, 1, 2).astype(dtype)[:, None]


def _overlapped(xp: ArrayModule, frames: Array, stride: int, length: int) -> Array:
    """Adds up frames (batch, count, size) that start ``stride`` apart, in few array operations."""
    batch, count, size = frames.shape
    y = xp.zeros((batch, length), frames.dtype)
    if count * stride <= size:
        for i in range(count):
            y[:, i * stride : i * stride + size] += frames[:, i]
    else:
        targets = _frames(xp, y, size, stride)
        for start in range(0, size, stride):  # pieces this short never overlap
            targets[..., start : start + stride] += frames[..., start : start + stride]
    return y


def _frames(xp: ArrayModule, x: Array, size: int, stride: int) -> Array:
    shape = len(x), (x.shape[1] - size) // stride + 1, size
    strides = x.strides[0], x.strides[1] * min(stride, x.shape[1]), x.strides[1]
    return xp.lib.stride_tricks.as_strided(x, shape, strides)


class Analysis(Op):
    """Turns signals (batch, length) into half spectra (batch, frame, bin, 2)."""

    differentiable = 1
    check = Op.accept

    def __init__(self, stride: int) -> None:
        self.stride = stride

    def compute(self, xp: ArrayModule, x: Array, window: Array) -> Array:
        frames = _frames(xp, widened(x), len(window), self.stride)
        return as_pairs(xp, xp.fft.rfft(frames * window), x.dtype)

    def vjp(self, gy: Operand, window: Operand) -> Any:
        return Synthesis(self.stride, self.inputs[0].shape[1]).on(gy, window)


class Synthesis(Analysis):
    """The transpose of `Analysis`."""

    def __init__(self, stride: int, length: int) -> None:
        self.stride = stride
        self.length = length

    def compute(self, xp: ArrayModule, x: Array, window: Array) -> Array:
        size = len(window)
        frames = xp.fft.irfft(as_complex(x / _copies(xp, size, x.dtype)), size, norm="forward")
        y = _overlapped(xp, frames * window, self.stride, self.length)
        return y.astype(x.dtype, copy=False)

    def vjp(self, gy: Operand, window: Operand) -> Any:
        return Analysis(self.stride).on(gy, window)


class _Framing:
    """The settings that STFT and ISTFT share."""

    def __init__(
        self,
        call: Call,
        window_size: int,
        stride: int,
        fft_size: int,
        window_type: str,
        center: bool,
        pad_mode: str,
    ) -> None:
        expect_choice("STFT", "window_type", window_type, *_WINDOWS)
        expect_choice("STFT", "pad_mode", pad_mode or "constant", "constant", "reflect")
        if not 1 <= window_size <= fft_size or stride < 1:
            raise NnpError(
                f"needs a window_size from 1 to the fft_size and a stride of 1 or more, "
                f"got {window_size}, {fft_size} and {stride}"
            )
        self.call, self.stride, self.size = call, stride, call.shape([fft_size])[0]
        self.margin, self.pad_mode = fft_size // 2 * center, pad_mode or "constant"
        level, spare = _WINDOWS[window_type], fft_size - window_size
        window = level - (1 - level) * np.cos(2 * np.pi / window_size * np.arange(window_size))
        self._window = np.pad(window, (spare // 2, spare - spare // 2))

    def window(self, like: Variable) -> Array:
        return self.call.xp.asarray(self._window, np.promote_types(like.dtype, np.float32))

    def bin_weights(self, like: Variable) -> Array:
        """Returns the factors that make `Synthesis` an inverse transform of each frame."""
        return _copies(self.call.xp, self.size, like.dtype) / float(self.size)

    def divided_by_overlap(self, x: Variable) -> Variable:
        """Divides signals without their margins by the overlap-added squares of the window."""
        length = x.shape[1] + 2 * self.margin
        squares = np.broadcast_to(self._window**2, (1, self.count(length), self.size))
        overlap = _overlapped(np, squares, self.stride, length)[:, self.margin :][:, : x.shape[1]]
        if (gaps := np.flatnonzero(overlap < _LEAST_OVERLAP)).size:
            raise NnpError(
                f"needs a window_type, window_size, stride and center whose windows cover the "
                f"whole signal, but they are all 0 at sample {gaps[0]}"
            )
        return x * self.call.xp.asarray(1 / overlap, x.dtype)

    def count(self, length: int) -> int:
        if length < self.size:
            raise NnpError(f"needs at least the fft_size of {self.size} samples, got {length}")
        return (length - self.size) // self.stride + 1


@converter("STFT")
def stft(
    x: Variable,
    *,
    window_size: int,
    stride: int,
    fft_size: int,
    window_type: str,
    center: bool,
    pad_mode: str,
    as_istft_backward: bool,
    call: Call,
) -> Any:
    """With ``as_istft_backward`` it is the transpose of ISTFT."""
    framing = _Framing(call, window_size, stride, fft_size, window_type, center, pad_mode)
    if x.ndim != 2:
        raise NnpError("needs signals (batch, length)")
    call.shape((len(x), framing.count(x.shape[1] + 2 * framing.margin), framing.size))
    mode = "constant" if as_istft_backward else framing.pad_mode
    x = framing.divided_by_overlap(x) if as_istft_backward else x
    x = pad(x, pad_width=(framing.margin,) * 2, mode=mode, call=call)
    y = Analysis(framing.stride)(x, framing.window(x))
    y = y * framing.bin_weights(y) if as_istft_backward else y
    return F.separate(F.transpose(y, (3, 0, 2, 1)))


@converter("ISTFT")
def istft(
    real: Variable,
    imaginary: Variable,
    *,
    window_size: int,
    stride: int,
    fft_size: int,
    window_type: str,
    center: bool,
    pad_mode: str,
    as_stft_backward: bool,
    call: Call,
) -> Variable:
    """With ``as_stft_backward`` it is the transpose of STFT, and only then pad_mode matters.

    For an odd fft_size it is the true inverse, where nnabla gives the last bin half its weight.
    """
    framing = _Framing(call, window_size, stride, fft_size, window_type, center, pad_mode)
    bins, margin = framing.size // 2 + 1, framing.margin
    if real.ndim != 3 or real.shape[1] != bins or not real.shape[2]:
        raise NnpError(f"needs spectra (batch, {bins}, frames) for an fft_size of {framing.size}")
    y = F.swapaxes(F.stack([real, imaginary], -1), 1, 2)
    batch, length = call.shape((len(y), (y.shape[1] - 1) * framing.stride + framing.size))
    y = y if as_stft_backward else y * framing.bin_weights(y)
    x = Synthesis(framing.stride, length)(y, framing.window(y))
    if as_stft_backward and margin and framing.pad_mode == "reflect":
        return Fold((batch, length - 2 * margin), ((0, 0), (margin, margin)), "reflect")(x)
    x = x[:, margin : length - margin]
    return x if as_stft_backward else framing.divided_by_overlap(x)
