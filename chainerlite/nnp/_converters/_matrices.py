"""Linear algebra."""

from __future__ import annotations

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite.nnp._registry import converter


@converter("BatchMatmul")
def batch_matmul(a: Variable, b: Variable, *, transpose_a: bool, transpose_b: bool) -> Variable:
    return F.matmul(a, b, transpose_a, transpose_b)
