"""LSTMs that join the states of a node's children (Tai et al., 2015)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from chainerlite import functions as F
from chainerlite._autograd import Operand, Variable
from chainerlite._errors import expect_count
from chainerlite.link._chain import Chain
from chainerlite.links._linear import Linear


class _TreeLSTM(Chain):
    def __init__(self, in_size: int | None, out_size: int, gates: int) -> None:
        super().__init__()
        self.in_size, self.state_size = in_size, out_size
        with self.init_scope():
            self.W_x = Linear(in_size, gates * out_size)

    def _unpacked(self, inputs: Sequence[Any]) -> tuple[list[Any], Sequence[Any], Variable]:
        """Returns the cells with zeros for None, the outputs, and the gates' share of x."""
        call, (*states, x) = type(self).__name__, inputs
        if len(states) % 2:
            raise ValueError(
                f"{call}: needs each child's c, each child's h and x, got {len(inputs)}"
            )
        if (like := next((each for each in inputs if each is not None), None)) is None:
            raise ValueError(f"{call}: needs at least one input that is not None")

        def or_zeros(given: Operand | None, size: Any) -> Operand:
            if given is None and size is None:
                raise ValueError(f"{call}: needs an x to take its in_size from, got None")
            return (
                self._location._full((len(like), size), 0, like.dtype) if given is None else given
            )

        count, W = len(states) // 2, self.W_x.W
        cells = [or_zeros(c, self.state_size) for c in states[:count]]
        x = or_zeros(x, W.shape[1] if W.is_initialized else None)
        return cells, states[count:], self.W_x(x)


class ChildSumTreeLSTM(_TreeLSTM):
    """A Tree-LSTM for any number of children in no order.

    The gates a, i and o of `F.tree_lstm` see the sum of the children's outputs, and each child's
    forget gate sees its own. An input has ``in_size`` features, and a state ``out_size``.
    """

    def __init__(self, in_size: int | None, out_size: int) -> None:
        super().__init__(in_size, out_size, 4)
        with self.init_scope():
            self.W_h_aio = Linear(out_size, 3 * out_size, nobias=True)
            self.W_h_f = Linear(out_size, out_size, nobias=True)

    def forward(self, *cshsx: Operand | None) -> tuple[Variable, Variable]:
        """Returns ``(c, h)``. ``cshsx`` is each child's c, each child's h, and x. None is zeros."""
        cells, outputs, gates = self._unpacked(cshsx)
        aio, f = F.split_axis(gates, [3 * self.state_size], 1)
        if not cells:
            a, i, o = F.split_axis(aio, 3, 1)
            return (c := F.tanh(a) * F.sigmoid(i)), F.sigmoid(o) * F.tanh(c)
        if given := [h for h in outputs if h is not None]:
            aio = aio + self.W_h_aio(F.add(*given))
        forgetting = [f if h is None else f + self.W_h_f(h) for h in outputs]
        return F.tree_lstm(*cells, F.concat([aio, *forgetting]))


class NaryTreeLSTM(_TreeLSTM):
    """A Tree-LSTM for ``n_ary`` children in order, with a layer ``W_h1``, ``W_h2``, ... for each.

    Every gate of `F.tree_lstm` sees every child. An input has ``in_size`` features, and a state
    ``out_size``.
    """

    def __init__(self, in_size: int | None, out_size: int, n_ary: int = 2) -> None:
        super().__init__(in_size, out_size, 3 + expect_count("NaryTreeLSTM", "n_ary", n_ary))
        self.n_ary = n_ary
        for i in range(1, n_ary + 1):
            self.add_link(f"W_h{i}", Linear(out_size, (3 + n_ary) * out_size, nobias=True))

    def forward(self, *cshsx: Operand | None) -> tuple[Variable, Variable]:
        """Returns ``(c, h)``. ``cshsx`` is each child's c, each child's h, and x. None is zeros."""
        if len(cshsx) != 2 * self.n_ary + 1:
            raise ValueError(f"NaryTreeLSTM: needs {2 * self.n_ary + 1} inputs, got {len(cshsx)}")
        cells, outputs, gates = self._unpacked(cshsx)
        shares = [self[f"W_h{i}"](h) for i, h in enumerate(outputs, 1) if h is not None]
        return F.tree_lstm(*cells, F.add(gates, *shares))
