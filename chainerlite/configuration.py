"""The settings, such as ``train``, that functions and links read from ``chainer.config``.

A setting is looked up in the open `using_config` blocks, then among the values that this thread
has assigned to ``config``, and last in ``chainer.global_config``, which all threads share.

``train`` (True)
    Whether dropout is on, and batch normalization uses and collects the batch's statistics.
``enable_backprop`` (True)
    Whether functions record the graph. See `no_backprop_mode`.
``dtype`` (float32, or ``$CHAINER_DTYPE``)
    The dtype of new parameters: float16, float32, float64 or ``chainer.mixed16``. The last is
    float16, with float32 for the parameters and statistics of normalizations.
``debug`` (False, or ``$CHAINER_DEBUG``)
    Whether a NaN in a result or a gradient raises an error. On a GPU it also has labels checked.
``type_check`` (True, or ``$CHAINER_TYPE_CHECK``)
    Whether ``check_type_forward`` of your own functions is called. The stock ones always check.
``keep_graph_on_report`` (False, or ``$CHAINER_KEEP_GRAPH_ON_REPORT``)
    Whether a Variable that is reported keeps its graph.
``use_static_graph`` (True)
    Whether `static_graph` replays its recordings.
``in_recomputing`` (False)
    True while `F.forget` runs its function for the second time. It is there to be read.

In the environment, ``0`` turns a flag off and any other value turns it on. Chainer's switches for
cuDNN and iDeep, such as ``use_cudnn`` and ``autotune``, can be set and have no effect.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, TextIO

import numpy as np

from chainerlite import _lazy

__all__ = [
    "GlobalConfig",
    "LocalConfig",
    "config",
    "get_dtype",
    "global_config",
    "is_debug",
    "set_debug",
    "using_config",
]


class _Mixed16:
    """float16, apart from the parameters and statistics of normalizations, which are float32."""

    dtype = np.dtype(np.float16)

    def __repr__(self) -> str:
        return "dtype('mixed16')"

    def __reduce__(self) -> str:
        return "mixed16"


mixed16: Any = _Mixed16()
disable_experimental_feature_warning = False


def _dtype_from_environment() -> Any:
    name = os.environ.get("CHAINER_DTYPE", "float32")
    if name not in (names := ("float16", "float32", "float64", "mixed16")):
        raise TypeError(f"CHAINER_DTYPE must be one of {', '.join(names)}, got {name!r}")
    return mixed16 if name == "mixed16" else np.dtype(name)


_process: dict[str, Any] = {
    "_will_recompute": False,  # true in the first of the two runs that F.forget makes
    "debug": os.environ.get("CHAINER_DEBUG", "0") != "0",
    "dtype": _dtype_from_environment(),
    "enable_backprop": True,
    "in_recomputing": False,
    "keep_graph_on_report": os.environ.get("CHAINER_KEEP_GRAPH_ON_REPORT", "0") != "0",
    "train": True,
    "type_check": os.environ.get("CHAINER_TYPE_CHECK", "1") != "0",
    "use_static_graph": True,
    # Switches for back ends that are absent. Scripts set them, and nothing reads them.
    "autotune": False,
    "compute_mode": None,
    "cudnn_deterministic": False,
    "cudnn_fast_batch_normalization": False,
    "lazy_grad_sum": False,
    "use_cudnn": "auto",
    "use_cudnn_tensor_core": "auto",
    "use_ideep": "never",
    "warn_nondeterministic": False,
}
_thread = threading.local()


class _Scope(dict[str, Any]):
    """What the open ``using_config`` blocks have set. Indexing it finds every other value too."""

    __slots__ = ("blocks",)

    blocks: tuple[_Override, ...]  # outermost first

    def __missing__(self, name: str) -> Any:
        thread = _thread.__dict__
        return thread[name] if name in thread else _process[name]


_OUTERMOST = _Scope()
_OUTERMOST.blocks = ()
# Replaced and never edited, because asyncio tasks share the value that they inherit.
_scope: ContextVar[_Scope] = ContextVar("config", default=_OUTERMOST)


def _settings() -> Mapping[str, Any]:
    """Returns what hot paths index for the values in force here, in place of ``config``."""
    scope = _scope.get()
    return scope if scope or _thread.__dict__ else _process


def _show(settings: Mapping[str, Any], file: TextIO | None) -> None:
    width = max(map(len, settings), default=0)
    for name in sorted(settings):
        print(f"{name:{width}} {settings[name]}", file=file or sys.stdout)


class GlobalConfig:
    """The class of ``chainer.global_config``, whose attributes are the settings of all threads.

    Assign a new attribute to it to add a setting of your own.
    """

    def show(self, file: TextIO | None = None) -> None:
        """Prints every setting, to ``file`` or to standard output."""
        _show(vars(self), file)


class LocalConfig:
    """The class of ``chainer.config``, whose attributes each thread may assign for itself.

    A setting that the thread has not assigned is read from ``global_config``, a `GlobalConfig`.
    """

    def __init__(self, global_config: GlobalConfig) -> None:
        vars(self).update(_global=global_config, _local=threading.local())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._local if hasattr(self._local, name) else self._global, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._local, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._local, name)

    def show(self, file: TextIO | None = None) -> None:
        """Prints every setting, to ``file`` or to standard output."""
        _show(vars(self._global) | vars(self._local), file)


class _LocalConfig(LocalConfig):
    """The values in force here. Assigning one affects this thread alone."""

    # Layers read these at every call, and __getattr__ is reached only by way of an exception.
    train = property(lambda self: _settings()["train"])
    enable_backprop = property(lambda self: _settings()["enable_backprop"])
    in_recomputing = property(lambda self: _settings()["in_recomputing"])

    def __getattr__(self, name: str) -> Any:
        try:
            return _settings()[name]
        except KeyError:
            raise AttributeError(f"config has no setting {name!r}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        scope = _scope.get()
        if name in scope:  # lasts until that scope ends
            edited = _Scope(scope | {name: value})
            edited.blocks = scope.blocks
            _scope.set(edited)
        else:
            setattr(_thread, name, value)

    def show(self, file: TextIO | None = None) -> None:
        _show(_process | _thread.__dict__ | _scope.get(), file)


global_config: Any = GlobalConfig()
global_config.__dict__ = _process
config: Any = _LocalConfig(global_config)
vars(config)["_local"] = _thread


@contextlib.contextmanager
def _assigning(name: str, value: Any, target: Any) -> Iterator[None]:
    previous = getattr(target, name)
    is_inherited = isinstance(target, LocalConfig) and not hasattr(target._local, name)
    setattr(target, name, value)
    try:
        yield
    finally:
        if is_inherited:
            delattr(target, name)
        else:
            setattr(target, name, previous)


class _Override(contextlib.ContextDecorator):
    def __init__(self, name: str, value: Any) -> None:
        self._name = name
        self._value = value

    def _recreate_cm(self) -> _Override:  # as a decorator, each call needs its own
        return _Override(self._name, self._value)

    def __enter__(self) -> None:
        self._outer = _scope.get()
        self._inner: _Scope | None = (inner := _Scope(self._outer))
        inner[self._name] = self._value
        inner.blocks = (*self._outer.blocks, self)
        _scope.set(inner)

    def __exit__(self, *exc_info: object) -> None:
        inner, self._inner = self._inner, None
        if (scope := _scope.get()) is inner:
            _scope.set(self._outer)
        elif self in scope.blocks:
            _scope.set(self._taken_out_of(scope, _is_in_generator()))

    def _taken_out_of(self, scope: _Scope, is_in_generator: bool) -> _Scope:
        """Puts back only this key, as the block may have assigned to an enclosing scope's.

        And a generator that yields inside a block leaves it open, and may end it at any time.
        """
        later = scope.blocks[scope.blocks.index(self) + 1 :]
        rivals = [block for block in later if block._name == self._name]
        rest, ended = _Scope(scope), [self]
        if rivals and is_in_generator:
            rivals[0]._outer = self._outer
        else:
            ended += rivals
            del rest[self._name]
            if self._name in self._outer:
                rest[self._name] = self._outer[self._name]
        rest.blocks = tuple(block for block in scope.blocks if block not in ended)
        return rest


def _is_in_generator() -> bool:
    """Says whether the ``with`` block whose ``__exit__`` asks is in the body of a generator."""
    import inspect

    flags = sys._getframe(2).f_code.co_flags
    return bool(flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR))


def using_config(name: str, value: Any, config: Any = config) -> AbstractContextManager[None]:
    """Changes one setting for the length of a ``with`` block, or of a decorated function.

    Other threads do not see the change, and it is undone even if the block raises.

    Args:
        name: The setting. `chainerlite.configuration` lists them.
        value: What it is inside the block.
        config: The object that holds it. Give ``chainer.global_config`` to reach all threads.

    >>> x = np.ones(3, np.float32)
    >>> with chainer.using_config("train", False):
    ...     F.dropout(x).array.tolist()
    [1.0, 1.0, 1.0]
    >>> chainer.config.train
    True
    """
    local = isinstance(config, _LocalConfig)
    return _Override(name, value) if local else _assigning(name, value, config)


def get_dtype(dtype: Any = None, map_mixed16: Any = None) -> np.dtype:
    """Returns ``dtype`` as a NumPy dtype, or ``config.dtype`` if it is None.

    If that is ``chainer.mixed16``, the result is ``map_mixed16``, or float16 if that is None.
    """
    dtype = _settings()["dtype"] if dtype is None else dtype
    return np.dtype(map_mixed16 if dtype is mixed16 and map_mixed16 is not None else dtype)


def get_compute_mode() -> Any:
    """Returns ``config.compute_mode``, a switch for cuDNN that has no effect."""
    return _settings()["compute_mode"]


def is_debug() -> bool:
    """Returns ``config.debug``, which says whether values and gradients are checked for NaN."""
    return _settings()["debug"]


def set_debug(debug: bool) -> None:
    """Sets ``config.debug`` to ``debug`` for this thread.

    In debug mode, the first function whose result or gradient has a NaN raises RuntimeError.
    """
    config.debug = debug


class DebugMode(_Override):
    """A ``with`` block in which ``config.debug`` is ``debug``. See `using_config`."""

    def __init__(self, debug: bool) -> None:
        super().__init__("debug", debug)


__getattr__ = _lazy.with_fallback(__name__)
