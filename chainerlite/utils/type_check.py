"""The language in which functions of your own state what inputs they take.

Write the conditions in ``check_type_forward``. One that fails is quoted in the error, with the
values that were found. A check first runs on plain values, which is fast. Only if it fails does it
run again on expressions, which remember how they were written and so can explain the failure.

>>> from chainerlite.utils import type_check
>>> class Trace(chainer.Function):
...     def check_type_forward(self, in_types):
...         type_check.expect(in_types.size() == 1, in_types[0].ndim == 2)
...     def forward(self, inputs):
...         return (inputs[0].trace(),)
>>> try:
...     Trace()(np.zeros(3))
... except type_check.InvalidType as error:
...     print(error)
Trace: needs in_types[0].ndim == 2, got 1 != 2
"""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chainerlite import _lazy
from chainerlite._errors import InvalidType, invalid
from chainerlite.backend._arrays import Array, is_array, is_arrays_compatible

__all__ = [
    "Expr",
    "InvalidType",
    "TypeInfo",
    "TypeInfoTuple",
    "Variable",
    "eval",
    "expect",
    "expect_broadcast_shapes",
    "make_variable",
    "prod",
    "same_types",
]


class TypeInfo:
    """The ``shape`` and ``dtype`` of one input, as attributes, with its ``ndim`` and ``size``.

    All four are None for an optional input that was left out.
    """

    def __init__(self, shape: tuple[int, ...] | None, dtype: Any) -> None:
        self.shape = shape  # None for an optional input that was left out
        self.dtype = dtype
        self.ndim = None if shape is None else len(shape)
        self.size = None if shape is None else math.prod(shape)


class TypeInfoTuple(tuple[Any, ...]):
    """The tuple that ``check_type_forward`` gets, with the `TypeInfo` of each input."""

    def size(self) -> Any:
        """Returns the number of inputs."""
        explaining = any(isinstance(item, Expr) for item in self)
        return make_variable(len(self), "in_types.size") if explaining else len(self)


def _unary(symbol: str, apply: Callable[[Any], Any]) -> Any:
    return lambda a: _Computed(6, lambda: apply(a.eval()), f"{symbol}{_operand(a, 6)}")


def _operand(value: Any, priority: float) -> str:
    is_looser = isinstance(value, Expr) and value.priority < priority
    return f"({value})" if is_looser else _text(value)


def _binary(priority: int, symbol: str, apply: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """Returns the method and its reflection."""

    def method(a: Any, b: Any) -> Expr:
        left, right = (priority + 1, priority) if symbol == "**" else (priority, priority + 1)
        text = f"{_operand(a, left)} {symbol} {_operand(b, right)}"
        return _Computed(priority, lambda: apply(eval(a), eval(b)), text)

    return method, lambda self, other: method(other, self)


def _comparison(symbol: str, opposite: str, apply: Callable[[Any, Any], Any]) -> Any:
    def method(a: Expr, b: Any) -> Expr:
        return _Computed(
            -1,
            lambda: apply(eval(a), eval(b)),
            f"{_text(a)} {symbol} {_text(b)}",
            lambda: f"{_text(eval(a))} {opposite} {_text(eval(b))}",
        )

    return method


class Expr:
    """A value that is computed when asked for, and prints as it was written.

    Operators, indexing and attributes of one give further expressions. A subclass defines `eval`
    and ``__str__``. It is printed in parentheses beside an operator of a higher ``priority``, which
    runs from 0 for ``|`` to 8 for a name.
    """

    def __init__(self, priority: int) -> None:
        self.priority = priority

    def eval(self) -> Any:
        """Returns the plain value."""
        raise NotImplementedError(f"{type(self).__name__} does not define eval")

    def _failure(self) -> str:
        return "False"

    def _followed_by(self, text: str, apply: Callable[[Any], Any]) -> Expr:
        return _Computed(8, lambda: apply(self.eval()), _operand(self, 8) + text)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._followed_by(f".{name}", operator.attrgetter(name))

    def __getitem__(self, key: Any) -> Expr:
        if not isinstance(key, slice):
            return self._followed_by(f"[{_text(key)}]", lambda value: value[eval(key)])
        parts = (key.start, key.stop) if key.step is None else (key.start, key.stop, key.step)
        text = ":".join("" if part is None else _text(part) for part in parts)
        return self._followed_by(f"[{text}]", lambda value: value[slice(*map(eval, parts))])

    def __call__(self, *args: Any) -> Expr:
        """Returns the expression for calling this value with ``args``."""
        text = f"({', '.join(map(_text, args))})"
        return self._followed_by(text, lambda function: function(*map(eval, args)))

    def __bool__(self) -> bool:
        return bool(self.eval())

    def __index__(self) -> int:
        return operator.index(self.eval())

    def __len__(self) -> int:
        return len(self.eval())

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    __neg__, __pos__ = _unary("-", operator.neg), _unary("+", operator.pos)
    __invert__ = _unary("~", operator.invert)
    __pow__, __rpow__ = _binary(7, "**", operator.pow)
    __mul__, __rmul__ = _binary(5, "*", operator.mul)
    __mod__, __rmod__ = _binary(5, "%", operator.mod)
    __truediv__, __rtruediv__ = _binary(5, "/", operator.truediv)
    __floordiv__, __rfloordiv__ = _binary(5, "//", operator.floordiv)
    __add__, __radd__ = _binary(4, "+", operator.add)
    __sub__, __rsub__ = _binary(4, "-", operator.sub)
    __lshift__, __rlshift__ = _binary(3, "<<", operator.lshift)
    __rshift__, __rrshift__ = _binary(3, ">>", operator.rshift)
    __and__, __rand__ = _binary(2, "&", operator.and_)
    __xor__, __rxor__ = _binary(1, "^", operator.xor)
    __or__, __ror__ = _binary(0, "|", operator.or_)
    __eq__, __ne__ = _comparison("==", "!=", operator.eq), _comparison("!=", "==", operator.ne)
    __lt__, __ge__ = _comparison("<", ">=", operator.lt), _comparison(">=", "<", operator.ge)
    __gt__, __le__ = _comparison(">", "<=", operator.gt), _comparison("<=", ">", operator.le)


class _Computed(Expr):
    def __init__(self, priority: int, evaluate: Any, text: str, failure: Any = None) -> None:
        vars(self).update(priority=priority, eval=evaluate, _text=text)
        if failure is not None:
            vars(self)["_failure"] = failure

    def __str__(self) -> str:
        return self._text


class Variable(Expr):
    """An `Expr` that has the ``value``, and prints as ``name``."""

    def __init__(self, value: Any, name: str) -> None:
        super().__init__(8)
        self.value, self.name = value, name

    def eval(self) -> Any:
        return self.value

    def __str__(self) -> str:
        return self.name


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_text, value))}{',' * (len(value) == 1)})"
    return value.__name__ if isinstance(value, type) else str(value)


def make_variable(value: Any, name: str) -> Any:
    """Returns an `Expr` for ``value``, which error messages then call ``name``."""
    return Variable(value, name)


def eval(exp: Any) -> Any:
    """Returns the plain value of ``exp``: an `Expr`, a plain value, or a tuple or list of them."""
    if type(exp) in (tuple, list):
        return type(exp)(map(eval, exp))
    return exp.eval() if isinstance(exp, Expr) else exp


def prod(xs: Any) -> Any:
    """Returns the product of the numbers ``xs``, such as a shape. An `Expr` gives an `Expr`."""
    return make_variable(math.prod, "prod")(xs) if isinstance(xs, Expr) else math.prod(xs)


def expect(*bool_exprs: Any) -> None:
    """Raises `InvalidType` for the first of the conditions ``bool_exprs`` that does not hold."""
    for number, condition in enumerate(bool_exprs, 1):
        if condition:
            continue
        if isinstance(condition, Expr):
            raise InvalidType(str(condition), condition._failure())
        raise InvalidType(f"condition {number} of type_check.expect to hold", "False")


def expect_broadcast_shapes(*shape_types: Any) -> None:
    """Raises `InvalidType` unless the shapes in ``shape_types`` broadcast together."""
    try:
        np.broadcast_shapes(*(shapes := eval(shape_types)))
    except ValueError:
        raise InvalidType("shapes that broadcast together", _text(shapes)) from None


def same_types(*arrays: Array) -> bool:
    """Says whether ``arrays`` are all NumPy arrays or all CuPy arrays."""
    return all(map(is_array, arrays)) and is_arrays_compatible(arrays)


def _argname(in_types: Sequence[Any], names: Sequence[str]) -> None:
    """Checks the number of inputs, and names them for the error messages."""
    if len(in_types) != len(names):
        raise InvalidType(f"{len(names)} inputs ({', '.join(names)})", f"{len(in_types)}")
    for in_type, name in zip(in_types, names, strict=True):
        if isinstance(in_type, Variable):
            in_type.name = name


def _run(label: str, check: Callable[[Any], None], arrays: Sequence[Array]) -> None:
    """Runs a function's ``check_type_forward`` on its inputs."""
    infos = TypeInfoTuple(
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
            check(
                TypeInfoTuple(make_variable(info, f"in_types[{i}]") for i, info in enumerate(infos))
            )
        except InvalidType as error:
            failure = error
        else:
            if not isinstance(failure, InvalidType):
                return
    if isinstance(failure, InvalidType):
        raise invalid(label, failure.expect, failure.actual) from None
    raise failure


__getattr__ = _lazy.with_fallback(__name__)
