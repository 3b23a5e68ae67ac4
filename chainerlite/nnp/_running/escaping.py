"""The reversible escape that makes an attribute's name of any scope."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable

_SPECIAL = re.compile(r"[^A-Za-z0-9_]|_(?=x[0-9A-F]|[^A-Za-z0-9]|\Z)")
_ESCAPE = re.compile(r"__|_x([0-9A-F]+)_")


def _spelled(letter: str) -> str:
    return f"_x{ord(letter):02X}_"


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda match: "__" if match[0] == "/" else _spelled(match[0]), text)


def escape(scope: str, is_reserved: Callable[[str], bool] = lambda name: False) -> str:
    """``/`` becomes ``__``, and any other character that a name cannot have ``_xHEX_``.

    So does an underscore that could be taken for one of those, and the first character of what
    would otherwise be private, a keyword or reserved, or would start with a digit.
    """
    name = _escaped(scope)
    if not scope:
        return "_"
    if not name[0].isalpha() or keyword.iskeyword(name) or is_reserved(name):
        return _spelled(scope[0]) + _escaped(scope[1:])
    return name


def unescape(name: str) -> str:
    if name == "_":
        return ""
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] else "/", name)
