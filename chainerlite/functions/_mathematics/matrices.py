"""Determinants, inverses, and products and norms over a batch."""

from __future__ import annotations

from typing import Any

import numpy as np

from chainerlite._autograd import Op, Operand, Variable
from chainerlite._autograd.arithmetic import MatMul, matrix_product, promoted
from chainerlite._autograd.masking import Masked
from chainerlite._autograd.op import operands
from chainerlite._autograd.shaping import Cast, as_dtype, as_wide, reshape, swap_last_axes, wide
from chainerlite._autograd.summation import Sum, sum
from chainerlite._errors import describe, expect_floats, invalid
from chainerlite._kernels.products import widened
from chainerlite._kernels.ranges import balanced, ldexp, magnitude, masked
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module
from chainerlite.functions._arrays.joining import Where
from chainerlite.functions._mathematics.elementwise import square


def _expect_square(call: str, a: Operand, ndim: int) -> None:
    (array,) = operands(call, a)
    expect_floats(call, a=array)
    if array.ndim != ndim or array.shape[-1] != array.shape[-2]:
        shape = "(n, n)" if ndim == 2 else "(batch, n, n)"
        raise invalid(call, f"a of shape {shape}", describe(a=array))


class Inv(Op):
    def __init__(self, call: str) -> None:
        self.call = call

    def compute(self, xp: ArrayModule, a: Array) -> Array:
        try:
            return xp.linalg.inv(widened(a)).astype(a.dtype, copy=False)
        except np.linalg.LinAlgError:  # CuPy would have to wait to know, so it gives inf or NaN
            raise ValueError(
                f"{self.call}: needs matrices that have an inverse, "
                f"got a singular one in {describe(a=a)}"
            ) from None

    def vjp(self, gy: Operand, y: Operand) -> Any:
        gy, transposed = wide(gy), swap_last_axes(wide(y))
        return -MatMul().on(MatMul().on(transposed, gy), transposed)


def inv(a: Operand) -> Variable:
    """The inverse of a square matrix ``a`` (n, n).

    A singular matrix is a ValueError on the CPU, and gives infinities or NaN on a GPU.
    """
    _expect_square("inv", a, 2)
    return Inv("inv")(a)


def batch_inv(a: Operand) -> Variable:
    """The inverse of each matrix in ``a`` (N, n, n), in the same shape. See `inv`."""
    _expect_square("batch_inv", a, 3)
    return Inv("batch_inv")(a)


class Cofactors(Op):
    """The gradient of a determinant. It comes from the SVD, as a matrix may have no inverse."""

    def compute(self, xp: ArrayModule, a: Array) -> Array:
        if not a.size:
            return a
        is_finite = xp.isfinite(a).all((-2, -1), keepdims=True)
        a = masked(a, is_finite)
        exponents = 0  # of the factors that scaling takes out of each minor
        for axis in -1, -2:  # or the SVD would lose a small row or column beside a large one
            a = a / (size := magnitude(a, (axis,)))
            taken = xp.rint(xp.log2(size))
            exponents = exponents + taken.sum((-2, -1), keepdims=True) - taken
        u, s, v = xp.linalg.svd(a)
        _, steps = balanced(s[..., :-1], s.ndim - 1)  # the last value is the least, and may be 0
        factor = ldexp(s[..., :-1], -steps).prod(-1) * xp.sign(xp.linalg.det(u @ v))
        shares = (s[..., -1:] + (s == 0)) / (s + (s == 0)) * factor[..., None]
        y = ldexp((u * shares[..., None, :]) @ v, exponents + steps.sum(-1)[..., None, None])
        return xp.where(is_finite, y, np.nan)

    def vjp(self, gy: Operand, a: Operand) -> Any:
        # A row of gy times its cofactors is the determinant of a with that row in place of its own.
        replaced = get_array_module(a).eye(a.shape[-1], dtype=bool)[:, :, None]
        matrices = Where().on(gy[..., None, :, :], a[..., None, :, :], replaced)
        return Sum((a.ndim - 2,)).on(Masked().on(Cofactors().on(matrices), ~replaced))


class Det(Op):
    label = "det"

    def compute(self, xp: ArrayModule, a: Array) -> Array:
        return xp.linalg.det(widened(a)).astype(a.dtype, copy=False)

    def vjp(self, gy: Operand, a: Operand) -> Any:
        gy, a = (Cast(np.dtype(np.float64)).on(each) for each in (gy, a))
        return gy.reshape((*gy.shape, 1, 1)) * Cofactors().on(a)


def det(a: Operand) -> Variable:
    """The determinant of a square matrix, as a scalar.

    ``a`` is (n, n), or the filter (n, n, 1, 1) of a 1 by 1 convolution. The gradient is exact also
    for a singular matrix.
    """
    if set((shape := operands("det", a)[0].shape)[2:]) == {1}:
        a = reshape(a, shape[:2])
    _expect_square("det", a, 2)
    return Det()(a)


def batch_det(a: Operand) -> Variable:
    """The determinant of each matrix in ``a`` (N, n, n), as a vector (N,). See `det`."""
    _expect_square("batch_det", a, 3)
    return Det()(a)


class Cholesky(Op):
    label = "cholesky"

    def compute(self, xp: ArrayModule, a: Array) -> Array:
        try:
            return xp.linalg.cholesky(widened(a)).astype(a.dtype, copy=False)
        except np.linalg.LinAlgError as error:
            got = f"one that is not in {describe(a=a)}"
            raise type(error)(f"cholesky: needs positive definite matrices, got {got}") from None

    def vjp(self, gy: Operand, y: Operand) -> Any:
        xp, gy, y, n = get_array_module(y), wide(gy), wide(y), y.shape[-1]
        halved = xp.tri(n, dtype=y.dtype) - xp.eye(n, dtype=y.dtype) / 2
        inverse = Inv("cholesky").on(y)
        middle = MatMul().on(swap_last_axes(y), gy) * halved
        gx = MatMul().on(MatMul().on(swap_last_axes(inverse), middle), inverse)
        return (gx + swap_last_axes(gx)) * 0.5


def cholesky(a: Operand) -> Variable:
    """The Cholesky factor of ``a``, which is the lower triangular L with ``L @ L.T == a``.

    ``a`` is a symmetric, positive definite matrix (n, n), or a batch of them (..., n, n). The
    result has the same shape. The gradient of ``a`` is symmetric too.
    """
    _expect_square("cholesky", a, max(2, operands("cholesky", a)[0].ndim))
    return Cholesky()(a)


def batch_matmul(a: Operand, b: Operand, transa: bool = False, transb: bool = False) -> Variable:
    """Multiplies two batches of matrices, by ``y[n] = a[n] @ b[n]``.

    It differs from `matmul` in that an input (N, K) is a batch of columns, (N, K, 1).

    Args:
        a, b: The matrices, (N, I, K) and (N, K, J) after any transposing. The result is (N, I, J).
        transa, transb: Whether to transpose each matrix of ``a``, or of ``b``, first.
    """
    a, b = promoted("batch_matmul", a=a, b=b)
    if a.ndim not in (2, 3) or b.ndim not in (2, 3):
        raise invalid("batch_matmul", "inputs with 2 or 3 axes", describe(a=a, b=b))
    a, b = (x if x.ndim == 3 else x.reshape(*x.shape, 1) for x in (a, b))
    return matrix_product("batch_matmul", a, b, transa, transb)


def batch_l2_norm_squared(x: Operand) -> Variable:
    """The squared Euclidean length of each example, ``y[n] = sum(x[n] ** 2)``.

    ``x`` is (N, ...) with at least two axes, and the result is (N,).
    """
    (array,) = operands("batch_l2_norm_squared", x)
    expect_floats("batch_l2_norm_squared", x=array)
    if array.ndim < 2:
        raise invalid(
            "batch_l2_norm_squared", "x of shape (batch, features, ...)", describe(x=array)
        )
    return as_dtype(sum(square(as_wide(x)), tuple(range(1, array.ndim))), array.dtype)
