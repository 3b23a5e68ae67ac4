"""Looking up a vector for each integer."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._autograd import Operand, Saved, Variable
from chainerlite._autograd.indexing import INPUT, GetItem
from chainerlite._autograd.masking import Masked
from chainerlite._autograd.op import operands
from chainerlite._errors import describe, expect_floats, invalid
from chainerlite._kernels.ranges import masked
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.functions._labels import check_labels, nan_where


class EmbedID(GetItem):
    label = "EmbedIDFunction"

    def __init__(self, ignore_label: int | None) -> None:
        super().__init__((INPUT,))
        self.ignore_label = ignore_label

    def compute(self, xp: ArrayModule, W: Array, ids: Array) -> Saved:
        ids = ids.astype(np.int64)
        bad = check_labels("embed_id", ids, len(W), self.ignore_label, "rows of W")
        used = None if self.ignore_label is None else ids != self.ignore_label
        if bad is not None:
            used, bad = ~bad if used is None else used & ~bad, bad[..., None]
        if used is None:
            return Saved(W.take(ids, 0) if W.flags.c_contiguous else W[ids], (ids, None))
        ids, used = ids * used, used[..., None]
        return Saved(nan_where(bad, masked(W[ids], used)), (ids, used))

    def vjp(self, gy: Operand, saved: Any) -> Any:
        ids, used = saved
        return super().vjp(gy if used is None else Masked().on(gy, used), [ids])

    def fused_vjp(self, gy: Array, saved: Any) -> Any:
        ids, used = saved
        return super().fused_vjp(gy if used is None else masked(gy, used), [ids])


def embed_id(x: Operand, W: Operand, ignore_label: int | None = None) -> Variable:
    """Looks up a vector for each integer, such as the embedding of a word, by ``y = W[x]``.

    Args:
        x: Integers from 0 to V - 1, with at least one axis. The result is ``(*x.shape, D)``.
        W: The vectors, (V, D).
        ignore_label: An integer that stands for padding, such as -1. It gives a vector of zeros,
            and adds nothing to the gradient.

    >>> W = np.float32([[1, 2], [3, 4], [5, 6]])
    >>> F.embed_id(np.array([2, 0, -1]), W, ignore_label=-1).array.tolist()
    [[5.0, 6.0], [1.0, 2.0], [0.0, 0.0]]
    """
    ids, table = operands("embed_id", x, W)
    expect_floats("embed_id", W=table)
    if ids.dtype.kind not in "iu":
        raise invalid("embed_id", "integers", describe(x=ids), "convert with astype(numpy.int32)")
    if ids.ndim == 0 or table.ndim != 2 or not len(table):
        needs = "x with at least one axis and W of shape (words, features)"
        raise invalid("embed_id", needs, describe(x=ids, W=table))
    return EmbedID(ignore_label)(W, x)
