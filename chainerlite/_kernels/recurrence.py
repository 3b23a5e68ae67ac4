"""Runs one recurrent layer over packed rows, and back again for the gradient.

The inputs of all steps go through one matrix product, and so do the gradients of the weights.
That leaves one small product and the gates for each step.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from chainerlite._kernels import lstm
from chainerlite._kernels.activation import sigmoid_in_place
from chainerlite._kernels.layout import contiguous
from chainerlite._kernels.packing import Layout
from chainerlite._kernels.products import matmul, sum_over
from chainerlite._kernels.ranges import masked
from chainerlite.backend._arrays import Array, get_array_module


class TimeStep(NamedTuple):
    rows: slice  # of the packed input
    before: slice  # the rows of the history that it reads
    after: slice  # and those that it writes


class Recurrence:
    """One run of a layer. It keeps what the gradient needs, and a subclass is the cell.

    ``history`` (state, row, unit) starts with a row of initial state for each sequence, and then
    has one for each packed row. So nothing is copied from one step to the next.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._starts = np.concatenate([[0], layout.batch + layout.offsets])  # of steps, in history

    def _steps(self) -> list[TimeStep]:
        starts, sizes = self._starts.tolist(), self.layout.batch_sizes.tolist()
        firsts = zip(self.layout.offsets.tolist(), starts, starts[1:], sizes, strict=False)
        return [
            TimeStep(slice(row, row + n), slice(before, before + n), slice(after, after + n))
            for row, before, after, n in firsts
        ]

    def forward(
        self, x: Array, state: Array, W: Array, b: Array, U: Array, d: Array
    ) -> tuple[Array, Array]:
        """Returns the output of each row, and the state in which each sequence ends.

        The gates get ``x @ W.T + b`` and ``h @ U.T + d``, where ``h`` is ``state[0]``.
        """
        xp, batch = get_array_module(x), self.layout.batch
        self.xp = xp
        self.gates = matmul(x, W.T, self._input_bias(b, d, len(x)))
        self.history = xp.empty((len(state), batch + len(x), U.shape[1]), x.dtype)
        self.history[:, :batch] = state
        h = self.h = self.history[0]
        transposed = contiguous(U.T)  # a product reads it faster in this order
        for step in self._steps():
            self._step(step, matmul(h[step.before], transposed))
        last = self._starts[self.layout.lengths] + np.arange(batch)
        return h[batch:], self.history.take(xp.asarray(last), 1)

    def backward(
        self, gy: Array, gstate: Array, x: Array, W: Array, U: Array, wants_gx: bool
    ) -> tuple[Array | None, ...]:
        """Returns the gradients of the arguments of `forward`."""
        xp = self.xp
        gy, gstate = xp.ascontiguousarray(gy), gstate.copy("C")
        slopes = xp.empty(self.gates.shape, x.dtype)
        lateral_slopes = self._lateral_slopes(slopes)
        for step in reversed(self._steps()):
            rows = step.rows
            running = gstate[:, : rows.stop - rows.start]
            lateral = lateral_slopes[rows]
            direct = self._step_back(step, gy[rows], running, slopes[rows], lateral)
            gh = matmul(lateral, U)
            running[0] = gh if direct is None else gh + direct
        t, place = self.layout.coordinates
        h_before = self.h.take(xp.asarray(self._starts[t] + place), 0)
        gb = sum_over(slopes, (0,))
        gd = gb if lateral_slopes is slopes else sum_over(lateral_slopes, (0,))
        gx = matmul(slopes, W) if wants_gx else None
        return gx, gstate, matmul(slopes.T, x), gb, matmul(lateral_slopes.T, h_before), gd

    def _input_bias(self, b: Array, d: Array, rows: int) -> Array:
        """Returns what is added to ``x @ W.T``. The cell adds the rest at each step."""
        return b + d

    def _lateral_slopes(self, slopes: Array) -> Array:
        """Returns the array for the gradient of ``h @ U.T + d``."""
        return slopes

    def _step(self, step: TimeStep, lateral: Array) -> None:
        raise NotImplementedError

    def _step_back(
        self, step: TimeStep, gy: Array, gstate: Array, slopes: Array, lateral: Array
    ) -> Array | None:
        """Fills in the slopes, and returns any gradient that reaches ``h`` without passing U."""
        raise NotImplementedError


class TanhRNN(Recurrence):
    def _step(self, step: TimeStep, lateral: Array) -> None:
        self.xp.tanh(self.gates[step.rows] + lateral, out=self.h[step.after])

    def _step_back(
        self, step: TimeStep, gy: Array, gstate: Array, slopes: Array, lateral: Array
    ) -> None:
        h = self.h[step.after]
        self.xp.multiply(gy + gstate[0], 1 - h * h, out=slopes)


class ReluRNN(Recurrence):
    def _step(self, step: TimeStep, lateral: Array) -> None:
        self.xp.maximum(self.gates[step.rows] + lateral, 0, out=self.h[step.after])

    def _step_back(
        self, step: TimeStep, gy: Array, gstate: Array, slopes: Array, lateral: Array
    ) -> None:
        slopes[...] = masked(gy + gstate[0], self.h[step.after] > 0)


class LSTM(Recurrence):
    def _step(self, step: TimeStep, lateral: Array) -> None:
        (rows, before, after), c = step, self.history[1]
        lstm.forward(self.gates[rows], lateral, c[before], c[after], self.h[after])

    def _step_back(
        self, step: TimeStep, gy: Array, gstate: Array, slopes: Array, lateral: Array
    ) -> None:
        (rows, before, after), c = step, self.history[1]
        lstm.backward(self.gates[rows], c[before], c[after], gy, gstate[0], gstate[1], slopes)


class GRU(Recurrence):
    """Its gates are reset, update and candidate. The reset gate scales a lateral sum."""

    def _input_bias(self, b: Array, d: Array, rows: int) -> Array:
        self.d = d
        self.width = n = len(d) // 3
        self.recalled = self.xp.empty((rows, n), d.dtype)  # that sum, for each row
        return b

    def _lateral_slopes(self, slopes: Array) -> Array:
        return self.xp.empty(slopes.shape, slopes.dtype)

    def _thirds(self, a: Array) -> tuple[Array, Array, Array]:
        return a[:, : self.width], a[:, self.width : 2 * self.width], a[:, 2 * self.width :]

    def _step(self, step: TimeStep, lateral: Array) -> None:
        gates, n = self.gates[step.rows], self.width
        lateral += self.d
        switches = gates[:, : 2 * n]
        switches += lateral[:, : 2 * n]
        sigmoid_in_place(switches)
        reset, update, candidate = self._thirds(gates)
        self.recalled[step.rows] = recalled = lateral[:, 2 * n :]
        self.xp.tanh(candidate + reset * recalled, out=candidate)
        self.xp.add(candidate, update * (self.h[step.before] - candidate), out=self.h[step.after])

    def _step_back(
        self, step: TimeStep, gy: Array, gstate: Array, slopes: Array, lateral: Array
    ) -> Array:
        multiply = self.xp.multiply
        reset, update, candidate = self._thirds(self.gates[step.rows])
        g_reset, g_update, g_candidate = self._thirds(slopes)
        g = gy + gstate[0]
        direct = g * update
        multiply(g - direct, 1 - candidate * candidate, out=g_candidate)
        multiply(direct * (1 - update), self.h[step.before] - candidate, out=g_update)
        g_recalled = multiply(g_candidate, reset, out=self._thirds(lateral)[2])
        multiply(g_recalled * (1 - reset), self.recalled[step.rows], out=g_reset)
        lateral[:, : 2 * self.width] = slopes[:, : 2 * self.width]
        return direct
