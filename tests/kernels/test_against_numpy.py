"""Each C kernel equals the portable one, for every instruction set that this machine has."""

import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, example, given, strategies as st

from chainerlite._kernels import (
    activation,
    convolution,
    convolution_c,
    layout,
    lstm,
    native,
    normalization,
    pooling,
    products,
    resizing,
    softmax,
    updates,
)
from chainerlite._kernels.frozen import FrozenConvolution
from tests.kernels.cases import (
    assert_close,
    assert_same,
    channels,
    few,
    grouping,
    layouts,
    random,
    tiled_windows,
    using,
    window_of,
    windows,
)

pytestmark = pytest.mark.parametrize("kind", native.available()[1:])


# The examples take several bands, blocks of rows and of depth, each with a short last one.
@example(window_of((30, 31), (3, 3), (1, 1), (1, 1), (1, 1)), 5, (17, 33, 1), "channels last")
@example(window_of((41, 40), (3, 3), (2, 2), (1, 1), (1, 1)), 3, (40, 50, 2), "C")
@example(window_of((2000,), (5,), (1,), (3,), (70,)), 2, (7, 210, 1), "C")
@example(window_of((15, 11), (5, 5), (5, 5), (0, 0), (1, 1)), 2, (9, 12, 1), "channels last")
@example(window_of((9, 13), (3, 3), (1, 1), (1, 1), (1, 1)), 3, (270, 201, 1), "C")
@given(windows() | tiled_windows(), st.integers(0, 3), grouping, layouts)
def test_convolution_and_its_gradients(kind, window, batch, grouping, layout):
    inputs, outputs, groups = grouping
    x = random((batch, inputs * groups, *window.size), layout)
    W, b = random((outputs * groups, inputs, *window.ksize), layout), random([outputs * groups])
    gy = random((batch, outputs * groups, *window.out_size), layout)
    assert_same(
        kind,
        lambda: [
            convolution.convolve(x, W, b, window, groups),
            convolution.convolve(x, W, None, window, groups),
            convolution.input_gradient(gy, W, window, groups),
            convolution.input_gradient(gy, W, window, groups, np.arange(x.shape[1], dtype="f")),
            convolution.weight_gradient(x, gy, window, groups),
        ],
    )


@st.composite
def tilings(draw):
    """A tiling, and a window with any dilation whose other axes slide in any way."""
    tiling, window = draw(st.sampled_from([(1, 4), (2, 2), (4, 4)])), draw(windows())
    others = len(window.size) - (count := 1 if tiling[0] == 1 else 2)
    assume(others >= 0)
    ksize, stride = window.ksize[:others] + (3,) * count, window.stride[:others] + (1,) * count
    size = [n + 4 for n in window.size]
    return tiling, window_of(tuple(size), ksize, stride, window.pad, window.dilate)


@example(((4, 4), window_of((9, 30, 31), *[(n,) * 3 for n in (3, 1, 1, 1)])), 2, 16, 37, "C")
@example(((1, 4), window_of((2000,), (3,), (1,), (70,), (70,))), 2, 21, 70, "channels last")
@given(tilings(), st.integers(1, 3), st.sampled_from([16, 32]) | channels, channels, layouts)
def test_every_tiling_in_any_number_of_axes(kind, tiled, batch, inputs, outputs, layout):
    tiling, window = tiled
    x, gy = (
        random((batch, inputs, *window.size), layout),
        random((batch, outputs, *window.out_size)),
    )
    W, b = random((outputs, inputs, *window.ksize)), random([outputs])

    def chosen(window, batch, inputs, *rest):
        return tiling if convolution_c._layers(window, tiling) == 1 or inputs % 16 == 0 else None

    with mock.patch.object(convolution_c, "tiling_for", chosen):
        assert_same(
            kind,
            lambda: [
                convolution.convolve(x, W, b, window, 1),
                FrozenConvolution(W, b)(x, window),
                convolution.input_gradient(gy, W, window, 1),
                convolution.weight_gradient(x, gy, window, 1),
            ],
        )


@pytest.mark.parametrize("offset", [0, 3])
def test_the_largest_tiles_are_right_to_rounding(kind, offset):
    window = window_of((28, 28), (3, 3), (1, 1), (1, 1), (1, 1))
    x, W = random((2, 128, 28, 28)) + offset, random((64, 128, 3, 3))
    assert convolution_c.tiling_for(window, 2, 128, 64, 1, convolution_c._FRESH) == (4, 4)
    exact = convolution.convolve(x.astype("d"), W.astype("d"), None, window, 1)
    with using(kind):
        error = convolution.convolve(x, W, None, window, 1) - exact
    assert error.std() < 1.5e-6 * exact.std()


@pytest.mark.parametrize("size", [(7, 7), (8, 4), (1, 1), (20, 30)])
def test_a_wide_pointwise_convolution(kind, size):
    window = window_of(size, (1, 1), (1, 1), (0, 0), (1, 1))
    x, W, b = random((2, 300, *size)), random((260, 300, 1, 1)), random([260])
    y = convolution.convolve(x.astype("d"), W.astype("d"), b.astype("d"), window, 1).astype("f")
    assert_same(
        kind,
        lambda: [
            convolution.convolve(x, W, b, window, 1),
            convolution.input_gradient(y, W, window, 1),
        ],
    )


@pytest.mark.parametrize("drift", [0, 1000])
def test_moments_are_right_whatever_the_rows_that_are_sampled_hold(kind, drift):
    x = random((32 * 129, 16))
    x[::129] += drift
    with using(kind):
        mean, variance = normalization.moments(x)
    np.testing.assert_allclose(mean, x.astype("d").mean(0), 1e-6, 1e-6)
    np.testing.assert_allclose(variance, x.astype("d").var(0), 2e-6)


@given(st.tuples(few, channels, st.integers(1, 70), few), st.permutations(range(4)), st.data())
def test_sums_along_any_axes(kind, shape, order, data):
    x, axes = random(shape).transpose(order), tuple(sorted(data.draw(st.sets(st.integers(0, 3)))))
    with using(kind):
        assert_close(np.asarray(products.sum_over(x, axes)), x.sum(axes, "d").astype("f"), 1e-4)


@pytest.mark.parametrize(("inputs", "groups"), [(11, 1), (3, 1), (11, 11)])
def test_convolution_spreads_nan_and_infinity_no_further(kind, inputs, groups):
    window = window_of((9, 9), (3, 3), (2, 2), (1, 1), (1, 1))
    x, gy = random((9, inputs, 9, 9), nonfinite=True), random((9, 11, 5, 5), nonfinite=True)
    W = random((11, inputs // groups, 3, 3))
    assert_same(
        kind,
        lambda: [
            convolution.convolve(x, W, None, window, groups),
            convolution.input_gradient(gy, W, window, groups),
            convolution.weight_gradient(x, gy, window, groups),
        ],
    )


@pytest.mark.parametrize("odd", [np.inf, np.nan, 3e38])
@pytest.mark.parametrize("where", ["x", "W", "gy"])
def test_tiles_give_way_to_the_direct_method_if_a_value_is_not_finite(kind, odd, where):
    window = window_of((7, 8), (3, 3), (1, 1), (0, 0), (1, 1))
    x, W, gy = (random(shape) / 99 for shape in [(9, 17, 7, 8), (19, 17, 3, 3), (9, 19, 5, 6)])
    {"x": x, "W": W, "gy": gy}[where][-1, -1, -1, -2:] = odd
    assert convolution_c.tiling_for(window, 9, 17, 19, 1, convolution_c._SUMMED)
    assert_same(
        kind,
        lambda: [
            convolution.convolve(x, W, None, window, 1),
            convolution.weight_gradient(x, gy, window, 1),
            convolution.input_gradient(gy, W, window, 1),
        ],
    )


sizes = st.integers(1, 40) | st.integers(1, 530)
stacks = st.sampled_from([((), ()), ((), ()), ((2,), ()), ((3, 1), (2,)), ((2, 2), (2, 2))])


@example(((), ()), 32, 300, 500, "C", "F", True)  # few rows, which are packed in the place of b
@example(((), ()), 1, 300, 500, "C", "F", False)
@example(((), ()), 200, 300, 1300, "F", "C", False)  # several blocks in every direction
@given(stacks, sizes, sizes, sizes, layouts, layouts, st.booleans())
def test_matrix_products(kind, stacks, rows, depth, width, layout, b_layout, nonfinite):
    a = random((*stacks[0], rows, depth), layout, nonfinite)
    b, bias = random((*stacks[1], depth, width), b_layout, nonfinite), random([width], layout)
    with using(kind):  # whether or not they would have gone to BLAS
        assert_close(products.product_in_c(a, b, None), a @ b)
        assert_close(products.product_in_c(a, b, bias), a @ b + bias)
        assert_close(products.matmul(a, b, bias), a @ b + bias)


@given(st.tuples(st.integers(1, 3), channels, sizes, few), st.permutations(range(4)))
def test_contiguous_copies(kind, shape, order):
    x = random(shape).transpose(order)
    with using(kind):
        y = layout.contiguous(x)
    assert y.flags.c_contiguous
    np.testing.assert_array_equal(y, x)


# The first has windows of several partial sums, and the second goes along overlapping rows.
@example(window_of((18, 19), (17, 17), (1, 1), (0, 0), (1, 1)), 2, 11, "C", False)
@example(window_of((6, 20), (2, 3), (1, 1), (0, 0), (1, 1)), 2, 3, "C", False)
@given(windows(), st.integers(0, 3), channels, layouts, st.booleans())
def test_pooling_and_its_gradients(kind, window, batch, channels, layout, nonfinite):
    x = random((batch, channels, *window.size), layout, nonfinite).round()  # with ties
    gy = random((batch, channels, *window.out_size), layout)

    def compute():
        y, picks = pooling.max_pool(x, window)
        counts = np.maximum(pooling.coverage(window), 1)
        sums = [pooling.sum_pool(x, window, 3), pooling.sum_pool(x, window, counts)]
        return y, picks, pooling.put_picks(gy, picks, window), pooling.spread(gy, window, 3), *sums

    assert_same(kind, compute)


@example(3, 2500, False)  # several partial sums
@given(st.integers(1, 200), channels, st.booleans())
def test_standardized_rows(kind, rows, width, nonfinite):
    x, g = random((rows, width), nonfinite=nonfinite) + 3, random((rows, width))
    assert_same(
        kind,
        lambda: [
            normalization.normalize_rows(x, g[0], g[-1], 0.1)[0],
            *normalization.normalized_rows_gradients(g, x, g[0], 0.1, None),
            *(products.sum_over(x, (1,)), products.running_sum(x, 1)),
            products.running_sum(x[:, ::-1], 1),
            products.scatter_add((5, width), (np.arange(rows) % 7 - 2,), x),
        ],
    )


@pytest.mark.parametrize("width", [7, 100, 1000, 4096])
def test_an_offset_does_not_harm_normalization(kind, width):
    x = random((3, width)) * np.float32([[0], [0.01], [1]]) + np.float32(1000.1)
    wide = x.astype("d")
    with using(kind):
        y, _ = normalization.normalize_rows(x, ones := np.ones_like(x[0]), ones * 0, 1e-5)
        mean, variance = normalization.moments(x.T.copy())
    assert not y[0].any()
    assert abs(y.mean(1) * np.sqrt(wide.var(1) + 1e-5)).max() < np.spacing(x.max()) * 0.6
    np.testing.assert_allclose(mean, wide.mean(1), 4e-8)
    np.testing.assert_allclose(variance, wide.var(1), 1e-5, 1e-12)


@given(windows(), channels, layouts, st.sampled_from(["nearest", "bilinear"]), st.booleans())
def test_resizing_and_its_transpose(kind, window, channels, layout, mode, nonfinite):
    sizes = zip(window.size, window.out_size, strict=True)
    there, back = zip(
        *(resizing.resizing_taps(*pair, mode, nonfinite) for pair in sizes), strict=True
    )
    x = random((2, channels, *window.size), layout, nonfinite)
    gy = random((2, channels, *window.out_size), layout)
    assert_same(kind, lambda: [resizing.resize(x, there), resizing.resize(gy, back)])


@example((), 3000, 3, False)
@example((), 70, 300, False)
@given(st.sampled_from([(), (), (1,), (7,)]), st.integers(1, 200), channels, st.booleans())
def test_normalization_passes(kind, stack, rows, channels, nonfinite):
    x = random((*stack, rows, channels), nonfinite=nonfinite) + 3
    g, (a, b, c, d) = random(x.shape), random((4, *stack, channels))
    assert_same(
        kind,
        lambda: [
            products.sum_over(x, (0,)),
            *normalization.moments(x),
            *normalization.centered_sums(g, a, x, b),
            normalization.affine(x, a, b, c),
            normalization.affine(x, a, b, c, g, d),
        ],
    )


@given(st.tuples(st.integers(0, 3), channels, st.integers(5, 40)), layouts, layouts)
def test_activations_and_their_gradients(kind, shape, layout, gy_layout):
    x, gy = random(shape, layout, nonfinite=True), random(shape, gy_layout, nonfinite=True)
    assert_same(
        kind,
        lambda: [
            *(activation.relu(x), activation.relu_gradient(x, gy)),
            *(activation.clipped_relu(x, 0.7), activation.clipped_relu_gradient(x, gy, 0.7)),
            activation.clipped_relu_gradient(activation.clipped_relu(x, 0.7), gy, 0.7),
            *(activation.leaky_relu(x, slope) for slope in (-1, 0, 0.2, 3)),
            *(activation.leaky_relu_gradient(x, gy, slope) for slope in (-1, 0, 0.2, 3)),
        ],
        tolerance=0,
    )
    gy[np.isinf(gy)] = 1  # rounding decides whether a slope is 0, and its product with that NaN
    assert_same(
        kind,
        lambda: [
            *(activation.sigmoid(x), activation.sigmoid_gradient(x, gy)),
            *(activation.tanh(x), activation.tanh_gradient(x, gy)),
            *(activation.elu(x, 0.7), activation.elu_gradient(x, gy, 0.7)),
            *(activation.softplus(x, -9), activation.softplus_gradient(x, gy, -9)),
            *(activation.erf(x), activation.erf_gradient(x, gy)),
        ],
        tolerance=1e-6,
    )


@example(2, 10_000, "C", False)
@given(st.integers(0, 150), channels, layouts, st.booleans())
def test_softmax_and_cross_entropy(kind, rows, classes, layout, nonfinite):
    x, gy = random((rows, classes), layout, nonfinite) * 30, random((rows, classes))
    labels, axes = np.random.randint(classes, size=rows, dtype=np.int64), (1 - rows % 2,)

    def compute():
        y, log_y = softmax.softmax(x, axes), softmax.log_softmax(x, axes)
        gxs = softmax.softmax_gradient(y, gy, axes), softmax.log_softmax_gradient(log_y, gy, axes)
        return y, log_y, *gxs, *softmax.cross_entropy(x, labels)

    assert_same(kind, compute)


@pytest.mark.parametrize("classes", [2, 7, 16, 37, 64, 77])
def test_softmax_finds_a_huge_score_at_any_place_in_a_row(kind, classes):
    expected = np.eye(classes, dtype=np.float32)
    x, labels = expected * 1000, np.arange(classes, dtype=np.int64)
    with using(kind):
        assert_close(softmax.softmax(x, (1,)), expected)
        assert_close(softmax.log_softmax(x, (1,)), x - 1000)
        assert not softmax.cross_entropy(x, labels)[0].any()


@given(st.tuples(st.integers(0, 9), channels), layouts, st.booleans())
def test_optimizer_steps(kind, shape, layout, nonfinite):
    start, grad = random(shape), random(shape, layout, nonfinite)

    def compute():
        plain, heavy, adaptive, velocity, m = (start.copy() for _ in range(5))
        v = abs(start) + 1
        updates.sgd_step({"lr": 0.1}, grad, plain)
        updates.momentum_sgd_step({"lr": 0.1, "momentum": 0.8}, grad, heavy, velocity)
        hp = {"beta1": 0.8, "beta2": 0.9, "eps": 0.01, "eta": 0.7, "weight_decay_rate": 0.2}
        updates.adam_step(hp, 0.1, None, grad, adaptive, m, v)
        return plain, heavy, velocity, adaptive, m, v

    assert_same(kind, compute)


@given(st.integers(0, 5), channels, st.sampled_from([1e-3, 1, 30, 1e30]), st.booleans())
def test_lstm_gates_and_their_gradient(kind, rows, width, scale, nonfinite):
    start, lateral = (random((rows, 4 * width), nonfinite=nonfinite) * scale for _ in range(2))
    c_before, gy, gh, gc_after = (random((rows, width)) for _ in range(4))

    def compute():
        gates, slopes, gc = start.copy(), np.empty_like(start), gc_after.copy()
        c, h = np.empty_like(gc), np.empty_like(gc)
        lstm.forward(gates, lateral if rows % 2 else None, c_before, c, h)
        lstm.backward(gates, c_before, c, gy, gh, gc, slopes)
        return gates, c, h, gc, slopes

    assert_same(kind, compute, tolerance=2e-6)


def test_tanh_keeps_its_relative_accuracy_over_the_whole_range(kind):
    x = np.geomspace(1e-30, 100, 20_000).astype(np.float32) * np.float32([[1], [-1]])
    gates, (c_before, c, h) = np.tile(x, 4), np.zeros((3, *x.shape), np.float32)
    with using(kind):
        lstm.forward(gates, None, c_before, c, h)
    np.testing.assert_allclose(gates[:, : x.shape[1]], np.tanh(x.astype("d")), rtol=4e-7)


@pytest.mark.parametrize("name", ["elu", "softplus", "erf"])
def test_activations_keep_their_relative_accuracy(kind, name):
    x = np.geomspace(1e-30, 80, 50_000).astype(np.float32) * np.float32([[1], [-1]])
    function, setting = getattr(activation, name), () if name == "erf" else (1,)
    with using(kind):
        np.testing.assert_allclose(function(x, *setting), function(x.astype("d"), *setting), 4e-7)


def test_unaligned_arrays_take_the_portable_path(kind):
    x = np.zeros(4 * 2000 + 1, np.uint8)[1:].view(np.float32)
    x[:] = random([2000])
    assert not x.flags.aligned
    assert_same(kind, lambda: [activation.relu(x)])


@pytest.mark.parametrize("shape", list(itertools.product((1, 3), repeat=3)))
def test_a_small_product_keeps_zero_times_infinity(kind, shape):
    rows, depth, width = shape
    a, b = np.zeros((rows, depth), np.float32), np.full((depth, width), np.inf, np.float32)
    with using(kind):
        assert np.isnan(products.matmul(a, b)).all() and np.isnan(products.matmul(b.T, a.T)).all()
