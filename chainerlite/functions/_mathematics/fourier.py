"""Fourier transforms of complex signals, which are given by their real and imaginary parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite._autograd import Op, Operand, Variable
from chainerlite._autograd.indexing import Separate, Stack
from chainerlite._autograd.shaping import as_dtype
from chainerlite._errors import describe, invalid
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.functions._mathematics.elementwise import expect_pair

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


def _along_the_last_axis(call: str, x: Sequence[Operand], inverse: bool) -> tuple[Variable, ...]:
    if len(x) != 2:
        raise ValueError(f"{call}: needs a pair (real, imaginary), got {len(x)} items")
    real, imaginary = x
    expect_pair(call, real, imaginary, ("real", "imaginary"))
    if not (real.ndim and real.shape[-1]):
        raise invalid(call, "a last axis that is not empty", describe(real=real))
    pairs = as_dtype(Stack(real.ndim)(real, imaginary), np.float64)  # in which no sum overflows
    return Separate(real.ndim)(as_dtype(Fourier(1, inverse, "backward")(pairs), real.dtype))


def fft(x: Sequence[Operand]) -> tuple[Variable, ...]:
    """The discrete Fourier transform along the last axis, as ``numpy.fft.fft`` computes it.

    For a length n, ``y[k]`` is the sum over m of ``x[m] * exp(-2j * pi * k * m / n)``. ``x`` is a
    pair of one shape, the real and the imaginary part, and so is the result.
    """
    return _along_the_last_axis("fft", x, inverse=False)


def ifft(x: Sequence[Operand]) -> tuple[Variable, ...]:
    """The inverse of `fft` along the last axis, as ``numpy.fft.ifft`` computes it.

    For a length n, ``y[m]`` is the mean over k of ``x[k] * exp(2j * pi * k * m / n)``. ``x`` is a
    pair of one shape, the real and the imaginary part, and so is the result.
    """
    return _along_the_last_axis("ifft", x, inverse=True)
