"""Iterators that give every rank the same batches."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._io.state import Json, State, Stored
from chainerlite.dataset import Iterator
from chainerlite.distributed.communicators import CommunicatorBase, _expect_communicator
from chainerlite.iterators import ShuffleOrderSampler

__all__ = ["create_multi_node_iterator", "create_synchronized_iterator"]

_PLACE = "epoch", "epoch_detail", "previous_epoch_detail", "is_new_epoch", "current_position"


class _Broadcast(Iterator):
    """Only one rank reads. Each knows that rank's place, and saves it."""

    def __init__(self, actual: Any, comm: CommunicatorBase, root: int) -> None:
        self._actual, self._comm, self._root = actual if comm.rank == root else None, comm, root
        self._share(None, "repeat", "batch_size")

    def _share(self, batch: Any, *more: str) -> Any:
        place = {name: getattr(self._actual, name, None) for name in (*_PLACE, *more)}
        batch, place = self._comm.bcast_obj((batch, place), root=self._root)
        vars(self).update(place)
        return batch

    def __next__(self) -> Any:
        batch = self._share(None if self._actual is None else next(self._actual, None))
        if batch is None:
            raise StopIteration
        return batch

    def reset(self) -> None:
        if self._actual is not None:
            self._actual.reset()
        self._share(None)

    def finalize(self) -> None:
        if self._actual is not None:
            self._actual.finalize()

    def _state_to_save(self) -> State:
        place = Json({name: np.asarray(getattr(self, name)).item() for name in _PLACE})
        return {"_lite_place": place} | ({} if self._actual is None else {"actual/": self._actual})

    def _state_to_load(self, stored: Stored) -> State:
        if self._actual is not None:
            stored["actual"].load(self._actual)
        return stored.json("_lite_place", lambda place: {name: place[name] for name in _PLACE})


def create_multi_node_iterator(
    actual_iterator: Any, communicator: CommunicatorBase, rank_master: int = 0
) -> Any:
    """Returns an iterator whose batches one rank reads and sends to all the others.

    Args:
        actual_iterator: The iterator that ``rank_master`` reads from. The other ranks' is not used.
        communicator: The ranks, each of which has to ask for every batch.
        rank_master: The rank that reads.
    """
    _expect_communicator("create_multi_node_iterator", communicator)
    return _Broadcast(actual_iterator, communicator, rank_master)


def create_synchronized_iterator(actual_iterator: Any, communicator: CommunicatorBase) -> Any:
    """Makes an iterator shuffle in the same order on every rank, and returns it.

    Each rank still reads its own dataset, so no examples are sent. The datasets need one length.

    Args:
        actual_iterator: One of `chainerlite.iterators`, which is reset. If it shuffles, it gets a
            shared seed. One with an order sampler of your own is refused, since no seed reaches
            that; give it to `create_multi_node_iterator`.
        communicator: What `create_communicator` returned.
    """
    _expect_communicator(call := "create_synchronized_iterator", communicator)
    if not hasattr(actual_iterator, "order_sampler"):
        raise ValueError(f"{call}: needs an order_sampler, which {actual_iterator!r} lacks")
    sampler = actual_iterator.order_sampler
    if sampler is not None and type(sampler) is not ShuffleOrderSampler:
        raise ValueError(
            f"{call}: needs a plain shuffle or none, got the order_sampler {sampler!r}; "
            "create_multi_node_iterator keeps that order"
        )
    seed = None if communicator.rank else np.random.randint(2**32 - 1, dtype=np.int64)
    random = np.random.RandomState(communicator.bcast_obj(seed))
    if sampler is not None:
        actual_iterator.order_sampler = ShuffleOrderSampler(random)
    actual_iterator.reset()
    return actual_iterator
