"""Decides what a Network takes, gives and owns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from chainerlite._errors import listed
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._graph.graph import Graph
from chainerlite.nnp._graph.records import GeneratorVariable, records
from chainerlite.nnp._registry import expect_supported
from chainerlite.nnp._running.memory import memories
from chainerlite.nnp._schema import Message


class Cut(NamedTuple):
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    parameters: list[str]
    generators: dict[str, GeneratorVariable]


def cut(
    graph: Graph,
    roles: Sequence[Message],
    inputs: Sequence[str] | None,
    outputs: Sequence[str] | None,
) -> Cut:
    """``roles`` are the executors, optimizers and monitors whose word counts, the first most."""
    generators = memories(graph, roles) | {
        name: each._replace(variable_name=name)
        for role in reversed(roles)
        for each in records(GeneratorVariable, role.generator_variable)
        for name in graph.copies(each.variable_name)
    }
    fed = [each.variable_name for role in roles[:1] for each in role.data_variable]
    stops = set(fed if inputs is None else inputs)
    usual = graph.named_by(getattr(roles[0], "output_variable", ())) if roles else []
    ends = tuple((usual or graph.ends()) if outputs is None else outputs)
    graph.expect([*ends, *(inputs or ())])
    steps, leaves = graph.part(ends, stops)
    needed = [name for name in leaves if graph.is_input(name) and name not in generators]
    is_whole = inputs is None and outputs is None
    with blaming(graph):
        if inputs is None:
            read = {name for step in steps for name in step.inputs} | set(ends)
            inputs = [*dict.fromkeys(name for name in fed if name in read), *needed]
        elif needed:
            raise NnpError(f"{listed(ends)} needs {listed(needed)} as well as {listed(inputs)}")
        if is_whole:
            steps, leaves = graph.part([*graph.makers, *ends], stops)
        expect_supported(steps)
    return Cut(tuple(inputs), ends, list(filter(graph.is_parameter, leaves)), generators)
