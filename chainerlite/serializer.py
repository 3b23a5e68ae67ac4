"""The protocol by which objects save and load themselves, whatever the file format."""

from __future__ import annotations

import contextlib
from typing import Any, Self

from chainerlite import _lazy

__all__ = ["AbstractSerializer", "Deserializer", "Serializer"]


class AbstractSerializer:
    """The base of what an object's ``serialize`` method is given, to save or to load itself.

    That one method serves both directions: ``self.x = serializer("x", self.x)`` stores the value
    when saving, and replaces it when loading. ``part.serialize(serializer["name"])`` does the same
    for a part, whose keys get ``name/`` in front.

    >>> class Counter:
    ...     count = 3
    ...     def serialize(self, serializer):
    ...         self.count = serializer("count", self.count)
    >>> chainer.serializers.serialize(Counter())
    {'count': array(3)}
    """

    def __getitem__(self, key: str) -> Self:
        """Returns the serializer for a part, whose keys get ``key/`` in front."""
        raise NotImplementedError

    def __call__(self, key: str, value: Any) -> Any:
        """Saves or loads one value, and returns what the object should then hold.

        Args:
            key: The name of the entry.
            value: An array, a number, text or None. In loading, an array is overwritten in place,
                and a number or text says which type to return. None returns the stored array.
        """
        raise NotImplementedError


class Serializer(AbstractSerializer):
    """The base of serializers that save, such as `DictionarySerializer`."""

    def save(self, obj: Any) -> None:
        """Saves ``obj``, by calling its ``serialize`` method with this serializer."""
        obj.serialize(self)


class Deserializer(AbstractSerializer):
    """The base of serializers that load, such as `NpzDeserializer`.

    A ``serialize`` method can tell that it is loading by ``isinstance(serializer, Deserializer)``.
    """

    def load(self, obj: Any) -> None:
        """Loads ``obj``, by calling its ``serialize`` method with this deserializer."""
        obj.serialize(self)

    def _holds(self, key: str) -> bool:
        """Says whether there is an entry to load."""
        try:
            return self(key, None) is not None
        except KeyError:
            return False

    def _naming(self, key: str) -> contextlib.AbstractContextManager[None]:
        """Returns a block whose errors are blamed on that entry."""
        return contextlib.nullcontext()


__getattr__ = _lazy.with_fallback(__name__)
