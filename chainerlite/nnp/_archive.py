"""Nnp, the networks, parameters and recipes that some files hold together."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from chainerlite.nnp import _saving, _schema
from chainerlite.nnp._data.feeding import Feeds
from chainerlite.nnp._errors import NnpError, blaming, listed, look_up
from chainerlite.nnp._files import parameter_files, reading
from chainerlite.nnp._graph import draws, loops
from chainerlite.nnp._graph.graph import Graph
from chainerlite.nnp._graph.records import TrainingConfig, record
from chainerlite.nnp._limits import expect_within
from chainerlite.nnp._options.options import Options
from chainerlite.nnp._running.cut import Cut, cut
from chainerlite.nnp._running.executor import Executor
from chainerlite.nnp._running.network import Network, as_names
from chainerlite.nnp._running.store import Store
from chainerlite.nnp._running.stored_parameter import StoredParameter
from chainerlite.nnp._schema import Message
from chainerlite.nnp._training import trainers
from chainerlite.nnp._training.monitor import Monitor
from chainerlite.nnp._training.optimizer import Optimizer
from chainerlite.training import Trainer
from chainerlite.utils._files import is_path

_ROLES = "executor", "optimizer", "monitor"
_NAMED = "network", "dataset", *_ROLES


class Nnp:
    """What some of nnabla's files hold together: networks, parameters and how to train them.

    A source is a path, bytes or a file object, of a ``.nnp``, ``.nntxt``, ``.prototxt``,
    ``.protobuf``, ``.pb`` or ``.h5`` file. They may come in any order. Where two give the same
    name, the later one holds.
    """

    def __init__(self, *sources: Any, options: Options | None = None) -> None:
        if not isinstance(options, Options | None):
            raise TypeError(f"Nnp: options must be an Options, got {type(options).__name__}")
        self._options = options = options or Options()
        self._labels: list[str] = []
        self._settings = _schema.new_message()  # all that is not in the next two
        self._named: dict[str, dict[str, Message]] = {kind: {} for kind in _NAMED}
        self._store = Store()
        self._folders: dict[str, Path | None] = {}  # in which each dataset's file was
        self._others: dict[str, bytes] = {}  # members of archives that are kept for `save`
        self._graphs: dict[str, Graph] = {}
        self._feeds = Feeds(self._named, self._folders, options)
        self._roles: dict[tuple[str, str], Any] = {}  # the optimizers and monitors so far
        self._is_settled = False
        for source in *filter(None, (options.graph, options.weights)), *sources:
            self.add(source)

    def __str__(self) -> str:
        return " with ".join(self._labels) or "an empty Nnp"

    def __repr__(self) -> str:
        return f"<Nnp of {self}: networks {listed(self.get_network_names())}>"

    def add(self, source: Any) -> Self:
        """Reads one more source, and returns this object. If it fails, nothing has changed."""
        contents = reading.read(source, self._options)
        new = {kind: {m.name: m for m in getattr(contents.message, kind)} for kind in _NAMED}
        with blaming(contents.label):
            self._expect_few(self._named["network"] | new["network"])
            self._store.expect_to_fit(contents.parameters)
        for kind, messages in new.items():
            self._named[kind].update(messages)
        for name in new["network"]:
            self._graphs.pop(name, None)
        for field, value in contents.message.ListFields():
            if field.name == "version":
                self._settings.version = value
            elif field.name not in _NAMED:
                getattr(self._settings, field.name).CopyFrom(value)
        self._store.add(contents.parameters)
        self._folders |= dict.fromkeys(new["dataset"], contents.folder)
        self._others |= contents.others
        self._labels.append(contents.label)
        self._is_settled = False
        return self

    def _expect_few(self, networks: dict[str, Message]) -> None:
        count = sum(map(loops.expanded_size, networks.values()))
        what, limit = "its networks and their repeats expand to", self._options.function_limit
        expect_within(what, count, "functions", limit, "function_limit")

    def _message(self, kind: str, name: str | None) -> Message:
        """Returns a network, executor or the like. With no name it is the first."""
        named = self._named[kind]
        if name is None and not named:
            raise NnpError(f"{self} has no {kind}")
        return look_up(str(self), kind, next(iter(named)) if name is None else name, named)

    # Networks

    def get_network_names(self) -> list[str]:
        return list(self._named["network"])

    def get_network(
        self,
        name: str,
        inputs: str | Iterable[str] | None = None,
        outputs: str | Iterable[str] | None = None,
    ) -> Network:
        """Returns a network as a Chain, cut at the variables ``inputs`` and ``outputs``.

        They default to those of the first executor that runs it. If none does, they are the
        variables that no function writes, and those that none reads.
        """
        graph = self._graph(name)
        roles = [role for kind in _ROLES for role in self._named[kind].values()]
        roles = [role for role in roles if role.network_name == graph.name]
        given, wanted = (None if each is None else as_names(each) for each in (inputs, outputs))
        return self._network(graph, cut(graph, roles, given, wanted))

    def _network_for(self, role: Message, outputs: Iterable[Message]) -> Network:
        """Returns the network of an executor, an optimizer or a monitor."""
        graph = self._graph(role.network_name)
        return self._network(graph, cut(graph, [role], None, graph.named_by(outputs)))

    def _network(self, graph: Graph, part: Cut) -> Network:
        with blaming(f"{self}: {graph}"):
            self._expect_parameters(graph, part.parameters)
        self._settle()
        network = Network(graph, self._store, part, self._options.size_limit)
        if batch_size := self._options._chosen_batch_size:
            network.set_batch_size(batch_size)
        if (device := self._options._chosen_device) is not None:
            network.to_device(device)
        return network

    def _graph(self, name: str) -> Graph:
        message = self._message("network", name)
        if message.name not in self._graphs:
            with blaming(str(self)):
                self._graphs[message.name] = Graph(message)
        return self._graphs[message.name]

    def _settle(self) -> None:
        """Makes the links of all networks at once, so that none depends on which is asked for."""
        if not self._is_settled:
            for name in self._named["network"]:
                with contextlib.suppress(NnpError):  # until that network is asked for
                    self._graph(name)
            names = filter(self._graphs.__contains__, self._named["network"])
            self._store.settle(self._graphs[name] for name in names)
            self._is_settled = True

    # Parameters

    def _expect_parameters(self, graph: Graph, names: list[str]) -> None:
        store = self._store
        for name in names:
            if name in store and not store.is_replaced(name):
                declared, shape = graph.variables[name].shape, store.array(name).shape
                if [n for n in declared if n != 1] != [n for n in shape if n != 1]:
                    raise NnpError(f"it declares {name!r} as {declared}, but the data is {shape}")
        if not (missing := [name for name in names if name not in store]):
            return
        if not self._options.initialize_missing:
            raise NnpError(
                f"it needs the parameters {listed(missing)}, which no file has given; add the file "
                "that has them, or draw new ones with Options(initialize_missing=True)"
            )
        drawn = draws.initial_values(graph, missing, self._options.size_limit)
        store.expect_to_fit(drawn)
        store.add(drawn)
        self._is_settled = False

    def get_parameters(self) -> dict[str, StoredParameter]:
        """Returns the parameters by the file's names, in its order and its layout.

        The ``array`` and ``grad`` of each are views of what the networks' links hold.
        """
        self._settle()
        return {name: StoredParameter(self._store, name) for name in self._store.names()}

    def save_parameters(self, file: Any, extension: str | None = None) -> None:
        """Writes the parameters alone, as the function `save_parameters` does."""
        parameter_files.save_parameters(file, self.get_parameters(), extension)

    def save(self, file: Any) -> None:
        """Writes everything as one ``.nnp``, to a path or a binary file object.

        The networks get the shapes and settings of any links that have been assigned.
        """
        suffix = Path(file).suffix.lower() if is_path(file) else ".nnp"
        if suffix != ".nnp" and suffix in reading.KINDS:
            raise NnpError(f"save: it writes a .nnp, got {suffix!r}; see save_parameters")
        message = copy.deepcopy(self._settings)
        for kind, named in self._named.items():
            getattr(message, kind).extend(named.values())
        others = self._others
        with blaming("save"):
            parameters = parameter_files.as_stored(self.get_parameters())
            if self._store.replaced:
                _saving.follow_links(message, self._graphs, self._store, self._options.size_limit)
                others = _without_solver_states(others)
        for dataset in message.dataset if is_path(file) else ():
            _saving.rebase(dataset, self._folders[dataset.name], Path(file).absolute().parent)
        _saving.write(file, message, parameters, others)

    # Executors

    def get_executor_names(self) -> list[str]:
        return list(self._named["executor"])

    def get_executor(self, name: str) -> Executor:
        message = self._message("executor", name)
        with blaming(f"executor {message.name!r}"):
            return Executor(message, self._network_for(message, message.output_variable))

    # Training

    def get_training_config(self) -> TrainingConfig:
        return record(TrainingConfig, self._settings.training_config)

    def get_dataset_names(self) -> list[str]:
        return list(self._named["dataset"])

    def set_dataset(self, name: str, path: str | os.PathLike[str]) -> None:
        """Points one of the file's datasets at a CSV file, or at a folder of classes of images."""
        if not is_path(path):
            raise TypeError(f"set_dataset: needs a CSV file's path, got {type(path).__name__}")
        message = copy.deepcopy(self._message("dataset", name))
        message.uri, message.cache_dir = os.fspath(path), ""  # the cache is of the old rows
        self._named["dataset"][message.name], self._folders[message.name] = message, Path.cwd()

    def get_optimizer_names(self) -> list[str]:
        return list(self._named["optimizer"])

    def get_optimizer(self, name: str) -> Optimizer:
        """Returns the same object each time, since it holds the solver's state."""
        more = self._store, self.get_training_config
        return self._role(Optimizer, "optimizer", name, "loss_variable", *more)

    def get_monitor_names(self) -> list[str]:
        return list(self._named["monitor"])

    def get_monitor(self, name: str) -> Monitor:
        return self._role(Monitor, "monitor", name, "monitor_variable")

    def _role(self, make: Any, kind: str, name: str, outputs: str, *more: Any) -> Any:
        message = self._message(kind, name)
        with blaming(f"{kind} {message.name!r}"):
            role, graph = self._roles.get((kind, message.name)), self._graph(message.network_name)
            if role is None or role._message is not message or role._network._graph is not graph:
                network = self._network_for(message, getattr(message, outputs))
                role = self._roles[kind, message.name] = make(message, network, self._feeds, *more)
        return role

    def get_trainer(
        self,
        out: str | os.PathLike[str] = "result",
        *,
        max_epoch: int | None = None,
        iter_per_epoch: int | None = None,
        monitor_interval: int | None = None,
        resume: bool = False,
        quiet: bool = False,
    ) -> Trainer:
        """Returns a Trainer that runs all the file's optimizers and monitors.

        It writes ``results.nnp``, ``log``, ``plot.png`` and ``snapshot.npz`` into ``out``. The
        three counts replace those of `get_training_config`.

        Args:
            resume: Go on from the snapshot in ``out``, if there is one.
            quiet: Print no table and no progress bar.
        """
        self._message("optimizer", None)
        config = trainers.configured(
            self.get_training_config(),
            max_epoch=max_epoch,
            iter_per_epoch=iter_per_epoch,
            monitor_interval=monitor_interval,
        )
        optimizers = list(map(self.get_optimizer, self.get_optimizer_names()))
        monitors = list(map(self.get_monitor, self.get_monitor_names()))
        updater = trainers.FileUpdater(optimizers, monitors, self._store, config)
        self._others = _without_solver_states(self._others)
        return trainers.trainer_for(updater, self.save, out, resume, quiet)


def _without_solver_states(members: dict[str, bytes]) -> dict[str, bytes]:
    """nnabla would go on from such a state, which is for the weights as they were."""
    return {name: data for name, data in members.items() if not name.endswith(".optimizer")}


def load_parameters(source: Any, options: Options | None = None) -> dict[str, StoredParameter]:
    """Returns the parameters in a path, bytes or a file object, as `Nnp.get_parameters` does."""
    return Nnp(source, options=options).get_parameters()
