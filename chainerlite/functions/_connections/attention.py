"""Attention (Vaswani et al., 2017)."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.arithmetic import matmul
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import as_dtype, as_wide
from chainerlite._autograd.summation import broadcasts
from chainerlite._errors import describe, expect_floats, invalid
from chainerlite._kernels.ranges import masked
from chainerlite._kernels.softmax import softmax
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.functions._activations.fixed import Softmax
from chainerlite.functions._noise import dropout


class MaskedSoftmax(Softmax):
    """Softmax of what all the masks keep. A row with nothing above minus infinity is all 0."""

    differentiable = 1

    def __init__(self, axis: int, is_causal: bool) -> None:
        super().__init__((axis,))
        self.is_causal = is_causal

    def compute(self, xp: ArrayModule, x: Array, *masks: Array) -> Array:
        if self.is_causal:
            masks += (xp.arange(x.shape[-2])[:, None] >= xp.arange(x.shape[-1]),)
        if masks:
            x = xp.where(functools.reduce(operator.and_, masks), x, x.dtype.type(-np.inf))
        return masked(softmax(x, self.axis), x.max(-1, keepdims=True) != -np.inf)


def scaled_dot_product_attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Variable:
    """Gives each query an average of the values, weighted by how well their keys match it.

    It is ``softmax(query @ key.T * scale) @ value`` over the last two axes (Vaswani et al., 2017).
    The leading axes, such as batch and heads, broadcast. The result is (..., L, V), with zeros for
    a query that may see no key.

    Args:
        query: L queries, (..., L, E).
        key: S keys, (..., S, E).
        value: A value for each key, (..., S, V).
        attn_mask: A mask that broadcasts to (..., L, S). Booleans are True where a query may see a
            key. Floats are added to the scores, and get a gradient.
        dropout_p: The ratio of `dropout` on the weights, while ``config.train`` is on.
        is_causal: Whether query i sees only the keys up to i. It combines with a mask.
        scale: The factor of the scores. None means ``1 / sqrt(E)``.

    >>> query, key, value = np.ones((8, 2, 5, 16)), np.ones((8, 2, 7, 16)), np.ones((8, 2, 7, 4))
    >>> F.scaled_dot_product_attention(query, key, value).shape
    (8, 2, 5, 4)
    """
    call, masks = "scaled_dot_product_attention", {"attn_mask": attn_mask}
    return attend(call, query, key, value, masks, dropout_p, is_causal, scale)


def attend(
    call: str,
    query: Operand,
    key: Operand,
    value: Operand,
    masks: dict[str, Any],
    ratio: float,
    is_causal: bool,
    scale: float | None = None,
) -> Variable:
    """``masks`` has each by the name of its argument, or None."""
    q, k, v = operands(call, query, key, value)
    expect_floats(call, query=q, key=k, value=v)
    if not _are_aligned(q, k, v):
        needs = "query (..., L, E), key (..., S, E) and value (..., S, V), with S and E above 0"
        raise invalid(call, needs, describe(query=q, key=k, value=v))
    factor = 1 / math.sqrt(q.shape[-1]) if scale is None else float(scale)
    scores, kept = matmul(as_wide(query) * factor, as_wide(key), transb=True), []
    masks = {name: mask for name, mask in masks.items() if mask is not None}
    for name, mask in masks.items():
        _, array = operands(call, query, mask)
        if array.dtype.kind not in "bf":
            cure = "convert zeros and ones with astype(bool)"
            raise invalid(call, f"a boolean or float {name}", describe(**{name: array}), cure)
        if not broadcasts(array.shape, scores.shape):
            needs = f"{name} to broadcast to the scores {scores.shape}"
            raise invalid(call, needs, describe(**{name: array}))
        if array.dtype.kind == "b":
            kept.append(mask)
        else:
            scores = scores + as_dtype(mask, scores.dtype)
    last = scores.ndim - 1
    op = MaskedSoftmax(last, bool(is_causal)) if masks or is_causal else Softmax((last,))
    weights = op(scores, *kept)
    return as_dtype(matmul(dropout(weights, ratio) if ratio else weights, as_wide(value)), q.dtype)


def _are_aligned(q: Array, k: Array, v: Array) -> bool:
    try:
        np.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])
        return min(q.ndim, v.ndim) > 1 and k.shape[-2:] == (v.shape[-2] or -1, q.shape[-1] or -1)
    except ValueError:
        return False
