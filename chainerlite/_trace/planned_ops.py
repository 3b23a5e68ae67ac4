"""How each op that is not elementwise goes into a plan of the C kernels.

A rule takes the planner, the op and its arrays, and returns what ``compute`` would.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from chainerlite._autograd.arithmetic import MatMul
from chainerlite._autograd.indexing import GetItem, Separate, SplitAxis
from chainerlite._autograd.shaping import Cast, Reshape, Transpose
from chainerlite._autograd.summation import BroadcastTo, Mean, Sum
from chainerlite._kernels import (
    convolution,
    convolution_c,
    native,
    normalization,
    pooling,
    products,
    softmax,
)
from chainerlite._kernels.plans import Planner
from chainerlite._kernels.symbols import Symbol
from chainerlite._kernels.windows import channels_first
from chainerlite._kernels.windows_c import images, tables
from chainerlite._trace.fusion import FusedLayer
from chainerlite._trace.graph import Graph, Node
from chainerlite.functions._activations.fixed import LogSoftmax, Softmax
from chainerlite.functions._connections.convolution_ops import Deconvolution
from chainerlite.functions._normalizations.per_example import LayerNormalization
from chainerlite.functions._poolings.windows import AveragePooling, MaxPoolingND, SumPooling

Rule = Callable[..., Any]
Condition = Callable[[Graph, Node], bool]

_RULES: dict[type, tuple[Rule, Condition]] = {}
VIEWS = Reshape, Transpose, Cast, GetItem, SplitAxis, Separate, BroadcastTo


def rule_for(graph: Graph, node: Node) -> Rule | None:
    rule, holds = _RULES.get(type(node.op), (None, None))
    return rule if holds is not None and holds(graph, node) else None


def _rule(*kinds: type, when: Condition = lambda graph, node: True) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(kinds, (rule, when)))
        return rule

    return register


@_rule(Transpose, Cast, SplitAxis, Separate, BroadcastTo)
def _view(planner: Planner, op: Any, x: ndarray) -> Any:
    return op.compute(np, x)


@_rule(Reshape)
def _reshape(planner: Planner, op: Any, x: ndarray) -> ndarray:
    y = x.reshape(op.shape)
    return y if planner.buffer_of(y) else planner.contiguous(x).reshape(op.shape)


def _goes_forward(graph: Graph, node: Node) -> bool:
    steps = (each.step or 1 for each in node.op.slices if type(each) is slice)
    is_basic = all(type(each) in (slice, int) or each in (None, ...) for each in node.op.slices)
    return len(node.inputs) == 1 and is_basic and all(step > 0 for step in steps)


@_rule(GetItem, when=_goes_forward)
def _part(planner: Planner, op: Any, x: ndarray) -> ndarray:
    return x[op.slices if ... in op.slices else (*op.slices, ...)]  # a view, even of one element


@_rule(FusedLayer, when=lambda graph, node: node.op.window is not None)
def _layer(planner: Planner, op: Any, *arrays: ndarray) -> ndarray:
    return op.compute(np, *arrays, runner=planner)


def _goes_directly(graph: Graph, node: Node) -> bool:
    if not all(slot in graph.constants for slot in node.inputs[1:]):
        return False
    W = graph.constants[node.inputs[1]]
    return convolution.goes_directly(W, node.op.window, node.op.groups)


@_rule(Deconvolution, when=_goes_directly)
def _deconvolution(planner: Planner, op: Any, x: ndarray, W: ndarray, b: Any = None) -> ndarray:
    return channels_first(convolution_c.input_gradient(x, W, b, op.window, op.groups, planner))


@_rule(MatMul, when=lambda graph, node: native.selected != "baseline")
def _product(planner: Planner, op: Any, a: ndarray, b: ndarray) -> ndarray:
    return products.product_in_c(a, b, None, planner)


@_rule(MaxPoolingND, when=lambda graph, node: not node.op.return_indices)
def _maxima(planner: Planner, op: Any, x: ndarray) -> ndarray:
    y = planner.empty((len(x), *op.window.out_size, x.shape[1]))
    planner.call("max_pool", *images(x, planner), *tables(op.window), y, None)
    return channels_first(y)


@_rule(SumPooling, AveragePooling)
def _window_sums(planner: Planner, op: Any, x: ndarray) -> ndarray:
    divisor = op.divisors()
    y = pooling.sums_in_c(x, op.window, divisor if isinstance(divisor, int) else 1, planner)
    planner.call("all_finite", y)  # or else a sum may have overflowed where its mean would not
    if not isinstance(divisor, int):
        y = planner.evaluate(Symbol.of(y) / divisor.astype(np.float32))
    return channels_first(y)


@_rule(Sum, Mean)
def _sums(planner: Planner, op: Any, x: ndarray) -> ndarray:
    count = math.prod([x.shape[axis] for axis in op.axis])
    if (y := products.sums_in_c(x, op.axis, planner)) is None:
        kept = [axis for axis in range(x.ndim) if axis not in op.axis]
        y = planner.empty(tuple([1 if i in op.axis else n for i, n in enumerate(x.shape)]))
        planner.call("row_sums", count, planner.contiguous(x.transpose(*kept, *op.axis)), y)
    planner.call("all_finite", y.ravel("K"))
    if type(op) is Mean:
        y = planner.evaluate(Symbol.of(y) / count)
    return y if op.keepdims else y.squeeze(op.axis)


@_rule(Softmax, LogSoftmax, when=lambda graph, node: len(node.op.axis) == 1)
def _softmax(planner: Planner, op: Any, x: ndarray) -> ndarray:
    return softmax.by_rows(op.axis[0], type(op) is LogSoftmax, x, runner=planner)


@_rule(LayerNormalization)
def _layer_normalization(planner: Planner, op: Any, *arrays: ndarray) -> ndarray:
    x, gamma, beta = arrays
    return normalization.normalize_rows(x, gamma, beta, op.eps, planner)[0]
