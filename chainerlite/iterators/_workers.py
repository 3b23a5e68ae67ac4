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
import signal
import sys
import threading
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.reduction import ForkingPickler
from typing import Any, NoReturn

import numpy as np

# An index into the dataset, and the seed, epoch and position of that example.
Example = tuple[int, tuple[int, int, int]]

# A process that was forked while another was starting would keep that one's pipe open.
_starting = threading.Lock()


class Threads:
    def __init__(self, count: int) -> None:
        self._count = count
        self._executor = ThreadPoolExecutor(count, "chainerlite-iterator")

    def read(self, dataset: Any, examples: list[Example]) -> list[Future[list[Any]]]:
        """Starts to read a batch, in a part for each worker."""
        size = -(-len(examples) // self._count)
        parts = (examples[start : start + size] for start in range(0, len(examples), size))
        return [self._executor.submit(self._read, dataset, part) for part in parts]

    def _read(self, dataset: Any, examples: list[Example]) -> list[Any]:
        return [dataset[index] for index, _ in examples]

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)


class Processes(Threads):
    def __init__(self, count: int, dataset: Any, most_tasks: int | None) -> None:
        super().__init__(count)
        workers = [_Worker(dataset, most_tasks) for _ in range(count)]
        # This also runs when the pool is dropped, and at exit before multiprocessing would wait.
        self._stop = multiprocessing.util.Finalize(self, _close_all, [workers], exitpriority=10)
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        for worker in workers:
            worker.start()  # before there are threads, which a fork would not copy
            self._idle.put(worker)

    def _read(self, dataset: Any, examples: list[Example]) -> list[Any]:
        worker = self._idle.get()
        try:
            return worker.read(examples)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        self._stop()
        self._executor.shutdown(cancel_futures=True)


def _close_all(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.close()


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
        self._unsent: Any = None
        if multiprocessing.get_start_method() != "fork":
            with contextlib.suppress(RuntimeError):  # it holds locks or shared memory
                self._unsent = ForkingPickler.dumps(self._dataset)
        inherited = None if self._unsent else self._dataset
        with _starting:
            if self._closed:
                return
            self._pipe, theirs = multiprocessing.Pipe()
            with theirs:
                arguments = theirs, self._pipe, inherited
                process = multiprocessing.Process(target=_serve, args=arguments, daemon=True)
                process.start()
            self._process, self._tasks = process, 0

    def read(self, examples: list[Example]) -> list[Any]:
        if self._tasks == self._most_tasks:
            self._kill()
            self.start()
        self._tasks += 1
        try:
            if self._unsent:
                self._pipe.send_bytes(self._unsent)
                self._unsent = None
            self._pipe.send(examples)
            reply = self._pipe.recv_bytes()
        except (EOFError, OSError):
            self._process.join(5)
            raise RuntimeError(
                f"MultiprocessIterator: a worker ended with exit code {self._process.exitcode} "
                f"while it had the indexes {[index for index, _ in examples]}; it may have crashed "
                "or run out of memory, or the script may lack `if __name__ == '__main__':`"
            ) from None
        if isinstance(result := pickle.loads(reply), BaseException):
            raise result
        return result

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
    # These reach every process of a job. The parent may want to finish its iteration first.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: None)
    with contextlib.suppress(EOFError, ConnectionError):
        dataset = pipe.recv() if dataset is None else dataset
        while True:
            reply = _reply(dataset, pipe.recv())
            if sys.stdout is not None:
                sys.stdout.flush()
            pipe.send_bytes(reply)
    os._exit(0)


def _reply(dataset: Any, examples: list[Example]) -> bytes:
    try:
        return pickle.dumps([_seeded_example(dataset, *each) for each in examples], protocol=5)
    except Exception as error:
        where = f"In a worker of MultiprocessIterator:\n{traceback.format_exc()}"
        error.add_note(where)
        try:
            pickle.loads(reply := pickle.dumps(error))
        except Exception:  # an exception with arguments of its own may not survive the journey
            return pickle.dumps(RuntimeError(where))
        return reply


def _seeded_example(dataset: Any, index: int, seed: tuple[int, int, int]) -> Any:
    np.random.seed(seed)
    random.seed(str(seed))  # as text, or it could give the very numbers that NumPy does
    return dataset[index]
