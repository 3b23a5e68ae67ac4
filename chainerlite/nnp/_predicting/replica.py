"""A frozen copy of a network on one device, which runs one batch at a time."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from chainerlite._autograd import Variable, as_variable, no_backprop_mode
from chainerlite.backend._arrays import Array, to_host
from chainerlite.configuration import using_config
from chainerlite.nnp._call import Call
from chainerlite.nnp._errors import blaming
from chainerlite.nnp._graph.graph import Step
from chainerlite.nnp._options import values as option_values
from chainerlite.nnp._options.options import Options
from chainerlite.nnp._options.values import TraceLevel
from chainerlite.nnp._predicting import recording, rewrites
from chainerlite.nnp._predicting.model import Model
from chainerlite.nnp._predicting.profiler import OpSpans, Profile, Spans
from chainerlite.nnp._predicting.program import Program, ShapeChangedError, layer_name
from chainerlite.nnp._registry import converters
from chainerlite.nnp._running.network import frozen
from chainerlite.nnp._running.plan import Action

_PROGRAMS = 32  # that a replica keeps, one for each shape of the inputs


@contextlib.contextmanager
def _predicting() -> Iterator[None]:
    with using_config("train", False), no_backprop_mode():
        yield


class Replica:
    """Runs a `Program` made for the shapes of the inputs, or with tuning off the converters."""

    def __init__(self, model: Model, device: option_values.Device, options: Options) -> None:
        self.device = option_values.on_backend("Predictor", device)
        self._outputs, self._evaluations = model.outputs, model.evaluations
        self._batch_size = options.batch_size
        self._tunes = not options.disable_framework_auto_tuning
        self._network = network = frozen(model.network, self.device)
        self._runner = runner = network._runner
        self._plan = plan = runner.plan((*model.inputs, *runner.replaced), model.outputs)
        with blaming(runner.graph), self.device.create_context(), _predicting():
            given = {name: plan.as_input(name, x) for name, x in runner.replaced.items()}
            given |= {name: runner.parameter(network, name) for name in plan.parameters}
            for action in plan.actions:
                if action.scope is not None:
                    runner.part(network, action.scope)  # which raises beyond the cut of a Network
        self._constants = {name: x for name, x in given.items() if name not in model.inputs}
        kinds = {name: runner.generators[name].type for name in plan.inputs}
        self._steady = [name for name, kind in kinds.items() if kind in ("Constant", "Range")]
        self._drawn = [name for name in kinds if name not in self._steady]
        self._programs: dict[Any, Program] = {}
        self._kernels: dict[Any, Any] = {}  # with their packed weights, for all the programs
        self._lock = threading.RLock()

    def run(self, batch: dict[str, Any], spans: Spans) -> dict[str, np.ndarray]:
        """Returns arrays on the host, which the caller must not change."""
        usual = self._network.batch_size if batch else self._batch_size
        size, device = self._runner.batch_of(batch, usual), self.device
        with blaming(self._runner.graph), device.create_context():
            with spans.of(TraceLevel.SYSTEM_LIBRARY_TRACE, "to device", device):
                given = {name: self._sent(name, x) for name, x in batch.items()}
            results = self._evaluations.reduced(lambda: self._pass(given, size, spans))
            with spans.of(TraceLevel.SYSTEM_LIBRARY_TRACE, "to host", device):
                return {name: to_host(y) for name, y in results.items()}

    @property
    def is_steady(self) -> bool:
        """Whether it is all our own code, and always gives the same for the same inputs."""
        return not self._drawn and all(map(self._is_steady, self._plan.actions))

    def trial(self, batch: dict[str, Any]) -> dict[str, np.ndarray]:
        """`run`, for a batch that is no part of the profile and is not worth a program."""
        size = self._runner.batch_of(batch, self._network.batch_size)
        with self.device.create_context():
            given = {name: self._sent(name, x) for name, x in batch.items()}
            given |= self._generated(self._steady, size)
            results = self._converted(given, size, Spans(Profile(Options(), "", "")))
            return {name: to_host(y) for name, y in results.items()}

    def _sent(self, name: str, x: np.ndarray) -> Array:
        if x.dtype.kind != "f":
            return self.device.send(self._plan.as_input(name, x).array)
        return self.device.xp.asarray(x, np.float32)

    def _generated(self, names: list[str], size: int) -> dict[str, Array]:
        return {name: self.device.send(self._runner.generated(name, size)) for name in names}

    def _pass(self, given: dict[str, Array], size: int, spans: Spans) -> dict[str, Array]:
        if self._drawn:
            given = given | self._generated(self._drawn, size)
        if self._tunes:
            key = size, *[(x.shape, x.dtype) for x in given.values()]
            program = self._programs.get(key) or self._new_program(key, given, size, spans)
            try:
                return program.run(given, spans)
            except ShapeChangedError:  # and so it might at any other shape of the inputs
                self._tunes = False
        return self._converted(given | self._generated(self._steady, size), size, spans)

    def _converted(self, given: dict[str, Array], size: int, spans: Spans) -> dict[str, Array]:
        def perform(action: Action, inputs: list[Variable]) -> Any:
            with spans.of_layer(layer_name([action.step]), action.step.type, self.device):
                return self._perform(size, self._runner.counts, action, inputs)

        values = self._constants | {name: as_variable(x) for name, x in given.items()}
        by_op = spans.level >= TraceLevel.ML_LIBRARY_TRACE
        with _predicting(), OpSpans(spans, self.device) if by_op else contextlib.nullcontext():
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
            inputs = [as_variable(x.array.copy()) if name in state else x for name, x in pairs]
        with using_config("train", self._trains(step)):
            call = Call(step, size, self.device, counts, runner.size_limit)
            return converter.run(step, inputs, call)

    def _trains(self, step: Step) -> bool:
        """An executor repeats its pass to average over noise, so then the noise has to be on."""
        return self._evaluations.count > 1 and "seed" in step.fields

    # Programs

    def _new_program(self, key: Any, given: dict[str, Array], size: int, spans: Spans) -> Program:
        with self._lock, spans.of(TraceLevel.MODEL_TRACE, "rewrite", self.device), _predicting():
            if len(self._programs) >= _PROGRAMS:
                self._programs = {}
            program = self._programs[key] = self._rewritten(given, size)
        return program

    def _rewritten(self, given: dict[str, Array], size: int) -> Program:
        def later(action: Action, inputs: list[Variable]) -> Any:
            with _predicting():
                return self._perform(size, self._runner.counts, action, inputs)

        # The pass that is recorded must not use up a turn of the functions with a seed.
        now = functools.partial(self._perform, size, dict(self._runner.counts))
        constants = {name: x.array for name, x in self._constants.items()}
        constants |= self._generated(self._steady, size)
        recorder = recording.Recorder(now, later, self._is_steady, self.device.xp)
        tape = recorder.tape(self._plan, given, constants, self._outputs)
        # A constant that is made for the batch size may have gone into the weights.
        is_own = self._steady or any(
            -1 in action.step.fields.get("shape", ()) and not recorder.varies(action)
            for action in self._plan.actions
        )
        kernels = {} if is_own else self._kernels
        return Program(rewrites.rewritten(tape, kernels), self.device)

    def _is_steady(self, action: Action) -> bool:
        """Says whether the step is our own code, and always gives the same for the same inputs."""
        step = action.step
        if action.scope is not None:
            link = self._runner.part(self._network, action.scope)
            is_stock = type(link) in self._runner.layers[action.scope].kinds
            return is_stock and not link._local_link_hooks
        is_noisy = "seed" in step.fields and (step.type != "Dropout" or self._trains(step))
        return converters[step.type].is_stock and not is_noisy
