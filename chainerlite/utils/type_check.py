"""The language in which users' functions state what inputs they take.

>>> import numpy as np
>>> def check_type_forward(in_types):
...     _argname(in_types, ("x",))
...     expect(in_types[0].dtype.kind == "f", in_types[0].ndim == 2)
>>> _run("Dense", check_type_forward, [np.zeros(3)])
Traceback (most recent call last):
chainerlite._errors.InvalidType: Dense: needs x.ndim == 2, got 1 != 2

A check first runs on plain values, which is fast. Only if it fails does it run again on
expressions, which remember how they were written and so can explain the failure.
"""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from chainerlite import _lazy
from chainerlite._errors import InvalidType, invalid
from chainerlite.backend._arrays import Array, is_array, is_device_array

__all__ = [
    "InvalidType",
    "TypeInfo",
    "eval",
    "expect",
    "make_variable",
    "prod",
    "same_types",
]


class TypeInfo:
    """The shape and dtype of one input."""

    def __init__(self, shape: tuple[int, ...] | None, dtype: Any) -> None:
        self.shape = shape  # None for an optional input that was left out
        self.dtype = dtype
        self.ndim = None if shape is None else len(shape)
        self.size = None if shape is None else math.prod(shape)


class _InTypes(tuple[Any, ...]):
    def size(self) -> Any:
        explaining = any(isinstance(item, _Expression) for item in self)
        return make_variable(len(self), "in_types.size") if explaining else len(self)


def _unary(symbol: str, apply: Callable[[Any], Any]) -> Any:
    return lambda a: _Expression(lambda: apply(a.eval()), f"{symbol}{a}")


def _binary(symbol: str, apply: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """Returns the method and its reflection."""

    def method(a: Any, b: Any) -> _Expression:
        return _Expression(lambda: apply(eval(a), eval(b)), f"({_text(a)} {symbol} {_text(b)})")

    return method, lambda self, other: method(other, self)


def _comparison(symbol: str, opposite: str, apply: Callable[[Any, Any], Any]) -> Any:
    def method(a: _Expression, b: Any) -> _Expression:
        return _Expression(
            lambda: apply(eval(a), eval(b)),
            f"{_text(a)} {symbol} {_text(b)}",
            lambda: f"{_text(eval(a))} {opposite} {_text(eval(b))}",
        )

    return method


class _Expression:
    """A value that is computed when asked for, with the text that it was written as."""

    def __init__(
        self, evaluate: Callable[[], Any], text: str, failure: Callable[[], str] | None = None
    ) -> None:
        self.eval = evaluate
        self._text = text
        self._failure = failure

    def __getattr__(self, name: str) -> _Expression:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Expression(lambda: getattr(self.eval(), name), f"{self}.{name}")

    def __getitem__(self, key: Any) -> _Expression:
        if not isinstance(key, slice):
            return _Expression(lambda: self.eval()[eval(key)], f"{self}[{_text(key)}]")
        parts = (key.start, key.stop) if key.step is None else (key.start, key.stop, key.step)
        text = ":".join("" if part is None else _text(part) for part in parts)
        return _Expression(lambda: self.eval()[slice(*map(eval, parts))], f"{self}[{text}]")

    def __call__(self, *args: Any) -> _Expression:
        text = f"{self}({', '.join(map(_text, args))})"
        return _Expression(lambda: self.eval()(*map(eval, args)), text)

    def __bool__(self) -> bool:
        return bool(self.eval())

    def __index__(self) -> int:
        return operator.index(self.eval())

    def __len__(self) -> int:
        return len(self.eval())

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    def __str__(self) -> str:
        return self._text

    __neg__, __pos__ = _unary("-", operator.neg), _unary("+", operator.pos)
    __invert__ = _unary("~", operator.invert)
    __add__, __radd__ = _binary("+", operator.add)
    __sub__, __rsub__ = _binary("-", operator.sub)
    __mul__, __rmul__ = _binary("*", operator.mul)
    __mod__, __rmod__ = _binary("%", operator.mod)
    __pow__, __rpow__ = _binary("**", operator.pow)
    __truediv__, __rtruediv__ = _binary("/", operator.truediv)
    __floordiv__, __rfloordiv__ = _binary("//", operator.floordiv)
    __and__, __rand__ = _binary("&", operator.and_)
    __or__, __ror__ = _binary("|", operator.or_)
    __xor__, __rxor__ = _binary("^", operator.xor)
    __lshift__, __rlshift__ = _binary("<<", operator.lshift)
    __rshift__, __rrshift__ = _binary(">>", operator.rshift)
    __eq__, __ne__ = _comparison("==", "!=", operator.eq), _comparison("!=", "==", operator.ne)
    __lt__, __ge__ = _comparison("<", ">=", operator.lt), _comparison(">=", "<", operator.ge)
    __gt__, __le__ = _comparison(">", "<=", operator.gt), _comparison("<=", ">", operator.le)


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_text, value))}{',' * (len(value) == 1)})"
    return value.__name__ if isinstance(value, type) else str(value)


def make_variable(value: Any, name: str) -> Any:
    """Gives a value the name that it has in error messages."""
    return _Expression(lambda: value, name)


def eval(exp: Any) -> Any:
    """Returns the plain value of an expression, or of a tuple or list of them."""
    if type(exp) in (tuple, list):
        return type(exp)(map(eval, exp))
    return exp.eval() if isinstance(exp, _Expression) else exp


def prod(xs: Any) -> Any:
    """Multiplies the numbers of a shape."""
    return make_variable(math.prod, "prod")(xs) if isinstance(xs, _Expression) else math.prod(xs)


def expect(*bool_exprs: Any) -> None:
    """Raises `InvalidType` for the first condition that does not hold."""
    for number, condition in enumerate(bool_exprs, 1):
        if condition:
            continue
        if isinstance(condition, _Expression):
            raise InvalidType(str(condition), (condition._failure or (lambda: "False"))())
        raise InvalidType(f"condition {number} of type_check.expect to hold", "False")


def same_types(*arrays: Array) -> bool:
    """Says whether all are NumPy arrays or all are CuPy arrays."""
    return all(map(is_array, arrays)) and len(set(map(is_device_array, arrays))) < 2


def _argname(in_types: Sequence[Any], names: Sequence[str]) -> None:
    """Checks the number of inputs, and names them for the error messages."""
    if len(in_types) != len(names):
        raise InvalidType(f"{len(names)} inputs ({', '.join(names)})", f"{len(in_types)}")
    for in_type, name in zip(in_types, names, strict=True):
        if isinstance(in_type, _Expression):
            in_type._text = name


def _run(label: str, check: Callable[[Any], None], arrays: Sequence[Array]) -> None:
    """Runs a function's ``check_type_forward`` on its inputs."""
    infos = _InTypes(
        TypeInfo(None, None) if a is None else TypeInfo(a.shape, a.dtype) for a in arrays
    )
    try:
        check(infos)
    except (InvalidType, IndexError, AttributeError) as error:
        # shape[1] may have been read beside the very check that there are two axes, and
        # old checks call eval() as a method. Expressions allow both.
        failure = error
    else:
        return
    # Plain code in the check may not take expressions. Then the first failure stands.
    with contextlib.suppress(TypeError):
        try:
            check(_InTypes(make_variable(info, f"in_types[{i}]") for i, info in enumerate(infos)))
        except InvalidType as error:
            failure = error
        else:
            if not isinstance(failure, InvalidType):
                return
    if isinstance(failure, InvalidType):
        raise invalid(label, failure.expect, failure.actual) from None
    raise failure


__getattr__ = _lazy.with_fallback(__name__)
