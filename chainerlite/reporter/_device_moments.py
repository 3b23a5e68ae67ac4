"""Moments that are kept on a GPU, so that adding a value never waits for it."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._kernels import cuda
from chainerlite.backend._devices import Device
from chainerlite.reporter._moments import Moments

# Moments.merged, for a stream and one more value. A bad weight cannot be refused here, so it
# makes the statistics NaN.
_ADD = cuda.Kernel(
    "add_to_moments",
    "T value, float64 given_weight, bool finite_only",
    "raw float64 m",
    """
    enum { VALUES, WEIGHT, TOTAL, MEAN, RESIDUE, STD, LEAST, MOST };
    double x = double(value), w = given_weight;
    const double zero = 0, not_a_number = zero / zero;
    if (finite_only && !isfinite(x)) continue;
    if (!(w >= 0 && isfinite(w))) { x = not_a_number; w = 1; }
    m[VALUES] += 1;
    if (w == 0) continue;

    const double before = m[WEIGHT], weight = before + w;
    const bool known = before == 0 || m[LEAST] == m[LEAST];
    if (known && !(x >= m[LEAST])) m[LEAST] = x;
    if (known && !(x <= m[MOST])) m[MOST] = x;
    m[WEIGHT] = weight;
    m[TOTAL] += w * x;
    if (!isfinite(x) || !isfinite(m[MEAN])) {
        m[MEAN] += x;
        m[RESIDUE] = 0;
        m[STD] = not_a_number;
    } else if (before == 0) {
        m[MEAN] = x;
    } else {
        const double gap = (x / 2 - m[MEAN] / 2) - m[RESIDUE] / 2;
        const bool lighter = w <= before;  // the mean moves from that of the heavier side
        const double start = lighter ? m[MEAN] : x;
        const double move = lighter ? m[RESIDUE] + gap * (2 * (w / weight))
                                    : -gap * (2 * (before / weight));
        const double mean = start + move, moved = mean - start;
        m[MEAN] = mean;
        m[RESIDUE] = (start - (mean - moved)) + (move - moved);
        const double root = sqrt(before / weight);
        m[STD] = hypot(root * m[STD], 2 * root * sqrt(w / weight) * gap);
    }
    """,
)


class DeviceMoments:
    """The fields of `Moments` in one array, which one launch updates for each value."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._fields = device.send(np.array(Moments()))
        self._read: Moments | None = None  # so that all the statistics cost one wait

    def add(self, value: Any, weight: Any, finite_only: bool) -> None:
        """Takes floats or 0-dimensional CuPy arrays."""
        self._read = None
        with self._device.create_context():
            if type(weight) is not float:
                weight = self._device.xp.asarray(weight, np.float64)
            _ADD(self._device.xp.asarray(value), weight, bool(finite_only), self._fields)

    def read(self) -> Moments:
        if self._read is None:
            self._read = Moments(*self._fields.get().tolist())
        return self._read
