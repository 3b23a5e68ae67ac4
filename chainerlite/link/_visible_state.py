"""What a link's call can read besides its arguments, and whether any of that has changed."""

from __future__ import annotations

import operator
import random
from collections.abc import Collection, Iterable
from types import ModuleType
from typing import Any

from chainerlite._autograd import Variable
from chainerlite._trace.graph import is_same, with_a_copy
from chainerlite._trace.nesting import SIMPLE
from chainerlite.backend._arrays import Array, is_array
from chainerlite.link._link import Link
from chainerlite.utils import _random

Place = tuple[Any, Any]  # a dictionary or a list, and a key in it


def _state_of(generator: Any) -> Any:
    is_pythons = isinstance(generator, random.Random)
    return generator.getstate() if is_pythons else _random.get_state(generator)


class VisibleState:
    """The attributes of some links, some global names, and what lies one step inside those.

    Args:
        links: Each with its path.
        names: Global names, each with its module's dictionary.
        ignored: The ids of the links' dictionaries, each with an attribute to leave out.
        live: The ids of the arrays that a replay reads as they are by then.
    """

    def __init__(
        self,
        links: Iterable[tuple[str, Link]],
        names: Iterable[Place],
        ignored: Collection[tuple[int, str]],
        live: Collection[int],
    ) -> None:
        self._live = live
        self._labels: list[str] = []
        self._holders: list[Any] = []
        self._keys: list[Any] = []
        self._sized: list[tuple[str, Any]] = []
        self._arrays: list[tuple[str, Array, Array]] = []
        self._generators: list[tuple[str, Any, Any]] = []
        for path, link in links:
            self._sized.append((f"the attributes of {path!r}", own := vars(link)))
            for name in own:
                if (id(own), name) not in ignored:
                    self._add(f"the attribute {name!r} of {path!r}", own, name, goes_inside=True)
        for module, name in names:
            self._add(f"the global {name!r}", module, name, goes_inside=True)
        self._containers = [container for _, container in self._sized]
        self._sizes, self._values = list(map(len, self._containers)), list(self._current())

    def _add(self, label: str, holder: Any, key: Any, goes_inside: bool) -> None:
        self._labels.append(label)
        self._holders.append(holder)
        self._keys.append(key)
        value = holder[key]
        if is_array(value) and id(value) not in self._live:
            self._arrays.append((label, *with_a_copy(value)))
        elif isinstance(value, (*_random.GENERATORS, random.Random)):
            self._generators.append((label, value, _state_of(value)))
        elif goes_inside and not isinstance(value, (Link, Variable, ModuleType, type)):
            inside = value if isinstance(value, list | dict) else getattr(value, "__dict__", None)
            if inside is not None:
                self._sized.append((label, inside))
                for key in range(len(inside)) if isinstance(inside, list) else inside:
                    self._add(label, inside, key, goes_inside=False)

    def _current(self) -> Iterable[Any]:
        return map(operator.getitem, self._holders, self._keys)

    def change(self) -> str | None:
        """Returns the name of something that has changed, or None."""
        if list(map(len, self._containers)) != self._sizes:
            pairs = zip(self._sized, self._sizes, strict=True)
            return next(label for (label, container), size in pairs if len(container) != size)
        try:
            if not all(map(operator.is_, self._current(), self._values)):
                for label, a, b in zip(self._labels, self._current(), self._values, strict=True):
                    if a is not b and not (isinstance(a, SIMPLE) and is_same(a, b)):
                        return label
        except KeyError as error:
            return f"the name {error}"
        for label, array, before in self._arrays:
            if not is_same(array, before):
                return label
        for label, generator, before in self._generators:
            if not is_same(_state_of(generator), before):
                return label
        return None
