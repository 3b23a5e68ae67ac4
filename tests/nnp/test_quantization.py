"""The state of the quantizers over several calls, and their refusals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chainerlite
from chainerlite.nnp import NnpError
from tests.nnp.single import Single, apply

X = np.array([[-4, 8]], np.float32)
W = [[0.9, -0.3], [0.1, 0.6]]
ZEROS = np.zeros((2, 2))
INQ = {"base_axis": 1, "num_bits": 5, "selection_algorithm": "largest_abs", "seed": -1}
MIN_MAX = {"stored": [[[-1]], [[2]], [[0]], [[3]]], "x_min_max": True}
LINEAR = {"round_mode": "HALF_TO_EVEN", "dtype": 1}


def test_inq_fixes_half_and_then_all_and_keeps_them_through_updates():
    layer = Single("INQAffine", X.shape, stored=[W, ZEROS], inq_iterations=(1, 3), **INQ)
    weights, fixed = layer.stored
    layer(X)
    assert not fixed.array.any()
    layer(X)
    assert_array_equal(fixed.array, [[1, 0], [0, 1]])
    weights.array -= 0.4
    with chainerlite.using_config("train", False):
        y = layer(X)
    layer(X)
    assert_allclose(weights.array, [[1, -0.7], [-0.3, 0.5]], 1e-6)
    assert_allclose(y.array, X @ weights.array, 1e-6)
    layer(X)
    assert fixed.array.all()
    assert_array_equal(weights.array, [[1, -0.5], [-0.25, 0.5]])


def test_inq_takes_loaded_weights_over_those_that_it_had_fixed():
    layer = Single("INQAffine", X.shape, stored=[W, ZEROS + 1], **INQ)
    chainerlite.serializers.save_npz("start.npz", layer.network)
    layer.stored[0].array *= 4
    large = layer(X).array
    chainerlite.serializers.load_npz("start.npz", layer.network)
    assert_array_equal(layer(X).array * 4, large)


def test_inq_chooses_at_random_by_its_seed():
    def chosen(seed):
        settings = INQ | {"selection_algorithm": "random", "seed": seed, "inq_iterations": (0, 9)}
        layer = Single("INQAffine", X.shape, stored=[wide, wide * 0], **settings)
        layer(X)
        return layer.stored[1].array

    wide = np.ones((2, 500))
    assert 0.45 < chosen(1).mean() < 0.55
    assert_array_equal(chosen(1), chosen(1))
    assert (chosen(1) != chosen(2)).any()


@pytest.mark.parametrize("mode", [("train", False), ("in_recomputing", True)])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("BinaryConnectAffine", {"stored": [W, ZEROS], "base_axis": 1}),
        ("BinaryWeightAffine", {"stored": [W, ZEROS, [0, 0]], "base_axis": 1}),
        ("INQAffine", {"stored": [W, ZEROS], "inq_iterations": (0,), **INQ}),
        ("MinMaxQuantize", MIN_MAX),
        ("QuantizeLinear", {"stored": [[[1]], [[0.3]]], **LINEAR}),
    ],
)
def test_state_changes_only_in_training(kind, settings, mode):
    def is_unchanged():
        pairs = zip(layer.stored, settings["stored"], strict=True)
        return all(np.allclose(now.array, before) for now, before in pairs)

    layer = Single(kind, X.shape, **settings)
    with chainerlite.using_config(*mode):
        layer(X)
    assert is_unchanged()
    layer(X)
    assert not is_unchanged()


@pytest.mark.parametrize(("ema", "expected"), [(True, [[-1, 2]]), (False, X)])
def test_outside_training_only_a_running_range_is_the_stored_one(ema, expected):
    layer = Single("MinMaxQuantize", X.shape, ema=ema, decay=0.5, **MIN_MAX)
    with chainerlite.using_config("train", False):
        assert_allclose(layer(X).array, expected)


def test_a_huge_number_of_bits_costs_nothing():
    assert_array_equal(apply("FixedPointQuantize", X, sign=True, n=2**62, delta=4).array, X)
    assert_array_equal(apply("Pow2Quantize", X, sign=True, n=2**62, m=9).array, X)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("FixedPointQuantize", {"n": 1, "sign": True, "delta": 1}, "n must be at least 2"),
        ("FixedPointQuantize", {"n": 8}, "delta must be positive"),
        ("Pow2Quantize", {"n": 2, "sign": True, "with_zero": True}, "n must be at least 3"),
        ("Prune", {"rate": 1.5}, "rate must be from 0 to 1"),
        ("QuantizeLinear", {"stored": [1, 0], **LINEAR, "dtype": 3}, "dtype must be.*got 3"),
        ("QuantizeLinear", {"stored": [1, 0], "dtype": 1}, "round_mode must be"),
        ("QuantizeLinear", {"stored": [ZEROS, 0], **LINEAR}, "a scale that broadcasts"),
        ("INQAffine", {"stored": [W, ZEROS], **INQ, "num_bits": 1}, "num_bits must be"),
        ("INQAffine", {"stored": [W, ZEROS], "num_bits": 4}, "selection_algorithm must be"),
        ("BinaryWeightAffine", {"stored": [W, ZEROS, [0]]}, "an alpha for each of 2 outputs"),
        ("BinaryConnectAffine", {"stored": [W, [0]]}, "inputs of one shape"),
    ],
)
def test_what_makes_no_sense_is_refused(kind, settings, message):
    with pytest.raises(NnpError, match=message):
        Single(kind, X.shape, **settings)(X)


@pytest.mark.parametrize(
    ("kind", "state", "fields"),
    [
        ("BinaryConnectAffine", [ZEROS], {"base_axis": 1}),
        ("BinaryWeightAffine", [ZEROS, [0, 0]], {"base_axis": 1}),
        ("INQAffine", [ZEROS], INQ),
    ],
)
def test_the_weights_and_the_bias_are_trained_and_what_lies_between_is_not(kind, state, fields):
    layer = Single(kind, X.shape, stored=[W, *state, [1, 2]], **fields)
    trained = [each.array.tolist() for each in layer.network.params() if each.requires_grad]
    assert trained == [np.float32(W).tolist(), [1, 2]]
