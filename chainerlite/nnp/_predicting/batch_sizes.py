"""Finds the batch axes of a network's variables, and the sizes of batch that it can take."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from chainerlite.inference._batching import Batcher, Ways, lead_of
from chainerlite.inference._options import Options
from chainerlite.inference._ports import Port
from chainerlite.inference._values import Node
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._graph.graph import Step
from chainerlite.nnp._predicting.model import Model


def batcher_for(model: Model, options: Options) -> Batcher:
    """It tries the user's batch size, and then any that the file fixes."""
    inputs = _ports(model, "input", model.inputs, options.input_nodes)
    outputs = _ports(model, "output", model.outputs, options.output_nodes)
    size, ways = model.graph.batch_size, Ways()
    if inputs:
        (lead := lead_of(inputs)).guess_axis(size)
        is_flexible = lead.axis is not None
        if not is_flexible and len(lead.declared) > 1 and size not in lead.declared:
            lead.axis = 0  # the file was made for a batch, but its batch_size says another
    if inputs and lead.axis is not None:
        if lead.declared and lead.declared[lead.axis] > 0:
            size = lead.declared[lead.axis]
        for port in outputs:
            port.guess_axis(size)
        if all(port.axis is not None for port in outputs):
            reshapes = list(_fixed_reshapes(model))
            if is_flexible and not any(-1 in step.fields["shape"] for step in reshapes):
                ways.append((options.batch_size, False))
            sizes = [size, *(step.fields["shape"][0] for step in reshapes[:1])]
            ways += [(each, True) for each in dict.fromkeys(sizes) if each > 0]
    return Batcher(inputs, outputs, ways, size, options.size_limit)


def _ports(model: Model, direction: str, names: Sequence[str], nodes: Sequence[Node]) -> list[Port]:
    model.graph.expect(names)
    given = {node.key: node for node in nodes}
    shapes = {name: model.graph.variables[name].shape for name in names}
    return [Port(direction, given.get(n) or Node(n), shapes[n], NnpError) for n in names]


def _fixed_reshapes(model: Model) -> Iterator[Step]:
    """Yields the Reshapes of the inputs' data that have no -1 for the batch.

    One like (4, -1) raises no error for another batch size. It mixes the examples.
    """
    graph, reached = model.graph, set(model.inputs)
    for step in graph.part(model.outputs, model.inputs)[0]:
        if reached.isdisjoint(step.inputs):
            continue
        reached.update(step.outputs)
        if step.type == "Reshape" and (shape := step.fields["shape"]) and shape[0] != -1:
            declared = graph.variables[step.outputs[0]].shape
            if (-1, -1) not in zip(shape, declared, strict=False):
                yield step
