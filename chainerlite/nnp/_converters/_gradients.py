"""Functions that are there for what they do to the backward pass."""

from __future__ import annotations

import contextlib
import contextvars
import math
from collections.abc import Iterator

from chainerlite import functions as F
from chainerlite._autograd import Operand, Variable, as_array
from chainerlite._autograd.summation import Sum
from chainerlite._errors import expect_same_shape, normalize_axes
from chainerlite.backend._arrays import Shape, get_array_module
from chainerlite.configuration import config
from chainerlite.functions._arrays.joining import Where
from chainerlite.functions._mathematics.elementwise import Rsqrt
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._axes import split_at
from chainerlite.nnp._converters._sorting import among_largest
from chainerlite.nnp._converters._surrogates import constant_like, with_gradient
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter

_listeners: contextvars.ContextVar[list[Variable]] = contextvars.ContextVar("listeners")


@contextlib.contextmanager
def listening() -> Iterator[list[Variable]]:
    """Yields a list of the leaves that `grad` must go to, for functions that store a gradient."""
    token = _listeners.set(leaves := list[Variable]())
    try:
        yield leaves
    finally:
        _listeners.reset(token)


converter("Unlink")(lambda x: x.array)


@converter("ClipGradByValue")
def clip_grad_by_value(x: Variable, least: Variable, most: Variable) -> Variable:
    low, high = least.array, most.array
    expect_same_shape("ClipGradByValue", x=x.array, min=low, max=high)

    def clipped(gy: Operand) -> Operand:
        return Where().on(high, Where().on(low, gy, as_array(gy) < low), as_array(gy) > high)

    return with_gradient(x, x.array, clipped)


@converter("ClipGradByNorm")
def clip_grad_by_norm(x: Variable, *, clip_norm: float, axes: Shape) -> Variable:
    over = normalize_axes("axes", axes, x.ndim)

    def rescaled(gy: Operand) -> Operand:
        squared = Sum(over, keepdims=True).on(gy * gy)
        zero = as_array(squared) == 0  # such a gradient stays 0, where nnabla makes it NaN
        return gy * Rsqrt().on(squared + zero) * clip_norm

    return with_gradient(x, x.array, rescaled)


@converter("TopKGrad")
def top_k_grad(x: Variable, *, k: int, abs: bool, base_axis: int) -> Variable:
    samples, size = map(math.prod, split_at(x, base_axis))
    if not 1 <= k <= size:
        raise NnpError(f"k must be from 1 to the {size} elements of a sample, got {k}")

    def thinned(gy: Operand) -> Operand:
        rows = as_array(gy).reshape(samples, size)
        scores = get_array_module(rows).abs(rows) if abs else rows
        return gy * among_largest(scores, k).reshape(gy.shape)

    return with_gradient(x, x.array, thinned)


@converter("VATNoise", state=(1,))
def vat_noise(x: Variable, w: Variable, *, base_axis: int, eps: float, call: Call) -> Operand:
    """The backward pass leaves ``eps`` times the gradient in ``w``, and stops."""
    expect_same_shape("VATNoise", x=x.array, w=w.array)
    over = tuple(range(len(split_at(x, base_axis)[0]), x.ndim))
    noise = x.array * (eps / call.xp.sqrt((x.array * x.array).sum(over, keepdims=True) + 1e-8))
    if not config.train:
        return constant_like(x, noise)
    # A new leaf, so that the backward pass comes here even if no input needs a gradient.
    _listeners.get([]).append(leaf := Variable(x.array))
    return with_gradient(leaf, noise, lambda gy: call.store(w, gy * eps))


@converter("Sink")
def sink(x: Variable, *more: Variable, one_input_grad: bool) -> Operand:
    """Its value is 0. With ``one_input_grad`` every element of every input gets a gradient of 1."""
    zero = constant_like(x, 0)
    if not one_input_grad:
        return zero
    total = F.add(*map(F.sum, (x, *more)))
    return with_gradient(total, zero, lambda gy: gy * 0 + 1)
