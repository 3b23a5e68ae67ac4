"""Iterators that read the coming batches in threads or processes while the model trains.

Only the reading is done elsewhere. The order is drawn in the caller's thread, at the same point of
every run, and the position is always that of the last batch that was handed out.
"""

from __future__ import annotations

import collections
import hashlib
import itertools
import json
import os
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from chainerlite._errors import expect_count
from chainerlite._io.state import State, Stored, as_builtin, extras
from chainerlite.configuration import config
from chainerlite.iterators._serial import Batching
from chainerlite.utils import _random

if TYPE_CHECKING:  # the pools are slow to import, and most scripts need none
    from concurrent.futures import Future

    from chainerlite.iterators._workers import Threads


class _Scout(Batching):
    """Walks ahead of an iterator, and leaves it the orders that it draws on the way."""

    def __init__(self, owner: _Prefetching) -> None:
        vars(self).update({k: v for k, v in vars(owner).items() if k not in ("_scout", "_pool")})
        self._left = owner._coming_orders
        self._known = collections.deque(self._left)

    def _next_order(self, position: int) -> np.ndarray:
        if self._known:
            return self._known.popleft()
        self._order = self._order.copy()  # a sampler may shuffle it in place
        self._left.append(order := super()._next_order(position).copy())
        return order


class _Prefetching(Batching):
    n_prefetch = 1
    _pool: Threads | None = None
    _source: tuple[int, int] | None = None  # the dataset that the workers have, and its length
    _scout: _Scout | None = None
    _seed = 0

    def reset(self) -> None:
        self._forget_prefetched()
        self._coming_orders: list[np.ndarray] = []
        super().reset()

    def _forget_prefetched(self) -> None:
        for _, parts in getattr(self, "_prefetched", ()):
            for part in parts:
                part.cancel()
        self._prefetched: collections.deque[tuple[Any, list[Future[Any]]]] = collections.deque()
        self._scout = None

    def _next_order(self, position: int) -> np.ndarray:
        return self._coming_orders.pop(0)

    def _next_batch(self) -> list[Any]:
        if self._source != (source := (id(self.dataset), len(self.dataset))):
            self._stop_workers()
            self._source = source
        if not self._prefetched or self._prefetched[0][0] != _place(self):  # moved by hand
            self._forget_prefetched()
        self._prefetch(1 + self.n_prefetch)  # first, so that a sampler's error costs no batch
        self._next_indexes()
        _, parts = self._prefetched.popleft()
        return [example for part in parts for example in self._result(part)]

    def _prefetch(self, batches: int) -> None:
        scout = self._scout = self._scout or _Scout(self)
        while len(self._prefetched) < batches and not scout._is_exhausted:
            place, size = _place(scout), scout._epoch_size
            start = scout.epoch * size + scout.current_position
            examples = [
                (index, (self._seed, *divmod(count, size)))
                for count, index in zip(itertools.count(start), scout._next_indexes())
            ]
            self._pool = self._pool or self._start_pool()
            self._prefetched.append((place, self._pool.read(self.dataset, examples)))

    def _start_pool(self) -> Threads:
        raise NotImplementedError

    def _result(self, part: Future[Any]) -> list[Any]:
        return part.result()

    def finalize(self) -> None:
        """Stops the workers. They start again if another batch is asked for."""
        self._stop_workers()

    def _stop_workers(self) -> None:
        self._forget_prefetched()
        if (pool := vars(self).pop("_pool", None)) is not None:
            pool.close()

    def __getstate__(self) -> dict[str, Any]:
        fresh = {"_prefetched": collections.deque(), "_coming_orders": list(self._coming_orders)}
        return {**vars(self), **fresh, "_pool": None, "_scout": None}

    def _lasting_state_to_save(self) -> State:
        orders = {f"order_{k}": order for k, order in enumerate(self._coming_orders)}
        own = extras({"seed": self._seed, "orders": len(orders), **orders})
        return {**super()._lasting_state_to_save(), "_lite_prefetch/": own}

    def _lasting_state_to_load(self, stored: Stored) -> State:
        loaded = {**super()._lasting_state_to_load(stored), "_coming_orders": []}
        if part := stored.extras("_lite_prefetch"):
            like, count = np.zeros(self._epoch_size, np.intp), part.read("orders", 0)
            count *= not self._has_new_data(stored)
            loaded["_seed"] = part.read("seed", self._seed)
            loaded["_coming_orders"] = [part.read(f"order_{k}", like) for k in range(count)]
        stored.then(self._stop_workers)  # they have read ahead from another place
        return loaded


def _place(iterator: Batching) -> tuple[int, int, int, bool]:
    """Returns what has to be unchanged for a batch that was read ahead to be the one wanted."""
    return iterator.epoch, iterator.current_position, iterator.batch_size, config.train


class MultithreadIterator(_Prefetching):
    """Goes through a dataset in batches, and reads the next one in threads while the model trains.

    It suits a dataset that waits for a disk, and has the attributes of `SerialIterator`. The
    threads share ``numpy.random`` with the model, so random transforms are not repeatable. Outside
    a Trainer, stop the threads with `finalize` or a ``with`` block.

    Args:
        dataset: Anything with a length whose items are examples.
        batch_size: The number of examples in a batch.
        repeat: Go on for ever, filling the last batch of an epoch from the next. Without it there
            is one epoch, whose last batch may be short.
        shuffle: Draw a new order from ``numpy.random`` for each epoch. None means True, unless
            there is an ``order_sampler``.
        n_threads: The number of threads, among which the examples of a batch are divided.
        order_sampler: An `OrderSampler` or a function that decides the order, in place of
            ``shuffle``.
    """

    _order_key = "_order"

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        repeat: bool = True,
        shuffle: bool | None = None,
        n_threads: int = 1,
        order_sampler: Callable[[np.ndarray, int], Any] | None = None,
    ) -> None:
        self.n_threads = expect_count("MultithreadIterator", "n_threads", n_threads)
        super().__init__(dataset, batch_size, repeat, shuffle, order_sampler)

    def _start_pool(self) -> Threads:
        from chainerlite.iterators._workers import Threads

        return Threads(self.n_threads)

    def _state_to_save(self) -> State:
        return {"_order": None, **super()._state_to_save()}  # Chainer's asks for it in any case

    def _state_to_load(self, stored: Stored) -> State:
        if self._order is None:
            stored.optional("_order", None)  # so that it is not among the file's unused keys
        return super()._state_to_load(stored)


class MultiprocessIterator(_Prefetching):
    """Goes through a dataset in batches, and reads the coming ones in worker processes.

    It suits a dataset that computes, and has the attributes of `SerialIterator`. Outside a Trainer,
    stop the workers with `finalize` or a ``with`` block.

    Before each example, a worker seeds ``numpy.random`` and ``random`` from the iterator's seed,
    the epoch and the position. So random transforms differ between examples and epochs, and do not
    depend on the number of workers. The seed follows ``numpy.random.seed``, and changes at each
    `reset`.

    The dataset may hold lambdas and local functions. The workers start by the method that was given
    to ``multiprocessing.set_start_method``, and otherwise by forking on Linux. From Python 3.14,
    "forkserver" counts as chosen only once that server runs. Where workers are not forked, as on
    macOS and Windows, they get a pickled copy of the dataset, and the script needs
    ``if __name__ == "__main__":``.

    An error in the dataset is raised at its batch, with the worker's traceback. A worker that dies
    gives a RuntimeError. Workers leave Ctrl-C and SIGTERM to their parent, and end when it does.

    Args:
        dataset: Anything with a length whose items are examples.
        batch_size: The number of examples in a batch.
        repeat: Go on for ever, filling the last batch of an epoch from the next. Without it there
            is one epoch, whose last batch may be short.
        shuffle: Draw a new order from ``numpy.random`` for each epoch. None means True, unless
            there is an ``order_sampler``.
        n_processes: The number of workers. None means the number of processors.
        n_prefetch: The number of batches to read ahead.
        shared_mem: It has no effect. Examples of any size come back through pipes.
        order_sampler: An `OrderSampler` or a function that decides the order, in place of
            ``shuffle``.
        dataset_timeout: The seconds to wait for a batch before each ``TimeoutWarning``. With None
            there is no warning.
        maxtasksperchild: The number of batches after which a worker is replaced by a new one. With
            None it never is.
    """

    class TimeoutWarning(RuntimeWarning):
        """The dataset is taking longer than ``dataset_timeout``."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        repeat: bool = True,
        shuffle: bool | None = None,
        n_processes: int | None = None,
        n_prefetch: int = 1,
        shared_mem: int | None = None,
        order_sampler: Callable[[np.ndarray, int], Any] | None = None,
        dataset_timeout: float | None = 30.0,
        maxtasksperchild: int | None = None,
    ) -> None:
        n_processes = n_processes or os.cpu_count() or 1
        self.n_processes = expect_count("MultiprocessIterator", "n_processes", n_processes)
        self.n_prefetch = max(n_prefetch, 1)
        self.shuffle = shuffle
        self.shared_mem = shared_mem
        self.dataset_timeout = dataset_timeout
        self._maxtasksperchild = maxtasksperchild
        super().__init__(dataset, batch_size, repeat, shuffle, order_sampler)

    def reset(self) -> None:
        super().reset()
        # It follows numpy.random.seed and takes no draw, which would shift a script's numbers.
        source = json.dumps([self._seed, _random.get_state(np.random)], default=as_builtin)
        self._seed = int.from_bytes(hashlib.sha256(source.encode()).digest()[:4])

    def _start_pool(self) -> Threads:
        from chainerlite.iterators._workers import Processes

        return Processes(self.n_processes, self.dataset, self._maxtasksperchild)

    def _result(self, part: Future[Any]) -> list[Any]:
        from concurrent.futures import wait

        while not wait([part], self.dataset_timeout or None).done:
            message = (
                f"MultiprocessIterator: the dataset has given nothing for {self.dataset_timeout:g} "
                "seconds; if it is stuck in a library's threads, such as OpenCV's, call "
                "multiprocessing.set_start_method('spawn') first"
            )
            warnings.warn(message, self.TimeoutWarning, stacklevel=3)
        return part.result()
