"""The state of random generators, in a form for JSON."""

from __future__ import annotations

import copy
import random
from typing import Any

import numpy as np

from chainerlite._io.state import Stored

GENERATORS = np.random.RandomState, np.random.Generator


def get_state(generator: Any) -> dict[str, Any]:
    """Takes ``numpy.random`` itself, a RandomState or a Generator."""
    if isinstance(generator, np.random.Generator):
        return dict(generator.bit_generator.state)
    return generator.get_state(legacy=False)


def set_state(generator: Any, state: dict[str, Any]) -> None:
    # NumPy would read its tables at whatever position it is given.
    for position, most in (state["state"].get("pos", 0), 624), (state.get("buffer_pos", 0), 4):
        if not 0 <= position <= most:
            raise ValueError(f"needs a generator's position from 0 to {most}, got {position}")
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        generator.set_state(state)


def get_global_state() -> dict[str, Any]:
    return {"numpy": get_state(np.random), "python": random.getstate()}


def set_global_state(state: dict[str, Any], numpy: Any = np.random, python: Any = random) -> None:
    set_state(numpy, state["numpy"])
    version, table, gaussian = state["python"]
    python.setstate((version, tuple(table), gaussian))


def checked(generator: Any, state: dict[str, Any]) -> dict[str, Any]:
    """Returns a state, after trying it on a copy of the generator."""
    set_state(copy.deepcopy(generator), state)
    return state


def checked_global_state(state: dict[str, Any]) -> dict[str, Any]:
    kind = getattr(np.random, get_state(np.random)["bit_generator"])
    set_global_state(state, np.random.RandomState(kind(0)), random.Random())
    return state


def load_state(generator: Any, stored: Stored, key: str) -> None:
    before = get_state(generator)
    state = stored.json(key, lambda state: checked(generator, state), before)
    stored.then(lambda: set_state(generator, state), lambda: set_state(generator, before))
