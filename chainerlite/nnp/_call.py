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
    """What a `converter` can know about one run of its function, beyond inputs and settings.

    A converter gets it by having a keyword-only parameter named ``call``.

    Attributes:
        batch_size: The batch size of this pass through the network.
        outputs: How many outputs the function has in the file.
        device: The device on which the pass runs.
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
        """The array module of the device: ``numpy`` or ``cupy``."""
        return self.device.xp

    def shape(self, sizes: Sequence[int]) -> Shape:
        """Returns the ``sizes`` from a setting as a shape, with the batch size for a leading -1.

        It raises `NnpError` if a float32 array of that shape would exceed the ``size_limit``.
        """
        sizes = (self.batch_size, *sizes[1:]) if sizes and sizes[0] == -1 else sizes
        return expect_room(tuple(sizes), self._size_limit)

    def constant(self, values: Any) -> Array:
        """Returns ``values``, which are numbers or a NumPy array, as float32 on the device."""
        return self.device.send(np.asarray(values, np.float32))

    def count(self) -> int:
        """Returns how many earlier runs of this function have asked for their count.

        The count is saved with the network.
        """
        if self._count is None:
            self._count = remembered(self._count_a_run)
        return self._count

    def _count_a_run(self) -> int:
        key = self._step.outputs[0]  # unlike the function's name, it is unique
        self._counts[key] = self._counts.get(key, 0) + 1
        return self._counts[key] - 1

    def random(self, seed: int) -> np.random.RandomState | ModuleType:
        """Returns what to draw random numbers from, for the function's ``seed`` setting.

        For -1 that is ``numpy.random``. Any other seed gives a RandomState that depends on the seed
        and on `count`, so each run draws new numbers and a resumed run draws the same ones.
        """
        if seed == -1:
            return np.random
        return np.random.RandomState(np.random.PCG64([seed % 2**64, self.count()]))

    @staticmethod
    def store(state: Variable, value: Operand) -> None:
        """Writes ``value`` in place into ``state``, an input such as a running mean."""
        state.array[...] = as_array(value)
