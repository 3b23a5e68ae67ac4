"""Builder and Tensor, with which a converter adds nodes to an ONNX graph."""

from __future__ import annotations

import collections
import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite._trace.graph import Origin
from chainerlite.backend._arrays import is_array, to_host
from chainerlite.onnx._sizes import NotFreeError, Size, formula_for

_BOOLEAN = "And Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Not Or Xor"
_DTYPES = dict.fromkeys(_BOOLEAN.split(), "?")
_DTYPES |= dict.fromkeys("ArgMax ArgMin NonZero Shape Size".split(), "int64")
# ONNX Runtime has these in float32 and not in float64.
_SINGLE = """Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cosh Det Elu Erf GRU
    HardSigmoid InstanceNormalization LRN LSTM LeakyRelu PRelu RNN Resize Sinh
    Softplus Tan""".split()


def _operator(op_type: str, swapped: bool = False) -> Any:
    return lambda x, y: x.builder(op_type, y, x) if swapped else x.builder(op_type, x, y)


@dataclasses.dataclass(eq=False)
class Tensor:
    """A value in the ONNX graph that a `converter` is adding to.

    The operators ``+ - * / < <= > >= & | ~`` add the nodes that compute them.

    Attributes:
        dtype: Its NumPy dtype.
        shape: Its shape if it is one of a converter's inputs, and None for most of what the
            converter makes. The size of a free axis is not an int, but an object that takes part in
            arithmetic and that a `Builder` accepts as an input.
        array: Its values if it is a constant, or else None.
    """

    builder: Builder
    name: str
    dtype: np.dtype
    shape: Any = None
    array: Any = None

    __array_ufunc__ = None
    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __and__, __or__ = _operator("And"), _operator("Or")

    def __neg__(self) -> Tensor:
        return self.builder("Neg", self)

    def __invert__(self) -> Tensor:
        return self.builder("Not", self)

    @property
    def ndim(self) -> int:
        """The number of axes of a Tensor whose ``shape`` is known."""
        return len(self.shape)

    def astype(self, dtype: Any) -> Tensor:
        """Returns it cast to the NumPy ``dtype``. This is the only way to add a Cast node."""
        if self.dtype == dtype:
            return self
        (y,) = self.builder._add("Cast", [self], [np.dtype(dtype)], {"to": np.dtype(dtype)})
        return dataclasses.replace(y, shape=self.shape)


class Builder:
    """The ONNX graph that is being written, which a `converter` gets as its first argument.

    Calling it adds a node, as in ``y = g("Conv", x, W, strides=[2, 2])``.

    Attributes:
        shapes: The shapes of the outputs of the function that is being converted.
    """

    def __init__(self) -> None:
        self.shapes: list[Any] = []
        self._origin = Origin()
        self._nodes: list[tuple[str, list[str], list[str], dict[str, Any]]] = []
        self._arrays: dict[str, np.ndarray] = {}
        self._counts = collections.Counter[str]()
        self._axes: dict[Size, tuple[Tensor, int]] = {}  # where each size can be read
        self._made: dict[Any, Tensor] = {}  # small constants and sizes, which nodes share

    def __call__(self, op_type: str, /, *inputs: Any, outputs: int = 0, **attributes: Any) -> Any:
        """Adds a node, and returns its output as a `Tensor`.

        Args:
            op_type: The name of an ONNX operator.
            *inputs: Each is a `Tensor`, an array, a list of integers such as a shape, None for an
                optional input that is left out, or a number, which takes the dtype of the first
                Tensor that is not boolean.
            outputs: For an operator with several outputs, how many. They are then returned as a
                list.
            **attributes: The node's attributes, under ONNX's names.
        """
        kinds = [x.dtype for x in inputs if isinstance(x, Tensor) and x.dtype != bool]
        given: list[Any] = [x if x is None else self.tensor(x, *kinds[:1]) for x in inputs]
        dtype = given[op_type == "Where"].dtype if given else np.dtype(np.float32)
        if op_type == "Cast":
            raise ValueError("a cast is written x.astype(dtype)")
        if narrows := dtype == np.float64 and op_type in _SINGLE:
            given = [x.astype("f") if x and x.dtype == dtype else x for x in given]
        dtypes = [np.dtype(_DTYPES.get(op_type, "f" if narrows else dtype))] * (outputs or 1)
        if op_type in ("MaxPool", "TopK"):
            dtypes[1:] = [np.dtype(np.int64)] * (outputs - 1)
        ys = self._add(op_type, given, dtypes, attributes)
        ys = [y.astype(dtype) for y in ys] if narrows else ys
        return ys if outputs else ys[0]

    def tensor(self, value: Any, dtype: Any = None) -> Tensor:
        """Returns ``value``, which may be anything that a node takes as an input, as a `Tensor`.

        A number gets the NumPy ``dtype``. An array keeps its own, and a list becomes int64.
        """
        if isinstance(value, Tensor):
            return value
        if isinstance(value, Size):
            return self("Squeeze", self._size(value)).astype(dtype or np.int64)
        if isinstance(value, tuple | list | range):
            if any(isinstance(n, Size) for n in value):
                parts = [self._size(n) if isinstance(n, Size) else [n] for n in value]
                return self("Concat", *parts, axis=0)
            value = np.array(value, np.int64)
        with np.errstate(over="ignore"):
            array = to_host(value) if is_array(value) else np.array(value, dtype)
        if array.size > 64:
            return self._constant(array)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._made:
            self._made[key] = self._constant(array)
        return self._made[key]

    def reshape(self, x: Tensor, shape: Sequence[Any]) -> Tensor:
        """Returns the Tensor ``x`` reshaped to ``shape``, which may hold the sizes of free axes."""
        sizes = list(shape)
        free = [i for i, n in enumerate(sizes) if isinstance(n, Size)]
        if free and -1 not in sizes and 0 not in sizes:
            sizes[min(free, key=lambda i: sizes[i] in self._axes)] = -1
        y = self("Reshape", x, sizes, **({"allowzero": 1} if 0 in sizes else {}))
        return dataclasses.replace(y, shape=None if -1 in shape else tuple(shape))

    def arange(self, count: Any) -> Tensor:
        """Returns the int64 numbers from 0 to ``count`` - 1, which may follow a free axis."""
        return self("Range", np.array(0, np.int64), self.tensor(count, np.int64), 1)

    def _name(self, wanted: str) -> str:
        name = wanted
        while name in self._counts:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._counts[name] = 0
        return name

    def _local_name(self, kind: str) -> str:
        return self._name(f"{self._origin.name}/{kind}".lstrip("/"))

    def _constant(self, array: np.ndarray, path: str = "") -> Tensor:
        name = self._name(path.lstrip("/")) if path else self._local_name("constant")
        self._arrays[name] = array
        return Tensor(self, name, array.dtype, array.shape, array)

    def _add(self, op_type: str, inputs: Any, dtypes: Any, attributes: Any) -> list[Tensor]:
        for value in attributes.values():
            for each in value if isinstance(value, tuple | list) else [value]:
                if isinstance(each, Size):
                    each.refuse()
        ys = [Tensor(self, self._local_name(op_type), dtype) for dtype in dtypes]
        names = [x.name if x else "" for x in inputs]
        self._nodes.append((op_type, names, [y.name for y in ys], attributes))
        return ys

    def _note_axes(self, x: Tensor) -> None:
        for axis, size in enumerate(x.shape):
            if isinstance(size, Size):
                self._axes.setdefault(size, (x, axis))

    def _size(self, size: Size) -> Tensor:
        """Returns it as a vector of one element."""
        if size in self._made:
            return self._made[size]
        if size in self._axes:
            x, axis = self._axes[size]
            y = self("Shape", x, start=axis, end=axis + 1)
        elif formula := formula_for(size, list(self._axes)):
            y = functools.reduce(operator.mul, map(self._size, formula.factors))
            y = y if formula.scale == 1 else y * formula.scale
            y = y if formula.divisor == 1 else y / formula.divisor
            y = y + formula.shift if formula.shift else y
        else:
            raise NotFreeError("it uses a number that follows a free axis by no known rule")
        return self._made.setdefault(size, y)
