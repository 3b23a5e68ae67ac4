"""Reads the lengths and batch sizes that users give. The packing kernels trust what passes."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._errors import describe, invalid
from chainerlite._kernels.packing import Layout, count_above
from chainerlite.backend._arrays import Array, is_device_array, to_host


def _shown(values: np.ndarray) -> str:
    return np.array2string(values, separator=", ", threshold=20, max_line_width=200)


def integers(call: str, name: str, given: Any) -> np.ndarray:
    """Returns a list, an array or a Variable as a new int64 array on the host."""
    if isinstance(given, list | tuple) and given and is_device_array(given[0]):
        given = [to_host(each) for each in given]
    values = np.asarray(to_host(getattr(given, "array", given)))
    if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
        got = f"{values.dtype} of shape {values.shape}"
        raise TypeError(f"{call}: {name} must be a list of integers, got {got}")
    return values.astype(np.int64)


def first_rise(values: np.ndarray) -> str | None:
    rises = (values[1:] > values[:-1]).nonzero()[0]
    if not len(rises):
        return None
    return f"{values[rises[0] + 1]} after {values[rises[0]]} at position {rises[0] + 1}"


def from_lengths(call: str, lengths: np.ndarray, enforce_sorted: bool) -> Layout:
    """Returns the layout of sequences of these lengths. Equal ones keep their order."""
    if not enforce_sorted:
        return Layout(count_above(lengths), len(lengths), np.argsort(-lengths, kind="stable"))
    if rise := first_rise(lengths):
        raise ValueError(
            f"{call}: needs lengths sorted longest first, got {rise}; pass enforce_sorted=False"
        )
    return Layout(count_above(lengths), len(lengths))


def from_batch_sizes(call: str, given: Any, batch: int | None = None, order: Any = None) -> Layout:
    """Returns the layout with these batch sizes, for as many sequences as ``order`` lists."""
    sizes = integers(call, "batch_sizes", given)
    if rise := first_rise(sizes):
        raise ValueError(f"{call}: needs batch sizes that never rise, got {rise}")
    if len(sizes) and sizes[-1] < 0:
        raise ValueError(f"{call}: needs batch sizes of 0 or more, got {sizes[-1]}")
    if order is not None:
        order = integers(call, "sorted_indices", order)
        batch = len(order)
        if (np.sort(order) != np.arange(batch)).any():
            raise ValueError(f"{call}: sorted_indices must be a permutation, got {_shown(order)}")
    most = int(sizes[0]) if len(sizes) else 0
    if batch is not None and most > batch:
        raise ValueError(f"{call}: needs batch sizes of at most the {batch} sequences, got {most}")
    return Layout(sizes, most if batch is None else batch, order)


def expect_rows(call: str, packed: Array, layout: Layout) -> None:
    rows = sum(layout.batch_sizes.tolist())  # in Python's integers, which cannot wrap round
    if packed.shape[:1] != (rows,):
        needs = f"{rows} packed rows, the sum of the batch sizes"
        raise ValueError(f"{call}: needs {needs}, got {describe(data=packed)}")


def padded_size(call: str, padded: Array, batch_first: bool) -> tuple[int, int]:
    """Returns the number of steps and of sequences."""
    if padded.ndim < 2:
        axes = "sequence, step" if batch_first else "step, sequence"
        raise invalid(call, f"a padded array of shape ({axes}, ...)", describe(x=padded))
    return padded.shape[1::-1] if batch_first else padded.shape[:2]


def total_length(call: str, layout: Layout, given: Any, name: str = "a total_length") -> int:
    """Returns the number of steps to pad to."""
    longest = len(layout.batch_sizes)
    if given is not None and not isinstance(given, int | np.integer):
        raise TypeError(f"{call}: needs {name} that is an integer, got {given!r}")
    if given is not None and given < longest:
        raise ValueError(f"{call}: needs {name} of at least {longest}, the longest, got {given}")
    return longest if given is None else int(given)


def padding(call: str, value: Any, dtype: np.dtype) -> Any:
    """Returns the value to pad with. Integers are not rounded or wrapped to make it fit."""
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if not isinstance(value, int | float):
        raise TypeError(f"{call}: needs a number to pad with, got {type(value).__name__}")
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if not limits.min <= value <= limits.max or value % 1:
            raise ValueError(f"{call}: needs a value to pad with that fits {dtype}, got {value}")
    return dtype.type(value)
