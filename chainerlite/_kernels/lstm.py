"""The gates of an LSTM for one step, and their gradient. The caller gives the outputs.

A row of ``gates`` is four blocks: the cell input ``a``, and the input, forget and output gates.
"""

from __future__ import annotations

import numpy as np

from chainerlite._kernels import cuda, native
from chainerlite._kernels.activation import sigmoid_in_place
from chainerlite.backend._arrays import Array

_GATE_INDEXES = "const long long a = i / width * 3 * width + i, n = width;"

_FORWARD = cuda.Kernel(
    "lstm",
    "raw T lateral, bool has_lateral, T c_before, int64 width",
    "raw T gates, T c, T h",
    _GATE_INDEXES
    + """
    Real g[4];
    for (int k = 0; k < 4; k++) {
        const Real sum = Real(gates[a + k * n]) + (has_lateral ? Real(lateral[a + k * n]) : 0);
        g[k] = k ? sigmoid(sum) : tanh(sum);
        gates[a + k * n] = T(g[k]);
    }
    const Real cell = g[0] * g[1] + g[2] * Real(c_before);
    c = T(cell);
    h = T(g[3] * tanh(cell));
    """,
)

_BACKWARD = cuda.Kernel(
    "lstm_gradient",
    "raw T gates, T c_before, T c, T gy, T gh, int64 width",
    "T gc, raw T slopes",
    _GATE_INDEXES
    + """
    const Real input = gates[a], admit = gates[a + n], keep = gates[a + 2 * n];
    const Real emit = gates[a + 3 * n], squashed = tanh(Real(c)), g = Real(gy) + Real(gh);
    const Real cell = Real(gc) + g * emit * (1 - squashed * squashed);
    slopes[a] = T(cell * admit * (1 - input * input));
    slopes[a + n] = T(cell * input * admit * (1 - admit));
    slopes[a + 2 * n] = T(cell * (keep * (1 - keep) * Real(c_before)));
    slopes[a + 3 * n] = T(g * squashed * emit * (1 - emit));
    gc = T(cell * keep);
    """,
)


def _blocks(gates: Array) -> Array:
    return gates.reshape(len(gates), 4, gates.shape[1] // 4).swapaxes(0, 1)


def forward(gates: Array, lateral: Array | None, c_before: Array, c: Array, h: Array) -> None:
    """Turns ``gates + lateral`` into activations in ``gates``, and writes ``c`` and ``h``.

    All the arrays are C-contiguous matrices of one dtype.
    """
    width = c.shape[1]
    if not isinstance(gates, np.ndarray):
        given = lateral is not None
        _FORWARD(lateral if given else c_before, given, c_before, width, gates, c, h)
    elif native.takes(gates, c_before):
        native.library.lstm(width, c_before, c, h, gates, lateral)
    else:
        if lateral is not None:
            gates += lateral
        a, i, f, o = _blocks(gates)
        np.tanh(a, out=a)
        sigmoid_in_place(gates[:, width:])
        np.add(a * i, f * c_before, out=c)
        np.multiply(o, np.tanh(c), out=h)


def backward(
    gates: Array, c_before: Array, c: Array, gy: Array, gh: Array, gc: Array, slopes: Array
) -> None:
    """Takes ``gy + gh`` for the gradient of ``h``, and turns ``gc`` into that of ``c_before``.

    ``slopes`` gets the gradient of the gates before their activation.
    """
    width = c.shape[1]
    if not isinstance(gates, np.ndarray):
        _BACKWARD(gates, c_before, c, gy, gh, width, gc, slopes)
    elif native.takes(gates, c_before, gy):
        native.library.lstm_gradient(width, c_before, c, gy, gh, gc, gates, slopes)
    else:
        (a, i, f, o), (ga, gi, gf, go) = _blocks(gates), _blocks(slopes)
        g, squashed = gy + gh, np.tanh(c)
        gc += g * o * (1 - squashed * squashed)
        np.multiply(gates, 1 - gates, out=slopes)
        np.multiply(gc * i, 1 - a * a, out=ga)
        gi *= gc * a
        gf *= c_before
        gf *= gc
        go *= g * squashed
        gc *= f
