"""Writes a CUDA kernel from what an elementwise function has written down."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from chainerlite._kernels import cuda
from chainerlite._kernels.symbols import Symbol, as_operation, memory_order, model_for, parts_of
from chainerlite.backend._arrays import Array, get_array_module, is_device_array

# Each treats a NaN as NumPy does. An activation's operands are those of `csrc/elementwise.h`.
OPERATIONS = {
    **{name.upper(): f"{name}({{0}})" for name in "sqrt exp log sin cos tanh erf".split()},
    **{name.upper(): f"{name}({{0}}, {{1}})" for name in ("fmin", "fmax")},
    "POSITIVE": "{0}",
    "NEGATIVE": "-{0}",
    "ABSOLUTE": "fabs({0})",
    "SIGN": "{0} > 0 ? Real(1) : {0} < 0 ? Real(-1) : {0}",
    "ADD": "{0} + {1}",
    "SUBTRACT": "{0} - {1}",
    "MULTIPLY": "{0} * {1}",
    "DIVIDE": "{0} / {1}",
    "POWER": "pow({0}, {1})",
    "MINIMUM": "{0} < {1} || {0} != {0} ? {0} : {1}",
    "MAXIMUM": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "LESS": "{0} < {1}",
    "LESS_EQUAL": "{0} <= {1}",
    "EQUAL": "{0} == {1}",
    "NOT_EQUAL": "{0} != {1}",
    "WHERE": "{0} != 0 ? {1} : {2}",
    "RELU": "{0} < 0 ? Real(0) : {0}",
    "RELU_GRADIENT": "{0} > 0 ? {1} : Real(0)",
    "LEAKY_RELU": "{0} > 0 ? {0} : {0} * {2}",
    "LEAKY_RELU_GRADIENT": "{0} > 0 ? {1} : {1} * {2}",
    "CLIPPED_RELU": "{0} < 0 ? Real(0) : {0} > {2} ? {2} : {0}",
    "CLIPPED_RELU_GRADIENT": "{0} > 0 && {0} < Real(T({2})) ? {1} : Real(0)",
    "SIGMOID": "sigmoid({0})",
    "SIGMOID_GRADIENT": "{1} * {0} * (1 - {0})",
    "TANH_GRADIENT": "{1} * (1 - {0} * {0})",
    "ELU": "{0} > 0 ? {0} : {2} * expm1({0})",
    "ELU_GRADIENT": "{0} > 0 ? {1} : {1} * ({0} + {2})",
    "SOFTPLUS": "({2} * {0} < 0 ? Real(0) : {0}) + log1p(exp(-fabs({2} * {0}))) / {2}",
    "SOFTPLUS_GRADIENT": "{1} * sigmoid({0} * {2})",
    "ERF_GRADIENT": "{1} * exp(-{0} * {0}) * Real(1.1283791670955126)",
}


def statements(results: Mapping[str, Any], inputs: Mapping[Any, str]) -> str:
    """Returns code that gives each name the value of its symbol, as a ``Real``.

    ``inputs`` has an expression for each symbol that only stands for something, by its id.
    """
    wanted = {name: as_operation(result) for name, result in results.items()}
    names, lines = {key: f"Real({each})" for key, each in inputs.items()}, list[str]()
    for step in parts_of(*wanted.values())[0]:
        operands = [names[id(x)] if isinstance(x, Symbol) else _literal(x) for x in step.operands]
        names[id(step)] = name = f"t{len(lines)}"
        lines.append(f"const Real {name} = {OPERATIONS[step.operation].format(*operands)};")
    return "\n".join(lines + [f"const Real {name} = {names[id(x)]};" for name, x in wanted.items()])


def _literal(number: Any) -> str:
    if math.isfinite(number := float(number)):
        return f"Real({number!r})"
    return f"({'-' * (number < 0)}{'not_a_number' if math.isnan(number) else 'infinity'}())"


def suits_cuda(operands: Sequence[Any]) -> bool:
    """Says whether they are Python's floats and device arrays, of bool or one type of float."""
    dtypes = set()
    for x in operands:
        if type(x) is not float:
            if not is_device_array(x):
                return False
            if x.dtype.kind != "b":
                dtypes.add(x.dtype)
    return len(dtypes) == 1 and dtypes.pop().kind == "f"


def in_cuda(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    """Returns the CUDA form of a function of so many operands, whose results may be a tuple.

    They have the order in memory of the first operand of their shape, as CuPy's own would not.
    """
    inputs = [Symbol("") for _ in range(count)]
    is_tuple = type(results := function(*inputs)) is tuple
    results = results if is_tuple else (results,)
    wanted = {f"y{i}_": each for i, each in enumerate(results) if each is not None}
    body = statements(wanted, {id(each): f"x{i}" for i, each in enumerate(inputs)})
    body += "".join(f"\n{name[:-1]} = T({name});" for name in wanted)
    outputs = ", ".join(f"T {name[:-1]}" for name in wanted)

    @functools.cache
    def kernel(*types: str) -> cuda.Kernel:
        names = ", ".join(f"{kind} x{i}" for i, kind in enumerate(types))
        return cuda.Kernel("formula", names, outputs, body)

    def launch(*operands: Any) -> Any:
        arrays = [x for x in operands if type(x) is not float]
        dtype = next(x.dtype for x in arrays if x.dtype.kind == "f")
        xp, (shape, model) = get_array_module(*arrays), model_for(arrays)
        order = [*range(len(shape))] if model is None else memory_order(model)
        ys = [xp.empty([shape[axis] for axis in order], dtype) for _ in wanted]
        kernel(*map(_type_of, operands))(*[_in_order(x, order) for x in operands], *ys)
        made = (y.transpose(sorted(range(y.ndim), key=order.__getitem__)) for y in ys)
        found = tuple([None if each is None else next(made) for each in results])
        return found if is_tuple else found[0]

    return launch


def _type_of(x: Any) -> str:
    return "float64" if type(x) is float else "bool" if x.dtype.kind == "b" else "T"


def _in_order(x: Array, order: list[int]) -> Array:
    if type(x) is float or not x.ndim:
        return x
    return (x if x.ndim == len(order) else x[(None,) * (len(order) - x.ndim)]).transpose(order)
