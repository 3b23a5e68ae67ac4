"""Functions that round values to a few levels, and pass the gradient on as if they had not."""

from __future__ import annotations

import math

import numpy as np

from chainerlite._autograd import Parameter, Variable
from chainerlite._autograd.summation import broadcasts
from chainerlite._errors import expect_choice, expect_same_shape
from chainerlite.backend._arrays import Array, get_array_module
from chainerlite.nnp._call import Call, is_updating
from chainerlite.nnp._converters._arithmetic import rounded
from chainerlite.nnp._converters._surrogates import straight_through, with_gradient
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._graph.graph import Step
from chainerlite.nnp._registry import converter, declare

_RANGES = {1: (-128, 127), 2: (0, 255)}  # by nnabla's numbers for int8 and uint8


def power_of_two(exponent: int, x: Variable) -> Array:
    """Returns a scalar of the dtype of ``x``: 0 if it is too small for that, and never infinite."""
    return x.dtype.type(math.ldexp(1, min(exponent, np.finfo(x.dtype).maxexp - 1)))


def nearest_power(magnitude: Array, boundary: float) -> Array:
    """Rounds to powers of two: down from below ``boundary`` times one, and otherwise up."""
    xp = get_array_module(magnitude)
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
    near = abs(x.array) < 1
    return with_gradient(x, x.array > 0, lambda gy: gy * near * 0.5)


@converter("BinaryTanh")
def binary_tanh(x: Variable) -> Variable:
    return 2 * binary_sigmoid(x) - 1


@converter("FixedPointQuantize")
def fixed_point_quantize(
    x: Variable, *, sign: bool, n: int, delta: float, ste_fine_grained: bool
) -> Variable:
    if not delta > 0:
        raise NnpError(f"delta must be positive, got {delta}")
    scalar = x.dtype.type
    top = scalar(min((2 ** _free_bits(n, sign) - 1) * delta, float(np.finfo(x.dtype).max)))
    clipped = x.xp.clip(x.array, -top if sign else scalar(0), top)
    y = rounded(clipped / scalar(delta)) * scalar(delta)
    return straight_through(x, y, clipped == x.array if ste_fine_grained else None)


@converter("Pow2Quantize")
def pow2_quantize(
    x: Variable, *, sign: bool, with_zero: bool, n: int, m: int, ste_fine_grained: bool
) -> Variable:
    xp, root = x.xp, math.sqrt(2)
    least, most = (power_of_two(e, x) for e in (m + 1 - 2 ** _free_bits(n, sign + with_zero), m))
    negative = x.array < 0
    magnitude = abs(x.array) if sign else xp.maximum(x.array, x.dtype.type(0))
    y = nearest_power(xp.clip(magnitude, least, most), root)
    if with_zero:
        y = y * (magnitude >= least / root)
    passed = magnitude < most * root
    if sign:
        y = xp.where(negative, -y, y)
    else:
        passed = passed & ~negative
    return straight_through(x, y, passed if ste_fine_grained else None)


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
    zero = xp.clip(rounded(first - low / scale), first, last)  # so that 0 is one of the levels
    low, high = (first - zero) * scale, (last - zero) * scale
    below, above = x.array < low, x.array > high
    value = rounded((xp.clip(x.array, low, high) - low) / scale) * scale + low
    y = straight_through(x, value, ~(below | above) if ste_fine_grained else None)
    if x_min_max or ema:
        return y
    nothing = xp.zeros_like(y.array)
    return y + straight_through(qr_min, nothing, below) + straight_through(qr_max, nothing, above)


def _store_in_parameter(call: Call, bound: Variable, value: Array) -> None:
    """A bound that another function computed may be read-only, or share its memory."""
    if isinstance(bound, Parameter):
        call.store(bound, value)


@converter("Prune")
def prune(x: Variable, *, rate: float) -> Variable:
    if not 0 <= rate <= 1:
        raise NnpError(f"rate must be from 0 to 1, got {rate}")
    if rate == 1 or not x.size:
        return straight_through(x, x.xp.zeros_like(x.array))
    magnitude = abs(x.array)
    rank = int(np.float32(x.size - 1) * np.float32(rate))  # in float64, 70% of 10 would be 6
    return straight_through(
        x, x.array * (magnitude >= x.xp.partition(magnitude.ravel(), rank)[rank])
    )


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
    xp, step, (low, high) = call.xp, scale.array, _RANGES[dtype]
    nearest = xp.rint if round_mode == "HALF_TO_EVEN" else rounded
    zero = xp.clip(nearest(zero_point.array), low + narrow_range, high)
    if is_updating():
        _store_in_parameter(call, zero_point, zero)
    y = xp.clip(nearest(x.array / step) + zero, low + narrow_range, high)
    return straight_through(x, y, 1 / step)


@converter("DequantizeLinear")
def dequantize_linear(x: Variable, scale: Variable, zero_point: Variable) -> Variable:
    _expect_to_fit(x, scale=scale, zero_point=zero_point)
    return (x - zero_point.array) * scale.array
