"""The product of a sparse matrix and a dense one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._autograd import Derived, Op, Operand, Variable
from chainerlite._autograd.indexing import INPUT, GetItem
from chainerlite._autograd.masking import Masked
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import as_dtype, swap_last_axes
from chainerlite._autograd.summation import Sum
from chainerlite._errors import describe, expect_floats, expect_labels, invalid
from chainerlite._io.optional import needing
from chainerlite._kernels.products import scatter_add
from chainerlite.backend._arrays import Array, ArrayModule, Shape
from chainerlite.functions._labels import check_labels, nan_where
from chainerlite.utils._coo import CooMatrix

_CALL = "sparse_matmul"


class CooMatMul(Op):
    """Entries ``(data, rows, columns)`` of a matrix with ``height`` rows, times a dense matrix."""

    differentiable = 2
    check = Op.accept

    def __init__(self, height: int) -> None:
        self.height = height

    def compute(self, xp: ArrayModule, data: Array, x: Array, rows: Array, columns: Array) -> Array:
        if xp is not np:  # CuPy's sparse product would wait for the device
            return scatter_add((self.height, x.shape[1]), (rows,), data[:, None] * x[columns])
        with needing(_CALL, "SciPy"):
            from scipy.sparse import coo_array
        return coo_array((data, (rows, columns)), (self.height, len(x))).tocsr() @ x

    def vjp(self, gy: Operand, data: Operand, x: Operand, rows: Operand, columns: Operand) -> Any:
        gdata = gx = None
        if self._needs_grad[0]:
            gdata = Sum((1,)).on(GetItem((INPUT,)).on(gy, rows) * GetItem((INPUT,)).on(x, columns))
        if self._needs_grad[1]:
            gx = CooMatMul(len(x)).on(data, gy, columns, rows)
        return gdata, gx


def _as_one_matrix(xp: ArrayModule, data: Array, *indexes: Array, shape: Shape) -> Any:
    """Lays a batch along the diagonal. Returns rows, columns, which count, and NaN for bad ones."""
    used, marks, places = indexes[0] != -1, xp.zeros_like(data), []
    for index, size, what in zip(indexes, shape, ("rows", "columns"), strict=True):
        bad = check_labels(_CALL, index := index.astype(np.int64) * used, size, what=what)
        start = xp.arange(len(index))[:, None] * size if index.ndim == 2 else 0
        places.append(((index if bad is None else index * ~bad) + start).ravel())
        marks = nan_where(bad, marks)
    return *places, used, marks


def sparse_matmul(a: Any, b: Any, transa: bool = False, transb: bool = False) -> Variable:
    """The matrix product ``a @ b`` of a sparse matrix and a dense one, in either order.

    The dense matrix and the ``data`` of the sparse one get gradients. On the CPU it needs SciPy.

    Args:
        a, b: A `CooMatrix` and a Variable or an array, (I, K) and (K, J) after any transposing. The
            result is dense, (I, J). All three may have a first axis of N matrices.
        transa, transb: Whether to transpose ``a``, or ``b``, first.

    >>> a = chainer.utils.to_coo(np.float32([[0, 2], [3, 0]]))
    >>> F.sparse_matmul(a, np.float32([[1], [10]])).array.tolist()
    [[20.0], [3.0]]
    """
    if isinstance(a, CooMatrix) == isinstance(b, CooMatrix):
        got = f"{type(a).__name__} and {type(b).__name__}"
        raise ValueError(f"{_CALL}: needs one CooMatrix and one dense matrix, got {got}")
    if isinstance(b, CooMatrix):
        return swap_last_axes(sparse_matmul(b, a, not transb, not transa))
    data, dense, *indexes = operands(_CALL, a.data, b, a.row, a.col)
    for each in indexes:
        expect_labels(_CALL, each)
    for name, each in ("data", data), ("dense", dense):
        expect_floats(_CALL, **{name: each})
    batch, step = data.shape[:-1], -1 if transa else 1
    height, inner = a.shape[::step]
    fits = dense.ndim >= 2 and dense.shape[:-2] == batch and dense.shape[transb - 2] == inner
    if not fits:
        got = f"a sparse {(*batch, *a.shape)} and {describe(dense=dense)}"
        raise invalid(_CALL, "matrices, or batches of them, whose inner sizes agree", got)
    dtype = np.promote_types(data.dtype, dense.dtype)
    values, x = (as_dtype(each, np.promote_types(dtype, np.float32)) for each in (a.data, b))
    x, count = swap_last_axes(x) if transb else x, math.prod(batch)
    *places, used, marks = Derived(_as_one_matrix, shape=a.shape)(values, a.row, a.col)
    values = (Masked()(values, used) + marks).reshape(data.size)
    y = CooMatMul(count * height)(values, x.reshape(count * inner, x.shape[-1]), *places[::step])
    return as_dtype(y.reshape(*batch, height, x.shape[-1]), dtype)
