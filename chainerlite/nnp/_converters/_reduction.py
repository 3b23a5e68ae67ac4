"""Reductions over some axes, and running sums and products along one."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._errors import normalize_axes, normalize_axis
from chainerlite.backend._arrays import Shape, get_array_module
from chainerlite.nnp._converters._arithmetic import Abs
from chainerlite.nnp._converters._surrogates import constant_like, truth
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter

converter("Sum")(lambda x, *, axes, keep_dims: F.sum(x, axes, keep_dims))
converter("Mean")(lambda x, *, axes, keep_dims: F.mean(x, axes, keepdims=keep_dims))
# Unlike nnabla's, the gradient of a product is right at a zero too.
converter("Prod")(lambda x, *, axes, keep_dims: F.prod(x, axes, keep_dims))
converter("ReduceSum")(lambda x: F.sum(x))
converter("ReduceMean")(lambda x: F.mean(x))


def _extreme(
    position: Callable[..., Variable],
    x: Variable,
    *,
    axes: Shape,
    keep_dims: bool,
    with_index: bool,
    only_index: bool,
) -> Any:
    """The index is flat over the reduced axes. On a tie the first element gets the gradient."""
    over = sorted(normalize_axes("axes", axes, x.ndim))
    kept = [axis for axis in range(x.ndim) if axis not in over]
    sizes = [math.prod([x.shape[axis] for axis in part]) for part in (kept, over)]
    rows = F.reshape(F.transpose(x, kept + over), sizes)
    shape = [
        n if axis in kept else 1 for axis, n in enumerate(x.shape) if keep_dims or axis in kept
    ]
    index = position(rows, 1)
    indexes = constant_like(x, F.reshape(index, shape))
    if only_index:
        return indexes
    y = F.reshape(F.select_item(rows, index), shape)
    return (y, indexes) if with_index else y


converter("Max")(lambda x, **fields: _extreme(F.argmax, x, **fields))
converter("Min")(lambda x, **fields: _extreme(F.argmin, x, **fields))


@converter("Norm")
def norm(x: Variable, *, p: float, axes: Shape, keep_dims: bool) -> Variable:
    if not 1 <= p < math.inf:
        raise NnpError(f"p must be finite and at least 1, got {p}")
    total = F.sum(Abs()(x) ** p, axes, keep_dims)
    if p == 1:
        return total
    zero = truth("equal", total, 0)  # where nnabla's gradient is NaN, and ours is 0
    return (total + zero) ** (1 / p) * (1 - zero)


def _running(
    f: Callable[..., Variable], start: float, x: Variable, axis: int, exclusive: bool, reverse: bool
) -> Variable:
    axis = normalize_axis("axis", axis, x.ndim)
    x = F.flip(x, axis) if reverse else x
    if exclusive and x.size:
        first = get_array_module(x).full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), start, x.dtype)
        x = F.concat([first, x[(*[slice(None)] * axis, slice(-1))]], axis)
    return F.flip(f(x, axis), axis) if reverse else f(x, axis)


converter("CumSum")(lambda x, **fields: _running(F.cumsum, 0, x, **fields))
converter("CumProd")(lambda x, **fields: _running(F.cumprod, 1, x, **fields))
