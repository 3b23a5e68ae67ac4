"""Stacks of recurrent layers that take whole sequences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from chainerlite import functions
from chainerlite._autograd import Operand, Parameter, Variable
from chainerlite._autograd.indexing import Permute, SplitAxis, inverted
from chainerlite._autograd.op import operands
from chainerlite._errors import RemovedArgumentError, describe, invalid, refuse_removed
from chainerlite._kernels.packing import Layout, count_above
from chainerlite.configuration import config
from chainerlite.functions._recurrent.sequence import described, interleaved, joined, separated
from chainerlite.initializers import _get_initializer
from chainerlite.link._chain import ChainList
from chainerlite.link._link import Link
from chainerlite.utils.rnn import PackedSequence


def argsort_list_descent(lst: Sequence[Any]) -> np.ndarray:
    """Returns the order that puts the longest sequence first."""
    # The order of equal lengths decides who gets which dropout mask. On objects, NumPy still
    # sorts as it did for Chainer, whatever the processor.
    return np.argsort(np.array([-len(x) for x in lst], object)).astype(np.int32)


def permutate_list(lst: Sequence[Any], indices: Any, inv: bool) -> list[Any]:
    """`F.permutate` for a list."""
    order = np.asarray(indices, np.intp)
    return [lst[i] for i in (inverted(order) if inv else order).tolist()]


def _in_order(call: str, name: str, state: Operand, order: np.ndarray) -> Variable:
    """Returns a state's rows for the sorted sequences. Any rows after those are spare."""
    (array,) = operands(call, state)
    if array.ndim != 3 or array.shape[1] < len(order):
        needs = f"{name} (layer, sequence, unit) with at least {len(order)} sequences"
        raise invalid(call, needs, describe(**{name: array}))
    return Permute(1)(state if array.shape[1] == len(order) else state[:, : len(order)], order)


class NStepRNNBase(ChainList):
    """Has a child for each layer and direction, with the parameters ``w0``, ``b0``, ``w1``...

    ``ws`` and ``bs`` list them in the form that the ``n_step`` functions take.
    """

    n_weights: ClassVar[int]
    n_cells: ClassVar[int] = 1
    use_bi_direction: ClassVar[bool] = False

    def __init__(
        self,
        n_layers: int,
        in_size: int,
        out_size: int,
        dropout: float,
        *,
        initialW: Any = None,
        initial_bias: Any = None,
        **removed: Any,
    ) -> None:
        for name in sorted(removed.keys() & {"use_bi_direction", "activation"}):
            raise RemovedArgumentError(
                f"{type(self).__name__}: Chainer removed {name}=; choose the class that has it "
                "in its name, such as NStepBiRNNReLU"
            )
        refuse_removed(type(self).__name__, removed)
        super().__init__()
        for name, size in ("n_layers", n_layers), ("in_size", in_size), ("out_size", out_size):
            if not isinstance(size, int | np.integer) or size < 1:
                raise ValueError(f"{type(self).__name__}: {name} must be 1 or more, got {size!r}")
        self.n_layers = n_layers
        self.out_size = out_size
        self.dropout = dropout
        self.direction = 2 if self.use_bi_direction else 1
        initialW = _get_initializer(initialW)
        initial_bias = 0 if initial_bias is None else initial_bias
        for index in range(n_layers * self.direction):
            below = in_size if index < self.direction else out_size * self.direction
            layer = Link()
            with layer.init_scope():
                for j in range(self.n_weights):
                    shape = out_size, below if j < self.n_weights // 2 else out_size
                    setattr(layer, f"w{j}", Parameter(initialW, shape))
                    setattr(layer, f"b{j}", Parameter(initial_bias, out_size))
            self.append(layer)
        self._list_parameters()

    def _list_parameters(self) -> None:
        self.ws, self.bs = (
            [[getattr(layer, f"{kind}{j}") for j in range(self.n_weights)] for layer in self]
            for kind in "wb"
        )

    def _share_children(self) -> None:
        super()._share_children()
        self._list_parameters()

    def init_hx(self, xs: Sequence[Operand]) -> Variable:
        """Returns a first state of zeros for the list of sequences ``xs``.

        Its shape is ``(n_layers * directions, len(xs), out_size)``.
        """
        return Variable(self._location._full((len(self), len(xs), self.out_size), 0, xs[0].dtype))

    def rnn(self, *args: Any) -> tuple[Any, ...]:
        """Calls the ``n_step`` function of this kind of layer, such as `F.n_step_rnn`.

        ``args`` are that function's arguments, from ``n_layers`` to ``xs``.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define rnn")

    def forward(self, hx: Operand | None, xs: Any, **removed: Any) -> tuple[Any, ...]:
        """Runs the layers over N sequences. ``directions`` is 2 if bidirectional, or else 1.

        Args:
            hx: The first state, ``(n_layers * directions, N, out_size)``, or None for zeros.
            xs: A list of sequences (length, in_size) in any order, or a `PackedSequence`.

        Returns:
            A pair ``(hy, ys)``. ``hy`` is the state after the last step of each sequence, shaped
                like ``hx``. ``ys`` has the top layer's outputs ``(length, directions * out_size)``
                for each sequence, in the form and order of ``xs``.
        """
        (hy,), ys = self._call([hx], xs, **removed)
        return hy, ys

    def _call(self, hs: Sequence[Operand | None], xs: Any, **removed: Any) -> tuple[list[Any], Any]:
        """`forward` with the states in a list. Subclasses written for Chainer call this too."""
        call = type(self).__name__
        refuse_removed(call, removed)
        if isinstance(xs, PackedSequence):
            *final, ys = self.rnn(self.n_layers, self.dropout, *hs, self.ws, self.bs, xs)
            return final, ys
        if not isinstance(xs, list | tuple):
            raise TypeError(
                f"{call}: needs a list of sequences or a PackedSequence, got "
                f"{type(xs).__name__}; for a padded batch, call F.pack_padded_sequence"
            )
        rows, lengths = joined(call, xs)
        # Without dropout the order is free, and an export can follow a stable one to any batch.
        order = argsort_list_descent(xs) if config.train else np.argsort(-lengths, kind="stable")
        longest_first = permutate_list(xs, order, inv=False)
        states = [
            self.init_hx(longest_first) if state is None else _in_order(call, name, state, order)
            for name, state in zip(("hx", "cx"), hs, strict=False)
        ]
        arguments = self.n_layers, self.dropout, *states, self.ws, self.bs
        layout = Layout(count_above(lengths), len(xs), order.astype(np.int64))
        data = interleaved(rows, layout)
        if self.rnn.__module__.startswith("chainerlite."):
            *final, ys = self.rnn(*arguments, described(data, Layout(layout.batch_sizes, len(xs))))
            data = ys.data
        else:  # a subclass's own takes a batch for each step, which makes a larger graph
            *final, ys = self.rnn(*arguments, SplitAxis(layout.batch_sizes.tolist(), 0)(data))
            data = functions.concat(ys, 0)
        return [Permute(1)(state, layout.places) for state in final], list(separated(data, layout))

    @property
    def printable_specs(self) -> Iterator[tuple[str, Any]]:
        yield "n_layers", self.n_layers
        yield "in_size", self.ws[0][0].shape[1]
        yield "out_size", self.out_size
        yield "dropout", self.dropout

    def _printable_parts(self) -> tuple[()]:
        return ()


class NStepLSTMBase(NStepRNNBase):
    n_weights, n_cells = 8, 2

    def forward(  # type: ignore[override]
        self, hx: Operand | None, cx: Operand | None, xs: Any, **removed: Any
    ) -> tuple[Any, ...]:
        """Runs the layers over N sequences. ``directions`` is 2 if bidirectional, or else 1.

        Args:
            hx: The first hidden state, ``(n_layers * directions, N, out_size)``, or None for zeros.
            cx: The first cell state, likewise.
            xs: A list of sequences (length, in_size) in any order, or a `PackedSequence`.

        Returns:
            A tuple ``(hy, cy, ys)``. ``hy`` and ``cy`` are the states after the last step of each
                sequence, shaped like ``hx``. ``ys`` has the top layer's outputs
                ``(length, directions * out_size)`` for each sequence, in the form and order of
                ``xs``.
        """
        (hy, cy), ys = self._call([hx, cx], xs, **removed)
        return hy, cy, ys


class NStepLSTM(NStepLSTMBase):
    """A stack of LSTM layers that runs over whole sequences, which may differ in length.

    With ``Lj(v) = wj @ v + bj``, one step of one layer is::

        i = sigmoid(L0(x) + L4(h))
        f = sigmoid(L1(x) + L5(h))
        o = sigmoid(L3(x) + L7(h))
        c = f * c + i * tanh(L2(x) + L6(h))
        h = o * tanh(c)

    Child ``k`` of the link has the parameters of layer ``k``. The first layer's ``w0`` to ``w3``
    are (out_size, in_size), all other weights are (out_size, out_size), and the biases are
    (out_size,). The link keeps no state between calls.

    Args:
        n_layers: The number of layers. Each takes the outputs of the one below.
        in_size: The number of features of each step of the input.
        out_size: The number of units of each layer.
        dropout: The ratio of dropout between the layers, while ``config.train`` is true.
        initialW: The initializer of each weight, by default `LeCunNormal`.
        initial_bias: The initializer of each bias, by default 0.

    Attributes:
        ws: For each child, the list of its weights, as `F.n_step_lstm` takes them.
        bs: The same for the biases.

    >>> lstm = L.NStepLSTM(n_layers=2, in_size=3, out_size=8, dropout=0.1)
    >>> xs = [np.ones((length, 3), np.float32) for length in (4, 6, 1)]
    >>> hy, cy, ys = lstm(None, None, xs)
    >>> hy.shape, [y.shape for y in ys]
    ((2, 3, 8), [(4, 8), (6, 8), (1, 8)])
    """

    rnn: Any = staticmethod(functions.n_step_lstm)


class NStepBiLSTM(NStepLSTMBase):
    """A bidirectional `NStepLSTM`, whose layers read each sequence both forward and backward.

    A layer's output joins the two directions into ``2 * out_size`` features, the forward ones
    first. So in the layers above the first, ``w0`` to ``w3`` are ``(out_size, 2 * out_size)``.
    Among the children and along the first axis of a state, ``2 * k`` is the forward direction of
    layer ``k``, and ``2 * k + 1`` the backward one.

    Args:
        n_layers, in_size, out_size, dropout, initialW, initial_bias: As in `NStepLSTM`.
    """

    use_bi_direction = True
    rnn: Any = staticmethod(functions.n_step_bilstm)


class NStepGRUBase(NStepRNNBase):
    n_weights = 6


class NStepGRU(NStepGRUBase):
    """A stack of GRU layers that runs over whole sequences, which may differ in length.

    With ``Lj(v) = wj @ v + bj``, one step of one layer is the following. It is not the formula of
    `StatefulGRU`::

        r = sigmoid(L0(x) + L3(h))
        z = sigmoid(L1(x) + L4(h))
        h = (1 - z) * tanh(L2(x) + r * L5(h)) + z * h

    Child ``k`` of the link has the parameters of layer ``k``. The first layer's ``w0`` to ``w2``
    are (out_size, in_size), all other weights are (out_size, out_size), and the biases are
    (out_size,). The link keeps no state between calls.

    Args:
        n_layers: The number of layers. Each takes the outputs of the one below.
        in_size: The number of features of each step of the input.
        out_size: The number of units of each layer.
        dropout: The ratio of dropout between the layers, while ``config.train`` is true.
        initialW: The initializer of each weight, by default `LeCunNormal`.
        initial_bias: The initializer of each bias, by default 0.

    Attributes:
        ws: For each child, the list of its weights, as `F.n_step_gru` takes them.
        bs: The same for the biases.
    """

    rnn: Any = staticmethod(functions.n_step_gru)


class NStepBiGRU(NStepGRUBase):
    """A bidirectional `NStepGRU`, whose layers read each sequence both forward and backward.

    A layer's output has ``2 * out_size`` features. The directions are laid out as in `NStepBiLSTM`.

    Args:
        n_layers, in_size, out_size, dropout, initialW, initial_bias: As in `NStepGRU`.
    """

    use_bi_direction = True
    rnn: Any = staticmethod(functions.n_step_bigru)


class _PlainRNN(NStepRNNBase):
    n_weights = 2
    _activation: ClassVar[str]

    def rnn(self, *args: Any) -> tuple[Any, ...]:
        function: Any = functions.n_step_birnn if self.use_bi_direction else functions.n_step_rnn
        return function(*args, self._activation)


class NStepRNNTanh(_PlainRNN):
    """A stack of plain recurrent layers that runs over whole sequences, with tanh.

    One step of one layer is ``h = tanh(w0 @ x + b0 + w1 @ h + b1)``. Child ``k`` of the link has
    the parameters of layer ``k``. The first layer's ``w0`` is (out_size, in_size), all other
    weights are (out_size, out_size), and the biases are (out_size,).

    Args:
        n_layers: The number of layers. Each takes the outputs of the one below.
        in_size: The number of features of each step of the input.
        out_size: The number of units of each layer.
        dropout: The ratio of dropout between the layers, while ``config.train`` is true.
        initialW: The initializer of each weight, by default `LeCunNormal`.
        initial_bias: The initializer of each bias, by default 0.

    Attributes:
        ws: For each child, the list of its weights, as `F.n_step_rnn` takes them.
        bs: The same for the biases.
    """

    _activation = "tanh"


class NStepRNNReLU(_PlainRNN):
    """`NStepRNNTanh` with ReLU, so that a step is ``h = relu(w0 @ x + b0 + w1 @ h + b1)``.

    Args:
        n_layers, in_size, out_size, dropout, initialW, initial_bias: As in `NStepRNNTanh`.
    """

    _activation = "relu"


class NStepBiRNNTanh(_PlainRNN):
    """A bidirectional `NStepRNNTanh`, whose layers read each sequence both forward and backward.

    A layer's output has ``2 * out_size`` features. The directions are laid out as in `NStepBiLSTM`.

    Args:
        n_layers, in_size, out_size, dropout, initialW, initial_bias: As in `NStepRNNTanh`.
    """

    _activation, use_bi_direction = "tanh", True


class NStepBiRNNReLU(_PlainRNN):
    """A bidirectional `NStepRNNReLU`, whose layers read each sequence both forward and backward.

    A layer's output has ``2 * out_size`` features. The directions are laid out as in `NStepBiLSTM`.

    Args:
        n_layers, in_size, out_size, dropout, initialW, initial_bias: As in `NStepRNNTanh`.
    """

    _activation, use_bi_direction = "relu", True
