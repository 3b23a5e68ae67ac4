"""Ways round infinity, and round an overflow on the way to a result that is in range.

They scale by powers of two, which is exact. Only on the host do they look at a value.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from chainerlite.backend._arrays import Array, Shape, get_array_module

_BITS = {np.dtype(f"f{size}"): np.dtype(f"i{size}") for size in (2, 4, 8)}
_BEYOND_ANY = 1 << 14  # an exponent that takes every float to 0 or to infinity


def masked(x: Array, keep: Array) -> Array:
    """Returns ``x`` where ``keep`` holds, and 0 elsewhere, even for infinity and NaN."""
    if type(x) is np.ndarray and (bits := _BITS.get(dtype := x.dtype)) is not None:
        return (x.view(bits) * keep).view(dtype)  # NumPy's where is several times slower
    return get_array_module(x).where(keep, x, x.dtype.type(0))


def known_to_hold(condition: Array) -> bool:
    """Says whether it is true everywhere. On a device, where asking is a wait, it says no."""
    on_host = isinstance(condition, np.ndarray | np.generic)
    return on_host and bool(np.count_nonzero(condition) == condition.size)


def rounded(number: float, dtype: np.dtype) -> np.generic:
    """Returns a limit in a dtype. Beyond its range that is infinity, which limits nothing."""
    return dtype.type(number if abs(number) <= float(np.finfo(dtype).max) else number * np.inf)


def finite_peak(x: Array, axes: Shape) -> Array:
    """Returns the greatest element, to be subtracted. If infinite it would give NaN, and is 0."""
    peak = x.max(axes, keepdims=True)
    return masked(peak, get_array_module(x).isfinite(peak))


def power_of_two(size: Array) -> Array:
    """Rounds down to a power of two. It is a normal number, and so is its reciprocal."""
    xp, most = get_array_module(size), -np.finfo(size.dtype).minexp
    exponent = xp.clip(xp.frexp(size)[1] - 1, -most, most).astype(np.int32, copy=False)
    return xp.ldexp(xp.ones_like(size), exponent)


def magnitude(x: Array, axes: Shape, least: float = 0) -> Array:
    """Returns the `power_of_two` of the greatest size along some axes, which stay at size 1."""
    xp = get_array_module(x)
    size = abs(x).max(axes, keepdims=True) if x.size else x.sum(axes, keepdims=True)
    return power_of_two(xp.maximum(size, x.dtype.type(least)))


def rescued(function: Callable[..., Array], *xs: Array, degree: int = 1) -> Array:
    """Returns ``function(*xs)``, computed from smaller inputs wherever it overflows.

    It must be homogeneous, as a sum is of degree 1 and a sum of squares of degree 2.
    """
    xp = get_array_module(xs[0])
    with np.errstate(over="ignore", invalid="ignore"):
        y = function(*xs)
        if known_to_hold(is_finite := xp.isfinite(y)):
            return y
        scale = y.dtype.type(2) ** y.dtype.type(np.finfo(y.dtype).maxexp * 5 // 8)
        again = function(*[x / scale for x in xs])
        for _ in range(degree):
            again = again * scale
    return xp.where(is_finite, y, again)


def balanced(x: Array, axis: int) -> tuple[Array, Array]:
    """Returns two arrays of exponents: those of the running product, and their steps.

    The running product of ``ldexp(x, -steps)`` stays near 1, until it meets 0 or infinity.
    """
    xp = get_array_module(x)
    with np.errstate(divide="ignore"):
        logarithms = xp.log2(abs(x).astype(np.float64))
    running = xp.rint(masked(logarithms, xp.isfinite(logarithms)).cumsum(axis))
    steps, leading = running.copy(), (slice(None),) * axis
    steps[*leading, 1:] -= running[*leading, :-1]
    return running, steps


def ldexp(x: Array, exponents: Array) -> Array:
    """Returns ``x * 2 ** exponents``, for whole numbers of any size and dtype."""
    xp = get_array_module(x)
    return xp.ldexp(x, xp.clip(exponents, -_BEYOND_ANY, _BEYOND_ANY).astype(np.int32))
