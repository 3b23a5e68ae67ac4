"""What loading is in every format: checks before reading, errors that name the file, undoing."""

from __future__ import annotations

import contextlib
import copy
import math
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from chainerlite._io.blame import blaming
from chainerlite._io.files import is_path
from chainerlite._io.undo import back_up, undone_on_failure
from chainerlite.backend._arrays import Shape, copyto, is_array
from chainerlite.serializer import Deserializer

# Deflate packs at most 1,032 bytes into one, so an entry that claims more than this is damaged.
GREATEST_RATIO = 1100
_MOST_EMPTY = 1_000_000  # in a list. They take no room in a file, so its size does not bound them
_TEXT = "US"
_MISFITS = ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError


class UnreadableError(ValueError):
    """The bytes of a file are damaged, as opposed to their not fitting the object."""


class Keys(NamedTuple):
    """The keys that the object asked for in vain, and those of the file that it did not ask for."""

    missing: list[str]
    unused: list[str]


class Entries(Mapping[str, np.ndarray]):
    """The arrays of an open file, each read when it is asked for."""

    def declared(self, key: str) -> tuple[Shape, np.dtype]:
        """Returns the shape and dtype of an entry, without reading its data."""
        raise NotImplementedError


class EntryDeserializer(Deserializer):
    """Loads from a flat mapping of arrays."""

    _source = "the file"

    def __init__(
        self, entries: Mapping[str, Any], path: str, strict: bool, ignore_names: Any = None
    ) -> None:
        self._entries = entries
        self.path = path
        self.strict = strict
        self.ignore_names = [] if ignore_names is None else ignore_names
        self._found: dict[str, bool] = {}  # for each key that was asked for; the parts share it

    def __getitem__(self, key: str) -> Self:
        part = copy.copy(self)
        part.path = f"{self.path}{key.strip('/')}/"
        return part

    def _ignores(self, key: str) -> bool:
        names = self.ignore_names
        for name in names if isinstance(names, list | tuple) else [names]:
            if not isinstance(name, str) and not callable(name):
                raise ValueError(f"ignore_names must hold strings or callables, got {name!r}")
            if name == key if isinstance(name, str) else name(key):
                return True
        return False

    def _in_file(self, key: str) -> str | None:
        """Returns the key of the entry, or None for a value that is to stay as it is."""
        return None if self._ignores(whole := self.path + key.lstrip("/")) else whole

    def _read(self, key: str, whole: str) -> np.ndarray:
        return np.asarray(self._entries[whole])

    def _holds(self, key: str) -> bool:
        whole = self._in_file(key)
        with self._naming(key):
            return whole is not None and whole in self._entries

    def __call__(self, key: str, value: Any) -> Any:
        if (whole := self._in_file(key)) is None:
            return value
        self._found[whole] = self._holds(key)
        if not self._found[whole]:
            if self.strict:
                with self._naming(key):
                    known, cure = _some(self._entries), _cure_for_missing(whole, self._entries)
                raise KeyError(f"{self._source} has no {whole!r}; its keys are {known}{cure}")
            return value
        with self._naming(key):
            if isinstance(self._entries, Entries):
                _expect_fit(value, *self._entries.declared(whole))  # before reading what is huge
            stored = self._read(key, whole)
            return None if is_none(stored) else _loaded(value, stored)

    def _shown(self, key: str) -> str:
        return repr(self.path + key.lstrip("/"))

    def _naming(self, key: str) -> contextlib.AbstractContextManager[None]:
        place = f"cannot load {self._shown(key)} from {self._source}: "
        return blaming(place, kinds=_MISFITS, into=(UnreadableError, TypeError, ValueError))

    def _load_whole(self, obj: Any, file: Any, list_keys: bool, refuse_unused: bool) -> Keys | None:
        """Loads all of ``obj``, or raises and leaves it as it was."""
        self._source = describe(file)
        with undone_on_failure():
            back_up(obj)
            try:
                self.load(obj)
            except Exception as error:
                if self._found and self._source not in str(error):
                    error.add_note(f"It came after {list(self._found)[-1]!r} of {self._source}.")
                raise
            keys = self._unmatched() if list_keys or refuse_unused else None
            if keys and keys.unused and refuse_unused:
                raise ValueError(
                    f"{self._source} has keys that this {type(obj).__name__} does not use: "
                    + _some(keys.unused)
                )
        if self._found and not any(self._found.values()):
            warnings.warn(
                f"nothing was loaded from {self._source}: needs keys such as "
                f"{_some(self._found)}, got {_some(self._entries)}",
                stacklevel=3,
            )
        return keys if list_keys else None

    def _unmatched(self) -> Keys:
        missing = [key for key, found in self._found.items() if not found]
        unused = [
            key
            for key in self._entries
            if key.startswith(self.path) and key not in self._found and not self._ignores(key)
        ]
        return Keys(*(sorted(k for k in keys if "_lite" not in k) for keys in (missing, unused)))


def _cure_for_missing(key: str, keys: Iterable[str]) -> str:
    """The usual cause is that the file is of a larger object, or of a part of this one."""
    if above := [each.removesuffix(key) for each in keys if each.endswith(f"/{key}")]:
        return f"; to load a part of it, put {min(above, key=len)!r} at the start of path="
    if below := [key.removesuffix(f"/{each}") for each in keys if key.endswith(f"/{each}")]:
        return f"; load it into the part {min(below, key=len)!r} alone"
    if key.startswith("updater/") and not any(each.startswith("updater/") for each in keys):
        return "; it is no snapshot of a Trainer, so load it into the model, or name a snapshot"
    return "; strict=False leaves what the file lacks as it is"


def _some(keys: Any) -> str:
    names = sorted(keys)
    return ", ".join(names[:4]) + ", ..." * (len(names) > 4) or "none"


def is_none(array: np.ndarray) -> bool:
    return array.dtype == object and array.shape == () and array[()] is None


def _expect_fit(value: Any, shape: Shape, dtype: np.dtype) -> None:
    if value is None or (dtype.hasobject and shape == ()):
        return
    if isinstance(value, list | tuple) and shape:
        is_empty = not (math.prod(shape) and dtype.itemsize)
        if is_empty and math.prod(filter(None, shape)) > _MOST_EMPTY:
            raise ValueError(f"needs at most {_MOST_EMPTY:,} empty items, got shape {shape}")
        return
    if shape != (needed := () if isinstance(value, str) else np.shape(value)):
        raise ValueError(f"needs shape {needed}, got {shape}")
    is_text = value.dtype.kind in _TEXT if is_array(value) else isinstance(value, str | bytes)
    is_record = (is_array(value) or isinstance(value, np.void)) and value.dtype.kind == "V"
    if (dtype.kind in _TEXT) != is_text or (dtype.kind == "V") != is_record:
        raise TypeError(f"needs {getattr(value, 'dtype', type(value).__name__)}, got {dtype}")


def _loaded(value: Any, stored: np.ndarray) -> Any:
    """Returns what was stored, in the type of ``value``."""
    _expect_fit(value, stored.shape, stored.dtype)
    if value is None:
        return stored
    if isinstance(value, list | tuple) and stored.ndim:
        return type(value)(stored.tolist())
    if is_array(value):
        copyto(value, stored)
        return value
    if isinstance(value, np.generic) and value.dtype.kind == stored.dtype.kind in "VMm":
        return stored[()]  # item() would lose its fields or its unit
    item = stored.item()
    if isinstance(value, str) and isinstance(item, bytes):
        return item.decode()
    # A counter that starts as the integer 0 may have become a float by the time it was saved.
    as_it_is = stored.dtype.hasobject or (isinstance(value, int) and isinstance(item, float))
    return item if as_it_is else type(value)(item)


def describe(file: Any) -> str:
    """Returns how messages name a path or a file object."""
    name = os.fspath(file) if is_path(file) else getattr(file, "name", None)
    return repr(name) if isinstance(name, str) else "the file object"
