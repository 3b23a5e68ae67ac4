"""Predictor, which runs a frozen copy of a network on any number of examples."""

from __future__ import annotations

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, NamedTuple, overload

import numpy as np

from chainerlite.nnp._archive import Nnp
from chainerlite.nnp._data.example_files import Files
from chainerlite.nnp._data.forms import form_of
from chainerlite.nnp._errors import NnpError, listed, unknown
from chainerlite.nnp._options.options import Options, Stop, as_context
from chainerlite.nnp._options.values import Context, TraceLevel
from chainerlite.nnp._predicting.batch_independence import Arrays
from chainerlite.nnp._predicting.batching import Batcher
from chainerlite.nnp._predicting.examples import with_files_read
from chainerlite.nnp._predicting.model import choose
from chainerlite.nnp._predicting.profiler import Profile, Spans
from chainerlite.nnp._predicting.replica import Replica
from chainerlite.nnp._running.network import Network

Outputs = np.ndarray | tuple[np.ndarray, ...]


class TopClasses(NamedTuple):
    """The best classes of each example, best first. Both have the shape (examples, classes)."""

    classes: np.ndarray
    scores: np.ndarray


class Predictor:
    """Runs a frozen copy of a network, in batches. Several threads may use it at once.

    It normalizes by the stored statistics, and drops nothing out unless the executor asks for
    several evaluations.

    Args:
        model: An `Nnp` or a `Network`, in place of ``options.graph`` and ``options.weights``.
        executor: The name of the executor to follow; by default the first.
        network: The name of a network to run instead.
        name: What its reported keys start with.

    Attributes:
        inputs: The names of the variables that it takes, in order.
        outputs: Likewise, those that it returns.
    """

    def __init__(
        self,
        options: Options | None = None,
        model: Nnp | Network | None = None,
        *,
        executor: str | None = None,
        network: str | None = None,
        name: str = "predictor",
    ) -> None:
        if not isinstance(options, Options | None):
            raise TypeError(
                f"Predictor: options must be an Options, got {type(options).__name__}; "
                "pass Options(graph=path), or an Nnp or a Network as model=..."
            )
        self._options = options = options or Options()
        chosen = choose(options, model, executor, network)
        self.inputs, self.outputs = chosen.inputs, chosen.outputs
        self._columns, self._files = chosen.columns, Files(options)
        self._graph, self._executor = chosen.graph, chosen.executor
        self._batcher = Batcher(chosen, options)
        source = options, chosen.catalog, chosen.graph
        self._forms = [
            form_of(*source, port.name, chosen.executor, port.example_shape)
            for port in self._batcher.inputs
        ]
        self._profile = Profile(options, name, chosen.network.network_name)
        self._replicas = [Replica(chosen, device, options) for device in options.devices]
        if self._replicas[0].is_steady:
            self._batcher.trial = self._replicas[0].trial
        self._turns = itertools.count()

    @property
    def options(self) -> Options:
        return self._options

    def __repr__(self) -> str:
        return f"<Predictor of {self._graph}: {listed(self.inputs)} to {listed(self.outputs)}>"

    @overload
    def predict(self, inputs: Mapping[str, Any], /, *, context: Stop = None) -> Arrays: ...

    @overload
    def predict(self, *inputs: Any, context: Stop = None) -> Outputs: ...

    def predict(self, *inputs: Any, context: Stop = None) -> Arrays | Outputs:
        """Returns a NumPy array for each of ``outputs``, in a tuple if there are several.

        It takes an array, a list of examples or a list of their files' `pathlib.Path` for each of
        ``inputs``. One dictionary of them by name gives a dictionary. A ``context`` takes the
        place of that of the options.
        """
        results = self._results(inputs, context)
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            return results
        outputs = tuple(results[name] for name in self.outputs)
        return outputs[0] if len(outputs) == 1 else outputs

    __call__ = predict

    def classify(self, *inputs: Any, context: Stop = None) -> TopClasses:
        """`predict`, for the ``feature_limit`` highest scores in the first output.

        NaN comes last, and of equal scores the lower class comes first.
        """
        port = self._batcher.outputs[0]
        scores = port.by_example(self._results(inputs, context)[port.name])
        return top_classes(scores, self._options.feature_limit)

    def get_trace(self) -> list[dict[str, Any]]:
        """Returns the latest 100,000 spans of time, as events of Chrome's trace format."""
        return self._profile.events()

    def save_trace(self, file: Any) -> None:
        """Writes `get_trace` to a path or a binary file, for Perfetto or chrome://tracing."""
        self._profile.save(file)

    def _results(self, inputs: tuple[Any, ...], context: Stop) -> Arrays:
        stop = (
            self._options.context if context is None else as_context("context", context, "predict")
        )
        spans = Spans(self._profile)
        with spans.of_call():
            run = functools.partial(self._run, stop, spans)
            given = self._by_name(inputs)
            for port, form in zip(self._batcher.inputs, self._forms, strict=True):
                given[port.name] = with_files_read(port, given[port.name], self._files, form)
            results = self._batcher.results(given, run)
        spans.report()
        return results

    def _by_name(self, inputs: tuple[Any, ...]) -> dict[str, Any]:
        if len(inputs) != 1 or not isinstance(inputs[0], Mapping):
            if len(inputs) != len(self.inputs):
                needs = f"inputs for {listed(self.inputs)}"
                raise TypeError(f"predict: {self._graph} needs {needs}, got {len(inputs)}")
            return dict(zip(self.inputs, inputs, strict=True))
        given = inputs[0]
        keys = {name: name if name in given else self._columns[name] for name in self.inputs}
        if others := [key for key in given if key not in keys.values()]:
            raise unknown(str(self._graph), "input", others[0], self.inputs)
        if missing := [name for name, key in keys.items() if key not in given]:
            raise NnpError(f"{self._graph} needs a value for {listed(missing)}")
        return {name: given[key] for name, key in keys.items()}

    def _run(self, stop: Stop, spans: Spans, batches: Iterable[Arrays]) -> Iterator[Arrays]:
        run = functools.partial(self._batch, stop, spans)
        if len(self._replicas) == 1:
            return map(run, batches, self._turns)
        return self._in_turns(run, iter(batches))

    def _in_turns(self, run: Callable[..., Arrays], batches: Iterator[Arrays]) -> Iterator[Arrays]:
        """Yields the results in order, from a thread for each device."""
        with ThreadPoolExecutor(len(self._replicas)) as pool:
            while wave := list(itertools.islice(batches, len(self._replicas))):
                yield from pool.map(run, wave, self._turns)

    def _batch(self, stop: Stop, spans: Spans, batch: Arrays, turn: int) -> Arrays:
        _expect_to_go_on(stop)
        replica = self._replicas[turn % len(self._replicas)]
        with spans.of(TraceLevel.MODEL_TRACE, "batch", replica.device, "model_time"):
            return replica.run(batch, spans)


def _expect_to_go_on(stop: Stop) -> None:
    if stop is None:
        return
    if stop.cancelled if isinstance(stop, Context) else stop.is_set():
        raise CancelledError("predict: its context was cancelled")
    if isinstance(stop, Context) and time.time() >= stop.deadline:
        raise TimeoutError("predict: the deadline of its context has passed")


def top_classes(scores: np.ndarray, limit: int) -> TopClasses:
    """Takes scores with the examples on the first axis, and counts the rest in C order."""
    rows = scores.reshape(len(scores), math.prod(scores.shape[1:]))
    classes = np.argsort(-rows, 1, kind="stable")[:, :limit].copy()
    return TopClasses(classes, np.take_along_axis(rows, classes, 1))
