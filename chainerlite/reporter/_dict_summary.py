"""DictSummary: running statistics of a stream of observations."""

from __future__ import annotations

import contextlib
import copy
import warnings
import weakref
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, Self

from chainerlite._io import markup
from chainerlite._io.state import Json, State, Stored
from chainerlite.backend._arrays import is_array
from chainerlite.reporter import _metrics
from chainerlite.reporter._basis import basis_of, plain, with_basis
from chainerlite.reporter._pools import Pool, VectorMean
from chainerlite.reporter._scalars import as_number, as_scalar, as_weight, describe
from chainerlite.reporter._stream import BLOCK, ONE
from chainerlite.reporter._summary import COLUMNS, Summary
from chainerlite.serializers._plain import HasStateDict

LONGEST_VECTOR = 10_000  # of the plain ones: a longer one is data, and would swamp a log
_UNEVEN = "vectors that differ in length or kind"
_evaluating: ContextVar[dict[str, str] | None] = ContextVar("evaluating", default=None)


@contextlib.contextmanager
def evaluating() -> Iterator[dict[str, str]]:
    """A block in which the means of any DictSummary keep what they summarise, as their basis.

    It yields a dictionary that gets what those summaries skipped.
    """
    outer = _evaluating.get()
    token = _evaluating.set(skipped := {} if outer is None else outer)
    try:
        yield skipped
    finally:
        _evaluating.reset(token)


class DictSummary(Mapping[str, Summary], HasStateDict):
    """Keeps a `Summary` for each key of a stream of dictionaries, such as observations.

    It is a read-only mapping from keys to summaries, and a key appears when it is first added.
    ``summary << d`` is `add`, chained, and ``a + b`` is a new summary of both streams.

    Two kinds of value are merged and have no `Summary`. A stock score for each class, such as
    `F.f1_score` gives, is an array among the means. An object of `chainerlite.metrics` is kept in
    `metrics`, and its statistics are among the means as ``key.f1`` and so on. A saved summary names
    the class of a metric of your own and never imports it, so define or import that before you
    load.

    Args:
        skip_nonfinite: Leave out NaN and infinities, as if they had not been added.

    >>> summary = chainer.DictSummary() << {"loss": 0.75} << {"loss": 0.25, "note": "warm"}
    >>> summary.make_statistics()
    {'loss': 0.5, 'loss.std': 0.25}
    >>> summary["loss"].min
    0.25
    """

    # None for a key whose vectors did not merge. It is replaced and never edited.
    _vectors: Mapping[str, Pool | None] = {}
    _metrics: Mapping[str, Any] = {}  # likewise
    _last_added: Mapping[str, tuple[int, Any]] = {}  # a metric's batches, and a weak reference

    def __init__(self, *, skip_nonfinite: bool = False) -> None:
        self._skip_nonfinite = skip_nonfinite
        self._summaries: dict[str, Summary] = {}
        self._skipped: dict[str, str] = {}  # what each key held that was no scalar

    def add(self, d: Mapping[str, Any]) -> None:
        """Adds each value of the dictionary ``d`` to the summary of its key.

        A value is what `Summary.add` takes, a pair ``(value, weight)``, a stock score for each
        class, or a metric that holds one batch. Anything else, such as text or a plain array with
        axes, is skipped.
        """
        summaries = self._summaries
        for key, value in d.items():
            if type(value) is not float or key not in summaries:
                self._add_one(d, key, value)
                continue
            waiting = summaries[key]._plain  # Summary.add, without the call
            waiting.append(value)
            if len(waiting) >= BLOCK:
                summaries[key]._fold()

    def _add_observation(self, observation: Mapping[str, Any], count: int | None = None) -> None:
        """`add` for logs and evaluations, which takes a plain value for the mean of ``count``.

        It also averages plain vectors, element by element. `add` does not, since scripts that
        report arrays expect to find only numbers among the means.
        """
        for key, value in observation.items():
            self._add_one(observation, key, value, count, True)

    def _add_one(
        self,
        d: Mapping[str, Any],
        key: str,
        value: Any,
        count: int | None = None,
        takes_vectors: bool = False,
    ) -> None:
        weight = None
        if isinstance(value, tuple) and len(value) == 2:
            # Precision, recall and F1 come in a pair with their support, which is no weight.
            is_support = isinstance(basis_of(value[0]), Pool) and as_scalar(value[1]) is None
            value, weight = value[0], None if is_support else value[1]
        basis = basis_of(value)
        if (scalar := value if type(value) is float else as_scalar(value)) is None:
            share = as_number(weight) if weight is not None else 1 if count is None else count
            if isinstance(basis, Pool) and value.ndim == 1:
                self._add_pool(key, basis)
            elif takes_vectors and _is_vector(value) and share is not None:
                self._add_pool(key, VectorMean.of(plain(value), as_weight(share)))
            elif _metrics.is_metric(value) and weight is None:
                if not _metrics.is_evaluated(key, d):
                    self._add_metric(key, value)
            else:
                self._skipped[key] = describe(value)
            return
        summary = self._summaries.get(key) or Summary(skip_nonfinite=self._skip_nonfinite)
        try:
            if weight is not None or (basis is None and count is None):
                summary._append(scalar, ONE if weight is None else weight)
            else:
                summary._add_with_basis(scalar, count if basis is None else basis)
        except ValueError as error:
            raise ValueError(f"{key!r}: {error}") from None
        self._summaries[key] = summary

    def _add_pool(self, key: str, pool: Pool | None) -> None:
        if pool is not None and self._skip_nonfinite and not pool.is_finite():
            return
        if key in self._vectors:
            pool = pool and (earlier := self._vectors[key]) and earlier.merged(pool)
        self._vectors = {**self._vectors, key: pool}
        if pool is None:
            self._skipped[key] = _UNEVEN

    def _add_metric(self, key: str, metric: Any) -> None:
        if (batches := getattr(metric, "_lite_batches", None)) is not None:
            before, reference = self._last_added.get(key, (0, type(None)))
            if reference() is metric and batches > before:
                raise ValueError(
                    f"{key!r}: needs a new {type(metric).__name__} for each batch, got one that "
                    "has been added to since it was reported, whose examples would count again"
                )
            self._last_added = {**self._last_added, key: (batches, weakref.ref(metric))}
        self._metrics = {**self._metrics, key: _metrics.merged(key, self._metrics.get(key), metric)}

    @property
    def metrics(self) -> Mapping[str, Any]:
        """The merged metrics, by their keys."""
        return MappingProxyType(self._metrics)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_last_added"}

    def __lshift__(self, d: Mapping[str, Any]) -> Self:
        self.add(d)
        return self

    def __add__(self, other: DictSummary) -> DictSummary:
        """Returns a new summary of both streams, with the keys of either."""
        if not isinstance(other, DictSummary):
            return NotImplemented
        merged = DictSummary(skip_nonfinite=self._skip_nonfinite)
        empty = Summary(skip_nonfinite=self._skip_nonfinite)
        merged._summaries = {k: self.get(k, empty) + other.get(k, empty) for k in [*self, *other]}
        for key, pool in [*self._vectors.items(), *other._vectors.items()]:
            merged._add_pool(key, pool)
        for key, metric in [*self._metrics.items(), *other._metrics.items()]:
            merged._add_metric(key, metric)
        return merged

    def __getitem__(self, key: str) -> Summary:
        return self._summaries[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._summaries)

    def __len__(self) -> int:
        return len(self._summaries)

    def __repr__(self) -> str:
        return f"DictSummary({ {**self._summaries, **self._metrics}!r})"

    def _repr_html_(self) -> str:
        rows = ([key, *summary._cells()] for key, summary in self.items())
        return markup.table(["key", *COLUMNS], rows, text_columns=1)

    def __copy__(self) -> Self:
        return copy.deepcopy(self)  # a copy that shared its summaries would add to the original

    def compute_mean(self) -> dict[str, Any]:
        """Returns a dictionary of each key's mean and of the metrics' statistics.

        A key whose values have no weight is left out.
        """
        return self._with_metrics(self._means())

    def _with_metrics(self, values: dict[str, Any]) -> dict[str, Any]:
        _metrics.add_statistics(values, self._metrics)
        return values if _evaluating.get() is None else values | dict(self._metrics)

    def _means(self) -> dict[str, Any]:
        found = {key: m for key, summary in self.items() if (m := summary._moments()).weight}
        pools = {key: pool for key, pool in self._vectors.items() if pool and pool.count}
        for key in found.keys() & pools.keys():
            self._skipped[key] = "both numbers and vectors"
            del pools[key]
        if (skipped := _evaluating.get()) is None:
            means = {key: moments.mean for key, moments in found.items()}
            return means | {key: pool.compute() for key, pool in pools.items()}
        skipped.update(self._skipped)
        means = {key: self[key]._as_evaluation() for key in found}
        return means | {key: with_basis(pool.compute(), pool) for key, pool in pools.items()}

    def make_statistics(self) -> dict[str, Any]:
        """Returns what `compute_mean` does, with each standard deviation as ``key.std``.

        If both ``key`` and ``key.std`` were added, it raises ValueError and overwrites neither.
        """
        return self._statistics("make_statistics", ("mean", "std"))

    def _statistics(self, call: str, statistics: tuple[str, ...]) -> dict[str, Any]:
        """Returns each key's mean as ``key``, and the others as ``key.std`` and so on."""
        means, found = self._means(), {}
        for key, statistic in ((key, each) for key in means for each in statistics):
            if statistic == "mean":
                found[key] = means[key]
            elif (name := f"{key}.{statistic}") in means:
                raise ValueError(
                    f"{call}: the {statistic} of {key!r} would overwrite the key {name!r}; "
                    "rename one of them"
                )
            elif key in self and statistic == "std":
                found[name] = self[key].make_statistics()[1]
            elif key in self:
                found[name] = getattr(self[key], statistic)
        return self._with_metrics(found)

    def _state_to_save(self) -> State:
        state: State = {
            "_names": Json(list(self)),
            "_summaries/": {f"{index}/": summary for index, summary in enumerate(self.values())},
        }
        if self._vectors:
            state["_lite_vectors"] = Json({k: p and p.state() for k, p in self._vectors.items()})
        if metrics := self._metrics:
            kinds = {key: _metrics.description_of(key, each) for key, each in metrics.items()}
            parts = {f"{index}/": each for index, each in enumerate(metrics.values())}
            state["_lite_metrics/"] = {"kinds": Json(kinds), **parts}
        return state

    def _state_to_load(self, stored: Stored) -> State:
        """The keys that the file lacks are dropped."""
        if "_names" not in stored:
            warnings.warn("the file holds no statistics for this DictSummary", stacklevel=1)
            return {}
        summaries = stored.json("_names", self._empty_summaries, {})
        for index, summary in enumerate(summaries.values()):
            stored["_summaries"][str(index)].load(summary)
        vectors = stored.optional_json("_lite_vectors", _restored_pools, {})
        part = stored["_lite_metrics"]
        metrics = part.optional_json("kinds", _empty_metrics, {})
        for index, metric in enumerate(metrics.values()):
            part[str(index)].load(_metrics.to_load(metric))
        return {
            "_summaries": summaries,
            "_vectors": vectors,
            "_metrics": metrics,
            "_last_added": {},
        }

    def _empty_summaries(self, keys: list[str]) -> dict[str, Summary]:
        return {key: Summary(skip_nonfinite=self._skip_nonfinite) for key in keys}


def _restored_pools(states: dict[str, Any]) -> dict[str, Pool | None]:
    return {key: state and Pool.restored(state) for key, state in states.items()}


def _empty_metrics(kinds: dict[str, Any]) -> dict[str, Any]:
    return {key: _metrics.empty_metric(description) for key, description in kinds.items()}


def _is_vector(value: Any) -> bool:
    array = plain(value)
    is_vector = is_array(array) and array.ndim == 1 and 1 < len(array) <= LONGEST_VECTOR
    return is_vector and array.dtype.kind in "biuf"
