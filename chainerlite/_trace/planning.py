"""Replaces each stretch of a frozen graph that the C kernels have with a single call of them."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from chainerlite._autograd.indexing import Concat, Stack
from chainerlite._autograd.results import as_tuple, value_of
from chainerlite._kernels import formulas, layout, native
from chainerlite._kernels.plans import Planner
from chainerlite._kernels.symbols import Symbol, memory_order, parts_of
from chainerlite._trace.fusion import Fused
from chainerlite._trace.graph import Graph, Node
from chainerlite._trace.passes import with_only_fixed_constants
from chainerlite._trace.planned_ops import VIEWS, rule_for
from chainerlite._trace.program import Program
from chainerlite.backend._arrays import ArrayModule, Shape

# A formula ends once it has so many. The next op may join three of them, which must still fit.
_MOST_OPERANDS, _MOST_STEPS = 6, 32
_MOST_LAYOUTS = 16  # of its inputs, for which a stretch keeps a plan


def planned(graph: Graph) -> Graph:
    if native.library is None:
        return graph
    fixed, nodes = with_only_fixed_constants(graph), list[Node]()
    last_reads = {slot: i for i, node in enumerate(graph.nodes) for slot in node.inputs}
    last_reads |= dict.fromkeys(graph.outputs, len(graph.nodes))
    end = 0
    for is_planned, group in itertools.groupby(graph.nodes, functools.partial(_fits, fixed)):
        end += len(row := list(group))
        nodes += _stretches(fixed, row, end, last_reads) if is_planned else row
    return dataclasses.replace(graph, nodes=nodes)


def with_own_results(program: Program) -> Callable[..., Sequence[ndarray] | ndarray]:
    """Returns a function of a host program's inputs, whose results no one else holds."""
    nodes, is_whole = [each.node for each in program.instructions], False
    if len(nodes) == 1 and type(nodes[0].op) is Planned:
        is_whole = (nodes[0].inputs, nodes[0].outputs) == (program.inputs, program.outputs)
    if is_whole:
        return functools.partial(nodes[0].op.compute, np)
    return lambda *xs: tuple([y.copy("K") for y in program(xs)])


def _is_formula(op: Any) -> bool:
    return getattr(op, "is_elementwise", False) or type(op) in (Concat, Stack)


def _fits(graph: Graph, node: Node) -> bool:
    for slot in node.inputs + node.outputs:
        shape, dtype, device = graph.values[slot]
        if device.xp is not np or len(shape) > native.library.MAX_AXES or not math.prod(shape):
            return False
        if slot not in graph.constants:
            if dtype != np.float32:
                return False
        elif not (dtype.kind == "b" or native.takes(graph.constants[slot])):
            return False
    return _is_formula(node.op) or rule_for(graph, node) is not None


def _stretches(
    graph: Graph, row: list[Node], end: int, last_reads: dict[int, int]
) -> Iterator[Node]:
    """``end`` is the number of the node that follows the row."""
    made = dict.fromkeys(slot for node in row for slot in node.outputs)
    read = dict.fromkeys(slot for node in row for slot in node.inputs)
    inputs = [slot for slot in read if slot not in made and slot not in graph.constants]
    outputs = [slot for slot in made if last_reads.get(slot, 0) >= end]
    if len(inputs) + len(outputs) < native.library.MAX_BUFFERS - 2:
        if all(type(node.op) in VIEWS for node in row) or not outputs:
            yield from row
        else:
            op = Planned(dataclasses.replace(graph, nodes=row, inputs=inputs, outputs=outputs))
            yield Node(op, tuple(inputs), tuple(outputs), row[0].origins)
    elif half := len(row) // 2:
        yield from _stretches(graph, row[:half], end - len(row) + half, last_reads)
        yield from _stretches(graph, row[half:], end, last_reads)
    else:
        yield from row


class Planned(Fused):
    """Plans a graph when it first meets inputs with some strides.

    Where a plan meets a value that it cannot handle, the graph's ops run one by one. Either way the
    results are new arrays.
    """

    label = "Planned"

    def __init__(self, graph: Graph) -> None:
        self._graph, self._plans = graph, dict[Any, Callable[..., Any]]()

    @functools.cached_property
    def _program(self) -> Program:
        return Program(self._graph)

    def _plainly(self, xs: tuple[ndarray, ...]) -> tuple[ndarray, ...]:
        return tuple([y.copy("K") for y in self._program(xs)])

    def compute(self, xp: ArrayModule, *xs: ndarray) -> Any:
        key = tuple([x.flags.aligned and x.strides for x in xs])
        if (plan := self._plans.get(key)) is None:
            if native.library is None:
                return self._plainly(xs)
            if len(self._plans) >= _MOST_LAYOUTS:
                self._plans = {}
            plan = self._plans[key] = _Planning(self._graph).for_inputs(xs)
        return self._plainly(xs) if (ys := plan(*xs)) is None else ys


def _is_dense(x: ndarray) -> bool:
    return x.flags.aligned and x.transpose(memory_order(x)).flags.c_contiguous


def _maker(y: ndarray) -> Callable[[], ndarray]:
    """Returns a function that makes arrays with the shape and the order in memory of ``y``."""
    if y.flags.c_contiguous:
        return functools.partial(np.empty, y.shape, np.float32)
    order = memory_order(y)
    shape, back = y.transpose(order).shape, np.argsort(order).tolist()
    return lambda: np.empty(shape, np.float32).transpose(back)


class _Planning:
    """Goes through a graph once. A value is an array of the planner's, a constant, or a `Symbol`.

    It stays a symbol if it has only one reader, which is elementwise too and of the same shape.
    What is to be concatenated is computed at its place in the result, where that is no slower.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph, self._planner = graph, Planner()
        self._values: dict[int, Any] = dict(graph.constants)
        self._readers = collections.defaultdict[int, list[Node]](list)
        for node in graph.nodes:
            for slot in dict.fromkeys(node.inputs):
                self._readers[slot].append(node)
        self._edges = {
            outputs[0]: [0, *itertools.accumulate(graph.values[i].shape[op.axis] for i in inputs)]
            for op, inputs, outputs, _ in graph.nodes
            if type(op) is Concat
        }
        self._joined: dict[int, ndarray] = {}  # the results of concatenations that have begun

    def for_inputs(self, xs: tuple[ndarray, ...]) -> Callable[..., Any]:
        """Returns a function of such inputs, which gives the outputs or None."""
        graph, planner, values = self._graph, self._planner, self._values
        are_dense = all(map(_is_dense, xs))
        arrays = [planner.marked(np.empty_like(x, order="K" if are_dense else "C")) for x in xs]
        values.update(zip(graph.inputs, arrays, strict=True))
        for node in graph.nodes:
            values.update(zip(node.outputs, self._results(node), strict=True))
            for slot in dict.fromkeys(node.inputs):
                if self._readers[slot][-1] is node and slot not in graph.outputs:
                    del values[slot]
        for y in map(values.__getitem__, graph.outputs):
            buffer, taken = planner.buffer_of(y), map(planner.buffer_of, arrays)
            is_whole = buffer and buffer.size == y.size and _is_dense(y) and buffer not in taken
            arrays.append(y if is_whole else planner.evaluate(y))
        run_plan = functools.partial(native.library.run_plan, planner.plan(arrays))
        make, *more = map(_maker, arrays[len(xs) :])

        def run(*xs: ndarray) -> Any:
            xs = xs if are_dense else tuple(map(layout.copied, xs))
            if not more:
                return y if run_plan(*xs, y := make()) else None
            ys = make(), *[each() for each in more]
            return ys if run_plan(*xs, *ys) else None

        return run

    def _results(self, node: Node) -> tuple[Any, ...]:
        op, given = node.op, [self._values[slot] for slot in node.inputs]
        if type(op) in (Concat, Stack):
            for position, x in enumerate(given):
                place = self._place_in(node, position, x)
                if type(x) is Symbol or x.__array_interface__ != place.__array_interface__:
                    self._planner.evaluate(x, place)
            return (self._joined.pop(node.outputs[0]),)
        if not _is_formula(op):
            rule: Any = rule_for(self._graph, node)
            return as_tuple(rule(self._planner, op, *given))
        symbols = {id(x): x if type(x) is Symbol else Symbol.of(x) for x in given}
        y = value_of(op.compute(np, *[symbols[id(x)] for x in given]))
        if self._stays_a_symbol(slot := node.outputs[0], y):
            return (y,)
        return (self._planner.evaluate(y, self._home_of(slot, y)),)

    def _stays_a_symbol(self, slot: int, y: Symbol) -> bool:
        forms, readers = self._graph.values, self._readers[slot]
        if slot in self._graph.outputs or len(readers) != 1:
            return False
        (reader,), (steps, operands) = readers, parts_of(y)
        if type(reader.op) in (Concat, Stack):
            return True
        is_short = len(steps) < _MOST_STEPS and len(operands) < _MOST_OPERANDS
        return is_short and _is_formula(reader.op) and forms[reader.outputs[0]] == forms[slot]

    def _home_of(self, slot: int, model: Any) -> ndarray | None:
        """Returns a value's place in a concatenation, if its other readers take any strides."""
        readers = self._readers[slot]
        if slot not in self._graph.outputs and all(_is_formula(each.op) for each in readers):
            for reader in readers:
                if type(reader.op) is Concat:
                    return self._place_in(reader, reader.inputs.index(slot), model)
        return None

    def _place_in(self, join: Node, position: int, model: Any) -> ndarray:
        """``model`` is the first part to be computed, whose order in memory the whole takes."""
        forms, axis = self._graph.values, join.op.axis
        (slot,), leading = join.outputs, (slice(None),) * axis
        if slot not in self._joined:
            for whole in reversed(self._chain_from(join)):
                home = self._home_of(whole, model)
                self._joined[whole] = (
                    self._room(forms[whole].shape, model) if home is None else home
                )
        if type(join.op) is Stack:
            return self._joined[slot][(*leading, position, ...)]
        return self._joined[slot][(*leading, slice(*self._edges[slot][position : position + 2]))]

    def _chain_from(self, join: Node) -> list[int]:
        """Returns results that have no room yet, each of which may be a part of the next."""
        chain, following = [], [join]
        while following and (slot := following[0].outputs[0]) not in self._joined:
            chain.append(slot)
            following = [each for each in self._readers[slot] if type(each.op) is Concat]
        return chain

    def _room(self, shape: Shape, model: Any) -> ndarray:
        if type(model) is Symbol:
            model = formulas.empty_for(formulas.compiled(model).operands)
        return self._planner.marked(layout.empty_like(model, shape))
