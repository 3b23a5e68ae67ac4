"""Writes a whole ``.nnp``, with the networks brought up to date with any assigned links."""

from __future__ import annotations

import os
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from chainerlite._autograd import Variable, no_backprop_mode
from chainerlite._io.files import replacing
from chainerlite.backend._arrays import Shape
from chainerlite.backend._devices import CPU
from chainerlite.configuration import using_config
from chainerlite.nnp import _schema
from chainerlite.nnp._call import Call
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._files import nntxt, parameter_files
from chainerlite.nnp._files.parameter_files import Stored
from chainerlite.nnp._graph.graph import Graph, Step
from chainerlite.nnp._limits import expect_room
from chainerlite.nnp._registry import converters, expect_supported
from chainerlite.nnp._running.plan import as_results
from chainerlite.nnp._running.store import Store
from chainerlite.nnp._schema import Message

_COMPARISONS = """AbsoluteError BinaryCrossEntropy BinaryError EpsilonInsensitiveLoss HuberLoss
    KLMultinomial SigmoidCrossEntropy SquaredError Sub2""".split()


def write(
    file: Any, message: Message, parameters: Mapping[str, Stored], others: Mapping[str, bytes]
) -> None:
    members = {"nnp_version.txt": b"0.1\n", "network.nntxt": nntxt.written(message).encode()}
    if parameter_files.unfit_for_hdf5(parameters):
        members["parameter.protobuf"] = parameter_files.as_protobuf(parameters)
    else:
        members["parameter.h5"] = parameter_files.as_hdf5(parameters)
    with replacing(file, durable=True) as out, zipfile.ZipFile(out, "w") as archive:
        for name, data in {**members, **others, **members}.items():
            archive.writestr(name, data)


def rebase(dataset: Message, old: Path | None, new: Path) -> None:
    """Keeps a relative path leading to the dataset, if it led to one."""
    uri = dataset.uri.replace("\\", "/")
    if old and old != new and not os.path.isabs(uri) and uri and os.path.exists(old / uri):
        is_near = old.anchor == new.anchor  # Windows has no relative path to another drive
        dataset.uri = Path(os.path.relpath(old / uri, new) if is_near else old / uri).as_posix()


def follow_links(message: Message, graphs: Mapping[str, Graph], store: Store, limit: int) -> None:
    """Edits the file's message so that it describes the links that users have assigned."""
    for scope in store.replaced & store.layers.keys():
        _expect_savable(scope, store)
    for network in message.network:
        if (graph := graphs.get(network.name)) is None:
            continue  # it is too broken to have shared anything
        with blaming(graph):
            added = _rewire(network, graph, store)
            _reshape(network, store, limit)
        for role in (*message.executor, *message.optimizer):
            if role.network_name == network.name:
                _relist(role, added, store)


def _expect_savable(scope: str, store: Store) -> None:
    link, layer = store.parts[scope], store.layers[scope]
    if type(link) not in layer.kinds:
        raise NnpError(
            f"{scope!r} is a {layer.step.type} in the file, so it needs a "
            f"{layer.kinds[0].__name__}, got a {type(link).__name__}; save_npz takes any link"
        )


def _rewire(network: Message, graph: Graph, store: Store) -> dict[str, str]:
    """Gives functions their links' settings and weights. Maps each new weight to an old one."""
    added: dict[str, str] = {}
    wishes = defaultdict(list)
    for step in graph.steps:
        scope = store.owners.get(step.inputs[1], ("",))[0] if step.inputs[1:] else None
        if scope in store.layers and scope in store.replaced and store.layers[scope].serves(step):
            layer, link = store.layers[scope], store.parts[scope]
            present = [each for each in layer.attributes if getattr(link, each) is not None]
            weights = tuple(store.name_of(scope, each) for each in present)
            with blaming(repr(scope)):
                step = step._replace(
                    inputs=step.inputs[:1] + weights, fields=step.fields | layer.settings(link)
                )
        wishes[step.source].append(step)
    for source, steps in wishes.items():
        function, step = network.function[source], steps[0]
        if all(graph.steps[graph.makers[s.outputs[0]]] is s for s in steps if s.outputs):
            continue
        templates = {tuple(_template(graph, name) for name in s.inputs[1:]) for s in steps}
        if len(templates) > 1 or any(each.fields != step.fields for each in steps):
            raise NnpError(f"the links for the passes of {function.name!r} need to be alike")
        function.input[1:] = templates.pop()
        for name, value in step.fields.items():
            _schema.assign(getattr(function, _schema.parameter_fields()[step.type]), name, value)
        added |= {name: step.inputs[1] for name in step.inputs[1:] if name not in graph.variables}
    for name in added:
        network.variable.add(name=name, type="Parameter")
    used = {name for function in network.function for name in function.input}
    for index, variable in reversed(list(enumerate(network.variable))):
        if variable.name not in used and any(
            _is_gone(n, store) for n in graph.copies(variable.name)
        ):
            del network.variable[index]
    return added


def _template(graph: Graph, name: str) -> str:
    return graph.variables[name].template if name in graph.variables else name


def _is_gone(name: str, store: Store) -> bool:
    return name in store and store.held(name) is None


def _relist(role: Message, added: Mapping[str, str], store: Store) -> None:
    entries = role.parameter_variable
    rates = {each.variable_name: each.learning_rate_multiplier for each in entries}
    for index in reversed(range(len(entries))):
        if _is_gone(entries[index].variable_name, store):
            del entries[index]
    for name, beside in added.items():
        if beside in rates:
            entries.add(variable_name=name, learning_rate_multiplier=rates[beside])


def _reshape(network: Message, store: Store, limit: int) -> None:
    """Declares the parameters' shapes, and finds those that follow by running steps on zeros."""
    graph = Graph(network)
    shapes = {name: each.shape for name, each in graph.variables.items()}
    changed = set()
    for name in filter(graph.is_parameter, graph.variables):
        if _is_gone(name, store):
            raise NnpError(f"it needs {name!r}, which the link that was assigned does not have")
        if name in store and store.is_replaced(name):
            shapes[name] = store.array(name).shape
            changed.add(name)
    for step in graph.steps:
        if changed.isdisjoint(step.inputs):
            continue
        # A target, which comes from the dataset, keeps the shape of what it is compared with.
        first, *others = step.inputs
        for name in filter(graph.is_input, others if step.type in _COMPARISONS else ()):
            if shapes[name] == graph.variables[first].shape:
                shapes[name] = shapes[first]
        try:
            found = _output_shapes(step, [shapes[n] for n in step.inputs], graph.batch_size, limit)
        except NnpError as error:
            if kept := [n for n in others if n in store.owners and not store.is_replaced(n)]:
                scope = store.owners[kept[0]][0]
                raise NnpError(f"{error}; assign a new link to {scope!r} as well") from None
            raise
        for name, shape in zip(step.outputs, found, strict=False):
            old = shapes[name]
            shapes[name] = tuple(
                -1 if old[i : i + 1] == (-1,) and n == graph.batch_size else n
                for i, n in enumerate(shape)
            )
            if shapes[name] != old:
                changed.add(name)
    for variable in network.variable:
        shape, *more = {shapes[name] for name in graph.copies(variable.name)}
        if more:
            raise NnpError(f"{variable.name!r} needs one shape in all passes, got {[shape, *more]}")
        variable.shape.dim[:] = shape


def _output_shapes(step: Step, shapes: Iterable[Shape], batch_size: int, limit: int) -> list[Shape]:
    expect_supported([step])
    sizes = [tuple(batch_size if n == -1 else n for n in shape) for shape in shapes]
    with (
        blaming(f"with the links that were assigned, {step} of {sizes}", Exception),
        using_config("train", False),
        no_backprop_mode(),
        np.errstate(all="ignore"),
    ):
        zeros = [Variable(np.zeros(expect_room(size, limit), np.float32)) for size in sizes]
        results = converters[step.type].run(step, zeros, Call(step, batch_size, CPU, {}, limit))
    return [y.shape for y in as_results(results)]
