"""Repeats a pass as often as an executor asks, and reduces the results."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from chainerlite.backend._arrays import Array, get_array_module
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._schema import Message

_MOST = 10_000


@dataclasses.dataclass(frozen=True)
class Evaluations:
    count: int = 1
    reduction: str = ""  # "last", "std", or anything else for the mean

    @classmethod
    def of(cls, executor: Message) -> Evaluations:
        if executor.num_evaluations > _MOST:
            raise NnpError(f"num_evaluations may be up to {_MOST}, got {executor.num_evaluations}")
        return cls(max(executor.num_evaluations, 1), executor.repeat_evaluation_type)

    def reduced(self, run: Callable[[], dict[str, Array]]) -> dict[str, Array]:
        last = run()
        if self.count == 1 and self.reduction != "std":
            return last
        # Sums of the distances from the first pass, which keep their digits.
        first = {name: y.astype(np.float64) for name, y in last.items()}
        sums = {name: [y * 0, y * 0] for name, y in first.items()}
        for _ in range(self.count - 1):
            for name, y in (last := run()).items():
                with blaming(f"the evaluations of {name!r}", ValueError):
                    distance = y - first[name]
                sums[name] = [sums[name][0] + distance, sums[name][1] + distance**2]
        return {name: self._statistic(y, first[name], *sums[name]) for name, y in last.items()}

    def _statistic(self, last: Array, first: Array, total: Array, squares: Array) -> Array:
        if self.reduction == "last":
            return last
        shift = total / self.count
        if self.reduction == "std":
            value = abs(squares / self.count - shift**2) ** 0.5
        else:
            value = first + shift
        return get_array_module(last).asarray(value, last.dtype)
