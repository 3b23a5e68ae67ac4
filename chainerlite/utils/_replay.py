"""Gives a computation that is run a second time the random draws of the first."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from chainerlite._kernels.gpu.draws import Generator
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.utils import _random

_T = TypeVar("_T")
_source: ContextVar[Callable[[Callable[[], Any]], Any] | None] = ContextVar("tape", default=None)


class Tape:
    """The state of the host's generators at the start, and an entry for each stock draw."""

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        outer, self._start = _source.get(), _random.get_global_state()
        self._entries: list[Any] = []

        def record(make: Callable[[], Any]) -> Any:
            self._entries.append(make() if outer is None else outer(make))
            return self._entries[-1]

        token = _source.set(record)
        try:
            yield
        finally:
            _source.reset(token)

    @contextlib.contextmanager
    def replaying(self) -> Iterator[None]:
        """Afterwards the generators are as they were, as if nothing had been drawn."""
        left, now = self._entries[::-1], _random.get_global_state()
        token = _source.set(lambda make: left.pop() if left else make())
        _random.set_global_state(self._start)
        try:
            yield
        finally:
            _source.reset(token)
            _random.set_global_state(now)


def remembered(make: Callable[[], _T]) -> _T:
    """Returns ``make()``, or in a replay what that returned the first time."""
    source = _source.get()
    return make() if source is None else source(make)


def draw(xp: ArrayModule, sample: Callable[[Any], Array]) -> Array:
    """Returns ``sample(numpy.random)``, or for a GPU that of a generator which has its keys there.

    A replay does not depend on what else has drawn, such as a layer that was initialized in the
    first run only, or a thread that reads ahead.
    """
    if xp is not np:
        return draw(np, lambda random: sample(Generator(xp, random)))
    if _source.get() is None:
        return sample(np.random)
    state = remembered(lambda: _random.get_state(np.random))
    own = np.random.RandomState(getattr(np.random, state["bit_generator"])(0))
    own.set_state(state)
    result = sample(own)
    _random.set_state(np.random, _random.get_state(own))
    return result
