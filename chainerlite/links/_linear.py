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
    """A fully connected layer: ``y = x @ W.T + b``.

    Args:
        in_size: The number of features of an input, or None to take it from the first one.
            ``Linear(out_size)`` means the same.
        out_size: The number of features of the result.
        nobias: Leave out the bias.
        initialW: The initializer of ``W``, by default `LeCunNormal`.
        initial_bias: The initializer of ``b``, by default 0.

    Attributes:
        W: The weights, (out_size, in_size).
        b: The bias, (out_size,), or None with ``nobias``.

    >>> layer = L.Linear(None, 2)
    >>> layer(np.ones((5, 3), np.float32)).shape
    (5, 2)
    >>> layer.W.shape
    (2, 3)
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
        """Returns a layer that starts from copies of the given weights.

        Args:
            W: The weights, (out_size, in_size).
            b: The bias, (out_size,), or None for zeros.
            nobias: Give the layer no bias, whatever ``b`` is.
        """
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
        """Returns (N, out_size) for ``x`` of shape (N, in_size).

        Args:
            x: The batch. Its further axes are flattened, so images (N, C, H, W) count as
                ``C * H * W`` features.
            n_batch_axes: How many leading axes of ``x`` to keep. With 2, sequences (N, L, in_size)
                give (N, L, out_size).
        """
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
    """A `Linear` layer that drops weights at random in training (Wan et al., 2013).

    It computes ``y = x @ (W * mask).T / (1 - ratio) + b`` while ``config.train`` is true, and
    ``x @ W.T + b`` otherwise.

    Args:
        in_size: The number of features of an input, or None to take it from the first one.
        out_size: The number of features of the result.
        ratio: The chance that a weight is dropped, from 0 to below 1.
        nobias: Leave out the bias.
        initialW: The initializer of ``W``, by default `LeCunNormal`.
        initial_bias: The initializer of ``b``, by default 0.

    Attributes:
        W: The weights, (out_size, in_size).
        b: The bias, (out_size,), or None with ``nobias``.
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
        """Returns (N, out_size) for ``x`` of shape (N, in_size).

        Args:
            x: The batch. Its further axes are flattened.
            train: False draws no mask, even while ``config.train`` is true.
            mask: Booleans for the weights to keep, in place of random ones: (N, out_size, in_size)
                or (out_size, in_size).
            use_batchwise_mask: Draw a mask for each example, and not one for the whole batch.
        """
        if self.W.array is None:
            expect_batch(operands("simplified_dropconnect", x)[0], 1)
            self.W.initialize((self.out_size, math.prod(x.shape[1:])))
        options = self.ratio, train, mask, use_batchwise_mask
        return functions.simplified_dropconnect(x, self.W, self.b, *options)
