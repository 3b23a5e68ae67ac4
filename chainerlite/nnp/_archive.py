"""Nnp, the networks, parameters and recipes that some files hold together."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from chainerlite._errors import listed
from chainerlite._io.files import is_path
from chainerlite.inference._options import Options
from chainerlite.nnp import _saving
from chainerlite.nnp._data import class_names
from chainerlite.nnp._data.feeding import Feeds
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._files import parameter_files, reading
from chainerlite.nnp._graph.records import TrainingConfig, record
from chainerlite.nnp._running.catalog import ROLES, Catalog
from chainerlite.nnp._running.cut import cut
from chainerlite.nnp._running.executor import Executor
from chainerlite.nnp._running.network import Network, as_names
from chainerlite.nnp._running.stored_parameter import StoredParameter
from chainerlite.nnp._training import solver_states, trainers
from chainerlite.nnp._training.monitor import Monitor
from chainerlite.nnp._training.optimizer import Optimizer
from chainerlite.nnp._training.starting import Start
from chainerlite.training import Trainer


class Nnp:
    """What some of nnabla's files hold together: networks, parameters and how to train them.

    A source is a path, bytes or a file object, of a ``.nnp``, ``.nntxt``, ``.prototxt``,
    ``.protobuf``, ``.pb`` or ``.h5`` file. They may come in any order. Where two give the same
    name, the later one holds.
    """

    def __init__(self, *sources: Any, options: Options | None = None) -> None:
        if not isinstance(options, Options | None):
            raise TypeError(f"Nnp: options must be an Options, got {type(options).__name__}")
        options = options or Options()
        self._catalog = catalog = Catalog(options)
        self._feeds = Feeds(catalog)
        # The optimizers and monitors so far, each after the message and the graph it was made of.
        self._fed_networks: dict[tuple[str, str], tuple[Any, Any, Any]] = {}
        for source in *filter(None, (options.graph, options.weights)), *sources:
            self.add(source)

    def __str__(self) -> str:
        return str(self._catalog)

    def __repr__(self) -> str:
        return f"<Nnp of {self}: networks {listed(self.get_network_names())}>"

    def add(self, source: Any) -> Self:
        """Reads one more source, and returns this object. If it fails, nothing has changed."""
        self._catalog.add(source)
        return self

    # Networks

    def get_network_names(self) -> list[str]:
        return list(self._catalog.named["network"])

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
        graph = self._catalog.graph(name)
        roles = [role for role in self._catalog.roles(*ROLES) if role.network_name == graph.name]
        given, wanted = (None if each is None else as_names(each) for each in (inputs, outputs))
        return self._catalog.network(graph, cut(graph, roles, given, wanted))

    # Parameters

    def get_parameters(self) -> dict[str, StoredParameter]:
        """Returns the parameters by the file's names, in its order and its layout.

        The ``array`` and ``grad`` of each are views of what the networks' links hold.
        """
        self._catalog.settle()
        store = self._catalog.store
        return {name: StoredParameter(store, name) for name in store.names()}

    def save_parameters(self, file: Any, extension: str | None = None) -> None:
        """Writes the parameters alone, as the function `save_parameters` does."""
        parameter_files.save_parameters(file, self.get_parameters(), extension)

    def save(self, file: Any) -> None:
        """Writes everything as one ``.nnp``, to a path or a binary file object.

        The networks get the shapes and settings of any links that have been assigned, and the
        file's optimizers keep their state.
        """
        made = self._fed_networks.items()
        optimizers = {name: fed for (kind, name), (*_, fed) in made if kind == "optimizer"}
        self._save(file, solver_states.members(optimizers, self._catalog))

    def _save(
        self, file: Any, members: dict[str, bytes], config: TrainingConfig | None = None
    ) -> None:
        suffix = Path(file).suffix.lower() if is_path(file) else ".nnp"
        if suffix != ".nnp" and suffix in reading.KINDS:
            raise NnpError(f"save: it writes a .nnp, got {suffix!r}; see save_parameters")
        catalog = self._catalog
        message, store, others = catalog.whole_message(), catalog.store, catalog.others
        for field, value in config._asdict().items() if config else ():
            setattr(message.training_config, field, value)
        with blaming("save"):
            parameters = parameter_files.as_stored(self.get_parameters())
            if store.replaced:
                _saving.follow_links(message, catalog.graphs, store, catalog.options.size_limit)
                others = _without_the_outdated(others)
        for dataset in message.dataset if is_path(file) else ():
            _saving.rebase(dataset, catalog.folders[dataset.name], Path(file).absolute().parent)
        _saving.write(file, message, parameters, others | members)

    # Executors

    def get_executor_names(self) -> list[str]:
        return list(self._catalog.named["executor"])

    def get_executor(self, name: str) -> Executor:
        message = self._catalog.message("executor", name)
        with blaming(f"executor {message.name!r}"):
            return Executor(message, self._catalog.network_for(message, message.output_variable))

    # Training

    def get_training_config(self) -> TrainingConfig:
        return record(TrainingConfig, self._catalog.settings.training_config)

    def get_dataset_names(self) -> list[str]:
        return list(self._catalog.named["dataset"])

    def set_dataset(self, name: str, path: str | os.PathLike[str]) -> None:
        """Points one of the file's datasets at a CSV file, or at a folder of classes of images.

        Optimizers and monitors that name no dataset take "Training" and "Validation".
        """
        if not is_path(path):
            raise TypeError(f"set_dataset: needs a CSV file's path, got {type(path).__name__}")
        self._feeds.point(name, os.fspath(path))

    def get_optimizer_names(self) -> list[str]:
        return list(self._catalog.named["optimizer"])

    def get_optimizer(self, name: str) -> Optimizer:
        """Returns the same object each time. It holds the solver's state, at first the file's."""
        if (optimizer := self._optimizer(name))._is_new:
            optimizer._is_new = False
            solver_states.restore_or_warn({optimizer.name: optimizer}, self._catalog)
        return optimizer

    def _optimizer(self, name: str) -> Optimizer:
        more = self._catalog.store, self.get_training_config
        return self._fed_network(Optimizer, "optimizer", name, "loss_variable", *more)

    def get_monitor_names(self) -> list[str]:
        return list(self._catalog.named["monitor"])

    def get_monitor(self, name: str) -> Monitor:
        return self._fed_network(Monitor, "monitor", name, "monitor_variable")

    def _fed_network(self, make: Any, kind: str, name: str, outputs: str, *more: Any) -> Any:
        message = self._catalog.message(kind, name)
        with blaming(f"{kind} {message.name!r}", ValueError):
            graph = self._catalog.graph(message.network_name)
            old_message, old_graph, fed = self._fed_networks.get((kind, message.name), (None,) * 3)
            if old_message is not message or old_graph is not graph:
                network = self._catalog.network_for(message, getattr(message, outputs))
                fed = make(message, network, self._feeds, *more)
                self._fed_networks[kind, message.name] = message, graph, fed
        return fed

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

        It writes ``results.nnp``, ``results_current_N.nnp``, ``log``, ``plot.png`` and
        ``snapshot.npz`` into ``out``. The three counts replace those of `get_training_config`.

        Args:
            resume: Go on from the snapshot or from nnabla's files in ``out``, or else from the
                epoch that this file has reached.
            quiet: Print no table and no progress bar.
        """
        self._catalog.message("optimizer", None)
        config = trainers.configured(
            self.get_training_config(),
            max_epoch=max_epoch,
            iter_per_epoch=iter_per_epoch,
            monitor_interval=monitor_interval,
        )
        start = Start(self._catalog, config, out, resume)
        optimizers = list(map(self._optimizer, self.get_optimizer_names()))
        monitors = list(map(self.get_monitor, self.get_monitor_names()))
        updater = trainers.FileUpdater(optimizers, monitors, self._catalog.store, config, start)
        self._catalog.others = _without_the_outdated(self._catalog.others)

        def save(path: str, members: dict[str, bytes]) -> None:
            self._save(path, members | class_names.as_members(updater.classes), updater.config)

        return trainers.trainer_for(updater, save, out, quiet)


def _without_the_outdated(members: dict[str, bytes]) -> dict[str, bytes]:
    """Drops what holds for the weights as they were: the classes' names."""
    return {name: data for name, data in members.items() if not name.endswith(class_names.MEMBER)}


def load_parameters(source: Any, options: Options | None = None) -> dict[str, StoredParameter]:
    """Returns the parameters in a path, bytes or a file object, as `Nnp.get_parameters` does."""
    return Nnp(source, options=options).get_parameters()
