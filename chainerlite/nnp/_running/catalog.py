"""Catalog, all that an Nnp has read, and the Networks that are made of it."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from chainerlite._errors import listed
from chainerlite.inference._options import Options, chosen_batch_size, chosen_device
from chainerlite.nnp import _schema
from chainerlite.nnp._errors import NnpError, blaming, look_up
from chainerlite.nnp._files import reading
from chainerlite.nnp._files.checkpoints import Checkpoint
from chainerlite.nnp._files.parameter_files import Stored
from chainerlite.nnp._graph import draws, loops
from chainerlite.nnp._graph.graph import Graph
from chainerlite.nnp._limits import expect_within
from chainerlite.nnp._running.cut import Cut, cut
from chainerlite.nnp._running.network import Network
from chainerlite.nnp._running.store import Store
from chainerlite.nnp._schema import Message

# A role is the message that says what a network is run for, and what it is fed.
ROLES = "executor", "optimizer", "monitor"
_NAMED = "network", "dataset", *ROLES


class Catalog:
    """`Nnp` is its public face.

    Attributes:
        named: The messages of the networks, datasets and `ROLES`, by their kinds and names.
        settings: A message with all else that is no parameter.
        folders: For each dataset, the one that its path starts at.
        others: The members of archives that are only kept to be saved again.
        checkpoint: The solver state and the epoch of the last source that has either.
        graphs: Those of the networks that have been looked at, unless they are broken.
    """

    def __init__(self, options: Options) -> None:
        self.options = options
        self.named: dict[str, dict[str, Message]] = {kind: {} for kind in _NAMED}
        self.settings = _schema.new_message()
        self.store = Store()
        self.folders: dict[str, Path | None] = {}
        self.others: dict[str, bytes] = {}
        self.checkpoint = Checkpoint()
        self.graphs: dict[str, Graph] = {}
        self._labels: list[str] = []
        self._is_settled = False

    def __str__(self) -> str:
        return " with ".join(self._labels) or "an empty Nnp"

    def add(self, source: Any) -> None:
        contents = reading.read(source, self.options)
        new = {kind: {m.name: m for m in getattr(contents.message, kind)} for kind in _NAMED}
        with blaming(contents.label):
            self._expect_few(self.named["network"] | new["network"])
            self.store.expect_to_fit(contents.parameters)
        for kind, messages in new.items():
            self.named[kind].update(messages)
        for name in new["network"]:
            self.graphs.pop(name, None)
        for field, value in contents.message.ListFields():
            if field.name == "version":
                self.settings.version = value
            elif field.name not in _NAMED:
                getattr(self.settings, field.name).CopyFrom(value)
        self.store.add(contents.parameters)
        self.folders |= dict.fromkeys(new["dataset"], contents.folder)
        self.others |= contents.others
        if (checkpoint := contents.checkpoint).members or checkpoint.epoch:
            if not contents.parameters:  # it is one of several files for the same weights
                checkpoint.members = self.checkpoint.members | checkpoint.members
            self.checkpoint = checkpoint
        self._labels.append(contents.label)
        self._is_settled = False

    def set_parameters(self, parameters: Mapping[str, Stored]) -> None:
        self.store.expect_to_fit(parameters)
        self.store.add(parameters)
        self._is_settled = False

    def _expect_few(self, networks: dict[str, Message]) -> None:
        count = sum(map(loops.expanded_size, networks.values()))
        what, limit = "its networks and their repeats expand to", self.options.function_limit
        expect_within(what, count, "functions", limit, "function_limit")

    def message(self, kind: str, name: str | None) -> Message:
        """Returns a network, executor or the like. With no name it is the first."""
        named = self.named[kind]
        if name is None and not named:
            raise NnpError(f"{self} has no {kind}")
        return look_up(str(self), kind, next(iter(named)) if name is None else name, named)

    def roles(self, *kinds: str) -> list[Message]:
        return [role for kind in kinds for role in self.named[kind].values()]

    def whole_message(self) -> Message:
        """Returns a copy of all but the parameters."""
        message = copy.deepcopy(self.settings)
        for kind, named in self.named.items():
            getattr(message, kind).extend(named.values())
        return message

    def graph(self, name: str) -> Graph:
        message = self.message("network", name)
        if message.name not in self.graphs:
            with blaming(self):
                self.graphs[message.name] = Graph(message)
        return self.graphs[message.name]

    def network(self, graph: Graph, part: Cut) -> Network:
        with blaming(f"{self}: {graph}"):
            self.expect_parameters(graph, part.parameters)
        self.settle()
        network = Network(graph, self.store, part, self.options.size_limit)
        if batch_size := chosen_batch_size(self.options):
            network.set_batch_size(batch_size)
        if (device := chosen_device(self.options)) is not None:
            network.to_device(device)
        return network

    def network_for(self, role: Message, outputs: Iterable[Message]) -> Network:
        """Returns the network of an executor, an optimizer or a monitor."""
        graph = self.graph(role.network_name)
        return self.network(graph, cut(graph, [role], None, graph.named_by(outputs)))

    def settle(self) -> None:
        """Makes the links of all networks at once, so that none depends on which is asked for."""
        if not self._is_settled:
            for name in self.named["network"]:
                with contextlib.suppress(NnpError):  # until that network is asked for
                    self.graph(name)
            names = filter(self.graphs.__contains__, self.named["network"])
            self.store.settle(self.graphs[name] for name in names)
            self._is_settled = True

    def expect_parameters(self, graph: Graph, names: list[str]) -> None:
        """Checks their shapes, and draws any that are missing if the options say so."""
        store = self.store
        for name in names:
            if name in store and not store.is_replaced(name):
                declared, shape = graph.variables[name].shape, store.array(name).shape
                if [n for n in declared if n != 1] != [n for n in shape if n != 1]:
                    raise NnpError(f"it declares {name!r} as {declared}, but the data is {shape}")
        if not (missing := [name for name in names if name not in store]):
            return
        if not self.options.initialize_missing:
            raise NnpError(
                f"it needs the parameters {listed(missing)}, which no file has given; add the file "
                "that has them, or draw new ones with Options(initialize_missing=True)"
            )
        self.set_parameters(draws.initial_values(graph, missing, self.options.size_limit))
