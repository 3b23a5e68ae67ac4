"""Variables, the graph that ops record, and the backward pass over it."""

# Variable's operators are ops and ops return Variables, so the import order matters.
from chainerlite._autograd.variable import Variable, as_array, as_variable

# isort: split
from chainerlite._autograd.backprop import backward, grad
from chainerlite._autograd.function import Function, FunctionAdapter
from chainerlite._autograd.function_node import FunctionNode, force_backprop_mode, no_backprop_mode
from chainerlite._autograd.hooks import FunctionHook
from chainerlite._autograd.op import Derived, Op, Operand
from chainerlite._autograd.parameter import Parameter
from chainerlite._autograd.results import Saved
from chainerlite._autograd.variable_node import VariableNode

__all__ = [
    "Derived",
    "Function",
    "FunctionAdapter",
    "FunctionHook",
    "FunctionNode",
    "Op",
    "Operand",
    "Parameter",
    "Saved",
    "Variable",
    "VariableNode",
    "as_array",
    "as_variable",
    "backward",
    "force_backprop_mode",
    "grad",
    "no_backprop_mode",
]
