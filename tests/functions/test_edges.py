"""What a row of the table cannot say: ties, extremes, randomness and side effects."""

import numpy as np
import pytest

import chainerlite
from chainerlite import Variable, functions as F, gradient_check
from tests.functions.running import gradient


def test_gradients_at_kinks_and_ties():
    assert gradient(F.relu, 0) == [0]
    assert gradient(lambda x: F.leaky_relu(x, 0.5), 0) == [0.5]
    assert gradient(lambda x: F.elu(x, 2.0), 0) == [2]
    assert gradient(lambda x: F.clip(x, 0.0, 1.0), 0, 1, 2) == [1, 1, 0]
    assert gradient(lambda x: F.clipped_relu(x, 1.0), 0, 0.5, 1) == [0, 1, 0]
    assert gradient(F.max, 3, 3, 1) == [0.5, 0.5, 0]
    assert gradient(lambda x: F.maximum(x[0], x[1]), 1, 1) == [1, 0]
    assert gradient(lambda x: F.max_pooling_2d(x.reshape(1, 1, 2, 2), 2), 0, 5, 5, 5) == [
        0,
        1,
        0,
        0,
    ]


def test_a_cell_of_a_pyramid_that_is_outside_the_image_takes_the_nearest_pixels():
    x = Variable(np.add.outer(10.0 * np.arange(5), np.arange(5.0))[None, None])
    finest = F.spatial_pyramid_pooling_2d(x, 3, "max")[0, 5:].reshape(4, 4)
    assert finest.array.tolist() == np.add.outer([0, 20, 40, 40], [0, 2, 4, 4]).tolist()
    F.sum(finest).backward()
    assert x.grad[0, 0].tolist() == np.outer([1, 0, 1, 0, 2], [1, 0, 1, 0, 2]).tolist()


@pytest.mark.parametrize("size", [(1, 2), (9, 16), (13, 13), (24, 19)])
def test_a_pyramid_holds_only_pixels_of_the_image(size):
    x = np.random.randn(1, 1, *size)
    assert np.isin(F.spatial_pyramid_pooling_2d(x, 4, "max").array, x).all()


def test_powers_of_zero_have_finite_gradients():
    assert gradient(lambda x: x[0] ** x[1], 0, 2) == [0, 0]
    assert gradient(lambda x: x ** np.zeros(1), 0) == [0]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_large_scores_do_not_overflow(dtype):
    x, t = np.array([[1000, -1000]], dtype), np.array([1], np.int32)
    assert F.sigmoid(x).array.tolist() == F.softmax(x).array.tolist() == [[1, 0]]
    assert F.softplus(x).array.tolist() == [[1000, 0]]
    assert F.elu(x).array.tolist() == [[1000, -1]]
    assert F.logsumexp(x).item() == 1000
    assert F.softmax_cross_entropy(x, t).item() == 2000
    assert F.sigmoid_cross_entropy(x, np.array([[0, 0]])).item() == 500


def test_masked_scores_of_minus_infinity_are_harmless():
    x = Variable(np.array([[-np.inf, 0], [-np.inf, 0]], np.float32))
    loss = F.softmax_cross_entropy(x, np.array([1, -1]))
    loss.backward()
    assert loss.item() == 0
    assert not x.grad.any()
    assert F.logsumexp(x, 0).array[0] == -np.inf


@pytest.mark.parametrize("recording", [False, True])
@pytest.mark.parametrize(("dtype", "large"), [("float16", 3000), ("float32", 1e8)])
def test_the_shares_of_logsumexp_add_up_to_one_or_to_nothing(dtype, large, recording):
    x = Variable(np.array([[large, large], [0, -np.inf], [-np.inf, -np.inf]], dtype))
    gy = np.ones(3, dtype)
    (gx,) = chainerlite.grad([F.logsumexp(x, 1)], [x], [gy], enable_double_backprop=recording)
    assert gx.array.tolist() == [[0.5, 0.5], [1, 0], [0, 0]]


def test_a_crf_may_forbid_every_move_to_a_label():
    def loss_and_gradient(forbidden):
        cost = Variable(np.array([[forbidden, 0.5], [forbidden, 0]], np.float32))
        loss = F.crf1d(cost, [np.ones((1, 2), "f")] * 3, np.array([[0], [1], [1]]))
        loss.backward()
        return loss.item(), cost.grad.tolist()

    assert loss_and_gradient(-np.inf) == loss_and_gradient(-1e4)


def test_the_gradient_of_huber_loss_is_bounded_under_a_loss_scale():
    x = Variable(np.array([100, -100, 0.5], np.float16))
    loss = F.huber_loss(x, np.zeros(3, np.float16), 1, "no")
    (gx,) = chainerlite.grad([loss], [x], [np.full(3, 1024, np.float16)])
    assert gx.array.tolist() == [1024, -1024, 512]


@pytest.mark.parametrize("kind", ["cross-entropy", "kl-divergence"])
def test_class_weights_count_for_one_hot_targets_as_for_labels(kind):
    x, t = np.random.randn(2, 3, 4), np.random.randint(3, size=(2, 4))
    one_hot, options = np.eye(3)[t].transpose(0, 2, 1), {"class_weight": np.array([1, 0, 2.5])}
    found = F.softmax_cross_entropy(x, one_hot, soft_target_loss=kind, **options)
    assert found.item() == pytest.approx(F.softmax_cross_entropy(x, t, **options).item())


def test_soft_targets_get_no_gradient():
    t = Variable(np.full((1, 2), 0.5))
    F.softmax_cross_entropy(Variable(np.ones((1, 2))), t).backward()
    assert t.grad is None


def test_float16_sums_are_not_accumulated_in_float16():
    x = np.full((5000, 2), 100, np.float16)
    assert F.mean(x).item() == 100
    assert F.sum(x / 100, 0).array.tolist() == [5000, 5000]


def test_a_narrow_integer_type_serves_a_larger_array():
    x = np.random.randn(2, 300).astype("f")
    expected = F.softmax_cross_entropy(x, np.array([100, 7], np.int32)).item()
    for dtype in "int8", "uint8", "uint64":
        assert F.softmax_cross_entropy(x, np.array([100, 7], dtype)).item() == expected
    assert len(F.split_axis(x, np.uint8(3), 1)) == 3
    W = Variable(x.T)
    F.negative_sampling(x[:1, :2], np.array([299]), W, lambda s: np.ones(s, "i1"), 1).backward()
    assert np.flatnonzero(W.grad.any(1)).tolist() == [1, 299]


def test_weights_of_another_dtype_get_gradients_of_their_own():
    x, W = Variable(np.ones((1, 1, 2, 2))), Variable(np.ones((1, 1, 2, 2), np.float32))
    y = F.convolution_2d(x, W)[0, 0] + F.linear(x, W.reshape(1, 4))
    y.backward()
    assert (y.dtype, x.grad.dtype, W.grad.dtype) == (np.float64, np.float64, np.float32)
    assert (W.grad == 2).all()


def test_an_index_array_may_be_reused_before_backward():
    x, index = Variable(np.zeros(3)), np.array([0, 0])
    y = F.sum(x[index])
    index[:] = 2
    y.backward()
    assert x.grad.tolist() == [2, 0, 0]


@pytest.mark.parametrize("recording", [False, True])
def test_labels_may_be_reused_before_backward(recording):
    x, t = Variable(np.zeros((1, 2))), np.zeros(1, np.int64)
    loss = F.softmax_cross_entropy(x, t)
    t[0] = 1
    (gx,) = chainerlite.grad([loss], [x], enable_double_backprop=recording)
    assert gx.array.tolist() == [[-0.5, 0.5]]


def test_fixed_statistics_may_move_before_backward():
    x, (gamma, beta, mean, var) = Variable(np.ones((1, 1))), np.full((4, 1), 4.0)
    y = F.fixed_batch_normalization(x, gamma, beta, mean, var, eps=0)
    var *= 4
    y.backward()
    assert x.grad.tolist() == [[2]]


def test_max_pooling_returns_positions_in_the_window():
    x = np.array([[[[1, 2, 9], [4, 3, 0]]]], np.float32)
    y, indices = F.max_pooling_2d(x, 2, return_indices=True)
    assert (y.array.ravel().tolist(), indices.ravel().tolist()) == ([4, 9], [2, 0])


def test_dropout_and_gaussian_make_chainers_draws():
    x = np.ones((3, 4), np.float32)
    np.random.seed(5)
    dropped, sampled = F.dropout(x, 0.2), F.gaussian(x, 0 * x)
    np.random.seed(5)
    np.testing.assert_array_equal(dropped.array, (np.random.rand(3, 4) >= 0.2) * 1.25)
    np.testing.assert_allclose(sampled.array, 1 + np.random.standard_normal((3, 4)), atol=1e-6)


def test_dropout_does_nothing_outside_training():
    x = Variable(np.ones(9, np.float32))
    with chainerlite.using_config("train", False):
        assert F.dropout(x) is x


def test_batch_normalization_moves_the_running_statistics():
    x, ones = np.array([[1.0], [3.0]], np.float32), np.ones(1, np.float32)
    mean, var = ones * 10, ones * 10
    F.batch_normalization(x, ones, ones, running_mean=mean, running_var=var, decay=0.75)
    assert (mean, var) == (8, 8)  # toward the mean 2 and the unbiased variance 2


def test_batch_normalization_is_exact_far_from_zero():
    x, ones = (np.random.randn(4096, 3) + 1e4).astype("f"), np.ones(3, np.float32)
    y = F.batch_normalization(x, ones, 0 * ones).array
    np.testing.assert_allclose(y.std(0, dtype="d"), 1, atol=1e-4)
    np.testing.assert_allclose(y.mean(0, dtype="d"), 0, atol=1e-3)


@pytest.mark.parametrize("size", [7, 1000, 4099])
def test_a_constant_row_far_from_zero_is_normalized_to_zero(size):
    x, gamma, beta = (np.full((2, size), value, "f") for value in (1000.1, 1, 0))
    assert abs(F.layer_normalization(x, gamma[0], beta[0]).array).max() < 1e-6
    assert abs(F.group_normalization(x[:, None], 1, gamma[0, :1], beta[0, :1]).array).max() < 1e-6
    assert abs(F.batch_normalization(x.T, gamma[:, 0], beta[:, 0]).array).max() < 1e-6


@pytest.mark.parametrize("recording", [False, True])
@pytest.mark.parametrize("junk", [-np.inf, np.inf, np.nan])
@pytest.mark.parametrize(
    "loss",
    [
        lambda x: F.softmax_cross_entropy(x, np.array([1, -1])),
        lambda x: F.softmax_cross_entropy(x, np.array([[0.5, 0.5], [0, 0]], "f")),
        lambda x: F.sigmoid_cross_entropy(x, np.array([[0, 1], [-1, -1]])),
        lambda x: F.sum(F.average(x, 0, np.array([1, 0], "f"))),
        lambda x: F.sum(F.where(np.array([[True], [False]]), x, F.exp(x))[0]),
    ],
)
def test_what_a_loss_leaves_out_changes_nothing_whatever_it_holds(loss, junk, recording):
    def result(left_out):
        x = Variable(np.array([[1, 2], [left_out] * 2], "f"))
        with np.errstate(all="ignore"):
            (gx,) = chainerlite.grad([y := loss(x)], [x], enable_double_backprop=recording)
        return y.item(), gx.array.tolist()

    assert result(junk) == result(0)


@pytest.mark.parametrize("function", [F.sqrt, F.log, F.rsqrt, lambda x: x**0.5])
def test_an_unused_element_with_an_infinite_slope_gets_no_gradient(function):
    with np.errstate(divide="ignore"):
        assert gradient(lambda x: function(x)[1], 0, 4)[0] == 0


def test_padding_does_not_take_the_gradient_of_a_masked_window():
    pooled = gradient(lambda x: F.max_pooling_2d(x.reshape(1, 1, 1, 1), 3, 1, 1), -np.inf)
    assert pooled == [1]


def test_a_singular_matrix_has_the_gradient_of_its_determinant():
    assert gradient(lambda x: F.det(x.reshape(2, 2)), 1, 2, 2, 4) == pytest.approx([4, -2, -2, 1])


def test_a_product_may_leave_the_range_on_its_way():
    x = np.array([1e200, 1e200, 1e-200, 1e-200])
    assert F.prod(x).item() == pytest.approx(1)
    assert F.cumprod(x).array[2:] == pytest.approx([1e200, 1])


@pytest.mark.parametrize("size", [1, 2000])
def test_a_small_sigmoid_keeps_its_digits(size):
    assert F.sigmoid(np.full(size, -30, "f")).array == pytest.approx(np.exp(-30.0), rel=1e-5, abs=0)


def test_a_long_float32_sum_does_not_drift():
    x = np.full((2**20, 2), 0.1, "f")
    assert F.mean(x, 0).array == pytest.approx(0.1, rel=1e-4)  # NumPy's own is off by 1%
    assert F.cumsum(x, 0).array[-1] == pytest.approx(2**20 * 0.1, rel=1e-6)


@pytest.mark.parametrize("mode", ["maximum", "minimum", "mean", "median", "linear_ramp"])
def test_a_computed_border_is_numpys_and_passes_its_gradient_on(mode):
    x, widths = np.random.randn(3, 4), ((1, 2), (3, 0))
    np.testing.assert_allclose(F.pad(x, widths, mode).array, np.pad(x, widths, mode))
    gradient_check.check_backward(
        lambda x: F.pad(x, widths, mode), x, np.random.randn(6, 7), eps=1e-6
    )


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("form", ["booleans", "floats"])
def test_a_query_that_sees_no_key_gives_zeros_and_gets_no_gradient(dtype, form):
    seen = np.array([[True, False], [False, False]])
    mask = seen if form == "booleans" else np.where(seen, 0, -np.inf)
    q, k, v = (Variable(np.array([[1, 2], [3, 4]], dtype)) for _ in range(3))
    F.sum(y := F.scaled_dot_product_attention(q, k, v, mask)).backward()
    assert y.array.tolist() == [[1, 2], [0, 0]]
    assert not q.grad.any() and not k.grad.any()
    assert v.grad.tolist() == [[1, 1], [0, 0]]


def test_attention_drops_weights_only_in_training():
    q, v = np.zeros((50, 1), "f"), np.eye(50, dtype="f")
    weights = F.scaled_dot_product_attention(q, q, v, dropout_p=0.5).array
    assert np.unique(weights) == pytest.approx([0, 2 / 50])
    with chainerlite.using_config("train", False):
        assert F.scaled_dot_product_attention(q, q, v, dropout_p=0.5).array == pytest.approx(1 / 50)
