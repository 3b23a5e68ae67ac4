"""The loss that tells the right word from a few drawn at random."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite._autograd import Operand
from chainerlite._autograd.indexing import GetItem
from chainerlite._autograd.masking import Masked
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import as_dtype, as_wide
from chainerlite._autograd.summation import sum
from chainerlite._errors import (
    describe,
    expect_choice,
    expect_count,
    expect_floats,
    expect_labels,
    invalid,
)
from chainerlite.backend._arrays import Array, Shape, get_array_module, on_its_device
from chainerlite.functions._activations.fixed import softplus
from chainerlite.functions._labels import check_labels

_CALL = "negative_sampling"


def _drawn(
    sampler: Callable[[Shape], Array], labels: Array, sample_size: int
) -> tuple[Array, np.dtype]:
    """Returns each label followed by its draws, and the sampler's dtype, which may be narrower.

    As in Chainer, the label replaces one more draw.
    """
    shape = len(labels), expect_count(_CALL, "sample_size", sample_size, 0) + 1
    _, samples = operands(_CALL, labels, sampler(shape))
    if samples.shape != shape or samples.dtype.kind != "i":
        needs = f"a sampler that returns signed integers of shape {shape}"
        raise invalid(_CALL, needs, describe(samples=samples))
    words = samples.astype(np.int64)
    words[:, 0] = labels
    return words, samples.dtype


@on_its_device
def negative_sampling(
    x: Operand,
    t: Operand,
    W: Operand,
    sampler: Callable[[Shape], Array],
    sample_size: int,
    reduce: str = "sum",
    *,
    return_samples: bool = False,
) -> Any:
    """``softplus(-x @ W[t])``, plus ``softplus(x @ W[word])`` for ``sample_size`` drawn words.

    Args:
        x: Vectors, (N, D).
        t: The right words, (N,). A row with -1 is ignored.
        W: A vector for each word, (words, D).
        sampler: Takes a shape and returns that many words, on the device of ``x``.
        reduce: "sum", or "no" for a loss for each row.
        return_samples: Also return the words (N, 1 + sample_size), with ``t`` in column 0.
    """
    expect_choice(_CALL, "reduce", reduce, "sum", "no")
    rows, labels, table = operands(_CALL, x, t, W)
    expect_floats(_CALL, x=rows, W=table)
    expect_labels(_CALL, labels)
    if rows.ndim != 2 or labels.shape != rows.shape[:1] or table.shape[1:] != rows.shape[1:]:
        needs = "x (batch, size), t (batch,) and W (words, size)"
        raise invalid(_CALL, needs, describe(x=rows, t=labels, W=table))
    samples, dtype = _drawn(sampler, labels, sample_size)
    xp, counted = get_array_module(rows), labels != -1
    words = samples * counted[:, None]
    bad = check_labels(_CALL, words, len(table), what="rows of W")
    vectors = GetItem((words if bad is None else words * ~bad,))(W)
    scores = (as_wide(vectors) @ Masked(counted[:, None])(as_wide(x))[:, :, None])[:, :, 0]
    signs = 1 - 2 * (xp.arange(sample_size + 1) == 0)
    losses = softplus(scores * (signs if bad is None else xp.where(bad, math.nan, signs)))
    loss = Masked(counted)(sum(losses, 1))
    loss = as_dtype(sum(loss) if reduce == "sum" else loss, rows.dtype)
    return (loss, samples.astype(dtype)) if return_samples else loss
