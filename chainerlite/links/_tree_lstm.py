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
    """A Tree-LSTM node with any number of children, in no order (Tai et al., 2015).

    ``W_x(x)`` gives the blocks ``a, i, o, f``, and ``W_h_aio`` of the sum of the children's ``h``
    is added to the first three. With a sum over the children ``k``, the node's state is::

        c = sigmoid(i) * tanh(a) + sum(sigmoid(f + W_h_f(h[k])) * c[k])
        h = sigmoid(o) * tanh(c)

    Weights start from `LeCunNormal`, and the bias of ``W_x`` at 0. The other layers have no bias.

    Args:
        in_size: The number of features of an input, or None to take it from the first one.
        out_size: The number of features of ``c`` and ``h``.

    Attributes:
        W_x: The `Linear` layer of the input, with weights ``(4 * out_size, in_size)``.
        W_h_aio: A `Linear` layer with weights ``(3 * out_size, out_size)``.
        W_h_f: A `Linear` layer with weights (out_size, out_size).

    >>> node = L.ChildSumTreeLSTM(3, 8)
    >>> c1, h1 = node(np.ones((5, 3), np.float32))  # a leaf has no children
    >>> c2, h2 = node(np.zeros((5, 3), np.float32))
    >>> c, h = node(c1, c2, h1, h2, None)  # their parent has no input
    >>> h.shape
    (5, 8)
    """

    def __init__(self, in_size: int | None, out_size: int) -> None:
        super().__init__(in_size, out_size, 4)
        with self.init_scope():
            self.W_h_aio = Linear(out_size, 3 * out_size, nobias=True)
            self.W_h_f = Linear(out_size, out_size, nobias=True)

    def forward(self, *cshsx: Operand | None) -> tuple[Variable, Variable]:
        """Returns the state ``(c, h)`` of a node, each of shape (N, out_size).

        Args:
            *cshsx: The ``c`` of each child, then the ``h`` of each child, all (N, out_size), and
                last the input ``x`` (N, in_size). None stands for zeros, but not all may be None.
        """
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
    """A Tree-LSTM node with a fixed number of children, in order (Tai et al., 2015).

    ``W_x(x) + W_h1(h[1]) + W_h2(h[2]) + ...`` gives the blocks ``a, i, o``, and a block ``f[k]``
    for each child. So every gate sees every child. With a sum over the children ``k``, the node's
    state is::

        c = sigmoid(i) * tanh(a) + sum(sigmoid(f[k]) * c[k])
        h = sigmoid(o) * tanh(c)

    Weights start from `LeCunNormal`, and the bias of ``W_x`` at 0. The other layers have no bias.

    Args:
        in_size: The number of features of an input, or None to take it from the first one.
        out_size: The number of features of ``c`` and ``h``.
        n_ary: The number of children.

    Attributes:
        W_x: The `Linear` layer of the input, with weights ``((3 + n_ary) * out_size, in_size)``.
        W_h1: The `Linear` layer of the first child, with weights
            ``((3 + n_ary) * out_size, out_size)``. ``W_h2`` is that of the second, and so on.
    """

    def __init__(self, in_size: int | None, out_size: int, n_ary: int = 2) -> None:
        super().__init__(in_size, out_size, 3 + expect_count("NaryTreeLSTM", "n_ary", n_ary))
        self.n_ary = n_ary
        for i in range(1, n_ary + 1):
            self.add_link(f"W_h{i}", Linear(out_size, (3 + n_ary) * out_size, nobias=True))

    def forward(self, *cshsx: Operand | None) -> tuple[Variable, Variable]:
        """Returns the state ``(c, h)`` of a node, each of shape (N, out_size).

        Args:
            *cshsx: The ``c`` of each of the ``n_ary`` children, then the ``h`` of each, all
                (N, out_size), and last the input ``x`` (N, in_size). None stands for zeros, as for
                the children of a leaf, but not all may be None.
        """
        if len(cshsx) != 2 * self.n_ary + 1:
            raise ValueError(f"NaryTreeLSTM: needs {2 * self.n_ary + 1} inputs, got {len(cshsx)}")
        cells, outputs, gates = self._unpacked(cshsx)
        shares = [self[f"W_h{i}"](h) for i, h in enumerate(outputs, 1) if h is not None]
        return F.tree_lstm(*cells, F.add(gates, *shares))
