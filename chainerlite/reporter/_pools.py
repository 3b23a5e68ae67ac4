"""Pools: the state from which a statistic that is no mean is computed, and which merges."""

from __future__ import annotations

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np

from chainerlite.backend._arrays import Array, ArrayModule, to_host
from chainerlite.backend._devices import get_device_from_array

_KINDS: dict[str, type[Pool]] = {}


@dataclasses.dataclass(frozen=True, eq=False)
class Pool:
    """Sufficient statistics of ``count`` examples, in a float64 ``table`` on any device.

    The statistic has an element for each class or output. ``picks`` are what was taken of it, in
    order: an index, a slice as (start, stop, step), or "mean".
    """

    kind: ClassVar[str]  # its name in files
    table: Array
    count: float
    picks: tuple[Any, ...] = dataclasses.field(default=(), kw_only=True)

    def __init_subclass__(cls, kind: str) -> None:
        cls.kind, _KINDS[kind] = kind, cls

    def statistic(self, xp: ArrayModule, table: Array) -> Array:
        raise NotImplementedError

    def _joined(self, xp: ArrayModule, mine: Array, theirs: Array, other: Self) -> Self | None:
        raise NotImplementedError

    def merged(self, other: Pool) -> Self | None:
        """Returns the pool of both's examples, or None if they are of different statistics."""
        if type(other) is not type(self) or other.picks != self.picks:
            return None
        device = get_device_from_array(self.table, other.table)
        with device.create_context(), np.errstate(invalid="ignore", over="ignore"):
            mine, theirs = device.send((self.table, other.table))
            return self._joined(device.xp, mine, theirs, other)

    def compute(self) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            value = self.statistic(np, to_host(self.table))
            for pick in self.picks:
                if pick == "mean":
                    value = value.sum() / np.float64(value.size)
                else:
                    value = value[slice(*pick) if isinstance(pick, tuple) else pick]
        return np.asarray(value)

    def is_finite(self) -> bool:
        return bool(np.isfinite(to_host(self.table)).all())

    def averaged(self) -> Self:
        return dataclasses.replace(self, picks=(*self.picks, "mean"))

    def indexed(self, index: Any) -> Self | None:
        """Returns the pool of ``statistic[index]``, if the index is a number or a slice."""
        parts = (index.start, index.stop, index.step) if isinstance(index, slice) else (index,)
        if index is None or not all(isinstance(i, int | np.integer | None) for i in parts):
            return None
        numbers = tuple(i if i is None else int(i) for i in parts)
        pick = numbers if isinstance(index, slice) else numbers[0]
        return dataclasses.replace(self, picks=(*self.picks, pick))

    def state(self) -> dict[str, Any]:
        """Returns what `restored` takes, in the types that JSON knows."""
        return {**vars(self), "kind": self.kind, "table": to_host(self.table).tolist()}

    @staticmethod
    def restored(state: dict[str, Any]) -> Pool:
        fields = {**state, "table": np.array(state["table"], np.float64)}
        fields["picks"] = tuple(tuple(p) if isinstance(p, list) else p for p in state["picks"])
        fields["count"] = float(state["count"])
        pool = _KINDS[fields.pop("kind")](**fields)
        pool.compute()  # a damaged one fails now, while the load can be undone
        return pool

    def __reduce__(self) -> tuple[Any, ...]:
        return Pool.restored, (self.state(),)


@dataclasses.dataclass(frozen=True, eq=False)
class VectorMean(Pool, kind="vector mean"):
    """The table is the weighted sum of some vectors, and ``count`` the sum of the weights."""

    @classmethod
    def of(cls, vector: Array, weight: float) -> Self:
        with (device := get_device_from_array(vector)).create_context():
            wide = vector.astype(np.float64)
            return cls(wide * weight if weight else device.xp.zeros_like(wide), weight)

    def statistic(self, xp: ArrayModule, table: Array) -> Array:
        return table / self.count

    def _joined(self, xp: ArrayModule, mine: Array, theirs: Array, other: Self) -> Self | None:
        if mine.shape != theirs.shape:
            return None
        return dataclasses.replace(self, table=mine + theirs, count=self.count + other.count)


@dataclasses.dataclass(frozen=True, eq=False)
class ClassCounts(Pool, kind="class counts"):
    """The table's rows are each class's right answers, answers and labels.

    The statistic is the ``measure`` of the first ``classes``. The table may have more, since a
    class that no label of this batch names may have been a wrong answer in it.
    """

    classes: int
    measure: str  # "precision", "recall", "f" or "support"
    beta: float

    def statistic(self, xp: ArrayModule, table: Array) -> Array:
        hits, answers, labels = table[:, : self.classes]
        if self.measure == "support":
            return labels
        if self.measure == "f":
            # Not from precision and recall, one of which is 0 / 0 for a class that was missed.
            return (1 + self.beta**2) * hits / (self.beta**2 * labels + answers)
        return hits / {"precision": answers, "recall": labels}[self.measure]

    def _joined(self, xp: ArrayModule, mine: Array, theirs: Array, other: Self) -> Self | None:
        if (self.measure, self.beta) != (other.measure, other.beta):
            return None
        narrow, wide = sorted((mine, theirs), key=lambda table: table.shape[1])
        table = wide.copy()
        table[:, : narrow.shape[1]] += narrow
        count, classes = self.count + other.count, max(self.classes, other.classes)
        return dataclasses.replace(self, table=table, count=count, classes=classes)


@dataclasses.dataclass(frozen=True, eq=False)
class Residuals(Pool, kind="residuals"):
    """The table has each output's mean, squared deviations and squared errors. It gives R²."""

    @staticmethod
    def tabulate(xp: ArrayModule, pred: Array, true: Array) -> Array:
        true = true.astype(np.float64)
        if not len(true):
            return xp.zeros((3, *true.shape[1:]))
        offsets = true - true[0]  # so that a constant has exactly no deviation
        shift = offsets.mean(0)
        deviations, errors = xp.square(offsets - shift).sum(0), xp.square(true - pred).sum(0)
        return xp.stack([true[0] + shift, deviations, errors])

    def statistic(self, xp: ArrayModule, table: Array) -> Array:
        _, deviations, errors = table
        is_constant = deviations == 0
        return xp.where(is_constant, 0 * errors, 1 - errors / (deviations + is_constant))

    def _joined(self, xp: ArrayModule, mine: Array, theirs: Array, other: Self) -> Self | None:
        if mine.shape != theirs.shape:
            return None
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, theirs[0] - mine[0]
        table = mine + theirs
        table[0] = mine[0] + gap * (other.count / count)
        table[1] += gap * gap * (self.count * other.count / count)
        return dataclasses.replace(self, table=table, count=count)
