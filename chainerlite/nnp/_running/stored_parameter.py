"""StoredParameter, a view of one of a file's parameters in the file's layout."""

from __future__ import annotations

from typing import Any

from chainerlite._autograd import Variable, as_array
from chainerlite.backend._arrays import Array, Shape, copyto
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._running.store import Store


class StoredParameter:
    """One of a file's parameters. `Nnp.get_parameters` gives it.

    Its arrays are views, in the file's layout, of the link's.
    """

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self.name = name

    @property
    def array(self) -> Array:
        """The values. Assigning to it copies them in."""
        return self._store.array(self.name)

    @array.setter
    def array(self, values: Array) -> None:
        copyto(self.array, self._checked("array", values))

    data = array

    @property
    def grad(self) -> Array | None:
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
        """Whether it is trained. Running statistics never are, whatever this says."""
        return self._store.need_grad[self.name]

    @need_grad.setter
    def need_grad(self, need_grad: bool) -> None:
        self._store.set_need_grad(self.name, bool(need_grad))
        self._store.decided.add(self.name)

    @property
    def shape(self) -> Shape:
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
