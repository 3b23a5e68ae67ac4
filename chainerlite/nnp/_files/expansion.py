"""Estimates the memory that protobuf will take for a message, before it is parsed.

An empty message is two or three bytes in a file, and up to 1.3 KiB in each copy in memory.
"""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

from chainerlite.nnp import _schema
from chainerlite.nnp._limits import Room

STRING = r""" "(?:[^"\\\n]|\\.)*+" | '(?:[^'\\\n]|\\.)*+' """
ESCAPE = 256  # what protobuf's tokenizer holds for an escape in a string, or a space in a long run
_MESSAGE, _SLOT = 256, 16  # for a message, and for each field that its type has
_FIELD, _NUMBER = 96, 32  # for a text or a list, and for a number
_WHAT = "its messages expand"
_PIECE = re.compile(
    rf"""({STRING} | ["'].*) | \#.* | (\w++)(?: \s{{0,9}}+ :? \s{{0,9}}+ ([{{<]) )? | ([{{<])
    | ([^\S\n]{{999,}}+) | [^\S\n]{{2,}}+""",
    re.VERBOSE,
)


class _Type(NamedTuple):
    size: int
    inner: dict[int, _Type]  # by the number of the field
    packed: set[int]  # the lists of whole numbers, which take as little as a byte each


_GROUP = _Type(0, {}, set())


@functools.cache
def _type(descriptor: Any) -> _Type:
    fields = descriptor.fields
    inner = {f.number: _type(f.message_type) for f in fields if f.message_type}
    kept_as_bytes = {f.number for f in fields if f.type in (f.TYPE_FLOAT, f.TYPE_STRING)}
    packed = {f.number for f in fields} - kept_as_bytes - inner.keys()
    return _Type(_MESSAGE + _SLOT * len(fields), inner, packed)


def of_binary(data: bytes, room: Room) -> None:
    """Takes the estimate from ``room``. Damaged bytes are left for the parser to refuse."""
    left, at = room.left - len(data), 0

    def number() -> int:
        nonlocal at
        value = shift = 0
        while (byte := data[at]) > 127 and shift < 63:
            value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
        at += 1
        return value | byte << shift

    kind, end = _type(_schema.new_message().DESCRIPTOR), len(data)
    outer: list[tuple[_Type, int]] = []
    try:
        while left >= 0 and at < len(data):
            while at >= end:
                kind, end = outer.pop()
            field, wire = divmod(number() & 0xFFFFFFFF, 8)
            left -= _FIELD if wire == 2 else _NUMBER
            if wire == 0:
                number()
            elif wire == 3:  # a group, whose fields are all unknown
                outer.append((kind, end))
                kind, left = _GROUP, left - _MESSAGE
            elif wire == 4 and kind is _GROUP:
                kind, end = outer.pop()
            elif wire != 2:
                at += 8 if wire == 1 else 4
            else:
                size = number()
                if size > end - at:
                    break
                if field in kind.inner:
                    outer.append((kind, end))
                    kind, end = kind.inner[field], at + size
                    left -= kind.size
                else:
                    at += size
                    left -= _NUMBER * size if field in kind.packed else 0
    except IndexError:
        pass
    room.take(_WHAT, room.left - left)


@functools.cache
def _sizes_by_name() -> dict[str, int]:
    messages = _schema.new_message().DESCRIPTOR.file.message_types_by_name.values()
    fields = [field for message in messages for field in message.fields if field.message_type]
    return dict(sorted((field.name, _type(field.message_type).size) for field in fields))


def of_text(text: str, room: Room) -> None:
    sizes = _sizes_by_name()
    largest, escapes = max(sizes.values()), 0
    for match in _PIECE.finditer(text):
        string, name, brace, lone_brace, spaces = match.groups()
        if brace or lone_brace:  # one with no name just before it may be of any type
            room.take(_WHAT, sizes.get(name, _MESSAGE) if brace else largest)
        elif string or spaces or match[0][0] == "#":
            count = len(spaces or "") + (string or "").count("\\")
            room.take(_WHAT, _FIELD + ESCAPE * max(count - escapes, 0))  # one token at a time
            escapes = max(count, escapes)
