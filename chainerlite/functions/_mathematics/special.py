"""Special functions, from SciPy on the host and from CuPy on a GPU."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite._autograd import Operand, Variable, as_array
from chainerlite._autograd.arithmetic import Elementary
from chainerlite._autograd.masking import Weighted
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import Cast
from chainerlite._errors import describe, expect_broadcastable, expect_floats, invalid
from chainerlite._io.optional import needing
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module
from chainerlite.functions._mathematics.elementwise import Exp

_DOUBLE, _ROOT_PI = np.dtype(np.float64), math.sqrt(math.pi)


class _Special(Elementary):
    """A function of its first input. A second one, its order, has no gradient.

    The value and the slope are computed in float64, since several slopes are small differences.
    """

    differentiable = 1
    slope: Callable[..., Operand]
    in_scipy = ""  # its name there, if that is another

    def check(self, x: Array, *order: Array) -> None:
        expect_floats(self.name, x=x)
        for each in order:
            expect_broadcastable(self.name, x=x, order=each)

    def compute(self, xp: ArrayModule, x: Array, order: Array = None) -> Array:
        with needing(self.name, "SciPy"):
            special = importlib.import_module(f"{'' if xp is np else 'cupyx.'}scipy.special")
        first = () if order is None else (xp.asarray(order),)
        y = getattr(special, self.in_scipy or self.name)(*first, x.astype(_DOUBLE, copy=False))
        with np.errstate(over="ignore"):
            return xp.asarray(y).astype(x.dtype, copy=False)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return self.pulled(gy, x)

    def pulled(self, gy: Operand, x: Operand, *order: Operand) -> Operand:
        with np.errstate(over="ignore", divide="ignore"):
            return Weighted().on(Cast(_DOUBLE).on(gy), self.slope(Cast(_DOUBLE).on(x), *order))


def _exp_of_square(x: Operand, factor: float) -> Operand:
    return Exp().on(x * x * factor)


class Erfc(_Special):
    def slope(self, x: Operand) -> Operand:
        return _exp_of_square(x, -1.0) * (-2 / _ROOT_PI)


def erfc(x: Operand) -> Variable:
    """The complementary error function, ``1 - erf(x)``, of each element of ``x``.

    It stays accurate where the result is tiny. It needs SciPy.
    """
    return Erfc()(x)


class Erfcx(_Special):
    def slope(self, x: Operand) -> Operand:
        return 2 * x * Erfcx().on(x) - 2 / _ROOT_PI


def erfcx(x: Operand) -> Variable:
    """The scaled complementary error function of each element of ``x``.

    It is ``exp(x * x) * erfc(x)``, computed so that a large ``x`` does not overflow. It needs
    SciPy.
    """
    return Erfcx()(x)


class Erfinv(_Special):
    def slope(self, x: Operand) -> Operand:
        return _exp_of_square(Erfinv().on(x), 1.0) * (_ROOT_PI / 2)


def erfinv(x: Operand) -> Variable:
    """The inverse of `erf`, for each element of ``x`` from -1 to 1. It needs SciPy."""
    return Erfinv()(x)


class Erfcinv(_Special):
    def slope(self, x: Operand) -> Operand:
        return _exp_of_square(Erfcinv().on(x), 1.0) * (-_ROOT_PI / 2)


def erfcinv(x: Operand) -> Variable:
    """The inverse of `erfc`, for each element of ``x`` from 0 to 2. It needs SciPy."""
    return Erfcinv()(x)


class Ndtr(_Special):
    def slope(self, x: Operand) -> Operand:
        return _exp_of_square(x, -0.5) / math.sqrt(2 * math.pi)


def ndtr(x: Operand) -> Variable:
    """The standard normal distribution function of each element of ``x``.

    It is ``(1 + erf(x / sqrt(2))) / 2``, the probability of a draw below ``x``. It needs SciPy.
    """
    return Ndtr()(x)


class Ndtri(_Special):
    def slope(self, x: Operand) -> Operand:
        return _exp_of_square(Ndtri().on(x), 0.5) * math.sqrt(2 * math.pi)


def ndtri(x: Operand) -> Variable:
    """The inverse of `ndtr`, for each element of ``x`` from 0 to 1. It needs SciPy."""
    return Ndtri()(x)


class LogNdtr(_Special):
    def slope(self, x: Operand) -> Operand:
        return math.sqrt(2 / math.pi) / Erfcx().on(x * -math.sqrt(0.5))


def log_ndtr(x: Operand) -> Variable:
    """The logarithm of `ndtr` of each element of ``x``, accurate far below 0. It needs SciPy."""
    return LogNdtr()(x)


class Lgamma(_Special):
    in_scipy = "gammaln"

    def slope(self, x: Operand) -> Operand:
        return Digamma().on(x)


def lgamma(x: Operand) -> Variable:
    """The log-gamma function, ``log(abs(gamma(x)))``, of each element of ``x``. It needs SciPy."""
    return Lgamma()(x)


class Digamma(_Special):
    def slope(self, x: Operand) -> Operand:
        return Zeta().on(x, np.array(2.0))


def digamma(x: Operand) -> Variable:
    """The derivative of `lgamma`, for each element of ``x``. It needs SciPy."""
    return Digamma()(x)


class Polygamma(_Special):
    def vjp(self, gy: Operand, x: Operand, order: Operand) -> Any:  # type: ignore[override]
        return self.pulled(gy, x, order)

    def slope(self, x: Operand, n: Operand) -> Operand:
        return Polygamma().on(x, n + 1)


def polygamma(n: Operand, x: Operand) -> Variable:
    """The derivative of order ``n`` of `digamma`, for each element of ``x``. It needs SciPy.

    ``n`` is an integer from 0, or an array of them that broadcasts with ``x``.
    """
    if (order := _order("polygamma", n, x)).dtype.kind not in "iu":
        raise invalid("polygamma", "an integer n", describe(n=order))
    return Polygamma()(x, Cast(np.dtype(np.int64))(order))


class Zeta(_Special):
    def vjp(self, gy: Operand, x: Operand, order: Operand) -> Any:  # type: ignore[override]
        return self.pulled(gy, x, order)

    def slope(self, q: Operand, s: Operand) -> Operand:
        return Zeta().on(q, s + 1) * -get_array_module(q).asarray(as_array(s))


def zeta(x: Operand, q: Operand) -> Variable:
    """Hurwitz's zeta function: the sum of ``(k + q) ** -x`` over k from 0. It needs SciPy.

    ``x`` is a number above 1, or an array of them that broadcasts with ``q``. Only ``q`` gets a
    gradient.
    """
    return Zeta()(q, Cast(_DOUBLE)(_order("zeta", x, q)))


def _order(call: str, order: Any, x: Operand) -> Operand:
    if np.isscalar(order):
        return np.array(order)
    operands(call, order, x)
    return order
