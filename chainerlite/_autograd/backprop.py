"""The backward pass: one loop over the graph, behind ``backward`` and ``grad``."""

from __future__ import annotations

import traceback
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from contextvars import ContextVar
from heapq import heappop, heappush
from typing import Any

import numpy as np
from numpy import ndarray

from chainerlite._autograd.function_node import FunctionNode, has_nan
from chainerlite._autograd.hooks import active_hooks
from chainerlite._autograd.op import Operand
from chainerlite._autograd.shaping import Cast, Reshape
from chainerlite._autograd.summation import SumTo
from chainerlite._autograd.variable import Variable, as_array, as_variable
from chainerlite._autograd.variable_node import VariableNode
from chainerlite.backend._arrays import Array, get_array_module, on_its_device
from chainerlite.backend._devices import Device, get_device_from_array
from chainerlite.configuration import config, is_debug, using_config

# The live functions whose output is on another device than their input. While there are none, a
# pass stays on the device of its root and need not ask at each step.
crossings: weakref.WeakSet[FunctionNode] = weakref.WeakSet()
_running: ContextVar[_Pass | None] = ContextVar("backward_pass", default=None)


def conformed(node: VariableNode, gx: Operand, recording: bool) -> Operand:
    """Returns a gradient in the node's shape and dtype: a Variable if ``recording``."""
    if gx.shape != node.shape:
        gx = SumTo(node.shape).on(gx)
    if gx.dtype != node.dtype:
        gx = Cast(node.dtype).on(gx)
    if isinstance(gx, np.generic):
        gx = np.asarray(gx)
    return as_variable(gx) if recording else as_array(gx)


class _Pass:
    """One walk from some outputs back to the leaves, with no recursion.

    Gradients are bare arrays, or Variables if the pass is itself being recorded. They are
    never added to in place, since an op may hand one array to several of its inputs.
    """

    def __init__(self, recording: bool) -> None:
        self.recording = recording
        self.grads: dict[VariableNode, Operand] = {}
        self._waiting: dict[int, FunctionNode] = {}
        self._heap: list[int] = []  # the serial numbers of the functions that wait
        self._devices: set[Device] = set()  # of the roots

    def add(
        self, nodes: Sequence[VariableNode], gxs: Sequence[Any], wanted: Sequence[bool]
    ) -> None:
        """Adds to the gradients of some nodes, and lines up the functions that made them."""
        grads, kind = self.grads, Variable if self.recording else ndarray
        for node, gx, want in zip(nodes, gxs, wanted):  # noqa: B905 (a keyword makes zip slow)
            if gx is None or not want:
                continue
            if type(gx) is not kind or gx.shape != node.shape or gx.dtype is not node.dtype:
                if node.dtype.kind != "f":
                    continue
                gx = self._conform(node, gx)
            if node in grads:
                grads[node] = (
                    grads[node] + gx if node.shape else self._conform(node, grads[node] + gx)
                )
                continue
            grads[node] = gx
            creator = node.creator_node
            if creator is not None and (serial := creator._serial) not in self._waiting:
                self._waiting[serial] = creator
                heappush(self._heap, serial)

    @on_its_device
    def _add_one(self, node: VariableNode, gx: Operand) -> None:
        self.add([node], [gx], [True])

    def seed(self, variable: Variable, gradient: Operand) -> None:
        self._devices.add(variable._location)
        self._add_one(variable.node, gradient)

    def _conform(self, node: VariableNode, gx: Operand) -> Operand:
        return conformed(node, gx, self.recording)

    def run(self, needed: Collection[VariableNode] | None = None) -> None:
        """Walks until ``grads`` holds only leaves. With ``needed``, skips all other nodes."""
        token = _running.set(self)
        try:
            self._walk(needed)
        finally:
            _running.reset(token)

    def _walk(self, needed: Collection[VariableNode] | None) -> None:
        heap, waiting, grads, recording = self._heap, self._waiting, self.grads, self.recording
        self._scattered = len(self._devices) > 1 or bool(crossings)
        plain = needed is None and not (self._scattered or active_hooks.get() or is_debug())
        while heap:
            function = waiting.pop(heappop(heap))
            gys: list[Operand] = []  # complete, as every user of an output has had its turn
            for reference in function.outputs:
                node = reference()
                if node is None or node.creator_node is not function:  # freed, or unchained
                    gys.append(None)
                elif plain and node._variable() is None:
                    gys.append(grads.pop(node, None))
                else:
                    gys.append(self.finish(node, grads.pop(node, None)))
            if not plain or function._hooks:
                self._step_with_care(function, gys, needed)
            elif True in function._wanted:
                self.add(function.inputs, function._gradients(gys, recording), function._wanted)

    def finish(self, node: VariableNode, gy: Operand | None) -> Operand | None:
        """Sees the gradient of an intermediate variable, and returns the one to pass on."""
        raise NotImplementedError

    def _step_with_care(
        self, function: FunctionNode, gys: list[Operand], needed: Collection[VariableNode] | None
    ) -> None:
        """One step with all that is optional: hooks, devices, the check for NaN, skipped inputs."""
        usual = function._wanted
        wanted = usual if needed is None else [node in needed for node in function.inputs]
        if True not in wanted:
            return
        hooks = function._all_hooks()
        seen = (function._kept_inputs(), tuple(map(as_array, gys))) if hooks else ((), ())
        for hook in hooks:
            hook.backward_preprocess(function, *seen)
        function._wanted = wanted
        try:
            if self._scattered:
                with get_device_from_array(*gys).create_context():
                    gxs = function._gradients(gys, self.recording)
            else:
                gxs = function._gradients(gys, self.recording)
        except Exception as error:
            if function.stack:
                calls = "".join(traceback.format_list(function.stack))
                error.add_note(f"Stacktrace of the forward call of {function.label}:\n{calls}")
            raise
        finally:
            function._wanted = usual
        for hook in hooks:
            hook.backward_postprocess(function, *seen)
        if is_debug() and any(has_nan(as_array(gx)) for gx in gxs):
            raise RuntimeError(f"{function.label}: the backward computation gave NaN")
        if not self._scattered:
            self.add(function.inputs, gxs, wanted)
            return
        for node, gx, want in zip(function.inputs, gxs, wanted, strict=False):
            if want:
                self._add_one(node, gx)


@on_its_device
def _copied(gx: Array) -> Array:
    return gx.copy("C")


class _Exclusive:
    """Makes sure that no two gradients given to the user share memory.

    Optimizer hooks scale gradients in place, and kernels want them C-contiguous.
    """

    def __init__(self, taken: Iterable[Operand]) -> None:
        self._taken = {id(array): array for array in map(as_array, taken)}

    def __call__(self, gx: Operand) -> Operand:
        if isinstance(gx, Variable):
            return gx
        if gx.base is not None or id(gx) in self._taken or not gx.flags.c_contiguous:
            gx = gx.copy("C") if type(gx) is ndarray else _copied(gx)
        self._taken[id(gx)] = gx
        return gx


class _IntoVariables(_Pass):
    """The pass of ``backward``, which adds to the ``grad`` of each leaf."""

    def __init__(self, seeds: list[tuple[Variable, Operand]], recording: bool, retain: bool):
        super().__init__(recording)
        self.seeds = seeds
        self.retain = retain
        self.exclusive = _Exclusive([gy for _, gy in seeds])

    def finish(self, node: VariableNode, gy: Operand | None) -> Operand | None:
        y = node._variable()
        if y is not None:
            if gy is None and y._grad is not None:  # set by hand, on a sibling of the root
                gy, y._grad = self._conform(node, y._grad), None
            if self.retain and gy is not None:
                y._grad = self.exclusive(gy)
        return gy

    @on_its_device
    def _sum(self, node: VariableNode, earlier: Operand, gx: Operand) -> Operand:
        return self._conform(node, self._conform(node, earlier) + gx)

    def deliver(self, loss_scale: float | None = None) -> None:
        self.loss_scale = loss_scale
        with using_config("enable_backprop", self.recording):
            for y, gy in self.seeds:
                self.seed(y, gy)
            self.run()
            while self.grads:
                node, gx = self.grads.popitem()
                if (x := node._variable()) is None:
                    continue
                if x._grad is not None:
                    gx = self._sum(node, x._grad, gx)
                x._grad = self.exclusive(gx)
                x._loss_scale = loss_scale


class _IntoList(_Pass):
    """The pass of ``grad``, which leaves the variables alone."""

    def __init__(self, inputs: Sequence[Variable], recording: bool, retain: bool) -> None:
        super().__init__(recording)
        self.retain = retain
        self.found: dict[VariableNode, Operand | None] = dict.fromkeys(x.node for x in inputs)

    def finish(self, node: VariableNode, gy: Operand | None) -> Operand | None:
        if node in self.found:
            self.found[node] = gy
        if self.retain and (y := node._variable()) is not None:
            y._grad = gy
        return gy


@on_its_device
def _ones_like(y: Variable, loss_scale: float | None) -> Array:
    return get_array_module(y).full(y.shape, 1 if loss_scale is None else loss_scale, y.dtype)


def _check_variables(call: str, name: str, values: Any, count: int | None = None) -> None:
    if not isinstance(values, tuple | list):
        raise TypeError(f"{call}: {name} must be a tuple or a list, got {type(values).__name__}")
    if count is None and not all(isinstance(value, Variable) for value in values):
        kinds = ", ".join(type(value).__name__ for value in values)
        raise TypeError(f"{call}: {name} must be Variables, got {kinds}")
    if count is not None and len(values) != count:
        raise ValueError(f"{call}: {name} must have {count} items, got {len(values)}")


def _paired(call: str, name: str, variables: Sequence[Variable], grads: Any) -> list[Any]:
    """Returns each variable with the gradient that the caller gave for it, or with None."""
    grads = [None] * len(variables) if grads is None else grads
    _check_variables(call, name, grads, len(variables))
    pairs = list(zip(variables, grads, strict=True))
    for variable, given in pairs:
        variable._check_grad(given)
    return pairs


@on_its_device
def backward_from(y: Variable, retain: bool, recording: bool, loss_scale: float | None) -> None:
    """The body of `Variable.backward`."""
    if y._grad is None:
        if y.size != 1:
            raise ValueError(
                f"backward: needs a variable of one element or one whose grad is set, got shape "
                f"{y.shape}; reduce it with F.sum or F.mean"
            )
        y._grad = _ones_like(y, loss_scale)
    if y.creator_node is not None:
        seed = y.grad_var if recording else y._grad
        _IntoVariables([(y, seed)], recording, retain).deliver(loss_scale)
        y._grad = seed if retain else None


def backward(
    outputs: Sequence[Variable],
    grad_outputs: Sequence[Operand | None] | None = None,
    *,
    enable_double_backprop: bool = False,
) -> None:
    """`Variable.backward` from several outputs at once, starting from their ``grad`` by default."""
    _check_variables("backward", "outputs", outputs)
    seeds = []
    for y, gy in _paired("backward", "grad_outputs", outputs, grad_outputs):
        if gy is None and y.creator_node is not None:
            gy, y._grad = y._grad, None
        if gy is not None:
            seeds.append((y, gy))
    with get_device_from_array(*outputs).create_context():
        _IntoVariables(seeds, enable_double_backprop, retain=False).deliver()


class _FormulaInput(Reshape):
    """Gives `pull_back` a node of its own, behind which it has nothing to look for.

    Without it, an input that was computed from another, or given twice, would count twice.
    """


def _nodes_between(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> set[VariableNode]:
    """Returns the nodes through which some input affects an output, and the inputs' own."""
    functions: dict[int, FunctionNode] = {}
    stack = [y.node for y in outputs]
    ends = {x.node for x in inputs if isinstance(x.creator_node, _FormulaInput)}
    while stack:
        creator = None if (node := stack.pop()) in ends else node.creator_node
        if creator is not None and creator._serial not in functions:
            functions[creator._serial] = creator
            stack += creator.inputs
    needed = {x.node for x in inputs if x.requires_grad}
    for _, function in sorted(functions.items(), reverse=True):
        if not needed.isdisjoint(function.inputs):
            needed.update(y for ref in function.outputs if (y := ref()) is not None)
    return needed


def grad(
    outputs: Sequence[Variable],
    inputs: Sequence[Variable],
    grad_outputs: Sequence[Operand | None] | None = None,
    grad_inputs: Sequence[Operand | None] | None = None,
    set_grad: bool = False,
    retain_grad: bool = False,
    enable_double_backprop: bool = False,
    loss_scale: float | None = None,
) -> list[Variable | None]:
    """Returns the gradients of ``outputs`` with respect to ``inputs``, and computes no others.

    Args:
        grad_outputs: The gradient of each output. None stands for ones.
        grad_inputs: A value to add to each result.
        set_grad: Also store each result as the ``grad`` of its input.
        retain_grad: Store the gradients of the variables in between.
        enable_double_backprop: Record the pass, so that the results can be differentiated.
        loss_scale: Start from this value in place of ones.

    An input that the outputs do not depend on gets None.

    >>> x = Variable(np.array([3.0]))
    >>> (gx,) = grad([x**3], [x], enable_double_backprop=True)
    >>> gx, grad([gx], [x])
    (variable([27.]), [variable([18.])])
    """
    _check_variables("grad", "outputs", outputs)
    _check_variables("grad", "inputs", inputs)
    walk = _IntoList(inputs, enable_double_backprop, retain_grad)
    seeds = _paired("grad", "grad_outputs", outputs, grad_outputs)
    addends = _paired("grad", "grad_inputs", inputs, grad_inputs)
    device = get_device_from_array(*outputs)
    with device.create_context(), using_config("enable_backprop", enable_double_backprop):
        for y, gy in seeds:
            walk.seed(y, Variable(_ones_like(y, loss_scale)) if gy is None else gy)
        for x, gx in addends:
            if gx is not None:
                walk.seed(x, gx)
        walk.run(_nodes_between(inputs, outputs))

        exclusive = _Exclusive(given for _, given in seeds + addends)
        results = []
        for x in inputs:
            gx = walk.grads.get(x.node, walk.found[x.node])
            result = gx if gx is None or enable_double_backprop else Variable(exclusive(gx))
            if set_grad:
                x._grad, x._loss_scale = result, loss_scale
            results.append(result)
    return results


def pull_back(
    formula: Callable[..., Sequence[Variable]], xs: Sequence[Variable], gys: Sequence[Any]
) -> tuple[Variable | None, ...]:
    """The recorded gradient of a fused op, taken from a formula that composes it of plain ones."""
    with using_config("enable_backprop", True):
        xs = [_FormulaInput(x.shape)(x) for x in xs]
        used = [(y, gy) for y, gy in zip(formula(*xs), gys, strict=True) if gy is not None]
    return tuple(
        grad([y for y, _ in used], xs, [gy for _, gy in used], enable_double_backprop=True)
    )


def backward_through(
    formula: Callable[..., Sequence[Variable]], xs: Sequence[Variable], gys: Sequence[Any]
) -> tuple[Variable | None, ...]:
    """`pull_back` for a formula that may use parameters besides ``xs``.

    Inside ``backward`` their gradients are added to their ``grad``, as the outer pass would.
    """
    outer, recording = _running.get(), config.enable_backprop
    with using_config("enable_backprop", True):
        xs = [_FormulaInput(x.shape)(x) for x in xs]
        used = [(y, gy) for y, gy in zip(formula(*xs), gys, strict=True) if gy is not None]
    creators = [x.creator_node for x in xs]
    for x in xs:  # the outer pass goes on from here
        x.unchain()
    if isinstance(outer, _IntoVariables):
        _IntoVariables(used, recording, retain=False).deliver(outer.loss_scale)
        gxs = [x.grad_var for x in xs]
    else:
        ys, gys = [y for y, _ in used], [gy for _, gy in used]
        gxs = grad(ys, xs, gys, enable_double_backprop=recording)
    for x, creator in zip(xs, creators, strict=True):
        x.creator_node, x.grad = creator, None
    return tuple(gxs)
