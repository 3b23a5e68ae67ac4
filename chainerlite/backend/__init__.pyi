from ._arrays import copyto as copyto, get_array_module as get_array_module
from ._devices import (
    ChainerxDevice as ChainerxDevice,
    CpuDevice as CpuDevice,
    Device as Device,
    GpuDevice as GpuDevice,
    get_device as get_device,
    get_device_from_array as get_device_from_array,
    using_device as using_device,
)
