"""Learned factors and offsets along chosen axes."""

from __future__ import annotations

from typing import Any

from chainerlite import functions
from chainerlite._autograd import Operand, Parameter, Variable
from chainerlite.link._chain import Chain
from chainerlite.link._link import Link


def _two_inputs(link: Link, name: str, xs: tuple[Operand, ...]) -> tuple[Operand, Operand]:
    """The second is the link's parameter of that name, if it has one."""
    own = (getattr(link, name),) if hasattr(link, name) else ()
    if len(xs) + len(own) != 2:
        needs = f"1 input, as it has its own {name}" if own else f"2 inputs, as it has no {name}"
        raise ValueError(f"{type(link).__name__}: needs {needs}, got {len(xs)}")
    x, y = xs + own
    return x, y


class Bias(Link):
    """Adds a bias that is broadcast over the other axes of the input: ``y = x + b``.

    Args:
        axis: The axis of the input that the first axis of ``b`` lies along.
        shape: The shape of the parameter ``b``, which starts at 0. With None the link has no
            parameter, and takes the bias as a second input.
    """

    def __init__(self, axis: int = 1, shape: Any = None) -> None:
        super().__init__()
        self.axis = axis
        if shape is not None:
            with self.init_scope():
                self.b = Parameter(0, shape)

    def forward(self, *xs: Operand) -> Variable:
        """Returns ``x + b``, in the shape of ``x``.

        Args:
            *xs: ``x`` alone, or ``x`` and ``b`` if the link has no ``b`` of its own.
        """
        return functions.bias(*_two_inputs(self, "b", xs), self.axis)


class Scale(Chain):
    """Multiplies by factors that are broadcast over the other axes of the input: ``y = x * W``.

    Args:
        axis: The axis of the input that the first axis of ``W`` lies along.
        W_shape: The shape of the parameter ``W``, which starts at 1. With None the link has no such
            parameter, and takes the factors as a second input.
        bias_term: Also add a learned bias, which is the `Bias` link ``bias`` and starts at 0.
        bias_shape: The shape of that bias if ``W_shape`` is None. Otherwise it has ``W_shape``.
    """

    def __init__(
        self, axis: int = 1, W_shape: Any = None, bias_term: bool = False, bias_shape: Any = None
    ) -> None:
        if bias_term and W_shape is None and bias_shape is None:
            raise ValueError("Scale: bias_term needs a W_shape or a bias_shape, got neither")
        super().__init__()
        self.axis = axis
        with self.init_scope():
            if W_shape is not None:
                self.W = Parameter(1, W_shape)
            if bias_term:
                self.bias = Bias(axis, bias_shape if W_shape is None else W_shape)

    def forward(self, *xs: Operand) -> Variable:
        """Returns ``x * W`` plus any bias, in the shape of ``x``.

        Args:
            *xs: ``x`` alone, or ``x`` and ``W`` if the link has no ``W`` of its own.
        """
        y = functions.scale(*_two_inputs(self, "W", xs), self.axis)
        return self.bias(y) if hasattr(self, "bias") else y
