"""Protobuf text, read and written so that the settings of an unknown function are kept."""

from __future__ import annotations

import ast
import re
from typing import Any

from google.protobuf import text_encoding, text_format

from chainerlite.nnp import _schema
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._files import expansion
from chainerlite.nnp._files.expansion import STRING
from chainerlite.nnp._limits import Room
from chainerlite.nnp._schema import FOREIGN, Message

_FLAT = rf"""{STRING} | [^{{}}"']"""
# Strings and comments match too, so that nothing inside one is taken for a block.
_BLOCK = re.compile(
    rf"""{STRING} | \#.* | ["'].*
    | \b(\w++)(?<=_param) \s*+:?\s*+ \{{ (?: {_FLAT} | \{{ (?:{_FLAT})*+ \}} )*+ \}}""",
    re.VERBOSE,
)
_CARRIED = re.compile(rf'^( *){FOREIGN}: "(.*)"$', re.MULTILINE)
_SETTING = re.compile(
    rf"\b(\w++) \s*+ (?: :?\s*+ \{{([^{{}}]*+)\}} | :\s*+ ({STRING}|[-+.\w]++) )", re.X
)
_UNESCAPED = bytes(set(range(32, 127)) - set(b"\"'\\"))
_SHOWN = 200  # characters of protobuf's message, which may quote a whole line


def parse(text: str, room: Room) -> Message:
    expansion.of_text(text, room)
    text = _BLOCK.sub(lambda match: _carried(match, room), text)
    try:
        return text_format.Merge(text, _schema.new_message())
    except (text_format.ParseError, ValueError) as error:
        said = str(error)
        said = said if len(said) <= _SHOWN else f"{said[: _SHOWN // 2]} ... {said[-_SHOWN // 2 :]}"
        raise NnpError(f"it is not the text of an nnabla network: {said}") from None


def _carried(match: re.Match[str], room: Room) -> str:
    if match[1] is None or match[1] in _schema.field_names():
        return match[0]
    block = match[0].encode()
    room.take("its settings expand", expansion.ESCAPE * len(block.translate(None, _UNESCAPED)))
    escaped = text_encoding.CEscape(block, False)
    return f'{FOREIGN}: "{escaped}"' + "\n" * match[0].count("\n")  # later lines keep their numbers


def written(message: Message) -> str:
    text = text_format.MessageToString(message, as_utf8=False)
    return _CARRIED.sub(lambda match: match[1] + text_encoding.CUnescape(match[2]).decode(), text)


def foreign_settings(block: str) -> dict[str, Any]:
    """Reads a block that the schema lacks. A shape, or a field given again, makes a tuple."""
    found: dict[str, list[Any]] = {}
    for name, inner, value in _SETTING.findall(block.partition("{")[2]):
        sizes = tuple(_literal(each[2]) for each in _SETTING.findall(inner))
        found.setdefault(name, []).append(_literal(value) if value else sizes)
    return {name: tuple(values) if values[1:] else values[0] for name, values in found.items()}


def _literal(word: str) -> Any:
    try:
        return ast.literal_eval(word.title() if word.isalpha() else word)
    except (ValueError, SyntaxError):
        return word
