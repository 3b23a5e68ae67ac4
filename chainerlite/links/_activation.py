"""Activations with parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chainerlite._autograd import Operand, Parameter, Variable
from chainerlite._autograd.op import operands
from chainerlite._errors import refuse_removed
from chainerlite.backend._arrays import Array, Shape, is_array
from chainerlite.functions._activations.fixed import maxout
from chainerlite.functions._activations.parametric import prelu, swish
from chainerlite.initializers import Initializer, _get_initializer
from chainerlite.link._chain import Chain
from chainerlite.link._link import Link
from chainerlite.links._linear import Linear


class PReLU(Link):
    """A ReLU with learned slopes: ``W * x`` where ``x`` is negative, and ``x`` elsewhere.

    Args:
        shape: The shape of the parameter ``W``, which matches the axes of the input from the second
            on. ``()`` gives one slope for all elements, and ``(C,)`` one for each channel.
        init: The initializer of ``W``.
    """

    def __init__(self, shape: Any = (), init: Any = 0.25) -> None:
        super().__init__()
        with self.init_scope():
            self.W = Parameter(init, shape)

    def forward(self, x: Operand) -> Variable:
        """Applies the activation to ``x``, ``(N, *shape, ...)``. The result has the same shape."""
        return prelu(x, self.W)


class Swish(Link):
    """The activation ``x * sigmoid(beta * x)`` with a learned ``beta`` (Ramachandran et al., 2017).

    Args:
        beta_shape: The shape of the parameter ``beta``, which matches the axes of the input from
            the second on. ``()`` gives one value for all elements, and None the shape of an example
            of the first input.
        beta_init: The initializer of ``beta``.
    """

    def __init__(self, beta_shape: Any, beta_init: Any = 1.0) -> None:
        super().__init__()
        with self.init_scope():
            self.beta = Parameter(_get_initializer(beta_init), beta_shape)

    def forward(self, x: Operand) -> Variable:
        """Applies the activation to ``x``, ``(N, *beta_shape, ...)``, and keeps its shape."""
        if self.beta.array is None:
            self.beta.initialize(operands("swish", x)[0].shape[1:])
        return swish(x, self.beta)


class _ByPool:
    """Shows a function the array to fill with its first axis split. A closure would not pickle."""

    def __init__(self, fill: Callable[[Array], None], pools: Shape) -> None:
        self.fill = fill
        self.pools = pools

    def __call__(self, array: Array) -> None:
        self.fill(array.reshape(*self.pools, *array.shape[1:]))


def _for_linear(name: str, initializer: Any, pools: Shape, ndim: int) -> Any:
    if is_array(initializer):
        if initializer.ndim != ndim:
            raise ValueError(f"Maxout: {name} needs {ndim} axes, got shape {initializer.shape}")
        return initializer.reshape(-1, *initializer.shape[2:])
    if callable(initializer) and not isinstance(initializer, Initializer):
        return _ByPool(initializer, pools)
    return initializer


class Maxout(Chain):
    """Gives the greatest of several linear functions for each output (Goodfellow et al., 2013).

    It computes ``y = linear(x).reshape(N, out_size, pool_size).max(axis=2)``.

    Args:
        in_size: The number of features of an input, or None to take it from the first one.
        out_size: The number of features of the result.
        pool_size: The number of linear functions for each of those.
        initialW: The initializer of the weights, by default `LeCunNormal`. An array or a plain
            function is for the shape (out_size, pool_size, in_size).
        initial_bias: The initializer of the bias, or None for no bias. An array or a plain function
            is for the shape (out_size, pool_size).

    Attributes:
        linear: The `Linear` layer from ``in_size`` to ``out_size * pool_size`` features.
    """

    def __init__(
        self,
        in_size: int | None,
        out_size: int,
        pool_size: int,
        initialW: Any = None,
        initial_bias: Any = 0,
        **removed: Any,
    ) -> None:
        refuse_removed("Maxout", removed)
        super().__init__()
        self.out_size = out_size
        self.pool_size = pool_size
        W = _for_linear("initialW", initialW, (out_size, pool_size), 3)
        b = _for_linear("initial_bias", initial_bias, (out_size, pool_size), 2)
        with self.init_scope():
            self.linear = Linear(in_size, out_size * pool_size, b is None, W, b)

    def forward(self, x: Operand) -> Variable:
        """Returns (N, out_size) for ``x`` (N, in_size). Further axes of ``x`` are flattened."""
        return maxout(self.linear(x), self.pool_size)
