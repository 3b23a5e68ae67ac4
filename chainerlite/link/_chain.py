"""Chain and ChainList: links made of other links, by name or by position."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, MutableSequence
from typing import Any

from chainerlite.link._link import Link


def _expect_link(call: str, link: object) -> None:
    if not isinstance(link, Link):
        raise TypeError(f"{call}: needs a Link, got {type(link).__name__}")


class Chain(Link):
    """A link whose children are the links assigned to it inside `init_scope`."""

    def __init__(self, **links: Link) -> None:
        super().__init__()
        self._children: set[str] = set()
        for name, link in links.items():
            self.add_link(name, link)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._within_init_scope and isinstance(value, Link):
            if hasattr(self, name) and name not in self._children:
                raise AttributeError(f"{type(self).__name__} already has an attribute {name!r}")
            value.name = name
            self._children.add(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._children.discard(name)
        super().__delattr__(name)

    def add_link(self, name: str, link: Link) -> None:
        """Registers a child under a name that is computed."""
        _expect_link("add_link", link)
        self._expect_free(name)
        with self.init_scope():
            setattr(self, name, link)

    def _child_links(self) -> Iterable[Link]:
        return map(self.__dict__.__getitem__, sorted(self._children))

    def _named_children(self) -> Iterable[tuple[str, Link]]:
        return [(name, self.__dict__[name]) for name in sorted(self._children)]

    def _initialize_again(self) -> None:
        # Chainer draws twice for the children, and a seeded script's later weights depend on it.
        for _, param in self.namedparams(False):
            param.initialize(param.shape)
        for child in self._child_links():
            child._initialize_again()

    def _share_children(self) -> None:
        self._children = set(self._children)
        for name, child in self._named_children():
            vars(self)[name] = child.copy()
            vars(self)[name].name = name


class ChainList(Link, MutableSequence[Any]):
    """A link that is a list of links, named by their positions."""

    def __init__(self, *links: Link) -> None:
        super().__init__()
        self._children: list[Link] = []
        for link in links:
            self.add_link(link)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._within_init_scope and isinstance(value, Link):
            raise TypeError(f"{type(self).__name__}: a ChainList takes links through append")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._children)

    def __getitem__(self, index: Any) -> Any:
        return self._children[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        value = list(value) if isinstance(index, slice) else value
        for link in value if isinstance(index, slice) else [value]:
            _expect_link(type(self).__name__, link)
        self._children[index] = value
        self._renumber()

    def __delitem__(self, index: Any) -> None:
        del self._children[index]
        self._renumber()

    def insert(self, index: int, link: Link) -> None:
        _expect_link(type(self).__name__, link)
        first_moved = slice(index, None).indices(len(self._children))[0]
        self._children.insert(index, link)
        self._renumber(first_moved)

    def add_link(self, link: Link) -> None:
        """Appends a child."""
        self.append(link)

    def _renumber(self, start: int = 0) -> None:
        for position in range(start, len(self._children)):
            self._children[position].name = str(position)

    def _child_links(self) -> Iterable[Link]:
        return self._children

    def _named_children(self) -> Iterable[tuple[str, Link]]:
        return [(str(position), child) for position, child in enumerate(self._children)]

    def _share_children(self) -> None:
        self._children = [child.copy() for child in self._children]
        self._renumber()
