"""Runs that share a folder lose nothing of each other's, and are never mixed up."""

import functools
import json
import os
import shutil
import sys
import tempfile
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

import chainerlite
from chainerlite import (
    datasets,
    functions as F,
    iterators,
    links as L,
    optimizers,
    serializers,
    training,
)
from chainerlite.training import extensions, triggers

X = np.random.RandomState(0).randn(8, 3).astype(np.float32)
EXAMPLES = datasets.TupleDataset(X, X.argmax(1).astype(np.int32))
RELEASED = Path(__file__).parents[1] / "data/folder-1"


def build(epochs, seed=0, out="out", log="json", **options):
    """An epoch is two iterations."""
    np.random.seed(seed)
    model = L.Classifier(chainerlite.Sequential(L.Linear(3, 3), F.dropout))
    model.add_persistent("seed", seed)
    batches = iterators.SerialIterator(EXAMPLES, 4)
    updater = training.StandardUpdater(batches, optimizers.Adam(0.1).setup(model))
    trainer = training.Trainer(updater, (epochs, "epoch"), out)
    trainer.extend(extensions.LogReport(format=log))
    trainer.extend(extensions.snapshot(**options))
    best = triggers.MinValueTrigger("main/loss")
    trainer.extend(extensions.snapshot_object(model, "best.npz"), trigger=best, priority=0)
    return trainer


def model_of(trainer):
    return trainer.updater.get_optimizer("main").target


def finished(trainer):
    trainer.run(False)
    log = [{**entry, "elapsed_time": 0} for entry in trainer.get_extension("LogReport").log]
    return model_of(trainer).predictor[0].W.array.tobytes(), log


def contents(folder="out"):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def names(folder="out"):
    return " ".join(sorted(os.listdir(folder))).replace("snapshot_iter_", "")


def diverge(trainer, iteration, value=np.nan):
    def spoil(trainer):
        model_of(trainer).predictor[0].W.array.fill(value)

    trainer.extend(spoil, trigger=triggers.ManualScheduleTrigger(iteration, "iteration"))
    return trainer


@functools.cache
def unbroken(epochs, seed):
    with tempfile.TemporaryDirectory() as out:
        return finished(build(epochs, seed, out))


class Killed(BaseException):
    pass


def dying_after(count):
    """A block in which only so many changes reach the disk."""
    left, stack = iter(range(count)), ExitStack()

    def change(real, path, *more):
        if "chainerlite-tmp" not in str((path, *more)[-1]) and next(left, None) is None:
            raise Killed
        return real(path, *more)

    stack.enter_context(suppress(Killed))
    for name in "replace", "rename", "remove":
        stack.enter_context(mock.patch(f"os.{name}", functools.partial(change, getattr(os, name))))
    return stack


class OneFolder(RuleBasedStateMachine):
    """Each fresh run has a seed of its own, which its snapshots hold."""

    def __init__(self):
        super().__init__()
        self.out, self.seed = tempfile.mkdtemp(), 0
        self.writers = {}  # the seeds of the runs that wrote each contents
        self.damaged = set()

    def teardown(self):
        shutil.rmtree(self.out)

    def snapshots(self):
        return sorted(Path(self.out).glob("snapshot*"), key=lambda p: int(p.name.split("_")[-1]))

    def is_good(self, path):
        if path.read_bytes() in self.damaged:
            return False
        with np.load(path) as file:
            return np.isfinite(file["updater/model:main/predictor/0/W"]).all()

    def go(self, trainer, epochs, fate, expected_seed):
        kind, when = fate
        if kind == "diverges":  # the extension is in every script, so that any snapshot fits
            trainer.get_extension("spoil").at = 1 + when
        before, result = contents(self.out), None
        with dying_after(when if kind == "is killed" else 10**6), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "autoload: skipping")
            result = finished(trainer)
        after, seed = contents(self.out), model_of(trainer).seed
        assert seed == expected_seed
        for name, data in before.items():
            if "/" in name:
                assert after[name] == data
            elif seed not in self.writers[data]:
                assert data in after.values(), name
        for data in set(after.values()) - set(before.values()):
            self.writers.setdefault(data, set()).add(seed)
        if result and kind != "diverges":
            assert result == unbroken(max(epochs, len(result[1])), seed)
            assert len(json.loads(after["log"])) == len(result[1])

    def make(self, epochs, **options):
        self.seed += 1
        trainer = build(epochs, self.seed, self.out, **options)

        class Spoil:
            at = None

            def __call__(self, trainer):
                if trainer.updater.iteration == self.at:
                    model_of(trainer).predictor[0].W.array.fill(np.nan)

        trainer.extend(Spoil(), "spoil", priority=400)
        return trainer

    epochs, retained = st.integers(1, 6), st.sampled_from([-1, 1, 2])
    fates = st.tuples(st.sampled_from(["ends", "is killed", "diverges"]), st.integers(0, 9))

    @rule(epochs=epochs, retained=retained, fate=fates)
    def start_afresh(self, epochs, retained, fate):
        self.go(self.make(epochs, n_retains=retained), epochs, fate, self.seed)

    @rule(epochs=epochs, retained=retained, fate=fates)
    def autoload(self, epochs, retained, fate):
        trainer = self.make(epochs, n_retains=retained, autoload=True)
        found = self.snapshots()
        if not (good := list(filter(self.is_good, found))) and found:
            before = contents(self.out)
            with pytest.raises(ValueError, match=r"none of the snapshots.*snapshot_iter"):
                trainer.run()
            assert contents(self.out) == before
            return
        (seed,) = self.writers[good[-1].read_bytes()] if good else (self.seed,)
        self.go(trainer, epochs, fate, seed)
        if good and fate[0] != "is killed":
            assert any(map(self.is_good, self.snapshots()))

    @precondition(lambda self: any(map(self.is_good, Path(self.out).rglob("snapshot*"))))
    @rule(epochs=epochs, pick=st.integers(0, 99), fate=fates)
    def resume_any_by_hand(self, epochs, pick, fate):
        good = sorted(filter(self.is_good, Path(self.out).rglob("snapshot*")))
        path = good[pick % len(good)]
        serializers.load_npz(path, trainer := self.make(epochs))
        self.go(trainer, epochs, fate, *self.writers[path.read_bytes()])

    @precondition(lambda self: self.snapshots())
    @rule(pick=st.integers(-2, 0))
    def damage_a_snapshot(self, pick):
        path = self.snapshots()[pick % len(self.snapshots())]
        writers = self.writers[path.read_bytes()]
        path.write_bytes(data := path.read_bytes()[:-30])
        self.writers[data] = writers
        self.damaged.add(data)


TestOneFolder = pytest.mark.slow(OneFolder.TestCase)
TestOneFolder.settings = settings(max_examples=40, stateful_step_count=8)


@pytest.mark.parametrize("log", ["json", "jsonl", "csv"])
def test_a_fresh_run_moves_aside_just_what_it_would_replace_and_says_so_once(log, capsys):
    def run(epochs):
        trainer = build(epochs, epochs, log=log, n_retains=2)
        trainer.extend(extensions.PlotReport("main/loss"))
        trainer.extend(extensions.DumpGraph("main/loss"))
        trainer.extend(extensions.TensorBoardReport())
        trainer.extend(lambda t: serializers.save_npz("out/own.npz", model_of(t)))
        trainer.extend(extensions.snapshot(filename=lambda t: "by a function"), priority=500)
        trainer.run()

    run(3)
    first = contents()
    Path("out/notes.txt").write_text("mine")
    run(1)
    assert contents("out/earlier-1") == first
    assert {"notes.txt", "log", "best.npz", "own.npz", "snapshot_iter_2"} < contents().keys()
    line = f"Moving an earlier run's files to {Path('out/earlier-1')}\n"
    assert capsys.readouterr().err == line


def test_a_run_that_fails_before_it_writes_leaves_the_folder_alone():
    build(1).run()
    before, trainer = contents(), build(1)
    trainer.updater.converter = None
    with pytest.raises(TypeError):
        trainer.run(False)
    assert contents() == before


@pytest.mark.parametrize("log", ["json", "jsonl", "csv"])
@pytest.mark.parametrize("by_hand", [False, True])
def test_a_run_that_goes_on_where_it_ended_moves_nothing(log, by_hand):
    build(2, log=log).run()
    trainer = build(4, log=log, autoload=not by_hand, n_retains=2)
    if by_hand:
        serializers.load_npz("out/snapshot_iter_4", trainer)
    trainer.run()
    assert names() == "best.npz log 6 8"


def test_going_back_to_an_older_snapshot_keeps_what_came_after_it():
    build(4).run()
    first = contents()
    serializers.load_npz("out/snapshot_iter_4", trainer := build(5))
    trainer.updater.get_optimizer("main").alpha = 0.5
    trainer.run()
    assert set(first.values()) <= set(contents().values())
    assert "snapshot_iter_4" in contents()


def test_autoload_of_a_model_alone_keeps_its_files_until_it_has_the_next():
    def run(stop):
        trainer = build(1)
        trainer.stop_trigger = triggers.IntervalTrigger(stop, "iteration")
        saver = extensions.snapshot_object(
            model_of(trainer), "m{.updater.iteration}", autoload=True
        )
        trainer.extend(saver, trigger=(3, "iteration"))
        trainer.run()
        return sorted(path.name for path in Path("out").glob("m*"))

    assert (run(6), run(2), run(3)) == (["m3", "m6"], ["m3", "m6"], ["m3"])
    assert "earlier-2/m6" in contents()


def test_a_folder_in_which_the_last_release_mixed_two_runs_is_sorted_out():
    """Seed 0 ran for four epochs, and then seed 1 for two."""
    shutil.copytree(RELEASED, "out")
    for age, iteration in enumerate([4, 2, 8, 6]):
        os.utime(f"out/snapshot_iter_{iteration}", (1e9 - age, 1e9 - age))
    before, trainer = contents(), build(5, autoload=True, n_retains=1)
    losses = [entry["main/loss"] for entry in finished(trainer)[1]]
    assert losses == pytest.approx([entry["main/loss"] for entry in unbroken(5, 1)[1]], rel=1e-4)
    for name in "snapshot_iter_6", "snapshot_iter_8":
        assert contents("out/earlier-1")[name] == before[name]


def test_a_second_live_run_is_refused_and_touches_nothing():
    def intrude(trainer):
        before = contents()
        with pytest.raises(RuntimeError, match="another run is still writing to 'out'"):
            second.run()
        assert contents() == before
        writes_nothing = training.Trainer(build(1).updater, (1, "iteration"), "out")
        writes_nothing.run()

    first, second = build(2), build(1)
    first.extend(intrude)
    first.run()
    second.run()
    assert names() == "best.npz earlier-1 log 2"


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_run_that_diverges_keeps_its_last_good_snapshot(value):
    diverge(build(6, n_retains=2), 5, value).run()
    assert names() == "best.npz log 10 12 4"
    diverge(build(6, out="one", filename="last"), 5, value).run()
    assert names("one") == "best.npz last last.error log"
    with pytest.warns(UserWarning, match="its weights are not finite"):
        assert finished(build(7, autoload=True)) == unbroken(7, 0)
    assert finished(build(7, out="one", filename="last", autoload=True)) == unbroken(7, 0)


def test_a_model_that_was_built_with_a_mask_has_not_diverged():
    for epochs in 2, 4:
        trainer = build(epochs, autoload=True, n_retains=1)
        model_of(trainer).add_persistent("mask", np.array([0, -np.inf]))
        trainer.run()
    assert names() == "best.npz log 8"


@pytest.mark.parametrize("stops", [[6], [3, 6]])
def test_retention_spares_another_extensions_files(stops):
    for epochs in stops:
        trainer = build(epochs, n_retains=1, autoload=True)
        trainer.extend(extensions.snapshot(), "keeper", (2, "epoch"))
        trainer.run()
    assert {"4", "8", "12"} <= set(names().split())
    assert not {"2", "10"} & set(names().split())


posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs modes and links")


@posix
def test_a_write_protected_file_is_neither_replaced_nor_pruned():
    build(1).run()
    os.chmod("out/snapshot_iter_2", 0o444)
    before = contents()["snapshot_iter_2"]
    build(3, autoload=True, n_retains=1).run()
    for save in serializers.save_npz, serializers.save_hdf5:
        with pytest.raises(PermissionError, match=r"write-protected.*snapshot_iter_2"):
            save("out/snapshot_iter_2", L.Linear(1, 1))
    assert (names(), contents()["snapshot_iter_2"]) == ("best.npz log 2 6", before)


@posix
def test_a_private_file_stays_private_while_it_is_written_and_in_the_next_run():
    def save(path, arrays):
        modes.append(os.stat(Path(path).parent).st_mode & 0o077)
        serializers.save_npz(path, arrays)

    build(1, filename="last").run()
    for name in "log", "last":
        os.chmod(f"out/{name}", 0o600)
    modes = []
    build(2, filename="last", savefun=save).run()
    modes += [os.stat(f"out/{name}").st_mode & 0o077 for name in ("log", "last")]
    assert modes == [0] * 4


@posix
def test_what_a_link_in_the_folder_leads_to_is_kept():
    Path("out").mkdir()
    Path("precious").write_text("weights")
    Path("out/best.npz").symlink_to("../precious")
    build(1).run()
    assert Path("precious").read_text() == Path("out/earlier-1/best.npz").read_text() == "weights"


@pytest.mark.slow
@pytest.mark.parametrize(("until", "name"), [(4, "log"), (6, "log"), (99, "log.final")])
def test_a_reader_that_blocks_the_log_as_on_windows_does_not_end_the_run(monkeypatch, until, name):
    def replace(old, new):
        is_open = trainer.updater.iteration <= until and not (until == 6 and over)
        if is_open and Path(new).name in ("log", "plot.png"):
            raise PermissionError(13, "Access is denied")
        real(old, new)

    real, trainer, over = os.replace, build(3), []
    monkeypatch.setattr(os, "replace", replace)
    trainer.extend(extensions.PlotReport("main/loss"))
    trainer.extend(lambda _: over.append(1), trigger=(6, "iteration"), priority=0)
    with pytest.warns(UserWarning, match="log.final") if until == 99 else ExitStack():
        trainer.run()
    assert len(json.loads(contents()[name])) == 3
