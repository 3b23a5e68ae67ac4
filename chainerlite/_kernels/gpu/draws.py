"""Random numbers on a GPU, from Philox4x32-10 (Salmon et al., 2011).

Each array has a key of its own, which comes from a generator on the host. So that generator's seed
repeats a run, and its state is all that a snapshot has to keep.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._kernels import cuda
from chainerlite._kernels.symbols import memory_order
from chainerlite.backend._arrays import Array, ArrayModule

# The thread's number is the counter. u and v lie strictly between 0 and 1.
_PHILOX = """
    unsigned a = i, b = (unsigned long long)i >> 32, c = 0, d = 0, key0 = low, key1 = high;
    for (int turn = 0; turn < 10; turn++, key0 += 0x9E3779B9u, key1 += 0xBB67AE85u) {
        const unsigned long long p = 0xD2511F53ull * a, q = 0xCD9E8D57ull * c;
        a = (q >> 32) ^ b ^ key0, b = q, c = (p >> 32) ^ d ^ key1, d = p;
    }
    const double u = (((unsigned long long)a << 20 | b >> 12) + 0.5) / 4503599627370496.0;
    const double v = (((unsigned long long)c << 20 | d >> 12) + 0.5) / 4503599627370496.0;
"""


def _kernel(name: str, value: str) -> cuda.Kernel:
    inputs = "uint32 low, uint32 high, float64 first, float64 second"
    return cuda.Kernel(name, inputs, "raw T y", f"{_PHILOX}y[i] = T(Real({value}));")


_UNIFORM = _kernel("uniform", "first + (second - first) * u")
_NORMAL = _kernel("normal", "first + second * sqrt(-2 * log(u)) * cos(6.283185307179586 * v)")
_GUMBEL = _kernel("gumbel", "first - second * log(-log(u))")
_MASK = _kernel("mask", "u >= first ? second : 0")


class Generator:
    """Has those methods of a ``RandomState`` that the stock functions call."""

    def __init__(self, xp: ArrayModule, keys: Any) -> None:
        self._xp, self._keys = xp, keys

    def _filled(self, kernel: cuda.Kernel, first: float, second: float, y: Array) -> Array:
        key = self._keys.randint(1 << 32, size=2, dtype=np.uint32)
        kernel.over(y.size, *key, float(first), float(second), y.transpose(memory_order(y)))
        return y

    def uniform(self, low: float, high: float, size: Any) -> Array:
        return self._filled(_UNIFORM, low, high, self._xp.empty(size))

    def normal(self, loc: float, scale: float, size: Any) -> Array:
        return self._filled(_NORMAL, loc, scale, self._xp.empty(size))

    def standard_normal(self, size: Any) -> Array:
        return self.normal(0, 1, size)

    def gumbel(self, size: Any) -> Array:
        return self._filled(_GUMBEL, 0, 1, self._xp.empty(size))

    def dropout_mask(self, x: Array, ratio: float) -> Array:
        """It has the dtype of ``x``, and its order in memory."""
        return self._filled(_MASK, ratio, 1 / (1 - ratio), self._xp.empty_like(x))
