"""The LSTM and GRU layers that take one step at each call."""

from __future__ import annotations

import functools
import math
from typing import Any

from chainerlite import _migrations, functions
from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.op import operands
from chainerlite.configuration import _settings, config
from chainerlite.functions._connections.linear import expect_batch
from chainerlite.initializers import _get_initializer
from chainerlite.link._chain import Chain
from chainerlite.links._linear import Linear
from chainerlite.utils._replay import remembered


class Carrying(Chain):
    """A layer that keeps the Variables in ``_carried_variables`` from one call to the next."""

    def reset_state(self) -> None:
        """Forgets the state, so that the next call starts from zeros."""
        vars(self).update(dict.fromkeys(self._carried_variables))

    def _check_rerun(self, h: Variable | None) -> None:
        """Refuses a second run under `F.forget` that starts from another state than the first."""
        is_second = config.in_recomputing and not config._will_recompute
        is_left_over = is_second and hasattr(h, "_is_of_a_first_run")
        if remembered(lambda: h is None) != (h is None) or is_left_over:
            raise RuntimeError(
                f"{type(self).__name__}: F.forget cannot run it again from the state that it had; "
                "reset or set the state inside the function, or use the stateless link"
            )

    def _carry(self, h: Variable) -> None:
        self.h: Any = h
        if _settings()["_will_recompute"]:
            vars(h)["_is_of_a_first_run"] = True

    def _set_state(self, *states: Variable) -> None:
        if not all(isinstance(state, Variable) for state in states):
            kinds = " and ".join(type(state).__name__ for state in states)
            raise TypeError(f"{type(self).__name__}.set_state: needs Variables, got {kinds}")
        for name, state in zip(self._carried_variables, states, strict=True):
            state.to_device(self._location)
            setattr(self, name, state)


class LSTMBase(Chain):
    """The layers and initializers that `LSTM` and `StatelessLSTM` share."""

    def __init__(
        self,
        in_size: int | None,
        out_size: Any = None,
        lateral_init: Any = None,
        upward_init: Any = None,
        bias_init: Any = None,
        forget_bias_init: Any = None,
    ) -> None:
        super().__init__()
        if out_size is None:
            in_size, out_size = None, in_size
        if out_size is None:
            raise TypeError(f"{type(self).__name__}: needs an out_size, got None")
        self.state_size = out_size
        self.lateral_init = lateral_init
        self.upward_init = upward_init
        self.bias_init = 0 if bias_init is None else bias_init
        self.forget_bias_init = 1 if forget_bias_init is None else forget_bias_init
        with self.init_scope():
            self.upward = Linear(in_size, 4 * out_size, initialW=0)
            self.lateral = Linear(out_size, 4 * out_size, nobias=True, initialW=0)
        if in_size is not None:
            self._initialize_params()
        if isinstance(self, Carrying):
            self.reset_state()  # in which a subclass may set up state of its own

    def _initialize_params(self) -> None:
        """Each initializer fills a quarter at a time, so it sees the size of one gate."""
        size = self.state_size
        bias: Any = self.upward.b
        layers = (self.lateral, self.lateral_init), (self.upward, self.upward_init)
        with self._location.create_context():
            for k in range(4):
                for layer, given in layers:
                    _get_initializer(given)(layer.W.array[k * size : (k + 1) * size])
            for k in range(4):
                initializer = _get_initializer(self.forget_bias_init if k == 2 else self.bias_init)
                initializer(bias.array.reshape(1, size, 4, 1)[:, :, k])


def _lstm_step(
    link: LSTMBase, c: Operand | None, h: Operand | None, x: Operand
) -> tuple[Variable, Variable]:
    if link.upward.W.array is None:
        (array,) = operands(type(link).__name__, x)
        expect_batch(array, 1)
        link.upward._initialize_params(math.prod(array.shape[1:]))
        link._initialize_params()
    gates = link.upward(x) if h is None else link.upward(x) + link.lateral(h)
    if c is None:
        c = gates._location._full((len(gates), link.state_size), 0, gates.dtype)
    return functions.lstm(c, gates)


class StatelessLSTM(LSTMBase):
    """An `LSTM` layer whose state the caller keeps, and passes in at each step.

    It has the formula of `LSTM`, and the same layers ``upward`` and ``lateral``.

    Args:
        in_size, out_size, lateral_init, upward_init, bias_init, forget_bias_init: As in `LSTM`.
    """

    def forward(
        self, c: Operand | None, h: Operand | None, x: Operand
    ) -> tuple[Variable, Variable]:
        """Takes one step, and returns the next ``(c, h)``, each of shape (N, out_size).

        Args:
            c: The cell state, (N, out_size), or None for zeros.
            h: The hidden state, likewise.
            x: The input, (N, in_size).
        """
        return _lstm_step(self, c, h, x)


class LSTM(LSTMBase, Carrying):
    """A long short-term memory layer that takes one step at each call, and keeps its state.

    ``upward(x) + lateral(h)`` holds four values ``a, i, f, o`` for the first unit, then for the
    second, and so on. From them it computes::

        c = sigmoid(f) * c + sigmoid(i) * tanh(a)
        h = sigmoid(o) * tanh(c)

    Call `reset_state` before each new batch of sequences. `NStepLSTM` takes whole sequences.

    Args:
        in_size: The number of features of an input, or None to take it from the first one.
            ``LSTM(out_size)`` means the same.
        out_size: The number of units.
        lateral_init: The initializer of the weights of ``lateral``, by default `LeCunNormal`. It
            fills them a quarter at a time, so an array has the shape (out_size, out_size).
        upward_init: The same for ``upward``, with the shape (out_size, in_size).
        bias_init: The initializer of the biases of ``a``, ``i`` and ``o``, by default 0.
        forget_bias_init: The initializer of the bias of the forget gate ``f``, by default 1.

    Attributes:
        upward: The `Linear` layer of the input, with weights ``(4 * out_size, in_size)``.
        lateral: The `Linear` layer of ``h``, with weights ``(4 * out_size, out_size)`` and no bias.
        c: The cell state, a Variable (N, out_size), or None before the first step.
        h: The hidden state, likewise.

    >>> lstm = L.LSTM(3, 8)
    >>> for x in np.ones((10, 5, 3), np.float32):  # 10 steps of 5 sequences
    ...     h = lstm(x)
    >>> h.shape
    (5, 8)
    >>> lstm.reset_state()
    >>> lstm.h is None
    True
    """

    c: Any = None
    h: Any = None
    _carried_variables = ("c", "h")

    def set_state(self, c: Variable, h: Variable) -> None:
        """Sets the state to the Variables ``c`` and ``h``, and moves them to the link's device."""
        self._set_state(c, h)

    def forward(self, x: Operand) -> Variable:
        """Takes one step for ``x`` (N, in_size), and returns the next ``h`` (N, out_size).

        The batch may shrink from step to step, as sequences that are sorted longest first come to
        their ends. The other rows of the state then keep their values.
        """
        self._check_rerun(self.h)
        h, ended = self.h, None
        if h is not None and len(x) != len(h):
            if len(x) > len(h):
                raise TypeError(
                    f"LSTM: needs a batch of at most the {len(h)} rows of its state, got {len(x)}; "
                    "call reset_state() before new sequences"
                )
            h, ended = functions.split_axis(h, [len(x)], 0)
        self.c, y = _lstm_step(self, self.c, h, x)
        self._carry(y if ended is None else functions.concat([y, ended], 0))
        return y


class GRUBase(Chain):
    """The six layers that `StatefulGRU` and `StatelessGRU` share."""

    def __init__(
        self,
        in_size: int | None,
        out_size: int,
        init: Any = None,
        inner_init: Any = None,
        bias_init: Any = None,
    ) -> None:
        super().__init__()

        def pair() -> tuple[Linear, Linear]:
            return (
                Linear(in_size, out_size, initialW=init, initial_bias=bias_init),
                Linear(out_size, out_size, initialW=inner_init, initial_bias=bias_init),
            )

        with self.init_scope():
            self.W_r, self.U_r = pair()
            self.W_z, self.U_z = pair()
            self.W, self.U = pair()


def _gru_step(link: GRUBase, h: Operand, x: Operand) -> Variable:
    r = functions.sigmoid(link.W_r(x) + link.U_r(h))
    z = functions.sigmoid(link.W_z(x) + link.U_z(h))
    return z * functions.tanh(link.W(x) + link.U(r * h)) + (1 - z) * h


class StatelessGRU(GRUBase):
    """A gated recurrent unit whose state the caller keeps, and passes in at each step.

    It has the formula and the six layers of `StatefulGRU`.

    Args:
        in_size, out_size, init, inner_init, bias_init: As in `StatefulGRU`.
    """

    def forward(self, h: Operand, x: Operand) -> Variable:
        """Returns the state that follows ``h`` (N, out_size) for the input ``x`` (N, in_size)."""
        return _gru_step(self, h, x)


class StatefulGRU(GRUBase, Carrying):
    """A gated recurrent unit that takes one step at each call, and keeps its state.

    A step is the following (Cho et al., 2014). It is not the formula of `NStepGRU`::

        r = sigmoid(W_r(x) + U_r(h))
        z = sigmoid(W_z(x) + U_z(h))
        h = z * tanh(W(x) + U(r * h)) + (1 - z) * h

    ``W_r``, ``W_z`` and ``W`` are `Linear` layers with weights (out_size, in_size), and ``U_r``,
    ``U_z`` and ``U`` are ones with weights (out_size, out_size).

    Call `reset_state` before each new batch of sequences. The first step after that leaves out the
    ``U`` layers with their biases, and gives ``sigmoid(W_z(x)) * tanh(W(x))``.

    Args:
        in_size: The number of features of an input, or None to take it from the first one.
        out_size: The number of units.
        init: The initializer of the weights of the ``W`` layers, by default `LeCunNormal`.
        inner_init: The same for the ``U`` layers.
        bias_init: The initializer of all six biases. None means 0.

    Attributes:
        h: The state, a Variable (N, out_size), or None at first.
    """

    h: Any = None
    _carried_variables = ("h",)

    def __init__(
        self,
        in_size: int | None,
        out_size: int,
        init: Any = None,
        inner_init: Any = None,
        bias_init: Any = 0,
    ) -> None:
        super().__init__(in_size, out_size, init, inner_init, bias_init)
        self.state_size = out_size
        self.reset_state()

    def set_state(self, h: Variable) -> None:
        """Sets the state to the Variable ``h``, and moves it to the link's device."""
        self._set_state(h)

    def forward(self, x: Operand) -> Variable:
        """Takes one step for ``x`` (N, in_size), and returns the next ``h`` (N, out_size)."""
        self._check_rerun(self.h)
        if self.h is None:
            self._carry(functions.sigmoid(self.W_z(x)) * functions.tanh(self.W(x)))
        else:
            self._carry(_gru_step(self, self.h, x))
        return self.h


class GRU(StatefulGRU):
    """A gated recurrent unit that keeps its state: the short name of `StatefulGRU`.

    In Chainer 1 this name meant `StatelessGRU`, so a call with both a state and an input raises an
    error that says so.

    Args:
        in_size, out_size, init, inner_init, bias_init: As in `StatefulGRU`.

    >>> gru = L.GRU(3, 8)
    >>> for x in np.ones((10, 5, 3), np.float32):  # 10 steps of 5 sequences
    ...     h = gru(x)
    >>> h.shape
    (5, 8)
    >>> gru.reset_state()
    """

    def forward(self, *args: Operand) -> Variable:
        if len(args) != 1:
            raise ValueError(
                f"GRU: needs one input, got {len(args)}; to pass the state in, use L.StatelessGRU"
            )
        return super().forward(*args)


__getattr__ = functools.partial(_migrations.moved_name, __name__)
