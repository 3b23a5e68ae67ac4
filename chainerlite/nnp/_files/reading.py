"""Reads one source, whatever its container, into memory."""

from __future__ import annotations

import codecs
import contextlib
import dataclasses
import io
import os
import re
import zipfile
from pathlib import Path, PurePosixPath
from typing import IO, Any

from chainerlite._errors import listed
from chainerlite._io.files import finding, is_path
from chainerlite.inference._options import Options
from chainerlite.nnp import _schema
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._files import checkpoints, nntxt, parameter_files
from chainerlite.nnp._files.checkpoints import Checkpoint
from chainerlite.nnp._files.parameter_files import Stored, parse_binary
from chainerlite.nnp._limits import Room, expect_within
from chainerlite.nnp._schema import Message
from chainerlite.serializers._archive import DAMAGE, expect_bounded

KINDS = {
    ".nnp": "zip",
    ".nntxt": "text",
    ".prototxt": "text",
    ".protobuf": "binary",
    ".pb": "binary",
    ".h5": "hdf5",
}
PROJECT = ".sdcproj"
_OF_A_PROJECT = (
    "it is a project of Neural Network Console's editor, and holds no weights; export the model "
    "from Console as NNP, or take results.nnp or net.nntxt from a run in its .files folder"
)
_ZIP_DAMAGE = (*DAMAGE, OSError, OverflowError)
_TEXT_SHARE = 8  # parsing text takes many times its size
_BLOCK = 1 << 24


@dataclasses.dataclass
class Contents:
    label: str
    folder: Path | None  # against which the paths of its datasets are resolved
    message: Message = dataclasses.field(default_factory=_schema.new_message)
    parameters: dict[str, Stored] = dataclasses.field(default_factory=dict)
    others: dict[str, bytes] = dataclasses.field(default_factory=dict)  # members that are not ours
    checkpoint: Checkpoint = dataclasses.field(default_factory=Checkpoint)


def read(source: Any, options: Options) -> Contents:
    """Takes a path, bytes or a file object. Only what the system says of a path is not ours."""
    name = source if is_path(source) else getattr(source, "name", None)
    path = Path(os.fsdecode(name)) if is_path(name) else None
    label = repr(str(path)) if path else f"the {type(source).__name__} object"
    contents = Contents(label, path and path.absolute().parent)
    epoch = checkpoints.epoch_in(path.name) if path else None
    checkpoint = contents.checkpoint = Checkpoint(label, epoch)
    with blaming(label):
        data = _bytes_of(source, options.size_limit)
        if not data:
            raise NnpError("it is empty")
        if data.removeprefix(codecs.BOM_UTF8).startswith(b"[Engine]") or (
            path and path.suffix.lower() == PROJECT
        ):
            raise NnpError(_OF_A_PROJECT)
        if path and checkpoints.is_member(path.name):  # of an archive that was unpacked
            checkpoint.take(path.name, data)
        else:
            kind = KINDS.get(path.suffix.lower() if path else "") or _kind_of(data)
            _Reader(contents, options).read(kind, data)
        checkpoint.take_from(contents.message)
    return contents


def _bytes_of(source: Any, limit: int) -> bytes:
    if is_path(source):
        with finding(source), open(source, "rb") as file:
            _expect_size(os.path.getsize(source), limit)
            return _read_within(file, limit)
    if isinstance(source, bytes | bytearray | memoryview):
        _expect_size(len(data := bytes(source)), limit)
        return data
    if not hasattr(source, "read"):
        raise TypeError(f"Nnp: needs a path, bytes or a file object, got {type(source).__name__}")
    with blaming("open it in binary mode", UnicodeError):
        return _read_within(source, limit)


def _read_within(file: IO[Any], limit: int) -> bytes:
    whole = io.BytesIO()
    while block := file.read(_BLOCK):
        whole.write(block.encode() if isinstance(block, str) else block)
        _expect_size(whole.tell(), limit)
    return whole.getvalue()


def _expect_size(size: int, limit: int, what: str = "it expands") -> None:
    expect_within(f"{what} to", size, "bytes", limit, "size_limit")


def _kind_of(data: bytes) -> str:
    """Tells the container of a source that has no extension to say it."""
    if data.startswith(b"PK"):
        return "zip"
    if data.startswith(b"\x89HDF"):
        return "hdf5"
    return "binary" if re.search(rb"[\0-\x08\x0e-\x1f]", data) else "text"


class _Reader:
    def __init__(self, contents: Contents, options: Options) -> None:
        self._contents = contents
        self._options = options
        self._room = Room(options.size_limit)

    def read(self, kind: str, data: bytes) -> None:
        if kind == "zip":
            self._read_members(data)
        elif kind == "hdf5":
            self._contents.parameters.update(parameter_files.from_hdf5(data, self._room))
        else:
            message = self._parse_text(data) if kind == "text" else parse_binary(data, self._room)
            self._contents.parameters.update(parameter_files.from_messages(message.parameter))
            message.ClearField("parameter")
            self._contents.message.MergeFrom(message)

    def _expect_text_room(self, size: int) -> None:
        _expect_size(size, self._options.size_limit // _TEXT_SHARE, "its text expands")

    def _parse_text(self, data: bytes) -> Message:
        self._expect_text_room(len(data))
        try:
            text = _decoded(data, self._options)
        except UnicodeError as error:
            cure = "name its encoding, as in Options(model_encoding='cp932')"
            raise NnpError(f"{error}; {cure}") from None
        return nntxt.parse(text.removeprefix("\ufeff"), self._room)

    def _read_members(self, data: bytes) -> None:
        with blaming("it is not a whole .nnp (zip) file", *_ZIP_DAMAGE):
            archive = zipfile.ZipFile(io.BytesIO(data))
            expect_bounded(archive)
        members = {m: _member_kind(m) for m in archive.infolist() if m.filename[-1:] != "/"}
        if not any(members.values()):
            names = listed(member.filename for member in members)
            raise NnpError(f"needs a member such as .nntxt, .protobuf or .h5, got {names}")
        _expect_size(sum(member.file_size for member in members), self._options.size_limit)
        self._expect_text_room(sum(m.file_size for m, kind in members.items() if kind == "text"))
        for member, kind in members.items():
            with blaming(f"member {member.filename!r}", *_ZIP_DAMAGE):
                with archive.open(member) as file:
                    whole = _read_within(file, member.file_size)
                if kind:
                    self.read(kind, whole)
                elif checkpoints.is_member(member.filename):
                    self._contents.checkpoint.take(member.filename, whole)
                else:
                    self._contents.others[member.filename] = whole


def _decoded(data: bytes, options: Options) -> str:
    if options.model_encoding is None:
        with contextlib.suppress(UnicodeError):
            return data.decode()
    return data.decode(options.model_encoding or options.encoding)


def _member_kind(member: zipfile.ZipInfo) -> str | None:
    path = PurePosixPath(member.filename.lower())
    is_sidecar = path.name.startswith("._")  # what macOS adds beside each file that it zips
    is_other = is_sidecar or path.suffix == ".nnp" or checkpoints.is_member(member.filename)
    return None if is_other else KINDS.get(path.suffix)
