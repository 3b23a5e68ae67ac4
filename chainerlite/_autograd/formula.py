"""Formula, for an op whose value and gradient each become one pass in C, or one launch."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite._autograd.op import Op
from chainerlite._kernels.formulas import compiler_for
from chainerlite.backend._arrays import Array, ArrayModule

_WORTH_C = 1 << 12  # elements


class Formula(Op):
    """An op with no settings, whose ``compute`` and ``vjp`` both work on a `symbols.Symbol`."""

    is_elementwise = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "compute" in vars(cls):
            cls.compute = _computing(cls.compute)
        if "vjp" in vars(cls):
            cls.fused_vjp = _differentiating(cls.vjp)


def _computing(portable: Callable[..., Any]) -> Callable[..., Any]:
    @functools.cache
    def compiled(compiler: Any, kind: Any, count: int) -> Callable[..., Array]:
        return compiler(functools.partial(portable, object.__new__(kind), np), count)

    @functools.wraps(portable)
    def compute(self: Any, xp: ArrayModule, *xs: Array) -> Any:
        if xs[0].size < _WORTH_C > xs[-1].size or not (compiler := compiler_for(xs)):
            return portable(self, xp, *xs)
        return compiled(compiler, self.__class__, len(xs))(*xs)

    return compute


def _differentiating(portable: Callable[..., Any]) -> Callable[..., Any]:
    @functools.cache
    def compiled(
        compiler: Any, kind: Any, count: int, wanted: tuple[bool, ...]
    ) -> Callable[..., Any]:
        op = object.__new__(kind)
        op._needs_grad = wanted
        # gy comes last, so that a gradient has the order in memory of the values.
        return compiler(lambda *xs: portable(op, xs[-1], *xs[:-1]), count)

    def fused_vjp(self: Any, gy: Array, *kept: Array) -> Any:
        if gy.size < _WORTH_C or not (compiler := compiler_for(operands := (*kept, gy))):
            return portable(self, gy, *kept)
        return compiled(compiler, self.__class__, len(operands), tuple(self._needs_grad))(*operands)

    return fused_vjp
