"""However a dataset is cut into batches, its summary is the function of the whole in float64."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import chainerlite
from chainerlite import (
    DictSummary,
    Summary,
    Variable,
    datasets,
    functions as F,
    iterators,
    serializers,
)
from chainerlite.training import extensions
from tests.functions.test_arguments import SIGNATURES


def examples(size, seed):
    """Returns scores, labels with padding, and the like. The first three cover every class."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, size, 3)).astype("f")
    t, grid = rng.integers(-1, 3, size), rng.integers(-1, 3, (size, 4))
    a[:3], t[:3], grid[0] = np.eye(3), range(3), 0
    bits = rng.integers(-1, 2, (size, 3))
    bits[0] = 1
    return {"a": a, "b": b, "c": c, "t": t, "grid": grid, "bits": bits}


def pixels(a, b):
    return a[:, :, None] * b[:, None, [0, 1, 2, 0]]


def crf(a, b, t):
    xp = chainerlite.backend.get_array_module(a)
    return F.crf1d(xp.eye(3, dtype=a.dtype), [a, b], [abs(t), t * 0])


def weighed(a, t):
    xp = chainerlite.backend.get_array_module(a)
    return F.softmax_cross_entropy(a, t, class_weight=xp.arange(1, 4).astype(a.dtype))


# The first word is the function's name.
MEASURES = {
    "softmax_cross_entropy": lambda a, t, **_: F.softmax_cross_entropy(a, t),
    "softmax_cross_entropy by pixel": lambda a, b, grid, **_: F.softmax_cross_entropy(
        pixels(a, b), grid
    ),
    "softmax_cross_entropy by example": lambda a, b, grid, **_: F.softmax_cross_entropy(
        pixels(a, b), grid, normalize=False
    ),
    "softmax_cross_entropy weighed": lambda a, t, **_: weighed(a, t),
    "softmax_cross_entropy soft": lambda a, b, **_: F.softmax_cross_entropy(a, F.softmax(b)),
    "sigmoid_cross_entropy": lambda a, bits, **_: F.sigmoid_cross_entropy(a, bits),
    "sigmoid_cross_entropy by example": lambda a, bits, **_: F.sigmoid_cross_entropy(
        a, bits, False
    ),
    "mean_squared_error": lambda a, b, **_: F.mean_squared_error(a, b),
    "mean_absolute_error": lambda a, b, **_: F.mean_absolute_error(a, b),
    "hinge": lambda a, t, **_: F.hinge(a, abs(t)),
    "contrastive": lambda a, b, t, **_: F.contrastive(a, b, t % 2),
    "triplet": lambda a, b, c, **_: F.triplet(a, b, c),
    "crf1d": lambda a, b, t, **_: crf(a, b, t),
    "bernoulli_nll": lambda a, b, **_: F.bernoulli_nll(F.sigmoid(a), b, "mean"),
    "gaussian_nll": lambda a, b, c, **_: F.gaussian_nll(a, b, c, "mean"),
    "gaussian_kl_divergence": lambda a, b, **_: F.gaussian_kl_divergence(a, b, "mean"),
    "accuracy": lambda a, t, **_: F.accuracy(a, t),
    "accuracy by pixel": lambda a, b, grid, **_: F.accuracy(pixels(a, b), grid, -1),
    "binary_accuracy": lambda a, bits, **_: F.binary_accuracy(a, bits),
    "r2_score": lambda a, b, **_: F.r2_score(a, a + b),
    "r2_score by output": lambda a, b, **_: F.r2_score(a, a + b, multioutput="raw_values"),
    "precision": lambda a, t, **_: F.precision(a, t, 3)[0],
    "recall of one class": lambda a, t, **_: F.recall(a, t, 3)[0][1],
    "f1_score": lambda a, t, **_: F.f1_score(a, t, 3)[0],
    "f1_score macro": lambda a, t, **_: F.mean(F.f1_score(a, t, 3)[0]),
    "classification_summary": lambda a, t, **_: F.classification_summary(a, t, 3, 2)[2],
}


def measured(batch):
    return {name: measure(**batch) for name, measure in MEASURES.items()}


def report_all(**batch):
    chainerlite.report(measured(batch))


def assert_of_the_whole(result, data):
    whole = measured({k: x.astype("d") if x.dtype.kind == "f" else x for k, x in data.items()})
    assert result.keys() == whole.keys()
    for name, expected in whole.items():
        np.testing.assert_allclose(result[name], expected.array, 1e-5, 1e-6, err_msg=name)


def test_every_function_with_a_mean_for_its_default_is_measured():
    means = {
        name
        for name, signature in SIGNATURES.items()
        if any(each.default == "mean" for each in signature.parameters.values())
    }
    assert {"hinge", "crf1d"} <= means <= {name.split()[0] for name in MEASURES}


class OwnEvaluator(extensions.Evaluator):
    def evaluate(self):
        summary = DictSummary()
        for batch in self.get_iterator("main"):
            with chainerlite.report_scope(observation := {}):
                report_all(**self.converter(batch))
            summary.add(observation)
        return summary.compute_mean()


@settings(max_examples=30)
@given(
    st.integers(3, 14),
    st.integers(1, 15),
    st.integers(0, 999),
    st.sampled_from([extensions.Evaluator, OwnEvaluator]),
)
def test_an_evaluation_does_not_depend_on_the_batch_size_or_the_order(size, batch, seed, kind):
    data = examples(size, seed)
    np.random.seed(seed)
    batches = iterators.SerialIterator(datasets.DictDataset(**data), batch, repeat=False)
    assert_of_the_whole(kind(batches, chainerlite.Link(), eval_func=report_all)(), data)


def through_a_file(summary):
    serializers.save_npz("summary.npz", summary)
    serializers.load_npz("summary.npz", loaded := DictSummary())
    return loaded


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(1, 4), st.integers(0, 2)), min_size=3, max_size=6),
    st.integers(0, 999),
    st.sampled_from([through_a_file, lambda summary: pickle.loads(pickle.dumps(summary))]),
)
def test_nor_on_which_rank_had_each_batch_or_on_being_stored(batches, seed, stored):
    data, start = examples(sum(size for size, _ in batches), seed), 0
    ranks = [DictSummary() for _ in range(3)]
    for size, rank in batches:
        ranks[rank].add(measured({key: x[start : start + size] for key, x in data.items()}))
        ranks[rank], start = stored(ranks[rank]), start + size
    assert_of_the_whole((ranks[2] + (ranks[0] + ranks[1])).compute_mean(), data)


def accuracy(right, wrong):
    return F.accuracy(np.eye(2)[[0] * right + [1] * wrong], np.zeros(right + wrong, "i"))


def test_a_weight_that_is_given_replaces_the_count():
    summary, table = Summary(), DictSummary()
    for value in accuracy(9, 0), accuracy(0, 1):
        summary.add(value, 1)
        table.add({"a": (value, 1)})
    assert summary.compute_mean() == table.compute_mean()["a"] == 0.5


@pytest.mark.parametrize("plain", [Variable.item, lambda x: x.array, lambda x: x * 1])
def test_what_is_computed_from_a_counted_value_is_plain(plain):
    assert (Summary() << accuracy(9, 0) << accuracy(0, 1)).compute_mean() == 0.9
    assert (Summary() << plain(accuracy(9, 0)) << plain(accuracy(0, 1))).compute_mean() == 0.5


def test_a_plain_value_among_counted_ones_stands_for_an_average_batch():
    assert (Summary() << accuracy(3, 0) << accuracy(5, 0) << 0.25).compute_mean() == 0.75


def test_a_batch_of_padding_alone_has_no_effect():
    padding = F.accuracy(np.eye(2), np.full(2, -1))
    assert (Summary() << padding << accuracy(1, 0)).min == 1
    assert (DictSummary() << {"a": padding}).compute_mean() == {}


def test_repeats_within_an_observation_are_weighed_too():
    with chainerlite.Reporter(average_repeats=True).scope(observation := {}):
        for value in accuracy(4, 0), accuracy(4, 0), accuracy(0, 1):
            chainerlite.report({"a": value})
    assert (DictSummary() << observation << {"a": accuracy(0, 1)}).compute_mean()[
        "a"
    ] == pytest.approx(0.8)


def test_a_class_that_a_batch_does_not_name_still_counts_its_wrong_answers():
    summary = DictSummary()
    for answers, labels in ([0, 2], [0, 0]), ([2, 1], [2, 1]):
        summary.add({"precision": F.precision(np.eye(3)[answers], np.array(labels))})
    assert summary.compute_mean()["precision"].tolist() == [1, 1, 0.5]


def test_scores_by_class_and_accuracies_are_what_their_names_say():
    y, t = np.eye(2, dtype="f")[[0, 0]], np.array([0, 1])
    assert F.f1_score(y, t)[0].array.tolist() == [pytest.approx(2 / 3), 0]
    assert F.accuracy(y * np.nan, t * 0).item() == F.binary_accuracy(y[0] * np.nan, t).item() == 0
    true = np.float32([1, 2, 3, 4]) + 1e6
    assert F.r2_score(true + 0.5, true).item() == pytest.approx(0.8)
