"""Reads a snapshot whose format is not known, since any ``savefun`` may have written it."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from typing import Any

from chainerlite._io.state import Stored
from chainerlite.serializers import _archive, _hdf5
from chainerlite.serializers._npz import NpzDeserializer, load_npz
from chainerlite.serializers._safetensors import Tensors, load_safetensors

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def _loader_of(file: str | io.BytesIO) -> Any:
    with io.BytesIO(file.getvalue()) if isinstance(file, io.BytesIO) else open(file, "rb") as start:
        signature, following = start.read(8), start.read(1)
    if signature == _HDF5_SIGNATURE:
        return _hdf5.load_hdf5
    return load_safetensors if following == b"{" else load_npz  # a length, and then JSON


def load(file: str | io.BytesIO, obj: Any, path: str = "", refuse_unused: bool = False) -> None:
    if (loader := _loader_of(file)) is load_safetensors:
        NpzDeserializer(Tensors(file), path)._load_whole(obj, file, False, refuse_unused)
    else:
        loader(file, obj, path=path, refuse_unused=refuse_unused)


@contextlib.contextmanager
def reading(path: str) -> Iterator[Stored]:
    """Opens a file, to look at single entries."""
    if (loader := _loader_of(path)) is load_safetensors:
        yield Stored(NpzDeserializer(Tensors(path)), [], [])
    elif loader is _hdf5.load_hdf5:
        with _hdf5.opened(path) as deserializer:
            yield Stored(deserializer, [], [])
    else:
        with _archive.opened(path) as entries:
            yield Stored(NpzDeserializer(entries), [], [])
