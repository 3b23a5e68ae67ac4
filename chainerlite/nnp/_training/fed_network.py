"""What an optimizer and a monitor have in common: a network that is fed from datasets."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._errors import listed
from chainerlite.configuration import using_config
from chainerlite.nnp._data.datasets import CsvDataset
from chainerlite.nnp._data.feeding import Batch, Feed, Feeds, dataset_names, how_to_name, place_of
from chainerlite.nnp._data.folders import FolderDataset
from chainerlite.nnp._data.labels import expect_classes_to_fit, expect_labels_to_fit
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._graph.records import DataVariable, GeneratorVariable, records
from chainerlite.nnp._limits import expect_room
from chainerlite.nnp._running.network import Network
from chainerlite.nnp._running.runner import Runner
from chainerlite.nnp._schema import Message


class FedNetwork:
    def __init__(self, message: Message, network: Network, feeds: Feeds) -> None:
        self.name: str = message.name
        self.network_name: str = message.network_name
        self._message, self._network, self._all_feeds = message, network, feeds
        self._dataset_names = list(dict.fromkeys(filter(None, message.dataset_name)))
        if not network.outputs:
            raise NnpError("it names no variable to compute")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, network_name={self.network_name!r})"

    def __str__(self) -> str:
        return f"{type(self).__name__.lower()} {self.name!r}"

    def get_network(self) -> Network:
        """Returns the `Network` that it runs, which shares its links with the file's others."""
        return self._network

    def get_data_variables(self) -> list[DataVariable]:
        """Returns a `DataVariable` for each input that is filled from a dataset."""
        return records(DataVariable, self._message.data_variable)

    def get_generator_variables(self) -> list[GeneratorVariable]:
        """Returns a `GeneratorVariable` for each input that is drawn anew for each batch."""
        return records(GeneratorVariable, self._message.generator_variable)

    @property
    def _runner(self) -> Runner:
        return self._network._runner

    @property
    def _is_edited(self) -> bool:
        """With an assigned link, the declared shapes may no longer hold."""
        return bool(self._runner.store and self._runner.store.replaced)

    def _feeds(self) -> list[Feed]:
        return [self._all_feeds[name] for name in self._dataset_names]

    def _numbers(self, iteration: int) -> Mapping[str, float]:
        """Returns what a ``data_name`` may ask for in place of a column."""
        return {}

    def _inputs(self, batches: Sequence[Batch], iteration: int) -> dict[str, np.ndarray]:
        network, numbers = self._network, self._numbers(iteration)
        return {
            name: self._input(name, column, batches, numbers)
            for name, column in self.get_data_variables()
            if name in network.inputs and name not in self._runner.replaced
        }

    def _measure(self, batches: Sequence[Batch], iteration: int = 0, rows: int = 0) -> Variable:
        """Returns the sum of the means of the outputs, or of their first ``rows``."""
        network = self._network
        inputs = {k: network._location.send(x) for k, x in self._inputs(batches, iteration).items()}
        with using_config("train", True):
            results = network.compute(inputs)
        if rows:
            results = {name: y[:rows] for name, y in results.items()}
        if empty := [name for name, y in results.items() if not y.size]:
            raise NnpError(f"{listed(empty)} has no elements to take the mean of")
        return functools.reduce(operator.add, (F.mean(results[name]) for name in network.outputs))

    def _input(
        self, name: str, column: str, batches: Sequence[Batch], numbers: Mapping[str, float]
    ) -> np.ndarray:
        runner = self._runner
        with blaming(f"variable {name!r}", ValueError):
            for batch in reversed(batches):
                if column in batch:
                    shape = runner.graph.variables[name].shape[1:]
                    x = batch.column(column, shape, self._is_edited)
                    if not self._is_edited:
                        blame = functools.partial(batch.place, column)
                        expect_labels_to_fit(x, runner.graph, name, blame)
                    return x
            if column not in numbers:
                raise NnpError(f"needs the column {column!r}, but {self._columns()}")
            size = len(batches[0]) if batches else self._network.batch_size
            shape = expect_room(runner.graph.shape(name, size), runner.size_limit)
            return np.full(shape, numbers[column], np.float32)

    def _columns(self) -> str:
        datasets = (feed.dataset for feed in self._feeds())
        found = [f"{each.path} has {listed(each.names)}" for each in datasets]
        usual = dataset_names(type(self).__name__.lower(), self._message)[0]
        return " and ".join(found) or f"it has no dataset; {how_to_name(usual)}"


def opened(fed: FedNetwork) -> list[Feed]:
    """Returns its datasets, after checking that their labels and first rows suit its network."""
    with blaming(fed):
        feeds, graph = fed._feeds(), fed._runner.graph
        for name, column in () if fed._is_edited else fed.get_data_variables():
            source = next((f.dataset for f in reversed(feeds) if column in f.dataset), None)
            if isinstance(source, FolderDataset) and source.is_label[column]:
                expect_classes_to_fit(source, graph, name)
            elif isinstance(source, CsvDataset) and column in source.numbers:
                blame = functools.partial(place_of, source, column)
                expect_labels_to_fit(source.numbers[column], graph, name, blame)
        fed._inputs([feed.batch([0]) for feed in feeds], 0)
    return feeds
