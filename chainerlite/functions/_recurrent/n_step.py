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
    """Runs LSTM layers over sequences. Returns ``(hy, cy, ys)``: the last states and the outputs.

    Args:
        dropout_ratio: For the input of each layer but the first.
        hx, cx: The first states (layer, sequence, unit), or None for zeros.
        ws, bs: For each layer, eight weights and eight biases. The first four are for the layer's
            input and the rest for ``h``, each in the order input gate, forget gate, cell input,
            output gate.
        xs: A (batch, features) for each step, with batches that never grow, as
            `transpose_sequence` gives them. Or a `PackedSequence`. ``ys`` has the same form.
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
    """`n_step_lstm` in both directions, whose outputs are joined.

    The states, ``ws`` and ``bs`` have two entries for each layer, the forward one first.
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
    """As `n_step_lstm`, with six weights a layer. Returns ``(hy, ys)``.

    With ``Lj(v) = ws[j] @ v + bs[j]``, a step is ``r = sigmoid(L0(x) + L3(h))``,
    ``z = sigmoid(L1(x) + L4(h))`` and ``h = (1 - z) * tanh(L2(x) + r * L5(h)) + z * h``.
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
    """`n_step_gru` in both directions, as in `n_step_bilstm`."""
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
    """As `n_step_gru`, with the step ``h = activation(L0(x) + L1(h))``, for "tanh" or "relu"."""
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
    """`n_step_rnn` in both directions, as in `n_step_bilstm`."""
    refuse_removed("n_step_birnn", removed)
    cell = _plain_cell("n_step_birnn", activation)
    return _Stack("n_step_birnn", cell, 2, n_layers, ws, bs)(dropout_ratio, [hx], xs)
