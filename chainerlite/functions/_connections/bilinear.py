"""The layer that is linear in each of two inputs."""

from __future__ import annotations

import math

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.op import named_operands
from chainerlite._autograd.shaping import as_dtype, as_wide
from chainerlite._errors import describe, expect_floats, invalid


def bilinear(
    e1: Operand,
    e2: Operand,
    W: Operand,
    V1: Operand | None = None,
    V2: Operand | None = None,
    b: Operand | None = None,
) -> Variable:
    """A layer that is linear in each of its two inputs.

    The result is (N, L)::

        y[n, l] = e1[n] @ W[:, :, l] @ e2[n] + (e1 @ V1 + e2 @ V2 + b)[n, l]

    Args:
        e1: The left input, (N, J). Further axes are flattened.
        e2: The right input, (N, K), likewise.
        W: The weights of the products, (J, K, L).
        V1: The weights of ``e1`` alone, (J, L). Give all three of the last arguments, or none.
        V2: The weights of ``e2`` alone, (K, L).
        b: The bias, (L,).
    """
    linear = {name: x for name, x in {"V1": V1, "V2": V2, "b": b}.items() if x is not None}
    if len(linear) not in (0, 3):
        raise ValueError(f"bilinear: needs all of V1, V2 and b or none, got only {list(linear)}")
    arrays = named_operands("bilinear", e1=e1, e2=e2, W=W, **linear)
    expect_floats("bilinear", **arrays)
    left, right, size = math.prod(e1.shape[1:]), math.prod(e2.shape[1:]), W.shape[-1:]
    shapes = [(left, right, *size), (left, *size), (right, *size), size][: 1 + len(linear)]
    is_batch = min(e1.ndim, e2.ndim) >= 2 and len(e1) == len(e2)
    if not is_batch or [x.shape for x in (W, *linear.values())] != shapes:
        needs = "e1 (N, J), e2 (N, K), W (J, K, L), and any V1 (J, L), V2 (K, L) and b (L,)"
        raise invalid("bilinear", needs, describe(**arrays))
    batch, outputs = len(e1), W.shape[2]
    x1, x2 = as_wide(e1).reshape(batch, left), as_wide(e2).reshape(batch, right)
    halfway = (x1 @ as_wide(W).reshape(left, right * outputs)).reshape(batch, right, outputs)
    y = (x2[:, None] @ halfway)[:, 0]
    if linear:
        y = y + x1 @ as_wide(V1) + x2 @ as_wide(V2) + as_wide(b)
    return as_dtype(y, e1.dtype)
