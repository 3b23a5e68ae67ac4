"""Serializers for NumPy's .npz format, with Chainer's keys."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from chainerlite._io.files import finding, replacing
from chainerlite.backend._arrays import to_host
from chainerlite.serializer import Serializer
from chainerlite.serializers import _archive
from chainerlite.serializers._foreign import as_serializable
from chainerlite.serializers._loading import EntryDeserializer, Keys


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


def serialize(obj: Any) -> dict[str, np.ndarray]:
    """Returns the entries that saving ``obj`` would write. Its arrays are not copied."""
    serializer = DictionarySerializer()
    serializer.save(obj)
    return serializer.target


def save_with(call: str, serializer: Serializer, obj: Any) -> None:
    """Saves an object, or the dictionary of its entries that a snapshot's writer gets."""
    if isinstance(obj, dict):
        for key, value in obj.items():
            serializer(key, value)
    else:
        serializer.save(as_serializable(call, obj))


class NpzDeserializer(EntryDeserializer):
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
        if isinstance(npz, np.lib.npyio.NpzFile) and npz.zip is not None:
            npz = _archive.Reader(npz.zip, npz.allow_pickle)  # which can read Chainer's None
        super().__init__(npz, path, strict, ignore_names)


def save_npz(file: Any, obj: Any, compression: bool = True, *, allow_pickle: bool = False) -> None:
    """Saves a link, an optimizer, a summary or a trainer to a path or a binary file object.

    The path is used as given, with no suffix added, and is replaced whole or not at all.
    """
    save_with("save_npz", serializer := DictionarySerializer(), obj)
    with replacing(file, durable=True) as opened:
        _archive.write(opened, serializer.target, compression, allow_pickle)


def load_npz(
    file: Any,
    obj: Any,
    path: str = "",
    strict: bool = True,
    ignore_names: Any = None,
    *,
    list_keys: bool = False,
    refuse_unused: bool = False,
    allow_pickle: bool = False,
) -> Keys | None:
    """Loads what `save_npz` or Chainer wrote into ``obj``, which a failure leaves as it was.

    ``path``, ``strict`` and ``ignore_names`` are those of `NpzDeserializer`.

    Args:
        list_keys: Return the lists ``(missing, unused)`` of the keys that found no partner.
        refuse_unused: Raise ValueError if the file has keys under ``path`` that ``obj`` lacks.
        allow_pickle: Unpickle entries that hold Python objects, which can run any code.
    """
    obj = as_serializable("load_npz", obj)
    with finding(file), _archive.opened(file, allow_pickle) as entries:
        deserializer = NpzDeserializer(entries, path, strict, ignore_names)
        return deserializer._load_whole(obj, file, list_keys, refuse_unused)
