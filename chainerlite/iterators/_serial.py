"""The order of the examples, the position in it, and the iterator that reads them one by one."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite._io.mpi_job import rank_and_size
from chainerlite._io.state import Json, State, Stateful, Stored, extras
from chainerlite.dataset import Iterator, concat_examples, to_device
from chainerlite.dataset._convert import call_converter
from chainerlite.dataset._reading import examples_at, stray
from chainerlite.datasets import TupleDataset
from chainerlite.datasets._fingerprint import Fingerprint
from chainerlite.utils import _random

_NEW_DATA = (
    "give this run the same data, with a seed for whatever is drawn at random, or to go on with "
    "new data set allow_new_data = True on the iterator"
)


class OrderSampler:
    """The base of objects that decide the order of an iterator's examples in each epoch.

    A function with the arguments of ``__call__`` serves too. A sampler that has a ``serialize`` is
    saved with its iterator.
    """

    def __call__(self, current_order: np.ndarray, current_position: int) -> np.ndarray:
        """Returns the indexes of the examples of the next epoch, as a vector.

        An index may come twice or not at all, but an iterator that repeats needs the same number of
        them for every epoch.

        Args:
            current_order: The indexes of the epoch that is ending, or at first
                ``arange(len(dataset))``.
            current_position: The position in that order at which the last batch began, or at first
                0.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define __call__")


class ShuffleOrderSampler(OrderSampler, Stateful):
    """Draws a new random permutation of the examples for each epoch.

    ``random_state`` is a NumPy ``RandomState`` or ``Generator``, whose state is saved with the
    iterator. None means ``numpy.random``.
    """

    _random: Any = None

    def __init__(self, random_state: Any = None) -> None:
        self._random = random_state

    def __call__(self, current_order: np.ndarray, current_position: int) -> np.ndarray:
        return (self._random or np.random).permutation(len(current_order))

    def _state_to_save(self) -> State:
        is_own = isinstance(self._random, _random.GENERATORS)
        return {"random": Json(_random.get_state(self._random))} if is_own else {}

    def _state_to_load(self, stored: Stored) -> State:
        if isinstance(self._random, _random.GENERATORS) and "random" in stored:
            _random.load_state(self._random, stored, "random")
        return {}


class Batching(Iterator):
    """Says which examples make up each batch. A subclass reads them."""

    allow_new_data = False
    _order_key = "order"
    _fingerprint: Fingerprint | None = None  # of the dataset as the script gave it

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        repeat: bool = True,
        shuffle: bool | None = None,
        order_sampler: Callable[[np.ndarray, int], Any] | None = None,
    ) -> None:
        call = type(self).__name__
        if not isinstance(batch_size, int | np.integer) or batch_size < 1:
            raise ValueError(f"{call}: needs a batch_size of 1 or more, got {batch_size!r}")
        if shuffle is not None and order_sampler is not None:
            raise ValueError(f"{call}: needs either shuffle or order_sampler, got both")
        if order_sampler is None and (shuffle or shuffle is None):
            order_sampler = ShuffleOrderSampler()
        self.dataset, self._fingerprint = dataset, Fingerprint(dataset)
        self.batch_size = batch_size
        self.order_sampler: Any = order_sampler
        self._repeat = repeat
        self._shuffle = shuffle
        self.reset()

    def reset(self) -> None:
        """Goes back to the start of the first epoch, and draws a new order if it shuffles."""
        self.current_position = self.epoch = 0
        self.is_new_epoch = False
        self._previous_epoch_detail = -1.0  # Chainer's files store None as -1
        self._order: Any = None
        if self.order_sampler is not None:
            self._order = self._sample(np.arange(len(self.dataset)), 0)

    def _sample(self, order: np.ndarray, position: int) -> np.ndarray:
        try:
            return np.asarray(self.order_sampler(order, position))
        except StopIteration as error:
            raise stray("the iterator's order_sampler", error) from error

    def __next__(self) -> list[Any]:
        try:
            if not self._is_exhausted:
                return self._next_batch()
        except StopIteration as error:  # from the dataset's __len__, say, or from its pickling
            raise stray(f"{type(self).__name__}: reading a batch", error) from error
        raise StopIteration

    def _next_batch(self) -> list[Any]:
        raise NotImplementedError

    @property
    def repeat(self) -> bool:
        """Whether the iterator goes on after the first epoch."""
        return self._repeat

    @property
    def _epoch_size(self) -> int:
        return len(self.dataset if self._order is None else self._order)

    @property
    def _epoch_batches(self) -> int:
        return -(-self._epoch_size // self.batch_size)

    @property
    def epoch_detail(self) -> float:
        """The number of epochs that have been read, such as 2.5 in the middle of the third."""
        return self.epoch + self.current_position / (self._epoch_size or 1)

    @property
    def previous_epoch_detail(self) -> float | None:
        """The value of `epoch_detail` before the last batch, or None before the first."""
        return None if self._previous_epoch_detail < 0 else self._previous_epoch_detail

    @property
    def _is_exhausted(self) -> bool:
        return not self._repeat and bool(self.epoch or not self._epoch_size)

    def _next_indexes(self) -> list[int]:
        self._previous_epoch_detail = self.epoch_detail
        self.is_new_epoch = False
        indexes: list[int] = []
        while len(indexes) < self.batch_size and (self._repeat or not self.is_new_epoch):
            start, size = self.current_position, self._epoch_size
            if not size:
                raise ValueError("an iterator needs examples to repeat, got an empty dataset")
            stop = min(start + self.batch_size - len(indexes), size)
            indexes += (
                range(start, stop) if self._order is None else self._order[start:stop].tolist()
            )
            if stop == size:
                self._start_next_epoch(start)
            else:
                self.current_position = stop
        return indexes

    def _start_next_epoch(self, position: int) -> None:
        if self.order_sampler is not None:  # even with no epoch to come: Chainer makes the draw
            self._order = self._next_order(position)
        self.current_position = 0
        self.epoch += 1
        self.is_new_epoch = True

    def _next_order(self, position: int) -> np.ndarray:
        if type(self.order_sampler) is ShuffleOrderSampler:  # the dataset may have grown
            return self._sample(np.arange(len(self.dataset)), position)
        order = self._sample(self._order, position)
        if self._repeat and len(order) != len(self._order):
            raise ValueError(
                f"an iterator needs {len(self._order)} indexes from the order_sampler in every "
                f"epoch, got {len(order)}"
            )
        return order

    def _state_to_save(self) -> State:
        """The position after the last batch that was handed out, and the order."""
        return {
            "current_position": self.current_position,
            "epoch": self.epoch,
            "is_new_epoch": self.is_new_epoch,
            **({} if self._order is None else {self._order_key: self._order}),
            "previous_epoch_detail": self._previous_epoch_detail,
            **self._lasting_state_to_save(),
        }

    def _state_to_load(self, stored: Stored) -> State:
        loaded = {**self._lasting_state_to_load(stored), "epoch": stored.read("epoch", self.epoch)}
        if self._has_new_data(stored):
            start = {"current_position": 0, "is_new_epoch": False, "_previous_epoch_detail": -1.0}
            return loaded | start
        if self._fingerprint and self._fingerprint.draws and "_lite_data" not in stored:
            message = "the file does not say how its run split the data at random; give the split"
            warnings.warn(f"{message} a seed, or this run has another one", stacklevel=1)
        position = stored.read("current_position", self.current_position)
        if position not in range(size := max(self._epoch_size, 1)):
            stored.refuse("current_position", f"needs a position below {size}, got {position}")
        order = (
            None if self._order is None else stored.read(self._key_of_order(stored), self._order)
        )
        # Chainer 1 and 2 did not store where the last batch began.
        usual = max(loaded["epoch"] + (position - self.batch_size) / (self._epoch_size or 1), -1.0)
        return loaded | {
            "current_position": position,
            "is_new_epoch": stored.read("is_new_epoch", self.is_new_epoch),
            "_order": self._order if order is None else order,
            "_previous_epoch_detail": stored.optional("previous_epoch_detail", usual),
        }

    def _key_of_order(self, stored: Stored) -> str:
        """Chainer's iterators differ in their name for it."""
        keys = (key for key in (self._order_key, "order", "_order") if key in stored)
        return next(keys, self._order_key)

    def _record_in(self, stored: Stored) -> dict[str, Any] | None:
        """Returns that of the saved run's data, unless it is another rank's."""
        rank = rank_and_size()[0]
        return stored.optional_json("_lite_data", lambda x: x if x["rank"] == rank else None)

    def _has_new_data(self, stored: Stored) -> bool:
        """Raises, unless new data is allowed."""
        difference = None
        if self._fingerprint and (record := self._record_in(stored)):
            with stored.naming("_lite_data"):
                difference = self._fingerprint.difference(record)
        elif self._order is not None:
            order = stored.optional(self._key_of_order(stored), None)
            if order is not None and order.ndim == 1 and len(order) != len(self._order):
                difference = f"had {len(order)} examples, and this one has {len(self._order)}"
        if difference and not self.allow_new_data:
            stored.refuse("", f"the saved run {difference}; {_NEW_DATA}")
        return difference is not None

    def _lasting_state_to_save(self) -> State:
        """The part of the state that outlasts a `reset`."""
        state: State = {}
        if self._fingerprint is not None:
            state["_lite_data"] = Json({"rank": rank_and_size()[0], **self._fingerprint.record()})
        if hasattr(self.order_sampler, "serialize"):
            state["_lite/"] = extras({"sampler/": self.order_sampler})
        return state

    def _lasting_state_to_load(self, stored: Stored) -> State:
        if part := stored.extras():
            part["sampler"].load(self.order_sampler)
        if not self._has_new_data(stored) and self._fingerprint:
            seeds = stored.optional_json("_lite_data", _seeds_in, [])
            for draw, seed in zip(self._fingerprint.draws, seeds, strict=False):
                stored.then(*(functools.partial(draw.redraw, each) for each in (seed, draw.seed)))
        return {}


def _seeds_in(record: dict[str, Any]) -> list[int]:
    return [int(np.uint32(seed)) for _, seed in record["draws"]]


class SerialIterator(Batching):
    """Goes through a dataset in batches, and reads each one when it is asked for.

    A batch is a list of examples, which `concat_examples` stacks into arrays. For validation, pass
    ``repeat=False, shuffle=False``.

    The dataset may grow, and the attribute ``dataset`` may be replaced. An iterator that shuffles
    takes in the new length with the next order that it draws, or at `reset`.

    Args:
        dataset: Anything with a length whose items are examples.
        batch_size: The number of examples in a batch.
        repeat: Go on for ever, filling the last batch of an epoch from the next. Without it there
            is one epoch, whose last batch may be short.
        shuffle: Draw a new order from ``numpy.random`` for each epoch. None means True, unless
            there is an ``order_sampler``.
        order_sampler: An `OrderSampler` or a function that decides the order, in place of
            ``shuffle``.

    Attributes:
        epoch: The number of whole passes over the dataset so far.
        is_new_epoch: Whether the last batch completed an epoch.
        current_position: The number of examples of this epoch that have been handed out.
        allow_new_data: Set it to True to load a snapshot of a run that had other data, judged by
            its length and a sample. The epoch that was under way then starts again.

    >>> batches = chainer.iterators.SerialIterator([0, 1, 2, 3, 4], 3, shuffle=False)
    >>> next(batches), next(batches), batches.epoch, batches.is_new_epoch
    ([0, 1, 2], [3, 4, 0], 1, True)
    >>> list(chainer.iterators.SerialIterator([0, 1, 2, 3, 4], 3, repeat=False, shuffle=False))
    [[0, 1, 2], [3, 4]]
    """

    def _next_batch(self) -> list[Any]:
        return examples_at(self.dataset, self._next_indexes())


def _next_arrays(iterator: Any, converter: Callable[..., Any], device: Any) -> Any:
    """Returns ``converter(iterator.next(), device)``.

    Where all the parts are the stock ones, the batch is cut straight out of the arrays, and
    not split into examples only to be stacked again.
    """
    stock = converter is concat_examples and type(iterator) is SerialIterator
    if stock and type(iterator.dataset) is TupleDataset and not iterator._is_exhausted:
        for array in (arrays := iterator.dataset._datasets):
            if type(array) is not np.ndarray or array.dtype.kind not in "biuf":
                break
        else:
            indexes = np.array(iterator._next_indexes())
            # take is the faster, but would first copy the whole of a strided array.
            batch = tuple([a.take(indexes, 0) if a.flags.carray else a[indexes] for a in arrays])
            return batch if device is None else to_device(device, batch)
    return call_converter(converter, iterator.next(), device)
