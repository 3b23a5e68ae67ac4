"""Records a model at several sizes of its free axes, and checks that it does the same at each."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from chainerlite._autograd.shaping import Reshape
from chainerlite._autograd.summation import BroadcastTo
from chainerlite._trace.graph import Graph, Node, is_same, settings_of, state_of
from chainerlite._trace.passes import without_dead_nodes, without_identities
from chainerlite.backend._arrays import Array, get_array_module, is_array
from chainerlite.link._link import Link
from chainerlite.link._tracing import Recording, disagreement, record
from chainerlite.onnx._registry import CONVERTERS
from chainerlite.onnx._sizes import NotFreeError

Axes = list[dict[int, str]]  # for each input, the names of its free axes

BATCH = "batch"


def _recorded(link: Link, call: Callable[..., Any], arrays: list[Array]) -> Recording:
    copies = [x.copy() for x in arrays]
    return record(link, lambda *xs: call(link, xs), copies, False, CONVERTERS)


def _stand_in(model: Link) -> Link:
    """Returns a copy whose call cannot change the model."""
    link = model.copy("share")
    for each in link.links():
        own = vars(each)
        own.update({name: own[name].copy() for name in each._persistent if is_array(own[name])})
    return link


def _checked(found: Recording) -> Graph:
    if found.escape is not None:
        raise ValueError(found.escape) from found.error
    for node in found.graph.nodes:
        if state_of(node.op, node.inputs):
            raise ValueError(f"{node.origins[0]}: it keeps state, which {node.op.label} updates")
    return _renumbered(without_dead_nodes(without_identities(found.graph)))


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


def _trials(example: dict[str, int]) -> Iterator[dict[str, int]]:
    """Yields sizes for the free axes. Each changes alone, and at last they change together."""
    usual = {name: max(n, 2) for name, n in example.items()}
    usual |= {BATCH: 2} if BATCH in usual else {}
    for name, n in usual.items():
        sizes = (2, 3, 5, 7) if name == BATCH else (n, n + 1, n + 2, 2 * n - 1, 2 * n, 3 * n)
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
    link = _stand_in(model)
    first = _recorded(link, call, arrays)
    graphs = [_checked(first)]
    if made := sorted(dict(link.namedparams()).keys() - dict(model.namedparams()).keys()):
        raise ValueError(f"the model makes {made[0]} in its first call; call it before the export")
    _checked(second := _recorded(link, call, arrays))
    if reason := disagreement(first, second):
        raise ValueError(reason)
    example = {n: x.shape[i] for x, free in zip(arrays, axes, strict=True) for i, n in free.items()}
    tried, taken, failure = [example], [example], None
    for sizes in _trials(example):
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
    full = [len(graph.nodes) == most for graph in graphs]
    _expect_alike(graphs, full)
    for name in example:
        if len({sizes[name] for sizes, kept in zip(taken, full, strict=True) if kept}) < 3:
            said = f" ({failure.escape})" if failure else ""
            raise NotFreeError(f"the model takes too few other sizes of the axis {name!r}{said}")
    return first.structure, [graph for graph, kept in zip(graphs, full, strict=True) if kept]


def _expect_alike(graphs: list[Graph], full: list[bool]) -> None:
    whole = [graph for graph, kept in zip(graphs, full, strict=True) if kept]
    ours, deed = whole[0], "it computes something else at another size of a free axis"
    steps = [_steps(graph) for graph in whole]
    for graph, kept in zip(graphs, full, strict=True):
        theirs = _steps(graph)
        for i, (node, outline, details) in enumerate(steps[0]):
            if i >= len(theirs) or outline != theirs[i][1]:
                raise NotFreeError(f"{node.origins[0]}: {deed}")
            for key, value in () if kept else details.items():
                is_fixed = all(i < len(s) and is_same(value, s[i][2].get(key)) for s in steps)
                if is_fixed and not is_same(value, theirs[i][2].get(key)):
                    raise NotFreeError(f"{node.origins[0]}: {deed}")
        if len(theirs) > len(steps[0]) or (kept and _wiring(graph) != _wiring(ours)):
            raise NotFreeError(f"{graph.nodes[-1].origins[0] if graph.nodes else 'model'}: {deed}")
    if _ranks(graphs[0], graphs[0].outputs) != _ranks(ours, ours.outputs):
        raise NotFreeError("the result has other axes at another size of a free axis")


def _steps(graph: Graph) -> list[tuple[Node, Any, dict[Any, Any]]]:
    """Lists the nodes but for reshapes and broadcasts, with what they read and their settings."""
    sources: dict[int, Any] = {slot: slot for slot in graph.inputs}
    arrays, steps = dict(graph.constants), list[Any]()
    for node in graph.nodes:
        reads = [sources.get(slot) for slot in node.inputs]
        if type(node.op) in (Reshape, BroadcastTo):
            sources[node.outputs[0]] = reads[0]
            arrays[node.outputs[0]] = arrays.get(node.inputs[0])
        else:
            sources |= {slot: (len(steps), i) for i, slot in enumerate(node.outputs)}
            details = settings_of(node.op) | dict(enumerate(map(arrays.get, node.inputs)))
            steps.append((node, (type(node.op), reads, len(node.outputs)), details))
    return steps


def _ranks(graph: Graph, slots: Sequence[int]) -> list[int]:
    return [len(graph.values[slot].shape) for slot in slots]


def _wiring(graph: Graph) -> Any:
    nodes = [(type(node.op), node.inputs, node.outputs) for node in graph.nodes]
    return nodes, graph.outputs, [(len(value.shape), value.dtype) for value in graph.values]
