"""Records a model at several sizes of its free axes, and checks that it does the same at each."""

from __future__ import annotations

import dataclasses
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from chainerlite._autograd.indexing import Concat, GetItem, Separate, SplitAxis, Stack
from chainerlite._autograd.shaping import Reshape
from chainerlite._autograd.summation import BroadcastTo
from chainerlite._trace.graph import Graph, Node, Origin, is_same, settings_of, state_of
from chainerlite._trace.passes import without_dead_nodes, without_identities
from chainerlite.backend._arrays import Array, get_array_module
from chainerlite.functions._normalizations import batch
from chainerlite.inference._frozen_link import frozen
from chainerlite.link._link import Link
from chainerlite.link._tracing import Recording, disagreement, record
from chainerlite.links._batch_normalization import BatchNormalization
from chainerlite.onnx._registry import CONVERTERS
from chainerlite.onnx._sizes import NotFreeError

Axes = list[dict[int, str]]  # for each input, the names of its free axes

BATCH = "batch"
# A model may work in chunks, so one trial has a large batch, as far as that is cheap.
_LARGE_BATCH, _MOST_VALUES = 257, 2**24


def _recorded(link: Link, call: Callable[..., Any], arrays: list[Array]) -> Recording:
    copies = [x.copy() for x in arrays]
    return record(link, lambda *xs: call(link, xs), copies, False, CONVERTERS)


def _checked(found: Recording) -> Graph:
    if found.escape is not None:
        raise ValueError(found.escape) from found.error
    graph = _without_idle_averages(found.graph)
    for node in graph.nodes:
        if state_of(node.op, node.inputs):
            raise ValueError(f"{node.origins[0]}: it keeps state, which {node.op.label} updates")
    return _renumbered(without_dead_nodes(_rejoined(without_identities(graph))))


def _without_idle_averages(graph: Graph) -> Graph:
    """Takes from each batch normalization the running averages that nothing else reads."""
    is_idle = [type(n.op) is batch.BatchNormalization and n.op.decay == 1 for n in graph.nodes]
    pairs = list(zip(graph.nodes, is_idle, strict=True))
    read = {x for node, idle in pairs for x in node.inputs[: 3 if idle else None]}
    nodes = [
        node._replace(op=type(node.op)(node.op.axes, node.op.eps, None), inputs=node.inputs[:3])
        if idle and read.isdisjoint(node.inputs[3:])
        else node
        for node, idle in pairs
    ]
    return dataclasses.replace(graph, nodes=nodes)


def _rejoined(graph: Graph) -> Graph:
    """Makes a reshape of cutting a batch into a list and joining that, as L.NStepLSTM needs."""
    parts: dict[int, tuple[int, int]] = {}  # the value that each was cut from, and its place there
    nodes = []
    for node in graph.nodes:
        kind, whole = type(node.op), node.inputs[0] if node.inputs else -1
        if kind in (Separate, SplitAxis) and node.op.axis == 0:
            parts |= {slot: (whole, i) for i, slot in enumerate(node.outputs)}
        elif kind is GetItem and [*map(type, node.op.slices)] == [int]:
            parts[node.outputs[0]] = whole, node.op.slices[0]
        elif kind in (Concat, Stack) and node.op.axis == 0 and whole in parts:
            whole, shape = parts[whole][0], graph.values[node.outputs[0]].shape
            in_order = all(parts.get(slot) == (whole, i) for i, slot in enumerate(node.inputs))
            if in_order and math.prod(shape) == math.prod(graph.values[whole].shape):
                node = node._replace(op=Reshape(shape), inputs=(whole,))
        nodes.append(node)
    return dataclasses.replace(graph, nodes=nodes)


def _renumbered(graph: Graph) -> Graph:
    """Numbers the values in the order of their use, so that graphs that are alike agree in it."""
    used = [slot for node in graph.nodes for slot in (*node.inputs, *node.outputs)]
    new = {slot: i for i, slot in enumerate(dict.fromkeys(graph.inputs + used + graph.outputs))}

    def of(slots: Sequence[int]) -> tuple[int, ...]:
        return tuple(new[slot] for slot in slots)

    return dataclasses.replace(
        graph,
        values=[graph.values[slot] for slot in new],
        nodes=[n._replace(inputs=of(n.inputs), outputs=of(n.outputs)) for n in graph.nodes],
        inputs=[*of(graph.inputs)],
        outputs=[*of(graph.outputs)],
        constants={new[slot]: x for slot, x in graph.constants.items()},
        parameters={},
        names={new[slot]: name for slot, name in graph.names.items() if slot in new},
    )


def _trials(example: dict[str, int], graph: Graph) -> Iterator[dict[str, int]]:
    """Yields sizes for the free axes. Each changes alone, and at last they change together."""
    usual = {name: 2 if name == BATCH else max(n, 2) for name, n in example.items()}
    count = sum(math.prod(graph.values[i].shape) for node in graph.nodes for i in node.outputs)
    large = min(_MOST_VALUES * example.get(BATCH, 1) // (count + 1), _LARGE_BATCH)
    for name, n in usual.items():
        others = n // 2, n - 1, n, n + 1, n + 2, 2 * n - 1, 2 * n, 3 * n
        sizes = (2, 3, 5, max(large, 7)) if name == BATCH else others
        yield from (usual | {name: size} for size in (1, *sizes))
    yield {name: n * (2 + i % 2) for i, (name, n) in enumerate(usual.items())}


def _resized(x: Array, axes: dict[int, str], sizes: dict[str, int]) -> Array:
    for axis, name in axes.items():
        x = x.take(get_array_module(x).asarray(np.arange(sizes[name]) % x.shape[axis]), axis)
    return x


def recordings(
    model: Link, call: Callable[..., Any], arrays: list[Array], axes: Axes
) -> tuple[Any, list[Graph]]:
    """Returns the structure of the result, and graphs that differ only in their sizes."""
    link = frozen(model, shares_weights=True)
    for each in link.links():
        if isinstance(each, BatchNormalization):
            each.decay = 1.0  # in training mode its averages then stay as they are
    first = _recorded(link, call, arrays)
    if made := sorted(dict(link.namedparams()).keys() - dict(model.namedparams()).keys()):
        raise ValueError(f"the model makes {made[0]} in its first call; call it before the export")
    graphs = [_checked(first)]
    _checked(second := _recorded(link, call, arrays))
    if reason := disagreement(first, second):
        raise ValueError(reason)
    example = {n: x.shape[i] for x, free in zip(arrays, axes, strict=True) for i, n in free.items()}
    tried, taken, failure = [example], [example], None
    for sizes in _trials(example, graphs[0]):
        if sizes not in tried:
            tried.append(sizes)
            given = [_resized(x, free, sizes) for x, free in zip(arrays, axes, strict=True)]
            with warnings.catch_warnings(action="ignore"):
                found = _recorded(link, call, given)
            if found.error is not None:
                failure = found
                continue
            if found.structure != first.structure:
                raise NotFreeError(f"the model returns other things at the sizes {sizes}")
            graphs.append(_checked(found))
            taken.append(sizes)
    # A reshape or a broadcast that changes nothing is not recorded, as often at a size of 1.
    most = max(len(graph.nodes) for graph in graphs)
    whole = [graph for graph in graphs if len(graph.nodes) == most]
    _expect_alike(whole, [graph for graph in graphs if len(graph.nodes) < most])
    taken = [sizes for sizes, graph in zip(taken, graphs, strict=True) if len(graph.nodes) == most]
    for name in example:
        if len({sizes[name] for sizes in taken}) < 3:
            said = f" ({failure.escape})" if failure else ""
            raise NotFreeError(f"the model takes too few other sizes of the axis {name!r}{said}")
    return first.structure, whole


class _Step(NamedTuple):
    """A node, or the result, as it is with no regard to reshapes and broadcasts."""

    origin: Origin
    outline: Any  # which no size may change
    details: dict[Any, Any]  # its settings and constants, which may follow the sizes


def _steps(graph: Graph) -> list[_Step]:
    sources: dict[int, Any] = {slot: slot for slot in graph.inputs}
    arrays, steps = dict(graph.constants), list[_Step]()
    for node in graph.nodes:
        reads = [sources.get(slot) for slot in node.inputs]
        if type(node.op) in (Reshape, BroadcastTo):
            sources[node.outputs[0]] = reads[0]
            arrays[node.outputs[0]] = arrays.get(node.inputs[0])
        else:
            sources |= {slot: (len(steps), i) for i, slot in enumerate(node.outputs)}
            details = settings_of(node.op) | dict(enumerate(map(arrays.get, node.inputs)))
            steps.append(_Step(node.origins[0], (_kind(node), reads, len(node.outputs)), details))
    shapes = [graph.values[slot].shape for slot in graph.outputs]
    sizes = {(i, axis): n for i, shape in enumerate(shapes) for axis, n in enumerate(shape)}
    outline = [sources.get(slot) for slot in graph.outputs], list(sizes)
    return [*steps, _Step(Origin(kind="its result"), outline, sizes)]


def _kind(node: Node) -> Any:
    return type(node.op), getattr(node.op, "function", None)


def _expect_alike(whole: list[Graph], shorter: list[Graph]) -> None:
    """The conversion will compare the details of the whole ones, and never sees the others."""
    deed = "it computes something else at another size of a free axis"
    for steps in zip(*map(_steps, whole + shorter), strict=False):
        first, others = steps[0], steps[len(whole) :]
        if any(step.outline != first.outline for step in steps):
            raise NotFreeError(f"{first.origin}: {deed}")
        for key, value in first.details.items() if others else ():
            agree = [is_same(value, step.details.get(key)) for step in steps]
            if all(agree[: len(whole)]) and not all(agree):
                raise NotFreeError(f"{first.origin}: {deed}")
    for nodes in zip(*(graph.nodes for graph in whole), strict=True):
        wirings = {
            (_kind(node), node.inputs, *(_form(graph, slot) for slot in node.inputs + node.outputs))
            for graph, node in zip(whole, nodes, strict=True)
        }
        if len(wirings) > 1:
            raise NotFreeError(f"{nodes[0].origins[0]}: {deed}")
    if any(graph.outputs != whole[0].outputs for graph in whole):
        raise NotFreeError(f"its result: {deed}")


def _form(graph: Graph, slot: int) -> Any:
    return len(graph.values[slot].shape), graph.values[slot].dtype
