"""Sparse matrices as lists of entries, whose values can take a gradient."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._autograd import Variable
from chainerlite._errors import describe, expect_choice, per_axis
from chainerlite._kernels.products import scatter_add
from chainerlite.backend._arrays import Array, get_array_module, on_its_device, to_host


class CooMatrix:
    """A sparse matrix as a list of its entries, or a batch of them, for `F.sparse_matmul`.

    `to_coo` makes one from a dense array. ``data``, ``row``, ``col`` and ``shape`` are kept as
    attributes, the first as a Variable.

    Args:
        data: The values of the entries, of shape ``(entries,)`` or ``(N, entries)``.
        row, col: Integer arrays of the same shape, with the place of each entry. -1 marks padding.
        shape: The height and width of one matrix.
        order: "C", "F" or "other", for how the entries are sorted. None asks `get_order`.
        requires_grad: Whether ``data`` gets a gradient, unless it is a Variable already.
    """

    def __init__(
        self,
        data: Any,
        row: Array,
        col: Array,
        shape: Any,
        order: str | None = None,
        requires_grad: bool = False,
    ) -> None:
        if data.ndim not in (1, 2) or not data.shape == row.shape == col.shape:
            got = describe(data=data, row=row, col=col)
            raise ValueError(f"CooMatrix: needs three arrays of one shape, 1-d or 2-d, got {got}")
        expect_choice("CooMatrix", "order", order, "C", "F", "other", None)
        self.shape = per_axis("CooMatrix", "shape", shape, 2, 1)
        self.row, self.col, self._order = row, col, order
        is_variable = isinstance(data, Variable)
        self.data = data if is_variable else Variable(data, requires_grad=requires_grad)

    @property
    def order(self) -> str:
        """How the entries are sorted, as `get_order` names it. No product depends on it."""
        return self._order or get_order(self.row, self.col)

    def to_dense(self) -> Array:
        """Returns the matrix or the batch as a plain array. Entries for one place are added up."""
        with self.data.device.create_context():
            xp, used = self.data.xp, self.row >= 0
            batch = (xp.arange(len(self.row))[:, None],) * (self.row.ndim - 1)
            index, values = (*batch, self.row * used, self.col * used), self.data.array
            return scatter_add((*values.shape[:-1], *self.shape), index, xp.where(used, values, 0))


@on_its_device
def to_coo(x: Array, ldnz: int | None = None, requires_grad: bool = False) -> CooMatrix:
    """Returns the non-zeros of a matrix, or of a batch of them, as a `CooMatrix`.

    Args:
        x: An array of shape ``(H, W)`` or ``(N, H, W)``.
        ldnz: The least number of entries to pad each matrix to. It is always padded to as many as
            the fullest one has.
        requires_grad: Whether the values get a gradient.

    >>> matrix = chainer.utils.to_coo(np.float32([[0, 2], [3, 0]]))
    >>> matrix.data.array.tolist(), matrix.row.tolist(), matrix.col.tolist()
    ([2.0, 3.0], [0, 1], [1, 0])
    """
    if x.ndim not in (2, 3):
        raise ValueError(f"to_coo: needs an array with 2 or 3 axes, got {describe(x=x)}")
    xp, batch = get_array_module(x), x if x.ndim == 3 else x[None]
    found = [matrix.nonzero() for matrix in batch]
    shape = len(batch), max([ldnz or 0, *(len(rows) for rows, _ in found)])
    data, (row, col) = xp.zeros(shape, x.dtype), xp.full((2, *shape), -1, np.int32)
    for i, (rows, columns) in enumerate(found):
        place = i, slice(len(rows))
        data[place], row[place], col[place] = batch[i][rows, columns], rows, columns
    data, row, col = (each if x.ndim == 3 else each[0] for each in (data, row, col))
    return CooMatrix(data, row, col, x.shape[-2:], requires_grad=requires_grad)


def get_order(row: Array, col: Array) -> str:
    """Returns "C" if entries are sorted by ``row`` first, "F" if by ``col``, or else "other"."""
    row, col = np.atleast_2d(to_host(row), to_host(col))
    if row.shape != col.shape or ((row < 0) != (col < 0)).any():
        got = describe(row=row, col=col)
        raise ValueError(f"get_order: needs indexes of one shape, padded alike, got {got}")
    for order, first, second in ("C", row, col), ("F", col, row):
        keys = first.astype(np.int64) * (int(second.max(initial=0)) + 1) + second
        if all((np.diff(each[each >= 0]) >= 0).all() for each in keys):
            return order
    return "other"
