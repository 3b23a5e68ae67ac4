"""Writes the graph behind some Variables in Graphviz's DOT language.

Save the text to a file, and draw it with ``dot -Tpng graph.dot -o graph.png``. In a Trainer, the
extension `DumpGraph` writes such a file.
"""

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
    """The way in which one node of the graph is drawn.

    Args:
        node: A `FunctionNode`, or the `Variable.node` of a variable.
        attribute: A dictionary of DOT attributes, which may replace the label and the shape.
        show_name: Start a variable's label with its name, if it has one.
    """

    def __init__(self, node: Any, attribute: Any = None, show_name: bool = True) -> None:
        self.node, self.id_, is_variable = node, id(node), isinstance(node, VariableNode)
        is_named = is_variable and show_name and node.name is not None
        label = f"{node.name}: {node.label}" if is_named else node.label
        self.attribute = {"label": label, "shape": "oval" if is_variable else "box"}
        self.attribute.update(attribute or {})

    @property
    def label(self) -> str:
        """The node's line of the DOT file."""
        # A name stays text: in a record, braces, bars and angle brackets would draw fields.
        special = r'["\\{}|<>]' if "record" in self.attribute["shape"] else r'["\\]'
        texts = {key: _escaped(value, '"') for key, value in self.attribute.items()}
        texts["label"] = _escaped(self.attribute["label"], special).replace("&", "&amp;")
        return f"{self.id_} [" + ",".join(f'{key}="{text}"' for key, text in texts.items()) + "];"


class ComputationalGraph:
    """A graph of variables and functions, as `build_computational_graph` returns it.

    Args:
        nodes: Each `FunctionNode`, and the `Variable.node` of each variable.
        edges: Pairs of those, as ``(from, to)``.
        variable_style, function_style, rankdir, remove_variable, show_name: How to draw them. See
            `build_computational_graph`.
    """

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
        """Returns the graph as text in the DOT language. ``format`` must be "dot"."""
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
    """Collects all the variables and functions that some outputs were computed from.

    Args:
        outputs: A Variable, or a list of Variables or of the graph's nodes.
        remove_split: Must be True. It is there for old scripts.
        variable_style, function_style: A dictionary of DOT attributes for that kind of node, such
            as ``{"shape": "box"}``. "default" is grey octagons and blue boxes, and None is plain.
        rankdir: The direction of the picture: "TB" for top to bottom, "BT", "LR" or "RL".
        remove_variable: Draw only the functions.
        show_name: Start a variable's label with its name, if it has one.

    Returns:
        A `ComputationalGraph`, whose ``dump()`` gives the text.

    >>> y = F.relu(chainer.Variable(np.ones(3, np.float32), name="x"))
    >>> text = chainer.computational_graph.build_computational_graph([y]).dump()
    >>> 'label="ReLU"' in text, 'label="x: (3), float32"' in text
    (True, True)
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
