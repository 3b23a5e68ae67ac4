"""A link that is only a parameter."""

from __future__ import annotations

from typing import Any

from chainerlite import _autograd, functions
from chainerlite.backend._arrays import Array, is_array
from chainerlite.link._link import Link


class Parameter(Link):
    """A link that only holds one parameter ``W``, and returns it when called.

    ``array`` becomes the values of ``W``, and is not copied. A link of your own can do without this
    one, and assign a ``chainer.Parameter`` inside ``init_scope``.
    """

    def __init__(self, array: Array) -> None:
        if not is_array(array):
            raise TypeError(f"Parameter: needs an array, got {type(array).__name__}")
        super().__init__()
        with self.init_scope():
            self.W = _autograd.Parameter(array)
        self.W.initialize(array.shape)  # for the gradient that every link's parameters start with
        self.W.array = array

    def forward(self, volatile: Any = "off") -> _autograd.Variable:
        """Returns a Variable with the values of ``W``. ``volatile`` has no effect."""
        return functions.identity(self.W)
