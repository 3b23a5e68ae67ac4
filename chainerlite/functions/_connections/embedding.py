"""Looking up a vector for each integer."""

from __future__ import annotations

import math

import numpy as np

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.indexing import GetItem
from chainerlite._autograd.op import operands
from chainerlite._errors import describe, expect_floats, invalid
from chainerlite.backend._arrays import get_array_module, on_its_device
from chainerlite.functions._arrays.joining import Where
from chainerlite.functions._labels import check_labels


@on_its_device
def embed_id(x: Operand, W: Operand, ignore_label: int | None = None) -> Variable:
    """Returns the row of ``W`` for each integer in ``x``, and zeros for ``ignore_label``."""
    ids, table = operands("embed_id", x, W)
    expect_floats("embed_id", W=table)
    if ids.dtype.kind not in "iu":
        raise invalid("embed_id", "integers", describe(x=ids), "convert with astype(numpy.int32)")
    if ids.ndim == 0 or table.ndim != 2 or not len(table):
        needs = "x with at least one axis and W of shape (words, features)"
        raise invalid("embed_id", needs, describe(x=ids, W=table))
    xp, ids = get_array_module(table), ids.astype(np.int64)
    bad = check_labels("embed_id", ids, len(table), ignore_label, "rows of W")
    ignored = None if ignore_label is None else ids == ignore_label
    masks = [(mask, value) for mask, value in [(ignored, 0), (bad, math.nan)] if mask is not None]
    for mask, _ in masks:
        ids *= ~mask
    y = GetItem((ids,))(W)
    for mask, value in masks:
        y = Where(mask[..., None])(xp.full((), value, table.dtype), y)
    return y
