"""Gives any iterable of batches, such as PyTorch's DataLoader, the ways of an iterator."""

from __future__ import annotations

import collections
import itertools
import random
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from chainerlite._io.state import State, Stored
from chainerlite.dataset import Iterator, concat_examples, send_to_device
from chainerlite.dataset._nested import is_tensor, mapped
from chainerlite.dataset._reading import one_pass
from chainerlite.serializers._foreign import Foreign, as_generator, nest_to_save, read_nest
from chainerlite.training._evaluating import are_aligned, count_batches
from chainerlite.utils import _random

_END = object()


def is_loader(source: Any) -> bool:
    """An iterator in Chainer's sense need not derive from its class."""
    is_iterator = any(hasattr(source, name) for name in ("next", "epoch_detail", "finalize"))
    return isinstance(source, Iterable) and not is_iterator


def is_stacked(batch: Any) -> bool:
    """A list holds examples, unless its items are tensors or could only be fields."""
    if not isinstance(batch, list | tuple) or not batch:
        return isinstance(batch, Mapping) or is_tensor(batch)
    if all(isinstance(item, tuple) for item in batch):
        return False
    if any(map(_has_tensors, batch)):
        return True
    if all(isinstance(item, Mapping) for item in batch):
        return False
    return isinstance(batch, tuple) or (are_aligned(batch) and len({x.shape for x in batch}) > 1)


def _has_tensors(x: Any) -> bool:
    return any(map(is_tensor, x.values() if isinstance(x, Mapping) else [x]))


def stack_if_listed(batch: Any, device: Any = None, padding: Any = None) -> Any:
    """The default converter of a loader, whose batches may come stacked."""
    if not is_stacked(batch):
        return concat_examples(batch, device, padding)
    arrays = mapped(lambda x: x.numpy(force=True) if is_tensor(x) else x, batch)
    return send_to_device(tuple(arrays) if isinstance(arrays, list) else arrays, device)


class _OwnDraws:
    """A block in which the global generators give a stream that nothing else draws from."""

    def __init__(self, seeds: list[int]) -> None:
        self._generators = [Foreign(_random.get_global_state, _random.set_global_state, True)]
        if torch := _pytorchs():
            self._generators.append(torch)
        self._aside = [generator.get() for generator in self._generators]
        np.random.seed(seeds[0])
        random.seed(seeds[1])
        if torch:
            sys.modules["torch"].default_generator.manual_seed(seeds[-1])
        self._swap()

    @staticmethod
    def new_seeds() -> list[int]:
        """Each comes from its own library, so that seeding that one is enough."""
        seeds = [int(np.random.randint(2**32, dtype=np.uint32)), random.getrandbits(63)]
        return seeds + ([sys.modules["torch"].randint(2**62, ()).item()] if _pytorchs() else [])

    def _swap(self, *exc_info: object) -> None:
        before = [generator.get() for generator in self._generators]
        for generator, state in zip(self._generators, self._aside, strict=True):
            generator.put(state)
        self._aside = before

    __enter__ = __exit__ = _swap


def _pytorchs() -> Foreign | None:
    return as_generator(getattr(sys.modules.get("torch"), "default_generator", None))


class Passes(Iterator):
    """Each pass over the loader is an epoch.

    A resumed run starts the pass again with the same draws, and reads past the batches that are
    done. A batch is read ahead only where no length says that there is one.
    """

    epoch = 0
    epoch_detail = 0.0
    previous_epoch_detail: float | None = None
    _done = 0  # batches of this pass
    _start: Any = None  # of this pass: its seeds, and the state of the loader's own generator
    _source: Any = _END  # between passes, and after a load
    _ahead: Any = _END

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    @property
    def is_new_epoch(self) -> bool:
        return self.epoch > int(self.previous_epoch_detail or 0)

    def __next__(self) -> Any:
        self.previous_epoch_detail = self.epoch_detail
        if (batch := self._read()) is _END and self._done:  # it is shorter than its length
            self._end_pass()
            batch = self._read()
        if batch is _END:
            raise StopIteration
        self._done += 1
        if self._done >= (length := count_batches(self.loader)):
            self._ahead = self._read()
            if self._ahead is _END:
                self._end_pass()
        share = self._done / max(length, self._done + 1) if length else 0.0
        self.epoch_detail = self.epoch + share
        return batch

    def _read(self) -> Any:
        if self._source is _END:
            self._start_pass()
        if self._ahead is not _END:
            batch, self._ahead = self._ahead, _END
            return batch
        with self._draws:
            return next(self._source, _END)

    def _start_pass(self) -> None:
        own = self._generators()["loader/"]
        if self._start is None:
            self._start = {"seeds": _OwnDraws.new_seeds(), "loader": own and own.get()}
        elif own and self._start["loader"] is not None:
            own.put(self._start["loader"])
        self._draws = _OwnDraws(self._start["seeds"])
        with self._draws:
            self._source = one_pass(self.loader)
            collections.deque(itertools.islice(self._source, self._done), 0)

    def _end_pass(self) -> None:
        self.epoch, self._done, self._source, self._start = self.epoch + 1, 0, _END, None

    def _generators(self) -> State:
        """Returns those that a Trainer does not save, or None for each that there is not."""
        own = as_generator(getattr(self.loader, "generator", None))
        return {"torch/": _pytorchs(), "loader/": own}

    def _state_to_save(self) -> State:
        return {
            "epoch": self.epoch,
            "done": self._done,
            "epoch_detail": self.epoch_detail,
            "previous_epoch_detail": self.previous_epoch_detail,
            "start/": nest_to_save(self._start),
            **self._generators(),
        }

    def _state_to_load(self, stored: Stored) -> State:
        parts = self._generators().items()
        stored.load_parts({key: part for key, part in parts if f"{key}_lite_outline" in stored})
        return {
            "epoch": stored.read("epoch", self.epoch),
            "_done": stored.read("done", self._done),
            "epoch_detail": stored.read("epoch_detail", self.epoch_detail),
            "previous_epoch_detail": stored.number("previous_epoch_detail", None),
            "_start": read_nest(stored["start"]),
            "_source": _END,
            "_ahead": _END,
        }
