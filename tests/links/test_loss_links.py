"""The CRF, negative sampling and normalization layers, and the edges of their functions."""

import copy
import pickle

import numpy as np
import pytest

from chainerlite import Variable, functions as F, links as L, using_config
from chainerlite.utils._walker_alias import WalkerAlias
from chainerlite.utils.type_check import InvalidType

pytestmark = pytest.mark.kernels

X = np.arange(12, dtype="f").reshape(2, 6) / 4
T = np.array([0, 2], np.int32)


def test_a_sampler_draws_in_proportion_to_its_weights():
    np.random.seed(0)
    weights = np.array([5, 0, 1, 2, 2])
    draws = WalkerAlias(weights).sample((100, 200))
    assert (draws.shape, draws.dtype) == ((100, 200), np.int32)
    np.testing.assert_allclose(np.bincount(draws.ravel()) / draws.size, weights / 10, atol=0.01)
    assert 1 not in draws


@pytest.mark.parametrize("weights", [[], [0, 0], [2, -1], [1, np.nan], [1, np.inf], [[1]]])
def test_a_sampler_refuses_what_is_no_distribution(weights):
    with pytest.raises(ValueError, match="WalkerAlias: needs a list of weights"):
        WalkerAlias(weights)


def test_negative_sampling_starts_at_chance_and_returns_its_words():
    link = L.NegativeSampling(6, [0, 9, 0], 3)
    loss, words = link(X, np.array([2, -1]), "no", return_samples=True)
    np.testing.assert_allclose(loss.array, [4 * np.log(2), 0], rtol=1e-6)
    assert words.tolist() == [[2, 1, 1, 1], [-1, 1, 1, 1]]


@pytest.mark.parametrize(("options", "share"), [({}, 8 / 9), ({"power": 0.25}, 2 / 3)])
def test_negative_sampling_draws_words_by_a_power_of_their_counts(options, share):
    np.random.seed(0)
    _, words = L.NegativeSampling(6, [1, 16], 5000, **options)(X, T // 2, return_samples=True)
    assert words.mean() == pytest.approx(share, abs=0.02)


def test_a_crf_takes_whole_sequences_in_any_order():
    link = L.CRF1d(2, initial_cost=np.array([[0, 5], [5, 0]]))  # so the labels alternate
    xs = [np.zeros((length, 2), "f") for length in (2, 0, 3)]
    xs[0][0, 1], xs[2][0, 0] = 1, 2
    score, paths = link.argmax(xs, transpose=True)
    assert [path.tolist() for path in paths] == [[1, 0], [], [0, 1, 0]]
    assert score.array.tolist() == [12, 6]
    steps = [F.transpose_sequence([each[2], each[0]]) for each in (xs, paths)]
    assert link(xs, paths, transpose=True).item() == link(*steps).item() > 0
    with pytest.raises(InvalidType, match=r"ys of lengths \[2, 0, 3\]"):
        link(xs, paths[::-1], transpose=True)


def test_group_normalization_takes_its_size_from_the_first_good_input():
    link = L.GroupNormalization(2, initial_gamma=2, initial_beta=1)
    for bad in X[0], X[:, :5]:
        with pytest.raises(ValueError, match="group_normalization: needs"):
            link(bad)
    runs = link(X).array.reshape(4, 3)
    np.testing.assert_allclose([runs.mean(1), runs.std(1)], [[1] * 4, [2] * 4], rtol=1e-3)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda link: pickle.loads(pickle.dumps(link))])
def test_a_copy_of_a_link_computes_the_same(clone):
    for link, inputs in [
        (L.CRF1d(6, X.T @ X), ([X, X], [T, T])),
        (L.NegativeSampling(6, [3, 1, 2], 2), (X, T)),
        (L.GroupNormalization(3, initial_gamma=2), (X,)),
    ]:
        results = []
        for each in clone(link), link:
            np.random.seed(0)
            results.append(each(*inputs).array)
        np.testing.assert_array_equal(*results)


def test_batch_normalization_gives_the_replacement_for_test_and_warns_of_a_lone_example():
    link = L.BatchNormalization(6)
    with pytest.raises(ValueError, match=r"removed test=; .*using_config\('train', not test\)"):
        link(X, test=True)
    with pytest.warns(UserWarning, match=r"one value.*config.train"):
        link(X[:1])
    assert link(X.astype("d")).dtype == "d"


def test_gradients_at_a_length_of_zero_are_finite():
    x = Variable(np.zeros((2, 3), "f"))
    F.sum(F.normalize(x, eps=0.5)).backward()
    assert (x.grad == 2).all()
    x.cleargrad()
    F.contrastive(x, x.array, np.array([0, 1])).backward()
    assert (x.grad == 0).all()


def test_a_class_that_is_never_seen_scores_nan():
    y, t = np.eye(3, dtype="f")[[0, 0]], np.array([0, 1])
    precision, recall, f1, support = (v.array for v in F.classification_summary(y, t, 3))
    np.testing.assert_array_equal(precision, [0.5, np.nan, np.nan])
    np.testing.assert_array_equal(recall, [1, 0, np.nan])
    assert (f1.dtype, support.dtype, support.tolist()) == ("float64", "int64", [1, 1, 0])
    assert F.recall(y, t, label_num=1)[0].array.tolist() == [1]
    with using_config("debug", True), pytest.raises(ValueError, match=r"recall: .* got 1"):
        F.recall(y, t, label_num=1)


def test_r2_score_is_0_for_an_output_that_never_varies():
    pred, true = np.array([[1, 0], [2, 0], [4, 0]], "f"), np.array([[1, 3], [2, 3], [3, 3]], "f")
    assert F.r2_score(pred, true, multioutput="raw_values").array.tolist() == [0.5, 0]
    assert F.r2_score(pred, true).item() == 0.25
