"""Converters for arithmetic, activations and noise."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite._autograd import arithmetic, masking
from chainerlite.functions import _noise
from chainerlite.functions._activations import fixed, gated, parametric
from chainerlite.functions._arrays import joining, resampling
from chainerlite.functions._mathematics import elementwise, matrices, trigonometry
from chainerlite.onnx._builder import Builder, Tensor
from chainerlite.onnx._registry import CONVERTERS, converter


def promoted(*xs: Tensor) -> list[Tensor]:
    return [x.astype(np.result_type(*(each.dtype for each in xs))) for x in xs]


def plain(op_type: str) -> Callable[..., Tensor]:
    """Returns the converter of an op that is one ONNX operator."""
    return lambda g, op, *xs: g(op_type, *promoted(*xs))


def weighted(g: Builder, weight: Tensor, x: Tensor) -> Tensor:
    """A product in which a weight of 0 hides even an infinity."""
    weight, x = promoted(weight, x)
    return weight * g("Where", g("Equal", weight, 0), 0, x)


for _module, _names in {
    arithmetic: "Add Sub Mul Div Pow Neg Log MatMul Absolute:Abs",
    elementwise: "Sign Exp Erf Sqrt Sin Cos Maximum:Max Minimum:Min",
    trigonometry: "Tan Sinh Cosh Arcsin:Asin Arccos:Acos Arctan:Atan Arctanh:Atanh",
    fixed: "Sigmoid Tanh ReLU:Relu",
    matrices: "Det",
    _noise: "Dropout:Mul",
}.items():
    for _name in _names.split():
        CONVERTERS[getattr(_module, _name.split(":")[0])] = plain(_name.split(":")[-1])

CONVERTERS |= {
    arithmetic.MulConstant: lambda g, op, x: x * op.constant,
    arithmetic.DivConstant: lambda g, op, x: x / op.constant,
    arithmetic.PowConstant: lambda g, op, x: g("Pow", x, op.constant),
    arithmetic.Floor: lambda g, op, x: g("Floor", x) if x.dtype.kind == "f" else x,
    elementwise.Ceil: lambda g, op, x: g("Ceil", x) if x.dtype.kind == "f" else x,
    elementwise.Fmod: lambda g, op, x, divisor: g("Mod", x, divisor, fmod=1),
    elementwise.Log2: lambda g, op, x: g("Log", x) / math.log(2),
    elementwise.Log10: lambda g, op, x: g("Log", x) / math.log(10),
    elementwise.Rsqrt: lambda g, op, x: 1 / g("Sqrt", x),
    elementwise.Square: lambda g, op, x: x * x,
    elementwise.Clip: lambda g, op, x: g("Clip", x, op.low, op.high),
    fixed.LeakyReLU: lambda g, op, x: g("LeakyRelu", x, alpha=op.slope),
    fixed.ClippedReLU: lambda g, op, x: g("Clip", x, 0, op.cap),
    fixed.ELU: lambda g, op, x: g("Elu", x, alpha=op.alpha),
    fixed.HardSigmoid: lambda g, op, x: g("HardSigmoid", x, alpha=0.2, beta=0.5),
    fixed.Softplus: lambda g, op, x: g("Softplus", x * op.beta) / op.beta,
    gated.SiLU: lambda g, op, x: x * g("Sigmoid", x),
    # The operator Gelu came only with opset 20.
    gated.GELU: lambda g, op, x: x * (g("Erf", x / math.sqrt(2)) + 1) * 0.5,
    gated.TanhGELU: lambda g, op, x: x * g("Sigmoid", x * (x * x * gated.CUBIC + gated.LINEAR)),
    parametric.PReLUFunction: plain("PRelu"),
    parametric.Swish: lambda g, op, x, beta: x * g("Sigmoid", beta * x),
    masking.Masked: lambda g, op, x, keep: g("Where", keep.astype(bool), x, 0),
    masking.Weighted: lambda g, op, weight, x: weighted(g, weight, x),
    masking.Quotient: lambda g, op, w, x: g("Where", g("Equal", w, 0), 0, w / x.astype(w.dtype)),
    resampling.Lerp: lambda g, op, a, b, share: weighted(g, 1 - share, a) + weighted(g, share, b),
    _noise._is_negative: lambda g, op, x: x < 0,
    _noise._survivors: lambda g, op, x: g("RandomUniformLike", x) >= op.ratio,
    _noise._uniform_noise: lambda g, op, x: g("RandomUniformLike", x) * (op.high - op.low) + op.low,
    _noise._normal_noise: lambda g, op, x: g("RandomNormalLike", x),
}


@converter(joining.Where)
def where(g: Builder, op: Any, a: Tensor, b: Tensor, condition: Tensor) -> Tensor:
    if a.dtype == bool:  # which ONNX Runtime's Where does not take
        return (condition & a) | (~condition & b)
    return g("Where", condition, *promoted(a, b))


@converter(elementwise.Expm1)
def expm1(g: Builder, op: Any, x: Tensor) -> Tensor:
    """Near 0 the rounding error of exp(x) is divided out again by its logarithm."""
    y = g("Exp", x)
    near = g("Where", g("Equal", y, 1), x, (y - 1) * x / g("Log", y))
    return g("Where", g("Abs", x) < 1, near, y - 1)


@converter(elementwise.Log1p)
def log1p(g: Builder, op: Any, x: Tensor) -> Tensor:
    y = g("Log", rounded := x + 1)
    near = g("Where", g("Equal", rounded, 1), x, y * x / (rounded - 1))
    return g("Where", g("Abs", x) < 1, near, y)


@converter(trigonometry.Arctan2)
def arctan2(g: Builder, op: Any, up: Tensor, across: Tensor) -> Tensor:
    def is_negative(x: Tensor) -> Tensor:
        return (x < 0) | (1 / x < 0)  # -0.0 too

    height, width = g("Abs", up), g("Abs", across)
    slope = g("Where", g("Equal", height, width), g("Sign", height), height / width)
    angle = g("Where", is_negative(across), math.pi - (acute := g("Atan", slope)), acute)
    return g("Where", is_negative(up), -angle, angle)


@converter(_noise._dropout_mask)
def dropout_mask(g: Builder, op: Any, x: Tensor) -> Tensor:
    return (g("RandomUniformLike", x) >= op.ratio).astype(x.dtype) / (1 - op.ratio)


@converter(_noise._gumbel_noise)
def gumbel_noise(g: Builder, op: Any, x: Tensor) -> Tensor:
    uniform = g("Clip", g("RandomUniformLike", x), 1e-30, 1 - 1e-7)
    return -g("Log", -g("Log", uniform))
