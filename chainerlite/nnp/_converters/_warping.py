"""Reading images between their pixels, at places that another input gives."""

from __future__ import annotations

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite.backend._arrays import Shape
from chainerlite.functions._arrays.resampling import sample
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._arithmetic import rounded
from chainerlite.nnp._converters._settings import sizes
from chainerlite.nnp._converters._surrogates import on_values
from chainerlite.nnp._errors import NnpError, one_of
from chainerlite.nnp._registry import converter


def _reflected(position: Variable, low: float, high: float) -> Variable:
    """Folds positions back and forth between two mirrors."""
    if low == high:
        return position * 0
    width, shifted = high - low, position - low
    shifted = shifted - on_values("floor", shifted / (2 * width)) * (2 * width)
    folded = F.where(on_values("greater", shifted, width), 2 * width - shifted, shifted) + low
    inside = on_values("greater_equal", position, low), on_values("less_equal", position, high)
    return F.where(on_values("logical_and", *inside), position, folded)


def _in_pixels(coordinate: Variable, size: int, reflect: bool, align_corners: bool) -> Variable:
    if align_corners:
        position, margin = (coordinate + 1) * (size - 1) / 2, 0.0
    else:
        position, margin = ((coordinate + 1) * size - 1) / 2, 0.5
    return _reflected(position, -margin, size - 1 + margin) if reflect else position


@converter("WarpByGrid")
def warp_by_grid(
    x: Variable,
    grid: Variable,
    *,
    mode: str,
    padding_mode: str,
    align_corners: bool,
    channel_last: bool,
) -> Variable:
    """Exactly on a last pixel that repeats, the slope is 0.

    There nnabla's slopes down to a zero that is not there.
    """
    linear = one_of("mode", mode, ("linear", "nearest")) == "linear"
    one_of("padding_mode", padding_mode, ("zero", "repeat", "reflect"))
    ndim = x.ndim - 2
    if (
        ndim not in (1, 2, 3)
        or grid.ndim != x.ndim
        or (len(grid), grid.shape[-1]) != (len(x), ndim)
    ):
        raise NnpError("needs x with n = 1 to 3 spatial axes, and a grid (batch, *n sizes, n)")
    images = x if channel_last else F.moveaxis(x, 1, -1)
    along = zip(F.separate(grid, -1)[::-1], images.shape[1:-1], strict=True)
    positions = [_in_pixels(each, n, padding_mode == "reflect", align_corners) for each, n in along]
    if not linear:
        positions = [rounded(each) for each in positions]
    y = sample(images, positions, padding_mode == "zero", linear)
    return y if channel_last else F.moveaxis(y, -1, 1)


@converter("WarpByFlow")
def warp_by_flow(x: Variable, flow: Variable, *, call: Call) -> Variable:
    if x.ndim != 4 or flow.shape != (len(x), 2, *x.shape[2:]):
        raise NnpError("needs x (batch, channel, height, width) and flow (batch, 2, height, width)")
    rows, columns = (call.xp.arange(n, dtype=flow.dtype) for n in x.shape[2:])
    right, down = F.separate(flow, 1)
    y = sample(F.moveaxis(x, 1, -1), [down + rows[:, None], right + columns], zeros_around=False)
    return F.moveaxis(y, -1, 1)


@converter("AffineGrid")
def affine_grid(theta: Variable, *, size: Shape, align_corners: bool, call: Call) -> Variable:
    """An axis of size 1 lies at 0, where nnabla gives NaN."""
    ndim = len(size)
    if ndim not in (1, 2, 3) or theta.shape[1:] != (ndim, ndim + 1):
        raise NnpError(f"needs a size of n = 1 to 3 axes and theta (batch, n, n + 1), got {size}")
    shape = call.shape((len(theta), *sizes("size", size, ndim, 1), ndim))
    points = np.ones((*size, ndim + 1), np.float32)
    for i, n in enumerate(reversed(size)):
        line = np.linspace(-1, 1, n) * (n - 1) / (max(n - 1, 1) if align_corners else n)
        points[..., i] = line.reshape(n, *[1] * i)
    columns = call.device.send(points.reshape(-1, ndim + 1).T.astype(theta.dtype))
    grid = F.reshape(theta, (len(theta) * ndim, ndim + 1)) @ columns
    return F.reshape(F.swapaxes(F.reshape(grid, (len(theta), ndim, grid.shape[1])), 1, 2), shape)
