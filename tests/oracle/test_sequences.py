"""Embedding, sequences, and the recurrent functions and links, on generated calls."""

import itertools

import numpy as np
import pytest

from tests.oracle.calls import agree, calling, in_debug_mode, ints, on_list
from tests.oracle.comparing import same, same_error

STACKS = [f"NStep{bi}{kind}" for bi in ("", "Bi") for kind in ("LSTM", "GRU", "RNNTanh", "RNNReLU")]
each_stack = pytest.mark.parametrize("name", STACKS)


def normal(*shape, dtype="float32"):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def with_parameters(library, link, result, ys):
    """Adds the link's parameters to a result, and their gradients for some outputs."""
    names, params = zip(*sorted(link.namedparams()), strict=True)
    ready = [param for param in params if param.array is not None]
    loss = sum(library.functions.sum(y * y) for y in ys)
    gradients = [None if g is None else g.array for g in library.grad([loss], ready)]
    return result, dict(zip(names, [param.array for param in params], strict=True)), gradients


def test_sequences():
    groups = [[], [0], [0, 0], [2], [3, 3], [3, 1, 1, 0], [1, 2]]
    for lengths, rest in itertools.product(groups, [(), (2,), (2, 0)]):
        xs = [normal(n, *rest) + i for i, n in enumerate(lengths)]
        gradients = sum(x.size for x in xs) > 0  # or Chainer's fail
        agree(on_list("transpose_sequence"), *xs, gradients=gradients)
        for arguments in (), (2,), (4, -1), (None, np.inf):
            agree(on_list("pad_sequence", *arguments), *xs, gradients=gradients)
    for dtype in "?", "b", "i":
        same(on_list("pad_sequence", 3, -1), ints(1, 0).astype(dtype), ints(2).astype(dtype))
    for name in "pad_sequence", "transpose_sequence":
        same_error(on_list(name), normal(2, 2), normal(1, 3))


def test_embed_id():
    W = normal(3, 2)
    for ids, dtype in itertools.product([ints(2), ints(0, 2, 2, 1).reshape(2, 2)], "bil"):
        for ignored in None, -1, 2:
            same(calling("embed_id", ignored), ids.astype(dtype), W)
    same(calling("embed_id", -1), ints(-1, 0), W)
    same(calling("embed_id", 3), ints(3, 0), W)
    same(calling("embed_id"), ints(), W, gradients=False)
    for arrays in (normal(2), W), (np.array(0), W), (ints(0), W[0]), (ints(0), W.astype("i")):
        same_error(calling("embed_id"), *arrays)
    same_error(in_debug_mode(calling("embed_id")), ints(3), W)


@pytest.mark.parametrize(
    "make",
    [
        lambda L: L.EmbedID(3, 2),
        lambda L: L.EmbedID(3, 2, normal(3, 2), 2),
        lambda L: L.EmbedID.from_params(normal(3, 2), ignore_label=0),
    ],
)
def test_the_embedding_link(make):
    def call(library, ids):
        link = make(library.links)
        y = link(ids)
        return with_parameters(library, link, (y, link.ignore_label), [y])

    same(call, ints(2, 0, 2))


def test_lstm():
    cells, gates = [(3, 2), (3, 2, 2)], [(3, 8), (1, 8), (0, 8), (4, 8), (3, 7), (2, 8, 2)]
    for c, x in itertools.product(cells, gates):
        agree(calling("lstm"), normal(*c), normal(*x))
    same_error(calling("lstm"), normal(3, 2), normal(3, 8, dtype="d"))


@pytest.mark.parametrize("name", ["LSTM", "StatelessLSTM", "GRU", "StatefulGRU", "StatelessGRU"])
@pytest.mark.parametrize("in_size", [3, None])
@pytest.mark.parametrize("initialized", [False, True])
def test_a_stepping_link(name, in_size, initialized):
    def call(library, h, *xs):
        scales = [0.1, 0.2, 0.3, 0.4][: initialized * (4 if "LSTM" in name else 3)]
        link = getattr(library.links, name)(in_size, 2, *map(library.initializers.Normal, scales))
        state, ys = [None, None] if "LSTM" in name else [h], []
        for x in xs:
            result = link(*state, x) if "Stateless" in name else link(x)
            state = list(result) if isinstance(result, tuple) else [result]
            ys += state
        kept = [library.as_array(getattr(link, key, None)) for key in ("c", "h", "state_size")]
        return with_parameters(library, link, (ys, kept), ys)

    sizes = [3, 3, 2, 0, 3] if name == "LSTM" else [3, 3, 3]
    same(call, normal(3, 2), *[normal(n, 3) + i for i, n in enumerate(sizes)])


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_a_subclass_of_a_stepping_link(name):
    def call(library, x):
        class Counting(getattr(library.links, name)):
            def reset_state(self):
                super().reset_state()
                self.steps = 0

            def _step(self):
                self.steps += 1

            def __call__(self, x):
                self._step()
                return super().__call__(x)

        link = Counting(3, 2)
        return link(x), link(x), link.steps

    same(call, normal(2, 3))


@each_stack
@pytest.mark.parametrize("lengths", [[2], [1, 3, 3, 2]], ids=str)
@pytest.mark.parametrize("spare", [None, 0, 2])
def test_a_stack(name, lengths, spare):
    def call(library, hx, *xs):
        link = getattr(library.links, name)(2, 3, 2, 0.3)
        states = [None if spare is None else hx[: len(link)] * k for k in (1, 2)[: link.n_cells]]
        *final, ys = result = link(*states, xs)
        sizes = link.n_layers, link.out_size, link.direction, link.n_weights, link.use_bi_direction
        return with_parameters(library, link, (result, sizes), [*final, *ys])

    xs = [normal(n, 3) + i for i, n in enumerate(lengths)]
    # Chainer's gradient for a state with spare rows has the wrong shape.
    same(call, normal(4, len(xs) + (spare or 0), 2), *xs, gradients=not spare)


@each_stack
def test_a_subclass_of_a_stack(name):
    def call(library, start, *xs):
        class Custom(getattr(library.links, name)):
            def init_hx(self, xs):
                return super().init_hx(xs) + start + len(xs[0])

            def rnn(self, *args):
                return super().rnn(*args[:-1], [x * t for t, x in enumerate(args[-1], 1)])

            def forward(self, xs):
                return self._call([None] * self.n_cells, xs)

        return Custom(1, 3, 2, 0.0)(xs)

    same(call, normal(3, 2), normal(1, 3), normal(3, 3), normal(2, 3))


@each_stack
def test_the_function_of_a_stack(name):
    def call(library, hx, *xs, **keywords):
        link = getattr(library.links, name)(2, 3, 2, 0.0, initial_bias=0.1)
        kind = name.removeprefix("NStep").removesuffix("Tanh").removesuffix("ReLU").lower()
        if "ReLU" in name:
            keywords["activation"] = "relu"
        states = [hx[: len(link)]] * link.n_cells
        function = getattr(library.functions, f"n_step_{kind}")
        return function(2, 0.4, *states, link.ws, link.bs, xs, **keywords)

    hx = normal(4, 3, 2)
    same(call, hx, normal(3, 3), normal(1, 3))
    same(call, hx, normal(2, 3), normal(2, 3) + 1)
    same_error(call, hx, normal(3, 4))
    if "BiRNN" not in name:  # where Chainer ignores every keyword
        for keyword in "train", "use_cudnn", "other":
            same_error(lambda *args, k=keyword: call(*args, **{k: True}), hx, normal(3, 3))


@pytest.mark.parametrize(
    "call",
    [
        *[
            lambda L, x, k=keyword: L.NStepRNNTanh(1, 3, 2, 0.0, **{k: True})
            for keyword in ("use_cudnn", "use_bi_direction", "activation", "other")
        ],
        lambda L, x: L.NStepGRU(1, 3, 2, 0.0)(None, [x], train=False),
        lambda L, x: L.NStepLSTM(1, 3, 2, 0.0)(None, None, [x], train=False),
        lambda L, x: L.NStepLSTM(1, 4, 2, 0.0)(None, None, [x]),
        lambda L, x: L.GRU(3, 2)(x, x),
        lambda L, x: L.GRU(3, 2)(),
        lambda L, x: L.LSTM(4, 2)(x),
        lambda L, x: list(map(L.LSTM(3, 2), [x[:1], x])),
    ],
)
def test_a_bad_call_of_a_link(call):
    same_error(lambda library, x: call(library.links, x), normal(2, 3))
