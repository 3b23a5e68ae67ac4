"""Variable, an array with a history."""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn, Self
from weakref import ref

import numpy as np

from chainerlite._autograd import printing
from chainerlite._autograd.numpy_protocols import ArrayLike
from chainerlite._autograd.variable_node import VariableNode
from chainerlite._errors import RemovedAttribute, refuse_removed, with_promotion_advice
from chainerlite.backend._arrays import Array, ArrayModule, Shape, copyto, is_array, on_its_device
from chainerlite.backend._devices import (
    CPU,
    Device,
    DeviceAttribute,
    as_device,
    get_device_from_array,
    gpu_device,
)
from chainerlite.backends import intel64

if TYPE_CHECKING:
    from chainerlite._autograd.function_node import FunctionNode

_new = object.__new__


def _refusing(what: str) -> Any:
    def method(self: Variable, *other: object) -> NoReturn:
        raise TypeError(f"a Variable does not support {what}; use its .array")

    return method


class Variable(ArrayLike):
    """An array that remembers how it was computed, so that gradients can flow back.

    The operators ``+ - * / // ** @``, ``abs`` and indexing work as in NumPy, and are recorded for
    `backward`. Two Variables must have the same dtype, and a number or an array takes that of the
    Variable. Comparisons, ``bool`` and ``float`` raise TypeError, so use `array` or `item` for
    those. ``numpy.asarray(x)`` gives the values without the graph, and so do copying and pickling.

    Args:
        data: A NumPy or CuPy array, which is not copied. With None, assign `array` later.
        name: Shown when the variable is printed, and in pictures of the graph.
        grad: The first value of `grad`.
        requires_grad: False makes it a constant, for which no gradient is computed.

    Attributes:
        device: The `Device` that the array is on.

    >>> x = chainer.Variable(np.array([3.0], np.float32))
    >>> y = x * x + 1
    >>> y.backward()
    >>> y.item(), x.grad.tolist()
    (10.0, [6.0])
    """

    # Every op reads these three, which Python does fastest if the class has no default for them.
    _array: Array
    _node: VariableNode | None
    _requires_grad: bool
    # The rest have defaults, so that an op's result is made with three assignments.
    _grad: Any = None  # an array, or a Variable once someone has asked for one
    _grad_is_retained = False  # a backward pass left it, so it is no start for another
    _name: str | None = None
    _loss_scale: float | None = None
    _basis: Any = None  # what a loss or a score was computed over; see reporter/_basis.py
    _ignore_label: int | None = None  # of a loss that was given one
    _are_logits: bool | None = None  # False asks a cross entropy to say so, if it is given this
    _logits: Any = None  # behind a loaded network's probabilities; see functions/_losses/common.py
    _destination: Device = CPU  # where the array is to go, while there is none

    volatile = RemovedAttribute()

    def __init__(
        self,
        data: Array | None = None,
        *,
        name: str | None = None,
        grad: Array | None = None,
        requires_grad: bool = True,
        **removed: Any,
    ) -> None:
        if removed:
            refuse_removed("Variable", removed)
        _check_array("Variable", data)
        self._array, self._requires_grad, self._node = data, requires_grad, None
        if name is not None:
            self._name = name
        if grad is not None:
            self.grad = grad

    @staticmethod
    def _wrap(array: Array, requires_grad: bool) -> Variable:
        """The constructor without its checks, for arrays that we made ourselves."""
        variable = _new(Variable)
        variable._array = array
        variable._requires_grad = requires_grad
        variable._node = None
        return variable

    @staticmethod
    def _output(creator: FunctionNode, array: Array, requires_grad: bool) -> Variable:
        """Returns a function's result with its node, made in one call as every op comes here."""
        variable, node = _new(Variable), _new(VariableNode)
        variable._array = array
        variable._requires_grad = node.requires_grad = requires_grad
        variable._node = node
        node._variable = ref(variable)
        node.creator_node = creator
        node.rank = creator.rank + 1
        node.name = None
        if array is None:
            node.shape = node.dtype = None
        else:
            node.shape, node.dtype = array.shape, array.dtype
        return variable

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles hold the values and leave the graph behind."""
        return {**self.__dict__, "_node": None, "_grad": self.grad}

    # The array

    def _set_array(self, array: Array | None) -> None:
        if isinstance(array, np.generic):  # what arithmetic on a 0-dimensional array gives
            array = np.asarray(array)
        _check_array("Variable.array", array)
        self._array = array
        if self._node is not None:
            self._node._follow(array)

    def _assign(self, array: Array | None) -> None:
        self._set_array(array)
        if self._basis is not None:  # which was that of the old value
            self._basis = None

    array: Any = property(
        attrgetter("_array"), _assign, doc="The values, as a NumPy or CuPy array, or None."
    )
    data: Any = property(attrgetter("_array"), _assign, doc="Another name for `array`.")

    @property
    def shape(self) -> Shape:
        """The size of each axis of the array."""
        return self._array.shape

    @property
    def ndim(self) -> int:
        """The number of axes of the array."""
        return self._array.ndim

    @property
    def size(self) -> int:
        """The number of elements in the array."""
        return self._array.size

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the array, which the gradient has too."""
        return self._array.dtype

    device = DeviceAttribute()

    @property
    def _location(self) -> Device:
        return self._destination if self._array is None else get_device_from_array(self._array)

    @property
    def xp(self) -> ArrayModule:
        """The module of the array: ``numpy`` or ``cupy``."""
        return self._location.xp

    def __len__(self) -> int:
        return len(self._array)

    def item(self) -> Any:
        """Returns the only element as a Python number."""
        return self._array.item()

    def to_device(self, device: Any) -> None:
        """Moves the array and the gradient to ``device``, which is whatever `get_device` takes.

        The variable is changed in place, and the graph behind it is not moved. `F.copy` is the
        move that gradients can flow back through.
        """
        if (device := as_device("to_device", device)) != self._location:
            self._move(device)

    def to_cpu(self) -> None:
        """Moves the array and the gradient to the host. See `to_device`."""
        self.to_device(CPU)

    def to_gpu(self, device: Any = None) -> None:
        """Moves the array and the gradient to the GPU ``device``, or to the current one."""
        self.to_device(gpu_device("to_gpu", device))

    def to_intel64(self) -> None:
        """Raises a RuntimeError, as Chainer does where iDeep is not installed."""
        intel64._refuse("to_intel64")

    def _move(self, device: Device) -> None:
        array, self._grad = device.send((self._array, self.grad))
        Variable._set_array(self, array)
        vars(self).pop("_destination", None)
        if self._array is None and device != CPU:
            self._destination = device

    @on_its_device
    def copydata(self, var: Variable) -> None:
        """Copies the values of ``var``, a Variable of the same shape on any device, into this one.

        If either is a `Parameter` with no array yet, it is first initialized in the other's shape.
        """
        for late, other in (self, var), (var, self):
            if late._array is None and other._array is not None and hasattr(late, "initialize"):
                late.initialize(other.shape)
        if var._array is None:
            return
        if self._array is None:
            self.array = self._location.send(var._array.copy())
        elif self.shape != var.shape:
            name = self._name or "the variable"
            raise ValueError(f"copydata: needs shape {self.shape} for {name}, got {var.shape}")
        else:
            copyto(self._array, var._array)

    # The gradient

    @property
    def grad(self) -> Array | None:
        """The gradient as an array of the same shape and dtype, or None. `backward` adds to it."""
        grad = self._grad
        return grad._array if isinstance(grad, Variable) else grad

    @grad.setter
    def grad(self, grad: Array | None) -> None:
        _check_array("Variable.grad", grad)
        self._check_grad(grad)
        self._grad, self._grad_is_retained = grad, False

    @property
    def grad_var(self) -> Variable | None:
        """The gradient as a Variable, with a graph after ``enable_double_backprop``."""
        if self._grad is not None and not isinstance(self._grad, Variable):
            self._grad = Variable(self._grad)
        return self._grad

    @grad_var.setter
    def grad_var(self, grad: Variable | None) -> None:
        self._check_grad(grad)
        self._grad, self._grad_is_retained = grad, False

    def _check_grad(self, grad: Any) -> None:
        if grad is None or self._array is None:
            return
        if grad.dtype != self.dtype:
            message = f"Variable.grad: needs dtype {self.dtype}, got {grad.dtype}"
            raise TypeError(with_promotion_advice(message))
        if grad.shape != self.shape:
            raise ValueError(f"Variable.grad: needs shape {self.shape}, got {grad.shape}")
        if (place := get_device_from_array(grad)) != self._location:
            raise TypeError(
                f"Variable.grad: needs an array on {self._location}, got one on {place}"
            )

    @property
    def requires_grad(self) -> bool:
        """Whether a backward pass computes a gradient for this variable.

        A function's result requires one if any of its inputs does.
        """
        return self._requires_grad

    def cleargrad(self) -> None:
        """Sets `grad` to None, so that the next backward pass does not add to an old gradient."""
        self._grad = None

    @on_its_device
    def zerograd(self) -> None:
        """Sets the gradient to zeros. `cleargrad` is faster."""
        if is_array(self._grad) and self._grad.shape == self.shape:
            self._grad.fill(0)
        elif self._array is not None:
            self._grad = self.xp.zeros(self.shape, self.dtype)

    @on_its_device
    def addgrad(self, var: Variable) -> None:
        """Adds the gradient of ``var``, which may be on another device, to this variable's."""
        if (grad := var._grad) is None:
            return
        if var._location != self._location:
            grad = self._location.send(var.grad)
        self._check_grad(grad)
        self._grad = grad * 1 if self._grad is None else self._grad + grad
        if not isinstance(self._grad, Variable):
            self._grad = self.xp.asarray(self._grad, self.dtype)

    def backward(
        self,
        retain_grad: bool = False,
        enable_double_backprop: bool = False,
        loss_scale: float | None = None,
    ) -> None:
        """Adds the gradient of this variable to `grad` of the variables it was computed from.

        The pass starts from this variable's own `grad`. For a variable of one element, such as a
        loss, that may be left unset and is then 1. Only the variables that no function made, such
        as parameters and inputs, keep their gradients.

        Args:
            retain_grad: Keep the gradients of this variable and of the intermediate ones too.
            enable_double_backprop: Record the pass, so that `grad_var` can be differentiated.
            loss_scale: Start from this value in place of 1, so that small float16 gradients do
                not vanish. Optimizers divide it out again.
        """
        backprop.backward_from(self, retain_grad, enable_double_backprop, loss_scale)

    # The graph

    @property
    def node(self) -> VariableNode:
        """The variable's place in the graph, which has its shape, dtype and creator.

        The graph holds such nodes and not Variables, so an array is freed as soon as neither your
        code nor a gradient needs it.
        """
        if self._node is None:
            self._node = VariableNode(self, self._name)
        return self._node

    @property
    def name(self) -> str | None:
        """The name that printing and pictures of the graph show, or None."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name
        if self._node is not None:
            self._node.name = name

    @property
    def creator(self) -> Any:
        """The function that made this variable, or None if none did or no graph was recorded."""
        return self.node.creator

    @creator.setter
    def creator(self, function: Any) -> None:
        self.node.set_creator_node(function)

    @property
    def creator_node(self) -> FunctionNode | None:
        """As `creator`, but for an old-style `Function` it is the node that wraps it."""
        return self.node.creator_node

    @creator_node.setter
    def creator_node(self, function: FunctionNode | None) -> None:
        self.node.set_creator_node(function)

    def set_creator(self, gen_func: Any) -> None:
        """Makes ``gen_func``, a `Function` or a `FunctionNode`, the `creator` of this variable."""
        self.creator = gen_func

    def set_creator_node(self, fnode: FunctionNode) -> None:
        """Makes the `FunctionNode` ``fnode`` the `creator_node` of this variable."""
        self.creator_node = fnode

    @property
    def rank(self) -> int:
        """The number of functions on the longest path from an input to this variable."""
        return self.node.rank

    @property
    def label(self) -> str:
        """The shape and dtype as text for a picture of the graph, such as ``(3, 2), float32``."""
        return self.node.label

    def retain_data(self) -> None:
        """Lets ``node.data`` give the array even after this variable is gone."""
        self.node._retained = self._array

    def unchain(self) -> None:
        """Forgets the function that made this variable, so that gradients stop here."""
        self.node.unchain()

    def unchain_backward(self) -> None:
        """Cuts the whole graph behind this variable, so that its memory is freed.

        Call it on the loss for truncated backpropagation through time. A recurrent state keeps its
        values, but later backward passes stop there.
        """
        functions = [self.creator_node]
        while functions:
            function = functions.pop()
            if function is not None and function.inputs is not None:
                functions += [node.creator_node for node in function.inputs]
                function.unchain()

    # Operators and methods that are ops

    def __add__(self, other: Any) -> Variable:
        if isinstance(other, Variable):
            return arithmetic.Add()._on_pair(self, other)
        return arithmetic.Add()(self, arithmetic.operand("+", other, self))

    def __radd__(self, other: Any) -> Variable:
        return arithmetic.Add()(arithmetic.operand("+", other, self), self)

    def __sub__(self, other: Any) -> Variable:
        if isinstance(other, Variable):
            return arithmetic.Sub()._on_pair(self, other)
        return arithmetic.Sub()(self, arithmetic.operand("-", other, self))

    def __rsub__(self, other: Any) -> Variable:
        return arithmetic.Sub()(arithmetic.operand("-", other, self), self)

    def __mul__(self, other: Any) -> Variable:
        if isinstance(other, Variable):
            return arithmetic.Mul()._on_pair(self, other)
        return arithmetic.multiply(self, other)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Variable:
        return arithmetic.divide(self, other)

    def __rtruediv__(self, other: Any) -> Variable:
        return arithmetic.Div()(arithmetic.operand("/", other, self), self)

    def __floordiv__(self, other: Any) -> Variable:
        return arithmetic.Floor()(self / other)

    def __rfloordiv__(self, other: Any) -> Variable:
        return arithmetic.Floor()(other / self)

    def __pow__(self, other: Any) -> Variable:
        return arithmetic.power(self, other)

    def __rpow__(self, other: Any) -> Variable:
        return arithmetic.Pow()(arithmetic.operand("**", other, self), self)

    def __matmul__(self, other: Any) -> Variable:
        return arithmetic.matmul(self, arithmetic.operand("@", other, self))

    def __rmatmul__(self, other: Any) -> Variable:
        return arithmetic.matmul(arithmetic.operand("@", other, self), self)

    def __neg__(self) -> Variable:
        return arithmetic.Neg()(self)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Variable:
        return arithmetic.Absolute()(self)

    def __getitem__(self, slices: Any) -> Variable:
        return indexing.get_item(self, slices)

    # No __iter__: loops go through __getitem__, and ChainerRL needs a Variable not to be Iterable.

    def reshape(self, *shape: Any) -> Variable:
        """Returns `F.reshape` of this variable. ``shape`` is one tuple or separate sizes."""
        return shaping.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Variable:
        """Returns `F.transpose` of this variable. ``axes`` is one tuple or separate numbers."""
        return shaping.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def T(self) -> Variable:
        """This variable with its axes reversed, as by `F.transpose`."""
        return shaping.transpose(self)

    def mean(self, axis: Any = None, *, weights: Any = None, keepdims: bool = False) -> Variable:
        """Returns `F.mean` of this variable, with that ``axis``, ``weights`` and ``keepdims``."""
        return summation.average(self, axis, weights, keepdims)

    # Elementwise or by identity? Either answer would surprise someone without a word.
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refusing("comparison")
    __bool__ = _refusing("being tested for truth")

    def __format__(self, spec: str) -> str:
        if spec:
            raise TypeError(f"a Variable does not support the format {spec!r}; use its .item()")
        return str(self)

    def __repr__(self) -> str:
        return printing.values(self._name, self._array, ", ")

    def __str__(self) -> str:
        return printing.values(self._name, self._array, " ")

    def _repr_html_(self) -> str:
        return printing.as_html(self)

    def summary(self) -> str:
        """Returns the variable's name, or else its address, in angle brackets."""
        return f"<variable {self._name or f'at {id(self):#x}'}>"

    def debug_print(self) -> str:
        """Returns lines with the device, shape, dtype, and statistics of values and gradient."""
        return self.summary() + printing.details(self._array, self.grad)


def _check_array(call: str, value: object) -> None:
    if value is not None and not is_array(value):
        cure = "its .array" if isinstance(value, Variable) else "numpy.asarray(value, 'float32')"
        raise TypeError(f"{call}: needs an array or None, got {type(value).__name__}; pass {cure}")


def as_array(obj: Any) -> Any:
    """Returns the array of ``obj`` if that is a `Variable`, and anything else as it is."""
    return obj._array if isinstance(obj, Variable) else obj


def handed_out(x: Variable) -> Array:
    """Returns the array for a stock function to give its caller, which a trace has to know."""
    return x._array


def as_variable(obj: Any) -> Variable:
    """Returns ``obj`` if it is a `Variable`, and wraps an array in one that needs no gradient."""
    return obj if isinstance(obj, Variable) else Variable(obj, requires_grad=False)


# These modules build Variables, so they can load only once the class exists.
from chainerlite._autograd import arithmetic, backprop, indexing, shaping, summation  # noqa: E402
