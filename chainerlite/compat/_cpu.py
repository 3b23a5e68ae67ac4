"""``--cpu``: a ``cupy`` whose arrays are NumPy's, and devices that are all the host."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import importlib
import importlib.machinery
import sys
import time
import types
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from chainerlite._autograd import Function, Variable
from chainerlite._autograd.function_node import Forward
from chainerlite.backend import _cupy, _devices
from chainerlite.backends import cuda
from chainerlite.optimizer import UpdateRule


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


class _Idle(contextlib.nullcontext[Any]):
    """A device, a stream or a pool of memory, which has nothing to do."""

    ptr, done = 0, True
    use = synchronize = wait_event = free_all_blocks = set_limit = malloc = _nothing
    used_bytes = total_bytes = free_bytes = n_free_blocks = staticmethod(int)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(self)

    def record(self, other: Any = None) -> Any:
        """As an event it notes the time, and as a stream it has an event do that."""
        event = other if isinstance(other, Event) else self if isinstance(self, Event) else Event()
        event.time = time.perf_counter()
        return event


class Event(_Idle):
    time = 0.0


class Stream(_Idle):
    null = _Idle()


class Device(_Idle):
    def __init__(self, device: Any = None) -> None:
        super().__init__()
        self.id = int(device or 0)

    def __int__(self) -> int:
        return self.id


class ndarray:
    """No array is one, so code that asks takes its path for the host."""

    def __new__(cls, shape: Any, dtype: Any = float, order: Any = "C") -> Any:
        return np.empty(shape, dtype, order)


class _Kernel:
    """Libraries make theirs at import, and may never launch them."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(
            "--cpu cannot run a kernel that is written in CUDA; this code needs a GPU, or a "
            "version in NumPy such as a forward_cpu"
        )

    get_function = staticmethod(lambda name: _Kernel())


class RandomState:
    """NumPy's, with CuPy's ``dtype`` for each kind of draw."""

    def __init__(self, seed: Any = None) -> None:
        self._state = np.random.RandomState(seed)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(vars(self).get("_state"), name)

        def drawn(*args: Any, dtype: Any = None, **kwargs: Any) -> Any:
            result = method(*args, **kwargs)
            return result if result is None else np.asarray(result, dtype)

        return drawn


def _module(name: str, source: Any = None, **names: Any) -> types.ModuleType:
    def look_up(key: str) -> Any:
        if key.startswith("__") or not hasattr(source, key):
            raise AttributeError(f"--cpu has no {name}.{key}", name=key)
        return getattr(source, key)

    module = sys.modules[name] = types.ModuleType(name)
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    vars(module).update(names, __getattr__=look_up, __spec__=spec, __path__=[])
    return module


def _transferred(array: Any, *args: Any, **kwargs: Any) -> Any:
    """A transfer makes a copy, which scripts rely on."""
    if isinstance(array, list | tuple):
        return type(array)(map(_transferred, array))
    return None if array is None else np.array(_devices.CPU.send_array(array))


def _fuse(*args: Any, **kwargs: Any) -> Any:
    return args[0] if args and callable(args[0]) else lambda function: function


class _SciPy:
    def __getattr__(self, name: str) -> Any:
        return importlib.import_module(f"scipy.{name}")


def _register_cupy() -> None:
    kernels = dict.fromkeys(
        "ElementwiseKernel ReductionKernel RawKernel RawModule".split(), _Kernel
    )
    runtime = {"getDeviceCount": lambda: 1, "getDevice": int, "setDevice": _nothing}
    driver = _module(
        "cupy.cuda",
        **dict.fromkeys(["MemoryPool", "PinnedMemoryPool", "get_current_stream"], Stream),
        **dict.fromkeys(
            ["set_allocator", "set_pinned_memory_allocator", "malloc_managed"], _nothing
        ),
        Device=Device,
        Event=Event,
        Stream=Stream,
        compile_with_cache=_Kernel,
        get_elapsed_time=lambda start, end: (end.time - start.time) * 1000,
        is_available=lambda: True,
        device=_module("cupy.cuda.device", Device=Device),
        runtime=_module("cupy.cuda.runtime", deviceSynchronize=_nothing, **runtime),
    )
    for name in "cupy.core", "cupy.core.core", "cupy._core", "cupy._core.core":  # pickles name them
        _module(name, array=np.array, ndarray=ndarray)
    _module(
        "cupy",
        np,
        **kernels,
        **dict.fromkeys(["get_default_memory_pool", "get_default_pinned_memory_pool"], _Idle),
        __version__="7.8.0",
        asarray=lambda a, dtype=None, order=None: np.array(a, dtype, order=order),
        asnumpy=lambda a, *args, **kwargs: np.array(a),
        core=sys.modules["cupy.core"],
        cuda=driver,
        fuse=_fuse,
        get_array_module=lambda *args: np,
        is_available=lambda: True,
        memoize=lambda for_each_device=False: functools.cache,
        ndarray=ndarray,
        random=_module("cupy.random", RandomState(), RandomState=RandomState),
        scatter_add=np.add.at,
    )
    _module("cupyx", scatter_add=np.add.at, rsqrt=lambda x: x**-0.5, scipy=_SciPy())


def _give_arrays_cupys_methods() -> None:
    """Results are plain arrays, on which scripts call ``get``. A subclass would be lost at once."""
    (members,) = gc.get_referents(vars(np.ndarray))
    members.update(get=_transferred, set=lambda self, array, stream=None: np.copyto(self, array))
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(np.ndarray))


def _take_scalars() -> None:
    """Arithmetic on an array without axes gives an array in CuPy, and a scalar in NumPy."""
    kind: Any = Variable
    initialize, grad = kind.__init__, kind.grad

    def as_array(x: Any, dtype: Any = None) -> Any:
        return np.asarray(x, dtype) if isinstance(x, np.generic) else x

    def __init__(self: Any, data: Any = None, *args: Any, **kwargs: Any) -> None:
        initialize(self, as_array(data), *args, **kwargs)

    def set_grad(self: Any, value: Any) -> None:
        grad.fset(self, as_array(value, getattr(self._array, "dtype", None)))  # NumPy 1 widens it

    kind.__init__, kind.grad = __init__, grad.setter(set_grad)


def _fall_back(kind: type, step: str) -> None:
    """Runs the GPU's version of a step where a class has written no other."""
    for_cpu, for_gpu = vars(kind)[f"{step}_cpu"], vars(kind)[f"{step}_gpu"]

    def method(self: Any, *args: Any) -> Any:
        own = getattr(type(self), f"{step}_gpu")
        return (for_cpu if own is for_gpu else own)(self, *args)

    setattr(kind, f"{step}_cpu", method)


def enable() -> None:
    _register_cupy()
    _give_arrays_cupys_methods()
    _take_scalars()
    vars(_cupy)["missing"] = lambda device_id=0: None
    _devices.GpuDevice.__new__ = lambda *args: _devices.CPU  # type: ignore[assignment, method-assign]
    vars(cuda).update(to_gpu=_transferred, to_cpu=_transferred, copy=_copy)
    for kind, step in (Forward, "forward"), (Function, "backward"), (UpdateRule, "update_core"):
        _fall_back(kind, step)


def _copy(array: Any, out: Any = None, out_device: Any = None, stream: Any = None) -> Any:
    if out is None:
        return array.copy()
    out[...] = array
    return out
