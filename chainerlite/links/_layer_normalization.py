"""The layers that normalize each vector of features by itself."""

from __future__ import annotations

from typing import Any

from chainerlite import functions
from chainerlite._autograd import Operand, Parameter, Variable
from chainerlite.functions._normalizations.per_example import features_of
from chainerlite.link._link import Link


class LayerNormalization(Link):
    """Normalizes each vector of features by its own mean and variance (Ba et al., 2016).

    It computes ``y = (x - mean) / sqrt(var + eps) * gamma + beta`` along the last axis, in training
    and in evaluation alike.

    Args:
        size: The length of the last axis, or None to take it from the first input.
        eps: Keeps the divisor above zero.
        initial_gamma: The initializer of ``gamma``, by default 1.
        initial_beta: The initializer of ``beta``, by default 0.

    Attributes:
        gamma: The scale, (size,).
        beta: The shift, (size,).

    >>> x = np.array([[1, 3], [50, 10]], np.float32)
    >>> L.LayerNormalization(2)(x).array.round(3).tolist()
    [[-1.0, 1.0], [1.0, -1.0]]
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
        """Normalizes ``x`` (..., size), and returns a result of the same shape."""
        if self.gamma.array is None or self.beta.array is None:
            self._initialize_params(features_of("layer_normalization", x))
        return functions.layer_normalization(x, self.gamma, self.beta, self.eps)


class RMSNormalization(Link):
    """Divides each vector of features by its root mean square (Zhang and Sennrich, 2019).

    It computes ``y = x / sqrt(mean(x ** 2) + eps) * gamma`` along the last axis.

    Args:
        size: The length of the last axis, or None to take it from the first input.
        eps: Keeps the divisor above zero.
        initial_gamma: The initializer of ``gamma``, by default 1.

    Attributes:
        gamma: The scale, (size,).
    """

    def __init__(
        self, size: int | None = None, eps: float = 1e-6, initial_gamma: Any = None
    ) -> None:
        super().__init__()
        self.eps = eps
        with self.init_scope():
            self.gamma = Parameter(1 if initial_gamma is None else initial_gamma, size)

    def forward(self, x: Operand) -> Variable:
        """Normalizes ``x`` (..., size), and returns a result of the same shape."""
        if self.gamma.array is None:
            self.gamma.initialize(features_of("rms_normalization", x))
        return functions.rms_normalization(x, self.gamma, self.eps)
