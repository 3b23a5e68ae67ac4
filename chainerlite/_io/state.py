"""How built-in objects hand over their state and take it back, and the adapter to ``serialize``.

A load first reads and checks everything, and only then changes anything. A user's own
``serialize`` does both at once, so each change can also be undone.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from chainerlite._io.undo import InMemory, back_up, on_failure, undone_on_failure
from chainerlite.backend._arrays import Array, copyto, is_array, to_host
from chainerlite.serializer import AbstractSerializer, Deserializer

State: TypeAlias = dict[str, Any]


class Json(NamedTuple):
    """A value that is stored as JSON text."""

    value: Any


class Stateful:
    def _state_to_save(self) -> State:
        """Returns the values by their keys in a file.

        A key that ends in a slash is that of a part: a further State, or an object that may have
        a ``serialize``. The part ``"/"`` adds its keys to this object's own.
        """
        return {}

    def _state_to_load(self, stored: Stored) -> State:
        """Returns the attributes that this object is to get. It changes nothing itself.

        A state that is made of parts alone needs no more than this, which has them loaded.
        """
        stored.load_parts(self._state_to_save())
        return {}

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves this object's state to ``serializer``, or loads it if that is a `Deserializer`."""
        if isinstance(serializer, InMemory):  # a load of ours can undo itself
            return
        if isinstance(serializer, Deserializer):
            stored = Stored(serializer, [], [])
            stored.assign(self, self._state_to_load(stored))
            with undone_on_failure():
                for change in stored._changes + stored._last:
                    change()
        else:
            _save(self._state_to_save(), serializer)


def has_stock_serialize(part: Any) -> bool:
    return getattr(part.serialize, "__func__", None) is Stateful.serialize


def extras(state: State) -> State:
    """Marks a part that Chainer does not save, for `Stored.extras` to find."""
    return {"saved": True, **state}


def _save(state: State, serializer: AbstractSerializer) -> None:
    for key, value in state.items():
        if not key.endswith("/"):
            is_json = isinstance(value, Json)
            serializer(key, json.dumps(value.value, default=as_builtin) if is_json else value)
            continue
        part = serializer if key == "/" else serializer[key[:-1]]
        if isinstance(value, dict):
            _save(value, part)
        elif hasattr(value, "serialize"):  # a trigger or an extension may be a plain function
            value.serialize(part)


def as_builtin(value: Any) -> Any:
    """Returns a NumPy scalar or array in the types that JSON knows."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"needs numbers, text, lists and dictionaries for JSON, got {value!r}")
    return value.tolist()


class Stored:
    """One part of a file that is being read, and the changes that the load is going to make.

    Reading a key that the file lacks raises KeyError, or in a load that is not strict gives the
    ``current`` value.
    """

    def __init__(self, source: Deserializer, changes: list[Any], last: list[Any]) -> None:
        self.source, self._changes, self._last = source, changes, last

    def through(self, source: Deserializer) -> Stored:
        return Stored(source, self._changes, self._last)

    def __getitem__(self, key: str) -> Stored:
        return self.through(self.source[key])

    def __contains__(self, key: str) -> bool:
        return self.source._holds(key)

    def extras(self, name: str = "_lite") -> Stored | None:
        return part if (part := self[name]).optional("saved", False) else None

    def naming(self, key: str) -> contextlib.AbstractContextManager[None]:
        """Returns a block whose errors are blamed on that entry."""
        return self.source._naming(key)

    def refuse(self, key: str, problem: str, kind: type[Exception] = ValueError) -> NoReturn:
        with self.naming(key):
            raise kind(problem)

    # Reading

    def read(self, key: str, current: Any) -> Any:
        """Returns an entry in the type and shape of ``current``, or as an array for None."""
        return self.source(key, np.array(to_host(current)) if is_array(current) else current)

    def optional(self, key: str, current: Any) -> Any:
        return self.read(key, current) if key in self else current

    def number(self, key: str, current: Any) -> Any:
        """Reads a number that may be None."""
        if key not in self:
            return self.read(key, current)
        if (found := self.read(key, None)) is None:
            return None
        if found.ndim or found.dtype.kind not in "biuf":
            self.refuse(key, f"needs a number, got {found.dtype} of shape {found.shape}")
        return found.item()

    def json(self, key: str, parse: Callable[[Any], Any], current: Any = None) -> Any:
        if not (text := self.read(key, "")):
            return current
        with self.naming(key):
            return parse(json.loads(text))

    def optional_json(self, key: str, parse: Callable[[Any], Any], current: Any = None) -> Any:
        return self.json(key, parse, current) if key in self else current

    # What is to change

    def load(self, part: Any) -> None:
        """Has an object loaded from here, if it has a ``serialize``."""
        if not hasattr(part, "serialize"):
            return
        if has_stock_serialize(part):
            owner = part.serialize.__self__  # the part may be a proxy
            self.assign(owner, owner._state_to_load(self))
        else:
            self._changes += [lambda: back_up(part), lambda: part.serialize(self.source)]

    def load_parts(self, state: State) -> None:
        """Has the parts of a State loaded, apart from `extras` that the file lacks."""
        if "saved" in state and not self.optional("saved", False):
            return
        for key, value in state.items():
            if key.endswith("/"):
                part = self if key == "/" else self[key[:-1]]
                (part.load_parts if isinstance(value, dict) else part.load)(value)

    def assign(self, owner: Any, attributes: State) -> None:
        def change() -> None:
            own = vars(owner)
            before = {name: own[name] for name in attributes if name in own}

            def undo() -> None:
                for name in attributes:
                    own.pop(name, None)
                own.update(before)

            on_failure(undo)
            own.update(attributes)

        self._changes.append(change)

    def in_place(self, key: str, current: Any) -> Any:
        """`read`, except that an array is returned itself, and is going to be overwritten."""
        found = self.read(key, current)
        if found is None or not is_array(current):
            return found
        waiting = [found]  # so that the old contents take its place in memory
        self._changes.append(lambda: _overwrite(current, waiting.pop()))
        return current

    def then(self, action: Callable[[], Any], undo: Callable[[], Any] | None = None) -> None:
        """Has something done once every object has its new attributes."""
        if undo is not None:
            self._changes.append(lambda: on_failure(undo))
        self._last.append(action)


def _overwrite(array: Array, contents: np.ndarray) -> None:
    before = np.array(to_host(array))
    copyto(array, contents)
    on_failure(lambda: copyto(array, before))
