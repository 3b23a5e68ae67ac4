"""An input or an output of a Predictor: its batch axis, and what its arrays must be."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from chainerlite._autograd import as_array
from chainerlite._io.blame import blaming
from chainerlite.backend._arrays import Shape, to_host
from chainerlite.inference._values import Node


class Port:
    """What the model and the user's Node say of one variable.

    Attributes:
        declared: Its shape in the model's file, which is empty if there is none.
        axis: The batch axis, or None if it has none or that is not known.
    """

    def __init__(
        self, direction: str, node: Node, declared: Shape = (), error: type[ValueError] = ValueError
    ) -> None:
        self.name, self._node, self._direction = node.key, node, direction
        self.declared, self.error = declared, error
        marked = next((s for s in (node.shape, self.declared) if s and -1 in s), None)
        self.axis = None if marked is None else marked.index(-1)
        if self.declared and node.shape is not None and not self._fits(self.declared):
            raise self.error(
                f"{self} is {self.declared} in the file, but its Node has {node.shape}"
            )

    def __str__(self) -> str:
        return f"{self._direction} {self.name!r}"

    @property
    def example_shape(self) -> Shape:
        return tuple(n for axis, n in enumerate(self.declared) if axis != (self.axis or 0))

    def guess_axis(self, batch_size: int) -> None:
        """Finds an axis that no -1 marks, by the size of the batch that the file was made for."""
        if self.axis is not None:
            return
        if self.declared[:1] in ((), (batch_size,)):
            self.axis = 0
        elif batch_size > 1 and self.declared.count(batch_size) == 1:
            self.axis = self.declared.index(batch_size)

    def _fits(self, shape: Shape) -> bool:
        needed, axis = list(self._node.shape or ()), self.axis or 0
        if len(needed) == len(shape) - 1 and -1 not in needed:
            needed.insert(axis, None)
        return len(needed) == len(shape) and all(
            i == axis or a in (None, b) or b == -1
            for i, (a, b) in enumerate(zip(needed, shape, strict=True))
        )

    def by_example(self, array: np.ndarray) -> np.ndarray:
        """Returns an output with the examples on its first axis."""
        return np.moveaxis(np.atleast_1d(array), self.axis or 0, 0)

    def check(self, array: np.ndarray) -> None:
        node = self._node
        if node.shape is not None and not self._fits(array.shape):
            raise self.error(
                f"{self} needs shape {node.shape}, as its Node says, got {array.shape}"
            )
        if node.dtype is not None and array.dtype != node.dtype:
            raise self.error(f"{self} needs {node.dtype}, as its Node says, got {array.dtype}")

    def take(self, value: Any) -> np.ndarray:
        """Returns an input as an array on the host. A NumPy array or a map is not copied."""
        array = value if type(value) is np.ndarray else self._as_array(value)
        if array.dtype.kind not in "biuf":
            cure = "; for image files, pass a list of pathlib.Path" * (array.dtype.kind in "UO")
            raise self.error(f"{self} needs real numbers, got {array.dtype}{cure}")
        if self.declared and array.ndim != len(self.declared):
            array = self._reshaped(array)
        self.check(array)
        return array

    def _as_array(self, value: Any) -> np.ndarray:
        value = list(value) if isinstance(value, Iterator) else to_host(as_array(value))
        if isinstance(value, Sequence) and not isinstance(value, str | bytes):
            if not value:
                sizes = [0 if i == self.axis else max(n, 1) for i, n in enumerate(self.declared)]
                return np.zeros(sizes or 0, self._node.dtype or np.float32)
            value = [to_host(as_array(each)) for each in value]
        with blaming(f"{self} needs examples of one shape: ", into=(self.error,)):
            return np.asarray(value)

    def _reshaped(self, array: np.ndarray) -> np.ndarray:
        """Takes examples of another rank and the right size, such as (28, 28) for (1, 28, 28)."""
        example = self.declared[1:]
        if self.axis == 0 and array.ndim and math.prod(array.shape[1:]) == math.prod(example):
            return array.reshape(len(array), *example)
        is_one = self.axis == 0 and array.ndim == len(example)
        cure = "; for a single example, pass x[None]" * is_one
        raise self.error(f"{self} needs a shape like {self.declared}, got {array.shape}{cure}")
