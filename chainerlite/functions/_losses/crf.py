"""The linear-chain conditional random field: its loss, and its best labelling."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from chainerlite._autograd import Operand, Variable, as_array, as_variable, no_backprop_mode
from chainerlite._autograd.indexing import Concat, GetItem, PutItem, SplitAxis
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import as_dtype, as_wide, reshape
from chainerlite._errors import (
    describe,
    expect_choice,
    expect_floats,
    expect_labels,
    invalid,
)
from chainerlite._kernels.packing import Layout
from chainerlite._kernels.ranges import finite_peak
from chainerlite.backend._arrays import Array, get_array_module, on_its_device
from chainerlite.functions._arrays.joining import joinable
from chainerlite.functions._labels import check_labels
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


def _centered(cost: Operand, xs: Sequence[Operand]) -> tuple[Variable, Sequence[Variable]]:
    """Widens the scores, and lowers them so that the best of each step and of ``cost`` is 0.

    That changes all the paths of a sequence alike, and keeps an offset from taking their digits.
    """
    cost, rows = as_wide(cost), as_wide(Concat(0)(*xs))
    rows = rows - finite_peak(rows.array, (1,))
    return cost - finite_peak(cost.array, (0, 1)), SplitAxis([len(x) for x in xs], 0)(rows)


def _sweep(
    cost: Operand, xs: Sequence[Operand], combine: Callable[[Variable], Variable]
) -> Variable:
    """Returns for each sequence and last label what ``combine`` makes of all paths to there.

    It gets the scores of a step as (sequence, label before, label), and removes the middle axis.
    """
    cost, reached, ended = as_variable(cost), as_variable(xs[0]), []
    for x in xs[1:]:
        if len(x) < len(reached):
            reached, rest = SplitAxis([len(x), len(reached) - len(x)], 0)(reached)
            ended.append(rest)
        reached = combine(reshape(reached, (*x.shape, 1)) + cost) + x
    return Concat(0)(reached, *ended[::-1]) if ended else reached


def _path_score(cost: Operand, xs: Sequence[Operand], labels: Array, layout: Layout) -> Variable:
    """Returns each sequence's score along the labels, which are packed as the steps are."""
    xp, (step, place) = get_array_module(labels), layout.coordinates
    bad = check_labels("crf1d", labels, len(cost))
    if bad is not None:
        labels = labels * ~bad
    emitted = GetItem((xp.arange(len(labels)), labels))(Concat(0)(*xs))
    if bad is not None:
        emitted += xp.where(bad, np.nan, 0)
    later = slice(layout.batch, None)
    before = xp.asarray(layout.offsets[step[later] - 1] + place[later])
    moved = GetItem((labels[before], labels[later]))(cost)
    owners = np.concatenate([place, place[later]])
    return PutItem((xp.asarray(owners),), (layout.batch,))(Concat(0)(emitted, moved))


@on_its_device
def crf1d(
    cost: Operand, xs: Iterable[Operand], ys: Iterable[Operand], reduce: str = "mean"
) -> Variable:
    """The negative log-likelihood of label sequences under a linear-chain CRF.

    A path scores the sum of ``xs[t][label]`` and of ``cost[label before, label]``.

    Args:
        cost: The scores of transitions, (K, K).
        xs: For each step, the scores (N, K) of the N sequences that reach it, longest first.
            `transpose_sequence` makes these from a list of sequences.
        ys: For each step, the right labels (N,).
        reduce: "mean", or "no" for a loss for each sequence.
    """
    call = "crf1d"
    expect_choice(call, "reduce", reduce, "mean", "no")
    xs = joinable(call, xs)
    sizes = _batch_sizes(call, cost, xs)
    table, *labels = operands(call, cost, *ys)
    for y in labels:
        expect_labels(call, y)
    needed, got = [(n,) for n in sizes.tolist()], [y.shape for y in labels]
    if got != needed:
        raise invalid(call, f"ys of shapes {needed}, a label for each row of xs", str(got))
    packed = get_array_module(table).concatenate(labels).astype(np.int64)
    with np.errstate(over="ignore"):  # a sum of very low scores is as good as -inf
        cost, xs = _centered(cost, xs)
        score = _path_score(cost, xs, packed, Layout(sizes, int(sizes[0])))
        totals = _sweep(cost, xs, lambda scores: reduction.logsumexp(scores, 1))
    loss = reduction.logsumexp(totals, 1) - score
    return mean_loss(loss, table.dtype) if reduce == "mean" else as_dtype(loss, table.dtype)


@on_its_device
def argmax_crf1d(cost: Operand, xs: Iterable[Operand]) -> tuple[Variable, list[Array]]:
    """Finds the best labels for the inputs of `crf1d`, by Viterbi's algorithm.

    Returns:
        The best score of each sequence, and for each step an int32 array of labels.
    """
    xs = joinable("argmax_crf1d", xs)
    layout = Layout(_batch_sizes("argmax_crf1d", cost, xs), len(xs[0]))
    xp, sizes, pointers = get_array_module(cost), layout.batch_sizes.tolist(), []

    def best(scores: Variable) -> Variable:
        pointers.append(as_array(scores).argmax(1))
        return reduction.max(scores, 1)

    with np.errstate(over="ignore"), no_backprop_mode():
        best(_sweep(*_centered(cost, xs), best))
    last = pointers.pop()
    path = [last[: sizes.pop()]]
    while pointers:
        going_on = len(path[-1])
        before = pointers.pop()[xp.arange(going_on), path[-1]]
        path.append(xp.concatenate([before, last[going_on : sizes.pop()]]))
    score = _path_score(as_wide(cost), list(map(as_wide, xs)), xp.concatenate(path[::-1]), layout)
    return as_dtype(score, cost.dtype), [labels.astype(np.int32) for labels in path[::-1]]
