"""Where a file has each part of a model, which for a Sequential may not be at its own path."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def stored_paths(model: Any, serializer: Any) -> Callable[[str], str]:
    """Returns a function from the path of a parameter or an attribute to its path in the file.

    When saving, it notes the order of each Sequential below ``serializer``, for a later load.
    """
    moved: dict[str, str] = {}
    waiting = [(model, "", "", serializer)] if hasattr(model, "_stored_names") else []
    while waiting:
        link, path, stored, part = waiting.pop()
        moved[path], names = stored, link._stored_names(part)
        for name, child in link._named_children():
            key = names.get(name, name)
            waiting.append((child, f"{path}/{name}", f"{stored}/{key}", part[key]))

    def rename(path: str) -> str:
        owner, _, name = path.rpartition("/")
        return f"{moved.get(owner, owner)}/{name}"

    return rename
