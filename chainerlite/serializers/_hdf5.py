"""Serializers for HDF5, with a group for each part and a dataset for each value, as in Chainer."""

from __future__ import annotations

import ast
import contextlib
import functools
import io
import math
import zlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.lib import format as npy

from chainerlite._io.blame import blaming
from chainerlite._io.files import finding, replacing
from chainerlite.backend._arrays import Shape, is_array, to_host
from chainerlite.serializer import Serializer
from chainerlite.serializers import _hdf5_chunks
from chainerlite.serializers._foreign import as_serializable
from chainerlite.serializers._loading import (
    GREATEST_RATIO,
    Entries,
    EntryDeserializer,
    Keys,
    UnreadableError,
    describe,
    is_none,
)
from chainerlite.serializers._npz import save_with

_CHECKSUM = "_lite_crc32"
_DTYPE = "_lite_dtype"  # of an array that is stored as its bytes, since HDF5 lacks its type
_DTYPE_BYTES = 10_000
_MOST_PARTS, _LONGEST_PATH = 100, 4096
_SMALL = 1 << 24  # bytes that may be allocated with nothing in the file to show for them
_HEADROOM = 4  # over an array's bytes, for a wider dtype in the file and chunks that pass its edges


_DAMAGE = KeyError, OSError, OverflowError, RuntimeError, TypeError, ValueError
_reading = functools.partial(blaming, kinds=_DAMAGE, into=(UnreadableError,))


def _h5py() -> Any:
    import h5py

    return h5py


def is_too_deep(path: str) -> bool:
    return len(path) > _LONGEST_PATH or path.count("/") >= _MOST_PARTS


def _expect_shallow(path: str) -> None:
    if is_too_deep(path):
        raise ValueError(
            f"needs groups nested at most {_MOST_PARTS} deep, and paths of up to "
            f"{_LONGEST_PATH:,} characters, got {path[:60]!r}..."
        )


def _hdf5_dtype(dtype: np.dtype) -> np.dtype | None:
    """Returns the dtype in the form that h5py stores and gives back, if there is one."""
    h5py = _h5py()
    with contextlib.suppress(TypeError, ValueError):
        # h5py gives HDF5's own strings to Chainer as bytes.
        stored = h5py.opaque_dtype(dtype) if dtype.kind in "UMm" else dtype
        if dtype.kind not in "UMmV" or h5py.h5t.py_create(stored, logical=True).dtype == dtype:
            return stored
    return None


class HDF5Serializer(Serializer):
    """Writes an object's values into an HDF5 file that is open. `save_hdf5` describes the layout.

    ``group`` is an ``h5py.Group`` or ``h5py.File``. ``compression`` is gzip's level, from 0 to 9,
    or None for none.
    """

    def __init__(self, group: Any, compression: int | None = 4) -> None:
        self.group = group
        self.compression = compression

    def __getitem__(self, key: str) -> Self:
        return type(self)(self.group.require_group(key.strip("/")), self.compression)

    def __call__(self, key: str, value: Any) -> Any:
        key, array = key.lstrip("/"), np.asarray(to_host(value))
        options, attributes = {}, {}
        _expect_shallow(whole := f"{self.group.name}/{key}".lstrip("/"))
        if is_none(array):
            array = _h5py().Empty("f")
        elif array.dtype.hasobject:
            raise TypeError(f"save_hdf5: {whole!r} must hold numbers or text, got Python objects")
        elif (dtype := _hdf5_dtype(array.dtype)) is None:
            attributes[_DTYPE] = np.bytes_(ascii(npy.dtype_to_descr(array.dtype)))
            array = np.frombuffer(array.tobytes(), np.uint8).reshape(*array.shape, array.itemsize)
        elif dtype.kind in "UMm":
            array = array.view(dtype)
        elif array.size > 1:
            options = {"compression": self.compression, "fletcher32": True}
        if isinstance(self.group.get(key), _h5py().Dataset):
            del self.group[key]
        dataset = self.group.create_dataset(key, data=array, **options)
        if dataset.shape is not None and not options:  # HDF5's own checksum needs chunks
            dataset.attrs.update({_CHECKSUM: zlib.crc32(array.tobytes()), **attributes})
        return value


class Reader(Entries):
    """The datasets below a group. It never follows a reference out of the file."""

    def __init__(self, root: Any) -> None:
        self._root = root
        self._sizes: dict[str, int] = {}  # what each dataset that was asked for expands to
        self._total = 0
        self.room: dict[str, int] = {}  # the bytes of the arrays that entries are loaded into
        self._image = b""  # the whole file, once it is needed

    def find(self, key: str) -> Any:
        """Returns the group or dataset at a path, or None."""
        h5py, node = _h5py(), self._root
        _expect_shallow(key.strip("/"))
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
        """Passes links by. It is not h5py's ``visit``, which recurses in C to any depth."""
        h5py, names, seen = _h5py(), [], set()
        with _reading():
            waiting = [("", self._root.id, b".")]
            while waiting:
                path, parent, name = waiting.pop()
                node = h5py.h5o.open(parent, name)
                if isinstance(node, h5py.h5d.DatasetID):
                    names.append(path)
                for name, address in _hard_links(node)[::-1]:
                    _expect_shallow(below := f"{path}/{name.decode()}".lstrip("/"))
                    if address not in seen:
                        seen.add(address)
                        waiting.append((below, node, name))
        return iter(names)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and isinstance(self.find(key), _h5py().Dataset)

    def declared(self, key: str) -> tuple[Shape, np.dtype]:
        dataset = self.find(key)
        with _reading():
            shape, dtype = dataset.shape, dataset.dtype
            text = _h5py().check_string_dtype(dtype)
        if shape is None:
            return (), np.dtype(object)
        if not dtype.hasobject:
            self._expect_held(key, dataset)
        elif not text:
            raise TypeError("needs numbers or text, got references or rows of any length")
        if text:
            return shape, np.dtype(str if text.encoding == "utf-8" else bytes)
        with _reading():
            if _DTYPE in dataset.attrs:
                return shape[:-1], _described_dtype(dataset)
        return shape, dtype

    def _expect_held(self, key: str, dataset: Any) -> None:
        with _reading():
            elsewhere = dataset.is_virtual or dataset.external
        if elsewhere:
            raise ValueError("its data lies in other files, which are never read")
        with _reading():
            size = math.prod(dataset.shape) * dataset.dtype.itemsize
            size = _hdf5_chunks.expanded_size(dataset) if dataset.chunks else size
            # Scale-offset can pack a value into a bit before gzip starts, so no ratio tells a sound
            # dataset from a hostile one. The array that is to receive it gives the bound.
            is_packed = dataset.scaleoffset is not None
            if is_packed and size <= _HEADROOM * self.room.get(key, 0):
                return
            most = max(dataset.id.get_storage_size() * GREATEST_RATIO, _SMALL)
            if size > most or not self._admits(key, size):
                cure = "; with scale-offset, load it into an array of that shape" * is_packed
                raise ValueError(
                    f"it holds less data than its shape {dataset.shape} needs: a file may expand "
                    f"{GREATEST_RATIO:,} times{cure}"
                )

    def _admits(self, key: str, size: int) -> bool:
        """Counts all the datasets together, since many may share their bytes or have none."""
        total = self._total + max(size - self._sizes.get(key, 0), 0)
        if total > _SMALL and total > _SMALL + GREATEST_RATIO * self._root.file.id.get_filesize():
            return False
        self._total, self._sizes[key] = total, max(size, self._sizes.get(key, 0))
        return True

    def expanded_size(self, key: str) -> int:
        """Returns the bytes that reading an entry unpacks, once it has been `declared`."""
        return self._sizes.get(key, 0)

    def __getitem__(self, key: str) -> np.ndarray:
        if key not in self:
            raise KeyError(key)
        (shape, dtype), dataset = self.declared(key), self.find(key)
        with _reading():
            if dataset.shape is None:
                return np.array(None)
            if dataset.dtype.hasobject:
                array = self._texts_of_any_length(key, dataset)
            else:
                array = _hdf5_chunks.read(dataset) if dataset.chunks else dataset[...]
            checksum = number_attribute(dataset.attrs, _CHECKSUM, None)
            if checksum is not None and checksum != zlib.crc32(array.tobytes()):
                raise ValueError(f"it does not match the checksum in its attribute {_CHECKSUM}")
            if _DTYPE in dataset.attrs and dataset.dtype == np.uint8:
                return np.ndarray(shape, dtype, array)
            is_encoded = array.dtype.kind == "S" and dtype.kind == "U"
            return np.asarray(np.char.decode(array, "utf-8"), str) if is_encoded else array

    def _texts_of_any_length(self, key: str, dataset: Any) -> np.ndarray:
        """The library fills as many bytes as a text claims, so the claims are looked at first."""
        if not (count := math.prod(dataset.shape)):
            return np.zeros(dataset.shape, "S1")
        if (start := dataset.id.get_offset()) is None:
            raise ValueError("needs texts of any length to be written whole, and not in chunks")
        file = dataset.file
        self._image = self._image or file.id.get_file_image()
        start, size = start - file.userblock_size, 8 + file.id.get_create_plist().get_sizes()[0]
        longest = int(np.ndarray(count, "<u4", self._image, start, size).max())
        if not self._admits(key, count * (64 + 4 * longest)):  # each is padded to the longest
            raise ValueError(f"its texts expand to over {GREATEST_RATIO:,} times the file")
        return np.array(dataset[...], bytes)


def _hard_links(node: Any) -> list[tuple[bytes, int]]:
    """Returns the name and the address of each member of a group."""
    h5py, links = _h5py(), []

    def note(name: bytes, info: Any) -> None:
        if info.type == h5py.h5l.TYPE_HARD:
            links.append((name, info.u))

    if isinstance(node, h5py.h5g.GroupID):
        node.links.iterate(note, info=True)
    return links


def number_attribute(attributes: Any, name: str, default: Any) -> Any:
    if name not in attributes:
        return default
    declared = attributes.get_id(name)
    if declared.dtype.kind not in "biuf" or declared.shape not in ((), (1,)):
        raise ValueError(f"needs a number for {name}, got {declared.dtype} {declared.shape}")
    return attributes[name].item()


def _described_dtype(dataset: Any) -> np.dtype:
    declared = dataset.attrs.get_id(_DTYPE)
    if declared.dtype.kind == "S" and declared.shape == () and dataset.dtype == np.uint8:
        with contextlib.suppress(LookupError, MemoryError, SyntaxError, TypeError, ValueError):
            text = dataset.attrs[_DTYPE][:_DTYPE_BYTES].decode()
            dtype = npy.descr_to_dtype(ast.literal_eval(text))
            if not dtype.hasobject and dataset.shape[-1:] == (dtype.itemsize,):
                return dtype
    raise ValueError(f"its attribute {_DTYPE} does not describe its bytes")


class HDF5Deserializer(EntryDeserializer):
    """Loads an object's values from an HDF5 file that is open. `load_hdf5` takes a path.

    ``group`` is an ``h5py.Group`` or ``h5py.File``. With ``strict``, a value that it lacks is a
    KeyError, and otherwise stays as it is.
    """

    def __init__(self, group: Any, strict: bool = True) -> None:
        self._reader = Reader(group)
        super().__init__(self._reader, "", strict)
        if group is not None:
            self._source = f"{group.name!r} of {group.file.filename!r}"

    def __call__(self, key: str, value: Any) -> Any:
        if is_array(value):
            self._reader.room[self.path + key.lstrip("/")] = value.nbytes
        return super().__call__(key, value)

    @property
    def group(self) -> Any:
        """The group that holds this part, or None if the file lacks it."""
        return self._reader.find(self.path)


def save_hdf5(filename: Any, obj: Any, compression: int | None = 4) -> None:
    """Saves an object as an HDF5 file, with the keys of `save_npz`.

    The file is replaced whole or not at all, and reading it needs HDF5 1.10 or later. Each part of
    a key is a group, and each value is a dataset:

    - An array has gzip and a checksum.
    - A number is a scalar dataset.
    - Text is UTF-32 in h5py's opaque type, which Chainer can read back.
    - An array of a type that HDF5 lacks is bytes, which the attribute ``_lite_dtype`` describes.
    - None, the value of a parameter with no shape yet, is an empty dataset.

    Text and single numbers have their CRC-32 in the attribute ``_lite_crc32``. Delete that if you
    edit one.

    Args:
        filename: A path or a binary file object.
        obj: Whatever `save_npz` takes, as long as it holds no Python objects.
        compression: gzip's level, from 0 to 9, or None for none.
    """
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
    """Loads an HDF5 file that `save_hdf5` or Chainer wrote into an object, as `load_npz` does.

    It refuses links, data in other files, compression other than gzip, lzf or szip, groups nested
    over 100 deep, and paths of over 4,096 characters. It also refuses a dataset of over 16 MiB that
    claims over 1,100 times the bytes that it takes. One with the scale-offset filter may pass that
    ratio if ``obj`` already has an array of its shape.

    Args:
        filename: A path or a binary file object.
        obj: The object to load into. If the load fails, it is left as it was.
        path: A prefix of the file's keys, such as ``"predictor/"``, to load a part of what was
            saved.
        strict: Raise KeyError for a value that the file lacks. Otherwise it stays as it is.
        ignore_names: Keys whose values are to stay as they are: a key, a function that takes a key
            and returns True for those, or a list of both. These keys include ``path``.
        list_keys: Return the keys that found no partner.
        refuse_unused: Raise ValueError if the file has keys under ``path`` that ``obj`` does not
            use.

    Returns:
        None, or with ``list_keys`` a named tuple of two lists: the keys that are ``missing`` from
            the file, and those in it that were ``unused``.
    """
    obj = as_serializable("load_hdf5", obj)
    with finding(filename), opened(filename) as deserializer:
        with _reading(f"load_hdf5: {describe(filename)}: "):
            iter(deserializer._reader)  # so that a fault in its groups is told with its name
        deserializer.path, deserializer.strict = path, strict
        deserializer.ignore_names = ignore_names or []
        return deserializer._load_whole(obj, filename, list_keys, refuse_unused)
