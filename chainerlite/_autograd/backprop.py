"""The entry points of the backward pass: ``backward``, ``grad``, and those for use inside one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chainerlite._autograd.backward_pass import BackwardPass, GradPass, UniqueBuffers, running
from chainerlite._autograd.function_node import FunctionNode
from chainerlite._autograd.op import Operand
from chainerlite._autograd.shaping import Reshape
from chainerlite._autograd.variable import Variable
from chainerlite._autograd.variable_node import VariableNode
from chainerlite.backend._arrays import Array, on_its_device
from chainerlite.backend._devices import get_device_from_array
from chainerlite.configuration import config, using_config


def _ones_like(y: Variable, loss_scale: float | None) -> Array:
    value = 1 if loss_scale is None else loss_scale
    if type(array := y._array) is np.ndarray and not array.ndim:  # a loss
        return np.array(value, array.dtype)
    return y._location._full(y.shape, value, y.dtype)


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
    is_given = y._grad is not None and not (y._grad_is_retained and y.size == 1)
    if not is_given:
        if y.size != 1:
            raise ValueError(
                f"backward: needs a variable of one element or one whose grad is set, got shape "
                f"{y.shape}; reduce it with F.sum or F.mean"
            )
        y._grad = _ones_like(y, loss_scale)
    if y.creator_node is not None:
        seed = y.grad_var if recording else y._grad
        BackwardPass([(y, seed)], recording, retain).deliver(loss_scale)
        y._grad, y._grad_is_retained = seed if retain else None, retain and not is_given


def backward(
    outputs: Sequence[Variable],
    grad_outputs: Sequence[Operand | None] | None = None,
    *,
    enable_double_backprop: bool = False,
) -> None:
    """Runs one backward pass from several outputs, and adds to ``grad`` of their inputs.

    Args:
        outputs: A list or tuple of Variables.
        grad_outputs: The gradient of each output, as a Variable or an array of its shape and
            dtype. Where none is given, the output's own ``grad`` is used up. An output that has
            neither is left out: unlike in `Variable.backward`, a loss does not start from 1.
        enable_double_backprop: Record the pass, so that each ``grad_var`` can be differentiated.
    """
    _check_variables("backward", "outputs", outputs)
    seeds = []
    for y, gy in _paired("backward", "grad_outputs", outputs, grad_outputs):
        if gy is None and y.creator_node is not None:
            gy, y._grad = y._grad, None
        if gy is not None:
            seeds.append((y, gy))
    with get_device_from_array(*outputs).create_context():
        BackwardPass(seeds, enable_double_backprop, retain=False).deliver()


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
            nodes = (reference() for reference in function.outputs)
            needed.update(y for y in nodes if y is not None and y.requires_grad)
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

    Unlike `Variable.backward`, it leaves every ``grad`` attribute alone unless asked. That suits a
    gradient that is part of the loss, such as a gradient penalty.

    Args:
        outputs: A list or tuple of the Variables to differentiate. Their gradients are added up.
        inputs: A list or tuple of the Variables to differentiate by.
        grad_outputs: The gradient of each output, in its shape and dtype. None stands for ones.
        grad_inputs: For each input, a value to add to its result, or None.
        set_grad: Also store each result as the ``grad`` of its input.
        retain_grad: Store the gradients of the variables in between.
        enable_double_backprop: Record the pass, so that the results can be differentiated.
        loss_scale: Start from this value in place of ones.

    Returns:
        A list with a Variable for each input, or None for one that the outputs do not depend on.

    >>> x = chainer.Variable(np.array([3.0]))
    >>> (gx,) = chainer.grad([x**3], [x], enable_double_backprop=True)
    >>> gx, chainer.grad([gx], [x])
    (variable([27.]), [variable([18.])])
    """
    _check_variables("grad", "outputs", outputs)
    _check_variables("grad", "inputs", inputs)
    walk = GradPass(inputs, enable_double_backprop, retain_grad)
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

        exclusive = UniqueBuffers(given for _, given in seeds + addends)
        results = []
        for x in inputs:
            gx = walk.grads.get(x.node, walk.found[x.node])
            result = gx if gx is None or enable_double_backprop else Variable(exclusive(gx))
            if set_grad:
                x._grad, x._loss_scale = result, loss_scale
                x._grad_is_retained = x.creator_node is not None
            results.append(result)
    return results


def _applied(
    formula: Callable[..., Sequence[Variable]], xs: Sequence[Variable], gys: Sequence[Any]
) -> tuple[list[Variable], list[tuple[Variable, Any]]]:
    """Returns the formula's own inputs, and each output that has a gradient, with that."""
    with using_config("enable_backprop", True):
        xs = [_FormulaInput(x.shape)(x) for x in xs]
        return xs, [(y, gy) for y, gy in zip(formula(*xs), gys, strict=True) if gy is not None]


def pull_back(
    formula: Callable[..., Sequence[Variable]], xs: Sequence[Variable], gys: Sequence[Any]
) -> tuple[Variable | None, ...]:
    """The recorded gradient of a fused op, taken from a formula that composes it of plain ones."""
    xs, used = _applied(formula, xs, gys)
    return tuple(
        grad([y for y, _ in used], xs, [gy for _, gy in used], enable_double_backprop=True)
    )


def backward_through(
    formula: Callable[..., Sequence[Variable]], xs: Sequence[Variable], gys: Sequence[Any]
) -> tuple[Variable | None, ...]:
    """`pull_back` for a formula that may use parameters besides ``xs``.

    Inside ``backward`` their gradients are added to their ``grad``, as the outer pass would.
    """
    outer, recording = running.get(), config.enable_backprop
    xs, used = _applied(formula, xs, gys)
    creators = [x.creator_node for x in xs]
    for x in xs:  # the outer pass goes on from here
        x.unchain()
    if isinstance(outer, BackwardPass):
        BackwardPass(used, recording, retain=False).deliver(outer.loss_scale)
        gxs = [x.grad_var for x in xs]
    else:
        ys, gys = [y for y, _ in used], [gy for _, gy in used]
        gxs = grad(ys, xs, gys, enable_double_backprop=recording)
    for x, creator in zip(xs, creators, strict=True):
        x.creator_node, x.grad = creator, None
    return tuple(gxs)
