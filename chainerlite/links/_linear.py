"""The fully connected layers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, Self

from chainerlite import functions
from chainerlite._autograd import Operand, Parameter, Variable, as_array
from chainerlite._autograd.op import operands
from chainerlite._errors import describe, refuse_removed
from chainerlite.functions._connections.linear import expect_batch
from chainerlite.initializers import _get_initializer
from chainerlite.link._link import Link


def is_stock(link: Link) -> bool:
    """Says whether a link is not of a user's subclass, which may shape its weights as it likes."""
    return type(link).__module__.startswith("chainerlite.links")


def bias(size: int, nobias: bool, initializer: Any) -> Parameter | None:
    return None if nobias else Parameter(0 if initializer is None else initializer, size)


class Linear(Link):
    """`F.linear` with its weights ``W`` (out_size, in_size) and bias ``b``.

    With ``in_size=None``, or only one size given, the first input decides it.
    """

    def __init__(
        self,
        in_size: int | None,
        out_size: int | None = None,
        nobias: bool = False,
        initialW: Any = None,
        initial_bias: Any = None,
        **removed: Any,
    ) -> None:
        refuse_removed("Linear", removed)
        super().__init__()
        if out_size is None:
            in_size, out_size = None, in_size
        if out_size is None:
            raise TypeError("Linear: needs an out_size, got None")
        self.in_size = in_size
        self.out_size = out_size
        with self.init_scope():
            self.W = Parameter(_get_initializer(initialW))
            if in_size is not None:
                self._initialize_params(in_size)
            self.b = bias(out_size, nobias, initial_bias)

    @classmethod
    def from_params(cls, W: Operand, b: Operand | None = None, nobias: bool = False) -> Self:
        """Returns a link that starts from copies of these weights. With no ``b``, it is zeros."""
        if W.ndim != 2 or (b is not None and b.size != len(W)):
            raise ValueError(
                f"Linear.from_params: needs W (outputs, inputs) and b (outputs,), "
                f"got {describe(W=W, b=b)}"
            )
        return cls(W.shape[1], len(W), nobias, initialW=as_array(W), initial_bias=as_array(b))

    def _initialize_params(self, in_size: int) -> None:
        self.W.initialize((self.out_size, in_size))

    def _known_sizes(self, name: str) -> tuple[int | None, ...] | None:
        return (self.out_size, None) if name == "W" and is_stock(self) else None

    def forward(self, x: Operand, n_batch_axes: int = 1) -> Variable:
        if self.W.array is None:
            (array,) = operands("linear", x)
            expect_batch(array, n_batch_axes)  # or bad input would fix a wrong size for good
            self._initialize_params(math.prod(array.shape[n_batch_axes:]))
        return functions.linear(x, self.W, self.b, n_batch_axes)

    @property
    def printable_specs(self) -> Iterator[tuple[str, Any]]:
        yield "in_size", self.in_size
        yield "out_size", self.out_size
        yield "nobias", self.b is None


class SimplifiedDropconnect(Link):
    """`F.simplified_dropconnect` with its weights ``W`` (out_size, in_size) and bias ``b``.

    Args:
        in_size: The features of an input, or None for the first input to decide.
        out_size: The features of the result.
        ratio: The chance that a weight is dropped.
        nobias: Leave out ``b``.
        initialW: The initializer of ``W``, by default `LeCunNormal`.
        initial_bias: The initializer of ``b``, by default 0.
    """

    def __init__(
        self,
        in_size: int | None,
        out_size: int,
        ratio: float = 0.5,
        nobias: bool = False,
        initialW: Any = None,
        initial_bias: Any = None,
    ) -> None:
        super().__init__()
        self.out_size, self.ratio = out_size, ratio
        with self.init_scope():
            shape = None if in_size is None else (out_size, in_size)
            self.W = Parameter(_get_initializer(initialW), shape)
            self.b = bias(out_size, nobias, initial_bias)

    def forward(
        self, x: Operand, train: bool = True, mask: Any = None, use_batchwise_mask: bool = True
    ) -> Variable:
        """``x``, ``train``, ``mask`` and ``use_batchwise_mask`` go to the function."""
        if self.W.array is None:
            expect_batch(operands("simplified_dropconnect", x)[0], 1)
            self.W.initialize((self.out_size, math.prod(x.shape[1:])))
        options = self.ratio, train, mask, use_batchwise_mask
        return functions.simplified_dropconnect(x, self.W, self.b, *options)
