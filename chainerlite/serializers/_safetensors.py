"""Serializers for the safetensors format, and the names that PyTorch gives to weights."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from chainerlite._errors import listed
from chainerlite._io.blame import blaming
from chainerlite._io.files import finding, is_path, replacing
from chainerlite._io.optional import needing
from chainerlite.serializers._foreign import as_serializable
from chainerlite.serializers._loading import (
    GREATEST_RATIO,
    EntryDeserializer,
    Keys,
    UnreadableError,
    describe,
    is_none,
)
from chainerlite.serializers._npz import DictionarySerializer, save_with

Names: TypeAlias = Mapping[str, str | None] | Callable[[str], str | None] | None

# The format has only numbers. Text and None are stored beside them, each as JSON in bytes.
_AS_JSON = "/_lite_json"
_DTYPES = {f"{kind}{8 * n}": f"<{kind.lower()}{n}" for kind in "FIU" for n in (1, 2, 4, 8)}
_DTYPES |= {"BOOL": "?", "C64": "<c8"}
del _DTYPES["F8"]
_BATCH_COUNT = "num_batches_tracked"  # which only some of PyTorch's files have, and no link needs
_ZIP_CURE = (
    "; it is a zip, so use load_npz, or convert PyTorch's file with safetensors.torch.save_file"
)
_ORDER = "_lite_order"  # of a Sequential whose links have their own paths in the file
_PYTORCHS = {
    "W": "weight",
    "b": "bias",
    "gamma": "weight",
    "beta": "bias",
    "avg_mean": "running_mean",
    "avg_var": "running_var",
}


def pytorch_names(key: str) -> str | None:
    """Returns PyTorch's name for a link's ``key``, or None if PyTorch has no such value.

    Pass it as ``names`` to `load_safetensors` or `save_safetensors`.

    >>> chainer.serializers.pytorch_names("layer1/0/bn1/avg_mean")
    'layer1.0.bn1.running_mean'
    >>> chainer.serializers.pytorch_names("attention/in_proj/W")
    'attention.in_proj_weight'
    """
    *links, name = key.split("/")
    if name == "N":
        return None
    name = _PYTORCHS.get(name, name)
    if links[-1:] == ["in_proj"]:
        name = f"{links.pop()}_{name}"
    return ".".join([*links, name])


def _renaming(call: str, names: Names) -> Callable[[str], str | None]:
    if names is None or isinstance(names, Mapping):
        return lambda key: (names or {}).get(key, key)
    if not callable(names):
        raise TypeError(f"{call}: names must be a mapping or a function, got {names!r}")
    return names


def _indexed_paths(call: str, link: Any) -> dict[str, str]:
    """Returns for each link's path the one in which a Sequential's part has its index.

    A Sequential's own paths are Chainer's, which are not even in running order.
    """
    if not hasattr(link, "_named_children"):
        raise TypeError(f"{call}: names needs a link, got {type(link).__name__}")
    found, waiting = {}, [(link, "", "")]
    while waiting:
        link, own, indexed = waiting.pop()
        found[own], indexes = indexed, getattr(link, "_indexes_of_links", dict[str, str])()
        for name, child in link._named_children():
            waiting.append((child, f"{own}{name}/", f"{indexed}{indexes.get(name, name)}/"))
    return found


def _indexed(key: str, paths: Mapping[str, str]) -> str:
    owner = key[: key.rfind("/") + 1]
    return paths.get(owner, owner) + key[len(owner) :]


def save_safetensors(file: Any, obj: Any, *, names: Names = None) -> None:
    """Saves an object as a safetensors file, which PyTorch can read.

    It needs the package ``safetensors``. The file is replaced whole or not at all, and has no
    checksum. Text and None are stored as JSON in an array of bytes, whose key ends in
    ``/_lite_json``.

    Args:
        file: A path or a binary file object.
        obj: A link, or whatever else `save_npz` takes.
        names: For a link, a mapping or a function that renames its keys, as in `load_safetensors`.
            A value for which it gives None is left out. Without it, the keys are those of
            `save_npz`.
    """
    with needing("save_safetensors", "safetensors"):
        from safetensors.numpy import save
    save_with("save_safetensors", serializer := DictionarySerializer(), obj)
    rename, arrays = _renaming("save_safetensors", names), {}
    paths = {} if names is None else _indexed_paths("save_safetensors", obj)
    for key, array in serializer.target.items():
        if (paths and key.endswith(_ORDER)) or (name := rename(_indexed(key, paths))) is None:
            continue
        if array.dtype.kind == "U" or is_none(array):
            name, array = name + _AS_JSON, np.frombuffer(json.dumps(array.tolist()).encode(), "u1")
        elif array.dtype.newbyteorder("<") not in _DTYPES.values():
            raise TypeError(
                f"save_safetensors: {key!r} must hold numbers or text, got {array.dtype}"
            )
        if name in arrays:
            raise ValueError(f"save_safetensors: names gives {name!r} for {key!r} and another key")
        arrays[name] = np.asarray(array, order="C")  # the library takes the memory as it lies
    with replacing(file, durable=True) as opened:
        opened.write(save(arrays))


class Tensors(Mapping[str, np.ndarray]):
    """The entries of a file. The library's own reader for NumPy would refuse bfloat16."""

    def __init__(self, file: Any) -> None:
        with needing("load_safetensors", "safetensors"):
            from safetensors import SafetensorError, deserialize
        with finding(file):
            data = Path(file).read_bytes() if is_path(file) else file.read()
        place = f"load_safetensors: {describe(file)} is not a whole safetensors file: "
        try:
            found = deserialize(data)
        except SafetensorError as error:
            cure = _ZIP_CURE if data.startswith(b"PK\3\4") else ""
            raise UnreadableError(f"{place}{error}{cure}") from None
        self._entries = {name.removesuffix(_AS_JSON): (name, entry) for name, entry in found}

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __getitem__(self, key: str) -> np.ndarray:
        name, entry = self._entries[key]
        data, kind = entry["data"], entry["dtype"]
        if name != key:
            with blaming("", kinds=(RecursionError, ValueError), into=(UnreadableError,)):
                return _text_or_none(data)
        if kind == "BF16":  # the upper half of a float32
            return (np.frombuffer(data, "<u2").astype("u4") << 16).view("f").reshape(entry["shape"])
        if kind not in _DTYPES:
            raise TypeError(f"needs BF16 or a dtype that NumPy has, got {kind}")
        return np.frombuffer(data, _DTYPES[kind]).reshape(entry["shape"])


def _text_or_none(data: bytes) -> np.ndarray:
    if is_none(found := np.array(json.loads(data), object)):
        return found
    if not all(isinstance(text, str) for text in found.flat):
        raise ValueError(f"needs text or null in JSON, got {bytes(data[:40])!r}")
    # Each takes the room of the longest.
    if found.size * max(map(len, found.flat), default=0) > GREATEST_RATIO * len(data):
        raise ValueError(f"its {found.size:,} texts differ too much in length for one array")
    return found.astype(str)


class _Deserializer(EntryDeserializer):
    """Its ``path`` is that in the object. It reads on past a missing key, to name them all."""

    def __init__(
        self, file: Any, prefix: str, strict: bool, ignore_names: Any, names: Names, convert: Any
    ) -> None:
        self._rename, self._convert = _renaming("load_safetensors", names), convert
        super().__init__(Tensors(file), "", False, ignore_names)
        self._prefix, self._is_strict = prefix, strict
        self._paths: dict[str, str] = {}
        self._left_out: set[str] = set()  # the parts share it

    def use_indexes_of(self, link: Any) -> None:
        if not any(key.endswith(_ORDER) for key in self._entries):
            self._paths = _indexed_paths("load_safetensors", link)

    def _own(self, key: str) -> str:
        return _indexed(self.path + key.lstrip("/"), self._paths)

    def _in_file(self, key: str) -> str | None:
        own = self._own(key)
        if (self._paths and own.endswith(_ORDER)) or (name := self._rename(own)) is None:
            return None
        if self._ignores(whole := self._prefix + name) or self._ignores(own):
            self._left_out.add(whole)
            return None
        return whole

    def _read(self, key: str, whole: str) -> np.ndarray:
        array = self._entries[whole]
        return array if self._convert is None else np.asarray(self._convert(self._own(key), array))

    def _shown(self, key: str) -> str:
        own, name = self._own(key), self._in_file(key)
        return repr(own) if name in (own, None) else f"{name!r} as {own!r}"

    def _unmatched(self) -> Keys:
        missing, unused = super()._unmatched()
        under = {key for key in unused if key.startswith(self._prefix)} - self._left_out
        unused = sorted(key for key in under if not key.endswith(_BATCH_COUNT))
        if self._is_strict and (missing or unused):
            parts = [f"lacks {listed(missing)}"] * bool(missing)
            parts += [f"has no place here for {listed(unused)}"] * bool(unused)
            cure = "strict=False loads what matches, and ignore_names leaves out some"
            if not any(self._found.values()):
                cure = "give names=, such as serializers.pytorch_names, or path= for a prefix"
            raise (KeyError if missing else ValueError)(
                f"{self._source} {', and '.join(parts)}; {cure}"
            )
        return Keys(missing, unused)


def load_safetensors(
    file: Any,
    obj: Any,
    path: str = "",
    strict: bool = True,
    ignore_names: Any = None,
    *,
    names: Names = None,
    convert: Callable[[str, np.ndarray], np.ndarray] | None = None,
    list_keys: bool = False,
) -> Keys | None:
    """Loads a safetensors file into an object, and can rename and convert its entries on the way.

    It needs the package ``safetensors``. Values take the dtype of their parameters, also from
    bfloat16.

    Args:
        file: A path or a binary file object.
        obj: The object to load into. If the load fails, it is left as it was.
        path: A prefix of the file's keys, such as ``"transformer."``, to load a part of it.
        strict: Raise an error that names the keys which the file lacks, and those under ``path``
            which ``obj`` does not use. Otherwise only what matches is loaded.
        ignore_names: Keys of the file or of ``obj`` to leave out: a key, a function that takes a
            key and returns True for those, or a list of both.
        names: A mapping or a function, such as `pytorch_names`, from a key of ``obj`` to that in
            the file. Keys that a mapping lacks stay the same, and None leaves a value as it is. In
            these keys a layer of a `Sequential` has its index, counting functions too.
        convert: Called as ``convert(key, array)`` with a key of ``obj``. It returns the array to
            load, such as a transposed one.
        list_keys: Return the keys that found no partner, under the file's names.

    Returns:
        None, or with ``list_keys`` a named tuple of two lists: the keys that are ``missing`` from
            the file, and those in it that were ``unused``.
    """
    obj = as_serializable("load_safetensors", obj)
    deserializer = _Deserializer(file, path, strict, ignore_names, names, convert)
    if names is not None:
        deserializer.use_indexes_of(obj)
    keys = deserializer._load_whole(obj, file, list_keys or strict, False)
    return keys if list_keys else None
