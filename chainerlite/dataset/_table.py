"""The base of tabular datasets, and the views that its methods return."""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from chainerlite.backend._arrays import is_array
from chainerlite.dataset._joining import stack
from chainerlite.dataset._protocols import DatasetMixin

Columns: TypeAlias = tuple[Any, ...]


class TabularDataset(DatasetMixin):
    """The base of datasets that are tables, with a row for each example and named columns.

    Its methods return views, which read nothing until they are asked for examples. `from_data`
    makes a table of arrays or lists. A subclass defines ``__len__``, `get_examples`, ``keys`` and
    ``mode``.

    Attributes:
        keys: The names of the columns, as a tuple.
        mode: The type of an example: ``tuple``, ``dict``, or None for the value of the only column.

    >>> table = chainer.dataset.tabular.from_data({"x": [1, 2, 3], "t": [0, 1, 0]})
    >>> table.slice[1:, "x"].fetch()
    [2, 3]
    >>> table.transform("y", lambda x, t: x + t)[1]
    3
    """

    keys: Any
    mode: Any

    def get_examples(self, indices: Any, key_indices: Any) -> Columns:
        """Returns a part of the table as a tuple of columns, each a list or an array.

        Args:
            indices: The rows, as a list of indexes, a slice, or None for all.
            key_indices: The columns, as a tuple of positions in ``keys``, or None for all.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define get_examples")

    def _packed(self, values: Columns) -> Any:
        if self.mode is dict:
            return dict(zip(self.keys, values, strict=True))
        return values if self.mode else values[0]

    def get_example(self, i: int) -> Any:
        (row,) = _positions("rows", [i], len(self))
        return self._packed(tuple(column[0] for column in self.get_examples([row], None)))

    def fetch(self) -> Any:
        """Reads the whole table, and returns it as one example whose values are whole columns."""
        return self._packed(self.get_examples(None, None))

    def convert(self, data: Any) -> Any:
        """Returns ``data``, as `fetch` gives it, with each column as an array."""
        if isinstance(data, dict):
            return {key: _as_array(column) for key, column in data.items()}
        return tuple(map(_as_array, data)) if isinstance(data, tuple) else _as_array(data)

    @property
    def slice(self) -> Any:
        """Gives a view of a part of the table, as ``slice[rows]`` or ``slice[rows, keys]``.

        The rows are a slice, a list of indexes or a mask of bools. The keys are a tuple of the
        names or positions of columns. With one key and no tuple, an example is that column's value.
        """
        return _Slicer(self)

    def astuple(self) -> TabularDataset:
        """Returns a view whose examples are tuples."""
        return _View(self, mode=tuple)

    def asdict(self) -> TabularDataset:
        """Returns a view whose examples are dictionaries."""
        return _View(self, mode=dict)

    def concat(self, *datasets: TabularDataset) -> TabularDataset:
        """Returns a view with the rows of ``datasets``, which have the same keys, below these."""
        return _Concat(self, *datasets)

    def join(self, *datasets: TabularDataset) -> TabularDataset:
        """Returns a view with the columns of ``datasets``, which are as long, beside these."""
        return _Join(self, *datasets)

    def transform(self, keys: Any, transform: Callable[..., Any]) -> TabularDataset:
        """Returns a view whose rows are computed from these, one at a time.

        Args:
            keys: The name of the new column, or a tuple of names.
            transform: Takes the values of a row as its arguments, by keyword if ``mode`` is
                ``dict``. It returns a tuple, a dictionary or one value, which is then the type of
                an example.
        """
        return _Transform(self, keys, transform, is_batched=False)

    def transform_batch(self, keys: Any, transform_batch: Callable[..., Any]) -> TabularDataset:
        """Returns a view whose rows are computed from these, many at a time.

        Args:
            keys: The name of the new column, or a tuple of names.
            transform_batch: Like the function that `transform` takes, but it is given columns, with
                all the rows that are being read, and returns columns of the same length.
        """
        return _Transform(self, keys, transform_batch, is_batched=True)

    def with_converter(self, converter: Callable[..., Any]) -> TabularDataset:
        """Returns a view whose `convert` calls ``converter``, with the columns as arguments."""
        return _View(self, _converter=converter)


def _as_array(column: Any) -> Any:
    return column if is_array(column) else stack("a column", column, None)


def _called(function: Callable[..., Any], data: Any) -> Any:
    if isinstance(data, dict):
        return function(**data)
    return function(*data) if isinstance(data, tuple) else function(data)


def picked(items: Sequence[Any], indices: Any) -> Any:
    """Takes None for all, a slice, or a list."""
    if indices is None or isinstance(indices, slice):
        return items if indices is None else items[indices]
    return items[indices] if is_array(items) else [items[i] for i in indices]


def _positions(what: str, indices: Any, size: int) -> list[int]:
    for i in indices:
        if not -size <= i < size:
            raise IndexError(f"TabularDataset: needs an index of {size} {what}, got {i}")
    return [int(i) % size for i in indices]


class _View(TabularDataset):
    """Is like another dataset, apart from what it is told."""

    _dataset: TabularDataset
    _converter: Any = None

    def __init__(self, dataset: TabularDataset, **own: Any) -> None:
        vars(self).update(_dataset=dataset, keys=dataset.keys, mode=dataset.mode)
        vars(self).update(own)

    def __len__(self) -> int:
        return len(self._dataset)

    def get_examples(self, indices: Any, key_indices: Any) -> Columns:
        return self._dataset.get_examples(indices, key_indices)

    def convert(self, data: Any) -> Any:
        return _called(self._converter, data) if self._converter else self._dataset.convert(data)


class _Slicer:
    def __init__(self, dataset: TabularDataset) -> None:
        self._dataset = dataset

    def __getitem__(self, index: Any) -> TabularDataset:
        return _Slice(self._dataset, *index if isinstance(index, tuple) else (index, None))


class _Slice(_View):
    def __init__(self, dataset: TabularDataset, rows: Any, keys: Any) -> None:
        super().__init__(dataset)
        if isinstance(rows, builtins.slice):
            self._rows: Any = range(len(dataset))[rows]
        elif len(rows) and all(isinstance(each, bool | np.bool_) for each in rows):
            if len(rows) != len(dataset):
                raise ValueError(f"slice: needs a mask of {len(dataset)} rows, got {len(rows)}")
            self._rows = np.flatnonzero(rows).tolist()
        else:
            self._rows = _positions("rows", rows, len(dataset))
        self._columns = list(range(len(self.keys)))
        if keys is not None:
            self.mode = (dataset.mode or tuple) if isinstance(keys, tuple) else None
            numbers = map(self._number, keys if isinstance(keys, tuple) else [keys])
            self._columns = _positions("columns", list(numbers), len(self.keys))
            self.keys = tuple(picked(self.keys, self._columns))

    def _number(self, key: Any) -> Any:
        if not isinstance(key, int | np.integer) and key not in self.keys:
            raise KeyError(f"slice: needs a key among {self.keys}, got {key!r}")
        return key if isinstance(key, int | np.integer) else self.keys.index(key)

    def __len__(self) -> int:
        return len(self._rows)

    def get_examples(self, indices: Any, key_indices: Any) -> Columns:
        if isinstance(rows := picked(self._rows, indices), range):
            stop = None if rows.stop < 0 else rows.stop
            rows = builtins.slice(rows.start, stop, rows.step) if rows else builtins.slice(0)
        return self._dataset.get_examples(rows, tuple(picked(self._columns, key_indices)))


class _Concat(_View):
    def __init__(self, *parts: TabularDataset) -> None:
        super().__init__(parts[0])
        if len(keys := {part.keys for part in parts}) > 1:
            raise ValueError(f"concat: needs datasets with the same keys, got {sorted(keys)}")
        self._parts = parts

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def get_examples(self, indices: Any, key_indices: Any) -> Columns:
        rows, start = np.array(picked(range(len(self)), indices), int), 0
        columns = tuple([None] * len(rows) for _ in picked(self.keys, key_indices))
        for part in self._parts:
            places = np.flatnonzero((start <= rows) & (rows < start + len(part)))
            if len(places):
                found = part.get_examples((rows[places] - start).tolist(), key_indices)
                if len(places) == len(rows):
                    return found
                for column, values in zip(columns, found, strict=True):
                    for place, value in zip(places, values, strict=True):
                        column[place] = value
            start += len(part)
        return columns


class _Join(_View):
    def __init__(self, *parts: TabularDataset) -> None:
        keys = tuple(itertools.chain(*(part.keys for part in parts)))
        if len(set(sizes := list(map(len, parts)))) > 1:
            raise ValueError(f"join: needs datasets of one length, got {sizes}")
        if len(set(keys)) < len(keys):
            raise ValueError(f"join: needs each key once, got {keys}")
        super().__init__(parts[0], keys=keys, mode=next((x.mode for x in parts if x.mode), tuple))
        self._parts = parts

    def get_examples(self, indices: Any, key_indices: Any) -> Columns:
        wanted, found = picked(self.keys, key_indices), dict[Any, Any]()
        for part in self._parts:
            if own := {key: i for i, key in enumerate(part.keys) if key in wanted}:
                columns = part.get_examples(indices, tuple(own.values()))
                found.update(zip(own, columns, strict=True))
        return tuple(found[key] for key in wanted)


class _Transform(TabularDataset):
    """Its mode is the type of what the function returns, so asking for it reads an example."""

    _mode: Any

    def __init__(self, dataset: TabularDataset, keys: Any, function: Any, is_batched: bool) -> None:
        self._dataset, self._function, self._is_batched = dataset, function, is_batched
        self.keys = keys if isinstance(keys, tuple) else (keys,)

    def __len__(self) -> int:
        return len(self._dataset)

    @property
    def mode(self) -> Any:
        if not hasattr(self, "_mode"):
            self.get_examples([0], None)
        return self._mode

    def convert(self, data: Any) -> Any:
        return self._dataset.convert(data)

    def _applied(self, values: Columns) -> Columns:
        source = self._dataset
        result = _called(self._function, source._packed(values) if source.mode else values)
        mode = next((kind for kind in (tuple, dict) if isinstance(result, kind)), None)
        if (first := vars(self).setdefault("_mode", mode)) is not mode:
            raise ValueError(f"transform: needs one kind of result, got {first} and then {mode}")
        values = tuple(map(result.__getitem__, self.keys)) if mode is dict else result
        if len(values := values if mode else (values,)) != len(self.keys):
            raise ValueError(f"transform: needs a value for each of {self.keys}, got {len(values)}")
        return values

    def get_examples(self, indices: Any, key_indices: Any) -> Columns:
        given = self._dataset.get_examples(indices, None)
        if self._is_batched:
            columns, size = self._applied(given), len(picked(range(len(self)), indices))
            if (sizes := set(map(len, columns))) != {size}:
                raise ValueError(f"transform_batch: needs {size} rows back, got {sorted(sizes)}")
        else:
            rows = list(map(self._applied, zip(*given, strict=True)))
            columns = tuple([row[i] for row in rows] for i in range(len(self.keys)))
        return tuple(picked(columns, key_indices))
