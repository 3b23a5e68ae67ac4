"""The places where an array can live, and the ways to name one."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any, NoReturn

import numpy as np

from chainerlite.backend import _cupy
from chainerlite.backend._arrays import (
    Array,
    ArrayModule,
    Shape,
    is_array,
    is_device_array,
    to_host,
)

_SPECIFIERS = "-1 or '@numpy' for the CPU, or a number from 0 or '@cupy:0' for a GPU"


@functools.total_ordering
class Device:
    """The base class of the places where an array can be: the CPU, or one GPU.

    Get one from `get_device`. It also serves as its number, -1 for the CPU, in ``int(device)`` and
    in comparisons, since that is what older scripts expect to find in ``updater.device``.

    Attributes:
        name: "@numpy", or for a GPU a name such as "@cupy:0".
        xp: The module of its arrays, ``numpy`` or ``cupy``.
    """

    _id: int
    name: Any
    xp: Any

    def __index__(self) -> int:
        return self._id

    def __format__(self, spec: str) -> str:
        return format(self._id if spec.endswith("d") else self.name, spec)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device | int | np.integer) and self._id == int(other)

    def __lt__(self, other: Any) -> bool:
        return self._id < int(other)

    def __hash__(self) -> int:
        return hash(self._id)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @property
    def supported_array_types(self) -> tuple[type, ...]:
        """A tuple of the class of this device's arrays, for ``isinstance``."""
        return (self.xp.ndarray,)

    def is_array_supported(self, array: Array) -> bool:
        """Says whether ``array`` is an array on this very device."""
        return is_array(array) and get_device_from_array(array) == self

    def create_context(self) -> AbstractContextManager[Any]:
        """Returns a ``with`` block in which new CuPy arrays are made on this device.

        For the CPU, the block does nothing.
        """
        return contextlib.nullcontext()

    def use(self) -> None:
        """Has this thread make new CuPy arrays on this device from now on."""

    def send(self, arrays: Any) -> Any:
        """Returns ``arrays``, which is one array or a list or tuple of them, on this device.

        An array that is here already is returned as it is, and so is None. The others are copied.
        """
        if not isinstance(arrays, list | tuple):
            return self.send_array(arrays)
        sent = {key: self.send_array(x) for key, x in {id(x): x for x in arrays}.items()}
        return type(arrays)([sent[id(x)] for x in arrays])

    def send_array(self, array: Array | None) -> Array | None:
        """Returns ``array`` on this device, as `send` does. A scalar becomes a 0-d array."""
        if array is None:
            return None
        if not is_array(array) and not np.isscalar(array):
            cure = "; pass its .array, or call its to_device" if hasattr(array, "to_device") else ""
            raise TypeError(f"sending to {self}: needs an array, got {type(array).__name__}{cure}")
        return self._receive(array)

    def _receive(self, array: Array) -> Array:
        raise NotImplementedError

    def _full(self, shape: Shape, value: float, dtype: np.dtype) -> Array:
        """Returns a new array here, whichever GPU is the current one."""
        with self.create_context():
            return self.xp.full(shape, value, dtype)


class CpuDevice(Device):
    """The host, whose arrays are NumPy's."""

    _id, name, xp = -1, "@numpy", np

    @staticmethod
    def from_array(array: Array) -> CpuDevice | None:
        """Returns the CPU's device if ``array`` is a NumPy array, and otherwise None."""
        return CPU if isinstance(array, np.ndarray) else None

    def _receive(self, array: Array) -> Array:
        return np.asanyarray(to_host(array))


CPU = CpuDevice()


class GpuDevice(Device):
    """One GPU, whose arrays are CuPy's. ``device`` is its ``cupy.cuda.Device`` or its number."""

    def __init__(self, device: Any) -> None:
        self._id = int(device)

    @staticmethod
    def from_device_id(device_id: int) -> GpuDevice:
        """Returns the GPU numbered ``device_id``, or raises RuntimeError if it cannot be used."""
        return gpu_device("GpuDevice.from_device_id", device_id)

    @staticmethod
    def from_array(array: Array) -> GpuDevice | None:
        """Returns the GPU that ``array`` is on, or None if it is not a CuPy array."""
        return GpuDevice(array.device) if is_device_array(array) else None

    @property
    def name(self) -> str:
        """The name that `get_device` takes for this GPU, such as "@cupy:0"."""
        return f"@cupy:{self._id}"

    @property
    def xp(self) -> ArrayModule:
        """The module ``cupy``."""
        return sys.modules.get("cupy") or _cupy.require(self.name)

    @property
    def device(self) -> Any:
        """The ``cupy.cuda.Device`` of this GPU."""
        return self.xp.cuda.Device(self._id)

    def create_context(self) -> AbstractContextManager[Any]:
        return self.device

    def use(self) -> None:
        self.device.use()

    def _receive(self, array: Array) -> Array:
        with self.device:
            return self.xp.asarray(array)


class ChainerxDevice(Device):
    """A class that no device has, for scripts that test for ChainerX with ``isinstance``.

    Making one raises RuntimeError, whatever the ``device``.
    """

    def __init__(self, device: Any) -> NoReturn:
        raise RuntimeError(f"ChainerX is not supported; a device is {_SPECIFIERS}")


class DeviceAttribute:
    """The ``device`` of a link or a Variable, read from its ``_location``.

    Unlike a property it gives way to an attribute of that name, which many scripts assign.
    """

    def __init__(self, read: Callable[[Device], Any] = lambda device: device) -> None:
        self._read = read

    def __get__(self, owner: Any, kind: type | None = None) -> Any:
        return self if owner is None else self._read(owner._location)


def parse_device(call: str, spec: Any, kinds: Collection[str] = ()) -> tuple[bool, int | None]:
    """Returns whether ``spec`` names a GPU, and its number among those of its kind if it has one.

    Beside Chainer's names it takes the ``kinds``, such as "cpu" and "cuda", alone or as "cuda:1".
    """
    number = getattr(spec, "id", spec)  # CuPy's devices and cuda.DummyDevice have one
    if isinstance(spec, str):
        text = spec.strip().lower()
        if (match := re.fullmatch(r"(\w+)(?::(\d+))?", text)) and match[1] in kinds:
            return match[1] != "cpu", int(match[2]) if match[2] else None
        if not (match := re.fullmatch(r"(-?\d+)|@cupy:(\d+)|@numpy", text)):
            raise ValueError(f"{call}: device must be {_SPECIFIERS}, got {spec!r}")
        number = int(match[1] or match[2] or -1)
    elif isinstance(number, bool) or not isinstance(number, Device | int | np.integer):
        raise TypeError(f"{call}: device must be {_SPECIFIERS}, got {spec!r}")
    return (False, None) if number < 0 else (True, int(number))


def as_device(call: str, spec: Any, kinds: Collection[str] = ()) -> Device:
    """`get_device`, with the caller's name in its errors."""
    if isinstance(spec, Device):
        return spec
    is_gpu, number = parse_device(call, spec, kinds)
    return gpu_device(call, number) if is_gpu else CPU


def optional_device(call: str, spec: Any) -> Device | None:
    return None if spec is None else as_device(call, spec)


def named_device(call: str, spec: Any) -> Device | None:
    """`optional_device`, which also takes PyTorch's names: "cpu", "cuda" and "cuda:1"."""
    return None if spec is None else as_device(call, spec, ("cpu", "cuda"))


def short_name(device: Device) -> str:
    """Returns the name that PyTorch has for the device."""
    return "cpu" if device == CPU else f"cuda:{int(device)}"


def gpu_device(call: str, spec: Any) -> GpuDevice:
    """Returns the GPU that ``spec`` names, and for None the current one."""
    if spec is None:
        return GpuDevice(_cupy.require(call).cuda.Device())
    if (number := parse_device(call, spec)[1]) is None:
        raise ValueError(f"{call}: needs a GPU, numbered from 0, got {spec!r}; try to_device")
    _cupy.require(call, number)
    return GpuDevice(number)


def get_device(device_spec: Any) -> Device:
    """Returns the `Device` that a number or a name stands for.

    Asking for a GPU that cannot be used raises a RuntimeError that says what is missing.

    Args:
        device_spec: A negative number or "@numpy" for the CPU, and a number from 0 or a name such
            as "@cupy:0" for a GPU. A number in a string, as from a command line, a `Device` and a
            ``cupy.cuda.Device`` are taken too.

    >>> device = chainer.get_device(-1)
    >>> device.name, device.xp is np
    ('@numpy', True)
    """
    return as_device("get_device", device_spec)


def using_device(device_spec: Any) -> AbstractContextManager[Any]:
    """Returns a ``with`` block in which new CuPy arrays are made on a given GPU.

    ``device_spec`` is whatever `get_device` takes. For the CPU, the block does nothing.
    """
    return as_device("using_device", device_spec).create_context()


def get_device_from_array(*arrays: Any) -> Device:
    """Returns the `Device` of the first of ``arrays`` that is on a GPU, or else the CPU's.

    Each argument is an array or a Variable.
    """
    for array in arrays:
        if device := GpuDevice.from_array(getattr(array, "array", array)):
            return device
    return CPU


def shared_device(call: str, arrays: Sequence[Any]) -> Device:
    """Returns the one device that all the inputs of ``call`` are on."""
    for position, array in enumerate(arrays):
        if not is_array(array):
            got = "None, or a Variable with no array" if array is None else type(array).__name__
            if isinstance(array, list | tuple):
                got += "; convert it with numpy.asarray(value, 'float32'), or 'int32' for labels"
            raise TypeError(f"{call}: input {position} must be a Variable or an array, got {got}")
    numbers = [-1 if isinstance(array, np.ndarray) else array.device.id for array in arrays]
    if len(set(numbers)) > 1:
        places = ", ".join(str(get_device_from_array(array)) for array in arrays)
        raise TypeError(
            f"{call}: needs all inputs on one device, got {places}; move a model with "
            "model.to_device(device) and an array with device.send(array)"
        )
    return get_device_from_array(*arrays[:1])
