"""Writes the graph behind some Variables in Graphviz's DOT language."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from chainerlite import _lazy
from chainerlite._autograd import FunctionNode, Variable
from chainerlite._autograd.variable import VariableNode
from chainerlite._errors import expect_choice

__all__ = ["ComputationalGraph", "DotNode", "build_computational_graph"]

_VARIABLE_STYLE = {"shape": "octagon", "fillcolor": "#E0E0E0", "style": "filled"}
_FUNCTION_STYLE = {"shape": "record", "fillcolor": "#6495ED", "style": "filled"}


def _escaped(text: Any, special: str = r'["\\]') -> str:
    return re.sub(special, r"\\\g<0>", str(text)).replace("\n", r"\n")


class DotNode:
    """How one ``node`` is drawn: with the DOT attributes in ``attribute``, over a label and a
    shape.

    With ``show_name`` a variable's label starts with its name.
    """

    def __init__(self, node: Any, attribute: Any = None, show_name: bool = True) -> None:
        self.node, self.id_, is_variable = node, id(node), isinstance(node, VariableNode)
        is_named = is_variable and show_name and node.name is not None
        label = f"{node.name}: {node.label}" if is_named else node.label
        self.attribute = {"label": label, "shape": "oval" if is_variable else "box"}
        self.attribute.update(attribute or {})

    @property
    def label(self) -> str:
        """The node's line of the file."""
        # A name stays text: in a record, braces, bars and angle brackets would draw fields.
        special = r'["\\{}|<>]' if "record" in self.attribute["shape"] else r'["\\]'
        texts = {key: _escaped(value, '"') for key, value in self.attribute.items()}
        texts["label"] = _escaped(self.attribute["label"], special).replace("&", "&amp;")
        return f"{self.id_} [" + ",".join(f'{key}="{text}"' for key, text in texts.items()) + "];"


class ComputationalGraph:
    """The ``nodes`` and the ``edges``, as (from, to), that `build_computational_graph` found."""

    def __init__(
        self,
        nodes: Iterable[Any],
        edges: Iterable[tuple[Any, Any]],
        variable_style: Any = "default",
        function_style: Any = "default",
        rankdir: str = "TB",
        remove_variable: bool = False,
        show_name: bool = True,
    ) -> None:
        expect_choice("ComputationalGraph", "rankdir", rankdir, "TB", "BT", "LR", "RL")
        self.nodes = list(nodes)
        self.edges = list(edges)
        self.variable_style = _style(variable_style, _VARIABLE_STYLE)
        self.function_style = _style(function_style, _FUNCTION_STYLE)
        self.rankdir = rankdir
        self.remove_variable = remove_variable
        self.show_name = show_name

    def dump(self, format: str = "dot") -> str:
        """Returns the graph as text."""
        if format != "dot":
            raise NotImplementedError(f"dump: the format must be 'dot', got {format!r}")
        nodes, edges = self.nodes, self.edges
        if self.remove_variable:
            nodes = [node for node in nodes if not isinstance(node, VariableNode)]
            edges = [(a.creator_node, b) for a, b in edges if getattr(a, "creator_node", None)]
        lines = [self._drawn(node).label for node in nodes]
        lines += dict.fromkeys(f"{id(a)} -> {id(b)};" for a, b in edges)
        return "\n".join([f"digraph graphname{{rankdir={self.rankdir};", *lines, "}"])

    def _drawn(self, node: Any) -> DotNode:
        style = self.variable_style if isinstance(node, VariableNode) else self.function_style
        return DotNode(node, style, self.show_name)


def _style(given: Any, default: Mapping[str, str]) -> dict[str, Any]:
    return dict(default if given == "default" else given or {})


def build_computational_graph(
    outputs: Any,
    remove_split: bool = True,
    variable_style: Any = "default",
    function_style: Any = "default",
    rankdir: str = "TB",
    remove_variable: bool = False,
    show_name: bool = True,
) -> ComputationalGraph:
    """Returns everything that ``outputs``, a Variable or a list of them, was computed from.

    The styles are dictionaries of DOT attributes. ``remove_variable`` draws only the functions.
    """
    if not remove_split:
        raise ValueError("build_computational_graph: remove_split=False is not supported")
    kinds = Variable | VariableNode | FunctionNode
    given = [outputs] if isinstance(outputs, kinds) else list(outputs)
    for output in given:
        if not isinstance(output, kinds):
            got = type(output).__name__
            raise TypeError(f"build_computational_graph: needs Variables or nodes, got {got}")
    nodes: list[Any] = list(dict.fromkeys(getattr(output, "node", output) for output in given))
    seen, edges = set(nodes), []
    for node in nodes:  # which grows as the walk goes on
        sources = [node.creator_node] if isinstance(node, VariableNode) else node.inputs
        for source in dict.fromkeys(sources):
            if source is not None:
                edges.append((source, node))
                if source not in seen:
                    seen.add(source)
                    nodes.append(source)
    return ComputationalGraph(
        nodes, edges, variable_style, function_style, rankdir, remove_variable, show_name
    )


__getattr__ = _lazy.with_fallback(__name__)
