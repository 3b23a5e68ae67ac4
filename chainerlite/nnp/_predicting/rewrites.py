"""Merges a convolution or a linear layer with the cheap ops that follow it."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from chainerlite._autograd.arithmetic import Add, DivConstant, Mul, MulConstant, Sub
from chainerlite._autograd.shaping import Transpose
from chainerlite._kernels import activation, native, normalization
from chainerlite._kernels.frozen import FrozenConvolution
from chainerlite._kernels.windows import Window
from chainerlite.backend._arrays import Array, Shape, get_array_module
from chainerlite.functions._activations.fixed import ClippedReLU, ReLU
from chainerlite.functions._connections.convolution_ops import Convolution
from chainerlite.functions._connections.linear import LinearFunction
from chainerlite.functions._normalizations.batch import FixedBatchNormalization
from chainerlite.nnp._predicting.program import Instruction, Tape

_POINT = Window((1,), (1,), (1,), (1,), (0,), (1,))  # over which a convolution is a linear layer
_WORTH_PACKING = 1 << 14  # weights


def rewritten(tape: Tape, kernels: dict[Any, Any]) -> Tape:
    """``kernels`` keeps the merged weights, for tapes of the same network at other shapes."""
    readers = collections.defaultdict(list)
    for index, each in enumerate(tape.instructions):
        for slot in each.reads:
            readers[slot].append(index)
    for slot in tape.outputs.values():
        readers[slot].append(-1)  # the caller, who needs the value as it is
    lines: list[Instruction | None] = list(tape.instructions)
    for index, first in enumerate(tape.instructions):
        if lines[index] is not first or not _has_fixed_weights(tape, first):
            continue
        if type(first.op) is FixedBatchNormalization:
            lines[index] = _normalizing(tape, first)
            continue
        run, last = _Run(tape, first), index
        while len(users := readers[run.result]) == 1 and (following := users[0]) >= 0:
            if lines[following] is not tape.instructions[following]:
                break  # the other side of a sum has taken it
            if not run.take(tape.instructions[following]):
                break
            lines[last], last = None, following
        lines[last] = run.instruction(kernels)  # by then, the addend has been computed
    return tape._replace(instructions=[each for each in lines if each is not None])


def _has_fixed_weights(tape: Tape, each: Instruction) -> bool:
    return (
        type(each.op) in (Convolution, LinearFunction, FixedBatchNormalization)
        and all(slot in tape.constants for slot in each.reads[1:])
        and all(tape.forms[slot][1] == np.float32 for slot in each.reads)
    )


def _statistics(tape: Tape, each: Instruction) -> tuple[Array, Array, Array]:
    """Returns the mean, the scale and the shift of a batch normalization, flat and as float64."""
    gamma, beta, mean, var = (tape.constants[i].astype(np.float64).ravel() for i in each.reads[1:])
    with np.errstate(all="ignore"):
        return mean, gamma / (var + each.op.eps) ** 0.5, beta


def _normalizing(tape: Tape, each: Instruction) -> Instruction:
    """Returns a batch normalization that follows no layer, with its scale computed beforehand."""
    channels = normalization.Channels(tape.forms[each.reads[0]][0], each.op.axes)
    statistics = [a.astype(np.float32) for a in _statistics(tape, each)]

    def normalized(x: Array) -> Array:
        return channels.restore(normalization.affine(channels.matrix(x), *statistics), np.float32)

    return each._replace(function=normalized, reads=each.reads[:1], op=None)


class _Run:
    """A layer and the ops taken so far: ``clip(layer(x) * scale + shift + addend, 0, cap)``.

    Transposes may come anywhere, as they do around each layer of a channels-last file.
    """

    def __init__(self, tape: Tape, first: Instruction) -> None:
        self._tape, self._taken = tape, [first]
        self._W, *bias = (tape.constants[slot] for slot in first.reads[1:])
        self._xp = xp = get_array_module(self._W)
        self._scale = xp.ones(len(self._W))
        self._shift = bias[0].astype(np.float64) if bias else xp.zeros(len(self._W))
        self._addend: tuple[int, Shape] | None = None  # its slot, and the order of its axes
        self._cap: float | None = None
        self._order = tuple(range(self._W.ndim))  # of the layer's axes in the result

    @property
    def result(self) -> Any:
        return self._taken[-1].writes

    def take(self, each: Instruction) -> bool:
        op = each.op
        if type(op) is Transpose:
            self._order = tuple(self._order[axis] for axis in op.axes)
        elif op is None or self._cap is not None:
            return False
        elif type(op) in (ReLU, ClippedReLU):
            self._cap = getattr(op, "cap", np.inf)
        elif self._addend is not None or not (self._fold(each) or self._add(each)):
            return False
        self._taken.append(each)
        return True

    def _other(self, each: Instruction) -> int:
        return each.reads[each.reads[0] == self.result]

    def _add(self, each: Instruction) -> bool:
        forms = self._tape.forms
        if type(each.op) is not Add or forms[self._other(each)] != forms[self.result]:
            return False
        self._addend = self._other(each), tuple(np.argsort(self._order).tolist())
        return True

    def _fold(self, each: Instruction) -> bool:
        if (line := self._line(each)) is None:
            return False
        with np.errstate(all="ignore"):
            scale, shift = self._scale * line[0], self._shift * line[0] + line[1]
        # An infinite weight would meet zeros, and give NaN where the file's functions do not.
        if not all(float(abs(a).max()) < 1e30 for a in (scale, shift)):
            return False
        self._scale, self._shift = scale, shift
        return True

    def _line(self, each: Instruction) -> tuple[Any, Any] | None:
        """Returns the slope and the offset for each channel, if that is all that the op does."""
        op, kind, comes_first = each.op, type(each.op), each.reads[0] == self.result
        if kind is MulConstant:
            return op.constant, 0
        if kind is DivConstant and op.constant:
            return 1 / op.constant, 0
        if kind is FixedBatchNormalization and _has_fixed_weights(self._tape, each):
            if [axis for axis in range(len(self._order)) if axis not in op.axes] != [self._channel]:
                return None
            mean, scale, shift = _statistics(self._tape, each)
            with np.errstate(all="ignore"):
                return scale, shift - mean * scale
        if kind not in (Add, Sub, Mul) or (values := self._per_channel(self._other(each))) is None:
            return None
        if kind is Sub:
            return (1, -values) if comes_first else (-1, values)
        return (1, values) if kind is Add else (values, 0)

    @property
    def _channel(self) -> int:
        return self._order.index(1)

    def _per_channel(self, slot: int) -> Array | None:
        if (values := self._tape.constants.get(slot)) is None or values.ndim > len(self._order):
            return None
        sizes = enumerate(values.shape, len(self._order) - values.ndim)
        if all(n == 1 or (axis, n) == (self._channel, len(self._W)) for axis, n in sizes):
            return values.astype(np.float64).ravel()
        return None

    def instruction(self, kernels: dict[Any, Any]) -> Instruction:
        first, taken = self._taken[0], self._taken
        steps = tuple({step.outputs: step for each in taken for step in each.steps}.values())
        label = "+".join(each.label for each in taken if type(each.op) is not Transpose)
        # At another shape the same ops may be taken in another way, as an addend or as a shift.
        window = self._window()
        key = *(step.outputs for step in steps), label, self._addend is None, window is None
        if key not in kernels:
            kernels[key] = self._kernel(window)
        function = kernels[key]
        if window is not None:
            run = _convolved if type(first.op) is Convolution else _packed_linear
            function = functools.partial(run, function, window)
        reads, back = first.reads[:1], None
        if self._addend is not None:
            reads, back = (*reads, self._addend[0]), self._addend[1]
        cap = None if self._cap == np.inf else self._cap
        if cap is not None or any(map(_moves, (self._order, back))):
            function = functools.partial(_finished, function, back, cap, self._order)
        return Instruction(steps, label, function, reads, self.result)

    def _window(self) -> Window | None:
        """Returns that of the convolution that computes the layer, or None to leave it to BLAS."""
        first = self._taken[0]
        if type(first.op) is Convolution:
            return first.op.window
        # BLAS packs the weights again on every call, unless it has only one row to multiply.
        (rows, _), _ = self._tape.forms[first.reads[0]]
        is_worth_it = rows > 1 and self._W.size >= _WORTH_PACKING
        is_fast = native.takes(self._W) and native.selected != "baseline"
        return _POINT if is_worth_it and is_fast else None

    def _kernel(self, window: Window | None) -> Callable[..., Array]:
        scale = self._scale.astype(np.float32).reshape(-1, *[1] * (self._W.ndim - 1))
        W, b, relu = self._W * scale, self._shift.astype(np.float32), self._cap is not None
        if window is None:
            return functools.partial(_linear, self._xp.ascontiguousarray(W.T), b, relu)
        groups = getattr(self._taken[0].op, "groups", 1)
        return FrozenConvolution(W.reshape(*W.shape[:2], *window.ksize), b, groups, relu)


def _moves(order: Shape | None) -> bool:
    return order is not None and order != tuple(range(len(order)))


def _convolved(kernel: FrozenConvolution, window: Window, x: Array, addend: Array = None) -> Array:
    return kernel(x, window, addend)


def _packed_linear(kernel: FrozenConvolution, window: Window, *matrices: Array) -> Array:
    x, *addend = (each[..., None] for each in matrices if each is not None)
    return kernel(x, window, *addend)[..., 0]


def _linear(matrix: Array, b: Array, relu: bool, x: Array, addend: Array = None) -> Array:
    y = x @ matrix
    y += b
    if addend is not None:
        y += addend
    return activation.relu(y) if relu else y


def _finished(
    layer: Callable[..., Array],
    back: Shape | None,
    cap: float | None,
    order: Shape,
    x: Array,
    addend: Array = None,
) -> Array:
    y = layer(x, None if addend is None else addend.transpose(back))
    if cap is not None:
        y.clip(0, cap, out=y)
    return y.transpose(order)
