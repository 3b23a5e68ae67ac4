"""The forms in which an op's ``compute`` gives its result."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from chainerlite.backend._arrays import Array


class Saved(NamedTuple):
    """A result, and what else its computation has found."""

    y: Any
    saved: Any = None  # for the gradient
    basis: Any = None  # the number of things that a mean is over


def value_of(y: Any) -> Any:
    return y.y if type(y) is Saved else y


def as_tuple(y: Any) -> tuple[Any, ...]:
    return y if type(y) is tuple else (y,)


def as_result(y: Any, x: Array) -> Any:
    """Turns the scalars that NumPy makes of 0-dimensional results back into arrays."""
    if type(y) is tuple:
        return tuple([np.asarray(each) if isinstance(each, np.generic) else each for each in y])
    if not isinstance(y, np.generic):
        return y
    # NumPy 1 also widens it to float64 whenever it meets a Python number.
    return np.asarray(y, x.dtype if y.dtype.kind == x.dtype.kind else y.dtype)
