"""Initializers give the stated distributions, from the draws that Chainer makes."""

import numpy as np
import pytest

from chainerlite import initializers as init

SHAPE, FAN_IN, FAN_OUT = (4, 3, 2), 6, 8


def generate(initializer, shape=SHAPE):
    return init.generate_array(initializer, shape, np)


@pytest.mark.parametrize(
    ("initializer", "draw", "scale"),
    [
        (init.Normal(), "normal", 0.05),
        (init.LeCunNormal(2), "normal", 2 * (1 / FAN_IN) ** 0.5),
        (init.GlorotNormal(), "normal", (2 / (FAN_IN + FAN_OUT)) ** 0.5),
        (init.HeNormal(), "normal", (2 / FAN_IN) ** 0.5),
        (init.HeNormal(fan_option="fan_out"), "normal", (2 / FAN_OUT) ** 0.5),
        (init.Uniform(), "uniform", 0.05),
        (init.LeCunUniform(), "uniform", (3 / FAN_IN) ** 0.5),
        (init.GlorotUniform(), "uniform", (6 / (FAN_IN + FAN_OUT)) ** 0.5),
        (init.HeUniform(), "uniform", (6 / FAN_IN) ** 0.5),
    ],
)
def test_random_initializers_draw_from_the_global_generator(initializer, draw, scale):
    expected = getattr(np.random.RandomState(0), draw)(
        0 if draw == "normal" else -scale, scale, SHAPE
    )
    np.testing.assert_allclose(generate(initializer), expected, rtol=1e-6)


def test_a_generator_of_ones_own_leaves_the_global_one_alone():
    generate(init.HeNormal(rng=np.random.RandomState(1)))
    assert np.random.rand() == np.random.RandomState(0).rand()


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (4, 2, 2)])
def test_orthogonal(shape):
    matrix = generate(init.Orthogonal(2.0), shape).reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-5)


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_an_orthogonal_scalar_takes_either_sign(make):
    initializer = init.Orthogonal(2.0, rng=make(0))
    assert {generate(initializer, ()).item() for _ in range(20)} == {-2, 2}


def test_interpolating_filters():
    up = generate(init.UpsamplingDeconvFilter(), (2, 2, 4))
    assert (up[1, 1].tolist(), up[0, 1].any()) == ([0.25, 0.75, 0.75, 0.25], False)
    down = generate(init.DownsamplingConvFilter(), (2, 1, 3, 3))
    assert (down[1, 0] * 16).tolist() == [[1, 2, 1], [2, 4, 2], [1, 2, 1]]


def test_a_square_orthogonal_matrix_is_chainers():
    np.random.seed(1)
    first_row = [0.942611, 0.423692, -0.049316, -0.373548]  # from Chainer 7.8.1
    np.testing.assert_allclose(generate(init.Orthogonal(), (4, 4))[0], first_row, atol=1e-6)


def test_constants():
    assert generate(init.Constant(np.array([1, 2])), (2, 2)).tolist() == [[1, 2], [1, 2]]
    assert generate(init.Identity(3), (2, 2)).tolist() == [[3, 0], [0, 3]]
    assert (generate(init.Zero(), ()), generate(init.One(np.float16), ()).dtype) == (0, np.float16)
    assert np.isnan(generate(init.NaN())).all()


@pytest.mark.parametrize(
    ("initializer", "message"),
    [
        (init.Constant(np.ones(5)), r"broadcasts to .* \(2, 3\), got shape \(5,\)"),
        (init.Identity(), "square matrix"),
        (init.Orthogonal(mode="embedding"), "cannot fill 2 rows of 3 columns"),
        (init.Normal(dtype=np.float64), "needs a float64 array, got float32"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(initializer, message):
    with pytest.raises(ValueError, match=message):
        initializer(np.empty((2, 3), np.float32))


@pytest.mark.parametrize("shape", [(2, 2), (3, 2, 4, 4), (2, 2, 4, 3)])
def test_an_interpolating_filter_names_a_shape_that_it_cannot_fill(shape):
    with pytest.raises(ValueError, match=r"UpsamplingDeconvFilter: needs shape \(C, C or 1, K"):
        generate(init.UpsamplingDeconvFilter(), shape)
