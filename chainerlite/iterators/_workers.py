"""The threads and processes that read examples for the prefetching iterators.

Each process has a pipe and a thread of its own. When one dies its pipe ends, which is an error at
once, where a queue that they shared could be left locked or half-written.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import multiprocessing.util
import os
import pickle
import queue
import random
import sys
import threading
import traceback
import weakref
from concurrent.futures import Future
from multiprocessing.reduction import ForkingPickler
from typing import Any, NoReturn

import numpy as np

from chainerlite._io.processes import follow_parent, start_context
from chainerlite.configuration import config, using_config
from chainerlite.dataset._reading import example_at

# An index into the dataset, and the seed, epoch and position of that example.
Example = tuple[int, tuple[int, int, int]]

# A process that was forked while another was starting would keep that one's pipe open.
_starting = threading.Lock()


class Threads:
    """Not a ThreadPoolExecutor, for whose threads Python waits at exit, even if they are stuck."""

    def __init__(self, count: int, readers: list[Any] | None = None) -> None:
        self._count = count
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._threads = [
            threading.Thread(target=_work, args=(self._tasks, read), daemon=True)
            for read in readers or [_read] * count
        ]
        self._dismiss = weakref.finalize(self, self._tasks.put, None)
        for thread in self._threads:
            thread.start()

    def read(self, dataset: Any, examples: list[Example]) -> list[Future[list[Any]]]:
        """Starts to read a batch, in a part for each worker, under this ``config.train``."""
        size, parts = -(-len(examples) // self._count), []
        for start in range(0, len(examples), size):
            parts.append(part := Future[list[Any]]())
            self._tasks.put((part, dataset, examples[start : start + size], config.train))
        return parts

    def close(self) -> None:
        self._dismiss()


def _read(dataset: Any, examples: list[Example]) -> list[Any]:
    return [example_at(dataset, index) for index, _ in examples]


def _work(tasks: queue.SimpleQueue[Any], read: Any) -> None:
    for part, dataset, examples, train in iter(tasks.get, None):
        if part.set_running_or_notify_cancel():
            try:
                with using_config("train", train):
                    part.set_result(read(dataset, examples))
            except BaseException as error:
                part.set_exception(error)
    tasks.put(None)  # for the next thread


class Processes(Threads):
    def __init__(self, count: int, dataset: Any, most_tasks: int | None) -> None:
        workers = [_Worker(dataset, most_tasks) for _ in range(count)]
        # This also runs when the pool is dropped, and at exit before multiprocessing would wait.
        self._stop = multiprocessing.util.Finalize(self, _close_all, [workers], exitpriority=10)
        for worker in workers:
            worker.start()  # before there are threads, which a fork would not copy
        super().__init__(count, [worker.read for worker in workers])

    def close(self) -> None:
        self._stop()
        super().close()
        for thread in self._threads:
            thread.join()


def _close_all(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.close()


def _pickled(dataset: Any) -> bytes | None:
    """Returns None for locks and shared memory, which only a new process can be given."""
    try:
        return bytes(ForkingPickler.dumps(dataset))
    except RuntimeError:
        return None
    except (AttributeError, pickle.PicklingError):  # it has a lambda or something else local
        import cloudpickle

        return cloudpickle.dumps(dataset)


class _Worker:
    """One process, as its parent sees it."""

    _process: Any = None
    _closed = False

    def __init__(self, dataset: Any, most_tasks: int | None) -> None:
        self._dataset = dataset
        self._most_tasks = most_tasks

    def start(self) -> None:
        # Unless it is forked, the dataset goes through our pipe: Process.start() would wait for
        # ever to hand a large one to a process that died while importing the script.
        context = start_context()
        self._unsent = None if context.get_start_method() == "fork" else _pickled(self._dataset)
        inherited = None if self._unsent else self._dataset
        with _starting:
            if self._closed:
                return
            self._pipe, theirs = multiprocessing.Pipe()
            with theirs:
                arguments = theirs, self._pipe, inherited
                process = context.Process(target=_serve, args=arguments, daemon=True)
                process.start()
            self._process, self._tasks = process, 0

    def read(self, dataset: Any, examples: list[Example]) -> list[Any]:
        if self._tasks == self._most_tasks:
            self._restart()
        try:
            try:
                reply = self._ask(examples)
            except (EOFError, OSError):
                if self._tasks:
                    raise
                self._restart()  # while it was starting, a Ctrl-C could still end it
                reply = self._ask(examples)
        except (EOFError, OSError):
            self._process.join(5)
            raise RuntimeError(
                f"MultiprocessIterator: a worker ended with exit code {self._process.exitcode} "
                f"while it had the indexes {[index for index, _ in examples]}; it may have crashed "
                "or run out of memory, or the script may lack `if __name__ == '__main__':`"
            ) from None
        if isinstance(result := pickle.loads(reply), tuple):
            error, cause = result
            raise error from cause
        return result

    def _ask(self, examples: list[Example]) -> bytes:
        if self._unsent:
            self._pipe.send_bytes(self._unsent)
            self._unsent = None
        # Bytes, as the view that send() makes can outlive its buffer in the traceback of a failure.
        self._pipe.send_bytes(pickle.dumps((examples, config.train)))
        reply = self._pipe.recv_bytes()
        self._tasks += 1
        return reply

    def _restart(self) -> None:
        self._kill()
        self.start()

    def _kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()

    def close(self) -> None:
        with _starting:
            self._closed = True
        self._kill()


def _serve(pipe: Any, parents_end: Any, dataset: Any) -> NoReturn:
    """Runs in the worker, until its parent kills it or is gone."""
    parents_end.close()
    follow_parent()
    with contextlib.suppress(EOFError, ConnectionError):
        dataset = pipe.recv() if dataset is None else dataset
        while True:
            examples, train = pipe.recv()
            with using_config("train", train):
                reply = _reply(dataset, examples)
            if sys.stdout is not None:
                sys.stdout.flush()
            pipe.send_bytes(reply)
    os._exit(0)


def _reply(dataset: Any, examples: list[Example]) -> bytes:
    """Pickles a list of the examples, or a tuple of an error and its cause."""
    try:
        return pickle.dumps([_seeded_example(dataset, *each) for each in examples], protocol=5)
    except Exception as error:
        where = f"In a worker of MultiprocessIterator:\n{traceback.format_exc()}"
        error.add_note(where)
        # An exception with arguments of its own may not survive the journey.
        for cause in error.__cause__, None:
            with contextlib.suppress(Exception):
                pickle.loads(reply := pickle.dumps((error, cause)))
                return reply
        return pickle.dumps((RuntimeError(where), None))


def _seeded_example(dataset: Any, index: int, seed: tuple[int, int, int]) -> Any:
    np.random.seed(seed)
    random.seed(str(seed))  # as text, or it could give the very numbers that NumPy does
    return example_at(dataset, index)
