"""Fourier transforms of complex signals, whose last axis is (real, imaginary)."""

from __future__ import annotations

from chainerlite._autograd import Variable
from chainerlite.functions._mathematics.fourier import Fourier
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter


def _transformed(x: Variable, signal_ndim: int, normalized: bool, inverse: bool) -> Variable:
    if x.shape[-1:] != (2,):
        raise NnpError("needs a last axis of size 2, for the real and the imaginary part")
    if not 1 <= signal_ndim < x.ndim:
        raise NnpError(f"needs a signal_ndim from 1 to {x.ndim - 1}, got {signal_ndim}")
    return Fourier(signal_ndim, inverse, "ortho" if normalized else "backward")(x)


@converter("FFT")
def fft(x: Variable, *, signal_ndim: int, normalized: bool) -> Variable:
    return _transformed(x, signal_ndim, normalized, inverse=False)


@converter("IFFT")
def ifft(x: Variable, *, signal_ndim: int, normalized: bool) -> Variable:
    return _transformed(x, signal_ndim, normalized, inverse=True)
