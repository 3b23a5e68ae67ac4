"""When triggers fire, and what the schedules set."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest

from chainerlite import optimizers, serializers
from chainerlite.training import Extension, extensions as E, triggers as T
from tests.training.trainers import reporting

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
        (T.MaxValueTrigger("wave", (2, "iteration")), [4, 6]),
        (T.MinValueTrigger("wave", (4, "iteration")), [8, 12, 16, 20]),
        (T.BestValueTrigger("wave", lambda best, new: new < best - 5, EACH), [2, 14, 20]),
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
        ({"monitor": "wave", "mode": "min"}, 4),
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
    stop = T.EarlyStoppingTrigger(EACH, "rising", 3, "min", verbose=True, max_trigger=(9, "epoch"))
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
        (E.MultistepShift("lr", 0.5, [3, 1, 3], 4), [4, 2, 2, 0.5, 0.5]),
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


@pytest.mark.parametrize("init", [None, 0.5])
def test_a_schedule_of_a_name_that_the_optimizer_lacks_is_refused(make_trainer, init):
    trainer = make_trainer()
    trainer.extend(E.ExponentialShift("learning_rate", 0.5, init))
    with pytest.raises(AttributeError, match=r"has no 'learning_rate' to set; .*alpha=0.1"):
        trainer.run()


def at(*iterations):
    return T.ManualScheduleTrigger(iterations, "iteration")


# The optimizer's own value is 0.1. Each case gives schedules with their triggers.
TOGETHER = {
    "a warm-up holds against a decay": (
        lambda: [(E.WarmupShift("alpha", 2, 3, 8), EACH), (E.StepShift("alpha", 0.5, 2), EACH)],
        [2, 4, 6, 8, 2, 2, 1, 1],
    ),
    "a decay within the warm-up is not lost": (
        lambda: [
            (E.WarmupShift("alpha", 2, 3, 8), EACH),
            (E.ExponentialShift("alpha", 0.5), at(2)),
        ],
        [2, 4, 6, 8, 4, 4, 4, 4],
    ),
    "a warm-up with a slow trigger hands over": (
        lambda: [(E.WarmupShift("alpha", 2, 1, 8), at(2)), (E.StepShift("alpha", 0.5, 3), EACH)],
        [2, 2, 8, 4, 4, 4, 2, 2],
    ),
    "decays multiply": (
        lambda: [
            (E.ExponentialShift("alpha", 0.5, 8), at(1, 5)),
            (E.ExponentialShift("alpha", 0.1), at(3)),
        ],
        [8, 4, 4, 0.4, 0.4, 0.2, 0.2, 0.2],
    ),
    "ramps follow each other": (
        lambda: [
            (E.LinearShift("alpha", (2, 8), (0, 2)), EACH),
            (E.LinearShift("alpha", (8, 0), (2, 4)), (2, "iteration")),
        ],
        [2, 5, 8, 8, 8, 8, 4, 4],
    ),
    "a ramp that is over does not undo a decay": (
        lambda: [
            (E.LinearShift("alpha", (2, 8), (0, 2)), EACH),
            (E.ExponentialShift("alpha", 0.5, target=3), at(3, 5)),
        ],
        [2, 5, 8, 4, 4, 3, 3, 3],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TOGETHER)
def test_schedules_of_one_value_combine_in_any_order_and_across_a_resume(make_trainer, name):
    make, expected = TOGETHER[name]

    def run(length, order):
        trainer = make_trainer((length, "iteration"))
        optimizer = trainer.updater.get_optimizer("main")
        step = trainer.updater.update_core
        trainer.updater.update_core = lambda: rates.append(optimizer.alpha) or step()
        for shift, trigger in make()[::order]:
            trainer.extend(shift, trigger=trigger)
        if rates:
            serializers.load_npz("snapshot", trainer)
        trainer.run()
        serializers.save_npz("snapshot", trainer)

    for order, stop in itertools.product([1, -1], range(1, 9)):
        rates = []
        run(stop, order), run(8, order)
        assert rates == pytest.approx(expected), (order, stop)


@pytest.mark.parametrize(
    "shifts",
    [
        [E.ExponentialShift("alpha", 0.5, 1), E.StepShift("alpha", 0.5, 2, 3)],
        [E.LinearShift("alpha", (1, 2), (0, 5)), E.StepShift("alpha", 0.5, 2, 3)],
        [E.LinearShift("alpha", (1, 2), (0, 5)), E.LinearShift("alpha", (2, 1), (0, 5))],
        [E.WarmupShift("alpha", 0, 2, 1), E.WarmupShift("alpha", 0, 3, 1)],
    ],
)
def test_schedules_that_contradict_each_other_are_refused(make_trainer, shifts):
    trainer = make_trainer()
    for shift in shifts:
        trainer.extend(shift)
    with pytest.raises(ValueError, match=r"Shift and \w+Shift would undo each other"):
        trainer.run()


def test_a_schedule_says_when_it_replaces_what_other_code_set(make_trainer):
    optimizer = (trainer := make_trainer()).updater.get_optimizer("main")
    trainer.extend(E.ExponentialShift("alpha", 0.5), trigger=(5, "iteration"))
    trainer.extend(lambda _: setattr(optimizer, "alpha", 0.007), trigger=(3, "iteration"))
    with pytest.warns(UserWarning, match="replaces the alpha of 0.007 .* with 0.05") as caught:
        trainer.run()
    assert len(caught) == 1


RISING = """acc val/Accuracy main/top1_acc acc5 testacc validation/main/F1 f1_score macro-f1 f1/0
    roc_auc AUROC mAP mIoU meanIoU valAcc dice recall R2 bleu4 psnr reward score accuracy/top1
    loss_net/accuracy log_likelihood main/accuracy_aggregated"""
FALLING = """loss main/LOSS valloss dice_loss loss_iou top1_error val/err RMSE mae perplexity ppl
    nll wer kl_div cross_entropy brier_score fid loss/total accuracy_net/loss"""
UNKNOWN = "zeta val/top1 main/value neg_log_likelihood neg_loss acc_per_mse accumulated map2d/x"


@pytest.mark.parametrize(("names", "last"), [(RISING, 6), (FALLING, 4)])
def test_early_stopping_knows_the_usual_names(make_trainer, names, last):
    for name in names.split():
        trainer = make_trainer(T.EarlyStoppingTrigger(EACH, name, max_trigger=(6, "iteration")))
        reporting(trainer, lambda i, name=name: {name: i}).run()
        assert trainer.updater.iteration == last, name


@pytest.mark.parametrize("name", UNKNOWN.split())
def test_early_stopping_asks_where_a_name_says_nothing(name):
    with pytest.raises(ValueError, match=f"{name!r} should rise or fall; give mode="):
        T.EarlyStoppingTrigger(monitor=name)


def test_early_stopping_sees_a_value_from_earlier_in_its_interval(make_trainer):
    trainer = make_trainer(T.EarlyStoppingTrigger((2, "iteration"), "error", patience=2))
    reporting(trainer, lambda i: {"error": i} if i % 2 else {}).run()
    assert trainer.updater.iteration == 6


@pytest.mark.parametrize("is_late", [False, True])
def test_autoload_goes_on_at_the_scheduled_rate_from_a_snapshot_of_chainers(make_trainer, is_late):
    class Unready(Extension):
        """It can load only once it is initialized, and so after the schedule is."""

        def initialize(self, trainer):
            self.n = 0

        def __call__(self, trainer):
            rates.append(trainer.updater.get_optimizer("main").alpha)

        def serialize(self, serializer):
            serializer("n", self.n if is_late else 0)

    def run(iterations):
        trainer = make_trainer((iterations, "iteration"))
        trainer.extend(Unready())
        trainer.extend(E.ExponentialShift("alpha", 0.5), trigger=(3, "iteration"))
        trainer.extend(E.snapshot(autoload=True), trigger=(4, "iteration"))
        trainer.run()

    rates = []
    run(4)
    with np.load(path := "result/snapshot_iter_4") as file:
        as_chainer_saves = {key: file[key] for key in file if "_lite" not in key}
    with open(path, "wb") as file:
        np.savez(file, **as_chainer_saves)
    run(7)
    assert rates == [0.1] * 3 + [0.05] * 3 + [0.025]
