"""Takes back what a load has changed, if it fails before its end."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from chainerlite.backend._arrays import copyto, is_array, to_host
from chainerlite.serializer import AbstractSerializer, Deserializer, Serializer

_undos: ContextVar[list[Callable[[], Any]]] = ContextVar("undos")


@contextlib.contextmanager
def undone_on_failure() -> Iterator[None]:
    """A block whose loads are all undone if it raises, or if a block round it does."""
    outer = _undos.get([])
    undos: list[Callable[[], Any]] = []
    token = _undos.set(undos)
    try:
        yield
    except BaseException:
        for undo in reversed(undos):
            undo()
        raise
    finally:
        _undos.reset(token)
    outer += undos


def on_failure(undo: Callable[[], Any]) -> None:
    _undos.get().append(undo)


def back_up(obj: Any) -> None:
    """Has a user's ``serialize`` save to memory now, and load from there after a failure."""
    values: dict[str, Any] = {}
    is_whole = False
    # An object may have nothing to save before its first load. What came before that is still kept.
    with contextlib.suppress(Exception):
        _Backup(values).save(obj)
        is_whole = True

    def undo() -> None:
        with contextlib.suppress(*() if is_whole else (Exception,)):
            _Undo(values, is_whole).load(obj)

    on_failure(undo)


class InMemory(AbstractSerializer):
    def __init__(self, values: dict[str, Any], is_whole: bool = False, path: str = "") -> None:
        self._values, self._is_whole, self._path = values, is_whole, path

    def __getitem__(self, key: str) -> Self:
        return type(self)(self._values, self._is_whole, f"{self._path}{key}/")


class _Backup(InMemory, Serializer):
    def __call__(self, key: str, value: Any) -> Any:
        contents = np.array(to_host(value)) if is_array(value) else None
        self._values[self._path + key] = value, contents
        return value


class _Undo(InMemory, Deserializer):
    """Hands back the very objects that `_Backup` saw, with the contents that they had."""

    def __call__(self, key: str, value: Any) -> Any:
        unknown = None if self._is_whole else value
        value, contents = self._values.get(self._path + key, (unknown, None))
        if contents is not None:
            copyto(value, contents)
        return value
