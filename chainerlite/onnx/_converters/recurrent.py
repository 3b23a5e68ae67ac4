"""Converters for recurrent layers and packed sequences."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._kernels import recurrence
from chainerlite.functions._recurrent.cells import RecurrentLayer
from chainerlite.functions._recurrent.lstm import LSTM
from chainerlite.functions._recurrent.sequence import Pack, Unpack
from chainerlite.onnx._builder import Builder, Tensor
from chainerlite.onnx._converters.arrays import transposed
from chainerlite.onnx._registry import converter
from chainerlite.onnx._sizes import Grid

# ONNX's operator, the places of its gates among ours, and its attributes
_CELLS: dict[Any, tuple[str, list[int], dict[str, Any]]] = {
    recurrence.LSTM: ("LSTM", [1, 3, 2, 0], {}),
    recurrence.GRU: ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    recurrence.TanhRNN: ("RNN", [0], {"activations": ["Tanh"]}),
    recurrence.ReluRNN: ("RNN", [0], {"activations": ["Relu"]}),
}


@converter(LSTM)
def lstm(g: Builder, op: Any, c: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    gates = g.reshape(x, (*c.shape[:2], 4, *c.shape[2:]))
    a, i, f, o = (g("Gather", gates, np.array(k, np.int64), axis=2) for k in range(4))
    c = g("Tanh", a) * g("Sigmoid", i) + g("Sigmoid", f) * c
    return c, g("Sigmoid", o) * g("Tanh", c)


@converter(RecurrentLayer)
def recurrent_layer(g: Builder, op: Any, x: Tensor, state: Tensor, *weights: Tensor) -> Any:
    (kind, gates, settings), layout = _CELLS[op.cell.kernel], op.layout
    count, batch, units = state.shape
    order = (np.array(gates, np.int64)[:, None] * units + np.arange(units)).reshape(1, -1)
    W, b, U, d = (g("Gather", each, order) for each in weights)
    if isinstance(layout, Grid):
        steps, lengths = g.reshape(x, (*layout, x.shape[1])), None
    else:
        places = np.zeros((len(layout.batch_sizes), batch), np.int64)
        places[layout.coordinates] = np.arange(x.shape[0])
        steps, lengths = g("Gather", x, places), layout.lengths.astype(np.int32)
    first = g("Split", state, [1] * count, outputs=count)
    inputs = steps, W, U, g("Concat", b, d, axis=1), lengths, *first
    y, *last = g(kind, *inputs, hidden_size=units, outputs=1 + count, **settings)
    final = g("Concat", *last, axis=0)
    if lengths is None:
        return g.reshape(y, g.shapes[0]), final
    rows = g("GatherND", g("Squeeze", y, [1]), np.stack(layout.coordinates, 1))
    return rows, g("Where", lengths[:, None] > 0, final, state)


def _swapped(g: Builder, x: Tensor, ndim: int, batch_first: bool) -> Tensor:
    return transposed(g, x, [1, 0, *range(2, ndim)]) if batch_first else x


@converter(Pack)
def pack(g: Builder, op: Any, x: Tensor) -> Tensor:
    if not isinstance(op.layout, Grid):
        return g("GatherND", x, np.stack(op.layout.padded_index(op.batch_first), 1))
    steps = _swapped(g, x, x.ndim, op.batch_first)
    if op.layout.steps != x.shape[op.batch_first]:
        steps = g("Slice", steps, [0], [op.layout.steps])
    return g.reshape(steps, g.shapes[0])


@converter(Unpack)
def unpack(g: Builder, op: Any, x: Tensor) -> Tensor:
    fill = np.asarray(op.padding, x.dtype)
    if not isinstance(op.layout, Grid):
        places = np.stack(op.layout.padded_index(op.batch_first), 1)
        return g("ScatterND", g("Expand", fill, g.shapes[0]), places, x)
    steps = g.reshape(x, (*op.layout, *x.shape[1:]))
    if op.length != op.layout.steps:
        steps = g("Pad", steps, [0, op.length - op.layout.steps], fill, [0])
    return _swapped(g, steps, x.ndim + 1, op.batch_first)
