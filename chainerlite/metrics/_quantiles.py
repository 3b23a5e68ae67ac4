"""Quantiles, which tells how a stream of numbers is distributed."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from chainerlite._io.state import State, Stored
from chainerlite.backend._arrays import Array, to_host
from chainerlite.backend._devices import get_device_from_array
from chainerlite.metrics._batches import as_numbers
from chainerlite.metrics._metric import Metric, read_array
from chainerlite.metrics._piles import Pile, Tally

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CALL = "Quantiles"
EXACT_UP_TO = 2**17
# Beyond that, a value is rounded to the first 20 bits of its float64: the sign, the exponent and
# 8 more. That is within 2**-9 of it, and whole numbers up to 512 stay as they are.
_DROPPED, _BUCKETS = 44, 2**20


class _Values:
    """The values themselves, or once there are too many, their buckets and their extremes."""

    def __init__(self) -> None:
        self.count = 0
        self._exact = Pile()
        self._buckets = Tally(_BUCKETS)
        self._extremes: Array = np.array([np.inf, np.inf])  # the least, and minus the greatest

    def add(self, values: Array) -> None:
        self.count += len(values)
        self._exact.add(values)
        self._round_if_due()

    def _round_if_due(self) -> None:
        if self.count <= EXACT_UP_TO:
            return
        for (values,) in self._exact.batches:
            with (device := get_device_from_array(values)).create_context():
                kept = device.xp.right_shift(values.view(np.int64), _DROPPED - 1)
                self._buckets.add(device.xp.right_shift(kept + 1, 1) & (_BUCKETS - 1))
                self._widen(device.xp.stack([values.min(), -values.max()]))
        self._exact = Pile()

    def _widen(self, extremes: Array) -> None:
        with (device := get_device_from_array(extremes, self._extremes)).create_context():
            self._extremes = device.xp.minimum(*device.send((extremes, self._extremes)))

    def merged(self, other: _Values) -> _Values:
        both = _Values()
        both.count, both._extremes = self.count + other.count, self._extremes
        both._exact = self._exact.merged(other._exact)
        both._buckets = self._buckets.merged(other._buckets)
        both._widen(other._extremes)
        both._round_if_due()
        return both

    def copy(self) -> _Values:
        return self.merged(_Values())

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the values in order, with any NaN last, and how many there are of each."""
        if self.count <= EXACT_UP_TO:
            return np.sort(self._exact.joined()[0]), np.ones(self.count, np.int64)
        (codes, counts), (least, most) = self._buckets.read(), to_host(self._extremes) * [1, -1]
        values = (codes << _DROPPED).view(np.float64)
        order = values.argsort()
        values, counts = values[order].clip(least, most), counts[order]
        counts[0] -= 1  # for the extremes, which are known exactly
        counts[-1] -= 1
        return np.r_[least, values, most], np.r_[1, counts, 1]

    def state(self) -> State:
        if self.count <= EXACT_UP_TO:
            return {"values": self._exact.joined()[0]}
        return {"buckets/": self._buckets.state(), "extremes": to_host(self._extremes)}

    def restore(self, stored: Stored) -> Self:
        if "extremes" not in stored:
            self.add(read_array(stored, "values", 1, "f").astype(np.float64))
            is_whole = self.count > 0
        else:
            self._extremes = stored.read("extremes", self._extremes)
            self.count = int(self._buckets.restore(stored["buckets"]).read()[1].sum())
            is_whole = self.count > EXACT_UP_TO
        if not is_whole:
            stored.refuse("metric", "needs the values that it counted, got too few")
        return self


class Quantiles(Metric, kind=_CALL):
    """Computes the median, any other quantile, and the histogram of a stream of numbers.

    Up to 131,072 values, the results are those of ``numpy.quantile``. Beyond that each value is
    rounded by at most 0.2% of itself, except the least and the greatest, and memory grows no
    further with their number. After a NaN every quantile is NaN.

    Args:
        values: A first batch, which is a number or an array of any shape, or None for an empty
            metric.
        q: The quantiles, from 0 to 1, that `make_statistics` gives.

    >>> seconds = chainer.metrics.Quantiles([0.2, 0.1, 4.0]) << 0.3
    >>> seconds.quantile(0.5), seconds.make_statistics()["max"]
    (0.25, 4.0)
    """

    _headline = "min", "median", "max"
    _data: _Values | None

    def __init__(
        self, values: Any = None, *, q: Iterable[float] = (0, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1)
    ) -> None:
        self._settings = {"q": _checked(q).ravel().tolist()}
        self._start(values=values)

    def add(self, values: Any) -> None:
        """Adds ``values``, which is a number or an array each of whose elements counts."""
        values = as_numbers(_CALL, "values", values)
        if values.size:
            self._data = self._data or _Values()
            with get_device_from_array(values).create_context():
                self._data.add(values.astype(np.float64, order="C").ravel())
            self._lite_batches += 1

    def __lshift__(self, values: Any) -> Self:
        self.add(values)
        return self

    def _restored_data(self, stored: Stored) -> _Values:
        return _Values().restore(stored)

    @property
    def count(self) -> int:
        """How many values there were."""
        return self._data.count if self._data else 0

    def quantile(self, q: Any) -> float | np.ndarray:
        """Returns the value that a share ``q`` of all lie below, or an array of them for several.

        It is the sorted values' element number ``q * (count - 1)``, interpolated linearly between
        the two nearest. With no values it is NaN.
        """
        shares = _checked(q)
        values, counts = self._data.read() if self._data else (np.array([np.nan]), np.ones(1))
        places, ends = shares * max(self.count - 1, 0), counts.cumsum()
        a, b = (values[ends.searchsorted(near(places), "right")] for near in (np.floor, np.ceil))
        with np.errstate(invalid="ignore", over="ignore"):
            part = places % 1
            found = np.where(np.isfinite(b - a), a + (b - a) * part, a * (1 - part) + b * part)
        found = np.where(math.isnan(values[-1]), np.nan, np.where(a == b, a, found))
        return found if found.ndim else float(found)

    def histogram(
        self, bins: Any = 10, range: tuple[float, float] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the counts and the edges of the finite values, as ``numpy.histogram`` does.

        Args:
            bins: The number of bins of equal width, or their edges.
            range: The outer edges. With None they are the least and the greatest value.
        """
        values, counts = self._data.read() if self._data else (np.zeros(0), np.zeros(0, np.int64))
        is_finite = np.isfinite(values)
        return np.histogram(values[is_finite], bins, range, weights=counts[is_finite])

    def make_statistics(self) -> dict[str, Any]:
        """Returns the quantiles ``q`` as ``min``, ``median``, ``max``, ``p95`` and so on."""
        shares, words = self._settings["q"], {0: "min", 0.5: "median", 1: "max"}
        names = [words.get(q, f"p{100 * q:.10g}") for q in shares]
        return dict(zip(names, np.asarray(self.quantile(shares)).tolist(), strict=True))

    def plot(self, filename: Any = None) -> Figure:
        """Draws the histogram, saves it if there is a ``filename``, and returns the figure."""
        from chainerlite.metrics import _pictures

        return _pictures.histogram(self, filename)


def _checked(q: Any) -> np.ndarray:
    shares = as_numbers(_CALL, "q", q).astype(np.float64)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"{_CALL}: q must be from 0 to 1, got {q!r}")
    return shares
