"""Parameters in their two forms: HDF5 datasets, and protobuf messages."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from chainerlite._errors import listed
from chainerlite._io.files import is_path, replacing
from chainerlite.backend._arrays import to_host
from chainerlite.nnp import _schema
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._files import expansion
from chainerlite.nnp._limits import Room, count_values
from chainerlite.nnp._schema import Message
from chainerlite.serializers._hdf5 import Reader, _h5py, is_too_deep, number_attribute
from chainerlite.serializers._loading import UnreadableError, describe

# What h5py raises for damaged bytes.
_DAMAGE = (
    UnreadableError,
    OSError,
    RuntimeError,
    LookupError,
    TypeError,
    ValueError,
    OverflowError,
)
_CHUNK = 1 << 16  # floats that are Python objects at one time
_LARGEST_MESSAGE = 2**31 - 1  # protobuf writes a larger one, and cannot parse it


class Stored(NamedTuple):
    array: np.ndarray
    need_grad: bool


def parse_binary(data: bytes, room: Room) -> Message:
    expansion.of_binary(data, room)
    message = _schema.new_message()
    with blaming("it is not a whole protobuf message of nnabla's", DecodeError, UnicodeError):
        message.ParseFromString(data)
    if not any(field.name != "version" for field, _ in message.ListFields()) and data:
        raise NnpError("it holds no network and no parameter of nnabla's")
    return message


def from_messages(messages: Iterable[Message]) -> dict[str, Stored]:
    found = {}
    for message in messages:
        with blaming(f"parameter {message.variable_name!r}", ValueError):
            found[message.variable_name] = Stored(array_in(message), message.need_grad)
    return found


def array_in(message: Message) -> np.ndarray:
    shape = tuple(message.shape.dim)
    if (size := count_values(shape)) != len(message.data):
        raise NnpError(f"shape {shape} needs {size} values, got {len(message.data)}")
    if hasattr(message.data, "__array__"):
        return np.array(message.data, np.float32).reshape(shape)
    # With an older protobuf, that would first make a Python float of each value.
    return np.fromiter(message.data, np.float32, size).reshape(shape)


def put(array: np.ndarray, message: Message) -> None:
    message.shape.dim.extend(array.shape)
    for start in range(0, array.size, _CHUNK):
        message.data.extend(array.flat[start : start + _CHUNK].tolist())


class _ReaderInOrder(Reader):
    """Keeps the last dataset at hand, since finding it again takes longer than reading it."""

    _last: tuple[str | None, Any] = None, None

    def find(self, key: str) -> Any:
        if key != self._last[0]:
            self._last = key, super().find(key)
        return self._last[1]


def hdf5_datasets(data: bytes, room: Room) -> Iterator[tuple[str, np.ndarray, tuple[bool, float]]]:
    """Yields each one's path and numbers, with its attributes ``need_grad`` and ``index``."""
    with blaming("it is not a whole HDF5 file", *_DAMAGE):
        file = _h5py().File(io.BytesIO(data), "r")
    with file, blaming("in its HDF5 data", *_DAMAGE):
        reader = _ReaderInOrder(file)
        for name in reader:
            with blaming(f"parameter {name!r}", *_DAMAGE):
                shape, dtype = reader.declared(name)
                if dtype.kind not in "biuf":
                    raise NnpError(f"needs numbers, got {dtype}")
                size = max(4 * count_values(shape), reader.expanded_size(name))
                room.take("the parameters expand", size)
                attributes, array = reader.find(name).attrs, reader[name]
                need_grad = bool(number_attribute(attributes, "need_grad", True))
                place = number_attribute(attributes, "index", math.inf)
            yield name, array, (need_grad, place)


def as_floats(array: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return array.astype(np.float32, copy=False)


def from_hdf5(data: bytes, room: Room) -> dict[str, Stored]:
    found, places = {}, {}
    for name, array, (need_grad, place) in hdf5_datasets(data, room):
        found[name], places[name] = Stored(as_floats(array), need_grad), place
    return {name: found[name] for name in sorted(found, key=places.__getitem__)}


def unfit_for_hdf5(names: Iterable[str]) -> list[str]:
    """Returns the names that would not come back as they are from paths in an HDF5 file."""
    paths = {name: name.split("/") for name in names}
    return [
        name
        for name, parts in paths.items()
        if "\0" in name
        or is_too_deep(name)
        or {"", "."} & set(parts)
        or any("/".join(parts[:end]) in paths for end in range(1, len(parts)))
    ]


def as_hdf5(parameters: Mapping[str, Stored]) -> bytes:
    if unfit := unfit_for_hdf5(parameters):
        raise NnpError(f"HDF5 cannot hold parameters named {listed(unfit)}; save as .protobuf")
    items = enumerate(parameters.items())
    attributes = {name: {"need_grad": x.need_grad, "index": i} for i, (name, x) in items}
    return hdf5_of({name: x.array for name, x in parameters.items()}, attributes)


def hdf5_of(arrays: Mapping[str, Any], attributes: Mapping[str, Mapping[str, Any]]) -> bytes:
    """The attributes may be those of groups."""
    with _h5py().File(buffer := io.BytesIO(), "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array)
        for name, values in attributes.items():
            file[name].attrs.update(values)
    return buffer.getvalue()


def as_protobuf(parameters: Mapping[str, Stored]) -> bytes:
    # Beside its values and its name, a parameter takes under 2 KiB of the reader's size_limit.
    size = sum(4 * x.array.size + len(name.encode()) + 2048 for name, x in parameters.items())
    if size > _LARGEST_MESSAGE:
        raise NnpError(
            f"a protobuf file can be read back only up to {_LARGEST_MESSAGE:,} bytes, and these "
            f"parameters need {size:,}; save them as .h5, under names that HDF5 can hold"
        )
    message = _schema.new_message()
    for name, (array, need_grad) in parameters.items():
        put(array, message.parameter.add(variable_name=name, need_grad=need_grad))
    return message.SerializeToString()


_WRITERS = {"h5": as_hdf5, "protobuf": as_protobuf, "pb": as_protobuf}


def as_stored(parameters: Mapping[str, Any]) -> dict[str, Stored]:
    found = {}
    for name, value in parameters.items():
        if (array := getattr(value, "array", value)) is None:
            raise NnpError(f"parameter {name!r} has no values yet; call its link once first")
        array = np.asarray(to_host(array))
        if array.dtype.kind not in "biuf":
            raise NnpError(f"parameter {name!r}: needs an array of numbers, got {array!r:.80}")
        need_grad = getattr(value, "need_grad", getattr(value, "requires_grad", True))
        found[name] = Stored(array.astype(np.float32, order="C", copy=False), bool(need_grad))
    return found


def save_parameters(file: Any, parameters: Mapping[str, Any], extension: str | None = None) -> None:
    """Writes named arrays as a parameter file of nnabla's, in float32.

    Args:
        file: A path or a binary file object.
        parameters: A mapping from names to arrays, Variables or `StoredParameter` objects.
        extension: ".h5" for HDF5, or ".protobuf" or ".pb" for protobuf, which holds less than 2
            GiB. By default it is that of the file's name, or ".h5" for a buffer with no name.

    >>> from chainerlite import nnp
    >>> nnp.save_parameters("weights.h5", {"affine/W": np.ones((3, 2))})
    >>> nnp.load_parameters("weights.h5")
    {'affine/W': StoredParameter('affine/W', shape=(3, 2), need_grad=True)}
    """
    name = file if is_path(file) else getattr(file, "name", None)
    extension = extension or (os.path.splitext(name)[1] if is_path(name) else ".h5")
    if (writer := _WRITERS.get(extension.lower().lstrip("."))) is None:
        raise NnpError(
            f"save_parameters: needs the extension .h5, .protobuf or .pb, got {extension!r}"
        )
    with blaming(f"save_parameters: {describe(file)}"):
        data = writer(as_stored(parameters))
    with replacing(file) as out:
        out.write(data)
