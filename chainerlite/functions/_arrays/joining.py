"""Joining, splitting, selecting and reshaping."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Literal, overload

import numpy as np

from chainerlite._autograd import Operand, Saved, Variable, as_array
from chainerlite._autograd.formula import Formula
from chainerlite._autograd.hooks import unwatched_settings
from chainerlite._autograd.indexing import (
    INPUT,
    Concat,
    GetItem,
    PutItem,
    SplitAxis,
    Stack,
    filled,
    split_index,
)
from chainerlite._autograd.masking import Masked
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import Rearrangement, Reshape, Transpose, numpy_axis, reshape
from chainerlite._autograd.summation import broadcast_to
from chainerlite._errors import (
    describe,
    expect_broadcastable,
    expect_labels,
    invalid,
    normalize_axes,
    normalize_axis,
)
from chainerlite._kernels.products import widened
from chainerlite._kernels.ranges import rescued
from chainerlite.backend._arrays import Array, ArrayModule, Shape, to_host
from chainerlite.functions._labels import check_labels, nan_where


class Identity(Rearrangement):
    def compute(self, xp: ArrayModule, *xs: Array) -> Any:
        return xs[0] if len(xs) == 1 else xs

    def vjp(self, gy: Any) -> Any:
        return tuple(gy) if isinstance(gy, list) else gy


@overload
def identity(x: Operand, /) -> Variable: ...
@overload
def identity(x0: Operand, x1: Operand, /, *more: Operand) -> tuple[Variable, ...]: ...
def identity(*inputs: Operand) -> Any:
    """Returns the ``inputs`` unchanged as new Variables, through which the gradients pass.

    One input gives a Variable, and several give a tuple.
    """
    return Identity()(*inputs)


def flatten(x: Operand) -> Variable:
    """Reshapes ``x`` to a vector of all its elements, in C order.

    This merges the batch axis too. To keep it, write ``x.reshape(len(x), -1)``.
    """
    (array,) = operands("flatten", x)
    return reshape(x, array.size)


def expand_dims(x: Operand, axis: int) -> Variable:
    """Inserts an axis of size 1 into ``x``. ``axis`` is its position in the result."""
    (array,) = operands("expand_dims", x)
    axis = normalize_axis("expand_dims", axis, array.ndim + 1)
    return Reshape((*array.shape[:axis], 1, *array.shape[axis:]))(x)


def squeeze(x: Operand, axis: Any = None) -> Variable:
    """Removes axes of size 1 from ``x``.

    ``axis`` is one such axis, a tuple of them, or None for all that there are.
    """
    (array,) = operands("squeeze", x)
    axes = normalize_axes("squeeze", axis, array.ndim)
    if axis is not None and any(array.shape[i] != 1 for i in axes):
        raise ValueError(f"squeeze: needs size 1 along axis {axis}, got {describe(x=array)}")
    return Reshape(tuple([n for i, n in enumerate(array.shape) if n != 1 or i not in axes]))(x)


def swapaxes(x: Operand, axis1: int, axis2: int) -> Variable:
    """Exchanges the axes ``axis1`` and ``axis2`` of ``x``."""
    (array,) = operands("swapaxes", x)
    i, j = (numpy_axis("swapaxes", axis, array.ndim) for axis in (axis1, axis2))
    return Transpose([{i: j, j: i}.get(axis, axis) for axis in range(array.ndim)])(x)


@overload
def broadcast(x: Operand, /) -> Variable: ...
@overload
def broadcast(x0: Operand, x1: Operand, /, *more: Operand) -> tuple[Variable, ...]: ...
def broadcast(*args: Operand) -> Any:
    """Broadcasts the inputs ``args`` to their common shape, by NumPy's rules.

    One input gives a Variable, and several give a tuple. The gradient of an element is the sum over
    its copies.
    """
    arrays = joinable("broadcast", args)
    expect_broadcastable("broadcast", **{f"x{i}": array for i, array in enumerate(arrays)})
    shape = np.broadcast_shapes(*[array.shape for array in arrays])
    ys = tuple(broadcast_to(x, shape) for x in args)
    return ys[0] if len(ys) == 1 else ys


def joinable(call: str, xs: Iterable[Operand]) -> tuple[Operand, ...]:
    xs = tuple(xs)
    if not operands(call, *xs):
        raise invalid(call, "at least one input", "none")
    return xs


def expect_alike(call: str, xs: tuple[Operand, ...], free_axis: int | None) -> None:
    dtype, shape = (first := as_array(xs[0])).dtype, first.shape
    cut = len(shape) if free_axis is None else free_axis
    for i, x in enumerate(map(as_array, xs)):
        if x.dtype != dtype or (
            (own := x.shape) != shape
            and (len(own), own[:cut], own[cut + 1 :]) != (len(shape), shape[:cut], shape[cut + 1 :])
        ):
            apart = "" if free_axis is None else f" apart from axis {free_axis}"
            got = describe(**{"xs[0]": first, f"xs[{i}]": x})
            raise invalid(call, f"inputs of one dtype and one shape{apart}", got)


def concat(xs: Iterable[Operand], axis: int = 1) -> Variable:
    """Joins arrays along an axis that they already have.

    Args:
        xs: A list or a tuple of inputs. They have one dtype, and one shape apart from ``axis``.
        axis: The axis along which their lengths add up. The default is that of the features or the
            channels, and not 0 as in NumPy.

    >>> a, b = np.zeros((2, 3)), np.ones((2, 3))
    >>> F.concat([a, b]).shape, F.concat([a, b], axis=0).shape
    ((2, 6), (4, 3))
    """
    xs = tuple(xs)
    if len(xs) == 2 and type(axis) is int and axis == 1:  # as in a cell that is stepped by hand
        a, b = map(as_array, xs)
        are_matrices = type(a) is type(b) is np.ndarray and a.ndim == b.ndim == 2
        if are_matrices and a.dtype is b.dtype and len(a) == len(b):
            return Concat(1)._apply(xs, unwatched_settings())
    xs = joinable("concat", xs)
    return _joined("concat", xs, normalize_axis("concat", axis, xs[0].ndim))


def stack(xs: Iterable[Operand], axis: int = 0) -> Variable:
    """Joins arrays along a new axis.

    Args:
        xs: A list or a tuple of inputs, of one shape and dtype.
        axis: The position of the new axis in the result. Its length is ``len(xs)``.

    >>> xs = [np.zeros((3, 4)), np.ones((3, 4))]
    >>> F.stack(xs).shape, F.stack(xs, axis=-1).shape
    ((2, 3, 4), (3, 4, 2))
    """
    xs = joinable("stack", xs)
    axis = normalize_axis("stack", axis, xs[0].ndim + 1)
    expect_alike("stack", xs, None)
    return Stack(axis)(*xs)


def _joined(call: str, xs: tuple[Operand, ...], axis: int) -> Variable:
    expect_alike(call, xs, axis)
    return Concat(axis)(*xs)


def _stacked(call: str, xs: tuple[Operand, ...], axis: int, shape: Shape) -> Variable:
    """Joins inputs that have too few axes along a new one, and gives the result a shape."""
    expect_alike(call, xs, None)
    return reshape(Stack(axis)(*xs), shape)


def hstack(xs: Iterable[Operand]) -> Variable:
    """Joins the arrays in ``xs`` along axis 1, or end to end if they are vectors or scalars."""
    xs = joinable("hstack", xs)
    if xs[0].ndim == 0:
        return _stacked("hstack", xs, 0, (len(xs),))
    return _joined("hstack", xs, 1 if xs[0].ndim > 1 else 0)


def vstack(xs: Iterable[Operand]) -> Variable:
    """Joins the arrays in ``xs`` along axis 0. A vector or a scalar counts as one row."""
    xs = joinable("vstack", xs)
    if xs[0].ndim < 2:
        return _stacked("vstack", xs, 0, (len(xs), xs[0].size))
    return _joined("vstack", xs, 0)


def dstack(xs: Iterable[Operand]) -> Variable:
    """Joins the arrays in ``xs`` along axis 2.

    A matrix (H, W) counts as (H, W, 1), and a vector (W,) as (1, W, 1).
    """
    xs = joinable("dstack", xs)
    if xs[0].ndim < 3:
        return _stacked("dstack", xs, xs[0].ndim, (1, 1, *xs[0].shape, len(xs))[-3:])
    return _joined("dstack", xs, 2)


@overload
def split_axis(
    x: Operand, indices_or_sections: Any, axis: int, force_tuple: Literal[True] = ...
) -> tuple[Variable, ...]: ...
@overload
def split_axis(
    x: Operand, indices_or_sections: Any, axis: int, force_tuple: bool
) -> Variable | tuple[Variable, ...]: ...
def split_axis(x: Operand, indices_or_sections: Any, axis: int, force_tuple: bool = True) -> Any:
    """Cuts an array into parts along an axis, which undoes `concat`.

    Args:
        x: The input.
        indices_or_sections: The number of equal parts, which must divide the length of the axis. Or
            a rising list of the positions at which a new part begins.
        axis: The axis to cut. Every part keeps it, unlike those of `separate`.
        force_tuple: Whether a single part comes in a tuple too, as several always do.

    >>> x = np.zeros((2, 6))
    >>> [y.shape for y in F.split_axis(x, 3, axis=1)]
    [(2, 2), (2, 2), (2, 2)]
    >>> [y.shape for y in F.split_axis(x, [1, 4], axis=1)]
    [(2, 1), (2, 3), (2, 2)]
    """
    (array,) = operands("split_axis", x)
    axis = normalize_axis("split_axis", axis, array.ndim)
    length, cuts = array.shape[axis], np.asarray(to_host(indices_or_sections))
    if cuts.ndim > 1 or (cuts.size and cuts.dtype.kind not in "iu"):
        raise TypeError(f"split_axis: needs an integer or a list of them, got {cuts.tolist()}")
    if cuts.ndim == 0:
        if cuts < 1 or length % int(cuts):
            raise invalid("split_axis", f"axis {axis} to divide by {cuts}", describe(x=array))
        sizes = [length // int(cuts)] * int(cuts)
    else:
        if cuts.size and cuts[-1] > length:
            needs = f"at least {cuts[-1]} slices along axis {axis}"
            raise invalid("split_axis", needs, describe(x=array))
        edges = [0, *(slice(cut).indices(length)[1] for cut in cuts.tolist()), length]
        sizes = [stop - start for start, stop in itertools.pairwise(edges)]
        if min(sizes) < 0:
            raise ValueError(f"split_axis: needs positions in rising order, got {cuts.tolist()}")
    ys = SplitAxis(sizes, axis)(x)
    return ys if force_tuple or len(ys) > 1 else ys[0]


class SelectItem(GetItem):
    def compute(self, xp: ArrayModule, x: Array, t: Array) -> Saved:
        bad = check_labels(self.name, t, x.shape[1])
        index = xp.arange(len(x)), t.copy() if bad is None else t * ~bad
        y = x[index]
        return Saved(y if bad is None or y.dtype.kind != "f" else nan_where(bad, y), index)


def select_item(x: Operand, t: Operand) -> Variable:
    """Picks one element from each row of a matrix, by ``y[i] = x[i, t[i]]``.

    ``x`` is (N, K), and ``t`` holds N integers from 0 to K - 1. The result is (N,).
    """
    array, labels = operands("select_item", x, t)
    expect_labels("select_item", labels)
    if array.ndim != 2 or labels.shape != array.shape[:1]:
        raise invalid("select_item", "x (N, K) and t (N,)", describe(x=array, t=labels))
    return SelectItem((INPUT, INPUT))(x, t)


class ScatterAdd(Rearrangement):
    differentiable = 2

    def __init__(self, slices: tuple[Any, ...]) -> None:
        self.slices = slices

    def compute(self, xp: ArrayModule, a: Array, b: Array, *indexes: Array) -> Saved:
        def add(a: Array, b: Array) -> Array:
            return xp.add(a, PutItem(self.slices, a.shape).add(xp, b, indexes, None))

        try:
            shape = a[filled(self.slices, indexes)].shape
        except IndexError as error:
            if (count := sum(i is not None and i is not ... for i in self.slices)) > a.ndim:
                raise invalid("scatter_add", f"{count} axes to index", describe(a=a)) from None
            raise IndexError(f"scatter_add: cannot index {describe(a=a)}: {error}") from None
        if b.shape != shape:
            needs = f"b of the shape {shape} of a[slices]"
            raise ValueError(f"scatter_add: needs {needs}, got {describe(b=b)}")
        y = rescued(add, widened(a), widened(b)) if b.dtype.kind == "f" else add(a, b)
        return Saved(y.astype(a.dtype, copy=False), [index.copy() for index in indexes])

    def vjp(self, gy: Operand, saved: Any) -> Any:
        return gy, GetItem(self.slices).on(gy, *saved) if self._needs_grad[1] else None


def scatter_add(a: Operand, slices: Any, b: Operand) -> Variable:
    """Returns a copy of an array with values added at some of its places.

    It is like ``a[slices] += b``, but a place that is indexed several times gets all its values.

    Args:
        a: The array to add to. The result has the same shape.
        slices: Any index that `get_item` takes.
        b: The values, in exactly the shape of ``a[slices]``.

    >>> F.scatter_add(np.zeros(3), np.array([0, 2, 2]), np.array([1.0, 2.0, 3.0])).array.tolist()
    [1.0, 0.0, 5.0]
    """
    pattern, indexes = split_index("scatter_add", a, slices)
    return ScatterAdd(pattern)(a, b, *indexes)


class Where(Formula):
    differentiable = 2

    def check(self, a: Array, b: Array, condition: Array) -> None:
        if condition.dtype != bool or a.dtype != b.dtype:
            got = describe(condition=condition, x=a, y=b)
            raise invalid("where", "a bool condition, and x and y of one dtype", got)
        expect_broadcastable("where", condition=condition, x=a, y=b)

    def compute(self, xp: ArrayModule, a: Array, b: Array, condition: Array) -> Array:
        return xp.where(condition, a, b)

    def vjp(self, gy: Operand, condition: Operand) -> Any:
        return shares(gy, as_array(condition), self._needs_grad)


def shares(gy: Operand, condition: Array, wanted: Sequence[bool]) -> tuple[Operand | None, ...]:
    """Splits a gradient into the part where the condition holds, and the rest."""
    return (
        Masked().on(gy, condition) if wanted[0] else None,
        Masked().on(gy, ~condition) if wanted[1] else None,
    )


def where(condition: Operand, x: Operand, y: Operand) -> Variable:
    """Chooses each element from one of two arrays, which then gets its gradient.

    The result has the shape that the three inputs broadcast to.

    Args:
        condition: Booleans, such as ``x.array > 0``.
        x: The values to take where it is true.
        y: The values to take where it is false, with the dtype of ``x``.

    >>> x = np.float32([-1, 2, -3])
    >>> F.where(x > 0, x, np.zeros_like(x)).array.tolist()
    [0.0, 2.0, 0.0]
    """
    condition = np.asarray(condition) if isinstance(condition, bool | np.bool_) else condition
    operands("where", condition, x, y)
    return Where()(x, y, condition)
