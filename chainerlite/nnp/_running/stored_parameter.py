"""StoredParameter, a view of one of a file's parameters in the file's layout."""

from __future__ import annotations

from typing import Any

from chainerlite._autograd import Variable, as_array
from chainerlite.backend._arrays import Array, Shape, copyto
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._running.store import Store


class StoredParameter:
    """One of a file's parameters, in the file's layout. `Nnp.get_parameters` returns these.

    Its arrays are views of those that the link holds, on a GPU too. The layouts may differ: the
    weight of an Affine is ``(inputs, outputs)`` here, and transposed in its `L.Linear`.

    Attributes:
        name: The file's name for it, such as "conv1/conv/W".
    """

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self.name = name

    @property
    def array(self) -> Array:
        """The values. Assigning an array of the same shape copies it into the model."""
        return self._store.array(self.name)

    @array.setter
    def array(self, values: Array) -> None:
        copyto(self.array, self._checked("array", values))

    data = array

    @property
    def grad(self) -> Array | None:
        """The gradient, or None if there is none. Assigning copies an array in, or clears it."""
        return self._store.in_file_layout(self.name, getattr(self._held, "grad", None))

    @grad.setter
    def grad(self, values: Array | None) -> None:
        if not isinstance(self._held, Variable):
            raise NnpError(f"parameter {self.name!r} is a running statistic, with no gradient")
        if values is None:
            self._held.cleargrad()
        else:
            values = self._checked("grad", values)
            self._held.grad = self._held.xp.zeros_like(self._held.array)
            copyto(self.grad, values)

    @property
    def need_grad(self) -> bool:
        """Whether it is trained. Set it to False to freeze the parameter for every optimizer.

        Running statistics are never trained, whatever this says.
        """
        return self._store.need_grad[self.name]

    @need_grad.setter
    def need_grad(self, need_grad: bool) -> None:
        self._store.set_need_grad(self.name, bool(need_grad))
        self._store.decided.add(self.name)

    @property
    def shape(self) -> Shape:
        """Its shape in the file's layout."""
        return self.array.shape

    @property
    def _held(self) -> Any:
        return self._store.held(self.name)

    def _checked(self, what: str, values: Array) -> Array:
        values = as_array(values)
        if (shape := getattr(values, "shape", None)) != self.shape:
            got = type(values).__name__ if shape is None else shape
            raise NnpError(
                f"{what} of {self.name!r}: needs an array of shape {self.shape}, got {got}"
            )
        return values

    def __repr__(self) -> str:
        shape = getattr(self.array, "shape", None)
        return f"StoredParameter({self.name!r}, shape={shape}, need_grad={self.need_grad})"
