"""Activation functions."""

from __future__ import annotations

import math

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite.backend._checks import normalize_axis
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter

converter("Sigmoid")(lambda x: F.sigmoid(x))
converter("Swish")(lambda x: x * F.sigmoid(x))
converter("Tanh")(lambda x: F.tanh(x))
converter("ReLU")(lambda x: F.relu(x))
converter("LeakyReLU")(lambda x, *, alpha: F.leaky_relu(x, alpha))
converter("Softmax")(lambda x, *, axis: F.softmax(x, axis))
converter("LogSoftmax")(lambda x, *, axis: F.log_softmax(x, axis))
converter("ELU")(lambda x, *, alpha: F.elu(x, alpha))
converter("SELU")(lambda x, *, scale, alpha: F.selu(x, alpha, scale))
converter("CReLU")(lambda x, *, axis: F.crelu(x, axis))
converter("CELU")(lambda x, *, alpha, axis: F.concat([F.elu(x, alpha), F.elu(-x, alpha)], axis))
converter("Mish")(lambda x: x * F.tanh(F.softplus(x)))
converter("ReLU6")(lambda x: F.relu6(x))
converter("HardSigmoid")(lambda x: F.hard_sigmoid(x))
converter("HardTanh")(lambda x: F.clip(x, -1, 1))
converter("LogSigmoid")(lambda x: F.softplus(x, -1))
converter("SoftPlus")(lambda x, *, beta: F.softplus(x, beta))
converter("SoftSign")(lambda x: x / (1 + abs(x)))
converter("TanhShrink")(lambda x: x - F.tanh(x))


@converter("PReLU")
def prelu(x: Variable, slope: Variable, *, base_axis: int) -> Variable:
    if slope.size == 1:
        return F.prelu(x[None], F.reshape(slope, ()))[0]
    axis = normalize_axis("base_axis", base_axis, x.ndim)
    if slope.shape != (x.shape[axis],):
        raise NnpError(f"needs one slope, or {x.shape[axis]} along base_axis {base_axis}")
    rows = F.reshape(x, (math.prod(x.shape[:axis]), *x.shape[axis:]))
    return F.reshape(F.prelu(rows, slope), x.shape)


@converter("GELU")
def gelu(x: Variable) -> Variable:
    near = F.clip(x, -10, 10)  # the gate is 0 or 1 by then, and the cube could overflow
    return x * F.sigmoid(near * (1 + 0.044715 * F.square(near)) * math.sqrt(8 / math.pi))


@converter("Sinc")
def sinc(x: Variable) -> Variable:
    near = abs(x.array) < 0.1  # where the quotient's gradient would cancel to noise
    squared, far = F.square(x * near), x * ~near + near
    return F.where(
        near, 1 - squared / 6 * (1 - squared / 20 * (1 - squared / 42)), F.sin(far) / far
    )
