"""Moving, reversing and regrouping the axes of one array."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._autograd import Derived, Operand, Variable
from chainerlite._autograd.indexing import GetItem, Permute, inverted
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import Reshape, Transpose
from chainerlite._errors import (
    describe,
    expect_integer,
    invalid,
    normalize_axes,
    normalize_axis,
    per_axis,
)
from chainerlite.backend._arrays import Array, ArrayModule, Shape, to_host
from chainerlite.configuration import is_debug


def _moved(x: Operand, sources: Shape, destinations: Shape) -> Variable:
    placed = dict(zip(destinations, sources, strict=True))
    others = (axis for axis in range(x.ndim) if axis not in sources)
    return Transpose([placed[i] if i in placed else next(others) for i in range(x.ndim)])(x)


def moveaxis(x: Operand, source: Any, destination: Any) -> Variable:
    """Moves axes to new positions, and keeps the order of the others.

    Args:
        x: The input.
        source: An axis of ``x``, or a tuple of them.
        destination: The position of each in the result.

    >>> F.moveaxis(np.zeros((8, 32, 24, 3)), -1, 1).shape
    (8, 3, 32, 24)
    """
    (array,) = operands("moveaxis", x)
    sources, destinations = (
        normalize_axes("moveaxis", tuple(axes) if np.iterable(axes) else (axes,), array.ndim)
        for axes in (source, destination)
    )
    if len(sources) != len(destinations):
        raise ValueError(
            f"moveaxis: needs a destination for each source, got {destination} for {source}"
        )
    return _moved(x, sources, destinations)


def rollaxis(x: Operand, axis: int, start: int = 0) -> Variable:
    """Moves one axis in front of another, as ``numpy.rollaxis`` does. See also `moveaxis`.

    Args:
        x: The input.
        axis: The axis to move.
        start: The axis of ``x`` that it is put before, or ``x.ndim`` to put it last.
    """
    (array,) = operands("rollaxis", x)
    axis = normalize_axis("rollaxis", axis, array.ndim)
    if start != array.ndim:
        start = normalize_axis("rollaxis", start, array.ndim)
    return _moved(x, (axis,), (start - 1 if start > axis else start,))


def _flipped(call: str, x: Operand, axis: int) -> Variable:
    (array,) = operands(call, x)
    leading = (slice(None),) * normalize_axis(call, axis, array.ndim)
    return GetItem((*leading, slice(None, None, -1)))(x)


def flip(x: Operand, axis: int) -> Variable:
    """Reverses the order of the elements of ``x`` along one ``axis``."""
    return _flipped("flip", x, axis)


def fliplr(a: Operand) -> Variable:
    """Reverses the order of the columns of ``a``, which are along axis 1."""
    return _flipped("fliplr", a, 1)


def flipud(a: Operand) -> Variable:
    """Reverses the order of the rows of ``a``, which are along axis 0."""
    return _flipped("flipud", a, 0)


def diagonal(x: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Variable:
    """Takes a diagonal of a matrix, or of each matrix in an array.

    For a matrix, ``y[i] = x[i, i + offset]``. The result has the other axes of ``x``, and then one
    for the diagonal.

    Args:
        x: The input, with at least two axes.
        offset: How far the diagonal lies above the main one. A negative offset lies below it.
        axis1, axis2: The axes of the rows and of the columns.
    """
    (array,) = operands("diagonal", x)
    expect_integer("diagonal", "offset", offset)
    axes, offset = normalize_axes("diagonal", (axis1, axis2), array.ndim), int(offset)
    matrices = _moved(x, axes, (array.ndim - 2, array.ndim - 1))
    *others, rows, columns = matrices.shape
    row, column = max(-offset, 0), max(offset, 0)
    count = max(min(rows - row, columns - column), 0)
    start, step = row * columns + column, columns + 1
    flat = Reshape((*others, rows * columns))(matrices)
    return GetItem((..., slice(start, start + count * step, step)))(flat)


def _permutation(xp: ArrayModule, order: Array, inv: bool) -> Array:
    if xp is np or is_debug():
        missing = np.setdiff1d(np.arange(len(order)), to_host(order))
        if len(missing):
            raise ValueError(
                f"permutate: needs each index from 0 to {len(order) - 1} once, got no {missing[0]}"
            )
    return inverted(order) if inv else order.copy()


def permutate(x: Operand, indices: Operand, axis: int = 0, inv: bool = False) -> Variable:
    """Reorders the slices of an array along an axis, by ``y[i] = x[indices[i]]``.

    Args:
        x: The input. If it has more slices than there are indices, the last ones are dropped.
        indices: A vector that has each integer from 0 to ``len(indices) - 1`` once.
        axis: The axis to reorder.
        inv: Whether to apply the inverse permutation, ``y[indices[i]] = x[i]``.
    """
    (array,), (order,) = operands("permutate", x), operands("permutate", indices)
    if order.dtype.kind not in "iu" or order.ndim != 1:
        raise ValueError(f"permutate: needs a vector of integers, got {describe(indices=order)}")
    axis = normalize_axis("permutate", axis, array.ndim)
    if not isinstance(order, np.ndarray):  # indices on the host serve any device
        operands("permutate", array, order)
    order = Derived(_permutation, inv=inv)(indices)
    if len(order) > array.shape[axis]:
        raise IndexError(
            f"permutate: needs {len(order)} slices along axis {axis}, got {describe(x=array)}"
        )
    if len(order) < array.shape[axis]:
        x = GetItem((*[slice(None)] * axis, slice(len(order))))(x)
    return Permute(axis)(x, order)


def _images(call: str, x: Operand, r: int) -> tuple[Array, int]:
    (array,) = operands(call, x)
    if array.ndim != 4:
        raise invalid(call, "images (batch, channel, height, width)", describe(X=array))
    return array, per_axis(call, "r", r, 1, 1)[0]


def depth2space(X: Operand, r: int) -> Variable:
    """Enlarges images by spreading channels over blocks of pixels, as in sub-pixel convolution.

    It is ``y[n, c, r * h + i, r * w + j] = X[n, (r * i + j) * C + c, h, w]``. PyTorch's
    ``pixel_shuffle`` takes the channels in another order.

    Args:
        X: Images, ``(N, r * r * C, H, W)``. The result is ``(N, C, r * H, r * W)``.
        r: The height and the width of a block.
    """
    array, r = _images("depth2space", X, r)
    batch, depth, height, width = array.shape
    channels, left_over = divmod(depth, r * r)
    if left_over:
        needs = f"channels that divide by r * r = {r * r}"
        raise ValueError(f"depth2space: needs {needs}, got {describe(X=array)}")
    # Channels-last, as the convolutions around it are, so that whole pixels are copied at once.
    blocks = Transpose((0, 4, 1, 5, 2, 3))(Reshape((batch, r, r, channels, height, width))(X))
    return Transpose((0, 3, 1, 2))(Reshape((batch, height * r, width * r, channels))(blocks))


def space2depth(X: Operand, r: int) -> Variable:
    """Shrinks images by moving each block of pixels into channels, which undoes `depth2space`.

    It is ``y[n, (r * i + j) * C + c, h, w] = X[n, c, r * h + i, r * w + j]``.

    Args:
        X: Images, ``(N, C, r * H, r * W)``. The result is ``(N, r * r * C, H, W)``.
        r: The height and the width of a block.
    """
    array, r = _images("space2depth", X, r)
    batch, channels, height, width = array.shape
    if height % r or width % r:
        needs = f"a height and a width that divide by r = {r}"
        raise ValueError(f"space2depth: needs {needs}, got {describe(X=array)}")
    height, width = height // r, width // r
    blocks = Transpose((0, 3, 5, 1, 2, 4))(Reshape((batch, channels, height, r, width, r))(X))
    return Reshape((batch, r * r * channels, height, width))(blocks)
