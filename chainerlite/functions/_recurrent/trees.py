"""One step of an LSTM over a tree, which joins the cells of a node's children."""

from __future__ import annotations

from collections.abc import Sequence

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.indexing import separate
from chainerlite._autograd.op import named_operands
from chainerlite._autograd.shaping import as_dtype, as_wide
from chainerlite._errors import describe, expect_floats, invalid
from chainerlite.functions._activations.fixed import sigmoid, tanh
from chainerlite.functions._arrays.joining import split_axis


def _expect_gates(call: str, cells: Sequence[Operand], xs: Sequence[Operand], count: int) -> None:
    given = {f"c{i}": c for i, c in enumerate(cells, 1)} | {f"x{i}": x for i, x in enumerate(xs, 1)}
    expect_floats(call, **(arrays := named_operands(call, **given)))
    shape = cells[0].shape
    wide = (*shape[:1], *[count * n for n in shape[1:2]], *shape[2:])
    if len(shape) < 2 or {c.shape for c in cells} != {shape} or {x.shape for x in xs} != {wide}:
        needs = f"cells (N, units, ...) and gates (N, {count} * units, ...)"
        raise invalid(call, needs, describe(**arrays))


def gates_of_units(x: Operand) -> tuple[Variable, ...]:
    """Returns a, i, f and o from an array in which the four of each unit lie side by side."""
    return separate(x.reshape(len(x), x.shape[1] // 4, 4, *x.shape[2:]), 2)


def slstm(
    c_prev1: Operand, c_prev2: Operand, x1: Operand, x2: Operand
) -> tuple[Variable, Variable]:
    """One step of an S-LSTM, which joins the two children of a tree's node (Zhu et al., 2015).

    With each child's gates ``a, i, f, o``::

        c = sum over both children of tanh(a) * sigmoid(i) + sigmoid(f) * c_prev
        h = sigmoid(o1 + o2) * tanh(c)

    Args:
        c_prev1, c_prev2: The cell states of the children, both (N, units, ...).
        x1, x2: Their gates, both ``(N, 4 * units, ...)``, in the order that `lstm` takes.

    Returns:
        The pair ``(c, h)``, both (N, units, ...).
    """
    _expect_gates("slstm", (c_prev1, c_prev2), (x1, x2), 4)
    (a1, i1, f1, o1), (a2, i2, f2, o2) = (gates_of_units(as_wide(x)) for x in (x1, x2))
    kept = sigmoid(f1) * as_wide(c_prev1) + sigmoid(f2) * as_wide(c_prev2)
    c = tanh(a1) * sigmoid(i1) + tanh(a2) * sigmoid(i2) + kept
    return as_dtype(c, x1.dtype), as_dtype(sigmoid(o1 + o2) * tanh(c), x1.dtype)


def tree_lstm(*inputs: Operand) -> tuple[Variable, Variable]:
    """One step of a Tree-LSTM, which joins any number of children (Tai et al., 2015).

    With a forget gate ``f`` for each child::

        c = tanh(a) * sigmoid(i) + sum over the children of sigmoid(f) * cell
        h = sigmoid(o) * tanh(c)

    Args:
        *inputs: The cell state (N, units, ...) of each of n children, and then the gates,
            ``(N, (3 + n) * units, ...)``. Those lie in blocks of ``units``, in the order
            ``a, i, o`` and then each child's ``f``.

    Returns:
        The pair ``(c, h)``, both (N, units, ...).
    """
    if len(inputs) < 2:
        raise invalid("tree_lstm", "at least one cell, and the gates", f"{len(inputs)} inputs")
    *cells, x = inputs
    _expect_gates("tree_lstm", cells, [x], 3 + len(cells))
    a, i, o, *forgetting = split_axis(as_wide(x), 3 + len(cells), 1)
    c = tanh(a) * sigmoid(i)
    for f, cell in zip(forgetting, cells, strict=True):
        c = c + sigmoid(f) * as_wide(cell)
    return as_dtype(c, x.dtype), as_dtype(sigmoid(o) * tanh(c), x.dtype)
