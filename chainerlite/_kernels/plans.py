"""Calls of the C kernels that are written down once, and then run as one. See `csrc/plans.c`."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from chainerlite._kernels import formulas, layout, native
from chainerlite.backend._arrays import Shape

_SCRATCH, _CACHE_LINE = 1, 16  # the buffer's number, and floats


class Runner:
    """Makes each call at once. A kernel that does all its work through one can be planned too."""

    def empty(self, shape: Shape) -> ndarray:
        return np.empty(shape, np.float32)

    def contiguous(self, x: ndarray) -> ndarray:
        return layout.contiguous(x)

    def call(self, name: str, *arguments: Any) -> bool:
        """Returns False if a result is not finite, where the function minds that."""
        return getattr(native.library, name)(*arguments)


NOW = Runner()


@dataclasses.dataclass(eq=False)
class _Buffer:
    owner: weakref.ref[ndarray]
    size: int
    first: int = -1  # of the calls that use it
    last: int = -1
    number: int = _SCRATCH
    start: int = 0


class _Place(NamedTuple):
    buffer: _Buffer
    offset: int
    shape: Shape
    steps: Shape


def _address(x: ndarray) -> int:
    return x.__array_interface__["data"][0]


def _owner(x: ndarray) -> ndarray:
    while isinstance(x.base, ndarray):
        x = x.base
    return x


class Planner(Runner):
    """Writes the calls down. Its arrays never get values: they and their views only mark places.

    Any other array in a call is a constant.
    """

    def __init__(self) -> None:
        self._calls: list[tuple[Any, ...]] = []
        self._buffers: dict[int, _Buffer] = {}  # by the id of an owner

    def empty(self, shape: Shape) -> ndarray:
        return self.marked(super().empty(shape))

    def marked(self, new: ndarray) -> ndarray:
        """Takes a new array, or a view of the whole of one, as one of its own."""
        owner = _owner(new)
        self._buffers[id(owner)] = _Buffer(weakref.ref(owner), new.size)
        return new

    def buffer_of(self, x: Any) -> _Buffer | None:
        if type(x) is not ndarray or (found := self._buffers.get(id(owner := _owner(x)))) is None:
            return None
        return found if found.owner() is owner else None

    def contiguous(self, x: ndarray) -> ndarray:
        if x.flags.c_contiguous or not self.buffer_of(x):
            return layout.contiguous(x)
        return self.evaluate(x, self.empty(x.shape))

    def evaluate(self, value: Any, y: ndarray | None = None) -> ndarray:
        """Computes a symbol or copies an array, into ``y`` or a new one."""
        instructions, operands = formulas.compiled(value)
        if y is None:
            ours_first = sorted(operands, key=lambda each: not self.buffer_of(each))
            y = self.marked(formulas.empty_for(ours_first))
        self.call("evaluate", instructions, y, *operands)
        return y

    def call(self, name: str, *arguments: Any) -> bool:
        self._calls.append((name, *map(self._placed, arguments)))
        return True

    def _placed(self, x: Any) -> Any:
        if (buffer := self.buffer_of(x)) is None:
            return x
        buffer.last = len(self._calls)
        if buffer.first < 0:
            buffer.first = buffer.last
        offset = (_address(x) - _address(_owner(x))) // x.itemsize
        return _Place(buffer, offset, x.shape, tuple([step // x.itemsize for step in x.strides]))

    def plan(self, arrays: Sequence[ndarray]) -> Any:
        """Returns a plan that is run with arrays like those, each of which fills its buffer."""
        for number, x in enumerate(arrays, _SCRATCH + 1):
            self._placed(x).buffer.number = number
        places = [each for call in self._calls for each in call if type(each) is _Place]
        _lay_out([*dict.fromkeys(p.buffer for p in places if p.buffer.number == _SCRATCH)])

        def final(x: Any) -> Any:
            return (x.buffer.number, x.buffer.start + x.offset, *x[2:]) if type(x) is _Place else x

        return native.library.make_plan(tuple([tuple(map(final, call)) for call in self._calls]))


def _lay_out(buffers: list[_Buffer]) -> None:
    """Gives each the lowest room that is free when it is first used, and so likely in the cache."""
    alive: list[_Buffer] = []
    for buffer in sorted(buffers, key=lambda each: each.first):
        alive = [each for each in alive if each.last >= buffer.first]
        position = 0
        while position < len(alive) and buffer.start + buffer.size > alive[position].start:
            end = alive[position].start + alive[position].size
            buffer.start, position = end + -end % _CACHE_LINE, position + 1
        alive.insert(position, buffer)
