"""The snapshot extension: which files it writes, keeps and loads."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from chainerlite import iterators, links as L, serializers, training
from chainerlite.training import extensions
from chainerlite.training.extensions import snapshot_writers as writers


@pytest.fixture
def saving(make_trainer):
    os.mkdir("result")

    def make(length, period=1, **options):
        trainer = make_trainer((length, "iteration"))
        trainer.extend(extensions.snapshot(**options), trigger=(period, "iteration"))
        return trainer

    return make


def files():
    return {str(p.relative_to("result")) for p in Path("result").rglob("*") if p.is_file()}


def model_of(trainer):
    return trainer.updater.get_optimizer("main").target


def first_iteration(trainer):
    seen = []
    trainer.extend(lambda t: seen.append(t.updater.iteration), "spy", lambda trainer: True)
    trainer.run()
    return seen[0]


@pytest.mark.parametrize("writer", [writers.SimpleWriter, writers.ThreadWriter])
@pytest.mark.parametrize(
    ("pattern", "others", "kept"),
    [
        ("{.updater.iteration}", "log 007 1.0 -1 1_0 nan", "11 12"),
        (
            "snapshot_iter_{.updater.iteration}",
            "snapshot_iter_best",
            "snapshot_iter_11 snapshot_iter_12",
        ),
        (
            "[a]{0.updater.epoch}_{0.updater.iteration:03d}.npz",
            "[a]0_1.npz",
            "[a]1_011.npz [a]1_012.npz",
        ),
        ("{0.out}/e{0.updater.epoch_detail:.1f}", "e0.1", "result/e1.1 result/e1.2"),
        (lambda trainer: f"by{trainer.updater.iteration}", "by0", "by11 by12"),
        ("latest", "later", "latest"),
    ],
)
def test_only_names_of_the_pattern_are_evicted(saving, writer, pattern, others, kept):
    for name in others.split():
        Path("result", name).write_text("mine")
    saving(12, filename=pattern, n_retains=2, writer=writer()).run()
    assert files() == {*others.split(), *kept.split()}


def test_extensions_that_share_a_writer_keep_their_own_files(saving):
    trainer = saving(3, n_retains=1, writer=(writer := writers.ThreadWriter()))
    saver = extensions.snapshot_object(
        model_of(trainer), "m{.updater.iteration}", writer=writer, num_retain=2
    )
    trainer.extend(saver, trigger=(1, "iteration"))
    trainer.run()
    assert files() == {"snapshot_iter_3", "m2", "m3"}
    serializers.load_npz("result/m3", copy := L.Classifier(L.Linear(3)))
    np.testing.assert_array_equal(copy.predictor.W.array, model_of(trainer).predictor.W.array)


@pytest.mark.parametrize("savefun", [serializers.save_npz, serializers.save_hdf5])
def test_autoload_takes_the_highest_readable_iteration(saving, savefun):
    saving(12, 3, savefun=savefun).run()
    Path("result/snapshot_iter_12").write_bytes(Path("result/snapshot_iter_12").read_bytes()[:-40])
    Path("result/snapshot_iter_100").touch()
    os.utime("result/snapshot_iter_3", (2e9, 2e9))
    with pytest.warns(UserWarning, match="autoload: skipping") as caught:
        assert first_iteration(saving(10, autoload=True, n_retains=1)) == 10
    assert ["_100'" in str(each.message) for each in caught] == [True, False]
    assert files() == {
        "snapshot_iter_10",
        "earlier-1/snapshot_iter_12",
        "earlier-1/snapshot_iter_100",
    }


def test_a_damaged_file_is_not_among_those_retained(saving):
    saving(2).run()
    Path("result/snapshot_iter_2").write_bytes(b"")
    with pytest.warns(UserWarning, match="autoload: skipping"):
        saving(3, 3, autoload=True, n_retains=2).run()
    assert {"snapshot_iter_1", "snapshot_iter_3"} <= files()


def test_a_name_that_autoload_could_not_read_is_warned_of(saving):
    with pytest.warns(UserWarning, match="cannot tell the iteration from a name like 'a'"):
        saving(10, 10, filename="{.updater.iteration:x}", autoload=True).run()


def test_autoload_looks_inside_files_whose_names_do_not_tell(saving):
    def make(length):
        trainer = saving(length, filename="{.observation[loss]:.2f}", autoload=True)
        trainer.extend(
            extensions.observe_value("loss", lambda t: 1 / t.updater.iteration),
            trigger=(1, "iteration"),
        )
        return trainer

    make(3).run()
    os.utime("result/1.00", (2e9, 2e9))
    assert first_iteration(make(5)) == 4


def test_autoload_does_not_pass_over_a_snapshot_of_another_model(saving):
    saving(1).run()
    trainer = saving(2, autoload=True)
    model_of(trainer).predictor.b.array = np.zeros(5, np.float32)
    with pytest.raises(ValueError, match=r"snapshot_iter_1': needs shape \(5,\)"):
        trainer.run()


def test_a_thread_writes_the_weights_of_the_named_iteration(saving):
    def slow(path, arrays, compression):
        assert over.wait(10)
        serializers.save_npz(path, arrays, compression)

    over, seen = threading.Event(), []
    trainer = saving(3, 2, writer=writers.ThreadWriter(slow, compression=False))
    trainer.extend(lambda t: seen.append(model_of(t).predictor.W.array.copy()))
    trainer.extend(lambda t: over.set(), trigger=(3, "iteration"))
    trainer.run()
    with np.load("result/snapshot_iter_2") as file:
        np.testing.assert_array_equal(file["updater/model:main/predictor/W"], seen[1])


@pytest.mark.parametrize("writer", [writers.SimpleWriter, writers.ThreadWriter])
def test_a_failed_write_is_an_error_and_costs_no_file(saving, writer):
    saving(1).run()
    with pytest.raises(OSError, match=r"No space left on device: 'result.snapshot_iter_2'"):
        saving(2, 2, writer=writer(fill_the_disk), n_retains=1, autoload=True).run(False)
    assert os.listdir("result") == ["snapshot_iter_1"]


def test_a_condition_can_hold_a_snapshot_back(saving):
    saving(3, condition=iter([False, True, False]).__next__).run()
    assert files() == {"snapshot_iter_2"}


@pytest.mark.parametrize(("period", "expected"), [(2, {2: 8, 3: 16}), (3, {3: 12})])
def test_a_failed_update_is_saved_but_replaces_nothing(saving, period, expected):
    def converter(batch, device):
        if trainer.updater.iteration == 3:
            raise MemoryError
        return convert(batch, device)

    trainer = saving(9, period, snapshot_on_error=True, n_retains=1)
    convert, trainer.updater.converter = trainer.updater.converter, converter
    with pytest.raises(MemoryError):
        trainer.run(False)
    positions = {}
    for name in files():
        with np.load(f"result/{name}") as file:
            positions[int(name[-1])] = file["updater/iterator:main/current_position"]
    assert positions == expected


def test_weights_that_are_not_finite_do_not_replace_good_ones(saving):
    trainer = saving(9, filename="last", snapshot_on_error=True)
    trainer.extend(lambda t: model_of(t).predictor.b.array.fill(np.nan), trigger=(3, "iteration"))
    trainer.extend(extensions.FailOnNonNumber())
    with pytest.raises(RuntimeError, match="/predictor/b of the optimizer 'main' is not finite"):
        trainer.run(False)
    assert files() == {"last", "last.error"}
    assert first_iteration(saving(9, filename="last", autoload=True)) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"savefun": print, "writer": print}, "either savefun or writer"),
        ({"savefun": "name"}, "try filename="),
        ({"target": 3}, "an object with a serialize method"),
        ({"filename": str, "autoload": True}, "needs a pattern"),
    ],
)
def test_misuse_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        extensions.snapshot(**options)


def test_a_best_value_trigger_resumes_from_a_snapshot_that_chainer_took_before_its_turn(
    make_trainer, dataset
):
    def make(epochs, fired):
        trainer = make_trainer((epochs, "epoch"))
        once = iterators.SerialIterator(dataset, 40, repeat=False, shuffle=False)
        trainer.extend(extensions.Evaluator(once, trainer.updater.get_optimizer("main").target))
        trainer.extend(extensions.snapshot(filename="snapshot"))
        best = training.triggers.MinValueTrigger("validation/main/loss")
        trainer.extend(lambda t: fired.append(t.updater.iteration), "best", best, priority=-200)
        return trainer

    make(1, []).run()
    with np.load("result/snapshot") as saved:
        chainers = {
            key: saved[key] for key in saved if "_lite" not in key and "best_value" not in key
        }
    trainer = make(3, fired := [])
    serializers.NpzDeserializer(chainers, strict=False).load(trainer)
    trainer.run()
    assert fired == [20, 30]


def test_a_writer_of_ones_own_may_keep_the_arrays_for_later(saving):
    kept, seen = [], []
    trainer = saving(3, writer=lambda name, out, arrays: kept.append(arrays))
    trainer.extend(lambda t: seen.append(model_of(t).predictor.W.array.copy()))
    trainer.run()
    np.testing.assert_array_equal([each["updater/model:main/predictor/W"] for each in kept], seen)


IN_THE_BACKGROUND = pytest.mark.parametrize(
    "writer", [writers.ProcessWriter, writers.ThreadQueueWriter, writers.ProcessQueueWriter]
)
# Since Python 3.12 a fork warns of any other thread, such as the one that pytest-xdist has.
FORKS = pytest.mark.filterwarnings("ignore:.*is multi-threaded:DeprecationWarning")


@FORKS
@IN_THE_BACKGROUND
def test_a_writer_in_the_background_saves_each_moment_and_evicts_the_rest(saving, writer):
    trainer, seen = saving(4, n_retains=2, writer=writer()), []
    trainer.extend(lambda t: seen.append(model_of(t).predictor.W.array.copy()))
    trainer.run()
    assert files() == {"snapshot_iter_3", "snapshot_iter_4"}
    with np.load("result/snapshot_iter_3") as file:
        np.testing.assert_array_equal(file["updater/model:main/predictor/W"], seen[2])


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere Python never forks by default")
@pytest.mark.parametrize("writer", ["ProcessWriter", "ProcessQueueWriter"])
def test_a_script_with_no_guard_of_main_writes_in_a_process_on_every_python(writer):
    Path("script.py").write_text(
        f"from chainerlite.training.extensions.snapshot_writers import {writer}\n"
        f"(writer := {writer}())('snapshot', 'out', dict(a=3))\n"
        "writer.finalize()\n"
    )
    subprocess.run([sys.executable, "script.py"], check=True, timeout=60)
    with np.load("out/snapshot") as file:
        assert file["a"] == 3


def fill_the_disk(path, arrays):
    Path(path).write_text("half")
    raise OSError(28, "No space left on device")


@FORKS
@IN_THE_BACKGROUND
def test_its_failure_is_raised_at_the_end_and_leaves_no_file(writer):
    (made := writer(fill_the_disk))("snapshot", "out", {})
    with pytest.raises(OSError, match="No space left"):
        made.finalize()
    assert os.listdir("out") == []
