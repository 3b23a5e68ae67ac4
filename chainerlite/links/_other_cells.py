"""Rarer recurrent layers that take one step at each call."""

from __future__ import annotations

from typing import Any

from chainerlite import functions as F
from chainerlite._autograd import Operand, Variable
from chainerlite._errors import refuse_removed
from chainerlite.functions._recurrent.trees import gates_of_units
from chainerlite.link._chain import Chain
from chainerlite.links._linear import Linear
from chainerlite.links._stepping import Carrying


def _or_zeros(link: Carrying, state: Variable | None, x: Operand, size: int) -> Operand:
    return link._location._full((len(x), size), 0, x.dtype) if state is None else state


class MGUBase(Chain):
    def __init__(self, n_inputs: int, n_units: int) -> None:
        super().__init__()
        with self.init_scope():
            self.W_f = Linear(n_inputs + n_units, n_units)
            self.W_h = Linear(n_inputs + n_units, n_units)

    def _step(self, h: Operand, x: Operand) -> Variable:
        f = F.sigmoid(self.W_f(F.concat([h, x])))
        return F.linear_interpolate(f, F.tanh(self.W_h(F.concat([f * h, x]))), h)


class StatelessMGU(MGUBase):
    """A minimal gated unit (Zhou et al., 2016), whose state the caller keeps.

    With brackets for joining features, a step is::

        f = sigmoid(W_f([h, x]))
        h = f * tanh(W_h([f * h, x])) + (1 - f) * h

    Args:
        n_inputs: The number of features of an input.
        n_units: The number of features of the state.

    Attributes:
        W_f: A `Linear` layer with its default initializers, and with weights
            ``(n_units, n_units + n_inputs)``.
        W_h: Another of the same size.
    """

    def forward(self, h: Operand, x: Operand) -> Variable:
        """Returns the state that follows ``h`` (N, n_units) for the input ``x`` (N, n_inputs)."""
        return self._step(h, x)


class StatefulMGU(MGUBase, Carrying):
    """A minimal gated unit that takes one step at each call, and keeps its state in ``h``.

    It has the formula and the layers of `StatelessMGU`, and starts from a state of zeros.

    Args:
        in_size: The number of features of an input.
        out_size: The number of features of the state.
    """

    h: Any = None
    _carried_variables = ("h",)

    def __init__(self, in_size: int, out_size: int) -> None:
        super().__init__(in_size, out_size)

    def set_state(self, h: Variable) -> None:
        """Sets the state to the Variable ``h``, and moves it to the link's device."""
        self._set_state(h)

    def forward(self, x: Operand) -> Variable:
        """Takes one step for ``x`` (N, in_size), and returns the next ``h`` (N, out_size)."""
        self._check_rerun(self.h)
        self._carry(self._step(_or_zeros(self, self.h, x, self.W_h.out_size), x))
        return self.h


class _Gated(Carrying):
    """The gates of `F.lstm`, for a subclass to use in its own way."""

    c: Any = None
    h: Any = None
    _carried_variables = ("c", "h")

    def __init__(self, in_size: int | None, out_size: int) -> None:
        super().__init__()
        self.state_size = out_size
        with self.init_scope():
            self.upward = Linear(in_size, 4 * out_size)
            self.lateral = Linear(out_size, 4 * out_size, nobias=True)

    def set_state(self, c: Variable, h: Variable) -> None:
        """Sets the state to the Variables ``c`` and ``h``, and moves them to the link's device."""
        self._set_state(c, h)

    def _gates(self, x: Operand) -> tuple[Variable, ...]:
        self._check_rerun(self.h)
        gates = self.upward(x)
        return gates_of_units(gates if self.h is None else gates + self.lateral(self.h))


class StatefulPeepholeLSTM(_Gated):
    """An `LSTM` layer whose gates also see the cell state.

    With ``a, i, f, o`` from ``upward(x) + lateral(h)`` as in `LSTM`, a step is the following. So
    the output gate sees the new cell state::

        c = sigmoid(f + peep_f(c)) * c + sigmoid(i + peep_i(c)) * tanh(a)
        h = sigmoid(o + peep_o(c)) * tanh(c)

    ``peep_i``, ``peep_f`` and ``peep_o`` are `Linear` layers with weights (out_size, out_size) and
    no bias. The other attributes are those of `LSTM`. All weights start from `LeCunNormal` and all
    biases at 0, that of the forget gate too.

    Args:
        in_size: The number of features of an input, or None to take it from the first one.
        out_size: The number of units.
    """

    def __init__(self, in_size: int | None, out_size: int) -> None:
        super().__init__(in_size, out_size)
        with self.init_scope():
            self.peep_i, self.peep_f, self.peep_o = (
                Linear(out_size, out_size, nobias=True) for _ in range(3)
            )

    def forward(self, x: Operand) -> Variable:
        """Takes one step for ``x`` (N, in_size), and returns the next ``h`` (N, out_size)."""
        a, i, f, o = self._gates(x)
        c = _or_zeros(self, self.c, a, self.state_size)
        self.c = F.tanh(a) * F.sigmoid(i + self.peep_i(c)) + F.sigmoid(f + self.peep_f(c)) * c
        self._carry(F.sigmoid(o + self.peep_o(self.c)) * F.tanh(self.c))
        return self.h


class StatefulZoneoutLSTM(_Gated):
    """An `LSTM` layer whose units keep their old state at random (Krueger et al., 2017).

    That happens only while ``config.train`` is true, by `F.zoneout`. It has the attributes
    ``upward``, ``lateral``, ``c`` and ``h`` of `LSTM`. All weights start from `LeCunNormal` and all
    biases at 0, that of the forget gate too.

    Args:
        in_size: The number of features of an input, or None to take it from the first one.
        out_size: The number of units.
        c_ratio: The chance that a unit keeps its old ``c`` in a step.
        h_ratio: The chance that it keeps its old ``h``.
    """

    def __init__(
        self,
        in_size: int | None,
        out_size: int,
        c_ratio: float = 0.5,
        h_ratio: float = 0.5,
        **removed: Any,
    ) -> None:
        refuse_removed("StatefulZoneoutLSTM", removed)
        super().__init__(in_size, out_size)
        self.c_ratio, self.h_ratio = c_ratio, h_ratio

    def forward(self, x: Operand) -> Variable:
        """Takes one step for ``x`` (N, in_size), and returns the next ``h`` (N, out_size)."""
        a, i, f, o = self._gates(x)
        c, h = (_or_zeros(self, each, a, self.state_size) for each in (self.c, self.h))
        new = F.tanh(a) * F.sigmoid(i) + F.sigmoid(f) * c
        self.c = F.zoneout(c, new, self.c_ratio)
        self._carry(F.zoneout(h, F.sigmoid(o) * F.tanh(new), self.h_ratio))
        return self.h
