"""The loop: when extensions run, in which order, and what happens when something fails."""

import pickle

import pytest

from chainerlite import serializers, training
from chainerlite.training import extensions


class Witness(training.Extension):
    def __init__(self, events, fail=()):
        self.events, self.fail = events, fail

    def note(self, event):
        self.events.append(f"{self.name} {event}")
        if event in self.fail:
            raise LookupError(event)

    def initialize(self, trainer):
        self.note("initialize")

    def __call__(self, trainer):
        self.note("call")

    def on_error(self, trainer, exc, tb):
        self.note("on_error")

    def finalize(self):
        self.note("finalize")


@pytest.mark.parametrize(
    ("trigger", "iterations"),
    [
        ((7, "iteration"), [7, 14]),
        ((1, "epoch"), [10, 20]),
        ((0.1, "epoch"), list(range(1, 21))),
        ((0.75, "epoch"), [8, 15]),
        (lambda trainer: trainer.updater.iteration == 3, [3]),
    ],
)
def test_triggers(make_trainer, trigger, iterations):
    trainer, fired = make_trainer(), []
    trainer.extend(lambda trainer: fired.append(trainer.updater.iteration), trigger=trigger)
    trainer.run()
    assert fired == iterations
    assert trainer.updater.get_optimizer("main").epoch == 2


@pytest.mark.parametrize("trigger", [(1, "epochs"), (0, "epoch"), ("epoch", 1), 5])
def test_a_bad_trigger_is_named(trigger):
    with pytest.raises((TypeError, ValueError), match=r"a trigger.* got"):
        training.get_trigger(trigger)


def test_extensions_run_by_priority_and_get_distinct_names(make_trainer):
    trainer, events = make_trainer((1, "iteration")), []

    @training.make_extension(priority=training.PRIORITY_WRITER)
    def writer(trainer):
        events.append(f"writer {trainer.updater.iteration}")

    trainer.extend(Witness(events))
    trainer.extend(Witness(events))
    trainer.extend(writer, call_before_training=True)
    trainer.run()
    assert events == [
        *("Witness initialize", "Witness_1 initialize", "writer 0", "writer 1"),
        *("Witness call", "Witness_1 call", "Witness finalize", "Witness_1 finalize"),
    ]
    assert trainer.get_extension("writer") is writer
    with pytest.raises(RuntimeError, match="already run"):
        trainer.run()


def test_after_a_failure_every_extension_is_told_and_finalized(make_trainer):
    trainer, events = make_trainer(), []
    trainer.extend(Witness(events, fail=("call", "on_error")), "a")
    trainer.extend(Witness(events), "b")
    with pytest.raises(LookupError, match="call") as failure:
        trainer.run(show_loop_exception_msg=False)
    assert events[2:] == ["a call", "a on_error", "b on_error", "a finalize", "b finalize"]
    assert "on_error failed as well" in failure.value.__notes__[0]


def test_a_snapshot_inside_an_interval_resumes_to_the_same_log(make_trainer):
    def logged(trainer):
        trainer.extend(extensions.LogReport())
        trainer.extend(extensions.PlotReport("main/loss"))
        return trainer

    whole, first, second = (logged(make_trainer((n, "iteration"))) for n in (20, 13, 20))
    whole.run()
    first.run()
    serializers.save_npz("snapshot", first)
    serializers.load_npz("snapshot", second)
    second.run()
    logs = [
        [{**e, "elapsed_time": 0} for e in t.get_extension("LogReport").log]
        for t in (whole, second)
    ]
    assert logs[0] == logs[1]
    curves = [
        [*map(tuple, t.get_extension("PlotReport")._data["main/loss"])] for t in (whole, second)
    ]
    assert curves[0] == curves[1]
    assert second.elapsed_time > first.elapsed_time


def test_an_updater_takes_a_converter_and_a_loss_function(make_trainer):
    def loss_func(x, t):
        return trainer.updater.get_optimizer("main").target(x, t)

    def converter(batch, device):
        return dict(zip("xt", training.updaters.concat_examples(batch, device), strict=True))

    trainer = make_trainer(converter=converter, loss_func=loss_func, device=-1, loss_scale=8)
    plain = make_trainer()
    trainer.run()
    plain.run()
    assert trainer.observation["main/loss"].item() == plain.observation["main/loss"].item()


def test_a_pickled_trainer_reports_as_the_original_does(make_trainer):
    trainer = make_trainer()
    twin = pickle.loads(pickle.dumps(trainer))
    trainer.run()
    twin.run()
    assert twin.observation["main/loss"].item() == trainer.observation["main/loss"].item()


def test_a_dataset_in_place_of_an_iterator_is_named(dataset):
    for make in training.StandardUpdater, extensions.Evaluator:
        with pytest.raises(TypeError, match="needs an iterator, got the dataset TupleDataset"):
            make(dataset, None)
