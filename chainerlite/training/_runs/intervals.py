"""The mean of a few runs, and its 95% confidence interval by Student's t."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from chainerlite.reporter import Summary


def mean_and_margin(values: Sequence[float]) -> tuple[float, float]:
    """The interval is the mean plus and minus the margin, which is NaN for one value."""
    mean, std = functools.reduce(Summary.__lshift__, values, Summary()).make_statistics()
    freedom = len(values) - 1
    return mean, critical_t(freedom) * std / math.sqrt(freedom) if freedom else math.nan


@functools.cache
def critical_t(freedom: int) -> float:
    """With t = sqrt(freedom) * tan(angle), the angle has the density cos ** (freedom - 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(64)

    def area(angle: float) -> float:
        return angle * weights.dot(np.cos(angle * (nodes + 1) / 2) ** (freedom - 1))

    low, high = 0.0, min(math.pi / 2, 12 / math.sqrt(freedom))  # beyond which there is no area
    wanted = 0.95 * area(high)
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if area(middle) < wanted else (low, middle)
    return math.sqrt(freedom) * math.tan(low)
