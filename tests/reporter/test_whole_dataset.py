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
from tests.functions.running import SIGNATURES
from tests.reporter.whole_dataset import (
    MEASURES,
    OwnEvaluator,
    assert_of_the_whole,
    examples,
    measured,
    report_all,
)


def test_every_function_with_a_mean_for_its_default_is_measured():
    means = {
        name
        for name, signature in SIGNATURES.items()
        if any(each.default == "mean" for each in signature.parameters.values())
    }
    assert {"hinge", "crf1d"} <= means <= {name.split()[0] for name in MEASURES}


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


@pytest.mark.slow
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
