"""Affine layers and convolutions whose weights are signs, or powers of two."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._errors import expect_choice, expect_same_shape
from chainerlite.backend._arrays import Array, Shape
from chainerlite.nnp._call import Call, is_updating
from chainerlite.nnp._converters._arithmetic import signs
from chainerlite.nnp._converters._quantization import nearest_power, power_of_two
from chainerlite.nnp._converters._sorting import among_largest
from chainerlite.nnp._converters._surrogates import detached, straight_through
from chainerlite.nnp._converters._weighted import affine, convolution
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter, declare


def _signs(W: Variable, binary: Variable, at_zero: float, call: Call) -> Variable:
    expect_same_shape("binary layer", weight=W, binary_weight=binary)
    value = signs(W, at_zero)
    if is_updating():
        call.store(binary, value)
    return value


def _powers(
    W: Variable,
    fixed: Variable,
    num_bits: int,
    inq_iterations: Shape,
    selection_algorithm: str,
    seed: int,
    call: Call,
) -> Array:
    """Incremental network quantization: the weights that ``fixed`` marks are powers of two."""
    expect_choice("INQ", "selection_algorithm", selection_algorithm, "largest_abs", "random")
    expect_same_shape("INQ", weight=W, indicator_fixedweights=fixed)
    if num_bits < 2:
        raise NnpError(f"num_bits must be at least 2, for a sign and a zero, got {num_bits}")
    xp, weights, is_fixed = call.xp, W.array, fixed.array == 1
    # An optimizer moves every weight, so the fixed ones are put back as the last call left them.
    if (last := getattr(fixed, "memory", None)) is not None:
        was_fixed, values = call.device.send(last)
        weights = xp.where(was_fixed & is_fixed, values, weights)
    magnitude = abs(weights)
    if is_updating() and call.count() in inq_iterations:
        if call.count() == inq_iterations[-1]:
            is_fixed = xp.ones_like(is_fixed)
        elif selection_algorithm == "random":
            is_fixed |= call.device.send(call.random(seed).random_sample(W.shape) < 0.5)
        else:
            scores = xp.where(is_fixed, -1, magnitude).ravel()
            is_fixed |= among_largest(scores, (~is_fixed).sum() // 2).reshape(W.shape)
    most = nearest_power(xp, magnitude.max(), 1.5)
    least = most * power_of_two(1 - 2 ** min(num_bits - 2, 16), W)
    powers = nearest_power(xp, xp.maximum(magnitude, least), 1.5) * (magnitude >= least / 2)
    weights = xp.where(is_fixed, xp.copysign(powers, weights), weights)
    if is_updating():
        call.store(W, weights)
        call.store(fixed, is_fixed)
        vars(fixed)["memory"] = is_fixed, weights
    return weights


def _register(kind: str, layer: Callable[..., Variable], fan_in: slice) -> None:
    """``fan_in`` picks the axes of the weights that one output sums over."""

    @converter(f"BinaryConnect{kind}", state=(2,))
    def binary_connect(
        x: Variable,
        W: Variable,
        binary: Variable,
        b: Variable | None = None,
        *,
        quantize_zero_to: float,
        call: Call,
        **geometry: Any,
    ) -> Variable:
        value = _signs(W, binary, quantize_zero_to, call)
        return layer(x, straight_through(W, value), b, call, **geometry)

    @converter(f"BinaryWeight{kind}", state=(2, 3))
    def binary_weight(
        x: Variable,
        W: Variable,
        binary: Variable,
        alpha: Variable,
        b: Variable | None = None,
        *,
        quantize_zero_to: float,
        call: Call,
        **geometry: Any,
    ) -> Variable:
        scale = F.mean(abs(detached(W)), tuple(range(W.ndim))[fan_in], keepdims=True)
        if alpha.size != scale.size:
            raise NnpError(f"needs an alpha for each of {scale.size} outputs, got {alpha.shape}")
        value = _signs(W, binary, quantize_zero_to, call) * scale
        if is_updating():
            call.store(alpha, scale.reshape(alpha.shape))
        return layer(x, straight_through(W, value), b, call, **geometry)

    declare(f"INQ{kind}", counts_runs=True, draws_only_in_training=True)

    @converter(f"INQ{kind}", state=(2,))
    def inq(
        x: Variable,
        W: Variable,
        fixed: Variable,
        b: Variable | None = None,
        *,
        num_bits: int,
        inq_iterations: Shape,
        selection_algorithm: str,
        seed: int,
        call: Call,
        **geometry: Any,
    ) -> Variable:
        value = _powers(W, fixed, num_bits, inq_iterations, selection_algorithm, seed, call)
        return layer(x, straight_through(W, value), b, call, **geometry)


def _affine(x: Variable, W: Variable, b: Variable | None, call: Call, **geometry: Any) -> Variable:
    return affine(x, W, b, **geometry)


def _convolution(
    x: Variable, W: Variable, b: Variable | None, call: Call, **geometry: Any
) -> Variable:
    return convolution(x, W, b, **geometry, channel_last=False, call=call)


_register("Affine", _affine, slice(1))
_register("Convolution", _convolution, slice(1, None))
