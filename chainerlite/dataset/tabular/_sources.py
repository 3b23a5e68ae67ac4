"""Tables made of arrays, lists, functions and other tables."""

from __future__ import annotations

from typing import Any

from chainerlite.backend._arrays import is_array
from chainerlite.dataset._table import Columns, TabularDataset, picked


class DelegateDataset(TabularDataset):
    """The base of a class of your own whose rows and columns are those of the table ``dataset``.

    A subclass builds a table, as with `from_data`, and passes it to this constructor.
    """

    def __init__(self, dataset: TabularDataset) -> None:
        self.dataset = dataset

    keys = property(lambda self: self.dataset.keys, doc="The names of the table's columns.")
    mode = property(lambda self: self.dataset.mode, doc="The type of the table's examples.")

    def __len__(self) -> int:
        return len(self.dataset)

    def get_examples(self, indices: Any, key_indices: Any) -> Columns:
        return self.dataset.get_examples(indices, key_indices)


class _Column(TabularDataset):
    mode = None

    def __init__(self, key: Any, values: Any) -> None:
        self.keys, self._values = (key,), values

    def __len__(self) -> int:
        return len(self._values)

    def get_examples(self, indices: Any, key_indices: Any) -> Columns:
        return (picked(self._values, indices),) * len(picked(self.keys, key_indices))


def _is_named(data: Any) -> bool:
    if not (isinstance(data, tuple) and len(data) == 2):
        return False
    return all(isinstance(key, str) for key in (data[0] if type(data[0]) is tuple else data[:1]))


def from_data(data: Any, *, size: int | None = None) -> TabularDataset:
    """Returns a `TabularDataset` whose columns are arrays, lists, or functions of the row's index.

    Args:
        data: One column, or a tuple or a dictionary of columns, which is then also the type of an
            example. A pair ``(key, column)`` gives a column its name. A function needs a key, or a
            tuple of keys if it returns several values.
        size: The number of rows. It is needed only if every column is a function.

    >>> chainer.dataset.tabular.from_data((("x", [1, 2]), ("square", lambda i: i * i)))[1]
    (2, 1)
    """
    is_many = isinstance(data, dict | tuple) and not _is_named(data)
    given = list(data.items()) if isinstance(data, dict) else data if is_many else [data]
    pairs = [each if isinstance(each, tuple) else (None, each) for each in given]
    if size is None:
        size = next((len(x) for _, x in pairs if hasattr(x, "__len__")), None)
    parts = list[TabularDataset]()
    for key, x in pairs:
        if is_array(x) or isinstance(x, list):
            parts.append(_Column(f"_{id(x)}_{len(parts)}" if key is None else key, x))
        elif not callable(x):
            raise TypeError(f"from_data: needs arrays, lists or functions, got {type(x).__name__}")
        elif key is None or size is None:
            raise ValueError(f"from_data: a function needs a key and a size, got {key} and {size}")
        else:
            parts.append(_Column("index", range(size)).transform(key, x))
    if not parts:
        raise ValueError("from_data: needs at least one column, got none")
    if not is_many:
        return parts[0]
    table = parts[0].join(*parts[1:])
    return table.asdict() if isinstance(data, dict) else table.astuple()
