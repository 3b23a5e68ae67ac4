"""Every statistic is scikit-learn's or NumPy's, however the examples were cut and merged."""

import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import special
from sklearn import metrics as sk

from chainerlite import Variable
from chainerlite.metrics import Classification, Quantiles, Ranking, Regression
from chainerlite.metrics._quantiles import EXACT_UP_TO
from tests.metrics.cutting import DETOURS, close, roundabout, seeds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
quickly = settings(max_examples=25)
sizes = st.integers(1, 60)
SCORES = {"precision": sk.precision_score, "recall": sk.recall_score, "f1": sk.f1_score}


def averages(true, answers, **options):
    found = {"iou": sk.jaccard_score(true, answers, average="macro", **options)}
    for name, score in SCORES.items():
        found[name] = score(true, answers, average="macro", **options)
        for average in "micro", "weighted":
            found[f"{average}_{name}"] = score(true, answers, average=average, **options)
    return found


def mcc(true, answers):
    is_defined = len(set(true)) > 1 and len(set(answers)) > 1
    return sk.matthews_corrcoef(true, answers) if is_defined else math.nan


def of_classes(true, answers):
    return averages(true, answers) | {
        "accuracy": sk.accuracy_score(true, answers),
        "balanced_accuracy": sk.balanced_accuracy_score(true, answers),
        "mcc": mcc(true, answers),
    }


def labels(random, shape, classes, ignore_label):
    """Some are ignored, but not the first."""
    t = random.randint(0, classes, shape)
    t.flat[1:] = np.where(random.rand(t.size - 1) < 0.2, ignore_label, t.flat[1:])
    return t


@pytest.mark.slow
@quickly
@given(seeds, sizes, st.sampled_from([(), (3,), (2, 3)]), st.sampled_from([-1, 255]))
def test_several_classes_of_examples_or_pixels(seed, size, pixels, ignored):
    random = np.random.RandomState(seed)
    y, t = random.randn(size, 5, *pixels).astype("f"), labels(random, (size, *pixels), 5, ignored)
    scores, true = np.moveaxis(y, 1, -1)[t != ignored], t[t != ignored]
    metric = roundabout(random, Classification, y, t, ignore_label=ignored, top_k=(1, 3))
    answers, every = scores.argmax(1), range(5)
    tops = {
        f"top{k}_accuracy": sk.top_k_accuracy_score(true, scores, k=k, labels=every) for k in (1, 3)
    }
    assert metric.make_statistics() == close(of_classes(true, answers) | tops)
    assert (metric.confusion_matrix == sk.confusion_matrix(true, answers, labels=every)).all()
    assert metric.count == len(true) == metric.support.sum()
    for name, score in SCORES.items():
        expected = score(true, answers, labels=every, average=None, zero_division=np.nan)
        assert getattr(metric, name)(None) == close(expected)
    options = {"ignore_label": ignored, "task": "multiclass"}
    of_answers = roundabout(random, Classification, y.argmax(1), t, **options)
    assert of_answers.make_statistics() == close(of_classes(true, answers))


@quickly
@given(seeds, sizes, st.sampled_from([(), (1,), (1, 2, 2)]), st.booleans())
def test_binary_logits_or_probabilities(seed, size, rest, are_logits):
    random = np.random.RandomState(seed)
    y, t = random.randn(size, *rest).round(1), labels(random, (size, *rest[1:]), 2, -1)
    y.flat[0], t.flat[0] = 3, 0
    true, answers = t[t >= 0], (y.reshape(t.shape) >= 0)[t >= 0].astype(int)
    metric = roundabout(random, Classification, y if are_logits else special.expit(y), t)
    expected = of_classes(true, answers) | {"iou": sk.jaccard_score(true, answers)}
    for name, score in SCORES.items():
        expected[f"macro_{name}"] = expected[name]
        expected[name] = score(true, answers, zero_division=np.nan)
    assert metric.make_statistics() == close(expected)
    assert (metric.confusion_matrix == sk.confusion_matrix(true, answers, labels=[0, 1])).all()


@quickly
@given(seeds, sizes, st.sampled_from([None, 0.3]))
def test_several_labels(seed, size, threshold):
    random = np.random.RandomState(seed)
    y, t = random.rand(size + 2, 3), random.randint(0, 2, (size + 2, 3))
    t[:2] = [[0], [1]]
    answers = y >= (threshold or 0.5)
    metric = roundabout(random, Classification, y, t.astype("f"), threshold=threshold)
    assert metric.make_statistics() == close(
        averages(t, answers)
        | {
            "accuracy": 1 - sk.hamming_loss(t, answers),
            "exact_match": sk.accuracy_score(t, answers),
            "balanced_accuracy": np.mean([*map(sk.balanced_accuracy_score, t.T, answers.T)]),
            "mcc": mcc(t.ravel(), answers.ravel()),
        }
    )
    assert (metric.confusion_matrix == sk.multilabel_confusion_matrix(t, answers)).all()


def test_an_ignored_class_is_a_wrong_answer_and_no_part_of_an_average():
    answers, t = np.array([0, 1, 2, 2, 1]), np.array([1, 1, 2, 0, 0])
    found = Classification(answers, t, ignore_label=0).make_statistics()
    assert found["f1"] == close(sk.f1_score(t[:3], answers[:3], labels=[1, 2], average="macro"))
    assert found["accuracy"] == close(2 / 3)


def test_nan_is_a_wrong_answer_and_spoils_a_ranking():
    y, t = np.array([[np.nan, 0], [0, 1], [1, 0]]), [0, 1, 0]
    found = (metric := Classification(y, t, top_k=2)).make_statistics()
    assert found["accuracy"] == found["top2_accuracy"] == close(2 / 3)
    assert (metric.confusion_matrix.sum(), metric.recall(None).tolist()) == (2, [0.5, 1])
    assert Classification([np.nan, np.nan, 2], [0, 1, 1]).make_statistics()["accuracy"] == 1 / 3
    assert math.isnan(Ranking(y, t).make_statistics()["auc"])


def test_a_tie_goes_to_the_first_class_at_every_k():
    found = Classification(np.zeros((3, 3)), [0, 1, 2], top_k=[1, 2]).make_statistics()
    assert [found[k] for k in ("accuracy", "top1_accuracy", "top2_accuracy")] == [
        1 / 3,
        1 / 3,
        2 / 3,
    ]


def test_counts_of_pixels_do_not_overflow():
    metric = Classification([0, 1, 1, 0, 1], [0, 1, 0, 0, 1])
    expected = metric.make_statistics()
    for _ in range(45):
        metric += metric
    assert (metric.count, metric.make_statistics()) == (5 * 2**45, close(expected))


@pytest.mark.parametrize("classes", [3, 50_000])
def test_many_batches_of_many_classes_take_the_memory_of_their_examples(classes):
    answers, t = np.random.randint(0, classes, (2, 1500, 100))
    tracemalloc.start()
    metric = sum(map(Classification, answers, t), Classification())
    found, peak = metric.make_statistics(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found["f1"] == close(sk.f1_score(t.ravel(), answers.ravel(), average="macro"))
    assert peak < 30e6


@quickly
@given(seeds, sizes, st.sampled_from(["f", "e", "i"]))
def test_a_binary_ranking_and_its_curves(seed, size, dtype):
    random = np.random.RandomState(seed)
    y, t = random.randint(0, 9, size + 2).astype(dtype), labels(random, size + 2, 2, -1)
    t[:2] = 0, 1
    metric, given = roundabout(random, Ranking, y, t), (t[t >= 0], y[t >= 0].astype("d"))
    expected = {"auc": sk.roc_auc_score(*given)}
    expected["average_precision"] = sk.average_precision_score(*given)
    assert (metric.make_statistics(), metric.count) == (close(expected), len(given[0]))
    ours, theirs = metric.roc_curve(), sk.roc_curve(*given, drop_intermediate=False)
    assert np.array(ours) == close(np.array(theirs))
    precision, recall, thresholds = sk.precision_recall_curve(*given)
    theirs = np.array([precision[:-1], recall[:-1], thresholds])[:, ::-1]
    assert np.array(metric.precision_recall_curve()) == close(theirs)


@quickly
@given(seeds, sizes, st.sampled_from(["scores", "logits", "multilabel", "pixels"]))
def test_each_class_is_ranked_against_the_rest(seed, size, kind):
    random = np.random.RandomState(seed)
    y, t = random.randn(2 * size + 4, 4), np.r_[0:4, random.randint(0, 4, 2 * size)]
    y, ones = y if kind == "logits" else y.round(), np.eye(4, dtype=int)[t]
    scores = special.softmax(y, 1) if kind == "logits" else y
    if kind == "pixels":
        y, t = y.reshape(-1, 2, 4).swapaxes(1, 2), t.reshape(-1, 2)
    options = {"from_logits": kind == "logits", "by_class": True}
    metric = roundabout(random, Ranking, y, ones if kind == "multilabel" else t, **options)
    found = metric.make_statistics()
    for name, score in ("auc", sk.roc_auc_score), ("average_precision", sk.average_precision_score):
        assert found[name] == close(score(ones, scores))
        assert found[f"weighted_{name}"] == close(score(ones, scores, average="weighted"))
        assert found[f"{name}_by_class"] == close(score(ones, scores, average=None))
    assert sk.auc(*metric.roc_curve(2)[:2]) == close(found["auc_by_class"][2])


@quickly
@given(seeds, sizes, st.sampled_from([(), (3,), (2, 2)]), st.sampled_from([0, 1e6, 1e12]))
def test_regression_near_zero_and_far_from_it(seed, size, rest, offset):
    random = np.random.RandomState(seed)
    y, t = random.randn(2, size + 2, *rest) + offset
    found = roundabout(random, Regression, y, t).make_statistics()
    y, t = ((x - offset).reshape(-1, 3 if rest == (3,) else 1) for x in (y, t))  # which is exact
    assert found == close(
        {
            "mae": sk.mean_absolute_error(t, y),
            "rmse": sk.mean_squared_error(t, y) ** 0.5,
            "r2": sk.r2_score(t, y),
            "correlation": np.mean(
                [np.corrcoef(a, b)[0, 1] for a, b in zip(y.T, t.T, strict=True)]
            ),
        },
        rel=1e-10,
    )


def test_unsigned_values_do_not_wrap_round():
    assert Regression(np.uint8([0, 5]), np.uint8([[255], [5]])).make_statistics()["mae"] == 127.5


@quickly
@given(seeds, st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=40), st.floats(0, 1))
def test_few_values_have_numpys_quantiles(seed, values, q):
    metric = roundabout(np.random.RandomState(seed), Quantiles, values := np.array(values))
    rounding = 1e-14 * abs(values).max()
    assert metric.quantile(q) == pytest.approx(np.quantile(values, q), rel=0, abs=rounding)
    assert metric.make_statistics()["max"] == values.max()
    assert (metric.histogram(5, (-9, 9))[0] == np.histogram(values, 5, (-9, 9))[0]).all()


@settings(max_examples=6)
@given(seeds, st.sampled_from([EXACT_UP_TO, EXACT_UP_TO + 1, 300_001]), st.sampled_from([1, -1]))
def test_many_values_are_within_a_fifth_of_a_percent_in_any_order(seed, size, sign):
    random = np.random.RandomState(seed)
    values, q = sign * random.lognormal(0, 20, size), np.linspace(0, 1, 1001)
    found = roundabout(random, Quantiles, values).quantile(q)
    assert found == pytest.approx(
        np.quantile(values, q), rel=0.002 if size > EXACT_UP_TO else 1e-9, abs=0
    )
    assert (found == Quantiles(values).quantile(q)).all()
    assert (found[0], found[-1]) == (values.min(), values.max())


@pytest.mark.parametrize("copies", [1, 40_000])
def test_zeros_small_integers_and_infinities_stay_exact(copies):
    values = np.repeat([-np.inf, -3, 0, 7, np.inf], copies)
    metric = Quantiles(values)
    assert metric.quantile([0, 0.25, 0.5, 0.75, 1]).tolist() == [-np.inf, -3, 0, 7, np.inf]
    assert metric.histogram(2)[0].tolist() == [2 * copies, copies]
    for nan in np.nan, -np.nan:
        assert np.isnan((metric + Quantiles(nan)).quantile([0, 0.5, 1])).all()


def test_the_memory_of_quantiles_is_bounded():
    metric, values = Quantiles(), np.random.randn(100_000)
    tracemalloc.start()
    for _ in range(50):
        metric << values
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert (metric.count, held < 2e6) == (5_000_000, True)


@pytest.mark.parametrize(
    ("metric", "names"),
    [
        (Ranking([0.2, 0.7], [1, 1]), ["auc"]),
        (Ranking([0.2, 0.7], [0, 0]), ["auc", "average_precision"]),
        (Ranking(np.eye(3)[:2], [0, 1]), ["auc", "average_precision"]),
        (Regression([1, 2, 3], [0.1] * 3) + Regression([5], [0.1]), ["r2", "correlation"]),
        (Classification([-1.0, -2.0], [0, 1]), ["mcc", "precision"]),
    ],
)
def test_what_is_undefined_is_nan_and_nothing_else_is(metric, names):
    assert [k for k, value in metric.make_statistics().items() if math.isnan(value)] == names


@pytest.mark.parametrize(
    "metric",
    [
        *(kind() for kind in (Classification, Ranking, Regression, Quantiles)),
        *(kind(np.eye(2), [-1, -1]) for kind in (Classification, Ranking)),
    ],
)
def test_no_examples_give_only_nan(metric):
    for each in metric, *(detour(metric) for detour in DETOURS):
        assert np.isnan(list(each.make_statistics().values())).all()
        assert repr(each) == f"{type(metric).__name__}(count=0)"


@pytest.mark.parametrize("kind", [Classification, Ranking, Regression, Quantiles])
def test_a_metric_shares_nothing_with_its_input_its_copies_or_its_sums(kind):
    y, t = np.array([0.2, 0.9, 0.6]), np.array([0, 1, 0])
    batch = [Variable(y)] if kind is Quantiles else [Variable(y), t]
    metric = kind(*batch)
    before = metric.make_statistics()
    y[:], t[:] = y[::-1], 1
    for other in metric + kind(), kind() + metric, metric + metric, *(f(metric) for f in DETOURS):
        other.add(*batch)
    assert metric.make_statistics() == close(before)
    assert "count" in metric._repr_html_()


@pytest.mark.parametrize("kind", [Classification, Ranking])
@pytest.mark.parametrize(
    ("y", "t", "error", "message"),
    [
        (np.eye(3), [0, 1], ValueError, r"got y \(3, 3\) and t \(2,\)"),
        (np.eye(3), [0, 1, 3], ValueError, "from 0 to 2, or ignore_label=-1, got 3"),
        (np.eye(3), [0, 1, -2], ValueError, "got -2"),
        (np.eye(3), np.uint64([0, 1, 2**64 - 1]), ValueError, "got 18446744073709551615"),
        (np.eye(3), [0, 1, 1.5], ValueError, "whole numbers .* got 1.5"),
        (np.eye(3), [0, 1, np.nan], ValueError, "got nan"),
        (np.eye(3), list("abc"), TypeError, "t needs real numbers"),
        (np.eye(4), [0, 1, 2, 3], ValueError, "needs 3 classes, as it has had so far, got 4"),
        (np.eye(3), np.eye(3), ValueError, "needs 3 classes, .* got 3 labels for each"),
        (np.ones((2, 3, 3)), np.ones((2, 3, 3)), ValueError, "give task='binary'"),
        ([[1, 2], [3]], [0, 1], ValueError, "y needs rows of one length"),
        (np.ma.masked_equal(np.eye(3), 0), [0, 1, 2], TypeError, "masked"),
        (1.0, 1, ValueError, r"got y \(\) and t \(\)"),
    ],
)
def test_a_bad_batch_is_named_and_changes_nothing(kind, y, t, error, message):
    metric = kind(np.eye(3), [0, 1, 2])
    before = metric.state_dict()
    with pytest.raises(error, match=f"{kind.__name__}: .*{message}"):
        metric.add(y, t)
    assert metric.state_dict() == before


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Regression([1, 2], [1, 2, 3]), "one shape"),
        (lambda: Regression(np.eye(2), np.eye(2)) << ([1], [1]), "needs 2 outputs"),
        (lambda: Regression([1]), "needs y and t or neither"),
        (lambda: Regression() << np.eye(2), "needs a pair"),
        (lambda: Quantiles().quantile(50), "q must be from 0 to 1"),
        (lambda: Classification([0, 1], [0, 1], top_k=2), "a score for each class"),
        (lambda: Classification([0, 5], [0, 1], classes=3), "y needs whole numbers from 0 to 2"),
        (lambda: Classification(np.eye(2, dtype=int), np.eye(2)), "task='multiclass'"),
        (lambda: Classification([1], [1]) + Classification([1], [1], classes=3), "same classes"),
        (lambda: Classification().f1("mean"), "average must be"),
        (lambda: Ranking(np.eye(3), [0, 1, 2]).roc_curve(), "label must be from 0 to 2"),
        (lambda: Ranking().load_state_dict(Quantiles().state_dict()), "got a Quantiles"),
    ],
)
def test_other_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


@pytest.mark.parametrize("kind", [Classification, Ranking, Regression, Quantiles])
def test_a_damaged_state_is_refused_and_changes_nothing(kind):
    metric = kind(*[[0.2, 0.9, 0.6], [0, 1, 0]][: 1 if kind is Quantiles else 2])
    state = metric.state_dict()
    for key in state:
        for damage in [[[-1]]], "{}":
            with pytest.raises((TypeError, ValueError), match="from the state"):
                metric.load_state_dict(state | {key: damage})
            assert metric.state_dict() == state


def test_answers_of_two_classes_give_one_result_in_any_dtype():
    answers, t = np.array([0] * 9 + [1]), [0] * 8 + [1] * 2
    for y in answers, answers > 0, answers * 1.0:
        assert Classification(y, t).make_statistics()["f1"] == close(sk.f1_score(t, answers))


def test_one_hot_labels_and_labels_of_minus_one_are_not_misread_in_silence():
    y, t = np.random.rand(9, 3), np.arange(9) % 3
    for kind in Classification, Ranking:
        assert repr(kind(y, np.eye(3)[t], task="multiclass")) == repr(kind(y, t))
        with pytest.raises(ValueError, match="one-hot"):
            kind(y, y, task="multiclass")
    with pytest.warns(UserWarning, match="task='multiclass' if they are one-hot"):
        Classification(y, np.eye(3)[t]).make_statistics()
    with pytest.warns(UserWarning, match="-1 is ignored"):
        Classification([2.0, 2.0], [1, -1]).make_statistics()
