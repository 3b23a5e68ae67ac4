"""The functions of Chainer's ``variable`` module, two of which its pickles call."""

from __future__ import annotations

from typing import Any

from chainerlite._autograd import Parameter, Variable


def variable_repr(var: Variable) -> str:
    return Variable.__repr__(var)


def variable_str(var: Variable) -> str:
    return Variable.__str__(var)


def _create_variable(data: Any, name: Any, grad: Any, requires_grad: bool, device: Any) -> Variable:
    return Variable(data, name=name, grad=grad, requires_grad=requires_grad)


def _recover_parameter(data: Any, name: Any, grad: Any, *rest: Any) -> Parameter:
    """Chainer 6 added a device to the end, and Chainer 7 a flag after the gradient."""
    initializer, rule = rest[1:3] if len(rest) == 4 else rest[:2]
    param = Parameter(name=name)
    param.array, param.grad, param.initializer, param.update_rule = data, grad, initializer, rule
    return param
