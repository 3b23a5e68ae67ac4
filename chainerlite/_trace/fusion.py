"""Merges a convolution or a linear layer with the cheap ops that follow it."""

from __future__ import annotations

import collections
import dataclasses
import functools
import math
from collections.abc import Callable, MutableMapping
from hashlib import sha256
from typing import Any

import numpy as np

from chainerlite._autograd.arithmetic import Add, DivConstant, Mul, MulConstant, Sub
from chainerlite._autograd.shaping import Transpose
from chainerlite._kernels import activation, native, normalization
from chainerlite._kernels.frozen import FrozenConvolution
from chainerlite._kernels.windows import Window
from chainerlite._trace.graph import Graph, Node
from chainerlite._trace.passes import updated_values, without_dead_nodes
from chainerlite.backend._arrays import Array, ArrayModule, Shape, get_array_module, to_host
from chainerlite.functions._activations.fixed import ClippedReLU, ReLU
from chainerlite.functions._connections.convolution_ops import Convolution
from chainerlite.functions._connections.linear import LinearFunction
from chainerlite.functions._normalizations.batch import FixedBatchNormalization

_POINT = Window((1,), (1,), (1,), (1,), (0,), (1,))  # over which a convolution is a linear layer
_WORTH_PACKING = 1 << 14  # weights


class Fused:
    """An op that stands for several, on weights that were prepared beforehand."""

    has_effect = False

    def __init__(self, label: str, function: Callable[..., Array]) -> None:
        self.label, self.function = label, function

    def compute(self, xp: ArrayModule, *arrays: Array) -> Array:
        return self.function(*arrays)


def label_of(op: Any) -> str:
    return op.label if isinstance(op, Fused) else type(op).__name__


def fused(graph: Graph, kernels: MutableMapping[Any, Any]) -> Graph:
    """``kernels`` keeps the merged weights, for graphs of the same model at other shapes."""
    readers = collections.defaultdict(list)
    for index, each in enumerate(graph.nodes):
        for slot in each.inputs:
            readers[slot].append(index)
    for slot in graph.outputs:
        readers[slot].append(-1)  # the caller, who needs the value as it is
    nodes: list[Node | None] = list(graph.nodes)
    state = updated_values(graph)
    fixed = dataclasses.replace(
        graph, constants={slot: x for slot, x in graph.constants.items() if slot not in state}
    )
    for index, first in enumerate(graph.nodes):
        if nodes[index] is not first or not _has_fixed_weights(fixed, first):
            continue
        if type(first.op) is FixedBatchNormalization:
            nodes[index] = _normalizing(fixed, first)
            continue
        run, last = _Run(fixed, first), index
        while len(users := readers[run.result]) == 1 and (following := users[0]) >= 0:
            if nodes[following] is not graph.nodes[following]:
                break  # the other side of a sum has taken it
            if not run.take(graph.nodes[following]):
                break
            nodes[last], last = None, following
        nodes[last] = run.node(kernels)  # by then, the addend has been computed
    return without_dead_nodes(dataclasses.replace(graph, nodes=list(filter(None, nodes))))


def _has_fixed_weights(graph: Graph, each: Node) -> bool:
    return (
        type(each.op) in (Convolution, LinearFunction, FixedBatchNormalization)
        and all(slot in graph.constants for slot in each.inputs[1:])
        and all(math.prod(graph.values[slot].shape) for slot in each.inputs)
        and all(graph.values[slot][1] == np.float32 for slot in each.inputs)
    )


def _statistics(graph: Graph, each: Node) -> tuple[Array, Array, Array]:
    """Returns the mean, the scale and the shift of a batch normalization, flat and as float64."""
    gamma, beta, mean, var = (
        graph.constants[i].astype(np.float64).ravel() for i in each.inputs[1:]
    )
    with np.errstate(all="ignore"):
        return mean, gamma / (var + each.op.eps) ** 0.5, beta


def _normalizing(graph: Graph, each: Node) -> Node:
    """Returns a batch normalization that follows no layer, with its scale computed beforehand."""
    channels = normalization.Channels(graph.values[each.inputs[0]][0], each.op.axes)
    statistics = [a.astype(np.float32) for a in _statistics(graph, each)]

    def normalized(x: Array) -> Array:
        return channels.restore(normalization.affine(channels.matrix(x), *statistics), np.float32)

    return each._replace(op=Fused(label_of(each.op), normalized), inputs=each.inputs[:1])


class _Run:
    """A layer and the ops taken so far: ``clip(layer(x) * scale + shift + addend, 0, cap)``.

    Transposes may come anywhere, as they do around each layer of a channels-last file.
    """

    def __init__(self, graph: Graph, first: Node) -> None:
        self._graph, self._taken = graph, [first]
        self._W, *bias = (graph.constants[slot] for slot in first.inputs[1:])
        self._xp = xp = get_array_module(self._W)
        self._scale = xp.ones(len(self._W))
        self._shift = bias[0].astype(np.float64) if bias else xp.zeros(len(self._W))
        self._addend: tuple[int, Shape] | None = None  # its slot, and the order of its axes
        self._cap: float | None = None
        self._order = tuple(range(self._W.ndim))  # of the layer's axes in the result

    @property
    def result(self) -> Any:
        return self._taken[-1].outputs[0]

    def take(self, each: Node) -> bool:
        op = each.op
        if type(op) is Transpose:
            self._order = tuple(self._order[axis] for axis in op.axes)
        elif self._cap is not None:
            return False
        elif type(op) in (ReLU, ClippedReLU):
            self._cap = getattr(op, "cap", np.inf)
        elif self._addend is not None or not (self._fold(each) or self._add(each)):
            return False
        self._taken.append(each)
        return True

    def _other(self, each: Node) -> int:
        return each.inputs[each.inputs[0] == self.result]

    def _add(self, each: Node) -> bool:
        forms = self._graph.values
        if type(each.op) is not Add or forms[self._other(each)] != forms[self.result]:
            return False
        self._addend = self._other(each), tuple(np.argsort(self._order).tolist())
        return True

    def _fold(self, each: Node) -> bool:
        if (line := self._line(each)) is None:
            return False
        with np.errstate(all="ignore"):
            scale, shift = self._scale * line[0], self._shift * line[0] + line[1]
        # An infinite weight would meet zeros, and give NaN where the separate ops do not.
        if not all(float(abs(a).max()) < 1e30 for a in (scale, shift)):
            return False
        self._scale, self._shift = scale, shift
        return True

    def _line(self, each: Node) -> tuple[Any, Any] | None:
        """Returns the slope and the offset for each channel, if that is all that the op does."""
        op, kind, comes_first = each.op, type(each.op), each.inputs[0] == self.result
        if kind is MulConstant:
            return op.constant, 0
        if kind is DivConstant and op.constant:
            return 1 / op.constant, 0
        if kind is FixedBatchNormalization and _has_fixed_weights(self._graph, each):
            if [axis for axis in range(len(self._order)) if axis not in op.axes] != [self._channel]:
                return None
            mean, scale, shift = _statistics(self._graph, each)
            with np.errstate(all="ignore"):
                return scale, shift - mean * scale
        if kind not in (Add, Sub, Mul) or (values := self._per_channel(self._other(each))) is None:
            return None
        if kind is Sub:
            return (1, -values) if comes_first else (-1, values)
        return (1, values) if kind is Add else (values, 0)

    @property
    def _channel(self) -> int:
        return self._order.index(1)

    def _per_channel(self, slot: int) -> Array | None:
        if (values := self._graph.constants.get(slot)) is None or values.ndim > len(self._order):
            return None
        sizes = enumerate(values.shape, len(self._order) - values.ndim)
        if all(n == 1 or (axis, n) == (self._channel, len(self._W)) for axis, n in sizes):
            return values.astype(np.float64).ravel()
        return None

    def node(self, kernels: MutableMapping[Any, Any]) -> Node:
        first, taken, window = self._taken[0], self._taken, self._window()
        function = self._kernel(window, kernels)
        if window is not None:
            run = _convolved if type(first.op) is Convolution else _packed_linear
            function = functools.partial(run, function, window)
        inputs, back = first.inputs[:1], None
        if self._addend is not None:
            inputs, back = (*inputs, self._addend[0]), self._addend[1]
        cap = None if self._cap == np.inf else self._cap
        if cap is not None or any(map(_moves, (self._order, back))):
            function = functools.partial(_finished, function, back, cap, self._order)
        label = "+".join(label_of(each.op) for each in taken if type(each.op) is not Transpose)
        origins = tuple(dict.fromkeys(origin for each in taken for origin in each.origins))
        return Node(Fused(label, function), inputs, (self.result,), origins)

    def _window(self) -> Window | None:
        """Returns that of the convolution that computes the layer, or None to leave it to BLAS."""
        first = self._taken[0]
        if type(first.op) is Convolution:
            return first.op.window
        # BLAS packs the weights again on every call, unless it has only one row to multiply.
        rows = self._graph.values[first.inputs[0]].shape[0]
        is_worth_it = rows > 1 and self._W.size >= _WORTH_PACKING
        is_fast = native.takes(self._W) and native.selected != "baseline"
        return _POINT if is_worth_it and is_fast else None

    def _kernel(self, window: Window | None, kernels: MutableMapping[Any, Any]) -> Any:
        groups, relu = getattr(self._taken[0].op, "groups", 1), self._cap is not None
        parts = (np.ascontiguousarray(to_host(a)) for a in (self._W, self._scale, self._shift))
        key = window is None, groups, relu, self._W.shape, *[sha256(a.data).digest() for a in parts]
        if (kernel := kernels.get(key)) is None:
            scale = self._scale.astype(np.float32).reshape(-1, *[1] * (self._W.ndim - 1))
            W, b = self._W * scale, self._shift.astype(np.float32)
            if window is None:
                kernel = functools.partial(_linear, self._xp.ascontiguousarray(W.T), b, relu)
            else:
                kernel = FrozenConvolution(W.reshape(*W.shape[:2], *window.ksize), b, groups, relu)
            kernels[key] = kernel
        return kernel


def _moves(order: Shape | None) -> bool:
    return order is not None and order != tuple(range(len(order)))


def _convolved(kernel: FrozenConvolution, window: Window, x: Array, addend: Array = None) -> Array:
    return kernel(x, window, addend)


def _packed_linear(kernel: FrozenConvolution, window: Window, *matrices: Array) -> Array:
    x, *addend = (each[..., None] for each in matrices if each is not None)
    return kernel(x, window, *addend)[..., 0]


def _linear(matrix: Array, b: Array, relu: bool, x: Array, addend: Array = None) -> Array:
    y = x @ matrix
    y += b
    if addend is not None:
        y += addend
    return activation.relu(y) if relu else y


def _finished(
    layer: Callable[..., Array],
    back: Shape | None,
    cap: float | None,
    order: Shape,
    x: Array,
    addend: Array = None,
) -> Array:
    y = layer(x, None if addend is None else addend.transpose(back))
    if cap is not None:
        y.clip(0, cap, out=y)
    return y.transpose(order)
