"""Optimizers, hooks and whole trainers beside Chainer's, and snapshots in both directions."""

import io
import warnings

import chainer
import numpy as np
import pytest

import chainerlite
from tests.data import optimizer_numbers
from tests.oracle.comparing import assert_same, same, same_error


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("case", optimizer_numbers.CASES)
def test_an_optimizer_or_a_hook(case, dtype):
    same(lambda library: optimizer_numbers.moves(library, case, dtype), looseness=3)


@pytest.mark.parametrize("name", optimizer_numbers.NAMES)
def test_an_optimizers_defaults_counters_and_saved_keys(name):
    def call(library):
        optimizer = getattr(library.optimizers, name)().setup(model := library.links.Linear(2, 2))
        model.b.update_rule.enabled = False
        optimizer.update(lambda: library.functions.sum(model(np.ones((1, 2), "f"))))
        optimizer.new_epoch()
        saved = library.serializers.npz.serialize(optimizer)
        settings = optimizer.hyperparam.get_dict()
        rule = model.W.update_rule
        kept = {key: value for key, value in saved.items() if "_lite" not in key}
        return settings, repr(optimizer.hyperparam), type(rule).__name__, rule.is_elementwise, kept

    same(call)


def with_hook(library, hook=print, **options):
    optimizer = library.optimizers.SGD().setup(library.Link())
    optimizer.add_hook(hook, **options)
    return optimizer


@pytest.mark.parametrize(
    "call",
    [
        lambda c: c.optimizers.SGD().setup("model"),
        lambda c: c.optimizers.SGD().add_hook(print),
        lambda c: with_hook(c, 3),
        lambda c: with_hook(c, timing="later"),
        lambda c: with_hook(c).add_hook(print),
        lambda c: with_hook(c).remove_hook("other"),
        lambda c: with_hook(c).call_hooks("later"),
        lambda c: with_hook(c).new_epoch(auto=True),
        lambda c: with_hook(c).loss_scaling(scale=0),
        lambda c: c.optimizers.Adam().alpha_t,
        lambda c: c.optimizers.SGD().hyperparam.momentum,
        lambda c: c.training.get_trigger((1, "day")),
        lambda c: c.training.extensions.ExponentialShift("lr", -1),
        lambda c: c.iterators.SerialIterator([1], 1, shuffle=True, order_sampler=print),
    ],
)
def test_misuse(call):
    same_error(call)


def build(library, out, savefun):
    L, training, iterators = library.links, library.training, library.iterators
    E, T = training.extensions, training.triggers
    np.random.seed(0)
    x = np.random.randn(40, 5).astype("f")
    data = library.datasets.TupleDataset(x, x[:, :3].argmax(1).astype("i"))
    last = L.Linear(8, 3)
    model = L.Classifier(library.Sequential(L.Linear(None, 8, True), L.BatchNormalization(8), last))
    feeds = {
        "main": iterators.SerialIterator(data, 7, shuffle=False),
        "shuffled": iterators.MultithreadIterator(data, 4),
        "ordered": iterators.MultithreadIterator(data, 4, shuffle=False),
        "processes": iterators.MultiprocessIterator(data, 4, n_processes=1),
    }
    updater = training.StandardUpdater(feeds, library.optimizers.Adam(0.03).setup(model))
    stop = T.EarlyStoppingTrigger(patience=9, max_trigger=(4, "epoch"))
    trainer, each = training.Trainer(updater, stop, out), (1, "iteration")
    for extension, trigger in [
        (E.Evaluator(iterators.SerialIterator(data, 8, False, False), model), None),
        (E.ExponentialShift("alpha", 0.7), (1, "epoch")),
        (E.LinearShift("beta1", (0.9, 0.8), (0, 20)), None),
        (E.StepShift("eta", 0.9, 4), None),
        (E.InverseShift("eps", 0.1, 1), None),
        (E.PolynomialShift("gamma", 1, 100), None),
        (E.MultistepShift("final_lr", 0.1, [3], 0.1), None),
        (E.WarmupShift("final_lr", 0.1, 3, 0.2), None),
        (E.observe_lr(), None),
        (E.observe_value("count", lambda trainer: trainer.updater.iteration), each),
        (E.MicroAverage("count", "count", "one", each), None),
        (E.dump_graph("main/loss"), None),
        (E.FailOnNonNumber(), T.OnceTrigger()),
        (E.unchain_variables(), T.TimeTrigger(1000)),
        (E.ParameterStatistics(last, trigger=each), None),
        (E.LogReport(), None),
        (E.PrintReport(["epoch"], out=io.StringIO()), None),
        (E.snapshot(savefun, "snapshot"), T.ManualScheduleTrigger(9, "iteration")),
        (E.snapshot_object(model, "best"), T.MinValueTrigger("main/loss", each)),
    ]:
        trainer.extend(extension, trigger=trigger)
    return trainer


def log_of(trainer):
    trainer.run()
    log = trainer.get_extension("LogReport").log
    return [{k: np.float32(v) for k, v in entry.items() if k != "elapsed_time"} for entry in log]


@pytest.mark.parametrize(
    ("writer", "reader", "kind"),
    [(chainerlite, chainer, "npz"), (chainerlite, chainer, "hdf5"), (chainer, chainerlite, "npz")],
)
def test_one_resumes_what_the_other_wrote(writer, reader, kind):
    with warnings.catch_warnings(action="ignore"):
        expected = log_of(build(writer, "first", getattr(writer.serializers, f"save_{kind}")))
        trainer = build(reader, "second", None)
        getattr(reader.serializers, f"load_{kind}")("first/snapshot", trainer)
        assert_same(log_of(trainer), expected)
