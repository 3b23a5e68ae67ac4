"""A trace as plain data. Values are known by their numbers."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chainerlite._autograd import Variable
from chainerlite.backend._arrays import Array, Shape, is_array, on_its_device, to_host
from chainerlite.backend._devices import Device

# What an op has as a node of the autograd graph. Its other attributes are its settings.
GRAPH_FIELDS = frozenset("inputs outputs rank stack _serial _retained _saved".split())
_NOT_SETTINGS = GRAPH_FIELDS | {"_needs_grad", "_is_multi_output", "_is_direct"}


class Value(NamedTuple):
    shape: Shape
    dtype: np.dtype
    device: Device


class Origin(NamedTuple):
    """Where an op was applied."""

    name: str = ""  # the path of a link, or the name of a function in a file
    kind: str = ""  # the link's class, or that function's type
    line: str = ""  # the file and the line of the user's code

    def __str__(self) -> str:
        where = f"{self.kind} {self.name!r}" if self.name else self.kind
        return ", at ".join(filter(None, [where, self.line]))


class Node(NamedTuple):
    """An op that is in no autograd graph. It has several ``origins`` once others are fused in."""

    op: Any
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    origins: tuple[Origin, ...]


@dataclasses.dataclass(frozen=True)
class Graph:
    """The nodes are in the order of their application.

    Attributes:
        constants: The arrays that came from no input and no op, with those of the parameters.
        parameters: Those of them that came in a Variable.
        names: The paths of those that a link holds.
    """

    values: list[Value]
    nodes: list[Node]
    inputs: list[int]
    outputs: list[int]
    constants: dict[int, Array]
    parameters: dict[int, Variable]
    names: dict[int, str]


def settings_of(op: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(op).items() if name not in _NOT_SETTINGS}


def state_of(op: Any, inputs: Sequence[Any]) -> Sequence[Any]:
    """Returns those of an op's inputs that it may update."""
    return inputs[op.differentiable :] if op.has_effect and op.differentiable else ()


@on_its_device
def with_a_copy(array: Array) -> tuple[Array, Array]:
    return array, array.copy()


def is_same(a: Any, b: Any) -> bool:
    """Compares settings or constants, which may hold arrays."""
    if a is b or type(a) is not type(b):
        return a is b
    if is_array(a):
        return (
            a.dtype == b.dtype
            and a.shape == b.shape
            and to_host(a).tobytes() == to_host(b).tobytes()
        )
    if isinstance(a, dict):
        return a.keys() == b.keys() and is_same([*a.values()], [b[key] for key in a])
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(is_same, a, b))
    if isinstance(a, functools.partial):
        return is_same((a.func, a.args, a.keywords), (b.func, b.args, b.keywords))
    if hasattr(a, "__dict__") and not callable(a):
        fields = ({k: v for k, v in vars(x).items() if not _is_cached(x, k)} for x in (a, b))
        return is_same(*fields)
    return bool(a == b) or (a != a and b != b)


def _is_cached(holder: Any, name: str) -> bool:
    return isinstance(getattr(type(holder), name, None), functools.cached_property)


def first_difference(a: Graph, b: Graph) -> Origin | None:
    """Returns where two graphs begin to compute something else, or None if they never do."""

    def described(graph: Graph, node: Node) -> Any:
        values = [(graph.values[i][:2], graph.constants.get(i)) for i in node.inputs]
        return type(node.op), settings_of(node.op), node.inputs, node.outputs, values

    for ours, theirs in zip(a.nodes, b.nodes, strict=False):
        if not is_same(described(a, ours), described(b, theirs)):
            return ours.origins[0]
    if rest := a.nodes[len(b.nodes) :] + b.nodes[len(a.nodes) :]:
        return rest[0].origins[0]
    returned = ([(i, graph.constants.get(i)) for i in graph.outputs] for graph in (a, b))
    return None if is_same(*returned) else Origin(kind="its result")
