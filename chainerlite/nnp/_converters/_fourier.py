"""Fourier transforms of complex signals, whose last axis is (real, imaginary)."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._autograd import Op, Operand, Variable
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter

_TRANSPOSED_NORMS = {"backward": "forward", "forward": "backward", "ortho": "ortho"}


def as_complex(x: Array) -> Array:
    return widened(x)[..., 0] + 1j * widened(x)[..., 1]


def as_pairs(xp: ArrayModule, z: Array, dtype: np.dtype) -> Array:
    return xp.stack([z.real, z.imag], -1).astype(dtype, copy=False)


class Fourier(Op):
    """Transforms the ``ndim`` axes before a last one of (real, imaginary)."""

    def __init__(self, ndim: int, inverse: bool, norm: str) -> None:
        self.ndim = ndim
        self.inverse = inverse
        self.norm = norm

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        transform = xp.fft.ifftn if self.inverse else xp.fft.fftn
        z = transform(as_complex(x), axes=tuple(range(-self.ndim, 0)), norm=self.norm)
        return as_pairs(xp, z, x.dtype)

    def vjp(self, gy: Operand) -> Any:
        return Fourier(self.ndim, not self.inverse, _TRANSPOSED_NORMS[self.norm]).on(gy)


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
