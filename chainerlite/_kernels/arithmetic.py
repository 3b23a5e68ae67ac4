"""The arithmetic of large arrays, which in C has the threads, and is fast in any layout."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

from chainerlite._kernels.formulas import LARGE, MEDIUM, formula
from chainerlite.backend._arrays import Array, get_array_module

_MULTIPLIED_OUT = {-2, -1, *range(1, 9)}  # exponents; each factor adds to the rounding

add, subtract, multiply, divide = (
    formula(LARGE)(each) for each in (operator.add, operator.sub, operator.mul, operator.truediv)
)
_any_power = formula(MEDIUM)(operator.pow)
_root = formula(LARGE)(lambda x: get_array_module(x).sqrt(x))


def power(x: Array, exponent: float) -> Array:
    """Raises floats to a power. The C library's takes many times as long as a product."""
    if exponent == 0.5:
        return _root(x)
    if exponent in _MULTIPLIED_OUT and x.dtype.itemsize > 2:
        return _whole_power(int(exponent))(x)
    return _any_power(x, exponent)


@functools.cache
def _whole_power(exponent: int) -> Callable[[Array], Array]:
    def multiplied(x: Array) -> Array:
        y = x = 1 / x if exponent < 0 else x  # first, as a product may be out of range
        for bit in f"{abs(exponent):b}"[1:]:
            y = y * y * x if bit == "1" else y * y
        return +y if exponent == 1 else y

    return formula(LARGE // 4)(multiplied)
