"""Console's WorkingMemory: buffers that last from pass to pass, and that networks share by name."""

from __future__ import annotations

from collections.abc import Sequence

from chainerlite._autograd import Operand, Parameter, as_array
from chainerlite.nnp._graph.graph import Graph
from chainerlite.nnp._graph.records import GeneratorVariable
from chainerlite.nnp._schema import Message


class Memory(GeneratorVariable):
    """An input that is drawn once, by its initializer, and then holds what is left in it."""


def copy_of(y: Operand) -> Parameter:
    """A trace trusts the runner to read no values, so they are read here, where it notices."""
    return Parameter(as_array(y).copy())


def is_memory(graph: Graph, name: str) -> bool:
    declared = graph.variables[name]
    return bool(declared.initializer[0]) and not declared.is_parameter


def memories(graph: Graph, roles: Sequence[Message]) -> dict[str, GeneratorVariable]:
    """Returns those that the graph reads. With no role to tell them apart, all are plain inputs."""
    fed = {name for role in roles for name in graph.named_by(role.data_variable)}
    return {
        name: Memory(name, *graph.variables[name].initializer)
        for name in (graph.users if roles else ())
        if graph.is_input(name) and is_memory(graph, name) and name not in fed
    }
