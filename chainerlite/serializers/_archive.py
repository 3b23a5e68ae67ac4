"""The .npz container, read and written without ever unpickling.

Chainer stores None, the value of a parameter with no shape yet, as a pickled object array.
That is the one pickle that is written or recognised.
"""

from __future__ import annotations

import math
import pickletools
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from chainerlite.backend._arrays import Shape

# numpy.array(None). NumPy 2's own pickle names a module that Chainer's NumPy 1 lacks.
_PICKLED_NONE = b"\x80\x02cnumpy\narray\nN\x85R."
_NONE_ENDINGS = (
    ["GLOBAL", "NONE", "TUPLE1", "REDUCE", "STOP"],  # the above
    ["EMPTY_LIST", "NONE", "APPEND", "TUPLE", "BUILD", "STOP"],  # NumPy's
)
_NONE_BYTES = 1024  # several times what either takes


def is_none(array: np.ndarray) -> bool:
    return array.dtype == object and array.shape == () and array[()] is None


def write(file: IO[bytes], arrays: Mapping[str, np.ndarray], compress: bool) -> None:
    for key, array in arrays.items():
        if array.dtype.hasobject and not is_none(array):
            raise TypeError(f"save_npz: {key!r} must hold numbers or text, got Python objects")
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(file, "w", method) as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                if is_none(array):
                    npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(array))
                    member.write(_PICKLED_NONE)
                else:
                    npy.write_array(member, array, allow_pickle=False)


class Reader(Mapping[str, np.ndarray]):
    """The arrays of an open archive, each read when it is asked for."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def declared_shape(self, key: str) -> Shape | None:
        """Returns an entry's shape, or None for a pickle, without reading its data."""
        with self._archive.open(self._members[key]) as member:
            shape, dtype = _read_header(member)
        return None if dtype.hasobject else shape

    def __getitem__(self, key: str) -> np.ndarray:
        with self._archive.open(self._members[key]) as member:
            shape, dtype = _read_header(member)
            if dtype.hasobject:
                if shape != () or not _pickles_none(member.read(_NONE_BYTES)):
                    raise ValueError("it holds pickled Python objects, which are never loaded")
                return np.array(None)
            if math.prod(shape) * dtype.itemsize > self._members[key].file_size:
                raise ValueError(f"it holds less data than its shape {shape} needs")
            member.seek(0)
            return npy.read_array(member, allow_pickle=False)


def _read_header(member: IO[bytes]) -> tuple[Shape, Any]:
    short = npy.read_magic(member) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(member)
    return shape, dtype


def _pickles_none(data: bytes) -> bool:
    """Looks at a pickle's instructions, and runs none of them."""
    names = [op.name for op, _, _ in pickletools.genops(data)]
    names = [name for name in names if name not in ("BINPUT", "MEMOIZE")]
    return any(names[-len(ending) :] == ending for ending in _NONE_ENDINGS)
