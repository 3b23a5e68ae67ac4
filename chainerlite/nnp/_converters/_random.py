"""Dropout and the random generators."""

from __future__ import annotations

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite.configuration import config
from chainerlite.nnp._call import Call
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._registry import converter


@converter("Dropout")
def dropout(x: Variable, *, p: float, seed: int, call: Call) -> Variable:
    if not 0 <= p < 1:
        raise NnpError(f"needs p of at least 0 and below 1, got {p}")
    if seed == -1 or not config.train:
        return F.dropout(x, p)
    return F.dropout(x, p, mask=call.constant((call.random(seed).rand(*x.shape) >= p) / (1 - p)))
