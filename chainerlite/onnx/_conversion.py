"""Walks the recordings of a model side by side, and calls the converter of each op."""

from __future__ import annotations

import dataclasses
import importlib
import types
from typing import Any

import numpy as np

from chainerlite._autograd.arithmetic import Add, MatMul
from chainerlite._autograd.op import Derived
from chainerlite._autograd.shaping import Rearrangement
from chainerlite._trace.graph import Graph, Node, is_same, settings_of
from chainerlite._trace.passes import computed
from chainerlite._trace.recorder import Foreign
from chainerlite.backend._arrays import to_host
from chainerlite.functions._activations.fixed import ReLU
from chainerlite.functions._connections.convolution_ops import Convolution, Deconvolution
from chainerlite.functions._connections.linear import LinearFunction
from chainerlite.onnx._builder import Builder, Tensor
from chainerlite.onnx._constants import rebuilt
from chainerlite.onnx._registry import CONVERTERS
from chainerlite.onnx._sizes import NotFreeError, merged

# These get float16 as it is. The others work in float32, as they do here.
_TAKE_HALVES = Add, Convolution, Deconvolution, LinearFunction, MatMul, Rearrangement, ReLU


class Conversion:
    """Fills a builder. ``inputs`` and ``outputs`` are the Tensors at the graph's ends."""

    def __init__(self, graphs: list[Graph], input_names: list[str], output_names: list[str]):
        self.builder = g = Builder()
        self._graphs, self._graph = graphs, graphs[0]
        self._tensors: dict[int, Tensor] = {}
        self._constants: dict[int, Any] = {
            slot: [x.constants[slot] for x in graphs] for slot in graphs[0].constants
        }
        for name in (*input_names, *output_names):
            g._name(name)
        self.inputs = [
            self._define(slot, Tensor(g, name, self._graph.values[slot].dtype))
            for slot, name in zip(self._graph.inputs, input_names, strict=True)
        ]
        for nodes in zip(*(graph.nodes for graph in graphs), strict=True):
            g._origin = nodes[0].origins[0]
            try:
                self._convert(nodes)
            except ValueError as error:
                kind = NotFreeError if isinstance(error, NotFreeError) else ValueError
                raise kind(f"{g._origin}: in {nodes[0].op.label}, {error}") from error
        self.outputs = []
        for y, name in zip(map(self._tensor, self._graph.outputs), output_names, strict=True):
            g._nodes.append(("Identity", [y.name], [name], {}))
            self.outputs.append(dataclasses.replace(y, name=name))

    def _shape(self, slot: int) -> Any:
        return merged([graph.values[slot].shape for graph in self._graphs])

    def _define(self, slot: int, x: Tensor) -> Tensor:
        x = dataclasses.replace(x.astype(self._graph.values[slot].dtype), shape=self._shape(slot))
        self.builder._note_axes(x)
        return self._tensors.setdefault(slot, x)

    def _tensor(self, slot: int) -> Tensor:
        if slot in self._tensors:
            return self._tensors[slot]
        first, *others = arrays = self._constants[slot]
        if not all(is_same(first, each) for each in others):
            return self._define(slot, rebuilt(self.builder, list(map(to_host, arrays))))
        path = self._graph.names.get(slot, "")
        return self._define(slot, self.builder._constant(np.asarray(to_host(first)), path))

    def _folds(self, node: Node, has_converter: bool) -> bool:
        """Weights keep their names, and the file does not grow, unless there is no other way."""
        graph, slots = self._graph, node.inputs
        if node.op.has_effect or isinstance(node.op, Foreign) or {*slots} - self._constants.keys():
            return False
        sizes = [sum(np.prod(graph.values[i].shape) for i in s) for s in (node.outputs, slots)]
        is_fixed = all(is_same(self._constants[i][0], x) for i in slots for x in self._constants[i])
        is_small = is_fixed and sizes[0] <= sizes[1] and graph.names.keys().isdisjoint(slots)
        return is_small or not has_converter

    def _convert(self, nodes: tuple[Node, ...]) -> None:
        node, g = nodes[0], self.builder
        is_wrapped = isinstance(node.op, Derived | Foreign)
        kind = node.op.function if is_wrapped else type(node.op)
        if getattr(kind, "__module__", "").startswith("chainerlite.nnp."):  # a layer above this
            importlib.import_module("chainerlite.nnp._onnx_converters")
        if self._folds(node, kind in CONVERTERS):
            results = [
                computed(graph, each, [self._constants[slot][i] for slot in node.inputs])
                for i, (graph, each) in enumerate(zip(self._graphs, nodes, strict=True))
            ]
            self._constants.update(zip(node.outputs, zip(*results, strict=True), strict=True))
            return
        if kind not in CONVERTERS:
            raise ValueError("it computes what ONNX has no operator for")
        settings = merged([settings_of(each.op) for each in nodes])
        op: Any = object.__new__(kind) if isinstance(kind, type) else types.SimpleNamespace()
        vars(op).update(settings["settings"] if is_wrapped else settings)
        xs = list(map(self._tensor, node.inputs))
        if not isinstance(op, _TAKE_HALVES):
            xs = [x.astype("f") if x.dtype == np.float16 else x for x in xs]
        g.shapes = list(map(self._shape, node.outputs))
        ys = CONVERTERS[kind](g, op, *xs)
        ys = ys if isinstance(ys, tuple | list) else [ys]
        if len(ys) != len(node.outputs) or not all(isinstance(y, Tensor) for y in ys):
            raise ValueError(f"the converter must return {len(node.outputs)} Tensors, got {ys!r}")
        for slot, y in zip(node.outputs, ys, strict=True):
            self._define(slot, y)
