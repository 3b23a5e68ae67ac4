"""Summaries of values that are on a GPU."""

import copy
import math
import pickle

import numpy as np
import pytest

import chainerlite
from chainerlite import DictSummary, Reporter, Summary, Variable
from tests.reporter import whole_dataset as whole
from tests.reporter.summaries import reloaded, summary_of, two_pass

STREAMS = {
    "constant": np.full(1500, 0.1, np.float32),
    "far from zero": np.array([1e7 + 0.2, *[1e7 + 0.1, 1e7 + 0.3] * 500]),
    "narrow": (1e4 + 1e-2 * np.random.default_rng(0).normal(size=1500)).astype(np.float32),
    "beyond float16": np.full(3, 4e4, np.float16),
}


@pytest.mark.parametrize("name", STREAMS)
def test_adding_never_waits_and_loses_no_accuracy(gpu, no_waiting, name):
    with no_waiting():
        summary = summary_of(list(gpu.send(STREAMS[name])))
    (mean, std), expected = summary.make_statistics(), two_pass(STREAMS[name])
    assert mean == pytest.approx(expected[0], rel=1e-14, abs=0)
    assert std == pytest.approx(expected[1], rel=1e-10, abs=0)


def test_host_and_device_values_and_weights_mix(gpu, no_waiting):
    three, two = gpu.send(np.array([3, 2], np.int32))
    with no_waiting():
        summary = DictSummary() << {"a": 1.0, "array": gpu.send(np.ones(2))} << {"a": (three, two)}
        summary << {"a": (5.0, two)} << {"a": Variable(chainerlite.get_device(0).send(three))}
    assert list(summary) == ["a"]
    expected = summary_of([1, 3, 5, 3], [1, 2, 2, 1])
    for each in summary, copy.copy(summary), pickle.loads(pickle.dumps(summary)):
        assert repr(each["a"]) == repr(expected)
    assert repr(reloaded(summary["a"], Summary() << three)) == repr(expected)
    assert (summary + summary)["a"].count == 8


def test_a_negative_weight_gives_nan_and_in_debug_mode_an_error(gpu):
    summary, weight = Summary(), gpu.send(np.array(-1.0))
    with chainerlite.using_config("debug", True), pytest.raises(ValueError, match=r"got -1\.0"):
        summary.add(1.0, weight)
    summary.add(1.0, weight)
    assert math.isnan(summary.compute_mean())


def test_a_reported_scalar_is_copied_without_a_wait(gpu, no_waiting):
    value, observation = gpu.send(np.array(1.0)), {}
    with no_waiting(), Reporter().scope(observation):
        chainerlite.report({"value": Variable(value)})
    chainerlite.backend.copyto(value, np.array(6.0))
    assert observation["value"].item() == 1


def test_counts_and_pooled_scores_are_added_without_a_wait(gpu, no_waiting):
    data, summary = whole.examples(11, seed=0), DictSummary()
    for start in 0, 4, 8:
        batch = {key: gpu.send(x[start : start + 4]) for key, x in data.items()}
        with gpu.create_context(), no_waiting():
            summary.add(whole.measured(batch))
    whole.assert_of_the_whole(summary.compute_mean(), data)


def test_forget_replays_a_devices_draws_without_a_wait(gpu, no_waiting):
    x = Variable(gpu.send(np.ones(64, np.float32)))
    with no_waiting():
        y = chainerlite.functions.forget(chainerlite.functions.dropout, x)
        chainerlite.functions.sum(y).backward()
    assert x.grad.tolist() == y.array.tolist()
