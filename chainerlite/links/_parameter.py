"""A link that is only a parameter."""

from __future__ import annotations

from typing import Any

from chainerlite import _autograd, functions
from chainerlite.backend._arrays import Array, is_array
from chainerlite.link._link import Link


class Parameter(Link):
    """Holds ``array`` itself as its parameter ``W``, and returns that when called."""

    def __init__(self, array: Array) -> None:
        if not is_array(array):
            raise TypeError(f"Parameter: needs an array, got {type(array).__name__}")
        super().__init__()
        with self.init_scope():
            self.W = _autograd.Parameter(array)
        self.W.initialize(array.shape)  # for the gradient that every link's parameters start with
        self.W.array = array

    def forward(self, volatile: Any = "off") -> _autograd.Variable:
        """``volatile`` has no effect, as in Chainer."""
        return functions.identity(self.W)
