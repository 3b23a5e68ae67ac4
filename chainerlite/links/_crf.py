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
    """A linear-chain conditional random field, which labels every step of a sequence.

    A path of labels scores the sum over its steps of ``x[label] + cost[label before, label]``,
    where ``x`` holds your model's scores for that step. Calling the link gives the loss of the
    right paths, and `argmax` finds the best ones.

    Args:
        n_label: The number of different labels.
        initial_cost: The initializer of ``cost``, by default 0.

    Attributes:
        cost: The scores of the transitions, (n_label, n_label). Higher means more likely.

    >>> crf = L.CRF1d(2)
    >>> xs = [np.array([[2, 0], [0, 2], [0, 2]], np.float32), np.array([[0, 2]], np.float32)]
    >>> scores, paths = crf.argmax(xs, transpose=True)
    >>> [path.tolist() for path in paths]
    [[0, 1, 1], [1]]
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
        """Returns the negative log-likelihood of the right labels, by `F.crf1d`.

        Args:
            xs: For each step, the scores (n, n_label) of the n sequences that reach it, which are
                sorted longest first.
            ys: For each step, the right labels (n,).
            reduce: "mean" for the mean over the sequences, or "no" for the loss of each, (N,).
            transpose: Take ``xs`` and ``ys`` with an item for each sequence instead, of shapes
                (length, n_label) and (length,), in any order. The losses of ``reduce="no"`` still
                come longest sequence first, as in Chainer.
        """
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
        """Finds the best path of labels for each sequence, by Viterbi's algorithm.

        ``xs`` and ``transpose`` are as in `forward`.

        Returns:
            The score of each best path, (N,), longest sequence first, and a list of arrays of
                labels in the form and order of ``xs``.
        """
        if not transpose:
            return functions.argmax_crf1d(self.cost, xs)
        order = argsort_list_descent(xs).tolist()
        score, steps = functions.argmax_crf1d(self.cost, _steps(xs, order))
        paths = dict(zip(order, map(as_array, functions.transpose_sequence(steps)), strict=False))
        return score, [paths.get(i, steps[0][:0]) for i in range(len(xs))]
