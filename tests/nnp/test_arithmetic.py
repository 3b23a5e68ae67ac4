"""Element-wise functions, reductions and losses, where nnabla is no oracle, and their refusals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from chainerlite import functions as F, gradient_check
from chainerlite.nnp import NnpError
from tests.nnp.single import Single, apply, variable


def gradient(kind, values, **fields):
    x = variable(values)
    F.sum(apply(kind, x, **fields)).backward()
    return x.grad


def test_the_remainder_of_integers_has_the_sign_of_the_divisor():
    a, b = np.array([[-7, 7, -6, 5], [3, -3, 3, 4]], np.int32)
    assert_array_equal(Single("Mod2", (4,), (4,))(a, b).array, a % b)


@pytest.mark.parametrize(
    ("direction", "expected"), [("LEFT", [13, 52, 0, 0]), ("RIGHT", [13, 3, 0, 0])]
)
def test_bits_shift_and_a_count_out_of_range_gives_zero(direction, expected):
    y = apply("BitShift", [13], [0, 2, -1, 64], direction=direction)
    assert y.dtype == np.float32
    assert_array_equal(y.array, expected)


def test_a_softplus_from_before_beta_existed_has_a_beta_of_one():
    assert_allclose(apply("SoftPlus", [0, 1]).array, np.log1p(np.exp([0, 1])), 1e-6)


def test_a_confident_mistake_has_the_same_loss_from_a_sigmoid_as_from_logits():
    x = variable([-30, -15])
    loss = apply("BinaryCrossEntropy", apply("Sigmoid", x), [1, 1])
    F.sum(loss).backward()
    assert_allclose(loss.array, [30, 15], 1e-6)
    assert_allclose(x.grad, [-1, -1], 1e-6)


def test_a_soft_target_is_not_truncated_and_gets_no_gradient():
    x, t = variable([2]), variable([0.75])
    apply("SigmoidCrossEntropy", x, t).backward()
    assert_allclose(x.grad, 1 / (1 + np.exp(-2)) - 0.75, 1e-5)
    assert t.grad is None


@pytest.mark.parametrize(
    ("kind", "values", "fields", "expected"),
    [
        ("Prod", [0, 2, 3], {"axes": (0,)}, [6, 0, 0]),
        ("Norm", [0, 0], {"axes": (0,), "p": 2}, [0, 0]),
        ("Mish", [100, -200], {}, [1, 0]),
        ("GELU", [1e20, -1e20], {}, [1, 0]),
        ("Sinc", [3e-4], {}, [-1e-4]),
    ],
)
def test_a_gradient_is_right_where_the_plain_formula_fails(kind, values, fields, expected):
    assert_allclose(gradient(kind, values, **fields), expected, 1e-5, 1e-12)


def test_a_negative_label_counts_as_no_error():
    scores, labels = [[0, 1], [0, 1]], [[-1], [0]]
    assert_array_equal(apply("TopNError", scores, labels, axis=1, n=1).array, [[0], [1]])
    assert_array_equal(apply("ConfusionMatrix", scores, labels, axis=1).array, [[0, 1], [0, 0]])


@pytest.mark.parametrize(
    ("kind", "count", "low"),
    [("ASinh", 1, 0.2), ("ACosh", 1, 1.2), ("Sigmoid", 1, 0.2), ("BinaryCrossEntropy", 2, 0.2)],
)
def test_second_derivatives(kind, count, low):
    *xs, gy, ggx = np.random.RandomState(0).uniform(low, low + 0.6, (count + 2, 3))
    gradient_check.check_double_backward(Single(kind, *[(3,)] * count), xs, gy, [ggx] * count)


@pytest.mark.parametrize(
    "kind", ["SoftmaxCrossEntropy", "CategoricalCrossEntropy", "TopNError", "ConfusionMatrix"]
)
def test_labels_must_fit_the_classes(kind):
    with pytest.raises(NnpError, match=r"labels from 0 to 1.*got 2"):
        apply(kind, [[0.5, 0.5]], [[2]], axis=1)
    with pytest.raises(NnpError, match=r"labels of shape \(1, 1\) for axis 1, got \(1,\)"):
        apply(kind, [[0.5, 0.5]], [0], axis=1)


@pytest.mark.parametrize(
    ("kind", "inputs", "fields", "message"),
    [
        ("BitShift", [[1], [1]], {"direction": "UP"}, "direction must be.*'UP'"),
        ("Norm", [[1]], {"p": 0.5}, "p must be.*0.5"),
        ("HuberLoss", [[1], [1]], {}, "delta must be positive"),
        ("PReLU", [[1, 2, 3], [1, 2]], {}, "one slope, or 3 along base_axis 0"),
        ("Max", [[1]], {"axes": (1,)}, "axes.*got axis 1"),
        ("Equal", [[1, 2], [1, 2, 3]], {}, "shapes that broadcast"),
    ],
)
def test_what_makes_no_sense_is_refused(kind, inputs, fields, message):
    with pytest.raises(NnpError, match=message):
        apply(kind, *inputs, **fields)


def test_the_series_of_sinc_meets_the_quotient():
    x = variable([0.0999, 0.1001], np.float64)
    assert_allclose(apply("Sinc", x).array, np.sin(x.array) / x.array, 1e-13)
