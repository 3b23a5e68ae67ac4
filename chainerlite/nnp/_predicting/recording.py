"""Runs a plan once, and writes down the ops that its converters apply.

The converters stay the only account of what nnabla's functions mean. What depends on no input is
computed here, once.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from chainerlite._autograd import FunctionHook, Op, Variable, as_array, force_backprop_mode
from chainerlite._autograd.results import as_result, value_of
from chainerlite.backend._arrays import Array, ArrayModule, Shape
from chainerlite.functions._arrays.joining import Identity
from chainerlite.nnp._predicting.program import Instruction, ShapeChangedError, Tape
from chainerlite.nnp._registry import converters
from chainerlite.nnp._running.plan import Action, Plan, as_results

Perform = Callable[[Action, list[Variable]], Any]

# The types whose converters choose their ops by shapes and settings alone, and never look at a
# value. Any other goes through its converter on every pass.
_WITH_WEIGHTS = frozenset(
    """
    Affine Convolution Deconvolution FusedConvolution BatchNormalization FusedBatchNormalization
    """.split()
)
REPLAYED = _WITH_WEIGHTS | frozenset(
    """
    DepthwiseConvolution BatchMatmul LayerNormalization
    MaxPooling AveragePooling SumPooling GlobalAveragePooling Unpooling Dropout
    ReLU ReLU6 LeakyReLU PReLU CReLU ELU CELU SELU GELU Sigmoid HardSigmoid LogSigmoid Tanh HardTanh
    Swish Mish SoftPlus SoftSign Softmax LogSoftmax Identity Abs Exp Log Sum Mean
    Add2 BcAdd2 Sub2 Mul2 Div2 Pow2 AddN MulN AddScalar MulScalar PowScalar RSubScalar RDivScalar
    Reshape Transpose Concatenate Stack Split Slice
    """.split()
)


class _Watcher(FunctionHook):
    name = "Predictor's recorder"

    def __init__(self) -> None:
        self.seen: list[tuple[Any, Any, tuple[Array, ...]]] = []

    def forward_preprocess(self, function: Any, in_data: tuple[Array, ...]) -> None:
        self.seen.append((function, copy.copy(function), in_data))

    def accounts_for(self, results: list[Any], inputs: Iterable[Any], has_weights: bool) -> bool:
        """Says whether the ops lead from the nodes ``inputs`` to the results.

        An array that the converter made, such as a mask, might hold something of this pass's data.
        """
        known = set(inputs)
        for applied, op, _ in self.seen:
            foreign = [node for node in applied.inputs if node not in known and node.shape]
            if not isinstance(op, Op) or op.has_effect or (foreign and not has_weights):
                return False
            known.update(reference() for reference in applied.outputs)
        return all(isinstance(y, Variable) and y.node in known for y in results)


class Recorder:
    """Makes one `Tape`.

    Args:
        now: Performs a step in the pass that is recorded.
        later: Performs one in the passes to come, where its ops cannot be replayed.
        is_steady: Says whether a step always gives the same for the same inputs.
    """

    def __init__(
        self, now: Perform, later: Perform, is_steady: Callable[[Action], bool], xp: ArrayModule
    ) -> None:
        self._now, self._later, self._is_steady, self._xp = now, later, is_steady, xp
        self._instructions: list[Instruction] = []
        self._constants: dict[int, Array] = {}
        self._forms: list[tuple[Shape, Any]] = []
        self._slots: dict[str, int] = {}

    def tape(
        self,
        plan: Plan,
        inputs: Mapping[str, Array],
        constants: Mapping[str, Array],
        outputs: Sequence[str],
    ) -> Tape:
        given = {name: self._slot(x) for name, x in inputs.items()}
        self._slots = given | {name: self._constant(x) for name, x in constants.items()}
        arrays = {**inputs, **constants}
        plan.run({name: _variable(x) for name, x in arrays.items()}, self._record)
        returned = {name: self._slots[name] for name in outputs}
        return Tape(self._instructions, self._constants, self._forms, given, returned)

    def varies(self, action: Action) -> bool:
        return any(self._slots[name] not in self._constants for name in action.reads)

    def _slot(self, like: Any) -> int:
        self._forms.append((like.shape, like.dtype))
        return len(self._forms) - 1

    def _constant(self, array: Array) -> int:
        self._constants[slot := self._slot(array)] = array
        return slot

    def _record(self, action: Action, inputs: list[Variable]) -> list[Array]:
        inputs = [_variable(x.array) for x in inputs]  # each is the start of a graph of its own
        is_steady, writes = self._is_steady(action), None
        if is_steady and self.varies(action) and self._can_replay(action):
            with _Watcher() as watcher, force_backprop_mode():
                results = _outputs(action, self._now(action, inputs))
            writes = self._replayed(action, inputs, watcher, results)
        else:
            results = _outputs(action, self._now(action, inputs))
        arrays = list(map(as_array, results))
        if is_steady and not self.varies(action):
            writes = list(map(self._constant, arrays))
        for name, slot in zip(
            action.step.outputs, writes or self._whole(action, arrays), strict=False
        ):
            self._slots.setdefault(name, slot)
        return arrays

    def _can_replay(self, action: Action) -> bool:
        step = action.step
        state = () if action.scope is not None else converters[step.type].state(step)
        return step.type in REPLAYED and all(self._slots[n] in self._constants for n in state)

    def _whole(self, action: Action, results: list[Array]) -> tuple[int, ...]:
        """Writes down a call of the converter."""
        forms = [(y.shape, y.dtype) for y in results]
        function = functools.partial(_converted, self._later, action, forms)
        reads = tuple(self._slots[name] for name in action.reads)
        writes = tuple(map(self._slot, results))
        step = action.step
        self._instructions.append(Instruction((step,), step.type, function, reads, writes))
        return writes

    def _replayed(
        self, action: Action, inputs: list[Variable], watcher: _Watcher, results: list[Any]
    ) -> list[int] | None:
        """Writes down the ops. Returns the slots of the results, or None if it cannot."""
        slots = {x.node: self._slots[name] for x, name in zip(inputs, action.reads, strict=True)}
        if not watcher.accounts_for(results, slots, action.step.type in _WITH_WEIGHTS):
            return None
        for applied, op, arrays in watcher.seen:
            pairs = zip(applied.inputs, arrays, strict=True)
            reads = tuple(slots[node] if node in slots else self._constant(x) for node, x in pairs)
            nodes = [reference() for reference in applied.outputs]
            if any(node is not None for node in nodes):
                writes = self._applied(action, op, reads, nodes, applied._is_multi_output)
                slots.update(zip(nodes, writes, strict=True))
        return [slots[y.node] for y in results]

    def _applied(
        self, action: Action, op: Op, reads: tuple[int, ...], nodes: list[Any], several: bool
    ) -> Sequence[int]:
        if type(op) is Identity:
            return reads
        function = functools.partial(_computed, op, self._xp)
        if all(slot in self._constants for slot in reads):
            results = function(*[self._constants[slot] for slot in reads])
            return list(map(self._constant, results if several else [results]))
        known = next(node for node in nodes if node is not None)
        writes = tuple(self._slot(known if node is None else node) for node in nodes)
        written = writes if several else writes[0]
        label = type(op).__name__
        self._instructions.append(Instruction((action.step,), label, function, reads, written, op))
        return writes


def _variable(array: Array) -> Variable:
    return Variable._wrap(array, False)


def _outputs(action: Action, results: Any) -> list[Any]:
    return list(as_results(results)[: len(action.step.outputs)])


def _computed(op: Op, xp: ArrayModule, *arrays: Array) -> Any:
    return as_result(value_of(op.compute(xp, *arrays)), arrays[0])


def _converted(perform: Perform, action: Action, forms: list[Any], *arrays: Array) -> list[Array]:
    results = _outputs(action, perform(action, list(map(_variable, arrays))))
    if [(y.shape, y.dtype) for y in results] != forms:
        raise ShapeChangedError
    return list(map(as_array, results))
