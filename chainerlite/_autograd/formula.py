"""Formula, for an op whose value and gradient each become one pass in C."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite._autograd.op import Op
from chainerlite._kernels import formulas
from chainerlite.backend._arrays import Array, ArrayModule

_WORTH_C = 1 << 12  # elements


class Formula(Op):
    """An op with no settings, whose ``compute`` and ``vjp`` both work on a `formulas.Symbol`."""

    is_elementwise = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "compute" in vars(cls):
            cls.compute = _computing(cls.compute)
        if "vjp" in vars(cls):
            cls.fused_vjp = _differentiating(cls.vjp)


def _computing(portable: Callable[..., Any]) -> Callable[..., Any]:
    @functools.cache
    def compiled(kind: Any, count: int) -> Callable[..., Array]:
        return formulas.in_c(functools.partial(portable, kind(), np), count)

    @functools.wraps(portable)
    def compute(self: Any, xp: ArrayModule, *xs: Array) -> Any:
        if xs[0].size < _WORTH_C > xs[-1].size or not formulas.suits_c(xs):
            return portable(self, xp, *xs)
        return compiled(self.__class__, len(xs))(*xs)

    return compute


def _differentiating(portable: Callable[..., Any]) -> Callable[..., Any]:
    @functools.cache
    def compiled(kind: Any, count: int, wanted: tuple[bool, ...]) -> Callable[..., Any]:
        op = kind()
        op._needs_grad = wanted
        # gy comes last, so that a gradient has the order in memory of the values.
        return formulas.in_c(lambda *xs: portable(op, xs[-1], *xs[:-1]), count)

    def fused_vjp(self: Any, gy: Array, *kept: Array) -> Any:
        if gy.size < _WORTH_C or not formulas.suits_c(operands := (*kept, gy)):
            return portable(self, gy, *kept)
        return compiled(self.__class__, len(operands), tuple(self._needs_grad))(*operands)

    return fused_vjp
