"""Takes the arrays and Variables out of nested arguments or results, and puts others back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from chainerlite._autograd import Variable
from chainerlite.backend._arrays import is_array

SIMPLE = bool, int, float, complex, str, bytes, type(None), np.generic, np.dtype, type
_LEAF = "leaf"


class NotPlainError(Exception):
    """It is given an object that may hold anything."""


def flattened(value: Any, leaves: list[Any]) -> Any:
    """Adds to ``leaves``, and returns the structure, which is hashable."""
    if isinstance(value, Variable) or is_array(value):
        leaves.append(value)
        return _LEAF
    if (kind := type(value)) in (tuple, list) or hasattr(value, "_make"):
        return kind, tuple([flattened(each, leaves) for each in value])
    if kind is dict:
        return kind, tuple([(key, flattened(each, leaves)) for key, each in value.items()])
    if isinstance(value, SIMPLE):
        return None, (kind, value)
    raise NotPlainError(kind.__name__)


def nested(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is _LEAF:
        return next(leaves)
    kind, parts = structure
    if kind is None:
        return parts[1]
    if kind is dict:
        return {key: nested(each, leaves) for key, each in parts}
    return getattr(kind, "_make", kind)([nested(each, leaves) for each in parts])
