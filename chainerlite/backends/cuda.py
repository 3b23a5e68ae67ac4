"""Moving arrays to and from a GPU, and writing kernels for one. It is also ``chainer.cuda``.

The module can be imported on any machine, and imports CuPy only when that is needed.
``cuda.available`` says whether there is a GPU that CuPy can use.

``cuda.cupy``, ``cupyx``, ``ndarray``, ``Device``, ``Event`` and ``Stream`` are CuPy's own. Without
CuPy they are placeholders, good for ``is`` and ``isinstance``, which say what is missing when they
are used. cuDNN is not used, so ``cuda.cudnn_enabled`` is always False.

The stock functions and optimizers compute on a GPU in these ways, which bear on their cost:

- Large images stay channels-last through a network. Convolution is cuBLAS's product of unfolded
  windows, up to 512 MiB of float32 at a time.
- Products of two matrices take float16 as it is. Stacks of matrices, as in attention or a grouped
  convolution, are copied by CuPy where they are transposed or float16.
- Normalizations keep their sums in float64, which will cost time on a GPU that is slow at that.
- The optimizers, `WeightDecay`, `Lasso`, `GradientClipping` and the loss scale each take one or a
  few launches for a whole model. `Lamb`, float16 parameters, and a model in which any rule is your
  own or has hooks take theirs for each parameter.

Python waits for the GPU whenever it needs a value from it:

- To convert, print or save an array, to read a statistic, and to index with a boolean mask.
- Where a GPU array is given for a size or a setting, such as sequence lengths, the positions in
  `F.split_axis` or a learning rate.
- In the ROI functions, `FailOnNonNumber`, `VariableStatisticsPlot`, ``average_repeats``, an
  updater's ``accumulate`` and a dynamic loss scale.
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
    """The class of ``cuda.DummyDevice``, which stands for the CPU among ``cupy.cuda.Device``.

    Its ``id`` is -1, and as a ``with`` block it does nothing.
    """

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
        """Does nothing, since the CPU need not be made the current device."""

    def synchronize(self) -> None:
        """Does nothing, since the CPU has no work to wait for."""

    def __reduce__(self) -> str:
        return "DummyDevice"


DummyDevice = DummyDeviceType()


def get_device_from_id(device_id: Any) -> Any:
    """Returns the ``cupy.cuda.Device`` numbered ``device_id``.

    For None or a negative number it returns ``cuda.DummyDevice``.
    """
    return getattr(optional_device("get_device_from_id", device_id), "device", DummyDevice)


def get_device_from_array(*arrays: Any) -> Any:
    """Returns the ``cupy.cuda.Device`` of the first of ``arrays`` that is on a GPU.

    If none is, it returns ``cuda.DummyDevice``.
    """
    return next((array.device for array in arrays if is_device_array(array)), DummyDevice)


def get_device(*args: Any) -> Any:
    """Returns the ``cupy.cuda.Device`` of the first number, device or GPU array among ``args``.

    If there is none, or that one is the CPU, it returns ``cuda.DummyDevice``. New code is better
    served by `chainerlite.get_device`.
    """
    for arg in args:
        if is_device_array(arg):
            return arg.device
        number = getattr(arg, "id", getattr(arg, "_id", arg))
        if isinstance(number, int | np.integer) and not isinstance(number, bool):
            return get_device_from_id(number)
    return DummyDevice


def to_gpu(array: Any, device: Any = None, stream: Any = None) -> Any:
    """Returns an array on a GPU. One that is there already is not copied.

    Args:
        array: A NumPy or CuPy array, None, or a list or tuple of those.
        device: The GPU or its number. None stands for the current one.
        stream: The ``cupy.cuda.Stream`` to copy in, or None for the current one.
    """
    device = gpu_device("to_gpu", None if device is DummyDevice else device)
    with device.create_context(), stream or DummyDevice:
        return device.send(array)


def to_cpu(array: Any, stream: Any = None) -> Any:
    """Returns an array as a NumPy array. One that is on the host already is not copied.

    Args:
        array: A NumPy or CuPy array, None, or a list or tuple of those.
        stream: The ``cupy.cuda.Stream`` to copy in, or None for the current one.
    """
    with stream or DummyDevice:
        return CPU.send(array)


def copy(
    array: Array, out: Array | None = None, out_device: Any = None, stream: Any = None
) -> Array:
    """Copies a CuPy array, on the same GPU or to another, and returns the copy.

    Args:
        array: What to copy.
        out: An array of the same shape to copy into. With None a new one is made.
        out_device: The GPU for that new array. None stands for that of ``array``.
        stream: The ``cupy.cuda.Stream`` to copy in, or None for the current one.
    """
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
    """Returns a decorator that remembers a function's results by its arguments.

    The arguments must be hashable. With ``for_each_device``, each current GPU has its own results.
    """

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
    """Returns a ``cupy.ElementwiseKernel``, which is built once for the same arguments.

    Call it with CuPy arrays, for example in ``forward_gpu`` of a function of your own::

        y = cuda.elementwise("T x", "T y", "y = x * x * x", "cube")(x)

    Args:
        in_params: The inputs as C declarations, such as ``"T x, float32 a"``. A single letter is a
            type that is taken from the arrays.
        out_params: The outputs, likewise.
        operation: The CUDA code for one element.
        name: The name of the kernel, which profilers show.
        kwargs: Passed on to CuPy. They must be hashable.
    """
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
    """Returns a ``cupy.ReductionKernel``, which is built once for the same arguments.

    Args:
        in_params, out_params: The inputs and the outputs, as in `elementwise`.
        map_expr: The CUDA expression for what each element contributes, such as ``"x * x"``.
        reduce_expr: The expression that combines two values ``a`` and ``b``, such as ``"a + b"``.
        post_map_expr: The statement that stores the total ``a``, such as ``"y = sqrt(a)"``.
        identity: The value that the reduction starts from.
        name: The name of the kernel, which profilers show.
        kwargs: Passed on to CuPy. They must be hashable.
    """
    kind = _cupy.require("cuda.reduce").ReductionKernel
    parts = in_params, out_params, map_expr, reduce_expr, post_map_expr, identity, name
    return _kernel(kind, *parts, **kwargs)


def raw(code: str, name: str, *args: Any, **kwargs: Any) -> Any:
    """Returns a ``cupy.RawKernel``, which is built once for the same arguments.

    Args:
        code: The CUDA source.
        name: The ``__global__`` function in it to launch.
        args, kwargs: Passed on to CuPy. They must be hashable.
    """
    return _kernel(_cupy.require("cuda.raw").RawKernel, code, name, *args, **kwargs)


def fuse(*args: Any, **kwargs: Any) -> Any:
    """Decorates a function with ``cupy.fuse``, which makes one kernel of its array operations.

    ``args`` and ``kwargs`` are passed on to that. Without CuPy the function is left as it is.
    """
    if (cupy := _cupy.installed()) is not None:
        return cupy.fuse(*args, **kwargs)
    return args[0] if args and callable(args[0]) else lambda function: function


_workspace = {"size": 8 << 20}


def set_max_workspace_size(size: int) -> None:
    """Stores ``size``, in bytes. It has no effect, since it is a setting of cuDNN."""
    _workspace["size"] = size


def get_max_workspace_size() -> int:
    """Returns what `set_max_workspace_size` was given."""
    return _workspace["size"]


def should_use_cudnn(level: str, lowest_version: int = 0) -> bool:
    """Returns False for any ``level`` and ``lowest_version``, since cuDNN is not used."""
    return False


def should_use_cudnn_tensor_core(dtype: Any) -> bool:
    """Returns False for any ``dtype``, since cuDNN is not used."""
    return False


__getattr__ = _lazy.with_fallback(__name__, _of_cupy)
