"""Comparisons, logic and the choices that rest on them. A truth is 0 or 1, with no gradient."""

from __future__ import annotations

from chainerlite import functions as F
from chainerlite._autograd import Operand, Variable
from chainerlite._errors import expect_broadcastable
from chainerlite.nnp._converters._surrogates import constant_like, on_values, truth
from chainerlite.nnp._registry import converter

_TESTS = {
    "Equal": "equal",
    "NotEqual": "not_equal",
    "GreaterEqual": "greater_equal",
    "Greater": "greater",
    "LessEqual": "less_equal",
    "Less": "less",
    "LogicalAnd": "logical_and",
    "LogicalOr": "logical_or",
    "LogicalXor": "logical_xor",
}


def _register(kind: str, test: str) -> None:
    @converter(kind)
    def of_two(a: Variable, b: Variable) -> Variable:
        expect_broadcastable(kind, x0=a, x1=b)
        return truth(test, a, b)

    converter(f"{kind}Scalar")(lambda x, *, val: truth(test, x, val))


for _kind, _test in _TESTS.items():
    _register(_kind, _test)

converter("LogicalNot")(lambda x: truth("equal", x, 0))
converter("IsNaN")(lambda x: truth("isnan", x))
converter("IsInf")(lambda x: truth("isinf", x))
converter("ResetNaN")(lambda x, *, val: F.where(on_values("isnan", x), constant_like(x, val), x))
converter("ResetInf")(lambda x, *, val: F.where(on_values("isinf", x), constant_like(x, val), x))


def _winner(test: str, a: Variable, b: Operand) -> Variable:
    """On a tie, or with a NaN, the second input wins."""
    return F.where(on_values(test, a, b), a, b)


converter("Minimum2")(lambda a, b: _winner("less", a, b))
converter("Maximum2")(lambda a, b: _winner("greater", a, b))
converter("MinimumScalar")(lambda x, *, val: _winner("less", x, constant_like(x, val)))
converter("MaximumScalar")(lambda x, *, val: _winner("greater", x, constant_like(x, val)))
