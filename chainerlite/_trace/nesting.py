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
    kind = type(value)
    if kind is not tuple and (isinstance(value, (Variable, np.ndarray)) or is_array(value)):
        leaves.append(value)
        return _LEAF
    if kind in (tuple, list) or hasattr(value, "_make"):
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


def leaf_names(structure: Any, name: str) -> tuple[str, ...]:
    """Names the leaves by their keys and fields, or else by ``name`` and their places."""
    if structure is _LEAF:
        return (name,)
    kind, parts = structure
    if kind is None:
        return ()
    if kind is not dict:
        keys = getattr(
            kind, "_fields", [f"{name}{'_' * name[-1].isdigit()}{i}" for i in range(len(parts))]
        )
        parts = zip(keys, parts, strict=True)
    names = [each for key, part in parts for each in leaf_names(part, str(key) or name)]
    is_unique = len(set(names)) == len(names)
    return tuple(names if is_unique else [f"{each}_{i}" for i, each in enumerate(names)])
