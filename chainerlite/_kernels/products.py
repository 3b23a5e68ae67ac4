"""Matrix products, sums and scattered sums, with float16 computed in float32."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy import ndarray

from chainerlite._kernels import native
from chainerlite._kernels.gpu import columns as on_gpu
from chainerlite._kernels.layout import contiguous
from chainerlite._kernels.plans import NOW, Runner
from chainerlite._kernels.ranges import rescued
from chainerlite._kernels.symbols import memory_order
from chainerlite.backend._arrays import Array, Shape, get_array_module, is_device_array

_FLOAT16, _FLOAT32 = np.dtype(np.float16), np.dtype(np.float32)
_ONE_THREAD = 1 << 18  # multiplications, up to which OpenBLAS wakes no other
_LONG_SUM = 4096  # elements, below which setting up a faster sum costs more than it saves
_WORTH_C = 1 << 16  # multiplications
_AS_FAST = ("avx2", "avx512")  # as BLAS
_ONES = np.ones(_LONG_SUM, np.float32)


def widened(x: Array) -> Array:
    """Returns float16 as float32: sums of it lose everything, and NumPy has no BLAS for it."""
    return x.astype(np.float32) if x.dtype == _FLOAT16 else x


def matmul(a: Array, b: Array, bias: Array | None = None) -> Array:
    """Returns ``a @ b + bias`` in the dtype of ``a``. The bias has an element for each column."""
    if type(a) is type(b) is ndarray and a.ndim == b.ndim == 2 and a.dtype is b.dtype is _FLOAT32:
        rows, (depth, width) = len(a), b.shape
        if depth > 1 and rows * b.size <= _ONE_THREAD:
            y = a.dot(b)  # which is the quickest to start, but with a depth of 1 skips 0 times inf
        elif rows > 1 < width and _multiplied(a, b, bias, y := np.empty((rows, width), _FLOAT32)):
            return y
        else:
            y = a @ b
    elif is_device_array(a) and a.ndim == b.ndim == 2 and a.dtype == b.dtype:
        y = a.dot(b)  # which hands cuBLAS transposes as they are, and float16 for its tensor cores
    elif not a.dtype == b.dtype != _FLOAT16:
        y = matmul(widened(a), widened(b)) if _FLOAT16 in (a.dtype, b.dtype) else a @ b
        return (y if bias is None else y + bias).astype(a.dtype, copy=False)
    elif _suits_c(a, b) and native.takes(a, b):
        return product_in_c(a, b, bias)
    elif a.ndim > 2 and b.ndim > 1 and a.shape[-1] == 1 == b.shape[-2]:
        y = a * b  # NumPy takes a stack of outer products through a plain loop
    else:
        y = a @ b
    if bias is not None:
        y += bias
    return y


def add_product(a: Array, b: Array, total: Array | None) -> Array:
    """Adds the product of two matrices to a C-contiguous ``total``, or to zeros for None."""
    if total is None:
        return contiguous(matmul(a, b))
    is_worth_c = len(a) > 1 < total.shape[1] and len(a) * b.size >= _WORTH_C
    if not (is_worth_c and type(total) is ndarray and _multiplied(a, b, None, total, adds=True)):
        total += matmul(a, b)
    return total


def _multiplied(a: Array, b: Array, bias: Array | None, y: ndarray, adds: bool = False) -> bool:
    """Has C multiply matrices if it can, which it finds out sooner than Python would."""
    try:
        return native.selected in _AS_FAST and native.library.matmul(a, b, bias, y, adds)
    except (TypeError, ValueError):
        return False


def _suits_c(a: Array, b: Array) -> bool:
    """Says whether to leave BLAS alone, whose threads spin on the cores long after it returns.

    It keeps the products that are too small for threads, those with a vector, and all of them
    where the kernels are not written for the processor's widest instructions.
    """
    most = native.library.MAX_AXES if native.selected in _AS_FAST else 0
    if not (2 <= a.ndim <= most and 2 <= b.ndim <= most):
        return False
    (rows, depth), width = a.shape[-2:], b.shape[-1]
    large = max(a.size * width, b.size * rows) >= _WORTH_C
    return large and rows > 1 < width and depth == b.shape[-2]


def product_in_c(a: ndarray, b: ndarray, bias: ndarray | None, runner: Runner = NOW) -> ndarray:
    stack = a.shape[:-2]
    if stack != b.shape[:-2]:
        stack = np.broadcast_shapes(stack, b.shape[:-2])
        a, b = (np.broadcast_to(each, stack + each.shape[-2:]) for each in (a, b))
    y = runner.empty((*stack, a.shape[-2], b.shape[-1]))
    runner.call("matmul", a, b, None if bias is None else bias.astype(np.float32), y, False)
    return y


def sum_over(x: Array, axes: Shape, keepdims: bool = False) -> Array:
    is_short = type(x) is ndarray and x.dtype is _FLOAT32 and 1 < x.size < _LONG_SUM
    if is_short and axes == (0,) and x.ndim <= 2 and not keepdims:  # as for a bias, or a loss
        return _ONES[: len(x)].dot(x)  # which is done before a reduction has started
    if type(x) is not ndarray and (y := _sums_in_cuda(x, axes, keepdims)) is not None:
        return y
    if x.dtype == _FLOAT16:
        return sum_over(widened(x), axes, keepdims).astype(np.float16)
    if x.size >= _LONG_SUM and native.takes(x) and (y := sums_in_c(x, axes)) is not None:
        return y if keepdims else y.squeeze(axes)
    if type(x) is np.ndarray and x.size >= _LONG_SUM and len(axes) < x.ndim:
        kept = [i for i in range(x.ndim) if i not in axes]
        moved, columns = x.transpose([*axes, *kept]), math.prod([x.shape[i] for i in kept])
        if columns > 1 and moved.flags.c_contiguous:
            # NumPy adds such rows one call at a time, many times slower than BLAS does.
            y = _column_sums(moved.reshape(-1, columns))
            shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i in kept]
            return y.reshape(shape)
        if x.dtype == _FLOAT32 and x.size > _LONG_SUM * columns and not _is_pairwise(x, kept):
            return _sum_in_float64(x, axes, keepdims).astype(np.float32)
    return x.sum(axes, keepdims=keepdims)


def sums_in_c(x: ndarray, axes: Shape, runner: Runner = NOW) -> ndarray | None:
    """Keeps the axes at size 1. Returns None unless they lie together in memory with no gaps."""
    if axes == (0,) and x.ndim == 2 and x.shape[1] > 1 and x.flags.c_contiguous:  # as for a bias
        runner.call("column_sums", 1, x, None, None, None, y := runner.empty((1, x.shape[1])))
        return y
    if (found := _as_matrices(x, axes)) is None:
        return None
    stored, shape, back, matrices, columns = found
    y = runner.empty(shape)
    if columns == 1:
        runner.call("row_sums", x.size // matrices, stored, y)
    elif matrices == 1 or x.size // matrices >= _LONG_SUM:
        runner.call("column_sums", matrices, stored, None, None, None, y)
    else:
        return None
    return y.transpose(back)


def _sums_in_cuda(x: Array, axes: Shape, keepdims: bool, count: int = 1) -> Array | None:
    """CuPy gives a sum one block of threads for each 32 results, however long it is."""
    is_long = is_device_array(x) and x.size >= _LONG_SUM and x.dtype.kind == "f"
    if not is_long or (found := _as_matrices(x, axes)) is None:
        return None
    stored, shape, back, matrices, columns = found
    y = on_gpu.sums(stored, matrices, columns, x.dtype, float(count)).reshape(shape).transpose(back)
    return y if keepdims else y.squeeze(axes)


def _as_matrices(x: Array, axes: Shape) -> tuple[Array, Shape, list[int], int, int] | None:
    """Sees ``x`` as a C-contiguous stack of matrices whose rows are the axes, if it is one.

    Returns that view, the shape of its sums, their order as axes of ``x``, and how many matrices
    and columns there are.
    """
    order = memory_order(x)
    stored = x.transpose(order)
    summed = [i for i, axis in enumerate(order) if axis in axes and x.shape[axis] > 1]
    if not summed or not stored.flags.c_contiguous:
        return None
    shape = tuple([1 if axis in axes else x.shape[axis] for axis in order])
    matrices, columns = math.prod(shape[: summed[0]]), math.prod(shape[summed[-1] :])
    back = sorted(range(x.ndim), key=order.__getitem__)
    return (
        (stored, shape, back, matrices, columns) if matrices * columns == math.prod(shape) else None
    )


def _sum_in_float64(x: Array, axes: Shape, keepdims: bool) -> Array:
    return x.sum(axes, dtype=np.float64, keepdims=keepdims)


def _column_sums(matrix: np.ndarray) -> np.ndarray:
    """BLAS adds row after row, so it gets blocks that are too short to drift."""
    ones = np.ones(min(len(matrix), _LONG_SUM), matrix.dtype)
    if len(matrix) == len(ones):
        return ones @ matrix
    blocks = np.split(matrix, range(_LONG_SUM, len(matrix), _LONG_SUM))
    parts = [ones[: len(block)] @ block for block in blocks]
    return np.sum(parts, 0, np.float64).astype(matrix.dtype)


def _is_pairwise(x: np.ndarray, kept: list[int]) -> bool:
    """NumPy adds in pairs, which does not drift, only along the axis of the shortest stride."""
    shortest = min([abs(stride) for stride, n in zip(x.strides, x.shape, strict=True) if n > 1])
    return all(x.shape[i] == 1 or abs(x.strides[i]) > shortest for i in kept)


def total(x: Array, axes: Shape, keepdims: bool = False, count: int = 1) -> Array:
    """`sum_over`, divided by ``count``. It overflows only if the result is out of range."""

    def add(x: Array) -> Array:
        y = sum_over(x, axes, keepdims)
        return y if count == 1 else y / y.dtype.type(count)

    if type(x) is ndarray or isinstance(x, np.generic) or x.dtype == np.float64:
        y = rescued(add, widened(x))
    elif (y := _sums_in_cuda(x, axes, keepdims, count)) is None:  # no device is asked to try again
        y = _sum_in_float64(x, axes, keepdims) / float(count)
    return y if y.dtype == x.dtype else y.astype(x.dtype)


def scatter_add(shape: Shape, index: tuple[Any, ...], x: Array, total: Array = None) -> Array:
    """Returns zeros with ``x`` added at an index, which may name an element more than once.

    A ``total``, which is not float16, takes the place of the zeros.
    """
    xp, wide = get_array_module(x), widened(x)
    if xp is not np and x.dtype.kind != "f" and x.dtype.itemsize < 4:  # CuPy cannot add to those
        wide = x.astype(np.int32)
    y = xp.zeros(shape, wide.dtype) if total is None else total
    if xp is np and len(index) == 1 and len(shape) > 1 and y.flags.c_contiguous:
        width, rows = math.prod(shape[1:]), index[0].astype(np.int64).reshape(-1)
        if native.takes(wide, y):
            native.library.add_rows(width, contiguous(wide), rows % len(y), y)
        else:  # NumPy's add.at is many times faster on a flat array
            flat = rows[:, None] * width + np.arange(width)
            np.add.at(y.reshape(-1), flat.reshape(-1), wide.reshape(-1))
    else:
        xp.add.at(y, index, wide)
    return y.astype(x.dtype, copy=False)


def running_sum(x: Array, axis: int) -> Array:
    """A long one would drift in float32, where it also overflows sooner, so it is in float64."""
    if x.size >= _LONG_SUM and axis == x.ndim - 1 and native.takes(x):
        step = -1 if x.strides[-1] < 0 else 1
        y = np.empty(x.shape, np.float32)
        native.library.running_sums(x.shape[-1], contiguous(x[..., ::step]), y, step < 0)
        return y[..., ::step]
    if x.dtype != np.float64:
        return x.cumsum(axis, dtype=np.float64).astype(x.dtype)
    return rescued(lambda x: x.cumsum(axis), x)
