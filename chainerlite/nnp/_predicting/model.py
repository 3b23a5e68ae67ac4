"""Finds the network that a Predictor is to run, and where to cut it."""

from __future__ import annotations

import logging
from typing import NamedTuple

from chainerlite._errors import listed
from chainerlite.inference._options import Options
from chainerlite.nnp._archive import Nnp
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._graph.graph import Graph
from chainerlite.nnp._registry import measures_its_batch
from chainerlite.nnp._running.catalog import Catalog
from chainerlite.nnp._running.cut import cut
from chainerlite.nnp._running.evaluations import Evaluations
from chainerlite.nnp._running.network import Network
from chainerlite.nnp._schema import Message, new_message


class Model(NamedTuple):
    network: Network
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    columns: dict[str, str]  # for each input, its name in a dataset
    evaluations: Evaluations
    catalog: Catalog | None
    executor: Message

    @property
    def graph(self) -> Graph:
        return self.network._graph


def choose(
    options: Options, model: Nnp | Network | None, executor: str | None, network: str | None
) -> Model:
    if not isinstance(model, Nnp | Network | None):
        raise TypeError(f"Predictor: model must be an Nnp or a Network, got {type(model).__name__}")
    if (model is None) == (options.graph is None and options.weights is None):
        got = "neither" if model is None else "both"
        raise ValueError(f"Predictor: needs Options(graph=...) or a model, got {got}")
    if (executor is not None) + (network is not None) + isinstance(model, Network) > 1:
        raise ValueError("Predictor: needs at most one of executor=, network= and a Network")
    inputs, outputs = (
        tuple(node.key for node in nodes) or None
        for nodes in (options.input_nodes, options.output_nodes)
    )
    role = new_message().executor.add()  # one that asks for nothing
    catalog = None
    if not isinstance(model, Network):
        archive = Nnp(options=options | Options(uses_gpu=False)) if model is None else model
        model, role = _from_archive(archive, executor, network, inputs, outputs, role)
        catalog = archive._catalog
    outputs = _selected(outputs or model.outputs, options.output_indexes)
    if inputs is None:
        runner = model._runner
        runner.graph.expect(outputs)
        needed = runner.graph.part(outputs, {*model.inputs, *runner.replaced})[0]
        read = {*outputs, *(name for step in needed for name in step.inputs)}
        inputs = tuple(n for n in model.inputs if n in read and n not in runner.replaced)
    named = {each.variable_name: each.data_name for each in role.data_variable}
    columns = {name: named.get(name) or name for name in inputs}
    chosen = Model(model, inputs, outputs, columns, Evaluations.of(role), catalog, role)
    if role.network_name:
        _tell_of_batch_statistics(role, chosen)
    return chosen


def _tell_of_batch_statistics(executor: Message, model: Model) -> None:
    """It is logged, since a warning would stop the programs that make errors of those."""
    model.graph.expect([*model.inputs, *model.outputs])
    steps = model.graph.part(model.outputs, model.inputs)[0]
    if names := [step.name for step in steps if measures_its_batch(step)]:
        logging.getLogger("chainerlite.nnp").warning(
            "Predictor: executor %r asks for each batch's statistics in %s. The stored ones are "
            "used, so the results differ from nnabla's; Executor.execute does as the file says",
            executor.name,
            listed(names),
        )


def _from_archive(
    archive: Nnp,
    executor: str | None,
    network: str | None,
    inputs: tuple[str, ...] | None,
    outputs: tuple[str, ...] | None,
    no_role: Message,
) -> tuple[Network, Message]:
    catalog = archive._catalog
    executors = catalog.named["executor"].values()
    if executor is None and (network is not None or not executors):
        name = catalog.message("network", network).name
        role = next((each for each in executors if each.network_name == name), no_role)
        return archive.get_network(name, inputs, outputs), role
    role = catalog.message("executor", executor)
    graph = catalog.graph(role.network_name)
    usual = graph.named_by(role.output_variable)
    return catalog.network(graph, cut(graph, [role], inputs, outputs or usual or None)), role


def _selected(outputs: tuple[str, ...], indexes: tuple[int, ...]) -> tuple[str, ...]:
    if not outputs:
        raise NnpError("Predictor: its network has no outputs")
    if indexes and max(indexes) >= len(outputs):
        raise NnpError(
            f"Predictor: output_indexes must be below {len(outputs)}, for the outputs "
            f"{listed(outputs)}, got {max(indexes)}"
        )
    return tuple(outputs[index] for index in indexes) or outputs
