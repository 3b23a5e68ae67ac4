"""Comparisons, logic and the choices that rest on them. A truth is 0 or 1, with no gradient."""

from __future__ import annotations

import operator
from collections.abc import Callable

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._errors import expect_broadcastable
from chainerlite.backend._arrays import Array
from chainerlite.nnp._converters._surrogates import constant_like
from chainerlite.nnp._registry import converter

_TESTS: dict[str, Callable[[Array, Array], Array]] = {
    "Equal": operator.eq,
    "NotEqual": operator.ne,
    "GreaterEqual": operator.ge,
    "Greater": operator.gt,
    "LessEqual": operator.le,
    "Less": operator.lt,
    "LogicalAnd": lambda a, b: (a != 0) & (b != 0),
    "LogicalOr": lambda a, b: (a != 0) | (b != 0),
    "LogicalXor": lambda a, b: (a != 0) ^ (b != 0),
}


def _register(kind: str, test: Callable[[Array, Array], Array]) -> None:
    @converter(kind)
    def of_two(a: Variable, b: Variable) -> Array:
        expect_broadcastable(kind, x0=a.array, x1=b.array)
        return constant_like(a, test(a.array, b.array))

    @converter(f"{kind}Scalar")
    def with_scalar(x: Variable, *, val: float) -> Array:
        return constant_like(x, test(x.array, constant_like(x, val)))


for _kind, _test in _TESTS.items():
    _register(_kind, _test)

converter("LogicalNot")(lambda x: constant_like(x, x.array == 0))
converter("IsNaN")(lambda x: constant_like(x, x.xp.isnan(x.array)))
converter("IsInf")(lambda x: constant_like(x, x.xp.isinf(x.array)))
converter("ResetNaN")(lambda x, *, val: F.where(x.xp.isnan(x.array), constant_like(x, val), x))
converter("ResetInf")(lambda x, *, val: F.where(x.xp.isinf(x.array), constant_like(x, val), x))

# On a tie, or with a NaN, the second input wins.
converter("Minimum2")(lambda a, b: F.where(a.array < b.array, a, b))
converter("Maximum2")(lambda a, b: F.where(a.array > b.array, a, b))
converter("MinimumScalar")(lambda x, *, val: F.where(x.array < val, x, constant_like(x, val)))
converter("MaximumScalar")(lambda x, *, val: F.where(x.array > val, x, constant_like(x, val)))
