"""Brings nnabla's ``base_axis`` and ``channel_last`` to the layouts that our functions take."""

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
