"""The layer that normalizes groups of channels in each example."""

from __future__ import annotations

from typing import Any

from chainerlite import functions
from chainerlite._autograd import Operand, Parameter, Variable
from chainerlite._autograd.op import operands
from chainerlite.configuration import get_dtype
from chainerlite.functions._normalizations.per_example import expect_groups
from chainerlite.link._link import Link
from chainerlite.links._batch_normalization import typed_initializer


class GroupNormalization(Link):
    """Normalizes groups of channels within each example (Wu and He, 2018).

    It computes ``y = (x - mean) / sqrt(var + eps) * gamma + beta``, with the mean and the variance
    of one group of one example, over all its pixels. So it works with batches of any size, and is
    the same in training and in evaluation.

    Args:
        groups: The number of groups of neighbouring channels. It must divide ``size``.
        size: The number of channels, or None to take it from the first input.
        eps: Keeps the divisor above zero.
        initial_gamma: The initializer of ``gamma``, by default 1.
        initial_beta: The initializer of ``beta``, by default 0.

    Attributes:
        gamma: The scale of each channel, (size,).
        beta: The shift of each channel, (size,).
    """

    def __init__(
        self,
        groups: int,
        size: int | None = None,
        eps: float = 1e-5,
        initial_gamma: Any = None,
        initial_beta: Any = None,
    ) -> None:
        super().__init__()
        self.groups = groups
        self.eps = eps
        with self.init_scope():
            self.gamma = Parameter(
                typed_initializer(initial_gamma, 1, get_dtype(map_mixed16="float32"))
            )
            self.beta = Parameter(
                typed_initializer(initial_beta, 0, get_dtype(map_mixed16="float32"))
            )
        if size is not None:
            self._initialize_params(size)

    def _initialize_params(self, size: int) -> None:
        self.gamma.initialize(size)
        self.beta.initialize(size)

    def forward(self, x: Operand) -> Variable:
        """Normalizes ``x`` (N, size, ...), and returns a result of the same shape."""
        if self.gamma.array is None:
            operands("group_normalization", x)
            if x.ndim < 2:  # before bad input fixes a wrong size for good
                raise ValueError(
                    f"group_normalization: needs x of shape (batch, channel, ...), got {x.shape}"
                )
            expect_groups(self.groups, x.shape[1])
            self._initialize_params(x.shape[1])
        return functions.group_normalization(x, self.groups, self.gamma, self.beta, self.eps)
