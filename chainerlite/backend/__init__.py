"""What an array is and where it lives."""

from chainerlite import _lazy
from chainerlite.backend._arrays import copyto, get_array_module
from chainerlite.backend._devices import (
    ChainerxDevice,
    CpuDevice,
    Device,
    GpuDevice,
    get_device,
    get_device_from_array,
    using_device,
)

__all__ = [
    "ChainerxDevice",
    "CpuDevice",
    "Device",
    "GpuDevice",
    "copyto",
    "get_array_module",
    "get_device",
    "get_device_from_array",
    "using_device",
]


_lazy.serve(globals())
