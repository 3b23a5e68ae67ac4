"""A frozen graph that runs as plans of the C kernels gives what its ops give one by one."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import chainerlite
from chainerlite import Predictor, functions as F, links as L
from chainerlite._kernels import native
from tests.kernels.cases import layouts, random

pytestmark = [
    pytest.mark.kernels,
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]
needs_c = pytest.mark.skipif(native.library is None, reason="the C kernels are not in use")


class Model(chainerlite.Chain):
    def __init__(self, function, **links):
        super().__init__(**links)
        self.function = function

    def forward(self, *xs):
        return self.function(*self.children(), *xs)


def plainly(model, *xs):
    with chainerlite.using_config("train", False):
        y = model(*map(chainerlite.Variable, xs))
    return [each.array for each in y] if isinstance(y, list) else y.array


def warmed(model, *xs):
    plainly(model, *xs)
    predictor = Predictor(model)
    for _ in range(4):
        predictor(*xs)
    assert chainerlite.why_not_traced(predictor) == []
    return predictor


def half(x):
    return x[:, : x.shape[1] // 2 + 1]


def weights(*shape):
    return np.cos(np.arange(np.prod(shape), dtype=np.float32)).reshape(shape) / shape[1]


# Each takes two images of one size, and gives another.
STEPS = [
    lambda a, b: F.concat([a, b]),
    lambda a, b: F.concat([F.tanh(b), a, a]),
    lambda a, b: half(a),
    lambda a, b: a[:, ::-1],
    lambda a, b: a.transpose(0, 1, 3, 2),
    lambda a, b: a.transpose(0, 2, 1, 3).reshape(a.shape),
    lambda a, b: F.relu(a) * F.sigmoid(b[:, :1]),
    lambda a, b: F.gelu(a) - a,
    lambda a, b: a + F.mean(b, (1, 2, 3), keepdims=True),
    lambda a, b: a - F.mean(a, (0, 2), keepdims=True),
    lambda a, b: F.broadcast_to(F.sum(a, 1, keepdims=True), b.shape),
    lambda a, b: F.stack([a[:, 0], F.sin(b[:, -1])], 1),
    lambda a, b: F.softmax(a),
    lambda a, b: F.tanh(a @ b[:, :1]),
    lambda a, b: F.max_pooling_2d(a, 3, 1, 1),
    lambda a, b: F.average_pooling_2d(a, 3, 1, 1),
    lambda a, b: F.leaky_relu(F.convolution_2d(a, weights(17, a.shape[1], 3, 3), pad=1)),
    lambda a, b: F.convolution_2d(a, weights(b.shape[1], a.shape[1], 1, 1)) + b,
    lambda a, b: F.deconvolution_2d(a, weights(a.shape[1], 16, 2, 2), stride=2)[..., 1::2, ::2],
    lambda a, b: F.cumsum(a, 1),  # which no plan has
]
BACK = st.integers(1, 4)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.sampled_from(STEPS), BACK, BACK), min_size=1, max_size=12),
    st.lists(BACK, min_size=1, max_size=3),
    st.lists(layouts, min_size=2, max_size=2),
)
def test_any_graph_with_any_outputs(steps, outputs, orders):
    def function(x):
        values = [x] * 4
        for step, a, b in steps:
            values.append(
                step(values[-a], values[-b])[:, :40] if a == 4 else step(values[-a], values[-b])
            )
        return [values[-back] for back in outputs]

    model = Model(function)
    predictor = warmed(model, random((2, 16, 5, 5)))
    for order in orders:
        before = (x := random((2, 16, 5, 5), order)).copy()
        ys = predictor(x)
        for i, (y, expected) in enumerate(zip(ys, plainly(model, x), strict=True)):
            assert_allclose(y, expected, 0, 1e-4 * max(1, abs(expected).max()))
            assert y.flags.writeable
            assert not any(np.may_share_memory(y, other) for other in (x, *ys[:i]))
        assert_array_equal(x, before)


def network():
    def function(first, last, norm, x):
        h = F.relu(norm(F.concat([x, first(x)])))
        return last(F.mean(F.silu(h), (2, 3)))

    links = L.Convolution2D(16, 16, 3, 1, 1), L.Linear(32, 3), L.BatchNormalization(32)
    return Model(function, **dict(zip("abc", links, strict=True)))


@needs_c
def test_a_whole_network_is_one_call(monkeypatch):
    predictor = warmed(model := network(), x := random((2, 16, 12, 12)))
    expected = plainly(model, x)
    monkeypatch.setattr(native, "library", None)
    monkeypatch.setattr(np, "concatenate", None)
    assert_allclose(predictor(x), expected, 1e-4, 1e-5)


@pytest.mark.parametrize("odd", [np.inf, np.nan, 3e38])
def test_what_is_not_finite_stays_in_its_own_example(odd):
    predictor = warmed(model := network(), x := random((2, 16, 12, 12)))
    x[0, :, 3, 3:6] = odd
    assert_allclose(y := predictor(x), plainly(model, x), 1e-4, 1e-5)
    assert np.isfinite(y[1]).all()


def test_a_mean_does_not_overflow_where_its_sum_would():
    model = Model(lambda x: [F.mean(x * 1, 1), F.average_pooling_2d(x, 2)])
    for y in warmed(model, x := np.full((1, 4, 2, 2), 3e38, np.float32))(x):
        assert_allclose(y, 3e38, 1e-6)


def test_threads_share_a_plan():
    predictor, xs = warmed(network(), random((2, 16, 12, 12))), list(random((40, 2, 16, 12, 12)))
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(predictor, xs)), list(map(predictor, xs)))


def test_unaligned_and_broadcast_inputs():
    predictor = warmed(model := Model(lambda x: x * x + 1), random((3, 4)))
    unaligned = np.zeros(49, np.uint8)[1:].view(np.float32).reshape(3, 4)
    for x in unaligned, np.broadcast_to(random([4]), (3, 4)):
        assert_array_equal(predictor(x), plainly(model, x))


def test_more_inputs_outputs_and_operands_than_one_plan_or_formula_takes():
    def function(*xs):
        total = sum(x * (i + 2) for i, x in enumerate(xs))
        for _ in range(100):
            total = F.tanh(total)
        return [total, *map(F.gelu, xs)]

    model, xs = Model(function), list(random((90, 2, 3)))
    assert_allclose(warmed(model, *xs)(*xs), plainly(model, *xs), 1e-4, 1e-6)


def test_a_predictor_holds_no_room_for_its_values_between_calls():
    model, x = Model(lambda x: F.sum(F.softmax(F.softmax(x * 2)))), random((500, 1000))
    tracemalloc.start()
    try:
        predictor = warmed(model, x)
        assert tracemalloc.get_traced_memory()[0] < x.nbytes / 2, predictor
    finally:
        tracemalloc.stop()
