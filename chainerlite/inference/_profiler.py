"""The times that a Predictor takes, as reported values and as a profile in Chrome's format."""

from __future__ import annotations

import collections
import contextlib
import json
import os
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from chainerlite._autograd import FunctionHook
from chainerlite._io.files import replacing
from chainerlite.backend._devices import CPU, Device, GpuDevice
from chainerlite.inference._options import GPU_METRICS, Options
from chainerlite.inference._values import TraceLevel
from chainerlite.reporter import report
from chainerlite.utils._timing import now

_MOST_SPANS = 100_000
_UNTIMED = contextlib.nullcontext()


class _Span(NamedTuple):
    level: TraceLevel
    name: str
    start: float
    seconds: float
    thread: int
    device: Device | None
    tags: dict[str, Any]


class Profile:
    """The latest spans of one Predictor."""

    def __init__(self, options: Options, prefix: str, network_name: str) -> None:
        self.level, self.metrics, self.prefix = options.trace_level, options.gpu_metrics, prefix
        if self.metrics and self.level < TraceLevel.MODEL_TRACE:
            if "trace_level" in vars(options):
                raise ValueError(
                    f"Predictor: gpu_metrics needs MODEL_TRACE or a higher level, got {self.level}"
                )
            self.level = TraceLevel.MODEL_TRACE
        if self.metrics and not options.uses_gpu:
            message = f"Predictor: gpu_metrics measures nothing on the devices {options.devices}"
            warnings.warn(message, stacklevel=3)
        if self.level >= TraceLevel.HARDWARE_TRACE:
            self.metrics = GPU_METRICS
        self.tags = {
            "model": network_name,
            "batch_size": options.batch_size,
            "feature_limit": options.feature_limit,
            "devices": str(options.devices),
            "trace_level": self.level.name,
            "uses_gpu": options.uses_gpu,
            **({"gpu_metrics": ",".join(self.metrics)} if self.metrics else {}),
        }
        self.kept: collections.deque[_Span] = collections.deque(maxlen=_MOST_SPANS)
        self.lock = threading.Lock()
        self._origin = time.perf_counter()

    def events(self) -> list[dict[str, Any]]:
        with self.lock:
            spans = sorted(self.kept, key=lambda span: (span.start, span.level))
        return list(map(self._event, spans))

    def _event(self, span: _Span) -> dict[str, Any]:
        return {
            "name": span.name,
            "cat": span.level.name.removesuffix("_TRACE").lower(),
            "ph": "X",
            "ts": (span.start - self._origin) * 1e6,
            "dur": span.seconds * 1e6,
            "pid": os.getpid(),
            "tid": span.thread,
            "args": ({} if span.device is None else {"device": span.device.name}) | span.tags,
        }

    def save(self, file: Any) -> None:
        if not self.level:
            raise ValueError("save_trace: needs Options(trace_level=...), got NO_TRACE")
        with replacing(file) as stream:
            stream.write(json.dumps({"traceEvents": self.events()}).encode())


class Spans:
    """Times the parts of one call. A span on a GPU waits for the device at both ends."""

    def __init__(self, profile: Profile) -> None:
        self.level = profile.level
        self._profile = profile
        self._totals: dict[str, float] = {}

    def of_call(self) -> AbstractContextManager[None]:
        if not self.level:
            return _UNTIMED
        tags = self._profile.tags
        return self._timed(TraceLevel.APPLICATION_TRACE, "predict", None, "time", tags)

    def of(
        self, level: TraceLevel, name: str, device: Device, key: str = "", **tags: Any
    ) -> AbstractContextManager[None]:
        """Returns a block that is timed if the level is on. Its time is reported under ``key``."""
        return self._timed(level, name, device, key, tags) if level <= self.level else _UNTIMED

    def of_layer(self, name: str, kind: str, device: Device) -> AbstractContextManager[None]:
        return self.of(TraceLevel.FRAMEWORK_TRACE, name, device, f"layer_time/{name}", type=kind)

    @contextlib.contextmanager
    def _timed(
        self, level: TraceLevel, name: str, device: Device | None, key: str, tags: dict[str, Any]
    ) -> Iterator[None]:
        start = now(CPU if device is None else device)
        with _measuring(device, self._profile.metrics) as measured:
            yield
        seconds = now(CPU if device is None else device) - start
        span = _Span(level, name, start, seconds, threading.get_ident(), device, tags | measured)
        with self._profile.lock:
            self._profile.kept.append(span)
            totals = self._totals
            if key:
                totals[key] = totals.get(key, 0) + seconds
            if key == "model_time" and "gpu_time" in measured:
                totals["gpu_time"] = totals.get("gpu_time", 0) + measured["gpu_time"]
            if "gpu_memory" in measured:
                totals["gpu_memory"] = max(totals.get("gpu_memory", 0), measured["gpu_memory"])

    def report(self) -> None:
        if self._totals:
            report({f"{self._profile.prefix}/{key}": value for key, value in self._totals.items()})


@contextlib.contextmanager
def _measuring(device: Device | None, metrics: tuple[str, ...]) -> Iterator[dict[str, float]]:
    """Yields a dictionary, which has the GPU's seconds and bytes once the block has ended."""
    measured: dict[str, float] = {}
    if not metrics or not isinstance(device, GpuDevice):
        yield measured
        return
    cupy = device.xp
    with device.create_context():
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        yield measured
        end.record()
        end.synchronize()
        if "time" in metrics:
            measured["gpu_time"] = cupy.cuda.get_elapsed_time(start, end) / 1000
        if "memory" in metrics:
            measured["gpu_memory"] = cupy.get_default_memory_pool().used_bytes()


class OpSpans(FunctionHook):
    """Gives each op that runs inside its block a span."""

    name = "Predictor's profile"

    def __init__(self, spans: Spans, device: Device) -> None:
        self._spans, self._device = spans, device
        self._open: list[AbstractContextManager[None]] = []

    def forward_preprocess(self, function: Any, in_data: Any) -> None:
        span = self._spans.of(TraceLevel.ML_LIBRARY_TRACE, type(function).__name__, self._device)
        span.__enter__()
        self._open.append(span)

    def forward_postprocess(self, function: Any, in_data: Any) -> None:
        self._open.pop().__exit__(None, None, None)

    def __exit__(self, *exc_info: Any) -> None:
        while self._open:  # those of ops that raised
            self._open.pop().__exit__(*exc_info)
        super().__exit__(*exc_info)
