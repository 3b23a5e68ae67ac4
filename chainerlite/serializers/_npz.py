"""Serializers for NumPy's .npz format, with Chainer's keys."""

from __future__ import annotations

import contextlib
import copy
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from tokenize import TokenError
from typing import Any, Self

import numpy as np

from chainerlite.backend._arrays import Array, copyto, is_array, to_host
from chainerlite.serializer import Deserializer, Serializer
from chainerlite.serializers import _archive
from chainerlite.serializers._undo import undone_on_failure
from chainerlite.utils._files import replacing

# What zipfile and NumPy raise for damaged bytes. RuntimeError covers "encrypted" and "unsupported".
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, TokenError, ValueError)


class DictionarySerializer(Serializer):
    """Collects an object's values in ``target``, a flat dictionary of NumPy arrays."""

    def __init__(self, target: dict[str, Any] | None = None, path: str = "") -> None:
        self.target = {} if target is None else target
        self.path = path

    def __getitem__(self, key: str) -> Self:
        return type(self)(self.target, f"{self.path}{key.strip('/')}/")

    def __call__(self, key: str, value: Any) -> Any:
        self.target[self.path + key.lstrip("/")] = np.asarray(to_host(value))
        return value


class NpzDeserializer(Deserializer):
    """Loads values from ``npz``, a mapping of arrays such as ``numpy.load`` returns.

    Args:
        path: A prefix of the keys, to load a part of what was saved.
        strict: Raise KeyError for a value that is missing, and not leave it as it is.
        ignore_names: Keys to leave as they are: a string, a predicate, or a list of those.
    """

    _source = "the npz file"

    def __init__(
        self, npz: Mapping[str, Any], path: str = "", strict: bool = True, ignore_names: Any = None
    ) -> None:
        self.npz = npz
        self.path = path
        self.strict = strict
        self.ignore_names = [] if ignore_names is None else ignore_names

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

    def __call__(self, key: str, value: Any) -> Any:
        key = self.path + key.lstrip("/")
        if self._ignores(key) or (key not in self.npz and not self.strict):
            return value
        if key not in self.npz:
            known = ", ".join(sorted(self.npz)[:4]) + ", ..." * (len(self.npz) > 4)
            raise KeyError(f"{self._source} has no {key!r}; its keys are {known or 'none'}")
        with self._naming(key):
            if is_array(value) and isinstance(self.npz, _archive.Reader):
                _expect_shape(value, self.npz.declared_shape(key))  # before reading what is huge
            stored = np.asarray(self.npz[key])
            return None if _archive.is_none(stored) else _loaded(value, stored)

    @contextlib.contextmanager
    def _naming(self, key: str) -> Iterator[None]:
        try:
            yield
        except (*_DAMAGE, OSError, TypeError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"cannot load {key!r} from {self._source}: {error}") from None


def _expect_shape(value: Array, shape: tuple[int, ...] | None) -> None:
    if shape is not None and shape != np.shape(value):
        raise ValueError(f"needs shape {np.shape(value)}, got {shape}")


def _loaded(value: Any, stored: np.ndarray) -> Any:
    """Returns what was stored, in the type of ``value``."""
    if value is None:
        return stored
    if isinstance(value, list | tuple) and stored.ndim:
        return type(value)(stored.tolist())
    _expect_shape(value, stored.shape)
    if is_array(value):
        copyto(value, stored)
        return value
    if (stored.dtype.kind in "US") != isinstance(value, str | bytes):
        raise TypeError(f"needs a {type(value).__name__}, got {stored.dtype}")
    item = stored.item()
    # A counter that starts as the integer 0 may have become a float by the time it was saved.
    return item if isinstance(value, int) and isinstance(item, float) else type(value)(item)


def save_npz(file: Any, obj: Any, compression: bool = True) -> None:
    """Saves a link, an optimizer, a summary or a trainer to a path or a binary file object.

    The path is used as given, with no suffix added, and is replaced whole or not at all.
    """
    serializer = DictionarySerializer()
    if isinstance(obj, dict):
        for key, value in obj.items():
            serializer(key, value)
    else:
        serializer.save(_serializable("save_npz", obj))
    with replacing(file) if _is_path(file) else contextlib.nullcontext(file) as opened:
        _archive.write(opened, serializer.target, compression)


def load_npz(
    file: Any, obj: Any, path: str = "", strict: bool = True, ignore_names: Any = None
) -> None:
    """Loads what `save_npz` or Chainer wrote into ``obj``, which a failure leaves as it was.

    The other arguments are those of `NpzDeserializer`. Nothing in the file is unpickled.
    """
    _serializable("load_npz", obj)
    source = repr(os.fspath(file) if _is_path(file) else getattr(file, "name", "the file object"))
    try:
        archive = zipfile.ZipFile(file)
    except _DAMAGE as error:
        raise ValueError(f"load_npz: {source} is not a whole npz file: {error}") from None
    with archive, undone_on_failure(obj):
        deserializer = NpzDeserializer(_archive.Reader(archive), path, strict, ignore_names)
        deserializer._source = source
        deserializer.load(obj)


def _is_path(file: Any) -> bool:
    return isinstance(file, str | os.PathLike)


def _serializable(call: str, obj: Any) -> Any:
    if not hasattr(obj, "serialize"):
        raise TypeError(
            f"{call}: needs a file and then an object with a serialize method, "
            f"got {type(obj).__name__} for the object"
        )
    return obj
