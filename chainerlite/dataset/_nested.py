"""Moving and joining batches that are nests of lists, tuples and dictionaries."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from chainerlite import functions
from chainerlite._autograd import Variable, as_array
from chainerlite.backend._arrays import is_array
from chainerlite.backend._devices import Device, named_device, short_name
from chainerlite.dataset._joining import concatenated
from chainerlite.dataset._reading import one_pass, stray
from chainerlite.utils._sparse import as_coo, device_of, is_sparse

_Nest = list | tuple | Mapping


def send_to_device(tensor: Any, device: Any) -> Any:
    """Returns a nest of the same types and keys, with its arrays and Variables on ``device``.

    What is there already is not copied, and the caller's Variables stay where they are. An
    object with a ``to`` method, such as a PyTorch tensor, is asked to move. Other leaves, and
    all of them if ``device`` is None, are returned as they are.
    """
    device = named_device("send_to_device", device)
    return tensor if device is None else sent("send_to_device", tensor, device)


def sent(call: str, x: Any, device: Device) -> Any:
    if is_array(x):  # no GPU holds text or objects
        return device.send(x) if x.dtype.kind in "biufc" else x
    if isinstance(x, Variable):
        return x if x.array is None or device_of(x) == device else functions.copy(x, device)
    if isinstance(x, _Nest):
        return _like(x, [sent(call, x[key], device) for key in _keys(x)])
    if is_sparse(x):
        return x if device_of(x) == device else as_coo(call, x, device)
    try:
        return x.to(short_name(device)) if callable(getattr(x, "to", None)) else x
    except StopIteration as error:
        raise stray(f"{call}: {type(x).__name__}.to", error) from error


def concatenate(tensors: Iterable[Any]) -> Any:
    """Joins batches along axis 0: lists and tuples place by place, and dictionaries key by key.

    >>> import numpy as np
    >>> concatenate([{"t": np.array([1, 2])}, {"t": np.array([3])}])
    {'t': array([1, 2, 3])}

    The result has the containers of the first batch, and the others must have the same keys.
    """
    if not (batches := list(one_pass(tensors))):
        raise ValueError("concatenate: needs at least one batch, got none")
    return _concatenate(batches, "")


def _concatenate(parts: list[Any], path: str) -> Any:
    first, outline = parts[0], _outline(parts[0], f"tensors[0]{path}")
    for i, part in enumerate(parts):
        if _outline(part, f"tensors[{i}]{path}") != outline:
            raise ValueError(
                f"concatenate: needs batches that differ only in axis 0, got {_describe(first)} "
                f"as tensors[0]{path} and {_describe(part)} as tensors[{i}]{path}"
            )
    if not isinstance(first, _Nest):
        return concatenated("concatenate", parts)
    joined = [_concatenate([x[key] for x in parts], f"{path}[{key!r}]") for key in _keys(first)]
    return _like(first, joined)


def _outline(x: Any, where: str) -> Any:
    """Returns what all the batches must have in common at one place."""
    if isinstance(x, _Nest):
        return set(x) if isinstance(x, Mapping) else len(x)
    if not (is_array(as_array(x)) or is_sparse(x)):
        raise TypeError(
            f"concatenate: {where} must be an array, a Variable, or a list, tuple or dictionary "
            f"of them, got {type(x).__name__}"
        )
    if x.ndim == 0:
        raise ValueError(f"concatenate: {where} needs an axis to join along, got shape ()")
    return x.shape[1:]


def _describe(x: Any) -> str:
    if isinstance(x, Mapping):
        return f"the keys {list(x)}"
    return f"a {type(x).__name__} of {len(x)}" if isinstance(x, _Nest) else f"shape {x.shape}"


def _keys(nest: Any) -> Iterable[Any]:
    return nest if isinstance(nest, Mapping) else range(len(nest))


def _like(nest: Any, items: list[Any]) -> Any:
    """Returns a container of the same type and keys that holds the items."""
    if isinstance(nest, dict | list):
        twin = copy.copy(nest)  # a subclass's constructor may take anything, as defaultdict's does
        for key, item in zip(_keys(nest), items, strict=True):
            twin[key] = item
        return twin
    kind: Any = type(nest)
    if isinstance(nest, Mapping):
        return kind(dict(zip(nest, items, strict=True)))
    return getattr(kind, "_make", kind)(items)
