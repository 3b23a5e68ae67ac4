"""What reaches the log is what its name says, and nothing is dropped without a word."""

import csv
import functools
import sys
import warnings

import numpy as np
import pytest

import chainerlite
from chainerlite import datasets, functions as F, iterators, links as L, training
from chainerlite.training import extensions

X = np.array([1.0] * 9 + [11.0])


def in_batches(dataset, size):
    return iterators.SerialIterator(dataset, size, repeat=False, shuffle=False)


def evaluator(batches, values, **options):
    def evaluate(*args, **kwargs):
        chainerlite.report(values(*args, **kwargs))

    return extensions.Evaluator(batches, chainerlite.Link(), eval_func=evaluate, **options)


def last_entry(trainer, *more, **options):
    trainer.extend(log := extensions.LogReport(**options))
    for extension in more:
        trainer.extend(extension)
    trainer.run()
    return log.log[-1]


def mean_of(x, t=None):
    return {"x": x.mean()}


@pytest.mark.parametrize(("options", "mean"), [({}, 2), ({"weighted": False}, 6)])
def test_a_float_of_ones_own_counts_by_its_examples(options, mean):
    assert evaluator(in_batches(X, 9), mean_of, **options)() == {"x": mean}


@pytest.mark.parametrize(
    "stack", [lambda x: x, lambda x: (x, x), lambda x: {"t": x, "x": x}, lambda x: (x, list(x))]
)
def test_batches_that_come_stacked_count_by_their_examples(stack):
    class Stacked(chainerlite.dataset.Iterator):
        def reset(self):
            self.left = [stack(X[9:]), stack(X[:9])]

        def __next__(self):
            if not self.left:
                raise StopIteration
            return self.left.pop()

    assert evaluator(Stacked(), mean_of, converter=lambda batch, device: batch)() == {"x": 2}


@pytest.mark.parametrize("kind", [int, np.int32, float])
def test_a_ratio_of_two_totals_stays_right(make_trainer, kind):
    def counts(x):
        return {"large": kind((x > 5).sum()), "all": kind(len(x))}

    ratio = extensions.MicroAverage("large", "all", "share")
    assert last_entry(make_trainer(), evaluator(in_batches(X, 9), counts), ratio)["share"] == 0.1


@pytest.mark.parametrize("options", [{}, {"ignore_label": 2}])
def test_a_classifier_measures_only_the_labels_that_its_loss_does(options):
    loss = functools.partial(F.softmax_cross_entropy, **options)
    model = L.Classifier(F.identity, loss)
    t = np.array([0, 1, options.get("ignore_label", -1)])
    data = datasets.TupleDataset(np.eye(3, dtype="f")[[0, 1, 0]], t)
    assert extensions.Evaluator(in_batches(data, 1), model)()["main/accuracy"] == 1


def test_the_spread_and_range_of_a_validation_reach_the_log(make_trainer):
    validation = evaluator(in_batches(X, 1), mean_of)
    entry = last_entry(make_trainer(), validation, statistics=("mean", "std", "min", "max"))
    assert [entry[key] for key in ("x", "x.std", "x.min", "x.max")] == pytest.approx([2, 3, 1, 11])


def test_the_log_weighs_training_batches_by_their_labels(make_trainer):
    def score(trainer):
        labels = [0, 0, 0] if trainer.updater.iteration == 1 else [1, -1, -1]
        chainerlite.report({"a": F.accuracy(np.eye(2)[[0, 0, 0]], np.array(labels))})

    trainer = make_trainer((2, "iteration"))
    trainer.extend(score, priority=training.PRIORITY_WRITER)
    assert last_entry(trainer, trigger=(2, "iteration"))["a"] == 0.75


def by_class():
    def scores(y, t):
        return {"recall": F.recall(y, t), "own": np.array([y[:, 0].mean(), 1])}

    data = datasets.TupleDataset(np.eye(2)[[0, 0, 0, 1, 1]], np.array([0, 0, 1, 1, 1]))
    return evaluator(in_batches(data, 2), scores)


def test_vectors_reach_the_log_and_the_table(make_trainer, capsys):
    table = extensions.PrintReport(["recall", "recall/1"], out=sys.stdout)
    entry = last_entry(make_trainer(), by_class(), table)
    assert entry["recall"] == pytest.approx([1, 2 / 3])
    assert entry["own"] == pytest.approx([0.6, 1])
    assert capsys.readouterr().out.splitlines()[-1].split() == ["[1", "0.667]", "0.666667"]


def test_a_vector_has_a_column_for_each_element_in_a_csv_log(make_trainer):
    last_entry(make_trainer(), by_class(), format="csv")
    with open("result/log", newline="") as file:
        *_, row = csv.DictReader(file)
    assert [float(row[f"recall/{i}"]) for i in range(2)] == pytest.approx([1, 2 / 3])


def test_a_vector_has_a_line_for_each_element_in_a_plot(make_trainer):
    lines = {}

    def look(figure, axes, summary):
        lines.update({line.get_label(): line.get_ydata()[-1] for line in axes.get_lines()})

    last_entry(make_trainer(), by_class(), extensions.PlotReport("recall", postprocess=look))
    assert lines == pytest.approx({"recall/0": 1, "recall/1": 2 / 3})


def test_what_an_evaluation_cannot_average_is_named_once():
    evaluate = evaluator(in_batches(X, 4), lambda x: {"images": np.ones((2, 2)), "x": x.mean()})
    with pytest.warns(UserWarning, match=r"images.*\(2, 2\)"):
        assert evaluate() == {"x": pytest.approx(2)}
    with warnings.catch_warnings(action="error"):
        evaluate()


def test_an_endless_iterator_is_refused():
    with pytest.raises(ValueError, match=r"needs an iterator that ends.*repeat=False"):
        evaluator(iterators.SerialIterator(X, 2), mean_of)()


def test_a_trigger_given_to_extend_does_not_starve_what_averages(make_trainer):
    trainer, means = make_trainer(), []

    def count(trainer):
        chainerlite.report({"n": trainer.updater.iteration, "one": 1})

    def look(figure, axes, summary):
        means.append(summary.compute_mean()["n"])

    trainer.extend(count, priority=training.PRIORITY_WRITER)
    for extension in (
        log := extensions.LogReport(),
        extensions.PlotReport("n", postprocess=look),
        extensions.MicroAverage("n", "one", "ratio"),
    ):
        trainer.extend(extension, trigger=(1, "epoch"))
    trainer.run()
    assert [entry["n"] for entry in log.log] == means == [5.5, 15.5]
    assert [entry["ratio"] for entry in log.log] == [5.5, 15.5]


@pytest.mark.parametrize("kind", ["MinValueTrigger", "MaxValueTrigger"])
def test_nan_is_never_the_best_value(make_trainer, kind):
    trainer, best = make_trainer((4, "iteration")), []
    sign, values = 1 if "Max" in kind else -1, iter([np.nan, 1, np.nan, 2])
    trainer.extend(lambda _: chainerlite.report({"v": sign * next(values)}), "v", priority=300)
    trigger = getattr(training.triggers, kind)("v", (1, "iteration"))
    trainer.extend(lambda t: best.append(t.updater.iteration), trigger=trigger)
    trainer.run()
    assert best == [2, 4]
