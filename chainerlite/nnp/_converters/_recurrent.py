"""RNN, LSTM and GRU, on the op that runs our own recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._autograd.indexing import Permute
from chainerlite._errors import expect_choice
from chainerlite._kernels.packing import Layout
from chainerlite.backend._arrays import Shape, get_array_module
from chainerlite.functions._recurrent import cells
from chainerlite.functions._recurrent.cells import Cell, RecurrentLayer
from chainerlite.nnp._converters._settings import expect_shape
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter


def _weights(
    cell: Cell, features: int, size: Shape, first: Variable, more: Sequence[Variable]
) -> list[tuple[Variable, Variable]]:
    """Returns each direction's matrix and bias. ``size`` is (layers, directions, units)."""
    layers, directions, units = size
    fewest = int(layers > 1)
    if not fewest <= len(more) <= fewest + 1:
        needs = "weight and perhaps bias" if fewest else "at most a bias"
        raise NnpError(f"num_layers {layers} needs {needs} after weight_l0, got {len(more)} inputs")
    gates, biases = ((len(cell.gates),), (4,)) if len(cell.gates) > 1 else ((), ())
    expect_shape("weight_l0", first, (directions, *gates, units, features + units))
    matrices = [*F.separate(first)]
    if fewest:
        shape = (*gates, units, directions * units + units)
        expect_shape("weight", more[0], (layers - 1, directions, *shape))
        matrices += F.separate(F.reshape(more[0], (-1, *shape)))
    shape = (layers, directions, *biases, units)
    bias = more[-1] if more[fewest:] else get_array_module(first).zeros(shape, first.dtype)
    expect_shape("bias", bias, shape)
    return list(zip(matrices, F.separate(F.reshape(bias, (len(matrices), -1, units))), strict=True))


def _fused(cell: Cell, matrix: Variable, bias: Variable) -> tuple[Any, ...]:
    """Returns the weight and the bias for x, and those for h, with the gates in our order."""
    gates, units = len(cell.gates), bias.shape[1]
    if cell.gates != tuple(range(gates)):
        matrix, bias = (Permute()(each, np.array(cell.gates)) for each in (matrix, bias))
    W, U = F.split_axis(F.reshape(matrix, (gates * units, -1)), [matrix.shape[-1] - units], 1)
    lateral = get_array_module(bias).zeros((gates, units), bias.dtype)
    if cell is cells.GRU:  # the fourth bias is the one that the reset gate scales
        bias, lateral = bias[:3], F.concat([lateral[:2], bias[3:]], 0)
    return W, F.flatten(bias), U, F.flatten(lateral)


def _run(
    cell: Cell,
    x: Variable,
    states: Sequence[Variable],
    weights: Sequence[Variable],
    layers: int,
    bidirectional: bool,
    dropout: float,
) -> tuple[Variable, ...]:
    if x.ndim != 3 or states[0].ndim != 4:
        raise NnpError(f"needs x with 3 axes and h with 4, got {x.shape} and {states[0].shape}")
    if layers < 1 or not 0 <= dropout < 1:
        raise NnpError(f"needs num_layers from 1 and dropout in [0, 1), got {layers} and {dropout}")
    (steps, batch, features), directions, units = x.shape, 1 + bidirectional, states[0].shape[-1]
    for name, state in zip("hc", states, strict=False):
        expect_shape(name, state, (layers, directions, batch, units))
    parts = _weights(cell, features, (layers, directions, units), weights[0], weights[1:])
    initial = F.separate(F.reshape(F.stack(states, 2), (len(parts), len(states), batch, units)))
    layout, final = Layout(np.full(steps, batch, np.int64), batch), []
    for first in range(0, len(parts), directions):
        x, ys = F.dropout(x, dropout) if first and dropout else x, []
        for i in range(first, first + directions):
            rows = F.reshape(F.flip(x, 0) if i > first else x, (steps * batch, x.shape[2]))
            y, last = RecurrentLayer(cell, layout)(rows, initial[i], *_fused(cell, *parts[i]))
            y = F.reshape(y, (steps, batch, units))
            ys.append(F.flip(y, 0) if i > first else y)
            final.append(last)
        x = F.concat(ys, 2) if bidirectional else ys[0]
    return x, *F.separate(F.reshape(F.stack(final, 1), (len(states), *states[0].shape)))


@converter("RNN")
def rnn(
    x: Variable,
    h: Variable,
    first: Variable,
    *more: Variable,
    num_layers: int,
    nonlinearity: str,
    dropout: float,
    bidirectional: bool,
    training: bool,
) -> tuple[Variable, ...]:
    expect_choice("RNN", "nonlinearity", nonlinearity, *cells.RNN)
    cell = cells.RNN[nonlinearity]
    return _run(cell, x, [h], [first, *more], num_layers, bidirectional, dropout * training)


@converter("GRU")
def gru(
    x: Variable,
    h: Variable,
    first: Variable,
    *more: Variable,
    num_layers: int,
    dropout: float,
    bidirectional: bool,
    training: bool,
) -> tuple[Variable, ...]:
    return _run(cells.GRU, x, [h], [first, *more], num_layers, bidirectional, dropout * training)


@converter("LSTM")
def lstm(
    x: Variable,
    h: Variable,
    c: Variable,
    first: Variable,
    *more: Variable,
    num_layers: int,
    dropout: float,
    bidirectional: bool,
    training: bool,
) -> tuple[Variable, ...]:
    ratio = dropout * training
    return _run(cells.LSTM, x, [h, c], [first, *more], num_layers, bidirectional, ratio)
