"""The losses that tell the right word from a few drawn at random."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite._autograd import Derived, Operand, Variable
from chainerlite._autograd.indexing import get_item
from chainerlite._autograd.masking import Masked
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import as_dtype, as_wide
from chainerlite._autograd.summation import sum
from chainerlite._autograd.variable import handed_out
from chainerlite._errors import (
    describe,
    expect_choice,
    expect_count,
    expect_floats,
    expect_labels,
    invalid,
)
from chainerlite.backend._arrays import Array, ArrayModule, Shape
from chainerlite.functions._activations.fixed import log_softmax, softplus
from chainerlite.functions._arrays.joining import Where
from chainerlite.functions._labels import check_labels, nan_where
from chainerlite.functions._losses.margin import reduced
from chainerlite.functions._mathematics.elementwise import exp, log1p
from chainerlite.functions._mathematics.reduction import logsumexp

_CALL = "negative_sampling"


def _samples(xp: ArrayModule, t: Array, sampler: Callable[[Shape], Array], size: int) -> Array:
    """Returns one more draw for each label than it needs, as Chainer makes."""
    _, samples = operands(_CALL, t, sampler(shape := (len(t), size + 1)))
    if samples.shape != shape or samples.dtype.kind != "i":
        needs = f"a sampler that returns signed integers of shape {shape}"
        raise invalid(_CALL, needs, describe(samples=samples))
    return samples


def _words(xp: ArrayModule, x: Array, t: Array, drawn: Array, count: int) -> tuple[Array, ...]:
    """Returns each label with its draws, the same as safe indexes, their signs, and which count."""
    samples, used = drawn.astype(np.int64), t != -1
    samples[:, 0] = t
    bad = check_labels(_CALL, words := samples * used[:, None], count, what="rows of W")
    signs = nan_where(bad, (1 - 2 * (xp.arange(samples.shape[1]) == 0)).astype(x.dtype))
    return samples.astype(drawn.dtype), words if bad is None else words * ~bad, signs, used


def negative_sampling(
    x: Operand,
    t: Operand,
    W: Operand,
    sampler: Callable[[Shape], Array],
    sample_size: int,
    reduce: str = "sum",
    *,
    return_samples: bool = False,
) -> Variable | tuple[Variable, Array]:
    """The loss of word2vec, which tells the right word from random ones (Mikolov et al., 2013).

    For each row it is ``softplus(-x @ W[t])``, plus ``softplus(x @ W[word])`` for each drawn word.
    That takes the place of a softmax over the whole vocabulary.

    Args:
        x: The vectors of the contexts, (N, D).
        t: The right words, (N,). A row with -1 is ignored.
        W: A vector for each word, (words, D).
        sampler: A function that takes a shape, and returns random words in that shape. They are
            signed integers on the device of ``x``.
        sample_size: The number of words to draw for each row.
        reduce: "sum" for a scalar, or "no" for the loss of each row, (N,).
        return_samples: Whether to return the pair ``(loss, words)``. The words are an array
            (N, 1 + sample_size), with ``t`` in column 0.
    """
    expect_choice(_CALL, "reduce", reduce, "sum", "no")
    rows, labels, table = operands(_CALL, x, t, W)
    expect_floats(_CALL, x=rows, W=table)
    expect_labels(_CALL, labels)
    if rows.ndim != 2 or labels.shape != rows.shape[:1] or table.shape[1:] != rows.shape[1:]:
        needs = "x (batch, size), t (batch,) and W (words, size)"
        raise invalid(_CALL, needs, describe(x=rows, t=labels, W=table))
    size, x = expect_count(_CALL, "sample_size", sample_size, 0), as_wide(x)
    drawn = Derived(_samples, has_effect=True, sampler=sampler, size=size)(t)
    samples, words, signs, used = Derived(_words, count=len(table))(x, t, drawn)
    scores = (as_wide(get_item(W, words)) @ Masked()(x, used[:, None])[:, :, None])[:, :, 0]
    loss = Masked()(sum(softplus(scores * signs), 1), used)
    loss = as_dtype(sum(loss) if reduce == "sum" else loss, rows.dtype)
    return (loss, handed_out(samples)) if return_samples else loss


def _candidates(xp: ArrayModule, x: Array, t: Array, samples: Array, count: int) -> Any:
    """Returns each label with its samples as safe indexes, and 0, or NaN for a bad one."""
    words = xp.concatenate([t.astype(np.int64)[:, None], samples.astype(np.int64)], 1)
    bad = check_labels("black_out", words, count, what="rows of W")
    return words if bad is None else words * ~bad, nan_where(bad, xp.zeros(words.shape, x.dtype))


def _leader(xp: ArrayModule, scores: Array) -> tuple[Array, Array]:
    is_first = xp.arange(scores.shape[1]) == scores.argmax(1)[:, None]
    return is_first, xp.where(is_first, -np.inf, 0).astype(scores.dtype)


def black_out(
    x: Operand, t: Operand, W: Operand, samples: Operand, reduce: str = "mean"
) -> Variable:
    """The BlackOut loss, which approximates a softmax over many words (Ji et al., 2016).

    For each row it is ``-log(p[t]) - sum(log(1 - p[samples]))``, where ``p`` is the softmax of the
    scores ``x @ W[word]`` over the right word and the samples alone.

    Args:
        x: The vectors of the contexts, (N, D).
        t: The right words, (N,).
        W: A vector for each word, (words, D).
        samples: S wrong words for each row, (N, S).
        reduce: "mean" for a scalar, or "no" for the loss of each row, (N,).
    """
    call = "black_out"
    expect_choice(call, "reduce", reduce, "mean", "no")
    rows, labels, table, drawn = operands(call, x, t, W, samples)
    expect_floats(call, x=rows, W=table)
    for each in labels, drawn:
        expect_labels(call, each)
    is_batch = rows.ndim == drawn.ndim == 2 and labels.shape == rows.shape[:1] == drawn.shape[:1]
    if not is_batch or table.shape[1:] != rows.shape[1:]:
        needs = "x (batch, size), t (batch,), W (words, size) and samples (batch, count)"
        raise invalid(call, needs, describe(x=rows, t=labels, W=table, samples=drawn))
    words, marks = Derived(_candidates, count=len(table))(x := as_wide(x), t, samples)
    log_p = log_softmax((as_wide(get_item(W, words)) @ x[:, :, None])[:, :, 0] + marks)
    # 1 - p would round to 0 for the likeliest word, so there it is the sum of the others.
    is_first, hiding = Derived(_leader)(log_p)
    others = log_p + hiding
    log_q = Where()(logsumexp(others, 1)[:, None], log1p(-exp(others)), is_first)
    return reduced(-log_p[:, 0] - sum(log_q[:, 1:], 1), reduce, rows)
