"""Old-style Function, whose gradient is written on arrays, and the node that runs one."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from chainerlite._autograd.function_node import Forward, FunctionNode
from chainerlite._autograd.hooks import FunctionHook
from chainerlite._autograd.variable import as_array
from chainerlite.backend._arrays import Array, get_array_module, is_array
from chainerlite.configuration import config


def _from_node(name: str, doc: str) -> Any:
    return property(lambda self: getattr(self.node, name), doc=doc)


class Function(Forward):
    """The base class for a function of your own whose gradient is written on arrays.

    It is simpler to write than a `FunctionNode`, but can be differentiated only once: asking for
    a second derivative raises RuntimeError. A subclass defines `forward` and `backward`, and an
    instance is called like a function. It keeps all its inputs for `backward`, unless `forward`
    calls `retain_inputs`.

    >>> class Cube(chainer.Function):
    ...     def forward(self, inputs):
    ...         return (inputs[0] ** 3,)
    ...     def backward(self, inputs, grad_outputs):
    ...         return (3 * inputs[0] ** 2 * grad_outputs[0],)
    >>> x = chainer.Variable(np.array([2.0]))
    >>> Cube()(x).backward()
    >>> x.grad.tolist()
    [12.0]
    """

    _owned_node: FunctionAdapter | None = None
    _weak_node: Any = None

    def __call__(self, *inputs: Any) -> Any:
        """Runs `forward` on ``inputs``, which are Variables or arrays, and records the step.

        Returns the output Variable, or a tuple of them if there are several.
        """
        node = self.node
        # From here the graph owns the node and the node the function, with no cycle.
        self._owned_node, self._weak_node = None, weakref.ref(node)
        outputs = node.apply(inputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_owned_node": None, "_weak_node": None}

    @property
    def node(self) -> FunctionAdapter:
        """The node that stands for this function in the graph."""
        node = self._owned_node or (self._weak_node and self._weak_node())
        if node is None:
            node = self._owned_node = FunctionAdapter(self)
        return node

    inputs = _from_node("inputs", "The graph's nodes for the inputs of the last call, or None.")
    outputs = _from_node("outputs", "Weak references to the nodes of its outputs, or None.")
    rank = _from_node("rank", "The greatest `Variable.rank` among the inputs.")
    stack = _from_node("stack", "In debug mode, the traceback of the last call.")
    output_data = _from_node("output_data", "Each output's array if it was kept, and None if not.")
    local_function_hooks = _from_node("local_function_hooks", "This function's own hooks, by name.")

    def backward(self, inputs: tuple[Array, ...], grad_outputs: tuple[Array, ...]) -> Any:
        """Override it to compute the gradients of the inputs from those of the outputs.

        By default it calls `backward_cpu` or `backward_gpu`, according to where the arrays are.

        Args:
            inputs: The arrays that `forward` got, with None for those that were not kept.
            grad_outputs: An array with the gradient of each output, or None for an output that
                the loss does not depend on.

        Returns:
            A tuple with an array of each input's shape, or None where there is no gradient.
        """
        if get_array_module(*inputs, *grad_outputs) is np:
            return self.backward_cpu(inputs, grad_outputs)
        return self.backward_gpu(inputs, grad_outputs)

    def backward_cpu(self, inputs: tuple[Array, ...], grad_outputs: tuple[Array, ...]) -> Any:
        """Override it in place of `backward`, for ``inputs`` and ``grad_outputs`` on the host."""
        return (None,) * len(inputs)

    def backward_gpu(self, inputs: tuple[Array, ...], grad_outputs: tuple[Array, ...]) -> Any:
        """Override it in place of `backward`, for ``inputs`` and ``grad_outputs`` on a GPU."""
        return (None,) * len(inputs)

    def retain_inputs(self, indexes: Iterable[int]) -> None:
        """Keeps only the inputs at the positions ``indexes``, to save memory.

        Call it in `forward`. Then `backward` gets None for the other inputs.
        """
        self.node.retain_inputs(indexes)

    def retain_outputs(self, indexes: Iterable[int], retain_after_backward: bool = False) -> None:
        """Keeps the outputs at the positions ``indexes`` in `output_data`. Call it in `forward`.

        They last as long as the graph does, so ``retain_after_backward`` has no effect.
        """
        self.node.retain_outputs(indexes)

    def unchain(self) -> None:
        """Takes the last call of this function out of the graph."""
        self.node.unchain()

    def add_hook(self, hook: FunctionHook, name: str | None = None) -> None:
        """Has the `FunctionHook` ``hook`` watch this function, under ``name`` or its own name."""
        self.node.add_hook(hook, name)

    def delete_hook(self, name: str) -> None:
        """Removes the hook that was added under ``name``."""
        self.node.delete_hook(name)


class FunctionAdapter(FunctionNode):
    """The `FunctionNode` that stands in the graph for ``function``, which is a `Function`.

    Calling a Function makes one. It is what `Variable.creator_node` and function hooks see.
    """

    def __init__(self, function: Function) -> None:
        self._function = function
        function._weak_node = weakref.ref(self)

    @property
    def function(self) -> Function:
        """The `Function` that this node runs."""
        return self._function

    @property
    def label(self) -> str:
        return self._function.label

    def check_type_forward(self, in_types: Any) -> None:
        self._function.check_type_forward(in_types)

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        self.retain_inputs(range(len(inputs)))
        return self._function.forward(inputs)

    def backward(
        self, target_input_indexes: tuple[int, ...], grad_outputs: tuple[Any, ...]
    ) -> Sequence[Any]:
        self._function._weak_node = weakref.ref(self)  # output_data must be this call's
        gxs = self._function.backward(self._retained_inputs(), tuple(map(as_array, grad_outputs)))
        needed = max(target_input_indexes) + 1  # those of trailing constants may be left out
        if not isinstance(gxs, tuple | list) or not needed <= len(gxs) <= len(self.inputs):
            got = len(gxs) if isinstance(gxs, tuple | list) else type(gxs).__name__
            raise ValueError(
                f"{self.label}: backward must return a tuple of {len(self.inputs)} gradients, "
                f"got {got}"
            )
        for i in target_input_indexes:
            self._check_gradient(i, gxs[i])
        xp = get_array_module(*grad_outputs)
        used = *grad_outputs, *self.get_retained_inputs(), *self.get_retained_outputs()
        sources = [each for each in used if each is not None]
        arrays = [None if gxs[i] is None else xp.asarray(gxs[i]) for i in target_input_indexes]
        marked = _OpaqueGradient(self.label)._connect(sources, arrays, config.enable_backprop)
        return [None if gx.array is None else gx for gx in marked]

    def _check_gradient(self, index: int, gx: Any) -> None:
        if gx is None or self.inputs[index].dtype.kind != "f":
            return
        typed = is_array(gx) or isinstance(gx, np.generic)
        if not typed or gx.dtype.kind != "f":
            raise TypeError(
                f"{self.label}: backward must give input {index} an array of floats or None, got "
                f"{gx.dtype if typed else type(gx).__name__}"
            )


class _OpaqueGradient(FunctionNode):
    """Marks an old-style gradient, so that a second derivative is an error and not a zero."""

    def __init__(self, source: str) -> None:
        self._source = source

    def backward(
        self, target_input_indexes: tuple[int, ...], grad_outputs: tuple[Any, ...]
    ) -> Sequence[Any]:
        raise RuntimeError(
            f"{self._source}: an old-style Function cannot be differentiated twice; "
            "write it as a FunctionNode"
        )
