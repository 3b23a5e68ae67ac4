"""A Loop has a Trainer's files and numbers, and resumes a hand-written loop exactly."""

import contextlib
import os
import signal

import numpy as np
import pytest

import chainerlite as C
from chainerlite import functions as F, links as L, training
from chainerlite.dataset import concat_examples
from chainerlite.metrics import Classification
from chainerlite.training import extensions as E, triggers
from tests.training.loops import Killed, X, numbers

DATA = C.datasets.TupleDataset(X, X.argmax(1).astype("i"))


def started():
    np.random.seed(0)
    net = C.Sequential(L.Linear(8), F.dropout, L.Linear(4))
    model = L.Classifier(net, metrics={"classes": Classification})
    return model, C.optimizers.Adam(0.05).setup(model)


def once(size, shuffle=False, data=DATA):
    return C.iterators.SerialIterator(data, size, repeat=False, shuffle=shuffle)


def test_the_log_and_the_table_are_a_trainers(capsys):
    def extensions():
        return [E.LogReport(), E.PrintReport(["epoch", "main/classes.f1", "validation/main/loss"])]

    model, optimizer = started()
    updater = training.StandardUpdater(
        C.iterators.SerialIterator(DATA, 11, shuffle=False), optimizer
    )
    training.Trainer(updater, (3, "epoch"), "a", [E.Evaluator(once(5), model), *extensions()]).run()
    table, (model, optimizer) = capsys.readouterr().out, started()
    with training.Loop(model, optimizer, (3, "epoch"), "b", extensions()) as loop:
        for _ in loop:
            for batch in loop.batches(once(11)):
                optimizer.update(model, *concat_examples(batch))
            for batch in loop.validation(once(5)):
                model(*concat_examples(batch))
    assert (numbers("a"), table) == (numbers("b"), capsys.readouterr().out)


def fit(out, loader, kill_at=None, stop=None):
    """Draws and changes the rate before, in and after the batches."""
    (model, optimizer), generator = started(), np.random.default_rng(0)
    saving = E.snapshot(autoload=True, n_retains=1, snapshot_on_signal=True)
    loop = training.Loop(
        model, optimizer, (3, "epoch"), out, [E.LogReport()], state={"g": generator}
    )
    loop.extend(saving, trigger=(100 if stop else 1, "iteration"))
    with contextlib.suppress(Killed, SystemExit), loop:
        for _ in loop:
            optimizer.alpha *= 0.9
            C.report({"at the start": optimizer.t})
            for batch in loop.batches(loader(generator)):
                if loop.updater.iteration == kill_at:
                    (stop or _kill)()
                x, t = concat_examples(batch)
                optimizer.update(model, x + np.float32(generator.random() + loop.batch_index), t)
            optimizer.beta1 *= 0.9
            for batch in loop.validation(once(5)):
                model(*concat_examples(batch))
            C.report({"draw": np.random.rand(), "loss": loop.observation["validation/main/loss"]})


def _kill():
    raise Killed


def _noisy(example):
    return example[0] + np.float32(np.random.rand()), example[1]


LOADERS = {
    "iterator": lambda _: once(8, True, C.datasets.TransformDataset(DATA, _noisy)),
    "list": lambda g: [[DATA[i] for i in rows] for rows in np.array_split(g.permutation(22), 3)],
    "generator": lambda _: (
        [DATA[i] for i in rows] for rows in np.array_split(np.random.permutation(22), 3)
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("stop", [None, lambda: signal.raise_signal(signal.SIGTERM)])
def test_a_loop_that_is_stopped_again_and_again_ends_as_an_unbroken_one(loader, stop):
    fit("whole", LOADERS[loader])
    for kill_at in *range(9), None, None:
        fit("parts", LOADERS[loader], kill_at, stop)
    assert numbers("parts") == numbers("whole")
    assert len(training.load_log("parts")) == 3
    assert not [name for name in os.listdir("parts") if name.startswith("earlier")]


@pytest.mark.parametrize(
    "stack",
    [
        list,
        concat_examples,
        lambda examples: list(concat_examples(examples)),
        lambda examples: tuple(zip(*examples, strict=True)),
        lambda examples: (7, list(concat_examples(examples))),
        lambda examples: {"steps first": np.ones((9, len(examples))), "t": np.ones(len(examples))},
    ],
)
def test_a_validation_weighs_plain_values_by_their_examples(stack):
    means = iter([X[:19].mean(dtype="d"), X[19:].mean(dtype="d")])
    with training.Loop(None, None, (1, "epoch")) as loop:
        for _ in loop:
            for _ in loop.validation([stack(DATA[:19]), stack(DATA[19:])], "test"):
                assert not C.config.train
                C.report({"x": next(means)})
            assert C.config.train
            assert loop.observation == {"test/x": pytest.approx(X.mean(dtype="d"))}
            with pytest.raises(ValueError, match="only once"):
                list(loop.validation(means))


def test_a_break_loses_no_entry_and_leaves_no_scope_open():
    with training.Loop(None, None, None, "out", [log := E.LogReport()]) as loop:
        for epoch in loop:
            for value in loop.batches([1, 3]):
                C.report({"a": value})
            kept = loop.validation([2, 4, 9])
            for value in kept if epoch else loop.validation([2, 4, 9]):
                C.report({"a": value})
                if value == 4:
                    break
            if epoch == 1:
                break
    assert [(e["epoch"], e["a"], e["validation/a"]) for e in log.log] == [(1, 2, 3), (2, 2, 3)]
    assert C.config.train
    with pytest.raises(IndexError):
        C.get_current_reporter()


@pytest.mark.parametrize(
    ("stop", "iterations"),
    [
        ((4, "iteration"), 4),
        (triggers.EarlyStoppingTrigger(monitor="validation/loss", patience=1), 6),
    ],
)
def test_a_stop_trigger_ends_both_loops(stop, iterations):
    seen = []
    with training.Loop(None, None, stop) as loop:
        for _ in loop:
            seen += loop.batches("abc")
            for _ in loop.validation([0]):
                C.report({"loss": 1.0})
            assert loop.observation["validation/loss"] == 1
    assert len(seen) == loop.updater.iteration == iterations


def test_an_error_reaches_the_extensions_and_frees_the_folder():
    calls = []
    hooks = {"on_error": lambda *_: calls.append("error"), "finalizer": lambda: calls.append("end")}
    extensions = [training.make_extension(**hooks)(lambda loop: None), E.LogReport()]
    for _ in range(2):
        loop = training.Loop(None, None, (1, "epoch"), "out", extensions)
        with pytest.raises(ZeroDivisionError), loop:
            for _ in loop:
                for value in loop.validation([0]):
                    C.report({"a": 1 / value})
    assert calls == ["error", "end"] * 2
    assert C.config.train


def test_mistakes_are_named():
    with pytest.raises(RuntimeError, match="inside `with loop:`"):
        list(training.Loop(None, None))
    with pytest.raises(TypeError, match="the state 'best' needs serialize or state_dict"):
        training.Loop(None, None, state={"best": 0.5})
    for loader, message in (
        (iter("ab"), "only once"),
        (C.iterators.SerialIterator(DATA, 2), "repeat"),
    ):
        with pytest.raises(ValueError, match=message), training.Loop(None, None) as loop:
            for _ in loop:
                list(loop.batches(loader))
