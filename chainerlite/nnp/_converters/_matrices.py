"""Linear algebra."""

from __future__ import annotations

from typing import Any

from chainerlite import functions as F
from chainerlite._autograd import Op, Operand, Variable
from chainerlite._autograd.shaping import swap_last_axes
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array, ArrayModule, get_array_module
from chainerlite.functions._mathematics.matrices import Inv
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._creation import diagonals
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter


@converter("BatchMatmul")
def batch_matmul(a: Variable, b: Variable, *, transpose_a: bool, transpose_b: bool) -> Variable:
    return F.matmul(a, b, transpose_a, transpose_b)


@converter("Einsum")
def einsum(x: Variable, *more: Variable, equation: str) -> Variable:
    """Unlike NumPy, nnabla sums over the axes of a ``...`` that the output leaves out.

    With three inputs or more it forgets some of the sums, which are all made here.
    """
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if not arrow or "..." not in inputs or "..." in output:
        return F.einsum(equation, x, *more)
    y = F.einsum(f"{inputs}->...{output}", x, *more)
    return F.sum(y, tuple(range(y.ndim - len(output))))


@converter("MatrixDiag")
def matrix_diag(x: Variable, *, call: Call) -> Variable:
    if not x.ndim:
        raise NnpError("needs an input with at least one axis")
    n = call.shape((*x.shape, x.shape[-1]))[-1]
    return F.where(call.xp.eye(n, dtype=bool), x[..., None], call.xp.zeros((), x.dtype))


def _square(x: Variable) -> Variable:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise NnpError("needs square matrices (..., n, n)")
    return x


@converter("MatrixDiagPart")
def matrix_diag_part(x: Variable) -> Variable:
    return F.diagonal(_square(x), 0, -2, -1)


@converter("Trilu")
def trilu(x: Variable, *, k: int, upper: bool, call: Call) -> Variable:
    offsets = diagonals(x, call)
    return F.where(offsets >= k if upper else offsets <= k, x, call.xp.zeros((), x.dtype))


converter("BatchDet")(lambda x: F.batch_det(x))
converter("BatchInv")(lambda x: F.batch_inv(x))


class LogDet(Op):
    """The determinant itself overflows float32 for matrices of quite ordinary size."""

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.linalg.slogdet(widened(x))[1].astype(x.dtype, copy=False)

    def vjp(self, gy: Operand, x: Operand) -> Any:
        inverse = Inv("the gradient of BatchLogdet").on(swap_last_axes(x))
        return gy.reshape((*gy.shape, 1, 1)) * inverse


@converter("BatchLogdet")
def batch_logdet(x: Variable) -> Variable:
    return LogDet()(_square(x))


class Cholesky(Op):
    """Reads the lower triangle. The gradient is the symmetric one, shared between both halves."""

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return xp.linalg.cholesky(widened(x)).astype(x.dtype, copy=False)

    def vjp(self, gy: Operand, y: Operand) -> Any:
        xp, n = get_array_module(gy), y.shape[-1]
        lower = xp.tri(n, dtype=y.dtype) - xp.eye(n, dtype=y.dtype) / 2
        inverse = Inv("the gradient of BatchCholesky").on(y)
        gx = swap_last_axes(inverse) @ (swap_last_axes(y) @ gy * lower) @ inverse
        return (gx + swap_last_axes(gx)) / 2


@converter("BatchCholesky")
def batch_cholesky(x: Variable, *, upper: bool) -> Variable:
    lower = Cholesky()(_square(x))
    return swap_last_axes(lower) if upper else lower
