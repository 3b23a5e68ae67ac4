"""When triggers fire, and what the schedules set."""

import math
from types import SimpleNamespace

import pytest

from chainerlite import optimizers
from chainerlite.training import extensions as E
from chainerlite.training import triggers as T
from tests.training.test_extensions import reporting

EACH = 1, "iteration"


def fired(trainer, *triggers):
    lists = [[] for _ in triggers]
    for hits, trigger in zip(lists, triggers, strict=True):
        trainer.extend(lambda t, hits=hits: hits.append(t.updater.iteration), trigger=trigger)
    trainer.run()
    return lists


@pytest.mark.parametrize(
    ("trigger", "iterations"),
    [
        (T.ManualScheduleTrigger([6, 1], "iteration"), [1, 6]),
        (T.ManualScheduleTrigger((0.3, 0.7, 1.3), "epoch"), [3, 7, 13]),
        (T.ManualScheduleTrigger(2, "epoch"), [20]),
        (T.OnceTrigger(), [1]),
        (T.IntervalTrigger(8, "iteration"), [8, 16]),
        (T.MaxValueTrigger("wave", (2, "iteration")), [2, 4, 6]),
        (T.MinValueTrigger("wave", (4, "iteration")), [4, 8, 12, 16, 20]),
        (T.BestValueTrigger("wave", lambda best, new: new < best - 5, EACH), [1, 2, 14, 20]),
    ],
)
def test_a_trigger_fires_for_every_extension_that_shares_it(make_trainer, trigger, iterations):
    trainer = reporting(make_trainer(), lambda i: {"wave": -abs(i - 5) if i > 1 else math.nan})
    assert fired(trainer, trigger, trigger) == [iterations] * 2


def test_the_stop_trigger_can_be_shared(make_trainer):
    stop = T.IntervalTrigger(3, "iteration")
    assert fired(make_trainer(stop), stop) == [[3]]


def test_within_an_update_a_trigger_decides_each_time(make_trainer):
    trainer, trigger, seen = make_trainer((1, "epoch")), T.IntervalTrigger(0.5, "epoch"), []
    step = trainer.updater.update_core
    trainer.updater.update_core = lambda: seen.extend(step() or trigger(trainer) for _ in range(2))
    trainer.run()
    assert seen == ([False] * 4 + [True]) * 2


def test_a_time_trigger_follows_the_elapsed_time():
    trigger = T.TimeTrigger(2)
    times = [trigger(SimpleNamespace(elapsed_time=t)) for t in (1, 2.5, 3, 4.5)]
    assert times == [False, True, False, True]


@pytest.mark.parametrize(
    ("options", "last"),
    [
        ({"monitor": "wave"}, 4),
        ({"monitor": "wave", "mode": "max", "patients": 2}, 7),
        ({"monitor": "accuracy"}, 8),
        ({"monitor": "accuracy", "max_trigger": (6, "iteration")}, 6),
    ],
)
def test_early_stopping(make_trainer, options, last):
    trainer = make_trainer(T.EarlyStoppingTrigger(EACH, **options))
    reporting(trainer, lambda i: dict.fromkeys(["wave", "accuracy"], -abs(i - 5))).run()
    assert trainer.updater.iteration == last


def test_early_stopping_says_why_and_knows_its_longest_run(make_trainer, capsys):
    stop = T.EarlyStoppingTrigger(EACH, "rising", verbose=True, max_trigger=(9, "epoch"))
    reporting(make_trainer(stop), lambda i: {"rising": i}).run()
    assert capsys.readouterr().out == "Stopping early at epoch 0: rising has stalled\n"
    assert stop.get_training_length() == (9, "epoch")


def test_a_key_that_is_never_reported_is_named(make_trainer):
    with pytest.raises(KeyError, match=r"'loss' in each interval, got the keys .*'main/loss'"):
        fired(make_trainer(), T.MinValueTrigger("loss"))
    with pytest.warns(UserWarning, match=r"'loss' is not in the observation, .*'main/loss'"):
        make_trainer(T.EarlyStoppingTrigger(monitor="loss", max_trigger=(1, "epoch"))).run()


@pytest.mark.parametrize(
    ("shift", "values"),
    [
        (E.ExponentialShift("lr", 0.5, target=1.5), [8, 4, 2, 1.5, 1.5]),
        (E.ExponentialShift("lr", 2, -1, -5), [-1, -2, -4, -5, -5]),
        (E.ExponentialShift("lr", 0.5, target=0), [8, 4, 2, 1, 0.5]),
        (E.StepShift("lr", 0.5, 2), [8, 8, 4, 4, 2]),
        (E.InverseShift("lr", 1, 1, target=1.8), [8, 4, 8 / 3, 2, 1.8]),
        (E.PolynomialShift("lr", 2, 2), [8, 2, 0, 0, 0]),
        (E.PolynomialShift("lr", 1, 2, target=1), [8, 4, 1, 1, 1]),
        (E.PolynomialShift("lr", -1, 2, target=20), [8, 16, 20, 20, 20]),
        (E.LinearShift("lr", (3, 1), (1, 3)), [3, 3, 2, 1, 1]),
        (E.MultistepShift("lr", 0.5, [1, 3], 4), [4, 2, 2, 1, 1]),
        (E.WarmupShift("lr", 1, 2, 5), [1, 3, 5, 5, 5]),
    ],
)
def test_a_schedule(shift, values):
    optimizer = optimizers.SGD(8)
    trainer = SimpleNamespace(updater=SimpleNamespace(get_optimizer={"main": optimizer}.get))
    seen = [step(trainer) or optimizer.lr for step in [shift.initialize, *[shift] * 4]]
    assert seen == pytest.approx(values)


def test_a_schedule_for_what_cannot_be_set_lists_what_can(make_trainer):
    trainer = make_trainer()
    trainer.extend(E.ExponentialShift("lr", 0.5))
    with pytest.raises(AttributeError, match=r"Adam has no 'lr' to set; .*alpha=0.1"):
        trainer.run()
