"""Summary: running statistics of reported values."""

from __future__ import annotations

import functools
import math
import warnings
from typing import Any, Self

import numpy as np

from chainerlite import _migrations
from chainerlite._io import markup
from chainerlite._io.state import Json, State, Stored
from chainerlite.reporter._basis import Evaluation, basis_of, with_basis
from chainerlite.reporter._moments import Moments
from chainerlite.reporter._pools import Pool
from chainerlite.reporter._scalars import as_scalar, describe
from chainerlite.reporter._stream import BLOCK, ONE, Stream
from chainerlite.serializers._plain import HasStateDict

COLUMNS = "count", "weight", "mean", "std", "min", "max"  # in a notebook
_IN_STATE = "_folded", "_plain", "_weighted", "_on_gpus", "_counted", "_pool"  # of a Summary


class _Default(int):
    """Tells the default weight from a 1 that was given, as for a batch of one example."""


_OWN_WEIGHT = _Default(1)


def _is_unweighted(moments: Moments) -> bool:
    return moments.weight == moments.values or math.isnan(moments.values)


class Summary(Stream, HasStateDict):
    """Keeps the weighted mean and spread of a stream of scalars, in float64 and constant memory.

    For values ``x`` with weights ``w``::

        mean = sum(w * x) / sum(w)
        std = sqrt(sum(w * (x - mean) ** 2) / sum(w))

    ``summary << value`` is `add`, chained, and ``a + b`` is a new summary of both streams. One
    summary must not be added to from several threads at once: give each its own, and merge them.

    Values wait in a list. Each 1,024 of them are reduced in two passes and merged into the rest
    with the formula of Chan, Golub and LeVeque (1979), so a large offset costs no precision. Values
    on a GPU are accumulated there, and only reading a statistic waits for the device.

    Args:
        skip_nonfinite: Leave out NaN and infinities, as if they had not been added. Otherwise they
            become the mean, and make the standard deviation NaN.

    >>> summary = chainer.Summary() << 1 << 2
    >>> summary.add(4.5, weight=2)
    >>> summary.compute_mean(), summary.count, summary.weight, summary.max
    (3.0, 3, 4.0, 4.5)
    """

    # The summary's own stream has the plain values, and this one those that came with a count.
    _counted: Stream | None = None
    _pool: Pool | None = None  # of all that is in `_counted`, if each of them had one

    def __init__(self, *, skip_nonfinite: bool = False) -> None:
        super().__init__(skip_nonfinite)

    def add(self, value: Any, weight: Any = _OWN_WEIGHT) -> None:
        """Adds one value.

        Args:
            value: A number or a bool, or an array, a Variable or a PyTorch tensor with no axes.
                Anything else is a TypeError.
            weight: A finite number of at least 0. A value of weight 0 changes only `count`, even if
                it is NaN.

        Without a ``weight``, the result of a stock loss or accuracy is weighted by the number of
        labels that it is a mean over. R², precision, recall and F1 carry the sums that they are
        computed from, and the mean is then the score of all their examples. One class's score
        ``f1[2]``, a slice and ``F.mean(f1)`` keep those sums.

        Anything else, such as ``loss * 2`` or ``loss.array``, is a plain value of weight 1. Among
        values that came with a count, a plain one weighs as much as their average batch. The spread
        and the range are always those of the values that were added, so of batches and not of
        examples.
        """
        if type(value) is not float or weight is not _OWN_WEIGHT:
            if (scalar := as_scalar(value)) is None:
                raise TypeError(f"Summary.add: needs a real scalar, got {describe(value)}")
            if weight is not _OWN_WEIGHT:
                self._append(scalar, weight)
            elif (basis := basis_of(value)) is None:
                self._append(scalar, ONE)
            else:
                self._add_with_basis(scalar, basis)
            return
        self._plain.append(value)
        if len(self._plain) >= BLOCK:
            self._fold()

    def _add_with_basis(self, scalar: Any, basis: Any) -> None:
        if type(basis) is Evaluation:
            if math.isfinite(scalar) or not self._skip_nonfinite:
                self._folded = self._folded.merged(basis.spread)
            return
        pool = basis if type(basis) is not int and isinstance(basis, Pool) else None
        if pool is not None and self._skip_nonfinite and not pool.is_finite():
            return
        if self._counted is None:
            # A batch's score may be undefined, and that is no part of the spread.
            self._counted, self._pool = Stream(self._skip_nonfinite or pool is not None), pool
        elif self._pool is not None:
            self._pool = pool and self._pool.merged(pool)
        self._counted._append(scalar, basis if pool is None else pool.count)

    def __lshift__(self, value: Any) -> Self:
        self.add(value)
        return self

    def __add__(self, other: Summary) -> Summary:
        """Returns a new summary of both streams."""
        if not isinstance(other, Summary):
            return NotImplemented
        merged = Summary(skip_nonfinite=self._skip_nonfinite)
        merged._folded = self._stream_moments().merged(other._stream_moments())
        for part in self, other:
            if part._counted is None:
                continue
            if merged._counted is None:
                merged._counted, merged._pool = Stream(part._counted._skip_nonfinite), part._pool
            else:
                merged._pool = merged._pool and part._pool and merged._pool.merged(part._pool)
            moments = part._counted._stream_moments()
            merged._counted._folded = merged._counted._folded.merged(moments)
        return merged

    def _moments(self) -> Moments:
        own = self._stream_moments()
        if self._counted is None:
            return own
        counted = self._counted._stream_moments()
        if self._pool is not None:
            score, weight = float(self._pool.compute()), float(self._pool.count)
            counted = counted._replace(weight=weight, total=score * weight, mean=score, residue=0.0)
        # A plain value among counted ones stands for an average batch, and not for one example.
        # So do those that a snapshot of Chainer's brings into the middle of an interval.
        if counted.values and counted.weight and _is_unweighted(own):
            own = own.reweighted(own.weight * counted.weight / counted.values)
        return own.merged(counted)

    def _as_value(self) -> Any:
        """Returns the mean, with the basis that makes it count as all these values would."""
        moments = self._moments()
        if self._counted is None:
            return with_basis(moments.mean, None)
        is_pooled = self._pool is not None and not self._stream_moments().weight
        return with_basis(moments.mean, self._pool if is_pooled else moments.weight)

    def _as_evaluation(self, total: float | None = None) -> Any:
        """Returns the mean, with the basis that makes it count as one value.

        Whoever gives the ``total`` has seen the batches, and so vouches for their weights.
        """
        moments = self._moments()
        spread = moments.reweighted(1.0)._replace(values=1.0, total=moments.mean, residue=0.0)
        is_weighed = total is not None or self._counted is not None or not _is_unweighted(moments)
        total, whole = moments.total if total is None else total, self + Summary()
        return with_basis(moments.mean, Evaluation(spread, total, whole if is_weighed else None))

    def compute_mean(self) -> float:
        """Returns the weighted mean. With no weight at all, it raises ZeroDivisionError."""
        return self.make_statistics()[0]

    def make_statistics(self) -> tuple[float, float]:
        """Returns the weighted mean and the population standard deviation, as two floats.

        With no weight at all, it raises ZeroDivisionError.
        """
        moments = self._moments()
        if moments.weight == 0:
            why = "all its values have weight 0" if moments.values else "it holds no values"
            raise ZeroDivisionError(f"the summary has no mean, because {why}")
        return moments.mean, moments.std

    @property
    def count(self) -> int | None:
        """How many values were added, whatever their weights.

        It is None after loading a file of Chainer's, which stores neither this nor `min` and `max`.
        """
        count = self._moments().values
        return None if math.isnan(count) else int(count)

    @property
    def weight(self) -> float:
        """The total of the weights."""
        return self._moments().weight

    @property
    def sum(self) -> float:
        """The total of each value times its weight."""
        return self._moments().total

    @property
    def min(self) -> float | None:
        """The least value of non-zero weight, or None if there is none or it is unknown."""
        moments = self._moments()
        return moments.least if moments.has_range else None

    @property
    def max(self) -> float | None:
        """The greatest value of non-zero weight, or None if there is none or it is unknown."""
        moments = self._moments()
        return moments.most if moments.has_range else None

    def __repr__(self) -> str:
        m = self._moments()
        fields: dict[str, float] = {"weight": m.weight} if m.weight != m.values else {}
        if m.weight:
            fields.update(mean=m.mean, std=m.std)
        if m.has_range:
            fields.update(min=m.least, max=m.most)
        shown = "".join(f", {name}={value:g}" for name, value in fields.items())
        return f"Summary(count={self.count}{shown})"

    def _repr_html_(self) -> str:
        return markup.table(COLUMNS, [self._cells()])

    def _cells(self) -> list[str]:
        mean, std = self.make_statistics() if (weight := self.weight) else (None, None)
        values = self.count, weight, mean, std, self.min, self.max
        return ["" if v is None else f"{v:g}" if isinstance(v, float) else str(v) for v in values]

    def __getstate__(self) -> dict[str, Any]:
        rest = {k: v for k, v in vars(self).items() if k not in _IN_STATE}
        return {**rest, "_lite": self._state(), "_lite_counted": self._counted_state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._restore(self.__dict__.pop("_lite"))
        self._restore_counted(self.__dict__.pop("_lite_counted", None))

    def _counted_state(self) -> dict[str, Any] | None:
        if self._counted is None:
            return None
        return {"stream": self._counted._state(), "pool": self._pool and self._pool.state()}

    def _restore_counted(self, state: dict[str, Any] | None) -> None:
        self._counted = self._pool = None
        if state is not None:
            self._pool = state["pool"] and Pool.restored(state["pool"])
            self._counted = Stream(self._skip_nonfinite or self._pool is not None)
            self._counted._restore([float(number) for number in state["stream"]])

    def _state_to_save(self) -> State:
        """Chainer's three sums, and beside them the exact state."""
        moments = self._moments()
        if self._counted is not None and not math.isnan(moments.values):
            moments = moments.reweighted(moments.values)  # Chainer goes on with weights of 1
        is_whole = moments.weight.is_integer() and moments.weight < 2**63
        state: State = {
            "_x": moments.total,
            "_x2": moments.squares,
            "_n": int(moments.weight) if is_whole else moments.weight,  # Chainer needs an integer
            "_lite": np.array(self._state(), np.float64),
        }
        if self._counted is not None:
            state["_lite_counted"] = Json(self._counted_state())
        return state

    def _state_to_load(self, stored: Stored) -> State:
        if "_n" not in stored:
            warnings.warn("the file holds no statistics for this Summary", stacklevel=1)
            return {}
        loaded = Summary(skip_nonfinite=self._skip_nonfinite)
        sums = [float(stored.read(key, 0.0)) for key in ("_x", "_x2", "_n")]
        if (state := stored.optional("_lite", None)) is None:
            loaded._restore([*Moments.from_sums(*sums), 0])
        else:
            try:
                loaded._restore(state.astype(np.float64).tolist())
            except (IndexError, OverflowError, TypeError, ValueError):
                stored.refuse("_lite", f"a Summary's _lite entry is damaged: {state!r}")
        stored.optional_json("_lite_counted", loaded._restore_counted)
        return {name: getattr(loaded, name) for name in _IN_STATE}


__getattr__ = functools.partial(_migrations.moved_name, __name__)
