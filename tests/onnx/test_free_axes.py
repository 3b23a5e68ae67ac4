"""A file is right at sizes that no recording had, or the export is refused."""

import random

import numpy as np
import pytest

import chainerlite
from chainerlite import functions as F, links as L
from chainerlite.onnx import export
from tests.onnx.running import Calling, assert_agrees

TIME, IMAGE = {"x": {1: "time"}}, {"x": {2: "height", 3: "width"}}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


CODES = normal(64, 4)
OF_SEQUENCES = {
    "product": lambda x: F.tanh(x.reshape(len(x) * x.shape[1], 4)).reshape(
        len(x), x.shape[1], 2, 2
    ),
    "last": lambda x: x[:, x.shape[1] - 1],
    "half": lambda x: x[:, : x.shape[1] // 2],
    "backward": lambda x: x[:, ::-1][:, 1:],
    "mean": lambda x: F.sum(x, 1) / x.shape[1],
    "zeros": lambda x: F.concat([np.zeros((len(x), 1, 4), "f"), x]),
    "positions": lambda x: x + np.arange(1, x.shape[1] + 1, dtype="f")[:, None],
    "codes": lambda x: x + CODES[: x.shape[1]],
    "causal": lambda x: F.matmul(x, x, transb=True) * np.tri(x.shape[1], dtype="f"),
    "rows": lambda x: x[np.arange(len(x)), F.argmax(x[..., 0], 1)],
    "broadcast": lambda x: F.broadcast_to(x[:1, :1], x.shape) * x,
    "tiled": lambda x: F.tile(x[:, :1], (1, x.shape[1], 1)),
}


@pytest.mark.parametrize("name", OF_SEQUENCES)
def test_sizes_follow_the_batch_and_the_time(name):
    model = Calling(OF_SEQUENCES[name])
    exported = export(model, normal(1, 6, 4), free_axes=TIME)
    for batch, time in (1, 6), (4, 9), (13, 23), (1, 2):
        assert_agrees(exported, model, normal(batch, time, 4))


REFUSED = {
    "unrolled": lambda x: F.stack([F.tanh(row) for row in x]),
    "chunks": lambda x: F.concat([F.softmax(x[i : i + 32], 0) for i in range(0, len(x), 32)], 0),
    "large chunks": lambda x: F.concat([x[i : i + 999] for i in range(0, len(x), 999)], 0),
    "another op for one": lambda x: F.tanh(x) if len(x) == 1 else F.relu(x),
    "another setting for one": lambda x: x * (2 if len(x) == 1 else 3),
    "another constant for one": lambda x: x + (2 if len(x) == 1 else 3),
    "another result for one": lambda x: [y := F.tanh(x), z := F.exp(y), z + y][
        :: 1 - 2 * (len(x) == 1)
    ],
    "another shape for one": lambda x: x.reshape(-1, 2) if len(x) == 1 else x.reshape(-1, 4),
    "squeezed": F.squeeze,
    "root": lambda x: x * len(x) ** 0.5,
    "no rule": lambda x: x[: len(x) % 3],
    "ramp": lambda x: x * np.linspace(0, 1, len(x), dtype="f")[:, None],
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_follow_the_batch_is_refused_but_exports_at_its_size(name):
    model = Calling(REFUSED[name])
    with pytest.raises(ValueError, match="pass free_batch=False"):
        export(model, normal(1, 4))
    assert_agrees(export(model, normal(1, 4), free_batch=False), model, -normal(1, 4))


W = normal(2, 2, 3, 3)
OF_IMAGES = {
    "cover_all": lambda x: F.max_pooling_2d(F.max_pooling_2d(x, 2), 3, 3, 1),
    "average": lambda x: F.average_pooling_nd(x, 3, 2, 1, None) - F.average_pooling_2d(x, 3, 2, 1),
    "no cover_all": lambda x: F.max_pooling_2d(x, 2, cover_all=False),
    "convolution": lambda x: F.convolution_2d(x, W, stride=3, pad=1, cover_all=True),
    "global": lambda x: F.average_pooling_2d(x, x.shape[2:]) + F.max_pooling_2d(x, x.shape[2:]),
    "deconvolution": lambda x: F.deconvolution_2d(x, W, stride=2, pad=1),
    "there and back": lambda x: F.deconvolution_2d(
        F.convolution_2d(x, W, stride=2), W, stride=2, outsize=x.shape[2:]
    ),
    "unpooling": lambda x: F.unpooling_2d(F.max_pooling_2d(x, 2), 2, outsize=x.shape[2:]),
    "bilinear": lambda x: F.resize_images(x, [2 * n for n in x.shape[2:]]),
    "nearest": lambda x: F.resize_images(x[..., ::3, ::2], x.shape[2:], mode="nearest"),
    "columns": lambda x: F.im2col(x, 3, 2, 1, dilate=2),
    "pixel shuffle": lambda x: F.depth2space(F.concat([x, -x]), 2),
    "groups": lambda x: F.group_normalization(x, 2, W[0, 0, 0, :2], W[1, 0, 0, :2]),
}


@pytest.mark.parametrize("name", OF_IMAGES)
def test_sizes_follow_the_height_and_the_width(name):
    model = Calling(OF_IMAGES[name])
    exported = export(model, normal(1, 2, 12, 12), free_axes=IMAGE)
    for batch, *size in (1, 12, 12), (4, 17, 30), (2, 31, 8), (1, 40, 19):
        assert_agrees(exported, model, normal(batch, 2, *size))


LAYERS = "LSTM BiLSTM GRU BiGRU RNNTanh BiRNNReLU".split()


def recurrent(kind, feed):
    rnn = getattr(L, f"NStep{kind}")(2, 4, 3, 0.5, initial_bias=chainerlite.initializers.Normal(1))
    return Calling(lambda *xs: feed(lambda xs: rnn(*[None] * rnn.n_cells, xs), *xs), rnn=rnn)


def as_a_list(rnn, x):
    *states, ys = rnn(list(x))
    return states, F.stack(ys)


def as_packed_rows(rnn, x):
    *states, ys = rnn(F.pack_padded_sequence(x, [x.shape[1]] * len(x), batch_first=True))
    return states, F.pad_packed_sequence(ys, batch_first=True)[0]


@pytest.mark.slow
@pytest.mark.parametrize("feed", [as_a_list, as_packed_rows])
@pytest.mark.parametrize("kind", LAYERS)
def test_recurrent_layers_take_any_batch_and_length(kind, feed):
    model = recurrent(kind, feed)
    exported = export(model, normal(1, 5, 4), free_axes=TIME)
    assert {"LSTM", "GRU", "RNN"} & {node.op_type for node in exported.graph.node}
    for batch, time in (1, 1), (4, 8), (9, 3):
        assert_agrees(exported, model, normal(batch, time, 4))


@pytest.mark.parametrize("kind", LAYERS)
def test_recurrent_layers_take_sequences_of_unequal_lengths(kind):
    model, xs = recurrent(kind, lambda rnn, *xs: rnn(xs)), [normal(n, 4) for n in (2, 0, 5, 3)]
    assert_agrees(export(model, xs, free_batch=False), model, *[-x for x in xs])


@pytest.mark.parametrize("axis", [0, 1])
def test_a_sequence_may_also_be_cut_with_separate(axis):
    def feed(rnn, x):
        return F.concat(rnn(F.separate(F.swapaxes(x, 0, axis)))[-1], 0)

    model = recurrent("BiGRU", feed)
    assert_agrees(export(model, normal(3, 5, 4)), model, normal(20, 5, 4))


def test_any_index_agrees():
    rng, x = random.Random(0), normal(3, 3, 3, 3)
    bounds, steps = [None, None, *range(-5, 6)], [None, 2, -1, -2]
    others = [None, 0, -1, *map(np.array, [[0, -1], [[1], [0]], [True, False, True]])]
    for _ in range(150):
        cuts = [slice(*rng.choices(bounds, k=2), rng.choice(steps)) for _ in range(3)]
        index = rng.choices(cuts + others, k=rng.randint(0, 4))
        if rng.random() < 0.5:
            index.insert(rng.randint(0, 4), ...)
        model = Calling(lambda x, index=tuple(index): x[index])
        assert_agrees(export(model, x, free_batch=False), model, -x)
