"""The arithmetic behind a Summary: statistics of a block of values, and the merge of two."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_sum = np.add.reduce


class Moments(NamedTuple):
    """What is known of a stream of weighted values. Files store the fields in this order.

    The standard deviation is kept in place of the variance, which overflows at 1e154.
    """

    values: float = 0.0  # how many; NaN if unknown
    weight: float = 0.0
    total: float = 0.0
    mean: float = 0.0
    # What rounding took off the mean. Without it, merging streams that lie far from zero would
    # turn that error into spread.
    residue: float = 0.0
    std: float = 0.0
    least: float = math.inf  # unknown if above `most`
    most: float = -math.inf

    @classmethod
    def of(cls, values: Sequence[float], weights: np.ndarray | None, finite_only: bool) -> Moments:
        """Returns the statistics of a block, computed in two passes. No weights means all 1."""
        x, w = np.fromiter(values, np.float64, len(values)), weights
        if finite_only:
            x, w = x[np.isfinite(x)], None if w is None else w[np.isfinite(x)]
        count = len(x)
        if w is not None and np.count_nonzero(w) < count:
            x, w = x[w > 0], w[w > 0]
        if not len(x):
            return cls(count)
        weight = float(count if w is None else w.sum())
        least, most = float(x[x.argmin()]), float(x[x.argmax()])  # quicker than min and max
        if not (math.isfinite(least) and math.isfinite(most)):
            return cls(count, weight, least + most, least + most, 0.0, math.nan, least, most)
        # Powers of two scale exactly, and keep the products and squares within range.
        x_unit = _power_of_two_near(max(-least, most))
        w_unit = 1.0 if w is None else _power_of_two_near(weight)
        # Nothing here overflows, but NumPy 1.26 says so when it divides by a subnormal number.
        with np.errstate(under="ignore", over="ignore"):
            x, w, share = x / x_unit, None if w is None else w / w_unit, weight / w_unit
            total = float(_sum(_times(w, x)))
            mean = min(max(total / share, least / x_unit), most / x_unit)
            x -= mean
            residue = float(_sum(_times(w, x))) / share
            x -= residue
            std = math.sqrt(_sum(_times(w, x) * x) / share)
        mean, residue, std = mean * x_unit, residue * x_unit, std * x_unit
        return cls(count, weight, total * w_unit * x_unit, mean, residue, std, least, most)

    @classmethod
    def from_sums(cls, total: float, squares: float, weight: float) -> Moments:
        """Returns what can be told from the three sums that Chainer stores."""
        if weight == 0:
            return cls()
        mean = total / weight
        variance = squares / weight - mean * mean
        return cls(math.nan, weight, total, mean, 0.0, 0.0 if variance < 0 else math.sqrt(variance))

    @property
    def squares(self) -> float:
        """The weighted sum of squares, for Chainer to read."""
        return (self.std * self.std + self.mean * self.mean) * self.weight

    @property
    def has_range(self) -> bool:
        return not self.least > self.most

    def reweighted(self, weight: float) -> Moments:
        """Returns the same statistics with every weight scaled, so that they sum to ``weight``."""
        if not self.weight or weight == self.weight:
            return self
        return self._replace(weight=weight, total=self.mean * weight)

    def merged(self, other: Moments) -> Moments:
        """Returns the statistics of both streams (Chan, Golub and LeVeque, 1979)."""
        a, b = (self, other) if self.weight >= other.weight else (other, self)
        if b.weight == 0:
            return Moments(a.values + b.values, *a[1:])
        weight = a.weight + b.weight
        share_a, share_b = a.weight / weight, b.weight / weight
        if math.isfinite(a.mean) and math.isfinite(b.mean):
            # Halved, as the whole gap between two finite numbers may not be finite.
            gap = (b.mean / 2 - a.mean / 2) + (b.residue - a.residue) / 2
            mean, residue = _exact_sum(a.mean, a.residue + gap * (2 * share_b))
            root_a, root_b = math.sqrt(share_a), math.sqrt(share_b)
            std = math.hypot(root_a * a.std, root_b * b.std, 2 * root_a * root_b * gap)
        else:
            mean, residue, std = a.mean + b.mean, 0.0, math.nan
        least, most = math.inf, -math.inf
        if a.has_range and b.has_range:  # NumPy's minimum, unlike Python's, never loses a NaN
            least, most = float(np.minimum(a.least, b.least)), float(np.maximum(a.most, b.most))
        count, total = a.values + b.values, a.total + b.total
        return Moments(count, weight, total, mean, residue, std, least, most)


def _times(weights: np.ndarray | None, x: np.ndarray) -> np.ndarray:
    return x if weights is None else weights * x


def _power_of_two_near(size: float) -> float:
    return math.ldexp(0.5, math.frexp(size)[1])


def _exact_sum(a: float, b: float) -> tuple[float, float]:
    """Returns ``a + b`` and what rounding took off it (Knuth's two-sum)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)
