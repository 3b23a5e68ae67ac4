"""What every frozen copy of a model does with its traces: it compiles them, and runs them."""

from __future__ import annotations

import contextlib
import itertools
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from chainerlite._autograd import no_backprop_mode
from chainerlite._trace.fusion import fused, label_of
from chainerlite._trace.graph import Graph, Origin
from chainerlite._trace.passes import simplified
from chainerlite._trace.planning import planned
from chainerlite._trace.program import Failure, Program, noted
from chainerlite.backend._arrays import Array, to_host
from chainerlite.configuration import using_config
from chainerlite.inference import _values
from chainerlite.inference._batch_independence import Arrays
from chainerlite.inference._options import Options
from chainerlite.inference._profiler import OpSpans, Spans
from chainerlite.inference._values import TraceLevel
from chainerlite.link._tracing import Cache


@contextlib.contextmanager
def predicting() -> Iterator[None]:
    with using_config("train", False), no_backprop_mode():
        yield


class Frozen:
    """A copy of a model on one device, which runs one batch at a time."""

    def __init__(self, device: _values.Device, options: Options) -> None:
        self.device = _values.on_backend("Predictor", device)
        self.cache = Cache[Any]()
        self._tunes = not options.disable_framework_auto_tuning
        self._times_layers = options.trace_level >= TraceLevel.FRAMEWORK_TRACE
        self._kernels = weakref.WeakValueDictionary[Any, Any]()  # for all the programs
        self._lock = threading.RLock()

    def run(self, batch: Arrays, spans: Spans, structure: Any) -> Arrays:
        """Returns arrays on the host, which the caller must not change."""
        if self.device.xp is np and spans.level < TraceLevel.SYSTEM_LIBRARY_TRACE:
            return self._results(self._sent(batch), spans, structure)
        with self.device.create_context():
            with spans.of(TraceLevel.SYSTEM_LIBRARY_TRACE, "to device", self.device):
                given = self._sent(batch)
            results = self._results(given, spans, structure)
            with spans.of(TraceLevel.SYSTEM_LIBRARY_TRACE, "to host", self.device):
                return {name: to_host(y) for name, y in results.items()}

    def _sent(self, batch: Arrays) -> dict[str, Array]:
        raise NotImplementedError

    def _results(self, given: dict[str, Array], spans: Spans, structure: Any) -> dict[str, Array]:
        raise NotImplementedError

    def _compiled(self, graph: Graph, failure: Failure = noted) -> Program:
        graph = fused(simplified(graph), self._kernels)
        return Program(graph if self._times_layers else planned(graph), failure)

    def _op_spans(self, spans: Spans) -> AbstractContextManager[Any]:
        """Returns a block in which the ops of a plain call are timed, if that is asked for."""
        by_op = spans.level >= TraceLevel.ML_LIBRARY_TRACE
        return OpSpans(spans, self.device) if by_op else contextlib.nullcontext()

    def _replayed(self, program: Program, inputs: Iterable[Array], spans: Spans) -> Sequence[Array]:
        if spans.level < TraceLevel.FRAMEWORK_TRACE:
            return program(inputs)
        values, device = program.start(inputs), self.device
        for layer, part in itertools.groupby(
            program.instructions, lambda each: _layer(each.node.origins)
        ):
            with spans.of_layer(*layer, device):
                for each in part:
                    with spans.of(TraceLevel.ML_LIBRARY_TRACE, label_of(each.node.op), device):
                        program.execute([each], values)
        return program.results(values)


def _layer(origins: Iterable[Origin]) -> tuple[str, str]:
    names, kinds = zip(*dict.fromkeys((o.name or o.kind, o.kind) for o in origins), strict=True)
    return "+".join(names), "+".join(kinds)
