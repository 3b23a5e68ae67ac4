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
    """Collects an object's values in a flat dictionary of NumPy arrays.

    Args:
        target: The dictionary to fill, which becomes the attribute ``target``. None makes a new
            one.
        path: A prefix for every key, such as ``"model/"``.
    """

    def __init__(self, target: dict[str, Any] | None = None, path: str = "") -> None:
        self.target = {} if target is None else target
        self.path = path

    def __getitem__(self, key: str) -> Self:
        return type(self)(self.target, f"{self.path}{key.strip('/')}/")

    def __call__(self, key: str, value: Any) -> Any:
        self.target[self.path + key.lstrip("/")] = np.asarray(to_host(value))
        return value


def serialize(obj: Any) -> dict[str, np.ndarray]:
    """Returns the entries that saving ``obj`` would write, as a dictionary of NumPy arrays.

    Arrays on the CPU are not copied, so they change as training goes on.

    >>> sorted(chainer.serializers.serialize(L.Linear(3, 2)))
    ['W', 'b']
    """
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
    """Loads an object's values from a mapping of arrays. `load_npz` does that for a file.

    Args:
        npz: What ``numpy.load`` or `serialize` returned.
        path: A prefix of the file's keys, such as ``"predictor/"``, to load a part of what was
            saved.
        strict: Raise KeyError for a value that the file lacks. Otherwise it stays as it is.
        ignore_names: Keys whose values are to stay as they are: a key, a function that takes a key
            and returns True for those, or a list of both. These keys include ``path``.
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
    """Saves an object as an npz file, which is a zip of NumPy arrays.

    A number or text is stored as an array with no axes, and the zip has a checksum for each entry.
    None, the value of a parameter with no shape yet, is a small pickle that `load_npz` recognises
    without running it.

    The file is written under a temporary name, synced and renamed, so a kill or a full disk leaves
    the old file or the new one. The next run removes a leftover ``*.chainerlite-tmp``. A
    write-protected file is not replaced, and a private one stays private.

    Args:
        file: A path, to which no suffix is added, or a binary file object.
        obj: A link, an optimizer, a summary, a trainer, or anything else with a ``serialize``
            method. A dictionary of arrays, or an object with PyTorch's ``state_dict`` and
            ``load_state_dict``, will also do.
        compression: Deflate the arrays, which makes the file smaller and the saving slower.
        allow_pickle: Pickle values that hold Python objects. Otherwise they are a TypeError.

    >>> chainer.serializers.save_npz("layer.npz", L.Linear(3, 2))
    >>> with np.load("layer.npz") as arrays:
    ...     sorted(arrays), arrays["W"].shape
    (['W', 'b'], (2, 3))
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
    """Loads an npz file that `save_npz` or Chainer wrote into an object that you have built.

    Arrays are overwritten in place, and keep their dtype and device. A parameter with no shape yet
    takes that in the file. If the load fails, the error names the file and the key, and the object
    is left as it was. If no key matches in a load that is not strict, there is a warning.

    An entry is refused if it claims over 1,100 times the bytes that it takes, is neither stored nor
    deflated, or has a header of over 10,000 bytes.

    Args:
        file: A path or a binary file object.
        obj: A link, an optimizer, a trainer, or whatever other kind of object was saved.
        path: A prefix of the file's keys, such as ``"predictor/"``, to load a part of what was
            saved.
        strict: Raise KeyError for a value that the file lacks. Otherwise it stays as it is.
        ignore_names: Keys whose values are to stay as they are: a key, a function that takes a key
            and returns True for those, or a list of both. These keys include ``path``.
        list_keys: Return the keys that found no partner.
        refuse_unused: Raise ValueError if the file has keys under ``path`` that ``obj`` does not
            use.
        allow_pickle: Unpickle entries that hold Python objects, which can run any code.

    Returns:
        None, or with ``list_keys`` a named tuple of two lists: the keys that are ``missing`` from
            the file, and those in it that were ``unused``.

    >>> chainer.serializers.save_npz("model.npz", L.Classifier(L.Linear(3, 2)))
    >>> layer = L.Linear(None, 2)
    >>> chainer.serializers.load_npz("model.npz", layer, path="predictor/")
    >>> layer.W.shape
    (2, 3)
    """
    obj = as_serializable("load_npz", obj)
    with finding(file), _archive.opened(file, allow_pickle) as entries:
        deserializer = NpzDeserializer(entries, path, strict, ignore_names)
        return deserializer._load_whole(obj, file, list_keys, refuse_unused)
