"""Turns nnabla's ``base_axis``, ``axes`` and ``channel_last`` into our functions' layouts."""

from __future__ import annotations

import math
from collections.abc import Callable

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite.backend._arrays import Shape
from chainerlite.nnp._errors import NnpError

Transform = Callable[[Variable], Variable]


def split_at(x: Variable, base_axis: int) -> tuple[Shape, Shape]:
    """Returns the sizes of the batch axes, which are those before ``base_axis``, and the rest."""
    if not -x.ndim <= base_axis <= x.ndim:
        raise NnpError(f"base_axis {base_axis} is outside an input of shape {x.shape}")
    return x.shape[:base_axis], x.shape[base_axis:]


def on_rows(f: Transform, x: Variable, base_axis: int) -> Variable:
    """Applies ``f`` to a matrix with a row for each example, and restores the batch axes."""
    batch, features = split_at(x, base_axis)
    y = f(F.reshape(x, (math.prod(batch), math.prod(features))))
    return F.reshape(y, (*batch, *y.shape[1:]))


def on_images(f: Transform, x: Variable, base_axis: int, channel_last: bool = False) -> Variable:
    """Applies ``f`` to (batch, channel, *size), and restores the batch axes and the layout."""
    batch, image = split_at(x, base_axis)
    x = F.reshape(x, (math.prod(batch), *image))
    y = F.moveaxis(f(F.moveaxis(x, -1, 1)), 1, -1) if channel_last else f(x)
    return F.reshape(y, (*batch, *y.shape[1:]))


def reduced_axes(axes: Shape, ndim: int) -> Shape:
    """Returns the axes that are not among a function's channel ``axes``."""
    if not all(-ndim <= axis < ndim for axis in axes):
        raise NnpError(f"axes {axes} are outside an input with {ndim} axes")
    return tuple(sorted(set(range(ndim)) - {axis % ndim for axis in axes}))


def on_last_axes(f: Transform, x: Variable, ndim: int, channel_last: bool) -> Variable:
    """Applies ``f`` to (batch, channel, *size), where ``size`` is the last ``ndim`` axes."""
    if not 0 < ndim <= x.ndim - channel_last:
        raise NnpError(f"needs sizes for 1 to {x.ndim - channel_last} axes, got {ndim}")
    if ndim == x.ndim:
        return on_images(f, x[None], 0)[0]
    return on_images(f, x, x.ndim - ndim - 1, channel_last)
