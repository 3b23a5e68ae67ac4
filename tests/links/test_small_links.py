"""The links for activations, scaling and bare parameters, and the highway layer."""

import copy
import pickle

import numpy as np
import pytest

from chainerlite import functions as F, links as L

pytestmark = pytest.mark.kernels

X = np.array([[-2, 1, 4]], np.float32)


def by_pool(array):
    array[:, 0], array[:, 1] = 1, -2


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


LINKS = [
    (L.PReLU, {"/W": ()}, [[-0.5, 1, 4]]),
    (lambda: L.Swish(None, 2), {"/beta": (3,)}, X * sigmoid(2 * X)),
    (lambda: L.Maxout(3, 1, 2, by_pool, by_pool), {"/linear/W": (2, 3), "/linear/b": (2,)}, [[4]]),
    (lambda: L.Maxout(None, 1, 2, np.eye(3)[None, :2], None), {"/linear/W": (2, 3)}, [[1]]),
    (
        lambda: L.Highway(3, True, init_Wh=1, init_Wt=np.eye(3)),
        {"/plain/W": (3, 3), "/transform/W": (3, 3)},
        3 * sigmoid(X) + X * sigmoid(-X),
    ),
    (lambda: L.Bias(shape=3), {"/b": (3,)}, X),
    (lambda: L.Scale(0, (1,), bias_term=True), {"/W": (1,), "/bias/b": (1,)}, X),
    (lambda: L.Linear.from_params(X, X[:, 0]), {"/W": (1, 3), "/b": (1,)}, [[19]]),
]


@pytest.mark.parametrize(("make", "shapes", "expected"), LINKS)
def test_a_link_and_its_copies_compute_and_learn(make, shapes, expected):
    for link in make(), copy.deepcopy(make()), pickle.loads(pickle.dumps(make())):
        y = link(X)
        link.cleargrads()
        F.sum(y).backward()
        np.testing.assert_allclose(y.array, expected, rtol=1e-5)
        assert {path: param.grad.shape for path, param in link.namedparams()} == shapes


def test_without_a_parameter_scale_and_bias_take_a_second_input():
    assert L.Scale()(X, X[0]).array.tolist() == [[4, 1, 16]]
    assert L.Bias()(X, X[0]).array.tolist() == [[-4, 2, 8]]


def test_a_parameter_link_holds_the_array_itself():
    array = np.ones(2)
    link = L.Parameter(array)
    link.zerograds()
    F.sum(link() * 3).backward()
    assert link.W.array is array
    assert link.W.grad.tolist() == [3, 3]


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: L.Bias()(X), ValueError, "Bias: needs 2 inputs, as it has no b, got 1"),
        (lambda: L.Scale(1, 3)(X, X), ValueError, "Scale: needs 1 input, as it has its own W"),
        (lambda: L.Scale(bias_term=True), ValueError, "Scale: bias_term needs a W_shape or"),
        (lambda: L.Maxout(3, 1, 1, X), ValueError, r"Maxout: initialW needs 3 axes, .* \(1, 3\)"),
        (lambda: L.Parameter([1.0]), TypeError, "Parameter: needs an array, got list"),
        (lambda: L.LSTM(None), TypeError, "LSTM: needs an out_size, got None"),
        (lambda: L.EmbedID.from_params(X[0]), ValueError, r"from_params: .* W float32 \(3,\)"),
        (lambda: L.LayerNormalization()([[1.0]]), TypeError, "layer_normalization: .* got list"),
        (lambda: L.GroupNormalization(1)([[1.0]]), TypeError, "group_normalization: .* got list"),
        (lambda: L.Linear(2, wscale=1), TypeError, "Linear: Chainer 2 removed wscale="),
        (lambda: L.Linear.from_params(X, X[0]), ValueError, r"from_params: .* b float32 \(3,\)"),
    ],
)
def test_a_bad_call_says_what_it_needed(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
