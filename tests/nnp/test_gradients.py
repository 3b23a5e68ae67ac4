"""The functions that change only the backward pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chainerlite
from chainerlite import functions as F
from chainerlite.nnp import NnpError
from tests.nnp.single import Single, apply, variable


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize(
    ("kind", "bounds", "fields", "gy", "expected"),
    [
        ("ClipGradByValue", [[-1] * 3, [2] * 3], {}, [np.inf, -5, 1], [2, -1, 1]),
        ("ClipGradByNorm", [], {"axes": (0,), "clip_norm": 10}, [3, 0, -4], [6, 0, -8]),
        ("ClipGradByNorm", [], {"axes": (0,), "clip_norm": 10}, [0, 0, 0], [0, 0, 0]),
        ("TopKGrad", [], {"k": 2}, [1, 1, 1], [1, 1, 0]),
    ],
)
def test_the_gradient_is_filtered_on_both_paths(kind, bounds, fields, gy, expected, recorded):
    x = variable([1, 2, 3])
    y = apply(kind, x, *bounds, **fields)
    y.grad = np.array(gy, np.float32)
    y.backward(enable_double_backprop=recorded)
    assert_allclose(x.grad, expected, 1e-6)


@pytest.mark.parametrize(("one_input_grad", "expected"), [(True, [7, 7]), (False, None)])
def test_a_sink_starts_each_gradient_at_one_or_not_at_all(one_input_grad, expected):
    x = variable([1, 2])
    y = apply("Sink", x * 3, x * 4, one_input_grad=one_input_grad)
    (y * 5).backward()
    assert y.shape == ()
    assert_array_equal(x.grad, expected)


@pytest.mark.parametrize(("train", "expected"), [(True, [[2, 2]]), (False, [[0, 0]])])
def test_vat_noise_stores_its_gradient_in_training_even_for_a_constant(train, expected):
    layer = Single("VATNoise", (1, 2), stored=[[[0, 0]]], base_axis=1, eps=2)
    with chainerlite.using_config("train", train):
        y = layer(np.array([[3, 4]], np.float32))
    F.sum(y).backward()
    assert_allclose(y.array, [[1.2, 1.6]], 1e-6)
    assert_array_equal(layer.stored[0].array, expected)


@pytest.mark.parametrize("k", [0, 4])
def test_k_must_fit_a_sample(k):
    with pytest.raises(NnpError, match=f"k must be from 1 to the 3 elements of a sample, got {k}"):
        apply("TopKGrad", [[1, 2, 3]], k=k, base_axis=1)
