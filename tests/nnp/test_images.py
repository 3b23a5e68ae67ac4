"""Functions of images, where nnabla gives no result or a wrong one, and what they refuse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from chainerlite import functions as F, gradient_check
from chainerlite.nnp import NnpError
from tests.nnp.single import Single, apply, variable

X, W, HUGE = (1, 2, 4, 4), (2, 2, 1, 1), (10**5, 10**5)
RAMP = np.arange(1.0, 4).reshape(1, 1, 1, 3)
RESIZE = {"mode": "linear", "coordinate_transformation_mode": "half_pixel", "sizes": (1, 2, 3, 7)}
ROI = {"output_size": (2, 2), "spatial_scale": (1, 1)}
CELL = (2, 1, 3), (1, 1, 1, 2), (1, 2, 5)
LINEAR = {"mode": "linear", "padding_mode": "repeat"}
TOO_LARGE = "size_limit"


def normal(*shape):
    return np.random.RandomState(0).standard_normal(shape)


@pytest.mark.parametrize(
    ("kind", "inside"), [("MaxPooling", [-1, -1, -2, -3]), ("AveragePooling", [-1, -1.5, -2.5, -3])]
)
def test_a_window_of_nothing_but_padding_gives_zero(kind, inside):
    y = apply(kind, -RAMP, kernel=(1, 2), stride=(1, 1), pad=(0, 2), ignore_border=True)
    assert_array_equal(y.array.ravel(), [0, *inside, 0])


def test_pooling_takes_any_number_of_axes():
    assert_array_equal(apply("MaxPooling", RAMP, kernel=(2,)).array, [[[[2, 3]]]])
    x = normal(2, 3, 2, 2, 2)
    assert_allclose(apply("GlobalAveragePooling", x).array[..., 0, 0], x.mean((2, 3, 4)), 1e-5)


@pytest.mark.parametrize("kind", ["Convolution", "Deconvolution"])
def test_a_convolution_with_no_settings_is_the_plain_one(kind):
    single = Single(kind, RAMP.shape, stored=[[[[[2]]]]], base_axis=1)
    assert_array_equal(single(variable(RAMP)).array, 2 * RAMP)
    assert_array_equal(apply(kind, RAMP, [[[[2]]]], base_axis=1).array, 2 * RAMP)


def test_a_batch_axis_may_follow_the_groups():
    x, fields = normal(4, 3, 2), {"num_groups": 2, "no_scale": True, "no_bias": True}
    y = apply("GroupNormalization", x, channel_axis=0, batch_axis=(2,), **fields)
    usual = apply(
        "GroupNormalization", np.moveaxis(x, 2, 0), channel_axis=1, batch_axis=(0,), **fields
    )
    assert_allclose(y.array, np.moveaxis(usual.array, 0, 2), 1e-5)


def test_batch_normalization_takes_several_axes():
    x, ones = normal(5, 3, 2), np.ones((1, 3, 2))
    single = Single("BatchNormalization", x.shape, stored=[ones] * 4, axes=(1, 2), batch_stat=True)
    assert_allclose(single(variable(x)).array, (x - x.mean(0)) / x.std(0) + 1, atol=1e-5)
    assert_allclose(single.stored[3].array[0], x.var(0, ddof=1), 1e-5)


def test_zeros_have_no_direction_and_stay_zeros():
    y = apply("NormNormalization", [[0, 0], [3, 4]], p=2, axes=(1,), eps=1e-12)
    assert_allclose(y.array, [[0, 0], [0.6, 0.8]], 1e-6)


def test_a_grid_of_one_row_lies_in_the_middle():
    y = apply("AffineGrid", np.eye(2, 3)[None], size=(1, 2), align_corners=True)
    assert_array_equal(y.array, [[[[-1, 0], [1, 0]]]])


def test_a_repeated_edge_is_flat_however_far_out():
    grid = variable([[[[1, 0], [np.inf, 0], [-1e30, 0], [np.nan, 0]]]])
    y = apply("WarpByGrid", RAMP, grid, align_corners=True, **LINEAR)
    F.sum(y[..., :3]).backward()
    assert_array_equal(y.array.ravel(), [3, 3, 1, np.nan])
    assert not grid.grad[0, 0, :3].any()


@pytest.mark.parametrize("shift", [(-1, 0), (0, -1)])
def test_a_deformed_tap_on_the_padding_has_no_gradient(shift):
    pixel, offset = np.ones((1, 1, 1, 1)), variable(np.reshape(shift, (1, 2, 1, 1)))
    y = apply("DeformableConvolution", pixel, pixel, offset, base_axis=1)
    y.backward()
    assert (y.item(), offset.grad.any()) == (0, False)


def test_a_box_with_no_area_gives_zeros():
    assert not apply("RoiAlign", np.ones(X), [[0, 1, 1, 1, 3]], **ROI).array.any()


def test_cubic_resizing_has_a_gradient():
    single = Single("ONNXResize", X, **RESIZE | {"mode": "cubic", "cubic_coeff_a": -0.75})
    x, gy = normal(*X).astype(np.float32), normal(1, 2, 3, 7).astype(np.float32)
    gradient_check.check_backward(single, x, gy, eps=0.5, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "inputs", "fields", "message"),
    [
        ("MaxPooling", [X], {"kernel": (2, 2), "stride": (0, 1)}, "stride must be 2 integers"),
        ("MaxPooling", [X], {}, "sizes for 1 to 4 axes, got 0"),
        (
            "SumPooling",
            [X],
            {"kernel": (9, 2), "stride": (1, 1), "ignore_border": True},
            "kernel .* does not fit",
        ),
        ("AveragePooling", [X], {"kernel": (2, 2), "pad": HUGE}, TOO_LARGE),
        ("AveragePooling", [X], {"kernel": (999, 999)}, "kernel is too large"),
        ("Interpolate", [X], {"output_size": (10**6,), "mode": "linear"}, "output_size is too"),
        ("MaxPoolingBackward", [X, X], {"kernel": (2, 2)}, "needs dy of the pooled size"),
        ("Unpooling", [X], {"kernel": HUGE}, TOO_LARGE),
        ("DepthwiseConvolution", [X, (2, 1, 1)], {"base_axis": 1, "multiplier": 2}, "multiplier 2"),
        ("DepthwiseDeconvolution", [X, (2, 1, 1)], {"base_axis": 1, "divisor": 3}, "divisor must"),
        ("FusedConvolution", [X, W], {"base_axis": 1, "nonlinearity": "gelu"}, "nonlinearity must"),
        ("FusedConvolution", [X, W], {"base_axis": 1, "nonlinearity": "elu"}, "nonlinearity_args"),
        ("FusedConvolution", [X, W], {"base_axis": 1, "pad_mode": "wrap"}, "pad_mode must"),
        ("FusedConvolution", [X, W], {"base_axis": 1, "pad": HUGE * 2}, TOO_LARGE),
        ("FusedConvolution", [X, W, X, X], {"base_axis": 1}, "then any z"),
        (
            "DeformableConvolution",
            [X, W, X],
            {"base_axis": 1, "pad": (1, 1)},
            "offset has no pixel",
        ),
        ("DeformableConvolution", [X, W, W], {"base_axis": 1}, "needs an offset of shape"),
        ("AdaptiveSeparableConvolution", [X, X, X], {}, "needs kernels of shape"),
        ("PatchCorrelation", [X, X], {"shift": HUGE}, TOO_LARGE),
        ("RNN", CELL, {"num_layers": 1, "nonlinearity": "elu"}, "nonlinearity must"),
        ("RNN", CELL, {"num_layers": 10**9, "nonlinearity": "tanh"}, "needs h of shape"),
        ("GRU", CELL, {"num_layers": 1}, "needs weight_l0 of shape"),
        ("LayerNormalization", [X, (4,), (4,)], {}, "each size 1 or that of x"),
        ("GroupNormalization", [X], {"num_groups": 3, "channel_axis": 1}, "num_groups must"),
        ("FusedBatchNormalization", [X] * 5, {"nonlinearity": "tanh"}, "nonlinearity must"),
        ("SpectralNorm", [X, (1,)], {"itr": 10**9}, "itr must"),
        ("Interpolate", [X], {"output_size": (2,), "mode": "cubic"}, "mode must"),
        ("Interpolate", [X], {"output_size": HUGE, "mode": "linear"}, TOO_LARGE),
        ("ONNXResize", [X], RESIZE | {"scales": (1, 1, 2, 2)}, "either scales or sizes"),
        ("ONNXResize", [X], RESIZE | {"sizes": (1, 2, *HUGE)}, TOO_LARGE),
        ("ONNXResize", [X], RESIZE | {"nearest_mode": "even"}, "nearest_mode must"),
        ("AffineGrid", [(1, 2, 3)], {"size": HUGE}, TOO_LARGE),
        ("WarpByGrid", [X, (1, 2, 2, 2)], LINEAR | {"padding_mode": "wrap"}, "padding_mode must"),
        ("RoiAlign", [X, [[1, 0, 0, 2, 2]]], ROI, "boxes in images 0 to 0"),
        ("RoiAlign", [X, [[0, 0, 0, 2, 2]]], ROI | {"sampling_ratio": 10**9}, TOO_LARGE),
        (
            "ONNXNonMaxSuppression",
            [(1, 3, 4), (1, 2, 3)],
            {"center_point_box": 2},
            "center_point_box",
        ),
        ("ImageAugmentation", [X], {"shape": (3, 4, 4)}, "shape must"),
        ("ImageAugmentation", [X], {"shape": HUGE}, TOO_LARGE),
        ("ImageAugmentation", [X], {"shape": (4, 4), "contrast": -1}, "contrast must"),
    ],
)
def test_what_cannot_be_computed_is_refused(kind, inputs, fields, message):
    xs = [np.ones(x) if isinstance(x, tuple) else x for x in inputs]
    with pytest.raises(NnpError, match=message):
        apply(kind, *xs, **fields)


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        ("Convolution", {"pad": HUGE}, TOO_LARGE),
        ("Convolution", {"pad": (-1, 0)}, "pad must"),
        ("Convolution", {"stride": (0, 0)}, "stride must"),
        ("Deconvolution", {"stride": HUGE}, TOO_LARGE),
        ("Deconvolution", {"output_padding": (1, 0)}, "output_padding must"),
    ],
)
def test_a_convolution_that_owns_its_weights_refuses_too(kind, fields, message):
    with pytest.raises(NnpError, match=message):
        Single(kind, X, stored=[np.ones(W)], base_axis=1, **fields)(variable(np.ones(X)))


def test_one_sample_of_a_bin_is_its_middle():
    x, fields = np.array([[[[0, 0, 6, 0, 0]]]]), ROI | {"output_size": (1, 1), "sampling_ratio": 1}
    assert apply("RoiAlign", x, [[0, 0, 0, 5, 1]], **fields).item() == 6


def test_a_patch_may_be_as_large_as_the_image():
    x, steps = np.ones((1, 2, 3, 1)), {"patch_step": (1, 1), "shift_step": (1, 1)}
    y = apply("PatchCorrelation", x, x, patch=(2, 3), shift=(0, 0), padding=(0,) * 4, **steps)
    assert y.item() == 6
