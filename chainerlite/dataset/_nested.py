"""Moving and joining batches that are nests of lists, tuples and dictionaries."""

from __future__ import annotations

import copy
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from chainerlite import functions
from chainerlite._autograd import Variable, as_array
from chainerlite.backend._arrays import is_array
from chainerlite.backend._devices import Device, named_device, short_name
from chainerlite.dataset._joining import concatenated
from chainerlite.dataset._reading import one_pass, stray
from chainerlite.utils._sparse import as_coo, device_of, is_sparse

_T = TypeVar("_T")
_Nest = list | tuple | Mapping
_PYTORCHS_NAMES = r"meta|(cuda|mps|xpu|hpu|xla|mtia)(:\d+)?"


def send_to_device(tensor: _T, device: Any) -> _T:
    """Moves the arrays and Variables in a nest of lists, tuples and dictionaries to a device.

    What is there already is not copied. A Variable stays where it is and gives a new one, whose
    gradient flows back to it. An object with a ``to`` method, such as a PyTorch tensor, is asked to
    move. Other leaves, such as text, are returned as they are.

    Args:
        tensor: A nest of any depth, or a single array.
        device: Any name that `get_device` takes, "cpu", "cuda", "cuda:1" or a ``torch.device``.
            With None, ``tensor`` itself is returned.

    Returns:
        A nest with the same types of container and the same keys.
    """
    device = destination("send_to_device", device)
    return tensor if device is None else sent("send_to_device", tensor, device)


def destination(call: str, spec: Any) -> Any:
    """Returns a device. One that PyTorch may have without CuPy is left as it was given."""
    is_pytorchs = hasattr(spec, "type") and hasattr(spec, "index")
    if is_pytorchs or (isinstance(spec, str) and re.fullmatch(_PYTORCHS_NAMES, spec)):
        return spec
    return named_device(call, spec)


def sent(call: str, x: Any, place: Any) -> Any:
    if isinstance(x, _Nest):
        return _like(x, [sent(call, x[key], place) for key in _keys(x)])
    if is_array(x) or isinstance(x, Variable) or is_sparse(x):
        device = place if isinstance(place, Device) else named_device(call, str(place))
        assert device is not None
        return _sent_by_us(call, x, device)
    try:
        name = short_name(place) if isinstance(place, Device) else place
        return x.to(name) if callable(getattr(x, "to", None)) else x
    except StopIteration as error:
        raise stray(f"{call}: {type(x).__name__}.to", error) from error


def mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    """Applies a function to each leaf, and gives plain dictionaries, lists and tuples."""
    if isinstance(nest, Mapping):
        return {key: mapped(function, each) for key, each in nest.items()}
    if isinstance(nest, tuple | list):
        return (list if isinstance(nest, list) else tuple)(mapped(function, x) for x in nest)
    return function(nest)


def _sent_by_us(call: str, x: Any, device: Device) -> Any:
    if is_array(x):  # no GPU holds text or objects
        return device.send(x) if x.dtype.kind in "biufc" else x
    if isinstance(x, Variable):
        return x if x.array is None or device_of(x) == device else functions.copy(x, device)
    return x if device_of(x) == device else as_coo(call, x, device)


def concatenate(tensors: Iterable[_T]) -> _T:
    """Joins batches along axis 0: lists and tuples place by place, and dictionaries key by key.

    ``tensors`` is an iterable of the batches, such as a model's outputs for a whole dataset. They
    must have the same keys, and arrays that differ only in axis 0. The result has the containers of
    the first. It holds a Variable where any batch has one, a sparse array where all have one, and a
    tensor where they have PyTorch's tensors.

    >>> chainer.dataset.concatenate([{"t": np.array([1, 2])}, {"t": np.array([3])}])
    {'t': array([1, 2, 3])}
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
    if any(map(is_tensor, parts)):
        if not all(map(is_tensor, parts)):
            kinds = " and ".join(sorted({type(part).__name__ for part in parts}))
            raise TypeError(
                f"concatenate: needs one library's arrays as tensors[i]{path}, got {kinds}"
            )
        return sys.modules["torch"].cat(parts)
    if not isinstance(first, _Nest):
        return concatenated("concatenate", parts)
    joined = [_concatenate([x[key] for x in parts], f"{path}[{key!r}]") for key in _keys(first)]
    return _like(first, joined)


def is_tensor(x: Any) -> bool:
    torch = sys.modules.get("torch")  # whoever holds a tensor has imported PyTorch
    return torch is not None and isinstance(x, torch.Tensor)


def _outline(x: Any, where: str) -> Any:
    """Returns what all the batches must have in common at one place."""
    if isinstance(x, _Nest):
        return set(x) if isinstance(x, Mapping) else len(x)
    if not (is_array(as_array(x)) or is_sparse(x) or is_tensor(x)):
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
    return (
        f"a {type(x).__name__} of {len(x)}" if isinstance(x, _Nest) else f"shape {tuple(x.shape)}"
    )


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
