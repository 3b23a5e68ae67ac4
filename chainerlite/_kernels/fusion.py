"""Makes one elementwise update, written in Python, serve NumPy and be one CUDA kernel."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from chainerlite._kernels import cuda
from chainerlite._kernels.products import widened
from chainerlite.backend._arrays import Array


def _writing(template: str) -> Any:
    return lambda *operands: _Source(template.format(*operands))


class _Source:
    """CUDA text. Arithmetic on it gives the text of that arithmetic."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text

    __add__ = __radd__ = _writing("(Real({}) + Real({}))")
    __mul__ = __rmul__ = _writing("(Real({}) * Real({}))")
    __sub__, __rsub__ = _writing("(Real({}) - Real({}))"), _writing("(Real({1}) - Real({0}))")
    __truediv__ = _writing("(Real({}) / Real({}))")
    __rtruediv__ = _writing("(Real({1}) / Real({0}))")


_CUDA = SimpleNamespace(
    sqrt=_writing("sqrt(Real({}))"),
    fmin=_writing("fmin(Real({}), Real({}))"),
    fmax=_writing("fmax(Real({}), Real({}))"),
)


class Fused:
    """Wraps ``formula(xp, grad, param, *state, **numbers)``, which returns ``param, *state``.

    A formula may use ``+ - * /``, in place or not, and ``xp.sqrt``, ``xp.fmin`` and ``xp.fmax``.
    Call the result without ``xp``. It updates the arrays in place, and computes float16 in float32.
    """

    def __init__(self, formula: Callable[..., tuple[Any, ...]]) -> None:
        self._formula = formula
        _, _, *parameters = inspect.signature(formula).parameters.values()
        self.numbers = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
        self.state = [each.name for each in parameters[1:] if each.name not in self.numbers]

    def __call__(self, grad: Array, *arrays: Array, **numbers: Any) -> None:
        values = {name: float(numbers[name]) for name in self.numbers}
        if not isinstance(grad, np.ndarray):
            self.kernel(grad, *values.values(), *arrays)
            return
        results = self._formula(np, widened(grad), *map(widened, arrays), **values)
        for array, result in zip(arrays, results, strict=True):
            if result is not array:
                array[...] = result

    @functools.cached_property
    def kernel(self) -> cuda.Kernel:
        # The suffix keeps the formula's names apart from CuPy's, such as n and i.
        types = {"param_": "T", **{f"{name}_": "S" for name in self.state}}
        numbers = {name: _Source(f"{name}_") for name in self.numbers}
        results = self._formula(_CUDA, _Source("grad"), *map(_Source, types), **numbers)
        lines = [f"const Real {n}new = {r};" for n, r in zip(types, results, strict=True)]
        lines += [f"{name} = {kind}({name}new);" for name, kind in types.items()]
        return cuda.Kernel(
            self._formula.__name__,
            ", ".join(["G grad", *(f"float64 {name}" for name in numbers.values())]),
            ", ".join(f"{kind} {name}" for name, kind in types.items()),
            "\n".join(lines),
        )
