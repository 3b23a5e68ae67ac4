"""nnabla's Variable and NdArray, and the graph of steps between them that ``forward`` computes."""

from __future__ import annotations

import contextlib
import functools
import graphlib
import numbers
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from chainerlite._autograd import as_array, as_variable, no_backprop_mode
from chainerlite._errors import listed
from chainerlite.backend._arrays import Shape
from chainerlite.backend._devices import CPU
from chainerlite.compat._absent import NO_TRAINING
from chainerlite.configuration import using_config
from chainerlite.nnp import Call, NnpError, Options, _schema
from chainerlite.nnp._graph.graph import Step
from chainerlite.nnp._registry import converters, expect_supported, traits
from chainerlite.nnp._running.plan import as_results, failure

OPEN = 2**31 - 1  # the end of a slice that has none
SIZE_LIMIT = Options().size_limit
_is_automatic = False


def set_auto_forward(auto: bool) -> None:
    global _is_automatic
    _is_automatic = auto


def get_auto_forward() -> bool:
    return _is_automatic


@contextlib.contextmanager
def auto_forward(auto: bool = True) -> Iterator[None]:
    before = _is_automatic
    set_auto_forward(auto)
    try:
        yield
    finally:
        set_auto_forward(before)


def _operator(kind: str, with_number: str, val: Any = float) -> Any:
    def method(self: Any, other: Any) -> Any:
        if isinstance(other, _Tensor):
            return apply(kind, [self, other])
        if isinstance(other, numbers.Real) or np.shape(other) in ((), (1,)):
            return apply(with_number, [self], val=val(np.asarray(other, float).item()))
        return NotImplemented

    return method


class _Tensor:
    """The operators of both classes."""

    shape: Shape
    __array_ufunc__ = None  # so that NumPy leaves np.float32(2) * x to us
    __add__ = __radd__ = _operator("Add2", "AddScalar")
    __mul__ = __rmul__ = _operator("Mul2", "MulScalar")
    __sub__ = _operator("Sub2", "AddScalar", operator.neg)
    __truediv__ = _operator("Div2", "MulScalar", np.reciprocal)
    __pow__ = _operator("Pow2", "PowScalar")
    __rsub__ = _operator("Sub2", "RSubScalar")
    __rtruediv__ = _operator("Div2", "RDivScalar")
    __rpow__ = _operator("Pow2", "RPowScalar")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}({self.shape})>"

    def __neg__(self) -> Any:
        return self * -1

    def __matmul__(self, other: Any) -> Any:
        if getattr(other, "ndim", 0) == 2:
            return apply("Affine", [self, other], base_axis=self.ndim - 1)
        return apply("BatchMatmul", [self, other])

    def __getitem__(self, key: Any) -> Any:
        keys = list(key) if isinstance(key, tuple) else [key]
        if not all(k is None or k is ... or isinstance(k, slice | numbers.Integral) for k in keys):
            raise TypeError(f"needs integers and slices as an index, got {key!r}; use F.gather")
        shape = np.broadcast_to(0, self.shape)[key].shape
        keys = [each for each in keys if each is not None]
        at = keys.index(...) if ... in keys else len(keys)
        keys[at : at + 1] = [slice(None)] * (self.ndim - len(keys) + (... in keys))
        keys = [each if isinstance(each, slice) else slice(each, each + 1 or None) for each in keys]
        y = apply("Slice", [self], **slice_bounds(self.shape, keys))
        return y if y.shape == shape else y.reshape(shape)

    def reshape(self, shape: Shape) -> Any:
        return apply("Reshape", [self], shape=shape)


def slice_bounds(shape: Shape, slices: Sequence[slice]) -> dict[str, Any]:
    """Returns Slice's settings. A whole axis is left open, so that a saved batch may grow."""
    rows = []
    for n, each in zip(shape, slices, strict=True):
        start, stop, step = each.indices(n)
        if not range(start, stop, step):
            start, stop, step = 0, 0, 1
        rows.append((start, OPEN if stop < 0 or (start, stop) == (0, n) else stop, step))
    return dict(zip(("start", "stop", "step"), zip(*rows, strict=True), strict=False))


class NdArray(_Tensor):
    """The values of one or more Variables. A function of it is computed at once.

    Attributes:
        array: None until it is first needed. It has any strides.
        awaits: The name of the parameter, while it holds NaN because nothing has given it values.
    """

    def __init__(self, shape: Iterable[int] = ()) -> None:
        self.shape = tuple(map(operator.index, shape))
        self.array: Any = None
        self.awaits: str | None = None

    @classmethod
    def from_numpy_array(cls, nparr: Any) -> NdArray:
        made, values = cls(np.shape(nparr)), np.asarray(nparr)
        made.array = values.astype(values.dtype if values.dtype.kind in "iub" else np.float32)
        return made

    @property
    def data(self) -> np.ndarray:
        if self.array is None:
            self.array = np.zeros(self.shape, np.float32)
        self.array = np.require(self.array, requirements=("C", "W"))
        return self.array

    @data.setter
    def data(self, values: Any) -> None:
        values = np.asarray(values)
        is_exact = np.can_cast(values.dtype, self.dtype) or self.dtype.kind == "f"
        target = self.data if is_exact else np.empty(self.shape, np.float32)
        if values.dtype.kind not in "biuf":
            raise TypeError(f"the data of {self} must be numbers, got {values!r:.80}")
        target[...] = values
        self.array = target

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    def cast(self, dtype: Any, ctx: Any = None) -> Any:
        self.array = self.data.astype(dtype, copy=False)
        return self.array

    def get_data(self, mode: str = "rw", dtype: Any = None) -> np.ndarray:
        return self.data.astype(dtype or self.dtype, copy=False)

    def fill(self, value: float) -> None:
        self.data = value

    def zero(self) -> None:
        self.data = 0

    def copy_from(self, arr: NdArray, use_current_context: bool = True) -> NdArray:
        self.data = arr.data
        return self


class Variable(_Tensor):
    """A place in a graph. ``d`` has its values, and ``forward`` computes them."""

    def __init__(self, shape: Iterable[int] = (), need_grad: bool | None = None) -> None:
        self.data = NdArray(shape)
        self.need_grad, self.persistent, self.name = bool(need_grad), False, ""
        self.parent: Node | None = None

    @staticmethod
    def from_numpy_array(data: Any, grad: Any = None, need_grad: bool | None = None) -> Variable:
        return Variable(need_grad=need_grad).apply(data=NdArray.from_numpy_array(data))

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        return self.data.shape

    @property
    def d(self) -> np.ndarray:
        return self.data.data

    @d.setter
    def d(self, values: Any) -> None:
        self.data.data = values

    def apply(self, **attributes: Any) -> Variable:
        for name, value in attributes.items():
            setattr(self, name, value)
        return self

    def get_unlinked_variable(self, need_grad: bool | None = None) -> Variable:
        need_grad = self.need_grad if need_grad is None else need_grad
        return Variable(need_grad=need_grad).apply(data=self.data)

    unlinked = get_unlinked_variable

    def rewire_on(self, var: Variable) -> None:
        if var.shape != self.shape:
            raise ValueError(f"rewire_on: needs a Variable of shape {self.shape}, got {var.shape}")
        self.data, self.parent = var.data, var.parent

    def forward(self, clear_buffer: bool = False, clear_no_need_grad: bool = False) -> None:
        forward_all([self])

    def backward(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"Variable.backward: {NO_TRAINING}")

    g = grad = property(backward, backward)


class Node:
    """A step and its Variables. It holds only the data of its outputs, so there is no cycle."""

    def __init__(self, step: Step, inputs: Sequence[Variable], batch_size: int) -> None:
        self.step, self.inputs, self.batch_size = step, list(inputs), batch_size
        self.results: list[NdArray] = []
        self._counts: dict[str, int] = {}

    def compute(self) -> list[np.ndarray]:
        arrays = [x.d if x.data.array is None else x.data.array for x in self.inputs]
        with using_config("train", True):  # the mode is in each step's settings
            ys = _computed(self.step, arrays, self.batch_size, self._counts)
        return [y.copy() if any(np.may_share_memory(y, x) for x in arrays) else y for y in ys]


def _computed(step: Step, arrays: list[Any], batch_size: int, counts: dict[str, int]) -> list[Any]:
    kept = "iu" if traits(step).takes_integers else ""
    xs = [x if x.dtype.kind in kept else x.astype(np.float32, copy=False) for x in arrays]
    call = Call(step, batch_size, CPU, counts, SIZE_LIMIT)
    try:
        with no_backprop_mode():
            ys = as_results(converters[step.type].run(step, [*map(as_variable, xs)], call))
    except Exception as error:
        raise failure(step, arrays, error) from error
    return [np.asarray(as_array(y)) for y in ys]


def output_shapes(step: Step, shapes: Iterable[Shape], batch_size: int) -> list[Shape]:
    fields = step.fields | {"seed": 0} if "seed" in step.fields else step.fields  # draws nothing
    return _shapes(step._replace(fields=tuple(fields.items())), tuple(shapes), batch_size)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=4096)  # many scripts build their graph again for each input
def _shapes(step: Step, shapes: tuple[Shape, ...], batch_size: int) -> list[Shape]:
    """Finds them by computing the step once, of values that its type accepts."""
    arrays = [np.zeros(shape, np.float32) for shape in shapes]
    if step.type in ("BatchCholesky", "BatchInv"):
        arrays[0] += np.eye(shapes[0][-1])
    elif step.type == "RandomChoice":
        arrays[-1] += 1
    elif step.type in ("BoolGather", "NonZero", "ONNXNonMaxSuppression", "Unique") or (
        "Pack" in step.type
    ):
        raise NnpError(f"{step} has a shape that depends on the data; use nn.auto_forward()")
    with using_config("train", False), np.errstate(all="ignore"):
        ys = _computed(step._replace(fields=dict(step.fields)), arrays, batch_size, {})
    return [y.shape for y in ys]


def connect(step: Step, inputs: Sequence[Variable], batch_size: int, now: bool) -> list[Variable]:
    """Adds a step to the graph, and returns its outputs. With ``now`` they are computed."""
    expect_supported([step])
    node = Node(step, inputs, batch_size)
    if now:
        expect_given(inputs)
        arrays = node.compute()
        shapes = [y.shape for y in arrays]
    else:
        shapes = output_shapes(step, [x.shape for x in inputs], batch_size)
    ys = [Variable(shape).apply(parent=node) for shape in shapes]
    node.results = [y.data for y in ys]
    for result, array in zip(node.results, arrays if now else (), strict=False):
        result.array = array
    return ys


def blank_settings(kind: str) -> Any:
    """Returns the schema's block for a function type, or None if it has no settings."""
    block = _schema.parameter_fields().get(kind)
    return block and getattr(_schema.new_message().network.add().function.add(), block)


def apply(kind: str, inputs: Sequence[Any], outputs: int = 0, **settings: Any) -> Any:
    """Calls a function type. The settings pass through the schema, so they are as a file's.

    ``outputs`` is their number, for a type whose settings do not tell.
    """
    if wrong := [type(x).__name__ for x in inputs if not isinstance(x, _Tensor)]:
        cure = "use nn.Variable.from_numpy_array"
        raise TypeError(f"{kind}: needs Variables or NdArrays as inputs, got {wrong[0]}; {cure}")
    fields = _schema.as_dict(block) if (block := blank_settings(kind)) else {}
    for name, value in settings.items():
        is_list = isinstance(fields[name], tuple)
        try:
            plain = bool(value) if fields[name] is False else np.asarray(value).tolist()
            _schema.assign(block, name, tuple(plain) if is_list else plain)  # type: ignore[arg-type]
        except (AttributeError, TypeError, ValueError):
            needs = "a sequence of numbers" if is_list else f"a {type(fields[name]).__name__}"
            raise TypeError(f"{kind}: {name} must be {needs}, got {value!r}") from None
    fields = _schema.as_dict(block) if block else {}
    step = Step(kind, kind, ("x",) * len(inputs), ("y",) * (outputs or 1), fields)
    is_eager = any(isinstance(x, NdArray) for x in inputs)
    xs = [Variable().apply(data=x) if isinstance(x, NdArray) else x for x in inputs]
    ys: list[Any] = connect(step, xs, 1, is_eager or _is_automatic)[: outputs or None]
    if is_eager:
        ys = [y.data for y in ys]
    else:
        del ys[0].parent.results[len(ys) :]
    return ys[0] if len(ys) == 1 and kind != "Split" else tuple(ys)


def nodes_of(variables: Iterable[Variable]) -> list[Node]:
    """Returns the steps that some Variables need, each after its inputs."""
    parents: dict[Node, list[Node]] = {}
    pending = [x.parent for x in variables if x.parent]
    while pending:
        if (node := pending.pop()) not in parents:
            parents[node] = [x.parent for x in node.inputs if x.parent]
            pending += parents[node]
    return list(graphlib.TopologicalSorter(parents).static_order())


def expect_given(variables: Iterable[Variable]) -> None:
    """Refuses parameters that would be new draws in nnabla, and pass there for trained ones."""
    awaited = [x.data for x in variables if x.data.awaits]
    for data in awaited:
        if not np.isnan(data.data).any():
            data.awaits = None
    if names := dict.fromkeys(data.awaits for data in awaited if data.awaits):
        raise NnpError(
            f"no file has given the parameters {listed(names)}; call nn.load_parameters in the "
            "same parameter_scope as the network, and compare these names with those in "
            "nn.get_parameters(grad_only=False). To use values of your own, assign each one's .d"
        )


def forward_all(
    variables: Iterable[Variable], clear_buffer: bool = False, clear_no_need_grad: bool = False
) -> None:
    nodes = nodes_of(variables)
    expect_given(x for node in nodes for x in node.inputs)
    for node in nodes:
        for result, array in zip(node.results, node.compute(), strict=False):
            result.array, result.shape = array, array.shape
