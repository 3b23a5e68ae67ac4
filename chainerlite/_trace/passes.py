"""Passes that return a graph with the same results, for parameters that will not change."""

from __future__ import annotations

import dataclasses

from chainerlite._autograd.results import as_result, as_tuple, value_of
from chainerlite._trace.graph import Graph, Node, state_of
from chainerlite.backend._arrays import Array
from chainerlite.functions._arrays.joining import Identity


def computed(graph: Graph, node: Node, arrays: list[Array]) -> tuple[Array, ...]:
    device = graph.values[node.inputs[0]].device
    with device.create_context():
        return as_tuple(as_result(value_of(node.op.compute(device.xp, *arrays)), arrays[0]))


def without_dead_nodes(graph: Graph) -> Graph:
    """Leaves out what leads to no output and has no effect."""
    needed, nodes = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if node.op.has_effect or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            nodes.append(node)
    constants = {slot: x for slot, x in graph.constants.items() if slot in needed}
    return dataclasses.replace(graph, nodes=nodes[::-1], constants=constants)


def without_identities(graph: Graph) -> Graph:
    sources: dict[int, int] = {}
    nodes = []
    for node in graph.nodes:
        inputs = tuple([sources.get(slot, slot) for slot in node.inputs])
        if type(node.op) is Identity:
            sources.update(zip(node.outputs, inputs, strict=True))
        else:
            nodes.append(node._replace(inputs=inputs))
    outputs = [sources.get(slot, slot) for slot in graph.outputs]
    return dataclasses.replace(graph, nodes=nodes, outputs=outputs)


def with_constants_folded(graph: Graph) -> Graph:
    """Computes what depends on no input, and on nothing that an op updates."""
    state, constants, nodes = updated_values(graph), dict(graph.constants), []
    for node in graph.nodes:
        if node.op.has_effect or not all(i in constants and i not in state for i in node.inputs):
            nodes.append(node)
        else:
            results = computed(graph, node, [constants[slot] for slot in node.inputs])
            constants.update(zip(node.outputs, results, strict=True))
    return dataclasses.replace(graph, nodes=nodes, constants=constants)


def updated_values(graph: Graph) -> set[int]:
    """Returns those that an op changes in place, such as running statistics."""
    return {slot for node in graph.nodes for slot in state_of(node.op, node.inputs)}


def with_only_fixed_constants(graph: Graph) -> Graph:
    """Returns a graph to consult, in which what an op updates does not count as a constant."""
    state = updated_values(graph)
    constants = {slot: x for slot, x in graph.constants.items() if slot not in state}
    return dataclasses.replace(graph, constants=constants)


def simplified(graph: Graph) -> Graph:
    return without_dead_nodes(with_constants_folded(without_dead_nodes(without_identities(graph))))
