"""Where a file has each part of a model, which for a Sequential may not be at its own path."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chainerlite._io.state import State, Stored


def orders_to_save(model: Any) -> State:
    """Returns what `stored_paths` needs, for a file that holds something of each layer."""
    links = model.namedlinks() if hasattr(model, "_order_to_save") else ()
    return {
        f"{path}/{key}".lstrip("/"): value
        for path, link in links
        for key, value in link._order_to_save().items()
    }


def stored_paths(model: Any, stored: Stored) -> Callable[[str], str]:
    """Returns a function from the path of a parameter or an attribute to its path in the file."""
    moved: dict[str, str] = {}
    waiting = [(model, "", "", stored)] if hasattr(model, "_stored_names") else []
    while waiting:
        link, path, theirs, part = waiting.pop()
        moved[path], names = theirs, link._stored_names(part)
        for name, child in link._named_children():
            key = names.get(name, name)
            waiting.append((child, f"{path}/{name}", f"{theirs}/{key}", part[key]))

    def rename(path: str) -> str:
        owner, _, name = path.rpartition("/")
        return f"{moved.get(owner, owner)}/{name}"

    return rename
