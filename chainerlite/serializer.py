"""The protocol by which objects save and load themselves, whatever the file format."""

from __future__ import annotations

from typing import Any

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


def _load_optional(deserializer: Deserializer, key: str) -> Any:
    """Returns an entry as the array that was stored, or None if the file lacks it."""
    try:
        return deserializer(key, None)
    except KeyError:
        return None
