"""An object's state as plain numbers and lists, for checkpoints of other libraries."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from chainerlite._io.state import Stateful


class HasStateDict(Stateful):
    def state_dict(self) -> dict[str, Any]:
        """Returns the state as numbers, text and lists, which ``torch.load`` and JSON take."""
        return plain_state(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Loads ``state``, which `state_dict` returned. After an error, nothing has changed."""
        load_plain_state(self, state)


def plain_state(obj: Any) -> dict[str, Any]:
    from chainerlite.serializers._npz import serialize

    return {key: array.tolist() for key, array in serialize(obj).items()}


def load_plain_state(obj: Any, state: Mapping[str, Any]) -> None:
    from chainerlite.serializers._loading import EntryDeserializer

    if not isinstance(state, Mapping):
        raise TypeError(f"load_state_dict: needs a dictionary, got {type(state).__name__}")
    deserializer = EntryDeserializer(state, "", strict=True)
    deserializer._source = "the state"
    deserializer.load(obj)
