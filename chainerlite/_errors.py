"""The errors that built-in ops raise: each names the call, what it needed and what it got."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

SHOWN = 20  # names in one message

_PROMOTION = (
    "NumPy 2 makes float64 of an array that meets a NumPy scalar, as in x / np.sqrt(2), which "
    "NumPy 1 did not; if that is the cause, use math.sqrt(2) or float(...) there, or "
    "pip install 'chainerlite[numpy1]'"
)


def with_promotion_advice(message: str) -> str:
    """Adds it to an error about float64 where a narrower float was expected."""
    is_mixed = "float64" in message and ("float32" in message or "float16" in message)
    if is_mixed and int(np.__version__.partition(".")[0]) >= 2 and _PROMOTION not in message:
        return f"{message}\n{_PROMOTION}"
    return message


class InvalidType(Exception):
    """The error for an input that has the wrong shape or dtype.

    Args:
        expect: What was needed, as text. It is kept as an attribute.
        actual: What was given, likewise.
        msg: The whole message. With None it is made of the other two.
    """

    def __init__(self, expect: str, actual: str, msg: str | None = None) -> None:
        super().__init__(with_promotion_advice(msg or f"needs {expect}, got {actual}"))
        self.expect = expect
        self.actual = actual

    def __reduce__(self) -> tuple[Any, ...]:
        return InvalidType, (self.expect, self.actual, str(self))


class RemovedArgumentError(ValueError, TypeError):
    """Chainer raises the one for an argument that it no longer takes, and Python the other."""


def invalid(
    call: str, needs: str, got: str, cure: str = "", kind: type[InvalidType] = InvalidType
) -> InvalidType:
    """``kind`` is for a subclass that is also whatever else Chainer raises for the mistake."""
    return kind(needs, got, f"{call}: needs {needs}, got {got}" + (cure and f"; {cure}"))


def describe(**arrays: Any) -> str:
    """Returns text such as ``x float32 (3, 4) and t int32 (3,)``."""
    return " and ".join(f"{k} {a.dtype} {a.shape}" for k, a in arrays.items() if a is not None)


def expect_floats(call: str, **arrays: Any) -> None:
    """Checks that the arrays have one floating-point dtype. None stands for one left out."""
    dtype = None
    for array in arrays.values():
        if array is None:
            continue
        if array.dtype.kind != "f":
            cure = "convert with astype(numpy.float32)"
            raise invalid(call, "floating-point input", describe(**arrays), cure)
        if dtype is not None and array.dtype != dtype:
            cure = "convert with astype or F.cast (models are float32 by default)"
            raise invalid(call, "inputs of one dtype", describe(**arrays), cure)
        dtype = array.dtype


_REMOVED = {
    "volatile": "use `with chainer.no_backprop_mode():`",
    "train": "use `with chainer.using_config('train', train):`",
    "test": "use `with chainer.using_config('train', not test):`",
    "use_cudnn": "leave it out",
    "deterministic": "leave it out",
    "wscale": "give an initializer a scale, as in `chainer.initializers.LeCunNormal(wscale)`",
}


def refusal(call: str, keyword: str) -> TypeError:
    """Returns the error for a keyword. One that Chainer 2 removed gets its replacement."""
    if keyword in _REMOVED:
        return RemovedArgumentError(
            f"{call}: Chainer 2 removed {keyword}=; {_REMOVED[keyword]}, "
            "or use `chainerlite run --chainer1`"
        )
    return TypeError(f"{call}() got an unexpected keyword argument {keyword!r}")


def refuse_removed(call: str, keywords: Mapping[str, Any]) -> None:
    """Raises for any ``**keywords``."""
    if keywords:
        raise refusal(call, next(iter(keywords)))


class RemovedAttributeError(RemovedArgumentError, AttributeError):
    """An AttributeError too, so that ``hasattr`` still tells old Chainers from new ones."""


class RemovedAttribute:
    """An attribute that went with the argument of its name. Assigning it stays harmless."""

    def __set_name__(self, kind: type, name: str) -> None:
        self._name = name

    def __get__(self, owner: Any, kind: type) -> Any:
        raise RemovedAttributeError(*refusal(f"{kind.__name__}.{self._name}", self._name).args)


def expect_choice(call: str, name: str, value: Any, *choices: Any) -> None:
    if value not in choices:
        *others, last = map(repr, choices)
        allowed = f"{', '.join(others)} or {last}" if others else last
        raise ValueError(f"{call}: {name} must be {allowed}, got {value!r}")


def expect_integer(call: str, name: str, value: Any) -> None:
    if not isinstance(value, int | np.integer):
        raise TypeError(f"{call}: {name} must be an integer, got {value!r}")


def expect_count(call: str, name: str, value: Any, least: int = 1) -> int:
    expect_integer(call, name, value)
    if value < least:
        raise ValueError(f"{call}: {name} must be {least} or more, got {value}")
    return int(value)


def expect_labels(call: str, t: Any) -> None:
    if t.dtype.kind not in "iu":
        raise invalid(call, "integer labels", describe(t=t), "convert with astype(numpy.int32)")


def expect_same_shape(call: str, **arrays: Any) -> None:
    if len({array.shape for array in arrays.values()}) > 1:
        is_near = len({tuple(n for n in a.shape if n != 1) for a in arrays.values()}) == 1
        cure = "reshape one to the shape of the other" if is_near else ""
        raise invalid(call, "inputs of one shape", describe(**arrays), cure)


def expect_broadcastable(call: str, **arrays: Any) -> None:
    try:
        np.broadcast_shapes(*[array.shape for array in arrays.values()])
    except ValueError:
        raise invalid(call, "shapes that broadcast together", describe(**arrays)) from None


def normalize_axis(call: str, axis: int, ndim: int) -> int:
    """Returns the axis counted from the front."""
    if type(axis) is not int and not isinstance(axis, int | np.integer):
        raise TypeError(f"{call}: axis must be an integer, got {axis!r}")
    if not -ndim <= axis < ndim:
        raise invalid(call, f"an axis of a {ndim}-dimensional array", f"axis {axis}")
    return int(axis) % ndim


def normalize_axes(call: str, axis: int | Sequence[int] | None, ndim: int) -> tuple[int, ...]:
    """Returns one axis, several or (for None) all of them as a tuple, counted from the front."""
    if axis is None:
        return tuple(range(ndim))
    given = axis if isinstance(axis, Sequence) else (axis,)
    axes = tuple([normalize_axis(call, each, ndim) for each in given])
    if len(set(axes)) < len(axes):
        raise ValueError(f"{call}: needs each axis once, got {axis}")
    return axes


def per_axis(call: str, name: str, value: Any, ndim: int, least: int) -> tuple[int, ...]:
    """Returns a size such as ``stride``, given once or for each spatial axis, as a tuple."""
    try:
        given = value if hasattr(value, "__len__") else (value,) * ndim
        sizes = tuple(map(operator.index, given))
    except TypeError:
        raise TypeError(f"{call}: {name} must be an integer or {ndim}, got {value!r}") from None
    if len(sizes) != ndim or min(sizes) < least:
        raise ValueError(
            f"{call}: {name} must be 1 or {ndim} integers of at least {least}, got {value!r}"
        )
    return sizes


def listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - SHOWN} more" if names[SHOWN:] else ""
    return ", ".join(map(repr, names[:SHOWN])) + more or "none"
