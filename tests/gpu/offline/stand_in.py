"""A strict stand-in for the ``cupy`` module, with two GPUs.

NumPy computes, and the real CuPy says which names and keywords exist. Kernels run their real
source on the host. Where CuPy would hide a mistake, this raises: for an index out of range, for
a NumPy array given to a function, and for work on a GPU that is not the current one. It also has a
device's own random stream, flushes subnormal float32, and takes a singular matrix without a word.
"""

import collections
import functools
import inspect
import math
import threading
import types
import weakref

import cupy as real
import cupyx
import numpy as np

from tests.gpu.offline import host

vars(cupyx)  # CuPy loads it at first use, which would fail once this module is in its place

__version__ = f"{real.__version__} (stand-in)"

counts = collections.Counter()  # of "waits" for the device, and of "calls" that give it work
launches = collections.deque(maxlen=5000)  # of ElementwiseKernels and ReductionKernels

_WAITING = set(
    "allclose argwhere array_equal bincount compress extract flatnonzero nanmax nanmin nonzero "
    "unique".split()
)
_VIEWS = set(
    "as_strided ascontiguousarray astype broadcast_to expand_dims moveaxis ravel reshape squeeze "
    "swapaxes transpose view".split()
)
_KEEPING_ORDER = {"copy", "array", "asarray", "astype"}
_MOVING = {*_VIEWS, *_KEEPING_ORDER, "empty", "empty_like", "getitem", "take", "concatenate"}
_ON_HOST = set(
    "broadcast_shapes can_cast finfo iinfo isscalar issubdtype may_share_memory ndim "
    "promote_types result_type shape size".split()
)
_UFUNC_METHODS = {
    "at": ("add", "maximum", "minimum"),
    "reduce": ("add", "multiply"),
    "accumulate": ("add", "multiply"),
    "reduceat": ("add",),
}


class _Thread(threading.local):
    device = 0
    outer = ()


_thread = _Thread()
_owners = weakref.WeakValueDictionary()  # of memory, by the id of the host's array


class Device:
    def __init__(self, device=None):
        self.id = _thread.device if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __enter__(self):
        _thread.outer = (*_thread.outer, _thread.device)
        return self.use()

    def __exit__(self, *exc_info):
        *_thread.outer, _thread.device = _thread.outer

    def use(self):
        _thread.device = self.id
        return self

    def synchronize(self):
        counts["waits"] += 1


def _unwrap(x, anywhere=False):
    if isinstance(x, ndarray):
        if not anywhere and x._device != _thread.device:
            raise ValueError(f"the array is on GPU {x._device}, the current is {_thread.device}")
        return x._host
    if isinstance(x, np.ndarray):
        raise TypeError(f"Unsupported type {type(x)}")
    return type(x)(_unwrap(each, anywhere) for each in x) if type(x) in (list, tuple) else x


def _wrap(x, order="K"):
    """A reduction gives a 0-dimensional array, and most results are C-contiguous."""
    if isinstance(x, np.ndarray | np.generic):
        return ndarray(np.asarray(x, order=order), _thread.device)
    if isinstance(x, tuple):  # NumPy's named ones too
        return tuple(_wrap(each, order) for each in x)
    return [_wrap(each, order) for each in x] if type(x) is list else x


def _flushed(x):
    if not (is_subnormal := (x != 0) & (abs(x) < np.finfo(x.dtype).tiny)).any():
        return x
    return np.multiply(x, 0, out=x, where=is_subnormal) if x.ndim else x * 0


def _call(name, function, args, kwargs):
    if name in _VIEWS:
        source = _unwrap(args[0], anywhere=True)
        result = function(source, *args[1:], **kwargs)
        if result is source:
            return args[0]
        if np.may_share_memory(result, source) or (not source.size and name != "astype"):
            return ndarray(result, args[0]._device)
    counts["calls"] += 1
    counts["waits"] += name in _WAITING or (name == "repeat" and isinstance(args[1], ndarray))
    with np.errstate(all="ignore"):  # a device never warns
        result = function(*_unwrap(args), **{key: _unwrap(each) for key, each in kwargs.items()})
    if name not in _MOVING and getattr(result, "dtype", None) == np.float32:
        result = _flushed(result)
    for given in (*args, kwargs.get("out")):
        if isinstance(given, ndarray) and result is given._host:
            return given
    if name == "count_nonzero":
        result = np.asarray(result)
    if name in ("empty", "empty_like"):  # so that what is never written shows
        result.fill(math.nan if result.dtype.kind == "f" else 99)
    return _wrap(result, "K" if name in _KEEPING_ORDER or name.endswith("_like") else "C")


def _check_keywords(name, kwargs, allowed):
    if extra := set(kwargs) - set(allowed):
        raise TypeError(f"cupy's {name} takes no {sorted(extra)}")


@functools.cache
def _method_keywords(name):
    """Cython's methods have no signature, but the first line of their docstring is one."""
    line = getattr(real.ndarray, name).__doc__.splitlines()[0]
    parameters = line[line.index("(") + 1 : line.rindex(")")].split(",")
    return {word for each in parameters for word in each.split("=")[0].split(":")[0].split()[-1:]}


class ndarray:
    """Wraps a NumPy array. A subclass would slip through ``numpy.asarray``."""

    __slots__ = ("__weakref__", "_device", "_host", "base")
    __hash__ = None

    def __init__(self, array, device):
        if array.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {array.dtype}")
        self._host, self._device, memory = array, device, array
        while isinstance(getattr(memory, "base", None), np.ndarray):
            memory = memory.base
        owner = _owners.get(id(memory))
        if owner is None or owner._host is not memory:
            owner = _owners[id(memory)] = self if memory is array else ndarray(memory, device)
        self.base = None if owner is self else owner

    @property
    def data(self):
        return types.SimpleNamespace(ptr=self._host.ctypes.data)

    @property
    def device(self):
        return Device(self._device)

    @property
    def flags(self):
        names = "c_contiguous", "f_contiguous", "owndata"
        return types.SimpleNamespace(**{name: getattr(self._host.flags, name) for name in names})

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        return getattr(__getattr__(ufunc.__name__), method)(*args, **kwargs)

    def __array_function__(self, function, kinds, args, kwargs):
        return __getattr__(function.__name__)(*args, **kwargs)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        getattr(real.ndarray, name)
        value = getattr(self._host, name)
        if not callable(value):
            return ndarray(value, self._device) if isinstance(value, np.ndarray) else value

        def method(*args, **kwargs):
            _check_keywords(name, kwargs, _method_keywords(name))
            return _call(
                name, _OTHERWISE.get(name) or getattr(np.ndarray, name), (self, *args), kwargs
            )

        return method

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))

    def __deepcopy__(self, memo):
        return ndarray(self._host.copy(), self._device)

    def __reduce__(self):
        return array, (self.get(),)

    def _key(self, key):
        parts = key if type(key) is tuple else (key,)
        parts = [part if isinstance(part, np.ndarray) else _unwrap(part) for part in parts]
        counts["waits"] += any(getattr(part, "dtype", None) == np.bool_ for part in parts)
        return (*parts,) if any(part is ... for part in parts) else (*parts, ...)

    def __getitem__(self, key):
        key = self._key(key)
        if any(isinstance(part, np.ndarray | list) for part in key):
            return _call("getitem", lambda x: x[key], (self,), {})
        return ndarray(self._host[key], self._device)

    def __setitem__(self, key, value):
        if type(value) in (list, tuple):
            raise TypeError("Unsupported type: a sequence")
        key = self._key(key)
        _call("setitem", lambda x, value: x.__setitem__(key, value), (self, value), {})


def _waiting(function):
    def method(self, *args):
        counts["waits"] += 1
        return function(self._host, *args)

    return method


def _operator(name):
    def method(self, *others):
        if all(isinstance(other, ndarray | np.ndarray) or np.isscalar(other) for other in others):
            return _call(
                name, _OTHERWISE.get(name) or getattr(np.ndarray, name), (self, *others), {}
            )
        return NotImplemented

    return method


for _name, _function in {
    "get": functools.partial(np.array, order="C"),
    "item": np.ndarray.item,
    "tolist": np.ndarray.tolist,
    "__bool__": bool,
    "__int__": int,
    "__float__": float,
    "__repr__": repr,
    "__format__": format,
}.items():
    setattr(ndarray, _name, _waiting(_function))

_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lt le gt ge eq ne neg pos abs"
for _symbol in *_OPERATORS.split(), "invert":
    for _name in f"__{_symbol}__", f"__r{_symbol}__", f"__i{_symbol}__":
        if hasattr(real.ndarray, _name):
            setattr(ndarray, _name, _operator(_name))


def _remainder(a, b, **kwargs):
    if np.result_type(a, b).kind != "f":
        return np.remainder(a, b, **kwargs)
    return np.subtract(a, np.floor(np.divide(a, b)) * b, **kwargs)


def _astype(x, dtype, *args, **kwargs):
    """A float that an integer type cannot hold becomes its nearest, and NaN becomes 0."""
    if x.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        x = np.asarray(np.nan_to_num(x.astype(np.longdouble)).clip(limits.min, limits.max))
    return x.astype(dtype, *args, **kwargs)


def _pad(x, pad_width, mode="constant", **kwargs):
    if mode == "median":
        raise ValueError(f"mode '{mode}' is not supported")
    return np.pad(x, pad_width, mode, **kwargs)


def _inv(a):
    is_singular = (np.linalg.slogdet(a)[0] == 0)[..., None, None]
    inverse = np.linalg.inv(np.where(is_singular, np.eye(a.shape[-1], dtype=a.dtype), a))
    return np.where(is_singular, a.dtype.type(np.nan), inverse)


def _dot(a, b, out=None):
    if out is not None and not out.flags.c_contiguous:
        raise ValueError("Output array must be C-contiguous")
    wide = np.promote_types(a.dtype, "f") if a.dtype.kind == "f" else a.dtype
    y = np.dot(a.astype(wide), b).astype(np.result_type(a, b))
    return y if out is None else np.positive(y, out=out)


# Where CuPy computes in another way than NumPy.
_OTHERWISE = {"remainder": _remainder, "astype": _astype, "pad": _pad, "inv": _inv, "dot": _dot}
_OTHERWISE["mod"] = _OTHERWISE["__mod__"] = _remainder


class _Ufunc:
    def __init__(self, name):
        self._name, self._host = name, _OTHERWISE.get(name) or getattr(np, name)

    def __call__(self, *args, **kwargs):
        _check_keywords(self._name, kwargs, ("out", "dtype", "casting"))
        if any(type(arg) in (list, tuple) for arg in args):
            raise TypeError("Unsupported type: a sequence")
        return _call(self._name, self._host, args, kwargs)

    def __getattr__(self, method):
        if method not in _UFUNC_METHODS:
            raise AttributeError(method)
        if self._name not in _UFUNC_METHODS[method]:
            raise NotImplementedError(f"{self._name}.{method}")

        def run(*args, **kwargs):
            if method == "at" and args[0].dtype.kind != "f" and args[0].dtype.itemsize < 4:
                raise TypeError(f"cupy.{self._name}.at does not support {args[0].dtype}")
            return _call(method, getattr(self._host, method), args, kwargs)

        return run


class _Kernel:
    def __init__(self, *args, **kwargs):
        self._kernel = getattr(real, type(self).__name__)(*args, **kwargs)

    def __call__(self, *args, size=None):
        launch, outputs = host.prepare(self._kernel, _unwrap(args), size)
        counts["calls"] += 1
        launches.append(launch)
        launch.run()
        outputs = args[self._kernel.nin :] or _wrap(tuple(outputs))
        return outputs[0] if len(outputs) == 1 else outputs


class ElementwiseKernel(_Kernel):
    pass


class ReductionKernel(_Kernel):
    """It reduces over all the axes."""


def array(obj, dtype=None, copy=True, order="K"):
    """An upload does not wait, and never shares memory with the host or with another GPU."""
    if isinstance(obj, ndarray) and obj._device == _thread.device and not copy:
        return obj.astype(dtype or obj.dtype, order=order, copy=False)
    return _wrap(np.array(obj._host if isinstance(obj, ndarray) else obj, dtype, order=order))


def asarray(a, dtype=None, order=None):
    return array(a, dtype, False, order or "K")


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


@functools.cache
def _vetted(name, theirs, ours):
    signature = inspect.signature(theirs)

    def function(*args, **kwargs):
        signature.bind(*args, **kwargs)
        if name == "einsum":  # which hides its keywords behind **kwargs
            _check_keywords(name, kwargs, ("dtype", "optimize"))
        return _call(name, _OTHERWISE.get(name, ours), args, kwargs)

    return function


class _Event:
    """The device's clock ticks a millisecond for each call."""

    def record(self):
        self.device, self.time, self.is_reached = _thread.device, counts["calls"], False

    def synchronize(self):
        counts["waits"] += 1
        self.is_reached = True


def _elapsed_time(start, end):
    if start.device != end.device or not end.is_reached:
        raise RuntimeError("the events must be of one GPU, and the last must have been waited for")
    return float(end.time - start.time)


def get_default_memory_pool():
    """It has a byte for each call, since the stand-in's arrays are NumPy's to allocate."""
    return types.SimpleNamespace(used_bytes=lambda: counts["calls"])


class _Submodule:
    def __init__(self, theirs, ours):
        self._theirs, self._ours = theirs, ours

    def __getattr__(self, name):
        return _vetted(name, getattr(self._theirs, name), getattr(self._ours, name))


random = _Submodule(real.random, np.random.RandomState())  # which no seed of NumPy's reaches
linalg = _Submodule(real.linalg, np.linalg)
fft = _Submodule(real.fft, np.fft)
lib = types.SimpleNamespace(stride_tricks=_Submodule(real.lib.stride_tricks, np.lib.stride_tricks))
cuda = types.SimpleNamespace(
    Device=Device,
    Event=_Event,
    get_elapsed_time=_elapsed_time,
    runtime=types.SimpleNamespace(getDeviceCount=lambda: 2),
)


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    theirs, ours = getattr(real, name), getattr(np, name)
    if inspect.ismodule(theirs):
        raise AttributeError(f"the stand-in has no cupy.{name}")
    if theirs is ours or not callable(theirs):
        return ours
    if name in _ON_HOST:
        return lambda *args: ours(*(getattr(arg, "_host", arg) for arg in args))
    return _Ufunc(name) if isinstance(ours, np.ufunc) else _vetted(name, theirs, ours)
