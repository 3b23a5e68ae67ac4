"""The layer that is linear in each of two inputs."""

from __future__ import annotations

from typing import Any

from chainerlite import functions
from chainerlite._autograd import Operand, Parameter, Variable
from chainerlite.initializers import _get_initializer
from chainerlite.link._link import Link


class Bilinear(Link):
    """A layer that is linear in each of two inputs, and weighs the products of their features.

    It computes ``y[n, k] = e1[n] @ W[:, :, k] @ e2[n] + (e1 @ V1 + e2 @ V2 + b)[n, k]``.

    Args:
        left_size: The number of features of the first input.
        right_size: The number of features of the second input.
        out_size: The number of features of the result.
        nobias: Leave out ``V1``, ``V2`` and ``b``.
        initialW: The initializer of ``W``, by default `LeCunNormal`.
        initial_bias: A tuple of three initializers, for ``V1``, ``V2`` and ``b``. By default the
            first two are `LeCunNormal`, and the last is 0.

    Attributes:
        W: The weights of the products, (left_size, right_size, out_size).
        V1: The weights of the first input alone, (left_size, out_size).
        V2: The weights of the second input alone, (right_size, out_size).
        b: The bias, (out_size,).
    """

    def __init__(
        self,
        left_size: int,
        right_size: int,
        out_size: int,
        nobias: bool = False,
        initialW: Any = None,
        initial_bias: Any = None,
    ) -> None:
        super().__init__()
        self.in_sizes, self.nobias = (left_size, right_size), nobias
        given = (None, None, 0) if initial_bias is None else initial_bias
        if not nobias and not (isinstance(given, tuple) and len(given) == 3):
            raise ValueError(f"Bilinear: initial_bias must be a tuple of three, got {given!r:.60}")
        with self.init_scope():
            self.W = Parameter(_get_initializer(initialW), (left_size, right_size, out_size))
            if not nobias:
                shapes: Any = (left_size, out_size), (right_size, out_size), out_size
                self.V1, self.V2, self.b = map(Parameter, map(_get_initializer, given), shapes)

    def forward(self, e1: Operand, e2: Operand) -> Variable:
        """Returns (N, out_size) for ``e1`` (N, left_size) and ``e2`` (N, right_size)."""
        linear = () if self.nobias else (self.V1, self.V2, self.b)
        return functions.bilinear(e1, e2, self.W, *linear)
