"""The names of a model's classes, in a member of its ``.nnp`` that nnabla passes by."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping

from chainerlite.nnp._errors import NnpError, blaming

MEMBER = "chainerlite_classes.json"


def as_members(names: Iterable[str]) -> dict[str, bytes]:
    """Takes the names in the order of their labels."""
    return {MEMBER: json.dumps(names).encode()} if (names := list(names)) else {}


def in_members(members: Mapping[str, bytes]) -> list[str]:
    with blaming(f"member {MEMBER!r}", ValueError, RecursionError):
        names = json.loads(members.get(MEMBER, b"[]"))
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise NnpError(f"needs a list of names, got {names!r:.60}")
    return names


def class_legend(names: Iterable[str]) -> str:
    return "Classes: " + ", ".join(f"{label} is {name}" for label, name in enumerate(names))
