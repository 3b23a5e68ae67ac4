"""The linear-chain conditional random field: its loss, and its best labelling."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from chainerlite._autograd import Derived, Operand, Variable
from chainerlite._autograd.indexing import INPUT, Concat, GetItem, PutItem, SplitAxis
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import as_dtype, as_wide, reshape
from chainerlite._autograd.variable import handed_out
from chainerlite._errors import describe, expect_choice, expect_floats, expect_labels, invalid
from chainerlite._kernels.packing import Layout
from chainerlite._kernels.ranges import finite_peak
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.functions._arrays.joining import joinable
from chainerlite.functions._labels import check_labels, nan_where
from chainerlite.functions._losses.common import mean_loss
from chainerlite.functions._mathematics import reduction
from chainerlite.utils._lengths import first_rise


def _batch_sizes(call: str, cost: Operand, xs: Sequence[Operand]) -> np.ndarray:
    """Checks the scores, and returns the number of sequences in each step."""
    table, *steps = operands(call, cost, *xs)
    for i, x in enumerate(steps):
        named = {"cost": table, f"xs[{i}]": x}
        expect_floats(call, **named)
        if x.ndim != 2 or table.shape != (x.shape[1],) * 2 or not table.size:
            raise invalid(call, "cost (labels, labels) and xs (batch, labels)", describe(**named))
    sizes = np.array([len(x) for x in steps], np.int64)
    if rise := first_rise(sizes):
        raise invalid(call, "batch sizes that never rise", rise, "put the longest sequence first")
    return sizes


def _peak(xp: ArrayModule, x: Array, axes: tuple[int, ...]) -> Array:
    return finite_peak(x, axes)


def _centered(cost: Operand, xs: Sequence[Operand]) -> tuple[Variable, Sequence[Variable]]:
    """Widens the scores, and lowers them so that the best of each step and of ``cost`` is 0.

    That changes all the paths of a sequence alike, and keeps an offset from taking their digits.
    """
    cost, rows = as_wide(cost), as_wide(Concat(0)(*xs))
    rows, cost = rows - Derived(_peak, axes=(1,))(rows), cost - Derived(_peak, axes=(0, 1))(cost)
    return cost, SplitAxis([len(x) for x in xs], 0)(rows)


def _log_partition(cost: Variable, xs: Sequence[Variable]) -> Variable:
    """Returns for each sequence the ``logsumexp`` of the scores of all its paths."""
    reached, ended = xs[0], []
    for x in xs[1:]:
        if len(x) < len(reached):
            reached, rest = SplitAxis([len(x), len(reached) - len(x)], 0)(reached)
            ended.append(rest)
        reached = reduction.logsumexp(reshape(reached, (*x.shape, 1)) + cost, 1) + x
    return reduction.logsumexp(Concat(0)(reached, *ended[::-1]) if ended else reached, 1)


def _viterbi(xp: ArrayModule, cost: Array, reached: Array, *xs: Array) -> tuple[Array, ...]:
    """Returns for each step the labels of the best paths."""
    steps = []
    for x in xs:
        scores = reached[: len(x), :, None] + cost
        steps.append((scores.argmax(1), reached[len(x) :].argmax(1)))
        reached = scores.max(1) + x
    path = [reached.argmax(1)]
    for pointers, last in steps[::-1]:
        path.append(xp.concatenate([pointers[xp.arange(len(pointers)), path[-1]], last]))
    return tuple(labels.astype(np.int32) for labels in path[::-1])


def _packed_labels(xp: ArrayModule, cost: Array, *ys: Array) -> tuple[Array, Array]:
    """Returns labels that are safe to index with, and 0 for each, or NaN if it was bad."""
    labels = xp.concatenate(ys).astype(np.int64)
    bad = check_labels("crf1d", labels, len(cost))
    marks = nan_where(bad, xp.zeros(len(labels), cost.dtype))
    return labels if bad is None else labels * ~bad, marks


def _path_score(
    cost: Variable, xs: Sequence[Variable], ys: Sequence[Operand], layout: Layout
) -> Variable:
    """Returns each sequence's score along the labels."""
    (step, place), later = layout.coordinates, slice(layout.batch, None)
    labels, marks = Derived(_packed_labels)(cost, *ys)
    emitted = GetItem((INPUT, INPUT))(Concat(0)(*xs), np.arange(len(labels)), labels) + marks
    moved = cost[labels[layout.offsets[step[later] - 1] + place[later]], labels[later]]
    owners = np.concatenate([place, place[later]])
    return PutItem((INPUT,), (layout.batch,))(Concat(0)(emitted, moved), owners)


def crf1d(
    cost: Operand, xs: Iterable[Operand], ys: Iterable[Operand], reduce: str = "mean"
) -> Variable:
    """The negative log-likelihood of label sequences under a conditional random field.

    A path gives one of K labels to each step. Its score is the sum of ``xs[t][label]`` and of
    ``cost[label before, label]`` along it. The loss of a sequence is the `logsumexp` of the scores
    of all paths, minus the score of the right one (Lafferty et al., 2001).

    Args:
        cost: The scores of transitions, (K, K). Despite the name, higher means likelier.
        xs: For each step, the scores (N, K) of the N sequences that reach it, longest first.
            `transpose_sequence` makes these from a list of sequences.
        ys: For each step, the right labels, (N,).
        reduce: "mean" for a scalar, or "no" for the loss of each sequence.
    """
    call = "crf1d"
    expect_choice(call, "reduce", reduce, "mean", "no")
    xs = joinable(call, xs)
    sizes = _batch_sizes(call, cost, xs)
    table, *labels = operands(call, cost, *(ys := tuple(ys)))
    for y in labels:
        expect_labels(call, y)
    needed, got = [(n,) for n in sizes.tolist()], [y.shape for y in labels]
    if got != needed:
        raise invalid(call, f"ys of shapes {needed}, a label for each row of xs", str(got))
    with np.errstate(over="ignore"):  # a sum of very low scores is as good as -inf
        cost, xs = _centered(cost, xs)
        score = _path_score(cost, xs, ys, Layout(sizes, int(sizes[0])))
        loss = _log_partition(cost, xs) - score
    return mean_loss(loss, table.dtype) if reduce == "mean" else as_dtype(loss, table.dtype)


def argmax_crf1d(cost: Operand, xs: Iterable[Operand]) -> tuple[Variable, list[Array]]:
    """Finds the best labels under a conditional random field, by Viterbi's algorithm.

    Args:
        cost: The scores of transitions, (K, K), as in `crf1d`.
        xs: For each step, the scores (N, K) of the N sequences that reach it, longest first.

    Returns:
        A Variable with the score of each sequence's best path, and a list with an int32 array of
        labels (N,) for each step.
    """
    xs = joinable("argmax_crf1d", xs)
    layout = Layout(_batch_sizes("argmax_crf1d", cost, xs), len(xs[0]))
    with np.errstate(over="ignore"):
        moves, steps = _centered(cost, xs)
        path = Derived(_viterbi)(moves, *steps)
    score = _path_score(as_wide(cost), list(map(as_wide, xs)), path, layout)
    return as_dtype(score, cost.dtype), list(map(handed_out, path))
