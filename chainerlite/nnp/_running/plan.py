"""The steps from some variables of a graph to others, ready to be run many times."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from chainerlite._autograd import Operand, Variable, as_variable
from chainerlite._autograd.shaping import Detach
from chainerlite._trace.graph import Origin
from chainerlite.backend._arrays import Array
from chainerlite.link._tracing import ORIGINS
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._graph.graph import Graph, Step
from chainerlite.nnp._registry import expect_supported, traits
from chainerlite.nnp._running.layers import Layer
from chainerlite.nnp._running.memory import is_memory


class Action(NamedTuple):
    step: Step
    scope: str | None  # of the link that computes it, or None if its converter does
    reads: tuple[str, ...]  # which for a link leaves out the weights
    last_reads: list[str]  # the values that can be let go afterwards
    memories: tuple[str, ...] = ()  # among its inputs and outputs, unless they are given


class Plan:
    """Has ``actions`` in their order, and the ``inputs`` and ``parameters`` that they read."""

    def __init__(
        self,
        graph: Graph,
        given: Collection[str],
        outputs: Sequence[str],
        layers: Mapping[str, Layer],
        owners: Mapping[str, tuple[str, str]],
    ) -> None:
        steps, leaves = graph.part(outputs, given)
        expect_supported(steps)
        self.actions = []
        for step in steps:
            scope = None
            if step.inputs[1:] and step.inputs[1] in owners:
                scope = owners[step.inputs[1]][0]
                is_whole = all(graph.is_parameter(n) and n not in given for n in step.inputs[1:])
                scope = scope if is_whole and layers[scope].serves(step) else None
            reads = step.inputs if scope is None else step.inputs[:1]
            ends = [*filter(graph.is_input, reads), *step.outputs]
            memories = tuple(name for name in ends if is_memory(graph, name) and name not in given)
            self.actions.append(Action(step, scope, reads, [], memories))
        last = {name: action for action in self.actions for name in action.reads}
        for name in last.keys() - set(outputs):
            last[name].last_reads.append(name)
        read = last.keys() | set(outputs)
        self.inputs = [name for name in leaves if graph.is_input(name)]
        self.parameters = [name for name in leaves if graph.is_parameter(name) and name in read]
        readers = {name: [*map(traits, graph.users.get(name, ()))] for name in given}
        self._integers = {
            name for name, each in readers.items() if each and all(t.takes_integers for t in each)
        }
        self._written = {
            name
            for name, each in readers.items()
            if any(t.writes_to_input for t in each) and not graph.is_parameter(name)
        }

    def as_input(self, name: str, x: Operand) -> Variable:
        """Everything in nnabla is a float. Integers stay where their bits would be lost."""
        if x.dtype.kind == "f":  # the caller's array must stay as it is
            return as_variable(x) * 1 if name in self._written else as_variable(x)
        if x.dtype.kind != "b" and name in self._integers:
            return as_variable(x)
        return Detach(np.dtype(np.float32))(x)

    def run(self, values: dict[str, Variable], compute: Callable[[Action, list[Any]], Any]) -> None:
        """Adds the outputs to ``values``. What is there already is never computed over."""
        for action in self.actions:
            step, inputs = action.step, [values[name] for name in action.reads]
            try:
                results = as_results(compute(action, inputs))
                if len(results) < len(step.outputs):
                    raise NnpError(f"has {len(results)} outputs, not {len(step.outputs)}")
                for name, result in zip(step.outputs, results, strict=False):
                    values.setdefault(name, as_variable(result))
            except Exception as error:  # settings that make no sense fail in too many ways to list
                raise failure(step, inputs, error) from error
            for name in action.last_reads:
                del values[name]


def origin_of(step: Step) -> Origin:
    return Origin(step.name or step.outputs[0], step.type)


ORIGINS[Plan.run.__code__] = lambda local: origin_of(local["step"])


def as_results(returned: Any) -> Sequence[Any]:
    """A converter or a link returns one result, or several."""
    return returned if isinstance(returned, tuple | list) else (returned,)


def failure(step: Step, arrays: Sequence[Array], error: Exception) -> NnpError:
    shapes = ", ".join(str(getattr(x, "shape", None)) for x in arrays[:8])
    return NnpError(f"{step} of {shapes or 'nothing'}: {error}")
