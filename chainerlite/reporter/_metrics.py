"""Reported metrics: objects that merge with ``+``, and whose statistics go under ``key.name``.

A batch reports the metric alone. An evaluation reports it together with its statistics, and a
summary then takes those and leaves the metric, since the next evaluation is of other weights.
"""

from __future__ import annotations

import copy
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from chainerlite._autograd import as_array
from chainerlite._io.state import has_stock_serialize
from chainerlite._io.undo import InMemory
from chainerlite.backend._arrays import is_array, to_host
from chainerlite.reporter._scalars import as_number
from chainerlite.reporter._stream import Stream
from chainerlite.serializer import Deserializer


def is_metric(value: Any) -> bool:
    has_methods = hasattr(value, "make_statistics") and hasattr(value, "__add__")
    return has_methods and not isinstance(value, Stream | type)


def statistics_of(key: str, metric: Any) -> dict[str, Any]:
    """Returns those that are numbers or vectors."""
    if not isinstance(given := metric.make_statistics(), Mapping):
        raise TypeError(
            f"{key!r}: needs a dictionary from {type(metric).__name__}.make_statistics, "
            f"got {type(given).__name__}"
        )
    found: dict[str, Any] = {}
    for name, value in given.items():
        if (number := as_number(value)) is not None:
            found[f"{key}.{name}"] = number
        elif (array := np.array(to_host(as_array(value)))).ndim == 1 and array.dtype.kind in "biuf":
            found[f"{key}.{name}"] = array
    return found


def is_among(name: Any, keys: Iterable[Any]) -> bool:
    """Says whether it is one of the keys, or a statistic of one."""
    return any(name == key or str(name).startswith(f"{key}.") for key in keys)


def _computed(key: str, values: Mapping[str, Any]) -> list[str]:
    """Returns the names of a metric's statistics, if they stand beside it."""
    start = f"{key}."
    if not any(str(name).startswith(start) for name in values):
        return []
    names = list(statistics_of(key, values[key]))
    return names if all(name in values for name in names) else []


def is_evaluated(key: str, values: Mapping[str, Any]) -> bool:
    return is_metric(values[key]) and bool(_computed(key, values))


def add_statistics(values: dict[str, Any], metrics: Mapping[str, Any]) -> None:
    for key, metric in metrics.items():
        found = statistics_of(key, metric)
        if taken := [name for name in found if name in values]:
            raise ValueError(
                f"a statistic of the metric {key!r} would overwrite the key {taken[0]!r}; "
                "rename one of them"
            )
        values.update(found)


def with_statistics(values: Mapping[str, Any]) -> dict[str, Any]:
    bare = {k: v for k, v in values.items() if is_metric(v) and not _computed(k, values)}
    add_statistics(found := dict(values), bare)
    return found


def without_statistics(values: Mapping[str, Any]) -> dict[str, Any]:
    names = {name for k, v in values.items() if is_metric(v) for name in _computed(k, values)}
    return {key: value for key, value in values.items() if key not in names}


def selected(observation: dict[str, Any], keys: Iterable[str] | None) -> dict[str, Any]:
    """Returns what is needed for the keys. One may be a metric's, or that of a statistic of it."""
    if keys is None:
        return observation
    found = {}
    for key in keys:
        source = key if key in observation else metric_behind(key, observation)
        if source is not None:
            found[source] = observation[source]
            if is_metric(found[source]):
                found |= {k: v for k, v in observation.items() if is_among(k, [source])}
    return found


def metric_behind(name: Any, values: Mapping[str, Any]) -> str | None:
    """Returns the key of the metric that ``name`` would be a statistic of."""
    key = str(name)
    while key := key.rpartition(".")[0]:
        if is_metric(values.get(key)):
            return key
    return None


def merged(key: str, earlier: Any, metric: Any) -> Any:
    """Returns both together, in an object that no one else holds."""
    if earlier is None:
        return copy.deepcopy(metric)
    try:
        return earlier + metric
    except (TypeError, ValueError) as error:
        error.add_note(f"It came from merging what was reported as {key!r}.")
        raise


def description_of(key: str, metric: Any) -> dict[str, Any]:
    """Returns what `empty_metric` needs: the class, and a user's simple attributes."""
    from chainerlite.metrics._metric import Metric

    kind = type(metric)
    if isinstance(metric, Metric) and kind in Metric.__subclasses__():
        return {"module": "chainerlite.metrics", "name": kind.__name__, "attributes": {}}
    try:
        kind().serialize  # noqa: B018 (now, and not when the run is to be resumed)
    except (AttributeError, TypeError) as error:
        raise TypeError(
            f"saving {key!r} needs a metric that has serialize and can be made with no arguments, "
            f"got a {kind.__name__}: {error}"
        ) from None
    own = getattr(metric, "__dict__", {}).items()
    simple = {k: v for k, v in own if type(v) in (bool, int, float, str, type(None))}
    return {"module": kind.__module__, "name": kind.__qualname__, "attributes": simple}


def empty_metric(description: dict[str, Any]) -> Any:
    """It imports nothing that a file names, and makes only a class that has a metric's methods."""
    from chainerlite import metrics

    module, name = description["module"], description["name"]
    if module == metrics.__name__ and name in vars(metrics)["__all__"]:
        return getattr(metrics, name)()
    methods = "__add__", "make_statistics", "serialize"
    kinds = [kind for kind in _classes() if getattr(kind, "__qualname__", "") == name]
    kinds = [kind for kind in kinds if all(hasattr(kind, method) for method in methods)]
    if not kinds:
        raise ValueError(f"needs the metric class {module}.{name}; define or import it first")
    # A script may have been renamed, or a notebook's cell run again.
    metric = max(reversed(kinds), key=lambda kind: kind.__module__ == module)()
    getattr(metric, "__dict__", {}).update(description["attributes"])
    return metric


class _Resizing(Deserializer):
    """Gives an array in the shape that it was saved in, which an empty metric cannot know."""

    def __init__(self, source: Deserializer) -> None:
        self._source = source

    def __getitem__(self, key: str) -> _Resizing:
        return _Resizing(self._source[key])

    def __call__(self, key: str, value: Any) -> Any:
        stored = self._source(key, None) if is_array(value) else None
        if stored is not None and stored.shape != value.shape:
            return stored
        return self._source(key, value)


def to_load(metric: Any) -> Any:
    """Returns what to load a new metric through."""
    if has_stock_serialize(metric):
        return metric

    def serialize(serializer: object) -> None:
        if isinstance(serializer, Deserializer) and not isinstance(serializer, InMemory):
            metric.serialize(_Resizing(serializer))

    return types.SimpleNamespace(serialize=serialize)


def _classes() -> Iterator[type]:
    waiting, seen = [object], set[int]()
    for kind in waiting:
        yield kind
        new = [each for each in type.__subclasses__(kind) if id(each) not in seen]
        seen.update(map(id, new))
        waiting += new
