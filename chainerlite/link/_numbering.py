"""Names for links that all move up by one at each ``append`` to their Sequential."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


class Name:
    """What a link with no ``name`` of its own is called: its number in a `Row`, or None."""

    def __get__(self, link: Any, owner: type | None = None) -> Any:
        place = None if link is None else vars(link).get("_place_in_row")
        return place and str(place[0][0] - place[1])


class Row:
    """The links from number ``start`` on, of which each new one becomes the first."""

    def __init__(self, start: int, links: Iterable[Any]) -> None:
        self.start = start
        self._end = [start]  # the links share it, and in a plain list it pickles with each alone
        for link in reversed(list(links)):
            self.push(link)

    def push(self, link: Any) -> None:
        self._end[0] += 1
        place = vars(link).get("_place_in_row")
        if not place or place[0] is not self._end:  # a link that is there twice has the last number
            vars(link)["_place_in_row"] = self._end, self._end[0] - self.start
        vars(link).pop("name", None)
