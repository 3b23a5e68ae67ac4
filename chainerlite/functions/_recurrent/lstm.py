"""One step of an LSTM."""

from __future__ import annotations

import math
from typing import Any

from chainerlite._autograd import Op, Operand, Saved, Variable
from chainerlite._autograd.backprop import pull_back
from chainerlite._autograd.indexing import Concat, SplitAxis, separate
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import as_dtype, as_wide
from chainerlite._errors import describe, expect_floats, invalid
from chainerlite._kernels import lstm as kernel
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module
from chainerlite.functions._activations.fixed import sigmoid, tanh


def lstm_formula(c: Operand, a: Operand, i: Operand, f: Operand, o: Operand) -> tuple[Any, Any]:
    c = tanh(a) * sigmoid(i) + sigmoid(f) * c
    return c, sigmoid(o) * tanh(c)


def _by_gate(x: Operand) -> Operand:
    """Returns (example, unit, gate, rest), as the four gates of a unit lie side by side."""
    return x.reshape(len(x), x.shape[1] // 4, 4, math.prod(x.shape[2:]))


def _matrix(a: Array) -> Array:
    contiguous = get_array_module(a).ascontiguousarray(widened(a))
    return contiguous.reshape(len(a), math.prod(a.shape[1:]))


class LSTM(Op):
    check = Op.accept

    def compute(self, xp: ArrayModule, c_prev: Array, x: Array) -> Saved:
        gates, before = _matrix(_by_gate(x).swapaxes(1, 2).copy("C")), _matrix(c_prev)
        c, h = xp.empty(before.shape, before.dtype), xp.empty(before.shape, before.dtype)
        kernel.forward(gates, None, before, c, h)
        ys = tuple(y.reshape(c_prev.shape).astype(x.dtype, copy=False) for y in (c, h))
        return Saved(ys, (gates, c))

    def vjp(self, gy: list[Operand | None], c_prev: Operand, x: Operand, saved: Any) -> Any:
        def formula(c: Variable, x: Variable) -> list[Variable]:
            gates = [gate.reshape(c.shape) for gate in separate(_by_gate(as_wide(x)), 2)]
            return [as_dtype(y, x.dtype) for y in lstm_formula(as_wide(c), *gates)]

        return pull_back(formula, (c_prev, x), gy)

    def fused_vjp(self, gy: list[Array | None], c_prev: Array, x: Array, saved: Any) -> Any:
        xp, (gates, c) = get_array_module(x), saved
        zeros, slopes = xp.zeros_like(c), xp.empty_like(gates)
        gc, gh = (zeros if g is None else _matrix(g) for g in gy)
        gc = gc.copy()
        kernel.backward(gates, _matrix(c_prev), c, gh, zeros, gc, slopes)
        batch, units, _, rest = _by_gate(x).shape
        gx = slopes.reshape(batch, 4, units, rest).swapaxes(1, 2)
        return gc.reshape(c_prev.shape), gx.reshape(x.shape)


def lstm(c_prev: Operand, x: Operand) -> tuple[Variable, Variable]:
    """One step of an LSTM, from the cell state and the inputs of the gates.

    It has no weights: a linear layer makes ``x`` from the step's input and the last ``h``. With the
    cell input ``a`` and the input, forget and output gates ``i``, ``f`` and ``o``::

        c = tanh(a) * sigmoid(i) + sigmoid(f) * c_prev
        h = sigmoid(o) * tanh(c)

    Args:
        c_prev: The cell state, (N, units, ...).
        x: The gates before their activations, ``(N, 4 * units, ...)``. It holds ``a, i, f, o`` of
            the first unit, then those of the second, and so on. It may have fewer rows than
            ``c_prev``, when the last sequences have ended.

    Returns:
        The pair ``(c, h)``. ``c`` has the shape of ``c_prev``, and keeps the rows that ``x`` lacks.
        ``h`` has a row for each row of ``x``.
    """
    cell, gates = operands("lstm", c_prev, x)
    expect_floats("lstm", c_prev=cell, x=gates)
    fits = cell.ndim >= 2 and gates.shape[1:] == (4 * cell.shape[1], *cell.shape[2:])
    if not fits or len(gates) > len(cell):
        needs = "c_prev (N, units, ...) and x (at most N, 4 * units, ...)"
        raise invalid("lstm", needs, describe(c_prev=cell, x=gates))
    if len(gates) == len(cell):
        return LSTM()(c_prev, x)
    running, ended = SplitAxis([len(gates), len(cell) - len(gates)], 0)(c_prev)
    c, h = LSTM()(running, x)
    return Concat(0)(c, ended), h
