"""The loop: when extensions run, in which order, and what happens when something fails."""

import contextlib
import pickle

import pytest

import chainerlite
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


def run_out(trainer):
    trainer.updater.get_iterator("main")._repeat = False
    trainer.run(show_loop_exception_msg=False)


def draw(trainer, key):
    trainer.extend(lambda _: trainer.observation.update(number=1.0), priority=1000)
    trainer.extend(extensions.DumpGraph(key))
    trainer.run(show_loop_exception_msg=False)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda t: t.extend(extensions.LogReport), TypeError, "an Extension instance"),
        (lambda t: t.extend(print, "training"), ValueError, "'training' is reserved"),
        (lambda t: t.elapsed_time, RuntimeError, "has not started"),
        (run_out, RuntimeError, "ran out before training ended; give it repeat=True"),
        (lambda t: draw(t, "loss"), KeyError, "needs 'loss' to be reported, got .*'main/loss'"),
        (lambda t: draw(t, "number"), TypeError, "'number' must be a Variable, got float"),
    ],
)
def test_misuse_is_named(make_trainer, mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(make_trainer())
    assert not chainerlite.config.keep_graph_on_report


def test_extensions_may_come_with_the_trainer_and_no_trigger_never_stops_it(make_trainer):
    def interrupt(trainer):
        if trainer.updater.epoch == 3:
            raise KeyboardInterrupt

    trainer = training.Trainer(make_trainer().updater, extensions=[interrupt])
    with pytest.raises(KeyboardInterrupt):
        trainer.run()
    assert trainer.updater.iteration == 30


def test_graphs_that_were_kept_are_freed_on_request(make_trainer):
    trainer, creators = make_trainer((2, "iteration")), []
    trainer.extend(extensions.unchain_variables())
    for priority in 1, -1:
        trainer.extend(
            lambda t: creators.append(t.observation["main/loss"].creator), priority=priority
        )
    with chainerlite.using_config("keep_graph_on_report", True):
        trainer.run()
    assert [creator is None for creator in creators] == [False, True] * 2


@pytest.mark.parametrize("fails", [False, True])
def test_the_iterators_are_finalized_however_a_run_ends(make_trainer, fails):
    trainer, finalized = make_trainer((1, "iteration")), []
    trainer.updater.get_iterator("main").finalize = lambda: finalized.append(True)
    trainer.extend(Witness([], ["call"] * fails))
    with pytest.raises(LookupError) if fails else contextlib.nullcontext():
        trainer.run(show_loop_exception_msg=False)
    assert finalized == [True]


def test_an_updater_scales_the_loss_of_its_optimizers(make_trainer):
    trainer, scales = make_trainer((1, "iteration"), loss_scale=8), []
    model = trainer.updater.get_optimizer("main").target
    lossfun = model.lossfun

    def watched(y, t):
        loss = lossfun(y, t)
        loss.creator.add_hook(Scales(scales))
        return loss

    model.lossfun = watched
    trainer.run()
    assert (trainer.updater.loss_scale, scales) == (8, [8])


class Scales(chainerlite.FunctionHook):
    def __init__(self, seen):
        self.seen = seen

    def backward_preprocess(self, function, in_data, out_grad):
        self.seen.extend(out_grad)


def test_a_schedule_that_stops_a_run_passes_over_a_point_at_zero(make_trainer):
    trainer = make_trainer(training.triggers.ManualScheduleTrigger([0, 3], "iteration"))
    trainer.run()
    assert trainer.updater.iteration == 3
