"""Random ops. On the CPU they draw from ``numpy.random`` exactly as Chainer does."""

from __future__ import annotations

import math
from typing import Any, Literal, overload

import numpy as np

from chainerlite._autograd import Derived, Op, Operand, Variable, as_variable
from chainerlite._autograd.formula import Formula
from chainerlite._autograd.masking import Weighted
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import Detach, as_dtype, as_wide
from chainerlite._autograd.summation import broadcast_to, broadcasts
from chainerlite._autograd.variable import handed_out
from chainerlite._errors import (
    describe,
    expect_floats,
    expect_same_shape,
    invalid,
    normalize_axes,
    refuse_removed,
)
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module, on_its_device
from chainerlite.configuration import config
from chainerlite.functions._activations.fixed import leaky_relu, softmax
from chainerlite.functions._arrays.joining import Where
from chainerlite.functions._connections.linear import linear
from chainerlite.functions._mathematics.elementwise import exp, expect_pair
from chainerlite.utils._replay import draw


class Dropout(Formula):
    differentiable = 1
    check = Op.accept
    mask = property(lambda self: self._retained_inputs()[1])  # which scripts take to use again

    def compute(self, xp: ArrayModule, x: Array, mask: Array) -> Array:
        return x * mask

    def vjp(self, gy: Operand, mask: Operand) -> Any:
        return gy * mask


def _dropout_mask(xp: ArrayModule, x: Array, ratio: float) -> Array:
    if xp is not np:
        return draw(xp, lambda random: random.dropout_mask(x, ratio))
    kept = draw(xp, lambda random: xp.asarray(random.rand(*x.shape) >= ratio))
    return xp.asarray(kept * x.dtype.type(1 / (1 - ratio)))


def _normal_noise(xp: ArrayModule, x: Array) -> Array:
    return draw(xp, lambda random: xp.asarray(random.standard_normal(x.shape), x.dtype))


def _gumbel_noise(xp: ArrayModule, x: Array) -> Array:
    return draw(xp, lambda random: random.gumbel(size=x.shape).astype(x.dtype))


@overload
def dropout(
    x: Operand, ratio: float = ..., *, mask: Array = ..., return_mask: Literal[False] = ...
) -> Variable: ...
@overload
def dropout(
    x: Operand, ratio: float = ..., *, mask: Array = ..., return_mask: Literal[True]
) -> tuple[Variable, Array]: ...
def dropout(
    x: Operand,
    ratio: float = 0.5,
    *,
    mask: Array | None = None,
    return_mask: bool = False,
    **removed: Any,
) -> Any:
    """Sets random elements to 0 during training, and scales up the rest (Srivastava et al., 2014).

    Each element is either dropped or divided by ``1 - ratio``, so that its expected value stays the
    same. When ``config.train`` is off, the input is returned unchanged.

    Args:
        x: The input, of any shape.
        ratio: The probability that an element is dropped, at least 0 and below 1.
        mask: Factors to use in place of random ones, which broadcast to ``x``. They are applied as
            they are, so they must include the scaling, as a returned mask does.
        return_mask: Whether to return the factors too.

    Returns:
        ``y`` in the shape of ``x``, or with ``return_mask`` the pair ``(y, mask)``. That mask is an
        array, or None when ``config.train`` is off.

    >>> x = np.ones(100, np.float32)
    >>> np.unique(F.dropout(x, 0.5).array).tolist()
    [0.0, 2.0]
    >>> with chainer.using_config("train", False):
    ...     np.unique(F.dropout(x, 0.5).array).tolist()
    [1.0]
    """
    if removed:
        refuse_removed("dropout", removed)
    (array,) = operands("dropout", x)
    if not config.train:
        return (as_variable(x), None) if return_mask else as_variable(x)
    if not 0 <= ratio < 1:
        raise ValueError(f"dropout: ratio must be at least 0 and below 1, got {ratio}")
    expect_floats("dropout", x=array)
    if mask is None:
        mask = Derived(_dropout_mask, has_effect=True, ratio=ratio)(x)
    elif broadcasts((given := operands("dropout", x, mask)[1]).shape, array.shape):
        mask = Detach(array.dtype)(mask)
    else:
        raise invalid("dropout", "a mask that broadcasts to x", describe(x=array, mask=given))
    y = Dropout()(x, mask)
    return (y, handed_out(mask)) if return_mask else y


@overload
def gaussian(
    mean: Operand, ln_var: Operand, *, eps: Array = ..., return_eps: Literal[False] = ...
) -> Variable: ...
@overload
def gaussian(
    mean: Operand, ln_var: Operand, *, eps: Array = ..., return_eps: Literal[True]
) -> tuple[Variable, Array]: ...
def gaussian(
    mean: Operand, ln_var: Operand, *, eps: Array | None = None, return_eps: bool = False
) -> Any:
    """Draws from normal distributions, in such a way that their parameters get gradients.

    It is ``y = mean + exp(ln_var / 2) * eps`` for standard normal noise ``eps``, the
    reparameterization of a variational autoencoder. It draws whether or not ``config.train`` is on.

    Args:
        mean: The means, of any shape.
        ln_var: The logarithms of the variances, of the same shape.
        eps: An array to use in place of random noise.
        return_eps: Whether to return the noise too.

    Returns:
        ``y`` in the shape of ``mean``, or with ``return_eps`` the pair ``(y, eps)``.
    """
    center, spread = operands("gaussian", mean, ln_var)
    expect_floats("gaussian", mean=center, ln_var=spread)
    expect_same_shape("gaussian", mean=center, ln_var=spread)
    noise = Derived(_normal_noise, has_effect=True)(mean) if eps is None else eps
    y = exp(as_variable(ln_var) * 0.5) * noise + mean
    return (y, handed_out(noise) if eps is None else eps) if return_eps else y


@on_its_device
def gumbel_softmax(log_pi: Operand, tau: Any = 0.1, axis: int = 1) -> Variable:
    """Draws a differentiable approximation of a one-hot sample (Jang et al., 2017).

    It is ``softmax((log_pi + g) / tau, axis)``, where ``g`` is standard Gumbel noise.

    Args:
        log_pi: The log-probabilities of the classes, which need not be normalized. The result has
            the same shape.
        tau: The temperature, a positive number. As it falls, the result nears a one-hot draw with
            the probabilities ``softmax(log_pi)``.
        axis: The axis of the classes.
    """
    (array,) = operands("gumbel_softmax", log_pi)
    expect_floats("gumbel_softmax", log_pi=array)
    xp = get_array_module(array)
    if array.ndim == 0:
        return Variable(xp.ones((), array.dtype))
    normalize_axes("gumbel_softmax", axis, array.ndim)
    noise = Derived(_gumbel_noise, has_effect=True)(log_pi)
    return softmax((as_variable(log_pi) + noise) / tau, axis)


def _uniform_noise(xp: ArrayModule, x: Array, low: float, high: float) -> Array:
    return draw(xp, lambda random: xp.asarray(random.uniform(low, high, x.shape), x.dtype))


def _survivors(xp: ArrayModule, x: Array, ratio: float) -> Array:
    return draw(xp, lambda random: xp.asarray(random.uniform(0, 1, x.shape) >= ratio))


def _is_negative(xp: ArrayModule, x: Array) -> Array:
    return x < 0


@on_its_device
def rrelu(
    x: Operand,
    l: float = 1 / 8,  # noqa: E741
    u: float = 1 / 3,
    *,
    r: Array | None = None,
    return_r: bool = False,
    **removed: Any,
) -> Any:
    """The randomized `leaky_relu`, which draws a slope for each element (Xu et al., 2015).

    It is ``r * x`` where ``x`` is negative, and ``x`` elsewhere. When ``config.train`` is off,
    every slope is ``(l + u) / 2``.

    Args:
        x: The input, of any shape, which the result has too.
        l, u: The bounds between which the slopes are uniform, with ``0 <= l < u < 1``.
        r: The slopes to use in place of random ones, in the shape of ``x``.
        return_r: Whether to return the pair ``(y, r)``, with the slopes as an array.
    """
    refuse_removed("rrelu", removed)
    if not 0 <= l < u < 1:
        raise ValueError(f"rrelu: needs 0 <= l < u < 1, got {l} and {u}")
    expect_floats("rrelu", x=(array := operands("rrelu", x)[0]))
    if not config.train:
        y = leaky_relu(x, slope := float(l + u) / 2)
        return (y, get_array_module(array).full_like(array, slope)) if return_r else y
    if r is not None:
        expect_pair("rrelu", x, r, ("x", "r"))
    slopes = Derived(_uniform_noise, has_effect=True, low=l, high=u)(x) if r is None else r
    y = Where()(as_variable(x) * slopes, x, Derived(_is_negative)(x))
    return (y, handed_out(slopes) if r is None else r) if return_r else y


def zoneout(h: Operand, x: Operand, ratio: float = 0.5, **removed: Any) -> Variable:
    """Keeps random elements of a recurrent state at their old values (Krueger et al., 2017).

    When ``config.train`` is off, the result is the new state.

    Args:
        h: The old state, of any shape.
        x: The new state. It has the same shape, and so has the result.
        ratio: The probability that an element comes from ``h``, from 0 to 1.
    """
    refuse_removed("zoneout", removed)
    if not 0 <= ratio <= 1:
        raise ValueError(f"zoneout: ratio must be from 0 to 1, got {ratio}")
    expect_pair("zoneout", h, x, ("h", "x"))
    if not config.train:
        return as_variable(x)
    return Where()(x, h, Derived(_survivors, has_effect=True, ratio=ratio)(x))


def simplified_dropconnect(
    x: Operand,
    W: Operand,
    b: Operand | None = None,
    ratio: float = 0.5,
    train: bool = True,
    mask: Operand | None = None,
    use_batchwise_mask: bool = True,
) -> Variable:
    """A `linear` layer with dropout on its weights (Wan et al., 2013).

    It is ``y[n] = (mask[n] * W) @ x[n] / (1 - ratio) + b``, of shape (N, outputs).

    Args:
        x: The input, (N, inputs). Further axes are flattened.
        W: The weights, (outputs, inputs).
        b: The bias, (outputs,), or None for no bias.
        ratio: The probability that a weight is dropped, at least 0 and below 1.
        train: Whether to drop weights. With False, or with ``config.train`` off, no mask is drawn
            and nothing is divided.
        mask: Booleans for the weights to keep, in place of random ones: (N, outputs, inputs) or
            (outputs, inputs).
        use_batchwise_mask: Whether each example has a mask of its own.
    """
    call = "simplified_dropconnect"
    if not 0 <= ratio < 1:
        raise ValueError(f"{call}: ratio must be at least 0 and below 1, got {ratio}")
    operands(call, *[each for each in (x, W, b, mask) if each is not None])
    is_dropping = train and config.train
    if mask is None and not is_dropping:
        return linear(x, W, b)
    if x.ndim < 2 or W.shape[1:] != (math.prod(x.shape[1:]),):
        raise invalid(call, "x (N, inputs) and W (outputs, inputs)", describe(x=x, W=W))
    shape = (len(x), *W.shape) if use_batchwise_mask else W.shape
    if mask is None:
        mask = Derived(_survivors, has_effect=True, ratio=ratio)(broadcast_to(W, shape))
    elif mask.shape not in (W.shape, shape):
        raise invalid(call, f"a mask of shape {shape}", describe(mask=mask))
    rows = as_wide(x).reshape(len(x), W.shape[1], 1)
    kept = Weighted()(Detach(rows.dtype)(mask), as_dtype(W, rows.dtype))
    y = (kept @ rows)[:, :, 0] / (1 - float(ratio) * is_dropping)
    return as_dtype(y if b is None else y + as_dtype(b, y.dtype), x.dtype)
