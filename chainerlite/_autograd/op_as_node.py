"""What an op is to Chainer's code: a FunctionNode for hooks, graph tools and users' subclasses."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

from chainerlite._autograd.function_node import FunctionNode
from chainerlite._autograd.results import Saved, as_result, as_tuple
from chainerlite._autograd.variable import Variable, as_array
from chainerlite.backend._arrays import Array, get_array_module

SAVED, OUTPUT = -2, -1  # among the positions of what a gradient needs; the others are inputs
_OVERRIDABLE = "forward forward_cpu forward_gpu backward backward_accumulate check_type_forward"
_OF_A_PLAIN_NODE = (
    "_gradients _retained_inputs get_retained_inputs get_retained_outputs output_data"
)


class AsFunctionNode(FunctionNode):
    """The base of `Op`.

    A user's subclass that overrides ``forward``, ``backward`` or the like runs as their own
    `FunctionNode` would, with the op behind ``super()``.
    """

    check: Callable[..., None]
    compute: Callable[..., Any]
    _own_gradients: Callable[..., Sequence[Any]]
    _positions: ClassVar[tuple[int, ...]] = ()
    _pick: ClassVar[Any]
    _retained: Sequence[Any] = ()  # the values at those positions
    _saved: Any = None
    _is_multi_output = _is_plain_node = False

    def __init_subclass__(cls) -> None:
        if any(getattr(cls, n) is not getattr(AsFunctionNode, n) for n in _OVERRIDABLE.split()):
            cls._is_direct, cls._is_plain_node = False, True
            plain = {name: getattr(FunctionNode, name) for name in _OF_A_PLAIN_NODE.split()}
            for name, method in (plain | {"__call__": cls._apply_as_a_plain_node}).items():
                owner = next(base for base in cls.__mro__ if name in vars(base))
                if owner.__module__ in (__name__, "chainerlite._autograd.op"):
                    setattr(cls, name, method)

    def apply(self, inputs: Iterable[Any]) -> tuple[Variable, ...]:
        return as_tuple(self(*inputs))

    def _apply_as_a_plain_node(self, *inputs: Any) -> Any:
        outputs = FunctionNode.apply(self, inputs)
        self._is_multi_output = several = self._is_multi_output or len(outputs) != 1
        if self._positions and self.outputs is not None:
            xs, ys = (tuple(map(as_array, each)) for each in (inputs, outputs))
            self._retained = self._pick((*xs, self._saved, ys if several else ys[0]))
        return outputs if several else outputs[0]

    def forward_cpu(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        self.check(*inputs)
        if type(y := self.compute(get_array_module(*inputs), *inputs)) is Saved:
            y, self._saved, _ = y
        self._is_multi_output, ys = type(y) is tuple, as_tuple(as_result(y, inputs[0]))
        # The subclass was written for what Chainer's op keeps, which may be more than vjp needs.
        needed = sorted(i for i in self._positions if i >= 0)
        self.retain_inputs(self._input_indexes or needed or range(len(inputs)))
        self.retain_outputs(self._output_indexes or range(len(ys)))
        return ys

    forward_gpu = forward_cpu

    def backward(
        self, target_input_indexes: tuple[int, ...], grad_outputs: tuple[Any, ...]
    ) -> Sequence[Any]:
        from chainerlite._autograd.backward_pass import conformed  # which is built on ops

        gxs = dict(enumerate(self._own_gradients(list(grad_outputs), recording=True)))
        return tuple(
            None if gxs.get(i) is None else conformed(self.inputs[i], gxs[i], True)
            for i in target_input_indexes
        )

    def get_retained_inputs(self) -> tuple[Variable, ...]:
        kept = zip(self.inputs, self._retained_inputs(), strict=True)
        return tuple(node._standing_for(array) for node, array in kept if array is not None)

    def get_retained_outputs(self) -> tuple[Variable, ...]:
        kept = dict(zip(self._positions, self._retained, strict=False))
        return as_tuple(self._retained_variable(OUTPUT, kept[OUTPUT])) if OUTPUT in kept else ()

    @property
    def output_data(self) -> tuple[Array | None, ...]:
        return tuple(map(as_array, self.get_retained_outputs())) or (None,) * len(self.outputs)

    def unchain(self) -> None:
        super().unchain()
        self._retained, self._saved = (), None

    def _retained_variable(self, position: int, value: Any) -> Any:
        if position != OUTPUT:
            return value if position == SAVED else self.inputs[position]._standing_for(value)
        if self._is_multi_output:
            return tuple(self._output_variable(i, array) for i, array in enumerate(value))
        return self._output_variable(0, value)

    def _retained_inputs(self) -> tuple[Array | None, ...]:
        kept = dict(zip(self._positions, self._retained, strict=False))
        return tuple(map(kept.get, range(len(self.inputs))))
