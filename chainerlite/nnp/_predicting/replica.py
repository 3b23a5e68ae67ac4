"""A frozen copy of a network on one device, which runs one batch at a time."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite._autograd import Variable, as_array, as_variable
from chainerlite._trace.graph import Node, Origin
from chainerlite._trace.program import Program
from chainerlite._trace.recorder import Opaque, Recorder, ShapeChangedError
from chainerlite.backend._arrays import Array, to_host
from chainerlite.configuration import using_config
from chainerlite.inference import _values
from chainerlite.inference._frozen import Frozen, predicting
from chainerlite.inference._options import Options
from chainerlite.inference._profiler import Profile, Spans
from chainerlite.inference._values import TraceLevel
from chainerlite.link._tracing import Entry
from chainerlite.nnp._call import Call
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._graph.graph import Step
from chainerlite.nnp._predicting.model import Model
from chainerlite.nnp._registry import converters, traits
from chainerlite.nnp._running.network import Network, frozen
from chainerlite.nnp._running.plan import Action, as_results, failure, origin_of


class Replica(Frozen):
    """Runs a `Program` made for the shapes of the inputs, or with tuning off the converters."""

    def __init__(self, model: Model, device: _values.Device, options: Options) -> None:
        super().__init__(device, options)
        self._inputs = model.inputs
        self._outputs, self._evaluations = model.outputs, model.evaluations
        self._batch_size = options.batch_size
        self._network = network = frozen(model.network, self.device)
        self._runner = runner = network._runner
        self._plan = plan = runner.plan((*model.inputs, *runner.replaced), model.outputs)
        with blaming(runner.graph), self.device.create_context(), predicting():
            given = {name: plan.as_input(name, x) for name, x in runner.replaced.items()}
            given |= {name: runner.parameter(network, name) for name in plan.parameters}
            for action in plan.actions:
                if action.scope is not None:
                    runner.part(network, action.scope)  # which raises beyond the cut of a Network
        self._constants = {name: x for name, x in given.items() if name not in model.inputs}
        kinds = {name: runner.generators[name].type for name in plan.inputs}
        self._fixed = [name for name, kind in kinds.items() if kind in ("Constant", "Range")]
        self._drawn = [name for name in kinds if name not in self._fixed]

    def _results(self, given: dict[str, Array], spans: Spans, structure: Any) -> dict[str, Array]:
        size = self._runner.batch_of(given, self._network.batch_size if given else self._batch_size)
        with blaming(self._runner.graph):
            return self._evaluations.reduced(lambda: self._pass(given, size, spans))

    @property
    def is_deterministic(self) -> bool:
        """Whether it is all our own code, and always gives the same for the same inputs."""
        return not self._drawn and all(map(self._is_deterministic, self._plan.actions))

    def as_link(self) -> Network:
        """Returns a network whose call in test mode gives the same, if there can be one."""
        if (count := self._evaluations.count) > 1 or self._evaluations.reduction == "std":
            raise NnpError(f"its executor reduces {count} evaluations, and ONNX runs one")
        noisy = [f"generator variable {name!r}" for name in self._drawn]
        noisy += [str(action.step) for action in self._plan.actions if self._is_noisy(action.step)]
        if noisy:
            raise NnpError(f"{noisy[0]} draws random numbers, which ONNX would not draw alike")
        network = self._network.copy("share")
        network.inputs, network.outputs = self._inputs, self._outputs
        return network

    def trial(self, batch: dict[str, Any]) -> dict[str, np.ndarray]:
        """`run`, for a batch that is no part of the profile and is not worth a program."""
        size = self._runner.batch_of(batch, self._network.batch_size)
        with self.device.create_context():
            given = self._sent(batch) | self._generated(self._fixed, size)
            results = self._converted(given, size, Spans(Profile(Options(), "", "")))
            return {name: to_host(y) for name, y in results.items()}

    def _sent(self, batch: dict[str, np.ndarray]) -> dict[str, Array]:
        given = {}
        for name, x in batch.items():
            if x.dtype.kind == "f":
                given[name] = self.device.xp.asarray(x, np.float32)
            else:
                given[name] = self.device.send(self._plan.as_input(name, x).array)
        return given

    def _generated(self, names: list[str], size: int) -> dict[str, Array]:
        return {name: self.device.send(self._runner.generated(name, size)) for name in names}

    def _pass(self, given: dict[str, Array], size: int, spans: Spans) -> dict[str, Array]:
        if self._drawn:
            given = given | self._generated(self._drawn, size)
        if self._tunes:
            entry = self.cache[size, *[(x.shape, x.dtype) for x in given.values()]]
            program = entry.compiled or self._new_program(entry, given, size, spans)
            try:
                results = self._replayed(program, given.values(), spans)
                return dict(zip(self._outputs, results, strict=True))
            except ShapeChangedError:  # and so it might at any other shape of the inputs
                self._tunes, entry.reason = False, "a shape in the network depends on the data"
        return self._converted(given | self._generated(self._fixed, size), size, spans)

    def _converted(self, given: dict[str, Array], size: int, spans: Spans) -> dict[str, Array]:
        def perform(action: Action, inputs: list[Variable]) -> Any:
            with spans.of_layer(*origin_of(action.step)[:2], self.device):
                return self._perform(size, self._runner.counts, action, inputs)

        values = self._constants | {name: as_variable(x) for name, x in given.items()}
        with predicting(), self._op_spans(spans):
            self._plan.run(values, perform)
        return {name: values[name].array for name in self._outputs}

    def _perform(
        self, size: int, counts: dict[str, int], action: Action, inputs: list[Variable]
    ) -> Any:
        runner, step = self._runner, action.step
        if action.scope is not None:
            with self._lock:  # a link may keep things between its calls
                return runner.perform(self._network, size, self.device, action, inputs)
        converter = converters[step.type]
        if state := converter.state(step):  # which it may write to, but never to ours
            pairs = zip(action.reads, inputs, strict=True)
            inputs = [x * 1 if name in state else x for name, x in pairs]
        with using_config("train", self._trains(step)):
            call = Call(step, size, self.device, counts, runner.size_limit)
            return converter.run(step, inputs, call)

    def _trains(self, step: Step) -> bool:
        """An executor repeats its pass to average over noise, so then the noise has to be on."""
        return self._evaluations.count > 1 and "seed" in step.fields

    # Programs

    def _new_program(
        self, entry: Entry[Program], given: dict[str, Array], size: int, spans: Spans
    ) -> Program:
        def now(action: Action, counts: dict[str, int], *inputs: Variable) -> Sequence[Any]:
            results = self._perform(size, counts, action, list(inputs))
            return as_results(results)[: len(action.step.outputs)]

        def later(action: Action, *arrays: Array) -> list[Array]:
            with predicting():
                results = now(action, self._runner.counts, *map(as_variable, arrays))
            return list(map(as_array, results))

        def perform(action: Action, inputs: list[Variable]) -> Any:
            steps[origin_of(action.step)] = current[0] = action.step
            reason = None if self._is_deterministic(action) else "is random, or no stock function"
            calls = functools.partial(now, action, counts), functools.partial(later, action)
            return recorder.part(*calls, inputs, reason)

        def failed(node: Node, arrays: Sequence[Array], error: Exception) -> Exception:
            return failure(steps[node.origins[0]], arrays, error)

        steps: dict[Origin, Step] = {}
        current: dict[int, Step] = {}
        counts = dict(self._runner.counts)  # the pass that is recorded must not use up a turn
        with self._lock, spans.of(TraceLevel.MODEL_TRACE, "rewrite", self.device), predicting():
            fixed = {n: as_variable(x) for n, x in self._generated(self._fixed, size).items()}
            held = [*self._network.namedparams(), *self._constants.items()]
            with Recorder(lambda: origin_of(current[0]), held) as recorder:
                inputs = {name: recorder.input(x) for name, x in given.items()}
                self._plan.run(values := self._constants | fixed | inputs, perform)
            graph = recorder.graph(values[name] for name in self._outputs)
            reasons = [node.op.reason for node in graph.nodes if isinstance(node.op, Opaque)]
            entry.reason, entry.compiled = "\n".join(reasons), self._compiled(graph, failed)
        return entry.compiled

    def _is_deterministic(self, action: Action) -> bool:
        """Says whether the step is our own code, and always gives the same for the same inputs."""
        step = action.step
        if action.scope is not None:
            link = self._runner.part(self._network, action.scope)
            is_stock = type(link) in self._runner.layers[action.scope].kinds
            return is_stock and not link._local_link_hooks
        return converters[step.type].is_stock and not self._is_noisy(step)

    def _is_noisy(self, step: Step) -> bool:
        is_quiet = traits(step).draws_only_in_training and not self._trains(step)
        return "seed" in step.fields and not is_quiet
