"""Summary and DictSummary: running statistics of reported values."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from chainerlite._autograd import as_array
from chainerlite.backend._arrays import is_device_array
from chainerlite.backend._devices import Device, get_device_from_array
from chainerlite.configuration import is_debug
from chainerlite.reporter import _tables
from chainerlite.reporter._device_moments import DeviceMoments
from chainerlite.reporter._moments import Moments
from chainerlite.serializer import Deserializer, _lacks, _load_optional, _naming, _serialize_json

# Values wait in a list and are folded in this many at a time, which is both faster and more
# exact than an update for each. The last bits depend on where the folds fall, so nothing but
# `add` ever folds.
_BLOCK = 1024
_ONE = 1  # compared by identity, which is quickest; any other 1 just takes the longer way


def _as_number(value: Any) -> float | None:
    """Returns whatever behaves as a real scalar as a float, and None for anything else."""
    value = as_array(value)
    if getattr(value, "ndim", 0) != 0:
        return None
    if isinstance(value, np.ndarray) and getattr(value, "mask", False):
        return math.nan  # item() would give a masked value as 0
    if hasattr(value, "item"):
        value = value.item()
    real = hasattr(value, "__float__") and not isinstance(value, np.complexfloating)
    return float(value) if real else None


def _as_scalar(value: Any) -> Any:
    """As `_as_number`, but a real scalar on a GPU stays there, since reading it would wait."""
    array = as_array(value)
    if isinstance(array, np.floating):
        return float(array)
    if type(array) is np.ndarray:
        if not array.ndim and array.dtype.kind == "f":  # a loss
            return float(array)
    elif is_device_array(array):
        return array if array.ndim == 0 and array.dtype.kind in "biuf" else None
    return _as_number(array)


def _describe(value: Any) -> str:
    shape = getattr(as_array(value), "shape", ())
    return type(value).__name__ + (f" of shape {tuple(shape)}" if shape else "")


def _read_weight(weight: Any) -> Any:
    number = _as_number(weight) if is_debug() else _as_scalar(weight)
    if number is None or (type(number) is float and not 0 <= number < math.inf):
        got = _describe(weight) if number is None else number
        raise ValueError(f"Summary.add: needs a finite weight of at least 0, got {got}")
    return number


def _load_sums(deserializer: Deserializer) -> list[float]:
    return [float(deserializer(key, 0.0)) for key in ("_x", "_x2", "_n")]


class Summary:
    """The mean and spread of a stream of scalars, in float64 and in constant memory.

    >>> summary = Summary() << 1 << 2
    >>> summary.add(4.5, weight=2)
    >>> summary.compute_mean(), summary.count, summary.weight, summary.max
    (3.0, 3, 4.0, 4.5)

    With ``skip_nonfinite``, NaN and infinities are left out as if they had not been added.
    Values on a GPU are accumulated there, so only reading a statistic waits for it.
    """

    _on_gpus: Mapping[Device, DeviceMoments] = MappingProxyType({})

    def __init__(self, *, skip_nonfinite: bool = False) -> None:
        self._skip_nonfinite = skip_nonfinite
        self._folded = Moments()
        self._plain: list[float] = []  # waiting values of weight 1
        self._weighted: list[tuple[float, float]] = []

    def add(self, value: Any, weight: Any = 1) -> None:
        """Adds a number, or a scalar array or Variable. A weight of 0 gives it no effect."""
        if type(value) is not float or weight is not _ONE:
            if (scalar := _as_scalar(value)) is None:
                raise TypeError(f"Summary.add: needs a real scalar, got {_describe(value)}")
            self._add_scalar(scalar, weight)
            return
        self._plain.append(value)
        if len(self._plain) >= _BLOCK:
            self._fold()

    def _add_scalar(self, value: Any, weight: Any) -> None:
        if type(value) is float and weight is _ONE:
            self._plain.append(value)
        elif type(number := _read_weight(weight)) is float and type(value) is float:
            self._weighted.append((value, number))
        else:
            device = get_device_from_array(value, number)
            if device not in self._on_gpus:
                self._on_gpus = {**self._on_gpus, device: DeviceMoments(device)}
            self._on_gpus[device].add(value, number, self._skip_nonfinite)
        if len(self._plain) >= _BLOCK or len(self._weighted) >= _BLOCK:
            self._fold()

    def _fold(self) -> None:
        self._folded, self._plain, self._weighted = self._host_moments(), [], []

    def __lshift__(self, value: Any) -> Self:
        self.add(value)
        return self

    def __add__(self, other: Summary) -> Summary:
        """Returns a new summary of both streams."""
        if not isinstance(other, Summary):
            return NotImplemented
        merged = Summary(skip_nonfinite=self._skip_nonfinite)
        merged._folded = self._moments().merged(other._moments())
        return merged

    def _moments(self) -> Moments:
        return self._with_gpus(self._host_moments())

    def _with_gpus(self, moments: Moments) -> Moments:
        for each in self._on_gpus.values():
            moments = moments.merged(each.read())
        return moments

    def _host_moments(self) -> Moments:
        if not self._plain and not self._weighted:
            return self._folded
        values, weights = self._plain, None
        if self._weighted:
            weights = np.ones(len(values) + len(self._weighted))
            more, weights[len(values) :] = zip(*self._weighted, strict=True)
            values = [*values, *more]
        return self._folded.merged(Moments.of(values, weights, self._skip_nonfinite))

    def compute_mean(self) -> float:
        """Returns the weighted mean."""
        return self.make_statistics()[0]

    def make_statistics(self) -> tuple[float, float]:
        """Returns the weighted mean and the population standard deviation."""
        moments = self._moments()
        if moments.weight == 0:
            why = "all its values have weight 0" if moments.values else "it holds no values"
            raise ZeroDivisionError(f"the summary has no mean, because {why}")
        return moments.mean, moments.std

    @property
    def count(self) -> int | None:
        """How many values were added, or None if some came from a Chainer file."""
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
        return _tables.of_one(self)

    def __getstate__(self) -> dict[str, Any]:
        in_state = "_folded", "_plain", "_weighted", "_on_gpus"
        rest = {k: v for k, v in vars(self).items() if k not in in_state}
        return {**rest, "_lite": self._state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._restore(self.__dict__.pop("_lite"))

    def _state(self) -> list[float]:
        """Returns everything as one list, the form that pickles and files hold."""
        pairs = [number for pair in self._weighted for number in pair]
        return [*self._with_gpus(self._folded), len(self._plain), *self._plain, *pairs]

    def _restore(self, state: list[float]) -> None:
        fields = len(Moments._fields)
        plain, waiting = int(state[fields]), state[fields + 1 :]
        self._weighted = list(zip(waiting[plain::2], waiting[plain + 1 :: 2], strict=True))
        self._folded, self._plain = Moments(*state[:fields]), waiting[:plain]
        vars(self).pop("_on_gpus", None)

    def serialize(self, serializer: Any) -> None:
        """Saves or loads Chainer's three sums, and beside them the exact state."""
        if not isinstance(serializer, Deserializer):
            moments = self._moments()
            serializer("_x", moments.total)
            serializer("_x2", moments.squares)
            # Chainer can load only an integer here.
            whole = moments.weight.is_integer() and moments.weight < 2**63
            serializer("_n", int(moments.weight) if whole else moments.weight)
            serializer("_lite", np.array(self._state(), np.float64))
        elif (state := _load_optional(serializer, "_lite")) is not None:
            _load_sums(serializer)  # which are then not among the file's unused keys
            with _naming(serializer, "_lite"):
                try:
                    self._restore(state.astype(np.float64).tolist())
                except (IndexError, OverflowError, TypeError, ValueError):
                    raise ValueError(f"a Summary's _lite entry is damaged: {state!r}") from None
        elif serializer._holds("_n"):
            self._restore([*Moments.from_sums(*_load_sums(serializer)), 0])
        else:
            warnings.warn("the file holds no statistics for this Summary", stacklevel=2)


class DictSummary(Mapping[str, Summary]):
    """A `Summary` for each key of a stream of dictionaries.

    >>> summary = DictSummary() << {"loss": 0.75} << {"loss": 0.25, "note": "warm"}
    >>> summary.make_statistics()
    {'loss': 0.5, 'loss.std': 0.25}
    >>> summary["loss"].min
    0.25
    """

    def __init__(self, *, skip_nonfinite: bool = False) -> None:
        self._skip_nonfinite = skip_nonfinite
        self._summaries: dict[str, Summary] = {}
        self._skipped: dict[str, str] = {}  # what each key held that was no scalar

    def add(self, d: Mapping[str, Any]) -> None:
        """Adds each scalar or (scalar, weight) pair to its key's summary, and skips the rest."""
        summaries = self._summaries
        for key, value in d.items():
            if type(value) is not float or key not in summaries:
                self._add_one(key, value)
                continue
            plain = summaries[key]._plain  # Summary.add, without the call
            plain.append(value)
            if len(plain) >= _BLOCK:
                summaries[key]._fold()

    def _add_one(self, key: str, value: Any) -> None:
        value, weight = value if isinstance(value, tuple) and len(value) == 2 else (value, 1)
        if (number := value if type(value) is float else _as_scalar(value)) is None:
            self._skipped[key] = _describe(value)
            return
        summary = self._summaries.get(key) or Summary(skip_nonfinite=self._skip_nonfinite)
        try:
            summary._add_scalar(number, weight)
        except ValueError as error:
            raise ValueError(f"{key!r}: {error}") from None
        self._summaries[key] = summary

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
        return merged

    def __getitem__(self, key: str) -> Summary:
        return self._summaries[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._summaries)

    def __len__(self) -> int:
        return len(self._summaries)

    def __repr__(self) -> str:
        return f"DictSummary({self._summaries!r})"

    def _repr_html_(self) -> str:
        return _tables.of_each(self)

    def __copy__(self) -> Self:
        return copy.deepcopy(self)  # a copy that shared its summaries would add to the original

    def _with_weight(self) -> dict[str, Moments]:
        return {key: m for key, summary in self.items() if (m := summary._moments()).weight}

    def compute_mean(self) -> dict[str, float]:
        """Returns each key's mean. A key whose weights are all 0 is left out."""
        return {key: moments.mean for key, moments in self._with_weight().items()}

    def make_statistics(self) -> dict[str, float]:
        """Returns each key's mean as ``key``, and its standard deviation as ``key.std``."""
        found, statistics = self._with_weight(), {}
        for key, moments in found.items():
            if f"{key}.std" in found:
                raise ValueError(
                    f"make_statistics: the standard deviation of {key!r} would overwrite the key "
                    f"'{key}.std'; rename one of them"
                )
            statistics[key], statistics[f"{key}.std"] = moments.mean, moments.std
        return statistics

    def serialize(self, serializer: Any) -> None:
        """Saves or loads every summary. Loading drops the keys that the file lacks."""
        if _lacks(serializer, "_names"):
            warnings.warn("the file holds no statistics for this DictSummary", stacklevel=2)
            return
        _serialize_json(serializer, "_names", list(self), self._start_with)
        for index, summary in enumerate(self.values()):
            summary.serialize(serializer["_summaries"][str(index)])

    def _start_with(self, keys: list[str]) -> None:
        self._summaries = {key: Summary(skip_nonfinite=self._skip_nonfinite) for key in keys}
