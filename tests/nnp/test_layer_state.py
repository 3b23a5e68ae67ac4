"""What normalizing and recurrent functions do in training, and leave undone outside it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chainerlite
from chainerlite import functions as F
from tests.nnp.single import Single, apply, variable

X = np.random.RandomState(0).standard_normal((4, 3)).astype(np.float32)
NORM = [np.full((1, 3), value) for value in (0.5, 2, 0.25, 4)]
RUNNING = {"decay_rate": 0.8, "eps": 0.01, "batch_stat": True}
CHANNELS = {"axes": (1,), **RUNNING}
STATEFUL = {
    "FusedBatchNormalization": (X, NORM, 2, {"nonlinearity": "relu", **CHANNELS}),
    "SyncBatchNormalization": (X, NORM, 2, {"group": "world", **CHANNELS}),
    "FusedConvolution": (
        X[..., None],
        [a[..., None] for a in (X[:3], *NORM)],
        2,
        {"base_axis": 1, **RUNNING},
    ),
    "SpectralNorm": (X, [np.ones(4)], 1, {"itr": 1, "eps": 1e-12}),
    "MeanSubtraction": (X, [np.ones(3), [2]], 2, {"base_axis": 1, "update_running_mean": True}),
}


@pytest.mark.parametrize("kind", STATEFUL)
@pytest.mark.parametrize(
    ("name", "value", "moves"),
    [("train", True, True), ("train", False, False), ("in_recomputing", True, False)],
)
def test_state_moves_only_in_training_and_is_never_trained(kind, name, value, moves):
    x, stored, count, fields = STATEFUL[kind]
    single = Single(kind, x.shape, stored=stored, **fields)
    with chainerlite.using_config(name, value):
        single(variable(x))
    for i, (before, after) in enumerate(zip(stored, single.stored, strict=True)):
        is_state = i >= len(stored) - count
        assert (after.array != before).any() == (is_state and moves)
    trained = [each for each in single.network.params() if each.requires_grad]
    assert len(trained) == len(stored) - count


def test_one_process_synchronizes_with_itself():
    y = apply("SyncBatchNormalization", X, *NORM, group="world", **CHANNELS)
    assert_allclose(y.array, (X - X.mean(0)) / np.sqrt(X.var(0) + 0.01) * 2 + 0.5, 1e-5)


def test_the_running_mean_is_that_of_all_batches_and_has_its_share_of_the_gradient():
    fields = {"base_axis": 1, "update_running_mean": True}
    single = Single("MeanSubtraction", (2, 3), stored=[np.zeros(3), [0]], **fields)
    single(variable(X[:2]))
    y = single(x := variable(X[2:]))
    F.sum(y[0]).backward()
    assert_allclose(y.array, X[2:] - X.mean(0), 1e-5)
    assert_allclose(x.grad, [[0.75] * 3, [-0.25] * 3])


@pytest.mark.parametrize(("train", "values"), [(True, [0, 4]), (False, [1])])
def test_dropout_lies_between_recurrent_layers(train, values):
    x, h, passing = np.ones((50, 40, 1)), np.zeros((2, 1, 40, 1)), np.array([[[1, 0]]])
    fields = {"num_layers": 2, "nonlinearity": "relu", "dropout": 0.75, "training": True}
    np.random.seed(0)
    with chainerlite.using_config("train", train):
        y = apply("RNN", x, h, passing, passing[None], **fields).array
    assert_array_equal(np.unique(y), values)
    assert y.mean() == pytest.approx(1, 0.1)
