"""Sequential: links and plain functions, called one after another."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeAlias

import numpy as np

from chainerlite._errors import expect_integer
from chainerlite._io.state import State, Stored
from chainerlite.link._chain import ChainList
from chainerlite.link._link import Link, expect_instance
from chainerlite.link._numbering import Row

_ORDER = "_lite_order"

Layer: TypeAlias = Callable[..., Any]


def _type_name(layer: Layer) -> str:
    return getattr(layer, "__name__", type(layer).__name__)


def _function_text(layer: Layer) -> str:
    name = _type_name(layer.func if isinstance(layer, functools.partial) else layer)
    if name == "<lambda>":
        with contextlib.suppress(OSError, TypeError):  # there may be no source to read
            return inspect.getsource(layer).strip().rstrip(",")
    return name


class _NoSuchLayerError(IndexError, ValueError):
    """Lists raise the one, and Chainer's Sequential the other."""


class Sequential(ChainList):
    """A model that calls its layers in a row, each on the result of the one before.

    It can be indexed and edited like a list, and ``+`` joins two into a new one that has the same
    layers. Indexes count all the layers. Parameter paths count the links alone, and not always in
    running order: they are numbered as Chainer 7 numbers them, so that its files load. That depends
    on how the Sequential was edited, so a file also holds the running order, and loads layer for
    layer.

    Args:
        layers: Links, and plain functions such as `F.relu`. Use ``functools.partial`` to give a
            function its settings, since a lambda cannot be pickled.

    >>> model = chainer.Sequential(L.Linear(4, 8), F.relu, L.Linear(8, 2))
    >>> model(np.ones((5, 4), np.float32)).shape
    (5, 2)
    >>> print(model)
    Sequential(
      (0): Linear(in_size=4, out_size=8, nobias=False),
      (1): relu,
      (2): Linear(in_size=8, out_size=2, nobias=False),
    )
    """

    _children: Any  # a deque, since new links go in near its start
    _row: Row | None = None  # kept from one append to the next

    def __init__(self, *layers: Layer) -> None:
        super().__init__()
        self._layers: list[Layer] = []
        self._children = collections.deque()
        self.extend(layers)

    def forward(self, *x: Any) -> Any:
        """Calls the first layer on the arguments ``x``, and returns the result of the last.

        If a layer returns a tuple, its items become the arguments of the next.
        """
        if not self._layers:
            raise RuntimeError("Sequential: needs at least one layer to be called, got none")
        y: Any = x
        for layer in self._layers:
            y = layer(*y) if isinstance(y, tuple) else layer(y)
        return y

    def __len__(self) -> int:
        return len(self._layers)

    def __iter__(self) -> Iterator[Layer]:
        return iter(self._layers)

    def __getitem__(self, i: Any) -> Any:
        return self._layers[i]

    def __setitem__(self, i: Any, layer: Any) -> None:
        expect_integer("Sequential", "the index to assign at", i)
        if not -len(self) <= i < len(self):
            raise _NoSuchLayerError(f"Sequential: cannot assign at {i} among {len(self)} layers")
        i %= len(self)
        self._expect_layer(layer)
        if self._layers[i] is not layer:
            del self[i]
            self.insert(i, layer)

    def __delitem__(self, i: Any) -> None:
        removed = self._layers[i] if isinstance(i, slice) else [self._layers[i]]
        del self._layers[i]
        for layer in removed:
            if isinstance(layer, Link):
                self._children.remove(layer)
        self._renumber()

    def __add__(self, other: Sequential) -> Sequential:
        if not isinstance(other, Sequential):
            raise ValueError(f"Sequential: can be added to another, got {type(other).__name__}")
        return Sequential(*self, *other)

    def __iadd__(self, other: Iterable[Layer]) -> Self:  # type: ignore[misc]
        if not isinstance(other, Iterable):
            raise ValueError(f"Sequential: can be added to another, got {type(other).__name__}")
        self.extend(other)
        return self

    @staticmethod
    def _expect_layer(layer: object) -> None:
        expect_instance("Sequential", layer)
        if not callable(layer):
            cure = "; write Sequential(*layers)" if isinstance(layer, list | tuple) else ""
            raise ValueError(f"Sequential: needs layers that are callable, got {layer!r}{cure}")

    def insert(self, i: int, layer: Layer) -> None:
        """Inserts ``layer``, a link or a function, before position ``i``."""
        if not -len(self) <= i <= len(self):
            raise IndexError(f"Sequential: cannot insert at {i} among {len(self)} layers")
        self._expect_layer(layer)
        i = i if i >= 0 else i + len(self)
        if i < len(self):
            self._renumber()  # which ends the row, since the first link may move
        self._layers.insert(i, layer)
        if isinstance(layer, Link):
            self._add_child(i, layer)

    def _add_child(self, i: int, link: Link) -> None:
        children = self._children
        if self._row is None:
            # Chainer's files number a new link one above the *layer* index of the first link.
            first = next((j for j in range(i) if isinstance(self._layers[j], Link)), None)
            if first is None:
                children.insert(min(i, 1), link)
                self._renumber()
                return
            self._row = Row(first + 1, itertools.islice(children, first + 1, None))
        if self._row.start > len(children):
            link.name = str(len(children))
        else:
            self._row.push(link)
        children.insert(self._row.start, link)
        if i < len(self) - 1:
            self._renumber()

    def append(self, layer: Layer) -> None:
        """Adds ``layer``, a link or a function, at the end."""
        self.insert(len(self), layer)

    def extend(self, sequential: Iterable[Layer]) -> None:
        """Appends each layer of ``sequential``, which may be any iterable of them."""
        for layer in list(sequential):
            self.append(layer)

    def _renumber(self, start: int = 0) -> None:
        self._row = None
        for number, link in enumerate(self._children):
            link.name = str(number)

    def pop(self, i: int = -1) -> Layer:
        """Removes the layer at position ``i``, and returns it."""
        return super().pop(i)

    def remove(self, layer: Layer) -> None:
        """Removes the first occurrence of ``layer``, or raises ValueError if there is none."""
        del self[self.index(layer)]

    def index(self, layer: Layer, start: int | None = None, end: int | None = None) -> int:
        """Returns the first position of ``layer``, looking from ``start`` to before ``end``."""
        return self._layers.index(layer, *slice(start, end).indices(len(self))[:2])

    def count(self, layer: Layer) -> int:
        """Returns how many times ``layer`` occurs."""
        return self._layers.count(layer)

    def count_by_layer_type(self, type_name: str) -> int:
        """Counts the links of the class named ``type_name``, and the functions of that name."""
        return sum(_type_name(layer) == type_name for layer in self)

    def remove_by_layer_type(self, type_name: str) -> None:
        """Removes the links of the class named ``type_name``, and the functions of that name."""
        for layer in [layer for layer in self if _type_name(layer) == type_name]:
            self.remove(layer)

    def flatten(self) -> Sequential:
        """Returns a new Sequential of the same layers, with every nested one spliced in."""
        parts = [each.flatten() if isinstance(each, Sequential) else [each] for each in self]
        return Sequential(*[layer for part in parts for layer in part])

    def copy(self, mode: str = "share") -> Self:
        # Rebuilt layer by layer, which gives the numbering and the random weights of Chainer.
        empty = copy.copy(self)
        empty._layers, empty._children = [], []
        twin = Link.copy(empty, mode)
        twin._children, twin._row = collections.deque(), None
        twin.extend(layer.copy(mode) if isinstance(layer, Link) else layer for layer in self)
        if mode != "share":  # each layer was copied alone, which has undone the ties between them
            first: dict[int, Any] = {}
            for mine, theirs in self._paired_links("copy", twin):
                for name in mine._params:
                    tie = id(vars(mine)[name]._shared)
                    vars(theirs)[name] = first.setdefault(tie, vars(theirs)[name])
        return twin

    def _initialize_again(self) -> None:
        running_order = copy.copy(self)
        running_order._children = self._links()
        Link._initialize_again(running_order)

    def _links(self) -> list[Link]:
        return [layer for layer in self if isinstance(layer, Link)]

    def _paired_children(self, call: str, other: Link) -> Iterator[tuple[Link, Link]]:
        if not isinstance(other, Sequential) or len(other) != len(self):
            raise ValueError(f"{call}: needs a Sequential of {len(self)} layers, got {other}")
        return (pair for pair in zip(self, other, strict=True) if isinstance(pair[0], Link))

    def _running_order(self) -> list[int]:
        """Returns the number of each link, in the order in which they run."""
        numbers = collections.defaultdict(list)
        for number, link in enumerate(self._children):
            numbers[id(link)].append(number)
        return [numbers[id(link)].pop() for link in self._links()]

    def _indexes_of_links(self) -> dict[str, str]:
        """Returns the index among all the layers, for each link's name."""
        indexes = [i for i, layer in enumerate(self) if isinstance(layer, Link)]
        return {str(a): str(b) for a, b in zip(self._running_order(), indexes, strict=True)}

    def _order_to_save(self) -> State:
        order = np.array(self._running_order(), np.int32)
        return {_ORDER: order} if len(order) > 1 else {}

    def _stored_names(self, stored: Stored) -> dict[str, str]:
        if (order := stored.optional(_ORDER, None)) is None:
            return {}
        with stored.naming(_ORDER):
            theirs = order.tolist()
            if order.dtype.kind not in "iu" or sorted(theirs) != list(range(order.size)):
                raise ValueError(f"needs the numbers of a Sequential's links, got {order}")
        theirs += range(len(theirs), len(self._children))  # links that the file lacks
        return {str(a): str(b) for a, b in zip(self._running_order(), theirs, strict=False)}

    def _printable_parts(self) -> Iterable[tuple[str, Any]]:
        for i, layer in enumerate(self):
            yield str(i), layer if isinstance(layer, Link) else _function_text(layer)
