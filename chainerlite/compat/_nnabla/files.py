"""``NnpLoader``, which makes a graph of a file's network, and ``save``, which does the reverse."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from chainerlite._errors import expect_choice, expect_count, listed
from chainerlite._io.files import is_path, replacing
from chainerlite.backend._arrays import Shape
from chainerlite.compat._absent import NO_TRAINING
from chainerlite.compat._nnabla import graph, parameters
from chainerlite.compat._nnabla.graph import NdArray, Node, Variable
from chainerlite.nnp import Nnp, NnpError, _saving, _schema
from chainerlite.nnp._errors import blaming, look_up
from chainerlite.nnp._files import nntxt, parameter_files
from chainerlite.nnp._graph import draws
from chainerlite.nnp._graph.graph import Graph, Step
from chainerlite.nnp._limits import expect_room
from chainerlite.nnp._registry import expect_supported
from chainerlite.nnp._schema import Message

_Named = dict[str, Variable]


class NnpNetwork(NamedTuple):
    inputs: _Named
    outputs: _Named
    variables: _Named


class NnpLoader:
    """A file's networks. They share its parameters, and those of no other loader."""

    def __init__(self, filepath: Any, scope: Any = None, extension: str = ".nntxt") -> None:
        self._archive, self._scope = Nnp(filepath), {} if scope is None else scope
        with parameters.parameter_scope("", self._scope):
            parameters.take(self._archive.get_parameters())

    def get_network_names(self) -> list[str]:
        return self._archive.get_network_names()

    def get_network(self, name: str, batch_size: int | None = None) -> NnpNetwork:
        """Builds the graph, and puts its parameters into the current scope."""
        network = self._archive._catalog.graph(name)
        size = network.batch_size if batch_size is None else batch_size
        size = expect_count("get_network", "batch_size", size)
        found: _Named = {}
        with blaming(f"{self._archive}: {network}"):
            expect_supported(network.steps)
            for key in filter(network.users.__contains__, network.variables):
                if key in network.makers:
                    continue
                shape = expect_room(network.shape(key, size), graph.SIZE_LIMIT)
                if network.is_parameter(key):
                    with parameters.parameter_scope("", self._scope):
                        own = parameters.get_parameter(key)
                        found[key] = own or parameters.get_parameter_or_create(key, shape)
                elif (initializer := network.variables[key].initializer)[0]:
                    found[key] = Variable.from_numpy_array(draws.draw(*initializer, shape))
                else:
                    found[key] = Variable(shape)
            for step in network.steps:
                ys = graph.connect(step, [found[key] for key in step.inputs], size, now=False)
                if len(ys) < len(step.outputs):
                    raise NnpError(f"{step} has {len(ys)} outputs, not {len(step.outputs)}")
                found.update(zip(step.outputs, ys, strict=False))
        found = {key: found[key].apply(name=key) for key in network.variables if key in found}
        for key in filter(network.is_parameter, found):
            parameters.set_parameter(key, found[key])
        inputs = {key: found[key] for key in found if network.is_input(key)}
        return NnpNetwork(inputs, {key: found[key] for key in network.ends()}, found)


def save(
    filename: Any,
    contents: Mapping[str, Any],
    include_params: bool = False,
    variable_batch_size: bool = True,
    extension: str = ".nnp",
) -> None:
    """Writes the ``networks`` and ``executors`` of ``contents``, with the parameters they use."""
    extension = (os.path.splitext(filename)[1] if is_path(filename) else "") or extension
    expect_choice("save", "the extension", extension, ".nnp", ".nntxt", ".prototxt")
    if others := sorted(contents.keys() - {"networks", "executors", "global_config"}):
        raise NnpError(f"save: needs networks and executors, got {listed(others)}; {NO_TRAINING}")
    known = {id(x.data): name for name, x in parameters.get_parameters(grad_only=False).items()}
    message = _schema.new_message()
    used: _Named = {}
    with blaming("save: in its contents", KeyError):
        for each in contents["networks"]:
            used |= _write_network(message.network.add(), each, known, variable_batch_size)
        for each in contents.get("executors", ()):
            _write_executor(message, each)
    if extension == ".nnp":
        _saving.write(filename, message, parameters.as_stored(used), {})
        return
    if include_params:
        message.MergeFromString(parameter_files.as_protobuf(parameters.as_stored(used)))
    with replacing(filename) as file:
        file.write(nntxt.written(message).encode())


def _write_network(
    network: Message, given: Mapping[str, Any], known: dict[int, str], is_variable: bool
) -> _Named:
    """Returns its parameters. Beside named inputs, one with values and no name becomes one too."""
    named: _Named = {**given.get("names", {}), **given["outputs"]}
    nodes = graph.nodes_of(given["outputs"].values())
    names = {id(x.data): name for name, x in named.items()}
    if lost := [key for key, x in named.items() if names[id(x.data)] != key]:
        raise NnpError(f"needs one name for each Variable, got another for {listed(lost)}")
    leaves = {id(x.data): x for node in nodes for x in node.inputs if not x.parent}
    unnamed = leaves.keys() - names.keys() if leaves.keys() & names.keys() else set()
    stored = {
        key: x
        for key, x in leaves.items()
        if key in known or (key in unnamed and x.data.array is not None)
    }
    inputs = [x.data for x in (*named.values(), *leaves.values()) if id(x.data) in leaves]
    inputs = [data for data in inputs if id(data) not in stored]
    everything = [x.data for x in leaves.values()] + [y for node in nodes for y in node.results]
    names = {id(x): f"@{given['name']}/{i}" for i, x in enumerate(everything)} | names | known
    steps, shapes = [node.step for node in nodes], {id(x): x.shape for x in everything}
    if is_variable and inputs and inputs[0].shape:
        with contextlib.suppress(NnpError):  # then the script has fixed the batch size
            steps, shapes = _for_any_batch(nodes, inputs, shapes)
    network.name, network.batch_size = given["name"], given["batch_size"]
    for key, shape in shapes.items():
        entry = network.variable.add(
            name=names[key], type="Parameter" if key in stored else "Buffer"
        )
        _schema.assign(entry, "shape", shape)
    for index, (node, step) in enumerate(zip(nodes, steps, strict=True)):
        function = network.function.add(name=f"{step.type}_{index}", type=step.type)
        function.input.extend(names[id(x.data)] for x in node.inputs)
        function.output.extend(names[id(y)] for y in node.results)
        for field, value in step.fields.items():
            _schema.assign(getattr(function, _schema.parameter_fields()[step.type]), field, value)
    return {names[key]: x for key, x in stored.items()}


def _for_any_batch(
    nodes: list[Node], inputs: list[NdArray], shapes: dict[int, Shape]
) -> tuple[list[Step], dict[int, Shape]]:
    """Tries the graph with one more example, and returns it with -1 for the sizes that follow."""
    batch, steps = inputs[0].shape[0], []
    grown = shapes | {id(x): (batch + 1, *x.shape[1:]) for x in inputs if x.shape[:1] == (batch,)}
    for node in nodes:
        step, size = node.step, node.results[0].shape
        is_shaped = step.type in ("Broadcast", "Reshape") or not node.inputs
        if is_shaped and step.fields.get("shape", ())[:1] == (batch,):
            step = step._replace(fields=step.fields | {"shape": (-1, *size[1:])})
        found = graph.output_shapes(step, [grown[id(x.data)] for x in node.inputs], batch + 1)
        if step.type == "Split" and len(found) != len(node.results):
            raise NnpError("the batch is split")
        grown.update(zip(map(id, node.results), found, strict=False))
        steps.append(step)
    return steps, {
        key: tuple(
            -1 if n + 1 == m == batch + 1 else n for n, m in zip(old, grown[key], strict=True)
        )
        for key, old in shapes.items()
    }


def _write_executor(message: Message, given: Mapping[str, Any]) -> None:
    networks = {each.name: each for each in message.network}
    network = Graph(look_up("it", "network", given["network"], networks))
    flags = "no_image_normalization", "num_evaluations", "repeat_evaluation_type"
    executor = message.executor.add(
        name=given["name"], network_name=network.name, **{f: given[f] for f in flags if f in given}
    )
    generators = given.get("generator_variables", [])
    data = given.get("data", [n for n in network.variables if network.is_input(n)])
    network.expect([*data, *generators, *(outputs := given.get("output", network.ends()))])
    for entries, names in (executor.data_variable, data), (executor.output_variable, outputs):
        for name in names:
            entries.add(variable_name=name, data_name=name)
    for name in generators:
        executor.generator_variable.add(variable_name=name, type="Constant")
    for name in filter(network.is_parameter, network.variables):
        executor.parameter_variable.add(variable_name=name)
