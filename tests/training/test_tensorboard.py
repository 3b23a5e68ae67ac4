"""TensorBoardReport, read back with TensorBoard's own readers."""

import math
import pickle
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

from chainerlite import serializers
from chainerlite.training import extensions
from tests.training.events import scalars
from tests.training.trainers import reporting

EVERY_4 = 4, "iteration"


def steps(folder="result", tag="main/loss"):
    return [step for step, _ in scalars(folder)[tag]]


@pytest.fixture
def boarded(make_trainer):
    def make(iterations, **options):
        trainer = make_trainer((iterations, "iteration"))
        trainer.extend(extensions.TensorBoardReport(trigger=EVERY_4, **options))
        return trainer

    return make


def test_it_writes_what_the_log_holds(make_trainer):
    trainer = reporting(make_trainer(), lambda i: {"late": (i, i)} if i > 15 else {})
    statistics = "mean", "std", "count"
    trainer.extend(log := extensions.LogReport(statistics=statistics))
    trainer.extend(extensions.TensorBoardReport(statistics=statistics))
    trainer.run()
    assert scalars("result") == {
        key: [(e["iteration"], np.float32(e[key])) for e in log.log if key in e]
        for key in log.log[-1].keys() - {"epoch", "iteration", "elapsed_time"}
    }
    assert scalars("result")["late.count"] == [(20, 5)]


def test_each_entry_can_be_read_as_soon_as_it_is_logged(boarded):
    trainer, seen = boarded(8), []
    trainer.extend(lambda _: seen.append(steps()), trigger=EVERY_4)
    trainer.run()
    assert seen == [[4], [4, 8]]


def test_keys_keep_their_names_and_odd_values_do_no_harm(boarded):
    values = {"a b": 1, "a_b": 2, "/損失 $": 3, "huge": 1e300, "nan": math.nan}
    reporting(boarded(4, keys=[*values, "epoch"]), lambda i: values).run()
    found = {tag: value for tag, [(_, value)] in scalars("result").items()}
    assert found == pytest.approx(values | {"huge": math.inf, "epoch": 0}, nan_ok=True)


def test_a_postprocess_may_add_text_and_take_the_iteration_out(boarded):
    def edit(entry):
        entry.clear()
        entry.update(note="warm", third=np.float32(3))

    boarded(4, postprocess=edit, log_dir=Path("board", "a")).run()
    assert scalars("result/board/a") == {"third": [(4, 3)]}


@pytest.mark.parametrize("out", ["result", "elsewhere"])
def test_a_resumed_run_has_each_step_once(boarded, out):
    (whole := boarded(14, log_dir="../whole")).run()
    first, second = boarded(10, log_remainder=True), boarded(14)
    first.extend(extensions.snapshot(filename="saved"), trigger=(6, "iteration"))
    first.run()
    assert steps() == [4, 8, 10]
    second.out = out
    serializers.load_npz("result/saved", second)
    second.run()
    assert (scalars(out), steps(out)) == (scalars(Path(whole.out, "../whole")), [4, 8, 12])


def test_a_tensorboard_that_is_running_follows_a_restart(boarded):
    boarded(12).run()
    reader = plugin_event_accumulator.EventAccumulator("result").Reload()
    boarded(8).run()
    assert [event.step for event in reader.Reload().Tensors("main/loss")] == [4, 8]


def test_a_run_replaces_only_its_own_events(boarded):
    for length in 12, 8:
        trainer = boarded(length, keys="main/loss")
        if length == 12:
            trainer.extend(extensions.TensorBoardReport("main/accuracy"))
        trainer.run()
    reader = event_accumulator.EventAccumulator("result").Reload()
    assert [event.step for event in reader.Scalars("main/accuracy")] == [10]
    assert steps() == [4, 8]


def test_it_can_join_a_run_that_is_resumed_and_be_pickled(boarded, make_trainer):
    (first := make_trainer((5, "iteration"))).run()
    serializers.save_npz("saved", first)
    with pytest.warns(UserWarning, match="no state for IntervalTrigger"):
        serializers.load_npz("saved", second := boarded(12))
    second.run()
    assert steps() == [8, 12]
    assert len(pickle.loads(pickle.dumps(second.get_extension("TensorBoardReport"))).log) == 2


def test_mistakes_are_named(monkeypatch):
    with pytest.raises(ValueError, match="TensorBoardReport: statistics must be among mean"):
        extensions.TensorBoardReport(statistics="median")
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(ImportError, match="pip install tensorboardX"):
        extensions.TensorBoardReport()


def test_an_event_has_the_time_at_which_it_was_logged(boarded):
    trainer = boarded(8)
    trainer._snapshot_elapsed_time = 1000  # as if resumed
    before = time.time()
    trainer.run()
    events = event_accumulator.EventAccumulator("result").Reload().Scalars("main/loss")
    assert before - 1 < events[0].wall_time <= events[1].wall_time < time.time() + 1
