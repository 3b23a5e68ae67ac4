"""A link and all that is below it as a table, for a notebook."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from chainerlite._io import markup

if TYPE_CHECKING:
    from chainerlite.link._link import Link


def as_html(link: Link) -> str:
    title = f"{type(link).__name__}: {_size(link):,} values"
    if any(param.array is None for param in link.params()):
        title += " so far; ? is not initialized yet"
    return markup.table(["name", "layer", "parameters", "values"], _rows("/", link, 0), 3, title)


def _size(link: Link) -> int:
    return sum({id(param.array): param.size for param in link.params(False)}.values())


def _rows(name: str, link: Any, depth: int) -> Iterator[list[str]]:
    name = "    " * depth + name
    if not hasattr(link, "_printable_parts"):  # a function in a Sequential
        yield [name, str(link), "", ""]
        return
    specs = link._specs_text()
    own = {key: vars(link)[key].array for key in sorted(link._params)}
    shapes = ", ".join(f"{key} {'?' if a is None else a.shape}" for key, a in own.items())
    yield [name, type(link).__name__ + (specs and f"({specs})"), shapes, f"{_size(link):,}"]
    for key, part in link._printable_parts():
        yield from _rows(key, part, depth + 1)
