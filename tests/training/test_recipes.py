"""Schedules after a warm-up, accumulated gradients, averaged weights, and plain loaders."""

import numpy as np
import pytest

import chainerlite as C
from chainerlite import functions as F, iterators, links as L, metrics, optimizers, training
from chainerlite.training import extensions as E
from tests.training.trainers import reporting

X = np.random.default_rng(0).normal(size=(22, 3)).astype("f")
LABELS = np.where(np.arange(22) % 7 < 3, -1, X.argmax(1))
DATA = C.datasets.TupleDataset(X, LABELS)
EACH = 1, "iteration"


def made(batches, length, model=None, out="result", **options):
    np.random.seed(0)
    model = model or L.Classifier(L.Linear(3, 3), metrics={"classes": metrics.Classification})
    optimizer = optimizers.MomentumSGD(0.5).setup(model)
    updater = training.StandardUpdater(batches, optimizer, **options)
    return training.Trainer(updater, length, out), model, optimizer


def in_order(size, **options):
    return iterators.SerialIterator(DATA, size, shuffle=False, **options)


def rates(shifts, length, values=None):
    trainer, _, optimizer = made(in_order(11), (length, "iteration"))
    used = []
    trainer.extend(lambda _: used.append(optimizer.lr), priority=1000)
    for shift in shifts:
        trainer.extend(shift)
    reporting(trainer, lambda i: {"score": values[i - 1]} if values else {}).run()
    return used


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "schedule",
    [
        lambda: E.CosineShift("lr", 4),
        lambda: E.ExponentialShift("lr", 0.5),
        lambda: E.MultistepShift("lr", 0.5, [1, 3], None),
        lambda: E.LinearShift("lr", (0.5, 0.1), (0, 3)),
    ],
)
def test_a_warm_up_goes_in_front_of_any_schedule(schedule, order):
    shifts = [E.WarmupShift("lr", 0.1, 4, 0.5, delays_others=True), schedule()][::order]
    assert rates(shifts, 10) == pytest.approx([0.1, 0.2, 0.3, 0.4, *rates([schedule()], 6)])


def test_a_cosine_ends_at_its_target():
    expected = [0.5, 0.4, 0.2, 0.1, 0.1]
    assert rates([E.CosineShift("lr", 3, target=0.1)], 5) == pytest.approx(expected)


def test_a_plateau_goes_by_the_mean_of_each_epoch():
    scores = [-9, -1, -4, -4, -1, -9, np.nan, 0, -3, -3, -3, -3, -3, -3, 0, 0]
    used = rates([E.PlateauShift("lr", "score", 0.5, patience=1, target=0.2)], 16, scores)
    assert used[::2] == [0.5] * 4 + [0.25] * 3 + [0.2]
    with pytest.raises(KeyError, match=r"PlateauShift: .* 'validation/main/loss' .* 'main/loss'"):
        rates([E.PlateauShift("lr")], 2)


def plain_loss(model):
    return lambda x, t: model(x, abs(t)) + 0


@pytest.mark.parametrize("repeat", [True, False])
@pytest.mark.parametrize("kind", ["ignored labels", "plain", "scaled"])
def test_accumulated_batches_are_one_large_batch(kind, repeat):
    def run(size, accumulate):
        scale = 128 if kind == "scaled" else None
        batches, length = in_order(size, repeat=repeat), (3 if repeat else 1, "epoch")
        trainer, model, optimizer = made(batches, length, accumulate=accumulate, loss_scale=scale)
        updater, seen = trainer.updater, []
        updater.loss_func = plain_loss(model) if kind == "plain" else None
        trainer.extend(log := E.LogReport())
        trainer.extend(E.DumpGraph("main/loss"))
        trainer.extend(lambda t: seen.append([updater.is_new_epoch, updater.previous_epoch_detail]))
        trainer.run()
        keys = "iteration", "main/loss", "main/accuracy", "main/classes.f1"
        logged = [[entry[key] for key in keys] for entry in log.log]
        return model.predictor.W.array, logged, seen, (optimizer.t, optimizer.epoch)

    for a, b in zip(run(3, 3), run(9, 1), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


def test_accumulating_needs_no_trainer_and_is_never_ignored():
    class Own(training.StandardUpdater):
        def update_core(self):
            pass

    trainer, _, optimizer = made(in_order(2), EACH, accumulate=4)
    trainer.updater.update()
    assert (optimizer.t, trainer.updater.epoch_detail) == (1, 8 / 22)
    with pytest.raises(ValueError, match="Own: accumulate needs the stock update_core"):
        Own(in_order(2), optimizer, accumulate=2)


def test_an_evaluator_sees_the_weighted_mean_of_the_steps():
    model = L.Classifier(C.Sequential(L.Linear(3), L.BatchNormalization(3)))
    trainer, *_ = made(in_order(8), (5, "iteration"), model)
    steps, average = [], E.MovingAverage(model, 0.5)
    trainer.extend(E.Evaluator(in_order(8, repeat=False), average.model), trigger=EACH)
    trainer.extend(average)
    trainer.extend(lambda _: steps.append(C.serializers.serialize(model.copy("copy"))))
    trainer.run()
    for key, value in C.serializers.serialize(average.model).items():
        expected = np.average([step[key] for step in steps], 0, 2.0 ** np.arange(5))
        np.testing.assert_allclose(value, expected, atol=1e-6)
    with C.using_config("train", False):
        loss = average.model(X, LABELS).item()
    assert trainer.observation["validation/main/loss"] == pytest.approx(loss)


def test_tied_and_float16_weights_are_averaged_exactly():
    def averaged(resumes):
        model = C.ChainList(L.Linear(1, 1), L.Linear(1, 1))
        model[1].W = model[0].W
        model[0].W.array = np.ones((1, 1), np.float16)
        average = E.MovingAverage(model, 0.99)
        for i in range(400):
            model[0].W.array[...] = 1 + (i >= 300) / 64
            average()
            if resumes and i == 350:
                C.serializers.save_npz("a", average)
                C.serializers.load_npz("a", average := E.MovingAverage(model, 0.99))
        return average.model[1].W.item()

    expected = np.average(1 + (np.arange(400) >= 300) / 64, weights=0.99 ** -np.arange(400.0))
    assert averaged(False) == averaged(True) == np.float16(expected)


class Shuffling:
    def __iter__(self):
        for rows in np.array_split(np.random.permutation(22), 4):
            yield X[rows] + np.float32(np.random.rand()), LABELS[rows]


class WithLength(Shuffling):
    def __init__(self, length):
        self.length = length

    def __len__(self):
        return self.length


def endless():
    while True:
        yield from Shuffling()


@pytest.mark.parametrize("stop", [*(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2)), 5])
@pytest.mark.parametrize("accumulate", [1, 2])
@pytest.mark.parametrize(
    "loader",
    [
        Shuffling,
        lambda: WithLength(4),
        lambda: WithLength(3),
        lambda: WithLength(9),
        endless,
        lambda: in_order(5),
    ],
)
def test_a_run_with_all_of_them_resumes_bit_for_bit(loader, accumulate, stop):
    def run(length, out):
        model = L.Classifier(C.Sequential(F.dropout, L.Linear(3)))
        trainer, *_ = made(loader(), (length, "iteration"), model, out, accumulate=accumulate)
        trainer.extend(average := E.MovingAverage(model, 0.9))
        trainer.extend(E.WarmupShift("lr", 0.1, 2, 0.5, delays_others=True))
        trainer.extend(E.CosineShift("lr", 12))
        trainer.extend(
            E.PlateauShift("lr", "main/loss", 0.5, 0, threshold=0.2), trigger=(2, "iteration")
        )
        trainer.extend(log := E.LogReport(trigger=EACH))
        trainer.extend(E.snapshot(autoload=True), trigger=(stop, "iteration"))
        trainer.run()
        logged = [(entry["epoch"], entry.get("main/loss")) for entry in log.log]
        return logged, average.model.predictor[1].W.array.tolist()

    run(stop, "broken")
    assert run(10, "broken") == run(10, "whole")


@pytest.mark.parametrize(
    "form",
    [
        lambda x, t: (x, t),
        lambda x, t: [x, t],
        lambda x, t: {"x": x, "t": t},
        lambda x, t: list(zip(x, t, strict=True)),
        lambda x, t: [{"x": a, "t": b} for a, b in zip(x, t, strict=True)],
    ],
)
def test_any_iterable_of_batches_trains_and_evaluates_as_an_iterator_does(form):
    def run(batches, validation):
        trainer, model, _ = made(batches, (2, "epoch"))

        def loss(x, t):
            C.report({"x": float(x.mean())})
            return model(x, t)

        trainer.updater.loss_func = loss
        trainer.extend(E.Evaluator(validation, model, eval_func=loss))
        trainer.extend(log := E.LogReport())
        trainer.run()
        return [
            entry[key] for entry in log.log for key in ("iteration", "validation/main/loss", "x")
        ]

    halves, uneven = (
        [form(X[a], LABELS[a]) for a in np.split(np.arange(22), [n])] for n in (11, 20)
    )
    assert run(halves, uneven) == pytest.approx(
        run(in_order(11), in_order(4, repeat=False)), abs=1e-6
    )


def test_a_generator_that_has_run_out_is_named():
    trainer, model, optimizer = made(iter(Shuffling()), (2, "epoch"))
    with pytest.raises(RuntimeError, match="an object whose __iter__ starts again"):
        trainer.run(show_loop_exception_msg=False)
    evaluator = E.Evaluator(iter(Shuffling()), model)
    assert "main/loss" in evaluator()
    with pytest.raises(ValueError, match="a generator that has run out"):
        evaluator()
    with pytest.raises(TypeError, match="lists to split, got a Shuffling"):
        training.ParallelUpdater(Shuffling(), optimizer, devices={"main": -1})
