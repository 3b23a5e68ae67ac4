"""Hooks that print or time every function."""

from __future__ import annotations

from typing import Any, TextIO

from chainerlite import _lazy
from chainerlite._autograd import FunctionHook, Variable
from chainerlite.backend._arrays import Array
from chainerlite.backend._devices import get_device_from_array
from chainerlite.utils._timing import Timer, write

__all__ = ["PrintHook", "TimerHook"]


class PrintHook(FunctionHook):
    """Prints each function's label, and `Variable.debug_print` of its inputs and gradients.

    ``end`` follows each item, and ``sep`` has no effect.
    """

    name = "PrintHook"

    def __init__(
        self, sep: Any = None, end: str = "\n", file: TextIO | None = None, flush: bool = True
    ) -> None:
        self.sep = sep
        self.end = end
        self.file = file
        self.flush = flush

    def _show(self, function: Any, in_data: tuple[Array, ...], *more: str) -> None:
        inputs = ["(removed)" if x is None else Variable(x).debug_print() for x in in_data]
        items = f"function\t{function.label}", "input data", *inputs, *more
        write(self.file, "".join(item + self.end for item in items), self.flush)

    def forward_preprocess(self, function: Any, in_data: tuple[Array, ...]) -> None:
        self._show(function, in_data)

    def backward_preprocess(
        self, function: Any, in_data: tuple[Array, ...], out_grad: tuple[Array, ...]
    ) -> None:
        holders = [Variable(_zeros_like(gy), grad=gy) for gy in out_grad]
        self._show(function, in_data, "output gradient", *map(Variable.debug_print, holders))


def _zeros_like(array: Array | None) -> Array | None:
    return (
        None if array is None else get_device_from_array(array)._full(array.shape, 0, array.dtype)
    )


class TimerHook(Timer, FunctionHook):
    """Times each function, forward and backward.

    >>> import numpy as np
    >>> with TimerHook() as timer:
    ...     abs(Variable(np.ones(1))).backward()
    >>> timer.summary()
    {'Absolute': {'elapsed_time': ..., 'occurrence': 2}}
    """

    name = "TimerHook"
    _heading = "FunctionName"

    def __exit__(self, *exc_info: object) -> None:
        self._running.clear()  # a function that raised never stopped its clock
        super().__exit__(*exc_info)

    def forward_preprocess(self, function: Any, in_data: tuple[Array, ...]) -> None:
        self._start(get_device_from_array(*in_data))

    def forward_postprocess(self, function: Any, in_data: tuple[Array, ...]) -> None:
        self._stop(function._impl_name)

    def backward_preprocess(
        self, function: Any, in_data: tuple[Array, ...], out_grad: tuple[Array, ...]
    ) -> None:
        self._start(get_device_from_array(*in_data, *out_grad))

    def backward_postprocess(
        self, function: Any, in_data: tuple[Array, ...], out_grad: tuple[Array, ...]
    ) -> None:
        self._stop(function._impl_name)


__getattr__ = _lazy.with_fallback(__name__)
