"""Makes one elementwise update, written for NumPy, serve as one CUDA kernel too."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

import numpy as np

from chainerlite._kernels import cuda
from chainerlite._kernels.gpu import batches
from chainerlite._kernels.gpu.formulas import statements
from chainerlite._kernels.products import widened
from chainerlite._kernels.symbols import Symbol
from chainerlite.backend._arrays import Array

_waiting: ContextVar[dict[Any, list[Any]] | None] = ContextVar("updates", default=None)


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Puts off the block's updates on a GPU to its end, and makes one launch of those alike.

    So nothing in it may read an array that it has updated, or update one twice.
    """
    token = _waiting.set(waiting := dict[Any, list[Any]]())
    try:
        yield
    finally:
        _waiting.reset(token)
        for (kernel, numbers, *_), groups in waiting.items():
            with groups[0][0].device:
                size, *table = batches.table_of(groups)
                kernel.over(size, *table, groups[0][0], *numbers, *groups[0][1:])


class _Variable(np.lib.mixins.NDArrayOperatorsMixin):
    """Holds a symbol, which a ufunc replaces if it is told to write there."""

    def __init__(self, value: Symbol) -> None:
        self.value = value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None) -> Any:
        result = out[0] if out else _Variable(self.value)
        result.value = ufunc(*[getattr(each, "value", each) for each in inputs])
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
            self._launch(tuple(numbers.values()), switches, grad, *arrays)
            return
        results = list(map(widened, arrays))
        self._formula(SimpleNamespace(**numbers, **switches), widened(grad), *results)
        for array, result in zip(arrays, results, strict=True):
            if result is not array:
                array[...] = result

    def _launch(self, numbers: tuple[Any, ...], switches: dict[str, bool], *arrays: Array) -> None:
        grad, *updated = arrays
        fits = all(x.flags.c_contiguous and x.shape == grad.shape for x in arrays)
        if (waiting := _waiting.get()) is None or not fits or {*map(type, numbers)} - {float}:
            self.kernel(len(updated), False, **switches)(grad, *numbers, *updated)
        else:
            kernel = self.kernel(len(updated), True, **switches)
            key = kernel, numbers, grad.device.id, *[x.dtype for x in arrays]
            waiting.setdefault(key, []).append(arrays)

    @functools.cache  # noqa: B019 (formulas live as long as the process)
    def kernel(self, arrays: int, is_batch: bool, **switches: bool) -> cuda.Kernel:
        """Writes the kernel for that many arrays, the parameter included.

        That for a batch takes the arrays of its first group only for their types.
        """
        types = {"grad": "G", "param": "T", **{f"state{i}": "S" for i in range(1, arrays)}}
        places = {
            name: batches.own(kind, i) if is_batch else name
            for i, (name, kind) in enumerate(types.items())
        }
        # The suffix keeps the formula's names apart from CuPy's, such as n and i.
        places |= {f"{name}_": f"{name}_" for name in self.numbers}
        symbols = {name: Symbol("") for name in places}
        variables = {name: _Variable(symbol) for name, symbol in symbols.items()}
        hp = SimpleNamespace(**{k: variables[f"{k}_"] for k in self.numbers}, **switches)
        self._formula(hp, *map(variables.__getitem__, types))
        _, *updated = types
        results = {f"new_{name}": variables[name].value for name in updated}
        body = statements(results, {id(symbols[name]): places[name] for name in places})
        body += "".join(f"\n{places[name]} = {types[name]}(new_{name});" for name in updated)
        grad, *outputs = ("raw " * is_batch + f"{kind} {name}" for name, kind in types.items())
        inputs = [grad, *(f"float64 {name}_" for name in self.numbers)]
        if is_batch:
            inputs, body = (
                [batches.INPUTS, *inputs],
                f"const long long element = i;{batches.FIND}{body}",
            )
        return cuda.Kernel(self.name, ", ".join(inputs), ", ".join(outputs), body)


def fused(numbers: str, switches: str = "") -> Callable[..., Fused]:
    """`Fused` as a decorator."""
    return lambda formula: Fused(formula, numbers, switches)
