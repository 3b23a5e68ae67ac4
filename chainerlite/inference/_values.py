"""The types of the values in `Options`."""

from __future__ import annotations

import dataclasses
import enum
import math
import numbers
import time
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from chainerlite._errors import expect_count
from chainerlite.backend import _devices

Member = TypeVar("Member", bound=enum.IntEnum)


class TraceLevel(enum.IntEnum):
    """How much of its work a `Predictor` times. Each level includes those before it.

    Each timed stretch is a span, which `Predictor.get_trace` returns. After each call, the sums of
    some spans are reported in seconds to the current `Reporter`, if there is one, under keys that
    start with the Predictor's name. A span on a GPU waits for the device, so tracing slows it.

    Attributes:
        NO_TRACE: 0. Nothing is timed.
        APPLICATION_TRACE: 1. Each call, tagged with the model and the options. It is reported as
            ``predictor/time``.
        MODEL_TRACE: 2. Each batch, reported as ``predictor/model_time``, and the rewriting of the
            graph.
        FRAMEWORK_TRACE: 3. Each layer, reported as ``predictor/layer_time/NAME``. Layers that
            were fused have a name such as ``conv+bn+relu``.
        ML_LIBRARY_TRACE: 4. Each op inside a layer.
        SYSTEM_LIBRARY_TRACE: 5. Each copy to or from the device.
        HARDWARE_TRACE: 6. The same spans, with both GPU metrics. ``predictor/gpu_time`` is the
            time between two CUDA events, and ``predictor/gpu_memory`` the most bytes of CuPy's pool
            that were in use at the end of a span.
        FULL_TRACE: 7. The same as ``HARDWARE_TRACE``.
    """

    NO_TRACE = 0
    APPLICATION_TRACE = 1  # each call
    MODEL_TRACE = 2  # each batch
    FRAMEWORK_TRACE = 3  # each layer
    ML_LIBRARY_TRACE = 4  # each op in a layer
    SYSTEM_LIBRARY_TRACE = 5  # the copies to and from the device
    HARDWARE_TRACE = 6  # every GPU metric
    FULL_TRACE = 7

    def __str__(self) -> str:
        return self.name


class DeviceType(enum.IntEnum):
    """The kind of a `Device`: ``CPU`` or ``CUDA``, which print as "cpu" and "cuda".

    ``CPU_DEVICE`` and ``CUDA_DEVICE`` are other names for the two.
    """

    CPU = CPU_DEVICE = 1
    CUDA = CUDA_DEVICE = 2

    def __str__(self) -> str:
        return self.name.lower()


def member(call: str, name: str, kind: type[Member], value: Any) -> Member:
    """Takes a member, its number, or its name in any case, with or without "_TRACE"."""
    spellings = {
        spelling: each
        for key, each in kind.__members__.items()
        for spelling in (key, key.removesuffix("_TRACE"), str(each.value))
    }
    word = str(int(value)) if isinstance(value, int) and not isinstance(value, bool) else str(value)
    if (found := spellings.get(word.strip().upper())) is None:
        names = ", ".join(each.name for each in kind)
        raise ValueError(f"{call}: {name} must be one of {names}, or its number, got {value!r}")
    return found


def natural(call: str, name: str, value: Any, least: int = 0) -> int:
    """`expect_count`, which also refuses True and False."""
    if isinstance(value, bool):
        raise TypeError(f"{call}: {name} must be an integer, got {value!r}")
    return expect_count(call, name, value, least)


@dataclasses.dataclass(frozen=True, order=True)
class Device:
    """One place for a `Predictor` to run, as in ``Options(devices=[Device("cuda", 1)])``.

    It prints as "cpu:0" or "cuda:1", and `Options` takes such text in its place.

    Args:
        type: A `DeviceType` or its name.
        id: The number of the GPU. CPU devices with different numbers are the same processor, with a
            thread and a copy of the model for each.
    """

    type: DeviceType
    id: int = 0

    def __post_init__(self) -> None:
        kind, number = member("Device", "type", DeviceType, self.type), self.id
        vars(self).update(type=kind, id=natural("Device", "id", number))

    def __str__(self) -> str:
        return f"{self.type}:{self.id}"

    def __repr__(self) -> str:
        return f"Device({str(self.type)!r}, {self.id})"


def on_backend(call: str, device: Device) -> _devices.Device:
    """Raises for a GPU that cannot be used."""
    return _devices.as_device(call, device.id if device.type == DeviceType.CUDA else -1)


class Devices(tuple[Device, ...]):
    def __str__(self) -> str:
        return f"[{','.join(map(str, self))}]"


def as_device(call: str, spec: Any) -> Device:
    """Takes "cpu", "cuda:1", a DeviceType with or without an id, or what `get_device` does."""
    if isinstance(spec, Device):
        return spec
    if isinstance(spec, DeviceType):
        return Device(spec)
    if isinstance(spec, tuple) and len(spec) == 2:
        return Device(*spec)
    needs = "such as 'cpu' or 'cuda:0', or numbers from -1 as for get_device"
    try:
        is_gpu, number = _devices.parse_device(call, spec, ("cpu", "cuda", "gpu"))
        if isinstance(spec, numbers.Integral) and int(spec) < -1:
            raise ValueError(spec)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{call}: devices must be {needs}, got {spec!r}") from None
    return Device(DeviceType.CUDA if is_gpu else DeviceType.CPU, number or 0)


@dataclasses.dataclass(frozen=True)
class Node:
    """An input or output of a model, with the shape and the dtype that its arrays must have.

    It goes into the ``input_nodes`` or ``output_nodes`` of `Options`.

    Args:
        key: The name of a file's variable, or of a link's argument or result.
        shape: The shape of a batch or of one example, or None for any. In it, -1 marks the batch
            axis, and None stands for any size.
        dtype: A NumPy dtype or its name, or None for any.
    """

    key: str
    shape: tuple[int | None, ...] | None = None
    dtype: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.key, str):
            raise TypeError(f"Node: key must be the name of a variable, got {self.key!r}")
        call = f"Node {self.key!r}"
        if self.shape is not None:
            if not isinstance(self.shape, Iterable):
                raise TypeError(f"{call}: shape must be a tuple of sizes, got {self.shape!r}")
            shape = tuple(n if n is None else natural(call, "a size", n, -1) for n in self.shape)
            if shape.count(-1) > 1:
                raise ValueError(f"{call}: only the batch axis may be -1, got {shape}; use None")
            vars(self)["shape"] = shape
        if self.dtype is not None:
            try:
                dtype = np.dtype(self.dtype)
            except (TypeError, ValueError, SyntaxError):
                dtype = np.dtype(object)
            if dtype.kind not in "biuf":
                raise ValueError(f"{call}: dtype must be such as 'float32', got {self.dtype!r}")
            vars(self)["dtype"] = dtype


class Context:
    """Stops predictions between two batches, when it is cancelled or its time is up.

    Give it to `Options`, or to one call of `Predictor.predict`. The call then raises
    ``concurrent.futures.CancelledError`` after `cancel`, and ``TimeoutError`` after the deadline.

    Args:
        timeout: The seconds from now until the time is up, or None for no limit.
        deadline: The moment at which it is up, as ``time.time`` counts. With both, the earlier one
            holds.

    Attributes:
        cancelled: Whether `cancel` has been called.
    """

    def __init__(self, timeout: float | None = None, *, deadline: float | None = None) -> None:
        for name, value in ("timeout", timeout), ("deadline", deadline):
            if not isinstance(value, numbers.Real | None):
                raise TypeError(f"Context: {name} must be a number of seconds, got {value!r}")
            if value is not None and not value >= 0:
                raise ValueError(f"Context: {name} must be 0 or more, got {value}")
        after = math.inf if timeout is None else time.time() + timeout
        self.deadline: float = after if deadline is None else min(after, deadline)
        self.cancelled = False

    def cancel(self) -> None:
        """Stops every prediction that has this context. Any thread may call it."""
        self.cancelled = True

    def __repr__(self) -> str:
        return f"<Context: deadline {self.deadline}{', cancelled' * self.cancelled}>"
