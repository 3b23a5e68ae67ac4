"""What a converter may need to know beyond its inputs and settings."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from chainerlite._autograd import Operand, Variable, as_array
from chainerlite.backend._arrays import Array, ArrayModule, Shape
from chainerlite.backend._devices import Device
from chainerlite.configuration import config
from chainerlite.nnp._graph.graph import Step
from chainerlite.nnp._limits import expect_room
from chainerlite.utils._replay import remembered


def is_updating() -> bool:
    """Says whether a function may change its stored state in this pass."""
    return config.train and not config.in_recomputing


class Call:
    """One run of one function. A converter gets it by having a keyword-only ``call``.

    Attributes:
        batch_size: That of this pass through the network.
        outputs: How many outputs the file's function has.
        device: Where the pass runs.
    """

    def __init__(
        self, step: Step, batch_size: int, device: Device, counts: dict[str, int], size_limit: int
    ) -> None:
        self.batch_size = batch_size
        self.outputs = len(step.outputs)
        self.device = device
        self._step = step
        self._counts = counts
        self._count: int | None = None
        self._size_limit = size_limit

    @property
    def xp(self) -> ArrayModule:
        return self.device.xp

    def shape(self, sizes: Sequence[int]) -> Shape:
        """Returns a shape to allocate, with a leading -1 as the batch size, or refuses its size."""
        sizes = (self.batch_size, *sizes[1:]) if sizes and sizes[0] == -1 else sizes
        return expect_room(tuple(sizes), self._size_limit)

    def constant(self, values: Any) -> Array:
        """Returns numbers from the host as float32 on the device."""
        return self.device.send(np.asarray(values, np.float32))

    def count(self) -> int:
        """Returns how many earlier runs of the function asked. It is saved with the network."""
        if self._count is None:
            self._count = remembered(self._count_a_run)
        return self._count

    def _count_a_run(self) -> int:
        key = self._step.outputs[0]  # unlike the function's name, it is unique
        self._counts[key] = self._counts.get(key, 0) + 1
        return self._counts[key] - 1

    def random(self, seed: int) -> np.random.RandomState | ModuleType:
        """Returns ``numpy.random`` for a seed of -1, and else a RandomState that the seed fixes.

        It also depends on `count`, so each run draws anew and a resumed run draws the same.
        """
        if seed == -1:
            return np.random
        return np.random.RandomState(np.random.PCG64([seed % 2**64, self.count()]))

    @staticmethod
    def store(state: Variable, value: Operand) -> None:
        """Writes a new value into an input, in place."""
        state.array[...] = as_array(value)
