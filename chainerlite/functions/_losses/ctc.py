"""The loss of a sequence of labels whose places in the input are not known."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from chainerlite._autograd import Derived, Operand, Variable
from chainerlite._autograd.indexing import Concat, Stack, separate
from chainerlite._autograd.masking import Masked
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import as_wide
from chainerlite._errors import describe, expect_choice, expect_floats, expect_labels, invalid
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module
from chainerlite.backend._devices import get_device_from_array
from chainerlite.functions._activations.fixed import log_softmax
from chainerlite.functions._arrays.joining import Where
from chainerlite.functions._labels import check_labels, nan_where
from chainerlite.functions._losses.margin import reduced
from chainerlite.functions._mathematics.reduction import logsumexp

_CALL = "connectionist_temporal_classification"


def _lattice(
    xp: ArrayModule, x: Array, t: Array, steps: Array, length: Array, blank: int
) -> tuple[Array, ...]:
    """The states are the labels with a blank around each.

    Returns their symbols, the log-weights of skipping to each and of ending in each, and which
    steps each sequence has.
    """
    steps, length = steps.astype(np.int64), length.astype(np.int64)
    labels = xp.where(xp.arange(t.shape[1]) < length[:, None], t.astype(np.int64), blank)
    bad = check_labels(_CALL, labels, x.shape[2])
    for name, sizes, most in ("input_length", steps, len(x)), ("label_length", length, t.shape[1]):
        wrong = (sizes < 0) | (sizes > most)
        if bad is not None:
            bad = bad.any(1, keepdims=True) | wrong[:, None]
        elif wrong.any():
            raise ValueError(f"{_CALL}: needs {name} from 0 to {most}, got {int(sizes[wrong][0])}")
    symbols = xp.full((len(t), 2 * t.shape[1] + 1), blank)
    symbols[:, 1::2] = labels if bad is None else labels * ~bad
    left = 2 * length[:, None] - xp.arange(symbols.shape[1])
    skips, ends = (
        xp.where(allowed, 0, -np.inf).astype(x.dtype)
        for allowed in (symbols != xp.roll(symbols, 2, 1), (left == 0) | (left == 1))
    )
    return symbols, skips, nan_where(bad, ends), (xp.arange(len(x))[:, None] < steps)[:, :, None]


def connectionist_temporal_classification(
    x: Sequence[Operand],
    t: Operand,
    blank_symbol: int,
    input_length: Operand | None = None,
    label_length: Operand | None = None,
    reduce: str = "mean",
) -> Variable:
    """The CTC loss, for labels whose places in the input are not known (Graves et al., 2006).

    It is minus the logarithm of the total probability of all paths that spell ``t``. A path has a
    symbol for each step, and spells what is left once repeats are merged and blanks dropped. A
    sequence that is too short for its labels has an infinite loss, and no gradient.

    Args:
        x: A list with the scores (N, symbols) of each step, before the softmax.
        t: The integer labels, (N, L). What follows a sequence's ``label_length`` is not read.
        blank_symbol: The number of the symbol that stands for no label.
        input_length: The number of steps of each sequence, (N,). None means all of them.
        label_length: The number of labels of each sequence, (N,). None means L.
        reduce: "mean" for the mean over the sequences, or "no" for the loss of each, (N,).
    """
    expect_choice(_CALL, "reduce", reduce, "mean", "no")
    if not isinstance(x, Sequence) or not x:
        raise TypeError(f"{_CALL}: needs a list with the scores of each step, got {x!r:.60}")
    if not isinstance(blank_symbol, int | np.integer):
        raise TypeError(f"{_CALL}: blank_symbol must be an integer, got {blank_symbol!r}")
    lengths = [each for each in (input_length, label_length) if each is not None]
    first = operands(_CALL, *x, t, *lengths)[0]
    for step in x:
        expect_floats(_CALL, first=first, step=step)
        if step.ndim != 2 or step.shape != first.shape:
            raise invalid(
                _CALL, "steps of one shape (N, symbols)", describe(first=first, step=step)
            )
    for each in t, *lengths:
        expect_labels(_CALL, each)
    if t.ndim != 2 or {t.shape[:1], *(each.shape for each in lengths)} != {first.shape[:1]}:
        got = describe(x=first, t=t, input_length=input_length, label_length=label_length)
        raise invalid(_CALL, "t (N, labels), and lengths (N,)", got)
    if not 0 <= blank_symbol < first.shape[1]:
        raise ValueError(f"{_CALL}: needs a blank below {first.shape[1]}, got {blank_symbol}")
    xp, batch, scores = get_array_module(first), len(first), as_wide(Stack(0)(*x))
    with get_device_from_array(first).create_context():
        steps = xp.full(batch, len(x)) if input_length is None else input_length
        length = xp.full(batch, t.shape[1]) if label_length is None else label_length
        never = xp.full((batch, 2), -np.inf, scores.dtype)
        alpha = xp.full((batch, 2 * t.shape[1] + 1), -np.inf, scores.dtype)
        alpha[:, 0], rows = 0, xp.arange(batch)[:, None]
    symbols, skips, ends, running = Derived(_lattice, blank=blank_symbol)(scores, t, steps, length)
    emissions = log_softmax(Masked()(scores, running), 2)[:, rows, symbols]
    for emission, is_running in zip(separate(emissions), separate(running), strict=True):
        before = Concat(1)(never, alpha)
        arriving = logsumexp(Stack(0)(alpha, before[:, 1:-1], before[:, :-2] + skips), 0)
        alpha = Where()(arriving + emission, alpha, is_running)
    return reduced(-logsumexp(alpha + ends, 1), reduce, first)
