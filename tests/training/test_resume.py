"""A run that is stopped and resumed is the unbroken run, bit for bit."""

import io
import os
import pickle
import random
import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings, strategies as st

import chainerlite
from chainerlite import (
    functions as F,
    iterators,
    links as L,
    optimizer_hooks,
    optimizers,
    serializers,
    training,
)
from chainerlite.training import _resuming, extensions, triggers
from tests.data import pickles, snapshots
from tests.training import killing
from tests.training.events import scalars

DATA = Path(snapshots.__file__).parent
LENGTH = 14

# The plans have schedules of a user's own beside the stock ones.
pytestmark = pytest.mark.filterwarnings("ignore:.*that other code had set")


class Net(chainerlite.ChainList):
    """It has two lazy layers, one unused, running statistics, dropout, and a lasting state."""

    def __init__(self):
        super().__init__(L.Linear(4), L.BatchNormalization(4), L.LSTM(4, 3), L.Linear(1))

    def forward(self, x, t):
        if self[2].h is not None and len(self[2].h) != len(x):
            self[2].reset_state()
        y = self[2](F.dropout(self[1](self[0](x)), 0.2 + 0.1 * random.random()))
        self[2].set_state(*(chainerlite.Variable(each.array) for each in (self[2].c, y)))
        loss = F.softmax_cross_entropy(y, t)
        chainerlite.report({"loss": loss, "right": (y.array.argmax(1) == t).sum(), "all": 4}, self)
        f1 = F.f1_score(y, t, 3)[0]
        scores = {"f1": f1, "f1 of 0": f1[0], "r2": F.r2_score(y, x), "sums": y.array.sum(0)}
        chainerlite.report(scores, self)
        return loss


class Examples(chainerlite.dataset.DatasetMixin):
    def __init__(self, size, noisy):
        self.x, self.noisy = np.random.randn(size, 3).astype(np.float32), noisy

    def __len__(self):
        return len(self.x)

    def get_example(self, i):
        noise = np.random.rand() * random.random() if self.noisy else 0
        return self.x[i] + np.float32(noise), np.int32(self.x[i].argmax())


def batches(kind, size, repeat):
    if kind == "threads":
        return iterators.MultithreadIterator(Examples(size, False), 4, repeat, n_threads=2)
    if kind == "processes":
        return iterators.MultiprocessIterator(Examples(size, True), 4, repeat, None, 2, 4)
    sampler = iterators.ShuffleOrderSampler(np.random.RandomState(1) if kind == "own" else None)
    return iterators.SerialIterator(Examples(size, True), 4, repeat, order_sampler=sampler)


class Cosine(training.Extension):
    """A schedule as users write them, which reads its starting point from the optimizer."""

    t = 0

    def initialize(self, trainer):
        self.start = trainer.updater.get_optimizer("main").momentum
        self.phase = self.t / 7
        np.random.rand()

    def __call__(self, trainer):
        trainer.updater.get_optimizer("main").momentum = self.start * np.cos(self.phase)
        self.t += 1
        self.phase = self.t / 7

    def serialize(self, serializer):
        self.t = serializer("t", self.t)


def meddle(trainer):
    optimizer = trainer.updater.get_optimizer("main")
    optimizer.lr *= 0.5 + float(trainer.observation["main/loss"].array) / 4
    optimizer.target[0].W.update_rule.hyperparam.lr = optimizer.lr * 2
    optimizer.target[1].gamma.update_rule.enabled ^= True
    optimizer._hooks.named()["WeightDecay"].rate *= 2


def resize(trainer):
    trainer.updater.get_iterator("main").batch_size = 3


def mark(name):
    return lambda trainer: chainerlite.report({name: trainer.updater.iteration})


def every(n):
    return n, "iteration"


# Each gives the extensions and their triggers, for a model and a kind of iterator.
CHOICES = {
    "evaluator": lambda m, k: [(extensions.Evaluator(batches(k, 10, False), m.copy()), None)],
    "exponential": lambda m, k: [(extensions.ExponentialShift("lr", 0.8), (0.7, "epoch"))],
    "manual": lambda m, k: [
        (extensions.ExponentialShift("lr", 0.5), triggers.ManualScheduleTrigger([1, 2], "epoch"))
    ],
    "warmup": lambda m, k: [(extensions.WarmupShift("lr", 0.01, 4, 0.2), None)],
    "stock cosine": lambda m, k: [(extensions.CosineShift("lr", 9, target=0.01), None)],
    "plateau": lambda m, k: [(extensions.PlateauShift("lr", "main/loss", 0.5, 0), every(2))],
    "average": lambda m, k: [
        (each, None)
        for average in [extensions.MovingAverage(m, 0.8)]
        for each in (average, extensions.Evaluator(batches(k, 10, False), average.model))
    ],
    "multistep": lambda m, k: [(extensions.MultistepShift("lr", 0.5, [2, 3], None), every(3))],
    "linear": lambda m, k: [(extensions.LinearShift("momentum", (0.9, 0.5), (1, 5)), every(2))],
    "ramp": lambda m, k: [(extensions.LinearShift("momentum", (0.4, 0.7), (9, 12)), None)],
    "seldom": lambda m, k: [(extensions.MicroAverage("main/right", "main/all", "rare"), every(4))],
    "cosine": lambda m, k: [(Cosine(), every(2))],
    "meddle": lambda m, k: [(meddle, every(3))],
    "lr": lambda m, k: [(extensions.observe_lr(), every(2))],
    "once": lambda m, k: [(mark("once"), triggers.OnceTrigger())],
    "best": lambda m, k: [
        (mark(name), trigger)
        for trigger in [triggers.MinValueTrigger("main/loss", every(2))]
        for name in ("best", "best too")
    ],
    "batch size": lambda m, k: [(resize, every(4))],
    "inner": lambda m, k: [
        (extensions.MicroAverage("main/right", "main/all", name, trigger), None)
        for trigger in [triggers.IntervalTrigger(2, "iteration")]
        for name in ("inner", "inner too")
    ],
    "micro": lambda m, k: [(extensions.MicroAverage("main/right", "main/all", "micro"), None)],
    "statistics": lambda m, k: [(extensions.ParameterStatistics(m[0], trigger=every(4)), None)],
    "tensorboard": lambda m, k: [
        (extensions.TensorBoardReport(trigger=every(4), log_remainder=True), None)
    ],
    "graph": lambda m, k: [(extensions.DumpGraph("main/loss"), None)],
}


class Stop(Exception):
    pass


def build(out, plan, kind, early, seed, length=LENGTH):
    np.random.seed(0)
    random.seed(0)
    model = Net()
    optimizer = optimizers.NesterovAG(0.1).setup(model)
    optimizer.add_hook(optimizer_hooks.WeightDecay(0.001))
    optimizer.add_hook(optimizer_hooks.GradientNoise(0.001))
    stop = triggers.EarlyStoppingTrigger(every(2), patience=early, max_trigger=every(length))
    updater = training.StandardUpdater(batches(kind, 10, True), optimizer)
    trainer = training.Trainer(updater, stop if early else every(length), out)
    for name, priority in plan:
        if name == "log":
            options = {"format": "jsonl", "statistics": ("mean", "std"), "log_remainder": True}
            made = [(extensions.LogReport(trigger=every(3), **options), None)]
        else:
            made = CHOICES[name](model, kind)
        for extension, trigger in made:
            trainer.extend(extension, trigger=trigger, priority=priority)
    np.random.seed(seed)
    random.seed(seed)
    return trainer


def outcome(trainer):
    model = trainer.updater.get_optimizer("main").target
    weights = {key: value.tobytes() for key, value in serializers.serialize(model).items()}
    path = Path(trainer.out, "log")
    path.replace(path := path.with_suffix(".jsonl"))
    return trainer.updater.iteration, weights, repr([killing.read(path), scalars(trainer.out)])


priorities = st.sampled_from([None, None, None, -200, -100, 100, 400])


@st.composite
def plans(draw):
    names = draw(st.lists(st.sampled_from(sorted(CHOICES)), unique=True))
    return [(name, draw(priorities)) for name in draw(st.permutations([*names, "log"]))]


@pytest.mark.slow
@settings(max_examples=40)
@given(
    plan=plans(),
    kind=st.sampled_from(["serial", "serial", "own", "threads", "processes"]),
    early=st.sampled_from([0, 2, 3]),
    stop=st.integers(1, LENGTH),
    how=st.sampled_from(["autoload", "hdf5", "by hand", "on error", "after the run"]),
    priority=priorities,
)
@example([(name, None) for name in [*CHOICES, "log"]], "processes", 3, 5, "autoload", 400)
@example([("log", None)], "serial", 0, LENGTH, "after the run", None)
def test_stopping_anywhere_changes_nothing(plan, kind, early, stop, how, priority):
    def crash(trainer):
        if trainer.updater.iteration == stop:
            raise Stop

    def with_snapshots(trainer, trigger):
        savefun = serializers.save_hdf5 if how == "hdf5" else None
        automatic = how in ("autoload", "hdf5", "on error")
        saver = extensions.snapshot(savefun, autoload=automatic, snapshot_on_error=True)
        trainer.extend(
            saver, trigger=triggers.ManualScheduleTrigger(trigger, "iteration"), priority=priority
        )
        return trainer

    with tempfile.TemporaryDirectory() as whole_out, tempfile.TemporaryDirectory() as out:
        whole = build(whole_out, plan, kind, early, seed=1)
        whole.run()
        stop = min(stop, whole.updater.iteration)

        length = stop if how == "after the run" else LENGTH
        first = build(out, plan, kind, early, 1, length)
        with_snapshots(first, [] if how in ("on error", "after the run") else [stop])
        if how == "on error":
            first.extend(crash, priority=priority)
            with pytest.raises(Stop):
                first.run(show_loop_exception_msg=False)
        else:
            first.run()  # it logs on past the snapshot
        if how == "after the run":
            serializers.save_npz(Path(out, f"snapshot_iter_{stop}"), first)

        second = with_snapshots(build(out, plan, kind, early, seed=2), [])
        if how in ("by hand", "after the run"):
            serializers.load_npz(Path(out, f"snapshot_iter_{stop}"), second)
        second.run()
        assert outcome(second) == outcome(whole)
    assert not chainerlite.config.keep_graph_on_report


def test_watching_a_run_does_not_change_it():
    plain, watched = (build(out, [("log", None)], "serial", 0, 1) for out in "ab")
    model = watched.updater.get_optimizer("main").target
    for extension in (
        extensions.DumpGraph("main/loss"),
        extensions.DumpGraph("main/loss", "again.dot"),
        extensions.unchain_variables(),
        extensions.FailOnNonNumber(),
        extensions.VariableStatisticsPlot(model, 2, trigger=every(LENGTH)),
        extensions.ProgressBar(update_interval=1, out=io.StringIO()),
        extensions.snapshot(n_retains=1),
    ):
        watched.extend(extension, trigger=every(1))
    for trainer in plain, watched:
        np.random.seed(1)
        random.seed(1)
        trainer.run()
    assert outcome(watched) == outcome(plain)
    assert not chainerlite.config.keep_graph_on_report
    assert Path("b/again.dot").read_text().count("->") > 10


def test_early_stopping_keeps_its_count(make_trainer):
    def rising():
        trainer = make_trainer(triggers.EarlyStoppingTrigger(every(1), "rising", 3, "min"))
        trainer.extend(mark("rising"))
        trainer.extend(extensions.snapshot(), trigger=every(3))
        return trainer

    rising().run()
    serializers.load_npz("result/snapshot_iter_3", resumed := rising())
    resumed.run()
    assert resumed.updater.iteration == 4


@pytest.mark.parametrize(
    ("at_start", "after_load", "expected"), [(0.1, None, 0.05), (0.3, None, 0.3), (0.1, 0.7, 0.7)]
)
def test_a_hyperparameter_that_the_script_changes_stays(dataset, at_start, after_load, expected):
    def make(lr):
        optimizer = optimizers.SGD(lr).setup(L.Classifier(L.Linear(3)))
        updater = training.StandardUpdater(iterators.SerialIterator(dataset, 4), optimizer)
        return training.Trainer(updater, every(1)), optimizer

    first, optimizer = make(0.1)
    optimizer.lr = 0.05
    serializers.save_npz("snapshot", first)
    second, optimizer = make(at_start)
    serializers.load_npz("snapshot", second)
    optimizer.lr = after_load or optimizer.lr
    second.run()
    assert optimizer.lr == expected


def state_of(trainer):
    entries = serializers.serialize(trainer)
    return {key: repr(value.tolist()) for key, value in entries.items() if "elapsed" not in key}


@pytest.mark.slow
def test_a_failure_at_any_key_leaves_the_trainer_as_it_was():
    plan = [(name, None) for name in [*CHOICES, "log"] if name != "statistics"]
    first = build("a", plan, "threads", 3, 1, 7)
    first.extend(extensions.snapshot(), trigger=every(7), priority=400)
    first.run()
    with np.load("a/snapshot_iter_7", allow_pickle=True) as file:
        entries = dict(file)
    second = build("b", plan, "threads", 3, 2)
    before = state_of(second)
    for key in [key for key in entries if key.startswith("_lite")] + list(entries)[::9]:
        if "gradients" in key or "_Snapshot" in key:
            continue
        serializers.save_npz("bad", {**entries, key: np.full((2, 1), "?")}, False)
        with pytest.raises((TypeError, ValueError), match="from 'bad'"):
            serializers.load_npz("bad", second)
        assert state_of(second) == before, key


@pytest.mark.parametrize(
    "text",
    ["{", "[]", "[" * 100_000, '{"numpy": {"state": {"pos": 1e9}}}'],
    ids=lambda text: text[:10],  # an id goes into the environment, which Windows limits
)
def test_damaged_random_state_is_named(make_trainer, text):
    serializers.save_npz("bad", {**serializers.serialize(make_trainer()), "_lite/random": text})
    with pytest.raises((TypeError, ValueError), match="cannot load '_lite/random' from 'bad'"):
        serializers.load_npz("bad", make_trainer())


def test_a_newer_format_is_refused(make_trainer):
    os.mkdir("result")
    entries = {**serializers.serialize(make_trainer()), "_lite/version": _resuming.FORMAT + 1}
    serializers.save_npz("result/snapshot_iter_5", entries)
    trainer = make_trainer()
    trainer.extend(extensions.snapshot(autoload=True))
    with pytest.raises(ValueError, match=r"snapshot_iter_5': .* format 3, .* upgrade chainerlite"):
        trainer.run()


def test_an_extension_may_be_added_for_the_resumed_run(make_trainer):
    (first := make_trainer(every(5))).run()
    serializers.save_npz("snapshot", first)
    second, fired = make_trainer(every(9)), []
    second.extend(lambda trainer: fired.append(trainer.updater.iteration), trigger=every(4))
    with pytest.warns(UserWarning, match="no state for IntervalTrigger"):
        serializers.load_npz("snapshot", second)
    second.run()
    assert fired == [8]


@pytest.mark.parametrize("exists_before", [True, False])
def test_autoload_restores_state_that_initialize_makes(make_trainer, exists_before):
    class Counter(training.Extension):
        def initialize(self, trainer):
            self.calls = np.zeros(1)

        def __call__(self, trainer):
            self.calls += 1

        def serialize(self, serializer):
            serializer("calls", self.calls)

    for length in 3, 5:
        trainer, counter = make_trainer(every(length)), Counter()
        if exists_before:
            counter.initialize(trainer)
        trainer.extend(counter)
        trainer.extend(extensions.snapshot(autoload=True), trigger=every(3))
        trainer.run()
        assert counter.calls == length


def test_a_stop_trigger_that_also_saves_can_be_moved_on(make_trainer):
    for length, expected in (3, 3), (3, 3), (5, 5):
        trainer = make_trainer(stop := triggers.IntervalTrigger(length, "iteration"))
        trainer.extend(extensions.snapshot(autoload=True), trigger=stop)
        trainer.run()
        assert trainer.updater.iteration == expected


@pytest.mark.filterwarnings("ignore:autoload. skipping .*not finite")
def test_restarting_after_nan_fails_again_and_evicts_nothing(make_trainer):
    for _ in range(3):
        trainer = make_trainer()
        bias = trainer.updater.get_optimizer("main").target.predictor.b
        trainer.extend(lambda t, bias=bias: bias.array.fill(np.nan), trigger=every(3))
        trainer.extend(extensions.FailOnNonNumber())
        saver = extensions.snapshot(autoload=True, n_retains=1, snapshot_on_error=True)
        trainer.extend(saver, trigger=every(1))
        with pytest.raises(RuntimeError, match="not finite at iteration 3"):
            trainer.run(False)
        assert sorted(os.listdir("result"))[-2:] == ["snapshot_iter_2", "snapshot_iter_3"]


def test_what_comes_before_training_is_not_repeated(make_trainer):
    def make(length):
        trainer = make_trainer(every(length))
        trainer.extend(log := extensions.LogReport(trigger=every(2)), call_before_training=True)
        trainer.extend(extensions.snapshot(autoload=True), trigger=every(3))
        trainer.run()
        return [entry["iteration"] for entry in log.log]

    assert (make(3), make(6)) == ([0, 2], [0, 2, 4, 6])


@pytest.mark.parametrize("name", snapshots.FILES)
def test_stored_snapshots_resume_to_the_stored_log(name):
    trainer = snapshots.build(chainerlite, name)
    load = serializers.load_hdf5 if name.endswith(".h5") else serializers.load_npz
    load(DATA / name, trainer, refuse_unused=True)
    assert snapshots.finish(trainer) == pytest.approx(snapshots.expected(name), rel=1e-4)


@pytest.mark.skipif(np.__version__ == "1.26.0", reason="NumPy 2's pickles need 1.26.1 or later")
def test_a_trainer_pickled_by_an_earlier_release_runs():
    trainer = pickle.loads((DATA / "trainer-0.pickle").read_bytes())
    assert snapshots.finish(trainer) == pytest.approx(snapshots.expected("trainer-0.npz"), rel=1e-4)
    serializers.save_npz("snapshot", trainer)
    stored = pickle.loads((DATA / "trainer-1.pickle").read_bytes())
    assert pickles.finish(*stored) == pytest.approx(pickles.finish(*pickles.build()), rel=1e-4)


@pytest.mark.parametrize(
    ("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_finishes_the_iteration_and_saves(number, raised):
    def make(out):
        trainer = build(out, [("log", None)], "serial", 0, 1)
        trainer.extend(
            extensions.snapshot(snapshot_on_error=True, autoload=True), trigger=every(99)
        )
        return trainer

    handler = signal.getsignal(number)
    (whole := make("whole")).run()
    first = make("parts")
    first.extend(lambda trainer: signal.raise_signal(number), trigger=every(5), priority=999)
    with pytest.raises(raised):
        first.run()
    assert (sorted(os.listdir("parts")), signal.getsignal(number)) == (
        ["log", "snapshot_iter_5"],
        handler,
    )
    (second := make("parts")).run()
    assert outcome(second) == outcome(whole)


@pytest.mark.parametrize(("on_signal", "times"), [(True, 2), (False, 1)])
def test_a_second_signal_or_an_unasked_one_acts_at_once(make_trainer, on_signal, times):
    trainer = make_trainer()
    trainer.extend(extensions.snapshot(snapshot_on_error=True, snapshot_on_signal=on_signal))
    trainer.extend(extensions.snapshot_object(trainer.updater, "best", snapshot_on_error=True))
    trainer.extend(lambda t: [signal.raise_signal(signal.SIGINT) for _ in range(times)])
    with pytest.raises(KeyboardInterrupt):
        trainer.run()
    assert not os.listdir("result")


@pytest.mark.slow
def test_a_run_that_is_killed_ends_as_an_undisturbed_one():
    killing.check(kills=4, iterations=30)


@pytest.mark.parametrize("draw", [lambda: random.gauss(0, 1), np.random.randn])
def test_the_second_of_a_pair_of_normal_numbers_is_saved(make_trainer, draw):
    random.seed(0)
    draw()
    serializers.save_npz("snapshot", make_trainer())
    expected = [draw() for _ in range(3)]
    serializers.load_npz("snapshot", make_trainer())
    assert [draw() for _ in range(3)] == expected


@pytest.mark.parametrize(
    "stop",
    [
        lambda: triggers.IntervalTrigger(0.1 * 3, "epoch"),  # a rounding above 3 / 10
        lambda: triggers.ManualScheduleTrigger([0.1 * 3, 2], "epoch"),
        lambda: triggers.EarlyStoppingTrigger(every(1), max_trigger=every(3)),
    ],
)
def test_a_run_that_had_ended_does_not_go_on(make_trainer, stop):
    (first := make_trainer(stop())).run()
    serializers.save_npz("snapshot", first)
    serializers.load_npz("snapshot", second := make_trainer(stop()))
    second.run()
    assert first.updater.iteration == second.updater.iteration == 3


@pytest.mark.parametrize("kind", ["RandomState", "PCG64", "MT19937", "Philox", "SFC64"])
def test_a_samplers_own_generator_resumes(kind):
    def make(seed):
        source = getattr(np.random, kind)(seed)
        rng = source if kind == "RandomState" else np.random.Generator(source)
        return iterators.SerialIterator(
            range(9), 6, order_sampler=iterators.ShuffleOrderSampler(rng)
        )

    next(first := make(1))
    serializers.save_npz("iterator", first)
    serializers.load_npz("iterator", second := make(2))
    assert [next(second) for _ in range(4)] == [next(first) for _ in range(4)]


def test_what_an_unfinished_iteration_has_observed_keeps_its_types(make_trainer):
    values = {"pair": (np.float32(0.1), 4), "array": np.array(3, np.int8), "text": "a", "no": None}
    seen = []

    def make():
        trainer = make_trainer(every(1))
        trainer.extend(lambda _: chainerlite.report({**values, "list": [1]}), priority=3)
        trainer.extend(extensions.snapshot(), trigger=every(1), priority=2)
        trainer.extend(lambda t: seen.append(t.observation), priority=1)
        return trainer

    make().run()
    serializers.load_npz("result/snapshot_iter_1", second := make())
    second.run()
    assert repr({key: seen[1][key] for key in values}) == repr(values)
    assert repr(seen[1]["main/loss"]) == repr(seen[0]["main/loss"])


def test_an_extension_may_roll_the_run_back(make_trainer):
    trainer, seen = make_trainer(every(4)), []

    def roll_back(trainer):
        if len(seen) == 2:
            serializers.load_npz("result/snapshot_iter_1", trainer)

    trainer.extend(extensions.snapshot(), trigger=triggers.OnceTrigger(), priority=3)
    trainer.extend(roll_back, priority=2)
    trainer.extend(lambda t: seen.append(t.updater.iteration), priority=1)
    trainer.run()
    assert seen == [1, 2, 1, 2, 3, 4]


def test_of_two_loads_only_the_second_leaves_its_settings(make_trainer):
    source, target = make_trainer(), make_trainer(every(1))
    rule = source.updater.get_optimizer("main").target.predictor.W.update_rule
    serializers.save_npz("plain", source)
    rule.hyperparam.alpha = 7
    serializers.save_npz("edited", source)
    rule = target.updater.get_optimizer("main").target.predictor.W.update_rule
    serializers.load_npz("edited", target)
    assert rule.hyperparam.alpha == 7
    serializers.load_npz("plain", target)
    assert rule.hyperparam.alpha == 0.1


def test_a_state_that_was_reset_is_reset_by_a_load():
    (trainer := build("a", [], "serial", 0, 1, 1)).run()
    (lstm := trainer.updater.get_optimizer("main").target[2]).reset_state()
    serializers.save_npz("snapshot", trainer)
    lstm(np.ones((1, 4), np.float32))
    serializers.load_npz("snapshot", trainer)
    assert lstm.h is None


def test_triggers_that_a_snapshot_lacks_start_from_where_it_is(make_trainer):
    (first := make_trainer(every(7))).run()
    serializers.save_npz("snapshot", first)
    second, hits = make_trainer(), []
    for trigger in (0.5, "epoch"), triggers.OnceTrigger():
        second.extend(lambda t: hits.append(t.updater.iteration), trigger=trigger)
    with pytest.warns(UserWarning, match="the file has no state for"):
        serializers.load_npz("snapshot", second)
    second.run()
    assert hits == [10, 15, 20]


def frozen_paths(trainer):
    params = trainer.updater.get_optimizer("main").target.namedparams()
    return [path for path, param in params if not param.update_rule.enabled]


@pytest.mark.parametrize("when", ["before the load", "after the load", "autoload"])
@pytest.mark.parametrize(("first", "second"), [(True, False), (False, True), (True, True)])
def test_the_scripts_own_freezing_wins_over_the_snapshots(make_trainer, first, second, when):
    def make(length, freezes):
        trainer = make_trainer(every(length))
        trainer.extend(extensions.snapshot(autoload=when == "autoload"), trigger=every(2))
        model = trainer.updater.get_optimizer("main").target
        return trainer, model.disable_update if freezes else lambda: None

    trainer, freeze = make(2, first)
    freeze(), trainer.run()
    trainer, freeze = make(4, second)
    steps = [freeze, lambda: serializers.load_npz("result/snapshot_iter_2", trainer)]
    for step in {"before the load": steps, "after the load": steps[::-1]}.get(when, [freeze]):
        step()
    trainer.run()
    assert bool(frozen_paths(trainer)) == second


@pytest.mark.parametrize("freezes_first", [True, False])
def test_what_an_extension_thawed_stays_thawed(make_trainer, freezes_first):
    for length in 3, 5:
        trainer = make_trainer(every(length))
        model = trainer.updater.get_optimizer("main").target
        thaw = triggers.ManualScheduleTrigger(2, "iteration")
        trainer.extend(lambda _, model=model: model.enable_update(), trigger=thaw)
        trainer.extend(extensions.snapshot(), trigger=every(3))
        if freezes_first:
            model.disable_update()
        if length == 5:
            serializers.load_npz("result/snapshot_iter_3", trainer)
        if not freezes_first:
            model.disable_update()
        trainer.run()
        assert not frozen_paths(trainer)


def test_a_rate_that_the_script_sets_after_making_its_trainer_stays(make_trainer):
    (first := make_trainer(every(2))).run()
    serializers.save_npz("snapshot", first)
    optimizer = (second := make_trainer(every(3))).updater.get_optimizer("main")
    optimizer.alpha = 0.5
    serializers.load_npz("snapshot", second)
    second.run()
    assert optimizer.alpha == 0.5
