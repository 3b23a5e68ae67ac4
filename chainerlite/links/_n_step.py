"""Stacks of recurrent layers that take whole sequences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from chainerlite import functions
from chainerlite._autograd import Operand, Parameter, Variable
from chainerlite._kernels.packing import Layout, count_above
from chainerlite.functions._sequence import described, interleaved, joined, separated
from chainerlite.initializers import _get_initializer
from chainerlite.link._chain import ChainList
from chainerlite.link._link import Link
from chainerlite.utils.rnn import PackedSequence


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
    ) -> None:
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

    def forward(self, hx: Operand | None, xs: Any) -> tuple[Any, ...]:
        """Returns ``(hy, ys)``: the last state and the outputs of the top layer.

        Args:
            hx: The first state (layer and direction, sequence, unit), or None for zeros.
            xs: A list of sequences (step, features) in any order, or a `PackedSequence`.
                ``ys`` has the same form.
        """
        return self._run([hx], xs)

    def _run(self, states: list[Operand | None], xs: Any) -> tuple[Any, ...]:
        arguments = self.n_layers, self.dropout, *states, self.ws, self.bs
        if isinstance(xs, PackedSequence):
            return self.rnn(*arguments, xs)
        if not isinstance(xs, list | tuple):
            raise TypeError(
                f"{type(self).__name__}: needs a list of sequences or a PackedSequence, got "
                f"{type(xs).__name__}; for a padded batch, call F.pack_padded_sequence"
            )
        rows, lengths = joined(type(self).__name__, xs)
        # The order of equal lengths decides who gets which dropout mask. On objects, NumPy still
        # sorts as it did for Chainer, whatever the processor.
        layout = Layout(count_above(lengths), len(xs), np.argsort((-lengths).astype(object)))
        *final, ys = self.rnn(*arguments, described(interleaved(rows, layout), layout))
        return *final, list(separated(ys.data, layout))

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

    def forward(self, hx: Operand | None, cx: Operand | None, xs: Any) -> tuple[Any, ...]:  # type: ignore[override]
        """Returns ``(hy, cy, ys)``. The cell states ``cx`` and ``cy`` are like ``hx`` and ``hy``.

        Args:
            hx: The first state (layer and direction, sequence, unit), or None for zeros.
            xs: A list of sequences (step, features) in any order, or a `PackedSequence`.
                ``ys``, the outputs of the top layer, has the same form.
        """
        return self._run([hx, cx], xs)


class NStepLSTM(NStepLSTMBase):
    """`F.n_step_lstm` with its parameters."""

    rnn: Any = staticmethod(functions.n_step_lstm)


class NStepBiLSTM(NStepLSTMBase):
    """`F.n_step_bilstm` with its parameters."""

    use_bi_direction = True
    rnn: Any = staticmethod(functions.n_step_bilstm)


class NStepGRU(NStepRNNBase):
    """`F.n_step_gru` with its parameters."""

    n_weights = 6
    rnn: Any = staticmethod(functions.n_step_gru)


class NStepBiGRU(NStepRNNBase):
    """`F.n_step_bigru` with its parameters."""

    n_weights, use_bi_direction = 6, True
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
