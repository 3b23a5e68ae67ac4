"""Predictor, which runs a frozen copy of a model on any number of examples."""

from __future__ import annotations

import functools
import itertools
import math
import numbers
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, NamedTuple, overload

import numpy as np

from chainerlite._errors import listed
from chainerlite._trace.nesting import NotPlainError, flattened, leaf_names, nested
from chainerlite.inference._batch_independence import Arrays
from chainerlite.inference._batching import Batcher
from chainerlite.inference._frozen import Frozen
from chainerlite.inference._frozen_link import FrozenLink
from chainerlite.inference._options import Options, Stop, as_context, chosen_batch_size
from chainerlite.inference._ports import Port
from chainerlite.inference._profiler import Profile, Spans
from chainerlite.inference._values import Context, Node, TraceLevel
from chainerlite.link._link import Link
from chainerlite.link._tracing import MOST_KEYS, argument_names

Outputs = np.ndarray | tuple[np.ndarray, ...]
_BETWEEN_CALLER_AND_MODEL = {"batch_size", "context", "output_nodes", "output_indexes"}


class TopClasses(NamedTuple):
    """The best classes of each example, best first, as `Predictor.classify` returns them.

    Attributes:
        classes: The class numbers, of shape ``(N, k)``, where ``k`` is the ``feature_limit`` of the
            options, or the number of classes if that is smaller.
        scores: The model's outputs for those classes, of the same shape.
    """

    classes: np.ndarray
    scores: np.ndarray


class Predictor:
    """Runs a frozen copy of a link on arrays, with ``config.train`` off and no graph.

    Later training does not change the copy, and several threads may use one Predictor at once. If
    the model's ``forward`` has an argument ``train`` that a call leaves out, it gets False, as do
    ``training``, ``is_train`` and ``is_training``. One named ``test`` gets True. If it has none of
    these, the same goes for the outermost links inside it that do.

    The first two calls with each shape of input run the link and record its ops. Later calls run a
    rewritten program, whose results differ from the link's only by rounding. The programs of 32
    shapes are kept. In a program:

    - What depends on no input is computed once, and each value is freed after its last use.
    - Batch normalization, and any other scale or shift for each channel, is folded into the
      convolution or linear layer before it.
    - The bias, a residual sum and a plain, clipped or leaky ReLU are applied inside that layer's
      kernel, on weights that were packed beforehand.
    - On the CPU, other chains of elementwise ops become one pass, and the parts of a concatenation
      are computed in place where they can be. Each stretch of common float32 ops is one call into
      C, with its memory planned beforehand.

    A link whose calls cannot be recorded is called as usual, and `why_not_traced` says why.

    All the examples of a call run at once, unless the options give a ``batch_size``. Even then they
    do if the link keeps state, or if trial batches show that a result depends on the other
    examples. Arrays inside lists are never cut into batches.

    Args:
        model: Any link whose parameters have values.
        options: An `Options`, or None for the defaults.
        name: The first part of the keys under which it reports its times.

    Attributes:
        inputs: The names of the arguments that it takes, in order.
        outputs: The names of the arrays that it returns, once it has run.

    >>> predictor = chainer.Predictor(L.Linear(3, 2))
    >>> predictor(np.ones((5, 3), np.float32)).shape
    (5, 2)
    """

    def __init__(
        self, model: Link, options: Options | None = None, *, name: str = "predictor"
    ) -> None:
        if not isinstance(model, Link):
            cure = "; for nnabla's files, use chainerlite.nnp.Predictor"
            raise TypeError(f"Predictor: model must be a link, got {type(model).__name__}{cure}")
        if not isinstance(options, Options | None):
            raise TypeError(f"Predictor: options must be an Options, got {type(options).__name__}")
        options = options or Options()
        if options.graph is not None or options.weights is not None:
            raise ValueError("Predictor: needs a model or Options(graph=...), got both")
        self.inputs = tuple(node.key for node in options.input_nodes) or argument_names(model)
        self.outputs: tuple[str, ...] = ()
        self._copies = [FrozenLink(model, device, options) for device in options.devices]
        self._batchers: dict[Any, Batcher] = {}
        self._start(options, self._copies, name, type(model).__name__)
        self._takes_shortcuts = len(self._copies) == 1 and not (
            self._profile.level or vars(options).keys() & _BETWEEN_CALLER_AND_MODEL
        )

    def _start(self, options: Options, replicas: Sequence[Frozen], name: str, model: str) -> None:
        self._options, self._replicas, self._turns = options, replicas, itertools.count()
        self._profile = Profile(options, name, model)
        self._shortcuts: dict[Any, Callable[..., Any]] = {}
        self._takes_shortcuts = False

    @property
    def options(self) -> Options:
        """The `Options` that it was made with."""
        return self._options

    def __repr__(self) -> str:
        return f"<Predictor of {self._profile.tags['model']}>"

    @overload
    def predict(self, inputs: Mapping[str, Any], /, *, context: Stop = None) -> Arrays: ...

    @overload
    def predict(self, *inputs: Any, context: Stop = None) -> Outputs: ...

    def predict(self, *inputs: Any, context: Stop = None) -> Arrays | Outputs:
        """Returns the model's results, with a NumPy array in place of each Variable.

        ``predictor(x)`` and ``predictor.predict(x)`` are the same.

        Args:
            *inputs: The model's arguments. A list of numbers becomes an array, and float64 becomes
                float32 if the weights are float32. If they are given as one dictionary by name, the
                results come in a dictionary too.
            context: A `Context` or a ``threading.Event`` that can stop this call, in place of the
                one in the options.
        """
        key = tuple([type(x) is np.ndarray and (x.shape, x.dtype) for x in inputs])
        if context is None and (shortcut := self._shortcuts.get(key)) is not None:
            return shortcut(*inputs)
        _, results = self._results(inputs, context)
        if self._takes_shortcuts and key and all(key):
            self._find_shortcut(key, inputs)
        is_named = len(inputs) == 1 and type(inputs[0]) is not np.ndarray
        return results if is_named and isinstance(inputs[0], Mapping) else self._returned(results)

    __call__ = predict

    def classify(self, *inputs: Any, context: Stop = None) -> TopClasses:
        """Returns the classes with the highest scores in the first output, as `TopClasses`.

        ``inputs`` and ``context`` are as for `predict`, and the ``feature_limit`` of the options
        says how many classes each example gets. NaN comes last, and of equal scores the lower class
        comes first.

        >>> predictor = chainer.Predictor(chainer.Sequential(F.softmax))
        >>> predictor.classify([[0.0, 2.0, 1.0]]).classes.tolist()
        [[1, 2, 0]]
        """
        batcher, results = self._results(inputs, context)
        name, scores = next(iter(results.items()))
        return top_classes(batcher.outputs[name].by_example(scores), self._options.feature_limit)

    def get_trace(self) -> list[dict[str, Any]]:
        """Returns the latest 100,000 timed spans, as events in Chrome's trace format.

        Each is a dictionary with the span's "name", its `TraceLevel` as "cat", and its start "ts"
        and duration "dur" in microseconds. There are none unless the options turn tracing on.
        """
        return self._profile.events()

    def save_trace(self, file: Any) -> None:
        """Writes the spans of `get_trace` as JSON, which Perfetto and ``chrome://tracing`` open.

        ``file`` is a path or a binary file object. It is an error if the options time nothing.
        """
        self._profile.save(file)

    def _why_not_traced(self) -> list[str]:
        return list(dict.fromkeys(r for each in self._replicas for r in each.cache.reasons()))

    def _results(self, inputs: tuple[Any, ...], context: Stop) -> tuple[Batcher, Arrays]:
        stop = (
            self._options.context if context is None else as_context("context", context, "predict")
        )
        spans = Spans(self._profile)
        with spans.of_call():
            batcher, given, structure = self._prepared(inputs)
            results = batcher.results(given, functools.partial(self._run, stop, spans, structure))
        spans.report()
        return batcher, results if structure is None else self._chosen(results)

    # What a link's Predictor does in its own way

    def _prepared(self, inputs: tuple[Any, ...]) -> tuple[Batcher, dict[str, Any], Any]:
        """Returns the arrays among the arguments by name, and how they are nested."""
        if len(inputs) == 1 and type(inputs[0]) is dict:
            names = list(inputs[0])
            if len(names) > len(self.inputs) or {*names} != {*self.inputs[: len(names)]}:
                raise ValueError(
                    f"predict: needs the inputs {listed(self.inputs)}, got {listed(names)}"
                )
            inputs = tuple(inputs[0][name] for name in self.inputs[: len(names)])
        try:
            structure = flattened(tuple(map(_as_argument, inputs)), leaves := list[Any]())
        except NotPlainError as error:
            needs = "arrays, Variables, numbers, text or None, or lists of those"
            raise TypeError(f"predict: needs {needs}, got a {error}") from None
        if (batcher := self._batchers.get(structure)) is None:
            if len(self._batchers) >= MOST_KEYS:
                self._batchers = {}
            batcher = self._batchers[structure] = self._new_batcher(structure)
        return batcher, dict(zip(batcher.names, leaves, strict=True)), structure

    def _find_shortcut(self, key: Any, inputs: tuple[np.ndarray, ...]) -> None:
        """For a small network, finding the way to its program takes longer than running that."""
        if shortcut := self._copies[0].shortcut(inputs, flattened(inputs, [])):
            kept = self._shortcuts if len(self._shortcuts) < MOST_KEYS else {}
            self._shortcuts = kept | {key: shortcut}

    def _new_batcher(self, structure: Any) -> Batcher:
        options, count = self._options, len(parts := structure[1])
        keys = [*self.inputs[:count], *[f"x{i}" for i in range(len(self.inputs), count)]]
        names = leaf_names((dict, tuple(zip(keys, parts, strict=True))), "x")
        nodes = {node.key: node for node in options.input_nodes}
        inputs = [Port("input", nodes.get(name) or Node(name)) for name in names]
        # Arrays in a list are sequences or steps, which do not have the examples on an axis.
        size = chosen_batch_size(options) if inputs and {*names} <= {*keys} else None
        for port in inputs:
            port.axis = port.axis or 0
        outputs = [Port("output", node) for node in options.output_nodes]
        batcher = Batcher(inputs, outputs, [(size, False)] if size else [], 0, math.inf)
        batcher.trial = functools.partial(self._copies[0].trial, structure)
        batcher.order = "K"  # as the link gives them
        return batcher

    def _chosen(self, results: Arrays) -> Arrays:
        options, names = self._options, tuple(results)
        if options.output_nodes or options.output_indexes:
            names = tuple(node.key for node in options.output_nodes) or names
            if max(options.output_indexes, default=0) >= len(names):
                needs = f"below {len(names)}, for the outputs {listed(names)}"
                raise ValueError(
                    f"Predictor: output_indexes must be {needs}, got {options.output_indexes}"
                )
            names = tuple(names[index] for index in options.output_indexes) or names
            results = {name: results[name] for name in names}
        self.outputs = names
        return results

    def _returned(self, results: Arrays) -> Any:
        for replica in (
            () if self._options.output_nodes or self._options.output_indexes else self._copies
        ):
            if (structure := replica.structures.get(tuple(results))) is not None:
                return nested(structure, iter(results.values()))
        return tuple(results.values()) if len(results) != 1 else next(iter(results.values()))

    # Running

    def _run(
        self, stop: Stop, spans: Spans, structure: Any, batches: Iterable[Arrays]
    ) -> Iterator[Arrays]:
        run = functools.partial(self._batch, stop, spans, structure)
        if len(self._replicas) == 1:
            return map(run, batches, self._turns)
        return self._in_turns(run, iter(batches))

    def _in_turns(self, run: Callable[..., Arrays], batches: Iterator[Arrays]) -> Iterator[Arrays]:
        """Yields the results in order, from a thread for each device."""
        with ThreadPoolExecutor(len(self._replicas)) as pool:
            while wave := list(itertools.islice(batches, len(self._replicas))):
                yield from pool.map(run, wave, self._turns)

    def _batch(self, stop: Stop, spans: Spans, structure: Any, batch: Arrays, turn: int) -> Arrays:
        _expect_to_go_on(stop)
        replica = self._replicas[turn % len(self._replicas)]
        with spans.of(TraceLevel.MODEL_TRACE, "batch", replica.device, "model_time"):
            return replica.run(batch, spans, structure)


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


def _as_argument(value: Any) -> Any:
    """A list of numbers is a batch. Any other list stays one, as for a recurrent layer."""
    if type(value) is np.ndarray or not isinstance(value, list | tuple):
        return value
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if not isinstance(first, numbers.Number):
        return value
    array = np.asarray(value)
    return array.astype({"f": np.float32, "i": np.int32}.get(array.dtype.kind, array.dtype))
