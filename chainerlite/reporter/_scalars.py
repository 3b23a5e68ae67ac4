"""Tells what behaves as a real scalar, and reads it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._autograd import as_array
from chainerlite.backend._arrays import is_device_array
from chainerlite.configuration import is_debug


def as_number(value: Any) -> float | None:
    """Returns whatever behaves as a real scalar as a float, and None for anything else."""
    value = as_array(value)
    if getattr(value, "ndim", 0) != 0:
        return None
    if isinstance(value, np.ndarray) and getattr(value, "mask", False):
        return math.nan  # item() would give a masked value as 0
    if hasattr(value, "item"):
        value = value.item()
    real = hasattr(value, "__float__") and not isinstance(value, np.complexfloating)
    return float(value) if real else None


def as_scalar(value: Any) -> Any:
    """As `as_number`, but a real scalar on a GPU stays there, since reading it would wait."""
    array = as_array(value)
    if isinstance(array, np.floating):
        return float(array)
    if type(array) is np.ndarray:
        if not array.ndim and array.dtype.kind == "f":  # a loss
            return float(array)
    elif is_device_array(array):
        return array if array.ndim == 0 and array.dtype.kind in "biuf" else None
    return as_number(array)


def as_weight(weight: Any) -> Any:
    number = as_number(weight) if is_debug() else as_scalar(weight)
    if number is None or (type(number) is float and not 0 <= number < math.inf):
        got = describe(weight) if number is None else number
        raise ValueError(f"Summary.add: needs a finite weight of at least 0, got {got}")
    return number


def is_integer(scalar: Any) -> bool:
    """Goes by the type, of a number, an array, a Variable or a tensor such as PyTorch's."""
    dtype = str(getattr(scalar, "dtype", ""))
    return isinstance(scalar, int) or "int" in dtype or "bool" in dtype


def describe(value: Any) -> str:
    shape = getattr(as_array(value), "shape", ())
    return type(value).__name__ + (f" of shape {tuple(shape)}" if shape else "")
