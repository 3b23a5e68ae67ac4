"""Makes one elementwise update, written for NumPy, serve as one CUDA kernel too."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from chainerlite._kernels import cuda
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array

# The ufuncs that a formula may use. Each treats a NaN as NumPy does.
_IN_CUDA = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "sqrt": "sqrt({0})",
    "square": "{0} * {0}",
    "absolute": "fabs({0})",
    "sign": "{0} > 0 ? Real(1) : {0} < 0 ? Real(-1) : {0}",
    "fmin": "fmin({0}, {1})",
    "fmax": "fmax({0}, {1})",
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
}


class _Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """A variable of a CUDA kernel. Each ufunc on it adds a statement to ``lines``."""

    def __init__(self, name: str, lines: list[str]) -> None:
        self.name, self._lines = name, lines

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        operands = (f"Real({getattr(each, 'name', each)})" for each in inputs)
        name, value = f"t{len(self._lines)}", _IN_CUDA[ufunc.__name__].format(*operands)
        self._lines.append(f"const Real {name} = {value};")
        result = options["out"][0] if options else _Symbol(name, self._lines)
        result.name = name
        return result


class Fused:
    """Wraps ``formula(hp, grad, param, *state)``, which changes its arrays in place.

    Call it with a mapping as ``hp``, whose entries the formula gets as attributes. float16 is
    computed in float32.

    Args:
        numbers: The entries that it computes with.
        switches: Those that it branches on. Each combination is a CUDA kernel of its own.

    Attributes:
        state: The names of the arrays after ``param``, without those that have a default.
    """

    def __init__(self, formula: Callable[..., None], numbers: str, switches: str = "") -> None:
        self._formula, self.name = formula, formula.__name__
        self.numbers, self.switches = numbers.split(), switches.split()
        _, _, _, *state = inspect.signature(formula).parameters.values()
        self.state = [each.name for each in state if each.default is each.empty]

    def __call__(self, hp: Mapping[str, Any], grad: Array, *arrays: Array) -> None:
        # A NumPy scalar would widen float32. An array gives each element a rate of its own.
        numbers = {k: hp[k] if getattr(hp[k], "ndim", 0) else float(hp[k]) for k in self.numbers}
        switches = {name: bool(hp[name]) for name in self.switches}
        if not isinstance(grad, np.ndarray):
            self.kernel(len(arrays), **switches)(grad, *numbers.values(), *arrays)
            return
        results = list(map(widened, arrays))
        self._formula(SimpleNamespace(**numbers, **switches), widened(grad), *results)
        for array, result in zip(arrays, results, strict=True):
            if result is not array:
                array[...] = result

    @functools.cache  # noqa: B019 (formulas live as long as the process)
    def kernel(self, arrays: int, **switches: bool) -> cuda.Kernel:
        """Writes the kernel for that many arrays, the parameter included."""
        lines: list[str] = []
        types = {"param": "T", **{f"state{i}": "S" for i in range(1, arrays)}}
        symbols = {name: _Symbol(name, lines) for name in types}
        # The suffix keeps the formula's names apart from CuPy's, such as n and i.
        hp = SimpleNamespace(**{k: _Symbol(f"{k}_", lines) for k in self.numbers}, **switches)
        self._formula(hp, _Symbol("grad", lines), *symbols.values())
        lines += [f"{name} = {types[name]}({each.name});" for name, each in symbols.items()]
        inputs = ", ".join(["G grad", *(f"float64 {name}_" for name in self.numbers)])
        outputs = ", ".join(f"{kind} {name}" for name, kind in types.items())
        return cuda.Kernel(self.name, inputs, outputs, "\n".join(lines))


def fused(numbers: str, switches: str = "") -> Callable[..., Fused]:
    """`Fused` as a decorator."""
    return lambda formula: Fused(formula, numbers, switches)
