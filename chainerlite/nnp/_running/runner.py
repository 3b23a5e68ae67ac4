"""Runner, which computes a graph's steps with the links of a Network."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from chainerlite._autograd import Operand, Parameter, Variable, as_array, as_variable
from chainerlite._errors import listed
from chainerlite._io.state import Stored
from chainerlite._migrations import with_owners
from chainerlite.backend._arrays import Array
from chainerlite.backend._devices import Device
from chainerlite.configuration import config
from chainerlite.nnp._call import Call, is_updating
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._graph import draws
from chainerlite.nnp._graph.graph import Graph
from chainerlite.nnp._graph.records import GeneratorVariable
from chainerlite.nnp._limits import expect_room
from chainerlite.nnp._registry import converters, counts_its_runs
from chainerlite.nnp._running.layers import Layer
from chainerlite.nnp._running.memory import Memory, copy_of
from chainerlite.nnp._running.plan import Action, Plan, as_results
from chainerlite.nnp._running.store import Store

_PLANS = 16  # that a runner keeps


@dataclasses.dataclass(eq=False)
class Runner:
    """What a Network needs to run, beside its links. The rest of the package works with this.

    Those of its methods that need a link or a Parameter take the ``network`` that has them.

    Attributes:
        store: That of the file, or None in a copy of a network, which is on its own.
        replaced: The Variables that a user has put in the place of the graph's.
        counts: How often each step has asked `Call.count`.
        changes: Goes up whenever a pass uses a count or a memory, or a variable is replaced. By
            that a trace of the network notices state that none of its ops holds.
    """

    graph: Graph
    store: Store | None
    layers: Mapping[str, Layer]
    owners: Mapping[str, tuple[str, str]]
    generators: Mapping[str, GeneratorVariable]
    size_limit: int
    replaced: dict[str, Variable] = dataclasses.field(default_factory=dict)
    counts: dict[str, int] = dataclasses.field(default_factory=dict)
    changes: int = 0
    _plans: dict[Any, Plan] = dataclasses.field(default_factory=dict, init=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(with_owners(state))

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
            with blaming(self.graph):
                plan = Plan(self.graph, set(given), outputs, self.layers, self.owners)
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
        if name not in self.owners:
            return self.part(network, name)
        scope, attribute = self.owners[name]
        if as_array(held := getattr(self.part(network, scope), attribute, None)) is None:
            raise NnpError(f"it needs {name!r}, but the link for {scope!r} has no {attribute}")
        return as_variable(self.layers[scope].in_file_layout(attribute, held))

    @functools.cached_property
    def memories(self) -> list[str]:
        return [name for name, each in self.generators.items() if isinstance(each, Memory)]

    def generated(self, name: str, batch_size: int) -> Array:
        """Returns a new draw, or what a `Memory` holds if that is for this batch size."""
        if self.store is not None and name in self.memories:
            self.changes += 1
            if name not in self.store.memory:
                self.store.memory[name] = Parameter(self._drawn(name, batch_size))
            if (held := self.store.memory[name]).shape == self.graph.shape(name, batch_size):
                return held.array
        return self._drawn(name, batch_size)

    def recalled(self, name: str, batch_size: int, device: Device) -> Parameter:
        """Returns a `Memory` itself, to be written to or trained. Another batch size resets it."""
        assert self.store is not None
        array, memory = self.generated(name, batch_size), self.store.memory
        if array is not memory[name].array:
            memory[name] = Parameter(array)
        memory[name].to_device(device)
        return memory[name]

    def _drawn(self, name: str, batch_size: int) -> Array:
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
        if not action.memories or self.store is None or not is_updating():
            return self._computed(network, batch_size, device, action, inputs)
        for index, name in enumerate(action.reads):
            if config.enable_backprop and name in action.memories and name in self.memories:
                inputs[index] = self.recalled(name, batch_size, device)
        results = self._computed(network, batch_size, device, action, inputs)
        for name, y in zip(action.step.outputs, as_results(results), strict=False):
            if name in action.memories:
                self.store.memory[name] = copy_of(y)
        return results

    def _computed(
        self, network: Any, batch_size: int, device: Device, action: Action, inputs: list[Any]
    ) -> Any:
        step, scope = action.step, action.scope
        if scope is not None:
            return self.layers[scope].apply(self.part(network, scope), step, *inputs)
        call = Call(step, batch_size, device, self.counts, self.size_limit)
        results = converters[step.type].run(step, inputs, call)
        self.changes += call._count is not None
        return results
