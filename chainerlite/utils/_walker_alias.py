"""Drawing from a fixed discrete distribution, in constant time for each draw."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from chainerlite.backend._arrays import Array, ArrayModule, to_host
from chainerlite.backend._devices import CPU, Device, as_device, get_device_from_array, gpu_device
from chainerlite.utils._replay import draw


class WalkerAlias:
    """Draws integers from a fixed distribution in constant time, by Walker's alias method.

    ``probs`` is a sequence of weights of 0 or more, which need not add up to 1. The integer ``i``
    is drawn in proportion to ``probs[i]``. The draws follow ``numpy.random.seed``.

    A draw picks one of ``len(probs)`` slots. Slot ``i`` gives ``values[2 * i]`` with probability
    ``threshold[i]``, and otherwise its alias ``values[2 * i + 1]``.

    >>> chainer.utils.WalkerAlias([0, 0, 5]).sample(4).tolist()
    [2, 2, 2, 2]
    """

    def __init__(self, probs: Any) -> None:
        weights = np.array(to_host(probs), np.float32)
        total = weights.sum()
        if weights.ndim != 1 or (weights < 0).any() or not 0 < total < np.inf:
            raise ValueError(
                "WalkerAlias: needs a list of weights of 0 or more with a finite, positive sum, "
                f"got {np.array2string(weights, threshold=10)}"
            )
        shares = weights / total
        order = shares.argsort(kind="stable")
        self.threshold = np.empty(len(order), np.float32)
        self.values = np.zeros(2 * len(order), np.int32)
        self.values[::2] = order
        # The slots go from rare to common. One that overflows tops up the earlier ones in turn.
        topped = 0
        for slot, mass in enumerate((shares[order].astype(np.float64) * len(order)).tolist()):
            while mass > 1 and topped < slot:
                self.values[2 * topped + 1] = order[slot]
                mass -= 1 - float(self.threshold[topped])
                topped += 1
            self.threshold[slot] = mass

    @property
    def device(self) -> Device:
        """The `Device` that the tables are on, and that draws are made on."""
        return get_device_from_array(self.threshold)

    @property
    def xp(self) -> ArrayModule:
        """The module of the tables and the draws: ``numpy`` or ``cupy``."""
        return self.device.xp

    @property
    def use_gpu(self) -> bool:
        """Whether the tables are on a GPU."""
        return self.device != CPU

    def to_device(self, device: Any) -> Self:
        """Moves the tables to ``device``, and with them later draws. Returns the sampler."""
        tables = self.threshold, self.values
        self.threshold, self.values = as_device("to_device", device).send(tables)
        return self

    def device_resident_accept(self, visitor: Any) -> None:
        """Lets ``visitor`` move the tables, for a link that holds the sampler."""
        self.threshold, self.values = map(visitor.visit_array, (self.threshold, self.values))

    def to_cpu(self) -> Self:
        """Moves the tables to the host, and returns the sampler."""
        return self.to_device(CPU)

    def to_gpu(self, device: Any = None) -> Self:
        """Moves the tables to the GPU ``device`` or the current one, and returns the sampler."""
        return self.to_device(gpu_device("to_gpu", device))

    def sample(self, shape: Any) -> Array:
        """Returns an int32 array of that ``shape``, filled with independent draws."""
        xp, slots = self.xp, len(self.threshold)
        with self.device.create_context():
            position = draw(xp, lambda random: random.uniform(0, slots, shape))
            slot = xp.minimum(position.astype(np.int32), slots - 1)  # rounding may reach the end
            within = position.astype(np.float32) - slot.astype(np.float32)
            return self.values[2 * slot + (self.threshold[slot] < within)]
