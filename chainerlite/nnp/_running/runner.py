"""Runner, which computes a graph's steps with the links of a Network."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from chainerlite._autograd import Operand, Variable, as_array, as_variable
from chainerlite.backend._devices import Device
from chainerlite.nnp._call import Call
from chainerlite.nnp._errors import NnpError, blaming, listed
from chainerlite.nnp._graph import draws
from chainerlite.nnp._graph.graph import Graph
from chainerlite.nnp._graph.records import GeneratorVariable
from chainerlite.nnp._limits import expect_room
from chainerlite.nnp._registry import converters, counts_its_runs
from chainerlite.nnp._running.layers import Layer
from chainerlite.nnp._running.plan import Action, Plan
from chainerlite.nnp._running.store import Store
from chainerlite.utils._state import Stored

_PLANS = 16  # that a runner keeps


@dataclasses.dataclass(eq=False)
class Runner:
    """What a Network needs to run, beside its links. The rest of the package works with this.

    Those of its methods that need a link or a Parameter take the ``network`` that has them.

    Attributes:
        store: That of the file, or None in a copy of a network, which is on its own.
        replaced: The Variables that a user has put in the place of the graph's.
        counts: How often each step has asked `Call.count`.
    """

    graph: Graph
    store: Store | None
    layers: Mapping[str, Layer]
    homes: Mapping[str, tuple[str, str]]
    generators: Mapping[str, GeneratorVariable]
    size_limit: int
    replaced: dict[str, Variable] = dataclasses.field(default_factory=dict)
    counts: dict[str, int] = dataclasses.field(default_factory=dict)
    _plans: dict[Any, Plan] = dataclasses.field(default_factory=dict, init=False)

    def detached(self) -> Runner:
        """Returns the one for a copy of its network."""
        return dataclasses.replace(
            self, store=None, replaced=dict(self.replaced), counts=dict(self.counts)
        )

    @functools.cached_property
    def has_counts(self) -> bool:
        return any(map(counts_its_runs, self.graph.steps))

    def load_counts(self, stored: Stored, key: str) -> None:
        counts = stored.json(key, lambda found: {k: int(n) for k, n in found.items()}, self.counts)
        stored.assign(self, {"counts": counts})

    def plan(self, given: tuple[str, ...], outputs: tuple[str, ...]) -> Plan:
        if (plan := self._plans.get((given, outputs))) is None:
            self.graph.expect([*given, *outputs])
            with blaming(str(self.graph)):
                plan = Plan(self.graph, set(given), outputs, self.layers, self.homes)
                if missing := [name for name in plan.inputs if name not in self.generators]:
                    raise NnpError(f"{listed(outputs)} needs a value for {listed(missing)}")
            if len(self._plans) >= _PLANS:
                self._plans.clear()
            self._plans[given, outputs] = plan
        return plan

    def part(self, network: Any, key: str) -> Any:
        """Returns a link or Parameter, even one beyond the cut if the file is at hand."""
        if key in network:
            return network[key]
        if self.store is None or key not in self.store.parts:
            raise NnpError(f"it has no value for {key!r}")
        return self.store.parts[key]

    def parameter(self, network: Any, name: str) -> Variable:
        if name not in self.homes:
            return self.part(network, name)
        scope, attribute = self.homes[name]
        if as_array(held := getattr(self.part(network, scope), attribute, None)) is None:
            raise NnpError(f"it needs {name!r}, but the link for {scope!r} has no {attribute}")
        return as_variable(self.layers[scope].in_file_layout(attribute, held))

    def generated(self, name: str, batch_size: int) -> np.ndarray:
        _, kind, multiplier = self.generators[name]
        with blaming(f"generator variable {name!r}", ValueError):
            shape = expect_room(self.graph.shape(name, batch_size), self.size_limit)
            return draws.draw(kind, multiplier, shape)

    def batch_of(self, values: Mapping[str, Operand], otherwise: int) -> int:
        """Returns the size of the first batch axis that the file declares for some values."""
        for name, x in values.items():
            declared = self.graph.variables[name].shape
            if -1 in declared and declared.index(-1) < x.ndim:
                return x.shape[declared.index(-1)]
        return otherwise

    def perform(
        self, network: Any, batch_size: int, device: Device, action: Action, inputs: list[Any]
    ) -> Any:
        step, scope = action.step, action.scope
        if scope is not None:
            return self.layers[scope].apply(self.part(network, scope), step, *inputs)
        call = Call(step, batch_size, device, self.counts, self.size_limit)
        return converters[step.type].run(step, inputs, call)
