"""The loop of the backward pass, and the two places where it leaves its results."""

from __future__ import annotations

import traceback
import weakref
from collections.abc import Collection, Iterable, Sequence
from contextvars import ContextVar
from heapq import heappop, heappush
from typing import Any

import numpy as np
from numpy import ndarray

from chainerlite._autograd.function_node import FunctionNode, has_nan
from chainerlite._autograd.hooks import unwatched_settings
from chainerlite._autograd.op import Increment, Operand
from chainerlite._autograd.shaping import Cast
from chainerlite._autograd.summation import SumTo
from chainerlite._autograd.variable import Variable, as_array, as_variable
from chainerlite._autograd.variable_node import VariableNode
from chainerlite._kernels.arithmetic import add as _plus
from chainerlite._kernels.formulas import LARGE
from chainerlite._kernels.layout import copied
from chainerlite.backend._arrays import Array, on_its_device
from chainerlite.backend._devices import CPU, Device, get_device_from_array
from chainerlite.configuration import is_debug, using_config

# The live functions whose output is on another device than their input. While there are none, a
# pass stays on the device of its root and need not ask at each step.
crossings: weakref.WeakSet[FunctionNode] = weakref.WeakSet()
running: ContextVar[_Pass | None] = ContextVar("backward_pass", default=None)
passes = [0]  # how many have added to the gradients of leaves, in this process


def conformed(node: VariableNode, gx: Operand, recording: bool) -> Operand:
    """Returns a gradient in the node's shape and dtype: a Variable if ``recording``."""
    if gx.shape != node.shape:
        gx = SumTo(node.shape).on(gx)
    if gx.dtype != node.dtype:
        gx = Cast(node.dtype).on(gx)
    if type(gx) is ndarray and not recording:
        return gx
    if isinstance(gx, np.generic):
        gx = np.asarray(gx)
    return as_variable(gx) if recording else as_array(gx)


class Sums:
    """The gradients of some nodes so far: bare arrays, or Variables if the pass is being recorded.

    They are never added to in place, since an op may hand one array to several of its inputs. Only
    the arrays that an `Increment` has made are.
    """

    def __init__(self, recording: bool = False) -> None:
        self.recording = recording
        self.grads: dict[VariableNode, Operand] = {}
        self._own: dict[VariableNode, weakref.ref[Array]] = {}  # the sums that increments made

    def add(self, node: VariableNode, gx: Operand) -> None:
        if node.dtype.kind != "f":
            return
        if type(gx) is Increment:
            gx = self._incremented(node, gx)
        else:
            gx = conformed(node, gx, self.recording)
            if node in self.grads:
                total = self.grads[node] + gx if self.recording else _plus(self.grads[node], gx)
                gx = conformed(node, total, self.recording)
        self.grads[node] = gx

    def _incremented(self, node: VariableNode, increment: Increment) -> Array:
        so_far = self.grads.get(node)
        if node in self._own and self._own[node]() is so_far is not None:
            return increment(so_far)
        total = increment(None)
        if so_far is not None:
            total += so_far
        self._own[node] = weakref.ref(total)
        return total


class _Pass(Sums):
    """One walk from some outputs back to the leaves, with no recursion."""

    def __init__(self, recording: bool, retain: bool) -> None:
        super().__init__(recording)
        self.retain = retain  # the gradients of intermediate variables
        self._waiting: dict[int, FunctionNode] = {}
        self._heap: list[int] = []  # the serial numbers of the functions that wait
        self._devices: set[Device] = set()  # of the roots

    def add(self, node: VariableNode, gx: Operand) -> None:
        """Adds to the gradient of a node, and lines up the function that made it."""
        if node not in self.grads and node.creator_node is not None and node.dtype.kind == "f":
            self._line_up(node.creator_node)
        Sums.add(self, node, gx)

    def _line_up(self, function: FunctionNode) -> None:
        if (serial := function._serial) not in self._waiting:
            self._waiting[serial] = function
            heappush(self._heap, serial)

    _add_on_its_device = on_its_device(add)

    def seed(self, variable: Variable, gradient: Operand) -> None:
        if type(variable._array) is type(gradient) is ndarray:
            self._devices.add(CPU)
            self.add(variable.node, gradient)
        else:
            self._devices.add(variable._location)
            self._add_on_its_device(variable.node, gradient)

    def _conform(self, node: VariableNode, gx: Operand) -> Operand:
        return conformed(node, gx, self.recording)

    def run(self, needed: Collection[VariableNode] | None = None) -> None:
        """Walks until ``grads`` holds only leaves. With ``needed``, skips all other nodes."""
        self._scattered = len(self._devices) > 1 or bool(crossings)
        token = running.set(self)
        try:
            if needed is None and not self._scattered and unwatched_settings() is not None:
                self._walk_unwatched()
            while self._heap:
                self._step(self._waiting.pop(heappop(self._heap)), needed)
        finally:
            running.reset(token)

    def _walk_unwatched(self) -> None:
        """`_step` and `add` in one loop: on small arrays, calls are most of a step's time."""
        heap, waiting, grads, recording = self._heap, self._waiting, self.grads, self.recording
        kind, direct = Variable if recording else ndarray, not (recording or self.retain)
        gys: list[Operand] | None
        upcoming: Any = None  # kept off the heap, which along a chain is then not needed at all
        while upcoming is not None or heap:
            if heap and upcoming is not None:
                self._line_up(upcoming)
            function: Any = waiting.pop(heappop(heap)) if heap else upcoming
            upcoming = None
            wanted = function._needs_grad
            if function._hooks or True not in wanted:
                self._step(function, None)
                continue
            node = function.outputs[0]() if direct and function._is_direct else None
            if node in grads and node.creator_node is function:
                gy, kept = grads.pop(node), function._retained
                if not kept:  # a call without * is several times cheaper
                    gxs = function.fused_vjp(gy)
                elif len(kept) == 1:
                    gxs = function.fused_vjp(gy, kept[0])
                elif len(kept) == 2:
                    gxs = function.fused_vjp(gy, kept[0], kept[1])
                else:
                    gxs = function.fused_vjp(gy, *kept)
                gxs = gxs if type(gxs) is tuple else (gxs,)
            elif gys := self._output_gradients(function):
                gxs = function._gradients(gys, recording)
            else:
                continue
            position = -1  # zip would take as long as the rest of this loop
            for node in function.inputs:
                position += 1
                if not wanted[position] or (gx := gxs[position]) is None:
                    continue
                if type(gx) is not kind or gx.shape != node.shape or gx.dtype is not node.dtype:
                    self.add(node, gx)
                elif node not in grads:
                    grads[node] = gx
                    if upcoming is None:
                        upcoming = node.creator_node
                    elif node.creator_node is not None:
                        self._line_up(node.creator_node)
                elif node.shape:
                    so_far = grads[node]
                    grads[node] = so_far + gx if recording or gx.size < LARGE else _plus(so_far, gx)
                else:  # the sum would be a scalar and not an array
                    self.add(node, gx)
            gy = gys = gx = gxs = so_far = None  # so that the next step may have their memory

    def _output_gradients(self, function: FunctionNode) -> list[Operand]:
        """They are complete by now, as every user of an output has had its turn.

        There are none if the outputs that had one were unchained while the function waited.
        """
        gys: list[Operand] = []
        for reference in function.outputs:
            node = reference()
            if node is None or node.creator_node is not function:  # freed, or unchained
                gys.append(None)
            else:
                gys.append(self.finish(node, self.grads.pop(node, None)))
        return [] if gys[0] is None and all(gy is None for gy in gys) else gys

    def finish(self, node: VariableNode, gy: Operand | None) -> Operand | None:
        """Sees the gradient of an intermediate variable, and returns the one to pass on."""
        raise NotImplementedError

    def _step(self, function: FunctionNode, needed: Collection[VariableNode] | None) -> None:
        """One step with all that is optional: hooks, devices, the check for NaN, skipped inputs."""
        gys = self._output_gradients(function)
        usual = function._needs_grad
        wanted = usual if needed is None else [node in needed for node in function.inputs]
        if not gys or True not in wanted:
            return
        hooks = function._all_hooks()
        seen = (function._retained_inputs(), tuple(map(as_array, gys))) if hooks else ((), ())
        for hook in hooks:
            hook.backward_preprocess(function, *seen)
        function._needs_grad = wanted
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
            function._needs_grad = usual
        for hook in hooks:
            hook.backward_postprocess(function, *seen)
        if is_debug() and any(
            has_nan(gx(None) if type(gx) is Increment else as_array(gx)) for gx in gxs
        ):
            raise RuntimeError(f"{function.label}: the backward computation gave NaN")
        add = self._add_on_its_device if self._scattered else self.add
        for node, gx, want in zip(function.inputs, gxs, wanted, strict=False):
            if want and gx is not None:
                add(node, gx)


_copied = on_its_device(copied)


def _memory_of(x: Array) -> Array:
    """Returns the array that owns the memory of a view."""
    return x if x is None or type(x.base) is not type(x) else x.base


class UniqueBuffers:
    """Makes sure that no two gradients given to the user share memory.

    Optimizer hooks scale gradients in place, and kernels want them C-contiguous.
    """

    def __init__(self, taken: Iterable[Operand]) -> None:
        self._taken = {id(array): array for array in map(_memory_of, map(as_array, taken))}

    def __call__(self, gx: Operand) -> Operand:
        if isinstance(gx, Variable):
            return gx
        owner = gx if gx.base is None else _memory_of(gx)
        is_whole = owner is gx or (
            owner.nbytes == gx.nbytes and getattr(gx.flags, "writeable", True)
        )
        if (
            owner.base is not None
            or id(owner) in self._taken
            or not (is_whole and gx.flags.c_contiguous)
        ):
            owner = gx = copied(gx) if type(gx) is ndarray else _copied(gx)
        self._taken[id(owner)] = owner
        return gx


class BackwardPass(_Pass):
    """The pass of ``backward``, which adds to the ``grad`` of each leaf."""

    def __init__(self, seeds: list[tuple[Variable, Operand]], recording: bool, retain: bool):
        super().__init__(recording, retain)
        self.seeds = seeds
        self.exclusive = UniqueBuffers([gy for _, gy in seeds])

    def finish(self, node: VariableNode, gy: Operand | None) -> Operand | None:
        y = node._variable()
        if y is not None:
            if gy is None and y._grad is not None and not y._grad_is_retained:
                gy, y._grad = self._conform(node, y._grad), None  # set by hand, beside the root
            if self.retain and gy is not None:
                y._grad, y._grad_is_retained = self.exclusive(gy), True
        return gy

    @on_its_device
    def _sum(self, node: VariableNode, earlier: Operand, gx: Operand) -> Operand:
        return self._conform(node, self._conform(node, earlier) + gx)

    def deliver(self, loss_scale: float | None = None) -> None:
        self.loss_scale = loss_scale
        passes[0] += 1
        with using_config("enable_backprop", self.recording):
            for y, gy in self.seeds:
                self.seed(y, gy)
            self.run()
            while self.grads:
                node, gx = self.grads.popitem()
                if (x := node._variable()) is None:
                    continue
                if x._grad_is_retained:  # from when it was not yet a leaf
                    x.grad = None
                if x._grad is not None:
                    gx = self._sum(node, x._grad, gx)
                x._grad = self.exclusive(gx)
                x._loss_scale = loss_scale


class GradPass(_Pass):
    """The pass of ``grad``, which leaves the variables alone."""

    def __init__(self, inputs: Sequence[Variable], recording: bool, retain: bool) -> None:
        super().__init__(recording, retain)
        self.found: dict[VariableNode, Operand | None] = dict.fromkeys(x.node for x in inputs)

    def finish(self, node: VariableNode, gy: Operand | None) -> Operand | None:
        if node in self.found:
            self.found[node] = gy
        if self.retain and (y := node._variable()) is not None:
            y._grad, y._grad_is_retained = gy, True
        return gy
