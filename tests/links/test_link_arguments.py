"""Each link with all its options set, against its formula in functions."""

import inspect
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

from chainerlite import functions as F, links as L, using_config
from tests.data import rare_links

pytestmark = pytest.mark.kernels


def ramp(*shape):
    return np.sin(np.arange(1, np.prod(shape) + 1, dtype=np.float32)).reshape(shape)


def full(value, *shape):
    return np.full(shape, value, np.float32)


class Case(NamedTuple):
    """``run(make(*sizes, **options))`` gives what ``expected()`` does."""

    make: Callable
    sizes: tuple
    options: dict
    run: Callable
    expected: Callable


def given(*xs):
    return lambda link: link(*xs)


X, B = ramp(3, 2), ramp(4)


def filtering(kind, function, ndim, *leading, **geometry):
    """Two channels become four, with a bias and without."""
    groups, x = geometry.get("groups", 1), ramp(1, 2, *[4] * ndim)
    channels = (2, 4 // groups) if "outsize" in geometry else (4, 2 // groups)
    W, geometry = ramp(*channels, *[2] * ndim), {"stride": 2, "pad": 1, "dilate": 2} | geometry
    biased, plain = (lambda b=b: function(x, W, b, **geometry) for b in (B, None))
    sizes, options = (*leading, 2, 4, 2), geometry | {"initialW": W}
    yield Case(kind, sizes, options | {"initial_bias": B}, given(x), biased)
    yield Case(kind, sizes, options | {"nobias": True}, given(x), plain)
    if kind.__name__.startswith("Convolution"):
        yield Case(kind.from_params, (W,), geometry | {"b": B}, given(x), biased)
        yield Case(kind.from_params, (W,), geometry | {"nobias": True}, given(x), plain)


def constant(x, W, b=0):
    """A linear layer of two units, whose weights are all ``W`` and whose biases are ``b``."""
    return F.linear(x, full(W, 2, x.shape[1]), full(b, 2))


def two_lstm_steps():
    c = h = full(0, 3, 2)
    for x in X, -X:
        z = constant(x, 0.3) + constant(h, 0.7)
        c = F.tanh(z + 0.2) * F.sigmoid(z + 0.2) + F.sigmoid(z - 1) * c
        h = F.sigmoid(z + 0.2) * F.tanh(c)
    return h


def gru_step(h):
    gate = F.sigmoid(constant(X, 0.3, 0.2) + constant(h, 0.7, 0.2))
    return gate * F.tanh(constant(X, 0.3, 0.2) + constant(gate * h, 0.7, 0.2)) + (1 - gate) * h


def from_state(link):
    link.set_state(F.identity(-X))
    return link(X)


def highway(bh, bt):
    gate = F.sigmoid(constant(X, 0.7, bt))
    return F.tanh(constant(X, 0.3, bh)) * gate + (1 - gate) * X


def trained_and_tested(link):
    x = X.astype(link.avg_mean.dtype)
    y = link(x)
    with using_config("train", False):
        return F.concat([y, link(x)])


def normalized_twice(gamma, beta, dtype):
    x = X.astype(dtype)
    mean, var = x.mean(1, keepdims=True), x.var(1, keepdims=True)
    running = (x - (3 + mean) / 2) / np.sqrt((4 + 2 * var) / 2 + 0.5)
    return F.concat([(x - mean) / np.sqrt(var + 0.5), running]) * gamma + beta


def stacked(kind, function, **options):
    """Two layers, so that there is dropout between them."""
    count, xs = 4 if kind.use_bi_direction else 2, [X, X[:1]]
    states, half = [None] * kind.n_cells, kind.n_weights // 2
    below = [2] * (count // 2) + [count] * (count // 2)
    ws = [[full(0.3, 2, n)] * half + [full(0.3, 2, 2)] * half for n in below]
    bs = [[full(0.2, 2)] * kind.n_weights] * count
    return Case(
        kind,
        (2, 2, 2, 0.5),
        {"initialW": 0.3, "initial_bias": 0.2},
        lambda link: link(*states, xs)[0],
        lambda: function(2, 0.5, *states, ws, bs, F.transpose_sequence(xs), **options)[0],
    )


IMAGES, LABELS, GAMMA, BETA = ramp(1, 2, 4, 4), np.array([1, 0, 1]), full(2, 2), full(3, 2)
WINDOW, COVERING = {"stride": 2, "pad": 1}, {"cover_all": True, "groups": 2}
NORM = {"eps": 0.5, "initial_gamma": 2, "initial_beta": 3}
RUNNING = {"decay": 0.5, "eps": 0.5, "axis": 1, "initial_avg_mean": 3, "initial_avg_var": 4}
LSTM = {"upward_init": 0.3, "lateral_init": 0.7, "bias_init": 0.2, "forget_bias_init": -1}
GRU = {"init": 0.3, "inner_init": 0.7, "bias_init": 0.2}
HIGHWAY = {"activate": F.tanh, "init_Wh": 0.3, "init_Wt": 0.7}
CASES = [
    *filtering(L.Convolution1D, F.convolution_1d, 1, **COVERING),
    *filtering(L.Convolution2D, F.convolution_2d, 2, groups=2),
    *filtering(L.Convolution3D, F.convolution_3d, 3, **COVERING),
    *filtering(L.ConvolutionND, F.convolution_nd, 2, 2, **COVERING),
    *filtering(L.DilatedConvolution2D, F.dilated_convolution_2d, 2),
    *filtering(L.Deconvolution1D, F.deconvolution_1d, 1, outsize=(8,), groups=2),
    *filtering(L.Deconvolution2D, F.deconvolution_2d, 2, outsize=(8, 7), groups=2),
    *filtering(L.Deconvolution3D, F.deconvolution_3d, 3, outsize=(7, 8, 8), groups=2),
    *filtering(L.DeconvolutionND, F.deconvolution_nd, 1, 1, outsize=(8,), groups=2),
    *[
        Case(
            L.DepthwiseConvolution2D,
            (2, 2, 3),
            WINDOW | {"initialW": ramp(2, 2, 3, 3)} | options,
            given(IMAGES),
            lambda b=b: F.depthwise_convolution_2d(IMAGES, ramp(2, 2, 3, 3), b, **WINDOW),
        )
        for options, b in [({"initial_bias": B}, B), ({"nobias": True}, None)]
    ],
    Case(
        L.MLPConvolution2D,
        (2, (1, 1), 3),
        WINDOW | {"activation": F.tanh, "conv_init": 2, "bias_init": 1},
        given(IMAGES),
        lambda: 2 * F.tanh(F.convolution_2d(IMAGES, full(2, 1, 2, 3, 3), **WINDOW) + 1) + 1,
    ),
    Case(L.Linear, (2, 2), {"initialW": 2, "initial_bias": 3}, given(X), lambda: constant(X, 2, 3)),
    Case(L.Linear, (2, 2), {"initialW": 2, "nobias": True}, given(X), lambda: constant(X, 2)),
    Case(
        L.EmbedID,
        (3, 2),
        {"initialW": X, "ignore_label": 0},
        given(LABELS),
        lambda: F.embed_id(LABELS, X, 0),
    ),
    Case(L.PReLU, (), {"shape": 2, "init": 3}, given(X), lambda: F.prelu(X, BETA)),
    Case(L.Swish, (2,), {"beta_init": 3}, given(X), lambda: F.swish(X, BETA)),
    Case(
        L.Maxout,
        (2, 1, 3),
        {"initialW": X[None], "initial_bias": B[None, :3]},
        given(X),
        lambda: F.max(F.linear(X, X, B[:3]), 1, True),
    ),
    Case(L.Highway, (2,), HIGHWAY | {"init_bh": 1, "init_bt": 2}, given(X), lambda: highway(1, 2)),
    Case(L.Highway, (2,), HIGHWAY | {"nobias": True}, given(X), lambda: highway(0, 0)),
    Case(L.Bias, (), {"axis": 0, "shape": 3}, given(X), lambda: F.identity(X)),
    Case(L.Scale, (), {"axis": 0, "W_shape": 3}, given(X), lambda: F.identity(X)),
    Case(
        L.Scale,
        (0,),
        {"bias_term": True, "bias_shape": 3},
        given(X, X),
        lambda: F.square(X),
    ),
    Case(
        L.LayerNormalization, (), NORM, given(X), lambda: F.layer_normalization(X, GAMMA, BETA, 0.5)
    ),
    Case(
        L.RMSNormalization,
        (),
        {"eps": 0.5, "initial_gamma": 2},
        given(X),
        lambda: F.rms_normalization(X, GAMMA, 0.5),
    ),
    Case(
        L.MultiHeadAttention,
        (2, 1),
        {"dropout": 0.5, "nobias": True, "initialW": 0.5},
        given(X[None]),
        lambda: constant(
            F.scaled_dot_product_attention(*[constant(X, 0.5)] * 3, dropout_p=0.5), 0.5
        )[None],
    ),
    Case(
        L.GroupNormalization,
        (1,),
        NORM,
        given(X),
        lambda: F.group_normalization(X, 1, GAMMA, BETA, 0.5),
    ),
    Case(
        L.BatchNormalization,
        (3,),
        RUNNING | NORM,
        trained_and_tested,
        lambda: normalized_twice(2, 3, "f"),
    ),
    Case(
        L.BatchNormalization,
        (3,),
        RUNNING | {"use_gamma": False, "use_beta": False, "dtype": "float64"},
        trained_and_tested,
        lambda: normalized_twice(1, 0, "d"),
    ),
    Case(L.LSTM, (2, 2), LSTM, lambda link: [link(x) for x in (X, -X)][1], two_lstm_steps),
    Case(
        L.StatelessLSTM, (2,), LSTM, lambda link: link(*link(None, None, X), -X)[1], two_lstm_steps
    ),
    Case(L.StatelessGRU, (2, 2), GRU, given(-X, X), lambda: gru_step(-X)),
    *[Case(kind, (2, 2), GRU, from_state, lambda: gru_step(-X)) for kind in (L.GRU, L.StatefulGRU)],
    stacked(L.NStepLSTM, F.n_step_lstm),
    stacked(L.NStepBiLSTM, F.n_step_bilstm),
    stacked(L.NStepGRU, F.n_step_gru),
    stacked(L.NStepBiGRU, F.n_step_bigru),
    stacked(L.NStepRNNTanh, F.n_step_rnn),
    stacked(L.NStepRNNReLU, F.n_step_rnn, activation="relu"),
    stacked(L.NStepBiRNNTanh, F.n_step_birnn),
    stacked(L.NStepBiRNNReLU, F.n_step_birnn, activation="relu"),
    Case(
        L.CRF1d,
        (2,),
        {"initial_cost": X[:2]},
        given([X, X], [LABELS] * 2),
        lambda: F.crf1d(X[:2], [X, X], [LABELS] * 2),
    ),
]
# They have tests of their own.
APART = {"Classifier", "GoogLeNet", "NegativeSampling", "Parameter", "caffe"}
APART |= {n for n in L.__all__ if "Layers" in n or "ResNet" in n} | rare_links.NAMES
# A size may come first or be left to the input, as the tests of lazy links show.
SIZES = {"size", "out_size", "ksize"}


def outcome(case, without=None):
    """Returns the result, and the shapes of the link's parameters."""
    link = case.make(*case.sizes, **{k: v for k, v in case.options.items() if k != without})
    np.random.seed(0)
    return case.run(link).array, {path: param.shape for path, param in link.namedparams()}


def name_of(make):
    return f"{make.__self__.__name__}.from_params" if inspect.ismethod(make) else make.__name__


def test_every_link_has_a_case():
    assert {name_of(case.make).partition(".")[0] for case in CASES} == set(L.__all__) - APART


@pytest.mark.parametrize("case", CASES, ids=lambda case: name_of(case.make))
def test_a_link_computes_its_formula_with_the_options_that_it_was_given(case):
    y, _ = outcome(case)
    np.random.seed(0)
    np.testing.assert_allclose(y, case.expected().array, 1e-5, 1e-6)
    assert y.dtype == case.options.get("dtype", "float32")


def depends_on(case, name):
    y, shapes = outcome(case)
    try:
        usual, usual_shapes = outcome(case, without=name)
    except Exception:
        return True
    is_alike = (y.shape, y.dtype, shapes) == (usual.shape, usual.dtype, usual_shapes)
    return not (is_alike and np.allclose(y, usual, 1e-3, 1e-3))


@pytest.mark.parametrize("make", dict.fromkeys(case.make for case in CASES), ids=name_of)
def test_every_option_matters_to_some_case(make):
    parameters = inspect.signature(make).parameters
    options = {name for name, each in parameters.items() if each.default is not each.empty}
    cases = [case for case in CASES if case.make == make]
    used = {name for case in cases for name in case.options if depends_on(case, name)}
    assert used == options - SIZES
