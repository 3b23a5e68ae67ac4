"""Runs a graph on bare arrays, and frees each value at its last use."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from numpy import ndarray

from chainerlite._autograd.results import as_result, as_tuple, value_of
from chainerlite._trace.graph import Graph, Node
from chainerlite._trace.recorder import ShapeChangedError
from chainerlite.backend._arrays import Array, ArrayModule

Failure = Callable[[Node, Sequence[Array], Exception], Exception]


class Instruction(NamedTuple):
    node: Node
    compute: Callable[..., Any]
    xp: ArrayModule
    read: Callable[[list[Any]], Sequence[Array]]
    first_output: int
    freed: list[int]  # the values that nothing reads after it


def instructions(graph: Graph, nodes: Iterable[Node], kept: Collection[int]) -> list[Instruction]:
    found: list[Instruction] = []
    last: dict[int, Instruction] = {}
    for node in nodes:
        device = graph.values[(node.inputs or node.outputs)[0]].device
        read = reader(node.inputs)
        found.append(Instruction(node, node.op.compute, device.xp, read, node.outputs[0], []))
        last |= dict.fromkeys(node.inputs + node.outputs, found[-1])
    for slot in last.keys() - kept:
        last[slot].freed.append(slot)
    return found


def reader(slots: Sequence[int]) -> Callable[[list[Any]], Sequence[Array]]:
    if len(slots) > 1:
        return operator.itemgetter(*slots)
    return operator.itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


def noted(node: Node, arrays: Sequence[Array], error: Exception) -> Exception:
    error.add_note(f"This came from {node.origins[0]}.")
    return error


class Program:
    """It keeps nothing between runs, so threads may share it.

    ``failure`` makes the error for a node that raises, as one does for an index out of range.
    """

    def __init__(self, graph: Graph, failure: Failure = noted) -> None:
        self.inputs, self.outputs = tuple(graph.inputs), tuple(graph.outputs)
        self._failure = failure
        self.instructions = instructions(graph, graph.nodes, {*graph.outputs, *graph.constants})
        self.results = reader(graph.outputs)
        self._start = list(map(graph.constants.get, range(len(graph.values))))

    def start(self, inputs: Iterable[Array]) -> list[Any]:
        """Returns the values before the first node."""
        values = self._start.copy()
        for slot, x in zip(self.inputs, inputs, strict=True):
            values[slot] = x
        return values

    def execute(self, part: Iterable[Instruction], values: list[Any]) -> None:
        for node, compute, xp, read, output, freed in part:
            try:
                y = compute(xp, *read(values))
            except (ShapeChangedError, MemoryError):
                raise
            except Exception as error:
                if (failure := self._failure(node, read(values), error)) is error:
                    raise
                raise failure from error
            if type(y) is ndarray:
                values[output] = y
            else:
                store(node, value_of(y), values)
            for slot in freed:
                values[slot] = None

    def __call__(self, inputs: Iterable[Array]) -> Sequence[Array]:
        self.execute(self.instructions, values := self.start(inputs))
        return self.results(values)


def store(node: Node, y: Any, values: list[Any]) -> Any:
    """Writes any kind of result into ``values``, and returns it as its op's gradient takes it."""
    y = as_result(y, values[node.inputs[0]] if node.inputs else None)
    for slot, each in zip(node.outputs, as_tuple(y), strict=True):
        values[slot] = each
    return y
