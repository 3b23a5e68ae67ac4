"""Running sums and products, and the whole product, whose gradient is made of running ones."""

from __future__ import annotations

import math
from typing import Any

from chainerlite._autograd import Op, Operand, Variable
from chainerlite._autograd.indexing import Concat
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import reshape
from chainerlite._autograd.summation import Reduction
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module
from chainerlite.backend._checks import expect_floats, normalize_axis


class _Running(Op):
    def __init__(self, axis: int) -> None:
        self.axis = axis

    def part(self, x: Operand, start: Any = None, stop: Any = None, step: int = 1) -> Operand:
        return x[(slice(None),) * self.axis + (slice(start, stop, step),)]


def _run(op: type[_Running], x: Operand, axis: int | None) -> Variable:
    (array,) = operands(op.name, x)
    expect_floats(op.name, x=array)
    if axis is None:
        return op(0)(reshape(x, array.size))
    return op(normalize_axis(op.name, axis, array.ndim))(x)


class Cumsum(_Running):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return widened(x).cumsum(self.axis).astype(x.dtype, copy=False)

    def vjp(self, gy: Operand) -> Any:
        return self.part(Cumsum(self.axis).on(self.part(gy, step=-1)), step=-1)


def cumsum(x: Operand, axis: int | None = None) -> Variable:
    """The running sum along an axis, or along the flattened input."""
    return _run(Cumsum, x, axis)


class Cumprod(_Running):
    """Its gradient never divides by ``x``, so it is right at zeros too."""

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return widened(x).cumprod(self.axis).astype(x.dtype, copy=False)

    def vjp(self, gy: Operand, x: Operand, y: Operand) -> Any:
        # Solves total[i] = gy[i] + x[i + 1] * total[i + 1], doubling the reach in each round.
        part, total, factors, reach = self.part, gy, self.part(x, 1), 1
        while reach < x.shape[self.axis]:
            head = part(total, None, -reach) + factors * part(total, reach)
            total = Concat(self.axis).on(head, part(total, -reach))
            factors = part(factors, None, -reach) * part(factors, reach)
            reach *= 2
        return self.delayed(y) * total

    def delayed(self, y: Operand) -> Operand:
        """Turns the running product into that of the elements before each one."""
        shape = [min(n, 1) if i == self.axis else n for i, n in enumerate(y.shape)]
        ones = get_array_module(y).ones(shape, y.dtype)
        return Concat(self.axis).on(ones, self.part(y, None, -1))


def cumprod(x: Operand, axis: int | None = None) -> Variable:
    """The running product along an axis, or along the flattened input."""
    return _run(Cumprod, x, axis)


def _product_before(rows: Operand) -> Operand:
    op = Cumprod(1)
    return op.delayed(op.on(rows))


class Prod(Reduction):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return widened(x).prod(self.axis, keepdims=self.keepdims).astype(x.dtype, copy=False)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        order = [i for i in range(x.ndim) if i not in self.axis] + list(self.axis)
        moved = x.transpose(order)
        rows = moved.reshape((gy.size, math.prod([x.shape[i] for i in self.axis])))
        others = _product_before(rows) * _product_before(rows[:, ::-1])[:, ::-1]
        gx = (others * gy.reshape((gy.size, 1))).reshape(moved.shape)
        return gx.transpose(sorted(range(x.ndim), key=order.__getitem__))


def prod(x: Operand, axis: Any = None, keepdims: bool = False) -> Variable:
    """Multiplies the elements along one axis, several, or all."""
    return Prod(axis, keepdims)(x)
