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
from chainerlite._kernels import native, normalization
from chainerlite._kernels.convolution_c import NO_RECTIFIER
from chainerlite._kernels.frozen import FrozenConvolution, Rectifier, rectified
from chainerlite._kernels.plans import NOW, Runner
from chainerlite._kernels.symbols import Symbol
from chainerlite._kernels.windows import Window
from chainerlite._trace.graph import Graph, Node
from chainerlite._trace.passes import with_only_fixed_constants, without_dead_nodes
from chainerlite.backend._arrays import Array, ArrayModule, Shape, get_array_module, to_host
from chainerlite.functions._activations.fixed import ClippedReLU, LeakyReLU, ReLU
from chainerlite.functions._connections.convolution_ops import Convolution
from chainerlite.functions._connections.linear import LinearFunction
from chainerlite.functions._normalizations.batch import FixedBatchNormalization

_POINT = Window((1,), (1,), (1,), (1,), (0,), (1,))  # over which a convolution is a linear layer
_WORTH_BLAS = 1 << 14  # weights, where it has wider instructions than the kernels


class Fused:
    """An op that stands for several, on weights that were prepared beforehand."""

    has_effect = is_elementwise = False
    label: str


class FusedNormalization(Fused):
    """A batch normalization that follows no layer, with its scale computed beforehand."""

    label, is_elementwise = "FixedBatchNormalization", True

    def __init__(self, graph: Graph, each: Node) -> None:
        shape, axes = graph.values[each.inputs[0]].shape, each.op.axes
        self._channels = normalization.Channels(shape, axes)
        self._statistics = [a.astype(np.float32) for a in _statistics(graph, each)]
        self._aligned = [1 if axis in axes else n for axis, n in enumerate(shape)]

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        if type(x) is Symbol:
            mean, scale, shift = (each.reshape(self._aligned) for each in self._statistics)
            return (x - mean) * scale + shift
        y = normalization.affine(self._channels.matrix(x), *self._statistics)
        return self._channels.restore(y, np.float32)


@dataclasses.dataclass
class FusedLayer(Fused):
    """A convolution or a linear layer. With no ``window``, it is one that is left to BLAS.

    Attributes:
        order: That of the layer's axes in the result.
        addend_order: That of the addend's axes in the layer.
    """

    label: str
    kernel: Callable[..., Array]
    window: Window | None
    order: Shape
    addend_order: Shape

    def compute(
        self, xp: ArrayModule, x: Array, addend: Array = None, runner: Runner = NOW
    ) -> Array:
        if addend is not None:
            addend = addend.transpose(self.addend_order)
        if self.window is None:
            y = self.kernel(x, addend)
        elif x.ndim == 2:
            addend = None if addend is None else addend[..., None]
            y = self.kernel(x[..., None], self.window, addend, runner)[..., 0]
        else:
            y = self.kernel(x, self.window, addend, runner)
        return y.transpose(self.order)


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
    fixed = with_only_fixed_constants(graph)
    for index, first in enumerate(graph.nodes):
        if nodes[index] is not first or not _has_fixed_weights(fixed, first):
            continue
        if type(first.op) is FixedBatchNormalization:
            op = FusedNormalization(fixed, first)
            nodes[index] = first._replace(op=op, inputs=first.inputs[:1])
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


class _Run:
    """A layer and the ops taken so far: ``rectified(layer(x) * scale + shift + addend)``.

    Transposes may come anywhere, as they do around each layer of a channels-last file.
    """

    def __init__(self, graph: Graph, first: Node) -> None:
        self._graph, self._taken = graph, [first]
        self._W, *bias = (graph.constants[slot] for slot in first.inputs[1:])
        self._xp = xp = get_array_module(self._W)
        self._scale = xp.ones(len(self._W))
        self._shift = bias[0].astype(np.float64) if bias else xp.zeros(len(self._W))
        self._addend: tuple[int, Shape] | None = None  # its slot, and the order of its axes
        self._rectifier = NO_RECTIFIER
        self._order = tuple(range(self._W.ndim))  # of the layer's axes in the result

    @property
    def result(self) -> Any:
        return self._taken[-1].outputs[0]

    def take(self, each: Node) -> bool:
        op = each.op
        if type(op) is Transpose:
            self._order = tuple(self._order[axis] for axis in op.axes)
        elif self._rectifier != NO_RECTIFIER:
            return False
        elif type(op) in (ReLU, ClippedReLU, LeakyReLU):
            self._rectifier = getattr(op, "slope", 0.0), getattr(op, "cap", math.inf)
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
        taken, window = self._taken, self._window()
        inputs, back = taken[0].inputs[:1], self._order
        if self._addend is not None:
            inputs, back = (*inputs, self._addend[0]), self._addend[1]
        label = "+".join(label_of(each.op) for each in taken if type(each.op) is not Transpose)
        origins = tuple(dict.fromkeys(origin for each in taken for origin in each.origins))
        op = FusedLayer(label, self._kernel(window, kernels), window, self._order, back)
        return Node(op, inputs, (self.result,), origins)

    def _window(self) -> Window | None:
        """Returns that of the convolution that computes the layer, or None to leave it to BLAS."""
        first = self._taken[0]
        if type(first.op) is Convolution:
            return first.op.window
        is_fast = native.selected != "baseline" or self._W.size < _WORTH_BLAS
        return _POINT if native.takes(self._W) and is_fast else None

    def _kernel(self, window: Window | None, kernels: MutableMapping[Any, Any]) -> Any:
        groups, rectifier = getattr(self._taken[0].op, "groups", 1), self._rectifier
        parts = (np.ascontiguousarray(to_host(a)) for a in (self._W, self._scale, self._shift))
        digests = [sha256(a.data).digest() for a in parts]
        key = window is None, groups, rectifier, self._W.shape, *digests
        if (kernel := kernels.get(key)) is None:
            scale = self._scale.astype(np.float32).reshape(-1, *[1] * (self._W.ndim - 1))
            W, b = self._W * scale, self._shift.astype(np.float32)
            if window is None:
                kernel = functools.partial(_linear, self._xp.ascontiguousarray(W.T), b, rectifier)
            else:
                filters = W.reshape(*W.shape[:2], *window.ksize)
                kernel = FrozenConvolution(filters, b, groups, rectifier)
            kernels[key] = kernel
        return kernel


def _linear(matrix: Array, b: Array, rectifier: Rectifier, x: Array, addend: Array) -> Array:
    y = x @ matrix
    y += b
    if addend is not None:
        y += addend
    return rectified(y, rectifier)
