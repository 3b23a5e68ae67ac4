"""VariableNode, a Variable's place in the graph."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from chainerlite.backend._arrays import Array

if TYPE_CHECKING:
    from chainerlite._autograd.function_node import FunctionNode


def _gone() -> None:
    return None


class VariableNode:
    """A Variable's place in the graph.

    The graph holds nodes and not Variables, so an array is freed as soon as neither the user
    nor a gradient needs it.
    """

    __slots__ = (
        "__weakref__",
        "_retained",  # unset until someone asks for the array to be kept
        "_variable",
        "creator_node",
        "dtype",
        "name",
        "rank",
        "requires_grad",
        "shape",
    )

    _variable: Callable[[], variables.Variable | None]
    creator_node: FunctionNode | None

    def __init__(self, variable: variables.Variable, name: str | None) -> None:
        self._variable = weakref.ref(variable)
        self.creator_node = None
        self.rank = 0  # the length of the longest chain of functions that leads here
        self.name = name
        self.requires_grad = variable._requires_grad
        array = variable._array
        self.shape: Any = None if array is None else array.shape
        self.dtype: Any = None if array is None else array.dtype

    @staticmethod
    def _of_constant(array: Array | None) -> VariableNode:
        """Returns the node of a bare array: that of a Variable which is gone already."""
        node = object.__new__(VariableNode)
        node._variable = _gone
        node.creator_node = node.name = None
        node.rank, node.requires_grad = 0, False
        node.shape, node.dtype = (None, None) if array is None else (array.shape, array.dtype)
        return node

    @property
    def _requires_grad(self) -> bool:  # scripts assign it to freeze a parameter
        return self.requires_grad

    @_requires_grad.setter
    def _requires_grad(self, wanted: bool) -> None:
        self.requires_grad = wanted

    @property
    def creator(self) -> Any:
        """The function that made the variable: the old-style `Function`, if it was one."""
        return getattr(self.creator_node, "_function", self.creator_node)

    @creator.setter
    def creator(self, function: Any) -> None:
        self.set_creator_node(function)

    def set_creator_node(self, creator_node: Any) -> None:
        """Makes a `FunctionNode`, an old-style `Function` or None the variable's creator."""
        self.creator_node = getattr(creator_node, "node", creator_node)
        if creator_node is not None:
            self.rank = creator_node.rank + 1

    def set_creator(self, creator: Any) -> None:
        self.set_creator_node(creator)

    def unchain(self) -> None:
        """Forgets the function that made the variable."""
        self.creator_node = None

    @property
    def label(self) -> str:
        """Text for a picture of the graph, such as ``(3, 2), float32``."""
        sizes = ", ".join(map(str, self.shape or ()))
        return f"({sizes}), {self.dtype}" if sizes else str(self.dtype)

    @property
    def data(self) -> Array | None:
        """The variable's array. Once the variable is gone, None unless it was retained."""
        variable = self._variable()
        return getattr(self, "_retained", None) if variable is None else variable._array

    def retain_data(self) -> None:
        """Keeps the variable's array for as long as this node lives."""
        if (variable := self._variable()) is None:
            raise RuntimeError("retain_data: needs the node's Variable, which has been freed")
        self._retained = variable._array

    def _follow(self, array: Array | None) -> None:
        """Takes note that the variable has another array."""
        if array is not None:
            self.shape, self.dtype = array.shape, array.dtype
        if hasattr(self, "_retained"):
            self._retained = array

    @property
    def grad(self) -> Array | None:
        """The variable's gradient, or None if the variable is gone."""
        return getattr(self._variable(), "grad", None)

    @property
    def grad_var(self) -> variables.Variable | None:
        """`grad` as a Variable."""
        return getattr(self._variable(), "grad_var", None)

    def get_variable_or_none(self) -> variables.Variable | None:
        """Returns the variable if it is still alive."""
        return self._variable()

    def get_variable(self) -> variables.Variable:
        """Returns the variable, or if it is gone a new one of `data` in its place."""
        if (variable := self._variable()) is None:
            variable = self._standing_for(self.data)
            variable._name = self.name
        return variable

    def _standing_for(self, array: Array) -> variables.Variable:
        """Returns a Variable of ``array`` whose gradient flows to this node."""
        variable = variables.Variable._wrap(array, self.requires_grad)
        variable._node = self
        return variable


# Variables are built of nodes, so that module is still loading here.
from chainerlite._autograd import variable as variables  # noqa: E402
