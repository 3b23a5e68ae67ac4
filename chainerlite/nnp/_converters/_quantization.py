"""Functions that round values to a few levels, and pass the gradient on as if they had not."""

from __future__ import annotations

import functools
import math

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Operand, Parameter, Variable
from chainerlite._autograd.op import Derived
from chainerlite._autograd.summation import broadcasts
from chainerlite._errors import expect_choice, expect_same_shape
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.configuration import config
from chainerlite.nnp._call import Call, is_updating
from chainerlite.nnp._converters._arithmetic import nearest_whole, rounded
from chainerlite.nnp._converters._surrogates import (
    constant_like,
    on_values,
    straight_through,
    truth,
)
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._graph.graph import Step
from chainerlite.nnp._registry import converter, declare

_RANGES = {1: (-128, 127), 2: (0, 255)}  # by nnabla's numbers for int8 and uint8


def power_of_two(exponent: int, x: Variable) -> Array:
    """Returns a scalar of the dtype of ``x``: 0 if it is too small for that, and never infinite."""
    return x.dtype.type(math.ldexp(1, min(exponent, np.finfo(x.dtype).maxexp - 1)))


def nearest_power(xp: ArrayModule, magnitude: Array, boundary: float) -> Array:
    """Rounds to powers of two: down from below ``boundary`` times one, and otherwise up."""
    fraction, exponent = xp.frexp(magnitude)
    return xp.ldexp(xp.ceil(fraction), exponent - (fraction < boundary / 2))


def _free_bits(n: int, reserved: int) -> int:
    if n <= reserved:
        raise NnpError(f"n must be at least {reserved + 1} with these settings, got {n}")
    return min(n - reserved, 128)  # more would reach no further in float32


def _expect_to_fit(x: Variable, **inputs: Variable) -> None:
    for name, each in inputs.items():
        if not broadcasts(each.shape, x.shape):
            raise NnpError(f"needs a {name} that broadcasts to {x.shape}, got {each.shape}")


@converter("BinarySigmoid")
def binary_sigmoid(x: Variable) -> Variable:
    near = on_values("less", on_values("absolute", x), 1)
    return straight_through(x, on_values("greater", x, 0), near, constant_like(x, 0.5))


@converter("BinaryTanh")
def binary_tanh(x: Variable) -> Variable:
    return 2 * binary_sigmoid(x) - 1


@converter("FixedPointQuantize")
def fixed_point_quantize(
    x: Variable, *, sign: bool, n: int, delta: float, ste_fine_grained: bool
) -> Variable:
    if not delta > 0:
        raise NnpError(f"delta must be positive, got {delta}")
    top = min((2 ** _free_bits(n, sign) - 1) * delta, float(np.finfo(x.dtype).max))
    clipped = on_values("clip", x, -top if sign else 0, top)
    masks = [on_values("equal", clipped, x)] if ste_fine_grained else []
    return straight_through(x, rounded(clipped / delta) * delta, *masks)


@converter("Pow2Quantize")
def pow2_quantize(
    x: Variable, *, sign: bool, with_zero: bool, n: int, m: int, ste_fine_grained: bool
) -> Variable:
    root = math.sqrt(2)
    least, most = (power_of_two(e, x) for e in (m + 1 - 2 ** _free_bits(n, sign + with_zero), m))
    negative = on_values("less", x, 0)
    magnitude = on_values("absolute", x) if sign else on_values("maximum", x, 0)
    y = Derived(nearest_power, boundary=root)(on_values("clip", magnitude, least, most))
    if with_zero:
        y = y * truth("greater_equal", magnitude, least / root)
    masks = [on_values("less", magnitude, most * root)]
    if sign:
        y = F.where(negative, -y, y)
    else:
        masks.append(on_values("logical_not", negative))
    return straight_through(x, y, *masks * ste_fine_grained)


def _untrained_bounds(step: Step) -> range:
    return range(1 if step.fields["x_min_max"] or step.fields["ema"] else 3, 5)


declare("MinMaxQuantize", batch_statistics=("x_min_max", "ema"))


@converter("MinMaxQuantize", state=_untrained_bounds)
def min_max_quantize(
    x: Variable,
    qr_min: Variable,
    qr_max: Variable,
    ql_min: Variable,
    ql_max: Variable,
    *,
    decay: float,
    x_min_max: bool,
    ema: bool,
    ste_fine_grained: bool,
    eps: float,
    call: Call,
) -> Variable:
    """Maps the range from ``qr_min`` to ``qr_max`` onto the levels from ``ql_min`` to ``ql_max``.

    A range that is not measured is learned: each end gets the gradient of what lies beyond it.
    """
    xp, low, high, first, last = call.xp, qr_min.array, qr_max.array, ql_min.array, ql_max.array
    expect_same_shape("MinMaxQuantize", qr_min=low, qr_max=high, ql_min=first, ql_max=last)
    _expect_to_fit(x, qr_min=qr_min)
    if x_min_max and (is_updating() or not ema):
        aligned = (1,) * (x.ndim - low.ndim) + low.shape
        over = tuple(axis for axis, n in enumerate(aligned) if n == 1)
        seen = (f(over).reshape(low.shape) for f in (x.array.min, x.array.max))
        low, high = (
            decay * old + (1 - decay) * new if ema else new
            for old, new in zip((low, high), seen, strict=True)
        )
    high = xp.where(high - low < eps, low + eps, high)
    if is_updating():
        _store_in_parameter(call, qr_min, low)
        _store_in_parameter(call, qr_max, high)
    scale = (high - low) / (last - first)
    zero = xp.clip(nearest_whole(xp, first - low / scale), first, last)  # so that 0 is a level
    low, high, scale = map(xp.asarray, ((first - zero) * scale, (last - zero) * scale, scale))
    below, above = on_values("less", x, low), on_values("greater", x, high)
    value = rounded((on_values("clip", x, low, high) - low) / scale) * scale + low
    masks = [on_values("equal", below, above)] if ste_fine_grained else []  # it is never both
    y = straight_through(x, value, *masks)
    if x_min_max or ema or not config.enable_backprop:
        return y
    nothing = xp.zeros(y.shape, y.dtype)
    return y + straight_through(qr_min, nothing, below) + straight_through(qr_max, nothing, above)


def _store_in_parameter(call: Call, bound: Variable, value: Operand) -> None:
    """A bound that another function computed may be read-only, or share its memory."""
    if isinstance(bound, Parameter):
        call.store(bound, value)


def _ranked(xp: ArrayModule, x: Array, rank: int) -> Array:
    return xp.partition(x.ravel(), rank)[rank]


@converter("Prune")
def prune(x: Variable, *, rate: float) -> Variable:
    if not 0 <= rate <= 1:
        raise NnpError(f"rate must be from 0 to 1, got {rate}")
    if rate == 1 or not x.size:
        return straight_through(x, x.xp.zeros(x.shape, x.dtype))
    magnitude = on_values("absolute", x)
    rank = int(np.float32(x.size - 1) * np.float32(rate))  # in float64, 70% of 10 would be 6
    least = Derived(_ranked, rank=rank)(magnitude)
    return straight_through(x, x * truth("greater_equal", magnitude, least))


@converter("QuantizeLinear", state=(2,))
def quantize_linear(
    x: Variable,
    scale: Variable,
    zero_point: Variable,
    *,
    round_mode: str,
    narrow_range: bool,
    dtype: int,
    call: Call,
) -> Variable:
    """The zero point is rounded too, and stored, so that a DequantizeLinear can share it."""
    expect_choice("QuantizeLinear", "round_mode", round_mode, "HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN")
    if dtype not in _RANGES:
        raise NnpError(f"dtype must be 1 (int8) or 2 (uint8), got {dtype}")
    _expect_to_fit(x, scale=scale, zero_point=zero_point)
    step, (low, high) = constant_like(x, scale), _RANGES[dtype]
    nearest = functools.partial(on_values, "rint") if round_mode == "HALF_TO_EVEN" else rounded
    zero = on_values("clip", nearest(constant_like(x, zero_point)), low + narrow_range, high)
    if is_updating():
        _store_in_parameter(call, zero_point, zero)
    y = on_values("clip", nearest(x / step) + zero, low + narrow_range, high)
    return straight_through(x, y, 1 / step)


@converter("DequantizeLinear")
def dequantize_linear(x: Variable, scale: Variable, zero_point: Variable) -> Variable:
    _expect_to_fit(x, scale=scale, zero_point=zero_point)
    return (x - constant_like(x, zero_point)) * constant_like(x, scale)
