"""Runs the real CuPy on a device that does no work. It has to be imported before CuPy is.

Argument checks, dtypes, strides, grids, launches and the memory pool are then CuPy's own. Kernels
and the calls of cuBLAS and its like are only counted, so no value means anything.
"""

import contextlib
import ctypes
import subprocess
import sys
import sysconfig
import tempfile
import types
from pathlib import Path

import numpy as np
from cupy_backends.cuda import libs
from cupy_backends.cuda.api import driver, runtime

assert "cupy" not in sys.modules, "CuPy has found the real runtime already"

_names = [None]  # of the kernels, by their handles
_library_calls, _callbacks = [], []


def _built():
    source, headers = Path(__file__).with_suffix(".c"), sysconfig.get_path("include")
    with tempfile.TemporaryDirectory() as folder:
        command = ["gcc", "-shared", "-fPIC", f"-I{headers}", source, "-o", f"{folder}/null.so"]
        subprocess.run(command, check=True)
        return ctypes.PyDLL(f"{folder}/null.so")


_C = _built()


def _replace(module, names, function):
    """Cython's modules find one another's functions in capsules, when they are imported."""
    _callbacks.append(function)
    for name in module.__pyx_capi__.keys() & names.split():
        capsule = ctypes.py_object(module.__pyx_capi__[name])
        ctypes.pythonapi.PyCapsule_SetPointer(capsule, ctypes.cast(function, ctypes.c_void_p))


def _kernel_handle(module, name, skip_dispatch):
    _names.append(name)
    return len(_names) - 1


def _replace_the_runtime():
    creating = "eventCreate eventCreateWithFlags streamCreate streamCreateWithFlags"
    idle = "setDevice _ensure_context free freeHost eventRecord eventDestroy memset memsetAsync"
    for names, function in {
        "getDevice streamIsCapturing pointerGetMemoryType": _C.zero,
        "getDeviceCount": _C.one,
        "deviceGetAttribute": _C.attribute,
        "malloc hostAlloc": _C.allocate,
        "memcpy memcpyAsync": _C.copy,
        creating: _C.new_handle,
        f"{idle} streamDestroy streamSynchronize streamWaitEvent": _C.nothing,
        "deviceSynchronize eventSynchronize": _C.synchronize,
    }.items():
        _replace(runtime, names, function)
    thing, pointer, integer, typed = (
        ctypes.py_object,
        ctypes.c_ssize_t,
        ctypes.c_int,
        ctypes.PYFUNCTYPE,
    )
    of_a_pointer, plain = typed(thing, pointer, integer), typed(integer, integer)
    _replace(runtime, "eventQuery", of_a_pointer(lambda *_: 0))
    _replace(runtime, "runtimeGetVersion", plain(lambda _: 13000))
    _replace(runtime, "_getCUDAMajorVersion", plain(lambda _: 13))
    attributes = of_a_pointer(lambda at, _: runtime.PointerAttributes(0, at, at, 0))
    _replace(runtime, "pointerGetAttributes", attributes)
    _replace(driver, "moduleGetFunction", typed(pointer, pointer, thing, integer)(_kernel_handle))
    _replace(driver, "launchKernel", _C.launch)
    _replace(driver, "moduleUnload", _C.nothing)
    for names, value in {  # as Python sees them
        "getDevice eventQuery streamIsCapturing": 0,
        "getDeviceCount": 1,
        "runtimeGetVersion driverGetVersion": 13000,
        creating: 16,
        "setDevice deviceSynchronize streamSynchronize eventRecord eventDestroy": None,
    }.items():
        vars(runtime).update(dict.fromkeys(names.split(), lambda *_, value=value: value))


class _Library(types.ModuleType):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)

        def call(*args, **kwargs):
            if name.startswith("getr") or not name.startswith(("create", "destroy", "set", "get")):
                _library_calls.append((name, args))
            return 16

        return 0 if name.isupper() else call


def _module(source, options=(), name_expressions=None, **settings):
    module = cupy.cuda.function.Module()
    if name_expressions:
        module._set_mapping({each: each for each in name_expressions})
    return module


def _cub_reduction(x, op, axis=None, dtype=None, out=None, keepdims=False):
    """Takes what CUB's own kernels would: floats, along the axes that are innermost in memory."""
    axes = sorted(range(x.ndim) if axis is None else np.atleast_1d(axis) % max(x.ndim, 1))
    is_inner = x.flags.c_contiguous and axes == list(range(x.ndim - len(axes), x.ndim))
    is_known = op in (cub.CUPY_CUB_SUM, cub.CUPY_CUB_MAX, cub.CUPY_CUB_MIN) and out is dtype is None
    if not (is_inner and is_known and x.size and axes and x.dtype.kind == "f"):
        return None
    _library_calls.append(("cub", ()))
    shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes]
    return cupy.empty(shape, x.dtype)


_replace_the_runtime()
for _name in "cublas", "curand", "cusolver", "cusparse":
    sys.modules[f"{libs.__name__}.{_name}"] = vars(libs)[_name] = _Library(_name)

import cupy  # noqa: E402
from cupy.cuda import compiler, cub, thrust  # noqa: E402

compiler._compile_module_with_cache = _module
cub.cub_reduction = _cub_reduction
cub.cub_scan = lambda x, op: _library_calls.append(("cub", ())) or x
thrust.sort = thrust.argsort = lambda *_: _library_calls.append(("thrust", ()))


@contextlib.contextmanager
def counting():
    """Yields what, after the block, has its ``kernels`` with their blocks, and ``calls`` of the
    libraries with their arguments; all its ``launches``; and its ``waits`` for the device."""
    waits, launched = (ctypes.c_longlong.in_dll(_C, name) for name in ("waits", "launched"))
    waits.value = launched.value = 0
    _library_calls.clear()
    yield (counts := types.SimpleNamespace())
    entries = (ctypes.c_longlong * 2 * min(launched.value, 1 << 16)).in_dll(_C, "launches")
    counts.kernels = [(_names[handle], blocks) for handle, blocks in entries]
    counts.calls, counts.waits = _library_calls.copy(), waits.value
    counts.launches = launched.value + len(counts.calls)
