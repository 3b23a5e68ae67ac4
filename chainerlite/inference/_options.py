"""Options, the settings for predicting, and for opening nnabla's files."""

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
from chainerlite.inference import _keywords
from chainerlite.inference._keywords import FLAG, INTEGER, INTEGERS, NAMES, TEXT, Parser
from chainerlite.inference._values import (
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

Given = TypeVar("Given")
T = TypeVar("T")

GPU_METRICS = "time", "memory"
_PREFIX = "CHAINERLITE_PREDICTOR_"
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
    return _keywords.words(value) if isinstance(value, str) else _items(value)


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


def _devices_of(options: Options) -> Devices:
    if devices := (given := vars(options)).get("devices"):
        return devices
    # Looking for a GPU imports CuPy, so it waits until someone asks.
    uses_gpu = given["uses_gpu"] if "uses_gpu" in given else not _cupy.missing()
    return Devices([Device(DeviceType.CUDA if uses_gpu else DeviceType.CPU)])


def _has_gpu(options: Options) -> bool:
    return any(device.type == DeviceType.CUDA for device in options.devices)


@dataclasses.dataclass(eq=False)
class _Field(Generic[Given, T]):
    """Reads as the value that was given, which alone is in ``vars``, or else as the default.

    A ``default`` that is a function of the options gives the value in either case.
    """

    check: Callable[[str, Any], T]
    default: Any = None
    parser: Parser = TEXT

    def __set_name__(self, kind: type, name: str) -> None:
        self.name = name

    def __get__(self, options: Any, kind: type) -> T:
        if options is None:  # dataclass asks for the keyword's default
            return None  # type: ignore[return-value]
        default = self.default
        return default(options) if callable(default) else vars(options).get(self.name, default)

    def __set__(self, options: Any, value: Given | None) -> None:
        if value is not None:
            vars(options)[self.name] = self.check(self.name, value)


Stop = Context | threading.Event | None
_Nodes = _Field[Iterable[Node | str] | Node, tuple[Node, ...]]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _Fields:
    graph: _Field[Any, Any] = _Field(_source)
    weights: _Field[Any, Any] = _Field(_source)
    batch_size: _Field[int, int] = _Field(_batch_size, 1, INTEGER)
    feature_limit: _Field[int, int] = _Field(_count, 10, INTEGER)
    devices: _Field[Any, Devices] = _Field(_device_list, _devices_of)
    uses_gpu: _Field[bool, bool] = _Field(_uses_gpu, _has_gpu, FLAG)
    input_nodes: _Nodes = _Field(_nodes, (), NAMES)
    output_nodes: _Nodes = _Field(_nodes, (), NAMES)
    output_indexes: _Field[Iterable[int] | int, tuple[int, ...]] = _Field(_indexes, (), INTEGERS)
    trace_level: _Field[int | str, TraceLevel] = _Field(_level, TraceLevel.NO_TRACE)
    gpu_metrics: _Field[Iterable[str], tuple[str, ...]] = _Field(_metrics, ())
    disable_framework_auto_tuning: _Field[bool, bool] = _Field(_flag, False, FLAG)
    context: _Field[Stop, Stop] = _Field(as_context)
    size_limit: _Field[int, int] = _Field(_count, 2**31, INTEGER)
    function_limit: _Field[int, int] = _Field(_count, 250_000, INTEGER)
    initialize_missing: _Field[bool, bool] = _Field(_flag, False, FLAG)
    encoding: _Field[str, str] = _Field(_encoding, "utf-8-sig")
    model_encoding: _Field[str, str | None] = _Field(_encoding)
    resize_images: _Field[bool, bool] = _Field(_flag, False, FLAG)
    scale_images: _Field[bool, bool | None] = _Field(_flag, None, FLAG)
    cache_limit: _Field[int, int] = _Field(functools.partial(natural, "Options"), 2**30, INTEGER)

    def __post_init__(self) -> None:
        given = vars(self)
        if given.get("devices") and given.get("uses_gpu", self.uses_gpu) != self.uses_gpu:
            contradiction = f"uses_gpu={given['uses_gpu']} contradicts devices {self.devices}"
            raise ValueError(f"Options: {contradiction}")


_PARSERS = {field.name: vars(_Fields)[field.name].parser for field in dataclasses.fields(_Fields)}


class Options(_Fields):
    """The settings for predicting, and for opening and training nnabla's files.

    Every argument is a keyword, and becomes an attribute of the same name. None leaves it unset,
    and the attribute then reads as its default. A bad value is refused at once, and so is a GPU
    that is not there. An Options is immutable and hashable, and can be pickled unless its context
    is an Event.

    ``a | b`` makes new options with the fields that ``b`` sets, and the others as in ``a``. There
    ``devices`` and ``uses_gpu`` count as one field, which is replaced and not added to.

    A Predictor of a link reads the fields from ``batch_size`` to ``context``. The others are for
    nnabla's files. An `Nnp` reads those, and also ``batch_size`` and the first of ``devices`` if
    they are set.

    Args:
        graph: The model's file, as a path or bytes.
        weights: The file of its parameters, if they are not in ``graph``.
        batch_size: How many examples run at once; 0 reads as 1. If it is unset, a file's Predictor
            takes one example at a time, a link's Predictor takes all those of a call, and training
            takes the batch size of each dataset.
        feature_limit: How many classes ``classify`` returns for each example; by default 10.
        devices: Where to run: one or a list of "cpu", "cuda:1", a `Device`, or a number as for
            `chainerlite.get_device`. Several devices take the batches in turn, each in a thread of
            its own. By default a Predictor runs on the first GPU, or on the CPU if there is none.
        uses_gpu: True is short for the device "cuda:0", and False for the CPU.
        input_nodes: The inputs, as names, or as `Node` objects to have the arrays checked too. A
            file's network is cut at these variables, in place of its executor's. For a link they
            name the arguments in order, in place of the names that ``forward`` gives them.
        output_nodes: The outputs to return, in the same forms. In a file they may be any variables.
            A link's results are named by their keys if it returns a dictionary, and otherwise
            ``y``, or ``y0``, ``y1`` and so on.
        output_indexes: The positions of the outputs to return, in the order to return them.
        trace_level: What is timed: a `TraceLevel`, its number, or a name such as "model". By
            default nothing is.
        gpu_metrics: What a trace also measures on a GPU: "time", "memory" or both. It turns on
            ``MODEL_TRACE`` if no level is given.
        disable_framework_auto_tuning: Run the model's ops as they are, with no folding or fusing.
        context: A `Context` or a ``threading.Event`` that can stop a prediction between two
            batches. Setting the Event does what `Context.cancel` does.
        size_limit: The most bytes that a file may expand to; by default 2 GiB. It bounds the
            unpacked members of a source, and also its messages and parameters together, where a
            function counts as 3 KiB and an HDF5 chunk at its full size. Protobuf text may take an
            eighth of it. It also bounds a batch, and any shape in a function's settings. Reading
            holds a few copies, so it may take about three times this much memory.
        function_limit: The most functions that a file's networks may have together, with loops
            expanded; by default 250,000. A very wide function counts as several.
        initialize_missing: Draw the parameters that no file gives, in place of raising an error.
            They are drawn by the initializers that the file declares. Where it declares none,
            weights are Glorot uniform, ``gamma`` and ``var`` are 1, and the rest is 0.
        encoding: The encoding of dataset CSV files, such as "cp932"; by default UTF-8.
        model_encoding: The encoding of ``.nntxt`` files. By default UTF-8 is tried, and then
            ``encoding``.
        resize_images: Stretch image files to the height and width that the network takes. Without
            it, an image of another size is an error. Arrays are never resized.
        scale_images: Whether to divide the pixels of image files by 255. By default they are
            treated as they were in training, by the rules in `chainerlite.nnp`. Arrays are never
            scaled.
        cache_limit: The most bytes of decoded examples that training keeps for later epochs; by
            default 1 GiB.

    >>> from chainerlite.inference import Options
    >>> options = Options(batch_size=32, feature_limit=3) | Options(batch_size=1)
    >>> options, options.trace_level.name
    (Options(batch_size=1, feature_limit=3), 'NO_TRACE')
    """

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, Any]) -> Options:
        """Makes options from a request or a configuration file, whose values may be text.

        The keys of ``mapping`` are the names of the fields, with or without "predictor." in front.
        A value that is 0 or empty leaves its field unset. There are two more keys: ``device_count``
        says how many devices of each kind to use, as in ``{"gpu": 2}`` or "cpu=1,gpu=2", and
        ``default_device`` is "cuda" for the first GPU or anything else for the CPU.

        >>> from chainerlite.inference import Options
        >>> Options.from_mapping({"batch_size": "8", "feature_limit": 0, "device_count": "cpu=2"})
        Options(batch_size=8, devices=['cpu:0', 'cpu:1'])
        """
        return cls(**_keywords.read("Options.from_mapping", mapping, "predictor.", _PARSERS))

    @classmethod
    def from_env(cls, environ: Mapping[str, str] | None = None) -> Options:
        """Makes options from environment variables such as ``CHAINERLITE_PREDICTOR_BATCH_SIZE``.

        What follows ``CHAINERLITE_PREDICTOR_`` is a key for `from_mapping`, in capitals.
        ``environ`` is a mapping to read in place of ``os.environ``.
        """
        environ = os.environ if environ is None else environ
        ours = {key: value for key, value in environ.items() if key.startswith(_PREFIX)}
        return cls(**_keywords.read("Options.from_env", ours, _PREFIX, _PARSERS))

    def __or__(self, other: Options) -> Options:
        if not isinstance(other, Options):
            return NotImplemented
        replaced = _PLACE if _PLACE & vars(other).keys() else ()
        kept = {name: value for name, value in vars(self).items() if name not in replaced}
        return Options(**kept | vars(other))

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other) if isinstance(other, Options) else NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(vars(self).items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Options, **vars(self)), ()

    def __deepcopy__(self, memo: Any) -> Options:
        return self  # a copy of the context would never hear of a cancellation

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise dataclasses.FrozenInstanceError(
            f"Options cannot be changed; make new ones with options | Options({name}=...)"
        )

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __repr__(self) -> str:
        return f"Options({', '.join(f'{k}={_shown(v)}' for k, v in vars(self).items())})"


def chosen_batch_size(options: Options) -> int | None:
    """Returns ``batch_size`` if it was given, so that a default does not replace the file's."""
    return vars(options).get("batch_size")


def chosen_device(options: Options) -> _devices.Device | None:
    """Returns the first of ``devices`` as a backend device, if any was given."""
    is_chosen = vars(options).get("devices") or "uses_gpu" in vars(options)
    return on_backend("Options", options.devices[0]) if is_chosen else None


def _shown(value: Any) -> str:
    if isinstance(value, bytes):
        return f"<{len(value):,} bytes>"
    if isinstance(value, Devices):
        return repr([*map(str, value)])
    return repr(value.name if isinstance(value, TraceLevel) else value)
