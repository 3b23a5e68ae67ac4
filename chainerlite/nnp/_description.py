"""Says what some files hold, and what would stop them from running."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence

from chainerlite._errors import listed
from chainerlite._io.console import aligned
from chainerlite.backend._arrays import Shape
from chainerlite.nnp._archive import Nnp
from chainerlite.nnp._data import class_names
from chainerlite.nnp._data.forms import form_of
from chainerlite.nnp._data.images import is_image_shape
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._graph.graph import Graph
from chainerlite.nnp._limits import count_values
from chainerlite.nnp._registry import objections
from chainerlite.nnp._running.catalog import ROLES, Catalog
from chainerlite.nnp._running.cut import cut
from chainerlite.nnp._schema import Message, new_message

_WIDEST = 48  # that a column is padded to, so that one long name does not widen every row


def describe(archive: Nnp, networks: Sequence[str] | None = None) -> Iterator[str]:
    """Yields lines. A name that is not among the file's networks raises before the first."""
    catalog = archive._catalog
    messages = [catalog.message("network", n) for n in networks or archive.get_network_names()]
    stored = {name: catalog.store.array(name).shape for name in catalog.store.names()}
    total = sum(map(math.prod, stored.values()))
    yield (
        f"{archive}: {_counted(len(archive.get_network_names()), 'network')}, "
        f"{_counted(total, 'parameter')} in {_counted(len(stored), 'array')}"
    )
    for kind in ROLES:
        for role in catalog.named[kind].values():
            yield from _role(catalog, kind, role)
    for dataset in catalog.named["dataset"].values():
        yield f"Dataset {dataset.name!r}: {dataset.uri}, in batches of {dataset.batch_size}"
    if names := class_names.in_members(catalog.others):
        yield class_names.class_legend(names)
    for message in messages:
        yield ""
        try:
            graph = catalog.graph(message.name)
        except NnpError as error:
            yield f"Network {message.name!r}: {_counted(len(message.function), 'function')}"
            yield f"  Broken: {error}"
        else:
            yield from _network(catalog, graph, stored)
    if not messages:
        rows = [(name, str(shape), f"{math.prod(shape):,}") for name, shape in stored.items()]
        yield from _table(("Parameter", "Shape", "Values"), rows)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _role(catalog: Catalog, kind: str, role: Message) -> Iterator[str]:
    line = f"{kind.capitalize()} {role.name!r}: network {role.network_name!r}"
    if kind == "executor":
        inputs, outputs = role.data_variable, role.output_variable
        line += f", from {listed(each.variable_name for each in inputs)}"
        line += f" to {listed(each.variable_name for each in outputs)}"
    else:
        line += f", dataset {listed(role.dataset_name)}"
    yield line + (f", solver {role.solver.type!r}" if kind == "optimizer" else "")
    if role.network_name not in catalog.named["network"]:
        yield f"  Missing: the network {role.network_name!r}"
    elif kind != "monitor":
        with contextlib.suppress(NnpError):  # which the network's own lines tell of
            graph = catalog.graph(role.network_name)
            yield from _pixels(catalog, graph, role, graph.named_by(role.data_variable))


def _pixels(catalog: Catalog, graph: Graph, role: Message, names: list[str]) -> Iterator[str]:
    for name in filter(graph.variables.__contains__, names):
        if is_image_shape(shape := graph.variables[name].shape[1:]):
            form = form_of(catalog.options, catalog, graph, name, role, shape)
            how = "divided by 255" if form.scales else "left as they are"
            yield f"  Pixels of images for {name!r} are {how}, since {form.reason}"


def _network(catalog: Catalog, graph: Graph, stored: dict[str, Shape]) -> Iterator[str]:
    used = [name for name in graph.variables if graph.is_parameter(name) and name in graph.users]
    sizes = {name: _size(stored.get(name, graph.variables[name].shape)) for name in used}
    yield (
        f"Network {graph.name!r}: {_counted(len(graph.steps), 'function')}, "
        f"{_counted(sum(sizes.values()), 'parameter')}, batch size {graph.batch_size}"
    )
    inputs = [name for name in graph.variables if graph.is_input(name) and name in graph.users]
    for title, names in ("Inputs", inputs), ("Outputs", graph.ends()):
        yield f"  {title}: {', '.join(f'{n!r} {_shape(graph, n)}' for n in names) or 'none'}"
    if not catalog.roles(*ROLES):
        yield from _pixels(catalog, graph, new_message().executor.add(), inputs)
    rows = []
    for step in graph.steps:
        outputs = ", ".join(step.outputs)
        shapes = ", ".join(_shape(graph, name) for name in step.outputs)
        count = sum(sizes.get(name, 0) for name in set(step.inputs))
        rows.append((step.name, step.type, outputs, shapes, f"{count:,}" if count else ""))
    yield from _table(("Layer", "Type", "Output", "Shape", "Parameters"), rows)
    yield from (
        f"  Unsupported: {line.removeprefix('unsupported ')}" for line in objections(graph.steps)
    )
    if missing := [name for name in used if name not in stored]:
        yield f"  Missing: the parameters {listed(missing)}"
    try:
        catalog.expect_parameters(graph, [name for name in used if name in stored])
        for role in catalog.named["executor"].values():
            if role.network_name == graph.name and not objections(graph.steps):
                cut(graph, [role], None, None)
    except NnpError as error:
        yield f"  Broken: {error}"


def _size(shape: Shape) -> int:
    try:
        return count_values(shape)
    except NnpError:  # it is no shape at all, and so counts as nothing
        return 0


def _shape(graph: Graph, name: str) -> str:
    shape = graph.variables[name].shape
    return f"({', '.join('batch' if n == -1 else str(n) for n in shape)})"


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """The last column has numbers."""
    if rows := list(rows):
        yield from (f"  {line}" for line in aligned([heading, *rows], [-1], _WIDEST))
