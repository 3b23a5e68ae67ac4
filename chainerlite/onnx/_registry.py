"""Which function writes each kind of op as ONNX nodes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Converter = TypeVar("Converter", bound=Callable[..., Any])

CONVERTERS: dict[Any, Callable[..., Any]] = {}  # by an op's class, or the function of a Derived


def converter(*kinds: Any) -> Callable[[Converter], Converter]:
    """Returns a decorator that tells `export` how to write a function of your own as ONNX nodes.

    ``kinds`` are the `FunctionNode` or `Function` classes that it is for. A subclass needs a
    converter of its own, and a later converter for a class replaces an earlier one.

    The decorated function gets a `Builder`, the node with the attributes that it had before its
    ``forward`` ran, and a `Tensor` for each input. It returns a `Tensor` for the output, or a list
    for several, and raises ValueError for what it cannot write.

    >>> class Shrink(chainer.FunctionNode):
    ...     def __init__(self, limit):
    ...         self.limit = limit
    ...     def forward(self, inputs):
    ...         return (np.where(abs(inputs[0]) > self.limit, inputs[0], 0),)
    >>> @chainer.onnx.converter(Shrink)
    ... def shrink(g, node, x):
    ...     return g("Shrink", x, lambd=node.limit)
    >>> model = chainer.Sequential(lambda x: Shrink(0.5).apply((x,))[0])
    >>> exported = chainer.onnx.export(model, np.ones((2, 3), np.float32))
    >>> exported.graph.node[0].op_type
    'Shrink'
    """
    if not kinds or not all(map(callable, kinds)):
        raise TypeError(f"converter: needs the classes that it is for, got {kinds!r}")

    def register(function: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(kinds, function))
        return function

    return register
