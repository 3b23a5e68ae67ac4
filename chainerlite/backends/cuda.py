"""CuPy in Chainer's words. It can be imported anywhere, and imports CuPy only when asked for it.

Attributes:
    available: Whether there is a GPU that CuPy can use.
    cupy, ndarray, Device, Event, Stream: CuPy's own. Without CuPy they are placeholders, good
        for ``is`` and ``isinstance``, which say what is missing when they are used.
"""

from __future__ import annotations

import functools
import importlib
import operator
import weakref
from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np

from chainerlite import _lazy
from chainerlite.backend import GpuDevice, _cupy, copyto, get_array_module
from chainerlite.backend._arrays import Array, is_device_array
from chainerlite.backend._devices import CPU, gpu_device, optional_device
from chainerlite.configuration import config as config

__all__ = [
    "DummyDevice",
    "DummyDeviceType",
    "GpuDevice",
    "check_cuda_available",
    "clear_memo",
    "copy",
    "cudnn_enabled",
    "elementwise",
    "fuse",
    "get_array_module",
    "get_device",
    "get_device_from_array",
    "get_device_from_id",
    "get_max_workspace_size",
    "memoize",
    "raw",
    "reduce",
    "set_max_workspace_size",
    "should_use_cudnn",
    "should_use_cudnn_tensor_core",
    "to_cpu",
    "to_gpu",
]

cudnn_enabled = False

_IN_CUPY = {
    "ndarray": "ndarray",
    "Device": "cuda.Device",
    "Event": "cuda.Event",
    "Stream": "cuda.Stream",
}


class _Placeholder(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(f"cuda.{cls.__name__}: {_cupy.missing()}; {_cupy.INSTEAD}")

    def __getattr__(cls, name: str) -> NoReturn:
        raise AttributeError(f"cuda.{cls.__name__}.{name}: {_cupy.missing()}; {_cupy.INSTEAD}")


_PLACEHOLDERS = {name: _Placeholder(name, (), {}) for name in ("cupy", "cupyx", *_IN_CUPY)}


def _of_cupy(name: str) -> Any:
    if name == "available":
        return _cupy.missing() is None
    if name not in _PLACEHOLDERS:
        raise AttributeError(f"{__name__}.{name} does not exist")
    if (cupy := _cupy.installed()) is None:
        return _PLACEHOLDERS[name]
    if name in _IN_CUPY:
        return operator.attrgetter(_IN_CUPY[name])(cupy)
    return cupy if name == "cupy" else importlib.import_module(name)


def check_cuda_available() -> None:
    """Raises a RuntimeError that says what is missing, unless a GPU can be used."""
    _cupy.require("check_cuda_available")


class DummyDeviceType:
    """The CPU, with the methods of a ``cupy.cuda.Device``."""

    id = -1

    def __int__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DummyDeviceType)

    def __hash__(self) -> int:
        return self.id

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        pass

    def use(self) -> None:
        pass

    def synchronize(self) -> None:
        pass

    def __reduce__(self) -> str:
        return "DummyDevice"


DummyDevice = DummyDeviceType()


def get_device_from_id(device_id: Any) -> Any:
    """Returns that ``cupy.cuda.Device``, or `DummyDevice` for None or a negative number."""
    return getattr(optional_device("get_device_from_id", device_id), "device", DummyDevice)


def get_device_from_array(*arrays: Any) -> Any:
    """Returns the ``cupy.cuda.Device`` of the first array on a GPU, or `DummyDevice`."""
    return next((array.device for array in arrays if is_device_array(array)), DummyDevice)


def get_device(*args: Any) -> Any:
    """Returns the ``cupy.cuda.Device`` of the first number, device or GPU array given."""
    for arg in args:
        if is_device_array(arg):
            return arg.device
        number = getattr(arg, "id", getattr(arg, "_id", arg))
        if isinstance(number, int | np.integer) and not isinstance(number, bool):
            return get_device_from_id(number)
    return DummyDevice


def to_gpu(array: Any, device: Any = None, stream: Any = None) -> Any:
    """Returns an array, or a list or tuple of them, on that GPU or the current one."""
    device = gpu_device("to_gpu", None if device is DummyDevice else device)
    with device.create_context(), stream or DummyDevice:
        return device.send(array)


def to_cpu(array: Any, stream: Any = None) -> Any:
    """Returns an array, or a list or tuple of them, on the host."""
    with stream or DummyDevice:
        return CPU.send(array)


def copy(
    array: Array, out: Array | None = None, out_device: Any = None, stream: Any = None
) -> Array:
    """Copies a GPU array into ``out``, or into a new one on ``out_device`` or beside it."""
    if not is_device_array(array):
        raise TypeError(f"cuda.copy: needs a CuPy array, got {type(array).__name__}; use to_gpu")
    if out is None:
        device = gpu_device("cuda.copy", array.device if out_device is None else out_device)
        with device.create_context():
            out = device.xp.empty(array.shape, array.dtype)
    with stream or DummyDevice:
        copyto(out, array)
    return out


_memos = weakref.WeakSet[Any]()


def memoize(for_each_device: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Returns a decorator that remembers results by the arguments, and if asked by the GPU."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.cache
        def cached(gpu: Any, /, *args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        _memos.add(cached)

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            on_gpu = for_each_device and _cupy.missing() is None
            return cached(gpu_device("memoize", None) if on_gpu else None, *args, **kwargs)

        return wrapper

    return decorate


def clear_memo() -> None:
    """Forgets all that `memoize` remembers, and the kernels that were made here."""
    for cached in _kernel, *_memos:
        cached.cache_clear()


@functools.cache
def _kernel(kind: type, /, *args: Any, **kwargs: Any) -> Any:
    return kind(*args, **kwargs)


def elementwise(in_params: str, out_params: str, operation: str, name: str, **kwargs: Any) -> Any:
    """Returns a ``cupy.ElementwiseKernel``: the same one for the same arguments."""
    kind = _cupy.require("cuda.elementwise").ElementwiseKernel
    return _kernel(kind, in_params, out_params, operation, name, **kwargs)


def reduce(
    in_params: str,
    out_params: str,
    map_expr: str,
    reduce_expr: str,
    post_map_expr: str,
    identity: Any,
    name: str,
    **kwargs: Any,
) -> Any:
    """Returns a ``cupy.ReductionKernel``: the same one for the same arguments."""
    kind = _cupy.require("cuda.reduce").ReductionKernel
    parts = in_params, out_params, map_expr, reduce_expr, post_map_expr, identity, name
    return _kernel(kind, *parts, **kwargs)


def raw(code: str, name: str, *args: Any, **kwargs: Any) -> Any:
    """Returns a ``cupy.RawKernel``: the same one for the same arguments."""
    return _kernel(_cupy.require("cuda.raw").RawKernel, code, name, *args, **kwargs)


def fuse(*args: Any, **kwargs: Any) -> Any:
    """The decorator ``cupy.fuse``. Without CuPy it leaves the function as it is."""
    if (cupy := _cupy.installed()) is not None:
        return cupy.fuse(*args, **kwargs)
    return args[0] if args and callable(args[0]) else lambda function: function


_workspace = {"size": 8 << 20}


def set_max_workspace_size(size: int) -> None:
    """Notes ``size``, in bytes. It is a setting of cuDNN, which is not used."""
    _workspace["size"] = size


def get_max_workspace_size() -> int:
    """Returns what `set_max_workspace_size` was given."""
    return _workspace["size"]


def should_use_cudnn(level: str, lowest_version: int = 0) -> bool:
    """Always False, whatever the ``level`` and the ``lowest_version``."""
    return False


def should_use_cudnn_tensor_core(dtype: Any) -> bool:
    """Always False, whatever the ``dtype``."""
    return False


__getattr__ = _lazy.with_fallback(__name__, _of_cupy)
