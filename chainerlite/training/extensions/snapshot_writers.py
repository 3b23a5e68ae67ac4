"""Writers, which put a snapshot on the disk: at once, or while training goes on.

Give one to `snapshot` as its ``writer``. `SimpleWriter` is the default, and makes training wait.
`ThreadWriter` and `ProcessWriter` write one file in the background, and wait only if the last is
not done. `ThreadQueueWriter` and `ProcessQueueWriter` never wait, and keep each snapshot in memory
until its turn.
"""

from __future__ import annotations

import atexit
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite import _lazy
from chainerlite._io.files import replacing_by_name
from chainerlite.serializers import save_npz

__all__ = [
    "ProcessQueueWriter",
    "ProcessWriter",
    "QueueWriter",
    "SimpleWriter",
    "StandardWriter",
    "ThreadQueueWriter",
    "ThreadWriter",
    "Writer",
]


class Writer:
    """The base of the writers. A subclass defines ``__call__``, usually with the help of `save`."""

    _after_saving: tuple[Callable[[str], None], ...] = ()  # each is given the file's name

    def __call__(self, filename: str, outdir: Any, target: Any) -> None:
        """Writes the dictionary of arrays ``target`` as ``filename`` in the folder ``outdir``."""
        raise NotImplementedError(f"{type(self).__name__} does not define __call__")

    def save(
        self, filename: str, outdir: Any, target: Any, savefun: Callable[..., Any], **kwds: Any
    ) -> None:
        """Writes a file that appears whole or not at all.

        Args:
            filename, outdir: The file's name and its folder, which is made if it is missing.
            target: What to save.
            savefun: Called as ``savefun(path, target, **kwds)`` with a temporary path, which is
                then renamed.
            **kwds: Passed on to ``savefun``.
        """
        path = os.path.join(outdir, filename)
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with replacing_by_name(path) as temporary:
            savefun(temporary, target, **kwds)
        for hook in self._after_saving:
            hook(filename)

    def finalize(self) -> None:
        """Returns when everything has been written."""


class _WithSavefun(Writer):
    def __init__(self, savefun: Callable[..., Any] = save_npz, **kwds: Any) -> None:
        self._savefun = savefun
        self._kwds = kwds


class SimpleWriter(_WithSavefun):
    """Writes each snapshot before it returns.

    It calls ``savefun`` as ``savefun(path, target, **kwds)``, with any keywords ``kwds`` given
    here.
    """

    def __call__(self, filename: str, outdir: Any, target: Any) -> None:
        self.save(filename, outdir, target, self._savefun, **self._kwds)


def _frozen(target: Any) -> Any:
    """Returns a copy of the arrays, which training is about to change."""
    if not isinstance(target, dict):
        return target
    return {key: x.copy() if isinstance(x, np.ndarray) else x for key, x in target.items()}


class StandardWriter(_WithSavefun):
    """The base of writers that give a copy of each snapshot to a new worker.

    It first waits for the last worker to finish. A subclass defines `create_worker`. ``savefun``
    and its keywords ``kwds`` write the file, as for `SimpleWriter`.
    """

    _worker: Any = None
    _error: Exception | None = None

    def create_worker(self, filename: str, outdir: Any, target: Any, **kwds: Any) -> Any:
        """Returns an object with ``start`` and ``join``, such as a thread, that writes a snapshot.

        It is to save ``target`` as ``filename`` in ``outdir``, and to pass ``kwds`` to the
        ``savefun``.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define create_worker")

    def __call__(self, filename: str, outdir: Any, target: Any) -> None:
        self._wait()
        worker = self.create_worker(filename, outdir, _frozen(target), **self._kwds)
        worker.start()
        self._worker = worker

    def _wait(self) -> None:
        if self._worker is not None:
            self._worker.join()
        error, self._worker, self._error = self._error, None, None
        if error is not None:
            raise error

    def finalize(self) -> None:
        self._wait()


class ThreadWriter(StandardWriter):
    """Writes each snapshot in a thread, while training goes on.

    An error there is raised by the next call or by ``finalize``. ``savefun`` and its keywords
    ``kwds`` write the file, as for `SimpleWriter`.
    """

    def create_worker(
        self, filename: str, outdir: Any, target: Any, **kwds: Any
    ) -> threading.Thread:
        def write() -> None:
            try:
                self.save(filename, outdir, target, self._savefun, **kwds)
            except Exception as error:
                self._error = error

        return threading.Thread(target=write)


class _Elsewhere:
    """Runs a ``savefun`` in another process. Naming and pruning the files stay in this one."""

    _pool: Any = None

    def __init__(self, savefun: Callable[..., Any]) -> None:
        self._savefun = savefun

    def start(self) -> None:
        """Is for the thread that trains, since a fork from another could land inside a kernel."""
        from concurrent.futures import ProcessPoolExecutor

        from chainerlite._io.processes import follow_parent, start_context

        if self._pool is None:
            self._pool = ProcessPoolExecutor(1, start_context(), follow_parent)
            self._pool.submit(int).result()

    def __call__(self, *args: Any, **kwds: Any) -> None:
        self._pool.submit(self._savefun, *args, **kwds).result()

    def stop(self) -> None:
        if (pool := vars(self).pop("_pool", None)) is not None:
            pool.shutdown()


class _InAProcess(Writer):
    _elsewhere: _Elsewhere

    def __call__(self, filename: str, outdir: Any, target: Any) -> None:
        self._elsewhere.start()
        super().__call__(filename, outdir, target)

    def finalize(self) -> None:
        try:
            super().finalize()
        finally:
            self._elsewhere.stop()


class ProcessWriter(_InAProcess, ThreadWriter):
    """A `ThreadWriter` that writes in another process.

    ``savefun`` and its keywords ``kwds`` are sent there, and so must pickle.
    """

    def __init__(self, savefun: Callable[..., Any] = save_npz, **kwds: Any) -> None:
        self._elsewhere = _Elsewhere(savefun)
        super().__init__(self._elsewhere, **kwds)


class QueueWriter(Writer):
    """The base of writers that queue a copy of each snapshot, so that training never waits.

    A subclass defines `create_queue` and `create_consumer`. An error in writing is raised by the
    next call or by ``finalize``.

    Args:
        savefun: Called as ``savefun(path, target)``.
        task: A writer to call for each snapshot, in place of ``savefun``.
    """

    _consumer: Any = None
    _error: Exception | None = None

    def __init__(self, savefun: Callable[..., Any] = save_npz, task: Any = None) -> None:
        self._task = self.create_task(savefun) if task is None else task

    def create_task(self, savefun: Callable[..., Any]) -> Any:
        """Returns the writer that calls ``savefun``."""
        return SimpleWriter(savefun)

    def create_queue(self) -> Any:
        """Returns a new queue, with ``put`` and ``get``, for the snapshots that are waiting."""
        raise NotImplementedError(f"{type(self).__name__} does not define create_queue")

    def create_consumer(self, q: Any) -> Any:
        """Returns an object with ``start`` and ``join`` that runs `consume` on the queue ``q``."""
        raise NotImplementedError(f"{type(self).__name__} does not define create_consumer")

    def consume(self, q: Any) -> None:
        """Writes what comes through the queue ``q``, until that is None."""
        while (job := q.get()) is not None:
            task, filename, *rest = job
            try:
                task(filename, *rest)
                for hook in self._after_saving:
                    hook(filename)
            except Exception as error:
                self._error = self._error or error

    def __call__(self, filename: str, outdir: Any, target: Any) -> None:
        if self._consumer is None:
            self._queue = self.create_queue()
            (consumer := self.create_consumer(self._queue)).start()
            self._consumer = consumer
            atexit.register(self.finalize)
        self._queue.put([self._task, filename, outdir, _frozen(target)])
        self._raise_any()

    def _raise_any(self) -> None:
        if (error := vars(self).pop("_error", None)) is not None:
            raise error

    def finalize(self) -> None:
        if (consumer := vars(self).pop("_consumer", None)) is not None:
            atexit.unregister(self.finalize)
            self._queue.put(None)
            consumer.join()
        self._raise_any()


class ThreadQueueWriter(QueueWriter):
    """A `QueueWriter` that writes in a thread, with ``savefun`` or else the writer ``task``."""

    def create_queue(self) -> Any:
        return queue.Queue()

    def create_consumer(self, q: Any) -> threading.Thread:
        return threading.Thread(target=self.consume, args=[q], daemon=True)


class ProcessQueueWriter(_InAProcess, ThreadQueueWriter):
    """A `QueueWriter` whose ``savefun`` runs in another process. A ``task`` runs in this one."""

    def __init__(self, savefun: Callable[..., Any] = save_npz, task: Any = None) -> None:
        self._elsewhere = _Elsewhere(savefun)
        super().__init__(self._elsewhere, task)


__getattr__ = _lazy.with_fallback(__name__)
