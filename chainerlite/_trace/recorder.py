"""Recorder, which writes down the ops that are applied inside its block."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

from chainerlite._autograd import FunctionHook, FunctionNode, Op, Operand, Variable
from chainerlite._autograd.indexing import GetItem
from chainerlite._trace.graph import (
    GRAPH_FIELDS,
    Graph,
    Node,
    Origin,
    Value,
    is_same,
    settings_of,
    state_of,
    with_a_copy,
)
from chainerlite._trace.watching import Watch
from chainerlite.backend._arrays import Array, ArrayModule, copyto
from chainerlite.backend._devices import get_device_from_array
from chainerlite.utils import _random

_NODE_FIELDS = {*vars(FunctionNode), "_owned_node", "_weak_node"}


class ShapeChangedError(Exception):
    """The shape of a value depends on the data, so what was recorded after it does not hold."""


class Opaque:
    """A part of a model that is called as it is. It takes and returns arrays."""

    has_effect, differentiable = True, 0

    def __init__(self, function: Callable[..., Sequence[Array]], forms: Any, reason: str) -> None:
        self.function, self.forms, self.reason = function, forms, reason

    def compute(self, xp: ArrayModule, *arrays: Array) -> tuple[Array, ...]:
        results = tuple(self.function(*arrays))
        if [(y.shape, y.dtype) for y in results] != self.forms:
            raise ShapeChangedError
        return results


class Foreign:
    """A user's own function, by its class and its attributes. It can be exported, but not run."""

    has_effect, differentiable = False, None

    def __init__(self, own: Any) -> None:
        self.function, self.label = type(own), own.label
        self.settings = {k: v for k, v in settings_of(own).items() if k not in _NODE_FIELDS}


def _array_of(x: Operand) -> Array:
    """Reads past the watch."""
    return vars(x)["_array"] if isinstance(x, Variable) else x


class Recorder(FunctionHook):
    """The code inside its block runs as it always does, and gives its usual results.

    Args:
        locate: Says where in the model the code is at this moment.
        parameters: The model's Variables and arrays, by their paths.
        is_live: The parameters will change between replays.
        foreign: The users' classes that are recorded as `Foreign`. Any other is an escape.

    Attributes:
        escape: What the code did first that a replay would not do, and where. None if nothing.
    """

    def __init__(
        self,
        locate: Callable[[], Origin],
        parameters: Iterable[tuple[str, Operand]] = (),
        is_live: bool = False,
        foreign: Container[type] = (),
    ) -> None:
        self.name = f"recorder {id(self)}"
        self.escape: str | None = None
        self._locate, self._is_live = locate, is_live
        self._foreign, self._running = foreign, dict[int, Foreign]()
        self._graph = Graph([], [], [], [], {}, {}, {})
        self._paths = {id(x): path for path, x in parameters}
        self._slots: dict[int, tuple[Callable[[], Any], int]] = {}  # by id, with the thing itself
        self._varying: set[int] = set()  # the values that differ between replays
        self._watch = Watch(self._alarm)
        self._copies: dict[int, tuple[Array, Array]] = {}  # of the constants that code can reach
        self._before: dict[int, tuple[Array, Array]] = {}  # of what ops have updated
        self._draws = self._first_draws = _random.get_global_state()

    def __exit__(self, *exc_info: object) -> None:
        self._watch.close()
        super().__exit__(*exc_info)
        self._expect_no_draws()
        for array, _ in self._copies.values():
            self._expect_unchanged(array)

    def input(self, x: Operand) -> Variable:
        """Returns the Variable to give the model."""
        x = x if isinstance(x, Variable) else Variable(x, requires_grad=False)
        self._graph.inputs.append(self._new_value(x, varies=True))
        self.watch(x)
        return x

    def watch(self, x: Variable) -> None:
        if not self._watch.add(x):
            self.give_up("gets one Variable in two ways")

    def graph(self, outputs: Iterable[Operand]) -> Graph:
        self._graph.outputs[:] = map(self._slot, outputs)
        return self._graph

    def give_up(self, deed: str, origin: Origin | None = None) -> None:
        self.escape = self.escape or f"{origin or self._locate()}: it {deed}"

    def copies(self) -> list[tuple[Array, Array]]:
        """Returns the constants that no op updates, each with a copy of it as it is now."""
        return [pair for key, pair in self._copies.items() if key not in self._before]

    def undo(self) -> None:
        """Takes back the draws and the updates of state, for a call that is to be made again."""
        _random.set_global_state(self._first_draws)
        for array, before in self._before.values():
            copyto(array, before)

    def part(
        self,
        now: Callable[..., Sequence[Operand]],
        later: Callable[..., Sequence[Array]],
        inputs: Sequence[Variable],
        reason: str | None = None,
    ) -> list[Variable]:
        """Returns ``now(*inputs)``. With a reason, or on an escape, replays call ``later``."""
        outer, self.escape, start = self.escape, None, len(self._graph.nodes)
        results = [y if isinstance(y, Variable) else Variable(y) for y in now(*inputs)]
        self._expect_no_draws()
        if reason is not None:
            self.escape = None
            self.give_up(reason)
        if self.escape is not None:
            del self._graph.nodes[start:]
            results = [Variable(_array_of(y)) for y in results]
            self._add(
                Opaque(later, [(y.shape, y.dtype) for y in results], self.escape), inputs, results
            )
        self.escape = outer
        return results

    # Values

    def _known(self, x: Operand) -> int | None:
        reference, slot = self._slots.get(id(x), (None, None))
        return slot if reference is not None and reference() is x else None

    def _new_value(self, x: Operand, varies: bool) -> int:
        array, slot = _array_of(x), len(self._graph.values)
        self._graph.values.append(Value(array.shape, array.dtype, get_device_from_array(array)))
        if varies:
            self._varying.add(slot)
        self._slots[id(x)] = weakref.ref(x) if isinstance(x, Variable) else lambda: x, slot
        return slot

    def _slot(self, x: Operand) -> int:
        array, graph = _array_of(x), self._graph
        if (slot := self._known(x)) is None:
            graph.constants[slot := self._new_value(x, varies=False)] = array
            if isinstance(x, Variable):
                graph.parameters[slot] = x
            if id(x) in self._paths:
                graph.names[slot] = self._paths[id(x)]
            if id(x) not in self._paths or array is x:
                self._copies.setdefault(id(array), with_a_copy(array))
        elif graph.constants.get(slot, array) is not array:
            self.give_up("gives a Variable another array")
        self._expect_unchanged(array)
        return slot

    # What a replay would miss

    def _alarm(self, x: Variable, deed: str) -> None:
        if self._known(x) in self._varying:
            self.give_up(f"{deed} a Variable")
        elif self._is_live:
            self.give_up(f"{deed} a parameter")
        elif (array := _array_of(x)) is not None:  # it is a constant, unless the code changes it
            if self._known(x) not in self._graph.constants:
                self._slots.pop(id(x), None)
            if id(array) not in self._copies:
                self._copies[id(array)] = with_a_copy(array)
            self._slot(x)

    def _expect_unchanged(self, array: Array) -> None:
        if id(array) in self._copies and not is_same(*self._copies[id(array)]):
            self.give_up("writes into an array that it also computes with")

    def _expect_no_draws(self) -> None:
        before, self._draws = self._draws, _random.get_global_state()
        if not is_same(before, self._draws):
            self.give_up("draws random numbers by itself")

    # The hook

    def forward_preprocess(self, function: Any, in_data: tuple[Array, ...]) -> None:
        self._expect_no_draws()
        if not isinstance(function, Op) or function._is_plain_node:
            if type(own := getattr(function, "_function", function)) in self._foreign:
                self._running[id(function)] = Foreign(own)
            else:
                self.give_up(f"applies {function.label}, which is no stock function")
        elif function.has_effect:
            for array in state_of(function, in_data):
                self._expect_unchanged(array)
                self._before.setdefault(id(array), with_a_copy(array))

    def backward_preprocess(self, function: Any, in_data: Any, out_grad: Any) -> None:
        self.give_up("runs a backward pass")

    def _applied(self, op: Any, inputs: Sequence[Operand], outputs: Sequence[Variable]) -> None:
        if op.has_effect:
            self._draws = _random.get_global_state()
            for array in state_of(op, list(map(_array_of, inputs))):
                self._copies[id(array)] = with_a_copy(array)
        if isinstance(op, GetItem) and any(
            _array_of(x).dtype == bool and self._known(x) in self._varying for x in inputs[1:]
        ):
            self.give_up("selects by a mask, so that a shape depends on the data")
        vars(twin := copy.copy(op)).update(_needs_grad=tuple(op._needs_grad))
        for name in GRAPH_FIELDS & vars(twin).keys():
            delattr(twin, name)
        self._add(twin, inputs, outputs)

    def _applied_node(self, node: Any, inputs: Sequence[Operand], outputs: Any) -> None:
        if (op := self._running.pop(id(node), None)) is not None:
            self._add(op, inputs, outputs)

    def _add(self, op: Any, inputs: Sequence[Operand], outputs: Sequence[Variable]) -> None:
        reads = tuple(map(self._slot, inputs))
        varies = op.has_effect or self._is_live or not self._varying.isdisjoint(reads)
        writes = tuple([self._new_value(y, varies) for y in outputs])
        for y in outputs:
            self.watch(y)
        self._graph.nodes.append(Node(op, reads, writes, (self._locate(),)))
