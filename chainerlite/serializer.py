"""The protocol by which objects save and load themselves, whatever the file format."""

from __future__ import annotations

import contextlib
from typing import Any, Self

from chainerlite import _lazy

__all__ = ["AbstractSerializer", "Deserializer", "Serializer"]


class AbstractSerializer:
    """What an object's ``serialize`` method is given.

    That one method serves both directions: ``self.x = serializer("x", self.x)`` stores the
    value when saving and replaces it when loading.
    """

    def __getitem__(self, key: str) -> Self:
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

    def load(self, obj: Any) -> None:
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
