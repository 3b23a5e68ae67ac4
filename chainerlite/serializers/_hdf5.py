"""Serializers for HDF5, with a group for each part and a dataset for each value, as in Chainer."""

from __future__ import annotations

import contextlib
import io
import math
import zlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from chainerlite.backend._arrays import Shape, to_host
from chainerlite.serializer import Serializer
from chainerlite.serializers._loading import (
    GREATEST_RATIO,
    Entries,
    EntryDeserializer,
    Keys,
    UnreadableError,
    describe,
    expect_serializable,
    is_none,
)
from chainerlite.serializers._npz import save_with
from chainerlite.utils._files import finding, replacing

_CHECKSUM = "_lite_crc32"
_SMALL = 1 << 24  # bytes that may be allocated with nothing in the file to show for them


def _h5py() -> Any:
    import h5py

    return h5py


class HDF5Serializer(Serializer):
    """Writes an object's values into an ``h5py.Group``. ``compression`` is gzip's level or None."""

    def __init__(self, group: Any, compression: int | None = 4) -> None:
        self.group = group
        self.compression = compression

    def __getitem__(self, key: str) -> Self:
        return type(self)(self.group.require_group(key.strip("/")), self.compression)

    def __call__(self, key: str, value: Any) -> Any:
        key, array = key.lstrip("/"), np.asarray(to_host(value))
        options = {}
        if is_none(array):
            array = _h5py().Empty("f")
        elif array.dtype.hasobject:
            whole = f"{self.group.name}/{key}".lstrip("/")
            raise TypeError(f"save_hdf5: {whole!r} must hold numbers or text, got Python objects")
        elif array.dtype.kind in "UMm":  # h5py gives HDF5's own strings to Chainer as bytes
            array = array.astype(_h5py().opaque_dtype(array.dtype))
        elif array.size > 1:
            options = {"compression": self.compression, "fletcher32": True}
        if isinstance(self.group.get(key), _h5py().Dataset):
            del self.group[key]
        dataset = self.group.create_dataset(key, data=array, **options)
        if dataset.shape is not None and not options:  # HDF5's own checksum needs chunks
            dataset.attrs[_CHECKSUM] = zlib.crc32(array.tobytes())
        return value


class Reader(Entries):
    """The datasets below a group. It never follows a reference out of the file."""

    def __init__(self, root: Any) -> None:
        self._root = root

    def find(self, key: str) -> Any:
        """Returns the group or dataset at a path, or None."""
        h5py, node = _h5py(), self._root
        for name in filter(None, key.split("/")):
            with _reading():
                link = node.get(name, getlink=True) if isinstance(node, h5py.Group) else None
                node = node[name] if isinstance(link, h5py.HardLink) else None
            if link is None:
                return None
            if node is None:  # a soft link is refused too, since it may lead through the other kind
                to = getattr(link, "filename", link.path)
                raise ValueError(f"{name!r} is a link to {to!r}, and links are never followed")
        return node

    def __iter__(self) -> Iterator[str]:
        names: list[str] = []
        with _reading():
            self._root.visit(names.append)  # which passes links by
        return (name for name in names if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and isinstance(self.find(key), _h5py().Dataset)

    def declared(self, key: str) -> tuple[Shape, np.dtype]:
        dataset = self.find(key)
        with _reading():
            elsewhere = dataset.is_virtual or dataset.external
        if elsewhere:
            raise ValueError("its data lies in other files, which are never read")
        with _reading():
            shape, dtype = dataset.shape, dataset.dtype
            if shape is None:
                return (), np.dtype(object)
            size = max(math.prod(shape), math.prod(dataset.chunks or ())) * dtype.itemsize
            stored = min(dataset.id.get_storage_size(), dataset.file.id.get_filesize())
            if size > max(stored * GREATEST_RATIO, _SMALL):
                raise ValueError(f"it holds less data than its shape {shape} needs")
        if _h5py().check_string_dtype(dtype):
            return shape, np.dtype(str)
        if dtype.hasobject:
            raise TypeError("needs numbers or text, got references or rows of any length")
        return shape, dtype

    def __getitem__(self, key: str) -> np.ndarray:
        dataset = self.find(key)
        with _reading():
            if dataset.shape is None:
                return np.array(None)
            if _h5py().check_string_dtype(dataset.dtype):
                return np.array(dataset.asstr("utf-8")[()], str)
            array = dataset[...]
            if _CHECKSUM in dataset.attrs and dataset.attrs[_CHECKSUM] != zlib.crc32(
                array.tobytes()
            ):
                raise ValueError(f"it does not match the checksum in its attribute {_CHECKSUM}")
            return array


@contextlib.contextmanager
def _reading(blame: str = "") -> Iterator[None]:
    try:
        yield
    except (KeyError, OSError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise UnreadableError(f"{blame}{error}") from None


class HDF5Deserializer(EntryDeserializer):
    """Loads values from an ``h5py.Group``. Unless ``strict``, a missing one is left as it is."""

    def __init__(self, group: Any, strict: bool = True) -> None:
        self._reader = Reader(group)
        super().__init__(self._reader, "", strict)
        if group is not None:
            self._source = f"{group.name!r} of {group.file.filename!r}"

    @property
    def group(self) -> Any:
        """The group that holds this part, or None if the file lacks it."""
        return self._reader.find(self.path)


def save_hdf5(filename: Any, obj: Any, compression: int | None = 4) -> None:
    """`save_npz` in HDF5. ``compression`` is gzip's level, from 0 to 9, or None."""
    # Built in memory, because the library cannot close a file on a disk that is full.
    # From HDF5 1.10 (2016) on, the structure of a file has checksums.
    with _h5py().File(image := io.BytesIO(), "w", libver=("v110", "v110")) as root:
        save_with("save_hdf5", HDF5Serializer(root, compression), obj)
    with replacing(filename, durable=True) as file:
        file.write(image.getbuffer())


@contextlib.contextmanager
def opened(file: Any) -> Iterator[HDF5Deserializer]:
    with contextlib.ExitStack() as stack:
        # Opened here, so that a file that is not there raises what it does anywhere else.
        stream = file if hasattr(file, "read") else stack.enter_context(open(file, "rb"))
        with _reading(f"load_hdf5: {describe(file)} is not a whole HDF5 file: "):
            root = stack.enter_context(_h5py().File(stream, "r"))
        yield HDF5Deserializer(root)


def load_hdf5(
    filename: Any,
    obj: Any,
    *,
    path: str = "",
    strict: bool = True,
    ignore_names: Any = None,
    list_keys: bool = False,
    refuse_unused: bool = False,
) -> Keys | None:
    """`load_npz` for what `save_hdf5` or Chainer wrote. Links inside the file are refused."""
    expect_serializable("load_hdf5", obj)
    with finding(filename), opened(filename) as deserializer:
        deserializer.path, deserializer.strict = path, strict
        deserializer.ignore_names = ignore_names or []
        return deserializer._load_whole(obj, filename, list_keys, refuse_unused)
