"""Where metrics keep what they are given: arrays as they came, or counts of integers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Self

import numpy as np

from chainerlite._io.state import State, Stored
from chainerlite.backend._arrays import Array, to_host
from chainerlite.backend._devices import Device, get_device_from_array
from chainerlite.metrics._metric import read_array

_BLOCK = 2**16  # elements
_MOST_LOOSE = 256
_LARGEST_TABLE = 2**22  # on a GPU


class Pile:
    """Batches, each of some arrays with a row for each example, in no particular order.

    Small batches are joined, so that they cost little more memory than their elements.
    """

    def __init__(self) -> None:
        self.rows = 0
        self._packed: list[tuple[Array, ...]] = []
        self._loose: list[tuple[Array, ...]] = []

    def add(self, *arrays: Array) -> None:
        """It keeps these very arrays."""
        self.rows += len(arrays[0])
        (self._loose if arrays[0].size < _BLOCK else self._packed).append(arrays)
        if len(self._loose) >= _MOST_LOOSE:
            self._pack()

    def _pack(self) -> None:
        firsts = (batch[0] for batch in self._loose)
        device = get_device_from_array(*(x for x in firsts if type(x) is not np.ndarray))
        columns = zip(*self._loose, strict=True)
        with device.create_context():
            xp = device.xp
            self._packed.append(tuple(xp.concatenate([*map(xp.asarray, c)]) for c in columns))
        self._loose = []

    def merged(self, other: Pile) -> Pile:
        both = Pile()
        both.rows, both._packed = self.rows + other.rows, self._packed + other._packed
        both._loose = self._loose + other._loose
        if len(both._loose) >= _MOST_LOOSE:
            both._pack()
        return both

    def copy(self) -> Pile:
        return self.merged(Pile())

    @property
    def batches(self) -> list[tuple[Array, ...]]:
        return self._packed + self._loose

    def joined(self) -> list[np.ndarray]:
        """Returns all the rows of each array, on the host."""
        return [np.concatenate([*map(to_host, c)]) for c in zip(*self.batches, strict=True)]


class Tally:
    """How often each integer below ``size`` has come. Only those that have take memory.

    Codes wait in a pile, so that a batch costs its own size and not that of the table.
    """

    _codes = _counts = np.zeros(0, np.int64)
    _tables: Mapping[Device, Array] = {}  # on GPUs, where finding the codes would wait

    def __init__(self, size: int, waiting: Pile | None = None) -> None:
        self.size, self._waiting = size, waiting or Pile()

    def add(self, codes: Array) -> None:
        """It keeps this very array, which is flat and int64."""
        self._waiting.add(codes)
        self._fold_if_due()

    def _fold_if_due(self) -> None:
        if (rows := self._waiting.rows) <= _BLOCK or rows <= len(self._codes):
            return
        on_host = []
        for (codes,) in self._waiting.batches:
            if isinstance(codes, np.ndarray) or self.size > _LARGEST_TABLE:
                on_host.append(to_host(codes))
                continue
            with (device := get_device_from_array(codes)).create_context():
                device.xp.add.at(table := device.xp.zeros(self.size), codes, 1)
            self._add_table(device, table)
        self._codes, self._counts = _summed((self._codes, self._counts), self._counted(on_host))
        self._waiting = Pile()

    def _add_table(self, device: Device, table: Array) -> None:
        with device.create_context():
            table = self._tables[device] + table if device in self._tables else table
        self._tables = {**self._tables, device: table}

    def _counted(self, arrays: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        codes = np.concatenate([np.zeros(0, np.int64), *arrays])
        if self.size > 4 * len(codes):
            return np.unique(codes, return_counts=True)
        return _nonzero(np.bincount(codes))

    def merged(self, other: Tally) -> Tally:
        both = Tally(self.size, self._waiting.merged(other._waiting))
        both._codes, both._counts, both._tables = self._codes, self._counts, self._tables
        if len(other._codes):
            both._codes, both._counts = _summed(*((t._codes, t._counts) for t in (self, other)))
        for device, table in other._tables.items():
            both._add_table(device, table)
        both._fold_if_due()
        return both

    def copy(self) -> Tally:
        return self.merged(Tally(self.size))

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the codes that have come, in order, and their counts."""
        tables = [_nonzero(to_host(table)) for table in self._tables.values()]
        waiting = self._counted(self._waiting.joined())
        return _summed((self._codes, self._counts), waiting, *tables)

    def table(self) -> np.ndarray:
        codes, counts = self.read()
        table = np.zeros(self.size, np.int64)
        table[codes] = counts
        return table

    def state(self) -> State:
        return dict(zip(("codes", "counts"), self.read(), strict=True))

    def restore(self, stored: Stored) -> Self:
        codes, counts = (
            read_array(stored, k, 1, "i").astype(np.int64) for k in ("codes", "counts")
        )
        rises = (np.diff(codes, prepend=-1, append=self.size) > 0).all()
        if codes.shape != counts.shape or not rises or (counts < 1).any():
            stored.refuse("codes", f"needs rising codes below {self.size}, each with a count")
        self._codes, self._counts = codes, counts
        return self


def _nonzero(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (codes := np.flatnonzero(table)), table[codes].astype(np.int64)


def _summed(*parts: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    if len(filled := [part for part in parts if len(part[0])]) < 2:
        return (filled or parts)[0]
    codes, counts = map(np.concatenate, zip(*filled, strict=True))
    order = codes.argsort(kind="stable")  # which is quick on sorted runs
    starts = np.flatnonzero(np.diff(codes := codes[order], prepend=-1))
    return codes[starts], np.add.reduceat(counts[order], starts)
