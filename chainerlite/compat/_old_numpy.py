"""Names that NumPy and Python have removed since Chainer's day."""

from __future__ import annotations

import collections
import collections.abc
import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

RAGGED = "has an inhomogeneous shape"


def _asscalar(a: Any) -> Any:
    return a.item()


def _asfarray(a: Any, dtype: Any = np.float64) -> np.ndarray:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def _in1d(ar1: Any, ar2: Any, *args: Any, **kwargs: Any) -> np.ndarray:
    return np.isin(np.ravel(ar1), ar2, *args, **kwargs)


# What each meant, and how to write that today.
_NUMPY: dict[str, tuple[Any, str]] = {
    **{kind.__name__: (kind, kind.__name__) for kind in (bool, complex, float, int, object, str)},
    **dict.fromkeys(["Inf", "Infinity", "PINF", "infty"], (math.inf, "numpy.inf")),
    **dict.fromkeys(["NAN", "NaN"], (math.nan, "numpy.nan")),
    "NINF": (-math.inf, "-numpy.inf"),
    "long": (int, "int"),
    "unicode": (str, "str"),
    "math": (math, "math"),
    "asscalar": (_asscalar, "x.item()"),
    "asfarray": (_asfarray, "numpy.asarray(x, float)"),
    "in1d": (_in1d, "numpy.isin"),
    **{
        old: (vars(np)[new], f"numpy.{new}")
        for old, new in (
            pair.split(":")
            for pair in """alltrue:all bool8:bool_ complex_:complex128 cumproduct:cumprod
                float_:float64 mat:asmatrix product:prod round_:round row_stack:vstack sometrue:any
                string_:bytes_ trapz:trapezoid unicode_:str_""".split()
        )
        if new in vars(np)
    },
}
_COLLECTIONS = {
    name: (getattr(collections.abc, name), f"collections.abc.{name}")
    for name in """Callable Container Hashable Iterable Iterator Mapping MutableMapping
        MutableSequence MutableSet Sequence Set Sized""".split()
}
_REMOVED = {np: _NUMPY, collections: _COLLECTIONS}
# Worked out before any is restored.
_GONE = {
    f"{module.__name__}.{name}": today
    for module, names in _REMOVED.items()
    for name, (_, today) in names.items()
    if name not in vars(module)
}


def _allowing_ragged(array: Callable[..., Any]) -> Callable[..., Any]:
    """Before NumPy 1.24, rows of different lengths made an array of objects."""

    @functools.wraps(array)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            return array(*args, **kwargs)
        except ValueError as error:
            caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
            is_plain = len(args) == 1 and "dtype" not in kwargs
            if RAGGED not in str(error) or not is_plain or caller in ("chainerlite", "numpy"):
                raise
            return array(*args, object, **kwargs)

    return wrapper


def enable() -> None:
    vars(np)["array"] = _allowing_ragged(np.array)
    for module, names in _REMOVED.items():
        for name, (value, _) in names.items():
            vars(module).setdefault(name, value)


def advice(path: str) -> str | None:
    """Returns what to do about a dotted name such as ``numpy.float``, if it is one of these."""
    if path not in _GONE:
        return None
    return f"{path} has been removed; write {_GONE[path]}, or use `chainerlite run --old-numpy`"
