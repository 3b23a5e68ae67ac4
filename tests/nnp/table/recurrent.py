"""Stacks of recurrent layers."""

from tests.nnp.table.row import Row

STEPS, BATCH, FEATURES, UNITS = 4, 2, 5, 3


def stack(kind, layers, directions, bias, **fields):
    gates = {"RNN": (), "GRU": (3,), "LSTM": (4,)}[kind]
    states = [(layers, directions, BATCH, UNITS)] * (2 if kind == "LSTM" else 1)
    weights = [(directions, *gates, UNITS, FEATURES + UNITS)]
    weights += [(layers - 1, directions, *gates, UNITS, (directions + 1) * UNITS)] * (layers > 1)
    weights += [(layers, directions, *[4] * len(gates), UNITS)] * bias
    fields = {"num_layers": layers, "bidirectional": directions == 2, "training": True} | fields
    return Row(kind, (STEPS, BATCH, FEATURES), *states, *weights, outputs=len(states) + 1, **fields)


ROWS = [
    row
    for kind, fields in [
        ("RNN", {"nonlinearity": "tanh"}),
        ("RNN", {"nonlinearity": "relu"}),
        ("GRU", {}),
        ("LSTM", {}),
    ]
    for row in [
        stack(kind, 1, 1, True, **fields),
        stack(kind, 3, 2, True, **fields),
        stack(kind, 2, 1, False, training=False, dropout=0.5, grads=(), **fields),
    ]
]
