"""The error function, which NumPy lacks."""

from __future__ import annotations

import functools
import math

import numpy as np

from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array, get_array_module

_POINTS_PER_UNIT = 128  # a power of two, so that the distance to a point is exact
_SATURATED = 6  # from here on, erf is 1 in float64


@functools.cache
def _taylor_table(dtype: np.dtype) -> np.ndarray:
    """Returns Taylor's coefficients of erf, highest first, with a column for each point."""
    x = np.arange(_SATURATED * _POINTS_PER_UNIT + 1) / _POINTS_PER_UNIT
    rows = [np.array([math.erf(point) for point in x]), 2 / math.sqrt(math.pi) * np.exp(-x * x)]
    for n in range(2, 8 if dtype == np.float64 else 4):  # from erf'' = -2 x erf'
        rows.append(-2 * ((n - 1) * x * rows[n - 1] + (n - 2) * rows[n - 2]) / (n * (n - 1)))
    return np.array(rows[::-1], dtype)


def erf(x: Array) -> Array:
    """Sums a short series about the nearest point of a table, to the precision of the dtype."""
    xp, wide = get_array_module(x), widened(x).ravel()
    size = xp.minimum(abs(wide), _SATURATED)
    nearest = xp.rint(xp.fmin(size, _SATURATED) * _POINTS_PER_UNIT)  # fmin gives NaN a place too
    distance, index = size - nearest / _POINTS_PER_UNIT, nearest.astype(np.intp)
    highest, *lower = xp.asarray(_taylor_table(wide.dtype))
    y = highest.take(index)
    for coefficients in lower:
        y *= distance
        y += coefficients.take(index)
    return xp.copysign(y, wide).astype(x.dtype, copy=False).reshape(x.shape)
