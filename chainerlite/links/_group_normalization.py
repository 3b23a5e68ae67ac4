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
    """`F.group_normalization` with its ``gamma`` and ``beta``, which start at 1 and 0.

    ``size`` is the number of channels. With None the first input decides it.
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
        if self.gamma.array is None:
            operands("group_normalization", x)
            if x.ndim < 2:  # before bad input fixes a wrong size for good
                raise ValueError(
                    f"group_normalization: needs x of shape (batch, channel, ...), got {x.shape}"
                )
            expect_groups(self.groups, x.shape[1])
            self._initialize_params(x.shape[1])
        return functions.group_normalization(x, self.groups, self.gamma, self.beta, self.eps)
