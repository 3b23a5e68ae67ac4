"""Chain and ChainList: links made of other links, by name or by position."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, MutableSequence
from typing import Any

from chainerlite.link._link import Link


def _expect_link(call: str, link: object) -> None:
    if not isinstance(link, Link):
        raise TypeError(f"{call}: needs a Link, got {type(link).__name__}")


class Chain(Link):
    """A link that is made of other links, each under a name. Most models are one.

    The links that are assigned inside ``init_scope`` are its children. Their parameters count as
    its own, so they are trained, saved and moved with it. ``chain["name"]`` gives an attribute.

    Args:
        links: Children to register under their keywords.

    >>> class MLP(chainer.Chain):
    ...     def __init__(self):
    ...         super().__init__()
    ...         with self.init_scope():
    ...             self.hidden = L.Linear(4, 8)
    ...             self.scores = L.Linear(8, 2)
    ...     def forward(self, x):
    ...         return self.scores(F.relu(self.hidden(x)))
    >>> [path for path, _ in MLP().namedparams()]
    ['/hidden/W', '/hidden/b', '/scores/W', '/scores/b']
    """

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
        """Registers ``link`` as the child ``name``, like an assignment inside ``init_scope``."""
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
    """A link that is a list of other links, for when their number is not fixed.

    It starts with ``links`` as its children, and can be indexed, iterated and edited like a list.
    The children are named by their positions. It has no ``forward`` until a subclass defines one;
    `Sequential` is the one that calls its layers in a row.

    >>> class Ensemble(chainer.ChainList):
    ...     def forward(self, x):
    ...         return sum(member(x) for member in self) / len(self)
    >>> model = Ensemble(*[L.Linear(4, 2) for _ in range(3)])
    >>> model(np.ones((5, 4), np.float32)).shape
    (5, 2)
    >>> [path for path, _ in model.namedlinks(skipself=True)]
    ['/0', '/1', '/2']
    """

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
        """Inserts ``link`` before position ``index``, and renames the children that follow."""
        _expect_link(type(self).__name__, link)
        first_moved = slice(index, None).indices(len(self._children))[0]
        self._children.insert(index, link)
        self._renumber(first_moved)

    def add_link(self, link: Link) -> None:
        """Appends ``link`` as the last child."""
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
