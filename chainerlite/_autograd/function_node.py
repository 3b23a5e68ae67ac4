"""FunctionNode, one application of a function in the graph, and the base of users' own."""

from __future__ import annotations

import contextlib
import copy
import itertools
import traceback
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from chainerlite._autograd.hooks import FunctionHook, active_hooks
from chainerlite._autograd.results import as_result
from chainerlite._autograd.variable import Variable, as_array, as_variable
from chainerlite._autograd.variable_node import VariableNode
from chainerlite._kernels.windows import channels_last
from chainerlite.backend._arrays import Array, get_array_module, is_array, on_its_device
from chainerlite.backend._devices import shared_device
from chainerlite.configuration import _settings, using_config
from chainerlite.utils import type_check

# A function is made after its inputs, so the latest first is an order for the backward pass.
# The numbers count down, because a heap gives the lowest first.
serial_numbers = itertools.count(-1, -1)


def no_backprop_mode() -> AbstractContextManager[None]:
    """Returns a ``with`` block in which no graph is recorded, which saves time and memory.

    It sets ``config.enable_backprop`` to False. Dropout and batch normalization follow
    ``config.train``, so turn that off too when you predict.

    >>> x = chainer.Variable(np.ones(2, np.float32))
    >>> with chainer.no_backprop_mode():
    ...     y = F.tanh(x)
    >>> y.creator is None
    True
    """
    return using_config("enable_backprop", False)


def force_backprop_mode() -> AbstractContextManager[None]:
    """Returns a ``with`` block that records the graph, even inside `no_backprop_mode`."""
    return using_config("enable_backprop", True)


def any_requires_grad(inputs: Sequence[Any]) -> bool:
    for x in inputs:  # noqa: SIM110 (a generator takes three times as long)
        if isinstance(x, Variable) and x._requires_grad:
            return True
    return False


@on_its_device
def has_nan(array: Array | None) -> bool:
    if array is None or array.dtype.kind != "f":
        return False
    return bool(get_array_module(array).isnan(array).any())


@on_its_device
def _in_chainers_layout(x: Any) -> Any:
    """Makes a channels-last image C-contiguous: users' code writes through ``ravel()`` views."""
    if is_array(x) and x.ndim > 2 and not x.flags.c_contiguous:
        return x.copy("C") if channels_last(x).flags.c_contiguous else x
    return x


class Forward:
    """The forward half of a function, which `FunctionNode` and `Function` have in common."""

    @property
    def label(self) -> str:
        """A short name for pictures of the graph and for error messages."""
        return type(self).__name__

    def check_type_forward(self, in_types: Any) -> None:
        """Override it to check the inputs, with `chainerlite.utils.type_check`.

        ``in_types`` has a `TypeInfo`, with the shape and dtype, for each input. It is called before
        `forward`, unless ``config.type_check`` is off.
        """

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Override it to compute the tuple of output arrays from the tuple of arrays ``inputs``.

        It must not change its inputs. By default it calls `forward_cpu` or `forward_gpu`, according
        to where they are.
        """
        on_host = get_array_module(*inputs) is np
        return self.forward_cpu(inputs) if on_host else self.forward_gpu(inputs)

    def forward_cpu(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Override it in place of `forward`, for ``inputs`` that are NumPy arrays."""
        raise NotImplementedError(f"{self.label} defines neither forward nor forward_cpu")

    def forward_gpu(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Override it in place of `forward`, for ``inputs`` that are CuPy arrays."""
        raise NotImplementedError(f"{self.label} defines neither forward nor forward_gpu")


class FunctionNode(Forward):
    """The base class for a differentiable function of your own.

    A subclass defines `forward` on arrays and `backward` on Variables. Because the gradient is
    itself made of differentiable functions, it can be differentiated again. An instance is one
    step in the graph, so make a new one for each `apply`. `check_backward` tests the gradient.

    Attributes:
        inputs: The graph's nodes for the inputs, each with a ``shape`` and a ``dtype``. It is None
            until the function has been recorded.
        outputs: Weak references to the nodes of the outputs.
        rank: The greatest `Variable.rank` among the inputs.
        stack: In debug mode, the traceback of the place where the function was applied.

    >>> class Cube(chainer.FunctionNode):
    ...     def forward(self, inputs):
    ...         self.retain_inputs((0,))
    ...         return (inputs[0] ** 3,)
    ...     def backward(self, target_input_indexes, grad_outputs):
    ...         (x,) = self.get_retained_inputs()
    ...         return (3 * x * x * grad_outputs[0],)
    >>> x = chainer.Variable(np.array([2.0]))
    >>> (y,) = Cube().apply((x,))
    >>> y.backward()
    >>> x.grad.tolist()
    [12.0]
    """

    # All state has a default here, because subclasses often skip super().__init__().
    inputs: Any = None  # a tuple of VariableNodes
    outputs: Any = None  # a tuple of weak references to VariableNodes
    _needs_grad: Sequence[bool] = ()  # for each input, whether the backward pass needs its gradient
    rank = 0
    stack: Any = None  # in debug mode, the traceback of the application
    is_elementwise = False
    lazy_grad_sum = False
    _serial = 0
    _is_direct = False  # an Op of one result, whose fused_vjp is all of its step back
    _hooks: dict[str, FunctionHook] | None = None
    _input_indexes: Sequence[int] = ()
    _output_indexes: Sequence[int] = ()
    _input_arrays: Sequence[Array] = ()
    _output_arrays: Sequence[Array] = ()

    # What a subclass defines, besides `forward`

    def backward(
        self, target_input_indexes: tuple[int, ...], grad_outputs: tuple[Any, ...]
    ) -> Sequence[Any]:
        """Override it to compute the gradients of the inputs from those of the outputs.

        Args:
            target_input_indexes: The positions of the inputs whose gradients are needed.
            grad_outputs: A Variable with the gradient of each output, or None for an output that
                the loss does not depend on.

        Returns:
            A tuple with an item for each input, or for each of those that were asked for. An item
            is a Variable of that input's shape, or None for no gradient.
        """
        return (None,) * len(target_input_indexes)

    def backward_accumulate(
        self,
        target_input_indexes: tuple[int, ...],
        grad_outputs: tuple[Any, ...],
        grad_inputs: tuple[Any, ...],
    ) -> Sequence[Any]:
        """Returns the gradients from `backward`, each added to its item of ``grad_inputs``.

        ``target_input_indexes`` and ``grad_outputs`` are passed on to `backward`. The backward pass
        does its own adding, and gives None for each item, so there is no gain in overriding this.
        """
        gxs = self.backward(target_input_indexes, grad_outputs)
        if not isinstance(gxs, tuple | list):
            raise TypeError(f"{self.label}: backward must return a tuple, got {type(gxs).__name__}")
        if len(gxs) == len(self.inputs):
            gxs = [gxs[i] for i in target_input_indexes]
        if len(gxs) != len(target_input_indexes):
            raise ValueError(
                f"{self.label}: backward must return a gradient for each of the "
                f"{len(self.inputs)} inputs or the {len(target_input_indexes)} asked for, "
                f"got {len(gxs)}"
            )
        return tuple(
            gx if known is None else known if gx is None else gx + known
            for gx, known in zip(gxs, grad_inputs, strict=True)
        )

    # What a subclass calls

    def retain_inputs(self, indexes: Iterable[int]) -> None:
        """Keeps the inputs at the positions ``indexes`` for `backward`. Call it in `forward`.

        None are kept otherwise. `get_retained_inputs` gives them back.
        """
        self._input_indexes = tuple(indexes)

    def retain_outputs(self, indexes: Iterable[int]) -> None:
        """Keeps the outputs at the positions ``indexes`` for `backward`. Call it in `forward`.

        None are kept otherwise. `get_retained_outputs` gives them back.
        """
        self._output_indexes = tuple(indexes)

    def get_retained_inputs(self) -> tuple[Any, ...]:
        """Returns a tuple of the inputs that `retain_inputs` has kept, as Variables."""
        kept = zip(self._input_indexes, self._input_arrays, strict=True)
        return tuple(None if x is None else self.inputs[i]._standing_for(x) for i, x in kept)

    def get_retained_outputs(self) -> tuple[Any, ...]:
        """Returns a tuple of the outputs that `retain_outputs` has kept, as Variables."""
        kept = zip(self._output_indexes, self._output_arrays, strict=True)
        return tuple(None if y is None else self._output_variable(i, y) for i, y in kept)

    @property
    def output_data(self) -> tuple[Array | None, ...]:
        """Each output's array if it was kept, and None if not."""
        kept = dict(zip(self._output_indexes, self._output_arrays, strict=True))
        return tuple(map(kept.get, range(len(self.outputs))))

    @property
    def _impl_name(self) -> str:
        return type(getattr(self, "_function", self)).__name__

    # Applying it

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Raises RuntimeError, whatever the ``args`` and ``kwargs``. Use `apply`."""
        raise RuntimeError(f"{self.label}: a FunctionNode is not called; use apply((x,))")

    def apply(self, inputs: Iterable[Any]) -> tuple[Variable, ...]:
        """Runs `forward` on ``inputs``, and records the step in the graph.

        ``inputs`` is a tuple of Variables or arrays on one device. The result is a tuple of
        Variables, even if there is only one.
        """
        if isinstance(inputs, Variable) or is_array(inputs):
            raise TypeError(f"{self.label}: apply takes a tuple of inputs, as in apply((x,))")
        inputs = tuple(inputs)
        arrays = tuple([_in_chainers_layout(as_array(x)) for x in inputs])
        device = shared_device(self.label, [array for array in arrays if array is not None])
        self._leave_last_graph()
        settings = _settings()
        if settings["type_check"]:
            type_check._run(self.label, self.check_type_forward, arrays)
        self.retain_inputs(())
        self.retain_outputs(())
        with device.create_context(), self._observed(arrays) as results:
            ys = self.forward(arrays)
            if not isinstance(ys, tuple | list) or not all(
                y is None or is_array(y) or isinstance(y, np.generic) for y in ys
            ):
                raise TypeError(
                    f"{self.label}: forward must return a tuple of arrays, as in `return y,`, "
                    f"got {type(ys).__name__}"
                )
            results += as_result(tuple(ys), None)
        outputs = self._connect(inputs, results, settings["enable_backprop"])
        if settings["enable_backprop"]:
            self._input_arrays = list(map(arrays.__getitem__, self._input_indexes))
            self._output_arrays = list(map(results.__getitem__, self._output_indexes))
            for i in self._input_indexes:  # users' gradients also read self.inputs[i].data
                self.inputs[i]._retained = arrays[i]
        for hook in self._all_hooks():
            hook._applied_node(self, inputs, outputs)
        return outputs

    def _leave_last_graph(self) -> None:
        """Lets a node be applied again: a copy takes its place in the earlier graph."""
        if self.outputs is not None:
            stand_in = copy.copy(self)
            for reference in self.outputs:
                if (node := reference()) is not None and node.creator_node is self:
                    node.creator_node = stand_in
            self.inputs = self.outputs = None

    @contextlib.contextmanager
    def _observed(self, arrays: Sequence[Array]) -> Iterator[list[Any]]:
        """Calls the hooks round a block. Debug mode looks for NaN in the results that it lists."""
        hooks, is_debug = self._all_hooks(), _settings()["debug"]
        if is_debug:
            self.stack = traceback.extract_stack()
        for hook in hooks:
            hook.forward_preprocess(self, tuple(arrays))
        yield (results := list[Any]())
        for hook in hooks:
            hook.forward_postprocess(self, tuple(arrays))
        if is_debug and any(map(has_nan, results)):
            raise RuntimeError(f"{self.label}: the forward computation gave NaN")

    def _connect(
        self, inputs: Sequence[Any], results: Sequence[Array], recording: bool
    ) -> tuple[Variable, ...]:
        """Wraps the results as Variables, and if ``recording`` enters this step into the graph."""
        wanted = self._enter(inputs) if recording else any_requires_grad(inputs)
        return self._wrap_results(results, wanted, recording)

    def _enter(self, inputs: Sequence[Any], differentiable: int | None = None) -> bool:
        """Ties this step to its inputs, and says whether any of them needs a gradient."""
        rank, nodes, wanted = 0, [], []
        for x in inputs:
            node = (x._node or x.node) if isinstance(x, Variable) else VariableNode._of_constant(x)
            nodes.append(node)
            wanted.append(node.requires_grad)
            if node.rank > rank:
                rank = node.rank
        if differentiable is not None:
            wanted[differentiable:] = [False] * (len(nodes) - differentiable)
        self.inputs = tuple(nodes)
        self._needs_grad = wanted
        self._serial = next(serial_numbers)
        self.rank = rank
        return True in wanted

    def _wrap_results(
        self, results: Sequence[Array], wanted: bool, recording: bool
    ) -> tuple[Variable, ...]:
        if not recording:
            return tuple([Variable._wrap(y, wanted) for y in results])
        outputs = [Variable._output(self, y, wanted) for y in results]
        self.outputs = tuple([weakref.ref(y._node) for y in outputs])
        return tuple(outputs)

    def unchain(self) -> None:
        """Takes this application out of the graph."""
        for reference in self.outputs or ():
            if (node := reference()) is not None:
                node.unchain()
        self.inputs = self.outputs = None
        self._input_arrays = self._output_arrays = ()

    # The backward pass

    def _gradients(self, gys: list[Any], recording: bool) -> Sequence[Any]:
        """Returns a gradient or None for each input: Variables if ``recording``, else arrays."""
        indexes = tuple(itertools.compress(itertools.count(), self._needs_grad))
        grad_outputs = tuple(
            None if gy is None else as_variable(_in_chainers_layout(gy)) for gy in gys
        )
        found = self.backward_accumulate(indexes, grad_outputs, (None,) * len(indexes))
        gxs: list[Any] = [None] * len(self.inputs)
        for i, gx in zip(indexes, found, strict=True):
            if gx is None:
                continue
            if not isinstance(gx, Variable):
                raise TypeError(
                    f"{self.label}: backward must return Variables or None, got "
                    f"{type(gx).__name__} for input {i}"
                )
            if gx.shape != self.inputs[i].shape:
                raise ValueError(
                    f"{self.label}: backward must give input {i} a gradient of shape "
                    f"{self.inputs[i].shape}, got {gx.shape}"
                )
            gxs[i] = gx if recording else gx._array
        return gxs

    def _retained_inputs(self) -> tuple[Array | None, ...]:
        """Returns each input's array if it was kept, and None if not."""
        kept = dict(zip(self._input_indexes, self._input_arrays, strict=True))
        return tuple(map(kept.get, range(len(self.inputs))))

    def _output_variable(self, index: int, array: Array) -> Variable:
        """Returns a Variable for a kept output, with a new node if the old one has been freed."""
        if (node := self.outputs[index]()) is not None:
            return node._standing_for(array)
        y = Variable._output(self, array, True)
        self.outputs = (*self.outputs[:index], weakref.ref(y.node), *self.outputs[index + 1 :])
        return y

    # Hooks

    @property
    def local_function_hooks(self) -> dict[str, FunctionHook]:
        """The hooks that watch this function alone, by name."""
        if self._hooks is None:
            self._hooks = {}
        return self._hooks

    def add_hook(self, hook: FunctionHook, name: str | None = None) -> None:
        """Has the `FunctionHook` ``hook`` watch this function, under ``name`` or its own name."""
        FunctionHook._attach(self, self.local_function_hooks, hook, name)

    def delete_hook(self, name: str) -> None:
        """Removes the hook that was added under ``name``."""
        FunctionHook._detach(self, self.local_function_hooks, name)

    def _all_hooks(self) -> list[FunctionHook]:
        return list({**active_hooks.get(), **(self._hooks or {})}.values())
