"""What a Predictor reports and saves of its time."""

import json
from pathlib import Path

import pytest

from chainerlite import Reporter, nnp
from chainerlite.inference import _profiler
from tests.nnp.small_models import batches, classifier, normal, predictor, spans

KINDS = ["application", "model", "framework", "ml_library", "system_library"]


def observed(run):
    with Reporter().scope(observation := {}):
        run(normal(5, 6))
    return observation


@pytest.mark.parametrize("untuned", [False, True])
@pytest.mark.parametrize("level", nnp.TraceLevel)
def test_each_level_adds_to_those_before(level, untuned):
    run = predictor(classifier(), trace_level=level, disable_framework_auto_tuning=untuned)
    keys = {key.split("/")[1] for key in observed(run)}
    assert keys == set(["time", "model_time", "layer_time"][:level])
    assert {event["cat"] for event in run.get_trace()} == set(KINDS[:level])


def test_the_reported_times_are_the_sums_of_the_calls_spans():
    run = predictor(classifier(), batch_size=2, trace_level=3, disable_framework_auto_tuning=True)
    run(normal(1, 6))  # with no reporter
    times, layers = observed(run), spans(run, "framework")[5:]
    assert [each["name"] for each in layers] == ["conv", "bn", "h", "dropped", "y"] * 3
    assert layers[0]["args"] == {"device": "@numpy", "type": "Convolution"}
    expected = {"layer_time/bn": layers[1::5], "model_time": batches(run)[1:]}
    for key, events in expected.items():
        assert times[f"predictor/{key}"] * 1e6 == pytest.approx(sum(e["dur"] for e in events))
    assert times["predictor/time"] > times["predictor/model_time"] > 0


def test_merged_layers_are_timed_as_one_under_the_predictors_name():
    run = nnp.Predictor(nnp.Options(trace_level="framework"), classifier(), name="digits")
    layers = {key for key in observed(run) if "layer_time" in key}
    assert layers == {"digits/layer_time/conv+bn+h", "digits/layer_time/y"}


def test_the_saved_trace_nests_and_says_what_ran():
    run = predictor(classifier(), batch_size=2, feature_limit=3, trace_level="full")
    run(normal(5, 6))
    run.save_trace("trace.json")
    call, *others = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert (call["name"], call["ph"]) == ("predict", "X")
    assert call["args"].items() >= {"model": "net", "batch_size": 2, "feature_limit": 3}.items()
    assert call["args"].items() >= {"devices": "[cpu:0]", "uses_gpu": False}.items()
    for event in others:
        assert call["ts"] < event["ts"] <= event["ts"] + event["dur"] < call["ts"] + call["dur"]


def test_a_failed_save_leaves_the_old_file(monkeypatch):
    Path("trace.json").write_text("old")
    with pytest.raises(ValueError, match=r"needs Options\(trace_level"):
        predictor(classifier()).save_trace("trace.json")
    monkeypatch.setattr(_profiler.Profile, "events", lambda self: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        predictor(classifier(), trace_level=1).save_trace("trace.json")
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_only_the_latest_spans_are_kept(monkeypatch):
    monkeypatch.setattr(_profiler, "_MOST_SPANS", 4)
    run = predictor(classifier(), trace_level="model")
    run(normal(20, 6))
    assert [event["name"] for event in run.get_trace()] == ["predict", "batch", "batch", "batch"]


def test_gpu_metrics_that_could_have_no_effect_are_told_of():
    with pytest.warns(UserWarning, match=r"measures nothing on the devices \[cpu:0\]"):
        predictor(classifier(), gpu_metrics="time")
    with pytest.raises(ValueError, match="gpu_metrics needs MODEL_TRACE"):
        predictor(classifier(), gpu_metrics="time", trace_level="application")
