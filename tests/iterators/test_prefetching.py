"""The iterators that read ahead give what a SerialIterator gives, and fail with an error."""

import copy
import functools
import io
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from chainerlite import config, serializers, using_config
from chainerlite.datasets import TransformDataset
from chainerlite.iterators import MultiprocessIterator, MultithreadIterator, SerialIterator

KINDS = [
    functools.partial(MultithreadIterator, n_threads=2),
    functools.partial(MultiprocessIterator, n_processes=2, n_prefetch=3),
]
each_kind = pytest.mark.parametrize("kind", KINDS, ids=["threads", "processes"])


class Calling:
    def __init__(self, function):
        self.function = function

    def __len__(self):
        return 6

    def __getitem__(self, i):
        return self.function(i)


def process_id(i):
    return os.getpid()


def stall(i):
    time.sleep(600)


def walk(iterator, steps):
    names = "epoch", "current_position", "is_new_epoch", "epoch_detail", "previous_epoch_detail"
    return [(next(iterator, None), *(getattr(iterator, n) for n in names)) for _ in range(steps)]


@pytest.mark.slow
@each_kind
@settings(max_examples=20)
@given(st.integers(1, 7), st.integers(1, 9), st.booleans(), st.booleans(), st.integers(0, 4))
def test_it_is_a_serial_iterator_and_resumes_after_the_last_batch(
    kind, n, size, repeat, shuffle, k
):
    def make(kind, seed):
        np.random.seed(seed)
        return kind(list(range(n)), size, repeat, shuffle)

    expected = walk(make(SerialIterator, 0), 8)
    with make(kind, 0) as first:
        taken = walk(first, k)
        serializers.save_npz(file := io.BytesIO(), first)
        state, twin = np.random.get_state(), pickle.loads(pickle.dumps(first))
    with make(kind, 1) as second, twin:
        next(second)
        serializers.load_npz(file, second, refuse_unused=True)
        for iterator in second, twin, first:  # which starts its workers again
            np.random.set_state(state)
            assert taken + walk(iterator, 8 - k) == expected


@each_kind
def test_it_follows_a_reset_a_copy_and_a_move_by_hand(kind):
    with kind(list(range(6)), 2, False, False) as iterator:
        assert next(iterator) == [0, 1]
        with copy.copy(iterator) as twin:
            assert list(twin) == [[2, 3], [4, 5]]
        iterator.current_position = 1
        assert next(iterator) == [1, 2]
        iterator.reset()
        assert list(iterator) == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize("kind", [SerialIterator, *KINDS])
@pytest.mark.parametrize("shuffle", [True, False])
def test_it_follows_a_dataset_that_is_replaced_or_grows(kind, shuffle):
    with kind([0, 1], 3, False, shuffle) as iterator:
        assert sorted(next(iterator)) == [0, 1]
        iterator.dataset = [5, 6]
        iterator.reset()
        assert sorted(next(iterator)) == [5, 6]
    with kind(examples := [0, 1], 1, True, shuffle) as iterator:
        next(iterator)
        examples += [2, 3]
        while iterator.epoch < 4:  # past the orders that were drawn ahead
            next(iterator)
        assert sorted(next(iterator)[0] for _ in range(4)) == examples
        assert (iterator.epoch, iterator.is_new_epoch) == (5, True)


def is_training(i):
    return config.train


@each_kind
def test_the_dataset_sees_whether_its_caller_is_training(kind):
    with kind(Calling(is_training), 2) as iterator:
        for train in True, False, False, True:
            with using_config("train", train):
                assert next(iterator) == [train, train]


def draw(i):
    return np.random.rand(), random.random()


def test_random_transforms_follow_the_seed_and_not_the_workers():
    def draws(seed, size, **options):
        np.random.seed(seed)
        with MultiprocessIterator(Calling(draw), size, shuffle=False, **options) as iterator:
            passes = [[next(iterator) for _ in range(12 // size)]]
            iterator.reset()
            passes.append([next(iterator) for _ in range(6 // size)])
        return [number for each in passes for number in np.ravel(each)]

    one = draws(0, 2, n_processes=1)
    assert one == draws(0, 3, n_processes=3, n_prefetch=2, maxtasksperchild=2)
    assert len({*one, *draws(1, 2)}) == 2 * len(one)


def test_workers_are_replaced_and_stopped():
    with MultiprocessIterator(Calling(process_id), 1, False, None, 1, maxtasksperchild=2) as it:
        assert len({pid for (pid,) in it}) == 3
    assert not multiprocessing.active_children()


class Fussy(Exception):
    def __init__(self, a, b):
        super().__init__(f"{a} and {b}")


def fail(i):
    if i == 1:
        raise Fussy(1, 2)
    return 1 // i


@each_kind
def test_an_error_in_the_dataset_reaches_the_caller_at_its_batch(kind):
    with kind(Calling(fail), 1, shuffle=False) as iterator:
        with pytest.raises(ZeroDivisionError):
            next(iterator)
        with pytest.raises((Fussy, RuntimeError), match="1 and 2"):
            next(iterator)
        assert next(iterator) == [0]


def die(i):
    return os._exit(3) if i == 4 else i


def test_a_worker_that_dies_is_an_error():
    with MultiprocessIterator(Calling(die), 2, False, False, 2) as iterator:
        assert [next(iterator), next(iterator)] == [[0, 1], [2, 3]]
        with pytest.raises(RuntimeError, match=r"exit code 3 while it had the indexes \[4\]"):
            next(iterator)


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill ends a process there")
def test_workers_outlast_the_signals_that_a_job_gets():
    with MultiprocessIterator(Calling(process_id), 1, n_processes=1) as iterator:
        (pid,) = next(iterator)
        os.kill(pid, signal.SIGINT)
        os.kill(pid, signal.SIGTERM)
        assert [next(iterator) for _ in range(3)] == [[pid]] * 3


def test_a_stalled_dataset_is_warned_of_and_can_be_stopped():
    stalled = Calling(stall)
    with (
        pytest.raises(MultiprocessIterator.TimeoutWarning),  # the tests make warnings errors
        MultiprocessIterator(stalled, 1, n_processes=1, dataset_timeout=0.05) as iterator,
    ):
        next(iterator)
    assert not multiprocessing.active_children()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("guard", "expected"),
    [("__name__ == '__main__'", "[[0], [1]]"), ("True", "a worker ended with exit code 1")],
)
def test_under_spawn_and_without_finalize(tmp_path, guard, expected):
    script = f"""
        import multiprocessing
        from chainerlite.iterators import MultiprocessIterator
        if {guard}:
            multiprocessing.set_start_method("spawn", force=True)
            iterator = MultiprocessIterator(list(range(10**6)), 1, shuffle=False, n_processes=1)
            print([next(iterator), next(iterator)])
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=60)
    assert expected in done.stdout + done.stderr


@pytest.mark.parametrize("method", ["spawn", *["fork", "forkserver"] * (sys.platform == "linux")])
def test_workers_run_a_local_function_however_they_start(monkeypatch, method):
    def shifted(i):
        return i + offset

    offset, context = 10, multiprocessing.get_context(method)
    monkeypatch.setattr("chainerlite.iterators._workers.start_context", lambda: context)
    with MultiprocessIterator(TransformDataset([1, 2], shifted), 2, False, False, 1) as iterator:
        assert next(iterator) == [11, 12]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere Python never forks by default")
def test_a_script_with_no_guard_of_main_works_on_every_python():
    script = """
        import multiprocessing, threading
        from chainerlite.datasets import TransformDataset
        from chainerlite.iterators import MultiprocessIterator
        lock, which_fixes_the_start_method = threading.Lock(), multiprocessing.RLock()
        dataset = TransformDataset([1, 2], lambda i: i + lock.locked())
        print(next(MultiprocessIterator(dataset, 2, shuffle=False)))
    """
    Path("script.py").write_text(textwrap.dedent(script))
    assert subprocess.check_output([sys.executable, "script.py"], timeout=60) == b"[1, 2]\n"


@pytest.mark.parametrize(
    ("kind", "ending"),
    [("Multithread", "pass"), ("Multiprocess", "pass"), ("Multiprocess", "os._exit(0)")],
)
def test_a_stuck_dataset_keeps_nothing_alive(kind, ending):
    script = f"""
        import os, time
        from chainerlite.iterators import {kind}Iterator
        class Stuck(list):
            def __getitem__(self, i):
                time.sleep(100 * i)
        if __name__ == "__main__":
            next(iterator := {kind}Iterator(Stuck([0, 1]), 1, shuffle=False))
            time.sleep(0.1)
            {ending}
    """
    Path("script.py").write_text(textwrap.dedent(script))
    # The output ends only when every worker has.
    assert (
        subprocess.run([sys.executable, "script.py"], capture_output=True, timeout=60).stderr == b""
    )
