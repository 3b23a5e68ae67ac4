"""Rolls back a load that fails half-way, through the object's own ``serialize`` method."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from chainerlite.backend._arrays import copyto, is_array, to_host
from chainerlite.serializer import AbstractSerializer, Deserializer, Serializer

_IS_WHOLE = "\0"  # a key that no object has


class _InMemory(AbstractSerializer):
    _in_memory = True

    def __init__(self, values: dict[str, Any], path: str = "") -> None:
        self._values = values
        self._path = path

    def __getitem__(self, key: str) -> Self:
        return type(self)(self._values, f"{self._path}{key}/")


class _Backup(_InMemory, Serializer):
    def __call__(self, key: str, value: Any) -> Any:
        self._values[self._path + key] = (
            value,
            np.array(to_host(value)) if is_array(value) else None,
        )
        return value


class _Undo(_InMemory, Deserializer):
    """Hands back the very objects that `_Backup` saw, with the contents that they had."""

    _undoing = True

    def _holds(self, key: str) -> bool:
        return self._path + key in self._values

    def __call__(self, key: str, value: Any) -> Any:
        unknown = None if self._values[_IS_WHOLE] else value
        value, contents = self._values.get(self._path + key, (unknown, None))
        if contents is not None:
            copyto(value, contents)
        return value


@contextlib.contextmanager
def undone_on_failure(obj: Any) -> Iterator[None]:
    values: dict[str, Any] = {_IS_WHOLE: False}
    # An object may have nothing to save before its first load. What came before it is still kept.
    with contextlib.suppress(Exception):
        _Backup(values).save(obj)
        values[_IS_WHOLE] = True
    try:
        yield
    except BaseException:
        with contextlib.suppress(*() if values[_IS_WHOLE] else (Exception,)):
            _Undo(values).load(obj)
        raise
