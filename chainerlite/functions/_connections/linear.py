"""The fully connected layer."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._autograd import Op, Operand, Variable, as_array
from chainerlite._autograd.arithmetic import MatMul
from chainerlite._autograd.hooks import unwatched_settings
from chainerlite._autograd.op import Increment, operands
from chainerlite._autograd.shaping import reshape
from chainerlite._autograd.summation import Sum
from chainerlite._errors import describe, expect_floats, invalid
from chainerlite._kernels import products
from chainerlite.backend._arrays import Array, ArrayModule


def expect_batch(x: Array, n_batch_axes: int) -> None:
    if not isinstance(n_batch_axes, int | np.integer):
        raise TypeError(
            f"linear: n_batch_axes must be an integer, got {type(n_batch_axes).__name__}; "
            "if those are labels, wrap the model in L.Classifier"
        )
    if n_batch_axes < 1:
        raise ValueError(f"linear: n_batch_axes must be at least 1, got {n_batch_axes}")
    if x.ndim < max(2, n_batch_axes):
        cure = "for a single example, pass x[None]"
        raise invalid("linear", "x of shape (batch, features)", describe(x=x), cure)


class LinearFunction(Op):
    name = "linear"

    def check(self, x: Array, W: Array, b: Array | None = None) -> None:
        if not (x.dtype.kind == W.dtype.kind == "f" and (b is None or b.dtype == x.dtype)):
            expect_floats("linear", x=x, b=b)
            expect_floats("linear", W=W)  # it may be wider or narrower than x and the result
        if b is not None and b.shape != W.shape[:1]:
            raise invalid("linear", "one element of b for each output of W", describe(W=W, b=b))
        if W.ndim != 2:
            raise invalid("linear", "W of shape (outputs, inputs)", describe(W=W))
        if x.shape[1] != W.shape[1]:
            raise invalid(
                "linear",
                f"x with {W.shape[1]} features for W {W.shape}",
                f"{x.shape[1]} features",
                "give L.Linear in_size=None to infer it",
            )

    def compute(self, xp: ArrayModule, x: Array, W: Array, b: Array | None = None) -> Array:
        return products.matmul(x, W.T, b)

    def vjp(self, gy: Operand, x: Operand, W: Operand) -> Any:
        gx = MatMul().on(gy, W) if self._needs_grad[0] else None
        gW = MatMul().on(gy.T, x) if self._needs_grad[1] else None
        return gx, gW, Sum((0,)).on(gy) if True in self._needs_grad[2:] else None

    def fused_vjp(self, gy: Array, x: Array, W: Array) -> Any:
        wanted = self._needs_grad
        gx, gW = products.matmul(gy, W) if wanted[0] else None, None
        if wanted[1] and Increment.suits(self.inputs[1], gy):
            gW = Increment(products.add_product, gy.T, x)
        elif wanted[1]:
            gW = products.matmul(gy.T, x)
        return gx, gW, products.sum_over(gy, (0,)) if True in wanted[2:] else None


def linear(x: Operand, W: Operand, b: Operand | None = None, n_batch_axes: int = 1) -> Variable:
    """The fully connected layer, ``y = x @ W.T + b``.

    Args:
        x: The input, (N, inputs). Further axes are flattened into the inputs.
        W: The weights, (outputs, inputs).
        b: The bias, (outputs,), or None for no bias.
        n_batch_axes: How many of the first axes of ``x`` count examples, and so are not flattened.
            Give 2 to apply the layer to each step of (N, time, inputs).

    Returns:
        The output, (N, outputs), or in general ``(*x.shape[:n_batch_axes], outputs)``.

    >>> W, b = np.float32([[1, 0], [0, 1], [1, 1]]), np.float32([0, 0, 10])
    >>> F.linear(np.float32([[2, 3]]), W, b).array.tolist()
    [[2.0, 3.0, 15.0]]
    >>> F.linear(np.ones((8, 5, 2), np.float32), W, b, n_batch_axes=2).shape
    (8, 5, 3)
    """
    array = as_array(x)
    if type(array) is not np.ndarray:
        operands("linear", x)
    if array.ndim == 2 and type(n_batch_axes) is int and n_batch_axes == 1:
        return LinearFunction()._apply((x, W) if b is None else (x, W, b), unwatched_settings())
    weights = (W,) if b is None else (W, b)
    expect_batch(array, n_batch_axes)
    batch, features = array.shape[:n_batch_axes], array.shape[n_batch_axes:]
    size = math.prod(features)
    is_flattened = len(features) > 1 and size != features[-1]
    if is_flattened and operands("linear", W)[0].shape[1:] == features[-1:]:
        raise invalid(
            "linear",
            f"x with {features[-1]} features for W {W.shape}",
            f"{describe(x=array)}, which flattens to {size}",
            f"to work on the last axis alone, pass n_batch_axes={array.ndim - 1}",
        )
    y = LinearFunction()(reshape(x, (math.prod(batch), size)), *weights)
    return reshape(y, (*batch, y.shape[1]))
