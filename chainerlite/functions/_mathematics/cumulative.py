"""Running sums and products, and the whole product, whose gradient is made of running ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._autograd import Op, Operand, Variable, as_array
from chainerlite._autograd.indexing import Concat
from chainerlite._autograd.masking import Times
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import Cast, reshape
from chainerlite._autograd.summation import Reduction
from chainerlite._errors import expect_floats, normalize_axis
from chainerlite._kernels.products import running_sum
from chainerlite._kernels.ranges import balanced, ldexp
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module

_FLOAT64 = np.dtype(np.float64)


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
        return running_sum(x, self.axis)

    def vjp(self, gy: Operand) -> Any:
        return self.part(Cumsum(self.axis).on(self.part(gy, step=-1)), step=-1)


def cumsum(x: Operand, axis: int | None = None) -> Variable:
    """The running sum ``y[i] = x[0] + ... + x[i]`` along an axis.

    The result has the shape of ``x``. If ``axis`` is None, ``x`` is flattened first.
    """
    return _run(Cumsum, x, axis)


def _running_product(x: Array, axis: int) -> Array:
    """It is in float64, and comes back into range after a stretch outside."""
    x = x.astype(_FLOAT64, copy=False)
    running, steps = balanced(x, axis)
    with np.errstate(over="ignore"):
        return ldexp(ldexp(x, -steps).cumprod(axis), running)


class Cumprod(_Running):
    """Its gradient never divides by ``x``, so it is right at zeros too."""

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return _running_product(x, self.axis).astype(x.dtype, copy=False)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        gy, x = Cast(_FLOAT64).on(gy), Cast(_FLOAT64).on(x)
        with np.errstate(over="ignore"):  # what comes after a zero does not count
            return Times().on(self.product_before(x), self._totals(gy, x))

    def _totals(self, gy: Operand, x: Operand) -> Operand:
        # Solves total[i] = gy[i] + x[i + 1] * total[i + 1], doubling the reach in each round.
        part, total, factors, reach = self.part, gy, self.part(x, 1), 1
        while reach < x.shape[self.axis]:
            head = part(total, None, -reach) + Times().on(factors, part(total, reach))
            total = Concat(self.axis).on(head, part(total, -reach))
            factors = Times().on(part(factors, None, -reach), part(factors, reach))
            reach *= 2
        return total

    def product_before(self, x: Operand) -> Operand:
        """Returns the product of the elements before each one."""
        shape = [min(n, 1) if i == self.axis else n for i, n in enumerate(x.shape)]
        ones = get_array_module(x).ones(shape, x.dtype)
        return Concat(self.axis).on(ones, Cumprod(self.axis).on(self.part(x, None, -1)))


def cumprod(x: Operand, axis: int | None = None) -> Variable:
    """The running product ``y[i] = x[0] * ... * x[i]`` along an axis.

    The result has the shape of ``x``. If ``axis`` is None, ``x`` is flattened first. The gradient
    is exact also where ``x`` has zeros.
    """
    return _run(Cumprod, x, axis)


class Ldexp(Op):
    """``x * 2 ** exponents``. It is its own gradient."""

    differentiable = 1
    check = Op.accept

    def compute(self, xp: ArrayModule, x: Array, exponents: Array) -> Array:
        return ldexp(x, exponents)

    def vjp(self, gy: Operand, exponents: Operand) -> Any:
        return Ldexp().on(gy, exponents)


class Prod(Reduction):
    """It multiplies `balanced` factors, so their order cannot make it overflow."""

    def _rows(self, x: Operand) -> tuple[Operand, list[int]]:
        """Returns the factors of each product in float64, and the order that the axes then have."""
        kept = [i for i in range(x.ndim) if i not in self.axis]
        sizes = [math.prod([x.shape[i] for i in axes]) for axes in (kept, self.axis)]
        order = [*kept, *self.axis]
        return Cast(_FLOAT64).on(x).transpose(order).reshape(sizes), order

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        rows, _ = self._rows(x)
        _, steps = balanced(rows, 1)
        y = ldexp(ldexp(rows, -steps).prod(1), steps.sum(1)).astype(x.dtype, copy=False)
        y = y.reshape([1 if i in self.axis else n for i, n in enumerate(x.shape)])
        return y if self.keepdims else y.squeeze(self.axis)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        rows, order = self._rows(x)
        _, steps = balanced(as_array(rows), 1)
        rows, before = Ldexp().on(rows, -steps), Cumprod(1).product_before
        others = before(rows) * before(rows[:, ::-1])[:, ::-1]
        gx = others * Cast(_FLOAT64).on(gy).reshape((gy.size, 1))
        gx = (
            Ldexp().on(gx, steps.sum(1, keepdims=True) - steps).reshape([x.shape[i] for i in order])
        )
        return gx.transpose(sorted(range(x.ndim), key=order.__getitem__))


def prod(x: Operand, axis: Any = None, keepdims: bool = False) -> Variable:
    """Multiplies the elements along one axis, several, or all.

    Args:
        x: The input, of any shape.
        axis: An axis, a tuple of axes, or None for all of them. The result lacks these axes.
        keepdims: Whether to leave those axes in the result, with size 1.
    """
    return Prod.over(x, axis, keepdims)
