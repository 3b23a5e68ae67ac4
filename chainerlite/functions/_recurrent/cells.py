"""The kinds of recurrent cell, and the op that runs one over packed rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from chainerlite._autograd import Op, Saved, Variable
from chainerlite._autograd.backprop import pull_back
from chainerlite._autograd.indexing import Concat, SplitAxis, separate
from chainerlite._autograd.shaping import as_dtype, as_wide
from chainerlite._kernels import recurrence
from chainerlite._kernels.packing import Layout
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module
from chainerlite.functions._activations.fixed import relu, sigmoid, tanh
from chainerlite.functions._arrays.joining import split_axis, stack
from chainerlite.functions._connections.linear import linear
from chainerlite.functions._recurrent.lstm import lstm_formula


class Cell(NamedTuple):
    kernel: type[recurrence.Recurrence]
    # The next state, from the share of the gates that x gives, the share that h gives, and state
    formula: Callable[..., Sequence[Variable]]
    gates: tuple[int, ...]  # Chainer's number for each, in the kernel's order
    state_names: tuple[str, ...] = ("hx",)


def _lstm(upward: Variable, lateral: Variable, h: Variable, c: Variable) -> Sequence[Variable]:
    return lstm_formula(c, *split_axis(upward + lateral, 4, 1))[::-1]


def _gru(upward: Variable, lateral: Variable, h: Variable) -> Sequence[Variable]:
    (r_x, z_x, n_x), (r_h, z_h, n_h) = split_axis(upward, 3, 1), split_axis(lateral, 3, 1)
    z = sigmoid(z_x + z_h)
    return [(1 - z) * tanh(n_x + sigmoid(r_x + r_h) * n_h) + z * h]


LSTM = Cell(recurrence.LSTM, _lstm, (2, 0, 1, 3), ("hx", "cx"))
GRU = Cell(recurrence.GRU, _gru, (0, 1, 2))
RNN = {
    "tanh": Cell(recurrence.TanhRNN, lambda upward, lateral, h: [tanh(upward + lateral)], (0,)),
    "relu": Cell(recurrence.ReluRNN, lambda upward, lateral, h: [relu(upward + lateral)], (0,)),
}


class RecurrentLayer(Op):
    """Takes packed rows and a state (state, sequence, unit). Returns the same for the output."""

    check = Op.accept

    def __init__(self, cell: Cell, layout: Layout) -> None:
        self.cell = cell
        self.layout = layout

    def compute(
        self, xp: ArrayModule, x: Array, state: Array, W: Array, b: Array, U: Array, d: Array
    ) -> Saved:
        run = self.cell.kernel(self.layout)
        ys = run.forward(*map(widened, (x, state, W, b, U, d)))
        return Saved(tuple(y.astype(x.dtype, copy=False) for y in ys), run)

    def fused_vjp(self, gy: list[Array | None], x: Array, state: Array, *rest: Any) -> Any:
        W, _, U, _, run = rest
        xp, shapes = get_array_module(x), [(len(x), U.shape[1]), state.shape]
        gy = [
            xp.zeros(shape, x.dtype) if g is None else g
            for g, shape in zip(gy, shapes, strict=True)
        ]
        return run.backward(*map(widened, (*gy, x, W, U)), self._needs_grad[0])

    def vjp(self, gy: Any, x: Any, state: Any, W: Any, b: Any, U: Any, d: Any, saved: Any) -> Any:
        def formula(*inputs: Variable) -> list[Variable]:
            return [as_dtype(y, x.dtype) for y in self._unrolled(*map(as_wide, inputs))]

        return pull_back(formula, (x, state, W, b, U, d), gy)

    def _unrolled(
        self, x: Variable, state: Variable, W: Variable, b: Variable, U: Variable, d: Variable
    ) -> tuple[Variable, Variable]:
        """The same layer in plain ops, which can be differentiated to any order."""
        ys, ended = [], []
        for upward in SplitAxis(self.layout.batch_sizes.tolist(), 0)(linear(x, W, b)):
            state, rest = SplitAxis([len(upward), state.shape[1] - len(upward)], 1)(state)
            parts = separate(state)
            following = self.cell.formula(upward, linear(parts[0], U, d), *parts)
            state = stack(following)
            ys.append(following[0])
            ended.append(rest)
        return Concat(0)(*ys) if ys else state[0, :0], Concat(1)(state, *ended[::-1])
