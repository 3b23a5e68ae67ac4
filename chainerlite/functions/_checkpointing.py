"""Gradient checkpointing, which saves memory by computing again in the backward pass."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from chainerlite._autograd import FunctionNode, Operand, Variable, as_variable, no_backprop_mode
from chainerlite._autograd.backprop import backward_through
from chainerlite._autograd.op import operands
from chainerlite.backend._arrays import Array
from chainerlite.configuration import _scope, config, using_config
from chainerlite.utils._replay import Tape

_Results = TypeVar("_Results", Variable, tuple[Variable, ...])


class Forget(FunctionNode):
    def __init__(self, func: Callable[..., Any]) -> None:
        if not callable(func):
            raise TypeError(f"forget: func must be callable, got {type(func).__name__}")
        self.func = func

    def _results(self, *xs: Variable) -> tuple[Variable, ...]:
        result = self.func(*xs)
        ys = result if isinstance(result, tuple) else (result,)
        if not all(isinstance(y, Variable) for y in ys):
            kinds = ", ".join(type(y).__name__ for y in ys)
            raise RuntimeError(
                f"forget: func must return a Variable or a tuple of them, got {kinds}"
            )
        return ys

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        self.retain_inputs(range(len(inputs)))
        self.settings = {**_scope.get(), "train": config.train, "in_recomputing": True}
        self.settings.pop("enable_backprop", None)
        self.tape = Tape()
        with no_backprop_mode(), using_config("_will_recompute", True), self.tape.recording():
            return tuple(y.array for y in self._results(*map(Variable, inputs)))

    def _recompute(self, *xs: Variable) -> tuple[Variable, ...]:
        with contextlib.ExitStack() as blocks, self.tape.replaying():
            for name, value in self.settings.items():
                blocks.enter_context(using_config(name, value))
            return self._results(*xs)

    def backward(
        self, target_input_indexes: tuple[int, ...], grad_outputs: tuple[Any, ...]
    ) -> Sequence[Any]:
        return backward_through(self._recompute, self.get_retained_inputs(), grad_outputs)


def forget(func: Callable[..., _Results], *xs: Operand) -> _Results:
    """Returns ``func(*xs)``, and saves memory by running it again in the backward pass.

    This is gradient checkpointing: only the inputs are kept, and not the values that arise inside
    ``func``. The parameters that ``func`` uses get their gradients from ``backward``, but `grad`
    sees only ``xs``.

    The second run has the settings and the random draws of the first: those of the stock functions,
    ``numpy.random`` and ``random``. In it ``config.in_recomputing`` is true, so batch normalization
    counts a batch once. Any other state that ``func`` reads must not have changed.

    Args:
        func: A function or a link that takes Variables, and returns one or a tuple of them.
        *xs: Its inputs.

    >>> x = chainer.Variable(np.float32([1, 2]))
    >>> F.sum(F.forget(lambda x: F.square(x) * 3, x)).backward()
    >>> x.grad.tolist()
    [6.0, 12.0]
    """
    node = Forget(func)
    arrays = operands("forget", *xs)
    if not config.enable_backprop:
        xs = tuple(map(as_variable, xs))
    elif not any(isinstance(x, Variable) and x.requires_grad for x in xs):
        xs = tuple(map(Variable, arrays))  # or the backward pass would not come for the parameters
    ys: Any = node.apply(xs) if xs and config.enable_backprop else node._results(*xs)
    return ys[0] if len(ys) == 1 else ys
