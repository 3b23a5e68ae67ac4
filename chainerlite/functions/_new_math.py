from chainerlite.functions._activation import crelu, hard_sigmoid, maxout, selu
from chainerlite.functions._contraction import einsum, tensordot
from chainerlite.functions._cumulative import cumprod, cumsum, prod
from chainerlite.functions._math import (
    ceil,
    erf,
    expm1,
    log1p,
    log2,
    log10,
    rsqrt,
    sign,
    squared_difference,
)
from chainerlite.functions._matrices import (
    batch_det,
    batch_inv,
    batch_l2_norm_squared,
    batch_matmul,
    det,
    inv,
)
from chainerlite.functions._noise import gumbel_softmax
from chainerlite.functions._parametric import prelu, swish
from chainerlite.functions._trigonometry import (
    arccos,
    arcsin,
    arctan,
    arctan2,
    arctanh,
    cosh,
    sinh,
    tan,
)

__all__ = [
    "arccos",
    "arcsin",
    "arctan",
    "arctan2",
    "arctanh",
    "batch_det",
    "batch_inv",
    "batch_l2_norm_squared",
    "batch_matmul",
    "ceil",
    "cosh",
    "crelu",
    "cumprod",
    "cumsum",
    "det",
    "einsum",
    "erf",
    "expm1",
    "gumbel_softmax",
    "hard_sigmoid",
    "inv",
    "log1p",
    "log2",
    "log10",
    "maxout",
    "prelu",
    "prod",
    "rsqrt",
    "selu",
    "sign",
    "sinh",
    "squared_difference",
    "swish",
    "tan",
    "tensordot",
]
