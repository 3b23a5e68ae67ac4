"""Hooks that print, time or profile every function that runs inside ``with hook:``.

To write your own, subclass `FunctionHook`.
"""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any, TextIO

from chainerlite import _lazy
from chainerlite._autograd import FunctionHook, Variable
from chainerlite._errors import expect_choice
from chainerlite._io.console import aligned
from chainerlite.backend import _cupy
from chainerlite.backend._arrays import Array
from chainerlite.backend._devices import get_device_from_array
from chainerlite.utils._timing import Timer, write

__all__ = ["CUDAProfileHook", "CupyMemoryProfileHook", "PrintHook", "TimerHook"]


class PrintHook(FunctionHook):
    """Prints each function's label, and `Variable.debug_print` of its inputs and gradients.

    Args:
        sep: Has no effect. It is there for old scripts.
        end: What follows each item.
        file: The text file to write to, or None for standard output.
        flush: Flush the file after each function.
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


class _Around(FunctionHook):
    """Treats a function's forward and backward steps alike."""

    def _before(self, function: Any, step: str, arrays: tuple[Array, ...]) -> None:
        raise NotImplementedError

    def _after(self, function: Any) -> None:
        raise NotImplementedError

    def forward_preprocess(self, function: Any, in_data: tuple[Array, ...]) -> None:
        self._before(function, "forward", in_data)

    def forward_postprocess(self, function: Any, in_data: tuple[Array, ...]) -> None:
        self._after(function)

    def backward_preprocess(
        self, function: Any, in_data: tuple[Array, ...], out_grad: tuple[Array, ...]
    ) -> None:
        self._before(function, "backward", (*in_data, *out_grad))

    def backward_postprocess(
        self, function: Any, in_data: tuple[Array, ...], out_grad: tuple[Array, ...]
    ) -> None:
        self._after(function)


class TimerHook(Timer, _Around):
    """Times each function, forward and backward.

    On a GPU it waits for the device before and after each, which slows the run.

    Attributes:
        call_history: A ``(name, seconds)`` pair for each step, in the order in which they ended.

    >>> with chainer.function_hooks.TimerHook() as timer:
    ...     F.tanh(chainer.Variable(np.ones(1))).backward()
    >>> timer.summary()
    {'Tanh': {'elapsed_time': ..., 'occurrence': 2}}
    """

    name = "TimerHook"
    _heading = "FunctionName"

    def __exit__(self, *exc_info: object) -> None:
        self._running.clear()  # a function that raised never stopped its clock
        super().__exit__(*exc_info)

    def _before(self, function: Any, step: str, arrays: tuple[Array, ...]) -> None:
        self._start(get_device_from_array(*arrays))

    def _after(self, function: Any) -> None:
        self._stop(function._impl_name)


class CUDAProfileHook(_Around):
    """Marks each function with an NVTX range, which NVIDIA's profilers show. It needs a GPU."""

    name = "CUDAProfileHook"

    def __init__(self) -> None:
        _cupy.require(self.name)

    def _before(self, function: Any, step: str, arrays: tuple[Array, ...]) -> None:
        _cupy.installed().cuda.nvtx.RangePush(f"{function.label}.{step}")

    def _after(self, function: Any) -> None:
        _cupy.installed().cuda.nvtx.RangePop()


class CupyMemoryProfileHook(_Around):
    """Counts the GPU memory that each function allocates. It needs a GPU.

    Bytes are *used* when a function takes them from CuPy's pool, and *acquired* when the pool has
    to take them from the GPU.

    Attributes:
        call_history: For each step its name, the bytes used, the bytes acquired, and the number of
            functions that it ran inside.
    """

    name = "CupyMemoryProfileHook"
    _UNITS = "B", "KB", "MB", "GB", "TB"

    def __init__(self) -> None:
        self.call_history: list[tuple[str, int, int, int]] = []
        self._running: list[list[int]] = []

        def counting(kind: int) -> Callable[..., None]:
            def count(_: Any, mem_size: int, **others: Any) -> None:
                for each in self._running:
                    each[kind] += mem_size

            return count

        methods = {"malloc_preprocess": counting(0), "alloc_preprocess": counting(1)}
        self._counter = type("Counter", (_cupy.require(self.name).cuda.MemoryHook,), methods)()

    def added(self, function: Any) -> None:
        self._counter.__enter__()

    def deleted(self, function: Any) -> None:
        self._running.clear()
        self._counter.__exit__()

    def _before(self, function: Any, step: str, arrays: tuple[Array, ...]) -> None:
        self._running.append([0, 0])

    def _after(self, function: Any) -> None:
        used, acquired = self._running.pop()
        self.call_history.append((function._impl_name, used, acquired, len(self._running)))

    def total_used_bytes(self) -> int:
        """Returns the bytes that all steps used, with those inside another counted once."""
        return sum(used for _, used, _, depth in self.call_history if not depth)

    def total_acquired_bytes(self) -> int:
        """Returns the bytes that all steps acquired, with those inside another counted once."""
        return sum(acquired for _, _, acquired, depth in self.call_history if not depth)

    def summary(self) -> dict[str, dict[str, int]]:
        """Returns the ``used_bytes``, ``acquired_bytes`` and ``occurrence`` of each name."""
        totals: dict[str, Any] = collections.defaultdict(collections.Counter)
        for name, used, acquired, _ in self.call_history:
            totals[name].update(used_bytes=used, acquired_bytes=acquired, occurrence=1)
        return {name: dict(total) for name, total in totals.items()}

    def print_report(self, unit: str = "auto", file: TextIO | None = None) -> None:
        """Prints `summary` as a table, to ``file`` or to standard output.

        ``unit`` is "B", "KB", "MB", "GB" or "TB", in powers of 1024. With "auto" or "auto_foreach",
        each number gets the unit that fits it.
        """

        def shown(size: int) -> str:
            fitting = min(max(size.bit_length() - 1, 0) // 10, len(self._UNITS) - 1)
            power = self._UNITS.index(unit) if unit in self._UNITS else fitting
            return f"{size / 1024**power:.2f}{self._UNITS[power]}"

        expect_choice("print_report", "unit", unit, *self._UNITS, "auto", "auto_foreach")
        rows = [("FunctionName", "UsedBytes", "AcquiredBytes", "Occurrence")]
        for name, total in self.summary().items():
            used, acquired, count = total.values()
            rows.append((name, shown(used), shown(acquired), str(count)))
        write(file, "\n".join(aligned(rows, right=range(4))) + "\n", flush=True)


__getattr__ = _lazy.with_fallback(__name__)
