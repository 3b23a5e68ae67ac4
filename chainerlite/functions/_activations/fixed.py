"""Activation functions that have no learned parameter."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._autograd import Op, Operand, Saved, Variable, as_array, as_variable
from chainerlite._autograd.formula import Formula
from chainerlite._autograd.indexing import Concat
from chainerlite._autograd.masking import Masked
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import wide
from chainerlite._autograd.summation import AlongAxes, Sum
from chainerlite._errors import describe, expect_floats, expect_integer, invalid, normalize_axis
from chainerlite._kernels import activation, softmax as kernel
from chainerlite._kernels.ranges import rounded
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.functions._mathematics.elementwise import Exp
from chainerlite.functions._mathematics.reduction import Max

_FEW = 64  # elements, for which one ufunc is done before a kernel has been chosen


class ReLU(Op):
    is_elementwise = True
    name = "relu"

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return activation.relu(x)

    def vjp(self, gy: Operand, y: Operand) -> Any:
        return Masked().on(gy, as_array(y) > 0)

    def fused_vjp(self, gy: Array, y: Array) -> Any:
        return activation.relu_gradient(y, gy)


def relu(x: Operand) -> Variable:
    """The rectified linear unit, which is ``max(0, x)`` for each element of ``x``.

    Its gradient at 0 is 0.

    >>> F.relu(np.float32([-1, 0, 2])).array.tolist()
    [0.0, 0.0, 2.0]
    """
    return ReLU()(x)


def crelu(x: Operand, axis: int = 1) -> Variable:
    """The concatenated ReLU, which joins ``relu(x)`` and ``relu(-x)`` (Shang et al., 2016).

    The result has the shape of ``x``, but is twice as long along ``axis``.
    """
    (array,) = operands("crelu", x)
    expect_floats("crelu", x=array)
    return Concat(normalize_axis("crelu", axis, array.ndim))(relu(x), relu(-as_variable(x)))


def maxout(x: Operand, pool_size: int, axis: int = 1) -> Variable:
    """Takes the greatest of each group of neighbouring units (Goodfellow et al., 2013).

    For a matrix, ``y[n, i] = max(x[n, i * pool_size : (i + 1) * pool_size])``. Elements that tie
    share the gradient equally.

    Args:
        x: The input, usually the output of a linear layer.
        pool_size: The number of units in a group. It must divide the length of ``axis``.
        axis: The axis of the units, which is ``pool_size`` times shorter in the result.
    """
    expect_integer("maxout", "pool_size", pool_size)
    if pool_size <= 0:
        raise ValueError(f"maxout: pool_size must be positive, got {pool_size}")
    (array,) = operands("maxout", x)
    expect_floats("maxout", x=array)
    axis = normalize_axis("maxout", axis, array.ndim)
    pools, rest = divmod(array.shape[axis], pool_size)
    if rest:
        raise invalid("maxout", f"axis {axis} to divide by {pool_size}", describe(x=array))
    shape = (*array.shape[:axis], pools, pool_size, *array.shape[axis + 1 :])
    return Max((axis + 1,))(as_variable(x).reshape(shape))


class LeakyReLU(Op):
    is_elementwise = True
    name = "leaky_relu"

    def __init__(self, slope: float = 0.2) -> None:
        self.slope = float(slope)

    def compute(self, xp: ArrayModule, x: Array) -> Any:
        y = activation.leaky_relu(x, self.slope)
        return Saved(y, x > 0) if self.slope < 0 else y  # or else the result's sign tells

    def vjp(self, gy: Operand, y: Operand, saved: Array | None) -> Any:
        return LeakyReLUGrad(self.slope).on(gy, as_array(y) if saved is None else saved)


class LeakyReLUGrad(Op):
    """Scales its input wherever ``signs`` is not positive. It is its own gradient."""

    differentiable = 1
    check = Op.accept

    def __init__(self, slope: float) -> None:
        self.slope = slope

    def compute(self, xp: ArrayModule, g: Array, signs: Array) -> Array:
        return activation.leaky_relu_gradient(signs, g, self.slope)

    def vjp(self, gy: Operand, signs: Operand) -> Any:
        return LeakyReLUGrad(self.slope).on(gy, signs)


def leaky_relu(x: Operand, slope: float = 0.2) -> Variable:
    """Keeps the positive elements of ``x``, and multiplies the others by ``slope``.

    >>> F.leaky_relu(np.float32([-2, 0, 3]), slope=0.25).array.tolist()
    [-0.5, 0.0, 3.0]
    """
    return LeakyReLU(slope)(x)


class ClippedReLU(Op):
    is_elementwise = True
    name = "clipped_relu"

    def __init__(self, z: float) -> None:
        if not z > 0:
            raise ValueError(f"clipped_relu: z must be positive, got {z}")
        self.cap = float(z)

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return activation.clipped_relu(x, self.cap)

    def vjp(self, gy: Operand, y: Operand) -> Any:
        return Masked().on(gy, (as_array(y) > 0) & (as_array(y) < rounded(self.cap, y.dtype)))

    def fused_vjp(self, gy: Array, y: Array) -> Any:
        return activation.clipped_relu_gradient(y, gy, self.cap)


def clipped_relu(x: Operand, z: float = 20.0) -> Variable:
    """A ReLU with a ceiling, which is ``min(max(0, x), z)`` for each element of ``x``.

    ``z`` is a positive number. The gradient is 0 at both bounds and beyond them.
    """
    return ClippedReLU(z)(x)


def relu6(x: Operand) -> Variable:
    """Computes ``min(max(0, x), 6)`` for each element of ``x``. See `clipped_relu`."""
    return ClippedReLU(6)(x)


class ELU(Op):
    is_elementwise = True

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = float(alpha)

    def compute(self, xp: ArrayModule, x: Array) -> Any:
        y = activation.elu(x, self.alpha)
        return Saved(y, x > 0) if self.alpha < 0 else y  # or else the result's sign tells

    def vjp(self, gy: Operand, y: Operand, saved: Array | None) -> Any:
        positive = as_array(y) > 0 if saved is None else saved
        return gy * (Masked().on(y + self.alpha, ~positive) + positive)

    def fused_vjp(self, gy: Array, y: Array, saved: Array | None) -> Any:
        if saved is None:
            return activation.elu_gradient(y, gy, self.alpha)
        return self.vjp(gy, y, saved)


def elu(x: Operand, alpha: float = 1.0) -> Variable:
    """The exponential linear unit of each element of ``x`` (Clevert et al., 2016).

    It is ``x`` where that is positive, and ``alpha * (exp(x) - 1)`` elsewhere. So the result nears
    minus ``alpha`` for inputs far below 0.
    """
    return ELU(alpha)(x)


def selu(
    x: Operand, alpha: float = 1.6732632423543772, scale: float = 1.0507009873554805
) -> Variable:
    """The scaled exponential linear unit, ``scale * elu(x, alpha)`` (Klambauer et al., 2017).

    The defaults take standard normal inputs to outputs with a mean of 0 and a variance of 1.

    Args:
        x: The input, of any shape, which the result has too.
        alpha: The factor of the negative side, as in `elu`.
        scale: The factor of the whole result.
    """
    expect_floats("selu", x=operands("selu", x)[0])
    return elu(x, alpha) * scale


class HardSigmoid(Formula):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.clip(x * 0.2 + 0.5, 0, 1)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return Masked().on(gy, abs(as_array(x)) < 2.5) * 0.2


def hard_sigmoid(x: Operand) -> Variable:
    """Approximates `sigmoid` by straight lines.

    It is ``clip(0.2 * x + 0.5, 0, 1)`` for each element of ``x``, so it reaches 0 at -2.5 and 1 at
    2.5.
    """
    return HardSigmoid()(x)


class Sigmoid(Op):
    is_elementwise = True

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return activation.sigmoid(x)

    def vjp(self, gy: Operand, y: Operand) -> Any:
        return gy * y * (1 - y)

    def fused_vjp(self, gy: Array, y: Array) -> Any:
        return activation.sigmoid_gradient(y, gy)


def sigmoid(x: Operand) -> Variable:
    """The logistic function, which is ``1 / (1 + exp(-x))`` for each element of ``x``.

    To train a binary classifier, give the scores themselves to `sigmoid_cross_entropy`.

    >>> F.sigmoid(np.array([-2.0, 0.0, 2.0])).array.round(3).tolist()
    [0.119, 0.5, 0.881]
    """
    return Sigmoid()(x)


class Tanh(Op):
    is_elementwise = True

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.tanh(x) if x.size < _FEW else activation.tanh(x)

    def vjp(self, gy: Operand, y: Operand) -> Any:
        return gy * (1 - y * y)

    def fused_vjp(self, gy: Array, y: Array) -> Any:
        return activation.tanh_gradient(y, gy)


def tanh(x: Operand) -> Variable:
    """The hyperbolic tangent of each element of ``x``, which lies between -1 and 1.

    >>> F.tanh(np.array([-1.0, 0.0, 10.0])).array.round(3).tolist()
    [-0.762, 0.0, 1.0]
    """
    return Tanh()(x)


class Softplus(Op):
    is_elementwise = True

    def __init__(self, beta: float = 1.0) -> None:
        if beta == 0:
            raise ValueError("softplus: beta must not be 0")
        self.beta = float(beta)

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return activation.softplus(x, self.beta)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        with np.errstate(over="ignore"):
            scaled = wide(x) * self.beta
        return wide(gy) * Sigmoid().on(scaled)

    def fused_vjp(self, gy: Array, x: Array) -> Any:
        return activation.softplus_gradient(x, gy, self.beta)


def softplus(x: Operand, beta: float = 1.0) -> Variable:
    """A smooth ReLU, which is ``log(1 + exp(beta * x)) / beta`` for each element of ``x``.

    The greater ``beta`` is, the closer this comes to `relu`. It must not be 0.
    """
    return Softplus(beta)(x)


class _OverClasses(AlongAxes):
    needs = "at least one class"


class Softmax(_OverClasses):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return kernel.softmax(x, self.axis)

    def vjp(self, gy: Operand, y: Operand) -> Any:
        weighted = gy * y
        return weighted - y * Sum(self.axis, keepdims=True).on(weighted)

    def fused_vjp(self, gy: Array, y: Array) -> Any:
        return kernel.softmax_gradient(y, gy, self.axis)


def softmax(x: Operand, axis: int = 1) -> Variable:
    """Turns scores into probabilities, by ``y = exp(x) / sum(exp(x), axis)``.

    The result has the shape of the scores ``x``, and adds up to 1 along ``axis``, the axis of the
    classes. Large scores do not overflow. To train a classifier, give the scores themselves to
    `softmax_cross_entropy`.

    >>> F.softmax(np.array([[0.0, 1.0, 2.0], [5.0, 5.0, 5.0]])).array.round(2).tolist()
    [[0.09, 0.24, 0.67], [0.33, 0.33, 0.33]]
    """
    return Softmax.over(x, axis)


class LogSoftmax(_OverClasses):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return kernel.log_softmax(x, self.axis).astype(x.dtype, copy=False)

    def vjp(self, gy: Operand, y: Operand) -> Any:
        gy, y = wide(gy), wide(y)
        return gy - Exp().on(y) * Sum(self.axis, keepdims=True).on(gy)

    def fused_vjp(self, gy: Array, y: Array) -> Any:
        return kernel.log_softmax_gradient(y, gy, self.axis)


def log_softmax(x: Operand, axis: int = 1) -> Variable:
    """Turns scores into log-probabilities, by ``y = x - log(sum(exp(x), axis))``.

    The result has the shape of the scores ``x``, and ``axis`` is that of the classes. It stays
    accurate where ``log(softmax(x))`` would give minus infinity.

    >>> F.log_softmax(np.float32([[0, 1000]])).array.tolist()
    [[-1000.0, 0.0]]
    """
    return LogSoftmax.over(x, axis)
