"""The recurrent layers and EmbedID."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import chainerlite
from chainerlite import Variable, functions as F, gradient_check, links as L
from chainerlite.utils.type_check import InvalidType
from tests.data import recurrent_numbers
from tests.functions.table.sequences import recurrent

pytestmark = pytest.mark.kernels

KINDS = {
    "lstm": (L.NStepLSTM, L.NStepBiLSTM),
    "gru": (L.NStepGRU, L.NStepBiGRU),
    "tanh": (L.NStepRNNTanh, L.NStepBiRNNTanh),
    "relu": (L.NStepRNNReLU, L.NStepBiRNNReLU),
}
each_stack = pytest.mark.parametrize(
    ("kind", "make"), [(kind, make) for kind, pair in KINDS.items() for make in pair]
)


def normal(*shape):
    return np.random.randn(*shape).astype(np.float32)


def assert_close(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        gradient_check.assert_allclose(a, b, atol=2e-5, rtol=2e-4)
        assert a.shape == b.shape


@pytest.mark.parametrize("name", recurrent_numbers.LAYERS)
def test_a_seeded_layer_has_chainers_names_outputs_and_gradients(name):
    expected = json.loads(Path(recurrent_numbers.__file__).with_suffix(".json").read_text())[name]
    actual = recurrent_numbers.of_layer(chainerlite, name)
    assert actual == pytest.approx(expected, rel=1e-3, abs=1e-4)


@each_stack
@settings(max_examples=15)
@given(st.lists(st.integers(0, 5), min_size=1, max_size=5), st.integers(1, 3), st.booleans())
def test_a_batch_gives_what_each_sequence_gives_alone(kind, make, lengths, layers, from_zeros):
    link = make(layers, 3, 2, 0.0, initial_bias=chainerlite.initializers.Normal(0.5))
    xs = [normal(n, 3) for n in lengths]
    states = [normal(len(link), len(xs), 2) * (not from_zeros) for _ in range(link.n_cells)]
    ws, bs = ([[p.array for p in layer] for layer in lists] for lists in (link.ws, link.bs))
    final, outputs = recurrent(kind, link.direction, states, ws, bs, xs)
    states = [None if from_zeros else state for state in states]
    assert_close([link.init_hx(xs)], [np.zeros_like(final[0])])
    *last, ys = link(*states, xs)
    assert_close([*last, *ys], [*final, *outputs])
    *last, packed = link(*states, F.pack_sequence(xs, enforce_sorted=False))
    assert_close([*last, F.pad_packed_sequence(packed, True)[0]], [*final, F.pad_sequence(outputs)])


@each_stack
@pytest.mark.parametrize("used", [0, -1], ids=["state", "outputs"])
def test_the_gradient_of_one_result_alone_is_the_same_fused_and_recorded(kind, make, used):
    link, xs = make(2, 3, 2, 0.0), [Variable(normal(n, 3)) for n in (1, 3, 0, 2)]
    result = link(*[None] * link.n_cells, xs)[used]
    loss, leaves = F.sum(F.sin(F.concat(result, 0))), [*xs, *link.params()]
    fused, again, recorded = (
        chainerlite.grad([loss], leaves, enable_double_backprop=flag)
        for flag in (False, False, True)
    )
    assert_close(fused, recorded)
    assert_close(fused, again)


@each_stack
def test_dropout_acts_between_layers_and_only_in_training(kind, make):
    np.random.seed(1)
    link, xs = make(2, 3, 8, 0.5, initialW=0.1), [np.ones((2, 3), "f")]
    trained = link(*[None] * link.n_cells, xs)[0].array
    with chainerlite.using_config("train", False):
        tested = link(*[None] * link.n_cells, xs)[0].array
    changed = np.abs(trained - tested).max((1, 2)) > 1e-6
    assert changed.tolist() == [False] * link.direction + [True] * link.direction


def test_a_second_gradient_is_right_when_the_state_comes_from_the_input():
    link = L.NStepGRU(
        1,
        2,
        2,
        0.0,
        initialW=chainerlite.initializers.Normal(1, "d"),
        initial_bias=chainerlite.initializers.Zero("d"),
    )

    def function(x):
        return link(F.tanh(x[None, :1]), F.PackedSequence(x, [1, 1, 1]))[1].data

    gradient_check.check_double_backward(function, *np.random.randn(3, 3, 2), eps=1e-5, atol=1e-6)
    x = Variable(np.random.randn(3, 2))
    y = function(x)
    assert_close(
        chainerlite.grad([y], [x], enable_double_backprop=True), chainerlite.grad([y], [x])
    )


def test_the_graph_does_not_grow_with_the_length():
    class Counter(chainerlite.FunctionHook):
        count = 0

        def forward_preprocess(self, function, arrays):
            self.count += 1

    link, counts = L.NStepBiLSTM(2, 3, 2, 0.5), []
    for length in 2, 200:
        with Counter() as counter:
            link(None, None, [normal(length, 3), normal(1, 3)])
        counts.append(counter.count)
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize(
    "duplicate", [L.NStepGRU.copy, copy.deepcopy, lambda link: pickle.loads(pickle.dumps(link))]
)
def test_a_copy_computes_with_its_own_parameters(duplicate):
    twin = duplicate(L.NStepGRU(1, 3, 2, 0.0))
    twin.cleargrads()
    F.sum(twin(None, [normal(2, 3)])[0]).backward()
    assert all(param.grad is not None for param in twin.params())


def test_a_padded_array_is_not_taken_for_a_list():
    with pytest.raises(TypeError, match=r"NStepGRU: needs a list .* got ndarray; .*pack_padded"):
        L.NStepGRU(1, 3, 2, 0.0)(None, normal(4, 2, 3))
    with pytest.raises(ValueError, match="NStepLSTM: in_size must be 1 or more, got None"):
        L.NStepLSTM(1, None, 2, 0.0)


def test_a_stepped_lstm_leaves_the_rows_of_ended_sequences_alone():
    link = L.LSTM(2)
    link(normal(3, 4))
    c, h = link.c.array, link.h.array
    assert link(normal(1, 4)).shape == (1, 2)
    assert link(normal(0, 4)).shape == (0, 2)
    assert_close([link.c[1:], link.h[1:]], [c[1:], h[1:]])
    with pytest.raises(TypeError, match=r"at most the 3 rows of its state, got 4; .*reset_state"):
        link(normal(4, 4))
    link.reset_state()
    assert (link.c, link.h) == (None, None)


def test_stateful_and_stateless_layers_agree():
    x, c, h = normal(3, 4), Variable(normal(3, 2)), Variable(normal(3, 2))
    lstm, gru, plain_lstm, plain_gru = (
        make(4, 2) for make in (L.LSTM, L.GRU, L.StatelessLSTM, L.StatelessGRU)
    )
    plain_lstm.copyparams(lstm)
    plain_gru.copyparams(gru)
    lstm.set_state(c, h)
    gru.set_state(h)
    assert_close([gru(x), lstm(x), lstm.c], [plain_gru(h, x), *plain_lstm(c, h, x)[::-1]])
    with pytest.raises(ValueError, match=r"GRU: needs one input, got 2; .*StatelessGRU"):
        gru(h, x)
    with pytest.raises(TypeError, match="set_state: needs Variables, got ndarray"):
        gru.set_state(x)


def test_float16_embedding_gradients_are_summed_in_float32():
    link = L.EmbedID(2, 1, chainerlite.initializers.Zero("float16"))
    link.cleargrads()
    F.sum(link(np.zeros(4096, np.int32))).backward()
    assert link.W.grad.tolist() == [[4096], [0]]


def test_spare_rows_of_a_state_are_dropped_and_get_no_gradient():
    link, xs = L.NStepGRU(1, 3, 2, 0.0), [normal(1, 3), normal(2, 3)]
    hx = Variable(normal(1, 4, 2))
    hy, ys = link(hx, xs)
    expected, outputs = link(hx.array[:, :2], xs)
    assert_close([hy, *ys], [expected, *outputs])
    F.sum(hy).backward()
    assert hx.grad.any(axis=2).tolist() == [[True, True, False, False]]
    with pytest.raises(InvalidType, match=r"NStepGRU: needs hx .* at least 2 sequences, got"):
        link(hx[:, :1], xs)


def test_a_subclass_may_give_the_first_state_and_see_each_step():
    class Custom(L.NStepGRU):
        def init_hx(self, xs):
            return super().init_hx(xs) + 1

        def rnn(self, *args):
            self.batches = [len(x) for x in args[-1]]
            return super().rnn(*args)

    link, plain, xs = Custom(1, 3, 2, 0.0), L.NStepGRU(1, 3, 2, 0.0), [normal(1, 3), normal(3, 3)]
    plain.copyparams(link)
    (hy,), ys = link._call([None], xs)
    expected, outputs = plain(np.ones((1, 2, 2), np.float32), xs)
    assert_close([hy, *ys], [expected, *outputs])
    assert link.batches == [2, 1, 1]


def test_a_removed_argument_names_its_replacement():
    with pytest.raises(ValueError, match="NStepLSTM: Chainer 2 removed use_cudnn=; leave it out"):
        L.NStepLSTM(1, 3, 2, 0.0, use_cudnn=False)
    with pytest.raises(ValueError, match=r"removed activation=; .*NStepBiRNNReLU"):
        L.NStepRNNTanh(1, 3, 2, 0.0, activation="relu")
    with pytest.raises(ValueError, match=r"NStepLSTM: Chainer 2 removed train=; .*using_config"):
        L.NStepLSTM(1, 3, 2, 0.0)(None, None, [normal(2, 3)], train=False)


def test_an_embedding_starts_from_a_copy_of_a_table():
    table = normal(3, 2)
    link = L.EmbedID.from_params(Variable(table), ignore_label=0)
    assert link(np.array([2, 0])).array.tolist() == [table[2].tolist(), [0, 0]]
    assert not np.shares_memory(link.W.array, table)
