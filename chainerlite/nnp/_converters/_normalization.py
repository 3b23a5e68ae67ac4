"""Normalizations that keep no statistics: of each example, and of weights."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite.backend._arrays import Shape
from chainerlite.functions._rescaling import Standardize
from chainerlite.nnp._converters._weighted import reduced_axes
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter


def _standardized(x: Variable, kept: Shape, eps: float) -> Variable:
    """Gives a mean of 0 and a variance of 1 over the axes that are not ``kept``."""
    over = reduced_axes(kept, x.ndim)
    order = (*reduced_axes(over, x.ndim), *over)
    is_moved = order != tuple(range(x.ndim))
    moved, rows = F.transpose(x, order) if is_moved else x, x.ndim - len(over)
    matrix = F.reshape(moved, (math.prod(moved.shape[:rows]), math.prod(moved.shape[rows:])))
    y = F.reshape(Standardize(eps)(matrix), moved.shape)
    return F.transpose(y, tuple(np.argsort(order).tolist())) if is_moved else y


def _rescaled(y: Variable, given: Sequence[Variable], no_scale: bool, no_bias: bool) -> Variable:
    """Applies beta and gamma, of which ``given`` has those that the settings do not drop."""
    if len(given) != (count := 2 - no_scale - no_bias):
        raise NnpError(f"needs {count + 1} inputs, got {len(given) + 1}")
    for each in given:
        if each.ndim != y.ndim or any(
            n not in (1, m) for n, m in zip(each.shape, y.shape, strict=True)
        ):
            raise NnpError(f"needs beta and gamma with each size 1 or that of x, got {each.shape}")
    y = y if no_scale else y * given[-1]
    return y if no_bias else y + given[0]


@converter("LayerNormalization")
def layer_normalization(
    x: Variable, *given: Variable, batch_axis: Shape, eps: float, no_scale: bool, no_bias: bool
) -> Variable:
    return _rescaled(_standardized(x, batch_axis, eps), given, no_scale, no_bias)
