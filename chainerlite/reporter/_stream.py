"""A stream of weighted scalars, on the host and on GPUs, that is kept in constant memory."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from chainerlite.backend._devices import Device, get_device_from_array
from chainerlite.reporter._device_moments import DeviceMoments
from chainerlite.reporter._moments import Moments
from chainerlite.reporter._scalars import as_weight

# Values wait in a list and are folded in this many at a time, which is both faster and more
# exact than an update for each. The last bits depend on where the folds fall, so nothing but
# adding ever folds.
BLOCK = 1024
ONE = 1  # compared by identity, which is quickest; any other 1 just takes the longer way


class Stream:
    _on_gpus: Mapping[Device, DeviceMoments] = MappingProxyType({})

    def __init__(self, skip_nonfinite: bool) -> None:
        self._skip_nonfinite = skip_nonfinite
        self._folded = Moments()
        self._plain: list[float] = []  # waiting values of weight 1
        self._weighted: list[tuple[float, float]] = []

    def _append(self, value: Any, weight: Any) -> None:
        """Takes a float, or a scalar on a GPU."""
        if type(value) is float and weight is ONE:
            self._plain.append(value)
        elif type(value) is float and type(weight) is int and weight >= 0:  # a count
            self._weighted.append((value, weight))
        elif type(number := as_weight(weight)) is float and type(value) is float:
            self._weighted.append((value, number))
        else:
            device = get_device_from_array(value, number)
            if device not in self._on_gpus:
                self._on_gpus = {**self._on_gpus, device: DeviceMoments(device)}
            self._on_gpus[device].add(value, number, self._skip_nonfinite)
        if len(self._plain) >= BLOCK or len(self._weighted) >= BLOCK:
            self._fold()

    def _fold(self) -> None:
        self._folded, self._plain, self._weighted = self._host_moments(), [], []

    def _stream_moments(self) -> Moments:
        return self._with_gpus(self._host_moments())

    def _with_gpus(self, moments: Moments) -> Moments:
        for each in self._on_gpus.values():
            moments = moments.merged(each.read())
        return moments

    def _host_moments(self) -> Moments:
        if not self._plain and not self._weighted:
            return self._folded
        values, weights = self._plain, None
        if self._weighted:
            weights = np.ones(len(values) + len(self._weighted))
            more, weights[len(values) :] = zip(*self._weighted, strict=True)
            values = [*values, *more]
        return self._folded.merged(Moments.of(values, weights, self._skip_nonfinite))

    def _state(self) -> list[float]:
        """Returns everything as one list, the form that pickles and files hold."""
        pairs = [number for pair in self._weighted for number in pair]
        return [*self._with_gpus(self._folded), len(self._plain), *self._plain, *pairs]

    def _restore(self, state: list[float]) -> None:
        fields = len(Moments._fields)
        plain, waiting = int(state[fields]), state[fields + 1 :]
        self._weighted = list(zip(waiting[plain::2], waiting[plain + 1 :: 2], strict=True))
        self._folded, self._plain = Moments(*state[:fields]), waiting[:plain]
        vars(self).pop("_on_gpus", None)
