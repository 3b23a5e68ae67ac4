"""Options, the settings for opening and running a file."""

from __future__ import annotations

import dataclasses
import functools
import io
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, NoReturn, TypeVar

import numpy as np

from chainerlite._errors import expect_choice
from chainerlite._io.files import is_path
from chainerlite.backend import _cupy, _devices
from chainerlite.nnp._options import keywords
from chainerlite.nnp._options.values import (
    Context,
    Device,
    Devices,
    DeviceType,
    Node,
    TraceLevel,
    as_device,
    member,
    natural,
    on_backend,
)

T = TypeVar("T")

GPU_METRICS = "time", "memory"
_PLACE = {"devices", "uses_gpu"}  # two ways to say one thing


def _source(name: str, value: Any) -> Any:
    if isinstance(value, bytearray | memoryview):
        value = bytes(value)
    if not is_path(value) and not isinstance(value, bytes):
        raise TypeError(f"Options: {name} must be a path or bytes, got {type(value).__name__}")
    if not value:
        raise ValueError(f"Options: {name} must be a path or bytes, got {value!r}")
    return value


def _count(name: str, value: Any) -> int:
    return natural("Options", name, value, 1)


def _batch_size(name: str, value: Any) -> int:
    return natural("Options", name, value) or 1


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"Options: {name} must be True or False, got {value!r}")
    return bool(value)


def _items(value: Any) -> list[Any]:
    """Takes several values, or one."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _words(value: Any) -> list[Any]:
    """`_items`, which also takes words with commas between them."""
    return keywords.words(value) if isinstance(value, str) else _items(value)


def _once(name: str, values: Iterable[Any]) -> None:
    seen = set()
    for value in values:
        if value in seen:
            raise ValueError(f"Options: {name} must have each once, got {str(value)!r} again")
        seen.add(value)


def _device_list(name: str, value: Any) -> Devices:
    is_pair = isinstance(value, tuple) and [*map(type, value)] == [DeviceType, int]
    devices = Devices(
        as_device("Options", spec) for spec in ([value] if is_pair else _words(value))
    )
    _once(name, devices)
    for device in devices:
        on_backend(f"Options: device {device}", device)
    return devices


def _uses_gpu(name: str, value: Any) -> bool:
    if uses_gpu := _flag(name, value):
        _cupy.require("Options: uses_gpu")
    return uses_gpu


def _nodes(name: str, value: Any) -> tuple[Node, ...]:
    nodes = tuple(Node(each) if isinstance(each, str) else each for each in _items(value))
    if others := [each for each in nodes if not isinstance(each, Node)]:
        raise TypeError(f"Options: {name} must be Nodes or names, got {others[0]!r:.80}")
    _once(name, (node.key for node in nodes))
    return nodes


def _indexes(name: str, value: Any) -> tuple[int, ...]:
    indexes = tuple(natural("Options", f"each of {name}", each) for each in _items(value))
    _once(name, indexes)
    return indexes


def _metrics(name: str, value: Any) -> tuple[str, ...]:
    for each in (names := _words(value)):
        expect_choice("Options", f"each of {name}", each, *GPU_METRICS)
    return tuple(dict.fromkeys(names))


def _level(name: str, value: Any) -> TraceLevel:
    return member("Options", name, TraceLevel, value)


def as_context(name: str, value: Any, call: str = "Options") -> Context | threading.Event:
    if not isinstance(value, Context | threading.Event):
        needs = "a Context, as in Context(timeout=2), or a threading.Event"
        raise TypeError(f"{call}: {name} must be {needs}, got {value!r:.80}")
    return value


def _encoding(name: str, value: Any) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), f"{value}")
    except (LookupError, ValueError):
        raise ValueError(f"Options: {name} must be such as 'cp932', got {value!r}") from None
    return f"{value}"


class _Field(Generic[T]):
    """Reads as the value that was given, or else as the default."""

    def __init__(self, check: Callable[[str, Any], T], default: T) -> None:
        self.check, self.default = check, default

    def __set_name__(self, kind: type, name: str) -> None:
        self.name = name

    def __get__(self, options: Any, kind: type) -> T:
        return self.default if options is None else options._given.get(self.name, self.default)


class Options:
    """Settings for `Predictor` and `Nnp`, as an immutable value. None leaves a field unset.

    ``a | b`` has the fields that ``b`` sets, and the others as in ``a``.

    >>> options = Options(batch_size=32, feature_limit=3) | Options(batch_size=1)
    >>> options, options.trace_level.name
    (Options(batch_size=1, feature_limit=3), 'NO_TRACE')

    Args:
        graph: The model, as a path or bytes.
        weights: Its parameters, if they are in a file of their own.
        batch_size: How many examples run at once; by default 1, which 0 means too.
        feature_limit: How many top classes `Predictor.classify` returns; by default 10.
        devices: Such as "cpu" or ["cuda:0", "cuda:1"]; by default the first GPU, or else the CPU.
        uses_gpu: True is short for the first GPU, and False for the CPU.
        input_nodes: The variables to feed, as names or `Node` objects; by default the executor's.
        output_nodes: Likewise, the variables to return.
        output_indexes: Which of those outputs to return, and in what order.
        trace_level: A `TraceLevel` or its name; by default nothing is timed.
        gpu_metrics: What a trace also says of the GPU: "time", "memory" or both.
        disable_framework_auto_tuning: Run the file's functions as they are, with no rewriting.
        context: A `Context` or a ``threading.Event``, which can stop a prediction.
        size_limit: The most bytes that one source may expand to. Text may take an eighth of it.
        function_limit: The most functions that a file's networks may have, with loops expanded.
        initialize_missing: Draw the parameters that the files lack, in place of raising.
        encoding: That of dataset CSVs.
        model_encoding: That of protobuf text. By default UTF-8, or if it is not that, ``encoding``.
        resize_images: Stretch image files to the size that the network takes.
        scale_images: Whether to divide the pixels of image files by 255; by default as in training.
        cache_limit: The most bytes of decoded examples that training keeps; by default 1 GiB.
    """

    graph: _Field[Any] = _Field(_source, None)
    weights: _Field[Any] = _Field(_source, None)
    batch_size = _Field(_batch_size, 1)
    feature_limit = _Field(_count, 10)
    input_nodes: _Field[tuple[Node, ...]] = _Field(_nodes, ())
    output_nodes: _Field[tuple[Node, ...]] = _Field(_nodes, ())
    output_indexes: _Field[tuple[int, ...]] = _Field(_indexes, ())
    trace_level = _Field(_level, TraceLevel.NO_TRACE)
    gpu_metrics: _Field[tuple[str, ...]] = _Field(_metrics, ())
    disable_framework_auto_tuning = _Field(_flag, False)
    context: _Field[Context | threading.Event | None] = _Field(as_context, None)
    size_limit = _Field(_count, 2**31)
    function_limit = _Field(_count, 250_000)
    initialize_missing = _Field(_flag, False)
    encoding = _Field(_encoding, "utf-8-sig")
    model_encoding: _Field[str | None] = _Field(_encoding, None)
    resize_images = _Field(_flag, False)
    scale_images: _Field[bool | None] = _Field(_flag, None)
    cache_limit = _Field(functools.partial(natural, "Options"), 2**30)

    _given: dict[str, Any]

    def __init__(
        self,
        *,
        graph: Any = None,
        weights: Any = None,
        batch_size: int | None = None,
        feature_limit: int | None = None,
        devices: Any = None,
        uses_gpu: bool | None = None,
        input_nodes: Iterable[Node | str] | Node | None = None,
        output_nodes: Iterable[Node | str] | Node | None = None,
        output_indexes: Iterable[int] | int | None = None,
        trace_level: TraceLevel | int | str | None = None,
        gpu_metrics: Iterable[str] | None = None,
        disable_framework_auto_tuning: bool | None = None,
        context: Context | threading.Event | None = None,
        size_limit: int | None = None,
        function_limit: int | None = None,
        initialize_missing: bool | None = None,
        encoding: str | None = None,
        model_encoding: str | None = None,
        resize_images: bool | None = None,
        scale_images: bool | None = None,
        cache_limit: int | None = None,
    ) -> None:
        passed = locals()
        given = {k: check(k, passed[k]) for k, check in _CHECKS.items() if passed[k] is not None}
        vars(self)["_given"] = given
        if given.get("devices") and given.get("uses_gpu", self.uses_gpu) != self.uses_gpu:
            raise ValueError(f"Options: uses_gpu={uses_gpu} contradicts devices {self.devices}")

    @property
    def devices(self) -> Devices:
        if given := self._given.get("devices"):
            return given
        # Looking for a GPU imports CuPy, so it waits until someone asks.
        uses_gpu = self._given["uses_gpu"] if "uses_gpu" in self._given else not _cupy.missing()
        return Devices([Device(DeviceType.CUDA if uses_gpu else DeviceType.CPU)])

    @property
    def uses_gpu(self) -> bool:
        return any(device.type == DeviceType.CUDA for device in self.devices)

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, Any]) -> Options:
        """Reads a request or a configuration file. Values may be text; 0 and empty ones are unset.

        The keys are the fields' names, with or without "predictor." in front. ``device_count``
        maps "cpu" and "gpu" to how many of each, and ``default_device`` is "cuda" or "cpu".
        """
        return cls(**keywords.from_mapping(mapping, _CHECKS))

    @classmethod
    def from_env(cls, environ: Mapping[str, str] | None = None) -> Options:
        """`from_mapping`, for variables such as ``CHAINERLITE_PREDICTOR_BATCH_SIZE``."""
        environ = os.environ if environ is None else environ
        return cls(**keywords.from_environment(environ, _CHECKS))

    def __or__(self, other: Options) -> Options:
        if not isinstance(other, Options):
            return NotImplemented
        replaced = _PLACE if _PLACE & other._given.keys() else ()
        kept = {name: value for name, value in self._given.items() if name not in replaced}
        return Options(**kept | other._given)

    def __eq__(self, other: object) -> bool:
        return self._given == other._given if isinstance(other, Options) else NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(self._given.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Options, **self._given), ()

    def __deepcopy__(self, memo: Any) -> Options:
        return self  # a copy of the context would never hear of a cancellation

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise dataclasses.FrozenInstanceError(
            f"Options cannot be changed; make new ones with options | Options({name}=...)"
        )

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name)

    def __repr__(self) -> str:
        return f"Options({', '.join(f'{k}={_shown(v)}' for k, v in self._given.items())})"


def is_set(options: Options, name: str) -> bool:
    return name in options._given


def chosen_batch_size(options: Options) -> int | None:
    """Returns ``batch_size`` if it was given, so that a default does not replace the file's."""
    return options._given.get("batch_size")


def chosen_device(options: Options) -> _devices.Device | None:
    """Returns the first of ``devices`` as a backend device, if any was given."""
    is_chosen = options._given.get("devices") or is_set(options, "uses_gpu")
    return on_backend("Options", options.devices[0]) if is_chosen else None


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    **{name: field.check for name, field in vars(Options).items() if isinstance(field, _Field)},
    "devices": _device_list,
    "uses_gpu": _uses_gpu,
}


def _shown(value: Any) -> str:
    if isinstance(value, bytes):
        return f"<{len(value):,} bytes>"
    if isinstance(value, Devices):
        return repr([*map(str, value)])
    return repr(value.name if isinstance(value, TraceLevel) else value)
