"""Runs a graph forward and backward with live parameters, as few nodes of the autograd graph."""

from __future__ import annotations

import copy
import operator
from collections.abc import Sequence
from typing import Any

from numpy import ndarray

from chainerlite._autograd import Op, Operand, Saved, Variable, VariableNode, as_variable
from chainerlite._autograd.backprop import pull_back
from chainerlite._autograd.backward_pass import Sums
from chainerlite._autograd.hooks import unwatched_settings
from chainerlite._autograd.results import as_tuple
from chainerlite._trace.graph import Graph, Node, state_of
from chainerlite._trace.program import instructions, reader, store
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.configuration import config, using_config


def _applied(node: Node, values: Any) -> tuple[Variable, ...]:
    """Applies a node's op in the usual way."""
    op, inputs = object.__new__(type(node.op)), [values[slot] for slot in node.inputs]
    op.__dict__ = vars(node.op).copy()
    if node.op._needs_grad or not config.enable_backprop:
        return as_tuple(op(*inputs))
    with using_config("enable_backprop", False):  # as it was when it was recorded
        return as_tuple(op(*inputs))


class Stretch:
    """Some nodes in a row, with what their backward pass needs to know.

    Attributes:
        inputs: A value is here once for each gradient that it gets, in the order in which a plain
            pass would add those. So the sums, which the outer pass makes, round as they would.
    """

    def __init__(self, graph: Graph, nodes: list[Node], needed_later: set[int]) -> None:
        made = {slot for node in nodes for slot in node.outputs}
        self.outputs = sorted(made & needed_later)
        self.nodes, self.size = nodes, len(graph.values)
        self.results = operator.itemgetter(*self.outputs) if self.outputs else lambda values: ()
        self.forms = {}  # what the ops' gradients and `Sums` read of a node
        for slot in made.union(*[node.inputs for node in nodes]):
            self.forms[slot] = form = VariableNode._of_constant(None)
            form.shape, form.dtype, _ = graph.values[slot]
        self.inputs: list[int] = []
        self.forward: list[tuple[Any, ...]] = []
        self.backward: list[tuple[Any, ...]] = []
        for each in reversed(instructions(graph, nodes, self.outputs)):
            op, pick = copy.copy(each.node.op), None
            if True in op._needs_grad:
                op.inputs = tuple([self.forms[slot] for slot in each.node.inputs])
                pick = op._pick if op._positions else reader(())
                outputs = [self.forms[slot] for slot in each.node.outputs]
                self.backward.append((op, outputs, self._targets(each.node, made)))
            self.forward.append((*each, pick))
        self.forward.reverse()
        reads = dict.fromkeys(slot for node in nodes for slot in node.inputs if slot not in made)
        self.inputs += [slot for slot in reads if slot not in self.inputs]

    def _targets(self, node: Node, made: set[int]) -> list[tuple[int, Any]]:
        """Returns for each gradient its position, and its form or else its place in `inputs`."""
        found: list[tuple[int, Any]] = []
        for position, slot in enumerate(node.inputs):
            if node.op._needs_grad[position]:
                found.append((position, self.forms[slot] if slot in made else len(self.inputs)))
                self.inputs += [slot] * (slot not in made)
        return found


class StaticGraph(Op):
    """A `Stretch` as one op."""

    check = Op.accept

    def __init__(self, stretch: Stretch) -> None:
        self.stretch = stretch

    def _on_the_device(self, arrays: list[Array]) -> list[Array]:
        """Its ops checked theirs when they were recorded, and some take indexes from the host."""
        return [x for x in arrays if not isinstance(x, ndarray)][:1]

    def compute(self, xp: ArrayModule, *arrays: Array) -> Saved:
        stretch, retained, draws = self.stretch, [], {}
        values: list[Any] = [None] * stretch.size
        for slot, x in zip(stretch.inputs, arrays, strict=True):
            values[slot] = x
        for node, compute, xp, read, output, freed, pick in stretch.forward:
            y, saved, basis = compute(xp, *(xs := read(values))), None, None
            if type(y) is Saved:
                y, saved, basis = y
            if type(y) is ndarray:
                values[output] = y
            else:
                y = store(node, y, values)
            if pick is not None:
                retained.append(pick((*xs, saved, y)))
            elif node.op.has_effect and not node.op.differentiable:
                draws[output] = y
            for slot in freed:
                values[slot] = None
        basis = basis if stretch.outputs == [output] else None
        return Saved(stretch.results(values), (retained[::-1], draws, arrays), basis)

    def fused_vjp(self, gy: Any, saved: Any) -> Any:
        stretch, sums = self.stretch, Sums()
        gxs: list[Any] = [None] * len(stretch.inputs)
        grads = sums.grads
        if self._is_multi_output:
            given = zip(stretch.outputs, gy, strict=True)
            grads |= {stretch.forms[slot]: g for slot, g in given if g is not None}
        else:
            grads[stretch.forms[stretch.outputs[0]]] = gy
        for (op, outputs, targets), retained in zip(stretch.backward, saved[0], strict=True):
            if op._is_multi_output:
                gy = [grads.pop(form, None) for form in outputs]
                if all(g is None for g in gy):
                    continue
            elif (gy := grads.pop(outputs[0], None)) is None:
                continue
            if type(found := op.fused_vjp(gy, *retained)) is not tuple:
                found = (found,)
            for position, target in targets:
                if type(target) is int:
                    gxs[target] = found[position]
                elif (gx := found[position]) is None:
                    continue
                elif (
                    type(gx) is ndarray
                    and target not in grads
                    and gx.shape == target.shape
                    and gx.dtype is target.dtype
                ):
                    grads[target] = gx
                else:
                    sums.add(target, gx)
        return tuple(gxs)

    def vjp(self, gy: Any, saved: Any) -> Any:
        """Applies the ops again, with the same draws and on copies of any state."""
        stretch, (_, draws, arrays) = self.stretch, saved

        def formula(*xs: Variable) -> list[Variable]:
            values: dict[int, Any] = dict(zip(stretch.inputs, xs, strict=True))
            for node in stretch.nodes:
                state = {i: values[i].array.copy() for i in state_of(node.op, node.inputs)}
                given = values | state if state else values
                drawn = draws.get(node.outputs[0])
                ys = _applied(node, given) if drawn is None else as_tuple(drawn)
                values.update(zip(node.outputs, ys, strict=True))
            return [as_variable(values[slot]) for slot in stretch.outputs]

        xs = [node._standing_for(x) for node, x in zip(self.inputs, arrays, strict=True)]
        return pull_back(formula, xs, gy if self._is_multi_output else [gy])


class Replay:
    """Takes an operand for each input of a graph, and returns a Variable for each output.

    If there are several, an op that gives one is applied in the usual way, so that the gradient of
    one may be taken with respect to another.
    """

    def __init__(self, graph: Graph) -> None:
        self._inputs, self._results = graph.inputs, reader(graph.outputs)
        sources = graph.constants | graph.parameters
        self._start = list(map(sources.get, range(len(graph.values))))
        parts: list[Node | Stretch] = []
        needed, row = set(graph.outputs), list[Node]()
        last = graph.nodes[-1:]
        is_whole = any(
            needed == {*each.outputs[:1]} and True in each.op._needs_grad for each in last
        )

        def end_the_row() -> None:
            parts.extend(row if len(row) < 2 else [Stretch(graph, row[::-1], needed)])
            needed.update(*[node.inputs for node in row])
            row.clear()

        for node in reversed(graph.nodes):
            if is_whole or set(node.outputs).isdisjoint(graph.outputs):
                row.append(node)
            else:
                end_the_row()
                row.append(node)
                end_the_row()
        end_the_row()
        self._steps = [(part, reader(part.inputs)) for part in reversed(parts)]

    def __call__(self, inputs: Sequence[Operand]) -> Sequence[Any]:
        values = self._start.copy()
        for slot, x in zip(self._inputs, inputs, strict=True):
            values[slot] = x
        for part, read in self._steps:
            if isinstance(part, Stretch):
                ys = as_tuple(StaticGraph(part)._apply(read(values), unwatched_settings()))
            else:
                ys = _applied(part, values)
            for slot, y in zip(part.outputs, ys, strict=True):
                values[slot] = y
        return self._results(values)
