"""The layers that normalize each vector of features by itself."""

from __future__ import annotations

from typing import Any

from chainerlite import functions
from chainerlite._autograd import Operand, Parameter, Variable
from chainerlite.functions._normalizations.per_example import features_of
from chainerlite.link._link import Link


class LayerNormalization(Link):
    """`F.layer_normalization` with its ``gamma`` and ``beta``, which start at 1 and 0.

    It takes (..., size). With ``size=None`` the first input decides it.
    """

    def __init__(
        self,
        size: int | None = None,
        eps: float = 1e-6,
        initial_gamma: Any = None,
        initial_beta: Any = None,
    ) -> None:
        super().__init__()
        self.eps = eps
        with self.init_scope():
            self.gamma = Parameter(1 if initial_gamma is None else initial_gamma)
            self.beta = Parameter(0 if initial_beta is None else initial_beta)
        if size is not None:
            self._initialize_params(size)

    def _initialize_params(self, size: int) -> None:
        self.gamma.initialize(size)
        self.beta.initialize(size)

    def forward(self, x: Operand) -> Variable:
        if self.gamma.array is None or self.beta.array is None:
            self._initialize_params(features_of("layer_normalization", x))
        return functions.layer_normalization(x, self.gamma, self.beta, self.eps)


class RMSNormalization(Link):
    """`F.rms_normalization` with its ``gamma``, which starts at ``initial_gamma`` or 1.

    It takes (..., size). With ``size=None`` the first input decides it. ``eps`` is added to the
    mean of the squares.
    """

    def __init__(
        self, size: int | None = None, eps: float = 1e-6, initial_gamma: Any = None
    ) -> None:
        super().__init__()
        self.eps = eps
        with self.init_scope():
            self.gamma = Parameter(1 if initial_gamma is None else initial_gamma, size)

    def forward(self, x: Operand) -> Variable:
        if self.gamma.array is None:
            self.gamma.initialize(features_of("rms_normalization", x))
        return functions.rms_normalization(x, self.gamma, self.eps)
