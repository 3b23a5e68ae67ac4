"""The linear-chain conditional random field, as a layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from chainerlite import functions
from chainerlite._autograd import Operand, Parameter, Variable, as_array
from chainerlite._errors import invalid
from chainerlite.backend._arrays import Array
from chainerlite.link._link import Link
from chainerlite.links._n_step import argsort_list_descent


def _steps(sequences: Sequence[Operand], order: list[int]) -> Sequence[Variable]:
    return functions.transpose_sequence([sequences[i] for i in order])


class CRF1d(Link):
    """`F.crf1d` with its transition scores ``cost`` (n_label, n_label), which start at 0.

    The inputs have an item for each step. With ``transpose=True`` they have one for each
    sequence, in any order. Losses and scores then come longest sequence first, as in Chainer.
    """

    def __init__(self, n_label: int, initial_cost: Any = None) -> None:
        super().__init__()
        with self.init_scope():
            self.cost = Parameter(0 if initial_cost is None else initial_cost, (n_label, n_label))

    def forward(
        self,
        xs: Sequence[Operand],
        ys: Sequence[Operand],
        reduce: str = "mean",
        transpose: bool = False,
    ) -> Variable:
        if transpose:
            needed, got = [len(x) for x in xs], [len(y) for y in ys]
            if got != needed:
                raise invalid("crf1d", f"ys of lengths {needed}, as xs have", str(got))
            order = argsort_list_descent(xs).tolist()
            xs, ys = _steps(xs, order), _steps(ys, order)
        return functions.crf1d(self.cost, xs, ys, reduce)

    def argmax(
        self, xs: Sequence[Operand], transpose: bool = False
    ) -> tuple[Variable, list[Array]]:
        """Returns the best score of each sequence, and the labels in the form and order of xs."""
        if not transpose:
            return functions.argmax_crf1d(self.cost, xs)
        order = argsort_list_descent(xs).tolist()
        score, steps = functions.argmax_crf1d(self.cost, _steps(xs, order))
        paths = dict(zip(order, map(as_array, functions.transpose_sequence(steps)), strict=False))
        return score, [paths.get(i, steps[0][:0]) for i in range(len(xs))]
