"""The ops behind Variable's arithmetic operators."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainerlite._autograd.formula import Formula
from chainerlite._autograd.hooks import unwatched_settings
from chainerlite._autograd.masking import Quotient, Times, Weighted
from chainerlite._autograd.op import Constant, Op, Operand, operands
from chainerlite._autograd.shaping import as_dtype, swap_last_axes, wide
from chainerlite._autograd.variable import Variable, as_array, as_variable
from chainerlite._errors import describe, expect_broadcastable, expect_floats, invalid
from chainerlite._kernels import arithmetic, products, ranges
from chainerlite._kernels.formulas import LARGE
from chainerlite.backend._arrays import (
    Array,
    ArrayModule,
    Shape,
    get_array_module,
    is_array,
    on_its_device,
)

_FLOAT32 = np.dtype(np.float32)
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_NORMAL = {  # the least and the greatest size that a dtype holds with all its digits
    np.dtype(kind): (float(np.finfo(kind).tiny), float(np.finfo(kind).max)) for kind in "ef"
}


def operand(symbol: str, other: Any, x: Variable) -> Operand:
    """Returns the other side of an operator. A number or an array takes the dtype of ``x``.

    A number beyond the range of that dtype comes back as a float, which an operator accepts.
    """
    if isinstance(other, Variable):
        return other
    if _is_plain(other, x) and type(x._array) is np.ndarray:
        return np.array(other, _FLOAT32)
    if isinstance(other, _NUMBERS) and x._array is not None and _is_beyond(other, x._array.dtype):
        return float(other)
    return _constant(symbol, other, x)


def _is_plain(other: Any, x: Variable) -> bool:
    """Answers quickly for the usual case: Python's own number, well in the range of a float32 x."""
    is_number = type(other) is float or type(other) is int
    return is_number and 1e-30 < abs(other) < 1e30 and getattr(x._array, "dtype", None) is _FLOAT32


def _is_beyond(number: Any, dtype: np.dtype) -> bool:
    if (limits := _NORMAL.get(dtype)) is None:
        return False
    size = abs(float(number))
    return limits[1] < size < math.inf or 0 < size < limits[0]


def _has_fraction(value: Any) -> bool:
    """Looks at the values only if their type allows one, since on a GPU that is a wait."""
    if is_array(value) and value.dtype.kind in "biu":
        return False
    return bool(get_array_module(value).any(value % 1 != 0))


@on_its_device
def _constant(symbol: str, other: Any, x: Variable) -> Array:
    if not isinstance(other, _NUMBERS) and not is_array(other):
        raise TypeError(
            f"{symbol}: needs a Variable, an array or a number, got {type(other).__name__}"
        )
    (array,) = operands(symbol, x)
    if array.dtype.kind != "f" and _has_fraction(other):
        needs = "a floating-point Variable to go with a fraction"
        raise invalid(symbol, needs, describe(x=array), "convert it with F.cast")
    if isinstance(other, _NUMBERS):
        return get_array_module(array).asarray(other, array.dtype)
    return other.astype(array.dtype, copy=False)


class _Binary(Op):
    """An operator on two arrays of one dtype, which broadcast."""

    symbol: str
    takes_integers = False

    def __init_subclass__(cls) -> None:
        cls.name = f"a {cls.symbol} b"
        super().__init_subclass__()

    @property
    def label(self) -> str:
        return f"_ {self.symbol} _"

    def __call__(self, a: Operand, *more: Operand) -> Any:
        (b,) = more
        if type(a) is not float and type(b) is not float:
            return self._apply((a, b), unwatched_settings())
        x, number = (b, a) if type(a) is float else (a, b)
        pair = as_dtype(x, np.float64), x._location._full((), number, np.float64)
        return as_dtype(self(*(pair if x is a else pair[::-1])), x.dtype)

    def check(self, a: Array, b: Array) -> None:
        if a.dtype != b.dtype or not (self.takes_integers or a.dtype.kind == "f"):
            expect_floats(self.name, a=a, b=b)
        if a.shape != b.shape and a.ndim and b.ndim:
            expect_broadcastable(self.name, a=a, b=b)


class Add(_Binary):
    symbol, takes_integers, is_elementwise = "+", True, True

    def compute(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a + b if a.size < LARGE > b.size else arithmetic.add(a, b)

    def vjp(self, gy: Operand) -> Any:
        return gy, gy


class Sub(_Binary):
    symbol, takes_integers, is_elementwise = "-", True, True

    def compute(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a - b if a.size < LARGE > b.size else arithmetic.subtract(a, b)

    def vjp(self, gy: Operand) -> Any:
        return gy, -gy if self._needs_grad[1] else None


class Mul(_Binary):
    symbol, takes_integers, is_elementwise = "*", True, True

    def compute(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a * b if a.size < LARGE > b.size else arithmetic.multiply(a, b)

    def vjp(self, gy: Operand, a: Operand, b: Operand) -> Any:
        return gy * b if self._needs_grad[0] else None, gy * a if self._needs_grad[1] else None

    def fused_vjp(self, gy: Array, a: Array, b: Array) -> Any:
        wanted, times = self._needs_grad, arithmetic.multiply
        if gy.size < LARGE:
            return gy * b if wanted[0] else None, gy * a if wanted[1] else None
        return times(b, gy) if wanted[0] else None, times(a, gy) if wanted[1] else None


class Div(_Binary, Formula):
    symbol = "/"

    def compute(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a / b

    def vjp(self, gy: Operand, a: Operand, b: Operand) -> Any:
        if b.dtype.itemsize == 2:
            gy, a, b = map(wide, (gy, a, b))
        # In this order no step leaves the range, unless the result times its gradient does.
        gb = -gy * (a / b) / b if self._needs_grad[1] else None
        return gy / b if self._needs_grad[0] else None, gb


class Pow(_Binary):
    symbol = "**"

    def compute(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a**b

    def vjp(self, gy: Operand, a: Operand, b: Operand, y: Operand) -> Any:
        gy, a, b, y = map(wide, (gy, a, b, y))
        ga = gb = None
        # a ** 0 and 0 ** b are constant, but their formulas would give 0 * inf.
        with np.errstate(all="ignore"):
            if self._needs_grad[0]:
                ga = Weighted().on(gy, Times().on(b, a ** (b - 1)))
            if self._needs_grad[1]:
                gb = Weighted().on(gy, Weighted().on(y, Log().on(a + (as_array(a) == 0))))
        return ga, gb


class _WithConstant(Op):
    """An operator whose other side is a constant, so that the gradient need not keep ``x``."""

    symbol: str
    is_elementwise = True

    def __init__(self, value: Any) -> None:
        self.value = value
        self.constant = float(value)  # which never widens an array, as NumPy's own scalars can

    @property
    def label(self) -> str:
        return f"_ {self.symbol} " + (f"({self.value})" if self.value < 0 else str(self.value))


class MulConstant(_WithConstant):
    name, symbol = "a * b", "*"

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        if x.size >= LARGE and (x.dtype == _FLOAT32 or xp is not np):
            return arithmetic.multiply(x, self.constant)
        return x * x.dtype.type(self.constant)  # or NumPy 1 would widen x for a large constant

    def vjp(self, gy: Operand) -> Any:
        return gy * self.constant

    def fused_vjp(self, gy: Array) -> Any:
        return gy * self.constant if gy.size < LARGE else arithmetic.multiply(gy, self.constant)


class DivConstant(_WithConstant):
    name, symbol = "a / b", "/"

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return arithmetic.divide(x, self.constant)

    def vjp(self, gy: Operand) -> Any:
        return DivConstant(self.value).on(gy)


class PowConstant(_WithConstant):
    name, symbol = "a ** b", "**"

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return arithmetic.power(x, self.constant)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        if not self.constant:
            return gy * 0
        gy, x, lower = wide(gy), wide(x), PowConstant(self.constant - 1)
        if self.constant >= 1 and self.constant.is_integer():
            return gy * self.constant * (x if self.constant == 2 else lower.on(x))
        with np.errstate(divide="ignore", invalid="ignore"):
            return Weighted().on(gy * self.constant, lower.on(x))


def _is_constant(other: Any, x: Variable) -> bool:
    if _is_plain(other, x):
        return True
    if not isinstance(other, _NUMBERS) or x._array is None:
        return False
    return (dtype := x._array.dtype).kind == "f" and not _is_beyond(other, dtype)


def multiply(x: Variable, other: Any) -> Variable:
    if _is_constant(other, x):
        return MulConstant(other)(x)
    return Mul()(x, operand("*", other, x))


def divide(x: Variable, other: Any) -> Variable:
    if isinstance(other, Variable):
        return Div()._on_pair(x, other)
    if _is_constant(other, x):
        return DivConstant(other)(x)
    return Div()(x, operand("/", other, x))


def power(x: Variable, other: Any) -> Variable:
    if _is_constant(other, x):
        return PowConstant(other)(x)
    return Pow()(x, operand("**", other, x))


class Neg(Formula):
    label = "__neg__"
    check = Op.accept

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return -x

    def vjp(self, gy: Operand) -> Any:
        return -gy


class Absolute(Formula):
    label = "|_|"

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return abs(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return gy * get_array_module(x).sign(as_array(x))


class Floor(Constant):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.floor(x) if x.dtype.kind == "f" else x.copy()


class Magnitude(Constant):
    """A power of two near the greatest size along some axes, by which to scale the input."""

    def __init__(self, axes: Shape, least: float = 0) -> None:
        self.axes = axes
        self.least = least

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return ranges.magnitude(x, self.axes, self.least)


class Elementary(Op):
    """A function of mathematics, which a picture of the graph shows by its usual name.

    Where its slope may be infinite or NaN, `Weighted` or `Quotient` applies it to the gradient. So
    an element that the loss does not use gets 0.
    """

    @property
    def label(self) -> str:
        return self.name


class Log(Elementary, Formula):
    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.log(x)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        return Quotient().on(gy, x)


class MatMul(Op):
    """The product of matrices, or of stacks of them."""

    name = "matmul"
    check = Op.accept

    def compute(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return products.matmul(a, b)

    def vjp(self, gy: Operand, a: Operand, b: Operand) -> Any:
        ga = MatMul().on(gy, swap_last_axes(b)) if self._needs_grad[0] else None
        gb = MatMul().on(swap_last_axes(a), gy) if self._needs_grad[1] else None
        return ga, gb


def promoted(call: str, **inputs: Operand) -> list[Variable]:
    """Returns floating-point inputs as Variables, in the widest of their dtypes."""
    arrays = operands(call, *inputs.values())
    for name, array in zip(inputs, arrays, strict=True):
        if array.dtype.kind != "f":
            expect_floats(call, **{name: array})
    if len(dtypes := {array.dtype for array in arrays}) == 1:
        return list(map(as_variable, inputs.values()))
    return [as_dtype(x, np.result_type(*dtypes)) for x in inputs.values()]


def matmul(a: Operand, b: Operand, transa: bool = False, transb: bool = False) -> Variable:
    """Multiplies matrices, or stacks of them: ``y = a @ b``.

    As in ``numpy.matmul``, the leading axes broadcast. A vector counts as one row if it is ``a``
    and as one column if it is ``b``, and the result lacks that axis.

    Args:
        a: Floats of shape ``(..., I, K)``, or ``(K,)``.
        b: Floats of shape ``(..., K, J)``, or ``(K,)``.
        transa, transb: Swap the last two axes of that input first. A vector is left as it is.

    Returns:
        A Variable of shape ``(..., I, J)``, in the wider of the two dtypes.

    >>> a = np.float32([[1, 2], [3, 4]])
    >>> F.matmul(a, a, transb=True).array.tolist()
    [[5.0, 11.0], [11.0, 25.0]]
    >>> F.matmul(np.ones((8, 5, 2), np.float32), a).shape
    (8, 5, 2)
    """
    a, b = promoted("matmul", a=a, b=b)
    return matrix_product("matmul", a, b, transa, transb)


def matrix_product(call: str, a: Variable, b: Variable, transa: bool, transb: bool) -> Variable:
    if a.ndim == 0 or b.ndim == 0:
        raise invalid(call, "inputs with at least one axis", describe(a=a, b=b))
    left = a[None] if a.ndim == 1 else swap_last_axes(a) if transa else a
    right = b[:, None] if b.ndim == 1 else swap_last_axes(b) if transb else b
    stacks = zip(left.shape[-3::-1], right.shape[-3::-1], strict=False)
    if left.shape[-1] != right.shape[-2] or any(m != n and 1 not in (m, n) for m, n in stacks):
        raise invalid(call, "shapes (..., i, k) and (..., k, j)", describe(a=a, b=b))
    y = MatMul()(left, right)
    if a.ndim == 1:
        y = y[..., 0, :]
    return y[..., 0] if b.ndim == 1 else y
