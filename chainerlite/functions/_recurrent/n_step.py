"""Stacks of recurrent layers over whole sequences."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.indexing import Concat, Permute, SplitAxis, separate
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import reshape
from chainerlite._errors import describe, expect_choice, expect_floats, invalid, refuse_removed
from chainerlite._kernels.packing import Layout
from chainerlite.backend._arrays import Array, Shape
from chainerlite.functions._arrays.joining import stack
from chainerlite.functions._noise import dropout
from chainerlite.functions._recurrent import cells
from chainerlite.functions._recurrent.cells import Cell, RecurrentLayer
from chainerlite.functions._recurrent.sequence import joined, layout_of
from chainerlite.utils import _lengths
from chainerlite.utils.rnn import PackedSequence

Weights: TypeAlias = Sequence[Sequence[Operand]]


class _Stack:
    """The weights of all the layers and directions, checked against one another."""

    def __init__(
        self, call: str, cell: Cell, directions: int, n_layers: int, ws: Weights, bs: Weights
    ) -> None:
        self.call, self.cell, self.directions, self.ws, self.bs = call, cell, directions, ws, bs
        if not isinstance(n_layers, int | np.integer) or n_layers < 1:
            raise ValueError(f"{call}: n_layers must be 1 or more, got {n_layers!r}")
        self.count, each = n_layers * directions, 2 * len(cell.gates)
        for name, lists in ("ws", ws), ("bs", bs):
            if (counts := list(map(len, lists))) != [each] * self.count:
                needs = f"{name} to be {self.count} lists of {each}"
                raise invalid(call, needs, f"lists of {counts}")
        (first,) = operands(call, ws[0][0])
        if first.ndim != 2:
            raise invalid(call, "matrices in ws", describe(**{"ws[0][0]": first}))
        self.units, self.features = first.shape

    def _check(self, x: Array, states: dict[str, Operand], batch: int) -> None:
        gates, units = len(self.cell.gates), self.units
        needed: dict[str, tuple[Operand, Shape]] = {
            name: (given, (self.count, batch, units)) for name, given in states.items()
        }
        for i in range(self.count):
            below = self.features if i < self.directions else units * self.directions
            for j in range(2 * gates):
                needed[f"ws[{i}][{j}]"] = self.ws[i][j], (units, below if j < gates else units)
                needed[f"bs[{i}][{j}]"] = self.bs[i][j], (units,)
        for name, (given, shape) in needed.items():
            _, array = operands(self.call, x, given)
            expect_floats(self.call, xs=x, **{name: array})
            if array.shape != shape:
                raise invalid(self.call, f"{name} of shape {shape}", describe(**{name: array}))

    def _rows(self, data: Operand) -> Variable:
        if data.ndim < 2 or math.prod(data.shape[1:]) != self.features:
            needs = f"{self.features} features in each step, for ws[0][0] {self.ws[0][0].shape}"
            error = invalid(self.call, needs, f"steps of shape {data.shape[1:]}")
            raise error if self.cell is cells.GRU else ValueError(str(error))  # as Chainer does
        return reshape(data, (len(data), self.features))

    def _fused(self, index: int) -> list[Variable]:
        """Returns W, b, U and d of one layer, each with all its gates in the kernel's order."""
        gates = self.cell.gates
        return [
            Concat(0)(*[lists[index][first + gate] for gate in gates])
            for first in (0, len(gates))
            for lists in (self.ws, self.bs)
        ]

    def run(
        self, data: Operand, layout: Layout, states: Sequence[Operand | None], ratio: float
    ) -> tuple[tuple[Variable, ...], Variable]:
        """Returns the last states, in the caller's order of sequences, and the packed output."""
        x, named = self._rows(data), dict(zip(self.cell.state_names, states, strict=True))
        self._check(x._array, {k: v for k, v in named.items() if v is not None}, layout.batch)
        shape = self.count, layout.batch, self.units
        state = stack([x._location._full(shape, 0, x.dtype) if s is None else s for s in states])
        if layout.order is not None:
            state = Permute(2)(state, layout.order)
        initial, final = separate(state, 1), []
        mirror = layout.mirrored_rows() if self.directions == 2 else np.arange(0)
        for first in range(0, self.count, self.directions):
            ys = []
            for index in range(first, first + self.directions):
                # Even a ratio of 0 draws its numbers, so that a seed goes on as in Chainer.
                h = dropout(x, ratio) if first else x
                h = Permute()(h, mirror) if index > first else h
                h, last = RecurrentLayer(self.cell, layout)(h, initial[index], *self._fused(index))
                ys.append(Permute()(h, mirror) if index > first else h)
                final.append(last)
            x = Concat(1)(*ys) if len(ys) > 1 else ys[0]
        state = stack(final, 1)
        return separate(state if layout.order is None else Permute(2)(state, layout.places)), x

    def __call__(self, ratio: float, states: Sequence[Operand], xs: Any) -> tuple[Any, ...]:
        if isinstance(xs, PackedSequence):
            final, y = self.run(xs.data, layout_of(self.call, xs), states, ratio)
            return *final, xs._replace(data=y)
        data, sizes = joined(self.call, xs)
        # The state may have rows that no step reaches.
        rows = [given.shape[1] for given in states if getattr(given, "ndim", 0) == 3]
        layout = _lengths.from_batch_sizes(self.call, sizes, max([int(sizes[0]), *rows]))
        final, y = self.run(data, layout, states, ratio)
        return *final, SplitAxis(sizes.tolist(), 0)(y)


def n_step_lstm(
    n_layers: int,
    dropout_ratio: float,
    hx: Operand,
    cx: Operand,
    ws: Weights,
    bs: Weights,
    xs: Any,
    **removed: Any,
) -> tuple[Any, ...]:
    """Runs a stack of LSTM layers over whole sequences.

    The link `NStepLSTM` holds the weights for it, and takes sequences in any order. With
    ``Lj(v) = ws[layer][j] @ v + bs[layer][j]``, a step of a layer is::

        i = sigmoid(L0(x) + L4(h))
        f = sigmoid(L1(x) + L5(h))
        a = tanh(L2(x) + L6(h))
        o = sigmoid(L3(x) + L7(h))
        c = f * c + i * a
        h = o * tanh(c)

    Each layer's ``h`` is the ``x`` of the next. A layer is one node of the graph, however long the
    sequences are. With ``enable_double_backprop`` it is unrolled into plain ops, which is slower.

    Args:
        n_layers: The number of layers.
        dropout_ratio: The ratio of `dropout` on the input of each layer but the first.
        hx, cx: The initial ``h`` and ``c``, each (n_layers, N, units), or None for zeros.
        ws: For each layer, a list of eight matrices (units, units). In the first layer, the first
            four are (units, features).
        bs: For each layer, a list of eight biases (units,).
        xs: For each step, the inputs (batch, features) of the sequences that reach it, longest
            first, as `transpose_sequence` gives them. Or a `PackedSequence`.

    Returns:
        The triple ``(hy, cy, ys)``. ``hy`` and ``cy`` are the states in which each sequence ended,
        (n_layers, N, units). ``ys`` has the last layer's ``h`` at every step, in the form of
        ``xs``.
    """
    refuse_removed("n_step_lstm", removed)
    return _Stack("n_step_lstm", cells.LSTM, 1, n_layers, ws, bs)(dropout_ratio, [hx, cx], xs)


def n_step_bilstm(
    n_layers: int,
    dropout_ratio: float,
    hx: Operand,
    cx: Operand,
    ws: Weights,
    bs: Weights,
    xs: Any,
    **removed: Any,
) -> tuple[Any, ...]:
    """Runs a stack of bidirectional LSTM layers over whole sequences.

    Each layer is two LSTMs of `n_step_lstm`, of which the second reads each sequence from its end.
    Their outputs are joined, so they have ``2 * units`` features. In the states, the weights and
    the biases, entry ``2 * layer`` is the forward LSTM's and the next is the backward one's.

    Args:
        n_layers, dropout_ratio, xs: As in `n_step_lstm`.
        hx, cx: The initial states, each ``(2 * n_layers, N, units)``, or None for zeros.
        ws, bs: ``2 * n_layers`` lists of eight matrices, and of eight biases. After the first
            layer, the first four matrices of a list are ``(units, 2 * units)``.

    Returns:
        The triple ``(hy, cy, ys)``, with the last states in the shape of ``hx`` and the last
        layer's outputs in the form of ``xs``.
    """
    refuse_removed("n_step_bilstm", removed)
    return _Stack("n_step_bilstm", cells.LSTM, 2, n_layers, ws, bs)(dropout_ratio, [hx, cx], xs)


def n_step_gru(
    n_layers: int,
    dropout_ratio: float,
    hx: Operand,
    ws: Weights,
    bs: Weights,
    xs: Any,
    **removed: Any,
) -> tuple[Any, ...]:
    """Runs a stack of gated recurrent layers over whole sequences.

    With ``Lj(v) = ws[layer][j] @ v + bs[layer][j]``, a step of a layer is::

        r = sigmoid(L0(x) + L3(h))
        z = sigmoid(L1(x) + L4(h))
        h = (1 - z) * tanh(L2(x) + r * L5(h)) + z * h

    Args:
        n_layers, dropout_ratio, hx, xs: As in `n_step_lstm`.
        ws: For each layer, a list of six matrices (units, units). In the first layer, the first
            three are (units, features).
        bs: For each layer, a list of six biases (units,).

    Returns:
        The pair ``(hy, ys)``, with the last states (n_layers, N, units) and the last layer's
        outputs in the form of ``xs``.
    """
    refuse_removed("n_step_gru", removed)
    return _Stack("n_step_gru", cells.GRU, 1, n_layers, ws, bs)(dropout_ratio, [hx], xs)


def n_step_bigru(
    n_layers: int,
    dropout_ratio: float,
    hx: Operand,
    ws: Weights,
    bs: Weights,
    xs: Any,
    **removed: Any,
) -> tuple[Any, ...]:
    """Runs the layers of `n_step_gru` in both directions, and joins their outputs.

    Args:
        n_layers, dropout_ratio, hx, xs: As in `n_step_bilstm`.
        ws, bs: ``2 * n_layers`` lists of six matrices, and of six biases, each layer's forward
            direction first. After the first layer, the first three matrices of a list are
            ``(units, 2 * units)``.

    Returns:
        The pair ``(hy, ys)``, with the last states ``(2 * n_layers, N, units)`` and outputs of
        ``2 * units`` features in the form of ``xs``.
    """
    refuse_removed("n_step_bigru", removed)
    return _Stack("n_step_bigru", cells.GRU, 2, n_layers, ws, bs)(dropout_ratio, [hx], xs)


def _plain_cell(call: str, activation: str) -> Cell:
    expect_choice(call, "activation", activation, *cells.RNN)
    return cells.RNN[activation]


def n_step_rnn(
    n_layers: int,
    dropout_ratio: float,
    hx: Operand,
    ws: Weights,
    bs: Weights,
    xs: Any,
    activation: str = "tanh",
    **removed: Any,
) -> tuple[Any, ...]:
    """Runs a stack of plain recurrent layers over whole sequences.

    With a layer's two matrices and two biases, a step is
    ``h = activation(w[0] @ x + b[0] + w[1] @ h + b[1])``.

    Args:
        n_layers, dropout_ratio, hx, xs: As in `n_step_lstm`.
        ws: For each layer, a list of two matrices (units, units). The very first is (units,
            features).
        bs: For each layer, a list of two biases (units,).
        activation: "tanh" or "relu".

    Returns:
        The pair ``(hy, ys)``, with the last states (n_layers, N, units) and the last layer's
        outputs in the form of ``xs``.
    """
    refuse_removed("n_step_rnn", removed)
    cell = _plain_cell("n_step_rnn", activation)
    return _Stack("n_step_rnn", cell, 1, n_layers, ws, bs)(dropout_ratio, [hx], xs)


def n_step_birnn(
    n_layers: int,
    dropout_ratio: float,
    hx: Operand,
    ws: Weights,
    bs: Weights,
    xs: Any,
    activation: str = "tanh",
    **removed: Any,
) -> tuple[Any, ...]:
    """Runs the layers of `n_step_rnn` in both directions, and joins their outputs.

    Args:
        n_layers, dropout_ratio, hx, xs: As in `n_step_bilstm`.
        ws, bs: ``2 * n_layers`` lists of two matrices, and of two biases, each layer's forward
            direction first. After the first layer, the first matrix of a list is
            ``(units, 2 * units)``.
        activation: "tanh" or "relu".

    Returns:
        The pair ``(hy, ys)``, with the last states ``(2 * n_layers, N, units)`` and outputs of
        ``2 * units`` features in the form of ``xs``.
    """
    refuse_removed("n_step_birnn", removed)
    cell = _plain_cell("n_step_birnn", activation)
    return _Stack("n_step_birnn", cell, 2, n_layers, ws, bs)(dropout_ratio, [hx], xs)
