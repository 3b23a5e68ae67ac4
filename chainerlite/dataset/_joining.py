"""Stacking and concatenating Variables and sparse arrays, which NumPy's functions cannot take."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite import functions
from chainerlite._autograd import Variable, as_array
from chainerlite._autograd.shaping import as_dtype
from chainerlite.backend._arrays import Shape
from chainerlite.backend._devices import shared_device
from chainerlite.utils._sparse import Entries, densified, is_sparse


def stacked_sparse(call: str, xs: Sequence[Any], shape: Shape) -> Any:
    """Stacks sparse arrays along a new first axis. ``shape`` is that of the result."""
    parts = [Entries.of(x) for x in xs]
    device = shared_device(call, [part.values for part in parts])
    with device.create_context():
        for i, part in enumerate(parts):
            first = device.xp.full(len(part.values), i, np.int64)
            parts[i] = part._replace(indexes=(first, *part.indexes))
    return _merged(call, parts, shape)


def concatenated(call: str, xs: Sequence[Any]) -> Any:
    """Joins along axis 0. The result is sparse if all are, and a Variable if any is."""
    if all(map(is_sparse, xs)):
        *starts, size = itertools.accumulate([x.shape[0] for x in xs], initial=0)
        parts = [Entries.of(x) for x in xs]
        with shared_device(call, [part.values for part in parts]).create_context():
            for i, (part, start) in enumerate(zip(parts, starts, strict=True)):
                first = part.indexes[0].astype(np.int64) + start
                parts[i] = part._replace(indexes=(first, *part.indexes[1:]))
        return _merged(call, parts, (size, *xs[0].shape[1:]))
    xs = dense(xs)
    device = shared_device(call, arrays := list(map(as_array, xs)))
    if any(isinstance(x, Variable) for x in xs):
        dtype = np.result_type(*{array.dtype for array in arrays})
        return functions.concat([as_dtype(x, dtype) for x in xs], axis=0)
    with device.create_context():
        return device.xp.concatenate(arrays)


def dense(xs: Sequence[Any]) -> list[Any]:
    return [densified(x) if is_sparse(x) else x for x in xs]


def _merged(call: str, parts: Sequence[Entries], shape: Shape) -> Any:
    device = shared_device(call, [part.values for part in parts])
    with device.create_context():
        values = device.xp.concatenate([part.values for part in parts])
        axes = zip(*[part.indexes for part in parts], strict=True)
        indexes = tuple(map(device.xp.concatenate, axes))
    return Entries(values, indexes, shape).to_coo(call, device)
