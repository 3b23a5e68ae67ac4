"""Copying to another device."""

from __future__ import annotations

from typing import Any

from chainerlite._autograd import Op, Operand, Variable
from chainerlite._autograd.backward_pass import crossings
from chainerlite._autograd.op import operands
from chainerlite.backend._arrays import Array, ArrayModule
from chainerlite.backend._devices import Device, as_device, get_device_from_array


class Copy(Op):
    check = Op.accept

    def __init__(self, source: Device, destination: Device) -> None:
        self.source, self.destination = source, destination
        if source != destination:
            crossings.add(self)

    def compute(self, xp: ArrayModule, x: Array) -> Array:
        return self.destination.send(x)

    def vjp(self, gy: Operand) -> Any:
        return Copy(self.destination, self.source).on(gy)


def copy(x: Operand, dst: Any) -> Variable:
    """Copies ``x`` to another device, and its gradient back in the backward pass.

    ``dst`` is a device, the number of a GPU, or -1 for the CPU. An array that is there already is
    not copied.
    """
    return Copy(get_device_from_array(*operands("copy", x)), as_device("copy", dst))(x)
