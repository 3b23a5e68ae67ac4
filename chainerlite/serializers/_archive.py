"""The .npz container, read and written without pickles unless the caller asks for them.

Chainer stores None, the value of a parameter with no shape yet, as a pickled object array.
That is the one pickle that is always written, and it is recognised without being run.
"""

from __future__ import annotations

import contextlib
import functools
import io
import math
import pickletools
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from chainerlite._io.blame import blaming
from chainerlite.backend._arrays import Shape
from chainerlite.serializers._loading import (
    GREATEST_RATIO,
    Entries,
    UnreadableError,
    describe,
    is_none,
)

# What zipfile and NumPy raise for damaged bytes. RuntimeError covers "encrypted" and "unsupported".
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, TokenError, ValueError)
_reading = functools.partial(blaming, kinds=(*DAMAGE, OSError), into=(UnreadableError,))

# numpy.array(None). NumPy 2's own pickle names a module that Chainer's NumPy 1 lacks.
_PICKLED_NONE = b"\x80\x02cnumpy\narray\nN\x85R."
_NONE_ENDINGS = (
    ["GLOBAL", "NONE", "TUPLE1", "REDUCE", "STOP"],  # the above
    ["EMPTY_LIST", "NONE", "APPEND", "TUPLE", "BUILD", "STOP"],  # NumPy's
)
_NONE_BYTES = 1024  # several times what either takes
_HEADER_BYTES = 10_000  # NumPy refuses a longer header too, but only after reading it


def write(
    file: IO[bytes], arrays: Mapping[str, np.ndarray], compress: bool, allow_pickle: bool
) -> None:
    for key, array in arrays.items():
        if array.dtype.hasobject and not is_none(array) and not allow_pickle:
            raise TypeError(
                f"save_npz: {key!r} must hold numbers or text, got Python objects; "
                "allow_pickle=True stores them"
            )
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    key = ""
    try:
        with zipfile.ZipFile(file, "w", method) as archive:
            for key, array in arrays.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    if is_none(array):
                        npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(array))
                        member.write(_PICKLED_NONE)
                    else:
                        npy.write_array(member, array, allow_pickle=allow_pickle)
    except OSError as error:
        if error.strerror:
            error.strerror += f" at the key {key!r}"
        raise


def expect_bounded(archive: zipfile.ZipFile) -> None:
    """Refuses a zip that could expand by more than deflate does, or by much at one read."""
    for member in archive.infolist():
        # zipfile bounds what one read expands to only for these two, which NumPy and nnabla write.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            method = zipfile.compressor_names.get(member.compress_type, member.compress_type)  # type: ignore[attr-defined]
            raise ValueError(f"{member.filename!r} needs to be stored or deflated, got {method}")
    if sum(member.compress_size for member in archive.infolist()) > archive.start_dir:
        raise ValueError("its members overlap, or claim more bytes than it has")


@contextlib.contextmanager
def opened(file: Any, allow_pickle: bool = False) -> Iterator[Reader]:
    with contextlib.ExitStack() as stack:
        with _reading(f"load_npz: {describe(file)} is not a whole npz file: "):
            archive = stack.enter_context(zipfile.ZipFile(file))
            reader = Reader(archive, allow_pickle)
            for member in archive.infolist():
                # This compares the two copies of each name, or damage could hide an optional key.
                archive.open(member).close()
                if b"PK\x01\x02" in member.comment + member.extra:  # how the next entry starts
                    raise ValueError("a damaged length hides a part of its directory")
        yield reader


class Reader(Entries):
    def __init__(self, archive: zipfile.ZipFile, allow_pickle: bool) -> None:
        expect_bounded(archive)
        self._archive = archive
        self._allow_pickle = allow_pickle
        self._members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def declared(self, key: str) -> tuple[Shape, np.dtype]:
        info = self._members[key]
        with _reading(), self._archive.open(info) as member:
            shape, dtype = _read_header(member)
        most = min(info.file_size, info.compress_size * GREATEST_RATIO)
        if not dtype.hasobject and math.prod(shape) * max(dtype.itemsize, 1) > most:
            raise UnreadableError(f"it holds less data than its shape {shape} needs")
        return shape, dtype

    def __getitem__(self, key: str) -> np.ndarray:
        shape, dtype = self.declared(key)
        with _reading(), self._archive.open(self._members[key]) as member:
            if dtype.hasobject and shape == ():
                _read_header(member)
                if _pickles_none(member.read(_NONE_BYTES)):
                    return np.array(None)
            if self._allow_pickle or not dtype.hasobject:
                member.seek(0)
                return npy.read_array(member, allow_pickle=self._allow_pickle)
        raise ValueError(
            "it holds pickled Python objects, which are never loaded without allow_pickle=True"
        )


def _read_header(member: IO[bytes]) -> tuple[Shape, Any]:
    short = npy.read_magic(member) == (1, 0)
    length = member.read(2 if short else 4)
    if (size := int.from_bytes(length, "little")) > _HEADER_BYTES:
        raise ValueError(f"needs a header of up to {_HEADER_BYTES:,} bytes, got {size:,}")
    header = io.BytesIO(length + member.read(size))
    parse = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
    try:
        shape, _, dtype = parse(header)
    except (LookupError, MemoryError, OverflowError, SyntaxError, TypeError) as error:
        raise ValueError(f"its header is damaged: {error!r}") from None
    if not all(0 <= n < 2**63 for n in shape):
        raise ValueError(f"its header has the shape {shape}")
    return shape, dtype


def _pickles_none(data: bytes) -> bool:
    """Looks at a pickle's instructions, and runs none of them."""
    if len(data) == _NONE_BYTES:
        return False
    names = [op.name for op, _, _ in pickletools.genops(data)]
    names = [name for name in names if name not in ("BINPUT", "MEMOIZE")]
    return any(names[-len(ending) :] == ending for ending in _NONE_ENDINGS)
