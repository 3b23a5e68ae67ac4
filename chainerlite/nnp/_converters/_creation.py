"""Arrays made from settings, from an input's shape, or from its indexes."""

from __future__ import annotations

import functools
import math
import operator

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._autograd.op import Derived
from chainerlite.backend._arrays import Array, ArrayModule, Shape
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._coordinates import as_integers
from chainerlite.nnp._converters._surrogates import constant_like
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter


@converter("Constant")
def constant(*, val: float, shape: Shape, call: Call) -> Array:
    return call.xp.full(call.shape(shape), val, np.float32)


@converter("Arange")
def arange(*, start: float, stop: float, step: float, call: Call) -> Array:
    """Adds up the steps in float32, as nnabla does, because that decides how many values fit."""
    if not (step and math.isfinite(start + stop + step)):
        raise NnpError(f"needs a finite start, stop and step, not 0, got {start}, {stop}, {step}")
    (count,) = call.shape([max(math.ceil((stop - start) / step), 0)])
    steps = np.full(2 * count + 2, step, np.float32)  # rounding takes less than half of a step
    steps[0] = start
    with np.errstate(over="ignore"):
        values = steps.cumsum(out=steps)
    fits = values < stop if step > 0 else values > stop
    if fits[-1]:
        raise NnpError(f"step {step} is lost in rounding before it comes from {start} to {stop}")
    return call.constant(values[fits])


@converter("Linspace")
def linspace(*, start: float, stop: float, num: int, call: Call) -> Array:
    if num < 0:
        raise NnpError(f"needs a num of 0 or more, got {num}")
    return call.constant(np.linspace(start, stop, call.shape([num])[0]))


@converter("Shape")
def shape_of(x: Variable, *, start: int, end: int, call: Call) -> Array:
    """Bounds beyond the ends stop there, as in Python. nnabla reads outside the shape for some."""
    return constant_like(x, call.constant(x.shape[start : end or None]))


@converter("EyeLike")
def eye_like(x: Variable, *, k: int, call: Call) -> Array:
    if x.ndim != 2:
        raise NnpError("needs an input with two axes")
    return constant_like(x, diagonals(x, call) == k)


def diagonals(x: Variable, call: Call) -> Array:
    """Numbers the elements of the last two axes by their diagonal, with 0 for the main one."""
    if x.ndim < 2:
        raise NnpError("needs an input with at least two axes")
    return call.xp.arange(x.shape[-1]) - call.xp.arange(x.shape[-2])[:, None]


def hot(xp: ArrayModule, index: Array, n: int, dtype: np.dtype) -> Array:
    y, flat = xp.zeros((index.size, n), dtype), index.ravel()
    if y.size:
        y[xp.arange(len(y)), flat % n] = ((-n <= flat) & (flat < n)).astype(dtype)
    return y.reshape(*index.shape, n)


@converter("OneHot")
def one_hot(x: Variable, *, shape: Shape, call: Call) -> Variable:
    """A negative coordinate counts from the end, and one outside ``shape`` gives only zeros."""
    if not shape or x.shape[-1:] != (len(shape),):
        raise NnpError(f"needs a last axis with a coordinate for each size of shape {shape}")
    shape, factors = call.shape(shape), []
    call.shape((*x.shape[:-1], *shape))
    for axis, index in enumerate(F.separate(as_integers(x), -1)):
        spread = [n if i == axis else 1 for i, n in enumerate(shape)]
        along = Derived(hot, n=shape[axis], dtype=x.dtype)(index)
        factors.append(F.reshape(along, (*index.shape, *spread)))
    return functools.reduce(operator.mul, factors)
