"""What NumPy and other array libraries get from a Variable.

Asking for an array gives the numbers. Nothing else drops the graph unseen: a function of NumPy's
keeps it or refuses.
"""

from __future__ import annotations

import operator
import sys
from types import FrameType
from typing import Any

import numpy as np

from chainerlite.backend._arrays import to_host

# An array's operators call these, which then go to the Variable's own.
_BINARY = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "truediv",
    "floor_divide": "floordiv",
    "power": "pow",
    "matmul": "matmul",
}
_UNARY: dict[str, Any] = {"negative": operator.neg, "absolute": abs, "square": lambda x: x * x}
_ALSO_OURS = """arccos arcsin arctan arctan2 arctanh ceil cos cosh exp expm1 floor log log10 log1p
    log2 maximum minimum sign sin sinh sqrt tan tanh""".split()
_COMPUTING = "numpy._core.", "numpy.core.", "numpy.lib.", __name__


def _refusal(name: str) -> TypeError:
    ours = f"F.{name}, which keeps" if name in _ALSO_OURS else "chainer.functions, which keep"
    return TypeError(
        f"numpy.{name}: needs an array, got a Variable; use {ours} the gradient, or pass its .array"
    )


def _place(frame: FrameType) -> tuple[int, int]:
    return id(frame), frame.f_lasti


def _to_number(kind: Any) -> Any:
    def method(self: Any, *other: object) -> Any:
        # NumPy fills in a list of scalars this way, in the call that has asked each for its array.
        if self._converted_at != _place(sys._getframe(1)):
            raise TypeError("a Variable does not support conversion to a number; use its .item()")
        return kind(self.item())

    return method


def _as_objects(x: Any) -> np.ndarray:
    """Returns an array with a Variable for each element."""
    objects = np.empty(x.shape, object)
    for index in np.ndindex(x.shape):
        objects[index] = x[index] if index else x
    return objects


class ArrayLike:
    _array: Any
    _converted_at: tuple[int, int] | None = None

    __array_priority__ = 200

    __float__, __int__, __round__ = map(_to_number, (float, int, round))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """Old scripts add up their losses with ``numpy.sum(a_list)``, which asks for arrays too."""
        caller = sys._getframe(1)
        is_computing = caller.f_globals.get("__name__", "").startswith(_COMPUTING)
        if is_computing if dtype is None else np.dtype(dtype).hasobject:
            return _as_objects(self)
        if is_computing:
            raise _refusal(caller.f_code.co_name.lstrip("_"))
        array = self._initialized_array()
        if not array.ndim:
            self._converted_at = _place(caller)
        if copy is False and not isinstance(array, np.ndarray):
            raise ValueError("numpy.asarray: a Variable on a GPU has to be copied, got copy=False")
        return np.array(to_host(array), dtype) if copy else np.asarray(to_host(array), dtype)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        try:
            return np.empty(0).__array_function__(func, (), args, kwargs)
        except (TypeError, SystemError) as error:  # the latter when argmax meets the former
            raise _refusal(func.__name__) from error

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        name, first = ufunc.__name__, inputs[0]
        if method == "reduce" and first is self:
            return ufunc.reduce(_as_objects(self), **kwargs)
        if first is not self and kwargs.get("out", [None])[0] is first:  # array += variable
            del kwargs["out"]
        if method != "__call__" or kwargs or not (name in _BINARY or name in _UNARY):
            raise _refusal(name)
        if name in _UNARY:
            return _UNARY[name](self)
        if first is self:
            return getattr(self, f"__{_BINARY[name]}__")(inputs[1])
        return getattr(self, f"__r{_BINARY[name]}__")(first)

    def __dlpack__(self, **options: Any) -> Any:
        return self._initialized_array().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._initialized_array().__dlpack_device__()

    def _initialized_array(self) -> Any:
        if (array := self._array) is None:
            raise ValueError("this Variable has no array yet; call its link on a batch first")
        return array
