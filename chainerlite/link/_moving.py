"""How a tree of links knows its device and moves to another."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from chainerlite._autograd import Parameter, Variable
from chainerlite.backend._arrays import Array, ArrayModule, is_array
from chainerlite.backend._devices import CPU, Device, DeviceAttribute, as_device, gpu_device
from chainerlite.backends import intel64


class _Mover:
    """The visitor that `Movable.device_resident_accept` gets when a link moves."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def visit_device_resident(self, link: DeviceResident) -> None:
        vars(link).pop("_moved_to_gpu", None)
        if self._device != CPU:
            link._moved_to_gpu = self._device

    def visit_array(self, array: Array) -> Array:
        return self._device.send(array)

    def visit_variable(self, variable: Variable) -> None:
        variable.to_device(self._device)

    def visit_child(self, child: Movable) -> None:
        """Goes through the methods that the child may have overridden."""
        if self._device == CPU:
            child.to_cpu()
        else:
            child.to_gpu(int(self._device))


class DeviceResident:
    """The base class for an object whose arrays move between devices together. `Link` is one.

    A subclass shows its arrays to the visitor in `device_resident_accept`.

    Attributes:
        device: The `Device` that the arrays are on.
    """

    _moved_to_gpu: Device | None = None
    device = DeviceAttribute()

    @property
    def _location(self) -> Device:
        return self._moved_to_gpu or CPU

    @property
    def xp(self) -> ArrayModule:
        """The module of the arrays: ``numpy`` or ``cupy``."""
        return self._location.xp

    def to_cpu(self) -> Self:
        """Moves the arrays to the host, and returns the object."""
        self.device_resident_accept(_Mover(CPU))
        return self

    def to_gpu(self, device: Any = None) -> Self:
        """Moves the arrays to the GPU ``device``, or for None the current one. Returns the object.

        One that was moved to another GPU stays there, with a warning. `to_device` moves it anyway.
        """
        device = gpu_device("to_gpu", device)
        if self._moved_to_gpu not in (None, device):
            message = (
                f"to_gpu: a link stays on {self._moved_to_gpu}; to_device would move it to {device}"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        else:
            self.device_resident_accept(_Mover(device))
        return self

    def to_intel64(self) -> Self:
        """Raises a RuntimeError, as Chainer does where iDeep is not installed."""
        intel64._refuse("to_intel64")

    def to_device(self, device: Any) -> Self:
        """Moves the arrays to ``device``, as `get_device` takes it, and returns the object."""
        self.device_resident_accept(_Mover(as_device("to_device", device)))
        return self

    def device_resident_accept(self, visitor: Any) -> None:
        """Shows the object's arrays to ``visitor``, which moves them.

        A subclass calls this through ``super()``, and then ``self.a = visitor.visit_array(self.a)``
        for each of its arrays.
        """
        visitor.visit_device_resident(self)


class Movable(DeviceResident):
    """The part of `Link` that has to do with devices."""

    _params: set[str]
    _persistent: set[str]
    _carried_variables: tuple[str, ...] = ()  # the names of those that last from call to call

    params: Callable[[], Iterator[Parameter]]
    links: Callable[[], Iterator[Movable]]
    _child_links: Callable[[], Iterable[Movable]]
    # Private in Chainer, but subclasses read them.
    _device = DeviceAttribute()
    _device_id = DeviceAttribute(lambda device: None if device == CPU else int(device))
    _cpu = DeviceAttribute(lambda device: device == CPU)

    @property
    def _location(self) -> Device:
        """The GPU that the link was moved to, or else the device of its first parameter."""
        return self._moved_to_gpu or getattr(next(self.params(), None), "_location", CPU)

    def to_device(self, device: Any) -> Self:
        """Moves this link and all those below it to ``device``, in place, and returns the link.

        ``device`` is whatever `get_device` takes. The parameters move with their gradients, and so
        do the persistent arrays and the state of `L.LSTM` and `L.GRU`. A parameter that has no
        shape yet is made there later, and an optimizer's state follows at the next update.

        It works through ``to_cpu`` and ``to_gpu``, which a link with other arrays may override.
        """
        device = as_device("to_device", device)
        places = {link._location for link in self.links()} | {p._location for p in self.params()}
        if device == CPU or places - {CPU, device}:
            self.to_cpu()
        if device != CPU:
            self.to_gpu(int(device))
        return self

    def device_resident_accept(self, visitor: Any) -> None:
        """Shows the parameters, persistent arrays and children to ``visitor``, which moves them.

        A link with other arrays calls this through ``super()``, and then
        ``self.a = visitor.visit_array(self.a)`` or ``visitor.visit_variable(self.v)``.
        """
        visitor.visit_device_resident(self)
        own = vars(self)
        for name in (*self._params, *self._persistent, *self._carried_variables):
            if isinstance(own.get(name), Variable):
                visitor.visit_variable(own[name])
            elif is_array(own.get(name)):
                own[name] = visitor.visit_array(own[name])
        for child in self._child_links():
            if isinstance(visitor, _Mover):
                visitor.visit_child(child)
            else:
                child.device_resident_accept(visitor)
