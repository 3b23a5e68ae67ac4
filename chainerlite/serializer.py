"""The protocol by which objects save and load themselves, whatever the file format."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from typing import Any

from chainerlite import _lazy

__all__ = ["AbstractSerializer", "Deserializer", "Serializer"]


class AbstractSerializer:
    """What an object's ``serialize`` method is given.

    That one method serves both directions: ``self.x = serializer("x", self.x)`` stores the
    value when saving and replaces it when loading.
    """

    def __getitem__(self, key: str) -> Any:
        """Returns the serializer for a part, whose keys get ``key/`` in front."""
        raise NotImplementedError

    def __call__(self, key: str, value: Any) -> Any:
        """Saves or loads one value, and returns it. An array is loaded in place."""
        raise NotImplementedError


class Serializer(AbstractSerializer):
    """A serializer that saves."""

    def save(self, obj: Any) -> None:
        obj.serialize(self)


class Deserializer(AbstractSerializer):
    """A serializer that loads."""

    # True while a failed load is being undone. What was unset before it must be unset again.
    _undoing = False

    def load(self, obj: Any) -> None:
        obj.serialize(self)

    def _holds(self, key: str) -> bool:
        """Says whether there is an entry to load."""
        return _load_optional(self, key) is not None


def _load_optional(deserializer: Deserializer, key: str) -> Any:
    """Returns an entry as the array that was stored, or None if the file lacks it."""
    try:
        return deserializer(key, None)
    except KeyError:
        return None


def _lacks(serializer: Any, key: str) -> bool:
    """Says whether this is a load from a file without that entry, as Chainer's lack ours."""
    return isinstance(serializer, Deserializer) and not serializer._holds(key)


def _naming(serializer: Any, key: str) -> contextlib.AbstractContextManager[None]:
    """Returns a block whose errors are blamed on that entry, if it is being read from a file."""
    return serializer._naming(key) if hasattr(serializer, "_naming") else contextlib.nullcontext()


def _is_in_memory(serializer: Any) -> bool:
    """Says whether it is of the pair that undoes a failed load, which hand back any object."""
    return getattr(serializer, "_in_memory", False)


def _extras(serializer: Any, name: str = "_lite") -> Any:
    """Returns the serializer for state that Chainer does not save, or None if the file lacks it."""
    if _lacks(part := serializer[name], "saved"):
        return None
    part("saved", True)
    return part


def _serialize_part(part: Any, serializer: Any) -> None:
    """Saves or loads a trigger, an extension or a sampler, which may be a plain function."""
    if hasattr(part, "serialize"):
        part.serialize(serializer)


def _serialize_number(serializer: Any, key: str, value: Any) -> Any:
    """Saves or loads a number that may be None."""
    if not isinstance(serializer, Deserializer) or serializer._undoing:
        return serializer(key, value)
    if _lacks(serializer, key):
        return serializer(key, value)  # an error, unless the load is not strict
    stored = serializer(key, None)
    with _naming(serializer, key):
        if stored is not None and (stored.ndim or stored.dtype.kind not in "biuf"):
            raise ValueError(f"needs a number, got {stored.dtype} of shape {stored.shape}")
    return None if stored is None else stored.item()


def _serialize_json(serializer: Any, key: str, value: Any, restore: Callable[[Any], Any]) -> None:
    """Saves ``value`` as JSON text, or calls ``restore`` with what was saved."""
    if not isinstance(serializer, Deserializer):
        serializer(key, json.dumps(value, default=_as_builtin))
    elif text := serializer(key, ""):
        with _naming(serializer, key):
            restore(json.loads(text))


def _as_builtin(value: Any) -> Any:
    """Returns a NumPy scalar or array in the types that JSON knows."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"needs numbers, text, lists and dictionaries for JSON, got {value!r}")
    return value.tolist()


_lazy.serve(globals())
