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

    With ``f = sigmoid(W_f([h, x]))``, the next state is
    ``f * tanh(W_h([f * h, x])) + (1 - f) * h``. An input has ``n_inputs`` features, and a state
    ``n_units``.
    """

    def forward(self, h: Operand, x: Operand) -> Variable:
        """Returns the state that follows ``h`` (N, n_units) for the input ``x`` (N, n_inputs)."""
        return self._step(h, x)


class StatefulMGU(MGUBase, Carrying):
    """`StatelessMGU` that keeps its state, of ``out_size`` for inputs of ``in_size``, in ``h``."""

    h: Any = None
    _carried_variables = ("h",)

    def __init__(self, in_size: int, out_size: int) -> None:
        super().__init__(in_size, out_size)

    def set_state(self, h: Variable) -> None:
        """Takes the Variable ``h`` for the state, and moves it to the link's device."""
        self._set_state(h)

    def forward(self, x: Operand) -> Variable:
        """Returns the next ``h`` for ``x`` (N, in_size)."""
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
        """Takes the Variables ``c`` and ``h`` for the state, and moves them to its device."""
        self._set_state(c, h)

    def _gates(self, x: Operand) -> tuple[Variable, ...]:
        self._check_rerun(self.h)
        gates = self.upward(x)
        return gates_of_units(gates if self.h is None else gates + self.lateral(self.h))


class StatefulPeepholeLSTM(_Gated):
    """An `LSTM` whose gates also see the cell, through ``peep_i``, ``peep_f`` and ``peep_o``.

    The input and forget gates see the old cell, and the output gate the new one. An input has
    ``in_size`` features, and ``c`` and ``h`` have ``out_size``.
    """

    def __init__(self, in_size: int | None, out_size: int) -> None:
        super().__init__(in_size, out_size)
        with self.init_scope():
            self.peep_i, self.peep_f, self.peep_o = (
                Linear(out_size, out_size, nobias=True) for _ in range(3)
            )

    def forward(self, x: Operand) -> Variable:
        """Returns the next ``h`` for ``x`` (N, in_size)."""
        a, i, f, o = self._gates(x)
        c = _or_zeros(self, self.c, a, self.state_size)
        self.c = F.tanh(a) * F.sigmoid(i + self.peep_i(c)) + F.sigmoid(f + self.peep_f(c)) * c
        self._carry(F.sigmoid(o + self.peep_o(self.c)) * F.tanh(self.c))
        return self.h


class StatefulZoneoutLSTM(_Gated):
    """An `LSTM` whose state goes through `F.zoneout`.

    Args:
        in_size: The features of an input, or None for the first input to decide.
        out_size: The size of ``c`` and ``h``.
        c_ratio: The chance that a unit keeps its old ``c``, in training.
        h_ratio: Likewise for ``h``.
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
        """Returns the next ``h`` for ``x`` (N, in_size)."""
        a, i, f, o = self._gates(x)
        c, h = (_or_zeros(self, each, a, self.state_size) for each in (self.c, self.h))
        new = F.tanh(a) * F.sigmoid(i) + F.sigmoid(f) * c
        self.c = F.zoneout(c, new, self.c_ratio)
        self._carry(F.zoneout(h, F.sigmoid(o) * F.tanh(new), self.h_ratio))
        return self.h
