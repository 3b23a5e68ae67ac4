"""An op holds only settings, so the ops of one call give the right result for other inputs."""

import numpy as np
import pytest

import chainerlite
from chainerlite import Variable, functions as F
from chainerlite._autograd import Op
from chainerlite._autograd.results import as_tuple
from tests.functions.purity import Recording
from tests.functions.table import ROWS

SEED = 3  # which the rows that draw set themselves
each_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)


def called(call, arrays):
    np.random.seed(SEED)
    ys = as_tuple(call(F, *[Variable(x) if x.dtype.kind == "f" else x for x in arrays]))
    return [y.array for y in ys]


def expect_a_true_replay(call, first, second):
    with Recording() as recording:
        outputs = called(call, first)
    expected = called(call, [x.copy() for x in second])
    np.random.seed(SEED)
    for y, reference in zip(recording.replay(first, second, outputs), expected, strict=True):
        np.testing.assert_array_equal(y, reference, strict=True)


def moved_on(x):
    """The same values in other places, so that they are as valid as they were."""
    return np.roll(x, 1, 0) if x.ndim and len(x) > 1 else np.roll(x, 1)


def shuffled(x):
    return np.random.default_rng(3).permutation(x.ravel()).reshape(x.shape)


@each_row
def test_the_ops_of_a_call_replay_on_other_inputs(row):
    first = row.arrays("float32")
    second = [
        np.asarray(shuffled(x) * np.float32(0.75)) if isinstance(spec, tuple) else moved_on(x)
        for spec, x in zip(row.inputs, first, strict=True)
    ]
    expect_a_true_replay(row.call, first, second)


@pytest.mark.slow
@each_row
def test_the_ops_of_the_gradients_are_pure_too(row):
    xs = [Variable(x) if x.dtype.kind == "f" else x for x in row.arrays("float64")]
    leaves = [x for x in xs if isinstance(x, Variable)]
    ys = [y * y for y in as_tuple(row.call(F, *xs)) if y.dtype.kind == "f"]
    with Recording():
        for _ in range(2):
            gxs = chainerlite.grad(list(map(F.sum, ys)), leaves, enable_double_backprop=True)
            ys = [gx * gx for gx in gxs if gx is not None]


X = np.float32([[1, -2, 3], [-4, 5, 6]])


@pytest.mark.parametrize(
    "call",
    [
        lambda F, x: F.dropout(x),
        lambda F, x: F.gaussian(x, x),
        lambda F, x: F.gumbel_softmax(x),
        lambda F, x: F.negative_sampling(
            x, np.int32([0, 1]), x, lambda shape: np.random.randint(2, size=shape), 9
        ),
    ],
)
def test_a_replay_draws_anew(call):
    with Recording() as recording:
        outputs = called(call, [X])
    expected = call(F, X).array
    called(call, [X])
    np.testing.assert_array_equal(recording.replay([X], [X], outputs)[0], expected)
    assert not np.array_equal(expected, outputs[0])


def test_a_replay_moves_the_running_statistics():
    replayed, plain = (chainerlite.links.BatchNormalization(3) for _ in range(2))
    with Recording() as recording:
        replayed(X)
    recording.replay([X], [X * 2], [])
    plain(X), plain(X * 2)
    np.testing.assert_array_equal(replayed.avg_var, plain.avg_var)


@pytest.mark.parametrize(
    "call", [F.softmax_cross_entropy, F.select_item, F.hinge, lambda W, t: F.embed_id(t, W.T)]
)
def test_a_replay_checks_its_labels(call):
    with Recording() as recording:
        call(X, t := np.int32([0, 2]))
    with pytest.raises(ValueError, match="needs labels from 0 to 2"):
        recording.replay([t], [np.int32([0, -2])], [])


class Holding(Op):
    def __init__(self, factors):
        self.factors = factors

    def compute(self, xp, x):
        return x * self.factors[0]


class Noting(Op):
    def compute(self, xp, x):
        self.size = x.size
        return x


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda F, x: Holding([X])(x), "holds an array"),
        (lambda F, x: Noting()(x), "has changed itself"),
        (lambda F, x: x * (x.array > 0), "not equal"),
    ],
)
def test_what_is_impure_is_found(call, said):
    with pytest.raises(AssertionError, match=said):
        expect_a_true_replay(call, [X], [-X])
