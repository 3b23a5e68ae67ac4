"""A file's datasets, opened when first read, and the batches that they give a network."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from chainerlite._io.state import Json, State, Stateful, Stored
from chainerlite.backend._arrays import Shape
from chainerlite.inference._options import chosen_batch_size
from chainerlite.iterators import SerialIterator
from chainerlite.nnp._data.datasets import CsvDataset
from chainerlite.nnp._data.example_files import Files, fits, fitted
from chainerlite.nnp._data.folders import FolderDataset
from chainerlite.nnp._data.forms import Form, form_of, scaling_step
from chainerlite.nnp._data.paths import Finder
from chainerlite.nnp._errors import NnpError, blaming, look_up, unknown
from chainerlite.nnp._graph.graph import Graph
from chainerlite.nnp._limits import expect_within
from chainerlite.nnp._running.catalog import Catalog
from chainerlite.nnp._schema import Message, new_message

Dataset = CsvDataset | FolderDataset

_MOST_REPEATED = 2**16  # rows in a batch that is larger than its dataset


def place_of(dataset: Dataset, column: str, i: int) -> str:
    return f"{dataset.place(i)}: column {column!r}"


class Batch:
    """Some rows of a dataset."""

    def __init__(self, dataset: Dataset, rows: Iterable[int], size_limit: int) -> None:
        self._dataset, self._rows = dataset, list(rows)
        first = dataset[self._rows[0]]
        size = len(self._rows) * sum(x.nbytes for x in first.values())
        expect_within(f"a batch of {dataset.path} takes", size, "bytes", size_limit, "size_limit")
        self._examples = [first, *dataset[self._rows[1:]]]

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, column: str) -> bool:
        return column in self._examples[0]

    def column(self, name: str, shape: Shape, may_differ: bool) -> np.ndarray:
        """Returns a column with each row in ``shape``, or if it ``may_differ`` in the first's."""
        values = [example[name] for example in self._examples]
        if may_differ and not fits(values[0].shape, shape):
            shape = values[0].shape
        for i, x in enumerate(values):
            if x.shape != shape:
                try:
                    values[i] = fitted(x, shape)
                except NnpError:
                    with blaming(self.place(name, i)):  # late, as finding the place takes time
                        raise
        return np.stack(values)

    def place(self, column: str, i: int) -> str:
        return place_of(self._dataset, column, self._rows[i])


class Feed(Stateful):
    """An open dataset, and the position in it that all its optimizers share."""

    def __init__(self, message: Message, dataset: Dataset, batch_size: int, limit: int) -> None:
        most = max(len(dataset), _MOST_REPEATED)
        if not 1 <= batch_size <= most:
            raise NnpError(f"needs a batch_size from 1 to {most:,}, got {batch_size:,}")
        self.message, self.dataset, self.batch_size = message, dataset, batch_size
        self._limit = limit
        self._order: SerialIterator | None = None  # so that a monitor alone draws no shuffle
        self._current: tuple[int, Batch] | None = None
        self._takers: set[str] = set()

    def restart(self) -> SerialIterator:
        rows, self._current = range(len(self.dataset)), None
        self._order = SerialIterator(rows, self.batch_size, shuffle=self.message.shuffle)
        return self._order

    def shared_batch(self, iteration: int, taker: str) -> Batch:
        """Returns the next batch, or the one that another optimizer took in this iteration."""
        if self._current is None or self._current[0] != iteration or taker in self._takers:
            rows = next(self._order or self.restart())
            self._current = iteration, Batch(self.dataset, rows, self._limit)
            self._takers = set()
        self._takers.add(taker)
        return self._current[1]

    def batch(self, rows: Iterable[int]) -> Batch:
        """After the last row comes the first."""
        return Batch(self.dataset, (i % len(self.dataset) for i in rows), self._limit)

    def _state_to_save(self) -> State:
        state: State = {"rows": len(self.dataset), "/": self._order or self.restart()}
        if isinstance(self.dataset, FolderDataset):
            state["classes"] = Json(self.dataset.classes)
        return state

    def _state_to_load(self, stored: Stored) -> State:
        if (rows := stored.read("rows", len(self.dataset))) != len(self.dataset):
            raise ValueError(
                f"the saved run had {rows} rows, and {self.dataset.path} has {len(self.dataset)}"
            )
        if isinstance(self.dataset, FolderDataset) and "classes" in stored:
            stored.json("classes", self.dataset.expect_saved)
        stored.load(self._order or self.restart())
        return {}


class Feeds:
    """Opens datasets by name. It looks at an Nnp's own tables, and so follows what is added."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._named = catalog, catalog.named
        self._files = Files(catalog.options, catalog.options.cache_limit)
        self._open: dict[str, tuple[list[str], Feed]] = {}  # each with the columns asked of it

    def __getitem__(self, name: str) -> Feed:
        if (message := self._named["dataset"].get(name)) is None:
            error = unknown("the file", "dataset", name, self._named["dataset"])
            raise type(error)(f"{error}; {how_to_name(name)}")
        roles = [r for r in self._catalog.roles("optimizer", "monitor") if name in r.dataset_name]
        columns = [each.data_name for role in roles for each in role.data_variable]
        asked, feed = self._open.get(name, (None, None))
        if feed is None or feed.message is not message or asked != columns:
            with blaming(f"dataset {name!r}"):
                feed = self._opened(message, roles)
            self._open[name] = columns, feed
        return feed

    def _opened(self, message: Message, roles: list[Message]) -> Feed:
        name, options = message.name, self._catalog.options
        try:
            path = Finder(self._catalog.folders[name] or "").find(message.uri, may_have_moved=False)
        except NnpError as error:
            raise NnpError(f"{error}; {how_to_name(name)}") from None
        dataset: Dataset
        if os.path.isdir(path):
            dataset = FolderDataset(path, self._files, self._forms(roles))
            for other, (_, feed) in self._open.items():
                is_current = other != name and feed.message is self._named["dataset"][other]
                if is_current and isinstance(feed.dataset, FolderDataset):
                    dataset.expect_labels_of(feed.dataset)
        else:  # another of the role's datasets may have a column
            dataset = CsvDataset(path, self._files, self._forms(roles), missing_ok=True)
        networks = (self._named["network"].get(role.network_name) for role in roles)
        usual = next((each.batch_size for each in networks if each is not None), 0) or 1
        batch_size = chosen_batch_size(options) or message.batch_size or usual
        return Feed(message, dataset, batch_size, options.size_limit)

    def _forms(self, roles: list[Message]) -> dict[str, Form]:
        """A column that feeds several variables goes by the first that is no mask."""
        catalog, found = self._catalog, dict[str, Form]()
        for role, graph, name, column in _fed(catalog, roles):
            if not column.startswith("%") and (column not in found or found[column].is_mask):
                shape = graph.variables[name].shape[1:]
                form = form_of(catalog.options, catalog, graph, name, role, shape)
                found[column] = found.get(column, form) if form.is_mask else form
        return found

    def point(self, name: str, path: str) -> None:
        """Has a dataset read from ``path``. It adds one that a role needs and the file lacks."""
        catalog, named = self._catalog, self._named
        roles = [(kind, role) for kind in ("optimizer", "monitor") for role in named[kind].values()]
        wanted = [each for kind, role in roles for each in dataset_names(kind, role)]
        look_up(str(catalog), "dataset", name, dict.fromkeys([*named["dataset"], *wanted]))
        if name in named["dataset"]:
            message = copy.deepcopy(named["dataset"][name])
        else:
            users = [(kind, role) for kind, role in roles if name in dataset_names(kind, role)]
            fed = _fed(catalog, [role for _, role in users])
            message = new_message().dataset.add(name=name, shuffle=users[0][0] == "optimizer")
            message.no_image_normalization = any(scaling_step(graph, v) for _, graph, v, _ in fed)
            message.batch_size = getattr(
                named["network"].get(users[0][1].network_name), "batch_size", 0
            )
            for kind, role in users:
                if name not in role.dataset_name:
                    named[kind][role.name] = twin = copy.deepcopy(role)
                    twin.dataset_name[:] = [name]
        message.uri, message.cache_dir = path, ""  # the cache is of the old rows
        named["dataset"][name], catalog.folders[name] = message, Path.cwd()


def _fed(catalog: Catalog, roles: list[Message]) -> Iterator[tuple[Message, Graph, str, str]]:
    """Yields each variable that they feed, with its column."""
    for role in roles:
        with contextlib.suppress(NnpError):  # until that role is asked for
            graph = catalog.graph(role.network_name)
            known = (each for each in role.data_variable if each.variable_name in graph.variables)
            yield from ((role, graph, each.variable_name, each.data_name) for each in known)


def dataset_names(kind: str, role: Message) -> list[str]:
    """Returns its own, or else the one that Console would give it."""
    is_of_training = kind == "optimizer" or role.name.lower().startswith("train")
    return [*filter(None, role.dataset_name)] or ["Training" if is_of_training else "Validation"]


def how_to_name(name: str) -> str:
    return f"name your own CSV file or folder with set_dataset({name!r}, path)"
