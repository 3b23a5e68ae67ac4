"""What the stock distributions share: parameters, draws, and the edges of a support."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Derived, Operand, Variable, as_variable
from chainerlite._autograd.masking import Weighted
from chainerlite._autograd.op import named_operands
from chainerlite._errors import expect_broadcastable, expect_floats
from chainerlite.backend._arrays import Array, ArrayModule, Shape, to_host
from chainerlite.distributions._distribution import Distribution
from chainerlite.utils._replay import draw


def _drawn(
    xp: ArrayModule, *arrays: Array, how: Callable[..., Any], size: Shape, dtype: Any
) -> Array:
    def sample(random: Any) -> Array:
        return how(random, size, *[to_host(each) for each in arrays[1:]])

    return xp.asarray(draw(np, sample), dtype)


class Stock(Distribution):
    """Its parameters broadcast to the shape of the batch. Its draws are made on the host."""

    event_shape: Shape = ()

    def __init__(self, **given: Operand) -> None:
        arrays = named_operands(type(self).__name__, **given)
        expect_floats(type(self).__name__, **arrays)
        self._given = {name: as_variable(x) for name, x in given.items()}
        self._first = next(iter(self._given.values()))
        self._check(**arrays)

    def _check(self, **arrays: Array) -> None:
        expect_broadcastable(type(self).__name__, **arrays)

    @property
    def params(self) -> dict[str, Variable]:
        return dict(self._given)

    @property
    def batch_shape(self) -> Shape:
        return np.broadcast_shapes(*[x.shape for x in self._given.values()])

    def _whole(self, x: Variable) -> Variable:
        """Gives a statistic of some of the parameters the shape of the batch."""
        return F.broadcast_to(x, self.batch_shape + self.event_shape)

    def _point(self, x: Any) -> Variable:
        """Returns a number, an array or a Variable with the dtype of the parameters."""
        x = self._first.device.send(np.array(x)) if np.isscalar(x) else x
        return F.cast(x, self._first.dtype) if x.dtype != self._first.dtype else as_variable(x)

    def _draws(
        self, n: int, how: Callable[..., Any], *given: Variable, dtype: Any = None
    ) -> Variable:
        """Returns ``how(numpy.random, shape, *given)``, through which no gradient flows."""
        size, dtype = (n, *self.batch_shape, *self.event_shape), dtype or self._first.dtype
        return Derived(_drawn, True, how=how, size=size, dtype=dtype)(self._first, *given)


def parameter(name: str, otherwise: Callable[[Any], Variable] | None = None) -> Any:
    """A property for what was given, which ``otherwise`` computes from the others if it was not."""
    return property(
        lambda self: self._given[name] if name in self._given or not otherwise else otherwise(self),
        doc=f"``{name}``, as a Variable.",
    )


def one_of(call: str, **choices: Any) -> dict[str, Any]:
    if len(given := {name: x for name, x in choices.items() if x is not None}) != 1:
        got = "both" if given else "neither"
        raise ValueError(f"{call}: needs either {' or '.join(choices)}, got {got}")
    return given


def _compared(xp: ArrayModule, a: Array, b: Array) -> Array:
    return a < b


def below(a: Variable, b: Any) -> Variable:
    return Derived(_compared)(a, b if isinstance(b, Variable) else _constant(a, b))


def _constant(like: Variable, value: float) -> Array:
    return like.device._full((), value, like.dtype)


def replaced(condition: Variable, value: float, x: Variable) -> Variable:
    return F.where(condition, _constant(x, value), x)


def where_defined(
    outside: Variable,
    value: float,
    formula: Callable[[Variable], Variable],
    x: Variable,
    safe: float,
) -> Variable:
    """Returns ``formula(x)``, or ``value`` outside. There x is ``safe``, so that no NaN arises."""
    return replaced(outside, value, formula(replaced(outside, safe, x)))


def xlogy(x: Variable, y: Variable) -> Variable:
    """``x * log(y)``, which is 0 wherever x is."""
    with np.errstate(divide="ignore"):
        return Weighted()(x, F.log(y))
