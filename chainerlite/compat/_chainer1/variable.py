"""Volatile Variables, whose results have no graph."""

from __future__ import annotations

import enum
import functools
import sys
from collections.abc import Callable
from typing import Any

from chainerlite._autograd import FunctionNode, Op, Variable, no_backprop_mode
from chainerlite._autograd.results import as_tuple
from chainerlite.backends import cuda


class Flag(enum.Enum):
    ON, OFF, AUTO = True, False, None

    @classmethod
    def _missing_(cls, value: Any) -> Any:
        return cls.__members__.get(str(value).upper())

    def __bool__(self) -> bool:
        if self.value is None:
            raise ValueError("the flag AUTO is neither true nor false")
        return self.value

    def __eq__(self, other: object) -> bool:
        return self is Flag(other)

    def __hash__(self) -> int:
        return hash(self.value)


def is_called_by_a_script() -> bool:
    """Says so of the function that asks. Our own code keeps today's meanings."""
    return not sys._getframe(2).f_globals.get("__name__", "").startswith("chainerlite")


def _spreading(method: Callable[..., Any], is_listed: bool) -> Callable[..., Any]:
    """``is_listed`` says that the inputs come as one sequence."""

    @functools.wraps(method)
    def apply(self: Any, *args: Any) -> Any:
        for x in args[0] if is_listed and isinstance(args[0], list | tuple) else args:
            if getattr(x, "_volatile", None) is Flag.ON:
                with no_backprop_mode():
                    outputs = method(self, *args)
                for y in as_tuple(outputs):
                    y._volatile = Flag.ON
                return outputs
        return method(self, *args)

    return apply


def patch() -> None:
    kind: Any = Variable
    initialize, length = kind.__init__, kind.__len__

    def __init__(
        self: Any,
        data: Any = None,
        volatile: Any = False,
        name: Any = None,
        grad: Any = None,
        **more: Any,
    ) -> None:
        initialize(self, data, name=name, grad=grad, **more)
        self.volatile = volatile

    def __len__(self: Any) -> int:
        """To a script it was the number of elements."""
        return self.size if is_called_by_a_script() else length(self)

    def set_flag(self: Any, flag: Any) -> None:
        self._volatile = Flag(flag)

    kind.__init__, kind.__len__, kind._volatile = __init__, __len__, Flag.OFF
    kind.volatile = property(lambda self: self._volatile, set_flag)
    for owner, name in (Op, "__call__"), (Op, "_on_pair"), (Op, "_apply"), (FunctionNode, "apply"):
        setattr(owner, name, _spreading(vars(owner)[name], name.endswith("apply")))
    for name in "empty", "full", "ones", "zeros":
        vars(cuda)[name] = functools.partial(_on_the_gpu, name, dtype="float32")
        vars(cuda)[f"{name}_like"] = functools.partial(_on_the_gpu, f"{name}_like")
    vars(cuda)["init"] = _init


def _init(device: Any = None) -> None:
    cuda.check_cuda_available()
    cuda.get_device(device).use()


def _on_the_gpu(name: str, *args: Any, dtype: Any = None, stream: Any = None) -> Any:
    has_dtype = len(args) > 1 + name.startswith("full")
    return getattr(cuda.cupy, name)(*args, **({} if has_dtype else {"dtype": dtype}))
