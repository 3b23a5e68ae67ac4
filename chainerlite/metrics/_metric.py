"""What the stock metrics share: merging, copying, saving and showing."""

from __future__ import annotations

import copy
from typing import Any, ClassVar, Self

import numpy as np

from chainerlite._io import markup
from chainerlite._io.state import Json, State, Stored
from chainerlite.serializers._plain import HasStateDict, load_plain_state


class Metric(HasStateDict):
    """No array in ``_data`` is ever changed, so copies and sums share them."""

    _kind: ClassVar[str]  # its name in files
    _headline: ClassVar[tuple[str, ...]]  # the statistics that `repr` shows
    _settings: dict[str, Any]  # the keywords of the constructor
    _data: Any = None  # until there is an example; it has ``merged``, ``copy`` and ``state``
    _lite_batches = 0  # that were added to this very object
    add: Any

    def __init_subclass__(cls, kind: str | None = None) -> None:
        cls._kind = kind or cls._kind

    def _start(self, **batch: Any) -> None:
        given = [name for name, array in batch.items() if array is not None]
        if len(given) == len(batch):
            self.add(*batch.values())
        elif given:
            raise TypeError(f"{self._kind}: needs {' and '.join(batch)} or neither, got {given[0]}")

    def make_statistics(self) -> dict[str, Any]:
        raise NotImplementedError

    @property
    def count(self) -> int:
        raise NotImplementedError

    def _restored_data(self, stored: Stored) -> Any:
        raise NotImplementedError

    def __lshift__(self, batch: Any) -> Self:
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            raise TypeError(f"{self._kind}: << needs a pair (y, t), got {type(batch).__name__}")
        self.add(*batch)
        return self

    def __add__(self, other: Self) -> Self:
        """Returns a new metric of both's examples. An empty one takes the other's settings."""
        if not isinstance(other, Metric) or other._kind != self._kind:
            return NotImplemented
        if other._data is None or self._data is None:
            return copy.copy(self if other._data is None else other)
        if self._settings != other._settings:
            name = next(k for k, value in self._settings.items() if value != other._settings[k])
            raise ValueError(
                f"{self._kind}: needs the same {name} to merge, "
                f"got {self._settings[name]!r} and {other._settings[name]!r}"
            )
        return self._holding(self._data.merged(other._data))

    def _holding(self, data: Any) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _data=data)
        return twin

    def __copy__(self) -> Self:
        return self._holding(self._data and self._data.copy())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = copy.copy(self)
        vars(twin).update(
            copy.deepcopy({k: v for k, v in vars(self).items() if k != "_data"}, memo)
        )
        return twin

    def _unless_set(self, **settings: Any) -> None:
        """Takes those of the settings that it has, where they were left at their defaults."""
        defaults = type(self).__init__.__kwdefaults__ or {}
        unset = {k for k, value in self._settings.items() if value == defaults.get(k, ...)}
        self._settings = self._settings | {k: v for k, v in settings.items() if k in unset}

    def __repr__(self) -> str:
        found = self.make_statistics() if (count := self.count) else {}
        shown = "".join(f", {name}={found[name]:g}" for name in self._headline if name in found)
        return f"{type(self).__name__}(count={count}{shown})"

    def _repr_html_(self) -> str:
        found = self.make_statistics().items()
        rows = [[name, f"{value:g}"] for name, value in found if not np.ndim(value)]
        return markup.table([type(self).__name__, ""], [["count", str(self.count)], *rows], 1)

    def _state_to_save(self) -> State:
        head = {"kind": self._kind, "settings": self._settings, "is_empty": self._data is None}
        return {"metric": Json(head), **(self._data.state() if self._data else {})}

    def _state_to_load(self, stored: Stored) -> State:
        if not (head := stored.json("metric", self._read_head)):
            return {}
        empty, is_empty = head
        data = None if is_empty else empty._restored_data(stored)
        return {"_settings": empty._settings, "_data": data}

    def _read_head(self, head: dict[str, Any]) -> tuple[Metric, bool]:
        if head["kind"] != self._kind:
            raise ValueError(f"needs a {self._kind}, got a {head['kind']}")
        stock = next(kind for kind in Metric.__subclasses__() if kind._kind == self._kind)
        return stock(**head["settings"]), head["is_empty"]

    def __getstate__(self) -> dict[str, Any]:
        from chainerlite.serializers._npz import DictionarySerializer

        Metric.serialize(self, serializer := DictionarySerializer())
        own = {k: v for k, v in vars(self).items() if k not in ("_data", "_settings")}
        return {**own, "_lite": serializer.target}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        load_plain_state(self, vars(self).pop("_lite"))


def ratio(above: Any, below: Any) -> Any:
    """Divides, and gives NaN for 0 / 0 in silence."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.true_divide(above, below)


def mean(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Returns NaN for no values. One of weight 0 has no effect."""
    weights = np.ones(len(values)) if weights is None else weights.astype(np.float64)
    return float(ratio(values[weights > 0].dot(weights[weights > 0]), weights.sum()))


def read_array(stored: Stored, key: str, ndim: int, kinds: str) -> np.ndarray:
    array = np.asarray(stored.read(key, None))
    if array.ndim != ndim or (array.size and array.dtype.kind not in kinds):
        stored.refuse(key, f"needs numbers with {ndim} axes, got {array.dtype} {array.shape}")
    return array.copy()
