"""A file's datasets, opened when first read, and the batches that they give a network."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from chainerlite.backend._arrays import Shape
from chainerlite.iterators import SerialIterator
from chainerlite.nnp._data.array_files import resizing_cure
from chainerlite.nnp._data.datasets import CsvDataset, why_not_found
from chainerlite.nnp._data.folders import FolderDataset
from chainerlite.nnp._errors import NnpError, blaming, look_up
from chainerlite.nnp._limits import expect_room, expect_within
from chainerlite.nnp._options.options import Options, chosen_batch_size
from chainerlite.nnp._schema import Message
from chainerlite.utils._state import Json, State, Stateful, Stored

Dataset = CsvDataset | FolderDataset

_MOST_REPEATED = 2**16  # rows in a batch that is larger than its dataset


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
        for row, x in zip(self._rows, values, strict=True):
            if x.shape != shape and not fits(x.shape, shape):
                raise NnpError(
                    f"{self._dataset.place(row)}: column {name!r} needs shape {shape}, "
                    f"got {x.shape}{resizing_cure(x.shape, shape)}"
                )
        return np.stack([x.reshape(shape) for x in values])


def fits(given: Shape, needed: Shape) -> bool:
    """Says whether reshaping cannot put the axes in the wrong order."""
    ours, theirs = ([n for n in shape if n != 1] for shape in (given, needed))
    is_flat = min(len(ours), len(theirs)) < 2
    return ours == theirs or (is_flat and math.prod(ours) == math.prod(theirs) and min(needed) > 0)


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

    def batch(self, index: int, size: int) -> Batch:
        """Returns a batch in the file's order, counting from its first row."""
        rows = (i % len(self.dataset) for i in range(index * size, (index + 1) * size))
        return Batch(self.dataset, rows, self._limit)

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

    def __init__(
        self,
        named: Mapping[str, Mapping[str, Message]],
        folders: Mapping[str, Path | None],
        options: Options,
    ) -> None:
        self._named, self._folders, self._options = named, folders, options
        self._open: dict[str, tuple[list[str], Feed]] = {}  # each with the columns asked of it

    def __getitem__(self, name: str) -> Feed:
        message = look_up("the file", "dataset", name, self._named["dataset"])
        roles = [*self._named["optimizer"].values(), *self._named["monitor"].values()]
        roles = [role for role in roles if name in role.dataset_name]
        columns = [each.data_name for role in roles for each in role.data_variable]
        asked, feed = self._open.get(name, (None, None))
        if feed is None or feed.message is not message or asked != columns:
            with blaming(f"dataset {name!r}"):
                feed = self._opened(message, columns, roles)
            self._open[name] = columns, feed
        return feed

    def _opened(self, message: Message, columns: list[str], roles: list[Message]) -> Feed:
        name, options = message.name, self._options
        path = os.path.join(self._folders[name] or "", message.uri.replace("\\", "/"))
        scales, shapes = not message.no_image_normalization, self._shapes(roles)
        dataset: Dataset
        if message.uri and os.path.isdir(path):
            dataset = FolderDataset(path, shapes, scales, options.resize_images)
            for other, (_, feed) in self._open.items():
                is_current = other != name and feed.message is self._named["dataset"][other]
                if is_current and isinstance(feed.dataset, FolderDataset):
                    dataset.expect_labels_of(feed.dataset)
        elif os.path.isfile(path):
            # With missing_ok, since another of the role's datasets may have a column.
            dataset = CsvDataset(
                path,
                encoding=options.encoding,
                scales_images=scales,
                columns=columns,
                missing_ok=True,
                image_shapes=shapes if options.resize_images else None,
            )
        else:
            raise NnpError(
                f"{why_not_found(message.uri, path)}; name your own CSV file or folder with "
                f"set_dataset({name!r}, path) or --dataset {name}=PATH"
            )
        networks = (self._named["network"].get(role.network_name) for role in roles)
        usual = next((each.batch_size for each in networks if each is not None), 0) or 1
        batch_size = chosen_batch_size(options) or message.batch_size or usual
        return Feed(message, dataset, batch_size, options.size_limit)

    def _shapes(self, roles: list[Message]) -> dict[str, Shape]:
        """Returns the shape of an example in the variable that each column feeds."""
        found = {}
        for role in roles:
            variables = getattr(self._named["network"].get(role.network_name), "variable", ())
            shapes = {each.name: tuple(each.shape.dim[1:]) for each in variables}
            for each in role.data_variable:
                if not each.data_name.startswith("%"):
                    found[each.data_name] = shapes.get(each.variable_name, (0,))
        if self._options.resize_images:
            for shape in found.values():
                expect_room(tuple(map(abs, shape)), self._options.size_limit)
        return found
