"""Reported values as JSON that keeps their types, on which the last bit of later sums depends."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from chainerlite._autograd import Variable
from chainerlite.backend._arrays import is_array
from chainerlite.reporter import _basis, _metrics
from chainerlite.reporter._dict_summary import LONGEST_VECTOR
from chainerlite.serializers._plain import load_plain_state, plain_state


def encode(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out whatever is not a number, a vector, a metric, text, None, or a tuple of those."""
    encoded = {}
    for key, value in values.items():
        try:
            encoded[str(key)] = _encoded(value)
        except TypeError:
            continue
    return encoded


def _encoded(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_encoded(item) for item in value]
    if _metrics.is_metric(value):
        return {"metric": _metrics.description_of("", value), "state": plain_state(value)}
    if (basis := _basis.basis_of(value)) is not None:
        return {"basis": _basis.encode(basis), "of": _encoded_alone(value, True)}
    return _encoded_alone(value, False)


def _encoded_alone(value: Any, has_basis: bool) -> Any:
    array = value.array if isinstance(value, Variable) else value
    if is_array(array) or isinstance(array, np.generic):
        is_small = array.ndim <= 1 and (has_basis or array.size <= LONGEST_VECTOR)
        if is_small and array.dtype.kind in "biuf" and array.dtype.itemsize <= 8:
            kind = "array" if array is value else "variable"
            kind = "scalar" if isinstance(value, np.generic) else kind
            return {"kind": kind, "dtype": array.dtype.name, "value": array.tolist()}
    elif value is None or isinstance(value, int | float | str):
        return value
    raise TypeError


def decode(encoded: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _decoded(value) for key, value in encoded.items()}


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_decoded, value))
    if not isinstance(value, dict):
        return value
    if "metric" in value:
        metric = _metrics.empty_metric(value["metric"])
        load_plain_state(_metrics.to_load(metric), value["state"])
        return metric
    if "basis" in value:
        return _basis.with_basis(_decoded(value["of"]), _basis.decode(value["basis"]))
    if (dtype := np.dtype(value["dtype"])).kind not in "biuf":
        raise ValueError(f"needs the dtype of a number, got {dtype}")
    array = np.array(value["value"], dtype)
    if value["kind"] == "variable":
        return Variable(array)
    return array[()] if value["kind"] == "scalar" else array
