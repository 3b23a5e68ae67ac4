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
        """Returns a state of zeros for a list of sequences."""
        return Variable(self._location._full((len(self), len(xs), self.out_size), 0, xs[0].dtype))

    def rnn(self, *args: Any) -> tuple[Any, ...]:
        """The ``n_step`` function of this kind of layer."""
        raise NotImplementedError(f"{type(self).__name__} does not define rnn")

    def forward(self, hx: Operand | None, xs: Any, **removed: Any) -> tuple[Any, ...]:
        """Returns ``(hy, ys)``: the last state and the outputs of the top layer.

        Args:
            hx: The first state (layer and direction, sequence, unit), or None for zeros.
            xs: A list of sequences (step, features) in any order, or a `PackedSequence`.
                ``ys`` has the same form.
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
        """Returns ``(hy, cy, ys)``. The cell states ``cx`` and ``cy`` are like ``hx`` and ``hy``.

        Args:
            hx: The first state (layer and direction, sequence, unit), or None for zeros.
            xs: A list of sequences (step, features) in any order, or a `PackedSequence`.
                ``ys``, the outputs of the top layer, has the same form.
        """
        (hy, cy), ys = self._call([hx, cx], xs, **removed)
        return hy, cy, ys


class NStepLSTM(NStepLSTMBase):
    """`F.n_step_lstm` with its parameters."""

    rnn: Any = staticmethod(functions.n_step_lstm)


class NStepBiLSTM(NStepLSTMBase):
    """`F.n_step_bilstm` with its parameters."""

    use_bi_direction = True
    rnn: Any = staticmethod(functions.n_step_bilstm)


class NStepGRUBase(NStepRNNBase):
    n_weights = 6


class NStepGRU(NStepGRUBase):
    """`F.n_step_gru` with its parameters."""

    rnn: Any = staticmethod(functions.n_step_gru)


class NStepBiGRU(NStepGRUBase):
    """`F.n_step_bigru` with its parameters."""

    use_bi_direction = True
    rnn: Any = staticmethod(functions.n_step_bigru)


class _PlainRNN(NStepRNNBase):
    n_weights = 2
    _activation: ClassVar[str]

    def rnn(self, *args: Any) -> tuple[Any, ...]:
        function: Any = functions.n_step_birnn if self.use_bi_direction else functions.n_step_rnn
        return function(*args, self._activation)


class NStepRNNTanh(_PlainRNN):
    """`F.n_step_rnn` with tanh, and its parameters."""

    _activation = "tanh"


class NStepRNNReLU(_PlainRNN):
    """`F.n_step_rnn` with ReLU, and its parameters."""

    _activation = "relu"


class NStepBiRNNTanh(_PlainRNN):
    """`F.n_step_birnn` with tanh, and its parameters."""

    _activation, use_bi_direction = "tanh", True


class NStepBiRNNReLU(_PlainRNN):
    """`F.n_step_birnn` with ReLU, and its parameters."""

    _activation, use_bi_direction = "relu", True
