"""Functions that are there for what they do to the backward pass."""

from __future__ import annotations

import contextlib
import contextvars
import math
from collections.abc import Iterator

from chainerlite import functions as F
from chainerlite._autograd import Operand, Variable, as_array, no_backprop_mode
from chainerlite._autograd.summation import Sum
from chainerlite._errors import expect_same_shape, normalize_axes
from chainerlite.backend._arrays import Array, Shape
from chainerlite.configuration import config
from chainerlite.functions._arrays.joining import Where
from chainerlite.functions._mathematics.elementwise import Rsqrt
from chainerlite.nnp._converters._axes import split_at
from chainerlite.nnp._converters._sorting import among_largest
from chainerlite.nnp._converters._surrogates import constant_like, detached, with_gradient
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


@converter("Unlink")
def unlink(x: Variable) -> Variable:
    with no_backprop_mode():  # so that the result keeps none of the graph before it alive
        return detached(x)


def _clipped(gy: Operand, low: Array, high: Array) -> Operand:
    return Where().on(high, Where().on(low, gy, as_array(gy) < low), as_array(gy) > high)


@converter("ClipGradByValue")
def clip_grad_by_value(x: Variable, least: Variable, most: Variable) -> Variable:
    expect_same_shape("ClipGradByValue", x=x, min=least, max=most)
    return with_gradient(x, x, _clipped, least, most)


def _rescaled(gy: Operand, over: Shape, norm: float) -> Operand:
    squared = Sum(over, keepdims=True).on(gy * gy)
    zero = as_array(squared) == 0  # such a gradient stays 0, where nnabla makes it NaN
    return gy * Rsqrt().on(squared + zero) * norm


@converter("ClipGradByNorm")
def clip_grad_by_norm(x: Variable, *, clip_norm: float, axes: Shape) -> Variable:
    return with_gradient(x, x, _rescaled, over=normalize_axes("axes", axes, x.ndim), norm=clip_norm)


def _thinned(gy: Operand, rows: Shape, k: int, by_magnitude: bool) -> Operand:
    scores = as_array(gy).reshape(rows)
    return gy * among_largest(abs(scores) if by_magnitude else scores, k).reshape(gy.shape)


@converter("TopKGrad")
def top_k_grad(x: Variable, *, k: int, abs: bool, base_axis: int) -> Variable:
    samples, size = map(math.prod, split_at(x, base_axis))
    if not 1 <= k <= size:
        raise NnpError(f"k must be from 1 to the {size} elements of a sample, got {k}")
    return with_gradient(x, x, _thinned, rows=(samples, size), k=k, by_magnitude=abs)


def _stored(gy: Operand, w: Array, eps: float) -> None:
    w[...] = as_array(gy * eps)


@converter("VATNoise", state=(1,))
def vat_noise(x: Variable, w: Variable, *, base_axis: int, eps: float) -> Variable:
    """The backward pass leaves ``eps`` times the gradient in ``w``, and stops."""
    expect_same_shape("VATNoise", x=x, w=w)
    over = tuple(range(len(split_at(x, base_axis)[0]), x.ndim))
    fixed = detached(x)
    noise = fixed * (eps / F.sqrt(F.sum(fixed * fixed, over, keepdims=True) + 1e-8))
    if not config.train:
        return noise
    # A new leaf, so that the backward pass comes here even if no input needs a gradient.
    _listeners.get([]).append(leaf := Variable(x.array))
    return with_gradient(leaf, noise, _stored, w, eps=eps)


def _ones(gy: Operand) -> Operand:
    return gy * 0 + 1


@converter("Sink")
def sink(x: Variable, *more: Variable, one_input_grad: bool) -> Operand:
    """Its value is 0. With ``one_input_grad`` every element of every input gets a gradient of 1."""
    zero = constant_like(x, 0)
    if not one_input_grad:
        return zero
    total = F.add(*map(F.sum, (x, *more)))
    return with_gradient(total, zero, _ones)
