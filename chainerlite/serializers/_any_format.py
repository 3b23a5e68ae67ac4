"""Reads a snapshot whose format is not known, since any ``savefun`` may have written it."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from typing import Any

from chainerlite._io.state import Stored
from chainerlite.serializers import _archive, _hdf5
from chainerlite.serializers._npz import NpzDeserializer, load_npz

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def _is_hdf5(file: str | io.BytesIO) -> bool:
    with io.BytesIO(file.getvalue()) if isinstance(file, io.BytesIO) else open(file, "rb") as start:
        return start.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE


def load(file: str | io.BytesIO, obj: Any, path: str = "") -> None:
    (_hdf5.load_hdf5 if _is_hdf5(file) else load_npz)(file, obj, path=path)


@contextlib.contextmanager
def reading(path: str) -> Iterator[Stored]:
    """Opens a file, to look at single entries."""
    if _is_hdf5(path):
        with _hdf5.opened(path) as deserializer:
            yield Stored(deserializer, [], [])
    else:
        with _archive.opened(path) as entries:
            yield Stored(NpzDeserializer(entries), [], [])
