"""A reported metric reaches the log, the tables, the pictures and the triggers, and resumes."""

import functools
import io
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics as sk
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import chainerlite as C
from chainerlite import functions as F, links as L, serializers as S, training
from chainerlite.metrics import Classification, Quantiles, Ranking
from chainerlite.training import extensions as E, triggers
from tests.metrics.cutting import Longest, close, through_json
from tests.metrics.reporting_cases import F1, Measuring, OwnEvaluator, T, Y, measured, of_the_whole


def batches(size, repeat=False):
    return C.iterators.SerialIterator(C.datasets.TupleDataset(Y, T), size, repeat)


def trainer_of(*extensions, model=None, stop=(2, "epoch"), out="out"):
    np.random.seed(0)
    updater = training.StandardUpdater(
        batches(12, True), C.optimizers.SGD().setup(model or Measuring())
    )
    return training.Trainer(updater, stop, out, extensions)


@pytest.mark.parametrize(
    "kind", [E.Evaluator, OwnEvaluator, functools.partial(E.Evaluator, weighted=False)]
)
@pytest.mark.parametrize("size", [1, 7, 60])
def test_the_log_has_the_statistics_of_the_whole_epoch_and_the_whole_evaluation(kind, size):
    trainer_of(evaluator := kind(batches(size), Measuring()), log := E.LogReport()).run()
    expected = of_the_whole("main/") | of_the_whole("validation/main/")
    assert {key: value for key, value in log.log[1].items() if "/" in key} == expected
    assert (log.log[1]["main/classes.f1"], log.log[1]["main/own.max"]) == (close(F1), 2 * Y.max())
    assert evaluator()["validation/main/classes"].confusion_matrix.sum() == 60


def test_a_log_averages_evaluations_and_does_not_pool_them():
    answers = iter([[0, 0], [0, 1]])
    evaluator = E.Evaluator(
        [[0]], C.Link(), eval_func=lambda _: C.report({"c": Classification(next(answers), [0, 1])})
    )
    trainer_of(evaluator, log := E.LogReport(trigger=(2, "epoch"))).run()
    assert log.log[0]["c.f1"] == (0 + 1) / 2


def test_keys_choose_a_metric_or_one_statistic_everywhere(capsys):
    keys = ["main/classes.f1", "validation/main/classes.f1", "main/fit", "validation/main/own"]
    table = E.PrintReport([*keys[:2], "main/fit.r2"])
    extensions = E.Evaluator(batches(7), Measuring()), (log := E.LogReport(keys)), table
    trainer_of(*extensions, plot := E.PlotReport(keys), E.TensorBoardReport(keys)).run()
    expected = {*keys[:2], "validation/main/own.max", "validation/main/own.seen"}
    expected |= {f"main/fit.{name}" for name in ("mae", "rmse", "r2", "correlation")}
    assert {key for key in log.log[0] if "/" in key} == expected
    assert {key for key, points in plot._data.items() if points} == expected
    assert set(EventAccumulator("out").Reload().Tags()["scalars"]) == expected
    assert capsys.readouterr().out.count(f"{F1:.6g}") == 4


@pytest.mark.parametrize("key", ["main/classes.f1", "validation/main/classes.f1", "main/own.max"])
def test_triggers_watch_a_statistic_of_the_whole_interval(key):
    stop = triggers.EarlyStoppingTrigger(monitor=key, patience=2, mode="max")
    (trainer := trainer_of(E.Evaluator(batches(7), Measuring()), stop=stop)).run()
    assert (trainer.updater.epoch, stop.best) == (3, of_the_whole("")[key.rpartition("/")[2]])


@pytest.mark.parametrize("key", ["main/classes", "main/classes.f2"])
def test_a_trigger_names_the_statistics_that_there_are(key):
    (trainer := trainer_of()).extend(print, trigger=triggers.MaxValueTrigger(key))
    with pytest.raises(KeyError, match=r"main/classes\.f1"):
        trainer.run()


def test_the_statistic_and_not_its_metrics_key_tells_which_way_is_better():
    assert triggers.EarlyStoppingTrigger(monitor="main/error.r2").best == -np.inf
    assert triggers.EarlyStoppingTrigger(monitor="main/fit.rmse").best == np.inf


@pytest.mark.parametrize("priority", [-100, 150, 400])
@pytest.mark.parametrize("at", [3, 5])
def test_a_run_resumes_with_its_metrics_wherever_the_snapshot_comes(at, priority):
    def run(out, snapshot=None):
        stop = triggers.EarlyStoppingTrigger(monitor="validation/main/ranks.auc", patience=1)
        log = E.LogReport()
        trainer = trainer_of(E.Evaluator(batches(7), Measuring()), log, stop=stop, out=out)
        trainer.extend(E.snapshot(), trigger=(at, "iteration"), priority=priority)
        if snapshot:
            S.load_npz(snapshot, trainer)
        trainer.run()
        return json.dumps([entry | {"elapsed_time": 0} for entry in log.log])

    assert run("whole") == run("resumed", f"whole/snapshot_iter_{at}")


def test_summaries_of_metrics_merge_and_travel_as_plain_data():
    left, right = (C.DictSummary() << measured(Y[k], T[k]) for k in (slice(9), slice(9, None)))
    left << {"loss": F.accuracy(Y, T)}
    for merged in (
        left + right,
        through_json(left) + right,
        pickle.loads(pickle.dumps(left)) + right,
    ):
        found = {key: np.asarray(value).tolist() for key, value in merged.compute_mean().items()}
        assert found == of_the_whole("") | {"loss": F.accuracy(Y, T).item()}
    assert left.metrics["classes"].count == 9
    assert repr(through_json(left["loss"])) == repr(left["loss"])


def test_a_file_cannot_have_another_class_made():
    state = (C.DictSummary() << {"own": Longest([1.0])}).state_dict()
    state["_lite_metrics/kinds"] = state["_lite_metrics/kinds"].replace("Longest", "Popen")
    with pytest.raises(ValueError, match="define or import it first"):
        C.DictSummary().load_state_dict(state)


def test_mistakes_in_reporting_are_named():
    summary = C.DictSummary() << {"a": (running := Quantiles(1))}
    with pytest.raises(ValueError, match="needs a new Quantiles for each batch"):
        summary << {"a": running << 2}
    with pytest.raises(ValueError, match=r"would overwrite the key 'a\.max'"):
        (summary << {"a.max": 1.0}).compute_mean()


def test_repeats_in_one_observation_merge_on_request():
    with C.Reporter(average_repeats=True).scope(observation := {}):
        for value in 1, 2, 6:
            C.report({"a": Quantiles(value)})
    assert observation["a"].quantile(0.5) == 2


def test_a_classifier_reports_metrics_that_follow_its_loss():
    def reported(loss, y, t, **metrics):
        model = L.Classifier(F.identity, loss, None, metrics=metrics)
        return E.Evaluator([(y, t)], model, lambda batch, _: batch)()

    loss, t = (
        functools.partial(F.softmax_cross_entropy, ignore_label=9),
        np.where(Y[:, 0] > 1, 9, T),
    )
    found = reported(loss, Y, t, c=Classification(top_k=2), r=Ranking, own=Longest)
    y, t = Y[t != 9], t[t != 9]
    assert found["main/c.top2_accuracy"] == close(sk.top_k_accuracy_score(t, y, k=2))
    assert found["main/r.auc"] == close(sk.roc_auc_score(t, F.softmax(y).array, multi_class="ovr"))
    assert found["main/own.seen"] == 60
    found = reported(
        F.sigmoid_cross_entropy, np.float32([0.1, 0.2]), np.int32([1, 1]), c=Classification
    )
    assert found["main/c.accuracy"] == 1
    with pytest.raises(TypeError, match="needs keys and metrics"):
        L.Classifier(F.identity, metrics=[Classification])


def test_a_loss_of_ones_own_that_calls_a_stock_one_makes_the_scores_logits():
    def weighted(y, t):
        return 2 * F.softmax_cross_entropy(y, t, class_weight=[1, 2, 3])

    y, t = np.random.randn(60, 3) * [1, 2, 3] + np.random.randn(60, 1), np.arange(60) % 3
    with C.Reporter() as reporter, C.no_backprop_mode():
        reporter.add_observer(
            "main", model := L.Classifier(F.identity, weighted, metrics={"r": Ranking})
        )
        model(y, t)
    expected = sk.roc_auc_score(t, F.softmax(y).array, multi_class="ovr")
    assert reporter.observation["main/r"].make_statistics()["auc"] == pytest.approx(expected)


def test_the_pictures_show_the_numbers_and_names_stay_text():
    names = ["$a$", "_b", "c"]
    axes = (metric := Classification(Y, T)).plot("matrix.svg", names).axes[0]
    assert [int(text.get_text()) for text in axes.texts] == metric.confusion_matrix.ravel().tolist()
    assert [x.get_text() for x in axes.get_yticklabels() if not x.get_parse_math()] == names
    figure = (metric := Ranking(Y, T)).plot(class_names=names)
    assert (figure.axes[0].lines[2].get_ydata() == metric.roc_curve(1)[1]).all()
    assert figure.legends[0].get_texts()[1].get_text().startswith("_b: AUC 0.")
    assert Quantiles(Y).plot().axes[0].patches[0].get_data().values.sum() == Y.size
    for kind in Classification, Ranking:
        for y, t in (Y[:, 0], T * 0), (Y, np.eye(3)[T]), (Y, T * 0 - 1):
            kind(y, t, task="multilabel" if t.ndim == 2 else None).plot().savefig(
                io.BytesIO(), dpi=20
            )
        with pytest.raises(ValueError, match="each of 3 classes, got 2"):
            kind(Y, T).plot(class_names=names[:2])


@pytest.mark.slow
def test_pictures_reach_files_and_tensorboard_and_are_there_once_after_a_resume():
    def run(epochs, snapshot=None):
        model = L.Classifier(L.Linear(3, 3), metrics={"c": Classification})
        pictures = E.MetricPlot("main/c"), E.ParameterHistograms(model.predictor)
        extensions = *pictures, E.TensorBoardReport(), E.snapshot()
        trainer = trainer_of(*extensions, model=model, stop=(epochs, "epoch"))
        if snapshot:
            S.load_npz(snapshot, trainer)
        trainer.run()
        return model, EventAccumulator("out", {"images": 0, "histograms": 0}).Reload()

    run(2)
    with open(next(Path("out").glob("events*")), "ab") as file:
        file.write(b"torn")
    model, board = run(3, "out/snapshot_iter_5")
    assert [event.step for event in board.Images("main/c")] == [5, 10, 15]
    assert [event.step for event in board.Histograms("W/grad")] == [5, 10, 15]
    last = board.Histograms("W/data")[-1].histogram_value
    assert (sum(last.bucket), last.max) == (9, model.predictor.W.array.max())
    shown = Image.open(io.BytesIO((image := board.Images("main/c")[-1]).encoded_image_string))
    with Image.open("out/main_c.png") as saved:
        assert shown.size == saved.size == (image.width, image.height)
    assert len(run(1)[1].Images("main/c")) == 1
    assert {"main_c.png", "histograms.png"} <= {*os.listdir(max(Path("out").glob("earlier-*")))}


def test_histograms_take_constant_missing_and_diverged_parameters():
    model = C.ChainList(L.Linear(2, 2, initialW=np.nan, initial_bias=1e30), L.Linear(None, 2))
    trainer_of(E.ParameterHistograms(model), stop=(1, "epoch")).run()
    assert os.listdir("out") == ["histograms.png"]


class Growing:
    def __init__(self, values=()):
        self.values = np.array(values)

    def __add__(self, other):
        return Growing([*self.values, *other.values])

    def make_statistics(self):
        return {"median": np.median(self.values)}

    def serialize(self, serializer):
        self.values = serializer("values", self.values)


def test_a_users_metric_may_save_an_array_that_grows():
    summary = through_json(C.DictSummary() << {"a": Growing([1, 2])}) << {"a": Growing([9])}
    assert summary.compute_mean() == {"a.median": 2}
