"""Regression, which measures how far predicted numbers are from the true ones."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from chainerlite._io.state import State, Stored
from chainerlite.backend._arrays import Array, ArrayModule, to_host
from chainerlite.backend._devices import get_device_from_array
from chainerlite.metrics._batches import as_pair, squeezed
from chainerlite.metrics._metric import Metric, mean, ratio, read_array

_CALL = "Regression"
# The rows of a table. Each of the first three is a pair, for y and for t.
_ORIGINS, _MEANS, _SQUARES = slice(0, 2), slice(2, 4), slice(4, 6)
_PRODUCTS, _ABSOLUTE_ERRORS, _SQUARED_ERRORS, _ROWS = range(6, 10)


class _Sums(NamedTuple):
    """The table has a column for each output. Squares and products are of deviations.

    A mean is measured from an origin, which is one of the values. So values far from zero lose no
    digits, and a constant has exactly no deviation.
    """

    rows: int
    table: Array

    @staticmethod
    def of(xp: ArrayModule, y: Array, t: Array) -> _Sums:
        both = xp.stack([y.T.astype(np.float64), t.T.astype(np.float64)])
        errors, offsets = both[0] - both[1], both - both[:, :, :1]
        means = offsets.mean(2)
        offsets -= means[:, :, None]
        sums = [x.sum(1) for x in (offsets[0] * offsets[1], abs(errors), errors * errors)]
        parts = both[:, :, 0], means, (offsets * offsets).sum(2), xp.stack(sums)
        return _Sums(len(y), xp.concatenate(parts))

    def merged(self, other: _Sums) -> _Sums:
        if self.table.shape != other.table.shape:
            raise ValueError(
                f"{_CALL}: needs {self.table.shape[1]} outputs, as it has had so far, got "
                f"{other.table.shape[1]}; if axis 1 is not the outputs, flatten y and t"
            )
        device, rows = get_device_from_array(self.table, other.table), self.rows + other.rows
        with device.create_context(), np.errstate(invalid="ignore", over="ignore"):
            a, b = device.send((self.table, other.table))
            gaps = (b[_ORIGINS] - a[_ORIGINS]) + (b[_MEANS] - a[_MEANS])
            table, weight = a + b, self.rows * other.rows / rows
            table[_ORIGINS], table[_MEANS] = a[_ORIGINS], a[_MEANS] + gaps * (other.rows / rows)
            table[_SQUARES] += gaps * gaps * weight
            table[_PRODUCTS] += gaps[0] * gaps[1] * weight
        return _Sums(rows, table)

    def copy(self) -> _Sums:
        return self

    def state(self) -> State:
        return {"rows": self.rows, "table": to_host(self.table)}


class Regression(Metric, kind=_CALL):
    """Computes the errors of predicted numbers, their R² and their correlation with the true ones.

    For predictions ``y`` and true values ``t``, which may be given here as a first batch::

        mae = mean(abs(y - t))
        rmse = sqrt(mean((y - t) ** 2))
        r2 = 1 - sum((y - t) ** 2) / sum((t - mean(t)) ** 2)
        correlation = cov(y, t) / (std(y) * std(t))

    The two have one shape. If that is (N, outputs), the errors are over all the elements, and R²
    and the correlation are the means of each output's. In any other shape, each element is an
    example of a single output.

    >>> chainer.metrics.Regression([2.5, 0.0], [3.0, -0.5]) << ([2.0, 8.0], [2.0, 7.0])
    Regression(count=4, mae=0.5, rmse=0.612372, r2=0.948608)
    """

    _headline = "mae", "rmse", "r2"
    _data: _Sums | None

    def __init__(self, y: Any = None, t: Any = None) -> None:
        self._settings = {}
        self._start(y=y, t=t)

    def add(self, y: Any, t: Any) -> None:
        """Adds predictions ``y`` and true values ``t``. After an error, nothing has changed."""
        y, t = as_pair(_CALL, y, t)
        if squeezed(y.shape) != squeezed(t.shape):
            raise ValueError(f"{_CALL}: needs y and t of one shape, got {y.shape} and {t.shape}")
        if not t.size:
            return
        shape = -1, y.shape[1] if y.ndim == 2 else 1
        device = get_device_from_array(y)
        with device.create_context(), np.errstate(invalid="ignore", over="ignore"):
            sums = _Sums.of(device.xp, y.reshape(shape), t.reshape(shape))
        self._data = self._data.merged(sums) if self._data else sums
        self._lite_batches += 1

    def _restored_data(self, stored: Stored) -> _Sums:
        rows, table = stored.read("rows", 0), read_array(stored, "table", 2, "f")
        if len(table) != _ROWS or not rows > 0:
            got = f"{len(table)} over {rows} values"
            stored.refuse("table", f"needs {_ROWS} rows of sums, got {got}")
        return _Sums(rows, table)

    @property
    def count(self) -> int:
        """How many examples there were."""
        return self._data.rows if self._data else 0

    def make_statistics(self) -> dict[str, Any]:
        """Returns ``mae``, ``rmse``, ``r2`` and Pearson's ``correlation``.

        R² is NaN if the true values are constant, and the correlation if either side is.
        """
        table = to_host(self._data.table) if self._data else np.zeros((_ROWS, 0))
        of_y, of_t = np.where(table[_SQUARES] > 0, table[_SQUARES], np.nan)
        return {
            "mae": mean(ratio(table[_ABSOLUTE_ERRORS], self.count)),
            "rmse": math.sqrt(mean(ratio(table[_SQUARED_ERRORS], self.count))),
            "r2": mean(1 - ratio(table[_SQUARED_ERRORS], of_t)),
            "correlation": mean(ratio(table[_PRODUCTS], of_y**0.5 * of_t**0.5).clip(-1, 1)),
        }
