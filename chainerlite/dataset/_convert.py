"""Turns a list of examples into arrays with a batch axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite.backend._arrays import Array, get_array_module, require_host_device


def concat_examples(batch: Sequence[Any], device: Any = None, padding: Any = None) -> Any:
    """Stacks examples along a new first axis. Tuples and dictionaries are stacked field by field.

    >>> concat_examples([([1, 2], 0), ([3], 1)], padding=-1)
    (array([[ 1,  2],
           [ 3, -1]]), array([0, 1]))

    ``padding`` fills up examples of different shapes. It may be a tuple or a dictionary, with a
    value for each field.
    """
    require_host_device("concat_examples", device)
    if len(batch) == 0:
        raise ValueError("concat_examples: needs at least one example, got an empty batch")
    first = batch[0]
    if not isinstance(first, tuple | dict):
        return _stack("the examples", batch, padding)
    if len(sizes := set(map(len, batch))) > 1:
        raise ValueError(f"concat_examples: needs one number of fields, got {sorted(sizes)}")
    fields = {}
    for key in first if isinstance(first, dict) else range(len(first)):
        fill = padding[key] if isinstance(padding, tuple | dict) else padding
        fields[key] = _stack(f"field {key!r}", [example[key] for example in batch], fill)
    return fields if isinstance(first, dict) else tuple(fields.values())


def _stack(what: str, items: Sequence[Any], padding: Any) -> Array:
    xp = get_array_module(items[0])
    if padding is None:
        try:
            return np.array(items) if xp is np else xp.stack(items)
        except ValueError:
            shapes = sorted({np.shape(item) for item in items})
            raise ValueError(
                f"concat_examples: needs one shape for {what}, got {shapes}; pass padding= to pad"
            ) from None
    arrays = [xp.asarray(item) for item in items]
    if len({array.ndim for array in arrays}) > 1:
        shapes = sorted({array.shape for array in arrays})
        raise ValueError(f"concat_examples: needs one number of axes for {what}, got {shapes}")
    shape = map(max, zip(*[array.shape for array in arrays], strict=True))
    dtype = np.result_type(*{array.dtype for array in arrays})
    stacked = xp.full((len(arrays), *shape), padding, dtype)
    for i, array in enumerate(arrays):
        stacked[(i, *map(slice, array.shape))] = array
    return stacked
