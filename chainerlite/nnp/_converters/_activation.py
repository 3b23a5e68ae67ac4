"""Activation functions. At a kink each has nnabla's gradient, which is not always Chainer's."""

from __future__ import annotations

import math

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._errors import normalize_axis
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.functions._activations.fixed import Sigmoid
from chainerlite.nnp._converters._surrogates import constant_like, on_values
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter

converter("Sigmoid")(lambda x: ExactSigmoid()(x))
converter("Swish")(lambda x: F.silu(x))
converter("GELU")(lambda x: F.gelu(x, "tanh"))
converter("Tanh")(lambda x: F.tanh(x))
converter("ReLU")(lambda x: F.relu(x))
converter("LeakyReLU")(lambda x, *, alpha: F.leaky_relu(x, alpha))
converter("Softmax")(lambda x, *, axis: F.softmax(x, axis))
converter("LogSoftmax")(lambda x, *, axis: F.log_softmax(x, axis))
converter("SELU")(lambda x, *, scale, alpha: F.selu(x, alpha, scale))
converter("Mish")(lambda x: x * F.tanh(F.softplus(x)))
converter("ReLU6")(lambda x: F.relu6(x))
converter("HardSigmoid")(lambda x: F.clip(x, -2.5, 2.5) / 5 + 0.5)
converter("HardTanh")(lambda x: F.clip(x, -1, 1))
converter("LogSigmoid")(lambda x: F.softplus(x, -1))
converter("SoftPlus")(lambda x, *, beta: F.softplus(x, beta or 1))  # older files have no beta
converter("SoftSign")(lambda x: x / (1 + abs(x)))
converter("TanhShrink")(lambda x: x - F.tanh(x))


class ExactSigmoid(Sigmoid):
    """Keeps the digits of small results, since a cross entropy often takes their logarithm."""

    name = "sigmoid"

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        with np.errstate(over="ignore"):
            return 1 / (1 + xp.exp(-x))


@converter("ELU")
def elu(x: Variable, *, alpha: float) -> Variable:
    return F.elu(x) if alpha == 1 else F.where(on_values("less", x, 0), F.elu(x, alpha), x)


@converter("CELU")
def celu(x: Variable, *, alpha: float, axis: int) -> Variable:
    return F.concat([elu(x, alpha=alpha), elu(-x, alpha=alpha)], axis)


@converter("CReLU")
def crelu(x: Variable, *, axis: int) -> Variable:
    return F.concat([F.relu(x), F.clip(-x, 0, None)], axis)


@converter("PReLU")
def prelu(x: Variable, slope: Variable, *, base_axis: int) -> Variable:
    if slope.size == 1:
        return F.prelu(x[None], F.reshape(slope, ()))[0]
    axis = normalize_axis("base_axis", base_axis, x.ndim)
    if slope.shape != (x.shape[axis],):
        raise NnpError(f"needs one slope, or {x.shape[axis]} along base_axis {base_axis}")
    rows = F.reshape(x, (math.prod(x.shape[:axis]), *x.shape[axis:]))
    return F.reshape(F.prelu(rows, slope), x.shape)


@converter("Sinc")
def sinc(x: Variable) -> Variable:
    near = on_values("less", abs(x), 0.1)  # where the quotient's gradient would cancel to noise
    ones = constant_like(x, near)
    squared, far = F.square(x * ones), x * (1 - ones) + ones
    return F.where(
        near, 1 - squared / 6 * (1 - squared / 20 * (1 - squared / 42)), F.sin(far) / far
    )
