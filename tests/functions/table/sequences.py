"""Packing, embedding and recurrent layers."""

import itertools

import numpy as np

from chainerlite import functions as F
from chainerlite.utils.type_check import InvalidType
from tests.functions.table.row import Error, Row, labels, ones


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def packed(sequences):
    sequences = sorted(sequences, key=len, reverse=True)
    return np.array([x[t] for t in range(len(sequences[0])) for x in sequences if t < len(x)])


def padded(sequences, length, padding):
    y = np.full((len(sequences), length, *sequences[0].shape[1:]), float(padding))
    for row, x in zip(y, sequences, strict=True):
        row[: len(x)] = x
    return y


def packing(shape, lengths, **options):
    def reference(x):
        x = x if options.get("batch_first") else x.swapaxes(0, 1)
        return packed([row[:n] for row, n in zip(x, lengths, strict=True)])

    def call(F, x):
        return F.pack_padded_sequence(x, lengths, **options).data

    return Row("pack_padded_sequence", [shape], reference, call=call)


def unpacking(lengths, rest, **options):
    order = np.argsort([-n for n in lengths], kind="stable")
    sizes = [sum(n > t for n in lengths) for t in range(max(lengths))]

    def reference(data):
        steps = np.split(data, np.cumsum(sizes)[:-1])
        length = options.get("total_length", len(sizes))
        y = padded(
            steps + [data[:0]] * (length - len(steps)),
            len(lengths),
            options.get("padding_value", 0),
        )
        y = y[:, np.argsort(order)]
        return y.swapaxes(0, 1) if options.get("batch_first") else y

    def call(F, data):
        return F.pad_packed_sequence(F.PackedSequence(data, sizes, order), **options)[0]

    return Row("pad_packed_sequence", [(sum(lengths), *rest)], reference, call=call)


def of_list(name, shapes, reference, **options):
    def call(F, *xs):
        y = getattr(F, name)(xs, **options)
        return y.data if name == "pack_sequence" else y

    return Row(name, shapes, lambda *xs: reference(xs), call=call)


def transposed(xs):
    return tuple(np.array([x[t] for x in xs if t < len(x)]) for t in range(len(xs[0])))


def lstm(c, x):
    a, i, f, o = (x[:, k::4] for k in range(4))
    updated = np.tanh(a) * sigmoid(i) + sigmoid(f) * c[: len(x)]
    return np.concatenate([updated, c[len(x) :]]), sigmoid(o) * np.tanh(updated)


def lstm_cell(z, h, c):
    c = sigmoid(z[1] + z[5]) * c + sigmoid(z[0] + z[4]) * np.tanh(z[2] + z[6])
    return sigmoid(z[3] + z[7]) * np.tanh(c), c


def gru_cell(z, h):
    update = sigmoid(z[1] + z[4])
    return ((1 - update) * np.tanh(z[2] + sigmoid(z[0] + z[3]) * z[5]) + update * h,)


CELLS = {  # a step of one sequence, the number of weights, and the number of states
    "lstm": (lstm_cell, 8, 2),
    "gru": (gru_cell, 6, 1),
    "tanh": (lambda z, h: (np.tanh(z[0] + z[1]),), 2, 1),
    "relu": (lambda z, h: (np.maximum(z[0] + z[1], 0),), 2, 1),
}


def recurrent(kind, directions, states, ws, bs, sequences):
    """Runs each sequence alone, one vector at a time. Returns the last states and the outputs."""
    cell, count, _ = CELLS[kind]
    states, outputs = np.array(states), []
    for b, xs in enumerate(sequences):
        for first in range(0, len(ws), directions):
            ys = np.zeros((len(xs), directions, states.shape[-1]))
            for way, layer in enumerate(range(first, first + directions)):
                for t in range(len(xs))[:: -1 if way else 1]:
                    sources = [xs[t]] * (count // 2) + [states[0, layer, b]] * (count // 2)
                    z = [w @ v + d for w, v, d in zip(ws[layer], sources, bs[layer], strict=True)]
                    states[:, layer, b] = cell(z, *states[:, layer, b])
                    ys[t, way] = states[0, layer, b]
            xs = ys.reshape(len(xs), directions * states.shape[-1])
        outputs.append(xs)
    return list(states), outputs


def n_step(name, kind, layers, sizes, batch, features=3, units=2):
    """The inputs are the states, then each layer's W, U and biases stacked, then the rows."""
    _, count, state_count = CELLS[kind]
    directions, half = 2 if "_bi" in name else 1, count // 2
    shapes = [(layers * directions, batch, units)] * state_count
    for layer in range(layers * directions):
        below = features if layer < directions else units * directions
        shapes += [(half, units, below), (half, units, units), (count, units)]
    edges = np.cumsum([0, *sizes])

    def arranged(*inputs):
        *weights, rows = inputs[state_count:]
        ws = [[*W * 0.5, *U * 0.5] for W, U in zip(weights[::3], weights[1::3], strict=True)]
        steps = [rows[start:stop] for start, stop in itertools.pairwise(edges)]
        return inputs[:state_count], ws, [list(b) for b in weights[2::3]], steps

    def reference(*inputs):
        states, ws, bs, steps = arranged(*inputs)
        sequences = [[x[b] for x in steps if b < len(x)] for b in range(batch)]
        final, ys = recurrent(kind, directions, states, ws, bs, sequences)
        return *final, packed(ys)

    def call(F, *inputs):
        states, ws, bs, steps = arranged(*inputs)
        options = {"activation": kind} if "rnn" in name else {}
        *final, ys = getattr(F, name)(layers, 0.0, *states, ws, bs, steps, **options)
        return *final, F.concat(ys, 0)

    return Row(name, [*shapes, (sum(sizes), features)], reference, call=call)


IDS = labels(2, 0, -1, 2, 3, -1).reshape(2, 3)
ROWS = [
    packing((4, 3, 2), [3, 3, 1]),
    packing((3, 4), [1, 0, 4], batch_first=True, enforce_sorted=False),
    unpacking([3, 1, 1], (2, 2)),
    unpacking([1, 0, 3], (), batch_first=True, padding_value=-1, total_length=5),
    of_list("pack_sequence", [(3, 2), (1, 2)], packed),
    of_list("pack_sequence", [(1,), (0,), (3,), (1,)], packed, enforce_sorted=False),
    of_list("pad_sequence", [(1, 2), (3, 2), (0, 2)], lambda xs: padded(xs, 3, 0)),
    of_list("pad_sequence", [(2,), (1,)], lambda xs: padded(xs, 4, -1), length=4, padding=-1),
    of_list("transpose_sequence", [(3, 2), (3, 2), (1, 2), (0, 2)], transposed),
    Row("embed_id", [abs(IDS), (4, 2)], lambda x, W: W[x]),
    Row("embed_id", [IDS, (4, 2)], lambda x, W: W[x] * (x != -1)[..., None], ignore_label=-1),
    Row("embed_id", [abs(IDS), (4, 1)], lambda x, W: W[x] * (x != 2)[..., None], ignore_label=2),
    Row("embed_id", [labels(), (4, 2)], lambda x, W: W[x], unlike_chainer="its gradient fails"),
    Row("lstm", [(2, 3), (2, 12)], lstm),
    Row("lstm", [(3, 2, 3), (2, 8, 3)], lstm),
    Row("lstm", [(2, 1), (0, 4)], lstm),
    Row("lstm", [(2, 1), (2, 4)], lambda *a: lstm(*a)[0], call=lambda F, *a: F.lstm(*a)[0]),
    Row("lstm", [(2, 1), (2, 4)], lambda *a: lstm(*a)[1], call=lambda F, *a: F.lstm(*a)[1]),
    n_step("n_step_lstm", "lstm", 2, [3, 2, 2], 3),
    n_step("n_step_bilstm", "lstm", 1, [2, 1, 0], 3),
    n_step("n_step_gru", "gru", 1, [2, 2, 1], 3),
    n_step("n_step_bigru", "gru", 2, [2, 1], 2),
    n_step("n_step_rnn", "tanh", 1, [1], 1),
    n_step("n_step_rnn", "relu", 2, [2, 2, 1], 2),
    n_step("n_step_birnn", "tanh", 2, [3, 1, 1], 3),
    n_step("n_step_birnn", "relu", 1, [1], 1),
]

X = ones(3, 2)
PACKED = F.pack_padded_sequence(X, [3, 1])
WS, BS, XS = [[ones(4, 2), ones(4, 4)]], [[ones(4), ones(4)]], [ones(2, 2), ones(1, 2)]


def rnn(hx=None, ws=WS, bs=BS, xs=XS, layers=1, **options):
    return lambda: F.n_step_rnn(layers, 0, hx, ws, bs, xs, **options)


def unpack(**fields):
    return lambda: F.pad_packed_sequence(PACKED._replace(**fields))


ERRORS = [
    Error(lambda: F.pack_padded_sequence(X, [1, 3]), ValueError, "got 3 after 1 .*enforce_sorted"),
    Error(lambda: F.pack_padded_sequence(X, [5, 2]), ValueError, "0 to the 3 steps of x, got 5"),
    Error(lambda: F.pack_padded_sequence(X, [1, -1]), ValueError, "0 to the 3 steps of x, got -1"),
    Error(lambda: F.pack_padded_sequence(X, [1] * 3), ValueError, "each of the 2 sequences.*got 3"),
    Error(lambda: F.pack_padded_sequence(X, [2.5, 1]), TypeError, "lengths must be .*float64"),
    Error(lambda: F.pack_padded_sequence(X[0], [1]), InvalidType, r"\(step, sequence, ...\)"),
    Error(lambda: F.pad_packed_sequence(X), TypeError, "needs a PackedSequence, got ndarray"),
    Error(lambda: F.pad_packed_sequence(PACKED, total_length=2), ValueError, "at least 3.* got 2"),
    Error(unpack(batch_sizes=[2, 2, 1]), ValueError, r"needs 5 packed rows.* \(4,\)"),
    Error(unpack(batch_sizes=[1, 2, 1]), ValueError, "batch sizes that never rise, got 2 after 1"),
    Error(unpack(batch_sizes=[5, -1]), ValueError, "batch sizes of 0 or more, got -1"),
    Error(unpack(sorted_indices=[1, 1]), ValueError, r"must be a permutation, got \[1, 1\]"),
    Error(unpack(unsorted_indices=[1, 0]), ValueError, r"inverse of sorted_indices, got \[1 0\]"),
    Error(unpack(sorted_indices=[0]), ValueError, "at most the 1 sequences, got 2"),
    Error(lambda: F.pack_sequence([X[:1], X]), ValueError, "pack_sequence: .*longest first"),
    Error(lambda: F.pack_sequence([X, X.T]), InvalidType, "pack_sequence: .*apart from axis 0"),
    Error(lambda: F.pad_sequence([]), InvalidType, "pad_sequence: needs at least one"),
    Error(lambda: F.pad_sequence([ones()]), InvalidType, "pad_sequence: .*axis of steps"),
    Error(lambda: F.pad_sequence([X], 2), InvalidType, "at most 2 steps, got one of 3"),
    Error(lambda: F.pad_sequence([labels(1)], 2, 0.5), ValueError, "fits int32, got 0.5"),
    Error(lambda: F.pad_sequence([X], 4, "0"), TypeError, "a number to pad with, got str"),
    Error(lambda: F.transpose_sequence([X[:1], X]), InvalidType, "transpose_sequence: .* 3 after"),
    Error(lambda: F.embed_id(labels(3), X), ValueError, "embed_id: .* 0 to 2 .*rows of W, got 3"),
    Error(lambda: F.embed_id(labels(-1), X), ValueError, "embed_id: .* got -1"),
    Error(lambda: F.embed_id(ones(2), X), InvalidType, "embed_id: needs integers"),
    Error(lambda: F.embed_id(labels(0), X[0]), InvalidType, r"W of shape \(words, features\)"),
    Error(lambda: F.lstm(X, ones(3, 4)), InvalidType, r"lstm: .* 4 \* units.* x float32 \(3, 4\)"),
    Error(lambda: F.lstm(X, ones(4, 8)), InvalidType, "lstm: .*at most N"),
    Error(rnn(activation="elu"), ValueError, "activation must be 'tanh' or 'relu', got 'elu'"),
    Error(rnn(train=False), ValueError, "n_step_rnn: Chainer 2 removed train=; .*using_config"),
    Error(rnn(layers=2), InvalidType, r"ws to be 2 lists of 2, got lists of \[2\]"),
    Error(rnn(hx=ones(1, 1, 4)), InvalidType, r"hx of shape \(1, 2, 4\), got .*\(1, 1, 4\)"),
    Error(rnn(bs=[[ones(4), ones(3)]]), InvalidType, r"bs\[0\]\[1\] of shape \(4,\)"),
    Error(rnn(xs=XS[::-1]), ValueError, "n_step_rnn: needs batch sizes that never rise"),
    Error(rnn(xs=[ones(2, 3)]), ValueError, r"needs 2 features in each step, .* shape \(3,\)"),
    Error(rnn(xs=[X.astype("d")]), InvalidType, "n_step_rnn: needs inputs of one dtype.*float64"),
]
