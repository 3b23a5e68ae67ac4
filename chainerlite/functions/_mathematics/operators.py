"""Variable's operators as functions, whose first input may be an array too."""

from __future__ import annotations

from typing import Any

from chainerlite._autograd import Operand, Variable, as_variable
from chainerlite.functions._mathematics.elementwise import absolute, add

__all__ = [
    "absolute",
    "add",
    "div",
    "floordiv",
    "matmul",
    "mul",
    "neg",
    "pow",
    "rdiv",
    "rfloordiv",
    "rmatmul",
    "rpow",
    "rsub",
    "sub",
]


def neg(self: Operand) -> Variable:
    """``-self``."""
    return -as_variable(self)


def sub(self: Operand, rhs: Any) -> Variable:
    """``self - rhs``."""
    return as_variable(self) - rhs


def rsub(self: Operand, rhs: Any) -> Variable:
    """``rhs - self``."""
    return rhs - as_variable(self)


def mul(self: Operand, rhs: Any) -> Variable:
    """``self * rhs``."""
    return as_variable(self) * rhs


def div(self: Operand, rhs: Any) -> Variable:
    """``self / rhs``."""
    return as_variable(self) / rhs


def rdiv(self: Operand, rhs: Any) -> Variable:
    """``rhs / self``."""
    return rhs / as_variable(self)


def floordiv(self: Operand, rhs: Any) -> Variable:
    """``self // rhs``."""
    return as_variable(self) // rhs


def rfloordiv(self: Operand, rhs: Any) -> Variable:
    """``rhs // self``."""
    return rhs // as_variable(self)


def pow(self: Operand, rhs: Any) -> Variable:
    """``self ** rhs``."""
    return as_variable(self) ** rhs


def rpow(self: Operand, rhs: Any) -> Variable:
    """``rhs ** self``."""
    return rhs ** as_variable(self)


def matmul(self: Operand, rhs: Any) -> Variable:
    """``self @ rhs``."""
    return as_variable(self) @ rhs


def rmatmul(self: Operand, rhs: Any) -> Variable:
    """``rhs @ self``."""
    return rhs @ as_variable(self)
